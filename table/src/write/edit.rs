//! Runs an UPDATE or a DELETE.

use std::time::Instant;

use weir_planner::{Edit, Request, Transaction};

use super::{Planned, Work};
use crate::source::read_keys;
use crate::{AsOf, Query, Result, Session, Table};

pub(super) struct Editing {
    pub edit: Edit,
    pub query: Query,
    pub session: Session,
}

/// The application's last batch, if that makes the request's needless.
pub(super) fn applied_batch(table: &Table, request: &Request) -> Result<Option<i64>> {
    let Some((app_id, batch_id)) = request.commit.batch()? else { return Ok(None) };
    Ok(table.delta()?.last_batch(app_id)?.filter(|&last| last >= batch_id))
}

pub(super) fn plan(location: &str, request: &Request, session: Session) -> Result<Planned> {
    let table = Table::open(location, AsOf::Latest, &session)?;
    if let Some(last) = applied_batch(&table, request)? {
        return Ok(Planned::Applied(last));
    }
    let (state, tip) = table.head()?;
    let keys = read_keys(&table, request)?;
    let edit = Edit::with_keys(request, state, table.root.as_str(), keys.as_ref())?;
    let query = Query::of(&table, edit.plan.clone(), keys)?;
    Ok(Planned::Work { root: table.root, tip, work: Box::new(Editing { edit, query, session }) })
}

impl Work for Editing {
    fn explain(&self) -> Result<Vec<String>> {
        Ok(self.query.explain())
    }

    fn bytes(&self) -> u64 {
        self.query.bytes()
    }

    fn run(&mut self, batch: Option<(&str, i64)>, started: Instant) -> Result<Transaction> {
        if !self.edit.plan.stages.is_empty() {
            self.query.complete()?;
        }
        let outcome = self.session.context.take_outcome();
        let mut transaction =
            self.edit.finish(self.query.selection(), &outcome, started.elapsed())?;
        transaction
            .metrics
            .extend(self.query.keys().map(|keys| ("numKeysUnmatched", keys.unmatched())));
        if let Some((app_id, batch_id)) = batch {
            transaction.record_batch(app_id, batch_id);
        }
        Ok(transaction)
    }
}
