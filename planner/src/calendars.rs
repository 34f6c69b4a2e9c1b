//! A Spark session's rebase modes, which say how to treat the old dates and timestamps on which the hybrid Julian and
//! proleptic Gregorian calendars disagree.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_engine::expr::{Comparison, Expr, Op};
use weir_engine::scan::{Rebase, ScanPlan};
use weir_engine::time::Zone;
use weir_engine::types::DataType;
use weir_engine::write::Check;

use crate::Result;
use crate::sql::nested::parts_of;
use crate::sql::{Builder, literal};
use crate::write::for_all_parts;

const DATETIMES_READ: &str = "spark.sql.parquet.datetimeRebaseModeInRead";
const DATETIMES_WRITTEN: &str = "spark.sql.parquet.datetimeRebaseModeInWrite";
const INT96_READ: &str = "spark.sql.parquet.int96RebaseModeInRead";
const INT96_WRITTEN: &str = "spark.sql.parquet.int96RebaseModeInWrite";
const TIMESTAMP_TYPE: &str = "spark.sql.parquet.outputTimestampType";

/// The rebase modes for reading and writing. The default is Spark 4's: every value is proleptic Gregorian.
#[derive(Debug, Clone, Default)]
pub struct Calendars {
    /// The read modes for files that declare no calendar. `None` keeps the scan's own mode.
    unmarked_datetimes: Option<Rebase>,
    unmarked_int96: Option<Rebase>,
    /// The name of the setting, if any, that forbids writing ancient dates, and likewise for timestamps.
    forbids_dates: Option<&'static str>,
    forbids_timestamps: Option<&'static str>,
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

    /// Returns the checks that reject ancient dates and timestamps anywhere in `value`, which is written to `column`.
    /// There are none unless a write mode is `EXCEPTION`.
    pub fn checks(&self, column: &str, value: &Expr, build: Builder<'_>) -> Result<Vec<Check>> {
        let mut checks = Vec::new();
        for (setting, data_type, start) in [
            (self.forbids_dates, DataType::Date, "1582-10-15"),
            (self.forbids_timestamps, DataType::Timestamp, "1900-01-01"),
        ] {
            let Some(setting) = setting else { continue };
            let message =
                format!("`{column}` has a {data_type} before {start}, and {setting} is EXCEPTION");
            let start = literal::typed(start, data_type, &Zone::utc())?;
            checks.extend(none_before(&start, value.clone(), build)?.map(|condition| Check {
                condition,
                class: "INCONSISTENT_BEHAVIOR_CROSS_VERSION.WRITE_ANCIENT_DATETIME",
                message,
                shown: Vec::new(),
                parameters: vec![("config", format!("\"{setting}\""))],
            }));
        }
        Ok(checks)
    }
}

/// Builds a condition that no part of `value` with the type of `start` is earlier than `start`. NULLs pass. Returns
/// `None` if no part has that type.
fn none_before(start: &Expr, value: Expr, build: Builder<'_>) -> Result<Option<Expr>> {
    if value.data_type == start.data_type {
        let is_later = build.compare(Comparison::GreaterOrEqual, value, start.clone())?;
        let or_null = vec![is_later, literal::boolean(true)];
        return Ok(Some(Expr::new(Op::Coalesce, or_null, DataType::Boolean)));
    }
    let tests = parts_of(&value.data_type).into_iter().map(|part| none_before(start, part, build));
    Ok(for_all_parts(tests.collect::<Result<_>>()?, value))
}
