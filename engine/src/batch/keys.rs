//! Sort keys: encodes rows as bytes that compare in Spark's order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DynComparator, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::{Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};

use super::map_leaves;
use crate::Result;

/// Encodes each row of `columns` as a sort key, ascending with NULL first. A key depends only on
/// the values and their types, so keys from different calls can be compared.
pub fn encode(columns: &[ArrayRef]) -> Result<Rows> {
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    let columns = columns.iter().map(canonical).collect::<Result<Vec<_>>>()?;
    Ok(RowConverter::new(fields.collect())?.convert_columns(&columns)?)
}

/// Returns the first 16 bytes of an encoded key, padded with zeros. If two prefixes differ, they
/// are in the same order as the whole keys.
pub fn prefix(row: &[u8]) -> u128 {
    // Two overlapping fixed-size reads are cheaper than one variable-length copy.
    match (row.first_chunk(), row.first_chunk(), row.last_chunk()) {
        (Some(all), ..) => u128::from_be_bytes(*all),
        (None, Some(first), Some(last)) => {
            let [first, last] = [first, last].map(|bytes| u128::from(u64::from_be_bytes(*bytes)));
            first << 64 | last << (8 * (16 - row.len()))
        }
        _ => row.iter().zip(1..).fold(0, |all, (&byte, n)| all | u128::from(byte) << (128 - 8 * n)),
    }
}

/// Returns a function that compares a row of `left` with a row of `right` in Spark's order, with NULL first.
pub fn comparator(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    Ok(make_comparator(&canonical(left)?, &canonical(right)?, SortOptions::default())?)
}

/// Counts the leading `rows` that satisfy `passes`, by binary search. All rows that pass must come
/// before all rows that fail.
pub fn leading(rows: Range<usize>, passes: impl Fn(usize) -> bool) -> usize {
    let Range { start: mut low, end: mut high } = rows;
    while low < high {
        let middle = low.midpoint(high);
        if passes(middle) { low = middle + 1 } else { high = middle }
    }
    low - rows.start
}

/// Replaces every NaN with one canonical NaN, and -0.0 with 0.0, at any depth. Arrow's total order
/// of floats then matches Spark's.
pub fn canonical(array: &ArrayRef) -> Result<ArrayRef> {
    map_leaves(array, &|leaf| {
        if let Some(values) = leaf.as_primitive_opt::<Float64Type>() {
            Arc::new(values.unary::<_, Float64Type>(|value| {
                if value.is_nan() { f64::NAN } else { value + 0.0 }
            }))
        } else if let Some(values) = leaf.as_primitive_opt::<Float32Type>() {
            Arc::new(values.unary::<_, Float32Type>(|value| {
                if value.is_nan() { f32::NAN } else { value + 0.0 }
            }))
        } else {
            leaf.clone()
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_the_first_sixteen_bytes_padded_with_zeros() {
        for length in 0..20 {
            let row = Vec::from_iter((1..=length).map(|byte| 0xE0 + byte));
            assert_eq!(prefix(&row).to_be_bytes(), [&row[..], &[0; 16]].concat()[..16]);
        }
    }
}
