//! Erases keys. All that remains of an erased key is a *barrier*: a hidden row with the key and its last sequence,
//! which blocks events up to and including that sequence. A barrier whose sequence is NULL blocks all events.

use std::ops::Range;

use arrow::array::Array;

use super::Role;
use super::chunk::{Event, KeyChunk, NewRow, Passed, Remaining, Results, SequenceIndex};
use crate::Result;
use crate::batch::Batch;
use crate::exec::EventCounts;

/// Whether the chunk has a request to erase a key, or the barrier of a key that was erased earlier.
pub fn is_concerned(chunk: &KeyChunk<'_>) -> bool {
    (0..chunk.batch.rows).any(|row| matches!(chunk.role(row), Role::Forget | Role::Forgotten))
}

/// Erases the requested keys, and drops the events that a barrier blocks. Returns the output rows for erased keys, the
/// count of blocked events, and the rows that go on to the merge.
pub fn apply(
    chunk: KeyChunk<'_>,
    groups: &[Range<usize>],
) -> Result<(Vec<Batch>, EventCounts, Remaining)> {
    let (mut results, mut barriers, mut passed) =
        (Results::default(), Vec::new(), Passed::default());
    // A sort key that puts NULL last. A barrier blocks every sequence whose reach is no greater than its own.
    let reach = |at: SequenceIndex| (chunk.sequences.is_null(at.index()), chunk.order(at));
    for rows in groups {
        let (chunk, rows) = (&chunk, rows.clone());
        let with_role = |role| rows.clone().filter(move |&row| chunk.role(row) == role);
        let barrier = with_role(Role::Forgotten).max_by_key(|&row| reach(chunk.sequence(row)));
        let others =
            rows.clone().filter(|&row| !matches!(chunk.role(row), Role::Forget | Role::Forgotten));
        if let Some(request) = with_role(Role::Forget).next() {
            let is_current = |row| chunk.role(row) == Role::Visible && chunk.end(row).is_none();
            // If rows were lost, use the request's start: the greatest sequence that the target has seen for any key.
            let lost = chunk.plan.has_lost_rows && !others.clone().any(is_current);
            let stored = others.clone().flat_map(|row| [Some(chunk.sequence(row)), chunk.end(row)]);
            let stored = stored.flatten().filter(|at| chunk.sequences.is_valid(at.index()));
            // A snapshot that left the key unchanged counts as one of its events too.
            let implied = chunk.earlier_snapshots.last().filter(|_| others.clone().any(is_current));
            let last = stored
                .chain(implied.copied())
                .chain(lost.then(|| chunk.start(request)))
                .max_by_key(|&at| reach(at));
            if others.clone().next().is_none() {
                results.relabelled.push((request, Role::Forget));
            }
            others.for_each(|row| chunk.retire(row, &mut results));
            if let Some(at) =
                last.filter(|&at| barrier.is_none_or(|old| reach(chunk.sequence(old)) < reach(at)))
            {
                barrier.into_iter().for_each(|row| chunk.retire(row, &mut results));
                let (event, role) = (barriers.len(), Role::Forgotten);
                results.new.push(NewRow { event, role, start: at, end: None, replaces: None });
                barriers.push(Event { at, ..chunk.event(request) });
                continue;
            }
        } else {
            let is_barred = |&row: &usize| {
                let bars = |barrier| reach(chunk.sequence(row)) <= reach(chunk.sequence(barrier));
                chunk.is_event(row) && barrier.is_some_and(bars)
            };
            results.counts.stale += others.clone().filter(is_barred).count() as u64;
            passed.add_key(others.filter(|row| !is_barred(row)));
        }
        barrier.into_iter().for_each(|row| chunk.keep(row, &mut results));
    }
    let remaining = passed.of(chunk.batch)?;
    let values = chunk.batch.take(&barriers.iter().map(|barrier| barrier.row as u32).collect())?;
    Ok((chunk.into_batches(&results, &barriers, values)?, results.counts, remaining))
}
