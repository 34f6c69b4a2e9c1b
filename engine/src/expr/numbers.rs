//! Casts among numbers. A boolean counts as 0 or 1, and a timestamp as seconds with six decimals.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, PrimitiveArray};
use arrow::compute;
use arrow::datatypes::{
    DataType as ArrowType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, TimestampMicrosecondType, i256,
};

use super::decimal::{parse_decimal, rescale};
use crate::time::MICROS_PER_SECOND;
use crate::types::DataType;
use crate::{Error, Result};

const TIMESTAMP_SCALE: u8 = 6;

/// Whether every value of `from` has a counterpart in `to`, in the same order.
pub(super) fn widens(from: &DataType, to: &DataType) -> bool {
    match (from.as_decimal(), to.as_decimal()) {
        (Some(narrow), Some(wide)) => {
            wide.holds(narrow) && (from.is_integral() || !to.is_integral())
        }
        _ => from.is_numeric() && to.is_floating(),
    }
}

/// Casts between numeric types, booleans and timestamps. A value that does not fit becomes NULL.
pub(super) fn cast(values: &ArrayRef, from: &DataType, to: &DataType) -> Result<ArrayRef> {
    // For these casts between integers and floats, Arrow rounds, truncates and overflows as Spark does.
    let machine = |data_type: &DataType| data_type.is_integral() || data_type.is_floating();
    if machine(from) && (to.is_floating() || (from.is_integral() && to.is_integral())) {
        return Ok(compute::cast(values, &to.to_arrow())?);
    }
    if from.is_floating() {
        return from_floating(compute::cast(values, &ArrowType::Float64)?.as_primitive(), to);
    }
    if *from == DataType::Timestamp && to.is_floating() {
        let micros = values.as_primitive::<TimestampMicrosecondType>();
        let seconds =
            micros.unary::<_, Float64Type>(|micros| micros as f64 / MICROS_PER_SECOND as f64);
        return cast(&(Arc::new(seconds) as _), &DataType::Double, to);
    }
    let (unscaled, scale): (PrimitiveArray<Decimal128Type>, _) = match from {
        DataType::Decimal(decimal) => (values.as_primitive().clone(), decimal.scale),
        _ => {
            let integers = compute::cast(values, &ArrowType::Int64)?;
            let scale = if *from == DataType::Timestamp { TIMESTAMP_SCALE } else { 0 };
            (integers.as_primitive::<Int64Type>().unary(i128::from), scale)
        }
    };
    let (exact, unit) = (unscaled.iter(), 10i128.pow(scale.into()));
    Ok(match to {
        DataType::Boolean => Arc::new(BooleanArray::from_unary(&unscaled, |value| value != 0)),
        DataType::Float => collect::<Float32Type>(
            to,
            exact.map(|value| format!("{}e-{scale}", value?).parse().ok()),
        ),
        DataType::Double => collect::<Float64Type>(to, exact.map(|value| to_double(value?, scale))),
        DataType::Decimal(target) if widens(from, to) => {
            let factor = 10i128.pow((target.scale - scale).into());
            Arc::new(
                unscaled
                    .unary::<_, Decimal128Type>(|value| value.wrapping_mul(factor))
                    .with_data_type(target.to_arrow()),
            )
        }
        DataType::Decimal(target) => collect::<Decimal128Type>(
            to,
            exact.map(|value| rescale(i256::from_i128(value?), scale, *target)),
        ),
        // For a value out of range, Spark returns a meaningless time. Weir treats it as an overflow.
        DataType::Timestamp => {
            let micros = |value: i128| {
                i256::from_i128(value) * i256::from(MICROS_PER_SECOND) / i256::from_i128(unit)
            };
            collect::<TimestampMicrosecondType>(
                to,
                exact.map(|value| micros(value?).to_i128()?.try_into().ok()),
            )
        }
        _ if *from == DataType::Timestamp => {
            integers(exact.map(|micros| Some(micros?.div_euclid(unit))), to)?
        }
        _ => integers(exact.map(|value| Some(value? / unit)), to)?,
    })
}

/// Casts numbers to an integral type as Java's narrowing does. A float first saturates at the range of INT or
/// BIGINT, and any other value keeps its low bits.
pub(super) fn wrapped(values: &ArrayRef, from: &DataType, to: &DataType) -> Result<ArrayRef> {
    let longs: PrimitiveArray<Int64Type> = match from {
        DataType::Decimal(decimal) => {
            let unit = 10i128.pow(decimal.scale.into());
            values.as_primitive::<Decimal128Type>().unary(|value| (value / unit) as i64)
        }
        _ if from.is_floating() => {
            let doubles = compute::cast(values, &ArrowType::Float64)?;
            let whole =
                |own: f64| if *to == DataType::Long { own as i64 } else { (own as i32).into() };
            doubles.as_primitive::<Float64Type>().unary(whole)
        }
        _ => compute::cast(values, &ArrowType::Int64)?.as_primitive().clone(),
    };
    let dropped = 64 - 8 * to.to_arrow().primitive_width().unwrap_or(8);
    integers(longs.iter().map(|value| Some((value? << dropped >> dropped).into())), to)
}

fn from_floating(values: &PrimitiveArray<Float64Type>, to: &DataType) -> Result<ArrayRef> {
    // Java compares with the greatest BIGINT as a double, which is 2^63, and then saturates.
    let to_long =
        |value: f64| (i64::MIN as f64..=i64::MAX as f64).contains(&value).then_some(value as i64);
    Ok(match to {
        DataType::Boolean => Arc::new(BooleanArray::from_unary(values, |value| value != 0.0)),
        // Spark rounds the double's shortest round-trip decimal digits, not its binary value.
        DataType::Decimal(target) => collect::<Decimal128Type>(
            to,
            values.iter().map(|value| parse_decimal(&format!("{:e}", value?), *target)?),
        ),
        DataType::Timestamp => collect::<TimestampMicrosecondType>(
            to,
            values.iter().map(|value| to_long(value? * MICROS_PER_SECOND as f64)),
        ),
        _ => integers(values.iter().map(|value| to_long(value?).map(i128::from)), to)?,
    })
}

/// Converts a decimal to the nearest double.
fn to_double(unscaled: i128, scale: u8) -> Option<f64> {
    // With both operands exact as doubles, the division rounds once.
    match i64::try_from(unscaled) {
        Ok(small) if small.unsigned_abs() < 1 << 53 && scale <= 18 => {
            Some(small as f64 / 10i64.pow(scale.into()) as f64)
        }
        _ => format!("{unscaled}e-{scale}").parse().ok(),
    }
}

/// Builds an array of the integral type `to`. A value outside its range becomes NULL.
pub(super) fn integers(
    values: impl Iterator<Item = Option<i128>>,
    to: &DataType,
) -> Result<ArrayRef> {
    fn narrow<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
        values: impl Iterator<Item = Option<i128>>,
        to: &DataType,
    ) -> ArrayRef {
        collect::<T>(to, values.map(|value| value?.try_into().ok()))
    }
    Ok(match to {
        DataType::Byte => narrow::<Int8Type>(values, to),
        DataType::Short => narrow::<Int16Type>(values, to),
        DataType::Int => narrow::<Int32Type>(values, to),
        DataType::Long => narrow::<Int64Type>(values, to),
        _ => return Err(Error::Internal(format!("{to} is not integral"))),
    })
}

/// Builds an array with the exact Arrow type of `to`, including its precision, scale or time zone.
pub(super) fn collect<T: ArrowPrimitiveType>(
    to: &DataType,
    values: impl Iterator<Item = Option<T::Native>>,
) -> ArrayRef {
    Arc::new(values.collect::<PrimitiveArray<T>>().with_data_type(to.to_arrow()))
}
