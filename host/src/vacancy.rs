//! Whether a folder that has no table may become one. VACUUM would later delete any file that was in it.
//!
//! A first batch that is killed leaves files, and must not block the next. So it starts by writing a
//! claim, which goes once a batch has committed. Without a claim, even files with Weir's names are
//! someone's: those of a table that has lost its log.

use std::io::ErrorKind;

use uuid::Uuid;
use weir_engine::storage::{Storage, is_draft};
use weir_engine::write::is_own_file;
use weir_planner::autocdc::STATE_FOLDER;
use weir_planner::{Error, Result};

use crate::hidden::write_new;
use crate::location::Root;

const CLAIM_PREFIX: &str = "claim-";

/// Refuses a folder that holds anything but hidden files and what a killed first batch left.
pub fn check(root: &Root, storage: &dyn Storage) -> Result<()> {
    let refuse = |cause: String| {
        Error::Request(format!(
            "{} cannot become a target: {cause}. Name a Delta table, or a new or empty folder",
            root.as_str()
        ))
    };
    let tree = match storage.walk(&root.join("")) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        tree => tree.map_err(|error| refuse(error.to_string()))?,
    };
    let state = root.folder(STATE_FOLDER);
    let is_claimed =
        tree.files.iter().any(|file| state.relative(&file.location).is_some_and(is_claim));
    let others = tree.files.iter().filter(|file| {
        let is_own = is_own_file(file.name()) || state.relative(&file.location).is_some();
        !(file.name().starts_with('.') || is_draft(file.name()) || (is_claimed && is_own))
    });
    match others.map(|file| &file.location).chain(&tree.links).next() {
        Some(other) => Err(refuse(format!("it has no Delta log, and {other} is in the way"))),
        None => Ok(()),
    }
}

/// Call it before a first batch writes any other file.
pub fn claim(root: &Root, storage: &dyn Storage) -> Result<()> {
    let location = root.folder(STATE_FOLDER).join(&format!("{CLAIM_PREFIX}{}", Uuid::new_v4()));
    write_new(&location, b"A first batch of AutoCDC began to write this folder.\n", storage)
}

pub(crate) fn is_claim(name: &str) -> bool {
    name.starts_with(CLAIM_PREFIX)
}
