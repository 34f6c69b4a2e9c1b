//! A request that changes a table: its tasks write new files, and one commit publishes them.

mod commit;
mod drafts;

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Map, Value, json};
use weir_planner::commit::Tip;
use weir_planner::{CommitOptions, Edit, Metrics, Request, Transaction};

pub use commit::commit;

use crate::driver::Unchanged;
use crate::{AsOf, Query, Result, Session, Table};
use drafts::Drafts;

pub struct Write {
    table: Table,
    drafts: Arc<Drafts>,
    edit: Edit,
    query: Query,
    options: CommitOptions,
    started: Instant,
}

/// What a command that writes has done.
#[derive(Debug, Clone, Default)]
pub struct Written {
    /// `None` when nothing was committed.
    pub version: Option<u64>,
    pub metrics: Metrics,
    /// The application's last batch, when that made this one needless.
    pub applied_batch: Option<i64>,
    /// What went wrong after the commit, and does not undo it.
    pub warning: Option<String>,
}

impl Write {
    pub fn plan(location: &str, request: &Request, session: &Session) -> Result<Self> {
        let started = Instant::now();
        let drafts = Arc::new(Drafts::new(session.context.storage.clone(), request.commit.dry_run));
        let table = Table::open(location, AsOf::Latest, &session.with_storage(drafts.clone()))?;
        let edit = Edit::new(request, table.delta()?.state()?, table.root.as_str())?;
        let query = Query::of(&table, edit.plan.clone())?;
        Ok(Self { table, drafts, edit, query, options: request.commit.clone(), started })
    }

    /// The read that finds the rows.
    pub fn query(&self) -> &Query {
        &self.query
    }

    pub fn read_version(&self) -> Option<u64> {
        self.table.version()
    }

    /// On failure it removes the files that it wrote, unless its commit may have landed.
    pub fn run(self) -> Result<Written> {
        let (version, batch) = (self.table.delta()?, self.options.batch()?);
        if let Some((app_id, batch_id)) = batch
            && let Some(last) = version.last_batch(app_id)?.filter(|&last| last >= batch_id)
        {
            return Ok(Written { applied_batch: Some(last), ..Written::default() });
        }
        self.drafts.removed_on_failure(|| {
            if !self.edit.plan.stages.is_empty() {
                self.query.run(Unchanged)?.try_for_each(|batch| batch.map(drop))?;
            }
            let outcome = self.table.session.context.take_outcome();
            let mut transaction =
                self.edit.finish(self.query.selection(), &outcome, self.started.elapsed())?;
            if let Some((app_id, batch_id)) = batch {
                transaction.record_batch(app_id, batch_id);
            }
            self.publish(transaction, version.tip()?)
        })
    }

    fn publish(&self, transaction: Transaction, tip: Tip) -> Result<Written> {
        if self.options.dry_run || transaction.actions.is_empty() {
            return Ok(Written { metrics: transaction.metrics, ..Written::default() });
        }
        commit(
            self.table.root.as_str(),
            transaction,
            tip,
            &self.table.session.with_storage(self.drafts.storage.clone()),
        )
    }
}

impl Written {
    /// The public form, which the CLI and the C library both give.
    pub fn to_json(&self) -> Value {
        let metrics: Map<_, _> =
            self.metrics.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let mut json = json!({"version": self.version, "metrics": metrics});
        if let Some(batch) = self.applied_batch {
            json["applied_batch_id"] = batch.into();
        }
        if let Some(warning) = &self.warning {
            json["warning"] = warning.as_str().into();
        }
        json
    }
}
