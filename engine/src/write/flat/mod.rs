//! Weir's own encoder for top-level columns that are not nested.
//!
//! A chunk starts with a dictionary, and goes on with plain pages once the dictionary is full. Each
//! batch is converted to its Parquet physical type and loses its NULLs (`kind`). Its values join the
//! open page as dictionary indices or as plain bytes (`numbers`, `strings`), which also finds their
//! bounds (`summary`). The same bounds serve the column index, the chunk's statistics (`metadata`)
//! and Delta's statistics.
//!
//! The dictionaries of a wide table's columns do not fit in the processor's cache together. There a
//! chunk's first page is collected plain, and its dictionary is then built and judged in one go.

mod hybrid;
mod kind;
mod metadata;
mod numbers;
mod slots;
mod strings;
mod summary;
#[cfg(test)]
mod tests;

use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::filter;
use arrow::datatypes::DataType as ArrowType;
use parquet::basic::Encoding;
use parquet::file::properties::{
    DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT, DEFAULT_DICTIONARY_PAGE_SIZE_LIMIT, DEFAULT_PAGE_SIZE,
};
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::ColumnDescPtr;

pub use kind::FlatType;

use super::Codec;
use crate::bits::Bits;
use crate::exec::ColumnStatistics;
use crate::file::{Chunk, compress};
use crate::{Error, Result};
use metadata::ChunkMetadata;
use slots::DictionaryIndex;
use summary::{Bound, ValueSummary};

/// A page with fewer repeats does not tell how many distinct values its column has. The column may
/// cycle through a list that is longer than the page, which a dictionary stores well.
const MIN_REPEATS: usize = 32;
/// The total size of the open pages of a wide table's columns, and the smallest limit for any one page.
const WIDE_PAGES_BYTES: usize = 64 << 20;
const MIN_PAGE_BYTES: usize = 32 << 10;

/// The sizes at which a page or a dictionary ends. One value may take it past a limit in bytes.
#[derive(Debug, Clone, Copy)]
pub struct PageLimits {
    page_rows: usize,
    page_bytes: usize,
    dictionary_bytes: usize,
    /// Whether the dictionary is built only once the first page is full.
    defers_dictionary: bool,
}

impl PageLimits {
    /// The parquet crate's limits, which are also those of Spark's writer.
    pub const DEFAULT: Self = Self {
        page_rows: DEFAULT_DATA_PAGE_ROW_COUNT_LIMIT,
        page_bytes: DEFAULT_PAGE_SIZE,
        dictionary_bytes: DEFAULT_DICTIONARY_PAGE_SIZE_LIMIT,
        defers_dictionary: false,
    };

    /// Returns the limits for a row group of `columns` leaf columns. They shrink for wide tables, because the writer
    /// and the readers each hold a page and a dictionary for every column.
    pub fn for_columns(columns: usize) -> Self {
        let page_bytes = (WIDE_PAGES_BYTES / columns.max(1)).max(MIN_PAGE_BYTES);
        let dictionary_bytes = 2 * page_bytes;
        match dictionary_bytes < Self::DEFAULT.dictionary_bytes {
            true => Self { page_bytes, dictionary_bytes, defers_dictionary: true, ..Self::DEFAULT },
            false => Self::DEFAULT,
        }
    }
}

/// The distinct values of a chunk, numbered in the order of their first rows.
trait Dictionary: Send {
    /// Adds leading `values` to `page` as indices, and returns how many. It stops after the value that brings the
    /// dictionary to `max_bytes`. `values` come from [`FlatType::physical`], without NULLs.
    fn add(&mut self, values: &dyn Array, page: &mut OpenPage, max_bytes: usize) -> usize;

    /// Adds all the values of a plain page, and returns their indices.
    fn add_page(&mut self, plain: &[u8]) -> Vec<u32>;

    /// Appends the entries at `indices` in plain encoding.
    fn write_entries(&self, indices: &mut dyn ExactSizeIterator<Item = u32>, out: &mut Vec<u8>);

    fn entries(&self) -> usize;

    /// The size of all entries in plain encoding.
    fn plain_bytes(&self) -> usize;

    fn memory_bytes(&self) -> usize;
}

/// The data page in progress. Its values are in one of `indices`, `plain` and `booleans`.
#[derive(Default)]
struct OpenPage {
    /// How many data pages of the chunk come before it.
    number: u32,
    /// One bit for each row, set if the row is not NULL.
    valid: Bits,
    indices: Vec<u32>,
    plain: Vec<u8>,
    booleans: Bits,
    summary: ValueSummary,
}

/// Encodes one column chunk.
pub struct FlatEncoder {
    kind: FlatType,
    is_optional: bool,
    codec: Codec,
    limits: PageLimits,
    /// Whether the first page showed a dictionary to be of no use.
    rejected_dictionary: bool,
    /// `None` once pages are plain.
    dictionary: Option<Box<dyn Dictionary>>,
    /// Whether the first page is being collected plain, and a dictionary will be tried once it is full.
    awaits_dictionary: bool,
    page: OpenPage,
    chunk: Chunk,
    metadata: ChunkMetadata,
}

impl FlatEncoder {
    pub fn new(kind: FlatType, column: ColumnDescPtr, codec: Codec, limits: PageLimits) -> Self {
        Self {
            kind,
            is_optional: column.max_def_level() > 0,
            codec,
            limits,
            dictionary: if limits.defers_dictionary { None } else { new_dictionary(kind, limits) },
            awaits_dictionary: limits.defers_dictionary,
            rejected_dictionary: false,
            page: OpenPage::default(),
            chunk: Chunk::default(),
            metadata: ChunkMetadata::new(kind, column),
        }
    }

    /// Turns off the dictionary, so that every page is plain. Call it before writing any rows.
    pub fn plain(self) -> Self {
        Self { dictionary: None, awaits_dictionary: false, ..self }
    }

    /// Whether the chunk's first page showed that a dictionary is not worth building.
    pub fn has_rejected_dictionary(&self) -> bool {
        self.rejected_dictionary
    }

    /// Adds rows, and ends each page that fills. `array` must have the Arrow type for which the encoder's [`FlatType`]
    /// was chosen. Fails if a required column is given a NULL.
    pub fn write(&mut self, array: &ArrayRef) -> Result<()> {
        let mut values = self.kind.physical(array)?;
        let valid = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => Bits::filled(true, array.len()),
            Some(_) if !self.is_optional => {
                return Err(Error::Internal("a required column was given a NULL".into()));
            }
            Some(nulls) => {
                values = filter(&values, &BooleanArray::from(nulls.inner().clone()))?;
                Bits::from(nulls.inner())
            }
        };
        let (mut row, mut value) = (0, 0);
        while row < valid.len() {
            let end = valid.len().min(row + self.limits.page_rows - self.page.valid.len());
            let rows = valid.as_slice().slice(row..end);
            let offered = rows.count_ones();
            let taken = self.add_values(&values.slice(value, offered));
            let rows = if taken == offered { rows } else { rows.slice(0..rows.prefix_with(taken)) };
            self.page.valid.push_slice(rows);
            self.page.summary.rows += rows.len();
            self.page.summary.nulls += rows.len() - taken;
            (row, value) = (row + rows.len(), value + taken);
            if self.awaits_dictionary && self.is_page_full() {
                self.try_dictionary(self.page.plain.len() >= self.limits.page_bytes);
            }
            if self.is_page_full() {
                self.end_page(false)?;
            }
        }
        Ok(())
    }

    /// Estimates the memory that the encoder holds, including its finished pages.
    pub fn memory_bytes(&self) -> usize {
        let page = &self.page;
        let bits = page.valid.len() + page.booleans.len();
        let buffers = page.indices.capacity() * size_of::<u32>() + page.plain.capacity() + bits / 8;
        let dictionary = self.dictionary.as_ref().map_or(0, |entries| entries.memory_bytes());
        let bounds = page.summary.memory_bytes() + self.metadata.memory_bytes();
        buffers + dictionary + bounds + self.chunk.stored_bytes()
    }

    /// Estimates the chunk's size in the file if it ended now. Data that is not yet compressed counts in full.
    pub fn stored_bytes(&self) -> usize {
        let indexed = self.dictionary.as_deref().map_or(0, |entries| self.indexed_bytes(entries));
        self.chunk.stored_bytes() + indexed + self.page.plain.len() + self.page.booleans.len() / 8
    }

    /// Returns the exact bounds of the rows so far, as values of `data_type`, and their NULL count.
    pub fn statistics(&self, data_type: &ArrowType) -> Result<ColumnStatistics> {
        let mut summary = self.metadata.summary().clone();
        summary.merge(self.page.summary.clone());
        let nulls = summary.nulls as u64;
        let bounds = self.kind.to_arrow(summary.into_bounds_with_nans(), data_type)?;
        Ok(ColumnStatistics { nulls, bounds: Some(bounds) })
    }

    /// Ends the open page and the dictionary, and writes the chunk as the next column of `group`.
    pub fn append_to<W: Write + Send>(
        mut self,
        group: &mut SerializedRowGroupWriter<'_, W>,
    ) -> Result<()> {
        if !self.page.valid.is_empty() {
            if self.awaits_dictionary {
                self.try_dictionary(true);
            }
            self.end_page(true)?;
        }
        self.end_dictionary()?;
        self.chunk.append_to(group, self.metadata.finish(self.codec)?)
    }

    /// Adds leading `values` until the page or the dictionary is full, and returns how many.
    fn add_values(&mut self, values: &dyn Array) -> usize {
        let (kind, page, max_bytes) = (self.kind, &mut self.page, self.limits.page_bytes);
        match (&mut self.dictionary, kind) {
            _ if values.is_empty() => 0,
            (Some(dictionary), _) => dictionary.add(values, page, self.limits.dictionary_bytes),
            (None, FlatType::Boolean) => add_booleans(values.as_boolean(), page),
            (None, FlatType::Int32 | FlatType::Float) => {
                numbers::add_plain::<i32>(kind, values, page)
            }
            (None, FlatType::Int64 | FlatType::Double) => {
                numbers::add_plain::<i64>(kind, values, page)
            }
            (None, FlatType::WideDecimal { .. }) => numbers::add_plain::<i128>(kind, values, page),
            (None, FlatType::Bytes { .. }) => strings::add_plain(values, page, max_bytes),
        }
    }

    /// Turns the open page's plain values into indices, unless the dictionary is useless. With `is_conclusive`, the
    /// dictionary must save space on this page alone.
    fn try_dictionary(&mut self, is_conclusive: bool) {
        self.awaits_dictionary = false;
        let Some(mut dictionary) = new_dictionary(self.kind, self.limits) else { return };
        self.page.indices = dictionary.add_page(&self.page.plain);
        if self.is_dictionary_useless(&*dictionary, is_conclusive) {
            (self.page.indices, self.rejected_dictionary) = (Vec::new(), true);
        } else {
            (self.page.plain, self.dictionary) = (Vec::new(), Some(dictionary));
        }
    }

    fn is_page_full(&self) -> bool {
        self.page.valid.len() == self.limits.page_rows
            || self.page.plain.len() >= self.limits.page_bytes
            || self.is_dictionary_full()
    }

    fn is_dictionary_full(&self) -> bool {
        let limit = self.limits.dictionary_bytes;
        self.dictionary.as_ref().is_some_and(|entries| entries.plain_bytes() >= limit)
    }

    /// The size of `dictionary` and of the open page's indices.
    fn indexed_bytes(&self, dictionary: &dyn Dictionary) -> usize {
        let bits = self.page.indices.len() * hybrid::index_width(dictionary.entries());
        dictionary.plain_bytes() + bits.div_ceil(8)
    }

    /// Whether the first page shows that a dictionary is not worth building: it saves nothing on
    /// that page, and later pages will not make up for it.
    fn is_dictionary_useless(&self, dictionary: &dyn Dictionary, is_last_page: bool) -> bool {
        let (values, distinct) = (self.page.indices.len(), dictionary.entries());
        let plain_bytes = values * self.kind.fixed_bytes() + self.page.summary.string_bytes;
        let repeats = values - distinct;
        // Where no value comes back after another, as in a sorted key, later pages save no more than this one.
        if repeats >= MIN_REPEATS && self.page.indices.is_sorted() {
            return 4 * self.indexed_bytes(dictionary) >= 3 * plain_bytes;
        }
        // Among n values drawn from N, about n² / 2N are repeats. That gives an estimate of N.
        let expected_bytes =
            || values * values / (2 * repeats) * (dictionary.plain_bytes() / distinct);
        let will_fill = self.is_dictionary_full()
            || repeats >= MIN_REPEATS && expected_bytes() >= self.limits.dictionary_bytes;
        self.indexed_bytes(dictionary) >= plain_bytes && (is_last_page || will_fill)
    }

    fn end_page(&mut self, is_last_page: bool) -> Result<()> {
        if self.page.number == 0
            && let Some(dictionary) = self.dictionary.as_deref()
            && self.is_dictionary_useless(dictionary, is_last_page)
        {
            let indices = std::mem::take(&mut self.page.indices);
            dictionary.write_entries(&mut indices.into_iter(), &mut self.page.plain);
            (self.dictionary, self.rejected_dictionary) = (None, true);
        }
        let page = &mut self.page;
        let room = page.valid.len() / 2 + page.plain.len() + page.indices.len() * 3;
        let mut body = Vec::with_capacity(room);
        if self.is_optional {
            hybrid::write_levels(page.valid.as_slice(), &mut body);
        }
        let encoding = if let Some(dictionary) = &self.dictionary {
            hybrid::write_indices(&page.indices, dictionary.entries(), &mut body);
            Encoding::RLE_DICTIONARY
        } else {
            hybrid::write_bits(page.booleans.as_slice(), &mut body);
            body.extend_from_slice(&page.plain);
            Encoding::PLAIN
        };
        if self.codec == Codec::UNCOMPRESSED {
            // The chunk keeps this very buffer, and counts only its length as memory.
            body.shrink_to_fit();
        }
        let size = body.len();
        let stored = compress(self.codec, body.into())?;
        self.chunk.add_data_page(page.valid.len(), encoding, size, stored)?;
        self.metadata.add_data_page(encoding, std::mem::take(&mut page.summary));
        page.clear_for_next(self.limits);
        if self.is_dictionary_full() { self.end_dictionary() } else { Ok(()) }
    }

    /// Writes the dictionary page, if the chunk still has a dictionary. Later pages are plain.
    fn end_dictionary(&mut self) -> Result<()> {
        let Some(dictionary) = self.dictionary.take() else { return Ok(()) };
        self.page.indices = Vec::new();
        let size = dictionary.plain_bytes();
        let mut body = Vec::with_capacity(size);
        dictionary.write_entries(&mut (0..dictionary.entries() as u32), &mut body);
        self.metadata.add_dictionary_page();
        let stored = compress(self.codec, body.into())?;
        self.chunk.add_dictionary_page(dictionary.entries(), size, stored)
    }
}

impl OpenPage {
    /// Keeps the buffers for the next page, but not the room that one huge string needed.
    fn clear_for_next(&mut self, limits: PageLimits) {
        self.number += 1;
        self.valid.clear();
        self.indices.clear();
        self.booleans.clear();
        self.plain.clear();
        self.plain.shrink_to(2 * limits.page_bytes);
    }
}

fn new_dictionary(kind: FlatType, limits: PageLimits) -> Option<Box<dyn Dictionary>> {
    let slots = DictionaryIndex::new(limits.dictionary_bytes);
    match kind {
        FlatType::Boolean => None,
        FlatType::Int32 | FlatType::Float => Some(numbers::dictionary::<i32>(kind, slots)),
        FlatType::Int64 | FlatType::Double => Some(numbers::dictionary::<i64>(kind, slots)),
        FlatType::WideDecimal { .. } => Some(numbers::dictionary::<i128>(kind, slots)),
        FlatType::Bytes { .. } => Some(strings::dictionary(slots)),
    }
}

fn add_booleans(values: &BooleanArray, page: &mut OpenPage) -> usize {
    page.booleans.push_slice(Bits::from(values.values()).as_slice());
    let trues = values.true_count();
    let bounds = [trues == values.len(), trues > 0];
    page.summary.include(bounds.map(|bound| Bound::Number(bound.into())));
    values.len()
}
