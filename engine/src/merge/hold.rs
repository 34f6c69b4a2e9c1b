//! Holds a MERGE's source rows in memory as tasks read them, and passes them on if they outgrow the budget.

use std::mem::take;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use super::pieces::{SourcePiece, SourcePieces};
use super::{Matching, SourceRows};
use crate::batch::Batch;
use crate::exec::{Context, Operator, Reservation, Step};
use crate::keys::{KeyFilter, KeyIndex};
use crate::{Error, Result};

/// A new piece grows to the size of the held rows divided by this. Gathering is faster from a few large pieces, but a
/// piece's memory is not reserved until the piece is complete.
const PIECE_SHARE: usize = 32;
const MAX_PIECE_BYTES: usize = 32 << 20;
/// A batch is cut into parts with at most this many string bytes, since many rows may share one long string.
const PART_BYTES: usize = 4 << 20;

/// Collects the source's rows from any number of threads, and builds [`SourceRows`] if they fit in memory.
pub(crate) struct SourceRowsBuilder {
    matching: Arc<Matching>,
    unbudgeted_bytes: usize,
    batch_rows: usize,
    held: Mutex<Held>,
}

struct Held {
    pieces: Vec<HeldPiece>,
    rows: usize,
    row_bytes: usize,
    /// The estimated memory of the keys and their index.
    key_bytes: usize,
    memory: Reservation,
    has_overflowed: bool,
}

struct HeldPiece {
    /// The partition and the position of its first row in the source.
    origin: [i64; 2],
    rows: SourcePiece,
    /// The key columns, followed by the column that is NULL if a row may match.
    keys: Batch,
}

/// The operator that feeds a [`SourceRowsBuilder`]. It returns no rows while the source fits in memory. After an
/// overflow, it passes on both the held rows and all later ones.
pub(crate) struct Hold {
    builder: Arc<SourceRowsBuilder>,
    /// Batches that wait to form a piece, or after an overflow, to be passed on.
    recent: Vec<Batch>,
    recent_bytes: usize,
    finished: bool,
}

impl SourceRowsBuilder {
    pub fn new(matching: Arc<Matching>, context: &Context) -> Self {
        let held = Held {
            pieces: Vec::new(),
            rows: 0,
            row_bytes: 0,
            key_bytes: 0,
            memory: context.memory.reservation(),
            has_overflowed: false,
        };
        let Context { unbudgeted_bytes, batch_rows, .. } = *context;
        Self { matching, unbudgeted_bytes, batch_rows, held: held.into() }
    }

    /// Stores `batches`, which are consecutive in the source, as one piece. Returns whether all held rows still fit in
    /// memory. The piece is stored even if they do not.
    pub fn add(&self, batches: &[Batch]) -> Result<bool> {
        let keys = self.matching.source_keys();
        let of_keys = |batch: &Batch| Batch {
            columns: batch.columns[keys.start..=keys.end].into(),
            ..*batch
        };
        let Some(all_keys) = Batch::concat(&Vec::from_iter(batches.iter().map(of_keys)))? else {
            return Ok(true);
        };
        let first = |column: usize| batches[0].columns[column].as_primitive::<Int64Type>().value(0);
        let piece = HeldPiece {
            origin: [first(keys.end + 1), first(keys.end + 2)],
            rows: SourcePiece::of_rows(batches, self.matching.width)?,
            keys: all_keys.compacted()?,
        };
        let mut held = self.lock();
        held.rows += piece.rows.rows;
        held.row_bytes += piece.rows.memory_bytes();
        held.key_bytes += KeyFilter::bytes_for(&piece.keys);
        held.pieces.push(piece);
        let wanted = (held.row_bytes + held.key_bytes).saturating_sub(self.unbudgeted_bytes);
        Ok(held.rows <= KeyIndex::MAX_ROWS && held.memory.try_reach(wanted))
    }

    /// Returns the indexed rows and a filter of their keys, or `None` if they outgrew memory and were passed on.
    pub fn finish(&self) -> Result<Option<(SourceRows, KeyFilter)>> {
        let held = &mut *self.lock();
        if held.has_overflowed {
            return Ok(None);
        }
        // Restore the source's order, so that every task that receives the rows numbers them alike.
        held.pieces.sort_by_key(|piece| piece.origin);
        let (pieces, keys) = held.pieces.drain(..).map(|piece| (piece.rows, piece.keys)).unzip();
        let (mut rows, keys) = SourceRows::new(pieces, keys, &self.matching)?;
        rows.memory = Some(held.memory.split_off(held.row_bytes));
        let memory = held.memory.split_off(held.key_bytes);
        let filter = KeyFilter::of_index(rows.index.clone(), &keys, memory)?;
        Ok(Some((rows, filter)))
    }

    /// After an overflow, removes one held piece and returns its rows. Returns no batches once all pieces are gone.
    fn release_piece(&self) -> Result<Vec<Batch>> {
        let mut held = self.lock();
        let Some(HeldPiece { rows, keys, .. }) = held.pieces.pop() else { return Ok(Vec::new()) };
        // Each piece gives back an equal share, which the sort after this operator can then take.
        let (reserved, left) = (held.memory.bytes(), held.pieces.len());
        held.memory.shrink_to(reserved / (left + 1) * left);
        drop(held);
        let (numbers, pieces) =
            (Vec::from_iter(0..rows.rows as u32), SourcePieces::new(vec![rows]));
        let batch = |numbers: &[u32]| {
            let mut batch = pieces.gather(numbers, |_| true)?;
            batch.columns.extend(keys.slice(numbers[0] as usize, numbers.len()).columns);
            Ok(batch)
        };
        numbers.chunks(self.batch_rows).map(batch).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Hold {
    pub fn new(builder: Arc<SourceRowsBuilder>) -> Self {
        Self { builder, recent: Vec::new(), recent_bytes: 0, finished: false }
    }

    fn end_piece(&mut self) -> Result<()> {
        self.recent_bytes = 0;
        if self.builder.lock().has_overflowed || self.builder.add(&take(&mut self.recent))? {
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
        let (rows, piece_bytes) = (batch.rows, self.builder.lock().row_bytes / PIECE_SHARE);
        for part in batch.pieces(PART_BYTES) {
            self.recent_bytes += if part.rows < rows { PART_BYTES } else { part.memory_bytes() };
            self.recent.push(part);
            if self.recent_bytes >= piece_bytes.min(MAX_PIECE_BYTES) {
                self.end_piece()?;
            }
        }
        Ok(())
    }

    fn next_output(&mut self) -> Result<Step> {
        let idle = if self.finished { Step::Done } else { Step::Busy };
        if !self.builder.lock().has_overflowed {
            return Ok(idle);
        }
        if self.recent.is_empty() {
            self.recent = self.builder.release_piece()?;
        }
        Ok(self.recent.pop().map_or(idle, Step::Batch))
    }

    fn finish(&mut self) -> Result<()> {
        self.finished = true;
        self.end_piece()
    }
}
