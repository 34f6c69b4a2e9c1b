//! What a batch's events show before any stored row is read.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::{MergePlan, Slot};
use crate::Result;
use crate::batch::{Batch, join, keys};
use crate::exec::{ByBatch, Context, Reservation};
use crate::expr::ValueSet;

/// A table entry at its emptiest, with the old table that is alive while it grows.
const BYTES_PER_KEY: usize = 112;

#[derive(Debug, Default)]
pub struct Survey {
    pub events: u64,
    pub null_sequences: u64,
    /// For each key column.
    pub null_keys: Vec<u64>,
    /// The greatest sequence, as an array of one value.
    pub last_sequence: Option<ArrayRef>,
    keys: Keys,
}

#[derive(Debug, Default)]
enum Keys {
    #[default]
    NoneYet,
    Known(KnownKeys),
    /// They did not fit in memory, so every stored row goes to the merge.
    TooMany,
}

#[derive(Debug)]
struct KnownKeys {
    wanted: WantedRows,
    /// The key columns of each batch.
    values: Vec<Batch>,
    value_bytes: usize,
    memory: Reservation,
}

/// Tells the stored rows that the events can change: those of their keys that do not end before a
/// key's first event. It may let other rows through, which the merge then passes over.
#[derive(Debug, Default)]
pub struct WantedRows {
    /// From a key's hash to the start of its least sequence.
    least: HashMap<u64, u128>,
}

pub struct Surveyor {
    pub plan: Arc<MergePlan>,
    pub context: Arc<Context>,
    /// Off when nothing is stored.
    pub with_keys: bool,
}

impl ByBatch for Surveyor {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let key_columns = Batch { columns: batch.select(&self.plan.keys), rows: batch.rows };
        let sequences = &batch.columns[self.plan.column(Slot::Sequence)];
        let noted = match self.with_keys {
            true => Some((
                key_columns.compacted()?,
                hashes(&key_columns.columns)?,
                keys::encode(std::slice::from_ref(sequences))?,
            )),
            false => None,
        };
        let last = greatest(std::slice::from_ref(sequences))?;
        self.context.report(|outcome| -> Result<()> {
            let survey = &mut outcome.survey;
            let both: Vec<_> = survey.last_sequence.take().into_iter().chain(last).collect();
            survey.last_sequence = greatest(&both)?;
            survey.events += batch.rows as u64;
            survey.null_sequences += sequences.logical_null_count() as u64;
            survey.null_keys.resize(self.plan.keys.len(), 0);
            for (count, column) in survey.null_keys.iter_mut().zip(&key_columns.columns) {
                *count += column.logical_null_count() as u64;
            }
            if let Some((values, hashes, sequences)) = noted {
                let starts = sequences.iter().map(|sequence| keys::prefix(sequence.data()));
                survey.keys.add(values, hashes.into_iter().zip(starts), &self.context);
            }
            Ok(())
        })?;
        Ok(Some(batch))
    }
}

impl Keys {
    fn add(&mut self, values: Batch, events: impl Iterator<Item = (u64, u128)>, context: &Context) {
        if matches!(self, Self::NoneYet) {
            // Taken now, before the sort of the events can take it all.
            let mut memory = context.memory.reservation();
            memory.try_grow(context.memory.available() / 4);
            *self = Self::Known(KnownKeys {
                wanted: WantedRows::default(),
                values: Vec::new(),
                value_bytes: 0,
                memory,
            });
        }
        let Self::Known(known) = self else { return };
        for (hash, start) in events {
            known
                .wanted
                .least
                .entry(hash)
                .and_modify(|least| *least = start.min(*least))
                .or_insert(start);
        }
        // The values are copied twice more when they become a set.
        known.value_bytes += 3 * values.memory_bytes();
        known.values.push(values);
        if known.value_bytes + known.wanted.least.len() * BYTES_PER_KEY
            > known.memory.bytes() + context.unbudgeted_bytes
        {
            *self = Self::TooMany;
        }
    }
}

impl Survey {
    /// The test of stored rows, and the values of each key column that has no parts, for skipping.
    /// `None` when every stored row must be read.
    pub fn take_keys(&mut self) -> Result<Option<(WantedRows, Vec<Option<ValueSet>>)>> {
        let Keys::Known(known) = &mut self.keys else { return Ok(None) };
        let batches = std::mem::take(&mut known.values);
        let set = |column: usize| {
            let values = join(
                &batches.iter().map(|batch| batch.columns[column].clone()).collect::<Vec<_>>(),
            )?;
            ValueSet::for_skipping(&values)
        };
        let sets = (0..self.null_keys.len()).map(set).collect::<Result<_>>()?;
        Ok(Some((std::mem::take(&mut known.wanted), sets)))
    }
}

impl WantedRows {
    /// `ends` are NULL for rows that any event of their key can change.
    pub(crate) fn test(&self, keys: &[ArrayRef], ends: &ArrayRef) -> Result<BooleanArray> {
        let hashes = hashes(keys)?;
        let closed = (ends.logical_null_count() < ends.len())
            .then(|| keys::encode(std::slice::from_ref(ends)))
            .transpose()?;
        let reaches = |row, least: u128| {
            closed.as_ref().is_none_or(|closed| {
                ends.is_null(row) || keys::prefix(closed.row(row).data()) >= least
            })
        };
        let wanted =
            |row: usize| self.least.get(&hashes[row]).is_some_and(|&least| reaches(row, least));
        Ok(BooleanBuffer::collect_bool(hashes.len(), wanted).into())
    }
}

/// The greatest of the values in some arrays of one type, as an array of its own.
pub fn greatest(arrays: &[ArrayRef]) -> Result<Option<ArrayRef>> {
    let Some(values) = arrays.first().map(|_| join(arrays)).transpose()? else { return Ok(None) };
    let order = keys::comparator(&values, &values)?;
    let Some(row) = (0..values.len()).max_by(|&a, &b| order(a, b)) else { return Ok(None) };
    Ok(Batch { columns: vec![values.slice(row, 1)], rows: 1 }.compacted()?.columns.pop())
}

fn hashes(keys: &[ArrayRef]) -> Result<Vec<u64>> {
    let hasher = FixedState::default();
    Ok(keys::encode(keys)?.iter().map(|key| hasher.hash_one(key.data())).collect())
}
