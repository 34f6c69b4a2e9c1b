//! Functions of numbers. `libm` descends from the library that Java's `StrictMath` follows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType as ArrowType, Decimal128Type, Float32Type, Float64Type, Int64Type, i256,
};
use arrow::util::display::array_value_to_string;

use super::Call;
use crate::Result;
use crate::expr::decimal::{power_of_ten, rescale};
use crate::expr::failure::{overflow, rounded_out_of_range};
use crate::expr::numbers::integers;
use crate::types::DataType;

/// Rounding away this many digits removes every digit of any `i128`.
const ALL_DIGITS: i64 = 40;

/// The numeric functions that are not operators.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Maths {
    /// `abs` of a FLOAT or a DOUBLE. It cannot be written as a comparison, which does not tell -0.0 from 0.0.
    AbsFloating,
    Exp,
    /// `isnan`, which returns FALSE for NULL.
    IsNan,
    /// The natural logarithm, or NULL for zero or a negative number.
    Ln,
    /// `log(base, x)`, from the arguments `ln(base)` and `ln(x)`. Unlike `/`, it allows a divisor of zero.
    LogRatio,
    Pow,
    /// Rounds to this many decimal places. A negative number rounds to the left of the point.
    Round(Rounding, i32),
    Sign,
    Sqrt,
}

/// The direction in which a number is rounded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
}

impl Maths {
    pub(super) fn apply(self, call: Call<'_>) -> Result<ArrayRef> {
        let double = |argument, row: usize| call.values::<Float64Type>(argument)[row];
        let doubles = |compute: fn(f64) -> Option<f64>| {
            call.numbers::<Float64Type>(|row| Ok(compute(double(0, row))))
        };
        match self {
            Self::AbsFloating if *call.result == DataType::Float => {
                let floats = call.values::<Float32Type>(0);
                call.numbers::<Float32Type>(|row| Ok(Some(floats[row].abs())))
            }
            Self::AbsFloating => doubles(|value| Some(value.abs())),
            Self::Exp => doubles(|value| Some(libm::exp(value))),
            Self::IsNan => {
                let tests = call.rows().map(|row| row.is_some_and(|row| double(0, row).is_nan()));
                Ok(Arc::new(tests.collect::<BooleanArray>()))
            }
            Self::Ln => doubles(|value| (value > 0.0 || value.is_nan()).then(|| libm::log(value))),
            Self::LogRatio => {
                call.numbers::<Float64Type>(|row| Ok(Some(double(1, row) / double(0, row))))
            }
            Self::Pow => {
                call.numbers::<Float64Type>(|row| Ok(Some(power(double(0, row), double(1, row)))))
            }
            Self::Round(rounding, decimals) => rounding.apply(&call, decimals.into()),
            Self::Sign => doubles(|value| Some(if value == 0.0 { value } else { value.signum() })),
            Self::Sqrt => doubles(|value| Some(value.sqrt())),
        }
    }
}

/// Java's `pow`. For a base of 1 or -1 and an exponent that is not finite, it returns NaN where C may return 1.
fn power(base: f64, exponent: f64) -> f64 {
    if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { libm::pow(base, exponent) }
}

impl Rounding {
    fn apply(self, call: &Call<'_>, decimals: i64) -> Result<ArrayRef> {
        let (values, result) = (&call.arrays[0], call.result);
        let message = || format!("a rounded value does not fit in {result}");
        match (values.data_type(), result) {
            (&ArrowType::Decimal128(_, scale), DataType::Decimal(target)) => {
                let unscaled = call.values::<Decimal128Type>(0);
                call.numbers::<Decimal128Type>(|row| {
                    let rounded = self.round(unscaled[row], i64::from(scale) - decimals);
                    let fitted = rescale(rounded, scale as u8, *target);
                    fitted.map(Some).ok_or_else(|| {
                        let value = array_value_to_string(values, row).unwrap_or_default();
                        rounded_out_of_range(message(), &value, result)
                    })
                })
            }
            (ArrowType::Float64, DataType::Long) => {
                let whole = if self == Self::Floor { f64::floor } else { f64::ceil };
                let doubles = call.values::<Float64Type>(0);
                call.numbers::<Int64Type>(|row| Ok(Some(whole(doubles[row]) as i64)))
            }
            (ArrowType::Float64, _) => {
                let doubles = call.values::<Float64Type>(0);
                call.numbers::<Float64Type>(|row| {
                    Ok(self.digits(doubles[row], decimals).parse().ok())
                })
            }
            (ArrowType::Float32, _) => {
                let floats = call.values::<Float32Type>(0);
                call.numbers::<Float32Type>(|row| {
                    Ok(self.digits(floats[row].into(), decimals).parse().ok())
                })
            }
            _ => {
                let longs = cast(values, &ArrowType::Int64)?;
                let round = |value: Option<i64>| self.round(value?.into(), -decimals).to_i128();
                let rounded =
                    integers(longs.as_primitive::<Int64Type>().iter().map(round), result)?;
                let fits = rounded.null_count() == values.null_count();
                fits.then_some(rounded).ok_or_else(|| overflow(message(), result))
            }
        }
    }

    /// Rounds `value` so that its last `dropped` digits are zeros.
    fn round(self, value: i128, dropped: i64) -> i256 {
        let (value, unit) =
            (i256::from_i128(value), power_of_ten(dropped.clamp(0, ALL_DIGITS) as u8));
        let (units, rest) = (value / unit, (value % unit).wrapping_abs());
        let away_from_zero = match self {
            _ if rest == i256::ZERO => false,
            Self::HalfUp => rest + rest >= unit,
            Self::HalfEven => rest + rest + (units & i256::ONE) > unit,
            Self::Floor => value.is_negative(),
            Self::Ceiling => value.is_positive(),
        };
        (units + if away_from_zero { value.signum() } else { i256::ZERO }) * unit
    }

    /// Returns the rounded value as text. Spark rounds the double's shortest round-trip digits, not its
    /// binary value.
    fn digits(self, value: f64, decimals: i64) -> String {
        let text = format!("{value:e}");
        let rounded = text.split_once('e').and_then(|(mantissa, exponent)| {
            let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
            let exponent = exponent.parse::<i64>().ok()? - fraction.len() as i64;
            let digits = [whole, fraction].concat().parse().ok()?;
            Some(format!("{}e{exponent}", self.round(digits, -exponent - decimals)))
        });
        rounded.unwrap_or(text)
    }
}
