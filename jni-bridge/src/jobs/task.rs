//! Runs one task of any stage. Unless the stage produces the job's result, the task outputs messages, each
//! with the number of the partition to which Spark's shuffle takes it.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::Deserialize;
use weir_engine::Error;
use weir_engine::exec::{
    Context, ExchangePlan, FromFn, MemoryBudget, Message, Outcome, Routing, SortedRuns, Source,
    Step, messages, position_messages, received,
};
use weir_engine::task::{Feed, Input, OperatorPlan, Stage, Task};
use weir_host::feeds;
use weir_host::location::Root;
use weir_host::source::RowSource;
use weir_planner::{
    DataFile, JobPlan, JobStage, Received, Selection, Slots, StageInput, StageOutput,
};

use super::description::Description;
use super::source::SparkRows;
use super::{parse, unknown};
use crate::Result;
use crate::host::Host;

/// One task's part in a job.
#[derive(Deserialize)]
struct TaskAssignment {
    stage: usize,
    /// This task's index in the stage. `tasks` is the stage's number of tasks.
    task: i64,
    tasks: i64,
    /// The task's files, each with the index of the scan that reads it.
    files: Vec<(usize, DataFile)>,
    /// The number of shuffle partitions to which the task sends rows or row indexes.
    partitions: usize,
    memory: usize,
    spill: String,
}

struct JobTask {
    job: JobPlan,
    assignment: TaskAssignment,
    rows: SparkRows,
    context: Arc<Context>,
    /// Engine tasks that run one after another. `None` until the first step, so that their allocations are
    /// metered.
    pipelines: Option<VecDeque<Task>>,
    read: Vec<Arc<Selection>>,
    /// The combined outcome of the finished pipelines. `None` once it has been sent.
    outcome: Option<Outcome>,
}

/// Plans the job from its JSON description, and returns the assigned task with its context. No rows are read
/// until the task's first step.
pub fn start(
    job: &[u8],
    assignment: &[u8],
    mut host: Host,
) -> Result<(Box<dyn Source>, Arc<Context>)> {
    let (job, assignment): (Description, TaskAssignment) = (parse(job)?, parse(assignment)?);
    host.discards = job.is_dry()?;
    let mut context = Context::new(Arc::new(host.clone()));
    (context.memory, context.spill_folder) =
        (MemoryBudget::new(assignment.memory), assignment.spill.clone().into());
    context.number_rows_as(assignment.task, assignment.tasks);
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
                    let (tasks, root) = (vec![selection.whole_splits()], Root::new(&scan.root));
                    let own = feeds(tasks, 1, &selection, &root, context);
                    fed.extend(own.into_iter().map(|feed| (plan.stage.clone(), feed)));
                    self.read.push(selection);
                }
            }
            StageInput::Rows(own) => {
                let mut own = own.clone();
                let sort = self.job.sort_keys(self.assignment.stage).map(OperatorPlan::Sort);
                own.operators.splice(0..0, sort);
                fed.push((own, self.sent_rows()));
            }
            StageInput::Received(make_tasks) => {
                let (own, feeds) = make_tasks(&self.receive()?, Slots { at_once: 1, most: 1 });
                fed.extend(feeds.into_iter().map(|feed| (own.clone(), feed)));
            }
        }
        fed.into_iter()
            .map(|(own, feed)| Task::new(&self.with_sink(own), feed, context.clone()))
            .collect()
    }

    fn sent_rows(&self) -> Feed {
        let host = self.rows.host.clone();
        let rows = move || host.next_input()?.map_or(Ok(None), |message| received(&message));
        Feed::Rows(Box::new(FromFn(rows)))
    }

    /// Reads all the messages for a scan of files: a broadcast's rows, row indexes, or rows for particular
    /// files.
    fn receive(&self) -> weir_engine::Result<Received> {
        let (stage, mut all) = (self.assignment.stage, Received::default());
        if let Some((_, JobStage { output: output @ StageOutput::RowsByFile, .. })) =
            self.job.informant(stage)
        {
            let runs = SortedRuns::new(output.sort_columns().unwrap_or_default(), 1, &self.context);
            let operators = vec![OperatorPlan::NotePositions, OperatorPlan::Send(runs.clone())];
            let sort = Stage { name: "sort", input: Input::Rows, operators, output: [].into() };
            let outcome = Task::new(&sort, self.sent_rows(), self.context.clone())?.complete()?;
            return Ok(Received {
                positions: outcome.positions,
                rows_by_file: Some(runs.finish()),
                ..all
            });
        }
        let collector = self.job.broadcast_to(stage).map(|(_, plan)| plan.collector(&self.context));
        while let Some(message) = self.rows.host.next_input()? {
            match (Message::read(&message)?, &collector) {
                (Message::Positions(file, rows), _) => {
                    *all.positions.entry(file).or_default() |= rows
                }
                (Message::Rows(Some(rows)), Some(collector)) => collector.add(&rows)?,
                (Message::Rows(_), _) => {}
            }
        }
        all.broadcast =
            collector.map(|collector| collector.finish()).transpose()?.unwrap_or_default();
        Ok(all)
    }

    fn with_sink(&self, mut own: Stage) -> Stage {
        let (stage, partitions) = (self.stage(), self.assignment.partitions);
        let copied = stage.broadcast.iter().flat_map(|plan| plan.columns()).collect();
        let exchange =
            |routing| OperatorPlan::Exchange(ExchangePlan { routing, partitions, copied });
        own.operators.extend(match &stage.output {
            StageOutput::Result => None,
            StageOutput::ByFile => Some(OperatorPlan::Discard),
            StageOutput::Nothing if stage.broadcast.is_none() => Some(OperatorPlan::Discard),
            StageOutput::ByKey { keys, .. } => Some(exchange(Routing::ByKey(keys.clone()))),
            StageOutput::RowsByFile => Some(exchange(Routing::ByFile)),
            _ => Some(exchange(Routing::ByKey(Vec::new()))),
        });
        own
    }

    /// Returns the task's last messages: any row indexes, and then its report. The report goes through the
    /// shuffle too, so that it comes from the same attempt as the output.
    fn last_messages(&self, mut outcome: Outcome) -> weir_engine::Result<Step> {
        let TaskAssignment { stage, partitions, .. } = self.assignment;
        let mut sent = match self.stage().output {
            StageOutput::ByFile => {
                position_messages(std::mem::take(&mut outcome.positions), partitions)?
            }
            _ => Vec::new(),
        };
        let report = serde_json::to_vec(&(stage, self.job.report(outcome, &self.read)?));
        sent.push((partitions + 1, report.map_err(|error| Error::Internal(error.to_string()))?));
        Ok(Step::Batch(messages(&sent)))
    }
}
