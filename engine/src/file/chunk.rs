//! Buffers a column chunk for a new file, and adds a checksum to each page.
//!
//! The parquet crate writes no checksums. So Weir takes the crate's pages, or those of a copied
//! chunk, adds the CRC field to each header, and corrects the sizes and offsets for the footer.
//! This module also builds the headers of pages from Weir's own encoder.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::Mutex;

use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, PageType};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::writer::SerializedRowGroupWriter;

use super::page_header::{self, PageHeader, PageKind};
use super::thrift::{self, NEXT_INTEGER, push_integers};
use crate::bits::varint;
use crate::{Error, Result};

/// The compressed pages of one column chunk, held in memory until its row group is written.
#[derive(Default)]
pub struct Chunk {
    pages: VecDeque<Page>,
    stored_bytes: usize,
}

struct Page {
    kind: PageKind,
    uncompressed_size: usize,
    header: Bytes,
    body: Bytes,
}

impl Chunk {
    /// Splits a chunk from an existing file into pages, and adds checksums where the headers allow
    /// it. No page is decompressed.
    pub(super) fn of_stored(mut bytes: Bytes) -> Result<Self> {
        let mut chunk = Self::default();
        while !bytes.is_empty() {
            let (parsed, length) = page_header::parse(&bytes)?
                .filter(|(parsed, length)| parsed.compressed_size <= bytes.len() - length)
                .ok_or_else(|| Error::corrupt("a page runs past the end of its column chunk"))?;
            let (header, body) = (bytes.split_to(length), bytes.split_to(parsed.compressed_size));
            let header = with_checksum(&header, &body).unwrap_or(header);
            chunk.add(&parsed, header, body);
        }
        Ok(chunk)
    }

    /// Adds an encoded page, and inserts a checksum into `header`, which must not have one yet.
    /// `body` is the compressed page.
    pub fn add_encoded(&mut self, header: &[u8], body: Bytes) -> Result<()> {
        let (Some((parsed, _)), Some(header)) =
            (page_header::parse(header)?, with_checksum(header, &body))
        else {
            return Err(Error::Internal("a new page's header cannot take a checksum".into()));
        };
        self.add(&parsed, header, body);
        Ok(())
    }

    /// Adds a version 1 data page. `body` is the compressed page, and `size` is its uncompressed size.
    pub fn add_data_page(
        &mut self,
        rows: usize,
        encoding: Encoding,
        size: usize,
        body: Bytes,
    ) -> Result<()> {
        let levels = Encoding::RLE as i32;
        let fields = [header_count(rows)?, encoding as i32, levels, levels];
        self.add_new(PageType::DATA_PAGE, &fields, size, body)
    }

    /// Adds a dictionary page of PLAIN entries. `body` is the compressed page, and `size` is its uncompressed size.
    pub fn add_dictionary_page(&mut self, entries: usize, size: usize, body: Bytes) -> Result<()> {
        let fields = [header_count(entries)?, Encoding::PLAIN as i32];
        self.add_new(PageType::DICTIONARY_PAGE, &fields, size, body)
    }

    /// Builds a header and adds the page. `fields` are the values of the header's nested struct for this page type.
    fn add_new(&mut self, kind: PageType, fields: &[i32], size: usize, body: Bytes) -> Result<()> {
        let mut header = Vec::new();
        push_integers(&[kind as i32, header_count(size)?, header_count(body.len())?], &mut header);
        // The struct's id is 5 in a data page and 7 in a dictionary page, and the last id was 3.
        let id_distance = if kind == PageType::DATA_PAGE { 2 } else { 4 };
        header.push(id_distance << 4 | thrift::STRUCT);
        push_integers(fields, &mut header);
        // A zero ends each of the two structs.
        header.extend([0, 0]);
        self.add_encoded(&header, body)
    }

    fn add(&mut self, parsed: &PageHeader, header: Bytes, body: Bytes) {
        self.stored_bytes += header.len() + body.len();
        let PageHeader { kind, uncompressed_size, .. } = *parsed;
        let page = Page { kind, uncompressed_size, header, body };
        // An encoder finishes its dictionary last, but the file must store it first.
        match kind {
            PageKind::Dictionary => self.pages.push_front(page),
            _ => self.pages.push_back(page),
        }
    }

    /// The size in bytes that the chunk will have in the file, including page headers.
    pub fn stored_bytes(&self) -> usize {
        self.stored_bytes
    }

    /// Writes the chunk as the next column of `group`. `described` supplies its metadata, in which the sizes
    /// and offsets are replaced. The page index is dropped unless it lists as many data pages as the chunk has.
    pub fn append_to<W: Write + Send>(
        self,
        group: &mut SerializedRowGroupWriter<'_, W>,
        mut described: ColumnCloseResult,
    ) -> Result<()> {
        let (mut end, mut uncompressed, mut data_pages) = (0, 0, Vec::new());
        for page in &self.pages {
            let size = page.header.len() + page.body.len();
            if !matches!(page.kind, PageKind::Dictionary | PageKind::Other) {
                data_pages.push((end as i64, size as i32));
            }
            end += size;
            uncompressed += page.header.len() + page.uncompressed_size;
        }
        match &mut described.offset_index {
            Some(index) if index.page_locations.len() == data_pages.len() => {
                for (location, &page) in index.page_locations.iter_mut().zip(&data_pages) {
                    (location.offset, location.compressed_page_size) = page;
                }
            }
            _ => (described.offset_index, described.column_index) = (None, None),
        }
        let first_data_page = data_pages.first().map_or(0, |&(offset, _)| offset);
        described.bytes_written = end as u64;
        described.metadata = (described.metadata.into_builder())
            .set_total_compressed_size(end as i64)
            .set_total_uncompressed_size(uncompressed as i64)
            .set_dictionary_page_offset((first_data_page > 0).then_some(0))
            .set_data_page_offset(first_data_page)
            .build()?;
        append(group, self, described)
    }
}

impl Read for Chunk {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.pages.pop_front_if(|page| page.header.len() + page.body.len() == 0).is_some() {}
        let Some(page) = self.pages.front_mut() else { return Ok(0) };
        (&mut page.header).chain(&mut page.body).reader().read(buffer)
    }
}

fn header_count(count: usize) -> Result<i32> {
    i32::try_from(count).map_err(|_| Error::Unsupported("a Parquet page of 2 GiB or more".into()))
}

/// Returns `header` with the size and the CRC of `body`. The checksum is the fourth field, after the page's type
/// and its two sizes. Returns `None` if the header already has a checksum, or encodes those fields in another way.
fn with_checksum(mut header: &[u8], body: &[u8]) -> Option<Bytes> {
    let mut new = Vec::with_capacity(header.len() + 12);
    for field in 1..=3 {
        let (_, length) = varint(header.strip_prefix(&[NEXT_INTEGER])?)?;
        let bytes = header.split_off(..1 + length)?;
        if field < 3 {
            new.extend(bytes);
        }
    }
    push_integers(&[i32::try_from(body.len()).ok()?, crc32fast::hash(body) as i32], &mut new);
    // The high four bits of the next field's header are its id delta, which the new field reduces by one.
    let (next, rest) = header.split_first().filter(|(next, _)| **next >> 4 > 1)?;
    new.push(next - 0x10);
    new.extend(rest);
    Some(new.into())
}

/// Adds the chunk that `bytes` holds to a row group.
pub(super) fn append<W: Write + Send>(
    group: &mut SerializedRowGroupWriter<'_, W>,
    bytes: impl Read + Send,
    described: ColumnCloseResult,
) -> Result<()> {
    Ok(group.append_column(&OneChunk(Mutex::new(Some(bytes))), described)?)
}

/// Presents one chunk as a whole file. The parquet crate asks only once, for a reader from the chunk's start.
struct OneChunk<R>(Mutex<Option<R>>);

impl<R> Length for OneChunk<R> {
    fn len(&self) -> u64 {
        u64::MAX
    }
}

impl<R: Read + Send> ChunkReader for OneChunk<R> {
    type T = R;

    fn get_read(&self, _: u64) -> Result<R, ParquetError> {
        self.0.lock().ok().and_then(|mut bytes| bytes.take()).ok_or_else(read_twice)
    }

    fn get_bytes(&self, _: u64, _: usize) -> Result<Bytes, ParquetError> {
        Err(read_twice())
    }
}

fn read_twice() -> ParquetError {
    ParquetError::External(Error::Internal("a chunk can be appended only once".into()).into())
}
