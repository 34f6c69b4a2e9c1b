//! What tasks did, in terms of log actions. A report has no row data, and can be sent between machines.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_engine::exec::{FileKind, Outcome, Totals};

use super::JobPlan;
use crate::actions::Action;
use crate::commit::now_millis;
use crate::target_record::encode_sequence;
use crate::write::Target;
use crate::{Result, Selection};

/// The new files and the counts of a task that succeeded. The reports of many tasks can be summed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TaskReport {
    pub(crate) files: Vec<NewFile>,
    /// The greatest AutoCDC sequence that each task saw, encoded as in AutoCDC's record.
    pub(crate) last_sequences: Vec<String>,
    /// The sequences of the snapshots and truncates that each task saw, in the same encoding.
    pub(crate) snapshots: Vec<String>,
    pub totals: Totals,
}

/// A file that a task has written, with its action for the log.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewFile {
    pub kind: FileKind,
    pub rows: u64,
    pub size: u64,
    /// The `add` or the `cdc` that publishes it.
    pub action: Action,
}

impl JobPlan {
    /// Converts the `outcome` of some tasks of one stage into a report. `read` has the files that they read, whose
    /// statistics are reused for columns that were copied without decoding.
    pub fn report(&self, outcome: Outcome, read: &[Arc<Selection>]) -> Result<TaskReport> {
        TaskReport::new(outcome, &self.targets, read)
    }
}

impl TaskReport {
    pub(crate) fn new(
        outcome: Outcome,
        targets: &[Target],
        read: &[Arc<Selection>],
    ) -> Result<Self> {
        let has_copies = outcome.files.iter().any(|file| file.copied_from.is_some());
        let read = read.iter().filter(|_| has_copies).flat_map(|selection| &selection.files);
        let read: HashMap<_, _> = read.map(|file| (&file.location, file)).collect();
        let (now, mut files) = (now_millis(), Vec::new());
        for file in &outcome.files {
            let is_state = |kind| kind == FileKind::State;
            let target =
                targets.iter().find(|target| is_state(target.data.kind) == is_state(file.kind));
            let target = target.ok_or_else(|| {
                weir_engine::Error::Internal(format!("{} is in no table", file.path))
            })?;
            let source = file.copied_from.as_ref().and_then(|location| read.get(location).copied());
            let action = target.publish(file, source, now);
            files.push(NewFile { kind: file.kind, rows: file.rows, size: file.size, action });
        }
        let last_sequences = outcome.last_sequences.into_iter().map(encode_sequence);
        Ok(Self {
            files,
            last_sequences: last_sequences.collect::<Result<_>>()?,
            snapshots: outcome.snapshots.into_iter().map(encode_sequence).collect::<Result<_>>()?,
            totals: outcome.totals,
        })
    }

    pub(crate) fn written(&self, kind: FileKind) -> impl Iterator<Item = &NewFile> + Clone {
        self.files.iter().filter(move |file| file.kind == kind)
    }

    /// Returns the `add` and `cdc` actions of the new files. Hidden state files are left out.
    pub(crate) fn actions(&self) -> impl Iterator<Item = Action> {
        self.files
            .iter()
            .filter(|file| file.kind != FileKind::State)
            .map(|file| file.action.clone())
    }
}

impl std::iter::Sum for TaskReport {
    fn sum<I: Iterator<Item = Self>>(reports: I) -> Self {
        reports.fold(Self::default(), |mut sum, report| {
            sum.files.extend(report.files);
            sum.last_sequences.extend(report.last_sequences);
            sum.snapshots.extend(report.snapshots);
            sum.totals += report.totals;
            sum
        })
    }
}
