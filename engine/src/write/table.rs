//! Sorts rows into partitions, and partitions into files of about the target size.
//!
//! An open file costs memory for each column, so a partition's rows first wait in batches. It gets
//! a file when enough have come, when memory is short, or at the end.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::compute::partition;

use super::{FileBuilder, Layout};
use crate::Result;
use crate::batch::Batch;
use crate::exec::{Context, Reservation};

const MAX_OPEN_FILES: usize = 16;
/// A partition gets a file when this much of it waits.
const OPENING_BYTES: usize = 1 << 20;
/// What one writer holds without asking the budget, and what it holds at most.
const FREE_BYTES: usize = 16 << 20;
const MAX_BYTES: usize = 64 << 20;
/// Without these, a wide table would get row groups as tiny as they are many, and huge footers.
const FREE_BYTES_PER_COLUMN: usize = 32 << 10;
const MAX_BYTES_PER_COLUMN: usize = 256 << 10;
/// Rows that all point to one long string are taken in pieces.
const PIECE_BYTES: usize = 4 << 20;

type Key = Vec<Option<String>>;

pub struct TableWriter {
    layout: Arc<Layout>,
    context: Arc<Context>,
    /// The one that was written to last comes last.
    open: Vec<(Key, FileBuilder)>,
    waiting: BTreeMap<Key, Waiting>,
    waiting_bytes: usize,
    memory: Reservation,
}

#[derive(Default)]
struct Waiting {
    batches: Vec<Batch>,
    bytes: usize,
}

impl TableWriter {
    pub fn new(layout: &Arc<Layout>, context: &Arc<Context>) -> Self {
        Self {
            layout: layout.clone(),
            context: context.clone(),
            open: Vec::new(),
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
            memory: context.memory.reservation(),
        }
    }

    pub fn write(&mut self, batch: Batch) -> Result<()> {
        for piece in batch.pieces(PIECE_BYTES) {
            for (key, rows) in self.by_partition(piece)? {
                self.add(key, rows)?;
            }
            self.limit_memory()?;
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        while let Some(key) = self.waiting.keys().next().cloned() {
            self.context.cancellation.check()?;
            self.open_waiting(key)?;
        }
        self.memory.release();
        self.open.drain(..).try_for_each(|(_, file)| file.finish())
    }

    fn by_partition(&self, mut batch: Batch) -> Result<Vec<(Key, Batch)>> {
        let values = batch.columns.split_off(self.layout.fields.len());
        let key = |row| self.layout.partition_values(&values, row);
        let runs = if values.is_empty() { Vec::new() } else { partition(&values)?.ranges() };
        if runs.len() <= 1 {
            return Ok(vec![(key(0)?, batch)]);
        }
        let mut rows = BTreeMap::<Key, Vec<u32>>::new();
        for run in runs {
            rows.entry(key(run.start)?).or_default().extend(run.start as u32..run.end as u32);
        }
        rows.into_iter().map(|(key, rows)| Ok((key, batch.take(&rows.into())?))).collect()
    }

    fn add(&mut self, key: Key, batch: Batch) -> Result<()> {
        if self.open.is_empty() && self.waiting.is_empty()
            || self.open.iter().any(|(open, _)| *open == key)
        {
            return self.encode(&key, &batch);
        }
        let batch = batch.compacted()?;
        let (bytes, waiting) = (batch.memory_bytes(), self.waiting.entry(key.clone()).or_default());
        waiting.batches.push(batch);
        waiting.bytes += bytes;
        self.waiting_bytes += bytes;
        if waiting.bytes >= OPENING_BYTES { self.open_waiting(key) } else { Ok(()) }
    }

    fn open_waiting(&mut self, key: Key) -> Result<()> {
        let waiting = self.waiting.remove(&key).unwrap_or_default();
        self.waiting_bytes -= waiting.bytes;
        waiting.batches.iter().try_for_each(|batch| self.encode(&key, batch))
    }

    fn encode(&mut self, key: &Key, batch: &Batch) -> Result<()> {
        let mut start = 0;
        while start < batch.rows {
            let mut file = match self.open.iter().position(|(open, _)| open == key) {
                Some(place) => self.open.remove(place).1,
                None => FileBuilder::create(&self.layout, key.clone(), None, &self.context)?,
            };
            let rows = (self.layout.max_rows - file.rows()).min((batch.rows - start) as u64);
            file.write(&batch.slice(start, rows as usize))?;
            start += rows as usize;
            if file.rows() == self.layout.max_rows || file.file_bytes() >= self.layout.target_bytes
            {
                file.finish()?;
            } else {
                self.open.push((key.clone(), file));
            }
        }
        if self.open.len() > MAX_OPEN_FILES { self.open.remove(0).1.finish() } else { Ok(()) }
    }

    /// Writes out whatever holds the most, until the rest fits.
    fn limit_memory(&mut self) -> Result<()> {
        loop {
            let encoded: usize = self.open.iter().map(|(_, file)| file.memory_bytes()).sum();
            let held = encoded + self.waiting_bytes;
            let most = MAX_BYTES.max(self.layout.fields.len() * MAX_BYTES_PER_COLUMN);
            let free = FREE_BYTES.max(self.layout.fields.len() * FREE_BYTES_PER_COLUMN);
            if held <= most && self.memory.try_reach(held.saturating_sub(free)) {
                return Ok(());
            }
            let longest = self.waiting.iter().max_by_key(|(_, waiting)| waiting.bytes);
            match (longest, self.open.iter_mut().max_by_key(|(_, file)| file.memory_bytes())) {
                (_, Some((_, file))) if encoded > self.waiting_bytes => file.end_group(None)?,
                (Some((key, _)), _) => self.open_waiting(key.clone())?,
                (None, _) => return Ok(()),
            }
        }
    }
}
