//! Surveys a batch's events before any stored row is read.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::not;
use arrow::datatypes::{Int8Type, Int64Type};

use super::{MergePlan, Role, Slot, Snapshots, SourceKind};
use crate::Result;
use crate::batch::{Batch, join, keys};
use crate::exec::{ByBatch, Context, Survey};

/// The operator that reports the [`Survey`], the greatest sequence and the snapshots' sequences in the task's outcome.
/// It passes on every event except truncates.
pub struct Surveyor {
    pub plan: Arc<MergePlan>,
    pub context: Arc<Context>,
}

impl ByBatch for Surveyor {
    fn apply(&mut self, all: Batch) -> Result<Option<Batch>> {
        let (plan, sequence) = (&self.plan, self.plan.column(Slot::Sequence));
        let roles = all.columns[plan.column(Slot::Role)].as_primitive::<Int8Type>();
        let with_role = |role| BooleanArray::from_unary(roles, |own| own == role as i8);
        let truncates = with_role(Role::Truncate);
        let (batch, snapshots) = match truncates.true_count() {
            0 => (
                all.clone(),
                (plan.source == SourceKind::Snapshot).then(|| all.select(&[sequence])),
            ),
            _ => {
                (all.filter(&not(&truncates)?)?, Some(all.filter(&truncates)?.select(&[sequence])))
            }
        };
        let nulls = |&column: &usize| batch.columns[column].logical_null_count() as u64;
        let survey = Survey {
            events: all.rows as u64,
            upserts: with_role(Role::Upsert).true_count() as u64,
            null_sequences: all.columns[sequence].logical_null_count() as u64,
            null_keys: plan.keys.iter().map(nulls).collect(),
            first_null: self.first_null(&batch),
        };
        let last = greatest(&all.select(&[sequence]))?;
        self.context.report(|outcome| {
            outcome.totals.survey += survey;
            outcome.last_sequences.extend(last);
            outcome.last_sequences = Vec::from_iter(greatest(&outcome.last_sequences)?);
            if let Some(Some(found)) =
                snapshots.map(|new| Snapshots::new(outcome.snapshots.pop(), &new)).transpose()?
            {
                // A snapshot must have a single sequence, so two are enough to refuse it.
                let most = if plan.source == SourceKind::Snapshot { 2 } else { usize::MAX };
                let sequences = found.sequences.slice(0, found.sequences.len().min(most));
                outcome.snapshots =
                    Batch { rows: sequences.len(), columns: vec![sequences] }.compacted()?.columns;
            }
            Ok::<_, crate::Error>(())
        })?;
        Ok(Some(batch))
    }
}

impl Surveyor {
    fn first_null(&self, batch: &Batch) -> Option<(i64, i64)> {
        let (plan, sequence) = (&self.plan, self.plan.column(Slot::Sequence));
        let nulls = plan
            .keys
            .iter()
            .chain([&sequence])
            .filter_map(|&own| batch.columns[own].logical_nulls());
        let row = nulls
            .filter(|own| own.null_count() > 0)
            .filter_map(|own| own.iter().position(|is_valid| !is_valid))
            .min()?;
        let number = |slot| {
            let numbers = batch.columns[plan.column(slot)].as_primitive::<Int64Type>();
            numbers.is_valid(row).then(|| numbers.value(row))
        };
        number(Slot::File).zip(number(Slot::Position))
    }
}

/// Returns the greatest value in some arrays of one type, as an array of one element. `None` if they have no rows.
pub fn greatest(arrays: &[ArrayRef]) -> Result<Option<ArrayRef>> {
    let Some(values) = arrays.first().map(|_| join(arrays)).transpose()? else { return Ok(None) };
    let order = keys::comparator(&values, &values)?;
    let Some(row) = (0..values.len()).max_by(|&a, &b| order(a, b)) else { return Ok(None) };
    Ok(Batch { columns: vec![values.slice(row, 1)], rows: 1 }.compacted()?.columns.pop())
}
