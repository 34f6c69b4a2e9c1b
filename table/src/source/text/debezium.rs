//! Reads the column types in the `schema` of Debezium's messages, and decodes the decimals and times that it encodes.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use weir_engine::expr::DatePattern;
use weir_engine::notation::Number;
use weir_engine::time::{MICROS_PER_DAY, Zone};
use weir_engine::types::{DataType, Decimal, Field, MAX_PRECISION, name_key};
use weir_planner::autocdc::TimeUnits;

use super::json;
use super::time_units::{self, MILLISECOND, UnitVotes};

/// Kafka Connect's description of a value.
#[derive(Deserialize)]
struct Described {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    field: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    fields: Vec<Described>,
    #[serde(default)]
    parameters: BTreeMap<String, String>,
}

/// How Debezium encodes a number or a time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unit {
    /// Plain text, which needs no decoding.
    Text,
    /// Base64 of the unscaled value of a decimal with this scale.
    DecimalPlaces(u8),
    /// A count since 1970, in units of this many nanoseconds.
    Nanoseconds(i64),
    /// A count that no schema describes. Other values of its column show that its unit is at most this.
    AtMostNanoseconds(i64),
}

/// The column types that the messages' schemas declare, and the columns' encodings by lower-case name.
#[derive(Debug, Clone, Default)]
pub struct RowTypes {
    pub fields: Vec<Field>,
    pub units: BTreeMap<String, Unit>,
}

impl RowTypes {
    /// Adds the columns of a message's schema. Fails if a column changes its type within the batch, except between
    /// integer types, where the wider is kept.
    pub fn add(&mut self, schema: &str) -> Result<(), String> {
        let message: Described = serde_json::from_str(schema)
            .map_err(|error| format!("its schema is not Kafka Connect's: {error}"))?;
        let columns =
            message.fields.iter().filter(|own| own.field == "after").flat_map(|own| &own.fields);
        let mut known = columns.filter_map(|own| Some((own, own.meaning()?)));
        known.try_for_each(|(column, (data_type, unit))| {
            self.add_column(Field::new(&column.field, data_type), unit)
        })
    }

    /// Adds the columns that another piece of the source declared, by the same rules as `add`.
    pub fn merge(&mut self, Self { fields, units }: Self) -> Result<(), String> {
        let unit = |field: &Field| units.get(&name_key(&field.name)).copied();
        fields.iter().try_for_each(|field| self.add_column(field.clone(), unit(field)))
    }

    /// Decides the units of the times that no schema describes, from each column's `votes` and from earlier batches.
    /// Returns all known units, for later batches. Fails if a column's unit is in doubt.
    pub fn add_time_units<'a>(
        &mut self,
        votes: impl Iterator<Item = (&'a str, UnitVotes)>,
        earlier: &TimeUnits,
    ) -> Result<TimeUnits, String> {
        let mut units = earlier.clone();
        for (name, votes) in votes {
            let key = name_key(name);
            let unit = match self.units.get(&key) {
                Some(&Unit::Nanoseconds(described)) => Some(described),
                Some(_) => None,
                None => votes
                    .unit(earlier.get(&key).copied())
                    .map_err(|cause| format!("column `{name}`: {cause}. {}", time_units::REMEDY))?,
            };
            if let Some(unit) = unit {
                self.units.entry(key.clone()).or_insert(Unit::AtMostNanoseconds(unit));
                units.insert(key, unit);
            }
        }
        Ok(units)
    }

    fn add_column(&mut self, field: Field, unit: Option<Unit>) -> Result<(), String> {
        let key = name_key(&field.name);
        match self.fields.iter_mut().find(|own| name_key(&own.name) == key) {
            Some(old) if [&old.data_type, &field.data_type].iter().all(|own| own.is_integral()) => {
                if field.data_type == DataType::Long {
                    *old = field;
                }
            }
            Some(old)
                if old.data_type == field.data_type && self.units.get(&key).copied() == unit => {}
            Some(old) => {
                return Err(format!(
                    "the schema changes `{}` from {} to {}. Give the messages from that change on as a batch of their own",
                    old.name, old.data_type, field.data_type
                ));
            }
            None => {
                self.fields.push(field);
                self.units.extend(unit.map(|unit| (key, unit)));
            }
        }
        Ok(())
    }
}

impl Described {
    fn meaning(&self) -> Option<(DataType, Option<Unit>)> {
        let time = |nanos| Some((DataType::TimestampNtz, Some(Unit::Nanoseconds(nanos))));
        let parameter = |name| self.parameters.get(name)?.parse::<u8>().ok();
        let plain = match (self.name.rsplit('.').next()?, &*self.kind) {
            ("Decimal", "bytes") => {
                let scale = parameter("scale").filter(|&own| own <= MAX_PRECISION)?;
                let precision = parameter("connect.decimal.precision").unwrap_or(MAX_PRECISION);
                let decimal = Decimal::new(precision.clamp(scale.max(1), MAX_PRECISION), scale);
                return Some((DataType::Decimal(decimal), Some(Unit::DecimalPlaces(scale))));
            }
            ("Timestamp", "int64") => return time(MILLISECOND),
            ("MicroTimestamp", "int64") => return time(1000),
            ("NanoTimestamp", "int64") => return time(1),
            ("ZonedTimestamp", "string") => DataType::Timestamp,
            ("Date", "int32") => DataType::Date,
            (_, "int8" | "int16" | "int32") => DataType::Int,
            (_, "int64") => DataType::Long,
            (_, "float" | "double") => DataType::Double,
            (_, "boolean") => DataType::Boolean,
            ("VariableScaleDecimal", "struct") => DataType::Decimal(Decimal::new(MAX_PRECISION, 9)),
            (_, "string") => return Some((DataType::String, Some(Unit::Text))),
            (_, "bytes") => DataType::Binary,
            _ => return None,
        };
        Some((plain, None))
    }
}

/// Returns the encoding of `cells`, which are JSON values: `known` if a schema gave that, and otherwise what the values
/// show. Fails if they are ambiguous.
pub fn unit_of(
    cells: &[Option<&str>],
    to: &DataType,
    known: Option<Unit>,
) -> Result<Option<Unit>, String> {
    let coarsest = match known {
        None => MILLISECOND,
        Some(Unit::AtMostNanoseconds(nanos)) => nanos,
        described => return Ok(described),
    };
    let values = cells.iter().flatten();
    match to {
        DataType::Decimal(decimal) => {
            let mut strings = values
                .filter(|cell| cell.starts_with('"'))
                .filter_map(|cell| json::unquoted(cell).ok())
                .peekable();
            let has_strings = strings.peek().is_some();
            let unit = strings.find_map(|text| match (unscaled(&text), Number::parse(&text)) {
                (Some(_), None) => Some(Unit::DecimalPlaces(decimal.scale)),
                (None, Some(_)) => Some(Unit::Text),
                _ => None,
            });
            let doubt = "its strings may be digits or Base64. Let the messages have their schema, or for digits declare a STRING, and cast it in --select";
            if has_strings { unit.map(Some).ok_or_else(|| doubt.into()) } else { Ok(None) }
        }
        DataType::Timestamp | DataType::TimestampNtz => {
            let counts = Vec::from_iter(values.filter_map(|cell| cell.parse().ok()));
            let nanos = counts
                .iter()
                .map(|&count| time_units::coarsest_unit(count))
                .fold(coarsest, i64::min);
            match counts.iter().any(|&count| time_units::is_far(count, nanos)) {
                true => Err(format!(
                    "its counts may be of milliseconds or of microseconds. {}",
                    time_units::REMEDY
                )),
                false => Ok(Some(Unit::Nanoseconds(nanos))),
            }
        }
        _ => Ok(None),
    }
}

/// Decodes a Base64 decimal or a count since 1970 into text that a cast accepts. Returns `None` if the value is not
/// encoded, and fails if it would lose nanoseconds.
pub fn decoded(
    text: &str,
    is_string: bool,
    to: &DataType,
    unit: Option<Unit>,
) -> Result<Option<String>, String> {
    #[derive(Deserialize)]
    struct Scaled {
        scale: i32,
        value: String,
    }
    let spelled = |base64: &str, scale: i32| {
        unscaled(base64).map(|number| format!("{number}e{}", -i64::from(scale)))
    };
    let micros = match (to, is_string, text.parse::<i64>()) {
        (DataType::Decimal(_) | DataType::Double, ..) => {
            return Ok(match unit {
                Some(Unit::DecimalPlaces(scale)) if is_string => spelled(text, scale.into()),
                _ => serde_json::from_str(text)
                    .ok()
                    .and_then(|Scaled { scale, value }| spelled(&value, scale)),
            });
        }
        (DataType::Date, false, Ok(days)) => days.checked_mul(MICROS_PER_DAY),
        (DataType::Timestamp | DataType::TimestampNtz, false, Ok(count)) => match unit {
            Some(Unit::Nanoseconds(1)) if count % 1000 != 0 => {
                return Err(format!(
                    "the time {count} would lose its nanoseconds. Declare the column BIGINT in --schema"
                ));
            }
            Some(Unit::Nanoseconds(1)) => Some(count / 1000),
            Some(Unit::Nanoseconds(nanos)) => count.checked_mul(nanos / 1000),
            _ => None,
        },
        _ => return Ok(None),
    };
    let pattern = match to {
        DataType::Date => "yyyy-MM-dd",
        DataType::Timestamp => "yyyy-MM-dd HH:mm:ss.SSSSSS'Z'",
        _ => "yyyy-MM-dd HH:mm:ss.SSSSSS",
    };
    let pattern = DatePattern::new(pattern).map_err(|error| error.to_string())?;
    Ok(micros.map(|own| pattern.write(own, &Zone::utc())))
}

/// Decodes Base64 of a big-endian two's complement integer.
fn unscaled(text: &str) -> Option<i128> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    let mut whole = [if *bytes.first()? >= 0x80 { 0xff } else { 0 }; 16];
    whole[16usize.checked_sub(bytes.len())?..].copy_from_slice(&bytes);
    Some(i128::from_be_bytes(whole))
}
