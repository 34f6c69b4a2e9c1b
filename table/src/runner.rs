//! Runs any [`JobPlan`] in this process: one stage after another, each on every thread.

use std::mem::take;
use std::sync::Arc;

use weir_engine::Error;
use weir_engine::exec::{Outcome, SortedRuns};
use weir_engine::keys::KeyFilter;
use weir_engine::task::{Feed, OperatorPlan, Stage, Task};
use weir_host::location::Root;
use weir_host::source::RowSource;
use weir_host::{count_files, feeds};
use weir_planner::{
    JobPlan, JobStage, Received, Result, Selection, Slots, StageInput, StageOutput, TaskReport,
    row_tasks,
};

use crate::driver::Unchanged;
use crate::{Encoder, Session, Stream};

/// Runs one job's stages in order, and holds the data that passes between them.
pub(crate) struct Runner<'a> {
    job: &'a JobPlan,
    source: Option<&'a dyn RowSource>,
    session: &'a Session,
    /// One report for each stage that has run.
    reports: Vec<TaskReport>,
    /// `received` is the input for the next scan of files, and `sent` is that for the next stage that receives rows.
    received: Received,
    sent: Option<Sent>,
    /// The key filter of the last broadcast, if it is exact.
    keys: Option<Arc<KeyFilter>>,
    /// The most columns that any task has read. Later stages that receive those rows need memory for as many.
    columns: usize,
}

enum Sent {
    /// The sending stage runs only as its rows are pulled, so that a limit stops it early.
    Gathered(Stream<Unchanged>),
    /// Sorted rows, with the kind of output that the sending stage declared.
    Sorted(Arc<SortedRuns>, StageOutput),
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
            keys: None,
            columns: 0,
        }
    }

    /// Runs a job that produces no rows. Returns each stage's report, and the last broadcast's key filter if it is
    /// exact.
    pub fn complete(mut self) -> Result<(Vec<TaskReport>, Option<Arc<KeyFilter>>)> {
        self.run_all(&self.job.stages)?;
        Ok((self.reports, self.keys))
    }

    /// Runs all stages but the last. Returns the last stage's rows as a stream, and the earlier stages' reports.
    pub fn stream<E: Encoder>(mut self, encoder: E) -> Result<(Stream<E>, Vec<TaskReport>)> {
        let (last, earlier) = self.job.stages.split_last().ok_or_else(|| lacks("a stage"))?;
        self.run_all(earlier)?;
        let (tasks, _) = self.tasks(last, &[])?;
        Ok((Stream::start(tasks, encoder, self.columns, self.session), self.reports))
    }

    fn run_all(&mut self, stages: &[JobStage]) -> Result<()> {
        let mut stages = stages.iter();
        while let Some(stage) = stages.next() {
            let is_source = matches!(stage.input, StageInput::Source(_));
            let detour = self.job.detour.split_first().filter(|_| is_source);
            let report = self.run(stage, detour.map(|(first, _)| first))?;
            let goes_on = !is_source || self.job.check_source(&report)?;
            self.reports.push(report);
            if !goes_on {
                break;
            }
            if let Some((_, rest)) = detour.filter(|_| self.received.broadcast.rows.is_none()) {
                stages = rest.iter();
            }
        }
        Ok(())
    }

    /// Runs one stage. `overflow` is the stage that takes the rows if they do not fit in this stage's broadcast.
    fn run(&mut self, stage: &JobStage, overflow: Option<&JobStage>) -> Result<TaskReport> {
        let (context, output) = (&self.session.context, &overflow.unwrap_or(stage).output);
        let (mut sinks, mut collectors) = (Vec::new(), Vec::new());
        for (part, is_overflow) in
            [(stage, false)].into_iter().chain(overflow.map(|own| (own, true)))
        {
            if let (StageInput::Rows(own), true) = (&part.input, is_overflow) {
                sinks.extend(own.operators.iter().cloned());
            }
            let collector = part.broadcast.as_ref().map(|plan| plan.collector(context));
            sinks.extend(collector.clone().map(OperatorPlan::Collect));
            collectors.extend(collector);
        }
        let runs = output.sort_columns().map(|columns| match &self.sent {
            Some(Sent::Sorted(runs, _)) if matches!(stage.input, StageInput::Files(_)) => {
                runs.clone()
            }
            _ => SortedRuns::new(columns, self.session.threads(), context),
        });
        sinks.extend((*output == StageOutput::RowsByFile).then_some(OperatorPlan::NotePositions));
        sinks.extend(runs.clone().map(OperatorPlan::Send));
        let (tasks, read) = self.tasks(stage, &sinks)?;
        let stream = Stream::start(tasks, Unchanged, self.columns, self.session);
        if *output == StageOutput::Gather {
            self.sent = Some(Sent::Gathered(stream));
            return Ok(TaskReport::default());
        }

        let mut outcome: Outcome = stream.complete()?;
        self.received.positions = take(&mut outcome.positions);
        match runs {
            Some(runs) if *output == StageOutput::RowsByFile => {
                self.received.rows_by_file = Some(runs.finish());
            }
            Some(runs) => self.sent = Some(Sent::Sorted(runs, output.clone())),
            None => {}
        }
        for collector in collectors {
            self.received.broadcast = collector.finish()?;
            self.keys = self.received.broadcast.keys.clone().filter(|keys| keys.is_exact());
            if self.received.broadcast.rows.is_some() {
                break;
            }
        }
        self.job.report(outcome, &read)
    }

    /// Builds the stage's tasks, with `sinks` as their last operators. Also returns the files that they will read.
    fn tasks(
        &mut self,
        stage: &JobStage,
        sinks: &[OperatorPlan],
    ) -> Result<(Vec<Task>, Vec<Arc<Selection>>)> {
        let (context, threads) = (&self.session.context, self.session.threads());
        let (mut tasks, mut read) = (Vec::new(), Vec::new());
        let slots = Slots { at_once: threads, most: threads };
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
                if stage.output == StageOutput::ByFile {
                    self.received.broadcast = received.broadcast.clone();
                }
                for scan in scans {
                    let ((plan, selection), root) =
                        (scan.resolve(&received)?, Root::new(&scan.root));
                    count_files(&selection, context);
                    self.columns = self.columns.max(plan.scan_columns().len());
                    let splits = scan.tasks(&plan, &selection, threads);
                    add(&plan.stage, feeds(splits, threads, &selection, &root, context))?;
                    read.push(selection);
                }
            }
            StageInput::Rows(own) => {
                let sources = match self.sent.take().ok_or_else(|| lacks("a sender"))? {
                    // The one task runs on the caller's thread, so no thread of the pool ever waits for rows.
                    Sent::Gathered(stream) => vec![Box::new(stream) as _],
                    Sent::Sorted(runs, StageOutput::ByKey { then: Some(_), .. }) => {
                        runs.finish().receivers_of_ordered_keys(row_tasks(runs.rows(), slots))
                    }
                    Sent::Sorted(runs, _) => runs.finish().receivers(row_tasks(runs.rows(), slots)),
                };
                add(own, sources.into_iter().map(Feed::Rows).collect())?;
            }
            StageInput::Received(make_tasks) => {
                let (own, feeds) = make_tasks(&take(&mut self.received), slots);
                add(&own, feeds)?;
            }
        }
        Ok((tasks, read))
    }
}

fn lacks(what: &str) -> Error {
    Error::Internal(format!("the job lacks {what}"))
}
