//! Combines splits that want different rows of one file, so that its pages are decoded once.
//!
//! A read of changes has such a split for each commit that deleted rows of the file. Scattered rows touch every page,
//! so reading the splits one by one would cost a full scan of the file for each commit.

use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use roaring::RoaringTreemap;

use super::{Split, Splits};
use crate::Result;
use crate::batch::join;
use crate::dv::{DeletionVector, FilterType, RowFilter};
use crate::mask::Mask;

/// The most rows of a combined split, each of which takes 16 bytes. One more pass over the file costs little beside
/// returning this many.
const MAX_ROWS: u64 = if cfg!(test) { 300 } else { 1 << 20 };

/// What a combined split keeps of the splits that it stands for.
#[derive(Debug, Clone)]
pub struct Combined {
    pub(super) splits: u64,
    pub(super) constants: Vec<ValueByRow>,
}

/// One of the constants of a combined split, whose value depends on the split that a row came from.
#[derive(Debug, Clone)]
pub struct ValueByRow {
    /// A value for each of the splits.
    values: ArrayRef,
    /// Each row's position in the file, ascending, and the index of its split.
    rows: Arc<[(u64, u32)]>,
}

impl ValueByRow {
    /// Returns the values of the `rows` that `mask` keeps, in the row group that starts at the position `first`.
    pub(super) fn read(&self, first: u64, mask: &Mask, rows: Range<usize>) -> Result<ArrayRef> {
        let index_of = |row: usize| self.rows.partition_point(|own| own.0 < first + row as u64);
        let listed = self.rows[index_of(rows.start)..index_of(rows.end)].iter();
        let is_kept = |row: usize| mask.keeps_any(row..row + 1);
        let kept = listed.filter(|(position, _)| is_kept((position - first) as usize));
        Ok(take(&self.values, &UInt32Array::from_iter_values(kept.map(|own| own.1)), None)?)
    }
}

/// Combines neighbouring `splits` that list different rows of the same part of a file. It looks one split ahead. The
/// splits must all pass the plan's split filter.
pub fn combining(splits: Splits) -> Splits {
    let mut splits = splits.peekable();
    Box::new(std::iter::from_fn(move || {
        Some(splits.next()?.and_then(|first| with_siblings(first, &mut splits)))
    }))
}

/// Returns `first`, combined with as many of the `later` splits as can be.
fn with_siblings(first: Split, later: &mut Peekable<Splits>) -> Result<Split> {
    let is_sibling = |own: &&Split| (&own.location, &own.bytes) == (&first.location, &first.bytes);
    let has_sibling = later.peek().into_iter().flatten().any(|own| is_sibling(&own));
    let Some(mut all) = has_sibling.then(|| listed_rows(&first)).flatten() else {
        return Ok(first);
    };
    let mut rows = Vec::from_iter(all.iter().map(|position| (position, 0)));
    let mut constants = vec![first.constants.clone()];
    while let Some(own) = later.peek().into_iter().flatten().find(is_sibling).and_then(listed_rows)
        && all.len() + own.len() <= MAX_ROWS
        && all.is_disjoint(&own)
        && let Some(Ok(sibling)) = later.next()
    {
        rows.extend(own.iter().map(|position| (position, constants.len() as u32)));
        constants.push(sibling.constants);
        all |= own;
    }
    rows.sort();
    let rows = Arc::<[_]>::from(rows);
    let by_row = |number: usize| {
        let values = join(&Vec::from_iter(constants.iter().map(|own| own[number].clone())))?;
        Ok(ValueByRow { values, rows: rows.clone() })
    };
    let listed =
        RowFilter { drop: FilterType::IfNotContained, rows: DeletionVector::from_set(&all)? };
    let combined = Combined {
        splits: constants.len() as u64,
        constants: (0..first.constants.len()).map(by_row).collect::<Result<_>>()?,
    };
    Ok(Split { row_filters: vec![listed], combined: Some(combined), ..first })
}

/// Returns the positions of the split's rows, if a filter lists them and they are not too many.
fn listed_rows(split: &Split) -> Option<RoaringTreemap> {
    let of = |drop| split.row_filters.iter().filter(move |own| own.drop == drop);
    let listed =
        of(FilterType::IfNotContained).map(|own| own.rows.to_set()).reduce(|a, b| a & b)?;
    let rows = of(FilterType::IfContained).fold(listed, |rows, own| rows - own.rows.to_set());
    (rows.len() <= MAX_ROWS).then_some(rows)
}
