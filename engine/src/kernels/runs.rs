//! Parquet's hybrid of run-length encoding and bit-packing, read run by run.

use bytes::Bytes;

use crate::bits::{Bits, load_word, low_bits, varint};
use crate::{Error, Result};

/// A cursor over run-length encoded and bit-packed values of one width.
#[derive(Debug, Clone)]
pub struct Runs {
    pub(super) data: Bytes,
    pub(super) width: usize,
    next_header: usize,
    current: Run,
    left: usize,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Run {
    Repeated(u32),
    /// Bit-packed values that start at this bit offset in the data, lowest bit first.
    Packed(usize),
}

impl Runs {
    /// Starts at the first run header in `data`. `width` is the bits per value, and more than 32 is an error.
    pub fn new(data: Bytes, width: u8) -> Result<Self> {
        if width > 32 {
            return Err(Error::corrupt(format!("a page packs its values in {width} bits")));
        }
        Ok(Self { data, width: width.into(), next_header: 0, current: Run::Repeated(0), left: 0 })
    }

    /// Returns a cursor over one-bit values that are packed without a run header, as PLAIN booleans are.
    pub fn of_packed_bits(data: Bytes) -> Self {
        Self {
            next_header: data.len(),
            left: data.len() * 8,
            data,
            width: 1,
            current: Run::Packed(0),
        }
    }

    /// The number of bits per value.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Reads `count` values of one bit each.
    pub fn read_bits(&mut self, count: usize) -> Result<Bits> {
        // An eight-byte load that starts inside a byte still yields 56 bits. Most runs are short, so writing a fixed
        // number of such words is cheaper than mispredicting the run's end. The next run overwrites the excess.
        const STEP: usize = 4 * 56;
        let (mut words, mut done) = (vec![0u64; (count + STEP) / 64 + 3], 0);
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        while done < count {
            let (run, length) = self.take(count - done)?;
            let (start, used) = (done / 8, done % 8);
            let earlier = u64::from(bytes[start]) & low_bits(used);
            let mut store = |bit: usize, word: u64| {
                bytes[start + bit / 8..][..8].copy_from_slice(&word.to_le_bytes());
            };
            match run {
                Run::Repeated(value @ (0 | 1)) => {
                    let word = u64::from(value).wrapping_neg();
                    store(0, earlier | word << used);
                    (64..used + length).step_by(64).for_each(|bit| store(bit, word));
                }
                Run::Repeated(value) => {
                    return Err(Error::corrupt(format!("a page has {value} in place of a bit")));
                }
                Run::Packed(first) => {
                    let load = |bit: usize| load_word(&self.data, bit / 8) >> (bit % 8);
                    store(0, earlier | load(first) << used);
                    for step in (56..(used + length).max(57)).step_by(STEP) {
                        for bit in [0, 56, 112, 168].map(|bit| step + bit) {
                            store(bit, load(first + bit - used));
                        }
                    }
                }
            }
            done += length;
        }
        Ok(Bits::from_words(words, count))
    }

    /// Skips the next `count` values if they are all in one RLE run of `value`, and returns whether it did.
    pub fn skip_run_of(&mut self, value: u32, count: usize) -> bool {
        let has_run = self.left > 0 || self.start_run().is_some();
        let is_match = has_run
            && self.left >= count
            && matches!(self.current, Run::Repeated(own) if own == value);
        self.left -= if is_match { count } else { 0 };
        is_match
    }

    /// Skips `count` values. Fails if the data ends first.
    pub fn skip(&mut self, mut count: usize) -> Result<()> {
        while count > 0 {
            count -= self.take(count)?.1;
        }
        Ok(())
    }

    /// Consumes at least one and at most `most` values, all from one run. Returns the run and the number of values.
    #[inline(always)]
    pub(super) fn take(&mut self, most: usize) -> Result<(Run, usize)> {
        while self.left == 0 {
            self.start_run().ok_or_else(cut_short)?;
        }
        let (run, count) = (self.current, most.min(self.left));
        self.left -= count;
        if let Run::Packed(bit) = &mut self.current {
            *bit += count * self.width;
            // Some writers omit the padding of the last run, so require only the bits that are read.
            if *bit > self.data.len() * 8 {
                return Err(cut_short());
            }
        }
        Ok((run, count))
    }

    #[inline(always)]
    fn start_run(&mut self) -> Option<()> {
        let (header, length) = varint(self.data.get(self.next_header..)?)?;
        let (header, start) = (u32::try_from(header).ok()? as usize, self.next_header + length);
        if header & 1 == 1 {
            self.next_header = start + (header >> 1) * self.width;
            (self.current, self.left) = (Run::Packed(start * 8), (header >> 1) * 8);
        } else {
            let length = self.width.div_ceil(8);
            self.data.get(start..start + length)?;
            self.next_header = start + length;
            let value = load_word(&self.data, start) & low_bits(length * 8);
            (self.current, self.left) = (Run::Repeated(value as u32), header >> 1);
        }
        Some(())
    }
}

#[cold]
fn cut_short() -> Error {
    Error::corrupt("a page ends in the middle of its packed values")
}
