//! Finds an AutoCDC target, and reads what earlier batches left there.

use weir_host::hidden::{self, Snapshot};
use weir_host::location::Root;
use weir_host::vacancy;
use weir_planner::Request;
use weir_planner::autocdc::{Arguments, DOMAIN, Existing};
use weir_planner::commit::Tip;

use crate::storage::Spot;
use crate::{AsOf, Error, Result, Session, Table};

pub struct Target {
    pub root: Root,
    /// `None` when it is still to be created.
    pub existing: Option<Existing>,
    pub tip: Tip,
}

/// The inner error is the application's last batch, when that makes the request's needless.
pub fn find(
    location: &str,
    request: &Request,
    arguments: &Arguments,
    session: &Session,
) -> Result<Result<Target, i64>> {
    let batch = request.commit.batch()?;
    let storage = &*session.context.storage;
    let spot = Spot::find(location, storage)?;
    let root = Root::new(&spot.location);
    let table = match Table::at(location, spot, AsOf::Latest, session) {
        Err(Error::NotATable { .. }) => match vacancy::check(&root, storage) {
            Ok(()) => return Ok(Ok(Target { root, existing: None, tip: Tip::default() })),
            // A rival's first batch may have committed meanwhile.
            Err(refusal) => Table::open(location, AsOf::Latest, session).map_err(|_| refusal)?,
        },
        table => table?,
    };
    let (version, (state, tip)) = (table.delta()?, table.head()?);
    let files = table.files(true)?.into_iter().map(|file| file.add).collect();
    let snapshot =
        Snapshot { version: version.number(), state, domain: version.domain(DOMAIN)?, files };
    let existing = hidden::open(snapshot, arguments, batch, &root, storage)?;
    Ok(existing.map(|existing| Target { root, existing: Some(existing), tip }))
}
