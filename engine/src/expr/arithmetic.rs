//! Arithmetic operators. In ANSI mode an overflow or a division by zero is an error, except in a NULL row.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, PrimitiveArray,
};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::numeric::neg;
use arrow::datatypes::{
    Date32Type, Decimal128Type, DecimalType, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, i256,
};
use arrow::util::display::array_value_to_string;
use strength_reduce::StrengthReducedU64;

use super::Arithmetic;
use super::decimal::{divide_rounding, power_of_ten, rescale};
use super::failure::{out_of_range, overflow, rounded_out_of_range};
use super::operand::Operand;
use crate::types::{DataType, Decimal, MAX_PRECISION};
use crate::{Error, Result};

#[derive(Clone, Copy)]
enum Fault {
    Overflow,
    ByZero,
}

/// An arithmetic operator, and whether it follows ANSI's rules for overflow and division by zero.
#[derive(Clone, Copy)]
pub struct Operation {
    pub op: Arithmetic,
    /// If false, integers wrap, and any other fault yields NULL.
    pub is_ansi: bool,
}

/// A fault, and the index of the row that has it.
type RowFault = (Fault, usize);

/// Applies the operator to each row of two arrays of equal length. In ANSI mode, the first fault becomes
/// Spark's error.
pub fn apply(
    operation: Operation,
    left: &ArrayRef,
    right: &ArrayRef,
    result: &DataType,
) -> Result<ArrayRef> {
    let op = operation.op;
    let decimals = left.as_primitive_opt::<Decimal128Type>().zip(right.as_primitive_opt());
    let array = match (decimals, result) {
        (Some((left, right)), _) => decimal(operation, left, right, result),
        (_, DataType::Byte) => same_type::<Int8Type>(operation, left, right),
        (_, DataType::Short) => same_type::<Int16Type>(operation, left, right),
        (_, DataType::Int) => same_type::<Int32Type>(operation, left, right),
        (_, DataType::Long) => same_type::<Int64Type>(operation, left, right),
        (_, DataType::Float) => same_type::<Float32Type>(operation, left, right),
        (_, DataType::Double) => same_type::<Float64Type>(operation, left, right),
        (_, DataType::Date) => {
            // Even under ANSI, Spark lets the count of days wrap around.
            let days = |date: i32, days: i32| match op {
                Arithmetic::Subtract => Ok(date.wrapping_sub(days)),
                _ => Ok(date.wrapping_add(days)),
            };
            each_row::<Date32Type, Int32Type, Date32Type>(
                left.as_primitive(),
                right.as_primitive(),
                true,
                days,
            )
            .map(erase)
        }
        _ => return Err(Error::Internal(format!("there is no arithmetic on {result}"))),
    };
    array.map_err(|(fault, row)| match fault {
        Fault::ByZero if matches!(op, Arithmetic::Remainder | Arithmetic::PositiveRemainder) => {
            Error::spark("REMAINDER_BY_ZERO", "remainder by zero")
        }
        Fault::ByZero => Error::spark("DIVIDE_BY_ZERO", "division by zero"),
        Fault::Overflow => {
            let message = format!("the result of {op} does not fit in {result}");
            let [a, b] =
                [left, right].map(|side| array_value_to_string(side, row).unwrap_or_default());
            match result {
                DataType::Byte | DataType::Short => {
                    Error::spark("BINARY_ARITHMETIC_OVERFLOW", message)
                        .with("value1", a)
                        .with("symbol", op)
                        .with("value2", b)
                        .with("functionName", lenient_function(op))
                }
                DataType::Decimal(_) => out_of_range(message, format!("{a} {op} {b}"), result),
                _ => overflow(message, result),
            }
        }
    })
}

/// Spark's function that returns NULL where `op` overflows.
fn lenient_function(op: Arithmetic) -> &'static str {
    match op {
        Arithmetic::Add => "`try_add`",
        Arithmetic::Subtract => "`try_subtract`",
        Arithmetic::Multiply => "`try_multiply`",
        _ => "`try_divide`",
    }
}

/// A fast path for `%` or `pmod` of INT or BIGINT by a positive constant, which multiplies instead of
/// dividing. Returns `None` in any other case.
pub fn remainder_by_constant(op: Arithmetic, left: &ArrayRef, right: &Operand) -> Option<ArrayRef> {
    let wraps = op == Arithmetic::PositiveRemainder;
    if !(wraps || op == Arithmetic::Remainder) || !right.constant || right.array.is_null(0) {
        return None;
    }
    remainders::<Int64Type>(left, right, wraps, |rest| rest)
        .or_else(|| remainders::<Int32Type>(left, right, wraps, |rest| rest as i32))
}

/// [`remainder_by_constant`] for one type. With `wraps`, a negative remainder has the divisor added.
fn remainders<T: ArrowPrimitiveType<Native: Into<i64>>>(
    left: &ArrayRef,
    right: &Operand,
    wraps: bool,
    narrow: impl Fn(i64) -> T::Native,
) -> Option<ArrayRef> {
    let values = left.as_primitive_opt::<T>()?;
    let divisor: i64 = right.array.as_primitive_opt::<T>()?.value(0).into();
    let unsigned = u64::try_from(divisor).ok().filter(|&divisor| divisor > 0)?;
    if values.values().iter().fold(divisor, |bits, &value| bits | value.into()) >> 32 == 0 {
        // Numbers of 32 bits need only two multiplications: the fraction of the quotient, times the divisor.
        let inverse = (u64::MAX / unsigned).wrapping_add(1);
        let rest = |value: i64| {
            (u128::from(inverse.wrapping_mul(value as u64)) * u128::from(unsigned)) >> 64
        };
        return Some(erase(values.unary::<_, T>(|value| narrow(rest(value.into()) as i64))));
    }
    let reduced = StrengthReducedU64::new(unsigned);
    let rest = |value: i64| match (value.unsigned_abs() % reduced) as i64 {
        rest if value >= 0 => rest,
        rest if wraps && rest > 0 => divisor - rest,
        rest => -rest,
    };
    Some(erase(values.unary::<_, T>(|value| narrow(rest(value.into())))))
}

/// Spark negates a decimal through Scala's `BigDecimal`, which rounds to this many significant digits.
const NEGATED_DIGITS: u8 = 34;

/// Negates each value, and fails on overflow. As in Spark, a decimal is rounded to [`NEGATED_DIGITS`] digits.
pub fn negate(values: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if let DataType::Decimal(decimal) = *data_type
        && decimal.precision > NEGATED_DIGITS
    {
        let limit = 10i128.pow(decimal.precision.into());
        let too_wide = |value| {
            let message =
                format!("the negated value, rounded as in Spark, does not fit in {data_type}");
            let value =
                Decimal128Type::format_decimal(value, decimal.precision, decimal.scale as i8);
            rounded_out_of_range(message, &value, data_type)
        };
        let negate = |value: i128| {
            let rounded = -to_negated_digits(value);
            if rounded.abs() < limit { Ok(rounded) } else { Err(too_wide(-value)) }
        };
        let negated =
            values.as_primitive::<Decimal128Type>().try_unary::<_, Decimal128Type, _>(negate);
        return Ok(Arc::new(negated?.with_data_type(data_type.to_arrow())));
    }
    neg(values)
        .map_err(|_| overflow(format!("the negated value does not fit in {data_type}"), data_type))
}

/// Rounds an unscaled value to `NEGATED_DIGITS` significant digits, half to even.
fn to_negated_digits(value: i128) -> i128 {
    let digits = value.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1);
    let unit = 10i128.pow(digits.saturating_sub(NEGATED_DIGITS.into()));
    let (kept, cut) = (value / unit, (value % unit).abs());
    let rounds_away = 2 * cut > unit || (2 * cut == unit && kept % 2 != 0);
    (kept + if rounds_away { value.signum() } else { 0 }).saturating_mul(unit).max(-i128::MAX)
}

fn same_type<T: ArrowPrimitiveType>(
    Operation { op, is_ansi }: Operation,
    left: &ArrayRef,
    right: &ArrayRef,
) -> Result<ArrayRef, RowFault> {
    let compute = |a: T::Native, b| match (plain(op, a, b), op) {
        (Err(Fault::Overflow), Arithmetic::Add) if !is_ansi => Ok(a.add_wrapping(b)),
        (Err(Fault::Overflow), Arithmetic::Subtract) if !is_ansi => Ok(a.sub_wrapping(b)),
        (Err(Fault::Overflow), Arithmetic::Multiply) if !is_ansi => Ok(a.mul_wrapping(b)),
        (Err(Fault::Overflow), _) if !is_ansi => Ok(a.div_wrapping(b)),
        (result, _) => result,
    };
    each_row::<T, T, T>(left.as_primitive(), right.as_primitive(), is_ansi, compute).map(erase)
}

#[inline]
fn plain<T: ArrowNativeTypeOp>(op: Arithmetic, a: T, b: T) -> Result<T, Fault> {
    let result = match op {
        Arithmetic::Add => a.add_checked(b),
        Arithmetic::Subtract => a.sub_checked(b),
        Arithmetic::Multiply => a.mul_checked(b),
        _ if b.is_zero() => return Err(Fault::ByZero),
        Arithmetic::Divide | Arithmetic::IntegralDivide => a.div_checked(b),
        // The minimum integer modulo -1 is 0, not an overflow.
        Arithmetic::Remainder => Ok(a.mod_wrapping(b)),
        Arithmetic::PositiveRemainder => Ok(match a.mod_wrapping(b) {
            rest if rest.is_lt(T::ZERO) && !rest.is_zero() => rest.add_wrapping(b).mod_wrapping(b),
            rest => rest,
        }),
    };
    result.map_err(|_| Fault::Overflow)
}

fn decimal(
    Operation { op, is_ansi }: Operation,
    left: &PrimitiveArray<Decimal128Type>,
    right: &PrimitiveArray<Decimal128Type>,
    result: &DataType,
) -> Result<ArrayRef, RowFault> {
    let (left_scale, right_scale) = (left.scale() as u8, right.scale() as u8);
    let target = if let DataType::Decimal(target) = result {
        *target
    } else {
        Decimal::new(MAX_PRECISION, 0)
    };
    // The operands are first scaled up by `more_left` and `more_right` digits, so that the result has `scale`.
    let common = left_scale.max(right_scale);
    let (scale, more_left, more_right) = match op {
        Arithmetic::Multiply => (left_scale + right_scale, 0, 0),
        Arithmetic::Divide => {
            (target.scale, (target.scale + right_scale).saturating_sub(left_scale), 0)
        }
        Arithmetic::IntegralDivide => (0, common - left_scale, common - right_scale),
        _ => (common, common - left_scale, common - right_scale),
    };
    let (left_factor, right_factor) = (power_of_ten(more_left), power_of_ten(more_right));
    // Fast path: most values fit in 64 bits, so their products, and sums of two products, fit in 128.
    let narrow = |value: i128| i64::try_from(value).ok().map(i128::from);
    let factors =
        left_factor.to_i128().and_then(narrow).zip(right_factor.to_i128().and_then(narrow));
    let (factors, limit) =
        (factors.filter(|_| scale == target.scale), 10u128.pow(target.precision.into()));
    let quickly = |a: i128, b: i128| {
        let (a, b, (left_factor, right_factor)) = (narrow(a)?, narrow(b)?, factors?);
        let exact = match op {
            Arithmetic::Add => a * left_factor + b * right_factor,
            Arithmetic::Subtract => a * left_factor - b * right_factor,
            Arithmetic::Multiply => a * b,
            _ => return None,
        };
        (exact.unsigned_abs() < limit).then_some(exact)
    };
    let compute = |a: i128, b: i128| {
        if let Some(result) = quickly(a, b) {
            return Ok(result);
        }
        let widen =
            |value, factor| i256::from_i128(value).checked_mul(factor).ok_or(Fault::Overflow);
        let exact = match op {
            Arithmetic::Divide if b != 0 => {
                divide_rounding(widen(a, left_factor)?, i256::from_i128(b))
            }
            Arithmetic::Divide => return Err(Fault::ByZero),
            _ => plain(op, widen(a, left_factor)?, widen(b, right_factor)?)?,
        };
        rescale(exact, scale, target).ok_or(Fault::Overflow)
    };
    if op == Arithmetic::IntegralDivide {
        // Even under ANSI, Spark keeps the low 64 bits of this quotient.
        let long = |a, b| compute(a, b).map(|quotient| quotient as i64);
        return each_row::<_, _, Int64Type>(left, right, is_ansi, long).map(erase);
    }
    Ok(erase(
        each_row::<_, _, Decimal128Type>(left, right, is_ansi, compute)?
            .with_data_type(target.to_arrow()),
    ))
}

fn each_row<A: ArrowPrimitiveType, B: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    left: &PrimitiveArray<A>,
    right: &PrimitiveArray<B>,
    faults_fail: bool,
    compute: impl Fn(A::Native, B::Native) -> Result<O::Native, Fault>,
) -> Result<PrimitiveArray<O>, RowFault> {
    let mut nulls = NullBuffer::union(left.nulls(), right.nulls());
    let (mut values, mut faulty) = (vec![O::default_value(); left.len()], Vec::new());
    for (row, (value, (&a, &b))) in
        values.iter_mut().zip(left.values().iter().zip(right.values())).enumerate()
    {
        match compute(a, b) {
            Ok(result) => *value = result,
            Err(_) if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => {}
            Err(fault) if faults_fail => return Err((fault, row)),
            Err(_) => faulty.push(row),
        }
    }
    if !faulty.is_empty() {
        let mut faulty = faulty.into_iter().peekable();
        let are_valid = (0..left.len()).map(|row| faulty.next_if_eq(&row).is_none());
        nulls = NullBuffer::union(nulls.as_ref(), Some(&are_valid.collect()));
    }
    Ok(PrimitiveArray::new(values.into(), nulls))
}

fn erase<T: ArrowPrimitiveType>(array: PrimitiveArray<T>) -> ArrayRef {
    Arc::new(array)
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;
    use rand::prelude::*;

    use super::*;
    use crate::batch::repeat;

    #[test]
    fn a_remainder_by_a_constant_is_that_of_a_division() {
        let rng = &mut StdRng::seed_from_u64(1);
        let [least, most] = [i32::MIN, i32::MAX].map(i64::from);
        let mut numbers =
            vec![i64::MIN, least, -1, 0, 1, 2, most, u32::MAX.into(), 1 << 32, i64::MAX];
        numbers.extend((0..200).map(|_| rng.random::<i64>() >> rng.random_range(0..64)));
        let ranges = [i64::MIN..=i64::MAX, 0..=u32::MAX.into(), -1..=9, 0..=1 << 32];
        for (data_type, greatest) in [(DataType::Long, i64::MAX), (DataType::Int, most)] {
            // A number that does not fit becomes NULL.
            let typed =
                |values: Int64Array| arrow::compute::cast(&values, &data_type.to_arrow()).unwrap();
            for range in &ranges {
                let chosen = numbers.iter().copied().filter(|number| range.contains(number));
                let values = typed(chosen.map(Some).chain([None]).collect());
                for &divisor in numbers.iter().filter(|divisor| (1..=greatest).contains(divisor)) {
                    let right = Operand { array: typed(vec![divisor].into()), constant: true };
                    let divisors = repeat(&right.array, values.len()).unwrap();
                    for op in [Arithmetic::Remainder, Arithmetic::PositiveRemainder] {
                        let operation = Operation { op, is_ansi: true };
                        let expected = apply(operation, &values, &divisors, &data_type).unwrap();
                        assert_eq!(
                            remainder_by_constant(op, &values, &right),
                            Some(expected),
                            "{divisor}"
                        );
                    }
                }
            }
        }
    }
}
