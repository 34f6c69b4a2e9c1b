//! Reads splits that want different rows of one file in one pass, so that its pages are decoded once.
//!
//! A read of changes has such a split for each commit that touched the file. Scattered rows lie in every page, so
//! reading the splits one by one would cost a full scan of the file for each commit.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt8Array};
use arrow::compute::take;

use super::{Split, Splits};
use crate::Result;
use crate::dv::FilterType;
use crate::mask::Mask;

/// A split's siblings are numbered in a byte, and their deletion vectors are in memory together.
const MAX_SIBLINGS: usize = u8::MAX as usize;
const MAX_VECTOR_BYTES: usize = 16 << 20;
/// A shared pass takes a byte for each row of its row group. A larger group is read once for each split.
const MAX_SHARED_ROWS: usize = if cfg!(test) { 2000 } else { 16 << 20 };

/// The rows of one row group that a pass reads for some of a split and its siblings. No row is in two of them.
pub struct SharedRows {
    pub mask: Mask,
    /// The splits that the pass serves, as indexes into [`Split::with_siblings`].
    pub splits: Range<usize>,
    /// For each row of the row group, the index of its split. Empty if there is only one split.
    owners: Vec<u8>,
}

impl SharedRows {
    /// Joins the rows at `positions` of as many splits as it can, from the one at index `first` on.
    pub fn new(split: &Split, first: usize, positions: Range<u64>) -> Arc<Self> {
        let rows = (positions.end - positions.start) as usize;
        let mut shared =
            Self { mask: Mask::None { rows }, splits: first..first, owners: Vec::new() };
        for own in split.with_siblings().skip(first) {
            let (mask, index) = (own.live_rows(positions.clone()), shared.splits.end);
            if index > first {
                if rows > MAX_SHARED_ROWS || shared.mask.overlaps(&mask) {
                    break;
                }
                shared.owners.resize(rows, first as u8);
                if mask.kept() > 0 {
                    mask.for_each_kept(0..rows, |row| shared.owners[row] = index as u8);
                }
            }
            shared.mask = shared.mask.union(mask);
            shared.splits.end += 1;
        }
        shared.into()
    }

    /// Returns a constant's value for each of the `rows` that `mask` keeps. `values` has its value in each split.
    pub fn values_of(
        &self,
        values: &ArrayRef,
        mask: &Mask,
        rows: Range<usize>,
    ) -> Result<ArrayRef> {
        let (mut owners, only) = (Vec::new(), self.splits.start as u8);
        mask.for_each_kept(rows, |row| owners.push(self.owners.get(row).copied().unwrap_or(only)));
        Ok(take(values, &UInt8Array::from(owners), None)?)
    }
}

/// Makes siblings of neighbouring `splits` that list rows of the same part of a file. It looks one split ahead. The
/// splits must all pass the plan's split filter.
pub fn combining(splits: Splits) -> Splits {
    let lists_rows =
        |own: &Split| own.row_filters.iter().any(|own| own.drop == FilterType::IfNotContained);
    let vector_bytes =
        |own: &Split| own.row_filters.iter().map(|own| own.rows.bytes()).sum::<usize>();
    let mut splits = splits.peekable();
    Box::new(std::iter::from_fn(move || {
        Some(splits.next()?.map(|mut first| {
            let mut bytes = vector_bytes(&first);
            while lists_rows(&first)
                && first.siblings.len() < MAX_SIBLINGS
                && bytes < MAX_VECTOR_BYTES
                && let Some(Ok(sibling)) = splits.next_if(|next| {
                    next.as_ref().is_ok_and(|own| {
                        lists_rows(own)
                            && own.location == first.location
                            && own.bytes == first.bytes
                    })
                })
            {
                bytes += vector_bytes(&sibling);
                first.siblings.push(sibling);
            }
            first
        }))
    }))
}
