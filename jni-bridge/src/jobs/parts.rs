//! What a job's tasks are made of: parts that run one after another, and messages between tasks.

use std::collections::VecDeque;
use std::sync::Arc;

use roaring::RoaringTreemap;
use serde::Serialize;
use weir_engine::exec::{
    Context, ExchangePlan, Feed, FromFn, OperatorPlan, Positions, Source, Stage, Step, Task,
    messages, received,
};
use weir_engine::{Error, Result};
use weir_host::location::Root;
use weir_planner::{FileSplit, Plan, Selection};

use super::Assignment;
use crate::host::Host;

#[derive(Clone)]
pub struct Work {
    pub assignment: Assignment,
    pub host: Host,
    pub context: Arc<Context>,
}

type Part = Box<dyn FnOnce() -> Result<Box<dyn Source>> + Send>;

/// Each part is made only when those before it have ended, so it can use their outcome.
#[derive(Default)]
pub struct Parts {
    current: Option<Box<dyn Source>>,
    waiting: VecDeque<Part>,
}

impl Parts {
    pub fn then<S: Source + 'static>(
        mut self,
        part: impl FnOnce() -> Result<S> + Send + 'static,
    ) -> Self {
        self.waiting.push_back(Box::new(|| Ok(Box::new(part()?))));
        self
    }

    pub fn of(tasks: impl IntoIterator<Item = Task>) -> Self {
        tasks.into_iter().fold(Self::default(), |parts, task| parts.then(|| Ok(task)))
    }

    /// Ends with some messages, each with its partition.
    pub fn then_send(
        self,
        make: impl FnOnce() -> Result<Vec<(usize, Vec<u8>)>> + Send + 'static,
    ) -> Self {
        self.then(|| {
            let mut batch = Some(messages(&make()?));
            Ok(FromFn(move || Ok(batch.take())))
        })
    }
}

impl Source for Parts {
    fn next(&mut self) -> Result<Step> {
        match self.current.as_mut().map_or(Ok(Step::Done), |current| current.next())? {
            Step::Done => {
                self.current = None;
                self.current = self.waiting.pop_front().map(|part| part()).transpose()?;
                Ok(if self.current.is_some() { Step::Busy } else { Step::Done })
            }
            step => Ok(step),
        }
    }
}

impl Work {
    /// Runs `stage` over the rows that exchanges sent to this task.
    pub fn receive(&self, stage: &Stage) -> Result<Task> {
        let host = self.host.clone();
        let rows =
            FromFn(move || host.next_input()?.map_or(Ok(None), |message| received(&message)));
        Task::new(stage, Feed::Rows(Box::new(rows)), self.context.clone())
    }

    /// The union of the positions that [`position_messages`] sent to this task.
    pub fn receive_positions(&self) -> Result<Positions> {
        let mut positions = Positions::new();
        while let Some(message) = self.host.next_input()? {
            let (tag, rows) = message
                .split_first_chunk()
                .ok_or_else(|| Error::Internal("a message is cut".into()))?;
            let tag = usize::from_le_bytes(*tag);
            *positions.entry((tag / 2, tag % 2 == 1)).or_default() |=
                RoaringTreemap::deserialize_from(rows)?;
        }
        Ok(positions)
    }

    pub fn owns(&self, file: usize) -> bool {
        file % self.assignment.shares == self.assignment.share
    }

    /// `stage`, with its rows sent on by their `keys`.
    pub fn exchanging(&self, stage: &Stage, keys: Vec<usize>, copied: Vec<usize>) -> Stage {
        let mut stage = stage.clone();
        stage.operators.push(OperatorPlan::Exchange(ExchangePlan {
            keys,
            partitions: self.assignment.partitions,
            copied,
        }));
        stage
    }
}

/// Runs `stage` over the whole of each selected file that `is_ours`, by its place in the selection.
pub fn over_files(
    stage: &Stage,
    selection: &Arc<Selection>,
    is_ours: impl Fn(usize) -> bool,
    root: &str,
    context: &Arc<Context>,
) -> Result<Task> {
    let splits = (0..selection.files.len())
        .filter(|&file| is_ours(file))
        .map(|file| FileSplit { file, bytes: 0..u64::MAX });
    Task::new(
        stage,
        weir_host::feed(splits.collect(), selection, &Root::new(root), context),
        context.clone(),
    )
}

pub fn first_stage(plan: &Plan) -> Result<&Stage> {
    plan.stages.first().ok_or_else(|| Error::Internal("the plan lacks a stage".into()))
}

/// Each file's positions go to the task that owns the file.
pub fn position_messages(positions: Positions, partitions: usize) -> Result<Vec<(usize, Vec<u8>)>> {
    let message = |((file, flag), mut rows): ((usize, bool), RoaringTreemap)| {
        let mut bytes = (file * 2 + usize::from(flag)).to_le_bytes().to_vec();
        rows.optimize();
        rows.serialize_into(&mut bytes)?;
        Ok((file % partitions, bytes))
    };
    positions.into_iter().map(message).collect()
}

pub fn json_message(partition: usize, value: &impl Serialize) -> Result<(usize, Vec<u8>)> {
    Ok((partition, serde_json::to_vec(value).map_err(std::io::Error::from)?))
}
