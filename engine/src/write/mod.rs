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
    /// Rows that are no part of the table, in a folder of their own.
    State,
}

/// Where files go, and what is in them. Its rows have `fields`, then `partitions`, and then for each
/// partition column the text that the log must have, or NULL if the value is to be spelled.
/// Rows that differ in any further column go to different files too.
#[derive(Debug, Clone)]
pub struct Layout {
    pub kind: FileKind,
    /// The location of the table's folder.
    pub root: String,
    pub fields: Arc<[Field]>,
    pub partitions: Vec<Field>,
    /// Empty, or for each partition column, the log's spelling of values by their [`partition_text`].
    pub known_spellings: Arc<[HashMap<String, String>]>,
    /// The length of a random folder name that stands in for the partition's folders.
    pub random_prefix: Option<usize>,
    /// The paths, under `fields`, whose bounds and NULLs are reported.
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
    /// Under the table's folder, with no URI escapes.
    pub path: String,
    pub size: u64,
    pub rows: u64,
    /// As the log spells them.
    pub partition_values: Vec<Option<String>>,
    /// One for each of the layout's paths. `None` where the column was copied.
    pub statistics: Vec<Option<ColumnStatistics>>,
    /// The location of the file that columns were copied from.
    pub copied_from: Option<String>,
}
