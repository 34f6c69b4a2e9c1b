//! What every operator builds on: the `Source` and `Operator` traits, a task's context, memory and outcome, and the
//! generic operators. [`crate::task`] assembles operators into stages.

mod context;
mod exchange;
mod groups;
mod memory;
mod metrics;
pub(crate) mod operators;
mod outcome;
mod sort;

pub use context::{Cancellation, Context, SystemClock, WallClock};
pub(crate) use exchange::Exchange;
pub use exchange::{ExchangePlan, Message, Routing, encode, messages, position_messages, received};
pub(crate) use groups::{ByGroup, Grouped};
pub use memory::{MemoryBudget, Reservation};
pub use metrics::{Counter, Metrics, OperatorMetrics};
pub(crate) use operators::{ByBatch, number_rows};
pub use outcome::{
    ColumnStatistics, EventCounts, FileId, FileKind, FileRows, KeyMatches, Merged, Outcome,
    Overlaps, RowIndexes, Survey, Totals, TouchedFile, WrittenFile,
};
pub(crate) use sort::Sort;
pub use sort::{SortedRows, SortedRuns};

use crate::Result;
use crate::batch::Batch;

/// The result of one bounded piece of work by a source, an operator or a task.
#[derive(Debug)]
pub enum Step {
    /// A batch of output, which is never empty.
    Batch(Batch),
    /// There is no batch yet; ask again.
    Busy,
    Done,
}

/// The start of a task's pipeline.
pub trait Source: Send {
    /// Does a bounded amount of work towards the next batch.
    fn next(&mut self) -> Result<Step>;
}

/// A source that calls a function for each batch, until it returns `None`. Empty batches are skipped.
pub struct FromFn<F>(pub F);

impl<F: FnMut() -> Result<Option<Batch>> + Send> Source for FromFn<F> {
    fn next(&mut self) -> Result<Step> {
        Ok(self.0()?.map_or(Step::Done, |batch| {
            if batch.rows > 0 { Step::Batch(batch) } else { Step::Busy }
        }))
    }
}

/// A step of a pipeline. It holds only its own state: the task moves the batches, checks for
/// cancellation and takes the timings. Each call does a bounded amount of work.
pub trait Operator: Send {
    /// Whether [`add_input`](Self::add_input) or [`finish`](Self::finish) may be called now.
    fn needs_input(&self) -> bool;

    /// Takes the next input batch.
    fn add_input(&mut self, batch: Batch) -> Result<()>;

    /// Returns the next output batch, if one is ready. An operator may return [`Step::Done`] before its input
    /// ends, which stops the work upstream.
    fn next_output(&mut self) -> Result<Step>;

    /// Tells the operator that its input has ended. The task keeps asking for output until it gets [`Step::Done`].
    fn finish(&mut self) -> Result<()>;
}
