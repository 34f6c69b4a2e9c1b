//! Sizes a job's stages, and lays out their tasks for a cluster whose tasks share no memory.
//!
//! On a cluster, a stage outputs messages in numbered partitions: first the partitions of its rows or positions, then
//! one for its broadcast, and last one for its reports.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use weir_engine::task::Input;

use super::{JobPlan, JobStage, Received, StageInput, StageOutput, TaskReport};
use crate::{DataFile, Result};

/// Each task writes its own files, so a small input gets few tasks, to avoid small files.
const LEAST_ROWS_PER_TASK: u64 = 25_000;
const MOST_ROWS_PER_TASK: u64 = 1_000_000;
/// The minimum and the usual input size of a task that changes files.
const LEAST_BYTES_PER_TASK: u64 = 4 << 20;
const BYTES_PER_TASK: u64 = 128 << 20;
/// The usual number of files for a task that only reads files, or that receives positions.
const FILES_PER_TASK: usize = 4;
/// A broadcast of rows may use a task's memory divided by this.
const BROADCAST_SHARE: u64 = 4;
/// A guess at how much larger a source is than a filter of its keys.
const ROW_BYTES_PER_KEY_BYTE: u64 = 4;
/// The assumed size of a row in a file without statistics.
const GUESSED_ROW_BYTES: u64 = 50;

/// A runner's limits: how many tasks run at once, and the most tasks for a stage that receives messages.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Slots {
    pub at_once: usize,
    pub most: usize,
}

/// A stage with its tasks, as a cluster is to run them.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScheduledStage {
    number: usize,
    name: &'static str,
    /// Empty for the stage that reads the source, for which the host runs one task per source partition.
    tasks: Vec<ScheduledTask>,
    /// How many partitions the stage's rows or positions go to.
    partitions: usize,
    /// Whether the stage sends messages to a later stage. If not, it outputs only its reports or the result.
    sends: bool,
    /// Whether the stage's messages must come from the same task attempts as its reports, because the positions that it
    /// sends belong with the files that it wrote.
    needs_one_attempt: bool,
}

#[derive(Debug, Default, Serialize)]
struct ScheduledTask {
    /// The task's files, each with the index of the stage's scan that reads it.
    files: Vec<(usize, DataFile)>,
    /// The messages that the task receives, as pairs of an earlier stage and one of its partitions.
    reads: Vec<(usize, usize)>,
}

/// Returns how many tasks should receive `rows` rows that are exchanged by key. It is at least 1.
pub fn row_tasks(rows: u64, slots: Slots) -> usize {
    let busy = (rows / LEAST_ROWS_PER_TASK).min(slots.at_once as u64);
    busy.max(rows / MOST_ROWS_PER_TASK).min(slots.most as u64).max(1) as usize
}

impl JobPlan {
    /// Chooses between the broadcast stages and the detour, for a source of `bytes` bytes and tasks with `memory` bytes
    /// each. Every task gets the whole broadcast, so a large source takes the detour, if there is one.
    pub fn for_source_of(mut self, bytes: u64, memory: u64) -> Self {
        let mut detour = std::mem::take(&mut self.detour).into_iter();
        let Some(first) = detour.next().filter(|_| bytes > memory / BROADCAST_SHARE) else {
            return self;
        };
        self.stages.truncate(1);
        if let [source] = &mut self.stages[..]
            && let (StageInput::Source(plan), StageInput::Rows(rest)) =
                (&mut source.input, first.input)
        {
            plan.stage.operators.extend(rest.operators);
            source.output = first.output;
            source.broadcast = first.broadcast.filter(|_| bytes / ROW_BYTES_PER_KEY_BYTE <= memory);
        }
        self.stages.extend(detour);
        self
    }

    /// Lays out the tasks of the stages that can be sized now. If the job reads a source, a first call without `source`
    /// returns only that stage. A second call with its report returns the others, if they have work.
    pub fn assign(&self, slots: Slots, source: Option<&TaskReport>) -> Result<Vec<ScheduledStage>> {
        let has_source =
            matches!(self.stages.first(), Some(JobStage { input: StageInput::Source(_), .. }));
        let wanted = match source {
            None if has_source => 0..1,
            Some(report) if !self.check_source(report)? => 0..0,
            _ => usize::from(has_source)..self.stages.len(),
        };
        let mut tasks = Vec::new();
        let mut partitions = vec![0; self.stages.len()];
        for (number, stage) in self.stages.iter().enumerate() {
            tasks.push(match &stage.input {
                _ if self.is_needless(number) => Vec::new(),
                StageInput::Source(_) => Vec::new(),
                StageInput::Files(_) => self.file_tasks(number, slots, &mut partitions)?,
                StageInput::Received(_) => {
                    partitions[number - 1] = 1;
                    vec![ScheduledTask { files: Vec::new(), reads: vec![(number - 1, 0)] }]
                }
                StageInput::Rows(_) => self.receiving_tasks(number, slots, source, &mut partitions),
            });
        }
        for (number, own) in tasks.iter_mut().enumerate() {
            if let Some((sender, _)) = self.broadcast_to(number) {
                own.iter_mut().for_each(|task| task.reads.push((sender, partitions[sender])));
            }
        }
        let scheduled =
            self.stages.iter().zip(tasks).enumerate().map(|(number, (stage, tasks))| {
                ScheduledStage {
                    number,
                    name: stage.name,
                    tasks,
                    partitions: partitions[number],
                    sends: stage.broadcast.is_some()
                        || !matches!(stage.output, StageOutput::Nothing | StageOutput::Result),
                    needs_one_attempt: stage.output.is_for_files() && self.finish.is_some(),
                }
            });
        Ok(scheduled.filter(|stage| wanted.contains(&stage.number)).collect())
    }

    /// Lays out the tasks of a stage that receives rows, and sets the `partitions` of the stages that send them.
    fn receiving_tasks(
        &self,
        receiver: usize,
        slots: Slots,
        source: Option<&TaskReport>,
        partitions: &mut [usize],
    ) -> Vec<ScheduledTask> {
        let sends_rows = |&number: &usize| {
            matches!(self.stages[number].output, StageOutput::Gather | StageOutput::ByKey { .. })
        };
        let senders: Vec<_> = self.senders(receiver).filter(sends_rows).collect();
        let (tasks, count) = match senders.first().map(|&first| &self.stages[first].input) {
            _ if self.sort_keys(receiver).is_none() => (1, 1),
            // The source is partitioned before its size is known, so each task takes several of its partitions.
            Some(StageInput::Source(_)) => {
                (row_tasks(source.map_or(0, |own| own.totals.sent_rows), slots), slots.most.max(1))
            }
            _ => {
                let scans = senders.iter().flat_map(|&sender| self.stages[sender].scans());
                let rows = scans.flat_map(|scan| scan.files()).map(DataFile::estimated_rows);
                let tasks = row_tasks(rows.fold(0, u64::saturating_add), slots);
                (tasks, tasks)
            }
        };
        senders.iter().for_each(|&sender| partitions[sender] = count);
        let task = |first: usize| {
            let own = |&sender: &usize| {
                (first..count).step_by(tasks).map(move |partition| (sender, partition))
            };
            ScheduledTask { files: Vec::new(), reads: senders.iter().flat_map(own).collect() }
        };
        (0..tasks).map(task).collect()
    }

    /// Lays out the tasks of a stage that scans files. Each file is read whole, by one task.
    fn file_tasks(
        &self,
        number: usize,
        slots: Slots,
        partitions: &mut [usize],
    ) -> Result<Vec<ScheduledTask>> {
        let scans = self.stages[number].scans();
        let numbered = scans
            .iter()
            .enumerate()
            .flat_map(|(index, scan)| scan.files().iter().map(move |file| (index, file)));
        let mut files: Vec<_> = numbered.collect();
        let sender = self.informant(number).filter(|(_, stage)| stage.output.is_for_files());
        let by_count =
            files.len().min(slots.at_once.max(slots.most.min(files.len() / FILES_PER_TASK)));
        let (count, owners): (_, Vec<_>) = match scans {
            // The sending stage knows a file only by its id, so the id must determine the task.
            _ if sender.is_some() => {
                (by_count, files.iter().map(|(_, file)| file.id % by_count).collect())
            }
            [scan] if let Some(bins) = &scan.bins => (
                bins.len(),
                bins.iter().enumerate().flat_map(|(bin, &files)| vec![bin; files]).collect(),
            ),
            [scan] if matches!(scan.plan(&Received::default())?.stage.input, Input::Files(_)) => {
                files.sort_by_key(|(_, file)| Reverse(file.add.size));
                let count = changing_tasks(scan.bytes(), slots).min(files.len());
                (count, (0..count).cycle().take(files.len()).collect())
            }
            _ => (by_count, (0..by_count).cycle().take(files.len()).collect()),
        };
        let mut tasks = Vec::from_iter((0..count).map(|_| ScheduledTask::default()));
        for ((scan, file), owner) in files.into_iter().zip(owners) {
            tasks[owner].files.push((scan, file.clone()));
        }
        if let Some((sender, _)) = sender {
            partitions[sender] = count;
            tasks.iter_mut().zip(0..).for_each(|(task, own)| task.reads.push((sender, own)));
        }
        Ok(tasks)
    }
}

/// Returns the number of tasks that change `bytes` of files. They form whole waves, so that the last wave is full.
fn changing_tasks(bytes: u64, slots: Slots) -> usize {
    let busy = (bytes / LEAST_BYTES_PER_TASK).min(slots.at_once as u64).max(1);
    ((bytes / BYTES_PER_TASK / busy).max(1) * busy) as usize
}

impl DataFile {
    /// Returns the number of live rows in the log's statistics, or else a guess from the file's size.
    pub(crate) fn estimated_rows(&self) -> u64 {
        self.live_rows().unwrap_or(self.add.size / GUESSED_ROW_BYTES)
    }
}
