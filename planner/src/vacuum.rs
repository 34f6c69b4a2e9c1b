//! Which files under a table VACUUM may take, and when it must first stop other writers.

use std::collections::HashSet;

use serde_json::json;

use crate::commit::{DELETES_BEFORE, Reads, now_millis};
use crate::{Error, Result, TableState, Transaction, VacuumRequest};

const HOUR_MILLIS: i64 = 3_600_000;
/// No command runs this long, so no file of this age is still waiting for its commit.
const SAFE_AGE_MILLIS: i64 = 7 * 24 * HOUR_MILLIS;

/// Times are in milliseconds since 1970.
#[derive(Debug, Clone)]
pub struct Vacuum {
    /// A version that was replaced before this is not retained.
    pub files_before: i64,
    /// `None` when the table keeps its whole log.
    pub log_before: Option<i64>,
    /// To be committed first. A writer of Weir's whose new files could be taken then loses to it.
    pub notice: Option<Transaction>,
}

impl Vacuum {
    pub fn new(request: &VacuumRequest, state: &TableState) -> Result<Self> {
        state.protocol.check_writable()?;
        let (now, least) = (now_millis(), state.file_retention());
        let retention = request.retain_hours.map_or(least, |hours| i64::from(hours) * HOUR_MILLIS);
        if retention < least && !request.no_retention_check {
            let message = format!(
                "the table keeps removed files for {} hours. With less, readers of older versions fail, and a writer at work that is not Weir can lose its files. If there are none, add --no-retention-check",
                least / HOUR_MILLIS
            );
            return Err(Error::spark("DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT", message));
        }
        let files_before = now.saturating_sub(retention);
        let notice = (retention < SAFE_AGE_MILLIS).then(|| Transaction {
            parameters: json!({DELETES_BEFORE: files_before.to_string()}),
            reads: Reads::Only(HashSet::new()),
            ..Transaction::new("VACUUM START", state.clone(), Vec::new())
        });
        // A version whose files are retained keeps its log too.
        let log_before =
            state.log_retention().map(|kept| now.saturating_sub(kept).min(files_before));
        Ok(Self { files_before, log_before, notice })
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
