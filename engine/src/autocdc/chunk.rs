//! The rows of some whole keys, and the results that the merge makes of them.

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
use super::{EventCounts, MergePlan, ROLES, Role, Slot};
use crate::Result;
use crate::batch::{Batch, join};

/// A sequence: a row's start, its end or its own.
#[derive(Debug, Clone, Copy)]
pub struct SequenceIndex(u32);

impl SequenceIndex {
    /// Its row in [`KeyChunk::sequences`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Something that happened to a key.
#[derive(Debug, Clone, Copy)]
pub struct Event {
    /// The row that has its key and its values.
    pub row: usize,
    pub at: SequenceIndex,
    pub is_delete: bool,
    /// Whether `row` is stored, and stands for this event.
    pub is_stored: bool,
    pub begins_key: bool,
}

/// A batch that holds every event and stored row of its keys, with the columns that the merge decides on.
pub struct KeyChunk<'a> {
    pub plan: &'a MergePlan,
    pub batch: &'a Batch,
    /// The starts, the ends, the sequences and those of snapshots, one after another.
    pub sequences: ArrayRef,
    /// The target's and the batch's, each in order.
    pub earlier_snapshots: Vec<SequenceIndex>,
    pub new_snapshots: Vec<SequenceIndex>,
    /// The version maps as they are stored, if `batch` has others for its changed rows.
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
    /// The stored row whose id it keeps.
    pub replaces: Option<usize>,
}

/// What the merge decided for a chunk: the rows to write, the stored rows whose role changes, and the counts.
#[derive(Default)]
pub struct Results {
    pub new: Vec<NewRow>,
    /// Rows of the input as they are, but for their role.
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
        let at = |places: &[usize]| {
            places.iter().map(|place| SequenceIndex((3 * batch.rows + place) as u32)).collect()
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

    pub fn has_snapshots(&self) -> bool {
        self.plan.snapshots.get().is_some()
    }

    pub fn is_snapshot(&self, at: SequenceIndex) -> bool {
        at.index() >= 3 * self.batch.rows
    }

    pub fn is_start(&self, at: SequenceIndex) -> bool {
        at.index() < self.batch.rows
    }

    /// A changed row counts as a visible one.
    pub fn role(&self, row: usize) -> Role {
        if self.is_changed(row) { Role::Visible } else { ROLES[self.roles[row] as usize] }
    }

    pub fn is_changed(&self, row: usize) -> bool {
        self.roles[row] == Role::Changed as i8
    }

    pub fn is_event(&self, row: usize) -> bool {
        matches!(self.role(row), Role::Upsert | Role::Delete)
    }

    /// Greater for an event that came later in the input.
    pub fn ordinal(&self, row: usize) -> (i64, i64) {
        (self.files.value(row), self.positions.value(row))
    }

    pub fn start(&self, row: usize) -> SequenceIndex {
        SequenceIndex(row as u32)
    }

    pub fn end(&self, row: usize) -> Option<SequenceIndex> {
        let place = self.batch.rows + row;
        self.sequences.is_valid(place).then_some(SequenceIndex(place as u32))
    }

    pub fn sequence(&self, row: usize) -> SequenceIndex {
        SequenceIndex((2 * self.batch.rows + row) as u32)
    }

    #[inline]
    pub fn order(&self, at: SequenceIndex) -> Order<'_> {
        self.order.order(at.index())
    }

    /// The event that a row of the input stands for.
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

    /// Leaves a stored row as it is, but for a changed row's new version map.
    pub fn keep(&self, row: usize, results: &mut Results) {
        if self.is_changed(row) {
            results.relabelled.extend([(row, Role::Replaced), (row, Role::Updated)]);
        } else if self.files.is_null(row) {
            results.relabelled.push((row, self.role(row)));
        }
    }

    pub fn retire(&self, row: usize, results: &mut Results) {
        let role = if self.role(row) == Role::Visible { Role::Deleted } else { Role::Dropped };
        results.relabelled.push((row, role));
    }

    /// Tells whether a row of the input has, bit for bit, an event's new values in `columns`.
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

    /// `values` has the input's columns, with a row for each of `events`.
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

/// The rows of `batch` with these numbers. They are not copied if they are all of its rows, in order.
pub fn pick(batch: &Batch, rows: impl Iterator<Item = usize> + Clone) -> Result<Batch> {
    match rows.clone().eq(0..batch.rows) {
        true => Ok(batch.clone()),
        false => batch.take(&UInt32Array::from_iter_values(rows.map(|row| row as u32))),
    }
}

/// For each of `rows`, the one of `values` at its index, or NULL if it has none.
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

/// Some of a chunk's rows, and each key's among them.
pub struct Remaining {
    pub batch: Batch,
    pub groups: Vec<Range<usize>>,
}

/// Gathers the rows that go on to the next step, a key at a time.
#[derive(Default)]
pub struct Passed {
    rows: Vec<u32>,
    groups: Vec<Range<usize>>,
}

impl Passed {
    pub fn add_key(&mut self, rows: impl Iterator<Item = usize>) {
        let first = self.rows.len();
        self.rows.extend(rows.map(|row| row as u32));
        self.groups.extend(Some(first..self.rows.len()).filter(|rows| !rows.is_empty()));
    }

    pub fn of(self, batch: &Batch) -> Result<Remaining> {
        Ok(Remaining { batch: batch.take(&self.rows.into())?, groups: self.groups })
    }
}
