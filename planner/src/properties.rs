//! The names of the table properties that actions and table states read. `settings/table.rs` classifies them, with all others.

/// The property that turns the change data feed on.
pub const CHANGE_FEED: &str = "delta.enableChangeDataFeed";

/// The former key of [`CHANGE_FEED`], which Delta still reads.
pub const FORMER_CHANGE_FEED: &str = "delta.enableChangeDataCapture";

/// Returns the former name of a property, which Delta still reads when `key` is absent.
pub fn former_name(key: &str) -> Option<&'static str> {
    (key == CHANGE_FEED).then_some(FORMER_CHANGE_FEED)
}

/// The table property that enables `icebergCompatV2`.
pub const ICEBERG_COMPAT: &str = "delta.enableIcebergCompatV2";

/// The version before which the log must be cleaned up all at once or not at all.
pub const PROTECTED_BEFORE: &str = "delta.requireCheckpointProtectionBeforeVersion";
