//! One Spark task's scan. It reads a split at a time, so that no batch mixes two files.

use std::sync::Arc;

use weir_engine::Result;
use weir_engine::batch::Batch;
use weir_engine::exec::{Context, Counter, Feed, Stage, Step, Task};
use weir_engine::scan::Split;

use crate::files::{Files, JvmFile};
use crate::layout::Layout;
use crate::memory;

/// What `step` gives when it has no batch. These are `Native.BUSY` and `Native.END_OF_SPLIT`.
const BUSY: i32 = 0;
const END_OF_SPLIT: i32 = -1;

/// In the order of the indices in `Native`, after the bytes held.
const REPORTED: [Counter; 5] = [
    Counter::BytesRead,
    Counter::RowsDeleted,
    Counter::RowGroupsSkipped,
    Counter::ChunksFused,
    Counter::ChunksStock,
];

pub struct Scan {
    stage: Stage,
    files: Arc<Files>,
    context: Arc<Context>,
    task: Option<Task>,
    /// The JVM reads this batch in place, until it next calls.
    batch: Option<Batch>,
    layout: Layout,
    held_bytes: i64,
}

impl Scan {
    pub fn new(plan: &[u8]) -> weir_planner::Result<Self> {
        let files = Arc::new(Files::default());
        let context = Arc::new(Context::new(files.clone()));
        Ok(Self {
            stage: weir_planner::spark_scan(plan)?,
            files,
            context,
            task: None,
            batch: None,
            layout: Layout::default(),
            held_bytes: 0,
        })
    }

    /// Charges what `work` allocates to this scan. All of a scan's work is on the calling thread.
    pub fn metered<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = memory::unsettled();
        let result = work(self);
        self.held_bytes += memory::unsettled() - before;
        result
    }

    /// Without `file`, the split's location is a local path.
    pub fn start(&mut self, split: Split, file: Option<JvmFile>) -> Result<()> {
        (self.task, self.batch) = (None, None);
        self.files.set(file);
        self.task = Some(Task::new(
            &self.stage,
            Feed::Splits(Box::new(std::iter::once(Ok(split)))),
            self.context.clone(),
        )?);
        Ok(())
    }

    /// Does a bounded amount of work, and gives the rows of the batch if there is one.
    pub fn step(&mut self) -> Result<i32> {
        self.batch = None;
        Ok(match self.task.as_mut().map_or(Ok(Step::Done), Task::step)? {
            Step::Batch(batch) => {
                self.layout.describe(&batch)?;
                self.batch.insert(batch).rows as i32
            }
            Step::Busy => BUSY,
            Step::Done => END_OF_SPLIT,
        })
    }

    pub fn layout(&self) -> &[i64] {
        self.layout.slots()
    }

    pub fn metrics(&self) -> Vec<i64> {
        let counters = REPORTED.map(|counter| self.context.metrics.get(counter) as i64);
        std::iter::once(self.held_bytes).chain(counters).collect()
    }
}
