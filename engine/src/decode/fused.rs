//! Decodes a flat column chunk and drops the masked rows in the same pass.
//!
//! A page stores no value for a NULL, so the mask is first narrowed to the rows that have one:
//!
//! ```text
//! keep   1 1 0 1 0 1      keep among values  1 0 1 0    (keep, where valid)
//! valid  1 0 1 1 1 0      valid among kept   1 0 1 0    (valid, where keep)
//! ```
//!
//! The kept values are collected densely, and spread over the NULLs once per batch.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, ByteView, make_array, new_null_array,
};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType as ArrowType};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use super::page::{FlatPage, Values};
use super::reading::{Kind, Leaf, Reading};
use crate::batch::join;
use crate::bits::{BitSlice, Bits};
use crate::file::Pages;
use crate::kernels::{MAX_INLINE_STRING, PlainStrings, Simd};
use crate::mask::Mask;
use crate::{Error, Result};

/// When fewer than one string in this many is kept, copying them costs less than a new page buffer.
const SPARSE: usize = 8;

/// Batches are sized by a chunk's average row, which long strings that lie together can exceed many times.
const MAX_VIEWED_BYTES: usize = 12 << 20;

/// A function of each value alone. It is applied to a dictionary's entries, and not to their rows.
pub type Mapping = Box<dyn Fn(ArrayRef) -> Result<ArrayRef> + Send>;

pub struct FusedReader {
    pages: Pages,
    leaf: Leaf,
    mask: Mask,
    simd: Simd,
    mapping: Mapping,
    /// Already of the table's type, so that a value is converted once and not once per row.
    dictionary: Option<ArrayRef>,
    /// `None` when the mask keeps no row of the page.
    page: Option<FlatPage>,
    page_rows: Range<usize>,
    kept: Kept,
    keep_among_values: Bits,
}

/// The kept rows since the last array was made. Their values are indices or plain, never both.
#[derive(Default)]
struct Kept {
    valid: Bits,
    from_dictionary: bool,
    indices: Vec<u32>,
    fixed: MutableBuffer,
    views: Vec<u128>,
    viewed_pages: Vec<Buffer>,
}

impl FusedReader {
    /// The leaf to read, if the kernels can decode this column's chunk.
    pub fn accepts<'a, 'b>(
        reading: &'a Reading,
        chunk: impl FnOnce(&Leaf) -> &'b ColumnChunkMetaData,
    ) -> Option<&'a Leaf> {
        let Kind::Leaf(leaf) = &reading.kind else { return None };
        let chunk = chunk(leaf);
        let of_values = |encoding| {
            matches!(
                encoding,
                Encoding::PLAIN | Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY
            )
        };
        #[expect(deprecated, reason = "Spark's files still list BIT_PACKED for absent levels")]
        let of_levels = |encoding| matches!(encoding, Encoding::RLE | Encoding::BIT_PACKED);
        let known = chunk.encodings().any(of_values)
            && chunk.encodings().all(|e| of_values(e) || of_levels(e));
        (known && chunk.column_type() != Physical::BOOLEAN).then_some(leaf)
    }

    pub fn new(
        leaf: &Leaf,
        pages: Pages,
        mask: Mask,
        mapping: Option<Mapping>,
        simd: Simd,
    ) -> Self {
        Self {
            pages,
            leaf: leaf.clone(),
            mask,
            simd,
            mapping: mapping.unwrap_or_else(|| Box::new(Ok)),
            dictionary: None,
            page: None,
            page_rows: 0..0,
            kept: Kept::default(),
            keep_among_values: Bits::default(),
        }
    }

    /// Whether its values keep their pages alive, so that [`Self::read`] may give fewer than were asked for.
    pub fn has_strings(&self) -> bool {
        self.leaf.width().is_none()
    }

    /// The kept ones of `rows`, which start where the last call's ended. Strings end early, with a page,
    /// once they hold [`MAX_VIEWED_BYTES`].
    pub fn read(&mut self, mut rows: Range<usize>) -> Result<ArrayRef> {
        let mut pieces = Vec::new();
        while !rows.is_empty() && !self.kept.holds_too_much() {
            while self.page_rows.end <= rows.start {
                self.next_page()?;
            }
            let here = rows.start..rows.end.min(self.page_rows.end);
            rows.start = here.end;
            let Some(page) = &self.page else { continue };
            let from_dictionary = matches!(page.values, Values::Indices(_));
            if from_dictionary != self.kept.from_dictionary && !self.kept.valid.is_empty() {
                pieces.push(self.finish()?);
            }
            self.kept.from_dictionary = from_dictionary;
            self.decode(here, rows.len())?;
        }
        pieces.push(self.finish()?);
        join(&pieces)
    }

    fn next_page(&mut self) -> Result<()> {
        let ended =
            || Error::corrupt("a column's pages and its row group differ in their number of rows");
        self.page = None;
        let Some(rows) = self.pages.peek()?.ok_or_else(ended)?.num_rows else {
            let page = self.pages.read()?.ok_or_else(ended)?;
            self.dictionary = Some(self.decode_dictionary(&page)?);
            return Ok(());
        };
        self.page_rows = self.page_rows.end..self.page_rows.end + rows;
        if self.page_rows.end > self.mask.rows() {
            return Err(ended());
        }
        if !self.mask.keeps_any(self.page_rows.clone()) {
            return self.pages.skip();
        }
        let page = self.pages.read()?.filter(Page::is_data_page).ok_or_else(ended)?;
        self.page = Some(FlatPage::new(&page, self.leaf.column.max_def_level() > 0, self.simd)?);
        Ok(())
    }

    fn decode_dictionary(&self, page: &Page) -> Result<ArrayRef> {
        let (mut entries, count) = (Kept::default(), page.num_values() as usize);
        let mut values = Values::Plain { bytes: page.buffer().clone(), position: 0 };
        entries.append(&mut values, self.leaf.width(), count, None, self.simd)?;
        let entries = entries.take_plain(&self.leaf, count, None, self.simd)?;
        (self.mapping)(self.leaf.conversion.apply(entries)?)
    }

    /// Collects the kept ones of `rows`, which lie in the current page. `later` more will follow.
    fn decode(&mut self, rows: Range<usize>, later: usize) -> Result<()> {
        let Self { page: Some(page), kept, simd, .. } = self else { return Ok(()) };
        let mut keep = self.mask.bits(rows.clone());
        let in_page = rows.start - self.page_rows.start..rows.end - self.page_rows.start;
        let valid = page.valid.as_ref().map(|valid| valid.as_slice().slice(in_page));
        match (valid, keep) {
            (None, None) => kept.valid.push_run(true, rows.len()),
            (None, Some(keep)) => kept.valid.push_run(true, simd.count_ones(keep)),
            (Some(valid), None) => kept.valid.push_slice(valid),
            (Some(valid), Some(among_rows)) => {
                simd.extract_bits(valid, among_rows, &mut kept.valid);
                self.keep_among_values.clear();
                simd.extract_bits(among_rows, valid, &mut self.keep_among_values);
                keep = Some(self.keep_among_values.as_slice());
            }
        }
        if later > 0 && !kept.from_dictionary {
            // Growing later would copy what this page gave.
            let most = self
                .mask
                .bits(rows.start..rows.end + later)
                .map_or(rows.len() + later, |bits| simd.count_ones(bits));
            kept.reserve_plain(self.leaf.width(), most);
        }
        let values = valid.map_or(rows.len(), |valid| simd.count_ones(valid));
        kept.append(&mut page.values, self.leaf.width(), values, keep, *simd)
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let (valid, simd) = (std::mem::take(&mut self.kept.valid), self.simd);
        let (rows, values) = (valid.len(), simd.count_ones(valid.as_slice()));
        let valid = (values < rows).then_some(valid);
        if values == 0 {
            self.kept.viewed_pages.clear();
            return (self.mapping)(new_null_array(&self.leaf.conversion.target().to_arrow(), rows));
        }
        if !self.kept.from_dictionary {
            let values = self.kept.take_plain(&self.leaf, rows, valid, simd)?;
            return (self.mapping)(self.leaf.conversion.apply(values)?);
        }
        let dictionary = self
            .dictionary
            .as_ref()
            .ok_or_else(|| Error::corrupt("a column lacks its dictionary page"))?;
        let array = match valid {
            None => look_up(dictionary, &self.kept.indices, None, simd),
            Some(valid) => {
                let indices =
                    simd.spread(4, bytemuck::cast_slice(&self.kept.indices), valid.as_slice());
                look_up(dictionary, indices.typed_data(), Some(NullBuffer::new(valid.into())), simd)
            }
        };
        self.kept.indices.clear();
        array
    }
}

impl Kept {
    fn holds_too_much(&self) -> bool {
        !self.views.is_empty()
            && self.viewed_pages.iter().map(Buffer::len).sum::<usize>() > MAX_VIEWED_BYTES
    }

    fn reserve_plain(&mut self, width: Option<usize>, values: usize) {
        // The kernels ask for a vector of slack.
        match width {
            Some(width) => self.fixed.reserve(values * width + 32),
            None => self.views.reserve(values + 1),
        }
    }

    /// Takes the next `count` of `values`, and keeps those in `keep`.
    fn append(
        &mut self,
        values: &mut Values,
        width: Option<usize>,
        count: usize,
        keep: Option<BitSlice<'_>>,
        simd: Simd,
    ) -> Result<()> {
        match (values, width) {
            (Values::Indices(runs), _) => simd.unpack(runs, count, keep, &mut self.indices)?,
            (Values::Plain { bytes, position }, Some(width)) => {
                let values = bytes.get(*position..*position + count * width);
                let values = values
                    .ok_or_else(|| Error::corrupt("a page ends in the middle of its values"))?;
                match keep {
                    Some(keep) => simd.compact(width, values, keep, &mut self.fixed),
                    None => self.fixed.extend_from_slice(values),
                }
                *position += values.len();
            }
            (Values::Plain { bytes, position }, None) => {
                let buffer_index = self.viewed_pages.len() as u32;
                let mut strings = PlainStrings { page: bytes, position: *position, buffer_index };
                let first = self.views.len();
                simd.views(&mut strings, count, keep, &mut self.views)?;
                let views = &mut self.views[first..];
                let few = views.len() * SPARSE < count;
                self.viewed_pages.push(if few {
                    copy_out(views, bytes)
                } else {
                    bytes.clone().into()
                });
                *position = strings.position;
            }
        }
        Ok(())
    }

    /// The plain values as an array of the physical type.
    fn take_plain(
        &mut self,
        leaf: &Leaf,
        rows: usize,
        valid: Option<Bits>,
        simd: Simd,
    ) -> Result<ArrayRef> {
        // Short strings lie inside their views, so an array of only those need not keep its pages alive.
        if self.views.iter().all(|&view| view as u32 as usize <= MAX_INLINE_STRING) {
            self.viewed_pages.clear();
        }
        let (mut values, width) = match leaf.width() {
            Some(width) => (Buffer::from(std::mem::take(&mut self.fixed)), width),
            None => (Buffer::from_vec(std::mem::take(&mut self.views)), size_of::<u128>()),
        };
        if let Some(valid) = &valid {
            values = simd.spread(width, &values, valid.as_slice()).into();
        }
        let nulls = valid.map(|valid| NullBuffer::new(valid.into()));
        if leaf.width().is_some() {
            return fixed_array(leaf.physical_type(), rows, values, nulls);
        }
        let pages = std::mem::take(&mut self.viewed_pages);
        // SAFETY: the kernel made each view from a string that it found within its page, and the
        // views of NULLs are zero.
        Ok(Arc::new(unsafe {
            BinaryViewArray::new_unchecked(ScalarBuffer::new(values, 0, rows), pages.into(), nulls)
        }))
    }
}

/// Moves the strings that `views` have in `page` to a buffer of their own, which takes its place.
fn copy_out(views: &mut [u128], page: &[u8]) -> Buffer {
    let mut own = Vec::new();
    for view in views.iter_mut().filter(|view| **view as u32 as usize > MAX_INLINE_STRING) {
        let long = ByteView::from(*view);
        *view = long.with_offset(own.len() as u32).as_u128();
        own.extend_from_slice(&page[long.offset as usize..][..long.length as usize]);
    }
    Buffer::from_vec(own)
}

fn look_up(
    dictionary: &ArrayRef,
    indices: &[u32],
    nulls: Option<NullBuffer>,
    simd: Simd,
) -> Result<ArrayRef> {
    fn gather<T: ArrowNativeType>(
        entries: &[T],
        indices: &[u32],
        simd: Simd,
    ) -> Result<ScalarBuffer<T>> {
        let values = simd.gather(entries, indices);
        Ok(values
            .ok_or_else(|| Error::corrupt("a page names an entry that its dictionary lacks"))?
            .into())
    }
    if dictionary.logical_null_count() > 0 {
        return Ok(new_null_array(dictionary.data_type(), indices.len()));
    }
    if let Some(strings) = dictionary.as_binary_view_opt() {
        let (views, pages) =
            (gather(strings.views(), indices, simd)?, strings.data_buffers().to_vec());
        // SAFETY: each view comes from a valid array over the same buffers.
        return Ok(Arc::new(unsafe { BinaryViewArray::new_unchecked(views, pages.into(), nulls) }));
    }
    let data = dictionary.to_data();
    let values = match data.data_type().primitive_width() {
        Some(1) => gather::<u8>(&data.buffer(0)[..data.len()], indices, simd)?.into_inner(),
        Some(2) => gather::<u16>(&data.buffer(0)[..data.len()], indices, simd)?.into_inner(),
        Some(4) => gather::<u32>(&data.buffer(0)[..data.len()], indices, simd)?.into_inner(),
        Some(8) => gather::<u64>(&data.buffer(0)[..data.len()], indices, simd)?.into_inner(),
        _ => gather::<u128>(&data.buffer(0)[..data.len()], indices, simd)?.into_inner(),
    };
    fixed_array(data.data_type().clone(), indices.len(), values, nulls)
}

fn fixed_array(
    data_type: ArrowType,
    rows: usize,
    values: Buffer,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    Ok(make_array(ArrayData::builder(data_type).len(rows).add_buffer(values).nulls(nulls).build()?))
}
