//! The mathematical functions' parameters and result types.

use weir_engine::expr::{Arithmetic, Comparison, Expr, Function, Maths, Rounding};
use weir_engine::types::DataType::{self, Boolean, Double, Float, Long};
use weir_engine::types::{Decimal, MAX_PRECISION};

use super::UnboundCall;
use crate::Result;
use crate::sql::build::check_copies;
use crate::sql::literal;

/// The names of the functions that [`bind`] handles, separated by spaces.
pub const NAMES: &str = "abs bround ceil ceiling exp floor isnan ln log log2 mod nanvl negative pmod \
    positive pow power round sign signum sqrt";

/// Binds a call of one of [`NAMES`]. The last match arm handles `sqrt`.
pub fn bind(mut call: UnboundCall<'_>) -> Result<Expr> {
    let (build, name) = (call.build, call.name);
    let of_doubles =
        |call: UnboundCall<'_>, function| call.apply(Function::Maths(function), &[Double], Double);
    let ln = |value| of_doubles(UnboundCall { name: "ln", args: vec![value], build }, Maths::Ln);
    match name {
        "abs" => abs(call),
        "bround" => round(call, Rounding::HalfEven),
        "ceil" | "ceiling" => whole(call, Rounding::Ceiling),
        "exp" => of_doubles(call, Maths::Exp),
        "floor" => whole(call, Rounding::Floor),
        "isnan" => call.apply(Function::Maths(Maths::IsNan), &[Double], Boolean),
        "log" if call.args.len() == 2 => {
            let [base, value] = call.take()?;
            let logarithms = vec![ln(base)?, ln(value)?];
            UnboundCall { args: logarithms, ..call }.apply(
                Function::Maths(Maths::LogRatio),
                &[Double, Double],
                Double,
            )
        }
        "log2" => {
            let [value] = call.take()?;
            build.call("log", || Ok(vec![literal::int(2), value]))
        }
        "ln" | "log" => of_doubles(call, Maths::Ln),
        "mod" | "pmod" => {
            let [left, right] = call.take()?;
            build.arithmetic(
                if name == "mod" { Arithmetic::Remainder } else { Arithmetic::PositiveRemainder },
                left,
                right,
            )
        }
        "nanvl" => {
            let floats = call.args.iter().all(|arg| arg.data_type == Float);
            let [value, other] =
                call.take()?.map(|arg| build.expect(arg, if floats { &Float } else { &Double }));
            let value = value?;
            check_copies(&value, 2)?;
            build.case(vec![(build.call("isnan", || Ok(vec![value.clone()]))?, other?)], value)
        }
        "negative" | "positive" => {
            call.take().and_then(|[value]| build.signed(name == "negative", value))
        }
        "pow" | "power" => call.apply(Function::Maths(Maths::Pow), &[Double, Double], Double),
        "round" => round(call, Rounding::HalfUp),
        "sign" | "signum" => of_doubles(call, Maths::Sign),
        "sqrt" => of_doubles(call, Maths::Sqrt),
        _ => Err(call.unbound()),
    }
}

/// Returns the first argument's type if it is numeric, and otherwise double, to which Spark casts a string.
fn number_type(call: &UnboundCall<'_>) -> DataType {
    Some(call.first_type()).filter(DataType::is_numeric).unwrap_or(Double)
}

fn abs(mut call: UnboundCall<'_>) -> Result<Expr> {
    let (build, data_type) = (call.build, number_type(&call));
    if data_type.is_floating() {
        return call.apply(
            Function::Maths(Maths::AbsFloating),
            std::slice::from_ref(&data_type),
            data_type.clone(),
        );
    }
    let [value] = call.take()?;
    check_copies(&value, 3)?;
    let negative = build.compare(Comparison::Less, value.clone(), literal::int(0))?;
    build.case(vec![(negative, build.lazy().signed(true, value.clone())?)], value)
}

fn round(call: UnboundCall<'_>, rounding: Rounding) -> Result<Expr> {
    let mut call = call.or_last(2, literal::int(0));
    let decimals = call.constant_int(1)?;
    let data_type = number_type(&call);
    let result = match data_type {
        DataType::Decimal(decimal) => DataType::Decimal(rounded(decimal, decimals.unwrap_or(0))),
        _ => data_type.clone(),
    };
    match decimals {
        Some(decimals) => {
            call.apply(Function::Maths(Maths::Round(rounding, decimals)), &[data_type], result)
        }
        None => call.build.cast(literal::null(), &result),
    }
}

fn whole(call: UnboundCall<'_>, rounding: Rounding) -> Result<Expr> {
    let (parameter, result) = match call.first_type() {
        DataType::Decimal(decimal) if decimal.scale > 0 => {
            (call.first_type(), DataType::Decimal(rounded(decimal, 0)))
        }
        same @ (DataType::Decimal(_) | Long) => (same.clone(), same),
        _ => (Double, Long),
    };
    call.apply(Function::Maths(Maths::Round(rounding, 0)), &[parameter], result)
}

/// Returns the type of a decimal that is rounded to `decimals` places. Rounding may carry into one more digit.
fn rounded(decimal: Decimal, decimals: i32) -> Decimal {
    let digits = (i64::from(decimal.integer_digits())).max(-i64::from(decimals)) + 1;
    let scale = decimals.clamp(0, decimal.scale.into()) as u8;
    Decimal::new((digits + i64::from(scale)).min(MAX_PRECISION.into()) as u8, scale)
}
