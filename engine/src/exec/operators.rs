//! The small operators that every command uses.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::Int64Type;

use super::{Context, Operator, Step};
use crate::batch::Batch;
use crate::expr::Expr;
use crate::skew::{CountPlan, KeyCounts};
use crate::{Error, Result};

/// A simple operator that returns at most one batch for each input batch, and at most one more at the end.
/// [`Streaming`] adapts it to [`Operator`].
pub trait ByBatch: Send {
    /// Processes one input batch, and returns its output, if any.
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>>;

    fn finish(&mut self) -> Result<Option<Batch>> {
        Ok(None)
    }

    /// Whether the operator needs no more input, as when a limit is reached.
    fn is_satisfied(&self) -> bool {
        false
    }
}

/// Adapts a [`ByBatch`] to [`Operator`], by holding each output batch until the task takes it.
pub struct Streaming<W> {
    work: W,
    ready: Option<Batch>,
    finished: bool,
}

impl<W: ByBatch + 'static> Streaming<W> {
    pub fn start(work: W) -> Box<dyn Operator> {
        Box::new(Self { work, ready: None, finished: false })
    }

    fn is_closed(&self) -> bool {
        self.finished || self.work.is_satisfied()
    }
}

impl<W: ByBatch + 'static> Operator for Streaming<W> {
    fn needs_input(&self) -> bool {
        self.ready.is_none() && !self.is_closed()
    }

    fn add_input(&mut self, batch: Batch) -> Result<()> {
        self.ready = self.work.apply(batch)?.filter(|batch| batch.rows > 0);
        Ok(())
    }

    fn next_output(&mut self) -> Result<Step> {
        Ok(self
            .ready
            .take()
            .map_or(if self.is_closed() { Step::Done } else { Step::Busy }, Step::Batch))
    }

    fn finish(&mut self) -> Result<()> {
        (self.ready, self.finished) = (self.work.finish()?, true);
        Ok(())
    }
}

/// Replaces a batch's columns with the values of these expressions.
pub struct Project(pub Arc<[Expr]>);

impl ByBatch for Project {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let columns = self.0.iter().map(|expression| expression.evaluate(&batch));
        Ok(Some(Batch { columns: columns.collect::<Result<_>>()?, rows: batch.rows }))
    }
}

/// Keeps the rows for which the condition is true.
pub struct Filter(pub Expr);

impl ByBatch for Filter {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        batch.filter(&self.0.matches(&batch)?.into()).map(Some)
    }
}

/// Fails if one of the leading columns has a NULL. It holds the error message for each of those columns.
pub struct RequireValues(pub Arc<[String]>);

impl ByBatch for RequireValues {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        match self.0.iter().zip(&batch.columns).find(|(_, column)| column.logical_null_count() > 0)
        {
            Some((message, _)) => Err(Error::Invalid(message.clone())),
            None => Ok(Some(batch)),
        }
    }
}

/// Appends a column of unique row numbers, with [`number_rows`].
pub struct NumberRows(pub Arc<Context>);

impl ByBatch for NumberRows {
    fn apply(&mut self, mut batch: Batch) -> Result<Option<Batch>> {
        number_rows(&mut batch, &self.0);
        Ok(Some(batch))
    }
}

/// Appends a BIGINT column of row numbers that are unique across the request's tasks.
pub fn number_rows(batch: &mut Batch, context: &Context) {
    let (rows, step) = (batch.rows as i64, context.row_number_step);
    let first = context.row_number.fetch_add(rows * step, Ordering::Relaxed);
    let end = first + (rows - 1) * step + 1;
    context.report(|outcome| outcome.totals.row_numbers = outcome.totals.row_numbers.max(end));
    batch.columns.push(Arc::new(Int64Array::from_iter_values((first..end).step_by(step as usize))));
}

/// Adds the rows that pass to the `source_rows` of the task's totals.
pub struct CountSource(pub Arc<Context>);

impl ByBatch for CountSource {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        self.0.report(|outcome| outcome.totals.source_rows += batch.rows as u64);
        Ok(Some(batch))
    }
}

/// Records the file id and row index of each row, its first two columns, in the task's outcome.
pub struct NotePositions(pub Arc<Context>);

impl ByBatch for NotePositions {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let [files, positions] =
            [0, 1].map(|column| batch.columns[column].as_primitive::<Int64Type>().values());
        self.0.report(|outcome| {
            let indexes = files.iter().zip(positions);
            indexes.for_each(|(&file, &position)| outcome.add_position(file, false, position));
        });
        Ok(Some(batch))
    }
}

/// Drops every batch, at the end of a stage that returns no rows.
pub struct Discard;

impl ByBatch for Discard {
    fn apply(&mut self, _: Batch) -> Result<Option<Batch>> {
        Ok(None)
    }
}

/// Passes on the first `left` rows, and then takes no more input.
pub struct Limit {
    pub left: u64,
}

impl ByBatch for Limit {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let rows = self.left.min(batch.rows as u64);
        self.left -= rows;
        Ok(Some(batch.slice(0, rows as usize)))
    }

    fn is_satisfied(&self) -> bool {
        self.left == 0
    }
}

/// Counts its input's rows, or adds up partial counts, and returns one row.
pub struct Count {
    pub partial: Option<usize>,
    pub total: i64,
}

impl ByBatch for Count {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        self.total += match self.partial {
            Some(column) => batch.columns[column].as_primitive::<Int64Type>().values().iter().sum(),
            None => batch.rows as i64,
        };
        Ok(None)
    }

    fn finish(&mut self) -> Result<Option<Batch>> {
        Ok(Some(Batch { columns: vec![Arc::new(Int64Array::from(vec![self.total]))], rows: 1 }))
    }
}

/// The operator that counts keys and passes its rows on. It adds its counts to the task's outcome when it is
/// dropped, so they are kept even if the task stops early.
pub(crate) struct KeyCounter {
    pub plan: Arc<CountPlan>,
    pub counts: KeyCounts,
    pub context: Arc<Context>,
}

impl ByBatch for KeyCounter {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        self.counts.add(&self.plan, &batch.columns)?;
        Ok(Some(batch))
    }
}

impl Drop for KeyCounter {
    fn drop(&mut self) {
        self.context
            .report(|outcome| outcome.totals.key_counts += std::mem::take(&mut self.counts));
    }
}
