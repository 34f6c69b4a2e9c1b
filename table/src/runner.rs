//! Runs any [`JobPlan`] in this process: one stage after another, each on every thread.

use std::mem::take;
use std::sync::Arc;

use weir_engine::Error;
use weir_engine::exec::{Broadcast, Feed, OperatorPlan, Outcome, SortedRuns, Stage, Task};
use weir_host::location::Root;
use weir_host::source::RowSource;
use weir_host::{count_files, feed};
use weir_planner::{
    JobPlan, JobStage, Received, Result, Selection, Slots, StageInput, StageOutput, TaskReport,
    row_tasks,
};

use crate::driver::Unchanged;
use crate::{Encoder, Session, Stream};

pub(crate) struct Runner<'a> {
    job: &'a JobPlan,
    source: Option<&'a dyn RowSource>,
    session: &'a Session,
    /// One for each stage that has run.
    reports: Vec<TaskReport>,
    /// What waits for the next scan of files, and for the next stage that receives rows.
    received: Received,
    sent: Option<Sent>,
    /// The most columns that a task has read, which its rows' receivers must have room for too.
    columns: usize,
}

enum Sent {
    /// The sender runs only as its rows are taken, so that a limit stops it.
    Gathered(Stream<Unchanged>),
    Sorted(Arc<SortedRuns>),
}

impl<'a> Runner<'a> {
    pub fn new(job: &'a JobPlan, source: Option<&'a dyn RowSource>, session: &'a Session) -> Self {
        Self {
            job,
            source,
            session,
            reports: Vec::new(),
            received: Received::default(),
            sent: None,
            columns: 0,
        }
    }

    /// For a job that gives no rows. It gives each stage's report.
    pub fn complete(mut self) -> Result<Vec<TaskReport>> {
        self.run_all(&self.job.stages)?;
        Ok(self.reports)
    }

    /// For a job that ends with a broadcast.
    pub fn broadcast(mut self) -> Result<Broadcast> {
        self.run_all(&self.job.stages)?;
        Ok(self.received.broadcast)
    }

    /// For a job whose last stage gives rows. It runs the others, and gives their reports too.
    pub fn stream<E: Encoder>(mut self, encoder: E) -> Result<(Stream<E>, Vec<TaskReport>)> {
        let (last, earlier) = self.job.stages.split_last().ok_or_else(|| lacks("a stage"))?;
        self.run_all(earlier)?;
        let (tasks, _) = self.tasks(last, &[])?;
        Ok((Stream::start(tasks, encoder, self.columns, self.session), self.reports))
    }

    fn run_all(&mut self, stages: &[JobStage]) -> Result<()> {
        for stage in stages {
            let report = self.run(stage)?;
            let goes_on =
                !matches!(stage.input, StageInput::Source(_)) || self.job.check_source(&report)?;
            self.reports.push(report);
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    fn run(&mut self, stage: &JobStage) -> Result<TaskReport> {
        let context = &self.session.context;
        let collector = stage.broadcast.as_ref().map(|plan| plan.collector(context));
        let mut sinks = Vec::from_iter(collector.clone().map(OperatorPlan::Collect));
        let runs = match (&stage.output, &self.sent) {
            (StageOutput::ByKey(_), Some(Sent::Sorted(runs)))
                if !matches!(stage.input, StageInput::Rows(_)) =>
            {
                Some(runs.clone())
            }
            (StageOutput::ByKey(keys), _) => {
                Some(SortedRuns::new(keys.clone(), self.session.threads(), context))
            }
            _ => None,
        };
        sinks.extend(runs.clone().map(OperatorPlan::Send));
        let (tasks, read) = self.tasks(stage, &sinks)?;
        let stream = Stream::start(tasks, Unchanged, self.columns, self.session);
        if stage.output == StageOutput::Gather {
            self.sent = Some(Sent::Gathered(stream));
            return Ok(TaskReport::default());
        }

        let mut outcome: Outcome = stream.complete()?;
        self.sent = runs.map(Sent::Sorted).or(self.sent.take());
        if let Some(collector) = collector {
            self.received.broadcast = collector.finish()?;
        }
        if stage.output == StageOutput::ByFile {
            self.received.positions = take(&mut outcome.positions);
        }
        self.job.report(outcome, &read)
    }

    /// The stage's tasks, which end in `sinks`, and the files that they read.
    fn tasks(
        &mut self,
        stage: &JobStage,
        sinks: &[OperatorPlan],
    ) -> Result<(Vec<Task>, Vec<Arc<Selection>>)> {
        let (context, threads) = (&self.session.context, self.session.threads());
        let (mut tasks, mut read) = (Vec::new(), Vec::new());
        let is_silent = matches!(stage.output, StageOutput::Nothing | StageOutput::ByFile);
        let mut add = |own: &Stage, feeds: Vec<Feed>| -> weir_engine::Result<()> {
            let mut own = own.clone();
            own.operators
                .extend(sinks.iter().cloned().chain(is_silent.then_some(OperatorPlan::Discard)));
            feeds.into_iter().try_for_each(|feed| {
                Task::new(&own, feed, context.clone()).map(|task| tasks.push(task))
            })
        };
        match &stage.input {
            StageInput::Source(plan) => {
                self.columns = self.columns.max(plan.scan_columns().len());
                add(
                    &plan.stage,
                    self.source
                        .ok_or_else(|| lacks("its source"))?
                        .feeds(plan, threads, context)?,
                )?;
            }
            StageInput::Files(scans) => {
                let received = take(&mut self.received);
                for scan in scans {
                    let ((plan, selection), root) =
                        (scan.resolve(&received)?, Root::new(&scan.root));
                    count_files(&selection, context);
                    self.columns = self.columns.max(plan.scan_columns().len());
                    let splits = scan.tasks(&plan, &selection, threads).into_iter();
                    add(
                        &plan.stage,
                        splits.map(|splits| feed(splits, &selection, &root, context)).collect(),
                    )?;
                    read.push(selection);
                }
            }
            StageInput::Rows(own) => {
                let sources = match self.sent.take().ok_or_else(|| lacks("a sender"))? {
                    // The one task runs on the caller's thread, so no thread of the pool ever waits for rows.
                    Sent::Gathered(stream) => vec![Box::new(stream) as _],
                    Sent::Sorted(runs) => runs.receivers(row_tasks(
                        runs.rows(),
                        Slots { at_once: threads, most: threads },
                    )),
                };
                add(own, sources.into_iter().map(Feed::Rows).collect())?;
            }
        }
        Ok((tasks, read))
    }
}

fn lacks(what: &str) -> Error {
    Error::Internal(format!("the job lacks {what}"))
}
