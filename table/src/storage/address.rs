//! Parses an object store's URL into its provider, bucket and key.

use std::io::{self, ErrorKind};

use weir_host::location::scheme;

/// The kind of object store that a URL names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    S3,
    Google,
    Azure,
}

/// A parsed object store URL. As in Spark and the stores' own tools, its key is not percent-encoded.
#[derive(Debug, Clone, Copy)]
pub struct Address<'a> {
    pub provider: Provider,
    /// The URL up to the key.
    pub bucket: &'a str,
    pub key: &'a str,
}

impl<'a> Address<'a> {
    /// Parses `location`, or returns `None` for a local file. An error quotes only the scheme, since the rest of the
    /// URL could hold a secret.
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
        // Path libraries collapse `//` to `/`, and the result must not be mistaken for a local folder.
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

    /// Whether both addresses are in the same bucket, even if spelled differently, as with `s3://` and `s3a://`.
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
