//! The resources that one request may use.

use std::num::NonZeroUsize;
use std::sync::Arc;

use weir_engine::exec::{Context, MemoryBudget};
use weir_engine::storage::Storage;

/// About the most that one scanning thread holds, in pages and batches.
const BYTES_PER_THREAD: usize = 64 << 20;

#[derive(Clone)]
pub struct Session {
    pub context: Arc<Context>,
    pub(crate) threads: usize,
}

impl Session {
    /// Without `threads`, there is one for each core. A `memory_limit` may leave fewer.
    pub fn new(
        storage: Arc<dyn Storage>,
        threads: Option<NonZeroUsize>,
        memory_limit: Option<usize>,
    ) -> Self {
        let threads =
            threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let memory_limit = memory_limit.unwrap_or(usize::MAX);
        let threads = threads.min(memory_limit / BYTES_PER_THREAD).max(1);
        let mut context = Context::new(storage);
        context.memory = MemoryBudget::new(memory_limit.saturating_sub(threads * BYTES_PER_THREAD));
        Self { context: Arc::new(context), threads }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }
}
