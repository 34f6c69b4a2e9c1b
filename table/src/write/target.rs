//! Finds an AutoCDC target, and reads what earlier batches left there.

use weir_host::hidden::{self, Snapshot};
use weir_host::location::Root;
use weir_planner::Request;
use weir_planner::autocdc::{AutoCdcOptions, DOMAIN, Existing};
use weir_planner::commit::LogHead;

use crate::{AsOf, Result, Session};

/// An AutoCDC target's folder, the table in it if there is one, and the head of its log.
pub struct AutoCdcTarget {
    pub root: Root,
    /// `None` when the table does not exist yet.
    pub existing: Option<Existing>,
    pub log_head: LogHead,
}

/// Opens the target at `location`. If the request's batch was already applied, the inner `Err` has the application's
/// last batch id.
pub fn find(
    location: &str,
    request: &Request,
    arguments: &AutoCdcOptions,
    session: &Session,
) -> Result<Result<AutoCdcTarget, i64>> {
    let batch = request.commit.batch()?;
    let (root, table) = super::site::find(location, AsOf::Latest, request, session)?;
    let Some(table) = table else {
        return Ok(Ok(AutoCdcTarget { root, existing: None, log_head: LogHead::default() }));
    };
    let (version, (state, log_head)) = (table.delta()?, table.head()?);
    let files = table.files(true)?.into_iter().map(|file| file.add).collect();
    let snapshot =
        Snapshot { version: version.number(), state, domain: version.domain(DOMAIN)?, files };
    let existing = hidden::open(snapshot, arguments, batch, &root, &*session.context.storage)?;
    Ok(existing.map(|existing| AutoCdcTarget { root, existing: Some(existing), log_head }))
}
