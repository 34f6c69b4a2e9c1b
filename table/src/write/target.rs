//! Finds an AutoCDC target, and reads what earlier batches left there.

use weir_engine::storage::Listed;
use weir_host::hidden;
use weir_host::location::{Root, user_path};
use weir_planner::autocdc::{Arguments, DOMAIN, Existing, Record, STATE_FOLDER};

use crate::{AsOf, Error, Result, Session, Table};

pub enum Found {
    /// The folder in which to create it.
    Nothing(Root),
    Target(Box<Target>),
}

pub struct Target {
    pub table: Table,
    pub record: Option<Record>,
}

pub fn find(location: &str, arguments: &Arguments, session: &Session) -> Result<Found> {
    let table = match Table::open(location, AsOf::Latest, session) {
        Ok(table) => table,
        Err(error) => return vacant_root(location, session)?.map(Found::Nothing).ok_or(error),
    };
    let (version, state) = (table.delta()?, table.delta()?.state()?);
    let json = state
        .protocol
        .supports("domainMetadata")
        .then(|| version.domain(DOMAIN))
        .transpose()?
        .flatten();
    let record = Record::parse(json.as_deref(), &state, arguments)?;
    Ok(Found::Target(Target { table, record }.into()))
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

impl Target {
    pub fn read(self, arguments: &Arguments) -> Result<Existing> {
        let (table, version) = (&self.table, self.table.delta()?);
        let target =
            Existing::new(version.number(), version.state()?, table.files(true)?, self.record);
        Ok(hidden::read(target, arguments, &table.root, &*table.session.context.storage)?)
    }
}
