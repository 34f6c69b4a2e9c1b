//! Rows as bytes that compare in Spark's order.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, DynComparator, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::{Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};

use super::map_leaves;
use crate::Result;

/// The bytes depend only on the values and their types, so those of different calls compare.
pub fn encode(columns: &[ArrayRef]) -> Result<Rows> {
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    let columns = columns.iter().map(canonical).collect::<Result<Vec<_>>>()?;
    Ok(RowConverter::new(fields.collect())?.convert_columns(&columns)?)
}

/// Sixteen bytes that never order two rows against their whole bytes.
pub fn prefix(row: &[u8]) -> u128 {
    let (mut bytes, length) = ([0; 16], row.len().min(16));
    bytes[..length].copy_from_slice(&row[..length]);
    u128::from_be_bytes(bytes)
}

/// Orders a row of `left` against a row of `right`. NULL comes first.
pub fn comparator(left: &ArrayRef, right: &ArrayRef) -> Result<DynComparator> {
    Ok(make_comparator(&canonical(left)?, &canonical(right)?, SortOptions::default())?)
}

/// With one NaN and one zero, Arrow's total order of floats is Spark's.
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
