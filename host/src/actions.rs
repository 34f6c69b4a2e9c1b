//! Reads a JSON file of the log.

use bytes::Bytes;
use serde_json::Value;
use weir_engine::storage::Storage;
use weir_engine::{Error, FileRole, Result};
use weir_planner::actions::Action;

use crate::location::Root;

/// Calls `visit` with each action in the log file at `path`, in order. An empty file or invalid JSON is an
/// error.
pub fn for_each(storage: &dyn Storage, path: &str, mut visit: impl FnMut(Action)) -> Result<()> {
    let mut read = || {
        let bytes = read_all(storage, path)?;
        // A writer that crashed can leave an empty commit, which would replay as no change.
        if bytes.trim_ascii().is_empty() {
            return Err(Error::corrupt("it is empty"));
        }
        let mut actions = serde_json::Deserializer::from_slice(&bytes).into_iter();
        actions
            .try_for_each(|action| action.map(&mut visit))
            .map_err(|error| Error::corrupt(format!("its JSON is not valid: {error}")))
    };
    read().map_err(|error| error.in_file(FileRole::Log, path))
}

/// Returns all the actions in the log file at `path`, in order.
pub fn read_commit(storage: &dyn Storage, path: &str) -> Result<Vec<Action>> {
    let mut actions = Vec::new();
    for_each(storage, path, |action| actions.push(action)).map(|()| actions)
}

/// Returns the actions of the commit of `version`, or `None` if the log does not have it.
pub fn find_commit(
    storage: &dyn Storage,
    root: &Root,
    version: u64,
) -> Result<Option<Vec<Action>>> {
    match read_commit(storage, &root.commit(version)) {
        Err(error) if error.is_not_found() => Ok(None),
        actions => actions.map(Some),
    }
}

/// Reads a version's `.crc` file. The file is optional, so as in Spark, one that is unreadable is ignored.
pub fn checksum(storage: &dyn Storage, path: &str) -> Option<Value> {
    serde_json::from_slice(&read_all(storage, path).ok()?).ok()
}

/// Reads the whole file at `path` into memory.
pub fn read_all(storage: &dyn Storage, path: &str) -> Result<Bytes> {
    let file = storage.open(path)?;
    Ok(file.submit(0..file.size()).wait()?)
}
