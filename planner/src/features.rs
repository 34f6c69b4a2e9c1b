//! Which tables Weir may write to. A writer feature that is not listed here means no.

use crate::actions::{Metadata, Protocol};
use crate::{Error, Result};
use serde::{Deserialize, Serialize};

/// The first version that lists its features.
const FEATURE_LISTS: i32 = 7;

/// Each feature whose rules Weir keeps, with the older writer version that implies it, if any.
const WRITER_FEATURES: [(&str, Option<i32>); 18] = [
    ("appendOnly", Some(2)),
    ("invariants", Some(2)),
    ("checkConstraints", Some(3)),
    ("changeDataFeed", Some(4)),
    ("generatedColumns", Some(4)),
    ("columnMapping", Some(5)),
    ("identityColumns", Some(6)),
    ("deletionVectors", None),
    ("domainMetadata", None),
    ("inCommitTimestamp", None),
    ("rowTracking", None),
    ("timestampNtz", None),
    ("typeWidening", None),
    ("typeWidening-preview", None),
    ("v2Checkpoint", None),
    ("vacuumProtocolCheck", None),
    ("variantType", None),
    ("variantType-preview", None),
];

/// What a version's protocol and metadata say of how the table is written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableState {
    pub protocol: Protocol,
    pub metadata: Metadata,
}

impl Protocol {
    pub fn supports(&self, feature: &str) -> bool {
        if self.min_writer_version >= FEATURE_LISTS {
            return self.writer_features.iter().flatten().any(|listed| listed == feature);
        }
        let implied = |since: i32| since <= self.min_writer_version;
        WRITER_FEATURES.iter().any(|&(name, since)| name == feature && since.is_some_and(implied))
    }

    /// Of a protocol that lists its features.
    pub(crate) fn add_writer_feature(&mut self, feature: &str) {
        if !self.supports(feature) {
            self.writer_features.get_or_insert_default().push(feature.into());
        }
    }

    /// A feature of readers is one of writers too.
    pub(crate) fn add_reader_feature(&mut self, feature: &str) {
        if !self.supports(feature) {
            self.reader_features.get_or_insert_default().push(feature.into());
            self.add_writer_feature(feature);
        }
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.min_writer_version > FEATURE_LISTS {
            let version = self.min_writer_version;
            return Err(Error::unsupported(format!(
                "writer version {version}, which the table needs"
            )));
        }
        let unknown = self.writer_features.iter().flatten().map(String::as_str);
        let unknown: Vec<_> = unknown
            .filter(|listed| WRITER_FEATURES.iter().all(|(name, _)| name != listed))
            .collect();
        if unknown.is_empty() {
            return Ok(());
        }
        Err(Error::unsupported(format!(
            "writing to a table with the feature {}. Use Spark, or drop the feature",
            unknown.join(", ")
        )))
    }

    /// Whether a commit that was made for `earlier` is valid here too.
    pub(crate) fn only_adds_to(&self, earlier: &Self) -> bool {
        let kept = |(name, _): &(&str, _)| self.supports(name) || !earlier.supports(name);
        self.check_writable().is_ok() && WRITER_FEATURES.iter().all(kept)
    }
}

impl TableState {
    /// Delta's `shouldWritePersistentDeletionVectors`.
    pub(crate) fn writes_deletion_vectors(&self) -> bool {
        self.protocol.supports("deletionVectors")
            && self.metadata.is_on("delta.enableDeletionVectors")
    }

    pub(crate) fn has_change_feed(&self) -> bool {
        self.metadata.is_on("delta.enableChangeDataFeed")
    }

    /// New files get row ids even before row tracking is enabled.
    pub fn assigns_row_ids(&self) -> bool {
        self.protocol.supports("rowTracking") && !self.metadata.is_on("delta.rowTrackingSuspended")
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
        let policy = self.metadata.property("delta.checkpointPolicy");
        self.protocol.supports("v2Checkpoint")
            && policy.is_some_and(|policy| policy.eq_ignore_ascii_case("v2"))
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
        let text = self.metadata.property(key).unwrap_or(default);
        let words: Vec<_> =
            text.split_whitespace().filter(|word| !word.eq_ignore_ascii_case("interval")).collect();
        let add = |sum: i64, part: &[&str]| {
            sum.checked_add(crate::sql::Interval::parse(&part.join(" "))?.millis()?)
        };
        words.chunks(2).try_fold(0, add).filter(|_| !words.is_empty()).unwrap_or(i64::MAX)
    }

    pub(crate) fn number(&self, key: &str) -> Option<i64> {
        self.metadata.property(key)?.trim().parse().ok()
    }
}
