//! Opens the table and the source of a `write`, and plans the job.

use std::sync::Arc;

use weir_host::source::RowSource;
use weir_planner::{Insert, Request, WriteMode, WriteRequest, given_columns};

use super::edit::applied_batch;
use super::job::Job;
use super::{Planned, site};
use crate::source::{self, Hints};
use crate::{AsOf, Result, Session, Table};

/// Plans the write, which creates the table if there is none. If a host supplies `rows`, they are the source. With
/// `may_guess`, the types of a large text source are inferred from its first rows.
pub(super) fn plan(
    location: &str,
    request: &Request,
    options: &WriteRequest,
    rows: Option<Arc<dyn RowSource>>,
    may_guess: bool,
    session: Session,
) -> Result<Planned> {
    options.check()?;
    let (root, table) = site::find(location, AsOf::read_by(request), request, &session)?;
    if let Some(last) =
        table.as_ref().map(|table| applied_batch(table, request)).transpose()?.flatten()
    {
        return Ok(Planned::AlreadyApplied(last));
    }
    if table.is_some() && options.mode.is_none() {
        return Err(site::exists(location, "Pass --mode append or --mode overwrite"));
    }
    let (state, log_head) = table.as_ref().map(Table::head).transpose()?.unzip();
    let mut hints = Hints::of_rows(options, given_columns(options, state.as_ref())?, request)?;
    let overwritten = table.as_ref().filter(|_| options.mode == Some(WriteMode::Overwrite));
    hints.may_guess = may_guess && !request.commit.dry_run;
    let (plan, source) = loop {
        let source =
            source::open_or_take(options.source.as_deref(), rows.clone(), &hints, &session)?;
        let files = overwritten.map(|table| table.files(true)).transpose()?.unwrap_or_default();
        let insert =
            Insert::new(request, options, source.schema(), (state.clone(), files), root.as_str());
        match insert.and_then(|insert| insert.job(&source.presence())) {
            Err(_) if source.guesses_types() => hints.may_guess = false,
            plan => break (plan?, source),
        }
    };
    Ok(Job::new(plan, Some(source), request, session).creating(root, log_head.unwrap_or_default()))
}
