//! Writes Parquet's hybrid of run-length encoding and bit-packing.
//!
//! A repeated run is its length and one value. A packed run is its number of groups, of eight values
//! each. Only the last run of a page may be padded, so a repeated run can start only where a group ends.

use crate::bits::BitSlice;
use crate::file::push_varint;

const GROUP: usize = 8;
/// A repeated run costs about three bytes, with the header of the packed run after it. It is used
/// only if its values would take this many bits when packed.
const MIN_REPEATED_BITS: usize = 48;

/// The number of bits in an index into a dictionary of `entries`.
pub fn index_width(entries: usize) -> usize {
    entries.max(2).next_power_of_two().ilog2() as usize
}

/// Writes the values of a dictionary-encoded page: the width of its indices, and their runs.
pub fn write_indices(indices: &[u32], entries: usize, out: &mut Vec<u8>) {
    let width = index_width(entries);
    out.push(width as u8);
    let (mut written, mut position) = (0, 0);
    while let Some(group) = indices[position..].first_chunk::<GROUP>() {
        let first = group[0];
        if group.iter().fold(0, |differences, index| differences | (index ^ first)) == 0
            && let length = indices[position..].iter().take_while(|&&next| next == first).count()
            && length * width >= MIN_REPEATED_BITS
        {
            write_packed(&indices[written..position], width, out);
            write_repeated(first, length, width, out);
            position += length;
            written = position;
        } else {
            position += GROUP;
        }
    }
    write_packed(&indices[written..], width, out);
}

/// Writes the definition levels of a flat column: their size in bytes, and their runs.
pub fn write_levels(valid: BitSlice<'_>, out: &mut Vec<u8>) {
    let size_position = out.len();
    out.extend([0; 4]);
    // The level that all rows of a word share, if they do.
    let shared_level = |(word, rows): (u64, usize)| {
        (word == 0 || word.count_ones() as usize == rows).then_some(word as u32 & 1)
    };
    let levels: Vec<_> = valid.words().map(shared_level).collect();
    let mut start = 0;
    for words in levels.chunk_by(|a, b| a == b) {
        let rows = valid.slice(start..valid.len().min(start + words.len() * 64));
        start += rows.len();
        match words[0] {
            Some(level) => write_repeated(level, rows.len(), 1, out),
            None => {
                write_packed_header(rows.len(), out);
                write_bits(rows, out);
            }
        }
    }
    let size = (out.len() - size_position - 4) as u32;
    out[size_position..][..4].copy_from_slice(&size.to_le_bytes());
}

/// Writes bits eight to a byte, lowest first. This is also the plain encoding of booleans.
pub fn write_bits(bits: BitSlice<'_>, out: &mut Vec<u8>) {
    let end = out.len() + bits.len().div_ceil(8);
    bits.words().for_each(|(word, _)| out.extend_from_slice(&word.to_le_bytes()));
    out.truncate(end);
}

fn write_repeated(value: u32, length: usize, width: usize, out: &mut Vec<u8>) {
    push_varint((length as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

fn write_packed_header(values: usize, out: &mut Vec<u8>) {
    push_varint((values.div_ceil(GROUP) as u64) << 1 | 1, out);
}

fn write_packed(values: &[u32], width: usize, out: &mut Vec<u8>) {
    if values.is_empty() {
        return;
    }
    write_packed_header(values.len(), out);
    let (groups, rest) = values.as_chunks::<GROUP>();
    let mut padded = [0; GROUP];
    padded[..rest.len()].copy_from_slice(rest);
    let (start, size) = (out.len(), values.len().div_ceil(GROUP) * width);
    // A group is stored as whole words. The next group overwrites the bytes past its end.
    out.resize(start + size + 2 * size_of::<u128>(), 0);
    let packed = &mut out[start..];
    for (number, group) in groups.iter().enumerate() {
        pack(group, width, &mut packed[number * width..]);
    }
    pack(&padded, width, &mut packed[groups.len() * width..]);
    out.truncate(start + size);
}

/// Packs a group into the first `width` bytes of `out`, which has room for 32.
#[inline(always)]
fn pack(group: &[u32; GROUP], width: usize, out: &mut [u8]) {
    let pair = |at: usize| u64::from(group[at]) | u64::from(group[at + 1]) << width;
    if width <= 16 {
        let four = |at: usize| u128::from(pair(at) | pair(at + 2) << (2 * width));
        out[..16].copy_from_slice(&(four(0) | four(4) << (4 * width)).to_le_bytes());
    } else {
        let four = |at: usize| u128::from(pair(at)) | u128::from(pair(at + 2)) << (2 * width);
        // With an odd width, the two halves of the group share a byte.
        let (half, shared_bits) = (width / 2, width % 2 * 4);
        out[..16].copy_from_slice(&four(0).to_le_bytes());
        let second = four(4) << shared_bits | u128::from(out[half] & ((1 << shared_bits) - 1));
        out[half..][..16].copy_from_slice(&second.to_le_bytes());
    }
}
