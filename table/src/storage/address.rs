//! What a location means: which store has it, and whether a table is there.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use weir_engine::storage::Storage;
use weir_host::location::{local_path, scheme};

use crate::log::LogCache;
use crate::{Error, Result};

/// The kind of object store that a URL names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    S3,
    Google,
    Azure,
}

/// A place in an object store. As in Spark and the stores' own tools, its key has no escapes.
#[derive(Debug, Clone, Copy)]
pub struct Address<'a> {
    pub provider: Provider,
    /// The URL up to the key.
    pub bucket: &'a str,
    pub key: &'a str,
}

impl<'a> Address<'a> {
    /// `None` for a local file. An error repeats nothing after the scheme, where a secret could be.
    pub fn parse(location: &'a str) -> io::Result<Option<Self>> {
        let Some(scheme) = scheme(location) else { return Ok(None) };
        let rest = location[scheme.len()..].strip_prefix("://");
        let refuse = |cause: &str| {
            Err(io::Error::new(ErrorKind::InvalidInput, format!("the {scheme}:// URL {cause}")))
        };
        let provider = match scheme {
            "file" => return Ok(None),
            "s3" | "s3a" => Provider::S3,
            "gs" => Provider::Google,
            "abfss" | "abfs" | "az" => Provider::Azure,
            _ if rest.is_none() => return Ok(None),
            _ => return refuse("is of no store that Weir knows. Use s3://, gs:// or abfss://"),
        };
        // Libraries of paths drop a slash, and the rest must not be taken for a local folder.
        let Some(rest) = rest else { return refuse("has only one slash before its bucket") };
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_signed = key.split_once('?').is_some_and(|(_, query)| query.contains('='));
        let in_name = |c: char| {
            c.is_ascii_alphanumeric()
                || "-._$".contains(c)
                || (c == '@' && provider == Provider::Azure)
        };
        if host.is_empty() || !host.chars().all(in_name) || is_signed {
            return refuse(
                "must have only a bucket and a path. Give keys, tokens and endpoints as storage options",
            );
        }
        Ok(Some(Self {
            provider,
            bucket: &location[..scheme.len() + "://".len() + host.len()],
            key,
        }))
    }

    /// Whether both name one bucket, in any of its spellings.
    pub fn is_in_bucket_of(&self, other: &Self) -> bool {
        let name = |address: &Self| {
            let host = address.bucket.split_once("://").unwrap_or_default().1;
            host.split_once('@').map_or((host, None), |(name, account)| (name, Some(account)))
        };
        let ((own, account), (theirs, their_account)) = (name(self), name(other));
        (self.provider, own) == (other.provider, theirs)
            && account
                .zip(their_account)
                .is_none_or(|(a, b)| a.split('.').next() == b.split('.').next())
    }
}

/// What a user named, with its whole location. Something may be there or not.
pub struct Spot {
    /// A local one is absolute, and has its links resolved.
    pub location: String,
    pub is_table: bool,
    /// It has what finding that out has learned of the log.
    pub log: Arc<LogCache>,
}

impl Spot {
    pub fn find(name: &str, storage: &Arc<dyn Storage>) -> Result<Self> {
        let log = LogCache::new(storage.clone());
        let address = Address::parse(name).map_err(|error| Error::Options(error.to_string()))?;
        let found =
            if address.is_some() { Self::remote(name, log) } else { Self::local(name, log) };
        found
            .map_err(|error| Error::Unreachable { location: name.into(), cause: error.to_string() })
    }

    /// For a spot that is no table, what is wrong with it. `None` when it is a file.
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
        // A log with a checkpoint can be long, and one without is short.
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
        // A link to a file keeps its own name, which tells the format.
        let path = match is_folder(Path::new(&path))? {
            true => std::fs::canonicalize(path)?,
            false => std::path::absolute(path)?,
        };
        let location =
            path.to_str().ok_or_else(|| io::Error::other("its full path is not UTF-8"))?;
        Ok(Self { location: location.into(), is_table: is_folder(&path.join("_delta_log"))?, log })
    }
}

/// Unlike `Path::is_dir`, it does not take a failure of the disk for a folder's absence.
fn is_folder(path: &Path) -> io::Result<bool> {
    match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(false)
        }
        found => Ok(found?.is_dir()),
    }
}
