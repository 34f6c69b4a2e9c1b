//! The native half of one Spark task: a scan, or a stage of a job.

use std::sync::Arc;

use arrow::ffi_stream::FFI_ArrowArrayStream;
use weir_engine::Result;
use weir_engine::batch::Batch;
use weir_engine::exec::{Context, Counter, Source, Step};

use crate::host::Host;
use crate::layout::BufferAddresses;
use crate::{jobs, memory, scan, stream};

/// What `step` gives when it has no batch. These are `Native.BUSY` and `Native.END`.
const BUSY: i32 = 0;
const END: i32 = -1;

/// In the order of the indices in `Native`, after the bytes held.
const REPORTED: [Counter; 7] = [
    Counter::BytesRead,
    Counter::RowsDeleted,
    Counter::RowGroupsSkipped,
    Counter::ChunksFused,
    Counter::ChunksStock,
    Counter::BytesSpilled,
    Counter::RowsScanned,
];

/// What the JVM holds a handle to. It owns the current batch until the next step.
pub struct NativeTask {
    context: Arc<Context>,
    source: Option<Box<dyn Source>>,
    /// In place of a source. Whoever reads the stream moves it out of here.
    stream: Option<FFI_ArrowArrayStream>,
    /// The JVM reads this batch in place, until it next calls.
    batch: Option<Batch>,
    layout: BufferAddresses,
    held_bytes: i64,
}

impl NativeTask {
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

    /// 0 if it has no stream.
    pub fn stream_address(&mut self) -> i64 {
        self.stream.as_mut().map_or(0, |own| std::ptr::from_mut(own).expose_provenance() as i64)
    }

    /// Charges what `work` allocates to this task. All of its work is on the calling thread.
    pub fn metered<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = memory::on_thread();
        let result = work(self);
        self.held_bytes += memory::on_thread() - before;
        result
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
