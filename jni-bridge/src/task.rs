//! The native half of one Spark task: a scan, which reads a split at a time so that no batch mixes two
//! files, or a stage of a job.

use std::sync::Arc;

use weir_engine::batch::Batch;
use weir_engine::exec::{Context, Counter, Feed, Source, Stage, Step, Task};
use weir_engine::scan::Split;
use weir_engine::{Error, Result};

use crate::host::Host;
use crate::layout::Layout;
use crate::{jobs, memory};

/// What `step` gives when it has no batch. These are `Native.BUSY` and `Native.END`.
const BUSY: i32 = 0;
const END: i32 = -1;

/// In the order of the indices in `Native`, after the bytes held.
const REPORTED: [Counter; 6] = [
    Counter::BytesRead,
    Counter::RowsDeleted,
    Counter::RowGroupsSkipped,
    Counter::ChunksFused,
    Counter::ChunksStock,
    Counter::BytesSpilled,
];

pub struct NativeTask {
    /// What a scan does with each split.
    scan: Option<Stage>,
    context: Arc<Context>,
    source: Option<Box<dyn Source>>,
    /// The JVM reads this batch in place, until it next calls.
    batch: Option<Batch>,
    layout: Layout,
    held_bytes: i64,
}

impl NativeTask {
    pub fn of_scan(plan: &[u8], host: Host) -> crate::Result<Self> {
        Ok(Self::new(
            Some(weir_planner::spark_scan(plan)?),
            None,
            Arc::new(Context::new(Arc::new(host))),
        ))
    }

    pub fn of_job(job: &[u8], assignment: &[u8], host: Host) -> crate::Result<Self> {
        let (source, context) = jobs::start(job, assignment, host)?;
        Ok(Self::new(None, Some(source), context))
    }

    fn new(scan: Option<Stage>, source: Option<Box<dyn Source>>, context: Arc<Context>) -> Self {
        Self { scan, context, source, batch: None, layout: Layout::default(), held_bytes: 0 }
    }

    /// Charges what `work` allocates to this task. All of its work is on the calling thread.
    pub fn metered<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = memory::on_thread();
        let result = work(self);
        self.held_bytes += memory::on_thread() - before;
        result
    }

    pub fn start(&mut self, split: Split) -> Result<()> {
        (self.source, self.batch) = (None, None);
        let stage =
            self.scan.as_ref().ok_or_else(|| Error::Internal("only a scan takes splits".into()))?;
        let splits = Feed::Splits(Box::new(std::iter::once(Ok(split))));
        self.source = Some(Box::new(Task::new(stage, splits, self.context.clone())?));
        Ok(())
    }

    /// Does a bounded amount of work, and gives the rows of the batch if there is one.
    pub fn step(&mut self) -> Result<i32> {
        self.batch = None;
        Ok(match self.source.as_mut().map_or(Ok(Step::Done), |source| source.next())? {
            Step::Batch(batch) => {
                self.layout.describe(&batch)?;
                self.batch.insert(batch).rows as i32
            }
            Step::Busy => BUSY,
            Step::Done => END,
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
