//! Filters, computes and checks rows before they are written to files.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::TableWriter;
use crate::batch::Batch;
use crate::exec::ByBatch;
use crate::expr::Expr;
use crate::text::spell;
use crate::{Error, Result};

/// Chooses rows, computes the columns that are to be stored, and checks them against the table's rules.
#[derive(Debug, Clone)]
pub struct Route {
    /// Only the rows for which this is TRUE take the route.
    pub filter: Option<Expr>,
    /// One for each of the layout's columns.
    pub columns: Vec<Expr>,
    pub checks: Vec<Check>,
    /// The names of the first columns, for errors.
    pub names: Arc<[String]>,
}

/// A constraint that every written row must satisfy, and the error to report for a row that does not.
#[derive(Debug, Clone)]
pub struct Check {
    /// Must be TRUE for every row. NULL fails, as in Delta.
    pub condition: Expr,
    /// The error's class in Spark.
    pub class: &'static str,
    pub message: String,
    /// Named expressions whose values in the failing row are appended to the message.
    pub shown: Vec<(String, Expr)>,
    /// The parameters of Delta's message that do not depend on the row.
    pub parameters: Vec<(&'static str, String)>,
}

impl Route {
    /// Returns the expressions of the route's columns, its checks' conditions and its filter.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let conditions = self.checks.iter().map(|check| &check.condition);
        self.columns.iter().chain(conditions).chain(&self.filter)
    }

    /// Returns the indexes of the input columns that the route's [`expressions`](Self::expressions) read.
    pub fn reads(&self) -> BTreeSet<usize> {
        self.expressions().flat_map(Expr::columns).collect()
    }

    /// Returns the rows to write, in the layout's columns. Fails if an expression fails, or if a row violates a check.
    pub(crate) fn apply(&self, batch: &Batch) -> Result<Batch> {
        // Delta reports an error in computing a new value differently from an error in a condition, so mark it.
        self.new_rows(batch).map_err(|error| error.with("whileWriting", true))
    }

    fn new_rows(&self, batch: &Batch) -> Result<Batch> {
        let kept = self.filter.as_ref().map(|filter| batch.filter(&filter.matches(batch)?.into()));
        let kept = kept.transpose()?;
        let batch = kept.as_ref().unwrap_or(batch);
        let columns = self.columns.iter().enumerate().map(|(index, column)| {
            column.evaluate(batch).map_err(|error| {
                let name = self.names.get(index).cloned().unwrap_or_else(|| column.to_string());
                error.within(&format!("the new value of `{name}`"))
            })
        });
        let columns = columns.collect::<Result<_>>()?;
        self.checks.iter().try_for_each(|check| check.apply(batch))?;
        Ok(Batch { columns, rows: batch.rows })
    }
}

/// The operator that writes each batch through every route, and then passes the batch on unchanged.
pub struct Write {
    pub writer: TableWriter,
    pub routes: Vec<Route>,
}

impl ByBatch for Write {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        self.routes.iter().try_for_each(|route| self.writer.write(route.apply(&batch)?))?;
        Ok(Some(batch))
    }

    fn finish(&mut self) -> Result<Option<Batch>> {
        self.writer.finish().map(|()| None)
    }
}

impl Check {
    /// Adds a parameter of Delta's error message.
    pub fn with(mut self, parameter: &'static str, value: impl Into<String>) -> Self {
        self.parameters.push((parameter, value.into()));
        self
    }

    fn apply(&self, batch: &Batch) -> Result<()> {
        let Some(row) = (!&self.condition.matches(batch)?).set_indices().next() else {
            return Ok(());
        };
        let (mut message, mut lines, mut last) = (self.message.clone(), Vec::new(), String::new());
        for (index, (name, value)) in self.shown.iter().enumerate() {
            let text = spell(&value.evaluate(&batch.slice(row, 1))?, 0, &value.data_type);
            message += &format!("{} {name} = {text}", if index == 0 { ": a row has" } else { "," });
            last = text
                .strip_prefix('\'')
                .and_then(|text| text.strip_suffix('\''))
                .unwrap_or(&text)
                .into();
            lines.push(format!(" - {name} : {last}"));
        }
        lines.sort();
        let error =
            Error::spark(self.class, message).with("values", lines.join("\n")).with("value", last);
        Err(self.parameters.iter().fold(error, |error, (name, value)| error.with(name, value)))
    }
}
