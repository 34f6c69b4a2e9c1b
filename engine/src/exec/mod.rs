//! Stages, the operators in them, and the task that drives one stage over one share of its input.

mod broadcast;
mod context;
mod exchange;
mod groups;
mod memory;
mod metrics;
mod operators;
mod outcome;
mod sort;
mod stage;
mod task;

pub use broadcast::{Broadcast, BroadcastPlan, Collector};
pub use context::{Cancellation, Context, SystemClock, WallClock};
pub use exchange::{ExchangePlan, Message, Routing, encode, messages, position_messages, received};
pub(crate) use groups::ByGroup;
pub use memory::{MemoryBudget, Reservation};
pub use metrics::{Counter, Metrics, OperatorMetrics};
pub(crate) use operators::{ByBatch, number_rows};
pub use outcome::{FileId, FileRows, Outcome, RowIndexes, Totals};
pub(crate) use sort::Sort;
pub use sort::{SortedRows, SortedRuns};
pub use stage::{Feed, Input, OperatorPlan, Stage};
pub use task::Task;

use crate::Result;
use crate::batch::Batch;

/// The outcome of a bounded piece of work.
#[derive(Debug)]
pub enum Step {
    /// Never empty.
    Batch(Batch),
    /// There is no batch yet; ask again.
    Busy,
    Done,
}

/// The start of a task's pipeline.
pub trait Source: Send {
    fn next(&mut self) -> Result<Step>;
}

/// A source whose function gives each batch, and then `None`.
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

    fn add_input(&mut self, batch: Batch) -> Result<()>;

    /// [`Step::Done`] may come before the input ends, which stops the work upstream.
    fn next_output(&mut self) -> Result<Step>;

    /// Says that the input has ended.
    fn finish(&mut self) -> Result<()>;
}
