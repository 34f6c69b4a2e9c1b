//! Resolves the paths and URIs from users and from the log to locations in storage.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use weir_engine::dv::VectorPath;
use weir_engine::{Error, Result};
use weir_planner::DataFile;
use weir_planner::actions::{Add, uri_path};

/// A table's folder: an absolute path or a URL that is not percent-encoded, without a trailing slash.
#[derive(Debug, Clone)]
pub struct Root(String);

/// Converts a user's path or `file:` URL to a local path. Only the URL is percent-decoded.
pub fn local_path(text: &str) -> Result<String> {
    if text.starts_with("file:/") { absolute(text) } else { Ok(text.into()) }
}

impl Root {
    /// `path` must already be absolute and decoded. Trailing slashes are removed.
    pub fn new(path: &str) -> Self {
        Self(path.trim_end_matches('/').into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the folder is a URL, and not a local path.
    pub fn is_url(&self) -> bool {
        scheme(&self.0).is_some()
    }

    /// Returns the subfolder `name` as a root of its own.
    pub fn folder(&self, name: &str) -> Self {
        Self(self.join(name))
    }

    /// Resolves an `add` action to a data file, with its location and its URI as Spark reports it.
    pub fn locate(&self, add: Add) -> Result<DataFile> {
        let location = self.resolve(&add.path)?;
        let uri = spark_uri(&location);
        Ok(add.locate(location, uri))
    }

    /// Returns the location of the JSON commit file of `version`.
    pub fn commit(&self, version: u64) -> String {
        self.join(&format!("_delta_log/{version:020}.json"))
    }

    /// Appends a relative path as it is, without decoding it. For a path from the log, use [`Self::resolve`].
    pub fn join(&self, relative: &str) -> String {
        format!("{}/{relative}", self.0)
    }

    /// Returns `location` relative to this folder, or `None` if it is outside. Only the text is compared.
    pub fn relative<'a>(&self, location: &'a str) -> Option<&'a str> {
        location.strip_prefix(&self.0)?.strip_prefix('/')
    }

    /// Returns the location of an action's `path`, which is a percent-encoded URI, absolute or relative to
    /// the table. Fails for a `file:` URL of another host, and for a bare absolute path in a table that is at
    /// a URL.
    pub fn resolve(&self, uri: &str) -> Result<String> {
        if scheme(canonical_uri(uri)).is_some_and(|scheme| scheme != "file" || self.is_url()) {
            Ok(decode(uri)?.into())
        } else if uri.starts_with('/') && self.is_url() {
            Err(Error::Unsupported(format!(
                "the path {uri} in a log, which does not name its store"
            )))
        } else if uri.starts_with('/') || scheme(uri).is_some() {
            absolute(uri)
        } else {
            Ok(self.join(&decode(uri)?))
        }
    }

    /// Returns the location of a deletion vector's file.
    pub fn deletion_vector(&self, vector_path: VectorPath<'_>) -> Result<String> {
        match vector_path {
            VectorPath::InTable(path) => Ok(self.join(&path)),
            VectorPath::Uri(uri) => self.resolve(uri),
        }
    }
}

/// Encodes a location as the URI that Spark shows in `_metadata.file_path`.
pub fn spark_uri(path: &str) -> String {
    format!("{}{}", if path.starts_with('/') { "file:" } else { "" }, uri_path(path))
}

/// Returns the URI's scheme, if it has one. The colon must be followed by a slash, since some writers leave
/// colons unescaped in the names of partition folders.
pub fn scheme(uri: &str) -> Option<&str> {
    let (scheme, _) = uri.split_once(":/")?;
    let valid = scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
    (valid && !scheme.is_empty()).then_some(scheme)
}

/// Reduces `file:/a`, `file:///a` and `file://localhost/a` to `/a`. Any other URI is returned unchanged.
pub fn canonical_uri(uri: &str) -> &str {
    let local = |start| {
        uri.strip_prefix(start).filter(|path| path.starts_with('/') && !path.starts_with("//"))
    };
    ["file://localhost", "file://", "file:"].into_iter().find_map(local).unwrap_or(uri)
}

fn absolute(uri: &str) -> Result<String> {
    match canonical_uri(uri) {
        path if path.starts_with('/') => Ok(decode(path)?.into()),
        _ => Err(Error::Unsupported("file:// URLs of another host".into())),
    }
}

fn decode(uri: &str) -> Result<Cow<'_, str>> {
    percent_decode_str(uri)
        .decode_utf8()
        .map_err(|_| Error::Unsupported(format!("paths that are not UTF-8, such as {uri}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_decoded_exactly_once() {
        let root = Root::new("/t/100%25/");
        for (uri, path) in [
            ("p=a%253Ab/x+y%20z.parquet", "/t/100%25/p=a%3Ab/x+y z.parquet"),
            ("time=03:06:40/x#1?.parquet", "/t/100%25/time=03:06:40/x#1?.parquet"),
            ("file:/other/a%20b", "/other/a b"),
            ("file:///other/a", "/other/a"),
            ("/other/a", "/other/a"),
            ("s3://bucket/a%20b", "s3://bucket/a b"),
        ] {
            assert_eq!(root.resolve(uri).unwrap(), path);
        }
        assert!(Root::new("s3://bucket/t").resolve("/t/a").is_err());
        assert!(root.resolve("file://elsewhere/a").is_err());
    }

    #[test]
    fn only_a_url_has_escapes() {
        assert_eq!(local_path("a%20b").unwrap(), "a%20b");
        assert_eq!(local_path("file:///a%20b").unwrap(), "/a b");
    }

    #[test]
    fn file_paths_are_spelled_as_spark_spells_them() {
        assert_eq!(spark_uri("/t/a b%c/é+="), "file:/t/a%20b%25c/é+=");
    }
}
