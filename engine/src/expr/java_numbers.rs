//! Reads floats and decimals in the forms that Java accepts, since Spark's casts use its parsers.

use std::borrow::Cow;

/// The code point of the digit zero in each non-ASCII script of the Basic Multilingual Plane. The other nine
/// digits follow it.
const ZEROS: [u32; 36] = [
    0x660, 0x6f0, 0x7c0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66, 0xce6, 0xd66, 0xde6,
    0xe50, 0xed0, 0xf20, 0x1040, 0x1090, 0x17e0, 0x1810, 0x1946, 0x19d0, 0x1a80, 0x1a90, 0x1b50,
    0x1bb0, 0x1c40, 0x1c50, 0xa620, 0xa8d0, 0xa900, 0xa9d0, 0xa9f0, 0xaa50, 0xabf0, 0xff10,
];

/// Trims as Java's `String.trim` does, which keeps the DEL character. Returns `None` for invalid UTF-8.
pub(super) fn trimmed(bytes: &[u8]) -> Option<&str> {
    Some(str::from_utf8(bytes).ok()?.trim_matches(|character| character <= ' '))
}

pub(super) fn parse_float(text: &str) -> Option<f32> {
    let hexadecimal = || hexadecimal(text, f32::MANTISSA_DIGITS, f32::MIN_EXP);
    plain(text)?.parse().ok().or_else(|| Some(hexadecimal()? as f32))
}

pub(super) fn parse_double(text: &str) -> Option<f64> {
    plain(text)?.parse().ok().or_else(|| hexadecimal(text, f64::MANTISSA_DIGITS, f64::MIN_EXP))
}

/// Replaces the digits of other scripts, such as full-width ones, with ASCII digits. Java accepts them in a
/// decimal.
pub(super) fn with_ascii_digits(text: &str) -> Cow<'_, str> {
    let ascii = |character: char| {
        let digit = |zero: &u32| char::from_digit(u32::from(character).checked_sub(*zero)?, 10);
        ZEROS.iter().find_map(digit).unwrap_or(character)
    };
    if text.is_ascii() { text.into() } else { text.chars().map(ascii).collect() }
}

/// Prepares a number for Rust's parser by removing Java's type suffix, `d` or `f`. Returns `None` for a
/// signed NaN that is not spelled exactly `NaN`, which Java rejects.
fn plain(text: &str) -> Option<&str> {
    let signed = text.strip_prefix(['+', '-']);
    if signed.is_some_and(|word| word.eq_ignore_ascii_case("nan") && word != "NaN") {
        return None;
    }
    let number = text.strip_suffix(['d', 'D', 'f', 'F']);
    let ends_well =
        |number: &&str| number.ends_with(|last: char| last.is_ascii_digit() || last == '.');
    Some(number.filter(ends_well).unwrap_or(text))
}

/// Parses a hexadecimal float such as `0x1.8p3`. It rounds half to even, for a type with `bits` bits of
/// mantissa whose smallest normal number is `2^(min_exponent - 1)`.
fn hexadecimal(text: &str, bits: u32, min_exponent: i32) -> Option<f64> {
    let unsigned = plain(text.strip_prefix(['+', '-']).unwrap_or(text))?;
    let (digits, exponent) =
        unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X"))?.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    // The value is `mantissa` times 2 to the power of `exponent`.
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut mantissa = 0u128;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u128::from(digit.to_digit(16)?);
        if mantissa >> 64 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // This digit is so far below the last kept bit that it can only break a tie.
            (mantissa, exponent) = (mantissa | u128::from(digit != 0), exponent + 4);
        }
    }
    let length = i64::from(u128::BITS - mantissa.leading_zeros());
    let cut = (length.max(i64::from(min_exponent) - exponent) - i64::from(bits)).clamp(0, 100);
    let (kept, twice_the_rest) = (mantissa >> cut, (mantissa % (1 << cut)) << 1);
    let rounded = kept + u128::from(twice_the_rest + kept % 2 > 1 << cut);
    let size = libm::scalbn(rounded as f64, (exponent + cut).clamp(-5000, 5000) as i32);
    Some(if text.starts_with('-') { -size } else { size })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The constants are spelled as in the documentation of Java's `Double` and `Float`.
    #[test]
    fn hexadecimal_floats_round_half_to_even() {
        assert_eq!(parse_double("-0X1.8P1d"), Some(-3.0));
        assert_eq!(parse_double("0x1.fffffffffffffP+1023"), Some(f64::MAX));
        assert_eq!(parse_double("0x0.0000000000001P-1022"), Some(f64::from_bits(1)));
        assert_eq!(parse_float("0x0.000002P-126f"), Some(f32::from_bits(1)));
        assert_eq!(parse_float("0x1p128"), Some(f32::INFINITY));
        assert_eq!(parse_float("0x1.000001p0"), Some(1.0));
        assert_eq!(parse_float("0x1.000001000000000000000001p0"), Some(1.0 + f32::EPSILON));
        assert_eq!(parse_double("0x1p-1075"), Some(0.0));
        assert_eq!(parse_double("0x10"), None);
    }

    #[test]
    fn other_forms_are_javas() {
        assert!(parse_double("-NaN").is_some_and(f64::is_nan) && parse_double("+nan").is_none());
        assert_eq!(with_ascii_digits("１２.٥x"), "12.5x");
    }
}
