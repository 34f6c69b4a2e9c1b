//! What the tasks of one request share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{MemoryBudget, Metrics};
use crate::kernels::Simd;
use crate::storage::Storage;
use crate::{Error, Result};

const BATCH_ROWS: usize = 4096;

pub struct Context {
    pub storage: Arc<dyn Storage>,
    pub cancellation: Cancellation,
    pub memory: MemoryBudget,
    pub metrics: Metrics,
    pub simd: Simd,
    /// The most rows in a batch.
    pub batch_rows: usize,
    /// Off only where the stock reader is the oracle for the fused one.
    pub(crate) fused: bool,
}

impl Context {
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self {
            storage,
            cancellation: Cancellation::default(),
            memory: MemoryBudget::new(usize::MAX),
            metrics: Metrics::default(),
            simd: Simd::from_environment(),
            batch_rows: BATCH_ROWS,
            fused: true,
        }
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
