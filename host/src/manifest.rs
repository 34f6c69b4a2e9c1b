//! Finds and reads the manifest of an AutoCDC target's hidden state.

use weir_engine::FileRole;
use weir_engine::storage::Storage;
use weir_planner::actions::Add;
use weir_planner::autocdc::{Manifest, Record, STATE_FOLDER};
use weir_planner::{DataFile, Result};

use crate::actions::read_all;
use crate::location::Root;

/// Returns the location of the manifest that `record` names.
pub(crate) fn manifest_location(record: &Record, root: &Root) -> String {
    root.folder(STATE_FOLDER).join(&record.manifest)
}

/// Reads the manifest that `record` names. Returns `None` if that file is gone.
pub(crate) fn find_manifest(
    record: &Record,
    root: &Root,
    storage: &dyn Storage,
) -> Result<Option<Manifest>> {
    let location = manifest_location(record, root);
    match read_all(storage, &location) {
        Ok(json) => Manifest::parse(&json, &location).map(Some),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error.in_file(FileRole::Data, &location).into()),
    }
}

/// Returns the manifest's data files, with their paths resolved against the state folder.
pub(crate) fn files_of(manifest: &Manifest, root: &Root) -> Result<Vec<DataFile>> {
    let folder = root.folder(STATE_FOLDER);
    let locate = |add: &Add| Ok(add.clone().locate(folder.resolve(&add.path)?, String::new()));
    manifest.files.iter().map(locate).collect()
}
