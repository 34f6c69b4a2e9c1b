//! Applies the extra information in a connector's message: which NULLs mean "unchanged", and whether the key changed.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int8Array};
use arrow::compute::and;
use arrow::datatypes::Int64Type;

use super::checks::spell_key;
use super::chunk::KeyChunk;
use super::fill::maps_of_nulls;
use super::{MergePlan, Role, Slot};
use crate::batch::Batch;
use crate::exec::ByBatch;
use crate::{Error, Result};

/// Turns messages into events. The input has the merge's layout, followed by the optional columns described below. A
/// message that changes its key becomes a delete of the old key and an event for the new one.
#[derive(Debug, Clone)]
pub struct MessagePlan {
    pub merge: Arc<MergePlan>,
    /// Whether the input has a boolean for each of the target's own columns, TRUE where a NULL means "unchanged".
    pub has_silences: bool,
    /// Whether a boolean follows those, which is TRUE where the message creates its row.
    pub has_creates: bool,
    /// Whether the input ends with a boolean that is TRUE where the key changed, and then the old key's columns.
    pub has_old_keys: bool,
}

impl ByBatch for MessagePlan {
    fn apply(&mut self, mut batch: Batch) -> Result<Option<Batch>> {
        let plan = &self.merge;
        let mut silences = batch.columns.split_off(plan.column(Slot::RowId) + 1);
        let mut old_keys =
            silences.split_off(if self.has_silences { plan.fields.len() } else { 0 });
        if self.has_creates {
            check_created_rows(plan, &batch, old_keys.remove(0).as_boolean(), &silences)?;
        }
        if self.has_silences {
            let is_meant = |column: usize, row| {
                !(silences[column].is_valid(row) && silences[column].as_boolean().value(row))
            };
            batch.columns[plan.column(Slot::VersionMap)] =
                maps_of_nulls(&KeyChunk::new(plan, &batch)?, is_meant)?;
        }
        let Some((changes, old_keys)) = old_keys.split_first() else { return Ok(Some(batch)) };
        // Positions are doubled, so that the delete of the old key is ordered just before the message's own event.
        let positions =
            batch.columns[plan.column(Slot::Position)].as_primitive::<Int64Type>().clone();
        let mut deletes = batch.clone();
        for (events, after) in [(&mut deletes, 0), (&mut batch, 1)] {
            events.columns[plan.column(Slot::Position)] =
                Arc::new(positions.unary::<_, Int64Type>(|own| 2 * own + after));
        }
        plan.keys.iter().zip(old_keys).for_each(|(&key, old)| deletes.columns[key] = old.clone());
        deletes.columns[plan.column(Slot::Role)] =
            Arc::new(Int8Array::from_value(Role::Delete as i8, batch.rows));
        Batch::concat(&[deletes.filter(changes.as_boolean())?, batch])
    }
}

/// Fails if a message that creates a row leaves a value "unchanged", since no earlier event of its key can have that
/// value. Debezium sends such a message when an update changes a key.
fn check_created_rows(
    plan: &MergePlan,
    batch: &Batch,
    creates: &BooleanArray,
    silences: &[ArrayRef],
) -> Result<()> {
    for column in (0..silences.len()).filter(|&column| !plan.ignores_null(column)) {
        let is_lost = and(creates, silences[column].as_boolean())?;
        if let Some(row) = is_lost.iter().position(|is_lost| is_lost == Some(true)) {
            return Err(Error::Invalid(format!(
                "the message that creates the key {} has a placeholder for `{}`, as after a change of key, so that value is unknown. \
                 Put the value or null in that message. With REPLICA IDENTITY FULL, PostgreSQL sends it",
                spell_key(&KeyChunk::new(plan, batch)?, row),
                plan.fields[column].name
            )));
        }
    }
    Ok(())
}
