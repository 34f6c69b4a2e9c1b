//! Snappy's format, read one element at a time. The vector decompressors use this for what their fast paths leave out.
//!
//! A stream is its decompressed length, and then a sequence of elements. Each is a literal or a copy of earlier
//! output, and begins with a tag byte that gives its kind and its size.

use crate::bits::varint;

/// The most bytes that any element produces, except for a literal whose length is stored after its tag.
pub const MAX_LENGTH: usize = 64;
pub const LONGEST_TAGGED_LITERAL: usize = 60;

/// The number of bytes read and written so far.
#[derive(Clone, Copy)]
pub struct StreamOffsets {
    pub input: usize,
    pub output: usize,
}

/// Reads the stream's length. Returns that much of `output`, and the offsets of the first element.
pub fn read_header<'a>(
    input: &[u8],
    output: &'a mut [u8],
) -> Option<(&'a mut [u8], StreamOffsets)> {
    // The length is a 32-bit number, and so has at most five bytes.
    let (length, header) = varint(&input[..input.len().min(5)])?;
    let output = output.get_mut(..usize::try_from(length).ok()?)?;
    Some((output, StreamOffsets { input: header, output: 0 }))
}

/// Decompresses one element of any kind, with full bounds checks. Returns `None` if it is invalid.
pub fn any_element(input: &[u8], output: &mut [u8], at: StreamOffsets) -> Option<StreamOffsets> {
    let (&tag, mut rest) = input.get(at.input..)?.split_first()?;
    let mut number = |bytes: usize| {
        let bytes = rest.split_off(..bytes)?;
        Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let code = usize::from(tag >> 2);
    let (length, distance) = match tag & 3 {
        0 if code < LONGEST_TAGGED_LITERAL => (code + 1, None),
        0 => (number(code + 1 - LONGEST_TAGGED_LITERAL)? + 1, None),
        1 => (code % 8 + 4, Some(code / 8 * 256 + number(1)?)),
        2 => (code + 1, Some(number(2)?)),
        _ => (code + 1, Some(number(4)?)),
    };
    let output = output.get_mut(..at.output + length)?;
    match distance {
        None => output[at.output..].copy_from_slice(rest.split_off(..length)?),
        Some(distance) if (1..=at.output).contains(&distance) => {
            (at.output..output.len()).for_each(|byte| output[byte] = output[byte - distance]);
        }
        Some(_) => return None,
    }
    Some(StreamOffsets { input: input.len() - rest.len(), output: output.len() })
}
