//! Finds an AutoCDC target, and reads what earlier batches left there.

use weir_engine::storage::Listed;
use weir_host::hidden;
use weir_host::location::{Root, user_path};
use weir_planner::Request;
use weir_planner::autocdc::{Arguments, DOMAIN, Existing, Record, STATE_FOLDER};
use weir_planner::commit::Tip;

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
    let table = match Table::open(location, AsOf::Latest, session) {
        Ok(table) => table,
        Err(error) => {
            return Ok(Ok(Target {
                root: vacant_root(location, session)?.ok_or(error)?,
                existing: None,
                tip: Tip::default(),
            }));
        }
    };
    let (version, (state, tip)) = (table.delta()?, table.head()?);
    let record = Record::parse(version.domain(DOMAIN)?.as_deref(), &state, arguments)?;
    if let Some(last) =
        record.as_ref().zip(batch).and_then(|(record, batch)| record.has_applied(batch))
    {
        return Ok(Err(last));
    }
    let existing = Existing::new(version.number(), state, table.files(true)?, record);
    let existing = Some(hidden::read(existing, arguments, &table.root, &*session.context.storage)?);
    Ok(Ok(Target { root: table.root, existing, tip }))
}

/// `None` if a log is there. A folder that holds other files is refused, since VACUUM would take them.
fn vacant_root(location: &str, session: &Session) -> Result<Option<Root>> {
    let refuse = |cause: String| Error::NotATarget { location: location.into(), cause };
    let path =
        std::path::absolute(user_path(location)?).map_err(|error| refuse(error.to_string()))?;
    let root = Root::new(path.to_str().ok_or_else(|| refuse("its full path is not UTF-8".into()))?);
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
        None => Ok(Some(root)),
        Some(_)
            if others.iter().any(|file| file.location.starts_with(&root.join("_delta_log/"))) =>
        {
            Ok(None)
        }
        Some(file) => {
            Err(refuse(format!("it has no _delta_log folder, and {} is in the way", file.location)))
        }
    }
}
