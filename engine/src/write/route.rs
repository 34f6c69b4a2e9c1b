//! What becomes of rows on their way into files.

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

/// A rule that every written row must keep.
#[derive(Debug, Clone)]
pub struct Check {
    /// NULL fails, as in Delta.
    pub condition: Expr,
    pub class: &'static str,
    pub message: String,
    /// The values that the message adds, with their names.
    pub shown: Vec<(String, Expr)>,
    /// The parameters of Delta's message that do not depend on the row.
    pub parameters: Vec<(&'static str, String)>,
}

impl Route {
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let conditions = self.checks.iter().map(|check| &check.condition);
        self.columns.iter().chain(conditions).chain(&self.filter)
    }

    /// The numbers of the input's columns that it reads.
    pub fn reads(&self) -> BTreeSet<usize> {
        self.expressions().flat_map(Expr::columns).collect()
    }

    pub(crate) fn apply(&self, batch: &Batch) -> Result<Batch> {
        // Delta reports the failure of a new value apart from that of a condition.
        self.new_rows(batch).map_err(|error| error.with("whileWriting", true))
    }

    fn new_rows(&self, batch: &Batch) -> Result<Batch> {
        let kept = self.filter.as_ref().map(|filter| batch.filter(&filter.matches(batch)?.into()));
        let kept = kept.transpose()?;
        let batch = kept.as_ref().unwrap_or(batch);
        let columns = self.columns.iter().enumerate().map(|(place, column)| {
            column.evaluate(batch).map_err(|error| {
                let name = self.names.get(place).cloned().unwrap_or_else(|| column.to_string());
                error.within(&format!("the new value of `{name}`"))
            })
        });
        let columns = columns.collect::<Result<_>>()?;
        self.checks.iter().try_for_each(|check| check.apply(batch))?;
        Ok(Batch { columns, rows: batch.rows })
    }
}

/// The operator that writes.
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
    pub fn with(mut self, parameter: &'static str, value: impl Into<String>) -> Self {
        self.parameters.push((parameter, value.into()));
        self
    }

    fn apply(&self, batch: &Batch) -> Result<()> {
        let Some(row) = (!&self.condition.matches(batch)?).set_indices().next() else {
            return Ok(());
        };
        let (mut message, mut lines, mut last) = (self.message.clone(), Vec::new(), String::new());
        for (place, (name, value)) in self.shown.iter().enumerate() {
            let text = spell(&value.evaluate(&batch.slice(row, 1))?, 0, &value.data_type);
            message += &format!("{} {name} = {text}", if place == 0 { ": a row has" } else { "," });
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
