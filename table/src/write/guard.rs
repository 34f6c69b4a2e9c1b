//! Checks that a writer makes before it relies on a store. Some write a probe, which is a small temporary file in the
//! log.

use std::io::{self, ErrorKind, Write};

use uuid::Uuid;
use weir_engine::storage::{FileWriter, InDoubt, Storage};
use weir_host::location::Root;
use weir_planner::commit::LogHead;

use crate::error::output_error;
use crate::storage::{Address, Provider};
use crate::{Error, Result, Session};

const PROBE_TRIES: usize = 4;

fn is_in_s3(root: &Root) -> bool {
    matches!(Address::parse(root.as_str()), Ok(Some(Address { provider: Provider::S3, .. })))
}

/// Refuses a table in S3 that another engine has written, unless the user allows it. Spark's default log store for S3
/// does not use conditional puts, so it could overwrite Weir's commit.
pub(super) fn check_writers(root: &Root, log_head: &LogHead, session: &Session) -> Result<()> {
    if is_in_s3(root) && log_head.has_other_writers && !session.allows_other_writers {
        return Err(Error::OtherWriters { location: root.as_str().into() });
    }
    Ok(())
}

/// Checks that it is safe to commit: `check_writers` must pass, and an object store must honour conditional puts.
pub(super) fn check(root: &Root, log_head: &LogHead, session: &Session) -> Result<()> {
    check_writers(root, log_head, session)?;
    if !root.is_url() {
        return Ok(());
    }
    // A VACUUM may delete the probe between its two puts, so a store fails only if it does so twice.
    if with_probe(root, session, is_exclusive)? || with_probe(root, session, is_exclusive)? {
        return Ok(());
    }
    Err(Error::NoConditionalPuts { location: root.as_str().into() })
}

/// Spark's temporary files for the commit of `version` on a local disk. Spark checks that a version is
/// free and then renames such a file, which replaces a commit that another process made in between.
pub(super) fn pending_renames(root: &Root, version: u64) -> io::Result<Vec<String>> {
    let (folder, prefix) = (root.folder("_delta_log"), format!(".{version:020}.json."));
    let mut pending = Vec::new();
    for entry in std::fs::read_dir(folder.as_str())? {
        let name = entry?.file_name();
        let name = name.to_str().filter(|name| name.starts_with(&prefix) && name.ends_with(".tmp"));
        pending.extend(name.map(|name| folder.join(name)));
    }
    Ok(pending)
}

/// The time that the store gives to a file that is written now, in milliseconds since 1970.
pub(super) fn store_time(root: &Root, session: &Session) -> Result<i64> {
    with_probe(root, session, |storage, probe| {
        write_probe(storage.replace(probe)?)?;
        Ok(storage.list(probe)?.first().ok_or(ErrorKind::NotFound)?.millis())
    })
}

/// Whether `name` is that of a probe, which a killed process can leave in the log.
pub(super) fn is_probe(name: &str) -> bool {
    let id = name.strip_prefix('.').and_then(|name| name.strip_suffix(".tmp"));
    id.is_some_and(|id| Uuid::try_parse(id).is_ok())
}

fn with_probe<T>(
    root: &Root,
    session: &Session,
    test: impl Fn(&dyn Storage, &str) -> io::Result<T>,
) -> Result<T> {
    let storage = &*session.context.storage;
    let probe = root.join(&format!("_delta_log/.{}.tmp", Uuid::new_v4()));
    let found = test(storage, &probe);
    // A failed delete is harmless, since readers of a log ignore names that start with a dot.
    drop(storage.delete(&probe));
    found.map_err(|error| output_error(error, &probe))
}

/// Writes one byte, since an empty object would be taken for a folder marker and never be listed.
fn write_probe(mut file: Box<dyn FileWriter>) -> io::Result<()> {
    file.write_all(b"\n")?;
    file.finish()
}

/// Whether the store refuses a conditional put of an object that exists; some S3-compatible stores ignore the
/// condition. This also reveals a missing permission, which during the commit would look like a lost response.
fn is_exclusive(storage: &dyn Storage, probe: &str) -> io::Result<bool> {
    let (mut exists, mut tries) = (false, 0);
    loop {
        tries += 1;
        match write_probe(storage.create_new(probe)?) {
            Ok(()) if exists => return Ok(false),
            Ok(()) => exists = true,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(true),
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(false),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error),
            Err(error) if InDoubt::is(&error) && tries < PROBE_TRIES => {}
            Err(error) => return Err(error),
        }
    }
}
