//! The clauses of UPDATE, DELETE and MERGE. Each takes the rows that meet its condition, and writes their results.

use std::sync::Arc;

use arrow::compute::not;

use super::{Layout, Route, TableWriter};
use crate::batch::Batch;
use crate::exec::{Context, number_rows};
use crate::expr::Expr;
use crate::{Error, Result};

/// A condition, and the rows to write for each row that meets it. An UPDATE or a DELETE has one clause,
/// and a MERGE has one for each `WHEN`.
#[derive(Debug, Clone, Default)]
pub struct Clause {
    /// The clause's index in the statement, under which its rows are counted.
    pub number: usize,
    /// With `None`, the clause takes every row that the earlier clauses left.
    pub condition: Option<Expr>,
    /// Whether the clause's routes read an extra column, which numbers the rows that the clause takes.
    pub numbers_rows: bool,
    /// The route into data files. `None` if the rows are deleted, or if a rewrite of their file writes them.
    pub new_rows: Option<Route>,
    /// The routes into change data files.
    pub change_rows: Vec<Route>,
}

/// Applies clauses to rows, and writes the resulting data files and change data files.
pub(crate) struct ClauseWriter {
    pub data: TableWriter,
    changes: TableWriter,
    context: Arc<Context>,
}

impl Clause {
    /// Returns the expressions of the clause's routes, and its condition.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let routes = self.new_rows.iter().chain(&self.change_rows);
        routes.flat_map(Route::expressions).chain(&self.condition)
    }
}

impl ClauseWriter {
    pub fn new(data: &Arc<Layout>, changes: &Arc<Layout>, context: &Arc<Context>) -> Self {
        Self {
            data: TableWriter::new(data, context),
            changes: TableWriter::new(changes, context),
            context: context.clone(),
        }
    }

    /// Writes each of `rows` through the first clause whose condition is TRUE. Calls `taken` with each clause that took
    /// any rows, and those rows.
    pub fn apply(
        &mut self,
        clauses: &[Clause],
        mut rows: Batch,
        mut taken: impl FnMut(&Clause, &Batch),
    ) -> Result<()> {
        for (index, clause) in clauses.iter().enumerate() {
            if rows.rows == 0 {
                break;
            }
            let (own, rest) = match &clause.condition {
                None => (rows.clone(), None),
                Some(condition) => {
                    let named = |error: Error| error.within(&format!("the condition {condition}"));
                    let flags = condition.matches(&rows).map_err(named)?.into();
                    let rest = (index + 1 < clauses.len()).then(|| rows.filter(&not(&flags)?));
                    (rows.filter(&flags)?, rest.transpose()?)
                }
            };
            if own.rows > 0 {
                taken(clause, &own);
                self.write(clause, own)?;
            }
            let Some(rest) = rest else { break };
            rows = rest;
        }
        Ok(())
    }

    /// Writes any buffered rows, and finishes the open data files and change data files.
    pub fn finish(&mut self) -> Result<()> {
        self.data.finish()?;
        self.changes.finish()
    }

    fn write(&mut self, clause: &Clause, mut rows: Batch) -> Result<()> {
        self.context.report(|outcome| outcome.totals.count_clause(clause.number, rows.rows as u64));
        if clause.numbers_rows {
            number_rows(&mut rows, &self.context);
        }
        if let Some(route) = &clause.new_rows {
            self.data.write(route.apply(&rows)?)?;
        }
        clause.change_rows.iter().try_for_each(|route| self.changes.write(route.apply(&rows)?))
    }
}
