//! Parquet's DELTA encodings: integers stored as bit-packed differences, and strings that share a
//! prefix with the previous string.

use std::ops::Range;

use bytes::Bytes;

use crate::bits::{load_word, low_bits, varint};
use crate::{Error, Result};

/// A cursor over DELTA_BINARY_PACKED integers. They are stored in blocks of miniblocks, and each
/// miniblock packs its differences at one bit width.
#[derive(Clone)]
pub struct Deltas {
    data: Bytes,
    /// Where the next miniblock or block starts.
    next: usize,
    miniblocks_per_block: usize,
    values_per_miniblock: usize,
    /// The number of values that have not been read.
    left: usize,
    last: i64,
    least_delta: i64,
    /// The byte range that holds the bit widths of the current block's remaining miniblocks.
    widths: Range<usize>,
    miniblock: Miniblock,
}

/// The unread part of a miniblock.
#[derive(Clone, Copy)]
struct Miniblock {
    bit: usize,
    width: usize,
    values: usize,
}

impl Deltas {
    /// Parses the header at the start of `data`, which may continue past the end of the encoded integers.
    pub fn new(data: Bytes) -> Result<Self> {
        Self::parse(data).ok_or_else(damaged)
    }

    fn parse(data: Bytes) -> Option<Self> {
        let mut next = 0;
        let [block, miniblocks, values] =
            [(); 3].map(|()| Some(u32::try_from(number(&data, &mut next)?).ok()? as usize));
        let last = signed(number(&data, &mut next)?);
        Some(Self {
            values_per_miniblock: block?
                .checked_div(miniblocks?)
                .filter(|&own| own > 0 && own % 8 == 0)?,
            miniblocks_per_block: miniblocks?,
            left: values?,
            data,
            next,
            last,
            least_delta: 0,
            widths: 0..0,
            // The header holds the first value, so treat that value as a miniblock with one delta of zero.
            miniblock: Miniblock { bit: 0, width: 0, values: 1 },
        })
    }

    /// The number of unread values, according to the header.
    pub fn len(&self) -> usize {
        self.left
    }

    /// Returns the byte offset at which the encoded integers end. This walks the block headers, and consumes no values.
    pub fn end(&self) -> Result<usize> {
        let mut rest = self.clone();
        while rest.left > rest.miniblock.values {
            rest.left -= rest.miniblock.values;
            rest.start_miniblock().ok_or_else(damaged)?;
        }
        Ok(rest.next.min(rest.data.len()))
    }

    /// Fills `out` with the next values, each converted by `narrow`. The sums wrap, so `narrow` may
    /// truncate them to 32 bits.
    pub fn read<T>(&mut self, mut out: &mut [T], narrow: impl Fn(i64) -> T) -> Result<()> {
        self.left = self.left.checked_sub(out.len()).ok_or_else(damaged)?;
        while !out.is_empty() {
            if self.miniblock.values == 0 {
                self.start_miniblock().ok_or_else(damaged)?;
            }
            let Miniblock { bit, width, values } = self.miniblock;
            let here = out.split_off_mut(..values.min(out.len())).unwrap_or_default();
            self.miniblock =
                Miniblock { bit: bit + here.len() * width, width, values: values - here.len() };
            // Some writers omit the padding of the last miniblock, so require only the bits that are read.
            if self.miniblock.bit > self.data.len() * 8 {
                return Err(damaged());
            }
            let (data, least, mut last) = (&self.data[..], self.least_delta, self.last);
            let mut next = |delta: u64| {
                last = last.wrapping_add(least.wrapping_add(delta as i64));
                narrow(last)
            };
            // An eight-byte load that starts inside a byte still yields 56 bits.
            let load = |bit: usize| load_word(data, bit / 8) >> (bit % 8);
            let load_all = |bit: usize| load(bit) | load(bit + 32) << 32;
            match width {
                0 => here.fill_with(|| next(0)),
                1..=14 => unpack::<4, T>(load, (bit, width), here, next),
                15..=28 => unpack::<2, T>(load, (bit, width), here, next),
                29..=56 => unpack::<1, T>(load, (bit, width), here, next),
                _ => unpack::<1, T>(load_all, (bit, width), here, next),
            }
            self.last = last;
        }
        Ok(())
    }

    /// Reads the next `count` values as string lengths. A negative length wraps to a number that is
    /// too large for any page, so it fails the caller's bounds check.
    pub fn read_lengths(&mut self, count: usize) -> Result<Vec<u32>> {
        let mut lengths = vec![0; count];
        self.read(&mut lengths, |length| length as u32).map(|()| lengths)
    }

    fn start_miniblock(&mut self) -> Option<()> {
        if self.widths.is_empty() {
            self.least_delta = signed(number(&self.data, &mut self.next)?);
            self.widths = self.next..self.next + self.miniblocks_per_block;
            self.next = self.widths.end;
        }
        let width = usize::from(*self.data.get(self.widths.next()?).filter(|&&width| width <= 64)?);
        self.miniblock = Miniblock { bit: self.next * 8, width, values: self.values_per_miniblock };
        (self.next <= self.data.len()).then(|| self.next += self.values_per_miniblock / 8 * width)
    }
}

/// Fills `out` with `value` of each number of `width` bits, from bit `first` on. `load` returns a word that
/// holds the `N` numbers at a bit offset.
#[inline(always)]
fn unpack<const N: usize, T>(
    load: impl Fn(usize) -> u64,
    (first, width): (usize, usize),
    out: &mut [T],
    mut value: impl FnMut(u64) -> T,
) {
    let (mut bit, mask) = (first, low_bits(width));
    let mut fill = |slots: &mut [T]| {
        let mut word = load(bit);
        for slot in slots {
            *slot = value(word & mask);
            word = word.wrapping_shr(width as u32);
        }
        bit += N * width;
    };
    let (groups, rest) = out.as_chunks_mut::<N>();
    groups.iter_mut().for_each(|group| fill(group));
    fill(rest);
}

/// A cursor over the strings of a DELTA_BYTE_ARRAY page. Each is a prefix of the previous string,
/// followed by its own suffix.
pub struct PrefixedStrings {
    prefix_lengths: Deltas,
    suffix_lengths: Deltas,
    suffixes: Bytes,
    last: Vec<u8>,
}

impl PrefixedStrings {
    pub fn new(mut page: Bytes) -> Result<Self> {
        let mut lengths = || {
            let lengths = Deltas::new(page.clone())?;
            page = page.slice(lengths.end()?..);
            Ok::<_, Error>(lengths)
        };
        Ok(Self {
            prefix_lengths: lengths()?,
            suffix_lengths: lengths()?,
            suffixes: page,
            last: Vec::new(),
        })
    }

    /// Calls `visit` with the index and the bytes of each of the next `count` strings.
    pub fn for_each(
        &mut self,
        count: usize,
        mut visit: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let lengths = self
            .prefix_lengths
            .read_lengths(count)?
            .into_iter()
            .zip(self.suffix_lengths.read_lengths(count)?);
        let mut suffixes = &self.suffixes[..];
        for (index, (prefix, suffix)) in lengths.enumerate() {
            let suffix = suffixes
                .split_off(..suffix as usize)
                .filter(|_| prefix as usize <= self.last.len());
            self.last.truncate(prefix as usize);
            self.last.extend_from_slice(suffix.ok_or_else(damaged)?);
            visit(index, &self.last)?;
        }
        self.suffixes = self.suffixes.slice_ref(suffixes);
        Ok(())
    }
}

fn number(data: &[u8], position: &mut usize) -> Option<u64> {
    let (value, length) = varint(data.get(*position..)?)?;
    *position += length;
    Some(value)
}

fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

#[cold]
fn damaged() -> Error {
    Error::corrupt("a page's delta-encoded values are damaged or cut short")
}

#[test]
fn deltas_of_every_width_are_read_in_pieces_of_any_length() {
    use rand::prelude::*;

    let rng = &mut StdRng::seed_from_u64(0);
    for width in 0..=64 {
        let deltas = Vec::from_iter((0..96).map(|_| rng.random::<u64>() & low_bits(width)));
        let bits =
            deltas.iter().flat_map(|delta| (0..width).map(move |bit| (delta >> bit & 1) as u8));
        let bits = Vec::from_iter(bits);
        // One block of one miniblock of 96, 97 values, a first value of 5, and a least delta of -1.
        let header = [96, 1, 97, 10, 1, width as u8];
        let packed = bits.chunks(8).map(|byte| byte.iter().rfold(0, |all, bit| all << 1 | bit));
        let mut reader = Deltas::new(header.into_iter().chain(packed).collect()).unwrap();

        let mut values = [0; 97];
        for piece in values.chunks_mut(rng.random_range(1..40)) {
            reader.read(piece, |value| value).unwrap();
        }

        let steps =
            values.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]).wrapping_add(1) as u64);
        assert_eq!((values[0], Vec::from_iter(steps)), (5, deltas), "{width} bits");
    }
}
