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

use weir_engine::exec::{BroadcastPlan, Feed, Input, OperatorPlan, Stage};
use weir_engine::keys::{KeyFilter, KeyMatches};
use weir_engine::types::Field;

pub use file_scan::{FileScan, Received};
pub(crate) use report::NewFile;
pub use report::TaskReport;
pub use schedule::{Slots, row_tasks};

use crate::autocdc::HiddenState;
use crate::write::Target;
use crate::{Error, KeyListFilter, Plan, Result, Transaction};

type CheckSource = dyn Fn(&TaskReport) -> Result<bool> + Send + Sync;
type RowsRead = dyn Fn(Option<&Arc<KeyFilter>>) -> Result<Plan> + Send + Sync;
type MakeTasks = dyn Fn(&Received, Slots) -> (Stage, Vec<Feed>) + Send + Sync;
type Finish = dyn Fn(Vec<TaskReport>, Duration) -> Result<Finished> + Send + Sync;

/// A plan's stages depend only on the request and the table's definition, and not on which files it
/// has. So a task on another machine plans the job again without the files, and is given its own.
#[derive(Default)]
pub struct JobPlan {
    /// Only the first may read the source, and only the last may give the result.
    pub stages: Vec<JobStage>,
    /// What runs in place of the later stages if the source's rows outgrow their broadcast. The first of
    /// these takes those rows as they come, in the same tasks.
    pub detour: Vec<JobStage>,
    /// What its explanation begins with.
    pub(crate) notes: Vec<String>,
    /// The tables that its tasks write to.
    pub(crate) targets: Vec<Target>,
    /// The request's list of keys.
    pub(crate) keys: Option<KeyListFilter>,
    pub(crate) check_source: Option<Box<CheckSource>>,
    pub(crate) rows_read: Option<Box<RowsRead>>,
    pub(crate) finish: Option<Box<Finish>>,
}

/// One stage of a job: what it reads, and where its rows go.
pub struct JobStage {
    pub name: &'static str,
    pub input: StageInput,
    pub output: StageOutput,
    /// What its rows tell the next scan of files.
    pub broadcast: Option<BroadcastPlan>,
}

/// What a stage reads: the request's source, a table's files, or the rows of an earlier stage.
pub enum StageInput {
    /// The request's source, which the host has.
    Source(Box<Plan>),
    /// A table's files.
    Files(Vec<FileScan>),
    /// The rows that earlier stages sent.
    Rows(Stage),
    /// The broadcast that the stage before it had, and that stage's positions. It makes its tasks of those.
    Received(Box<MakeTasks>),
}

/// How a stage's rows reach the next stage, or the caller.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StageOutput {
    /// Only its report.
    Nothing,
    /// Rows for the caller.
    Result,
    /// Rows for one task.
    Gather,
    /// Rows for tasks that each get all the rows of some keys, in the order of the columns `keys`. The rows
    /// of one key are in the order of the BIGINT column `then`, if there is one.
    ByKey { keys: Vec<usize>, then: Option<usize> },
    /// The positions in its outcome, for the tasks that read those files.
    ByFile,
    /// Rows that start with a file's id and a position, for the tasks that read those files.
    RowsByFile,
}

impl StageOutput {
    pub(crate) fn by_key(keys: Vec<usize>) -> Self {
        Self::ByKey { keys, then: None }
    }

    /// The columns by which its rows are sorted, if they are.
    pub fn sort_columns(&self) -> Option<Vec<usize>> {
        match self {
            Self::ByKey { keys, then } => Some(keys.iter().chain(then).copied().collect()),
            Self::RowsByFile => Some(vec![0, 1]),
            _ => None,
        }
    }

    fn is_for_files(&self) -> bool {
        matches!(self, Self::ByFile | Self::RowsByFile)
    }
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
        reports.resize_with(self.stages.len().max(reports.len()), TaskReport::default);
        let mut finished = finish(reports, elapsed)?;
        finished
            .transaction
            .metrics
            .extend(key_matches.map(|keys| ("numKeysUnmatched", keys.unmatched)));
        Ok(finished)
    }

    /// A scan of the rows that its result depends on, for a command that can say which those are. `keys` are
    /// those of its last broadcast.
    pub fn rows_read(&self, keys: Option<&Arc<KeyFilter>>) -> Result<Option<Plan>> {
        self.rows_read.as_ref().map(|plan| plan(keys)).transpose()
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
    pub fn sort_keys(&self, receiver: usize) -> Option<Vec<usize>> {
        let is_sorted = matches!(self.stages.get(receiver)?.input, StageInput::Rows(_));
        let mut senders = self.stages[self.senders(receiver)].iter().map(|sender| &sender.output);
        senders
            .find(|output| is_sorted && matches!(output, StageOutput::ByKey { .. }))?
            .sort_columns()
    }

    /// What the stage with this number is sent by a broadcast.
    pub fn broadcast_to(&self, receiver: usize) -> Option<(usize, &BroadcastPlan)> {
        let scan = match self.stages.get(receiver)?.input {
            StageInput::Files(_) => receiver,
            StageInput::Received(_) => receiver.checked_sub(1)?,
            _ => return None,
        };
        let (sender, stage) = self.informant(scan)?;
        Some((sender, stage.broadcast.as_ref()?))
    }

    /// The stage that tells the scan with this number what to read: by a broadcast, or by positions.
    pub fn informant(&self, scan: usize) -> Option<(usize, &JobStage)> {
        let informs = |stage: &JobStage| stage.broadcast.is_some() || stage.output.is_for_files();
        self.senders(scan)
            .map(|number| (number, &self.stages[number]))
            .rfind(|(_, stage)| informs(stage))
    }

    /// Whether the stage with this number is part of an exchange by key that has no rows.
    pub fn is_needless(&self, number: usize) -> bool {
        let stage = &self.stages[number];
        match (&stage.input, &stage.output) {
            (StageInput::Files(scans), StageOutput::ByKey { .. }) => {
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
