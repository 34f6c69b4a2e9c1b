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

use weir_engine::exec::KeyMatches;
use weir_engine::keys::KeyFilter;
use weir_engine::task::{BroadcastPlan, Feed, Input, OperatorPlan, Stage};
use weir_engine::types::Field;

pub use file_scan::{FileScan, Received};
pub(crate) use report::NewFile;
pub use report::TaskReport;
pub use schedule::{Slots, row_tasks};

use crate::target_record::HiddenState;
use crate::write::Target;
use crate::{Error, Plan, Result, Transaction};

type CheckSource = dyn Fn(&TaskReport) -> Result<bool> + Send + Sync;
pub(crate) type CountKeyMatches = dyn Fn(&[TaskReport]) -> KeyMatches + Send + Sync;
type RowsRead = dyn Fn(Option<&Arc<KeyFilter>>) -> Result<Plan> + Send + Sync;
type MakeTasks = dyn Fn(&Received, Slots) -> (Stage, Vec<Feed>) + Send + Sync;
type Finish = dyn Fn(Vec<TaskReport>, Duration) -> Result<Finished> + Send + Sync;

/// The stages of a command, and the function that builds its commit.
///
/// The stages depend only on the request and the table's definition, not on the table's files. A task on another
/// machine can therefore plan the job again without the file list, and be sent only its own files.
#[derive(Default)]
pub struct JobPlan {
    /// Only the first stage may read the source, and only the last may produce the result.
    pub stages: Vec<JobStage>,
    /// The stages that replace all but the first if the source's rows are too large to broadcast. The first detour
    /// stage runs in the source's own tasks, and takes the rows as they are read.
    pub detour: Vec<JobStage>,
    /// The opening lines of the job's explanation.
    pub(crate) notes: Vec<String>,
    /// The tables that the job's tasks write to.
    pub(crate) targets: Vec<Target>,
    /// Present if the request has a list of keys.
    pub(crate) key_matches: Option<Box<CountKeyMatches>>,
    pub(crate) check_source: Option<Box<CheckSource>>,
    pub(crate) rows_read: Option<Box<RowsRead>>,
    pub(crate) finish: Option<Box<Finish>>,
}

/// One stage of a job: what it reads, and where its rows go.
pub struct JobStage {
    pub name: &'static str,
    pub input: StageInput,
    pub output: StageOutput,
    /// What to build from this stage's rows and send to every task of the next file scan.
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
    /// The broadcast that the previous stage received, and the positions that it produced. The function builds this
    /// stage's tasks from them.
    Received(Box<MakeTasks>),
}

/// How a stage's rows reach the next stage, or the caller.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StageOutput {
    /// The stage outputs only its report.
    Nothing,
    /// Rows for the caller.
    Result,
    /// Rows for one task.
    Gather,
    /// Rows for tasks that each get all rows of some keys, sorted by the columns `keys`. The rows of one key are sorted
    /// by the BIGINT column `then`, if there is one.
    ByKey { keys: Vec<usize>, then: Option<usize> },
    /// The row positions in the stage's outcome, sent to the tasks that read those files.
    ByFile,
    /// Rows that start with a file's id and a position, for the tasks that read those files.
    RowsByFile,
}

impl StageOutput {
    pub(crate) fn by_key(keys: Vec<usize>) -> Self {
        Self::ByKey { keys, then: None }
    }

    /// Returns the columns by which the rows must be sorted. `None` if their order does not matter.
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
    /// The transaction has no actions if the job changes nothing.
    pub transaction: Transaction,
    /// The hidden state of an AutoCDC batch, which the host must store before it commits.
    pub hidden_state: Option<HiddenState>,
}

impl JobPlan {
    /// Validates the report of the stage that read the source. Call it before any other stage starts. Returns false if
    /// the other stages have nothing to do.
    pub fn check_source(&self, report: &TaskReport) -> Result<bool> {
        self.check_source.as_ref().map_or(Ok(true), |check| check(report))
    }

    /// Builds what the job commits. `reports` has one summed report for each stage that ran, in order, and `elapsed` is
    /// the whole command's time so far. Fails if the job only reads.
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

    /// Returns a scan of the table rows that the command's result depends on, for resolving conflicts row by row.
    /// `keys` is the job's last broadcast key filter. `None` if the command cannot identify those rows.
    pub fn rows_read(&self, keys: Option<&Arc<KeyFilter>>) -> Result<Option<Plan>> {
        self.rows_read.as_ref().map(|plan| plan(keys)).transpose()
    }

    /// Counts how many of the request's listed keys matched, once all rows are read. `None` without a list of keys.
    pub fn key_matches(&self, reports: &[TaskReport]) -> Option<KeyMatches> {
        self.key_matches.as_ref().map(|count| count(reports))
    }

    /// Returns the total size of the table files that the job may read.
    pub fn bytes(&self) -> u64 {
        self.scans().fold(0, |sum, scan| scan.bytes().saturating_add(sum))
    }

    pub fn scans(&self) -> impl Iterator<Item = &FileScan> {
        self.stages.iter().flat_map(JobStage::scans)
    }

    /// Returns the columns by which the input rows of stage `receiver` must be sorted, if any.
    pub fn sort_keys(&self, receiver: usize) -> Option<Vec<usize>> {
        let is_sorted = matches!(self.stages.get(receiver)?.input, StageInput::Rows(_));
        let mut senders = self.stages[self.senders(receiver)].iter().map(|sender| &sender.output);
        senders
            .find(|output| is_sorted && matches!(output, StageOutput::ByKey { .. }))?
            .sort_columns()
    }

    /// Returns the broadcast that stage `receiver` gets, if any, with the index of the stage that sends it.
    pub fn broadcast_to(&self, receiver: usize) -> Option<(usize, &BroadcastPlan)> {
        let scan = match self.stages.get(receiver)?.input {
            StageInput::Files(_) => receiver,
            StageInput::Received(_) => receiver.checked_sub(1)?,
            _ => return None,
        };
        let (sender, stage) = self.informant(scan)?;
        Some((sender, stage.broadcast.as_ref()?))
    }

    /// Returns the stage, with its index, whose broadcast or positions tell stage `scan` what to read.
    pub fn informant(&self, scan: usize) -> Option<(usize, &JobStage)> {
        let informs = |stage: &JobStage| stage.broadcast.is_some() || stage.output.is_for_files();
        self.senders(scan)
            .map(|number| (number, &self.stages[number]))
            .rfind(|(_, stage)| informs(stage))
    }

    /// Whether stage `number` can be skipped, because it belongs to an exchange by key that has no files to read.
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

    /// Returns the stages whose output may reach `receiver`: those since the last stage with the same kind of input.
    fn senders(&self, receiver: usize) -> Range<usize> {
        let kind = |number: usize| std::mem::discriminant(&self.stages[number].input);
        let last = (0..receiver).rfind(|&earlier| kind(earlier) == kind(receiver));
        // That last stage is included, because a stage can send to the next one of its own kind.
        last.unwrap_or(0)..receiver
    }

    /// Sets the function that builds the job's transaction from each stage's report and the command's elapsed time.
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

    /// Creates a stage that runs `operators` on earlier stages' rows. `columns` is the result's schema, if it has one.
    pub(crate) fn of_rows(
        name: &'static str,
        operators: Vec<OperatorPlan>,
        columns: Arc<[Field]>,
        output: StageOutput,
    ) -> Self {
        let stage = Stage { name, input: Input::Rows, operators, output: columns };
        Self { name, input: StageInput::Rows(stage), output, broadcast: None }
    }

    /// Returns the stage's file scans. There are none unless its input is table files.
    pub fn scans(&self) -> &[FileScan] {
        if let StageInput::Files(scans) = &self.input { scans } else { &[] }
    }
}
