//! The resources and settings that the tasks of one request share.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use super::{MemoryBudget, Metrics, Outcome};
use crate::kernels::Simd;
use crate::storage::Storage;
use crate::{Error, Result};

const BATCH_ROWS: usize = 4096;
const UNBUDGETED_BYTES: usize = 8 << 20;

/// A request's storage, clock, cancellation, memory budget and counters.
pub struct Context {
    pub storage: Arc<dyn Storage>,
    pub clock: Arc<dyn WallClock>,
    pub cancellation: Cancellation,
    pub memory: MemoryBudget,
    pub metrics: Arc<Metrics>,
    pub simd: Simd,
    /// The maximum number of rows in a batch.
    pub batch_rows: usize,
    /// The bytes that a spilling operator may hold without reserving them from the budget.
    pub unbudgeted_bytes: usize,
    pub spill_folder: PathBuf,
    /// Whether scans use the fused reader. Only tests turn it off, to get the stock reader's answers as their
    /// oracle.
    pub(crate) fused: bool,
    /// The next row number, which tasks share. Consecutive numbers are `row_number_step` apart.
    pub(crate) row_number: Arc<AtomicI64>,
    pub(crate) row_number_step: i64,
    /// The outcome of the task that owns this copy of the context.
    pub(crate) outcome: Mutex<Outcome>,
}

impl Context {
    /// Returns a context with no memory limit, which uses the system clock and spills to the temporary folder.
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self {
            storage,
            clock: Arc::new(SystemClock),
            cancellation: Cancellation::default(),
            memory: MemoryBudget::new(usize::MAX),
            metrics: Arc::default(),
            simd: Simd::from_environment(),
            batch_rows: BATCH_ROWS,
            unbudgeted_bytes: UNBUDGETED_BYTES,
            spill_folder: std::env::temp_dir(),
            fused: true,
            row_number: Arc::default(),
            row_number_step: 1,
            outcome: Mutex::default(),
        }
    }

    /// Returns a context with the same limits, metrics and cancellation, but other storage. Its row numbers
    /// restart at 0.
    pub fn with_storage(&self, storage: Arc<dyn Storage>) -> Self {
        Self { storage, row_number: Arc::default(), ..self.for_task() }
    }

    /// Makes row numbers start at `task` and advance by `tasks`, so that they stay unique among tasks that
    /// share no memory.
    pub fn number_rows_as(&mut self, task: i64, tasks: i64) {
        (self.row_number, self.row_number_step) = (Arc::new(task.into()), tasks);
    }

    /// Returns a copy for one task, which has its own empty outcome and shares everything else.
    pub(crate) fn for_task(&self) -> Self {
        let (cancellation, memory) = (self.cancellation.clone(), self.memory.clone());
        Self {
            storage: self.storage.clone(),
            row_number: self.row_number.clone(),
            clock: self.clock.clone(),
            cancellation,
            memory,
            metrics: self.metrics.clone(),
            spill_folder: self.spill_folder.clone(),
            outcome: Mutex::default(),
            ..*self
        }
    }

    /// Runs `change` on the task's outcome, under its lock.
    pub(crate) fn report<T>(&self, change: impl FnOnce(&mut Outcome) -> T) -> T {
        change(&mut self.outcome.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// A flag that stops tasks from any thread. A cancelled task fails, so cancellation never looks like the end
/// of the rows.
#[derive(Debug, Clone, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Makes every task that shares this flag fail at its next check. It cannot be undone.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Fails with [`Error::Cancelled`] if `cancel` was called on any clone.
    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// The time that a host records in commits and measures retention by. It may disagree with the
/// clocks of other machines, and with the store's.
pub trait WallClock: Send + Sync {
    /// The current time, in milliseconds since 1970.
    fn now_millis(&self) -> i64;

    /// Blocks the calling thread until `duration` has passed on this clock.
    fn sleep(&self, duration: Duration);
}

/// This machine's clock.
pub struct SystemClock;

impl WallClock for SystemClock {
    fn now_millis(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
    }

    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}
