//! Converts Parquet's physical values to the table's type, for exactly the pairs of types that Spark's reader allows.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryViewArray, PrimitiveArray, new_null_array,
};
use arrow::datatypes::{
    Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use parquet::basic::Type as Physical;
use parquet::schema::types::ColumnDescriptor;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::{Calendar, Rebase};
use crate::file::layout::Annotation;
use crate::kernels::Simd;
use crate::time::{MICROS_PER_DAY, Zone};
use crate::types::{DataType, Decimal};
use crate::{Error, Result};

/// The Julian day number of 1970-01-01.
const EPOCH_JULIAN_DAY: i64 = 2_440_588;

/// Converts one leaf's physical values to the table's type.
#[derive(Debug, Clone)]
pub struct Conversion {
    step: ConversionStep,
    target: DataType,
    /// Whether converted minimums and maximums still bound the converted values.
    pub keeps_order: bool,
}

#[derive(Debug, Clone)]
enum ConversionStep {
    Same,
    Null,
    FromInt32,
    FromUnsigned32,
    FromUnsigned64,
    FromFloat,
    FromFixedBytes,
    /// To lowercase text with hyphens, which sorts as the bytes do.
    FromUuid,
    /// Multiplies the unscaled value.
    Rescale(i128, Simd),
    Days(Rebase),
    FromNanoseconds,
    Instants {
        micros_per_unit: i64,
        rebase: Rebase,
        zone: Zone,
    },
}

impl Conversion {
    /// Returns the conversion from `column` to `target`, or `None` if Spark would refuse it. As an
    /// extension to Spark, a UUID column can be read as its text.
    pub fn new(column: &ColumnDescriptor, target: &DataType, calendar: &Calendar) -> Option<Self> {
        use {DataType as T, Physical as P};
        let (physical, annotation) = (column.physical_type(), Annotation::of(column));
        let unsigned = matches!(annotation, Annotation::Integer { signed: false, .. });
        let instants = |micros_per_unit, rebase| {
            // Spark added TIMESTAMP_NTZ after it left the legacy calendar, so that type is never rebased.
            let rebase = if *target == T::Timestamp { rebase } else { Rebase::Corrected };
            ConversionStep::Instants { micros_per_unit, rebase, zone: calendar.zone.clone() }
        };
        let step = match (physical, annotation, target) {
            (_, Annotation::AlwaysNull, _) => ConversionStep::Null,
            (P::INT32, Annotation::Integer { bits: 32, .. }, T::Long) if unsigned => {
                ConversionStep::FromUnsigned32
            }
            (P::INT64, _, T::Decimal(Decimal { precision: 20, scale: 0 })) if unsigned => {
                ConversionStep::FromUnsigned64
            }
            (P::BOOLEAN, _, T::Boolean)
            | (P::INT32, _, T::Int)
            | (P::INT64, _, T::Long)
            | (P::FLOAT, _, T::Float)
            | (P::DOUBLE, _, T::Double)
            | (P::BYTE_ARRAY, _, T::String | T::Binary) => ConversionStep::Same,
            (P::INT32, _, T::Byte | T::Short | T::Long | T::Double) => ConversionStep::FromInt32,
            (P::FLOAT, _, T::Double) => ConversionStep::FromFloat,
            (P::FIXED_LEN_BYTE_ARRAY, Annotation::Uuid, T::String) => ConversionStep::FromUuid,
            (P::FIXED_LEN_BYTE_ARRAY, _, T::String | T::Binary) => ConversionStep::FromFixedBytes,
            (P::INT32, _, T::Date) | (P::INT32, Annotation::Date, T::TimestampNtz) => {
                ConversionStep::Days(calendar.datetimes)
            }
            (
                P::INT64,
                Annotation::Timestamp { micros_per_unit, .. },
                T::Timestamp | T::TimestampNtz,
            ) => instants(micros_per_unit, calendar.datetimes),
            (P::INT96, _, T::Timestamp | T::TimestampNtz) => instants(1, calendar.int96),
            (_, _, T::Decimal(wanted)) => {
                let stored = match (physical, annotation) {
                    (_, Annotation::Decimal(stored)) => stored,
                    (P::INT32, Annotation::None | Annotation::Integer { signed: true, .. }) => {
                        T::Int.as_decimal()?
                    }
                    (P::INT64, Annotation::None | Annotation::Integer { signed: true, .. }) => {
                        T::Long.as_decimal()?
                    }
                    _ => return None,
                };
                wanted.holds(stored).then(|| {
                    let factor = 10i128.pow((wanted.scale - stored.scale).into());
                    ConversionStep::Rescale(factor, Simd::from_environment())
                })?
            }
            _ => return None,
        };
        let keeps_order = match (&step, target, annotation) {
            _ if unsigned || physical == P::INT96 => false,
            (ConversionStep::Instants { rebase, .. }, ..) => *rebase != Rebase::Legacy,
            (_, T::Byte, _) => annotation == Annotation::Integer { bits: 8, signed: true },
            (_, T::Short, _) => matches!(annotation, Annotation::Integer { bits: 8 | 16, .. }),
            (_, T::String | T::Binary, _) => {
                matches!(annotation, Annotation::None | Annotation::Text | Annotation::Uuid)
            }
            _ => true,
        };
        Some(Self { step, target: target.clone(), keeps_order })
    }

    /// Returns the conversion for a column of nanosecond timestamps, or `None` if `target` is not a
    /// timestamp type. Applying it fails on a value that is not a whole number of microseconds.
    pub fn of_nanoseconds(target: &DataType) -> Option<Self> {
        let is_time = matches!(target, DataType::Timestamp | DataType::TimestampNtz);
        is_time.then(|| Self {
            step: ConversionStep::FromNanoseconds,
            target: target.clone(),
            keeps_order: false,
        })
    }

    /// Returns a conversion that turns every value into NULL, for a leaf whose values are not used.
    pub fn discarding() -> Self {
        Self { step: ConversionStep::Null, target: DataType::Void, keeps_order: false }
    }

    pub fn target(&self) -> &DataType {
        &self.target
    }

    /// Converts an array of physical values: booleans, 32- or 64-bit numbers, binary views, or fixed-size binary,
    /// which includes INT96. Fails if a time overflows, would lose precision, or is in an ambiguous calendar.
    pub fn apply(&self, values: ArrayRef) -> Result<ArrayRef> {
        let int32 = || values.as_primitive::<Int32Type>();
        Ok(match (&self.step, &self.target) {
            (ConversionStep::Same, _) => values,
            (ConversionStep::Null, target) => new_null_array(&target.to_arrow(), values.len()),
            (ConversionStep::FromInt32, DataType::Byte) => {
                self.typed::<Int8Type>(int32().unary(|value| value as i8))
            }
            (ConversionStep::FromInt32, DataType::Short) => {
                self.typed::<Int16Type>(int32().unary(|value| value as i16))
            }
            (ConversionStep::FromInt32, DataType::Long) => {
                self.typed::<Int64Type>(int32().unary(i64::from))
            }
            (ConversionStep::FromInt32, _) => self.typed::<Float64Type>(int32().unary(f64::from)),
            (ConversionStep::FromUnsigned32, _) => {
                self.typed::<Int64Type>(int32().unary(|value| (value as u32).into()))
            }
            (ConversionStep::FromUnsigned64, _) => self.typed::<Decimal128Type>(
                values.as_primitive::<Int64Type>().unary(|value| (value as u64).into()),
            ),
            (ConversionStep::FromFloat, _) => {
                self.typed::<Float64Type>(values.as_primitive::<Float32Type>().unary(f64::from))
            }
            (ConversionStep::FromFixedBytes, _) => {
                Arc::new(BinaryViewArray::from_iter(values.as_fixed_size_binary()))
            }
            (ConversionStep::FromUuid, _) => {
                let texts = values.as_fixed_size_binary().iter().map(|bytes| uuid_text(bytes?));
                Arc::new(BinaryViewArray::from_iter(texts))
            }
            (ConversionStep::Rescale(1, simd), _) => self.typed(unscaled(&values, *simd)),
            (ConversionStep::Rescale(factor, simd), _) => self.typed::<Decimal128Type>(
                unscaled(&values, *simd).unary(|value| value.wrapping_mul(*factor)),
            ),
            (ConversionStep::FromNanoseconds, _) => {
                let exact = |nanos: i64| match nanos % 1000 {
                    0 => Ok(nanos / 1000),
                    _ => Err(Error::Unsupported(format!(
                        "the time {nanos}, whose nanoseconds a timestamp would lose. Round it, or declare the column BIGINT in --schema"
                    ))),
                };
                self.typed::<TimestampMicrosecondType>(
                    values.as_primitive::<Int64Type>().try_unary(exact)?,
                )
            }
            (ConversionStep::Days(rebase), target) => {
                let days = rebase.days(int32().reinterpret_cast())?;
                match target {
                    DataType::Date => self.typed(days),
                    _ => self.typed::<TimestampMicrosecondType>(
                        days.try_unary(|day| to_micros(day.into(), MICROS_PER_DAY))?,
                    ),
                }
            }
            (ConversionStep::Instants { micros_per_unit, rebase, zone }, _) => {
                let micros: PrimitiveArray<TimestampMicrosecondType> = match values
                    .as_primitive_opt::<Int64Type>()
                {
                    Some(micros) if *micros_per_unit == 1 => micros.reinterpret_cast(),
                    Some(units) => units.try_unary(|value| to_micros(value, *micros_per_unit))?,
                    None => {
                        let values = values.as_fixed_size_binary();
                        let micros = values.value_data().as_chunks().0.iter().map(int96_micros);
                        PrimitiveArray::new(micros.collect(), values.nulls().cloned())
                    }
                };
                self.typed(rebase.micros(micros, zone)?)
            }
        })
    }

    fn typed<T: ArrowPrimitiveType>(&self, values: PrimitiveArray<T>) -> ArrayRef {
        Arc::new(values.with_data_type(self.target.to_arrow()))
    }
}

fn uuid_text(bytes: &[u8]) -> Option<[u8; Hyphenated::LENGTH]> {
    let mut text = [0; Hyphenated::LENGTH];
    Uuid::from_slice(bytes).ok()?.hyphenated().encode_lower(&mut text);
    Some(text)
}

fn to_micros(value: i64, micros_per_unit: i64) -> Result<i64> {
    value.checked_mul(micros_per_unit).ok_or_else(|| {
        Error::spark(
            "ARITHMETIC_OVERFLOW",
            format!("the stored time {value} does not fit in a timestamp"),
        )
    })
}

/// Converts an INT96, which is the nanoseconds of the day followed by a Julian day number. Spark's
/// writer wraps on overflow for extreme timestamps, so this must wrap too.
fn int96_micros(&[ref nanos @ .., a, b, c, d]: &[u8; 12]) -> i64 {
    let day = i64::from(i32::from_le_bytes([a, b, c, d])) - EPOCH_JULIAN_DAY;
    day.wrapping_mul(MICROS_PER_DAY).wrapping_add(i64::from_le_bytes(*nanos) / 1000)
}

fn unscaled(values: &ArrayRef, simd: Simd) -> PrimitiveArray<Decimal128Type> {
    if let Some(values) = values.as_primitive_opt::<Int64Type>() {
        PrimitiveArray::new(simd.widen(values.values()).into(), values.nulls().cloned())
    } else if let Some(values) = values.as_primitive_opt::<Int32Type>() {
        values.unary(i128::from)
    } else if let Some(values) = values.as_fixed_size_binary_opt() {
        PrimitiveArray::from_unary(values, from_big_endian)
    } else {
        PrimitiveArray::from_unary(values.as_binary_view(), from_big_endian)
    }
}

/// Decodes a big-endian two's complement integer of any length. In a valid decimal, any bytes
/// before the last 16 are only sign extension.
fn from_big_endian(bytes: &[u8]) -> i128 {
    if let Some(last) = bytes.last_chunk() {
        return i128::from_be_bytes(*last);
    }
    let sign = -i128::from(bytes.first().is_some_and(|byte| byte & 0x80 != 0));
    bytes.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte))
}
