//! The portable kernels. They are the reference that the SIMD kernels are tested against. Each
//! kernel's contract is documented on the [`Simd`](super::Simd) method of the same name.

use arrow::array::builder::make_view;
use arrow::buffer::MutableBuffer;

use super::runs::{Run, Runs};
use super::{MAX_INLINE_STRING, PlainStrings, keep_word};
use crate::bits::{BitSlice, Bits, load_word, low_bits, set_bits};
use crate::{Error, Result};

pub fn unpack(
    runs: &mut Runs,
    count: usize,
    keep: Option<BitSlice<'_>>,
    out: &mut Vec<u32>,
) -> Result<()> {
    let mut done = 0;
    while done < count {
        let (run, length) = runs.take(count - done)?;
        let keep = keep.map(|keep| keep.slice(done..done + length));
        match run {
            Run::Repeated(value) => {
                out.resize(out.len() + keep.map_or(length, BitSlice::count_ones), value)
            }
            Run::Packed(first) => unpack_run(runs, first, length, keep, out),
        }
        done += length;
    }
    Ok(())
}

/// Unpacks `count` values of a bit-packed run, starting at bit `first` of the data, and appends the kept ones.
pub fn unpack_run(
    runs: &Runs,
    first: usize,
    count: usize,
    keep: Option<BitSlice<'_>>,
    out: &mut Vec<u32>,
) {
    let value = |index: usize| {
        let bit = first + index * runs.width;
        (load_word(&runs.data, bit / 8) >> (bit % 8) & low_bits(runs.width)) as u32
    };
    match keep {
        Some(keep) => keep.ones().for_each(|index| out.push(value(index))),
        None => out.extend((0..count).map(value)),
    }
}

pub fn gather<T: Copy>(dictionary: &[T], indices: &[u32]) -> Option<Vec<T>> {
    let valid = indices.iter().all(|&index| (index as usize) < dictionary.len());
    valid.then(|| indices.iter().map(|&index| dictionary[index as usize]).collect())
}

pub fn widen(values: &[i64]) -> Vec<i128> {
    values.iter().map(|&value| value.into()).collect()
}

pub fn compact<const WIDTH: usize>(
    values: &[[u8; WIDTH]],
    keep: BitSlice<'_>,
    out: &mut MutableBuffer,
) {
    compact_bytes(WIDTH, values.as_flattened(), keep, out);
}

/// Like [`compact`], for a width that is known only at run time.
#[inline(always)]
pub fn compact_bytes(width: usize, values: &[u8], keep: BitSlice<'_>, out: &mut MutableBuffer) {
    keep.ones().for_each(|index| out.extend_from_slice(&values[index * width..][..width]));
}

pub fn spread<const WIDTH: usize>(values: &[[u8; WIDTH]], valid: BitSlice<'_>) -> MutableBuffer {
    spread_bytes(WIDTH, values.as_flattened(), valid)
}

/// Like [`spread`], for a width that is known only at run time.
#[inline(always)]
pub fn spread_bytes(width: usize, values: &[u8], valid: BitSlice<'_>) -> MutableBuffer {
    let mut out = MutableBuffer::from_len_zeroed(valid.len() * width);
    let slots = out.as_slice_mut();
    valid.ones().enumerate().for_each(|(from, to)| {
        slots[to * width..][..width].copy_from_slice(&values[from * width..][..width]);
    });
    out
}

pub fn views(
    strings: &mut PlainStrings<'_>,
    count: usize,
    keep: Option<BitSlice<'_>>,
    out: &mut Vec<u128>,
) -> Result<()> {
    for index in 0..count {
        let start = strings.position + 4;
        let length = load_word(strings.page, strings.position) as u32 as usize;
        let bytes = strings.page.get(start..start + length).ok_or_else(string_past_page)?;
        if keep_word(keep, index, 1) == 1 {
            out.push(make_view(bytes, strings.buffer_index, (start - strings.buffer_start) as u32));
        }
        strings.position = start + length;
    }
    Ok(())
}

pub fn views_of_lengths(
    strings: &mut PlainStrings<'_>,
    lengths: &[u32],
    keep: Option<BitSlice<'_>>,
    out: &mut Vec<u128>,
) -> Result<()> {
    for (index, &length) in lengths.iter().enumerate() {
        let (start, end) = (strings.position, strings.position + length as usize);
        let bytes = strings.page.get(start..end).ok_or_else(string_past_page)?;
        if keep_word(keep, index, 1) == 1 {
            out.push(make_view(bytes, strings.buffer_index, (start - strings.buffer_start) as u32));
        }
        strings.position = end;
    }
    Ok(())
}

pub fn join_streams<const WIDTH: usize>(streams: &[u8], first: usize, out: &mut [[u8; WIDTH]]) {
    join_byte_streams(WIDTH, streams, first, out.as_flattened_mut());
}

/// Like [`join_streams`], for a width that is known only at run time.
#[inline(always)]
pub fn join_byte_streams(width: usize, streams: &[u8], first: usize, out: &mut [u8]) {
    for byte in 0..width {
        let stream = &streams[byte * (streams.len() / width) + first..];
        out.chunks_exact_mut(width).zip(stream).for_each(|(value, own)| value[byte] = *own);
    }
}

pub fn unpack_levels(runs: &mut Runs, count: usize, out: &mut Vec<u8>) -> Result<()> {
    let mut levels = Vec::with_capacity(count);
    unpack(runs, count, None, &mut levels)?;
    *out = levels.into_iter().map(|level| level as u8).collect();
    Ok(())
}

pub fn at_least(levels: &[u8], least: u8) -> Bits {
    Bits::from_flags(&Vec::from_iter(levels.iter().map(|&level| u8::from(level >= least))))
}

pub fn ranks(counted: BitSlice<'_>, positions: BitSlice<'_>, mut first: u32, out: &mut Vec<u32>) {
    for ((counted, _), (positions, _)) in counted.words().zip(positions.words()) {
        out.extend(
            set_bits(positions)
                .map(|bit| first.wrapping_add((counted & low_bits(bit)).count_ones())),
        );
        first = first.wrapping_add(counted.count_ones());
    }
}

#[cold]
pub fn string_past_page() -> Error {
    Error::corrupt("a string runs past the end of its page")
}

pub fn inline_is_ascii(views: &[u128]) -> bool {
    let inline = views.iter().filter(|&&view| view as u32 as usize <= MAX_INLINE_STRING);
    inline.fold(0, |bits, view| bits | view).to_le_bytes().is_ascii()
}

pub fn extract_bits(bits: BitSlice<'_>, keep: BitSlice<'_>, out: &mut Bits) {
    for ((word, _), (keep, _)) in bits.words().zip(keep.words()) {
        let kept =
            set_bits(keep).enumerate().fold(0, |kept, (to, from)| kept | (word >> from & 1) << to);
        out.push_word(kept, keep.count_ones() as usize);
    }
}

pub fn deposit_bits(bits: BitSlice<'_>, positions: BitSlice<'_>, out: &mut Bits) {
    let mut used = 0;
    for (positions, count) in positions.words() {
        let word = bits.word_at(used, 64);
        let placed = set_bits(positions)
            .enumerate()
            .fold(0, |all, (from, to)| all | (word >> from & 1) << to);
        out.push_word(placed, count);
        used += positions.count_ones() as usize;
    }
}

pub fn count_ones(bits: BitSlice<'_>) -> usize {
    bits.count_ones()
}

pub fn snappy(input: &[u8], output: &mut [u8]) -> Option<usize> {
    snap::raw::Decoder::new().decompress(input, output).ok()
}

pub fn find_all(bytes: &[u8], marks: [u8; 5]) -> Vec<u32> {
    (0..).zip(bytes).filter(|(_, byte)| marks.contains(byte)).map(|(index, _)| index).collect()
}
