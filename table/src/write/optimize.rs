//! Opens the table for OPTIMIZE or auto compaction, and plans the job.

use std::collections::BTreeSet;

use weir_planner::actions::Values;
use weir_planner::{Optimize, OptimizeRequest, Request};

use super::job::Job;
use super::{Planned, site};
use crate::{AsOf, Result, Session};

pub(super) fn plan(
    location: &str,
    request: &Request,
    options: &OptimizeRequest,
    session: Session,
) -> Result<Planned> {
    let table = site::open(location, AsOf::Latest, request, &session)?;
    let (state, log_head) = table.head()?;
    let optimize = Optimize::new(request, options, state, table.files(true)?, table.root.as_str())?;
    Ok(Job::new(optimize.job()?, None, request, session).planned(table.root, log_head))
}

/// Plans the auto compaction of `partitions`.
pub(super) fn plan_automatic(
    location: &str,
    request: &Request,
    partitions: &BTreeSet<Values>,
    session: Session,
) -> Result<Planned> {
    let table = site::open(location, AsOf::Latest, request, &session)?;
    let ((state, log_head), root) = (table.head()?, table.root.as_str());
    let optimize = Optimize::automatic(request, partitions, state, table.files(true)?, root)?;
    if optimize.is_idle() {
        return Ok(Planned::Idle("no partition has many small files"));
    }
    Ok(Job::new(optimize.job()?, None, request, session).planned(table.root, log_head))
}
