//! Handles deletes that `--where` rejects on a value that may not be the row's own.
//!
//! PostgreSQL logs only the key of a deleted row, and Debezium fills the other columns with their defaults. Such a
//! delete looks the same as that of another row with the same key, which the filter is meant to leave out.

use std::ops::Range;

use super::Role;
use super::checks::spell_key;
use super::chunk::{KeyChunk, Passed, Remaining};
use crate::{Error, Result};

/// Whether the chunk has any doubtful delete.
pub fn is_concerned(chunk: &KeyChunk<'_>) -> bool {
    (0..chunk.batch.rows).any(|row| chunk.role(row) == Role::DoubtfulDelete)
}

/// Drops the doubtful deletes. Fails if one of them would end a row.
pub fn apply(chunk: &KeyChunk<'_>, groups: &[Range<usize>]) -> Result<Remaining> {
    let is_doubtful = |row: &usize| chunk.role(*row) == Role::DoubtfulDelete;
    let mut passed = Passed::default();
    for rows in groups {
        if let Some(row) = first_to_end_a_row(chunk, rows) {
            return Err(Error::Invalid(format!(
                "--where rejects the delete of the key {}, which the target has. PostgreSQL may have sent a column's default there, and not the row's value. \
                 To apply such deletes, let them pass that column's test, as in `source.table = 't' AND (op = 'd' OR region = 'eu')`. If every delete has the real value, because the column is part of the source's key, \
                 add it to --keys, or test the message itself, as in `coalesce(after.region, before.region) = 'eu'`",
                spell_key(chunk, row)
            )));
        }
        passed.add_key(rows.clone().filter(|row| !is_doubtful(row)));
    }
    passed.of(chunk.batch)
}

/// Returns the first doubtful delete among one key's `rows` at whose sequence the key has a row.
fn first_to_end_a_row(chunk: &KeyChunk<'_>, rows: &Range<usize>) -> Option<usize> {
    let mut deletes =
        rows.clone().filter(|&row| chunk.role(row) == Role::DoubtfulDelete).peekable();
    deletes.peek()?;
    let changes = rows.clone().flat_map(|row| {
        let (begins, ends) = match chunk.role(row) {
            Role::Upsert | Role::Hidden => (Some(chunk.sequence(row)), None),
            Role::Delete | Role::Tombstone => (None, Some(chunk.sequence(row))),
            Role::Visible if chunk.plan.tracked.is_none() => (Some(chunk.sequence(row)), None),
            Role::Visible => (Some(chunk.start(row)), chunk.end(row)),
            _ => (None, None),
        };
        let ends = ends.map(|own| (chunk.order(own), false));
        begins.map(|own| (chunk.order(own), true)).into_iter().chain(ends)
    });
    let mut changes = Vec::from_iter(changes);
    changes.sort_unstable();
    deletes.find(|&row| {
        let at = chunk.order(chunk.sequence(row));
        let earlier = &changes[..changes.partition_point(|(sequence, _)| *sequence <= at)];
        earlier.last().is_some_and(|&(_, exists)| exists)
    })
}
