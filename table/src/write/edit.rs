//! Opens the table for an UPDATE or a DELETE, and plans the job.

use weir_planner::{Edit, Request};

use super::job::Job;
use super::{Planned, site};
use crate::source::{ListedKeys, read_keys};
use crate::{AsOf, Result, Session, Table};

/// Returns the application's last batch id, if that is the request's or a later one, so that the write is skipped.
pub(super) fn applied_batch(table: &Table, request: &Request) -> Result<Option<i64>> {
    let Some((app_id, batch_id)) = request.commit.batch()? else { return Ok(None) };
    Ok(table.last_batch(app_id)?.filter(|&last| last >= batch_id))
}

pub(super) fn plan(location: &str, request: &Request, session: Session) -> Result<Planned> {
    let table = site::open(location, AsOf::read_by(request), request, &session)?;
    if let Some(last) = applied_batch(&table, request)? {
        return Ok(Planned::AlreadyApplied(last));
    }
    let (state, log_head) = table.head()?;
    let ListedKeys { keys, source } = read_keys(&table, request)?;
    let edit = Edit::with_keys(request, state, table.root.as_str(), keys.as_ref())?;
    let plan = edit.job(table.files(true)?, keys)?;
    Ok(Job::new(plan, source, request, session).planned(table.root, log_head))
}
