//! A clause takes some rows, and writes what becomes of them.

use std::sync::Arc;

use arrow::compute::not;

use crate::batch::Batch;
use crate::exec::{Context, number_rows};
use crate::expr::Expr;
use crate::write::{Layout, Route, TableWriter};
use crate::{Error, Result};

/// An UPDATE or a DELETE has one, and a MERGE one for each `WHEN`.
#[derive(Debug, Clone, Default)]
pub struct Clause {
    /// Its place in the statement, under which its rows are counted.
    pub number: usize,
    /// Without one, it takes every row that the clauses before it left.
    pub condition: Option<Expr>,
    /// Whether its routes read one more column, which numbers the rows that it takes.
    pub numbers_rows: bool,
    /// The rows' way into data files. `None` if they are deleted, or if their files are rewritten.
    pub new_rows: Option<Route>,
    pub change_rows: Vec<Route>,
}

pub(crate) struct ClauseWriter {
    pub data: TableWriter,
    changes: TableWriter,
    context: Arc<Context>,
}

impl Clause {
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

    /// Gives each of `rows` to the first clause whose condition is TRUE, and shows `taken` what each took.
    pub fn apply(
        &mut self,
        clauses: &[Clause],
        mut rows: Batch,
        mut taken: impl FnMut(&Clause, &Batch),
    ) -> Result<()> {
        for (place, clause) in clauses.iter().enumerate() {
            if rows.rows == 0 {
                break;
            }
            let (own, rest) = match &clause.condition {
                None => (rows.clone(), None),
                Some(condition) => {
                    let named = |error: Error| error.within(&format!("the condition {condition}"));
                    let flags = condition.matches(&rows).map_err(named)?.into();
                    let rest = (place + 1 < clauses.len()).then(|| rows.filter(&not(&flags)?));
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
