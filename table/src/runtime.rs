//! The threads and the memory that the requests of one process share.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use rayon::{ThreadPool, ThreadPoolBuilder};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use weir_engine::exec::MemoryBudget;

/// About the most that one scanning thread holds, in pages and batches.
pub const BYTES_PER_THREAD: usize = 64 << 20;

/// The runtimes that are in use, keyed by their requested limits.
static IN_USE: Mutex<Vec<(Limits, Weak<Runtime>)>> = Mutex::new(Vec::new());

/// The threads and the memory that a request may use.
#[derive(Clone, Copy, PartialEq)]
pub struct Limits {
    /// The default is one thread for each core. A small `memory` limit may reduce the number.
    pub threads: Option<NonZeroUsize>,
    /// The memory limit in bytes. The default is a quarter of the machine's memory.
    pub memory: Option<usize>,
}

type Turn = Box<dyn FnOnce() + Send>;

/// A pool of threads and a memory budget.
pub struct Runtime {
    /// The number of threads that a request may use, including its caller's.
    pub threads: usize,
    pub memory: MemoryBudget,
    /// The id of the process that owns the threads. A child of `fork` inherits none of them, so it needs a new runtime.
    process: u32,
    /// The pool starts with the first stage that has several tasks. It is `None` if no thread could be started.
    pool: OnceLock<Option<ThreadPool>>,
    /// The turns that wait for a worker, oldest first. Rayon prefers a thread's own new work to other callers', so
    /// workers take turns from this queue instead.
    waiting: Mutex<VecDeque<Turn>>,
}

impl Runtime {
    /// Creates an unshared runtime. Each thread's [`BYTES_PER_THREAD`] is set aside, and the rest of the memory is the
    /// budget. There is always at least one thread.
    pub fn new(limits: Limits) -> Arc<Self> {
        let threads = limits
            .threads
            .or(std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get);
        let memory = limits.memory.unwrap_or_else(|| machine_memory() / 4);
        let threads = threads.min(memory / BYTES_PER_THREAD).max(1);
        let memory = MemoryBudget::new(memory.saturating_sub(threads * BYTES_PER_THREAD));
        Arc::new(Self {
            threads,
            memory,
            process: std::process::id(),
            pool: OnceLock::new(),
            waiting: Mutex::default(),
        })
    }

    /// Returns the runtime that all requests with these limits share. Its threads end with the last of those requests.
    pub fn shared(limits: Limits) -> Arc<Self> {
        let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|(_, runtime)| runtime.strong_count() > 0);
        let found = in_use
            .iter()
            .filter(|(own, _)| *own == limits)
            .filter_map(|(_, runtime)| runtime.upgrade())
            .find(|runtime| runtime.process == std::process::id());
        found.unwrap_or_else(|| {
            let runtime = Self::new(limits);
            in_use.push((limits, Arc::downgrade(&runtime)));
            runtime
        })
    }

    /// Runs `turn` on the pool, after those that already wait. Without a pool it never runs, so a
    /// request must be able to finish on its own thread.
    pub fn queue(self: &Arc<Self>, turn: impl FnOnce() + Send + 'static) {
        let builder = || {
            ThreadPoolBuilder::new().num_threads(self.threads - 1).thread_name(|_| "weir".into())
        };
        let Some(pool) = self.pool.get_or_init(|| builder().build().ok()) else { return };
        self.waiting().push_back(Box::new(turn));
        let runtime = self.clone();
        pool.spawn(move || {
            let next = runtime.waiting().pop_front();
            next.into_iter().for_each(|turn| turn());
        });
    }

    /// Whether any turn is waiting for a worker, in which case a running turn should yield when its time is up.
    pub fn has_waiting_turns(&self) -> bool {
        !self.waiting().is_empty()
    }

    fn waiting(&self) -> MutexGuard<'_, VecDeque<Turn>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns the machine's memory in bytes, or the container's limit inside one. Assumes 1 GiB if the system does not
/// say.
fn machine_memory() -> usize {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let total = |system: System| {
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
    };
    system.map_or(1 << 30, total) as usize
}
