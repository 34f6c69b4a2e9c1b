//! Opens the table and the source of a MERGE, and plans the job.

use std::sync::Arc;

use weir_host::source::RowSource;
use weir_planner::{Merge, MergeRequest, Request};

use super::edit::applied_batch;
use super::job::Job;
use super::{Planned, site};
use crate::source::{self, Hints};
use crate::{AsOf, Result, Session};

/// Plans the MERGE. If a host supplies `rows`, they are the source.
pub(super) fn plan(
    location: &str,
    request: &Request,
    options: &MergeRequest,
    rows: Option<Arc<dyn RowSource>>,
    session: Session,
) -> Result<Planned> {
    let table = site::open(location, AsOf::read_by(request), request, &session)?;
    if let Some(last) = applied_batch(&table, request)? {
        return Ok(Planned::AlreadyApplied(last));
    }
    let ((state, log_head), hints) =
        (table.head()?, Hints::of_merge(options, table.schema(), request)?);
    let source = source::open_or_take(options.source.as_deref(), rows, &hints, &session)?;
    let merge = Merge::new(request, options, source.schema(), (state, None), table.root.as_str())?;
    let plan = merge.job(table.files(true)?)?;
    Ok(Job::new(plan, Some(source), request, session).planned(table.root, log_head))
}
