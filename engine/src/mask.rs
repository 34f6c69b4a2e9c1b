//! Masks, which say which rows of a row group a scan still needs.

use std::ops::Range;
use std::sync::Arc;

use crate::bits::{BitSlice, Bits};

/// The rows of a row group that are kept. Position 0 is the row group's first row, and narrowing a
/// mask never renumbers rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mask {
    All { rows: usize },
    None { rows: usize },
    Mixed { bits: Arc<Bits>, kept: usize },
}

impl Mask {
    /// Builds a mask that keeps the rows whose bit is set. Uniform bits become `All` or `None`, and
    /// no bits become `None`.
    pub fn from_bits(bits: Bits) -> Self {
        match (bits.as_slice().count_ones(), bits.len()) {
            (0, rows) => Self::None { rows },
            (kept, rows) if kept == rows => Self::All { rows },
            (kept, _) => Self::Mixed { bits: Arc::new(bits), kept },
        }
    }

    /// The number of rows that the mask covers, whether kept or not.
    pub fn rows(&self) -> usize {
        match self {
            Self::All { rows } | Self::None { rows } => *rows,
            Self::Mixed { bits, .. } => bits.len(),
        }
    }

    /// The number of kept rows. It is cached, so no bits are counted.
    pub fn kept(&self) -> usize {
        match self {
            Self::All { rows } => *rows,
            Self::None { .. } => 0,
            Self::Mixed { kept, .. } => *kept,
        }
    }

    pub fn inverted(self) -> Self {
        match self {
            Self::All { rows } => Self::None { rows },
            Self::None { rows } => Self::All { rows },
            Self::Mixed { bits, kept } => {
                let mut bits = Arc::unwrap_or_clone(bits);
                bits.invert();
                Self::Mixed { kept: bits.len() - kept, bits: Arc::new(bits) }
            }
        }
    }

    /// Returns one bit for each row, which is set if the row is kept.
    pub fn into_bits(self) -> Bits {
        match self {
            Self::Mixed { bits, .. } => Arc::unwrap_or_clone(bits),
            whole => Bits::filled(whole.kept() > 0, whole.rows()),
        }
    }

    /// Keeps the rows that both masks keep. They must cover the same number of rows.
    pub fn intersect(self, other: Self) -> Self {
        match (self, other) {
            (Self::All { .. }, mask) | (mask, Self::All { .. }) => mask,
            (Self::None { rows }, _) | (_, Self::None { rows }) => Self::None { rows },
            (Self::Mixed { bits, .. }, Self::Mixed { bits: other, .. }) => {
                let mut bits = Arc::unwrap_or_clone(bits);
                bits.intersect(&other);
                Self::from_bits(bits)
            }
        }
    }

    /// Keeps the rows that either mask keeps. They must cover the same number of rows.
    pub fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::None { .. }, mask) | (mask, Self::None { .. }) => mask,
            (Self::All { rows }, _) | (_, Self::All { rows }) => Self::All { rows },
            (Self::Mixed { bits, .. }, Self::Mixed { bits: other, .. }) => {
                let mut bits = Arc::unwrap_or_clone(bits);
                bits.unite(&other);
                Self::from_bits(bits)
            }
        }
    }

    /// Whether some row is kept by both masks. They must cover the same number of rows.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Mixed { bits, .. }, Self::Mixed { bits: other, .. }) => bits.overlaps(other),
            _ => self.kept() > 0 && other.kept() > 0,
        }
    }

    /// Whether any of `rows` is kept.
    pub fn keeps_any(&self, rows: Range<usize>) -> bool {
        match self {
            Self::All { .. } => !rows.is_empty(),
            Self::None { .. } => false,
            Self::Mixed { bits, .. } => bits.as_slice().slice(rows).any(),
        }
    }

    /// Returns the bits for `rows` if the mask is `Mixed`, and otherwise `None`. Readers are never
    /// opened on a mask that keeps nothing, so they take `None` to mean that every row is kept.
    pub(crate) fn bits(&self, rows: Range<usize>) -> Option<BitSlice<'_>> {
        match self {
            Self::Mixed { bits, .. } => Some(bits.as_slice().slice(rows)),
            _ => None,
        }
    }

    /// Like [`Self::bits`], but also `None` if all of `rows` are kept. Where deleted rows are rare or contiguous, most
    /// batches then take the kernels' paths without a mask.
    pub(crate) fn bits_unless_all(&self, rows: Range<usize>) -> Option<BitSlice<'_>> {
        self.bits(rows).filter(|bits| !bits.all())
    }

    /// Calls `visit` with each kept row in `rows`, ascending. The mask must not be `Mask::None`.
    pub(crate) fn for_each_kept(&self, rows: Range<usize>, mut visit: impl FnMut(usize)) {
        match self.bits(rows.clone()) {
            Some(bits) => bits.ones().for_each(|row| visit(rows.start + row)),
            None => rows.for_each(visit),
        }
    }

    /// Returns the position just after the first `kept` kept rows from `start`. The mask must have that many left.
    pub(crate) fn advance(&self, start: usize, kept: usize) -> usize {
        start + self.bits(start..self.rows()).map_or(kept, |bits| bits.prefix_with(kept))
    }
}

#[test]
fn masks_combine_as_sets_of_rows_do() {
    let patterns: [fn(usize) -> bool; 6] = [
        |_| true,
        |_| false,
        |row| row % 2 == 0,
        |row| row % 2 == 1,
        |row| row == 199,
        |row| row != 70,
    ];
    let mask = |keeps: &dyn Fn(usize) -> bool| Mask::from_bits((0..200).map(keeps).collect());
    for (a, b) in patterns.iter().flat_map(|a| patterns.iter().map(move |b| (a, b))) {
        assert_eq!(mask(a).union(mask(b)), mask(&|row| a(row) || b(row)));
        assert_eq!(mask(a).intersect(mask(b)), mask(&|row| a(row) && b(row)));
        assert_eq!(mask(a).overlaps(&mask(b)), (0..200).any(|row| a(row) && b(row)));
    }
    for (start, end) in (0..200).flat_map(|start| (start..=200).map(move |end| (start, end))) {
        let has_gap = (start..end).contains(&70);
        assert_eq!(mask(&patterns[5]).bits_unless_all(start..end).is_some(), has_gap);
    }
}
