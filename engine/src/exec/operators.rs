//! The small operators that every command uses.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::Int64Type;

use super::{Operator, Step};
use crate::Result;
use crate::batch::Batch;
use crate::expr::Expr;

/// Holds an operator's one finished batch until the task takes it.
#[derive(Default)]
struct Outbox {
    batch: Option<Batch>,
    closed: bool,
}

impl Outbox {
    fn has_room(&self) -> bool {
        self.batch.is_none() && !self.closed
    }

    fn take(&mut self) -> Step {
        self.batch.take().map_or(if self.closed { Step::Done } else { Step::Busy }, Step::Batch)
    }
}

pub struct Project {
    expressions: Arc<[Expr]>,
    outbox: Outbox,
}

impl Project {
    pub fn new(expressions: Arc<[Expr]>) -> Self {
        Self { expressions, outbox: Outbox::default() }
    }
}

impl Operator for Project {
    fn needs_input(&self) -> bool {
        self.outbox.has_room()
    }

    fn add_input(&mut self, batch: Batch) -> Result<()> {
        let columns = self.expressions.iter().map(|expression| expression.evaluate(&batch));
        self.outbox.batch =
            Some(Batch { columns: columns.collect::<Result<_>>()?, rows: batch.rows });
        Ok(())
    }

    fn next_output(&mut self) -> Result<Step> {
        Ok(self.outbox.take())
    }

    fn finish(&mut self) -> Result<()> {
        self.outbox.closed = true;
        Ok(())
    }
}

pub struct Limit {
    left: u64,
    outbox: Outbox,
}

impl Limit {
    pub fn new(rows: u64) -> Self {
        Self { left: rows, outbox: Outbox { batch: None, closed: rows == 0 } }
    }
}

impl Operator for Limit {
    fn needs_input(&self) -> bool {
        self.outbox.has_room()
    }

    fn add_input(&mut self, batch: Batch) -> Result<()> {
        let rows = self.left.min(batch.rows as u64);
        self.left -= rows;
        self.outbox = Outbox { batch: Some(batch.slice(0, rows as usize)), closed: self.left == 0 };
        Ok(())
    }

    fn next_output(&mut self) -> Result<Step> {
        Ok(self.outbox.take())
    }

    fn finish(&mut self) -> Result<()> {
        self.outbox.closed = true;
        Ok(())
    }
}

pub struct Count {
    partial: Option<usize>,
    total: i64,
    outbox: Outbox,
}

impl Count {
    pub fn new(partial: Option<usize>) -> Self {
        Self { partial, total: 0, outbox: Outbox::default() }
    }
}

impl Operator for Count {
    fn needs_input(&self) -> bool {
        self.outbox.has_room()
    }

    fn add_input(&mut self, batch: Batch) -> Result<()> {
        self.total += match self.partial {
            Some(column) => batch.columns[column].as_primitive::<Int64Type>().values().iter().sum(),
            None => batch.rows as i64,
        };
        Ok(())
    }

    fn next_output(&mut self) -> Result<Step> {
        Ok(self.outbox.take())
    }

    fn finish(&mut self) -> Result<()> {
        let batch = Batch { columns: vec![Arc::new(Int64Array::from(vec![self.total]))], rows: 1 };
        self.outbox = Outbox { batch: Some(batch), closed: true };
        Ok(())
    }
}
