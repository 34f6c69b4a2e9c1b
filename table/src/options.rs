//! Which version of a table to open, and with what resources. The JSON form is public.

use std::num::{NonZeroU16, NonZeroUsize};

use serde::Deserialize;
use weir_engine::time::{Zone, parse_timestamp};
use weir_planner::Request;

use crate::{Error, Result, StorageOptions};

/// The version to open, the limits on threads and memory, and the options of object stores.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableOptions {
    pub version: Option<u64>,
    /// Opens the last version at or before this time. It cannot be combined with `version`.
    pub timestamp: Option<String>,
    pub threads: Option<NonZeroUsize>,
    /// The memory limit in bytes. The default is a quarter of the machine's memory.
    pub memory_limit: Option<usize>,
    /// The most rows in a batch.
    pub batch_rows: Option<NonZeroU16>,
    #[serde(default)]
    pub storage_options: StorageOptions,
}

impl TableOptions {
    /// Parses the public JSON form. An unknown field is an error.
    pub fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str(json)
            .map_err(|error| Error::Options(format!("the options are not valid: {error}")))
    }

    /// Returns the version that the options select. `zone` applies to a timestamp that has no time zone. Fails if the
    /// timestamp is invalid, or if both a version and a timestamp are set.
    pub fn as_of(&self, zone: &Zone) -> Result<AsOf> {
        match (self.version, &self.timestamp) {
            (version, None) => Ok(version.map_or(AsOf::Latest, AsOf::Version)),
            (None, Some(text)) => {
                parse_timestamp(text.trim(), zone).map(AsOf::Timestamp).ok_or_else(|| {
                    Error::Options(format!(
                        "the timestamp '{text}' is not a time. Write it as '2026-01-31 12:00:00'"
                    ))
                })
            }
            (Some(_), Some(_)) => {
                Err(Error::Options("give a version or a timestamp, not both".into()))
            }
        }
    }
}

/// Which version of a table to open. A timestamp is in microseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum AsOf {
    #[default]
    Latest,
    Version(u64),
    /// The last version at or before this instant, in microseconds since 1970.
    Timestamp(i64),
}

impl AsOf {
    /// Returns the version that a writing command reads: the request's `read_version`, or else the latest.
    pub(crate) fn read_by(request: &Request) -> Self {
        request.commit.read_version.map_or(Self::Latest, Self::Version)
    }
}
