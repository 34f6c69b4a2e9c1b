//! The pages of one column chunk, fetched, checked and decompressed one at a time.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::column::page::{Page, PageMetadata};

use super::ParquetFile;
use super::codec::Decompressor;
use super::index::{PageIndex, PageSpan};
use super::page_header::{self, PageHeader, PageKind};
use super::ranges::RangeReader;
use crate::exec::{Context, Counter};
use crate::mask::Mask;
use crate::storage::blocks;
use crate::{Error, Result};

/// The total read-ahead in bytes for the columns of a row group. Each column's share is
/// proportional to its size, so that all are ahead by about the same number of rows.
const READ_BUDGET: u64 = 24 << 20;
/// No column reads further ahead than this many of the storage's preferred reads.
const MOST_BLOCKS: u64 = 4;
const MIN_BLOCK_BYTES: u64 = 16 << 10;
/// How many bytes to read first for a page header. This is enough unless the header has long statistics.
const HEADER_GUESS: u64 = 1 << 10;

/// The number and total size of the column chunks that are read at the same time, and so share the read-ahead budget.
#[derive(Clone, Copy)]
pub struct Together {
    chunks: u64,
    bytes: u64,
}

impl Together {
    pub fn new(file: &ParquetFile, group: usize, leaves: &[usize]) -> Self {
        let sizes =
            leaves.iter().map(|&leaf| file.chunk(group, leaf).compressed_size().max(0) as u64);
        Self { chunks: leaves.len() as u64, bytes: sizes.fold(0, u64::saturating_add) }
    }
}

/// A cursor over the pages of one column chunk. A page can be read or skipped.
pub struct Pages {
    reader: RangeReader,
    decompressor: Decompressor,
    context: Arc<Context>,
    position: u64,
    end: u64,
    spans: Option<Arc<[PageSpan]>>,
    /// The header at `position` once it is parsed, with the file offset of the page's body.
    header: Option<(PageHeader, u64)>,
    values_in_chunk: i64,
    flat: bool,
}

impl Pages {
    /// Starts to fetch the chunk. If `index` has its offset index, data pages without a row that
    /// `mask` keeps are left out. `together` describes all the chunks that are read at the same time.
    pub fn open(
        file: &ParquetFile,
        (group, leaf): (usize, usize),
        index: &PageIndex,
        mask: &Mask,
        together: Together,
    ) -> Result<Self> {
        let chunk = file.chunk(group, leaf);
        let range = file.chunk_range(chunk)?;
        let preferred = file.source.file.preferred_read_size().max(1);
        let share = (READ_BUDGET as f64 * (range.end - range.start) as f64
            / together.bytes.max(1) as f64) as u64;
        // A small column would otherwise make as many requests as a large one.
        let least = (READ_BUDGET / 4 / together.chunks.max(1)).max(MIN_BLOCK_BYTES);
        let block = (share / MOST_BLOCKS).max(least).min(preferred);
        let window = share.saturating_sub(block).min((MOST_BLOCKS - 1) * block);
        let spans = index.spans(leaf).cloned();
        let reader = match spans.as_deref() {
            Some(spans @ [first, ..]) => {
                let dictionary = std::iter::once(range.start..first.bytes.start);
                let live = spans.iter().filter(|span| mask.keeps_any(span.rows.clone()));
                let wanted = dictionary.chain(live.map(|span| span.bytes.clone()));
                RangeReader::with_window(file.source.clone(), wanted, block, window)
            }
            _ => {
                let wanted = blocks(range.clone(), block);
                RangeReader::with_window(file.source.clone(), wanted, block, window)
            }
        };
        Ok(Self {
            reader,
            decompressor: Decompressor::new(chunk.compression_codec(), file.source.context.simd),
            context: file.source.context.clone(),
            position: range.start,
            end: spans.as_deref().and_then(<[_]>::last).map_or(range.end, |last| last.bytes.end),
            spans,
            header: None,
            values_in_chunk: chunk.num_values(),
            flat: chunk.column_descr().max_rep_level() == 0,
        })
    }

    /// Describes the next page without consuming it, or returns `None` at the chunk's end. This
    /// needs no I/O for a page that the offset index lists.
    pub fn peek(&mut self) -> Result<Option<PageMetadata>> {
        if let Some(span) = self.span() {
            return Ok(Some(PageMetadata {
                num_rows: Some(span.rows.len()),
                num_levels: None,
                is_dict: false,
            }));
        }
        Ok(self.header()?.map(|(header, _)| PageMetadata {
            num_rows: self.rows_in(&header),
            num_levels: Some(header.values as usize),
            is_dict: header.kind == PageKind::Dictionary,
        }))
    }

    /// Returns the rows that begin in the next page, if the offset index lists that page.
    pub fn indexed_rows(&self) -> Option<Range<usize>> {
        self.span().map(|span| span.rows.clone())
    }

    /// Moves past the next page without decompressing it or verifying its checksum.
    pub fn skip(&mut self) -> Result<()> {
        self.position = match self.span() {
            Some(span) => span.bytes.end,
            None => self
                .header()?
                .map_or(self.end, |(header, body)| body + header.compressed_size as u64),
        };
        self.header = None;
        Ok(())
    }

    /// Returns the next page, decompressed, or `None` at the chunk's end. Fails if the page does
    /// not match its checksum, its header or the offset index.
    pub fn read(&mut self) -> Result<Option<Page>> {
        let Some((header, body)) = self.header()? else { return Ok(None) };
        let end = body + header.compressed_size as u64;
        if let Some(span) = self.span()
            && (span.bytes.end != end
                || self.rows_in(&header).is_some_and(|rows| rows != span.rows.len()))
        {
            return Err(Error::corrupt("a page and the page index disagree"));
        }
        let stored = self.reader.read(body..end)?;
        if header.checksum.is_some_and(|checksum| checksum != crc32fast::hash(&stored)) {
            return Err(Error::corrupt(format!(
                "the page at byte {} fails its checksum",
                self.position
            )));
        }
        (self.position, self.header) = (end, None);
        self.context.metrics.add(Counter::PagesRead, 1);
        self.decompress(header, stored).map(Some)
    }

    fn decompress(&mut self, header: PageHeader, stored: Bytes) -> Result<Page> {
        let PageHeader { values: num_values, encoding, uncompressed_size: size, .. } = header;
        match header.kind {
            PageKind::Data { definition_encoding, repetition_encoding } => Ok(Page::DataPage {
                buf: self.decompressor.page(stored, 0, size)?,
                num_values,
                encoding,
                def_level_encoding: definition_encoding,
                rep_level_encoding: repetition_encoding,
                statistics: None,
            }),
            PageKind::DataV2 { nulls, rows, definition_bytes, repetition_bytes, compressed } => {
                let levels = definition_bytes as usize + repetition_bytes as usize;
                let buf =
                    if compressed { self.decompressor.page(stored, levels, size)? } else { stored };
                if levels > buf.len() || nulls > num_values {
                    return Err(Error::corrupt("a page is smaller than its header says"));
                }
                Ok(Page::DataPageV2 {
                    buf,
                    num_values,
                    encoding,
                    num_nulls: nulls,
                    num_rows: rows,
                    def_levels_byte_len: definition_bytes,
                    rep_levels_byte_len: repetition_bytes,
                    is_compressed: false,
                    statistics: None,
                })
            }
            PageKind::Dictionary | PageKind::Other => {
                let buf = self.decompressor.page(stored, 0, size)?;
                self.decompressor.release_buffers();
                if num_values as usize > buf.len() * 8 {
                    return Err(Error::corrupt("a dictionary is smaller than its header says"));
                }
                Ok(Page::DictionaryPage { buf, num_values, encoding, is_sorted: false })
            }
        }
    }

    fn rows_in(&self, header: &PageHeader) -> Option<usize> {
        match header.kind {
            PageKind::Data { .. } | PageKind::DataV2 { .. } if self.flat => {
                Some(header.values as usize)
            }
            PageKind::DataV2 { rows, .. } => Some(rows as usize),
            _ => None,
        }
    }

    /// The index's entry for the next page.
    fn span(&self) -> Option<&PageSpan> {
        let spans = self.spans.as_deref()?;
        spans
            .binary_search_by_key(&self.position, |span| span.bytes.start)
            .ok()
            .map(|found| &spans[found])
    }

    fn header(&mut self) -> Result<Option<(PageHeader, u64)>> {
        while self.header.is_none() && self.position < self.end {
            let (header, length) = self.parse_header()?;
            let body = self.position + length as u64;
            let too_many = header.kind != PageKind::Dictionary
                && i64::from(header.values) > self.values_in_chunk;
            if body + header.compressed_size as u64 > self.end || too_many {
                return Err(Error::corrupt("a page is larger than its column chunk"));
            }
            match header.kind {
                PageKind::Other => self.position = body + header.compressed_size as u64,
                _ => self.header = Some((header, body)),
            }
        }
        Ok(self.header)
    }

    fn parse_header(&mut self) -> Result<(PageHeader, usize)> {
        let mut bytes =
            self.reader.read_some(self.position..self.end.min(self.position + HEADER_GUESS))?;
        loop {
            if let Some(parsed) = page_header::parse(&bytes)? {
                return Ok(parsed);
            }
            let read = self.position + bytes.len() as u64;
            if read == self.end {
                return Err(Error::corrupt("a column chunk ends inside a page header"));
            }
            let more = self
                .reader
                .read_some(read..self.end.min(read + HEADER_GUESS + bytes.len() as u64))?;
            bytes = [bytes, more].concat().into();
        }
    }
}
