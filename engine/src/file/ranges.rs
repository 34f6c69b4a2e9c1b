//! Reads planned byte ranges of a file in order, with read-ahead.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use super::{Fetch, FileSource};
use crate::Result;

/// The fewest blocks to keep submitted, however large they are: one being decoded and one in flight.
const LEAST_BLOCKS: usize = 2;

/// Reads ascending byte ranges of a file, and keeps the next ones submitted so that I/O overlaps decoding.
pub struct RangeReader {
    source: FileSource,
    /// How many bytes to keep submitted. This keeps memory from growing with the row group's size.
    window: u64,
    planned: VecDeque<Range<u64>>,
    submitted: VecDeque<(Range<u64>, Fetch)>,
}

impl RangeReader {
    /// Starts to read `wanted`, which must be in ascending order. Adjacent ranges are merged into
    /// blocks of up to `block_size` bytes.
    pub(super) fn new(
        source: FileSource,
        wanted: impl Iterator<Item = Range<u64>>,
        block_size: u64,
    ) -> Self {
        Self::with_window(source, wanted, block_size, block_size)
    }

    /// Like [`Self::new`], but keeps submitting blocks until they total `window` bytes.
    pub(super) fn with_window(
        source: FileSource,
        wanted: impl Iterator<Item = Range<u64>>,
        block_size: u64,
        window: u64,
    ) -> Self {
        let mut planned = VecDeque::<Range<u64>>::new();
        for range in wanted.filter(|range| !range.is_empty()) {
            match planned.back_mut() {
                Some(last) if last.end == range.start && range.end - last.start <= block_size => {
                    last.end = range.end;
                }
                _ => planned.push_back(range),
            }
        }
        let mut reader = Self { source, window, planned, submitted: VecDeque::new() };
        reader.advance_to(0);
        reader
    }

    /// Returns all bytes of `range`, which must not start before the end of an earlier read.
    pub fn read(&mut self, range: Range<u64>) -> Result<Bytes> {
        let bytes = self.join(range.clone());
        self.advance_to(range.end);
        bytes
    }

    fn join(&mut self, range: Range<u64>) -> Result<Bytes> {
        let first = self.read_some(range.clone())?;
        let length = (range.end - range.start) as usize;
        if first.len() == length {
            return Ok(first);
        }
        let mut joined = Vec::with_capacity(length);
        joined.extend_from_slice(&first);
        while joined.len() < length {
            joined
                .extend_from_slice(&self.read_some(range.start + joined.len() as u64..range.end)?);
        }
        Ok(joined.into())
    }

    /// Returns a prefix of `range`: as much as one block holds. Bytes that were not planned are
    /// read directly from the file.
    pub fn read_some(&mut self, range: Range<u64>) -> Result<Bytes> {
        self.advance_to(range.start);
        match self.submitted.front_mut() {
            Some((block, fetch)) if block.start <= range.start => {
                let within = range.start - block.start..range.end.min(block.end) - block.start;
                Ok(fetch.wait()?.slice(within.start as usize..within.end as usize))
            }
            Some((block, _)) => self.source.read(range.start..range.end.min(block.start)),
            None => self.source.read(range),
        }
    }

    fn advance_to(&mut self, position: u64) {
        self.submitted.retain(|(block, _)| block.end > position);
        let mut bytes: u64 = self.submitted.iter().map(|(block, _)| block.end - block.start).sum();
        while (self.submitted.len() < LEAST_BLOCKS || bytes < self.window)
            && let Some(block) = self.planned.pop_front()
        {
            if block.end > position {
                bytes += block.end - block.start;
                self.submitted.push_back((block.clone(), self.source.submit(block)));
            }
        }
    }
}
