//! Deletion vectors: sets of physical row positions in one data file.
//!
//! A [`Descriptor`] says where a payload is stored, [`DeletionVector::parse`] validates the
//! payload, and a [`RowFilter`] expands it into one row group's mask at a time. The payload is
//! never expanded as a whole, so memory use is proportional to its serialized size.

mod container;
mod descriptor;
mod file;
mod payload;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use roaring::{RoaringBitmap, RoaringTreemap};

pub use descriptor::{Descriptor, VectorPath};
pub use file::FileEncoder;
pub use payload::encode;

use crate::bits::Bits;
use crate::mask::Mask;
use crate::{Error, Result};
use container::Container;

/// With `MAX_ROWS`, the limit on one deletion vector. A data file would need billions of rows to come near either.
const MAX_MEBIBYTES: u64 = 512;
const MAX_ROWS: u64 = 1 << 32;

/// A set of row indexes. It stays in Roaring's serialized form, and is expanded one row group at a time.
#[derive(Debug, Clone, Default)]
pub struct DeletionVector {
    /// In ascending order, and none is empty.
    containers: Vec<Container>,
    cardinality: u64,
}

impl DeletionVector {
    /// Parses and validates a payload in the portable or the legacy format, including its magic
    /// number. Fails if it is corrupt or too large, or if it does not hold exactly `cardinality` rows.
    pub fn parse(payload: Bytes, cardinality: u64) -> Result<Self> {
        check_limits(payload.len() as u64, cardinality)?;
        // Spark's own empty vector has no payload.
        let containers = if cardinality == 0 && payload.is_empty() {
            Vec::new()
        } else {
            payload::decode(payload)?
        };
        let found: u64 = containers.iter().map(|container| container.cardinality() as u64).sum();
        if found != cardinality {
            return Err(Error::corrupt(format!(
                "the deletion vector holds {found} rows, but its descriptor says {cardinality}"
            )));
        }
        Ok(Self { containers, cardinality })
    }

    /// Builds a vector by serializing `rows`. Fails if the result exceeds the size limits.
    pub fn from_set(rows: &RoaringTreemap) -> Result<Self> {
        Self::parse(encode(rows.clone())?.into(), rows.len())
    }

    /// Returns the row indexes as a Roaring bitmap, for unions and differences.
    pub fn to_set(&self) -> RoaringTreemap {
        let mut bitmaps = BTreeMap::<u32, RoaringBitmap>::new();
        for container in &self.containers {
            let (first, bits) =
                (container.span().start, BooleanBuffer::from(self.expand(container.span())));
            *bitmaps.entry((first >> 32) as u32).or_default() |=
                &RoaringBitmap::from_lsb0_bytes(first as u32, bits.values());
        }
        RoaringTreemap::from_bitmaps(bitmaps)
    }

    pub fn cardinality(&self) -> u64 {
        self.cardinality
    }

    /// The size of the serialized containers.
    pub(crate) fn bytes(&self) -> usize {
        self.containers.iter().map(Container::bytes).sum()
    }

    /// Returns a mask over the range `rows` that keeps the rows in the set. Bit 0 stands for `rows.start`.
    pub fn members(&self, rows: Range<u64>) -> Mask {
        match self.overlapping(&rows) {
            [] => Mask::None { rows: (rows.end - rows.start) as usize },
            _ => Mask::from_bits(self.expand(rows)),
        }
    }

    fn expand(&self, rows: Range<u64>) -> Bits {
        let mut bits = Bits::default();
        for container in self.overlapping(&rows) {
            let span = container.span();
            let (start, end) = (span.start.max(rows.start), span.end.min(rows.end));
            bits.push_run(false, (start - rows.start) as usize - bits.len());
            container.expand((start - span.start) as usize..(end - span.start) as usize, &mut bits);
        }
        bits.push_run(false, (rows.end - rows.start) as usize - bits.len());
        bits
    }

    fn overlapping(&self, rows: &Range<u64>) -> &[Container] {
        let first = self.containers.partition_point(|container| container.span().end <= rows.start);
        let rest = &self.containers[first..];
        &rest[..rest.partition_point(|container| container.span().start < rows.end)]
    }
}

fn check_limits(bytes: u64, rows: u64) -> Result<()> {
    if bytes > MAX_MEBIBYTES << 20 || rows > MAX_ROWS {
        return Err(Error::Unsupported(format!(
            "deletion vectors of more than {MAX_MEBIBYTES} MiB or {MAX_ROWS} rows"
        )));
    }
    Ok(())
}

/// Whether a row is dropped if the vector contains it, or if it does not. The names are those of
/// Delta's `RowIndexFilterType`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FilterType {
    IfContained,
    IfNotContained,
}

/// A deletion vector, and whether a scan drops the rows in it or the rows outside it.
#[derive(Debug, Clone)]
pub struct RowFilter {
    pub drop: FilterType,
    pub rows: DeletionVector,
}

impl RowFilter {
    /// Returns a mask over the range `rows` of the file that keeps the rows that pass the filter.
    pub fn mask(&self, rows: Range<u64>) -> Mask {
        match self.drop {
            FilterType::IfContained => self.rows.members(rows).inverted(),
            FilterType::IfNotContained => self.rows.members(rows),
        }
    }

    /// Fails if the vector holds a row index that a file of `file_rows` rows does not have.
    pub(crate) fn check_within(&self, file_rows: u64) -> Result<()> {
        match self.rows.containers.last().map(Container::last) {
            Some(last) if last >= file_rows => Err(Error::corrupt(format!(
                "its deletion vector names row {last}, but it has only {file_rows} rows"
            ))),
            _ => Ok(()),
        }
    }
}
