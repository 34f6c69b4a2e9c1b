//! Makes a table's row of a source's: given values, then defaults, identities and generated columns.

use weir_engine::exec::OperatorPlan;
use weir_engine::expr::{Arithmetic, Expr, Op};
use weir_engine::types::DataType;

use crate::scope::Scope;
use crate::sql::{Builder, as_read, literal};
use crate::write::{Target, conform};
use crate::{Error, Identity, Result};

pub(super) struct Filled {
    /// They turn the scan's batches into batches of the table's columns, as readers will see them.
    pub operators: Vec<OperatorPlan>,
    /// The places of the identity columns that get generated values.
    pub numbered: Vec<usize>,
}

pub(super) fn fill(target: &Target, source: &mut Scope<'_>, build: Builder<'_>) -> Result<Filled> {
    let fields = &target.schema.fields;
    let given: Vec<_> = fields
        .iter()
        .map(|field| Some(source.column_as_read(source.place_of(&field.name)?)))
        .collect();
    let number = Expr::column(source.columns.len(), "row_number", DataType::Long);
    let as_stored =
        |place: usize, value| target.as_stored(&fields[place].name, as_read(value, &fields[place]));

    let (mut values, mut numbered) = (Vec::new(), Vec::new());
    for (place, field) in fields.iter().enumerate() {
        let value = match (given[place].clone(), target.declared.columns[place].identity()) {
            (Some(_), Some(Identity { allows_explicit: false, .. })) => {
                let message = format!(
                    "`{}` is GENERATED ALWAYS AS IDENTITY, so a source cannot have it",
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
        values.push(as_stored(place, value));
    }
    let mut operators = Vec::from_iter((!numbered.is_empty()).then_some(OperatorPlan::Number));
    operators.push(OperatorPlan::Project(values.into()));

    let row = target.plain_row();
    let omitted = (0..fields.len()).filter(|&place| given[place].is_none());
    let mut completed = None;
    for place in omitted {
        if let Some(value) = target.generated_anew(place, &row, build)? {
            completed.get_or_insert_with(|| row.clone())[place] = as_stored(place, value);
        }
    }
    operators.extend(completed.map(|row| OperatorPlan::Project(row.into())));
    Ok(Filled { operators, numbered })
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
    pub(super) fn value(self, skipped: i64) -> Option<i64> {
        let (start, step) = (i128::from(self.start), i128::from(self.step));
        // Another writer's mark need not be one of the column's values.
        let used = self.high_water_mark.map_or(Some(0), |mark| {
            let distance = (i128::from(mark) - start) * step.signum();
            Some((distance.checked_div_euclid(step.abs())? + 1).max(0))
        })?;
        (used + i128::from(skipped)).checked_mul(step)?.checked_add(start)?.try_into().ok()
    }
}
