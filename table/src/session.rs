//! The context of one request: its storage, its counters and its cancellation, on a shared runtime.

use std::num::NonZeroUsize;
use std::sync::Arc;

use weir_engine::exec::{Cancellation, Context, Reservation};
use weir_engine::storage::Storage;

use crate::runtime::{BYTES_PER_THREAD, Limits, Runtime};
use crate::{Stores, TableOptions};

/// The memory for reading one column: a page and a dictionary. It matters only for hundreds of columns.
const BYTES_PER_COLUMN: usize = 200 << 10;

/// The storage, metrics and cancellation of one request. Cancelling it leaves other sessions on the same runtime
/// running.
#[derive(Clone)]
pub struct Session {
    pub context: Arc<Context>,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) allows_other_writers: bool,
}

impl Session {
    /// Creates a session over local files and object stores. It shares threads and memory with the process's other
    /// sessions that have the same limits.
    pub fn open(options: &TableOptions) -> Self {
        let cancellation = Cancellation::default();
        let storage = Arc::new(Stores::new(options.storage_options.clone(), cancellation.clone()));
        let runtime =
            Runtime::shared(Limits { threads: options.threads, memory: options.memory_limit });
        let mut context = Context::new(storage);
        context.cancellation = cancellation;
        context.batch_rows =
            options.batch_rows.map_or(context.batch_rows, |rows| rows.get().into());
        Self {
            allows_other_writers: options.storage_options.allows_other_writers(),
            ..Self::on(runtime, context)
        }
    }

    /// Creates a session over `storage` that shares no threads or memory with others. `memory_limit` is in bytes.
    pub fn new(
        storage: Arc<dyn Storage>,
        threads: Option<NonZeroUsize>,
        memory_limit: Option<usize>,
    ) -> Self {
        Self::on(Runtime::new(Limits { threads, memory: memory_limit }), Context::new(storage))
    }

    fn on(runtime: Arc<Runtime>, mut context: Context) -> Self {
        context.memory = runtime.memory.clone();
        Self { context: Arc::new(context), runtime, allows_other_writers: false }
    }

    /// Returns a session with the same resources and metrics, over other storage.
    pub(crate) fn with_storage(&self, storage: Arc<dyn Storage>) -> Self {
        Self { context: Arc::new(self.context.with_storage(storage)), ..self.clone() }
    }

    /// Returns how many threads may each read `columns` columns, and reserves the memory that they need beyond
    /// [`BYTES_PER_THREAD`].
    pub(crate) fn threads_for(&self, columns: usize) -> (usize, Reservation) {
        let extra = (columns * BYTES_PER_COLUMN).saturating_sub(BYTES_PER_THREAD);
        let mut memory = self.context.memory.reservation();
        // The first thread always runs. The others may use half of the remaining memory; the rest is for operators.
        let available = self.context.memory.available();
        let spare = available.saturating_sub(extra) / 2;
        let threads =
            spare.checked_div(extra).map_or(self.threads(), |more| self.threads().min(1 + more));
        memory.try_grow(available.min(threads * extra));
        (threads, memory)
    }

    /// Returns the number of threads that a request may use, including its caller's.
    pub fn threads(&self) -> usize {
        self.runtime.threads
    }
}
