//! Checks that a folder without a table may become one. VACUUM would later delete any file already in it.
//!
//! A first write that is killed leaves files behind, which must not block the next attempt. So it starts by
//! writing a claim file, which is deleted once the table exists. Without a claim, even files named like
//! Weir's are refused, since they may belong to a table that has lost its log.

use std::io::ErrorKind;

use uuid::Uuid;
use weir_engine::storage::{Storage, is_draft};
use weir_engine::write::is_own_file;
use weir_planner::autocdc::STATE_FOLDER;
use weir_planner::{Error, Result};

use crate::hidden::write_new;
use crate::location::Root;

const CLAIM_PREFIX: &str = "_weir_claim_";

/// Refuses a folder that holds anything but hidden files and what a killed first write left.
pub fn check(root: &Root, storage: &dyn Storage) -> Result<()> {
    let refuse = |cause: String| {
        Error::Request(format!(
            "{} cannot become a table: {cause}. Name a Delta table, or a new or empty folder. `weir convert` makes a table of Parquet files",
            root.as_str()
        ))
    };
    let tree = match storage.walk(&root.join("")) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        tree => tree.map_err(|error| refuse(error.to_string()))?,
    };
    let state = root.folder(STATE_FOLDER);
    let is_claimed =
        tree.files.iter().any(|file| root.relative(&file.location).is_some_and(is_claim));
    let others = tree.files.iter().filter(|file| {
        let is_own = is_own_file(file.name())
            || is_claim(file.name())
            || state.relative(&file.location).is_some();
        !(file.name().starts_with('.') || is_draft(file.name()) || (is_claimed && is_own))
    });
    match others.map(|file| &file.location).chain(&tree.links).next() {
        Some(other) => Err(refuse(format!("it has no Delta log, and {other} is in the way"))),
        None => Ok(()),
    }
}

/// Writes a claim file. Call it before the first write to a new table creates any other file.
pub fn claim(root: &Root, storage: &dyn Storage) -> Result<()> {
    let location = root.join(&format!("{CLAIM_PREFIX}{}", Uuid::new_v4()));
    write_new(&location, b"Weir began to write a new table in this folder.\n", storage)
}

/// Returns the locations of the folder's claim files, which the caller deletes once the table exists.
pub fn claims(root: &Root, storage: &dyn Storage) -> Result<Vec<String>> {
    let files = storage.list(&root.join("")).map_err(weir_engine::Error::Io)?.into_iter();
    let locations = files.map(|file| file.location);
    Ok(locations.filter(|location| root.relative(location).is_some_and(is_claim)).collect())
}

/// Whether `path`, relative to the table's folder, names a claim file.
pub fn is_claim(path: &str) -> bool {
    path.strip_prefix(CLAIM_PREFIX).is_some_and(|id| Uuid::try_parse(id).is_ok())
}
