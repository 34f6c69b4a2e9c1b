//! What a batch's events show before any stored row is read.

use std::ops::AddAssign;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use serde::{Deserialize, Serialize};

use super::{MergePlan, Slot};
use crate::Result;
use crate::batch::{Batch, join, keys};
use crate::exec::{ByBatch, Context};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    pub events: u64,
    pub null_sequences: u64,
    /// For each key column.
    pub null_keys: Vec<u64>,
}

impl AddAssign for Survey {
    fn add_assign(&mut self, other: Self) {
        self.events += other.events;
        self.null_sequences += other.null_sequences;
        self.null_keys.resize(self.null_keys.len().max(other.null_keys.len()), 0);
        self.null_keys.iter_mut().zip(other.null_keys).for_each(|(sum, count)| *sum += count);
    }
}

/// Events pass through it.
pub struct Surveyor {
    pub plan: Arc<MergePlan>,
    pub context: Arc<Context>,
}

impl ByBatch for Surveyor {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let nulls = |&column: &usize| batch.columns[column].logical_null_count() as u64;
        let sequence = self.plan.column(Slot::Sequence);
        let last = greatest(&batch.select(&[sequence]))?;
        self.context.report(|outcome| {
            outcome.totals.survey += Survey {
                events: batch.rows as u64,
                null_sequences: nulls(&sequence),
                null_keys: self.plan.keys.iter().map(nulls).collect(),
            };
            outcome.last_sequences.extend(last);
            greatest(&outcome.last_sequences)
                .map(|last| outcome.last_sequences = Vec::from_iter(last))
        })?;
        Ok(Some(batch))
    }
}

/// The greatest of the values in some arrays of one type, as an array of its own.
pub fn greatest(arrays: &[ArrayRef]) -> Result<Option<ArrayRef>> {
    let Some(values) = arrays.first().map(|_| join(arrays)).transpose()? else { return Ok(None) };
    let order = keys::comparator(&values, &values)?;
    let Some(row) = (0..values.len()).max_by(|&a, &b| order(a, b)) else { return Ok(None) };
    Ok(Batch { columns: vec![values.slice(row, 1)], rows: 1 }.compacted()?.columns.pop())
}
