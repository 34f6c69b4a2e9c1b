//! Decides which files VACUUM may delete, and builds the notice: the commit that warns other writers beforehand.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::actions::Action;
use crate::commit::ReadSet;
use crate::{Error, Metrics, Result, TableState, Transaction, VacuumRequest};

const HOUR_MILLIS: i64 = 3_600_000;
/// Delta's default retention. Delta's own VACUUM relies on it to spare the uncommitted files of running writers.
const SAFE_AGE_MILLIS: i64 = 7 * 24 * HOUR_MILLIS;
const OPERATION: &str = "VACUUM START";
/// The notice's parameter for a time later than the modification time of every file to be deleted.
const DELETES_BEFORE: &str = "deletesBefore";

/// The notice's parameter for the time before which a file must have left the table to be deleted.
const REMOVED_BEFORE: &str = "removedBefore";

/// The retention of one VACUUM. Times are in milliseconds since 1970.
#[derive(Debug, Clone)]
pub struct Vacuum {
    state: TableState,
    retention: i64,
}

impl Vacuum {
    /// Fails if Weir cannot write the table, if a retention property does not parse, or if the requested retention is
    /// shorter than the table's and `no_retention_check` is not set.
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

    /// Returns the retention cutoff: a version that was replaced before it is not retained. With a retention of zero,
    /// only the latest version is retained, whatever the clocks say.
    pub fn files_before(&self, now: i64) -> i64 {
        if self.retention == 0 { i64::MAX } else { now.saturating_sub(self.retention) }
    }

    /// Returns the retention cutoff for log files, or `None` if the table keeps its whole log. A version whose data
    /// files are retained keeps its log too.
    pub fn log_before(&self, now: i64) -> Option<i64> {
        self.state.log_retention().map(|kept| now.saturating_sub(kept.max(self.retention)))
    }

    /// Returns the version before which the log must be deleted all at once or not at all.
    pub fn protected_before(&self) -> Option<u64> {
        self.state.protected_before()
    }

    /// Whether the retention is so short that no file may be deleted without a notice.
    pub fn is_short(&self) -> bool {
        self.retention < SAFE_AGE_MILLIS
    }

    /// Builds the commit that must precede the deletion. `newest` is the latest modification time of the files to
    /// delete. A writer that has not committed yet must read the notice, and learns whether its own files are at risk.
    pub fn notice(&self, newest: i64, now: i64, metrics: Metrics) -> Transaction {
        Transaction {
            parameters: json!({DELETES_BEFORE: newest.saturating_add(1).to_string(), REMOVED_BEFORE: self.files_before(now).to_string()}),
            reads: ReadSet::Only(HashSet::new()),
            metrics,
            ..Transaction::new(OPERATION, self.state.clone(), Vec::new())
        }
    }

    /// If `commit` announces a VACUUM, returns the modification time before which it may delete uncommitted files.
    /// Spark and delta-rs record only their retention, from which the time is derived.
    pub fn announced_in(commit: &[Action]) -> Option<i64> {
        Self::cutoff_in(commit, DELETES_BEFORE)
    }

    /// If `commit` announces a VACUUM, returns its cutoff: it may delete the files that left the table before then.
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

    /// Whether VACUUM may delete this path, which is relative to the table's folder. As in Delta, a name that starts
    /// with a dot or an underscore is hidden and spared, unless it is a partition folder or `_change_data`.
    pub fn may_take(path: &str, partition_columns: &[&str]) -> bool {
        let is_partition = |name: &str| {
            name.split_once('=').is_some_and(|(column, _)| partition_columns.contains(&column))
        };
        path.split('/').all(|name| {
            !name.starts_with(['.', '_']) || name == "_change_data" || is_partition(name)
        })
    }
}
