//! Finds an AutoCDC target, and reads what earlier batches left there.

use weir_engine::storage::Listed;
use weir_host::hidden::{self, Snapshot};
use weir_host::location::Root;
use weir_planner::Request;
use weir_planner::autocdc::{Arguments, DOMAIN, Existing, STATE_FOLDER};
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
    let spot = Spot::find(location, &*session.context.storage)?;
    let root = Root::new(&spot.location);
    let table = match Table::at(location, spot, AsOf::Latest, session) {
        Ok(table) => table,
        Err(_) if is_vacant(&root, location, session)? => {
            return Ok(Ok(Target { root, existing: None, tip: Tip::default() }));
        }
        Err(error) => return Err(error),
    };
    let (version, (state, tip)) = (table.delta()?, table.head()?);
    let files = table.files(true)?.into_iter().map(|file| file.add).collect();
    let snapshot =
        Snapshot { version: version.number(), state, domain: version.domain(DOMAIN)?, files };
    let existing = hidden::open(snapshot, arguments, batch, &root, &*session.context.storage)?;
    Ok(existing.map(|existing| Target { root, existing: Some(existing), tip }))
}

/// False if a log is there. A folder that holds other files is refused, since VACUUM would take them.
fn is_vacant(root: &Root, location: &str, session: &Session) -> Result<bool> {
    let refuse = |cause: String| Error::NotATarget { location: location.into(), cause };
    let files = match session.context.storage.list(root.as_str()) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        files => files.map_err(|error| refuse(error.to_string()))?,
    };
    // A first batch that was killed leaves these.
    let is_ours = |file: &&Listed| {
        let name = file.location.rsplit('/').next().unwrap_or_default();
        name.starts_with(['.'])
            || name.starts_with("weir-draft-")
            || (name.starts_with("part-00000-") && name.contains(".c000."))
            || file.location.starts_with(&root.join(STATE_FOLDER))
    };
    let others: Vec<_> = files.iter().filter(|file| !is_ours(file)).collect();
    match others.first() {
        None => Ok(true),
        Some(_)
            if others.iter().any(|file| file.location.starts_with(&root.join("_delta_log/"))) =>
        {
            Ok(false)
        }
        Some(file) => {
            Err(refuse(format!("it has no _delta_log folder, and {} is in the way", file.location)))
        }
    }
}
