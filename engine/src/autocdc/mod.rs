//! AutoCDC: merges a batch of change events with the stored rows of their keys.
//!
//! Events, stored rows and results all have one layout: the target's own columns, and then each
//! [`Slot`]. The events' keys say which stored rows are needed. Sorted by key, both go
//! through the merge, which labels each result with a [`Role`]. Routes then write the new rows, and
//! the positions of the old ones are gathered for deletion vectors.
//!
//! The merge decides on row numbers, and moves values only by whole columns.

mod adopt;
mod checks;
mod chunk;
mod fill;
mod forget;
mod history;
mod latest;
mod merge;
mod messages;
mod order;
mod outside;
mod snapshots;
mod survey;
mod text_order;
mod ties;

use std::sync::{Arc, OnceLock};

pub use adopt::Overlaps;
pub use merge::{EventCounts, Merged};
pub(crate) use merge::{EventMerge, Retire};
pub use messages::MessagePlan;
pub use snapshots::Snapshots;
pub(crate) use survey::Surveyor;
pub use survey::{Survey, greatest};

use serde::Deserialize;

use crate::types::{DataType, Field};

/// How one batch of AutoCDC is merged: its columns, its keys, and which columns are tracked or ignore NULLs.
#[derive(Debug, Clone)]
pub struct MergePlan {
    /// The target's own columns. The numbers below are places in here.
    pub fields: Arc<[Field]>,
    pub keys: Vec<usize>,
    /// The columns whose changes open a new row. `None` for SCD1, which keeps no history.
    pub tracked: Option<Vec<usize>>,
    /// The columns whose values can be inherited. `None` when that is switched off.
    pub ignore_null: Option<Vec<usize>>,
    /// Those of them in which a NULL is meant, unless its version map says otherwise. In the others it is no news.
    pub keeps_null: Vec<usize>,
    pub source: SourceKind,
    /// It is set once the events have been surveyed, if the target or the batch has any.
    pub snapshots: Arc<OnceLock<Snapshots>>,
    pub sequence_type: DataType,
    /// Whether the user declared the types of the values that make the sequence.
    pub is_order_declared: bool,
    /// `None` when events that contradict each other at one sequence are refused.
    pub on_tie: Option<OnTie>,
    /// Whether something else has deleted rows, so that a key's stored rows may not show its last event.
    pub has_lost_rows: bool,
    /// In SCD1, the stored columns that some of the source's files lack.
    pub absent: Vec<AbsentField>,
    /// The locations of the source's files by their numbers, if it has files.
    pub source_files: Vec<String>,
}

/// What a batch's rows are: change events, a full snapshot, or a history to adopt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SourceKind {
    #[default]
    Events,
    /// The whole table as of one sequence.
    Snapshot,
    /// Rows with their intervals, for a new target.
    History,
}

/// Which of two events with one key and one sequence wins. A stored event is the earlier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnTie {
    First,
    Last,
}

/// A column or struct field that some of the source's files lack.
#[derive(Debug, Clone)]
pub struct AbsentField {
    pub column: usize,
    /// The places of the fields along its path under the column. It is empty for the column itself.
    pub path: Vec<usize>,
    /// The numbers of the files that do have it, in ascending order.
    pub present_in: Vec<usize>,
}

/// The columns after the target's own.
#[derive(Debug, Clone, Copy)]
pub enum Slot {
    Start,
    /// For a hidden row, the sequence of the next event. For a tombstone, its own.
    End,
    Sequence,
    VersionMap,
    /// A TINYINT.
    Role,
    /// A file's number, and a position in it. For an event, they tell which came later. A stored row
    /// whose file is NULL must be written again even if it does not change.
    File,
    Position,
    RowId,
}

/// Hidden state stores their numbers, so a new one goes last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    // Events.
    Upsert,
    Delete,
    // Stored rows on the way in, and new rows on the way out.
    Visible,
    Hidden,
    Tombstone,
    /// A new visible row that takes the place, and the row id, of a `Replaced` one.
    Updated,
    // Rows that go.
    Replaced,
    Deleted,
    /// A hidden row or a tombstone.
    Dropped,
    /// An event that erases its key. On the way out, one that found nothing.
    Forget,
    /// What is stored of an erased key.
    Forgotten,
    /// A visible row that something else has written since the last batch.
    Changed,
    /// An event that deletes every key. Only its sequence goes on from the survey.
    Truncate,
}

const ROLES: [Role; 13] = {
    use Role::*;
    [
        Upsert, Delete, Visible, Hidden, Tombstone, Updated, Replaced, Deleted, Dropped, Forget,
        Forgotten, Changed, Truncate,
    ]
};

impl MergePlan {
    pub fn column(&self, slot: Slot) -> usize {
        self.fields.len() + slot as usize
    }

    /// Whether a NULL in this column is no news, in an event without a version map.
    pub fn ignores_null(&self, column: usize) -> bool {
        self.ignore_null.as_ref().is_some_and(|own| own.contains(&column))
            && !self.keeps_null.contains(&column)
    }
}
