//! Builds structs, arrays and maps, either from their parts or by recomputing the parts of existing ones.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, UInt32Array, new_empty_array,
};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::compute::{interleave, take};
use arrow::util::display::array_value_to_string;

use super::Expr;
use crate::batch::keys::comparator;
use crate::batch::{Batch, nested};
use crate::types::DataType;
use crate::{Error, Result};

/// Builds a struct, an array or a map for each row from `parts`. For a map, `parts` alternate between keys
/// and values, and a NULL or duplicate key is an error.
pub fn construct(parts: Vec<ArrayRef>, result: &DataType, rows: usize) -> Result<ArrayRef> {
    let lengths = |length| OffsetBuffer::from_repeated_length(length, rows);
    match result {
        DataType::Struct(fields) => nested::structs(fields, parts, None, rows),
        DataType::Array(element) => {
            nested::lists(&lengths(parts.len()), by_row(parts.iter(), element, rows)?, None)
        }
        DataType::Map(key, value) => {
            let keys = by_row(parts.iter().step_by(2), key, rows)?;
            let values = by_row(parts.iter().skip(1).step_by(2), value, rows)?;
            let offsets = lengths(parts.len() / 2);
            check_keys(&keys, &offsets)?;
            nested::maps(&offsets, keys, values, None)
        }
        _ => Err(Error::Internal(format!("{result} has no parts"))),
    }
}

/// Recomputes the parts of each struct, array or map, as [`Op::Rebuild`](super::Op) describes.
pub fn rebuild(values: &ArrayRef, parts: &[Expr], result: &DataType) -> Result<ArrayRef> {
    let compute = |columns: Vec<ArrayRef>| {
        let batch = Batch { rows: columns[0].len(), columns };
        parts.iter().map(|part| part.evaluate(&batch)).collect::<Result<Vec<_>>>()
    };
    if let DataType::Struct(fields) = result {
        return nested::structs(
            fields,
            compute(vec![values.clone()])?,
            values.nulls(),
            values.len(),
        );
    }
    // Drop the child elements that belong to no row, so that they cannot raise an error.
    let values = take(values, &UInt32Array::from_iter_values(0..values.len() as u32), None)?;
    if let Some(lists) = values.as_list_opt::<i32>() {
        let elements = compute(vec![lists.values().clone()])?.remove(0);
        return nested::lists(lists.offsets(), elements, lists.nulls());
    }
    let maps = values.as_map();
    let entries = compute(vec![maps.keys().clone(), maps.values().clone()])?;
    nested::maps(maps.offsets(), entries[0].clone(), entries[1].clone(), maps.nulls())
}

/// Returns the number of elements of each array or entries of each map, or NULL for a NULL.
pub fn size(values: &ArrayRef) -> ArrayRef {
    let lengths = parts(values).0.lengths().map(|length| length as i32).collect();
    Arc::new(Int32Array::new(lengths, values.nulls().cloned()))
}

/// Returns, for each struct, array or map of booleans, whether it is NULL or all its parts are TRUE.
pub fn all_parts(values: &ArrayRef) -> ArrayRef {
    let (offsets, parts) = parts(values);
    let holds = |row: usize| {
        let mut indexes = offsets[row] as usize..offsets[row + 1] as usize;
        values.is_null(row)
            || indexes.all(|index| parts.iter().all(|part| part.as_boolean().value(index)))
    };
    Arc::new(BooleanArray::from(BooleanBuffer::collect_bool(values.len(), holds)))
}

/// Returns the offsets of each row's parts, and the child arrays that those offsets index.
fn parts(values: &ArrayRef) -> (OffsetBuffer<i32>, &[ArrayRef]) {
    match (values.as_list_opt::<i32>(), values.as_map_opt()) {
        (Some(lists), _) => (lists.offsets().clone(), std::slice::from_ref(lists.values())),
        (_, Some(maps)) => (maps.offsets().clone(), maps.entries().columns()),
        _ => (OffsetBuffer::from_repeated_length(1, values.len()), values.as_struct().columns()),
    }
}

fn by_row<'a>(
    parts: impl Iterator<Item = &'a ArrayRef>,
    data_type: &DataType,
    rows: usize,
) -> Result<ArrayRef> {
    let parts: Vec<&dyn Array> = parts.map(AsRef::as_ref).collect();
    if parts.is_empty() {
        return Ok(new_empty_array(&data_type.to_arrow()));
    }
    let indexes = (0..rows).flat_map(|row| (0..parts.len()).map(move |part| (part, row)));
    Ok(interleave(&parts, &indexes.collect::<Vec<_>>())?)
}

fn check_keys(keys: &ArrayRef, offsets: &OffsetBuffer<i32>) -> Result<()> {
    if keys.logical_null_count() > 0 {
        return Err(Error::spark("NULL_MAP_KEY", "a map's key cannot be NULL"));
    }
    if keys.is_empty() {
        return Ok(());
    }
    let order = comparator(keys, keys)?;
    for ends in offsets.windows(2) {
        let mut entries: Vec<_> = (ends[0] as usize..ends[1] as usize).collect();
        entries.sort_unstable_by(|&a, &b| order(a, b));
        if let Some(pair) = entries.windows(2).find(|pair| order(pair[0], pair[1]).is_eq()) {
            let key = match keys.as_binary_view_opt() {
                Some(texts) => String::from_utf8_lossy(texts.value(pair[0])).into(),
                None => array_value_to_string(keys, pair[0]).unwrap_or_default(),
            };
            return Err(
                Error::spark("DUPLICATED_MAP_KEY", "a map is given one key twice").with("key", key)
            );
        }
    }
    Ok(())
}
