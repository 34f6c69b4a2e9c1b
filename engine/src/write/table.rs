//! Sorts rows into partitions, and partitions into files of about the target size.
//!
//! An open file costs memory for each column, so only a few partitions are written as their rows
//! come. The rows of all others go through a sort that can spill, and are written at the end, one
//! partition after another. So a task makes at most two runs of files for a partition, in any memory.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int32Array, UInt32Array};
use arrow::datatypes::Int32Type;

use super::partitions::{Group, Partitions};
use super::{FileBuilder, Layout};
use crate::Result;
use crate::batch::Batch;
use crate::exec::{Context, Operator, Reservation, Sort, Step};

const MAX_OPEN_FILES: usize = 16;
const MAX_OPEN_COLUMNS: usize = 1024;
/// An open file gives way to a new partition once this many batches have brought it no row.
const IDLE_BATCHES: u64 = 4;
/// The memory that one writer may use without a reservation from the budget, and the most that it may use.
const FREE_BYTES: usize = 16 << 20;
const MAX_BYTES: usize = 64 << 20;
/// The two limits above grow to this much for each column. A wide table would otherwise get many tiny
/// row groups, and huge footers.
const FREE_BYTES_PER_COLUMN: usize = 32 << 10;
const MAX_BYTES_PER_COLUMN: usize = 256 << 10;
/// When batches mix partitions, their rows are buffered up to this many batches or bytes. Each partition then encodes
/// more rows at a time, while its dictionaries are in the processor's cache.
const MAX_WAITING_BATCHES: usize = 16;
const MAX_WAITING_BYTES: usize = 12 << 20;
/// A batch is cut into pieces with at most this many string bytes, since many rows may share one long string.
const PIECE_BYTES: usize = 4 << 20;

/// Writes rows of any partitions into new files. It keeps only a few files open, and sorts the other partitions' rows.
pub struct TableWriter {
    layout: Arc<Layout>,
    context: Arc<Context>,
    partitions: Partitions,
    open: Vec<Open>,
    /// The other partitions' rows, each with its partition's number as the last column.
    overflow: Option<Sort>,
    batches: u64,
    /// The number of input batches that the buffered rows came from, and their size in bytes.
    waiting: (usize, usize),
    memory: Reservation,
}

/// A partition whose rows are written as they come.
struct Open {
    partition: u32,
    /// `None` between the end of one file and the next row.
    file: Option<FileBuilder>,
    last_batch: u64,
    waiting: Vec<Batch>,
}

impl Open {
    fn new(partition: u32, last_batch: u64) -> Self {
        Self { partition, file: None, last_batch, waiting: Vec::new() }
    }
}

impl TableWriter {
    pub fn new(layout: &Arc<Layout>, context: &Arc<Context>) -> Self {
        Self {
            layout: layout.clone(),
            context: context.clone(),
            partitions: Partitions::default(),
            open: Vec::new(),
            overflow: None,
            batches: 0,
            waiting: (0, 0),
            memory: context.memory.reservation(),
        }
    }

    /// Writes a batch that has the columns that [`Layout`] describes. Rows may stay buffered until
    /// [`finish`](Self::finish).
    pub fn write(&mut self, batch: Batch) -> Result<()> {
        for mut piece in batch.pieces(PIECE_BYTES).filter(|piece| piece.rows > 0) {
            self.batches += 1;
            let separators = piece.columns.split_off(self.layout.fields.len());
            let mut others = Vec::new();
            for group in self.partitions.group(&separators, &self.layout)? {
                match (self.index_for(&group)?, &group.rows) {
                    (Some(index), rows) => {
                        let rows =
                            rows.as_ref().map_or(Ok(piece.clone()), |rows| piece.take(rows))?;
                        self.open[index].waiting.push(rows);
                        self.open[index].last_batch = self.batches;
                    }
                    (None, _) => others.push(group),
                }
            }
            self.defer(&piece, &others)?;
            self.waiting = (self.waiting.0 + 1, self.waiting.1 + piece.memory_bytes());
            let is_shared = self.open.iter().filter(|open| !open.waiting.is_empty()).count() > 1;
            if !is_shared
                || self.waiting.0 >= MAX_WAITING_BATCHES
                || self.waiting.1 >= MAX_WAITING_BYTES
            {
                self.encode_waiting()?;
            }
        }
        Ok(())
    }

    /// Writes all buffered and deferred rows, and finishes every open file.
    pub fn finish(&mut self) -> Result<()> {
        self.encode_waiting()?;
        self.close_all()?;
        let Some(mut sort) = self.overflow.take() else { return Ok(()) };
        sort.finish()?;
        loop {
            let mut batch = match sort.next_output()? {
                Step::Batch(batch) => batch,
                Step::Busy => continue,
                Step::Done => break,
            };
            let numbers = batch.columns.split_off(self.layout.fields.len());
            let mut start = 0;
            for run in numbers[0].as_primitive::<Int32Type>().values().chunk_by(|a, b| a == b) {
                self.context.cancellation.check()?;
                let partition = run[0] as u32;
                if self.open.first().is_none_or(|open| open.partition != partition) {
                    self.close_all()?;
                    self.open.push(Open::new(partition, 0));
                }
                self.encode(0, &batch.slice(start, run.len()))?;
                start += run.len();
            }
            self.limit_memory()?;
        }
        self.close_all()
    }

    fn close_all(&mut self) -> Result<()> {
        self.open.drain(..).filter_map(|open| open.file).try_for_each(FileBuilder::finish)?;
        self.memory.release();
        Ok(())
    }

    /// Returns the index in `open` of the group's partition, or `None` if its rows must be deferred. A partition can be
    /// opened only when its first rows arrive.
    fn index_for(&mut self, group: &Group) -> Result<Option<usize>> {
        if !group.is_new {
            return Ok(self.open.iter().position(|open| open.partition == group.partition));
        }
        let room = (MAX_OPEN_COLUMNS / self.layout.fields.len().max(1)).clamp(1, MAX_OPEN_FILES);
        if self.open.len() == room {
            let is_idle = |open: &Open| open.last_batch + IDLE_BATCHES <= self.batches;
            let Some(idle) = self.open.iter().position(is_idle) else { return Ok(None) };
            self.encode_waiting()?;
            self.open.swap_remove(idle).file.map(FileBuilder::finish).transpose()?;
        }
        self.open.push(Open::new(group.partition, self.batches));
        Ok(Some(self.open.len() - 1))
    }

    /// Sends the rows of `groups` to the overflow sort, to be written at the end.
    fn defer(&mut self, batch: &Batch, groups: &[Group]) -> Result<()> {
        let (mut rows, mut numbers) = (Vec::new(), Vec::new());
        for group in groups {
            match &group.rows {
                Some(own) => rows.extend(own.values()),
                None => rows.extend(0..batch.rows as u32),
            }
            numbers.resize(rows.len(), group.partition as i32);
        }
        if rows.is_empty() {
            return Ok(());
        }
        let mut deferred = batch.take(&UInt32Array::from(rows))?;
        deferred.columns.push(Arc::new(Int32Array::from(numbers)) as Arc<dyn Array>);
        let sort = || Sort::new(vec![batch.columns.len()], &self.context);
        self.overflow.get_or_insert_with(sort).add_input(deferred)
    }

    fn encode_waiting(&mut self) -> Result<()> {
        self.waiting = (0, 0);
        for index in 0..self.open.len() {
            std::mem::take(&mut self.open[index].waiting)
                .iter()
                .try_for_each(|rows| self.encode(index, rows))?;
        }
        self.limit_memory()
    }

    fn encode(&mut self, index: usize, batch: &Batch) -> Result<()> {
        let (open, layout, mut start) = (&mut self.open[index], &self.layout, 0);
        while start < batch.rows {
            let mut file = match open.file.take() {
                Some(file) => file,
                None => {
                    let values = self.partitions.values(open.partition);
                    FileBuilder::create(layout, values, None, &self.context)?
                }
            };
            let rows = (layout.max_rows - file.rows()).min((batch.rows - start) as u64);
            file.write(&batch.slice(start, rows as usize))?;
            start += rows as usize;
            if file.rows() == layout.max_rows || file.file_bytes() >= layout.target_bytes {
                file.finish()?;
            } else {
                open.file = Some(file);
            }
        }
        Ok(())
    }

    /// Ends row groups, the largest first, until the remaining ones fit in memory.
    fn limit_memory(&mut self) -> Result<()> {
        let most = MAX_BYTES.max(self.layout.fields.len() * MAX_BYTES_PER_COLUMN);
        let free = FREE_BYTES.max(self.layout.fields.len() * FREE_BYTES_PER_COLUMN);
        let mut files: Vec<_> =
            self.open.iter_mut().filter_map(|open| open.file.as_mut()).collect();
        files.sort_by_cached_key(|file| file.memory_bytes());
        loop {
            let held: usize = files.iter().map(|file| file.memory_bytes()).sum();
            if held <= most && self.memory.try_reach(held.saturating_sub(free)) {
                return Ok(());
            }
            files.pop().map(|largest| largest.end_group(None)).transpose()?;
        }
    }
}
