//! Snapshots. One says what every key is at its sequence, and a truncate is one without rows.
//!
//! Its event for a key is stored only if it changes that key. Otherwise it is implied: the target knows
//! the snapshot's sequence, and the key is then what its stored rows say. A late event before that
//! sequence brings the implied event back.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;

use super::checks::spell_key;
use super::chunk::{Event, KeyChunk, Passed, Remaining, Results, SequenceIndex};
use super::history::RowOrigin;
use super::{EventCounts, Role, Slot};
use crate::batch::{Batch, join, keys};
use crate::{Error, Result};

/// The sequences of a target's snapshots and of a batch's.
#[derive(Debug, Clone)]
pub struct Snapshots {
    /// Distinct and ascending.
    pub sequences: ArrayRef,
    /// Places in `sequences`. A snapshot that is applied again is in both.
    pub(super) earlier: Vec<usize>,
    pub(super) new: Vec<usize>,
}

impl Snapshots {
    /// `None` if there is no sequence.
    pub fn new(earlier: Option<ArrayRef>, new: &[ArrayRef]) -> Result<Option<Self>> {
        let earlier_count = earlier.as_ref().map_or(0, |own| own.len());
        let all = Vec::from_iter(earlier.into_iter().chain(new.iter().cloned()));
        let Some(all) = all.first().map(|_| join(&all)).transpose()? else { return Ok(None) };
        let (order, mut rows) = (keys::comparator(&all, &all)?, Vec::from_iter(0..all.len()));
        rows.sort_by(|&a, &b| order(a, b));
        let equals = Vec::from_iter(rows.chunk_by(|&a, &b| order(a, b).is_eq()));
        let places = |is_new: bool| {
            let has =
                |&place: &usize| equals[place].iter().any(|&row| (row >= earlier_count) == is_new);
            (0..equals.len()).filter(has).collect()
        };
        let firsts = UInt32Array::from_iter_values(equals.iter().map(|rows| rows[0] as u32));
        Ok(Some(Self {
            sequences: take(&all, &firsts, None)?,
            earlier: places(false),
            new: places(true),
        }))
    }

    /// Whether the target has had one of the batch's.
    pub fn repeats(&self) -> bool {
        self.new.iter().any(|place| self.earlier.binary_search(place).is_ok())
    }

    pub fn new_count(&self) -> usize {
        self.new.len()
    }
}

/// Tells whether two rows have the same values, bit for bit.
fn sameness(chunk: &KeyChunk<'_>) -> Result<impl Fn(usize, usize) -> bool + use<>> {
    chunk.sameness(&Vec::from_iter(0..chunk.plan.fields.len()), &chunk.batch.columns)
}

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

/// In SCD2, adds a delete for each new snapshot that lacks the key, and the implied events that the
/// batch's may change. `candidates` are those of the key that has `row`, in order.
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

    // An event can change what holds up to the next snapshot, and ties with one at its own sequence.
    let earlier = &chunk.earlier_snapshots;
    let concerned = |(_, event): &(RowOrigin, Event)| {
        let first = earlier.partition_point(|&at| chunk.order(at) < chunk.order(event.at));
        let next = earlier.partition_point(|&at| chunk.order(at) <= chunk.order(event.at));
        first..earlier.len().min(next + 1)
    };
    let mut places = Vec::from_iter(incoming.iter().flat_map(concerned));
    places.sort_unstable();
    places.dedup();
    for at in places.into_iter().map(|place| earlier[place]) {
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

/// Tells whether the target can do without an event, given the key's event before it.
pub fn implication<'a>(
    chunk: &'a KeyChunk<'a>,
) -> Result<impl Fn(Option<&Event>, &Event) -> bool + 'a> {
    let (is_same, maps) =
        (sameness(chunk)?, chunk.batch.columns[chunk.plan.column(Slot::VersionMap)].as_map());
    // What a row inherits, a late event can change.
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

/// In SCD1 the last snapshot overrules all that is older. Returns the rows that it deletes, and those that go on to the merge.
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
