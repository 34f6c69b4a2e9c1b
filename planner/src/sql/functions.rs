//! The functions that Weir knows. Any other is refused by name.

use sqlparser::ast::{Function as Call, FunctionArg, FunctionArgExpr, FunctionArguments};
use weir_engine::expr::{CastMode, Expr, Function, Op};
use weir_engine::types::DataType;

use super::atomic_type;
use super::bind::{Binder, unsupported};
use super::build::not;
use crate::{Error, Result};

/// Each is a cast to the type of its name.
const CASTS: [&str; 12] = [
    "boolean",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
    "decimal",
    "string",
    "binary",
    "date",
    "timestamp",
];
const OTHERS: [&str; 6] = ["coalesce", "isnan", "isnotnull", "isnull", "lower", "upper"];

impl Binder<'_> {
    pub(super) fn function(&mut self, call: &Call) -> Result<Expr> {
        let name = call.name.to_string().to_lowercase();
        if !CASTS.contains(&name.as_str()) && !OTHERS.contains(&name.as_str()) {
            let known = format!("It knows {}, and casts such as int(x)", OTHERS.join(", "));
            return Err(Error::unsupported(format!("the function `{name}`. {known}")));
        }
        let (args, build) = (self.arguments(call)?, self.build);
        let wrong_count = |_| {
            Error::spark(
                "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                format!("{call} has the wrong number of arguments"),
            )
        };
        if name == "coalesce" && !args.is_empty() {
            let (args, common) = build.unify(args)?;
            return build.node(Op::Coalesce, args, common);
        }
        let [arg] = <[Expr; 1]>::try_from(args).map_err(wrong_count)?;
        let apply = |function, arg, from, to| {
            build.node(Op::Function(function), vec![build.expect(arg, &from)?], to)
        };
        match name.as_str() {
            "isnan" => apply(Function::IsNan, arg, DataType::Double, DataType::Boolean),
            "isnotnull" => build.is_null(arg).map(not),
            "isnull" => build.is_null(arg),
            "lower" => apply(Function::Lower, arg, DataType::String, DataType::String),
            "upper" => apply(Function::Upper, arg, DataType::String, DataType::String),
            _ => build.explicit_cast(
                arg,
                &atomic_type(&name).ok_or_else(|| unsupported(call))?,
                CastMode::Ansi,
            ),
        }
    }

    fn arguments(&mut self, call: &Call) -> Result<Vec<Expr>> {
        let plain = call.over.is_none()
            && call.filter.is_none()
            && call.null_treatment.is_none()
            && call.within_group.is_empty();
        let list = match &call.args {
            FunctionArguments::List(list)
                if plain && list.duplicate_treatment.is_none() && list.clauses.is_empty() =>
            {
                list
            }
            _ => return Err(unsupported(call)),
        };
        let bind = |arg: &FunctionArg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => self.bind(value),
            _ => Err(unsupported(arg)),
        };
        list.args.iter().map(bind).collect()
    }
}
