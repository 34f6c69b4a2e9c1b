//! The results of a task other than its output rows: new files, row positions and counts.

mod events;
mod files;

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::Duration;

use arrow::array::ArrayRef;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

pub use events::{EventCounts, Merged, Overlaps, Survey};
pub use files::{ColumnStatistics, FileKind, TouchedFile, WrittenFile};

use crate::skew::KeyCounts;

/// A file's number, which is the same in every stage of a job.
pub type FileId = usize;

/// A bitmap of physical row indexes for each data file.
pub type RowIndexes = BTreeMap<FileRows, RoaringTreemap>;

/// The key of a bitmap in [`RowIndexes`]: the file that the rows are in, and their kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileRows {
    pub file: FileId,
    /// In a read of changes, whether the rows are the preimages or postimages of updates, rather than deletes
    /// or inserts.
    pub are_updates: bool,
}

/// What one task wrote, found and counted. The host receives it only if the task succeeds, and combines the
/// outcomes of tasks with `+=`.
#[derive(Debug, Default)]
pub struct Outcome {
    pub files: Vec<WrittenFile>,
    /// The rows that a later stage must read.
    pub positions: RowIndexes,
    /// The greatest sequence that each task saw in AutoCDC's events, as an array of one value.
    pub last_sequences: Vec<ArrayRef>,
    /// The sequences of the snapshot or the truncates that the tasks saw in AutoCDC's events.
    pub snapshots: Vec<ArrayRef>,
    pub totals: Totals,
}

/// The part of an outcome that serde can serialize, to send it between machines.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub touched: Vec<TouchedFile>,
    /// The total time of the tasks that edit files.
    pub working: Duration,
    /// The part of `working` that was spent finding the matching rows.
    pub finding: Duration,
    /// One more than the greatest row number that was assigned.
    pub row_numbers: i64,
    /// The number of rows in a MERGE's source.
    pub source_rows: u64,
    /// The number of rows that were sent through an exchange.
    pub sent_rows: u64,
    /// The number of rows that each clause applied to, by clause index.
    pub clause_rows: BTreeMap<usize, u64>,
    pub survey: Survey,
    pub merged: Merged,
    pub key_counts: KeyCounts,
    pub key_matches: KeyMatches,
}

impl Outcome {
    pub(crate) fn add_position(&mut self, file: i64, are_updates: bool, position: i64) {
        let rows = self.positions.entry(FileRows { file: file as FileId, are_updates });
        rows.or_default().insert(position as u64);
    }
}

impl Totals {
    /// Converts `part` of the tasks' `working` time to the same fraction of the command's `elapsed`
    /// wall-clock time, in milliseconds.
    pub fn share_millis(&self, part: Duration, elapsed: Duration) -> u64 {
        (elapsed.as_millis() as f64 * part.div_duration_f64(self.working)) as u64
    }

    pub(crate) fn count_clause(&mut self, clause: usize, rows: u64) {
        *self.clause_rows.entry(clause).or_default() += rows;
    }
}

impl AddAssign for Outcome {
    fn add_assign(&mut self, other: Self) {
        self.files.extend(other.files);
        for (file, rows) in other.positions {
            *self.positions.entry(file).or_default() |= rows;
        }
        self.last_sequences.extend(other.last_sequences);
        self.snapshots.extend(other.snapshots);
        self.totals += other.totals;
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.touched.extend(other.touched);
        self.working += other.working;
        self.finding += other.finding;
        self.row_numbers = self.row_numbers.max(other.row_numbers);
        self.source_rows += other.source_rows;
        other.clause_rows.into_iter().for_each(|(clause, rows)| self.count_clause(clause, rows));
        self.sent_rows += other.sent_rows;
        self.survey += other.survey;
        self.merged += other.merged;
        self.key_counts += other.key_counts;
        self.key_matches += other.key_matches;
    }
}

/// The number of distinct keys in a list, and how many of them matched no row.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyMatches {
    pub listed: u64,
    pub unmatched: u64,
}

impl AddAssign for KeyMatches {
    fn add_assign(&mut self, other: Self) {
        self.listed += other.listed;
        self.unmatched += other.unmatched;
    }
}
