//! Exact decimal values as unscaled integers. Rounding is half away from zero, as in Spark.

use arrow::datatypes::i256;

use crate::types::Decimal;

/// Returns 10 to the power of `exponent`, which must be at most 76.
pub(super) fn power_of_ten(exponent: u8) -> i256 {
    let half = |exponent: u8| i256::from_i128(10i128.pow(exponent.into()));
    half(exponent / 2).wrapping_mul(half(exponent - exponent / 2))
}

/// Divides, and rounds half away from zero. `divisor` must not be zero.
pub(super) fn divide_rounding(dividend: i256, divisor: i256) -> i256 {
    let (quotient, remainder) =
        (dividend.wrapping_div(divisor), dividend.wrapping_rem(divisor).wrapping_abs());
    if remainder < divisor.wrapping_abs().wrapping_sub(remainder) {
        return quotient;
    }
    quotient.wrapping_add(dividend.signum().wrapping_mul(divisor.signum()))
}

/// Converts an unscaled value from `scale` to the scale of `target`. Returns `None` if it exceeds the precision.
pub(super) fn rescale(value: i256, scale: u8, target: Decimal) -> Option<i128> {
    let rescaled = match target.scale.checked_sub(scale) {
        Some(0) => value,
        Some(more) => value.checked_mul(power_of_ten(more))?,
        None => divide_rounding(value, power_of_ten(scale - target.scale)),
    };
    rescaled.to_i128().filter(|value| value.unsigned_abs() < 10u128.pow(target.precision.into()))
}

/// Parses digits with an optional sign, point and exponent, and returns the unscaled value rounded to
/// `target`. Returns `None` if the text is not a number, and `Some(None)` if the number does not fit.
pub fn parse_decimal(text: &str, target: Decimal) -> Option<Option<i128>> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let zeros = digits().take_while(|&digit| digit == b'0').count();
    // The number of significant digits that remain at the target's scale.
    let kept = (whole.len() as i64 - zeros as i64)
        + i64::from(exponent.parse::<i32>().ok()?)
        + i64::from(target.scale);
    if kept < 0 || zeros == whole.len() + fraction.len() {
        return Some(Some(0));
    }
    if kept > target.precision.into() {
        return Some(None);
    }
    let mut digits =
        digits().skip(zeros).chain(std::iter::repeat(b'0')).map(|digit| i128::from(digit - b'0'));
    let cut = digits.by_ref().take(kept as usize).fold(0, |value, digit| value * 10 + digit);
    let rounded = cut + i128::from(digits.next() >= Some(5));
    let signed = if mantissa.starts_with('-') { -rounded } else { rounded };
    Some(rescale(i256::from_i128(signed), target.scale, target))
}
