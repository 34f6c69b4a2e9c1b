//! Checks for dates and timestamps that a Spark session's rebase modes forbid writing.

use weir_engine::expr::{Comparison, Expr, Op};
use weir_engine::time::Zone;
use weir_engine::types::DataType;
use weir_engine::write::Check;

use super::rules::for_all_parts;
use crate::Result;
use crate::calendars::Calendars;
use crate::sql::nested::parts_of;
use crate::sql::{Builder, literal};

impl Calendars {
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
