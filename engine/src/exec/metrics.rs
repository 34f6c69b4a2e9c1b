//! Counts and timings, which any thread may read while tasks run.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

/// Declares the counters with the names under which they are reported.
macro_rules! counters {
    ($($(#[$doc:meta])* $counter:ident = $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Counter {
            $($(#[$doc])* $counter,)*
        }

        const NAMES: &[&str] = &[$($name,)*];
    };
}

counters! {
    FilesListed = "files_listed",
    FilesSkipped = "files_skipped",
    SplitsRead = "splits_read",
    DeletionVectorsLoaded = "deletion_vectors_loaded",
    RowGroupsRead = "row_groups_read",
    RowGroupsSkipped = "row_groups_skipped",
    ChunksFused = "chunks_fused",
    ChunksStock = "chunks_stock",
    PagesRead = "pages_read",
    BytesRead = "bytes_read",
    /// The stored size of the row groups that were started or skipped, as a measure of progress.
    BytesCovered = "bytes_covered",
    /// The rows that deletion vectors dropped, in the row groups that statistics did not skip.
    RowsDeleted = "rows_deleted",
    /// The rows that scans returned, after their filters.
    RowsScanned = "rows_scanned",
    ChunksCopied = "chunks_copied",
    ChunksEncoded = "chunks_encoded",
    BytesWritten = "bytes_written",
    BytesSpilled = "bytes_spilled",
}

/// A request's counters, and the rows and times of each operator.
#[derive(Debug, Default)]
pub struct Metrics {
    counters: [AtomicU64; NAMES.len()],
    operators: Mutex<Vec<OperatorMetrics>>,
    /// The first and the last version of a read of changes.
    pub versions: OnceLock<(u64, u64)>,
}

/// The output rows and the time of one operator or source of a stage, summed over the tasks that have ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OperatorMetrics {
    pub stage: &'static str,
    pub operator: &'static str,
    pub rows: u64,
    pub time: Duration,
}

impl Metrics {
    pub fn add(&self, counter: Counter, amount: u64) {
        self.counters[counter as usize].fetch_add(amount, Ordering::Relaxed);
    }

    pub fn get(&self, counter: Counter) -> u64 {
        self.counters[counter as usize].load(Ordering::Relaxed)
    }

    /// Returns the reported name and the current value of every counter, in order of declaration.
    pub fn counters(&self) -> impl Iterator<Item = (&'static str, u64)> {
        NAMES.iter().zip(&self.counters).map(|(name, value)| (*name, value.load(Ordering::Relaxed)))
    }

    /// Returns the metrics of each operator, in the order first recorded. A task records its own when it is
    /// dropped.
    pub fn operators(&self) -> Vec<OperatorMetrics> {
        self.operators.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn add_operator(&self, work: &OperatorMetrics) {
        let mut operators = self.operators.lock().unwrap_or_else(PoisonError::into_inner);
        match operators
            .iter_mut()
            .find(|known| (known.stage, known.operator) == (work.stage, work.operator))
        {
            Some(known) => {
                (known.rows, known.time) = (known.rows + work.rows, known.time + work.time)
            }
            None => operators.push(work.clone()),
        }
    }
}
