//! Sorts rows by some of their columns, on any number of threads and in bounded memory.
//!
//! Each sender sorts its rows into runs, a few megabytes at a time. When memory is short, runs are merged
//! into longer ones and spilled to files. Each receiver then merges one range of keys from all the runs. A
//! row is thus normally spilled at most once, and the files that the receivers write have disjoint keys.

mod merge;
mod order;
mod run;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::ArrayRef;

use super::{ByBatch, Context, FromFn, Operator, Reservation, Source, Step};
use crate::Result;
use crate::batch::{Batch, keys};
use merge::{KeyRange, RunMerge};
use run::SortedRun;

/// Once this many spilled runs have the same merge level, they are merged into one, so that few files are open.
const FAN_IN: usize = 32;
/// Input batches are cut into pieces of about this size, since rows that share one long string grow when
/// copied. It is also the size of the first runs.
const PIECE_BYTES: usize = 4 << 20;
/// A new run grows to one part in this many of the memory in use, because a merge slows as its runs multiply.
const GROWTH: usize = 16;
/// A run's columns are concatenated, and at this size even a list of booleans keeps its offsets within 32 bits.
const MAX_RUN_BYTES: usize = 128 << 20;
/// An output batch is sized to one part in this many of a sender's share of the free budget. The operators
/// after a sort copy a batch several times, and reserve none of that memory.
const OUTPUT_SHARE: usize = 32;

/// A sort that tasks share: senders add rows, and receivers then read them in key order. With a single
/// sender, rows with equal keys keep their order.
pub struct SortedRuns {
    keys: Vec<usize>,
    /// How many senders may run at once.
    senders: usize,
    context: Arc<Context>,
    state: Mutex<SortState>,
}

struct SortState {
    /// The spilled runs, oldest first, each with its merge level: the number of times that it was merged again.
    spilled: Vec<(usize, SortedRun)>,
    /// The later runs, which are in memory.
    held: Vec<SortedRun>,
    /// The memory of the held runs, of the runs that are being spilled, and of the rows that are in no run yet.
    bytes_in_use: usize,
    memory: Reservation,
    sent_rows: usize,
    sent_bytes: usize,
}

/// The sorted runs once every sender has finished, ready to be merged by receivers.
pub struct SortedRows {
    keys: Vec<usize>,
    runs: Vec<SortedRun>,
    batch_rows: usize,
    memory: Arc<Reservation>,
}

/// The operator through which one task adds rows to [`SortedRuns`]. It returns no rows.
pub struct Sender {
    runs: Arc<SortedRuns>,
    /// The latest rows, until there are enough for a run.
    recent: Vec<Batch>,
    recent_bytes: usize,
}

impl SortedRuns {
    /// Starts an ascending sort by the columns `keys`. `senders` is the number of tasks that may add rows at once.
    pub fn new(keys: Vec<usize>, senders: usize, context: &Arc<Context>) -> Arc<Self> {
        let state = SortState {
            spilled: Vec::new(),
            held: Vec::new(),
            bytes_in_use: 0,
            memory: context.memory.reservation(),
            sent_rows: 0,
            sent_bytes: 0,
        };
        Arc::new(Self { keys, senders, context: context.clone(), state: state.into() })
    }

    pub fn sender(self: &Arc<Self>) -> Sender {
        Sender { runs: self.clone(), recent: Vec::new(), recent_bytes: 0 }
    }

    /// The number of rows that senders have added so far.
    pub fn rows(&self) -> u64 {
        self.lock().sent_rows as u64
    }

    /// Takes the runs, and their memory reservation, for reading. Call it once, after every sender has finished.
    pub fn finish(&self) -> Arc<SortedRows> {
        let mut state = self.lock();
        let mut runs: Vec<_> = state.spilled.drain(..).map(|(_, run)| run).collect();
        runs.append(&mut state.held);
        let in_use = state.bytes_in_use;
        state.memory.shrink_to(in_use);
        let (memory, keys) = (state.memory.split_off(in_use).into(), self.keys.clone());
        Arc::new(SortedRows { keys, runs, batch_rows: self.batch_rows(&state), memory })
    }

    fn lock(&self) -> MutexGuard<'_, SortState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The number of rows in an output batch, which is lower than usual when rows are wide.
    fn batch_rows(&self, state: &SortState) -> usize {
        let row_bytes = (state.sent_bytes / state.sent_rows.max(1)).max(1);
        let bytes =
            (self.context.memory.available() / OUTPUT_SHARE / self.senders).max(2 * PIECE_BYTES);
        (bytes / row_bytes).clamp(1, self.context.batch_rows)
    }

    /// Spills one sender's share of the held runs to a file. The rest are left for other senders to spill in
    /// parallel.
    fn spill(&self) -> Result<()> {
        let mut state = self.lock();
        let (share, mut bytes) = (state.bytes_in_use / self.senders, 0);
        let is_wanted = |run: &&SortedRun| {
            bytes += run.held_bytes;
            bytes - run.held_bytes < share
        };
        let count = state.held.iter().take_while(is_wanted).count();
        let (mut runs, mut level) = (Vec::from_iter(state.held.drain(..count)), 0);
        while !runs.is_empty() {
            let (batch_rows, row_bytes) =
                (self.batch_rows(&state), state.sent_bytes / state.sent_rows.max(1));
            drop(state);
            let mut merge = RunMerge::new(&runs, &self.keys, KeyRange::default());
            let run =
                SortedRun::spill(|| merge.next(batch_rows), &self.keys, row_bytes, &self.context)?;
            let freed: usize = runs.drain(..).map(|run| run.held_bytes).sum();
            drop(merge);

            state = self.lock();
            state.bytes_in_use -= freed;
            let end = state.spilled.partition_point(|(merges, _)| *merges >= level);
            state.spilled.insert(end, (level, run));
            let start = state.spilled.partition_point(|(merges, _)| *merges > level);
            if end + 1 - start >= FAN_IN {
                runs.extend(state.spilled.drain(start..=end).map(|(_, run)| run));
                level += 1;
            }
        }
        Ok(())
    }
}

impl SortedRows {
    /// Returns at most `count` sources in key order. Each reads its own range of keys, with about as many
    /// rows as the others.
    pub fn receivers(&self, count: usize) -> Vec<Box<dyn Source>> {
        KeyRange::evenly(&self.runs, count).into_iter().map(|range| self.range(range)).collect()
    }

    /// Like `receivers`, for a sort whose last column is a BIGINT that only orders the rows within a key.
    /// Rows that differ only in that column go to the same source.
    pub fn receivers_of_ordered_keys(&self, count: usize) -> Vec<Box<dyn Source>> {
        let ranges = KeyRange::evenly(&self.runs, count).into_iter();
        ranges.map(|range| self.range(range.without_last_bigint())).collect()
    }

    /// Returns the rows in order, from the first whose leading sort columns are greater than or equal to `values`.
    pub(crate) fn starting_at(&self, values: &[ArrayRef]) -> Result<Box<dyn Source>> {
        Ok(self.range(KeyRange::starting_at(keys::encode(values)?.row(0).data())))
    }

    /// The source holds only its own pieces. Once `self` is dropped, each is therefore freed as it is read, and the
    /// allocator can reuse its memory for the operators after the sort.
    fn range(&self, range: KeyRange) -> Box<dyn Source> {
        let mut merge = RunMerge::new(&self.runs, &self.keys, range);
        let (batch_rows, memory) = (self.batch_rows, self.memory.clone());
        Box::new(FromFn(move || {
            // Capturing the reservation keeps it until the last source is dropped.
            let _reserved = &memory;
            merge.next(batch_rows)
        }))
    }
}

impl std::fmt::Debug for SortedRows {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} sorted runs", self.runs.len())
    }
}

impl Sender {
    fn end_run(&mut self) -> Result<()> {
        let run =
            SortedRun::sort(std::mem::take(&mut self.recent), &self.runs.keys, &self.runs.context)?;
        let mut state = self.runs.lock();
        state.bytes_in_use -= 2 * std::mem::take(&mut self.recent_bytes);
        state.bytes_in_use += run.as_ref().map_or(0, |run| run.held_bytes);
        state.held.extend(run);
        Ok(())
    }
}

impl ByBatch for Sender {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        for piece in batch.pieces(PIECE_BYTES) {
            let piece = piece.compacted()?;
            let (bytes, runs) = (piece.memory_bytes(), &self.runs);
            let mut state = runs.lock();
            (state.sent_rows, state.sent_bytes) =
                (state.sent_rows + piece.rows, state.sent_bytes + bytes);
            // Sorting copies the rows.
            state.bytes_in_use += 2 * bytes;
            let in_use = state.bytes_in_use;
            // Reserve 50% extra for the receivers' operators.
            let wanted =
                in_use.saturating_sub(runs.context.unbudgeted_bytes * runs.senders) / 2 * 3;
            let fits = state.memory.try_reach(wanted);
            drop(state);

            self.recent.push(piece);
            self.recent_bytes += bytes;
            if !fits || self.recent_bytes > (in_use / GROWTH).clamp(PIECE_BYTES, MAX_RUN_BYTES) {
                self.end_run()?;
            }
            if !fits {
                self.runs.spill()?;
            }
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<Option<Batch>> {
        self.end_run().map(|()| None)
    }
}

/// The sort within one task: one sender, and then one receiver.
pub enum Sort {
    Sending(Sender),
    Receiving(Option<Box<dyn Source>>),
}

impl Sort {
    pub fn new(keys: Vec<usize>, context: &Arc<Context>) -> Self {
        Self::Sending(SortedRuns::new(keys, 1, context).sender())
    }
}

impl Operator for Sort {
    fn needs_input(&self) -> bool {
        matches!(self, Self::Sending(_))
    }

    fn add_input(&mut self, batch: Batch) -> Result<()> {
        if let Self::Sending(sender) = self {
            sender.apply(batch)?;
        }
        Ok(())
    }

    fn next_output(&mut self) -> Result<Step> {
        match self {
            Self::Sending(_) => Ok(Step::Busy),
            Self::Receiving(rows) => rows.as_mut().map_or(Ok(Step::Done), |rows| rows.next()),
        }
    }

    fn finish(&mut self) -> Result<()> {
        if let Self::Sending(sender) = self {
            sender.finish()?;
            *self = Self::Receiving(sender.runs.finish().receivers(1).pop());
        }
        Ok(())
    }
}
