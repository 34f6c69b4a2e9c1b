//! The merge's input, a chunk that holds all rows of some keys, and the results that the merge computes from it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, DynComparator, Int8Array, Int64Array, UInt32Array,
    make_comparator, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{Int8Type, Int64Type};

use super::order::{Order, Sequences};
use super::{MergePlan, ROLES, Role, Slot};
use crate::Result;
use crate::batch::{Batch, join};
use crate::exec::EventCounts;

/// Refers to one sequence of a chunk: a row's start, end or own sequence, or the sequence of a snapshot.
#[derive(Debug, Clone, Copy)]
pub struct SequenceIndex(u32);

impl SequenceIndex {
    /// Returns the index into [`KeyChunk::sequences`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An upsert or a delete of one key at one sequence. It comes from the batch, or is recovered from a stored row.
#[derive(Debug, Clone, Copy)]
pub struct Event {
    /// The index of the chunk's row that holds the event's key and values.
    pub row: usize,
    pub at: SequenceIndex,
    pub is_delete: bool,
    /// Whether `row` is a stored row that records this very event, rather than one that only implies it.
    pub is_stored: bool,
    pub begins_key: bool,
}

/// A batch that holds every event and stored row of its keys, with the columns that the merge decides on.
pub struct KeyChunk<'a> {
    pub plan: &'a MergePlan,
    pub batch: &'a Batch,
    /// The start, end and sequence columns, and then the snapshots' sequences, concatenated into one array.
    pub sequences: ArrayRef,
    /// The snapshots that the target has already applied, and below, those of this batch. Each list is ascending.
    pub earlier_snapshots: Vec<SequenceIndex>,
    pub new_snapshots: Vec<SequenceIndex>,
    /// The version maps as they are stored. Set when `batch` holds new maps for the rows that another writer changed.
    pub stored_maps: Option<ArrayRef>,
    order: Sequences,
    roles: &'a [i8],
    files: &'a Int64Array,
    positions: &'a Int64Array,
}

/// A row that is made from an event.
pub struct NewRow {
    pub event: usize,
    pub role: Role,
    pub start: SequenceIndex,
    pub end: Option<SequenceIndex>,
    /// The stored row that this row replaces, and whose row id it keeps.
    pub replaces: Option<usize>,
}

/// What the merge decided for a chunk: the rows to write, the stored rows whose role changes, and the counts.
#[derive(Default)]
pub struct Results {
    pub new: Vec<NewRow>,
    /// Input rows that go to the output unchanged, each with its new role.
    pub relabelled: Vec<(usize, Role)>,
    pub counts: EventCounts,
}

impl<'a> KeyChunk<'a> {
    pub fn new(plan: &'a MergePlan, batch: &'a Batch) -> Result<Self> {
        let column = |slot| &batch.columns[plan.column(slot)];
        let (own, snapshots) =
            ([Slot::Start, Slot::End, Slot::Sequence].map(column), plan.snapshots.get());
        let all = own.into_iter().chain(snapshots.map(|own| &own.sequences)).cloned();
        let sequences = join(&Vec::from_iter(all))?;
        let at = |indexes: &[usize]| {
            indexes.iter().map(|index| SequenceIndex((3 * batch.rows + index) as u32)).collect()
        };
        Ok(Self {
            plan,
            batch,
            order: Sequences::new(&sequences)?,
            sequences,
            earlier_snapshots: at(snapshots.map_or(&[], |own| &own.earlier)),
            new_snapshots: at(snapshots.map_or(&[], |own| &own.new)),
            stored_maps: None,
            roles: column(Slot::Role).as_primitive::<Int8Type>().values(),
            files: column(Slot::File).as_primitive::<Int64Type>(),
            positions: column(Slot::Position).as_primitive::<Int64Type>(),
        })
    }

    /// Whether the target or the batch has any snapshot or truncate.
    pub fn has_snapshots(&self) -> bool {
        self.plan.snapshots.get().is_some()
    }

    /// Whether `at` refers to a snapshot's sequence rather than to a column of some row.
    pub fn is_snapshot(&self, at: SequenceIndex) -> bool {
        at.index() >= 3 * self.batch.rows
    }

    /// Whether `at` refers to the start column of some row.
    pub fn is_start(&self, at: SequenceIndex) -> bool {
        at.index() < self.batch.rows
    }

    /// Returns a row's role. A `Changed` row is reported as `Visible`.
    pub fn role(&self, row: usize) -> Role {
        if self.is_changed(row) { Role::Visible } else { ROLES[self.roles[row] as usize] }
    }

    /// Whether the row has the role [`Role::Changed`].
    pub fn is_changed(&self, row: usize) -> bool {
        self.roles[row] == Role::Changed as i8
    }

    /// Whether the row is an upsert or a delete from the batch.
    pub fn is_event(&self, row: usize) -> bool {
        matches!(self.role(row), Role::Upsert | Role::Delete)
    }

    /// Returns the row's file number and position, which order events as they came in the source.
    pub fn ordinal(&self, row: usize) -> (i64, i64) {
        (self.files.value(row), self.positions.value(row))
    }

    pub fn start(&self, row: usize) -> SequenceIndex {
        SequenceIndex(row as u32)
    }

    /// Returns the end of the row's interval, or `None` if it is NULL.
    pub fn end(&self, row: usize) -> Option<SequenceIndex> {
        let index = self.batch.rows + row;
        self.sequences.is_valid(index).then_some(SequenceIndex(index as u32))
    }

    pub fn sequence(&self, row: usize) -> SequenceIndex {
        SequenceIndex((2 * self.batch.rows + row) as u32)
    }

    /// Returns the sort key of the sequence at `at`.
    #[inline]
    pub fn order(&self, at: SequenceIndex) -> Order<'_> {
        self.order.order(at.index())
    }

    /// Returns the event that an input row records, at the row's own sequence.
    pub fn event(&self, row: usize) -> Event {
        let is_delete = matches!(self.role(row), Role::Delete | Role::Tombstone);
        Event {
            row,
            at: self.sequence(row),
            is_delete,
            is_stored: !self.is_event(row),
            begins_key: false,
        }
    }

    /// Keeps a stored row. The row is written again only if it needs a new version map, because another writer changed
    /// it, or if its file is NULL.
    pub fn keep(&self, row: usize, results: &mut Results) {
        if self.is_changed(row) {
            results.relabelled.extend([(row, Role::Replaced), (row, Role::Updated)]);
        } else if self.files.is_null(row) {
            results.relabelled.push((row, self.role(row)));
        }
    }

    /// Marks a stored row for removal: as `Deleted` if it is visible, and otherwise as `Dropped`.
    pub fn retire(&self, row: usize, results: &mut Results) {
        let role = if self.role(row) == Role::Visible { Role::Deleted } else { Role::Dropped };
        results.relabelled.push((row, role));
    }

    /// Returns a test of whether an input row equals a row of `values` in `columns`, bit for bit. The
    /// test takes the input row's index first.
    pub fn sameness(
        &self,
        columns: &[usize],
        values: &[ArrayRef],
    ) -> Result<impl Fn(usize, usize) -> bool + use<>> {
        let compare = |&column: &usize| {
            make_comparator(&self.batch.columns[column], &values[column], SortOptions::default())
        };
        let orders: Vec<DynComparator> = columns.iter().map(compare).collect::<Result<_, _>>()?;
        Ok(move |row, event| orders.iter().all(|order| order(row, event).is_eq()))
    }

    /// Builds the output of `results` as two batches: the new rows, and the relabelled input rows. `values` has the
    /// input's columns, with one row for each of `events`.
    pub fn into_batches(
        self,
        results: &Results,
        events: &[Event],
        values: Batch,
    ) -> Result<Vec<Batch>> {
        let (new, plan) = (&results.new, self.plan);
        let roles = |roles: &mut dyn Iterator<Item = Role>| {
            Arc::new(Int8Array::from_iter_values(roles.map(|role| role as i8)))
        };
        let mut made = pick(&values, new.iter().map(|row| row.event))?;
        made.columns[plan.column(Slot::Start)] =
            values_at(&self.sequences, new, |row| Some(row.start.0))?;
        made.columns[plan.column(Slot::End)] =
            values_at(&self.sequences, new, |row| Some(row.end?.0))?;
        made.columns[plan.column(Slot::Sequence)] =
            values_at(&self.sequences, new, |row| Some(events[row.event].at.0))?;
        made.columns[plan.column(Slot::Role)] = roles(&mut new.iter().map(|row| row.role));
        made.columns[plan.column(Slot::RowId)] =
            values_at(&self.batch.columns[plan.column(Slot::RowId)], new, |row| {
                Some(row.replaces? as u32)
            })?;

        let rows: UInt32Array = results.relabelled.iter().map(|&(row, _)| row as u32).collect();
        let mut relabelled = self.batch.take(&rows)?;
        if let Some(stored) = &self.stored_maps {
            let is_new: BooleanArray =
                results.relabelled.iter().map(|&(_, role)| role == Role::Updated).collect();
            let maps = &mut relabelled.columns[plan.column(Slot::VersionMap)];
            *maps = zip(&is_new, maps, &take(stored, &rows, None)?)?;
        }
        relabelled.columns[plan.column(Slot::Role)] =
            roles(&mut results.relabelled.iter().map(|&(_, role)| role));
        Ok(vec![made, relabelled])
    }
}

/// Returns the rows of `batch` at these indexes. Nothing is copied if they are all of its rows, in order.
pub fn pick(batch: &Batch, rows: impl Iterator<Item = usize> + Clone) -> Result<Batch> {
    match rows.clone().eq(0..batch.rows) {
        true => Ok(batch.clone()),
        false => batch.take(&UInt32Array::from_iter_values(rows.map(|row| row as u32))),
    }
}

/// For each of `rows`, takes the element of `values` at `index(row)`, or NULL if that is `None`.
fn values_at(
    values: &ArrayRef,
    rows: &[NewRow],
    index: impl Fn(&NewRow) -> Option<u32>,
) -> Result<ArrayRef> {
    let valid =
        NullBuffer::new(BooleanBuffer::collect_bool(rows.len(), |row| index(&rows[row]).is_some()));
    if valid.null_count() == rows.len() {
        return Ok(new_null_array(values.data_type(), rows.len()));
    }
    let indices = rows.iter().map(|row| index(row).unwrap_or(0)).collect();
    Ok(take(values, &UInt32Array::new(indices, Some(valid)), None)?)
}

/// The rows that one step of the merge passes to the next, with the row range of each key.
pub struct Remaining {
    pub batch: Batch,
    pub groups: Vec<Range<usize>>,
}

/// Collects the indexes of the rows that go on to the merge's next step, one key at a time.
#[derive(Default)]
pub struct Passed {
    rows: Vec<u32>,
    groups: Vec<Range<usize>>,
}

impl Passed {
    /// Adds the rows of one key. A key without rows gets no group.
    pub fn add_key(&mut self, rows: impl Iterator<Item = usize>) {
        let first = self.rows.len();
        self.rows.extend(rows.map(|row| row as u32));
        self.groups.extend(Some(first..self.rows.len()).filter(|rows| !rows.is_empty()));
    }

    /// Takes the collected rows from `batch`.
    pub fn of(self, batch: &Batch) -> Result<Remaining> {
        Ok(Remaining { batch: batch.take(&self.rows.into())?, groups: self.groups })
    }
}

/// Where an event comes from. If the target holds several events at one sequence, the first in this order counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowOrigin {
    Tombstone,
    /// A visible row's end, which is a delete unless a stored row begins there.
    End,
    Visible,
    Hidden,
    /// A visible row's start. It counts only where the hidden row that belongs there was lost.
    Start,
    /// An earlier snapshot, which left the key as it was.
    Snapshot,
    Batch,
}
