//! A stage's scan of table files, whose plan may depend on the output of earlier stages.

use std::sync::Arc;

use weir_engine::dv::Descriptor;
use weir_engine::exec::{FileRows, RowIndexes, SortedRows};
use weir_engine::task::Broadcast;

use crate::{ChangeOf, DataFile, FileSplit, Plan, Result, Selection};

type PlanScan = dyn Fn(&Received) -> Result<Plan> + Send + Sync;

/// The files of a table that a stage reads, and the plan with which it reads them.
pub struct FileScan {
    /// The folder against which the files' deletion vectors are resolved.
    pub root: String,
    /// If set, there is one task for each entry, and it reads that many consecutive files, each whole.
    pub(crate) bins: Option<Vec<usize>>,
    choice: FileChoice,
}

enum FileChoice {
    Made(Box<Plan>, Arc<Selection>),
    Awaited(Box<PlanScan>, Vec<DataFile>),
}

/// What earlier stages have sent to a scan.
#[derive(Default)]
pub struct Received {
    pub broadcast: Broadcast,
    pub positions: RowIndexes,
    /// Rows for those positions, sorted by file and position.
    pub rows_by_file: Option<Arc<SortedRows>>,
}

impl FileScan {
    /// Creates a scan of files that are already selected.
    pub(crate) fn new(plan: Plan, selection: Arc<Selection>, root: &str) -> Self {
        Self { root: root.into(), bins: None, choice: FileChoice::Made(plan.into(), selection) }
    }

    /// Creates a scan of those `files` that `plan` cannot skip.
    pub(crate) fn choosing(plan: Plan, files: Vec<DataFile>, root: &str) -> Result<Self> {
        let selection = plan.select_files(files)?;
        Ok(Self::new(plan, selection.into(), root))
    }

    /// Creates a scan that is planned, and selects among `files`, only once earlier stages have sent their broadcast
    /// and their row positions.
    pub(crate) fn awaiting(
        plan: impl Fn(&Received) -> Result<Plan> + Send + Sync + 'static,
        files: Vec<DataFile>,
        root: &str,
    ) -> Self {
        Self { root: root.into(), bins: None, choice: FileChoice::Awaited(Box::new(plan), files) }
    }

    /// Returns the files that the scan may read. A broadcast may still rule some out.
    pub fn files(&self) -> &[DataFile] {
        match &self.choice {
            FileChoice::Made(_, selection) => &selection.files,
            FileChoice::Awaited(_, files) => files,
        }
    }

    /// Returns the total size of the files that the scan may read.
    pub fn bytes(&self) -> u64 {
        self.files().iter().fold(0, |sum, file| file.add.size.saturating_add(sum))
    }

    /// Returns the final plan and the files to read, given what earlier stages sent.
    pub fn resolve(&self, received: &Received) -> Result<(Plan, Arc<Selection>)> {
        match &self.choice {
            FileChoice::Made(plan, selection) => Ok((Plan::clone(plan), selection.clone())),
            FileChoice::Awaited(_, files) => self.resolve_among(files, received),
        }
    }

    /// Like [`Self::resolve`], for one task's share of the files. A file that awaits positions is read only at those
    /// positions, and is skipped if none were sent.
    pub fn resolve_among(
        &self,
        files: &[DataFile],
        received: &Received,
    ) -> Result<(Plan, Arc<Selection>)> {
        let (plan, mut reads) = (self.plan(received)?, Vec::new());
        for file in files {
            if !file.awaits_positions {
                reads.push(file.clone());
                continue;
            }
            for are_updates in [false, true] {
                let Some(rows) = received.positions.get(&FileRows { file: file.id, are_updates })
                else {
                    continue;
                };
                reads.push(DataFile {
                    only: Some(Descriptor::inline(rows.clone())?),
                    change: file.change.map(|change| ChangeOf { is_update: are_updates, ..change }),
                    ..file.clone()
                });
            }
        }
        let selection = plan.select_files(reads)?;
        Ok((plan, selection.into()))
    }

    /// Returns the splits of each task, for a runner with `threads` threads.
    pub fn tasks(&self, plan: &Plan, selection: &Selection, threads: usize) -> Vec<Vec<FileSplit>> {
        let Some(bins) = &self.bins else { return plan.tasks(selection, threads) };
        let mut splits = (0..).map(FileSplit::whole);
        bins.iter().map(|&files| splits.by_ref().take(files).collect()).collect()
    }

    /// Returns the plan and the files as far as they are known before the job runs.
    pub(crate) fn preview(&self) -> Result<(Plan, Arc<Selection>)> {
        let whole = |file: &DataFile| DataFile { awaits_positions: false, ..file.clone() };
        match &self.choice {
            FileChoice::Made(..) => self.resolve(&Received::default()),
            FileChoice::Awaited(_, files) => {
                self.resolve_among(&Vec::from_iter(files.iter().map(whole)), &Received::default())
            }
        }
    }

    pub(super) fn plan(&self, received: &Received) -> Result<Plan> {
        match &self.choice {
            FileChoice::Made(plan, _) => Ok(Plan::clone(plan)),
            FileChoice::Awaited(plan, _) => plan(received),
        }
    }
}
