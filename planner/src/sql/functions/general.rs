//! Functions that choose among values, or that make and measure structs, arrays and maps.

use weir_engine::expr::{Cast, CastMode, Comparison, Expr, Op};
use weir_engine::types::{DataType, Field};

use super::UnboundCall;
use crate::sql::build::{check_copies, comparable, not};
use crate::sql::literal;
use crate::{Error, Result};

/// The names of the functions that [`bind`] handles, separated by spaces.
pub const NAMES: &str = "ansi_off array cardinality coalesce greatest if ifnull isnotnull isnull least map \
    named_struct nullif nvl nvl2 size struct";

/// Binds a call of one of [`NAMES`]. Conditional functions such as `if` and `nullif` become a CASE.
pub fn bind(mut call: UnboundCall<'_>) -> Result<Expr> {
    let (build, count) = (call.build, call.args.len());
    match (call.name, count) {
        ("ansi_off", _) => call.take().and_then(|[value]| ansi_off(value)),
        ("array", _) => {
            let (elements, element) = build.unify(call.args)?;
            build.node(Op::Construct, elements, DataType::Array(element.into()))
        }
        ("cardinality" | "size", _) => match call.take()? {
            [value @ Expr { data_type: DataType::Array(_) | DataType::Map(..), .. }] => {
                build.node(Op::Size, vec![value], DataType::Int)
            }
            [value] => Err(Error::spark(
                "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                format!("{value} is {}, where an array or a map is needed", value.data_type),
            )),
        },
        ("coalesce", 1..) | ("ifnull" | "nvl", 2) => {
            let (args, common) = build.unify(call.args)?;
            build.node(Op::Coalesce, args, common)
        }
        ("greatest" | "least", 2..) => {
            let common = comparable(build.common_type(&call.args)?)?;
            let args = call.args.into_iter().map(|arg| build.cast(arg, &common));
            build.node(
                Op::Extreme { greatest: call.name == "greatest" },
                args.collect::<Result<_>>()?,
                common,
            )
        }
        ("if", _) => {
            let [condition, then, otherwise] = call.take()?;
            build.case(vec![(condition, then)], otherwise)
        }
        ("isnotnull" | "isnull", _) => {
            let [value] = call.take()?;
            build.is_null(value).map(|test| if call.name == "isnull" { test } else { not(test) })
        }
        ("map", _) if count % 2 == 0 => {
            let (keys, values) = by_turns(call.args);
            let ((keys, key), (values, value)) = (build.unify(keys)?, build.unify(values)?);
            let args = keys.into_iter().zip(values).flat_map(<[Expr; 2]>::from).collect();
            build.node(Op::Construct, args, DataType::Map(key.into(), value.into()))
        }
        // The binder has already put a field name before each argument of `struct`.
        ("named_struct" | "struct", 2..) if count % 2 == 0 => {
            let (names, values) = by_turns(call.args);
            let field = |(name, value): (&Expr, &Expr)| {
                let name = literal::as_text(name).ok_or_else(|| {
                    let message =
                        format!("{name} is no constant string, so it cannot name a field");
                    Error::spark(
                        "DATATYPE_MISMATCH.CREATE_NAMED_STRUCT_WITHOUT_FOLDABLE_STRING",
                        message,
                    )
                })?;
                Ok(Field::new(name, value.data_type.clone()))
            };
            let fields = names.iter().zip(&values).map(field).collect::<Result<_>>()?;
            build.node(Op::Construct, values, DataType::Struct(fields))
        }
        ("nullif", _) => {
            let [value, other] = call.take()?;
            check_copies(&value, 2)?;
            let equal = build.compare(Comparison::Equal, value.clone(), other)?;
            build.case(vec![(equal, literal::null())], value)
        }
        ("nvl2", _) => {
            let [value, present, absent] = call.take()?;
            build.case(vec![(build.is_null(value)?, absent)], present)
        }
        _ => Err(call.wrong_count()),
    }
}

/// Switches one arithmetic operation or cast to its behaviour with ANSI mode off. Its operands keep their own modes.
fn ansi_off(value: Expr) -> Result<Expr> {
    let op = match (&value.op, &value.args[..]) {
        (&Op::Arithmetic(op), _) => Op::LegacyArithmetic(op),
        (Op::Cast(cast), [from])
            if ![&from.data_type, &value.data_type].contains(&&DataType::Timestamp)
                || !(from.data_type.is_numeric() || value.data_type.is_numeric()) =>
        {
            Op::Cast(Cast { mode: CastMode::Legacy, ..cast.clone() })
        }
        (Op::Literal(_), _) => return Ok(value),
        _ => return Err(Error::unsupported(format!("{value} with ANSI mode off"))),
    };
    Ok(Expr { op, ..value })
}

/// Separates alternating arguments into those at even indexes and those at odd indexes.
fn by_turns(args: Vec<Expr>) -> (Vec<Expr>, Vec<Expr>) {
    let mut first = false;
    args.into_iter().partition(|_| {
        first = !first;
        first
    })
}
