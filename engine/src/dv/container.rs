//! One Roaring container: a subset of 65,536 consecutive row indexes, left in its serialized form.

use std::ops::Range;

use bytes::Bytes;

use crate::bits::{Bits, load_word};
use crate::{Error, Result};

const SPAN: u64 = 1 << 16;

/// The three ways in which Roaring stores a container.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ContainerKind {
    /// Ascending u16 values.
    Array,
    /// 65,536 bits.
    Bitset,
    /// Ascending pairs of u16: a run's start, and its length minus one.
    Runs,
}

/// A validated container, whose 16-bit values are offsets from the row index `base`.
#[derive(Debug, Clone)]
pub struct Container {
    base: u64,
    layout: ContainerKind,
    bytes: Bytes,
    cardinality: usize,
}

impl Container {
    /// Fails unless the values are in order and there are exactly `cardinality` of them, because
    /// [`Self::expand`] relies on both. `cardinality` must be at least 1.
    pub fn new(base: u64, layout: ContainerKind, bytes: Bytes, cardinality: usize) -> Result<Self> {
        let container = Self { base, layout, bytes, cardinality };
        let found = match layout {
            ContainerKind::Array => {
                let values = container.values();
                let pairs = values.iter().zip(values.iter().skip(1));
                let ascending = pairs.fold(true, |all, (a, b)| all & (value(a) < value(b)));
                ascending.then_some(values.len())
            }
            ContainerKind::Bitset => {
                Some(container.words().map(|word| word.count_ones() as usize).sum())
            }
            ContainerKind::Runs => {
                let add = |(count, free), run: Range<usize>| {
                    (run.start >= free && run.end <= SPAN as usize)
                        .then_some((count + run.len(), run.end))
                };
                container.runs().iter().map(run).try_fold((0, 0), add).map(|(count, _)| count)
            }
        };
        match found {
            Some(found) if found == cardinality => Ok(container),
            Some(found) => Err(Error::corrupt(format!(
                "a deletion vector container holds {found} rows, but its header says {cardinality}"
            ))),
            None => Err(Error::corrupt("the rows of a deletion vector container are out of order")),
        }
    }

    pub fn cardinality(&self) -> usize {
        self.cardinality
    }

    /// The range of 65,536 row indexes that this container covers.
    pub fn span(&self) -> Range<u64> {
        self.base..self.base + SPAN
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The greatest row index in the container.
    pub fn last(&self) -> u64 {
        let last = match self.layout {
            ContainerKind::Array => self.values().last().map(value),
            ContainerKind::Runs => self.runs().last().map(|last| run(last).end - 1),
            ContainerKind::Bitset => {
                let last = self.words().enumerate().rfind(|(_, word)| *word != 0);
                last.map(|(index, word)| index * 64 + word.ilog2() as usize)
            }
        };
        self.base + last.unwrap_or(0) as u64
    }

    /// Appends one bit for each position in `window`, set if the container holds that position.
    /// `window` is relative to the container's start.
    pub fn expand(&self, window: Range<usize>, out: &mut Bits) {
        let origin = out.len();
        let bit_of = |position: usize| origin + position - window.start;
        match self.layout {
            ContainerKind::Bitset => {
                let mut position = window.start;
                while position < window.end {
                    let count = (64 - position % 8).min(window.end - position);
                    out.push_word(load_word(&self.bytes, position / 8) >> (position % 8), count);
                    position += count;
                }
            }
            ContainerKind::Array => {
                out.push_run(false, window.len());
                let values = self.values();
                let first_from = |position| values.partition_point(|bytes| value(bytes) < position);
                for bytes in &values[first_from(window.start)..first_from(window.end)] {
                    out.set(bit_of(value(bytes)));
                }
            }
            ContainerKind::Runs => {
                out.push_run(false, window.len());
                let first = self.runs().partition_point(|bytes| run(bytes).end <= window.start);
                for run in
                    self.runs()[first..].iter().map(run).take_while(|run| run.start < window.end)
                {
                    out.set_range(
                        bit_of(run.start.max(window.start))..bit_of(run.end.min(window.end)),
                    );
                }
            }
        }
    }

    fn values(&self) -> &[[u8; 2]] {
        self.bytes.as_chunks().0
    }

    fn runs(&self) -> &[[u8; 4]] {
        self.bytes.as_chunks().0
    }

    fn words(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator {
        self.bytes.as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes))
    }
}

fn value(bytes: &[u8; 2]) -> usize {
    u16::from_le_bytes(*bytes).into()
}

fn run(&[a, b, c, d]: &[u8; 4]) -> Range<usize> {
    let start = value(&[a, b]);
    start..start + value(&[c, d]) + 1
}
