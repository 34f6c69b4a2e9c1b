//! A budget for memory that grows with the input. An operator whose reservation is refused must do without
//! the memory, or spill.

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

    /// The bytes that are not reserved at this moment.
    pub fn available(&self) -> usize {
        self.free.load(Ordering::Relaxed)
    }

    /// Returns an empty reservation, which can grow from this budget.
    pub fn reservation(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Reserves `bytes` more. Returns false, and changes nothing, if the budget has less than that available.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let take = |free: usize| free.checked_sub(bytes);
        let granted =
            self.budget.free.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok();
        self.bytes += if granted { bytes } else { 0 };
        granted
    }

    /// Grows the reservation to at least `bytes`. Returns false, and changes nothing, if the budget has too little.
    pub fn try_reach(&mut self, bytes: usize) -> bool {
        self.try_grow(bytes.saturating_sub(self.bytes))
    }

    /// Returns any bytes above `bytes` to the budget.
    pub fn shrink_to(&mut self, bytes: usize) {
        let spare = self.bytes.saturating_sub(bytes);
        self.budget.free.fetch_add(spare, Ordering::Relaxed);
        self.bytes -= spare;
    }

    /// Moves up to `bytes` into a new reservation.
    pub fn split_off(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Self { budget: self.budget.clone(), bytes }
    }

    /// Returns all the reserved bytes to the budget. The reservation can grow again.
    pub fn release(&mut self) {
        self.shrink_to(0);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}
