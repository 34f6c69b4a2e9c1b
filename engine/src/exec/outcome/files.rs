//! What a task reports of the files that it wrote or changed.

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use crate::dv::Descriptor;

/// What a new file holds: the table's rows, its change feed, or AutoCDC's hidden state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    Data,
    Changes,
    /// AutoCDC's hidden state, which is not part of the table and has a folder of its own.
    State,
}

/// A finished file, with everything that its action in the log needs.
#[derive(Debug, Clone)]
pub struct WrittenFile {
    pub kind: FileKind,
    /// The path relative to the table's folder, with no URI escapes.
    pub path: String,
    pub size: u64,
    pub rows: u64,
    /// The partition values as they go in the log. `None` is NULL.
    pub partition_values: Vec<Option<String>>,
    /// One for each of the layout's `statistics`. `None` where the column was copied.
    pub statistics: Vec<Option<ColumnStatistics>>,
    /// The location of the file that columns were copied from.
    pub copied_from: Option<String>,
}

/// A column's number of NULLs, and its minimum and maximum.
#[derive(Debug, Clone, Default)]
pub struct ColumnStatistics {
    pub nulls: u64,
    /// An array of the minimum and the maximum, for the types that have bounds in Delta. Both are NULL when every row
    /// is. A NaN may be at either end.
    pub bounds: Option<ArrayRef>,
}

/// A data file that the command removes, rewrites, or gives a new deletion vector.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TouchedFile {
    pub location: String,
    pub physical_rows: u64,
    /// The number of rows that were not deleted before the command.
    pub live_rows: u64,
    /// The number of live rows that matched a clause.
    pub matched_rows: u64,
    /// The old vector with the matched rows added. `None` when the file leaves the table.
    pub deletion_vector: Option<Descriptor>,
}
