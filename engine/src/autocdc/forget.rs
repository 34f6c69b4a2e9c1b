//! Erasing keys. All that stays of one is the key and its last sequence, in a row that bars the events
//! up to that sequence.

use std::ops::Range;

use arrow::array::UInt32Array;

use super::Role;
use super::chunk::{Chunk, Event, NewRow, Results};
use crate::Result;
use crate::batch::Batch;

/// The rows that go on to the merge, and each key's among them.
pub struct Remaining {
    pub batch: Batch,
    pub groups: Vec<Range<usize>>,
}

pub fn is_concerned(chunk: &Chunk<'_>) -> bool {
    (0..chunk.batch.rows).any(|row| matches!(chunk.role(row), Role::Forget | Role::Forgotten))
}

/// Gives the results for the keys that are erased, now or before.
pub fn apply(chunk: Chunk<'_>, groups: &[Range<usize>]) -> Result<(Vec<Batch>, Remaining)> {
    let (mut results, mut barriers, mut passed, mut kept_groups) =
        (Results::default(), Vec::new(), Vec::new(), Vec::new());
    for rows in groups {
        let with_role = |role| rows.clone().find(|&row| chunk.role(row) == role);
        let (request, barrier) = (with_role(Role::Forget), with_role(Role::Forgotten));
        let others =
            rows.clone().filter(|&row| !matches!(chunk.role(row), Role::Forget | Role::Forgotten));
        let last = others
            .clone()
            .flat_map(|row| [Some(chunk.sequence(row)), chunk.end(row)])
            .flatten()
            .max_by_key(|&at| chunk.order(at));
        if let (Some(row), Some(at)) = (request, last) {
            others.chain(barrier).for_each(|row| chunk.retire(row, &mut results));
            results.new.push(NewRow {
                event: barriers.len(),
                role: Role::Forgotten,
                start: at,
                end: None,
                replaces: None,
            });
            barriers.push(Event { at, ..chunk.event(row) });
            continue;
        }
        results.relabelled.extend(request.map(|row| (row, Role::Forget)));
        barrier.into_iter().for_each(|row| chunk.keep(row, &mut results));
        let order = |row| chunk.order(chunk.sequence(row));
        let first = passed.len();
        passed.extend(
            others
                .filter(|&row| {
                    !chunk.is_event(row)
                        || barrier.is_none_or(|barrier| order(row) > order(barrier))
                })
                .map(|row| row as u32),
        );
        kept_groups.extend(Some(first..passed.len()).filter(|rows| !rows.is_empty()));
    }
    let remaining =
        Remaining { batch: chunk.batch.take(&UInt32Array::from(passed))?, groups: kept_groups };
    let values = chunk.batch.take(&barriers.iter().map(|barrier| barrier.row as u32).collect())?;
    Ok((chunk.into_batches(&results, &barriers, values)?, remaining))
}
