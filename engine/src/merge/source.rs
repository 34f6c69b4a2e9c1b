//! A source's rows in memory, with an index of their keys.

use std::collections::BTreeSet;
use std::mem::take;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, new_empty_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::is_null;
use arrow::datatypes::Int64Type;
use roaring::RoaringTreemap;

use super::Matching;
use super::pieces::Pieces;
use crate::batch::{Batch, join};
use crate::exec::{Context, FileRows, FromFn, Operator, Positions, Reservation, Source, Step};
use crate::keys::{KeyFilter, KeyIndex};
use crate::{Error, Result};

/// Under this, a task reports the numbers of the source's rows that it paired. It reports nothing if it
/// had no row of the target to act on.
pub(super) const PAIRED: FileRows = FileRows { file: 0, are_updates: false };

/// Rows are gathered faster from few batches, so small ones are joined into pieces. A piece has this fraction
/// of the rows that are held, which bounds the memory that the budget has not been asked for.
const PIECE_SHARE: usize = 32;
const MAX_PIECE_BYTES: usize = 128 << 20;
/// A piece is cut again, into batches of this many rows, for the stage that inserts.
const INSERTED_ROWS: usize = 4096;

/// Its rows are numbered from 0, in the source's order.
#[derive(Debug)]
pub struct SourceRows {
    pub(super) pieces: Pieces,
    pub(super) index: Arc<KeyIndex>,
    _memory: Option<Reservation>,
}

/// Gathers the rows from any number of threads.
pub(crate) struct SourceRowsBuilder {
    matching: Arc<Matching>,
    unbudgeted_bytes: usize,
    batch_rows: usize,
    held: Mutex<Held>,
}

struct Held {
    batches: Vec<Batch>,
    /// For each batch, the partition and the position of its first row in the source.
    origins: Vec<[i64; 2]>,
    rows: usize,
    row_bytes: usize,
    key_bytes: usize,
    memory: Reservation,
    has_overflowed: bool,
}

/// It keeps rows for a [`SourceRowsBuilder`] while they fit. After that it gives them all.
pub(crate) struct Hold {
    builder: Arc<SourceRowsBuilder>,
    /// The latest batches, until there are enough for a piece.
    recent: Vec<Batch>,
    recent_bytes: usize,
    finished: bool,
}

/// The rows that the editors of a [`SourceRows`] paired. `None` if they had no row to act on.
pub fn paired_rows(positions: &Positions) -> Option<&RoaringTreemap> {
    positions.get(&PAIRED)
}

impl SourceRows {
    /// In each of `batches`, the columns `keys` are followed by the one that is NULL if the row may match.
    /// It also gives the keys of all rows.
    pub(super) fn new(
        batches: Vec<Batch>,
        keys: Range<usize>,
        matching: &Matching,
    ) -> Result<(Self, Vec<ArrayRef>)> {
        let whole = |column: usize| {
            join(&Vec::from_iter(batches.iter().map(|batch| batch.columns[column].clone())))
        };
        let (keys, included) = if batches.is_empty() {
            let types = matching.target_keys.iter().map(|key| key.data_type.to_arrow());
            (types.map(|own| new_empty_array(&own)).collect(), BooleanBuffer::new_unset(0))
        } else {
            let included = is_null(&whole(keys.end)?)?.into_parts().0;
            (keys.map(whole).collect::<Result<Vec<_>>>()?, included)
        };
        let index = KeyIndex::new(&keys, &included)?.into();
        Ok((Self { pieces: Pieces::new(batches), index, _memory: None }, keys))
    }

    /// The same rows, with other columns in each batch.
    pub(super) fn with_columns(&self, of_batch: impl Fn(&Batch) -> Result<Batch>) -> Result<Self> {
        let batches =
            self.pieces.iter().map(|(_, batch)| of_batch(batch)).collect::<Result<_>>()?;
        Ok(Self { pieces: Pieces::new(batches), index: self.index.clone(), _memory: None })
    }

    /// The same rows, of which only `columns` are left.
    pub(super) fn narrowed(&self, columns: &BTreeSet<usize>) -> Result<Self> {
        self.with_columns(|batch| Ok(batch.keeping(columns)))
    }

    /// The rows that are not `paired`, in at most `tasks` shares of neighbouring rows.
    pub fn unpaired(
        self: &Arc<Self>,
        paired: Option<&RoaringTreemap>,
        tasks: impl FnOnce(u64) -> usize,
    ) -> Vec<Box<dyn Source>> {
        let mut flags = BooleanBufferBuilder::new(self.index.rows());
        flags.append_n(self.index.rows(), true);
        paired.into_iter().flatten().for_each(|row| flags.set_bit(row as usize, false));
        let unpaired = flags.finish();
        let total = unpaired.count_set_bits();
        let share = total.div_ceil(tasks(total as u64).max(1));
        let (mut shares, mut rows) = (Vec::<Vec<_>>::new(), 0);
        for (start, batch) in self.pieces.iter() {
            for first in (0..batch.rows).step_by(INSERTED_ROWS) {
                let length = INSERTED_ROWS.min(batch.rows - first);
                let wanted = unpaired.slice(start + first, length);
                let count = wanted.count_set_bits();
                if count > 0 {
                    shares.resize_with(rows / share + 1, Vec::new);
                    shares[rows / share]
                        .push((batch.slice(first, length), BooleanArray::from(wanted)));
                    rows += count;
                }
            }
        }
        let source = |share: Vec<(Batch, BooleanArray)>| -> Box<dyn Source> {
            let (mut batches, reserved) = (share.into_iter(), self.clone());
            Box::new(FromFn(move || {
                let _until_the_rows_are_gone = &reserved;
                batches.next().map(|(batch, wanted)| batch.filter(&wanted)).transpose()
            }))
        };
        shares.into_iter().map(source).collect()
    }
}

impl SourceRowsBuilder {
    pub fn new(matching: Arc<Matching>, context: &Context) -> Self {
        let held = Held {
            batches: Vec::new(),
            origins: Vec::new(),
            rows: 0,
            row_bytes: 0,
            key_bytes: 0,
            memory: context.memory.reservation(),
            has_overflowed: false,
        };
        let Context { unbudgeted_bytes, batch_rows, .. } = *context;
        Self { matching, unbudgeted_bytes, batch_rows, held: held.into() }
    }

    /// Keeps rows that are neighbours in the source, whether or not they fit, and tells whether they do.
    pub fn add(&self, batches: &[Batch]) -> Result<bool> {
        let width = self.matching.source_keys().end + 1;
        let Some(batch) = joined(batches, width)? else { return Ok(true) };
        let origin = [width, width + 1]
            .map(|own| batches[0].columns[own].as_primitive::<Int64Type>().value(0));
        let (row_bytes, key_bytes) = self.bytes(&batch);
        let mut held = self.lock();
        held.rows += batch.rows;
        (held.row_bytes, held.key_bytes) = (held.row_bytes + row_bytes, held.key_bytes + key_bytes);
        held.batches.push(batch);
        held.origins.push(origin);
        let wanted = (held.row_bytes + held.key_bytes).saturating_sub(self.unbudgeted_bytes);
        Ok(held.rows <= KeyIndex::MAX_ROWS && held.memory.try_reach(wanted))
    }

    /// The rows and a filter of their keys. `None` if they outgrew memory, and so were passed on.
    pub fn finish(&self) -> Result<Option<(SourceRows, KeyFilter)>> {
        let mut held = self.lock();
        if held.has_overflowed {
            return Ok(None);
        }
        // Every task that is sent the rows must give them the same numbers.
        let mut batches: Vec<_> =
            take(&mut held.origins).into_iter().zip(take(&mut held.batches)).collect();
        batches.sort_by_key(|(origin, _)| *origin);
        let batches = batches.into_iter().map(|(_, batch)| batch).collect();
        let (rows, keys) = SourceRows::new(batches, self.matching.source_keys(), &self.matching)?;
        let payload = |batch: &Batch| {
            Ok(Batch { columns: batch.columns[..self.matching.width].into(), ..*batch })
        };
        let mut rows = rows.with_columns(payload)?;
        let (key_bytes, row_bytes) = (held.key_bytes, held.row_bytes);
        let filter =
            KeyFilter::of_index(rows.index.clone(), &keys, held.memory.split_off(key_bytes))?;
        rows._memory = Some(held.memory.split_off(row_bytes));
        Ok(Some((rows, filter)))
    }

    /// What a batch takes, and what the index of its keys will.
    fn bytes(&self, batch: &Batch) -> (usize, usize) {
        let keys = Batch { columns: batch.columns[self.matching.source_keys()].into(), ..*batch };
        (batch.memory_bytes(), KeyFilter::bytes_for(&keys))
    }

    fn lock(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A copy of the first `width` columns of `batches`, which keeps nothing else alive.
fn joined(batches: &[Batch], width: usize) -> Result<Option<Batch>> {
    let narrow = |batch: &Batch| Batch { columns: batch.columns[..width].into(), ..*batch };
    match batches {
        [only] => narrow(only).compacted().map(Some),
        _ => {
            let all = Batch::concat(&Vec::from_iter(batches.iter().map(narrow)))?;
            all.map(|all| all.with_own_strings()).transpose()
        }
    }
}

impl Hold {
    pub fn new(builder: Arc<SourceRowsBuilder>) -> Self {
        Self { builder, recent: Vec::new(), recent_bytes: 0, finished: false }
    }

    fn end_piece(&mut self) -> Result<()> {
        self.recent_bytes = 0;
        if self.builder.add(&take(&mut self.recent))? {
            return Ok(());
        }
        let mut held = self.builder.lock();
        if self.builder.matching.target_keys.is_empty() {
            return Err(Error::OverMemoryLimit(format!(
                "the ON condition has no equality between the two sides, so the source must fit in memory, and it has over {} rows",
                held.rows
            )));
        }
        held.has_overflowed = true;
        Ok(())
    }
}

impl Operator for Hold {
    fn needs_input(&self) -> bool {
        !self.finished
    }

    fn add_input(&mut self, batch: Batch) -> Result<()> {
        let mut held = self.builder.lock();
        if held.has_overflowed {
            held.batches.extend(self.recent.drain(..).chain([batch]));
            return Ok(());
        }
        let piece_bytes = (held.row_bytes / PIECE_SHARE).min(MAX_PIECE_BYTES);
        drop(held);
        self.recent_bytes += batch.memory_bytes();
        self.recent.push(batch);
        if self.recent_bytes >= piece_bytes { self.end_piece() } else { Ok(()) }
    }

    fn next_output(&mut self) -> Result<Step> {
        let mut held = self.builder.lock();
        let has_overflowed = held.has_overflowed;
        let Some(batch) = held.batches.pop_if(|_| has_overflowed) else {
            return Ok(if self.finished { Step::Done } else { Step::Busy });
        };
        let rest = batch.rows.saturating_sub(self.builder.batch_rows);
        held.batches.extend((rest > 0).then(|| batch.slice(0, rest)));
        let (reserved, left) = (held.memory.bytes(), held.batches.len());
        // Each piece that leaves gives back an equal share, which the sort after this one can then take.
        if rest == 0 {
            held.memory.shrink_to(reserved / (left + 1) * left);
        }
        Ok(Step::Batch(batch.slice(rest, batch.rows - rest)))
    }

    fn finish(&mut self) -> Result<()> {
        self.finished = true;
        self.end_piece()
    }
}
