//! Makes a table's row of a source's: given values, then defaults, identities and generated columns.

use weir_engine::exec::OperatorPlan;
use weir_engine::expr::{Arithmetic, Expr, Op};
use weir_engine::types::DataType;

use crate::schema::declared::IDENTITY_MARK;
use crate::scope::Scope;
use crate::sql::{Builder, as_read, literal};
use crate::write::{Target, conform};
use crate::{Error, Identity, Result, TableState};

pub(super) struct FilledRow {
    /// They turn the scan's batches into batches of the table's columns, as readers will see them.
    pub operators: Vec<OperatorPlan>,
    /// The places of the identity columns that get generated values.
    pub numbered: Vec<usize>,
}

/// `convert` gives the source's values the table's types.
pub(super) fn fill(
    target: &Target,
    source: &mut Scope<'_>,
    convert: Builder<'_>,
    build: Builder<'_>,
) -> Result<FilledRow> {
    let given = target.schema.fields.iter().map(|field| {
        let value = source.place_of(&field.name).map(|place| source.column_as_read(place));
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

/// A row of the `given` values, in which the other columns have their identities, their defaults or NULL.
/// It also gives the places of those identity columns, whose values come from the row's `number`.
pub(crate) fn given_values(
    target: &Target,
    given: &[Option<Expr>],
    number: &Expr,
    build: Builder<'_>,
) -> Result<(Vec<Expr>, Vec<usize>)> {
    let (mut values, mut numbered) = (Vec::new(), Vec::new());
    for (place, field) in target.schema.fields.iter().enumerate() {
        let value = match (given[place].clone(), target.declared.columns[place].identity()) {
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
                numbered.push(place);
                identity_value(identity, number.clone(), &field.name)?
            }
            (None, None) => {
                target.default_value(place, build)?.unwrap_or(literal::null_of(&field.data_type))
            }
        };
        values.push(as_stored(target, place, value));
    }
    Ok((values, numbered))
}

/// `row` with the generated columns that are not `given`. `None` if there are none.
pub(crate) fn with_generated(
    target: &Target,
    row: &[Expr],
    given: &[Option<Expr>],
    build: Builder<'_>,
) -> Result<Option<Vec<Expr>>> {
    let mut completed = None;
    for place in (0..row.len()).filter(|&place| given[place].is_none()) {
        if let Some(value) = target.generated_anew(place, row, build)? {
            completed.get_or_insert_with(|| row.to_vec())[place] = as_stored(target, place, value);
        }
    }
    Ok(completed)
}

fn as_stored(target: &Target, place: usize, value: Expr) -> Expr {
    let field = &target.schema.fields[place];
    target.as_stored(&field.name, as_read(value, field))
}

impl Target {
    /// The table's state once the identity columns at `places` have given values to so many row numbers.
    pub(crate) fn with_identity_marks(&self, places: &[usize], numbers: i64) -> TableState {
        let (mut state, mut schema) = (self.state.clone(), self.declared.clone());
        for &place in places.iter().filter(|_| numbers > 0) {
            let last =
                self.declared.columns[place].identity().and_then(|own| own.value(numbers - 1));
            last.into_iter().for_each(|last| schema.columns[place].set(IDENTITY_MARK, last));
            state.metadata.schema_string = schema.to_json().to_string();
        }
        state
    }
}

/// The value of the row that has this `number`, from 0. It fails on overflow.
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
    /// The value after `skipped` others that follow the high-water mark. `None` on overflow.
    fn value(self, skipped: i64) -> Option<i64> {
        let (start, step) = (i128::from(self.start), i128::from(self.step));
        // Another writer's mark need not be one of the column's values.
        let used = self.high_water_mark.map_or(Some(0), |mark| {
            let distance = (i128::from(mark) - start) * step.signum();
            Some((distance.checked_div_euclid(step.abs())? + 1).max(0))
        })?;
        (used + i128::from(skipped)).checked_mul(step)?.checked_add(start)?.try_into().ok()
    }
}
