//! Finds what a location names: a Delta table, another folder or a file.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use weir_engine::storage::Storage;
use weir_host::location::local_path;

use crate::log::LogCache;
use crate::storage::Address;
use crate::{Error, Result};

/// A location that a user named, resolved to its full form. Nothing need exist there.
pub struct Spot {
    /// The URL or the absolute path. A local folder has its symbolic links resolved.
    pub location: String,
    pub is_table: bool,
    /// Caches what was read of the log to decide `is_table`, so that opening the table does not repeat those requests.
    pub log: Arc<LogCache>,
}

impl Spot {
    /// Resolves `name`, and checks whether it has a `_delta_log`. Fails if the URL is invalid or the store is
    /// unreachable.
    pub fn find(name: &str, storage: &Arc<dyn Storage>) -> Result<Self> {
        let log = LogCache::new(storage.clone());
        let address = Address::parse(name).map_err(|error| Error::Options(error.to_string()))?;
        let found =
            if address.is_some() { Self::remote(name, log) } else { Self::local(name, log) };
        found
            .map_err(|error| Error::Unreachable { location: name.into(), cause: error.to_string() })
    }

    /// For a spot that is not a table, returns why it cannot be read as a file either, or `None` if it is a file.
    pub fn lack_of_file(&self, storage: &dyn Storage) -> Option<String> {
        let no_log = || "it has no _delta_log folder".into();
        match Address::parse(&self.location) {
            Ok(Some(address)) if address.key.is_empty() => Some(no_log()),
            Ok(Some(_)) => match storage.open(&self.location) {
                Ok(file) => (file.size() == 0).then(no_log),
                Err(error) => (error.kind() == ErrorKind::NotFound).then(no_log),
            },
            _ => match Path::new(&self.location).metadata() {
                Ok(found) => (!found.is_file()).then(no_log),
                Err(error) => Some(error.to_string()),
            },
        }
    }

    fn remote(name: &str, log: Arc<LogCache>) -> io::Result<Self> {
        let location = name.trim_end_matches('/');
        // Try `_last_checkpoint` first: a log with a checkpoint can be long, and one without is cheap to list.
        let is_table = match log.open(&format!("{location}/_delta_log/_last_checkpoint")) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                !log.list(&format!("{location}/_delta_log/"))?.is_empty()
            }
            opened => opened.map(|_| true)?,
        };
        Ok(Self { location: location.into(), is_table, log })
    }

    fn local(name: &str, log: Arc<LogCache>) -> io::Result<Self> {
        let path = local_path(name).map_err(io::Error::other)?;
        // A link to a file is not resolved, because its own name indicates the format.
        let path = match is_folder(Path::new(&path))? {
            true => std::fs::canonicalize(path)?,
            false => std::path::absolute(path)?,
        };
        let location =
            path.to_str().ok_or_else(|| io::Error::other("its full path is not UTF-8"))?;
        Ok(Self { location: location.into(), is_table: is_folder(&path.join("_delta_log"))?, log })
    }
}

/// Like `Path::is_dir`, but an I/O error is returned and not treated as a missing folder.
fn is_folder(path: &Path) -> io::Result<bool> {
    match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(false)
        }
        found => Ok(found?.is_dir()),
    }
}
