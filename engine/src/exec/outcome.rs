//! What a task did, besides giving rows.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::Duration;

use arrow::array::ArrayRef;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::autocdc::{Merged, Survey};
use crate::edit::TouchedFile;
use crate::keys::KeyMatches;
use crate::skew::KeyCounts;
use crate::write::WrittenFile;

/// A file's number, which is the same in every stage of a job.
pub type FileId = usize;

/// Some rows of each of some files.
pub type RowIndexes = BTreeMap<FileRows, RoaringTreemap>;

/// Which file some positions are in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileRows {
    pub file: FileId,
    /// In a read of changes, whether the rows are halves of updates, and not deletes or inserts.
    pub are_updates: bool,
}

/// Each task has its own, and a host gets it only if the task succeeds. They can be summed.
#[derive(Debug, Default)]
pub struct Outcome {
    pub files: Vec<WrittenFile>,
    /// The rows that a later stage must read.
    pub positions: RowIndexes,
    /// The greatest sequence that each task saw in AutoCDC's events, as an array of one value.
    pub last_sequences: Vec<ArrayRef>,
    /// The sequences of the snapshot or the truncates that it saw.
    pub snapshots: Vec<ArrayRef>,
    pub totals: Totals,
}

/// The part of an outcome that can cross between machines as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub touched: Vec<TouchedFile>,
    /// The time of the tasks that change files, and the part of it in which they looked for rows.
    pub working: Duration,
    pub finding: Duration,
    /// One more than the greatest number that a row was given.
    pub row_numbers: i64,
    /// How many rows a MERGE's source had, and how many were sent to another machine's task.
    pub source_rows: u64,
    pub sent_rows: u64,
    /// How many rows each clause took, by its number.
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
    /// The part of a command's `elapsed` time that is taken to be `part` of its tasks' work, in milliseconds.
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
