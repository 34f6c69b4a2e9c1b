//! A request that only reads, planned against one table and ready to run.

use std::sync::{Arc, OnceLock};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use weir_engine::exec::KeyMatches;
use weir_engine::types::Field;
use weir_host::source::RowSource;
use weir_planner::changes::Changes;
use weir_planner::{Command, JobPlan, Plan, Request, SkewReport, TaskReport};

use crate::driver::Unchanged;
use crate::runner::Runner;
use crate::source::{ListedKeys, read_keys};
use crate::{Cursor, Encoder, Result, Session, Stream, Table};

/// A planned read: a scan, a count of rows, a count of keys (`skew`) or a read of changes.
pub struct Query {
    /// The scan that produces the query's rows.
    plan: Plan,
    job: JobPlan,
    source: Option<Arc<dyn RowSource>>,
    /// For a count, the rows that were counted from the log alone, without reading their files.
    counted: u64,
    session: Session,
    cursor: Option<Cursor>,
    /// The reports of all stages but the last, once those have run.
    reports: OnceLock<Vec<TaskReport>>,
}

impl Query {
    /// Plans `request` against `table`. It reads the log, and the request's list of keys or cursor if it has one.
    pub fn plan(table: &Table, request: &Request) -> Result<Self> {
        let request = &request.started()?;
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

    /// Builds the query that runs `plan` over the table's live files, restricted to the `listed` keys if there are any.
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

    /// Returns how many keys were listed and how many matched no row, or `None` if the request has no list of keys.
    /// Call it once all rows are read.
    pub fn key_matches(&self) -> Option<KeyMatches> {
        self.job.key_matches(self.reports.get().map_or(&[], Vec::as_slice))
    }

    /// Returns the cursor to advance once the rows are stored, if this is a read of changes that names one.
    pub fn cursor(&self) -> Option<&Cursor> {
        self.cursor.as_ref()
    }

    /// Returns the columns of the rows that [`Query::run`] produces.
    pub fn output(&self) -> Arc<[Field]> {
        self.plan.output()
    }

    /// Describes the plan as lines of text, without running it.
    pub fn explain(&self) -> Result<Vec<String>> {
        let versions = self.session.context.metrics.versions.get();
        let versions = versions.map(|(from, to)| format!("changes of versions {from} to {to}"));
        Ok(versions.into_iter().chain(self.job.explain()?).collect())
    }

    /// Returns the size in bytes of the files to read. The `BytesCovered` metric measures progress towards it.
    pub fn bytes(&self) -> u64 {
        self.job.bytes().saturating_add(self.source.as_ref().map_or(0, |source| source.bytes()))
    }

    /// Starts the query and returns its output. Batches come in no fixed order, unless there is one task or one thread.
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
