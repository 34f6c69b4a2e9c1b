//! One task of any stage. Unless it gives the job's result, its output is messages, which Spark's shuffle
//! takes to the partitions that they name.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::Deserialize;
use weir_engine::Error;
use weir_engine::exec::{
    Context, ExchangePlan, Feed, FromFn, MemoryBudget, OperatorPlan, Outcome, Source, Stage, Step,
    Task, add_positions, messages, position_messages, received,
};
use weir_host::feed;
use weir_host::location::Root;
use weir_host::source::RowSource;
use weir_planner::{
    DataFile, FileSplit, JobPlan, JobStage, Received, Selection, StageInput, StageOutput,
};

use super::description::Description;
use super::source::SparkRows;
use super::{parse, unknown};
use crate::Result;
use crate::host::Host;

/// One task's part in a job.
#[derive(Deserialize)]
struct Assignment {
    stage: usize,
    /// Its place among the stage's tasks.
    task: i64,
    /// Each with the number of the scan that reads it.
    files: Vec<(usize, DataFile)>,
    /// How many partitions its rows or positions go to.
    partitions: usize,
    memory: usize,
    spill: String,
}

struct JobTask {
    job: JobPlan,
    assignment: Assignment,
    rows: SparkRows,
    context: Arc<Context>,
    /// They run one after another. `None` until the first step, so that what they allocate is metered.
    pipelines: Option<VecDeque<Task>>,
    read: Vec<Arc<Selection>>,
    /// `None` once it has been sent.
    outcome: Option<Outcome>,
}

pub fn start(
    job: &[u8],
    assignment: &[u8],
    mut host: Host,
) -> Result<(Box<dyn Source>, Arc<Context>)> {
    let (job, assignment): (Description, Assignment) = (parse(job)?, parse(assignment)?);
    host.discards = job.is_dry()?;
    let mut context = Context::new(Arc::new(host.clone()));
    (context.memory, context.spill_folder) =
        (MemoryBudget::new(assignment.memory), assignment.spill.clone().into());
    let rows = SparkRows { schema: job.source(), host, partition: assignment.task };
    let (job, context) = (job.plan()?, Arc::new(context));
    job.stages.get(assignment.stage).ok_or_else(|| unknown("a stage that the job lacks"))?;
    let outcome = Some(Outcome::default());
    let task = JobTask {
        job,
        assignment,
        rows,
        context: context.clone(),
        pipelines: None,
        read: Vec::new(),
        outcome,
    };
    Ok((Box::new(task), context))
}

impl Source for JobTask {
    fn next(&mut self) -> weir_engine::Result<Step> {
        let Some(pipelines) = &mut self.pipelines else {
            self.pipelines = Some(self.start_pipelines()?);
            return Ok(Step::Busy);
        };
        match (pipelines.front_mut().map(Task::step).transpose()?, self.outcome.take()) {
            (Some(Step::Done), Some(mut outcome)) => {
                pipelines.pop_front().into_iter().for_each(|task| outcome += task.into_outcome());
                self.outcome = Some(outcome);
                Ok(Step::Busy)
            }
            (None, Some(outcome)) if self.stage().output != StageOutput::Result => {
                self.last_messages(outcome)
            }
            (step, outcome) => {
                self.outcome = outcome;
                Ok(step.unwrap_or(Step::Done))
            }
        }
    }
}

impl JobTask {
    fn stage(&self) -> &JobStage {
        &self.job.stages[self.assignment.stage]
    }

    fn start_pipelines(&mut self) -> weir_engine::Result<VecDeque<Task>> {
        let (stage, context) = (&self.job.stages[self.assignment.stage], &self.context);
        let mut fed = Vec::new();
        match &stage.input {
            StageInput::Source(plan) => {
                fed.extend(
                    self.rows
                        .feeds(plan, 1, context)?
                        .into_iter()
                        .map(|feed| (plan.stage.clone(), feed)),
                );
            }
            StageInput::Files(scans) => {
                let received = self.receive()?;
                for (number, scan) in scans.iter().enumerate() {
                    let own = self.assignment.files.iter().filter(|(own, _)| *own == number);
                    let (plan, selection) = scan.resolve_among(
                        &Vec::from_iter(own.map(|(_, file)| file.clone())),
                        &received,
                    )?;
                    let splits = (0..selection.files.len()).map(FileSplit::whole).collect();
                    fed.push((
                        plan.stage,
                        feed(splits, &selection, &Root::new(&scan.root), context),
                    ));
                    self.read.push(selection);
                }
            }
            StageInput::Rows(own) => {
                let (mut own, host) = (own.clone(), self.rows.host.clone());
                let sort = self
                    .job
                    .sort_keys(self.assignment.stage)
                    .map(|keys| OperatorPlan::Sort(keys.into()));
                own.operators.splice(0..0, sort);
                let rows = FromFn(move || {
                    host.next_input()?.map_or(Ok(None), |message| received(&message))
                });
                fed.push((own, Feed::Rows(Box::new(rows))));
            }
        }
        fed.into_iter()
            .map(|(own, feed)| Task::new(&self.with_sink(own), feed, context.clone()))
            .collect()
    }

    /// The messages to a scan of files are a broadcast's rows, or else positions.
    fn receive(&self) -> weir_engine::Result<Received> {
        let plan = self
            .job
            .informant(self.assignment.stage)
            .and_then(|(_, sender)| sender.broadcast.as_ref());
        let (collector, mut all) =
            (plan.map(|plan| plan.collector(&self.context)), Received::default());
        while let Some(message) = self.rows.host.next_input()? {
            match &collector {
                Some(collector) => {
                    received(&message)?.map_or(Ok(()), |rows| collector.add(&rows))?
                }
                None => add_positions(&mut all.positions, &message)?,
            }
        }
        all.broadcast =
            collector.map(|collector| collector.finish()).transpose()?.unwrap_or_default();
        Ok(all)
    }

    fn with_sink(&self, mut own: Stage) -> Stage {
        let (stage, partitions) = (self.stage(), self.assignment.partitions);
        let copied = stage.broadcast.iter().flat_map(|plan| plan.columns()).collect();
        own.operators.extend(match &stage.output {
            StageOutput::Result => None,
            StageOutput::ByFile => Some(OperatorPlan::Discard),
            StageOutput::Nothing if stage.broadcast.is_none() => Some(OperatorPlan::Discard),
            StageOutput::ByKey(keys) => Some(OperatorPlan::Exchange(ExchangePlan {
                keys: keys.clone(),
                partitions,
                copied,
            })),
            _ => {
                Some(OperatorPlan::Exchange(ExchangePlan { keys: Vec::new(), partitions, copied }))
            }
        });
        own
    }

    /// The positions, and then the report, which so travels with the output of the same attempt.
    fn last_messages(&self, mut outcome: Outcome) -> weir_engine::Result<Step> {
        let Assignment { stage, partitions, .. } = self.assignment;
        let mut sent = position_messages(std::mem::take(&mut outcome.positions), partitions)?;
        let report = serde_json::to_vec(&(stage, self.job.report(outcome, &self.read)?));
        sent.push((partitions + 1, report.map_err(|error| Error::Internal(error.to_string()))?));
        Ok(Step::Batch(messages(&sent)))
    }
}
