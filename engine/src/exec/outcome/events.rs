//! What a task reports of AutoCDC's events, and of their merge with the stored rows.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Counts of a batch's events and of their NULL keys and sequences, so that a bad batch is refused early.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    pub events: u64,
    pub null_sequences: u64,
    /// The number of NULLs in each key column.
    pub null_keys: Vec<u64>,
    pub upserts: u64,
    /// The file id and the row index of the first event with a NULL key or sequence.
    pub first_null: Option<(i64, i64)>,
}

impl AddAssign for Survey {
    fn add_assign(&mut self, other: Self) {
        self.events += other.events;
        self.upserts += other.upserts;
        self.first_null = self.first_null.into_iter().chain(other.first_null).min();
        self.null_sequences += other.null_sequences;
        self.null_keys.resize(self.null_keys.len().max(other.null_keys.len()), 0);
        self.null_keys.iter_mut().zip(other.null_keys).for_each(|(sum, count)| *sum += count);
    }
}

/// The merge's totals: the number of output rows of each role, and the events that were not applied.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Merged {
    /// The number of output rows, indexed by `Role`.
    pub(crate) rows: Vec<u64>,
    pub overlaps: Overlaps,
    pub counts: EventCounts,
}

impl AddAssign for Merged {
    fn add_assign(&mut self, other: Self) {
        self.rows.resize(self.rows.len().max(other.rows.len()), 0);
        self.rows.iter_mut().zip(other.rows).for_each(|(sum, rows)| *sum += rows);
        self.counts += other.counts;
        self.overlaps += other.overlaps;
    }
}

/// Counts of a batch's events that were not applied.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct EventCounts {
    /// Events that lost to another event with the same key and sequence.
    pub ties: u64,
    /// Events that repeat another event, in the batch or in the target.
    pub duplicates: u64,
    /// Events, other than duplicates, that the target overrules: by a later event in SCD1, by winning a
    /// tie, or by `forget`.
    pub stale: u64,
}

impl AddAssign for EventCounts {
    fn add_assign(&mut self, other: Self) {
        self.ties += other.ties;
        self.duplicates += other.duplicates;
        self.stale += other.stale;
    }
}

/// Counts the keys that have an empty interval or overlapping intervals, with a few examples for the error message.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Overlaps {
    pub keys: u64,
    pub examples: Vec<String>,
}

impl Overlaps {
    /// The most examples that are kept.
    pub(crate) const EXAMPLES: usize = 3;
}

impl AddAssign for Overlaps {
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.examples.extend(other.examples);
        self.examples.truncate(Self::EXAMPLES);
    }
}
