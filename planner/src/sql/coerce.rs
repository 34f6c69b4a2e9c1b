//! Spark's rules of type coercion in ANSI mode.

use weir_engine::expr::{Arithmetic, Expr};
use weir_engine::text::spell;
use weir_engine::types::{DataType, Decimal, MAX_PRECISION, name_key};

use super::literal::decimal_type;
use super::nested::{part_types, same_shape, with_parts};

/// When a result needs more than 38 digits, Spark reduces its scale, but not below this.
const MIN_ADJUSTED_SCALE: u8 = 6;

/// Returns the type to which Spark coerces `a` and `b` to compare or combine them, or `None` if there is none.
pub fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let either = |data_type| *a == data_type || *b == data_type;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Void, other) | (other, Void) => other.clone(),
        (Struct(a), Struct(b))
            if a.iter().zip(b.iter()).any(|(a, b)| name_key(&a.name) != name_key(&b.name)) =>
        {
            return None;
        }
        _ if same_shape(a, b) => {
            let parts = part_types(a).into_iter().zip(part_types(b));
            with_parts(a, parts.map(|(a, b)| common_type(&a, &b)).collect::<Option<_>>()?)
        }
        (String, other) | (other, String) if other.is_integral() => Long,
        (String, other) | (other, String) if other.is_numeric() => Double,
        (String, other) | (other, String) if other.is_atomic() => other.clone(),
        _ if a.is_datetime() && b.is_datetime() => {
            if either(Timestamp) {
                Timestamp
            } else {
                TimestampNtz
            }
        }
        _ if !a.is_numeric() || !b.is_numeric() => return None,
        _ if a.is_floating() || b.is_floating() => Double,
        _ if a.is_integral() && b.is_integral() => {
            if a.as_decimal()?.holds(b.as_decimal()?) { a } else { b }.clone()
        }
        _ => {
            let (a, b) = (a.as_decimal()?, b.as_decimal()?);
            let digits = a.integer_digits().max(b.integer_digits());
            let scale = a.scale.max(b.scale).min(MAX_PRECISION - digits);
            Decimal(weir_engine::types::Decimal::new(digits + scale, scale))
        }
    })
}

/// Returns the type of `operand` for coercion against `other`. Next to a decimal, an integer literal counts as the
/// narrowest decimal that holds it.
pub fn operand_type(operand: &Expr, other: &Expr) -> DataType {
    let digits = match (operand.as_literal(), &operand.data_type, &other.data_type) {
        (Some(value), DataType::Short | DataType::Int | DataType::Long, DataType::Decimal(_))
            if value.is_valid(0) =>
        {
            decimal_type(&spell(value, 0, &operand.data_type))
        }
        _ => None,
    };
    digits.map_or_else(|| operand.data_type.clone(), DataType::Decimal)
}

/// Returns the types of the left operand, the right operand and the result. `None` if `op` cannot take these types.
pub fn arithmetic_types(
    op: Arithmetic,
    left: &DataType,
    right: &DataType,
) -> Option<[DataType; 3]> {
    use DataType::{Byte, Date, Double, Int, Long, Short, Void};
    if let (Arithmetic::Add | Arithmetic::Subtract, Date, Byte | Short | Int) = (op, left, right) {
        return Some([Date, Int, Date]);
    }
    let common =
        common_type(left, right).map(|common| if common == Void { Double } else { common });
    let all = |data_type: DataType| Some([data_type.clone(), data_type.clone(), data_type]);
    match (op, common.filter(DataType::is_numeric)?) {
        (_, DataType::Decimal(common)) => {
            let [left, right] = [left, right].map(|operand| operand.as_decimal().unwrap_or(common));
            let result = decimal_result(op, left, right).map_or(Long, DataType::Decimal);
            Some([DataType::Decimal(left), DataType::Decimal(right), result])
        }
        (Arithmetic::Divide, _) => all(Double),
        (Arithmetic::IntegralDivide, common) => {
            all(Long).filter(|_| common.is_integral() || (left, right) == (&Void, &Void))
        }
        (_, common) => all(common),
    }
}

/// Returns Spark's result type for decimal arithmetic, or `None` for `div`, whose result is a BIGINT.
fn decimal_result(op: Arithmetic, a: Decimal, b: Decimal) -> Option<Decimal> {
    let (digits, scale) = match op {
        Arithmetic::Add | Arithmetic::Subtract => {
            (a.integer_digits().max(b.integer_digits()) + 1, a.scale.max(b.scale))
        }
        Arithmetic::Multiply => (a.integer_digits() + b.integer_digits() + 1, a.scale + b.scale),
        Arithmetic::Divide => {
            (a.integer_digits() + b.scale, MIN_ADJUSTED_SCALE.max(a.scale + b.precision + 1))
        }
        Arithmetic::Remainder | Arithmetic::PositiveRemainder => {
            (a.integer_digits().min(b.integer_digits()), a.scale.max(b.scale))
        }
        Arithmetic::IntegralDivide => return None,
    };
    if digits + scale <= MAX_PRECISION {
        return Some(Decimal::new(digits + scale, scale));
    }
    Some(Decimal::new(
        MAX_PRECISION,
        MAX_PRECISION.saturating_sub(digits).max(scale.min(MIN_ADJUSTED_SCALE)),
    ))
}
