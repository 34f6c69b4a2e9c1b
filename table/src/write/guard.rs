//! What must hold before a table in a bucket is written.

use std::io::{self, ErrorKind};

use uuid::Uuid;
use weir_engine::FileRole;
use weir_engine::storage::{InDoubt, Storage};
use weir_host::location::Root;
use weir_planner::commit::Tip;

use crate::storage::{Address, Provider};
use crate::{Error, Result, Session};

const PROBE_TRIES: usize = 4;

fn is_in_s3(root: &Root) -> bool {
    matches!(Address::parse(root.as_str()), Ok(Some(Address { provider: Provider::S3, .. })))
}

pub(super) fn check_writers(root: &Root, tip: &Tip, session: &Session) -> Result<()> {
    if is_in_s3(root) && tip.has_other_writers && !session.allows_other_writers {
        return Err(Error::OtherWriters { location: root.as_str().into() });
    }
    Ok(())
}

pub(super) fn check(root: &Root, tip: &Tip, session: &Session) -> Result<()> {
    check_writers(root, tip, session)?;
    if !root.is_url() {
        return Ok(());
    }
    let storage = &*session.context.storage;
    let probe = root.join(&format!("_delta_log/.{}.tmp", Uuid::new_v4()));
    let is_exclusive = is_exclusive(storage, &probe);
    // Readers of a log pass over a name that starts with a dot, should it stay.
    drop(storage.delete(&probe));
    match is_exclusive {
        Ok(true) => Ok(()),
        Ok(false) => Err(Error::NoConditionalPuts { location: root.as_str().into() }),
        Err(error) => Err(weir_engine::Error::Io(error).in_file(FileRole::Output, &probe).into()),
    }
}

/// Some stores that speak S3 ignore a put's condition, so one is tried on an object that exists. That
/// also finds a lack of permission, which at the commit could not be told from a lost answer.
fn is_exclusive(storage: &dyn Storage, probe: &str) -> io::Result<bool> {
    let (mut exists, mut tries) = (false, 0);
    loop {
        tries += 1;
        match storage.create_new(probe)?.finish() {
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
