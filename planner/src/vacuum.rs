//! Which files under a table VACUUM may take, and when it must first stop other writers.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::actions::Action;
use crate::commit::ReadSet;
use crate::{Error, Metrics, Result, TableState, Transaction, VacuumRequest};

const HOUR_MILLIS: i64 = 3_600_000;
/// Delta's default retention, on which its own VACUUM relies to spare the files of a writer at work.
const SAFE_AGE_MILLIS: i64 = 7 * 24 * HOUR_MILLIS;
const OPERATION: &str = "VACUUM START";
/// In the notice, a file time that is later than that of every file to be deleted.
const DELETES_BEFORE: &str = "deletesBefore";

/// In the notice, the time before which a file must have been removed from the table to be deleted.
const REMOVED_BEFORE: &str = "removedBefore";

/// The retention of one VACUUM. Times are in milliseconds since 1970.
#[derive(Debug, Clone)]
pub struct Vacuum {
    state: TableState,
    retention: i64,
}

impl Vacuum {
    pub fn new(request: &VacuumRequest, state: TableState) -> Result<Self> {
        state.protocol.check_writable()?;
        crate::settings::check_retentions(&state.metadata)?;
        let least = state.file_retention();
        let retention = request.retain_hours.map_or(least, |hours| i64::from(hours) * HOUR_MILLIS);
        if retention < least && !request.no_retention_check {
            let message = format!(
                "the table keeps removed files for {} hours. With less, readers of older versions fail, and a writer at work that is not Weir can lose its files. If there are none, add --no-retention-check",
                least / HOUR_MILLIS
            );
            return Err(Error::spark("DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT", message));
        }
        Ok(Self { state, retention })
    }

    /// A version that was replaced before this time is not retained. With no retention, only the
    /// latest version is, whatever the clocks say.
    pub fn files_before(&self, now: i64) -> i64 {
        if self.retention == 0 { i64::MAX } else { now.saturating_sub(self.retention) }
    }

    /// The same for the log, or `None` when the table keeps all of it. A version whose files are
    /// retained keeps its log too.
    pub fn log_before(&self, now: i64) -> Option<i64> {
        self.state.log_retention().map(|kept| now.saturating_sub(kept.max(self.retention)))
    }

    /// The version before which the log may only be deleted whole.
    pub fn protected_before(&self) -> Option<u64> {
        self.state.protected_before()
    }

    /// Whether the retention is so short that no file may be deleted without a notice.
    pub fn is_short(&self) -> bool {
        self.retention < SAFE_AGE_MILLIS
    }

    /// The commit that precedes the deletion of files whose latest time is `newest`. A writer that
    /// has not committed yet must read it, and learns from it whether its own files are at risk.
    pub fn notice(&self, newest: i64, now: i64, metrics: Metrics) -> Transaction {
        Transaction {
            parameters: json!({DELETES_BEFORE: newest.saturating_add(1).to_string(), REMOVED_BEFORE: self.files_before(now).to_string()}),
            reads: ReadSet::Only(HashSet::new()),
            metrics,
            ..Transaction::new(OPERATION, self.state.clone(), Vec::new())
        }
    }

    /// If `commit` announces a VACUUM, the file time before which it may delete uncommitted files.
    /// Spark and delta-rs state their retention instead.
    pub fn announced_in(commit: &[Action]) -> Option<i64> {
        Self::cutoff_in(commit, DELETES_BEFORE)
    }

    /// If `commit` announces a VACUUM, the time of removal before which it may delete a former file.
    pub fn released_in(commit: &[Action]) -> Option<i64> {
        Self::cutoff_in(commit, REMOVED_BEFORE)
    }

    fn cutoff_in(commit: &[Action], own_parameter: &str) -> Option<i64> {
        let mut infos = commit.iter().flat_map(|action| &action.commit_info);
        let info = infos.find(|info| info["operation"] == OPERATION)?;
        let number = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok());
        let parameter = |name| number(&info["operationParameters"][name]);
        parameter(own_parameter).or_else(|| {
            let retention =
                parameter("specifiedRetentionMillis").or(parameter("defaultRetentionMillis"))?;
            Some(number(&info["timestamp"])?.saturating_sub(retention))
        })
    }

    /// Whether a path under the table's folder is one of data. As in Delta, a name that starts with a dot
    /// or an underscore hides it, unless that is a partition's or the folder of change files.
    pub fn may_take(path: &str, partition_columns: &[&str]) -> bool {
        let is_partition = |name: &str| {
            name.split_once('=').is_some_and(|(column, _)| partition_columns.contains(&column))
        };
        path.split('/').all(|name| {
            !name.starts_with(['.', '_']) || name == "_change_data" || is_partition(name)
        })
    }
}
