//! Finds an AutoCDC target, and reads what earlier batches left there.

use weir_engine::storage::Listed;
use weir_planner::autocdc::{Arguments, DOMAIN, Existing, Manifest, Record, STATE_FOLDER};

use crate::location::{Root, user_path};
use crate::log::read_all;
use crate::{AsOf, Error, Result, Session, Table};

pub enum Found {
    /// The folder in which to create it.
    Nothing(Root),
    Target(Box<Target>),
}

pub struct Target {
    pub table: Table,
    /// `None` too when the history starts again.
    record: Option<Record>,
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
    let record = json
        .filter(|_| !arguments.full_refresh)
        .map(|json| Record::parse(&json, &state))
        .transpose()?
        .flatten();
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
    pub fn last_batch(&self, app_id: &str) -> Option<i64> {
        self.record.as_ref()?.batches.get(app_id).copied()
    }

    pub fn read(&self, arguments: &Arguments) -> Result<Existing> {
        let (version, state_root) =
            (self.table.delta()?, Root::new(&self.table.root.join(STATE_FOLDER)));
        let (mut record, mut manifest) = (self.record.clone(), Manifest::default());
        if let Some(location) = record.as_ref().map(|record| state_root.join(&record.manifest)) {
            match read_all(&*self.table.session.context.storage, &location) {
                // As after a copy that left the folder behind. The rows are then like a clone's.
                Err(error) if error.is_not_found() && arguments.accept_outside_changes => {
                    record = None
                }
                Err(error) => return Err(Error::State { location, cause: error.to_string() }),
                Ok(json) => manifest = Manifest::parse(&json, &location)?,
            }
        }
        let state_files = manifest
            .files
            .iter()
            .map(|add| Ok(add.clone().locate(state_root.resolve(&add.path)?, String::new())));
        Ok(Existing {
            version: version.number(),
            state: version.state()?,
            files: self.table.files(true)?,
            state_files: state_files.collect::<Result<_>>()?,
            outside_change: record
                .as_ref()
                .map(|record| self.outside_change(record))
                .transpose()?
                .flatten(),
            record,
            manifest,
        })
    }

    fn outside_change(&self, record: &Record) -> Result<Option<String>> {
        let log = self.table.delta()?;
        for version in record.later_versions(log.number()).rev() {
            let Some(actions) = log.actions_of(version)? else {
                return Ok(Some(format!(
                    "may have been changed after its last batch, by version {version}, which has left the log"
                )));
            };
            if let Some(operation) = Record::outside_change(&actions) {
                return Ok(Some(format!(
                    "was changed after its last batch, by {operation} in version {version}"
                )));
            }
        }
        Ok(None)
    }
}
