//! Reads the structure of a Parquet file, from its footer down to decompressed pages.
//!
//! Every size and offset that comes from the file is checked here before it is used, for both
//! decoders.

mod chunk;
mod codec;
mod copy;
mod footer;
mod index;
pub(crate) mod layout;
mod page_header;
mod pages;
mod ranges;
mod snappy;
mod thrift;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};

pub(crate) use chunk::Chunk;
pub(crate) use codec::compress;
pub(crate) use copy::StoredColumn;
pub(crate) use index::PageIndex;
pub(crate) use pages::{Pages, Together};
pub(crate) use thrift::push_varint;

use crate::exec::{Context, Counter};
use crate::storage::{PendingRead, ReadableFile};
use crate::types::Field;
use crate::{Error, FileRole, Result, catch_panic};
use layout::Node;
pub use layout::in_microseconds;

const MAGIC: &[u8] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8] = b"PARE";
/// The size of the file's trailer: the footer's length and the magic number.
const TRAILER_BYTES: usize = 8;
/// How much of a file's end to read first. This usually covers the footer and the page indexes before it.
const TAIL_BYTES: u64 = 64 << 10;
/// The most rows in a row group. A mask of this many takes 256 MiB; real row groups are a thousand times smaller.
const MAX_GROUP_ROWS: i64 = i32::MAX as i64;

/// An open Parquet file, whose footer has been read and checked.
pub struct ParquetFile {
    source: FileSource,
    metadata: ParquetMetaData,
    columns: Vec<Node>,
    /// The range of physical row indexes in each row group, counted from the start of the file.
    group_rows: Vec<Range<u64>>,
}

/// An open file, with its last bytes cached.
#[derive(Clone)]
struct FileSource {
    file: Arc<dyn ReadableFile>,
    tail: Bytes,
    context: Arc<Context>,
}

/// A read that is in flight, or whose bytes are available because it finished or the cached tail covered it.
enum Fetch {
    Pending(Box<dyn PendingRead>),
    Ready(Bytes),
}

impl ParquetFile {
    /// Opens the file, and reads and validates its footer. Any error names the file.
    pub fn open(location: &str, context: &Arc<Context>) -> Result<Self> {
        blame(location, || Self::read_footer(context.storage.open(location)?, context))
    }

    fn read_footer(file: Arc<dyn ReadableFile>, context: &Arc<Context>) -> Result<Self> {
        let size = file.size();
        let mut source = FileSource { file, tail: Bytes::new(), context: context.clone() };
        source.tail = source.read(size.saturating_sub(TAIL_BYTES)..size)?;
        let length = match source.tail.last_chunk::<TRAILER_BYTES>() {
            Some(&[a, b, c, d, ref magic @ ..]) if magic == MAGIC => {
                u32::from_le_bytes([a, b, c, d])
            }
            Some([_, _, _, _, magic @ ..]) if magic == ENCRYPTED_MAGIC => {
                return Err(Error::Unsupported("encrypted Parquet files".into()));
            }
            _ => return Err(Error::corrupt("it is cut short, or it is not a Parquet file")),
        };
        let end = size - TRAILER_BYTES as u64;
        let start = end.checked_sub(length.into()).ok_or_else(|| {
            Error::corrupt(format!("its footer claims {length} bytes, but the file has {size}"))
        })?;
        let footer = source.read(start..end)?;
        let metadata =
            ParquetMetaDataReader::decode_metadata(&footer::without_foreign_fields(&footer))?;
        let columns = layout::columns(metadata.file_metadata().schema_descr())?;
        Ok(Self { group_rows: group_rows(&metadata)?, source, metadata, columns })
    }

    /// The file's size in bytes.
    pub fn size(&self) -> u64 {
        self.source.file.size()
    }

    /// The number of physical rows.
    pub fn rows(&self) -> u64 {
        self.group_rows.last().map_or(0, |rows| rows.end)
    }

    /// The columns, with the types that Spark infers from the Parquet schema.
    pub fn inferred_fields(&self) -> Vec<Field> {
        self.columns.iter().map(Node::inferred_field).collect()
    }

    /// Returns the value of `key` in the footer's key-value metadata. A key without a value yields an empty string.
    pub fn property(&self, key: &str) -> Option<&str> {
        let mut pairs = self.metadata.file_metadata().key_value_metadata()?.iter();
        pairs.find(|pair| pair.key == key).map(|pair| pair.value.as_deref().unwrap_or_default())
    }

    /// Whether the bounds of decimals that are stored as byte arrays can be trusted. Writers other
    /// than parquet-mr, which Spark uses, have compared those bytes as unsigned.
    pub(crate) fn orders_decimal_bytes(&self) -> bool {
        self.metadata
            .file_metadata()
            .created_by()
            .is_some_and(|name| name.starts_with("parquet-mr"))
    }

    pub(crate) fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }

    pub(crate) fn columns(&self) -> &[Node] {
        &self.columns
    }

    /// The range of the file's physical row indexes that a row group holds.
    pub(crate) fn group_rows(&self, group: usize) -> Range<u64> {
        self.group_rows[group].clone()
    }

    pub(crate) fn chunk(&self, group: usize, leaf: usize) -> &ColumnChunkMetaData {
        self.metadata.row_group(group).column(leaf)
    }

    /// The total compressed size of a row group's column chunks.
    pub(crate) fn group_bytes(&self, group: usize) -> u64 {
        let chunks = self.metadata.row_group(group).columns().iter();
        chunks.fold(0, |sum: u64, chunk| sum.saturating_add(chunk.compressed_size().max(0) as u64))
    }

    /// Returns the row groups that belong to a split. As in Spark, these are the ones whose
    /// midpoint is in its byte range.
    pub(crate) fn groups_in(&self, split: &Range<u64>) -> Vec<usize> {
        let owned = |&group: &usize| {
            let start = self.metadata.row_group(group).columns().first().map_or(0, chunk_start);
            let midpoint = (start.max(0) as u64).saturating_add(self.group_bytes(group) / 2);
            // Clamp the midpoint, so that a group with a corrupt offset still belongs to a split,
            // which reports the error.
            split.contains(&midpoint.min(self.size() - 1))
        };
        (0..self.group_rows.len()).filter(owned).collect()
    }

    /// Returns the byte range of a column chunk. Fails if it is not inside this file.
    fn chunk_range(&self, chunk: &ColumnChunkMetaData) -> Result<Range<u64>> {
        if chunk.file_path().is_some_and(|path| !path.is_empty()) {
            return Err(Error::Unsupported("column chunks that are stored in another file".into()));
        }
        self.source.range(chunk_start(chunk), chunk.compressed_size()).ok_or_else(|| {
            Error::corrupt(format!("column {} lies outside the file", chunk.column_path()))
        })
    }
}

/// Runs `work` on a data file, and names the file in any error. A panic is reported as corruption,
/// because the parquet crate panics on some corrupt input.
pub(crate) fn blame<T>(location: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = catch_panic(work).unwrap_or_else(|panic| Err(Error::Corrupt(panic)));
    result.map_err(|error| error.in_file(FileRole::Data, location))
}

fn chunk_start(chunk: &ColumnChunkMetaData) -> i64 {
    let data = chunk.data_page_offset();
    chunk.dictionary_page_offset().filter(|&offset| offset > 0 && offset < data).unwrap_or(data)
}

fn group_rows(metadata: &ParquetMetaData) -> Result<Vec<Range<u64>>> {
    let mut end = 0;
    let groups = metadata.row_groups().iter().map(|group| {
        let rows = group.num_rows();
        let agrees = |chunk: &ColumnChunkMetaData| match chunk.column_descr().max_rep_level() {
            0 => chunk.num_values() == rows,
            _ => chunk.num_values() >= rows,
        };
        if rows < 0 || !group.columns().iter().all(agrees) {
            return Err(Error::corrupt(format!(
                "a row group claims {rows} rows, and its columns do not"
            )));
        }
        if rows > MAX_GROUP_ROWS {
            return Err(Error::Unsupported(format!(
                "row groups of more than {MAX_GROUP_ROWS} rows"
            )));
        }
        end += rows as u64;
        Ok(end - rows as u64..end)
    });
    groups.collect()
}

impl FileSource {
    /// Returns the range of `length` bytes at `offset`, or `None` if it is not inside the file.
    fn range(&self, offset: i64, length: i64) -> Option<Range<u64>> {
        let (start, length) = (u64::try_from(offset).ok()?, u64::try_from(length).ok()?);
        (start + length <= self.file.size()).then_some(start..start + length)
    }

    fn submit(&self, range: Range<u64>) -> Fetch {
        let tail_start = self.file.size() - self.tail.len() as u64;
        if range.start >= tail_start {
            let within = (range.start - tail_start) as usize..(range.end - tail_start) as usize;
            return Fetch::Ready(self.tail.slice(within));
        }
        self.context.metrics.add(Counter::BytesRead, range.end - range.start);
        Fetch::Pending(self.file.submit(range))
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.submit(range).wait()
    }
}

impl Fetch {
    /// Waits for the bytes. After a successful call, later calls return them again without waiting.
    fn wait(&mut self) -> Result<Bytes> {
        let bytes = match std::mem::replace(self, Self::Ready(Bytes::new())) {
            Self::Pending(read) => read.wait()?,
            Self::Ready(bytes) => bytes,
        };
        *self = Self::Ready(bytes.clone());
        Ok(bytes)
    }
}
