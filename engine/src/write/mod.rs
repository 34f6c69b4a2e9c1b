//! Writes a table's new files: data, changes and deletion vectors.
//!
//! A [`Route`] turns rows into the columns of a [`Layout`] and checks them. A `TableWriter` sorts
//! them into partitions and files. Each finished file is reported through the task's context, and
//! counts for nothing until a host commits it.

mod batches;
mod clause;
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

pub use batches::BatchWriter;
pub use clause::Clause;
pub(crate) use clause::ClauseWriter;
pub(crate) use file::{Copies, FileBuilder};
pub use names::{NULL_FOLDER, hive_folder, is_own_file, partition_text};
pub use parquet::basic::CompressionCodec as Codec;
pub(crate) use route::Write;
pub use route::{Check, Route};
pub(crate) use table::TableWriter;
pub use vectors::VectorWriter;

use crate::exec::FileKind;
use crate::expr::Expr;
use crate::types::Field;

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
