//! Turns a finished job into a transaction that the host can commit.

use std::time::Duration;

use weir_engine::storage::Storage;
use weir_planner::{Finished, JobPlan, Result, TaskReport, Transaction};

use crate::hidden;
use crate::location::Root;

/// Builds the job's transaction from its tasks' reports, and stores any new AutoCDC manifest, which must
/// exist before the commit.
///
/// With `tidy_at`, the current time in milliseconds since 1970, it also returns the files of hidden state to
/// delete after the commit.
pub fn finish(
    job: &JobPlan,
    reports: Vec<TaskReport>,
    elapsed: Duration,
    tidy_at: Option<i64>,
    root: &Root,
    storage: &dyn Storage,
) -> Result<(Transaction, Vec<String>)> {
    let Finished { transaction, hidden_state } = job.finish(reports, elapsed)?;
    let Some(state) = hidden_state else { return Ok((transaction, Vec::new())) };
    if state.is_manifest_new {
        hidden::store_manifest(&state.manifest, &state.record, root, storage)?;
    }
    let retention = transaction.state.file_retention();
    let spare = tidy_at.map(|now| hidden::spare_files(&state, now, retention, root, storage));
    Ok((transaction, spare.transpose()?.unwrap_or_default()))
}
