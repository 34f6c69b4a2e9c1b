//! Builds a table's row from a source's row: the given values, then defaults, identities and generated columns.

use weir_engine::expr::{Arithmetic, Expr, Op};
use weir_engine::task::OperatorPlan;
use weir_engine::types::DataType;

use crate::schema::declared::IDENTITY_MARK;
use crate::scope::Scope;
use crate::sql::{Builder, as_read, literal};
use crate::write::{Target, conform};
use crate::{Error, Identity, Result, TableState};

pub(super) struct FilledRow {
    /// The operators that turn the scan's batches into batches of the table's columns, as readers will see them.
    pub operators: Vec<OperatorPlan>,
    /// The indexes of the identity columns that get generated values.
    pub numbered: Vec<usize>,
}

/// Plans how the source's rows become the table's. `convert` builds the casts to the table's types, and `build` all
/// other expressions.
pub(super) fn fill(
    target: &Target,
    source: &mut Scope<'_>,
    convert: Builder<'_>,
    build: Builder<'_>,
) -> Result<FilledRow> {
    let given = target.schema.fields.iter().map(|field| {
        let value = source.index_of(&field.name).map(|index| source.column_as_read(index));
        value.map(|value| conform(value, &field.data_type, &field.name, convert)).transpose()
    });
    let given = given.collect::<Result<Vec<_>>>()?;
    let number = Expr::column(source.columns.len(), "row_number", DataType::Long);
    let (values, numbered) = given_values(target, &given, &number, build)?;
    let mut operators = Vec::from_iter((!numbered.is_empty()).then_some(OperatorPlan::Number));
    operators.push(OperatorPlan::Project(values.into()));
    let completed = with_generated(target, &target.plain_row(), &given, build)?;
    operators.extend(completed.map(|row| OperatorPlan::Project(row.into())));
    Ok(FilledRow { operators, numbered })
}

/// Builds a row from the `given` values. Each other column gets its identity value, its default or NULL. Also returns
/// the indexes of the identity columns so filled, whose values are computed from the row's `number`.
pub(crate) fn given_values(
    target: &Target,
    given: &[Option<Expr>],
    number: &Expr,
    build: Builder<'_>,
) -> Result<(Vec<Expr>, Vec<usize>)> {
    let (mut values, mut numbered) = (Vec::new(), Vec::new());
    for (index, field) in target.schema.fields.iter().enumerate() {
        let value = match (given[index].clone(), target.declared.columns[index].identity()) {
            (Some(_), Some(Identity { allows_explicit: false, .. })) => {
                let message = format!(
                    "`{}` is GENERATED ALWAYS AS IDENTITY, so it cannot be given a value",
                    field.name
                );
                return Err(Error::spark(
                    "DELTA_IDENTITY_COLUMNS_EXPLICIT_INSERT_NOT_SUPPORTED",
                    message,
                ));
            }
            (Some(value), _) => conform(value, &field.data_type, &field.name, build)?,
            (None, Some(identity)) => {
                numbered.push(index);
                identity_value(identity, number.clone(), &field.name)?
            }
            (None, None) => {
                target.default_value(index, build)?.unwrap_or(literal::null_of(&field.data_type))
            }
        };
        values.push(as_stored(target, index, value));
    }
    Ok((values, numbered))
}

/// Returns `row` with values for the generated columns that are not `given`. `None` if there are no such columns.
pub(crate) fn with_generated(
    target: &Target,
    row: &[Expr],
    given: &[Option<Expr>],
    build: Builder<'_>,
) -> Result<Option<Vec<Expr>>> {
    let mut completed = None;
    for index in (0..row.len()).filter(|&index| given[index].is_none()) {
        if let Some(value) = target.generated_anew(index, row, build)? {
            completed.get_or_insert_with(|| row.to_vec())[index] = as_stored(target, index, value);
        }
    }
    Ok(completed)
}

fn as_stored(target: &Target, index: usize, value: Expr) -> Expr {
    let field = &target.schema.fields[index];
    target.as_stored(&field.name, as_read(value, field))
}

impl Target {
    /// Returns the table's state with the high-water marks of the identity columns at `indexes` advanced by `numbers`
    /// values.
    pub(crate) fn with_identity_marks(&self, indexes: &[usize], numbers: i64) -> TableState {
        let (mut state, mut schema) = (self.state.clone(), self.declared.clone());
        for &index in indexes.iter().filter(|_| numbers > 0) {
            let last =
                self.declared.columns[index].identity().and_then(|own| own.value(numbers - 1));
            last.into_iter().for_each(|last| schema.columns[index].set(IDENTITY_MARK, last));
            state.metadata.schema_string = schema.to_json().to_string();
        }
        state
    }
}

/// Returns the identity value for the row with this zero-based `number`. The expression fails on overflow.
fn identity_value(identity: Identity, number: Expr, name: &str) -> Result<Expr> {
    let first = identity.value(0).ok_or_else(|| {
        Error::spark(
            "ARITHMETIC_OVERFLOW",
            format!("the identity column `{name}` has run out of values"),
        )
    })?;
    let compute = |operation, a, b| {
        Expr::new(Op::Arithmetic(operation), vec![a, literal::long(b)], DataType::Long)
    };
    Ok(compute(Arithmetic::Add, compute(Arithmetic::Multiply, number, identity.step), first))
}

impl Identity {
    /// Returns the next value after the high-water mark, having skipped `skipped` values. `None` on overflow.
    fn value(self, skipped: i64) -> Option<i64> {
        let (start, step) = (i128::from(self.start), i128::from(self.step));
        // Another writer's mark may lie between two values of the column's sequence.
        let used = self.high_water_mark.map_or(Some(0), |mark| {
            let distance = (i128::from(mark) - start) * step.signum();
            Some((distance.checked_div_euclid(step.abs())? + 1).max(0))
        })?;
        (used + i128::from(skipped)).checked_mul(step)?.checked_add(start)?.try_into().ok()
    }
}
