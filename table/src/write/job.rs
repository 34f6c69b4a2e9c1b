//! Runs a command that the planner has described as a job.

use std::sync::Arc;
use std::time::Instant;

use weir_engine::types::quoted;
use weir_host::location::Root;
use weir_host::source::RowSource;
use weir_host::{job, vacancy};
use weir_planner::autocdc::PRESENT;
use weir_planner::commit::LogHead;
use weir_planner::{JobPlan, Request, Transaction};

use super::rebase::RowsRead;
use super::{Mutation, Planned};
use crate::runner::Runner;
use crate::{Result, Session};

/// A planned job that changes a table, with the source that it reads.
pub(super) struct Job {
    plan: JobPlan,
    source: Option<Arc<dyn RowSource>>,
    session: Session,
    /// Whether the job writes to a folder that is not a table yet, and so must write a claim first.
    claims_folder: bool,
    is_dry: bool,
    /// The files to delete after the commit.
    spare: Vec<String>,
    rows_read: Option<RowsRead>,
}

impl Job {
    pub fn new(
        plan: JobPlan,
        source: Option<Arc<dyn RowSource>>,
        request: &Request,
        session: Session,
    ) -> Self {
        Self {
            plan,
            source,
            session,
            claims_folder: false,
            is_dry: request.commit.dry_run,
            spare: Vec::new(),
            rows_read: None,
        }
    }

    /// Like `planned`, for a table that may not exist yet. If it does not, the job claims the folder before writing.
    pub fn creating(self, root: Root, log_head: LogHead) -> Planned {
        Self { claims_folder: log_head.read_version.is_none(), ..self }.planned(root, log_head)
    }

    /// Wraps the job as a planned command that commits to the table at `root`, after `log_head`.
    pub fn planned(self, root: Root, log_head: LogHead) -> Planned {
        Planned::Mutation { root, log_head, mutation: Box::new(self) }
    }
}

impl Mutation for Job {
    fn explain(&self) -> Result<Vec<String>> {
        Ok(self.plan.explain()?)
    }

    fn bytes(&self) -> u64 {
        self.plan.bytes().saturating_add(self.source.as_ref().map_or(0, |source| source.bytes()))
    }

    fn inferred_columns(&self) -> Option<String> {
        let fields = &self.source.as_ref().filter(|source| source.infers_types())?.schema().fields;
        let shown = fields.iter().filter(|field| field.name != PRESENT);
        Some(
            Vec::from_iter(
                shown.map(|field| format!("{} {}", quoted(&field.name), field.data_type)),
            )
            .join(", "),
        )
    }

    fn guesses_types(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.guesses_types())
    }

    fn run(&mut self, root: &Root, started: Instant) -> Result<Transaction> {
        let context = &self.session.context;
        if self.claims_folder {
            vacancy::claim(root, &*context.storage)?;
        }
        let (reports, keys) =
            Runner::new(&self.plan, self.source.as_deref(), &self.session).complete()?;
        let tidy_at = (!self.is_dry && !self.claims_folder).then(|| context.clock.now_millis());
        let (mut transaction, spare) =
            job::finish(&self.plan, reports, started.elapsed(), tidy_at, root, &*context.storage)?;
        self.spare = spare;
        let source_table = self.source.as_ref().and_then(|source| source.table_id());
        if let Some(plan) = self.plan.rows_read(keys.as_ref())? {
            if source_table == Some(&transaction.state.metadata.id) {
                transaction.read_everything();
            }
            self.rows_read =
                Some(RowsRead { plan, root: root.clone(), session: self.session.clone() });
        }
        Ok(transaction)
    }

    fn rows_read(&self) -> Option<&RowsRead> {
        self.rows_read.as_ref()
    }

    fn spare_files(&self) -> &[String] {
        &self.spare
    }
}
