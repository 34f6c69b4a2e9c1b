//! A Spark session's rebase modes, which say how to treat the old dates and timestamps on which the hybrid Julian and
//! proleptic Gregorian calendars disagree.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::scan::{Rebase, ScanPlan};

const DATETIMES_READ: &str = "spark.sql.parquet.datetimeRebaseModeInRead";
const DATETIMES_WRITTEN: &str = "spark.sql.parquet.datetimeRebaseModeInWrite";
const INT96_READ: &str = "spark.sql.parquet.int96RebaseModeInRead";
const INT96_WRITTEN: &str = "spark.sql.parquet.int96RebaseModeInWrite";
const TIMESTAMP_TYPE: &str = "spark.sql.parquet.outputTimestampType";

/// The rebase modes for reading and writing. The default is Spark 4's: every value is proleptic Gregorian.
#[derive(Debug, Clone, Default)]
pub struct Calendars {
    /// The read mode for dates and INT64 timestamps in files that declare no calendar. `None` keeps the scan's own.
    unmarked_datetimes: Option<Rebase>,
    /// The same for INT96 timestamps.
    unmarked_int96: Option<Rebase>,
    /// The name of the setting, if any, that forbids writing ancient dates.
    pub forbids_dates: Option<&'static str>,
    /// The same for ancient timestamps.
    pub forbids_timestamps: Option<&'static str>,
}

impl Calendars {
    /// Reads the modes from a Spark session's settings. Any value but `LEGACY` or `EXCEPTION` means the default.
    pub fn of(settings: &BTreeMap<String, String>) -> Self {
        let value = |key: &str| settings.get(key).map(|value| value.trim().to_ascii_uppercase());
        let mode = |key| match value(key)?.as_str() {
            "LEGACY" => Some(Rebase::Legacy),
            "EXCEPTION" => Some(Rebase::Exception),
            _ => None,
        };
        let forbidding = |key| (mode(key) == Some(Rebase::Exception)).then_some(key);
        let is_int96 = value(TIMESTAMP_TYPE).is_none_or(|name| name == "INT96");
        Self {
            unmarked_datetimes: mode(DATETIMES_READ),
            unmarked_int96: mode(INT96_READ),
            forbids_dates: forbidding(DATETIMES_WRITTEN),
            forbids_timestamps: forbidding(if is_int96 {
                INT96_WRITTEN
            } else {
                DATETIMES_WRITTEN
            }),
        }
    }

    /// Returns `scan` with the session's modes for reading.
    pub fn reading(&self, mut scan: Arc<ScanPlan>) -> Arc<ScanPlan> {
        let rules = &mut Arc::make_mut(&mut scan).rules;
        rules.unmarked_datetimes = self.unmarked_datetimes.unwrap_or(rules.unmarked_datetimes);
        rules.unmarked_int96 = self.unmarked_int96.unwrap_or(rules.unmarked_int96);
        scan
    }
}
