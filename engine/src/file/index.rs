//! The page index of a row group: where each page lies, which rows it holds, and their bounds.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};

use super::ParquetFile;
use super::ranges::RangeReader;
use crate::Result;

/// The bytes of the file and the rows of the row group that one page holds.
#[derive(Debug, Clone)]
pub struct PageSpan {
    pub bytes: Range<u64>,
    /// Counted from the row group's first row.
    pub rows: Range<usize>,
}

/// The offset indexes and column indexes loaded so far, by leaf column. Parquet makes them
/// optional, so an invalid one is ignored.
#[derive(Default)]
pub struct PageIndex {
    spans: HashMap<usize, Arc<[PageSpan]>>,
    bounds: HashMap<usize, ColumnIndexMetaData>,
}

impl PageIndex {
    /// Loads the offset indexes of those `leaves` that are not loaded yet.
    pub fn load_spans(&mut self, file: &ParquetFile, group: usize, leaves: &[usize]) -> Result<()> {
        let leaves = leaves.iter().copied().filter(|leaf| !self.spans.contains_key(leaf));
        let extent = |chunk: &ColumnChunkMetaData| {
            chunk.offset_index_offset().zip(chunk.offset_index_length())
        };
        for (leaf, bytes) in read_all(file, group, leaves, extent)? {
            let chunk = file.chunk_range(file.chunk(group, leaf))?;
            let rows = file.group_rows(group);
            if let Some(spans) = decode_spans(&bytes, chunk, (rows.end - rows.start) as usize) {
                self.spans.insert(leaf, spans);
            }
        }
        Ok(())
    }

    /// Loads the column indexes of `leaves`. Call [`Self::load_spans`] first: a column index is
    /// kept only if it has as many pages as the offset index.
    pub fn load_bounds(
        &mut self,
        file: &ParquetFile,
        group: usize,
        leaves: &[usize],
    ) -> Result<()> {
        let extent = |chunk: &ColumnChunkMetaData| {
            chunk.column_index_offset().zip(chunk.column_index_length())
        };
        for (leaf, bytes) in read_all(file, group, leaves.iter().copied(), extent)? {
            if let Ok(bounds) = decode_column_index(&bytes, file.chunk(group, leaf).column_type())
                && self.spans(leaf).is_some_and(|spans| spans.len() as u64 == bounds.num_pages())
            {
                self.bounds.insert(leaf, bounds);
            }
        }
        Ok(())
    }

    /// Returns a leaf's data pages in order, or `None` if its offset index is absent, invalid or not loaded.
    pub fn spans(&self, leaf: usize) -> Option<&Arc<[PageSpan]>> {
        self.spans.get(&leaf)
    }

    /// Returns a leaf's column index, or `None` if it is absent, invalid or not loaded.
    pub fn bounds(&self, leaf: usize) -> Option<&ColumnIndexMetaData> {
        self.bounds.get(&leaf)
    }
}

fn read_all(
    file: &ParquetFile,
    group: usize,
    leaves: impl Iterator<Item = usize>,
    extent: impl Fn(&ColumnChunkMetaData) -> Option<(i64, i32)>,
) -> Result<Vec<(usize, Bytes)>> {
    let locate = |leaf| {
        let (offset, length) = extent(file.chunk(group, leaf))?;
        Some((leaf, file.source.range(offset, length.into())?))
    };
    let mut extents: Vec<_> = leaves.filter_map(locate).collect();
    extents.sort_by_key(|(_, range)| range.start);
    let wanted = extents.iter().map(|(_, range)| range.clone());
    let mut reader = RangeReader::new(file.source.clone(), wanted, u64::MAX);
    extents.into_iter().map(|(leaf, range)| Ok((leaf, reader.read(range)?))).collect()
}

/// Decodes an offset index. Returns `None` unless the pages cover all `rows` in order, and are
/// contiguous within the byte range `chunk`.
fn decode_spans(bytes: &[u8], chunk: Range<u64>, rows: usize) -> Option<Arc<[PageSpan]>> {
    let index = decode_offset_index(bytes).ok()?;
    let pages = index.page_locations();
    let mut spans = Vec::with_capacity(pages.len());
    let (mut byte, mut row) = (u64::try_from(pages.first()?.offset).ok()?.max(chunk.start), 0);
    for (number, page) in pages.iter().enumerate() {
        let end_row = pages.get(number + 1).map_or(rows as i64, |next| next.first_row_index);
        let follows = page.offset == byte as i64 && page.first_row_index == row;
        if !follows || page.compressed_page_size <= 0 || end_row <= row {
            return None;
        }
        let end_byte = byte + page.compressed_page_size as u64;
        spans.push(PageSpan { bytes: byte..end_byte, rows: row as usize..end_row as usize });
        (byte, row) = (end_byte, end_row);
    }
    (byte <= chunk.end).then(|| spans.into())
}
