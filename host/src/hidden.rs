//! The files of an AutoCDC target's hidden state: reads their manifest, stores a new one, and deletes
//! those that are needed no more.

use std::io::Write;

use serde::Deserialize;
use weir_engine::FileRole;
use weir_engine::storage::{Listed, Storage};
use weir_planner::actions::Add;
use weir_planner::autocdc::{Arguments, Existing, Finished, Manifest, Record, STATE_FOLDER};
use weir_planner::{Result, TableState};

use crate::actions::{find_commit, read_all};
use crate::location::Root;

/// What a host's snapshot says of a target.
#[derive(Deserialize)]
pub struct Snapshot {
    pub version: u64,
    pub state: TableState,
    pub domain: Option<String>,
    pub files: Vec<Add>,
}

/// The inner error is the application's last batch, when that makes `batch` needless.
pub fn open(
    Snapshot { version, state, domain, files }: Snapshot,
    arguments: &Arguments,
    batch: Option<(&str, i64)>,
    root: &Root,
    storage: &dyn Storage,
) -> Result<Result<Existing, i64>> {
    let record = Record::parse(domain.as_deref(), &state, arguments)?;
    if let Some(last) = record.as_ref().zip(batch).and_then(|(own, batch)| own.has_applied(batch)) {
        return Ok(Err(last));
    }
    let files = files.into_iter().map(|add| root.locate(add)).collect::<Result<_, _>>()?;
    read(Existing::new(version, state, files, record), arguments, root, storage).map(Ok)
}

/// Fills in what the target's record leads to: its hidden state, and any change from outside.
fn read(
    mut target: Existing,
    arguments: &Arguments,
    root: &Root,
    storage: &dyn Storage,
) -> Result<Existing> {
    let (Some(record), folder) =
        (target.record.as_ref().filter(|_| !arguments.full_refresh), root.folder(STATE_FOLDER))
    else {
        return Ok(target);
    };
    let location = folder.join(&record.manifest);
    target.manifest = match read_all(storage, &location) {
        Ok(json) => Manifest::parse(&json, &location)?,
        // As after a copy that left the folder behind. The rows are then like a clone's.
        Err(error) if error.is_not_found() && arguments.accept_outside_changes => {
            return Ok(Existing { record: None, ..target });
        }
        Err(error) if error.is_not_found() => return Err(Manifest::missing(&location)),
        Err(error) => return Err(error.in_file(FileRole::Data, &location).into()),
    };
    for add in &target.manifest.files {
        target.state_files.push(add.clone().locate(folder.resolve(&add.path)?, String::new()));
    }
    target.outside_change = outside_change(record, target.version, root, storage)?;
    Ok(target)
}

fn outside_change(
    record: &Record,
    latest: u64,
    root: &Root,
    storage: &dyn Storage,
) -> Result<Option<String>> {
    for version in record.later_versions(latest).rev() {
        if let Some(change) =
            record.outside_change(version, find_commit(storage, root, version)?.as_deref())
        {
            return Ok(Some(change));
        }
    }
    Ok(None)
}

/// Stores the batch's manifest, if it is a new one.
pub fn store(batch: &Finished, root: &Root, storage: &dyn Storage) -> Result<()> {
    let location = root.folder(STATE_FOLDER).join(&batch.record.manifest);
    let write = || {
        let mut file = storage.create_new(&location)?;
        file.write_all(&serde_json::to_vec(&batch.manifest)?)?;
        file.finish()
    };
    let written = if batch.is_manifest_new { write() } else { Ok(()) };
    Ok(written
        .map_err(|error| weir_engine::Error::Io(error).in_file(FileRole::Output, &location))?)
}

/// For after a commit, which `record` is of. A rival that wrote a file before that batch was planned cannot
/// commit any more, so `before` may be as late as then. It is in milliseconds since 1970.
pub fn tidy(record: &Record, before: i64, root: &Root, storage: &dyn Storage) -> Result<()> {
    // An object store cuts a file's time to the second.
    let before = if root.is_url() { before - before.rem_euclid(1000) } else { before };
    let deleted = spare_of(record, before, root, storage)?
        .iter()
        .try_for_each(|file| storage.delete(&file.location));
    Ok(deleted.map_err(weir_engine::Error::Io)?)
}

/// The files that are older than `before`, and that the record does not lead to.
pub fn spare_of(
    record: &Record,
    before: i64,
    root: &Root,
    storage: &dyn Storage,
) -> Result<Vec<Listed>> {
    let folder = root.folder(STATE_FOLDER).join("");
    let location = format!("{folder}{}", record.manifest);
    let json =
        read_all(storage, &location).map_err(|error| error.in_file(FileRole::Data, &location))?;
    let (needed, mut files) = (
        Manifest::parse(&json, &location)?.needed_names(record)?,
        storage.list(&folder).map_err(weir_engine::Error::Io)?,
    );
    let is_spare = |name: &str| !name.contains('/') && !needed.contains(name);
    files.retain(|file| {
        file.millis() < before && file.location.strip_prefix(&folder).is_some_and(is_spare)
    });
    Ok(files)
}
