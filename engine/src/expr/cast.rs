//! Spark's casts between atomic types, and from any type to text.
//!
//! Each conversion returns NULL for a value that it cannot convert. [`Cast::apply`] then turns the first such
//! NULL into Spark's error, if the mode calls for one.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use arrow::array::builder::BinaryViewBuilder;
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray, new_null_array};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, TimestampMicrosecondType,
};

use super::failure::{out_of_range, type_name};
use super::java_numbers::{self, parse_double, parse_float, with_ascii_digits};
use super::numbers::collect;
use super::{numbers, parse_decimal};
use crate::text::{nested_speller, spell};
use crate::time::{self, MICROS_PER_DAY, Zone};
use crate::types::{DataType, Decimal, MAX_PRECISION};
use crate::{Error, Result};

/// The settings of a cast: how it treats a value that does not fit, and the session's time zone.
#[derive(Debug, Clone)]
pub struct Cast {
    pub mode: CastMode,
    pub zone: Zone,
}

/// What a cast does with a value that the target type cannot hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CastMode {
    /// Fails with Spark's error, as `cast` does in ANSI mode.
    Ansi,
    /// Like `Ansi`, but it also fails where that would round or truncate a value.
    Lossless,
    /// Returns NULL where `Ansi` fails, as `try_cast` does.
    Try,
    /// The cast with ANSI mode off. Like `Try`, but an integer that does not fit wraps, and a string that is
    /// cast to an integer may have a fraction.
    Legacy,
    /// How Spark reads a partition value. Like `Try`, but an integer's text may have a fraction, which is dropped.
    PartitionValue,
}

impl Cast {
    /// Whether the engine can cast `from` to `to`. A nested type can be cast only to itself or to a string.
    pub fn exists(from: &DataType, to: &DataType) -> bool {
        use DataType::{Binary, Boolean, String, Timestamp, Void};
        let number_like =
            |other: &DataType| other.is_numeric() || matches!(other, Boolean | Timestamp);
        match (from, to) {
            _ if from == to || *from == Void => true,
            (DataType::Array(_) | DataType::Map(..) | DataType::Struct(_), String) => true,
            _ if !from.is_atomic() || !to.is_atomic() || *to == Void => false,
            (String, _) | (_, String) => true,
            (Binary, _) | (_, Binary) => false,
            _ => {
                (from.is_datetime() && to.is_datetime())
                    || (from.is_numeric() && number_like(to))
                    || (number_like(from) && to.is_numeric())
            }
        }
    }

    /// Whether `to` covers the whole range of the numeric type `from`. A floating-point target counts, though
    /// it may round.
    pub fn widens(from: &DataType, to: &DataType) -> bool {
        numbers::widens(from, to)
    }

    fn is_strict(&self) -> bool {
        matches!(self.mode, CastMode::Ansi | CastMode::Lossless)
    }

    pub(super) fn can_fail(&self, from: &DataType, to: &DataType) -> bool {
        let may_not_fit = self.mode == CastMode::Lossless || !numbers::widens(from, to);
        self.is_strict() && *to != DataType::String && may_not_fit
    }

    /// Whether the cast is monotonic and never turns a value into NULL, so that it can be applied to min and
    /// max bounds.
    pub(super) fn keeps_order(&self, from: &DataType, to: &DataType) -> bool {
        let steady_clock = self.zone.is_fixed() || *from == DataType::Date;
        numbers::widens(from, to)
            || (self.mode == CastMode::Ansi
                && from.is_datetime()
                && to.is_datetime()
                && steady_clock)
    }

    /// Casts `values`. Fails if there is no such cast or, in the `Ansi` and `Lossless` modes, if a value does
    /// not convert.
    pub fn apply(&self, values: &ArrayRef, from: &DataType, to: &DataType) -> Result<ArrayRef> {
        let converted = match (from, to) {
            (DataType::String | DataType::Binary, DataType::String | DataType::Binary) => {
                return Ok(values.clone());
            }
            _ if from == to => return Ok(values.clone()),
            _ if !Self::exists(from, to) => {
                return Err(Error::Unsupported(format!("a cast from {from} to {to}")));
            }
            (DataType::Void, _) => return Ok(new_null_array(&to.to_arrow(), values.len())),
            (_, DataType::String) => self.to_strings(values, from)?,
            (DataType::String, _) => self.parse(values, to)?,
            _ if from.is_datetime() && to.is_datetime() => self.between_datetimes(values, from, to),
            _ if self.mode == CastMode::Legacy && from.is_numeric() && to.is_integral() => {
                numbers::wrapped(values, from, to)?
            }
            _ => numbers::cast(values, from, to)?,
        };
        if self.is_strict() && converted.null_count() != values.null_count() {
            let mut failed =
                (0..values.len()).filter(|&row| values.is_valid(row) && converted.is_null(row));
            failed.find_map(|row| failure(values, row, from, to)).map_or(Ok(()), Err)?;
        }
        if self.mode == CastMode::Lossless {
            self.check_kept((values, from), (&converted, to))?;
        }
        Ok(converted)
    }

    fn to_strings(&self, values: &ArrayRef, from: &DataType) -> Result<ArrayRef> {
        let (mut strings, mut text) = (BinaryViewBuilder::with_capacity(values.len()), Vec::new());
        let spell = nested_speller(values, from, &self.zone)
            .ok_or_else(|| Error::Unsupported(format!("a cast from {from} to string")))?;
        for row in 0..values.len() {
            text.clear();
            let spelled = values.is_valid(row).then(|| spell(row, &mut text));
            strings.append_option(spelled.map(|()| &text));
        }
        Ok(Arc::new(strings.finish()))
    }

    fn parse(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let texts = values.as_binary_view().iter().map(|bytes| trimmed(bytes?));
        let java_texts = values.as_binary_view().iter().map(|bytes| java_numbers::trimmed(bytes?));
        Ok(match to {
            DataType::Boolean => {
                Arc::new(texts.map(|text| parse_boolean(text?)).collect::<BooleanArray>())
            }
            DataType::Float => {
                collect::<Float32Type>(to, java_texts.map(|text| parse_float(text?)))
            }
            DataType::Double => {
                collect::<Float64Type>(to, java_texts.map(|text| parse_double(text?)))
            }
            DataType::Decimal(target) => collect::<Decimal128Type>(
                to,
                java_texts.map(|text| parse_decimal(&with_ascii_digits(text?), *target)?),
            ),
            DataType::Date => collect::<Date32Type>(to, texts.map(|text| time::parse_date(text?))),
            DataType::Timestamp => collect::<TimestampMicrosecondType>(
                to,
                texts.map(|text| self.parse_timestamp(text?)),
            ),
            DataType::TimestampNtz => collect::<TimestampMicrosecondType>(
                to,
                texts.map(|text| time::parse_local_timestamp(text?)),
            ),
            _ => numbers::integers(texts.map(|text| self.parse_integer(text?)), to)?,
        })
    }

    /// As in Spark, a time of day takes its date from the clock, and not from `current_date`.
    fn parse_timestamp(&self, text: &str) -> Option<i64> {
        time::parse_timestamp(text, &self.zone).or_else(|| {
            let now =
                UNIX_EPOCH.elapsed().ok().filter(|_| self.mode != CastMode::PartitionValue)?;
            time::parse_time_today(text, &self.zone, now.as_micros().try_into().ok()?)
        })
    }

    fn parse_integer(&self, text: &str) -> Option<i128> {
        match text.split_once('.') {
            Some((whole, fraction))
                if matches!(self.mode, CastMode::Legacy | CastMode::PartitionValue) =>
            {
                let whole = if matches!(whole, "" | "+" | "-") { "0" } else { whole };
                whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit.is_ascii_digit()))
            }
            _ => text.parse().ok(),
        }
    }

    /// Casts between dates and timestamps by way of local time in the session's zone.
    fn between_datetimes(&self, values: &ArrayRef, from: &DataType, to: &DataType) -> ArrayRef {
        let micros = || values.as_primitive::<TimestampMicrosecondType>();
        let local: PrimitiveArray<TimestampMicrosecondType> = match from {
            DataType::Date => values
                .as_primitive::<Date32Type>()
                .unary_opt(|days| i64::from(days).checked_mul(MICROS_PER_DAY)),
            DataType::Timestamp => micros().unary(|instant| self.zone.to_local(instant)),
            _ => micros().clone(),
        };
        match to {
            DataType::Date => Arc::new(
                local.unary::<_, Date32Type>(|local| local.div_euclid(MICROS_PER_DAY) as i32),
            ),
            DataType::Timestamp => collect::<TimestampMicrosecondType>(
                to,
                local.iter().map(|local| self.zone.to_instant(local?)),
            ),
            _ => Arc::new(local),
        }
    }
}

/// Returns Spark's error for a value that failed to convert, or `None` if Spark returns NULL for it too.
fn failure(values: &ArrayRef, row: usize, from: &DataType, to: &DataType) -> Option<Error> {
    let value = spell(values, row, from);
    let widest = parse_decimal(value.trim_matches('\'').trim(), Decimal::new(MAX_PRECISION, 0));
    let message = format!("the {from} {value} cannot be cast to {to}. try_cast would give NULL");
    let (class, parameter) = match (from, to, widest) {
        (DataType::String, DataType::Decimal(_), Some(None)) => {
            ("NUMERIC_OUT_OF_SUPPORTED_RANGE", "value")
        }
        // NaN and the infinities.
        (DataType::Float | DataType::Double, DataType::Decimal(_), None) => return None,
        (DataType::Float | DataType::Double, DataType::Timestamp, None)
        | (DataType::String, _, None) => ("CAST_INVALID_INPUT", "expression"),
        (_, DataType::Decimal(_), _) => {
            return Some(out_of_range(message, value.trim_matches('\''), to));
        }
        (DataType::String, ..) => ("CAST_INVALID_INPUT", "expression"),
        _ => ("CAST_OVERFLOW", "value"),
    };
    let error = Error::spark(class, message).with(parameter, value);
    Some(error.with("sourceType", type_name(from)).with("targetType", type_name(to)))
}

fn trimmed(bytes: &[u8]) -> Option<&str> {
    Some(
        str::from_utf8(bytes)
            .ok()?
            .trim_matches(|character: char| character == ' ' || character.is_ascii_control()),
    )
}

fn parse_boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let truth = is_any(["t", "true", "y", "yes", "1"]);
    (truth || is_any(["f", "false", "n", "no", "0"])).then_some(truth)
}
