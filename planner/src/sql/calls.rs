//! Binds CASE and function calls, including those with special syntax such as EXTRACT and TRIM.

use sqlparser::ast::{
    CaseWhen, CeilFloorKind, DateTimeField, Expr as Sql, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, TrimWhereField,
};
use weir_engine::expr::{Comparison, Expr};
use weir_engine::types::DataType;

use super::bind::{Binder, unsupported};
use super::build::check_copies;
use super::literal;
use crate::Result;

/// The functions whose arguments Spark evaluates conditionally, for only some rows.
const CONDITIONAL: [&str; 6] = ["coalesce", "if", "ifnull", "nanvl", "nvl", "nvl2"];

impl Binder<'_> {
    /// Binds a function call or a CASE. Returns `None` if `sql` is neither.
    pub(super) fn call(&mut self, sql: &Sql) -> Result<Option<Expr>> {
        const WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let (name, args): (_, Vec<&Sql>) = match sql {
            Sql::Function(call) => return self.function(call).map(Some),
            Sql::Case { operand, conditions, else_result, .. } => {
                return self
                    .lazily(|binder| {
                        binder.case(operand.as_deref(), conditions, else_result.as_deref())
                    })
                    .map(Some);
            }
            Sql::Ceil { expr, field } if *field == WHOLE => ("ceil", vec![expr]),
            Sql::Floor { expr, field } if *field == WHOLE => ("floor", vec![expr]),
            Sql::Extract { field, expr, .. } => {
                (extracted(field).ok_or_else(|| unsupported(sql))?, vec![expr])
            }
            Sql::Position { expr, r#in } => ("position", vec![expr, r#in]),
            Sql::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                ("substring", [&**expr, from].into_iter().chain(substring_for.as_deref()).collect())
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                (
                    name,
                    trim_what
                        .as_deref()
                        .into_iter()
                        .chain([&**expr])
                        .chain(trim_characters.iter().flatten())
                        .collect(),
                )
            }
            _ => return Ok(None),
        };
        self.named(name, &args).map(Some)
    }

    /// Binds `args`, and a call of the function `name`, which must be in lower case.
    pub(super) fn named(&mut self, name: &str, args: &[&Sql]) -> Result<Expr> {
        let bind = |binder: &mut Self| {
            let build = binder.build;
            build.call(name, || match name {
                "struct" => Ok(binder.fields(args)?.into_iter().flatten().collect()),
                _ => args.iter().map(|arg| binder.bind(arg)).collect(),
            })
        };
        if CONDITIONAL.contains(&name) { self.lazily(bind) } else { bind(self) }
    }

    fn function(&mut self, call: &Function) -> Result<Expr> {
        let plain = call.over.is_none()
            && call.filter.is_none()
            && call.null_treatment.is_none()
            && call.within_group.is_empty();
        let list = match &call.args {
            FunctionArguments::None => &[][..],
            FunctionArguments::List(list)
                if plain && list.duplicate_treatment.is_none() && list.clauses.is_empty() =>
            {
                &list.args
            }
            _ => return Err(unsupported(call)),
        };
        let args = list.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value),
            _ => Err(unsupported(call)),
        });
        self.named(&call.name.to_string().to_lowercase(), &args.collect::<Result<Vec<_>>>()?)
    }

    /// Binds the arguments of `struct`, and returns each as a pair of Spark's name for the field and its value.
    fn fields(&mut self, args: &[&Sql]) -> Result<Vec<[Expr; 2]>> {
        let field = |(index, arg): (usize, &&Sql)| {
            let (name, value) = match arg {
                Sql::Named { expr, name } => (Some(name), &**expr),
                Sql::Identifier(name) => (Some(name), *arg),
                Sql::CompoundIdentifier(path) => (path.last(), *arg),
                _ => (None, *arg),
            };
            let name = name.map_or(format!("col{}", index + 1), |name| name.value.clone());
            Ok([literal::bytes(name.as_bytes(), DataType::String), self.bind(value)?])
        };
        args.iter().enumerate().map(field).collect()
    }

    fn case(
        &mut self,
        operand: Option<&Sql>,
        branches: &[CaseWhen],
        otherwise: Option<&Sql>,
    ) -> Result<Expr> {
        let (build, operand) = (self.build, operand.map(|operand| self.bind(operand)).transpose()?);
        operand.iter().try_for_each(|operand| check_copies(operand, branches.len()))?;
        let branch = |branch: &CaseWhen| {
            let condition = match (&operand, self.bind(&branch.condition)?) {
                (Some(operand), value) => {
                    build.compare(Comparison::Equal, operand.clone(), value)?
                }
                (None, condition) => condition,
            };
            Ok((condition, self.bind(&branch.result)?))
        };
        let branches = branches.iter().map(branch).collect::<Result<_>>()?;
        build.case(branches, otherwise.map_or(Ok(literal::null()), |sql| self.bind(sql))?)
    }
}

/// Returns the name of the function that is equivalent to an EXTRACT of this field.
fn extracted(field: &DateTimeField) -> Option<&'static str> {
    Some(match field.to_string().as_str() {
        "YEAR" => "year",
        "QUARTER" => "quarter",
        "MONTH" => "month",
        "WEEK" => "weekofyear",
        "DAY" => "day",
        "DOW" | "DAYOFWEEK" => "dayofweek",
        "DOY" => "dayofyear",
        "HOUR" => "hour",
        "MINUTE" => "minute",
        _ => return None,
    })
}
