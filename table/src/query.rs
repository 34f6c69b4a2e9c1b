//! A request that only reads, planned against one table and ready to run.

use std::sync::{Arc, OnceLock};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use weir_engine::keys::KeyMatches;
use weir_engine::types::Field;
use weir_host::source::RowSource;
use weir_planner::changes::Changes;
use weir_planner::{Command, JobPlan, Plan, Request, SkewReport, TaskReport};

use crate::driver::Unchanged;
use crate::runner::Runner;
use crate::source::{ListedKeys, read_keys};
use crate::{Cursor, Encoder, Result, Session, Stream, Table};

/// A planned scan, count, count of keys or read of changes.
pub struct Query {
    /// The scan that gives its rows.
    plan: Plan,
    job: JobPlan,
    source: Option<Arc<dyn RowSource>>,
    /// For a count, the rows that the log alone could answer for.
    counted: u64,
    session: Session,
    cursor: Option<Cursor>,
    /// Those of the stages before the last, once they have run.
    reports: OnceLock<Vec<TaskReport>>,
}

impl Query {
    pub fn plan(table: &Table, request: &Request) -> Result<Self> {
        let Command::Changes(changes) = &request.command else {
            let listed = read_keys(table, request)?;
            return Self::of(
                table,
                Plan::with_keys(request, &table.schema, listed.keys.as_ref())?,
                listed,
            );
        };
        let (changes, cursor) = crate::changes::plan(table, request, changes)?;
        Ok(Self { cursor, ..Self::of_changes(table, changes)? })
    }

    pub(crate) fn of_changes(table: &Table, changes: Changes) -> Result<Self> {
        Ok(Self::new(changes.plan.clone(), changes.job(table.root.as_str())?, table))
    }

    pub(crate) fn of(table: &Table, plan: Plan, listed: ListedKeys) -> Result<Self> {
        let (job, counted) =
            plan.job(table.files(plan.uses_statistics())?, table.root.as_str(), listed.keys)?;
        Ok(Self { source: listed.source, counted, ..Self::new(plan, job, table) })
    }

    fn new(plan: Plan, job: JobPlan, table: &Table) -> Self {
        let session = table.session.clone();
        Self {
            plan,
            job,
            source: None,
            counted: 0,
            session,
            cursor: None,
            reports: OnceLock::new(),
        }
    }

    /// For a request with a list of keys, once all its rows are read.
    pub fn key_matches(&self) -> Option<KeyMatches> {
        self.job.key_matches(self.reports.get().map_or(&[], Vec::as_slice))
    }

    pub fn cursor(&self) -> Option<&Cursor> {
        self.cursor.as_ref()
    }

    pub fn output(&self) -> Arc<[Field]> {
        self.plan.output()
    }

    pub fn explain(&self) -> Result<Vec<String>> {
        let versions = self.session.context.metrics.versions.get();
        let versions = versions.map(|(from, to)| format!("changes of versions {from} to {to}"));
        Ok(versions.into_iter().chain(self.job.explain()?).collect())
    }

    /// The size of the files to read. The metric of bytes covered approaches it.
    pub fn bytes(&self) -> u64 {
        self.job.bytes().saturating_add(self.source.as_ref().map_or(0, |source| source.bytes()))
    }

    /// Starts the work. Its batches come in no fixed order, unless there is one task or one thread.
    pub fn run<E: Encoder>(&self, encoder: E) -> weir_engine::Result<Stream<E>> {
        let (rows, reports) = self.runner().stream(encoder)?;
        self.reports.get_or_init(|| reports);
        Ok(rows)
    }

    /// Runs a `skew` request.
    pub fn count_keys(&self) -> Result<SkewReport> {
        let report: TaskReport = self.runner().complete()?.0.into_iter().sum();
        Ok(self.plan.skew_report(&report.totals)?)
    }

    /// Runs a `count` request.
    pub fn count(&self) -> Result<u64> {
        self.run(Unchanged)?.try_fold(self.counted, |total, batch| {
            let counts = batch?.columns[0].as_primitive::<Int64Type>().clone();
            Ok(counts
                .values()
                .iter()
                .fold(total, |total, &count| total.saturating_add_signed(count)))
        })
    }

    fn runner(&self) -> Runner<'_> {
        Runner::new(&self.job, self.source.as_deref(), &self.session)
    }
}
