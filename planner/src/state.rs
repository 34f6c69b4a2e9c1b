//! What a version's protocol, metadata and clustering columns say of how its table is written.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::actions::{Action, Domain, Metadata, Protocol};
use crate::settings::{ICEBERG_COMPAT, PROTECTED_BEFORE};
use crate::{Error, Feature, Result};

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
    /// `clustering` is the configuration of [`CLUSTERING_DOMAIN`].
    pub fn new(protocol: Protocol, metadata: Metadata, clustering: Option<&str>) -> Self {
        let domain: Value = clustering.and_then(|json| json.parse().ok()).unwrap_or_default();
        // The protocol's example has a name where Delta writes a path.
        let path = |column: &Value| match column.as_str() {
            Some(name) => Some(crate::sql::split_path(name)),
            None => serde_json::from_value(column.clone()).ok(),
        };
        let columns = domain["clusteringColumns"].as_array().into_iter().flatten();
        Self { protocol, metadata, clustering: columns.filter_map(path).collect() }
    }

    /// The actions that lead here from `old`, or that create the table.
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

    /// Delta's `shouldWritePersistentDeletionVectors`.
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

    /// New files get row ids even before row tracking is enabled.
    pub fn assigns_row_ids(&self) -> bool {
        self.protocol.supports(Feature::RowTracking)
            && !self.metadata.is_on("delta.rowTrackingSuspended")
    }

    pub fn has_commit_timestamps(&self) -> bool {
        self.metadata.is_on("delta.enableInCommitTimestamps")
    }

    pub(crate) fn check_removable(&self) -> Result<()> {
        if self.metadata.is_on("delta.appendOnly") {
            let message = "the table has delta.appendOnly = true, so its rows cannot be changed";
            return Err(Error::spark("DELTA_CANNOT_MODIFY_APPEND_ONLY", message));
        }
        Ok(())
    }

    pub fn is_checkpoint_due(&self, version: u64) -> bool {
        let interval = self.number("delta.checkpointInterval").filter(|&interval| interval > 0);
        version > 0 && version.is_multiple_of(interval.unwrap_or(10) as u64)
    }

    pub fn has_v2_checkpoints(&self) -> bool {
        self.protocol.supports(Feature::V2Checkpoint) && self.asks_for_v2_checkpoints()
    }

    pub(crate) fn asks_for_v2_checkpoints(&self) -> bool {
        let policy = self.metadata.property("delta.checkpointPolicy");
        policy.is_some_and(|policy| policy.eq_ignore_ascii_case("v2"))
    }

    /// Whether files must be readable as Iceberg's too.
    pub(crate) fn is_iceberg_compatible(&self) -> bool {
        self.metadata.is_on(ICEBERG_COMPAT)
    }

    /// The version before which the log is cleaned whole or not at all, since it has a dropped feature.
    pub fn protected_before(&self) -> Option<u64> {
        let version = self.number(PROTECTED_BEFORE)?.try_into().ok();
        version.filter(|_| self.protocol.supports(Feature::CheckpointProtection))
    }

    /// How long removed files are kept, in milliseconds. A value that does not parse keeps them all.
    pub fn file_retention(&self) -> i64 {
        self.duration("delta.deletedFileRetentionDuration", "1 week")
    }

    /// How long an application's last batch is remembered, in milliseconds.
    pub fn batch_retention(&self) -> i64 {
        self.duration("delta.setTransactionRetentionDuration", "")
    }

    /// The same for the log. `None` if it is never cleaned.
    pub(crate) fn log_retention(&self) -> Option<i64> {
        let is_cleaned = !self.metadata.is_off("delta.enableExpiredLogCleanup");
        is_cleaned.then(|| self.duration("delta.logRetentionDuration", "30 days"))
    }

    fn duration(&self, key: &str, default: &str) -> i64 {
        duration_millis(self.metadata.property(key).unwrap_or(default)).unwrap_or(i64::MAX)
    }

    pub(crate) fn number(&self, key: &str) -> Option<i64> {
        self.metadata.property(key)?.trim().parse().ok()
    }
}

/// From text such as `interval 1 week 2 days`. As in Delta, it cannot be negative.
pub(crate) fn duration_millis(text: &str) -> Option<i64> {
    let words: Vec<_> =
        text.split_whitespace().filter(|word| !word.eq_ignore_ascii_case("interval")).collect();
    let add = |sum: i64, part: &[&str]| {
        sum.checked_add(crate::sql::Interval::parse(&part.join(" "))?.millis()?)
    };
    words.chunks(2).try_fold(0, add).filter(|&millis| millis >= 0 && !words.is_empty())
}
