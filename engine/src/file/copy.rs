//! Copies a column's chunks into another file without decoding them, with their page indexes.
//!
//! A chunk whose pages have checksums is streamed byte for byte. Any other is loaded whole, so that
//! checksums can be added.

use std::io::{self, Read, Write};
use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::basic::{ColumnOrder, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::{OffsetIndexMetaData, PageLocation};
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::TypePtr;

use super::chunk::{self, Chunk};
use super::index::PageSpan;
use super::layout::{Node, Shape};
use super::ranges::RangeReader;
use super::{PageIndex, ParquetFile, page_header};
use crate::storage::blocks;
use crate::types::{DataType, Field, name_key};
use crate::{Error, Result};

/// A top-level column of a file that can be copied: its Parquet schema, and the indexes of its leaf columns.
#[derive(Debug, Clone)]
pub struct StoredColumn {
    pub schema: TypePtr,
    pub leaves: Vec<usize>,
}

impl ParquetFile {
    /// Returns the column for `field` if it is stored as a new file would store it: with the same
    /// name and type, all of its fields and no others. Dates and timestamps qualify only if `today`
    /// is set, which means that the file uses the proleptic Gregorian calendar.
    pub(crate) fn stored_as(&self, field: &Field, today: bool) -> Option<StoredColumn> {
        let key = name_key(&field.physical_name);
        let mut named =
            self.columns.iter().enumerate().filter(|(_, node)| name_key(&node.name) == key);
        let (index, node) = named.next().filter(|_| named.next().is_none())?;
        let schema = self.metadata.file_metadata().schema_descr();
        let leaves =
            (0..schema.num_columns()).filter(|&leaf| schema.get_column_root_idx(leaf) == index);
        is_field(node, field, today).then(|| StoredColumn {
            schema: schema.root_schema().get_fields()[index].clone(),
            leaves: leaves.collect(),
        })
    }

    /// Appends the chunks of `column` in row group `group` to `into`. Bloom filters are dropped,
    /// and so are statistics whose sort order the new file would misstate.
    pub(crate) fn copy_column<W: Write + Send>(
        &self,
        column: &StoredColumn,
        group: usize,
        into: &mut SerializedRowGroupWriter<'_, W>,
    ) -> Result<()> {
        let mut index = PageIndex::default();
        index.load_spans(self, group, &column.leaves)?;
        index.load_bounds(self, group, &column.leaves)?;
        for &leaf in &column.leaves {
            let (chunk, rows) = (self.chunk(group, leaf), self.group_rows(group));
            let (range, ordered) = (self.chunk_range(chunk)?, self.keeps_order(chunk, leaf));
            let dictionary =
                Some(range.start as i64).filter(|&start| start < chunk.data_page_offset());
            let metadata = chunk.clone().into_builder().set_dictionary_page_offset(dictionary);
            let copy = ColumnCloseResult {
                bytes_written: range.end - range.start,
                rows_written: rows.end - rows.start,
                metadata: if ordered { metadata } else { metadata.clear_statistics() }.build()?,
                bloom_filter: None,
                column_index: index.bounds(leaf).filter(|_| ordered).cloned(),
                offset_index: index.spans(leaf).map(|spans| offset_index(spans)),
            };
            let mut bytes = self.chunk_bytes(range);
            if bytes.starts_with_checksum()? {
                chunk::append(into, bytes, copy)?;
            } else {
                let mut whole = Vec::with_capacity(copy.bytes_written as usize);
                bytes.read_to_end(&mut whole)?;
                Chunk::of_stored(whole.into()).map_err(unreadable)?.append_to(into, copy)?;
            }
        }
        Ok(())
    }

    /// Whether the chunk's bounds will mean the same under the new footer's order and writer.
    fn keeps_order(&self, chunk: &ColumnChunkMetaData, leaf: usize) -> bool {
        let (file, column) = (self.metadata.file_metadata(), chunk.column_descr());
        let order = ColumnOrder::column_order_for_type(
            column.logical_type_ref(),
            column.converted_type(),
            column.physical_type(),
        );
        let decimal_bytes = column.type_precision() > 0
            && !matches!(chunk.column_type(), Physical::INT32 | Physical::INT64);
        file.column_orders().and_then(|orders| orders.get(leaf)) == Some(&order)
            && chunk.statistics().is_none_or(|statistics| !statistics.is_min_max_deprecated())
            && (!decimal_bytes || self.orders_decimal_bytes())
    }

    fn chunk_bytes(&self, range: Range<u64>) -> ChunkBytes {
        let block = self.source.file.preferred_read_size();
        let reader = RangeReader::new(self.source.clone(), blocks(range.clone(), block), block);
        ChunkBytes { reader, left: range, block: Bytes::new() }
    }
}

fn is_field(node: &Node, field: &Field, today: bool) -> bool {
    node.name == field.physical_name
        && (field.id.is_none() || node.id == field.id)
        && has_type(node, &field.data_type, today)
}

fn has_type(node: &Node, data_type: &DataType, today: bool) -> bool {
    match (&node.shape, data_type) {
        (Shape::Leaf(..), _) => {
            node.inferred_type() == *data_type
                && !node.is_uuid()
                && (today || !data_type.is_datetime())
        }
        (Shape::Struct(nodes), DataType::Struct(fields)) => {
            nodes.len() == fields.len()
                && nodes.iter().zip(fields.iter()).all(|(node, field)| is_field(node, field, today))
        }
        (Shape::List(node), DataType::Array(element)) => has_type(node, element, today),
        (Shape::Map(keys, values), DataType::Map(key, value)) => {
            has_type(keys, key, today) && has_type(values, value, today)
        }
        // A variant is never copied, so a new file holds it unshredded.
        _ => false,
    }
}

fn offset_index(spans: &[PageSpan]) -> OffsetIndexMetaData {
    let location = |span: &PageSpan| PageLocation {
        offset: span.bytes.start as i64,
        compressed_page_size: (span.bytes.end - span.bytes.start) as i32,
        first_row_index: span.rows.start as i64,
    };
    OffsetIndexMetaData {
        page_locations: spans.iter().map(location).collect(),
        unencoded_byte_array_data_bytes: None,
    }
}

struct ChunkBytes {
    reader: RangeReader,
    left: Range<u64>,
    block: Bytes,
}

impl ChunkBytes {
    fn starts_with_checksum(&mut self) -> io::Result<bool> {
        self.fill()?;
        let first = page_header::parse(&self.block).map_err(unreadable)?;
        Ok(first.is_some_and(|(header, _)| header.checksum.is_some()))
    }

    fn fill(&mut self) -> io::Result<()> {
        if self.block.is_empty() && !self.left.is_empty() {
            self.block = self.reader.read_some(self.left.clone()).map_err(unreadable)?;
            self.left.start += self.block.len() as u64;
        }
        Ok(())
    }
}

impl Read for ChunkBytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill()?;
        (&mut self.block).reader().read(buffer)
    }
}

fn unreadable(error: Error) -> io::Error {
    io::Error::other(format!("the file that it replaces cannot be read: {error}"))
}
