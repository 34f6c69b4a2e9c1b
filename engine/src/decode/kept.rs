//! Collects the values of a leaf that a mask keeps. They are stored densely, and slots for the
//! NULLs are inserted once per batch.

use std::mem::take;
use std::sync::Arc;

use arrow::array::builder::make_view;
use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BooleanArray, ByteView, PrimitiveArray,
    downcast_primitive, make_array, new_null_array,
};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType as ArrowType};
use bytes::Bytes;

use super::delta::PrefixedStrings;
use super::page::Values;
use crate::bits::{BitSlice, Bits};
use crate::kernels::{MAX_INLINE_STRING, PlainStrings, Simd};
use crate::{Error, Result};

/// When fewer than one string in this many is kept, the kept strings are copied out. That is
/// cheaper than keeping their page alive and allocating a new buffer for the next page.
const SPARSE: usize = 8;

/// The values collected since the last array was built. They are either dictionary indices or
/// physical values, never both.
pub struct Kept {
    physical: ArrowType,
    /// The size of each value in bytes, or `None` for strings and booleans.
    width: Option<usize>,
    simd: Simd,
    indices: Vec<u32>,
    booleans: Bits,
    fixed: MutableBuffer,
    views: Vec<u128>,
    viewed_pages: Vec<Buffer>,
    /// Scratch space for values that are decoded but not yet masked.
    decoded: MutableBuffer,
}

impl Kept {
    pub fn new(physical: ArrowType, simd: Simd) -> Self {
        Self {
            width: match physical {
                ArrowType::FixedSizeBinary(width) => Some(width as usize),
                _ => physical.primitive_width(),
            },
            physical,
            simd,
            indices: Vec::new(),
            booleans: Bits::default(),
            fixed: MutableBuffer::default(),
            views: Vec::new(),
            viewed_pages: Vec::new(),
            decoded: MutableBuffer::default(),
        }
    }

    /// The total size in bytes of the pages that the collected strings keep alive.
    pub fn viewed_bytes(&self) -> usize {
        if self.views.is_empty() { 0 } else { self.viewed_pages.iter().map(Buffer::capacity).sum() }
    }

    /// Makes room for this many physical values, since growing later would copy the earlier ones.
    pub fn reserve(&mut self, values: usize) {
        // The SIMD kernels need one vector of spare capacity.
        match (self.width, &self.physical) {
            (Some(width), _) if self.fixed.is_empty() => self.fixed.reserve(values * width + 32),
            (_, ArrowType::BinaryView) if self.views.is_empty() => self.views.reserve(values + 1),
            _ => {}
        }
    }

    /// Consumes the next `count` of `values`, and collects those whose bit is set in `keep`. `None` keeps them all.
    pub fn append(
        &mut self,
        values: &mut Values,
        count: usize,
        keep: Option<BitSlice<'_>>,
    ) -> Result<()> {
        let simd = self.simd;
        match (values, self.width) {
            (Values::Indices(runs), _) => simd.unpack(runs, count, keep, &mut self.indices)?,
            (Values::Booleans(runs), _) => match (runs.read_bits(count)?, keep) {
                (bits, Some(keep)) => simd.extract_bits(bits.as_slice(), keep, &mut self.booleans),
                (bits, None) => self.booleans.push_slice(bits.as_slice()),
            },
            (Values::Plain { bytes, position }, Some(width)) => {
                let values =
                    bytes.get(*position..*position + count * width).ok_or_else(cut_short)?;
                match keep {
                    Some(keep) => simd.compact(width, values, keep, &mut self.fixed),
                    None => self.fixed.extend_from_slice(values),
                }
                *position += values.len();
            }
            (Values::Plain { bytes, position }, None) => {
                self.append_strings((bytes, position), keep, |strings, views| {
                    simd.views(strings, count, keep, views)
                })?
            }
            (Values::Lengths { lengths, bytes, position }, _) => {
                let lengths = lengths.read_lengths(count)?;
                self.append_strings((bytes, position), keep, |strings, views| {
                    simd.views_of_lengths(strings, &lengths, keep, views)
                })?
            }
            (Values::Deltas(deltas), Some(4)) => self.append_decoded(4, count, keep, |out| {
                deltas.read(out.as_chunks_mut().0, |value| (value as i32).to_le_bytes())
            })?,
            (Values::Deltas(deltas), _) => self.append_decoded(8, count, keep, |out| {
                deltas.read(out.as_chunks_mut().0, i64::to_le_bytes)
            })?,
            (Values::Streams { bytes, taken }, width) => {
                let width = width.filter(|&width| {
                    bytes.len().is_multiple_of(width) && (*taken + count) * width <= bytes.len()
                });
                let width = width.ok_or_else(cut_short)?;
                self.append_decoded(width, count, keep, |out| {
                    simd.join_streams(width, bytes, *taken, out);
                    Ok(())
                })?;
                *taken += count;
            }
            (Values::Prefixed(strings), _) => self.append_prefixed(strings, count, keep)?,
        }
        Ok(())
    }

    /// Appends the kept ones of the `count` values that `decode` writes. Without a mask, `decode`
    /// writes straight into the output.
    fn append_decoded(
        &mut self,
        width: usize,
        count: usize,
        keep: Option<BitSlice<'_>>,
        decode: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let Some(keep) = keep else {
            let start = self.fixed.len();
            self.fixed.resize(start + count * width, 0);
            return decode(&mut self.fixed[start..]);
        };
        self.decoded.resize(count * width, 0);
        decode(&mut self.decoded)?;
        self.simd.compact(width, &self.decoded, keep, &mut self.fixed);
        Ok(())
    }

    /// Appends strings that are stored in `page`, and keeps their bytes alive. `view` appends their Arrow views.
    /// The array's buffer is a slice of the page, so that a check for ASCII does not read the rest, which in DuckDB's
    /// files can be 100 MB. Its capacity is still the whole page's.
    fn append_strings(
        &mut self,
        (page, position): (&Bytes, &mut usize),
        keep: Option<BitSlice<'_>>,
        view: impl FnOnce(&mut PlainStrings<'_>, &mut Vec<u128>) -> Result<()>,
    ) -> Result<()> {
        let are_few = keep.is_some_and(|keep| self.simd.count_ones(keep) * SPARSE < keep.len());
        let is_continued =
            |last: &mut Buffer| !are_few && std::ptr::eq(last.data_ptr().as_ptr(), page.as_ptr());
        let buffer_start =
            self.viewed_pages.pop_if(is_continued).map_or(*position, |last| last.ptr_offset());
        let (first, buffer_index) = (self.views.len(), self.viewed_pages.len() as u32);
        let mut strings = PlainStrings { page, position: *position, buffer_start, buffer_index };
        view(&mut strings, &mut self.views)?;
        let read = Buffer::from(page.clone())
            .slice_with_length(buffer_start, strings.position - buffer_start);
        self.viewed_pages.push(if are_few {
            copy_out(&mut self.views[first..], &read)
        } else {
            read
        });
        *position = strings.position;
        Ok(())
    }

    fn append_prefixed(
        &mut self,
        strings: &mut PrefixedStrings,
        count: usize,
        keep: Option<BitSlice<'_>>,
    ) -> Result<()> {
        let (mut own, buffer_index) = (Vec::new(), self.viewed_pages.len() as u32);
        strings.for_each(count, |index, string| {
            match self.width {
                _ if keep.is_some_and(|keep| keep.word_at(index, 1) == 0) => {}
                Some(width) if string.len() == width => self.fixed.extend_from_slice(string),
                Some(_) => {
                    return Err(Error::corrupt("a value's length is not that of its column"));
                }
                None if own.len() + string.len() > i32::MAX as usize => {
                    return Err(Error::Unsupported("2 GiB of strings in one batch".into()));
                }
                None => {
                    self.views.push(make_view(string, buffer_index, own.len() as u32));
                    own.extend_from_slice(if string.len() > MAX_INLINE_STRING {
                        string
                    } else {
                        &[]
                    });
                }
            }
            Ok(())
        })?;
        self.viewed_pages.extend(self.width.is_none().then(|| Buffer::from_vec(own)));
        Ok(())
    }

    /// Removes the collected physical values, and returns them as an array of length `rows`. The
    /// clear bits of `valid` are its NULLs.
    pub fn take_plain(&mut self, rows: usize, valid: Option<Bits>) -> Result<ArrayRef> {
        if self.physical == ArrowType::Boolean {
            let mut values = take(&mut self.booleans);
            if let Some(valid) = &valid {
                let dense = take(&mut values);
                self.simd.deposit_bits(dense.as_slice(), valid.as_slice(), &mut values);
            }
            return Ok(Arc::new(BooleanArray::new(values.into(), valid.map(nulls))));
        }
        // Short strings are inlined in their views, so an array of only short strings need not keep its pages alive.
        if self.views.iter().all(|&view| view as u32 as usize <= MAX_INLINE_STRING) {
            self.viewed_pages.clear();
        }
        let (mut values, width) = match self.width {
            Some(width) => (Buffer::from(take(&mut self.fixed)), width),
            None => (Buffer::from_vec(take(&mut self.views)), size_of::<u128>()),
        };
        if let Some(valid) = &valid {
            values = self.simd.spread(width, &values, valid.as_slice()).into();
        }
        if self.width.is_some() {
            return fixed_array(self.physical.clone(), rows, values, valid.map(nulls));
        }
        let (views, pages) = (ScalarBuffer::new(values, 0, rows), take(&mut self.viewed_pages));
        // SAFETY: each view was made from a string that lies within its buffer, and the views of NULLs are zero.
        Ok(Arc::new(unsafe {
            BinaryViewArray::new_unchecked(views, pages.into(), valid.map(nulls))
        }))
    }

    /// Removes the collected indices, and returns the entries of `dictionary` that they refer to.
    /// The clear bits of `valid` are the NULLs. Fails if an index is out of range.
    pub fn take_entries(&mut self, dictionary: &ArrayRef, valid: Option<Bits>) -> Result<ArrayRef> {
        let array = match valid {
            None => look_up(dictionary, &self.indices, None, self.simd),
            Some(valid) => {
                let indices =
                    self.simd.spread(4, bytemuck::cast_slice(&self.indices), valid.as_slice());
                look_up(dictionary, indices.typed_data(), Some(nulls(valid)), self.simd)
            }
        };
        self.indices.clear();
        array
    }

    /// Drops the references to pages. Call this for a batch that has no values, since nothing points into them.
    pub fn release_pages(&mut self) {
        self.viewed_pages.clear();
    }
}

fn nulls(valid: Bits) -> NullBuffer {
    NullBuffer::new(valid.into())
}

#[cold]
fn cut_short() -> Error {
    Error::corrupt("a page ends in the middle of its values")
}

/// Copies the long strings that `views` refer to from `page` into a new buffer, and updates their
/// offsets. The caller must store that buffer at the page's buffer index.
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
    fn gather<T: ArrowNativeType + bytemuck::Pod>(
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
    // Going through `ArrayData` costs a few percent of a scan, so only fixed-size binary does.
    macro_rules! primitive {
        ($type:ty) => {
            Arc::new(
                PrimitiveArray::<$type>::try_new(values.into(), nulls)?.with_data_type(data_type),
            )
        };
    }
    Ok(downcast_primitive! {
        data_type => (primitive),
        _ => make_array(ArrayData::builder(data_type).len(rows).add_buffer(values).nulls(nulls).build()?),
    })
}

#[test]
fn a_few_strings_count_as_the_whole_pages_that_they_keep_alive() {
    let string = [&20u32.to_le_bytes()[..], &[b'x'; 20]].concat();
    let mut kept = Kept::new(ArrowType::BinaryView, Simd::best());
    for _ in 0..3 {
        let mut page = Values::Plain { bytes: string.repeat(1000).into(), position: 24 };
        (0..2).for_each(|_| kept.append(&mut page, 5, None).unwrap());
    }

    assert_eq!(kept.viewed_bytes(), 3 * 24_000);
    let strings = kept.take_plain(30, None).unwrap();
    strings.to_data().validate_full().unwrap();
    let lengths = strings.as_binary_view().data_buffers().iter().map(Buffer::len);
    assert_eq!(Vec::from_iter(lengths), [240; 3]);
}
