//! Narrows a row group's mask without decoding any of it.

use std::sync::Arc;

use arrow::array::Int64Array;

use super::ScanColumn;
use super::split::{OpenSplit, Origin};
use crate::Result;
use crate::decode::{Leaf, Lookup};
use crate::exec::Counter;
use crate::expr::{Bounds, Expr};
use crate::file::PageIndex;
use crate::mask::Mask;

/// Returns the rows of a row group that pass the deletion vector and that statistics do not rule
/// out. The cheapest test comes first, and the page index is read only if rows remain.
pub fn candidates(split: &OpenSplit, group: usize, index: &mut PageIndex) -> Result<Mask> {
    let (file, filter) = (&split.file, split.plan.row_filter.as_ref());
    let positions = file.group_rows(group);
    let rows = (positions.end - positions.start) as usize;
    let may_match = |filter: &Expr| filter.may_match(1, &of_chunks(split, group)).as_slice().any();
    if rows == 0 || filter.is_some_and(|filter| !may_match(filter)) {
        return Ok(Mask::None { rows });
    }
    let marking = split.plan.columns.contains(&ScanColumn::Dropped);
    let live = if marking { Mask::All { rows } } else { split.live_rows(group) };
    split.context.metrics.add(Counter::RowsDeleted, (rows - live.kept()) as u64);
    let Some(filter) = filter.filter(|_| live.kept() > 0) else { return Ok(live) };

    let leaves = split.leaves(filter.columns());
    index.load_spans(file, group, &leaves)?;
    index.load_bounds(file, group, &leaves)?;
    let of_pages = filter.may_match(rows, &|column, path| {
        let bounds = bounds(split, group, (column, path), |leaf| {
            leaf.page_bounds(file, index).or_else(|| leaf.chunk_bounds(file, group))
        })?;
        Some(if bounds.len() == 1 { bounds.over_rows(vec![rows]) } else { bounds })
    });
    Ok(live.intersect(Mask::from_bits(of_pages)))
}

/// Divides the filter into an early part, which narrows the mask, and a late part, which is tested
/// on the output batches. Statistics say that every row meets the late part, so decoding its
/// columns early would gain nothing. A filter that can fail is all early.
pub fn divide_filter(split: &OpenSplit, group: usize) -> [Option<Expr>; 2] {
    let Some(filter) = split.plan.row_filter.as_ref().filter(|own| !own.can_fail()) else {
        return [split.plan.row_filter.clone(), None];
    };
    let (late, early): (Vec<_>, Vec<_>) = filter.conjuncts().iter().cloned().partition(|own| {
        own.columns().is_subset(&split.plan.outputs)
            && own.must_match(1, &of_chunks(split, group)).as_slice().any()
    });
    [early, late].map(|part| (!part.is_empty()).then(|| Expr::all_of(part)))
}

fn of_chunks(split: &OpenSplit, group: usize) -> impl Fn(usize, &[&str]) -> Option<Bounds> {
    move |column, path| {
        bounds(split, group, (column, path), |leaf| leaf.chunk_bounds(&split.file, group))
    }
}

fn bounds(
    split: &OpenSplit,
    group: usize,
    (column, path): (usize, &[&str]),
    of_leaf: impl Fn(&Leaf) -> Option<Bounds>,
) -> Option<Bounds> {
    let all_null = || Some(Bounds::from_counts(None, [(Some(1), Some(1))]));
    match &split.columns[column] {
        Origin::Stored(reading) => match reading.lookup(path) {
            Lookup::Leaf(leaf) => of_leaf(leaf),
            Lookup::Missing => all_null(),
            Lookup::Nested => None,
        },
        Origin::Constant(value) if value.logical_null_count() > 0 => all_null(),
        Origin::Constant(value) => path.is_empty().then(|| Bounds::exactly(value)),
        Origin::BySplit(_) | Origin::Dropped => None,
        Origin::RowIndex => {
            let rows = split.file.group_rows(group);
            let [min, max] = [rows.start, rows.end - 1]
                .map(|row| Arc::new(Int64Array::from(vec![row as i64])) as _);
            Some(Bounds::from_counts(Some((min, max)), [(Some(0), None)]))
        }
    }
}
