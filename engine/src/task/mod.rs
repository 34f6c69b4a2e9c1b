//! Drives one pipeline on the caller's thread.

mod broadcast;
mod stage;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use broadcast::{Broadcast, BroadcastPlan, Collector};
pub use stage::{Feed, Input, OperatorPlan, Stage};

use crate::batch::Batch;
use crate::edit::Editor;
use crate::exec::{Context, Operator, OperatorMetrics, Outcome, Source, Step};
use crate::scan::Scan;
use crate::{Error, Result, catch_panic};

/// Runs one stage over one share of its input, on the caller's thread. Call `step` until it returns `Done`.
pub struct Task {
    /// The source is dropped as soon as no more rows are needed from it, which abandons its reads.
    source: Option<Box<dyn Source>>,
    operators: Vec<Box<dyn Operator>>,
    /// The metrics of the source, then those of each operator.
    metrics: Vec<OperatorMetrics>,
    /// The number of leading producers, the source and then the operators, whose output has ended or is not needed.
    ended: usize,
    failed: bool,
    context: Arc<Context>,
}

impl Task {
    /// Builds the stage's source and operators. Fails if `feed` is the wrong kind for the stage's input.
    pub fn new(stage: &Stage, feed: Feed, context: Arc<Context>) -> Result<Self> {
        let context = Arc::new(context.for_task());
        let (source, name): (Box<dyn Source>, _) = match (&stage.input, feed) {
            (Input::Splits(plan), Feed::Splits(splits)) => {
                (Box::new(Scan::new(plan.clone(), splits, context.clone())), "scan")
            }
            (Input::Files(plan), Feed::Splits(splits)) => {
                (Box::new(Editor::new(plan.clone(), splits, context.clone())), "edit")
            }
            (Input::Rows | Input::Splits(_), Feed::Rows(rows)) => (rows, "receive"),
            _ => {
                return Err(Error::Internal(format!(
                    "stage {} was fed the wrong kind of input",
                    stage.name
                )));
            }
        };
        let names =
            std::iter::once(name).chain(stage.operators.iter().map(|operator| operator.name()));
        let metrics = |operator| OperatorMetrics {
            stage: stage.name,
            operator,
            rows: 0,
            time: Duration::ZERO,
        };
        Ok(Self {
            source: Some(source),
            operators: stage.operators.iter().map(|operator| operator.start(&context)).collect(),
            metrics: names.map(metrics).collect(),
            ended: 0,
            failed: false,
            context,
        })
    }

    /// Does a bounded amount of work. After an error, every later call fails too.
    pub fn step(&mut self) -> Result<Step> {
        if self.failed {
            return Err(Error::Internal("a task was used after it failed".into()));
        }
        self.context.cancellation.check()?;
        let step =
            catch_panic(|| self.advance()).unwrap_or_else(|panic| Err(Error::Internal(panic)));
        if step.is_err() {
            (self.failed, self.source) = (true, None);
        }
        step
    }

    /// Steps until the task has a batch. Returns `None` once the task is done.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        loop {
            match self.step()? {
                Step::Batch(batch) => return Ok(Some(batch)),
                Step::Busy => {}
                Step::Done => return Ok(None),
            }
        }
    }

    /// Runs the task to its end, discards any rows, and returns its outcome.
    pub fn complete(mut self) -> Result<Outcome> {
        while self.next_batch()?.is_some() {}
        Ok(self.into_outcome())
    }

    /// Returns the task's outcome, which is complete only if the task has run to its end.
    pub fn into_outcome(mut self) -> Outcome {
        self.operators.clear();
        self.context.report(std::mem::take)
    }

    /// Moves one batch to the next operator, or out of the task. The last producer that has a batch goes
    /// first, so that nothing is read while a batch waits. Producer 0 is the source, and producer `n` feeds
    /// operator `n`.
    fn advance(&mut self) -> Result<Step> {
        for index in (self.ended..=self.operators.len()).rev() {
            if self.operators.get(index).is_some_and(|consumer| !consumer.needs_input()) {
                break;
            }
            let step = self.produce(index)?;
            if matches!(step, Step::Done) {
                (self.ended, self.source) = (index + 1, None);
            }
            let started = Instant::now();
            match (step, self.operators.get_mut(index)) {
                (Step::Busy, _) => continue,
                (step, None) => return Ok(step),
                (Step::Batch(batch), Some(consumer)) => consumer.add_input(batch)?,
                (Step::Done, Some(consumer)) => consumer.finish()?,
            }
            self.metrics[index + 1].time += started.elapsed();
            break;
        }
        Ok(if self.ended > self.operators.len() { Step::Done } else { Step::Busy })
    }

    fn produce(&mut self, index: usize) -> Result<Step> {
        let started = Instant::now();
        let step = match (index.checked_sub(1), &mut self.source) {
            (Some(operator), _) => self.operators[operator].next_output()?,
            (None, Some(source)) => source.next()?,
            (None, None) => Step::Done,
        };
        self.metrics[index].time += started.elapsed();
        if let Step::Batch(batch) = &step {
            self.metrics[index].rows += batch.rows as u64;
        }
        Ok(step)
    }
}

impl Source for Task {
    fn next(&mut self) -> Result<Step> {
        self.step()
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.metrics.iter().for_each(|work| self.context.metrics.add_operator(work));
    }
}
