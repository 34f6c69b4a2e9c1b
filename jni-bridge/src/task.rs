//! The native half of one Spark task: a scan, or a stage of a job.

use std::sync::Arc;

use arrow::ffi_stream::FFI_ArrowArrayStream;
use weir_engine::Result;
use weir_engine::batch::Batch;
use weir_engine::exec::{Context, Counter, Source, Step};

use crate::host::Host;
use crate::layout::BufferAddresses;
use crate::{jobs, memory, scan, stream};

/// What `step` returns when it has no batch. These equal `Native.BUSY` and `Native.END`.
const BUSY: i32 = 0;
const END: i32 = -1;

/// The counters that `metrics` reports after the bytes held, in the order of the indexes in `Native`.
const REPORTED: [Counter; 7] = [
    Counter::BytesRead,
    Counter::RowsDeleted,
    Counter::RowGroupsSkipped,
    Counter::ChunksFused,
    Counter::ChunksStock,
    Counter::BytesSpilled,
    Counter::RowsScanned,
];

/// The object behind a task handle in the JVM. It owns the current batch until the next step.
pub struct NativeTask {
    context: Arc<Context>,
    source: Option<Box<dyn Source>>,
    /// Set instead of `source` for a stream. The stream's consumer moves it out through its address.
    stream: Option<FFI_ArrowArrayStream>,
    /// The JVM reads this batch in place, until it next calls.
    batch: Option<Batch>,
    layout: BufferAddresses,
    held_bytes: i64,
}

impl NativeTask {
    /// Starts a scan whose batches the JVM reads by calling [`Self::step`].
    pub fn of_scan(plan: &[u8], host: Host) -> crate::Result<Self> {
        let (context, before) =
            (Arc::new(Context::new(Arc::new(host.clone()))), memory::on_thread());
        let source = Box::new(scan::start(plan, host, &context)?.0);
        Ok(Self { held_bytes: memory::on_thread() - before, ..Self::new(Some(source), context) })
    }

    /// A scan that is not stepped, and whose batches are read from [`Self::stream_address`].
    pub fn of_stream(plan: &[u8], host: Host) -> crate::Result<Self> {
        let mut context = Context::new(Arc::new(host.clone()));
        context.batch_rows = stream::BATCH_ROWS;
        let context = Arc::new(context);
        let (task, fields) = scan::start(plan, host.clone(), &context)?;
        Ok(Self { stream: Some(stream::export(task, fields, host)), ..Self::new(None, context) })
    }

    /// Starts one task of a job, from the job's description and the task's assignment, both JSON.
    pub fn of_job(job: &[u8], assignment: &[u8], host: Host) -> crate::Result<Self> {
        let (source, context) = jobs::start(job, assignment, host)?;
        Ok(Self::new(Some(source), context))
    }

    fn new(source: Option<Box<dyn Source>>, context: Arc<Context>) -> Self {
        Self {
            context,
            source,
            stream: None,
            batch: None,
            layout: BufferAddresses::default(),
            held_bytes: 0,
        }
    }

    /// Returns the address of the task's Arrow C stream, or 0 if it has none.
    pub fn stream_address(&mut self) -> i64 {
        self.stream.as_mut().map_or(0, |own| std::ptr::from_mut(own).expose_provenance() as i64)
    }

    /// Charges what `work` allocates to this task. That is exact because a task works only on the calling
    /// thread.
    pub fn metered<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = memory::on_thread();
        let result = work(self);
        self.held_bytes += memory::on_thread() - before;
        result
    }

    /// Frees the previous batch, and does a bounded amount of work. Returns the new batch's row count, `BUSY`
    /// if there is no batch yet, or `END`.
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

    /// Returns the buffer addresses of the current batch, which are valid until the next step.
    pub fn layout(&self) -> &[i64] {
        self.layout.slots()
    }

    /// Returns the bytes that the task holds, followed by the counters in `REPORTED`.
    pub fn metrics(&self) -> Vec<i64> {
        let counters = REPORTED.map(|counter| self.context.metrics.get(counter) as i64);
        std::iter::once(self.held_bytes).chain(counters).collect()
    }
}
