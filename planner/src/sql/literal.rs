//! Literals, with the types that Spark gives them.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryViewArray, BooleanArray, Int32Array, NullArray, new_null_array};
use arrow::datatypes::Decimal128Type;
use weir_engine::expr::{Cast, CastMode, Expr};
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Decimal};

use crate::{Error, Result};

/// Returns an untyped NULL, whose type is void.
pub fn null() -> Expr {
    Expr::literal(Arc::new(NullArray::new(1)), DataType::Void)
}

pub fn null_of(data_type: &DataType) -> Expr {
    Expr::literal(new_null_array(&data_type.to_arrow(), 1), data_type.clone())
}

pub fn boolean(value: bool) -> Expr {
    Expr::literal(Arc::new(BooleanArray::from(vec![value])), DataType::Boolean)
}

pub fn int(value: i32) -> Expr {
    Expr::literal(Arc::new(Int32Array::from(vec![value])), DataType::Int)
}

pub fn long(value: i64) -> Expr {
    Expr::literal(Arc::new(arrow::array::Int64Array::from(vec![value])), DataType::Long)
}

/// Returns a literal of `data_type`, which must be string or binary.
pub fn bytes(value: &[u8], data_type: DataType) -> Expr {
    Expr::literal(Arc::new(BinaryViewArray::from(vec![value])), data_type)
}

/// Returns the value of a string literal. `None` for a NULL, and for any other expression.
pub fn as_text(literal: &Expr) -> Option<String> {
    let value = literal.as_literal().filter(|_| literal.data_type == DataType::String)?;
    Some(String::from_utf8_lossy(value.as_binary_view().iter().next()??).into())
}

/// Whether this is a decimal literal outside the range of BIGINT.
pub fn is_beyond_long(literal: &Expr) -> bool {
    let (Some(value), DataType::Decimal(decimal)) = (literal.as_literal(), &literal.data_type)
    else {
        return false;
    };
    let [least, greatest] = [i64::MIN, i64::MAX]
        .map(|bound| i128::from(bound).saturating_mul(10i128.pow(decimal.scale.into())));
    value
        .as_primitive::<Decimal128Type>()
        .iter()
        .flatten()
        .any(|value| !(least..=greatest).contains(&value))
}

/// Returns the binary literal `X'digits'`. An odd number of digits is padded with a leading zero.
pub fn hexadecimal(digits: &str) -> Result<Expr> {
    let digits: Option<Vec<u32>> = digits.chars().map(|digit| digit.to_digit(16)).collect();
    let digits = digits
        .ok_or_else(|| Error::spark("INVALID_TYPED_LITERAL", "X'...' takes hexadecimal digits"))?;
    let value: Vec<u8> = digits
        .rchunks(2)
        .rev()
        .map(|pair| pair.iter().fold(0, |byte, digit| byte * 16 + digit) as u8)
        .collect();
    Ok(bytes(&value, DataType::Binary))
}

/// Parses a typed literal, such as `DATE '...'`. A timestamp without an offset is read in `zone`.
pub fn typed(text: &str, data_type: DataType, zone: &Zone) -> Result<Expr> {
    let invalid =
        || Error::spark("INVALID_TYPED_LITERAL", format!("'{text}' is not a valid {data_type}"));
    parse_as(text, &data_type, zone).ok_or_else(invalid)
}

/// Parses a numeric literal: digits with an optional minus, point, exponent and type suffix. Fails if the value is
/// outside its type's range.
pub fn number(text: &str) -> Result<Expr> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let (whole, exponent) = (!digits.contains(['.', 'e', 'E']), digits.contains(['e', 'E']));
    let decimal = decimal_type(digits).map(DataType::Decimal);
    let candidates = match text[digits.len()..].to_uppercase().as_str() {
        "Y" => vec![DataType::Byte],
        "S" => vec![DataType::Short],
        "L" => vec![DataType::Long],
        "F" => vec![DataType::Float],
        "D" => vec![DataType::Double],
        "" if exponent => vec![DataType::Double],
        "" if whole => [DataType::Int, DataType::Long].into_iter().chain(decimal).collect(),
        _ => decimal.into_iter().collect(),
    };
    let in_range = |data_type: &&DataType| match data_type {
        DataType::Float => digits.parse().is_ok_and(f32::is_finite),
        DataType::Double => digits.parse().is_ok_and(f64::is_finite),
        _ => true,
    };
    let value = candidates
        .iter()
        .filter(in_range)
        .find_map(|data_type| parse_as(digits, data_type, &Zone::utc()));
    value.ok_or_else(|| {
        Error::spark(
            "INVALID_NUMERIC_LITERAL_RANGE",
            format!("the number {text} is outside the range of its type"),
        )
    })
}

/// Returns the narrowest decimal type that holds the number as written, or `None` if it needs over 38 digits.
pub fn decimal_type(digits: &str) -> Option<Decimal> {
    let (mantissa, exponent) = digits.split_once(['e', 'E']).unwrap_or((digits, "0"));
    let fraction = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len()) as i64;
    let significant = mantissa
        .chars()
        .filter(char::is_ascii_digit)
        .skip_while(|&digit| digit == '0')
        .count()
        .max(1) as i64;
    let scale = fraction - i64::from(exponent.parse::<i32>().ok()?);
    Decimal::checked((significant - scale.min(0)).max(scale), scale.max(0))
}

fn parse_as(text: &str, data_type: &DataType, zone: &Zone) -> Option<Expr> {
    let text = Arc::new(BinaryViewArray::from(vec![text.as_bytes()])) as _;
    let value = Cast { mode: CastMode::Ansi, zone: zone.clone() }.apply(
        &text,
        &DataType::String,
        data_type,
    );
    Some(Expr::literal(value.ok()?, data_type.clone()))
}
