//! Sorts rows by some of their columns. When memory is short, sorted runs wait in files.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::row::Rows;

use super::spill::{SpillReader, SpillWriter};
use super::{Context, Operator, Reservation, Step};
use crate::Result;
use crate::batch::{Batch, keys};

/// This many runs of one size are merged into a longer one, so that few are ever open at once.
const FAN_IN: usize = 32;
/// Rows that all point to one long string are taken in pieces.
const PIECE_BYTES: usize = 4 << 20;
/// Every batch of output draws on every held one, so those grow with their total, and stay few.
const GROWTH: usize = 16;
/// The operators after a sort copy a batch several times, and ask the budget for none of that.
const OUTPUT_SHARE: usize = 32;
const MAX_HELD_BATCH_BYTES: usize = 256 << 20;

/// The start of a row's key, and where the row is.
type Entry = (u128, u32, u32);

pub struct Sort {
    keys: Vec<usize>,
    context: Arc<Context>,
    /// The bytes and the rows that have been sorted.
    seen: (usize, usize),
    /// Fewer than usual when those rows are wide.
    batch_rows: usize,
    held: Vec<(Batch, Rows)>,
    /// The latest rows, until there are enough for one of `held`.
    recent: Vec<Batch>,
    recent_bytes: usize,
    held_bytes: usize,
    memory: Reservation,
    /// Each with the number of merges behind it.
    runs: Vec<(usize, SpillReader)>,
    output: Option<Output>,
}

enum Output {
    Held(Vec<Batch>, std::vec::IntoIter<Entry>),
    Merged(Merge),
}

impl Sort {
    pub fn new(keys: Vec<usize>, context: &Arc<Context>) -> Self {
        let memory = context.memory.reservation();
        Self {
            keys,
            context: context.clone(),
            seen: (0, 0),
            batch_rows: context.batch_rows,
            held: Vec::new(),
            recent: Vec::new(),
            recent_bytes: 0,
            held_bytes: 0,
            memory,
            runs: Vec::new(),
            output: None,
        }
    }

    fn hold_recent(&mut self) -> Result<()> {
        self.recent_bytes = 0;
        let Some(batch) = Batch::concat(&std::mem::take(&mut self.recent))? else { return Ok(()) };
        let (batch, keys) = (batch.with_own_strings()?, keys::encode(&batch.select(&self.keys))?);
        self.held_bytes += batch.memory_bytes() + keys.size() + batch.rows * size_of::<Entry>();
        self.held.push((batch, keys));
        Ok(())
    }

    fn sort_held(&mut self) -> Result<Output> {
        self.hold_recent()?;
        let (batches, keys): (Vec<_>, Vec<_>) = std::mem::take(&mut self.held).into_iter().unzip();
        let mut entries = Vec::with_capacity(batches.iter().map(|batch| batch.rows).sum());
        for (rows, batch) in keys.iter().zip(0..) {
            entries.extend(
                rows.iter().zip(0..).map(|(key, row)| (keys::prefix(key.data()), batch, row)),
            );
        }
        let key = |entry: &Entry| keys[entry.1 as usize].row(entry.2 as usize);
        // The stable sort is the one that gains from runs that are in order already.
        entries.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a).cmp(&key(b))));
        self.seen =
            (self.seen.0 + std::mem::take(&mut self.held_bytes), self.seen.1 + entries.len());
        let row_bytes = (self.seen.0 / self.seen.1.max(1)).max(1);
        let bytes = (self.context.memory.available() / OUTPUT_SHARE).max(2 * PIECE_BYTES);
        self.batch_rows = (bytes / row_bytes).clamp(1, self.context.batch_rows);
        Ok(Output::Held(batches, entries.into_iter()))
    }

    fn spill(&mut self) -> Result<()> {
        let (mut rows, mut level) = (self.sort_held()?, 0);
        loop {
            let mut run = SpillWriter::default();
            while let Some(batch) = rows.next(self.batch_rows)? {
                self.context.cancellation.check()?;
                run.write(&batch, &self.context)?;
            }
            self.runs.push((level, run.finish(&self.context)?));
            let first = self.runs.partition_point(|(merges, _)| *merges > level);
            if self.runs.len() - first < FAN_IN {
                return Ok(());
            }
            drop(rows);
            (rows, level) = (self.merge(first)?, level + 1);
        }
    }

    fn merge(&mut self, first_run: usize) -> Result<Output> {
        let mut merge = Merge {
            keys: self.keys.clone(),
            cursors: Vec::new(),
            heads: BinaryHeap::new(),
            batches: Vec::new(),
        };
        for (_, mut run) in self.runs.drain(first_run..) {
            let Some(batch) = run.read()? else { continue };
            let keys = keys::encode(&batch.select(&self.keys))?;
            merge.heads.push(Reverse((keys.row(0).data().into(), merge.cursors.len())));
            merge.cursors.push(Cursor { run, batch: merge.batches.len(), keys, row: 0 });
            merge.batches.push(batch);
        }
        Ok(Output::Merged(merge))
    }
}

impl Operator for Sort {
    fn needs_input(&self) -> bool {
        self.output.is_none()
    }

    fn add_input(&mut self, batch: Batch) -> Result<()> {
        for piece in batch.pieces(PIECE_BYTES) {
            let piece = piece.compacted()?;
            self.recent_bytes += piece.memory_bytes();
            self.recent.push(piece);
            if self.recent_bytes
                > (self.held_bytes / GROWTH).clamp(PIECE_BYTES, MAX_HELD_BATCH_BYTES)
            {
                self.hold_recent()?;
            }
            let bytes = self.held_bytes + 2 * self.recent_bytes;
            if !self.memory.try_reach(bytes.saturating_sub(self.context.unbudgeted_bytes)) {
                self.spill()?;
            }
        }
        Ok(())
    }

    fn next_output(&mut self) -> Result<Step> {
        let Some(output) = &mut self.output else { return Ok(Step::Busy) };
        Ok(output.next(self.batch_rows)?.map_or(Step::Done, Step::Batch))
    }

    fn finish(&mut self) -> Result<()> {
        self.output = Some(if self.runs.is_empty() {
            self.sort_held()?
        } else {
            self.spill()?;
            self.memory.release();
            self.merge(0)?
        });
        Ok(())
    }
}

impl Output {
    fn next(&mut self, rows: usize) -> Result<Option<Batch>> {
        match self {
            Self::Held(batches, entries) => {
                let places =
                    entries.take(rows).map(|(_, batch, row)| (batch as usize, row as usize));
                Batch::gather(batches, places.collect())
            }
            Self::Merged(merge) => merge.next(rows),
        }
    }
}

struct Merge {
    keys: Vec<usize>,
    cursors: Vec<Cursor>,
    /// The next key of each cursor that has one.
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    /// The cursors' batches, and those that they left during the present output.
    batches: Vec<Batch>,
}

struct Cursor {
    run: SpillReader,
    batch: usize,
    keys: Rows,
    row: usize,
}

impl Merge {
    fn next(&mut self, rows: usize) -> Result<Option<Batch>> {
        let mut places = Vec::with_capacity(rows);
        while places.len() < rows
            && self.batches.len() < self.cursors.len() + FAN_IN
            && let Some(Reverse((mut key, number))) = self.heads.pop()
        {
            let cursor = &mut self.cursors[number];
            places.push((cursor.batch, cursor.row));
            cursor.row += 1;
            if cursor.row == cursor.keys.num_rows() {
                let Some(batch) = cursor.run.read()? else { continue };
                (cursor.keys, cursor.batch, cursor.row) =
                    (keys::encode(&batch.select(&self.keys))?, self.batches.len(), 0);
                self.batches.push(batch);
            }
            cursor.keys.row(cursor.row).data().clone_into(&mut key);
            self.heads.push(Reverse((key, number)));
        }
        let output = Batch::gather(&self.batches, places);
        self.batches =
            self.cursors.iter().map(|cursor| self.batches[cursor.batch].clone()).collect();
        self.cursors.iter_mut().zip(0..).for_each(|(cursor, batch)| cursor.batch = batch);
        output
    }
}
