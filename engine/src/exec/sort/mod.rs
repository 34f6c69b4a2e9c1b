//! Sorts rows by some of their columns, on any number of threads and in bounded memory.
//!
//! Each sender sorts its rows a few megabytes at a time, into runs. When memory is short, runs are
//! merged into longer ones that wait in files. Each receiver then merges one range of keys from all the
//! runs. So a row is spilled once, and the files that the receivers write have disjoint keys.

mod merge;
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

/// This many spilled runs of one size are merged into a longer one, so that few files are ever open.
const FAN_IN: usize = 32;
/// Rows that all point to one long string are taken in pieces. It is also the size of the first runs.
const PIECE_BYTES: usize = 4 << 20;
/// A merge slows with the number of its runs, so a new run has this fraction of the rows that are held.
const GROWTH: usize = 16;
const MAX_RUN_BYTES: usize = 256 << 20;
/// The operators after a sort copy a batch several times, and ask the budget for none of that.
const OUTPUT_SHARE: usize = 32;

/// The rows that senders have given, for receivers to take in key order. The order of one sender's
/// rows with equal keys is kept.
pub struct SortedRuns {
    keys: Vec<usize>,
    /// How many senders may run at once.
    senders: usize,
    context: Arc<Context>,
    state: Mutex<SortState>,
}

struct SortState {
    /// Oldest first, each with the number of merges behind it.
    spilled: Vec<(usize, SortedRun)>,
    /// The later runs, which are in memory.
    held: Vec<SortedRun>,
    /// The memory of those, of the runs that are being spilled, and of the rows that are in no run yet.
    bytes_in_use: usize,
    memory: Reservation,
    sent_rows: usize,
    sent_bytes: usize,
}

/// The runs of senders that have all finished.
pub struct SortedRows {
    keys: Vec<usize>,
    runs: Vec<SortedRun>,
    batch_rows: usize,
    _memory: Reservation,
}

/// One task's way into [`SortedRuns`]. It gives no rows.
pub struct Sender {
    runs: Arc<SortedRuns>,
    /// The latest rows, until there are enough for a run.
    recent: Vec<Batch>,
    recent_bytes: usize,
}

impl SortedRuns {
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

    pub fn rows(&self) -> u64 {
        self.lock().sent_rows as u64
    }

    /// Call it once, when every sender has finished.
    pub fn finish(&self) -> Arc<SortedRows> {
        let mut state = self.lock();
        let mut runs: Vec<_> = state.spilled.drain(..).map(|(_, run)| run).collect();
        runs.append(&mut state.held);
        let in_use = state.bytes_in_use;
        state.memory.shrink_to(in_use);
        let (memory, keys) = (state.memory.split_off(in_use), self.keys.clone());
        Arc::new(SortedRows { keys, runs, batch_rows: self.batch_rows(&state), _memory: memory })
    }

    fn lock(&self) -> MutexGuard<'_, SortState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fewer than usual when the rows are wide.
    fn batch_rows(&self, state: &SortState) -> usize {
        let row_bytes = (state.sent_bytes / state.sent_rows.max(1)).max(1);
        let bytes =
            (self.context.memory.available() / OUTPUT_SHARE / self.senders).max(2 * PIECE_BYTES);
        (bytes / row_bytes).clamp(1, self.context.batch_rows)
    }

    /// Writes one sender's share of the held runs to a file, so that other senders have some to spill too.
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
    /// At most `count` sources, each of one range of keys, with about as many rows as the others.
    pub fn receivers(self: &Arc<Self>, count: usize) -> Vec<Box<dyn Source>> {
        KeyRange::evenly(&self.runs, count).into_iter().map(|range| self.range(range)).collect()
    }

    /// The same, where the last column of the sort is a BIGINT that only orders the rows of a key.
    pub fn receivers_of_ordered_keys(self: &Arc<Self>, count: usize) -> Vec<Box<dyn Source>> {
        let ranges = KeyRange::evenly(&self.runs, count).into_iter();
        ranges.map(|range| self.range(range.without_last_bigint())).collect()
    }

    /// The rows from the first whose leading columns have these values, or greater ones.
    pub(crate) fn starting_at(self: &Arc<Self>, values: &[ArrayRef]) -> Result<Box<dyn Source>> {
        Ok(self.range(KeyRange::starting_at(keys::encode(values)?.row(0).data())))
    }

    fn range(self: &Arc<Self>, range: KeyRange) -> Box<dyn Source> {
        let (mut merge, rows) = (RunMerge::new(&self.runs, &self.keys, range), self.clone());
        Box::new(FromFn(move || merge.next(rows.batch_rows)))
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
            // Half as much again is kept for the receivers' operators.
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
