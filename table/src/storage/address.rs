//! What a location means: which store has it, and whether a table is there.

use std::io;
use std::path::{Path, PathBuf};

use weir_engine::storage::Storage;
use weir_host::location::{local_path, scheme};

use crate::{Error, Result};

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
            Err(io::Error::new(io::ErrorKind::InvalidInput, format!("the {scheme}:// URL {cause}")))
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

    /// The same for each of a bucket's spellings.
    pub fn identity(&self) -> PathBuf {
        let name = self.bucket.split_once("://").unwrap_or_default().1;
        let name = name.split('@').next().unwrap_or_default();
        format!("{:?}:{name}/{}", self.provider, self.key).into()
    }
}

/// What a user named, with its whole location. Something may be there or not.
pub struct Spot {
    /// A local one is absolute, and has its links resolved.
    pub location: String,
    pub is_table: bool,
}

impl Spot {
    pub fn find(name: &str, storage: &dyn Storage) -> Result<Self> {
        let address = Address::parse(name).map_err(|error| Error::Options(error.to_string()))?;
        let found = if address.is_some() { Self::remote(name, storage) } else { Self::local(name) };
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
                Err(error) => (error.kind() == io::ErrorKind::NotFound).then(no_log),
            },
            _ => match Path::new(&self.location).metadata() {
                Ok(found) => (!found.is_file()).then(no_log),
                Err(error) => Some(error.to_string()),
            },
        }
    }

    fn remote(name: &str, storage: &dyn Storage) -> io::Result<Self> {
        let location = name.trim_end_matches('/');
        // A log with a checkpoint can be long, and one without is short.
        let is_table = match storage.open(&format!("{location}/_delta_log/_last_checkpoint")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                !storage.list(&format!("{location}/_delta_log/"))?.is_empty()
            }
            opened => opened.map(|_| true)?,
        };
        Ok(Self { location: location.into(), is_table })
    }

    fn local(name: &str) -> io::Result<Self> {
        let path = local_path(name).map_err(io::Error::other)?;
        let path = match Path::new(&path).canonicalize() {
            // A link to a file keeps its own name, which tells the format.
            Ok(real) if real.is_dir() => real,
            _ => std::path::absolute(path)?,
        };
        let location =
            path.to_str().ok_or_else(|| io::Error::other("its full path is not UTF-8"))?;
        Ok(Self { location: location.into(), is_table: path.join("_delta_log").is_dir() })
    }
}
