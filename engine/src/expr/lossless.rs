//! The check that a cast has kept every value, for writers that convert a source to the table's types.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Float32Type, Float64Type};

use super::compare::compare;
use super::operand::Operand;
use super::{Cast, CastMode, Comparison};
use crate::notation::Number;
use crate::text::spell;
use crate::types::DataType;
use crate::{Error, Result};

impl Cast {
    /// Whether a cast from an atomic type exists and preserves what the values mean. Casts between numbers
    /// and times do not, although Spark allows them.
    pub fn keeps_meaning(from: &DataType, to: &DataType) -> bool {
        let has_text = *from == DataType::String || *to == DataType::String;
        Self::exists(from, to)
            && from.is_atomic()
            && (has_text || from.is_datetime() == to.is_datetime())
    }

    /// Fails at the first of `values` that `converted` does not hold exactly.
    pub(super) fn check_kept(
        &self,
        (values, from): (&ArrayRef, &DataType),
        (converted, to): (&ArrayRef, &DataType),
    ) -> Result<()> {
        let changed = match (from, to) {
            // Most programs have only doubles, so rounding to FLOAT is expected. Only an overflow counts as a loss.
            (DataType::Double, DataType::Float) => {
                let doubles = values.as_primitive::<Float64Type>().iter();
                let floats = converted.as_primitive::<Float32Type>().iter();
                doubles.zip(floats).position(|(double, float)| {
                    double.map(f64::is_finite) != float.map(f32::is_finite)
                })
            }
            (DataType::String, DataType::Decimal(decimal)) => {
                let is_rounded = |text: &[u8]| {
                    let number = str::from_utf8(text.trim_ascii()).ok().and_then(Number::parse);
                    number.is_some_and(|number| number.needed_scale() > decimal.scale.into())
                };
                values.as_binary_view().iter().position(|text| text.is_some_and(is_rounded))
            }
            _ => {
                let Some(common) = compared_as(from, to) else { return Ok(()) };
                let lenient = Self { mode: CastMode::Try, zone: self.zone.clone() };
                let side = |array, own| {
                    lenient
                        .apply(array, own, &common)
                        .map(|array| Operand { array, constant: false })
                };
                let (before, after) = (side(values, from)?, side(converted, to)?);
                let same = compare(Comparison::NullSafeEqual, &before, &after)?;
                (!same.values()).set_indices().next()
            }
        };
        changed.map_or(Ok(()), |row| {
            let (given, stored) = (spell(values, row, from), spell(converted, row, to));
            Err(Error::Invalid(format!("the {from} {given} would become the {to} {stored}")))
        })
    }
}

/// Returns the type in which a value and its conversion must compare equal, or `None` if the cast is not
/// checked because it fails rather than rounds.
fn compared_as(from: &DataType, to: &DataType) -> Option<DataType> {
    match (from, to) {
        (DataType::String, DataType::Date) => Some(DataType::TimestampNtz),
        (DataType::String, DataType::TimestampNtz) => Some(DataType::Timestamp),
        (DataType::String, _) | (_, DataType::String) => None,
        _ => Some(from.clone()),
    }
}
