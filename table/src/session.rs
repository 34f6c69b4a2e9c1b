//! The resources that one request may use.

use std::num::NonZeroUsize;
use std::sync::Arc;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use weir_engine::exec::{Context, MemoryBudget, Reservation};
use weir_engine::storage::Storage;

use crate::{Stores, TableOptions};

/// About the most that one scanning thread holds, in pages and batches.
const BYTES_PER_THREAD: usize = 64 << 20;
/// A page and a dictionary. It matters only for hundreds of columns.
const BYTES_PER_COLUMN: usize = 200 << 10;

#[derive(Clone)]
pub struct Session {
    pub context: Arc<Context>,
    pub(crate) threads: usize,
    pub(crate) allows_other_writers: bool,
}

impl Session {
    /// Over local files and object stores.
    pub fn open(options: &TableOptions) -> Self {
        let storage = Arc::new(Stores::new(options.storage_options.clone()));
        Self {
            allows_other_writers: options.storage_options.allows_other_writers(),
            ..Self::new(storage, options.threads, options.memory_limit)
        }
    }

    /// Without `threads`, there is one for each core. A `memory_limit` may leave fewer; without
    /// one, it is a quarter of the machine.
    pub fn new(
        storage: Arc<dyn Storage>,
        threads: Option<NonZeroUsize>,
        memory_limit: Option<usize>,
    ) -> Self {
        let threads =
            threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let memory_limit = memory_limit.unwrap_or_else(|| machine_memory() / 4);
        let threads = threads.min(memory_limit / BYTES_PER_THREAD).max(1);
        let mut context = Context::new(storage);
        context.memory = MemoryBudget::new(memory_limit.saturating_sub(threads * BYTES_PER_THREAD));
        Self { context: Arc::new(context), threads, allows_other_writers: false }
    }

    /// The same resources and counters, over other storage.
    pub(crate) fn with_storage(&self, storage: Arc<dyn Storage>) -> Self {
        Self { context: Arc::new(self.context.with_storage(storage)), ..*self }
    }

    /// How many threads may each read this many columns, and the memory that they need beyond the usual.
    pub(crate) fn threads_for(&self, columns: usize) -> (usize, Reservation) {
        let extra = (columns * BYTES_PER_COLUMN).saturating_sub(BYTES_PER_THREAD);
        let mut memory = self.context.memory.reservation();
        // The first runs in any case, and the others leave as much again for the operators.
        let available = self.context.memory.available();
        let spare = available.saturating_sub(extra) / 2;
        let threads =
            spare.checked_div(extra).map_or(self.threads, |more| self.threads.min(1 + more));
        memory.try_grow(available.min(threads * extra));
        (threads, memory)
    }

    pub fn threads(&self) -> usize {
        self.threads
    }
}

/// In a container, the container's. A machine that will not tell is taken to be a small one.
fn machine_memory() -> usize {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let total = |system: System| {
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
    };
    system.map_or(1 << 30, total) as usize
}
