//! A command as a list of stages and a commit, which any runner can execute without knowing the command.
//!
//! Stages run in order. Each sends its output to the next stage that takes that kind of input: rows to
//! the next stage that receives rows, and positions or a broadcast to the next one that scans files.

mod file_scan;
mod report;
mod schedule;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use weir_engine::exec::{BroadcastPlan, Input, OperatorPlan, Stage};
use weir_engine::keys::KeyMatches;
use weir_engine::types::Field;

pub use file_scan::{FileScan, Received};
pub(crate) use report::NewFile;
pub use report::TaskReport;
pub use schedule::{Slots, row_tasks};

use crate::autocdc::HiddenState;
use crate::write::Target;
use crate::{Error, Keys, Plan, Result, Transaction};

type CheckSource = dyn Fn(&TaskReport) -> Result<bool> + Send + Sync;
type Finish = dyn Fn(Vec<TaskReport>, Duration) -> Result<Finished> + Send + Sync;

/// A plan's stages depend only on the request and the table's definition, and not on which files it
/// has. So a task on another machine plans the job again without the files, and is given its own.
#[derive(Default)]
pub struct JobPlan {
    /// Only the first may read the source, and only the last may give the result.
    pub stages: Vec<JobStage>,
    /// What its explanation begins with.
    pub(crate) notes: Vec<String>,
    /// The tables that its tasks write to.
    pub(crate) targets: Vec<Target>,
    /// The request's list of keys.
    pub(crate) keys: Option<Keys>,
    pub(crate) check_source: Option<Box<CheckSource>>,
    pub(crate) finish: Option<Box<Finish>>,
}

pub struct JobStage {
    pub name: &'static str,
    pub input: StageInput,
    pub output: StageOutput,
    /// What its rows tell the next scan of files.
    pub broadcast: Option<BroadcastPlan>,
}

pub enum StageInput {
    /// The request's source, which the host has.
    Source(Box<Plan>),
    /// A table's files.
    Files(Vec<FileScan>),
    /// The rows that earlier stages sent.
    Rows(Stage),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StageOutput {
    /// Only its report.
    Nothing,
    /// Rows for the caller.
    Result,
    /// Rows for one task.
    Gather,
    /// Rows for tasks that each get all the rows of some keys, in the order of these columns.
    ByKey(Vec<usize>),
    /// The positions in its outcome, for the tasks that read those files.
    ByFile,
}

/// What a job has to commit.
pub struct Finished {
    /// It has no actions when the job changes nothing.
    pub transaction: Transaction,
    /// What an AutoCDC batch must store first.
    pub hidden_state: Option<HiddenState>,
}

impl JobPlan {
    /// Checks the report of the stage that read the source, before any other starts. It gives whether the
    /// others have work to do.
    pub fn check_source(&self, report: &TaskReport) -> Result<bool> {
        self.check_source.as_ref().map_or(Ok(true), |check| check(report))
    }

    /// `reports` has the sum of each stage's reports, for the stages that ran. `elapsed` is the whole
    /// command's time so far.
    pub fn finish(&self, mut reports: Vec<TaskReport>, elapsed: Duration) -> Result<Finished> {
        let finish =
            self.finish.as_ref().ok_or_else(|| Error::Request("it commits nothing".into()))?;
        let key_matches = self.key_matches(&reports);
        reports.resize_with(self.stages.len(), TaskReport::default);
        let mut finished = finish(reports, elapsed)?;
        finished
            .transaction
            .metrics
            .extend(key_matches.map(|keys| ("numKeysUnmatched", keys.unmatched)));
        Ok(finished)
    }

    /// For a request with a list of keys, once all rows have been read.
    pub fn key_matches(&self, reports: &[TaskReport]) -> Option<KeyMatches> {
        self.keys.as_ref().map(|keys| keys.matches(reports))
    }

    /// The size of the table's files that it may read.
    pub fn bytes(&self) -> u64 {
        self.scans().fold(0, |sum, scan| scan.bytes().saturating_add(sum))
    }

    pub fn scans(&self) -> impl Iterator<Item = &FileScan> {
        self.stages.iter().flat_map(JobStage::scans)
    }

    /// The columns by which the stage with this number needs its rows sorted.
    pub fn sort_keys(&self, receiver: usize) -> Option<&[usize]> {
        let is_sorted = matches!(self.stages.get(receiver)?.input, StageInput::Rows(_));
        self.stages[self.senders(receiver)].iter().find_map(|sender| match &sender.output {
            StageOutput::ByKey(keys) if is_sorted => Some(&keys[..]),
            _ => None,
        })
    }

    /// The stage that tells the scan with this number what to read: by a broadcast, or by positions.
    pub fn informant(&self, scan: usize) -> Option<(usize, &JobStage)> {
        let informs =
            |stage: &JobStage| stage.broadcast.is_some() || stage.output == StageOutput::ByFile;
        self.senders(scan)
            .map(|number| (number, &self.stages[number]))
            .rfind(|(_, stage)| informs(stage))
    }

    /// Whether the stage with this number is part of an exchange by key that has no rows.
    pub fn is_needless(&self, number: usize) -> bool {
        let stage = &self.stages[number];
        match (&stage.input, &stage.output) {
            (StageInput::Files(scans), StageOutput::ByKey(_)) => {
                scans.iter().all(|scan| scan.files().is_empty())
            }
            (StageInput::Rows(_), _) => self.senders(number).all(|sender| self.is_needless(sender)),
            _ => false,
        }
    }

    /// The stages whose output may reach `receiver`: those since the last with its kind of input.
    fn senders(&self, receiver: usize) -> Range<usize> {
        let kind = |number: usize| std::mem::discriminant(&self.stages[number].input);
        let last = (0..receiver).rfind(|&earlier| kind(earlier) == kind(receiver));
        // A stage can send to the next of its own kind.
        last.unwrap_or(0)..receiver
    }

    /// `finish` is given each stage's report, and the command's time.
    pub(crate) fn committing(
        self,
        finish: impl Fn(Vec<TaskReport>, Duration) -> Result<Transaction> + Send + Sync + 'static,
    ) -> Self {
        let finish = move |reports, elapsed| {
            Ok(Finished { transaction: finish(reports, elapsed)?, hidden_state: None })
        };
        Self { finish: Some(Box::new(finish)), ..self }
    }
}

impl JobStage {
    pub(crate) fn of_source(plan: Plan, output: StageOutput) -> Self {
        Self {
            name: plan.stage.name,
            input: StageInput::Source(plan.into()),
            output,
            broadcast: None,
        }
    }

    pub(crate) fn of_files(name: &'static str, scans: Vec<FileScan>, output: StageOutput) -> Self {
        Self { name, input: StageInput::Files(scans), output, broadcast: None }
    }

    /// `columns` are those of its result, if it gives one.
    pub(crate) fn of_rows(
        name: &'static str,
        operators: Vec<OperatorPlan>,
        columns: Arc<[Field]>,
        output: StageOutput,
    ) -> Self {
        let stage = Stage { name, input: Input::Rows, operators, output: columns };
        Self { name, input: StageInput::Rows(stage), output, broadcast: None }
    }

    pub fn scans(&self) -> &[FileScan] {
        if let StageInput::Files(scans) = &self.input { scans } else { &[] }
    }
}
