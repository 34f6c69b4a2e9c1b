//! AutoCDC: merges a batch of change events with the stored rows of their keys.
//!
//! Events, stored rows and results all have one layout: the target's own columns, and then one column for each
//! [`Slot`]. The events' keys decide which stored rows are read. Events and stored rows are sorted by key and go
//! through the merge, which labels each result with a [`Role`]. Routes then write the new rows, and the positions of
//! the retired rows are collected for deletion vectors.
//!
//! The merge works on row indexes, and copies values only a whole column at a time.
//!
//! A stored row is *visible* if it is in the table, and *hidden* if it is an upsert that is kept in the hidden state so
//! that late events can be ordered against it. A *tombstone* is a delete that is kept there.

mod adopt;
mod checks;
mod chunk;
mod doubts;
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

use serde::Deserialize;

pub(crate) use merge::{EventMerge, Retire};
pub use messages::MessagePlan;
pub use snapshots::Snapshots;
pub(crate) use survey::Surveyor;
pub use survey::greatest;

use crate::types::{DataType, Field};

/// How one batch of AutoCDC is merged: its columns, its keys, and which columns are tracked or ignore NULLs.
#[derive(Debug, Clone)]
pub struct MergePlan {
    /// The target's own columns. The column indexes in the other fields refer to this list.
    pub fields: Arc<[Field]>,
    pub keys: Vec<usize>,
    /// The columns whose changes open a new row. `None` for SCD1, which keeps no history.
    pub tracked: Option<Vec<usize>>,
    /// The columns whose values can be inherited. `None` when that is switched off.
    pub ignore_null: Option<Vec<usize>>,
    /// The `ignore_null` columns in which a NULL is a real value, unless the row's version map says otherwise. In the
    /// other `ignore_null` columns, a NULL means "unchanged".
    pub keeps_null: Vec<usize>,
    pub source: SourceKind,
    /// The sequences of the target's and the batch's snapshots. Set after the survey of the events, if there are any.
    pub snapshots: Arc<OnceLock<Snapshots>>,
    pub sequence_type: DataType,
    /// Whether the user declared the types of the values that make the sequence.
    pub is_order_declared: bool,
    /// `None` when events that contradict each other at one sequence are refused.
    pub on_tie: Option<OnTie>,
    /// Whether another writer has deleted rows, so that a key's stored rows may not show its last event.
    pub has_lost_rows: bool,
    /// In SCD1, the stored columns that some of the source's files lack.
    pub absent: Vec<AbsentField>,
    /// The locations of the source's files, indexed by file number. Empty if the source has no files.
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

/// Which of two events with the same key and sequence wins. A stored event counts as earlier than a new one.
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
    /// The index of each struct field on the path from the column to the absent field. Empty for the column itself.
    pub path: Vec<usize>,
    /// The numbers of the files that do have it, in ascending order.
    pub present_in: Vec<usize>,
}

/// The bookkeeping columns that follow the target's own columns in the merge's layout, in this order.
#[derive(Debug, Clone, Copy)]
pub enum Slot {
    Start,
    /// The end of the row's interval. A hidden row ends at the next event's sequence, and a tombstone at its own.
    End,
    Sequence,
    VersionMap,
    /// The row's [`Role`], as a TINYINT.
    Role,
    /// The number of the row's file. With `Position`, the row index in that file, it tells which of two events came
    /// later in the source. A stored row whose file is NULL must be written again even if it does not change.
    File,
    Position,
    RowId,
}

/// What a row stands for in the merge's input or output. The hidden state stores the discriminants, so a
/// new variant must go last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    // Events.
    Upsert,
    Delete,
    // Stored rows in the input, and new rows in the output.
    Visible,
    Hidden,
    Tombstone,
    /// A new visible row that takes the place, and the row id, of a `Replaced` one.
    Updated,
    // Stored rows to remove.
    Replaced,
    Deleted,
    /// A hidden row or a tombstone that is removed.
    Dropped,
    /// A request to erase a key. In the output, a request that found no rows to erase.
    Forget,
    /// The barrier that is stored for an erased key: only the key and its last sequence.
    Forgotten,
    /// A visible row that another writer has written since the last batch.
    Changed,
    /// An event that deletes every key. The survey records its sequence and drops the row.
    Truncate,
    /// A delete that the user's filter rejects, perhaps only because it holds defaults in place of the row's values.
    DoubtfulDelete,
}

const ROLES: [Role; 14] = {
    use Role::*;
    [
        Upsert,
        Delete,
        Visible,
        Hidden,
        Tombstone,
        Updated,
        Replaced,
        Deleted,
        Dropped,
        Forget,
        Forgotten,
        Changed,
        Truncate,
        DoubtfulDelete,
    ]
};

impl MergePlan {
    /// Returns the index of a slot's column in the merge's layout.
    pub fn column(&self, slot: Slot) -> usize {
        self.fields.len() + slot as usize
    }

    /// Whether a NULL in this column means "unchanged" in an event that has no version map.
    pub fn ignores_null(&self, column: usize) -> bool {
        self.ignore_null.as_ref().is_some_and(|own| own.contains(&column))
            && !self.keeps_null.contains(&column)
    }
}
