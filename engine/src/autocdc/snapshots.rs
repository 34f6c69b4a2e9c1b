//! Applies snapshots. A snapshot states every key's values at one sequence, and a truncate is a snapshot without rows.
//!
//! A snapshot's event for a key is stored only if it changes that key. Otherwise the event is implied: the target
//! records the snapshot's sequence, and the key's stored rows show its values at that sequence. When a late event
//! arrives before that sequence, the implied event is recreated.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;

use super::checks::spell_key;
use super::chunk::{Event, KeyChunk, Passed, Remaining, Results, RowOrigin, SequenceIndex};
use super::{Role, Slot};
use crate::batch::{Batch, join, keys};
use crate::exec::EventCounts;
use crate::{Error, Result};

/// The sequences of the snapshots that the target has already applied, and of those in the current batch.
#[derive(Debug, Clone)]
pub struct Snapshots {
    /// Distinct and ascending.
    pub sequences: ArrayRef,
    /// Indexes into `sequences`, like `new`. A snapshot that is applied again is in both lists.
    pub(super) earlier: Vec<usize>,
    pub(super) new: Vec<usize>,
}

impl Snapshots {
    /// Sorts and deduplicates the target's `earlier` sequences with the batch's `new` ones. Returns
    /// `None` if it is given no array at all.
    pub fn new(earlier: Option<ArrayRef>, new: &[ArrayRef]) -> Result<Option<Self>> {
        let earlier_count = earlier.as_ref().map_or(0, |own| own.len());
        let all = Vec::from_iter(earlier.into_iter().chain(new.iter().cloned()));
        let Some(all) = all.first().map(|_| join(&all)).transpose()? else { return Ok(None) };
        let (order, mut rows) = (keys::comparator(&all, &all)?, Vec::from_iter(0..all.len()));
        rows.sort_by(|&a, &b| order(a, b));
        let equals = Vec::from_iter(rows.chunk_by(|&a, &b| order(a, b).is_eq()));
        let indexes = |is_new: bool| {
            let has =
                |&index: &usize| equals[index].iter().any(|&row| (row >= earlier_count) == is_new);
            (0..equals.len()).filter(has).collect()
        };
        let firsts = UInt32Array::from_iter_values(equals.iter().map(|rows| rows[0] as u32));
        Ok(Some(Self {
            sequences: take(&all, &firsts, None)?,
            earlier: indexes(false),
            new: indexes(true),
        }))
    }

    /// Whether the target has already applied a snapshot at one of the batch's sequences.
    pub fn repeats(&self) -> bool {
        self.new.iter().any(|index| self.earlier.binary_search(index).is_ok())
    }

    /// Returns the number of distinct snapshot sequences in the batch.
    pub fn new_count(&self) -> usize {
        self.new.len()
    }
}

/// Returns a test of whether two rows have the same values in the target's own columns, bit for bit.
fn sameness(chunk: &KeyChunk<'_>) -> Result<impl Fn(usize, usize) -> bool + use<>> {
    chunk.sameness(&Vec::from_iter(0..chunk.plan.fields.len()), &chunk.batch.columns)
}

/// Fails if the snapshot has two different rows for one key. Exact duplicates are allowed.
pub fn check_one_row_for_each_key(chunk: &KeyChunk<'_>, groups: &[Range<usize>]) -> Result<()> {
    let is_same = sameness(chunk)?;
    for rows in groups {
        let mut events = rows.clone().filter(|&row| chunk.is_event(row));
        let Some(first) = events.next() else { continue };
        if events.any(|row| !is_same(first, row) || chunk.role(row) != chunk.role(first)) {
            let key = spell_key(chunk, first);
            let message =
                format!("the snapshot has different rows for the key {key}. Nothing was written");
            return Err(Error::spark("AUTOCDC_MICROBATCH_VALIDATION.DUPLICATE_KEY", message));
        }
    }
    Ok(())
}

/// Adds one key's snapshot events in SCD2: a delete for each new snapshot that lacks the key, and the implied events of
/// earlier snapshots that the batch's events may affect.
///
/// `row` is any row of the key. `candidates` must be sorted by sequence, and the new events are appended unsorted.
pub fn add_events(chunk: &KeyChunk<'_>, row: usize, candidates: &mut Vec<(RowOrigin, Event)>) {
    let delete = |at| Event { row, at, is_delete: true, is_stored: false, begins_key: false };
    let (mut incoming, stored): (Vec<_>, Vec<_>) =
        candidates.iter().copied().partition(|(origin, _)| *origin == RowOrigin::Batch);
    let lacks = |&at: &SequenceIndex| {
        incoming.binary_search_by_key(&chunk.order(at), |(_, own)| chunk.order(own.at)).is_err()
    };
    let deletes = chunk.new_snapshots.iter().copied().filter(lacks);
    let deletes = Vec::from_iter(deletes.map(|at| (RowOrigin::Batch, delete(at))));
    candidates.extend(&deletes);
    incoming.extend(deletes);

    // An event affects the key only up to the next snapshot, and ties with a snapshot at its own sequence.
    let earlier = &chunk.earlier_snapshots;
    let concerned = |(_, event): &(RowOrigin, Event)| {
        let first = earlier.partition_point(|&at| chunk.order(at) < chunk.order(event.at));
        let next = earlier.partition_point(|&at| chunk.order(at) <= chunk.order(event.at));
        first..earlier.len().min(next + 1)
    };
    let mut indexes = Vec::from_iter(incoming.iter().flat_map(concerned));
    indexes.sort_unstable();
    indexes.dedup();
    for at in indexes.into_iter().map(|index| earlier[index]) {
        let before =
            &stored[..stored.partition_point(|(_, own)| chunk.order(own.at) <= chunk.order(at))];
        let latest = before.chunk_by(|a, b| chunk.order(a.1.at) == chunk.order(b.1.at)).next_back();
        let holds = latest
            .and_then(|tied| tied.iter().max_by_key(|(_, own)| (own.is_stored, !own.is_delete)));
        let implied = match holds {
            Some((_, event)) if chunk.order(event.at) == chunk.order(at) => continue,
            Some((_, event)) => Event { at, is_stored: false, ..*event },
            None => delete(at),
        };
        candidates.push((RowOrigin::Snapshot, implied));
    }
}

/// Returns a test of whether an event is implied by a snapshot, and so need not be stored. The test takes the key's
/// previous event, if any, and then the event.
pub fn implication<'a>(
    chunk: &'a KeyChunk<'a>,
) -> Result<impl Fn(Option<&Event>, &Event) -> bool + 'a> {
    let (is_same, maps) =
        (sameness(chunk)?, chunk.batch.columns[chunk.plan.column(Slot::VersionMap)].as_map());
    // A late event can change inherited values, so an event is not implied if either row inherits any.
    let inherits =
        move |row| maps.is_valid(row) && maps.value(row).column(1).as_boolean().false_count() > 0;
    Ok(move |before: Option<&Event>, event: &Event| {
        let has = |own: &[SequenceIndex]| {
            own.binary_search_by_key(&chunk.order(event.at), |&at| chunk.order(at)).is_ok()
        };
        (has(&chunk.new_snapshots) || has(&chunk.earlier_snapshots))
            && match before.filter(|own| !own.is_delete) {
                None => event.is_delete,
                Some(own) => {
                    !event.is_delete
                        && is_same(own.row, event.row)
                        && !inherits(own.row)
                        && !inherits(event.row)
                }
            }
    })
}

/// Applies the latest snapshot in SCD1, where it overrules everything older. Returns the stored rows that it deletes,
/// the count of stale events, and the rows that go on to the merge.
pub fn apply_last(
    chunk: KeyChunk<'_>,
    groups: &[Range<usize>],
) -> Result<(Vec<Batch>, EventCounts, Remaining)> {
    let (mut results, mut passed, is_same) =
        (Results::default(), Passed::default(), sameness(&chunk)?);
    let [earlier, new] = [&chunk.earlier_snapshots, &chunk.new_snapshots]
        .map(|own| own.last().map(|&at| chunk.order(at)));
    let (last, sequence) = (earlier.max(new), |row| Some(chunk.order(chunk.sequence(row))));
    for rows in groups {
        let is_overruled = |row| new == last && !chunk.is_event(row) && sequence(row) <= last;
        let own = rows.clone().find(|&row| chunk.is_event(row) && sequence(row) == last);
        let visible =
            rows.clone().find(|&row| chunk.role(row) == Role::Visible && is_overruled(row));
        let is_unchanged = own
            .zip(visible)
            .is_some_and(|(own, old)| chunk.role(own) == Role::Upsert && is_same(own, old));
        passed.add_key(rows.clone().filter(|&row| {
            if chunk.is_event(row) {
                results.counts.stale += u64::from(sequence(row) < last);
                return sequence(row) > last || (sequence(row) == last && !is_unchanged);
            }
            let goes = own.is_none() && is_overruled(row);
            goes.then(|| chunk.retire(row, &mut results)).is_none()
        }));
    }
    let (remaining, none) = (passed.of(chunk.batch)?, chunk.batch.slice(0, 0));
    Ok((chunk.into_batches(&results, &[], none)?, results.counts, remaining))
}
