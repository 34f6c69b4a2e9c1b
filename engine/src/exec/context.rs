//! What the tasks of one request share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use roaring::RoaringTreemap;

use super::{MemoryBudget, Metrics};
use crate::autocdc::{Merged, Survey};
use crate::edit::TouchedFile;
use crate::kernels::Simd;
use crate::skew::KeyCounts;
use crate::storage::Storage;
use crate::write::WrittenFile;
use crate::{Error, Result};

const BATCH_ROWS: usize = 4096;
const UNBUDGETED_BYTES: usize = 8 << 20;

pub struct Context {
    pub storage: Arc<dyn Storage>,
    pub clock: Arc<dyn WallClock>,
    pub cancellation: Cancellation,
    pub memory: MemoryBudget,
    pub metrics: Arc<Metrics>,
    pub simd: Simd,
    /// The most rows in a batch.
    pub batch_rows: usize,
    /// What an operator that can spill holds without asking the budget.
    pub unbudgeted_bytes: usize,
    pub spill_folder: PathBuf,
    /// Off only where the stock reader is the oracle for the fused one.
    pub(crate) fused: bool,
    pub(crate) outcome: Mutex<Outcome>,
}

/// Rows of files, by a file's number and a flag.
pub type Positions = BTreeMap<(usize, bool), RoaringTreemap>;

/// What the tasks wrote, and what they did to the table's files. It holds once they have all ended.
#[derive(Debug, Default)]
pub struct Outcome {
    pub files: Vec<WrittenFile>,
    pub touched: Vec<TouchedFile>,
    /// The tasks' time in all, and the part of it in which they looked for rows.
    pub working: Duration,
    pub finding: Duration,
    /// How many rows have been given a number.
    pub numbered_rows: i64,
    pub survey: Survey,
    pub merged: Merged,
    pub key_counts: KeyCounts,
    /// Of a pairing. The flag marks halves of updates.
    pub survivors: Positions,
}

impl Context {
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
            outcome: Mutex::default(),
        }
    }

    /// The same limits and counters, over other storage and with an outcome of its own.
    pub fn with_storage(&self, storage: Arc<dyn Storage>) -> Self {
        let (cancellation, memory) = (self.cancellation.clone(), self.memory.clone());
        Self {
            storage,
            clock: self.clock.clone(),
            cancellation,
            memory,
            metrics: self.metrics.clone(),
            spill_folder: self.spill_folder.clone(),
            outcome: Mutex::default(),
            ..*self
        }
    }

    pub fn take_outcome(&self) -> Outcome {
        self.report(std::mem::take)
    }

    pub fn report<T>(&self, change: impl FnOnce(&mut Outcome) -> T) -> T {
        change(&mut self.outcome.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Stops tasks from any thread. A cancelled task fails; it never looks like the end of the rows.
#[derive(Debug, Clone, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// The time that a host records in commits and measures retention by. It may disagree with the
/// clocks of other machines, and with the store's.
pub trait WallClock: Send + Sync {
    /// In milliseconds since 1970.
    fn now_millis(&self) -> i64;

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
