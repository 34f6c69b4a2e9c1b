//! A budget for memory that grows with the input. Whoever is refused must do without, or spill.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The bytes that operators may still reserve. Clones share one budget.
#[derive(Debug, Clone)]
pub struct MemoryBudget {
    free: Arc<AtomicUsize>,
}

/// A share of the budget, given back when it is dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: MemoryBudget,
    bytes: usize,
}

impl MemoryBudget {
    pub fn new(bytes: usize) -> Self {
        Self { free: Arc::new(AtomicUsize::new(bytes)) }
    }

    pub fn available(&self) -> usize {
        self.free.load(Ordering::Relaxed)
    }

    pub fn reservation(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let take = |free: usize| free.checked_sub(bytes);
        let granted =
            self.budget.free.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok();
        self.bytes += if granted { bytes } else { 0 };
        granted
    }

    /// Grows to `bytes`, unless it has that much.
    pub fn try_reach(&mut self, bytes: usize) -> bool {
        self.try_grow(bytes.saturating_sub(self.bytes))
    }

    /// Gives back what it has beyond `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let spare = self.bytes.saturating_sub(bytes);
        self.budget.free.fetch_add(spare, Ordering::Relaxed);
        self.bytes -= spare;
    }

    /// Moves up to `bytes` into a reservation of their own.
    pub fn split_off(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Self { budget: self.budget.clone(), bytes }
    }

    pub fn release(&mut self) {
        self.shrink_to(0);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}
