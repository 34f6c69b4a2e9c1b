//! Handles the rows that another writer has written. They are accepted as they are, and older hidden state must not
//! change them again: an UPDATE may have masked a value that the hidden state still holds.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int8Array};
use arrow::compute::kernels::zip::zip;

use super::chunk::{KeyChunk, Passed, Remaining};
use super::fill::authored_maps;
use super::{MergePlan, Role, Slot};
use crate::Result;
use crate::batch::keys;

/// Whether the chunk has any row that another writer changed.
pub fn is_concerned(chunk: &KeyChunk<'_>) -> bool {
    (0..chunk.batch.rows).any(|row| chunk.is_changed(row))
}

/// Drops the hidden rows and the tombstones that changed rows overrule. All hidden state is being
/// written again, so a row that is left out here is gone.
///
/// In SCD2 with ignore-null, a changed row must also stop inheriting, so it gets a version map which
/// says that it authored every leaf. Only rows whose map changes keep the role `Changed`. In that mode,
/// the maps as they were stored are returned too.
pub fn apply(
    chunk: &KeyChunk<'_>,
    groups: &[Range<usize>],
) -> Result<(Remaining, Option<ArrayRef>)> {
    let mut passed = Passed::default();
    for rows in groups {
        let mut changed: Vec<_> = rows.clone().filter(|&row| chunk.is_changed(row)).collect();
        changed.sort_by_key(|&row| chunk.order(chunk.start(row)));
        passed.add_key(rows.clone().filter(|&row| !is_overruled(chunk, row, &changed)));
    }
    let mut remaining = passed.of(chunk.batch)?;
    let (plan, chunk) = (chunk.plan, KeyChunk::new(chunk.plan, &remaining.batch)?);
    let stored = remaining.batch.columns[plan.column(Slot::VersionMap)].clone();
    let authored = if inherits(plan) { authored_maps(&chunk)? } else { stored.clone() };
    let order = keys::comparator(&stored, &authored)?;
    let differs = |row| chunk.is_changed(row) && order(row, row).is_ne();
    let differing: BooleanArray = (0..chunk.batch.rows).map(differs).collect();
    let role = |row| if differing.value(row) { Role::Changed } else { chunk.role(row) } as i8;
    let roles = Int8Array::from_iter_values((0..chunk.batch.rows).map(role));
    remaining.batch.columns[plan.column(Slot::Role)] = Arc::new(roles);
    remaining.batch.columns[plan.column(Slot::VersionMap)] = zip(&differing, &authored, &stored)?;
    Ok((remaining, inherits(plan).then_some(stored)))
}

fn inherits(plan: &MergePlan) -> bool {
    plan.tracked.is_some() && plan.ignore_null.is_some()
}

/// Whether `row` is a hidden row or a tombstone that a changed row makes obsolete. `changed` lists the changed rows of
/// the same key, sorted by start.
fn is_overruled(chunk: &KeyChunk<'_>, row: usize, changed: &[usize]) -> bool {
    let own = chunk.order(chunk.sequence(row));
    match (chunk.role(row), chunk.plan.tracked.is_some()) {
        (Role::Hidden | Role::Tombstone, true) => {
            let begun = changed.partition_point(|&other| chunk.order(chunk.start(other)) <= own);
            let reaches =
                |&other: &usize| chunk.end(other).is_none_or(|end| own < chunk.order(end));
            changed[..begun].last().is_some_and(reaches)
        }
        (Role::Hidden, false) => !changed.is_empty(),
        (Role::Tombstone, false) => {
            changed.iter().any(|&other| chunk.order(chunk.sequence(other)) <= own)
        }
        _ => false,
    }
}
