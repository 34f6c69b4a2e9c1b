//! Parquet's hybrid of run-length encoding and bit-packing, read run by run.

use bytes::Bytes;

use crate::bits::{Bits, load_word, low_bits, varint};
use crate::{Error, Result};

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
    /// Values packed from this bit of the data, lowest bit first.
    Packed(usize),
}

impl Runs {
    pub fn new(data: Bytes, width: u8) -> Result<Self> {
        if width > 32 {
            return Err(Error::corrupt(format!("a page packs its values in {width} bits")));
        }
        Ok(Self { data, width: width.into(), next_header: 0, current: Run::Repeated(0), left: 0 })
    }

    /// Reads `count` values of one bit each.
    pub fn read_bits(&mut self, count: usize) -> Result<Bits> {
        let mut bits = Bits::default();
        while bits.len() < count {
            match self.take(count - bits.len())? {
                (Run::Repeated(value @ (0 | 1)), length) => bits.push_run(value == 1, length),
                (Run::Repeated(value), _) => {
                    return Err(Error::corrupt(format!(
                        "a flat column has the definition level {value}"
                    )));
                }
                (Run::Packed(first), length) => {
                    // A load that starts inside a byte still has 56 bits to give.
                    for bit in (first..first + length).step_by(56) {
                        let word = load_word(&self.data, bit / 8) >> (bit % 8);
                        bits.push_word(word, (first + length - bit).min(56));
                    }
                }
            }
        }
        Ok(bits)
    }

    pub fn skip(&mut self, mut count: usize) -> Result<()> {
        while count > 0 {
            count -= self.take(count)?.1;
        }
        Ok(())
    }

    /// Takes at least one and at most `most` values, all from one run.
    #[inline(always)]
    pub(super) fn take(&mut self, most: usize) -> Result<(Run, usize)> {
        while self.left == 0 {
            self.start_run().ok_or_else(cut_short)?;
        }
        let (run, count) = (self.current, most.min(self.left));
        self.left -= count;
        if let Run::Packed(bit) = &mut self.current {
            *bit += count * self.width;
            // Some writers leave out the padding of the last run, so only what is taken must exist.
            if *bit > self.data.len() * 8 {
                return Err(cut_short());
            }
        }
        Ok((run, count))
    }

    #[inline(always)]
    fn start_run(&mut self) -> Option<()> {
        let header = self.read_header()?;
        let start = self.next_header;
        if header & 1 == 1 {
            self.next_header += (header >> 1) * self.width;
            (self.current, self.left) = (Run::Packed(start * 8), (header >> 1) * 8);
        } else {
            let length = self.width.div_ceil(8);
            self.next_header += length;
            self.data.get(start..self.next_header)?;
            let value = load_word(&self.data, start) & low_bits(length * 8);
            (self.current, self.left) = (Run::Repeated(value as u32), header >> 1);
        }
        Some(())
    }

    #[inline(always)]
    fn read_header(&mut self) -> Option<usize> {
        let (header, length) = varint(self.data.get(self.next_header..)?)?;
        self.next_header += length;
        Some(u32::try_from(header).ok()? as usize)
    }
}

#[cold]
fn cut_short() -> Error {
    Error::corrupt("a page ends in the middle of its packed values")
}
