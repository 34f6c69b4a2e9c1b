//! A stage's read of some files, which may be planned only once earlier stages have ended.

use std::sync::Arc;

use weir_engine::dv::Descriptor;
use weir_engine::exec::{Broadcast, FileRows, RowIndexes, SortedRows};

use crate::changes::ChangeOf;
use crate::{DataFile, FileSplit, Plan, Result, Selection};

type PlanScan = dyn Fn(&Received) -> Result<Plan> + Send + Sync;

/// The files of a table that a stage reads, and the plan with which it reads them.
pub struct FileScan {
    /// The folder of the files' deletion vectors.
    pub root: String,
    /// If present, each task reads this many whole files, in their order.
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
    /// Of files that are chosen already.
    pub(crate) fn new(plan: Plan, selection: Arc<Selection>, root: &str) -> Self {
        Self { root: root.into(), bins: None, choice: FileChoice::Made(plan.into(), selection) }
    }

    /// Of those of `files` that `plan` may need.
    pub(crate) fn choosing(plan: Plan, files: Vec<DataFile>, root: &str) -> Result<Self> {
        let selection = plan.select_files(files)?;
        Ok(Self::new(plan, selection.into(), root))
    }

    /// It chooses among `files` once it has the broadcast, and the positions that any of them await.
    pub(crate) fn awaiting(
        plan: impl Fn(&Received) -> Result<Plan> + Send + Sync + 'static,
        files: Vec<DataFile>,
        root: &str,
    ) -> Self {
        Self { root: root.into(), bins: None, choice: FileChoice::Awaited(Box::new(plan), files) }
    }

    /// Those that it may read.
    pub fn files(&self) -> &[DataFile] {
        match &self.choice {
            FileChoice::Made(_, selection) => &selection.files,
            FileChoice::Awaited(_, files) => files,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.files().iter().fold(0, |sum, file| file.add.size.saturating_add(sum))
    }

    /// What to read of all its files.
    pub fn resolve(&self, received: &Received) -> Result<(Plan, Arc<Selection>)> {
        match &self.choice {
            FileChoice::Made(plan, selection) => Ok((Plan::clone(plan), selection.clone())),
            FileChoice::Awaited(_, files) => self.resolve_among(files, received),
        }
    }

    /// What to read of `files`, which are one task's share.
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

    /// The splits of each task, for a runner with so many threads.
    pub fn tasks(&self, plan: &Plan, selection: &Selection, threads: usize) -> Vec<Vec<FileSplit>> {
        let Some(bins) = &self.bins else { return plan.tasks(selection, threads) };
        let mut splits = (0..).map(FileSplit::whole);
        bins.iter().map(|&files| splits.by_ref().take(files).collect()).collect()
    }

    /// Its plan and its files, as far as they are known before the job runs.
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
