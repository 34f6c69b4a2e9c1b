//! A table version's protocol, metadata and clustering columns, and what they require of a writer.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::actions::{Action, Domain, Metadata, Protocol};
use crate::properties::{ICEBERG_COMPAT, PROTECTED_BEFORE};
use crate::syntax::split_path;
use crate::{Error, Feature, Result};

/// The metadata domain in which Delta keeps a table's clustering columns.
pub const CLUSTERING_DOMAIN: &str = "delta.clustering";

/// A table's definition at one version, without its files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableState {
    pub protocol: Protocol,
    pub metadata: Metadata,
    /// The path of each clustering column, in physical names.
    #[serde(default)]
    pub clustering: Vec<Vec<String>>,
}

impl TableState {
    /// Builds the state. `clustering` is the JSON configuration of [`CLUSTERING_DOMAIN`], and is ignored if malformed.
    pub fn new(protocol: Protocol, metadata: Metadata, clustering: Option<&str>) -> Self {
        let domain: Value = clustering.and_then(|json| json.parse().ok()).unwrap_or_default();
        // Delta writes each column as an array of names, but the protocol's example has a string. Accept both.
        let path = |column: &Value| match column.as_str() {
            Some(name) => Some(split_path(name)),
            None => serde_json::from_value(column.clone()).ok(),
        };
        let columns = domain["clusteringColumns"].as_array().into_iter().flatten();
        Self { protocol, metadata, clustering: columns.filter_map(path).collect() }
    }

    /// Returns the actions that change `old` into this state, or that create the table if `old` is `None`.
    pub(crate) fn actions_since(&self, old: Option<&Self>) -> Vec<Action> {
        let mut actions = Vec::new();
        if old.is_none_or(|old| old.protocol != self.protocol) {
            actions.push(self.protocol.clone().into());
        }
        if old.is_none_or(|old| old.metadata != self.metadata) {
            actions.push(self.metadata.clone().into());
        }
        if old.map_or(&[][..], |old| &old.clustering) != self.clustering {
            let configuration =
                json!({"clusteringColumns": self.clustering, "domainName": CLUSTERING_DOMAIN});
            let (domain, configuration) = (CLUSTERING_DOMAIN.into(), configuration.to_string());
            actions.push(Domain { domain, configuration, removed: false }.into());
        }
        actions
    }

    /// Whether both the protocol and the properties enable deletion vectors, as in Delta's
    /// `shouldWritePersistentDeletionVectors`.
    pub(crate) fn writes_deletion_vectors(&self) -> bool {
        self.protocol.supports(Feature::DeletionVectors)
            && self.metadata.is_on("delta.enableDeletionVectors")
    }

    pub(crate) fn has_change_feed(&self) -> bool {
        self.metadata.is_on("delta.enableChangeDataFeed")
    }

    pub(crate) fn tracks_rows(&self) -> bool {
        self.metadata.is_on("delta.enableRowTracking")
    }

    /// Whether new files get row ids. They do as soon as the protocol supports row tracking, even before the property
    /// enables it, unless it is suspended.
    pub fn assigns_row_ids(&self) -> bool {
        self.protocol.supports(Feature::RowTracking)
            && !self.metadata.is_on("delta.rowTrackingSuspended")
    }

    /// Whether `delta.enableInCommitTimestamps` is true, with the key in any letter case.
    pub fn has_commit_timestamps(&self) -> bool {
        self.metadata.is_on("delta.enableInCommitTimestamps")
    }

    /// Fails if the table is append-only.
    pub(crate) fn check_removable(&self) -> Result<()> {
        if self.metadata.is_on("delta.appendOnly") {
            let message = "the table has delta.appendOnly = true, so its rows cannot be changed";
            return Err(Error::spark("DELTA_CANNOT_MODIFY_APPEND_ONLY", message));
        }
        Ok(())
    }

    /// Whether `version` is a positive multiple of `delta.checkpointInterval`, which defaults to 10.
    pub fn is_checkpoint_due(&self, version: u64) -> bool {
        let interval = self.number("delta.checkpointInterval").filter(|&interval| interval > 0);
        version > 0 && version.is_multiple_of(interval.unwrap_or(10) as u64)
    }

    /// Whether new checkpoints are V2, which takes both the table feature and `delta.checkpointPolicy = v2`.
    pub fn has_v2_checkpoints(&self) -> bool {
        self.protocol.supports(Feature::V2Checkpoint) && self.asks_for_v2_checkpoints()
    }

    pub(crate) fn asks_for_v2_checkpoints(&self) -> bool {
        let policy = self.metadata.property("delta.checkpointPolicy");
        policy.is_some_and(|policy| policy.eq_ignore_ascii_case("v2"))
    }

    /// Whether IcebergCompatV2 is enabled, so that Iceberg's readers must be able to read new files.
    pub(crate) fn is_iceberg_compatible(&self) -> bool {
        self.metadata.is_on(ICEBERG_COMPAT)
    }

    /// Returns the checkpoint protection version, which dropping a feature sets. The log before that version must be
    /// cleaned up all at once or not at all.
    pub fn protected_before(&self) -> Option<u64> {
        let version = self.number(PROTECTED_BEFORE)?.try_into().ok();
        version.filter(|_| self.protocol.supports(Feature::CheckpointProtection))
    }

    /// How long removed files are kept, in milliseconds. A value that does not parse keeps them all.
    pub fn file_retention(&self) -> i64 {
        self.duration("delta.deletedFileRetentionDuration", "1 week")
    }

    /// How long an application's last batch id is kept, in milliseconds. It is `i64::MAX` if unset or malformed.
    pub fn batch_retention(&self) -> i64 {
        self.duration("delta.setTransactionRetentionDuration", "")
    }

    /// How long log files are kept, in milliseconds. `None` if log cleanup is disabled.
    pub(crate) fn log_retention(&self) -> Option<i64> {
        let is_cleaned = !self.metadata.is_off("delta.enableExpiredLogCleanup");
        is_cleaned.then(|| self.duration("delta.logRetentionDuration", "30 days"))
    }

    fn duration(&self, key: &str, default: &str) -> i64 {
        duration_millis(self.metadata.property(key).unwrap_or(default)).unwrap_or(i64::MAX)
    }

    /// Returns a table property as an integer. `None` if it is absent or does not parse.
    pub(crate) fn number(&self, key: &str) -> Option<i64> {
        self.metadata.property(key)?.trim().parse().ok()
    }
}

/// Parses text such as `interval 1 week 2 days` into milliseconds. As in Delta, a negative duration is invalid.
pub(crate) fn duration_millis(text: &str) -> Option<i64> {
    let words: Vec<_> =
        text.split_whitespace().filter(|word| !word.eq_ignore_ascii_case("interval")).collect();
    let add = |sum: i64, part: &[&str]| {
        sum.checked_add(crate::sql::Interval::parse(&part.join(" "))?.millis()?)
    };
    words.chunks(2).try_fold(0, add).filter(|&millis| millis >= 0 && !words.is_empty())
}
