//! Writes the `.crc` file of a version that has just been committed.

use std::io::{ErrorKind, Write};

use weir_host::actions;
use weir_host::location::Root;
use weir_planner::actions::Action;
use weir_planner::commit::Checksum;
use weir_planner::{DataFile, Transaction};

use crate::error::output_error;
use crate::{Result, Session};

/// Writes the checksum of `version`, whose actions are `lines`. It is derived from the previous version's checksum if
/// possible, and otherwise from `files`, which lists the live files of `version`.
pub(super) fn write(
    root: &Root,
    version: u64,
    (transaction, lines): (&Transaction, &[Action]),
    files: impl FnOnce() -> Result<Vec<DataFile>>,
    session: &Session,
) -> Result<()> {
    let (storage, state) = (&*session.context.storage, &transaction.state);
    let from_previous = |previous| {
        let json = actions::checksum(storage, &location(root, previous))?;
        serde_json::from_value::<Checksum>(json).ok()?.after(lines, state)
    };
    let checksum = match version.checked_sub(1) {
        None => Checksum::of_files(lines.iter().flat_map(|action| &action.add), lines, state),
        Some(previous) => {
            match (!transaction.readds_files).then(|| from_previous(previous)).flatten() {
                None => Checksum::of_files(files()?.iter().map(|file| &file.add), lines, state),
                known => known,
            }
        }
    };
    let (Some(checksum), path) = (checksum, location(root, version)) else { return Ok(()) };
    let put = || {
        let mut file = storage.create_new(&path)?;
        file.write_all(format!("{}\n", serde_json::json!(checksum)).as_bytes())?;
        file.finish()
    };
    match put() {
        // Another engine may write the checksum of any version that it reads.
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(output_error(error, &path)),
        _ => Ok(()),
    }
}

fn location(root: &Root, version: u64) -> String {
    root.join(&format!("_delta_log/{version:020}.crc"))
}
