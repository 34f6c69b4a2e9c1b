//! AutoCDC: merges a batch of change events with the stored rows of their keys.
//!
//! Events, stored rows and results all have one layout: the target's own columns, and then each
//! [`Slot`]. A [`Survey`] of the events says which stored rows are needed. Sorted by key, both go
//! through the merge, which labels each result with a [`Role`]. Routes then write the new rows, and
//! the positions of the old ones are gathered for deletion vectors.
//!
//! The merge decides on row numbers, and moves values only by whole columns.

mod chunk;
mod fill;
mod forget;
mod history;
mod latest;
mod merge;
mod survey;

use std::sync::Arc;

pub use merge::Merged;
pub(crate) use merge::{Merge, Retire};
pub(crate) use survey::Surveyor;
pub use survey::{Survey, WantedRows};

use crate::types::Field;

#[derive(Debug, Clone)]
pub struct MergePlan {
    /// The target's own columns. The numbers below are places in here.
    pub fields: Arc<[Field]>,
    pub keys: Vec<usize>,
    /// The columns whose changes open a new row. `None` for SCD1, which keeps no history.
    pub tracked: Option<Vec<usize>>,
    /// The columns in which a NULL means that there is no news. `None` when that is switched off.
    pub ignore_null: Option<Vec<usize>>,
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
}

const ROLES: [Role; 11] = {
    use Role::*;
    [
        Upsert, Delete, Visible, Hidden, Tombstone, Updated, Replaced, Deleted, Dropped, Forget,
        Forgotten,
    ]
};

impl MergePlan {
    pub fn column(&self, slot: Slot) -> usize {
        self.fields.len() + slot as usize
    }
}
