//! Writes a table's new files: data, changes and deletion vectors.
//!
//! A [`Route`] turns rows into the columns of a [`Layout`] and checks them. A `TableWriter` sorts
//! them into partitions and files. Each finished file is reported through the task's context, and
//! counts for nothing until a host commits it.

mod batches;
mod encoder;
mod file;
mod flat;
mod names;
mod partitions;
mod route;
mod schema;
mod statistics;
mod stock;
mod table;
mod vectors;

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use batches::BatchWriter;
pub(crate) use file::{Copies, FileBuilder};
pub use names::{NULL_FOLDER, hive_folder, is_own_file, partition_text};
pub use parquet::basic::CompressionCodec as Codec;
pub(crate) use route::Write;
pub use route::{Check, Route};
pub use statistics::ColumnStatistics;
pub(crate) use table::TableWriter;
pub use vectors::VectorWriter;

use crate::expr::Expr;
use crate::types::Field;

/// What a new file holds: the table's rows, its change feed, or AutoCDC's hidden state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    Data,
    Changes,
    /// AutoCDC's hidden state, which is not part of the table and has a folder of its own.
    State,
}

/// Describes where new files go, and what they hold.
///
/// A batch to write has the columns of `fields`, then those of `partitions`, and then one string for each partition
/// column: the exact text to put in the log, or NULL to format the value. Any further columns are not stored, but rows
/// that differ in them go to different files.
#[derive(Debug, Clone)]
pub struct Layout {
    pub kind: FileKind,
    /// The location of the table's folder.
    pub root: String,
    pub fields: Arc<[Field]>,
    pub partitions: Vec<Field>,
    /// For each partition column, maps a value's [`partition_text`] to the spelling that the log already
    /// uses. May be empty.
    pub known_spellings: Arc<[HashMap<String, String>]>,
    /// The length of a random folder name that stands in for the partition's folders.
    pub random_prefix: Option<usize>,
    /// The columns and struct fields whose bounds and NULL counts are reported, as expressions over `fields`.
    pub statistics: Vec<Expr>,
    /// A file is closed once it has about this many bytes.
    pub target_bytes: usize,
    /// No file has more rows than this, which is at least 1.
    pub max_rows: u64,
    /// With `None`, new pages use Snappy, and copied ones may have any codec.
    pub codec: Option<Codec>,
}

impl Layout {
    fn new_pages_codec(&self) -> Codec {
        self.codec.unwrap_or(Codec::SNAPPY)
    }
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
