//! Extracts fields from structs, elements from arrays and values from maps.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{is_null, nullif, take};
use arrow::datatypes::Int32Type;

use crate::batch::keys::comparator;
use crate::batch::nested;
use crate::{Error, Result};

/// Returns the field `name` of each struct. For arrays of structs, it returns arrays of that field.
pub fn field(parent: &ArrayRef, name: &str) -> Result<ArrayRef> {
    if let Some(lists) = parent.as_list_opt::<i32>() {
        return nested::lists(lists.offsets(), field(lists.values(), name)?, lists.nulls());
    }
    let child = parent.as_struct().column_by_name(name);
    let child = child.ok_or_else(|| Error::Internal(format!("field `{name}` was not read")))?;
    // A field of a NULL struct is NULL, whatever its buffer holds.
    Ok(if parent.null_count() == 0 { child.clone() } else { nullif(child, &is_null(parent)?)? })
}

/// Returns each map's value for a key, or each array's element at a zero-based index. A missing key yields
/// NULL, but an index out of range is an error.
pub fn element(collection: &ArrayRef, keys: &ArrayRef) -> Result<ArrayRef> {
    let rows =
        (0..keys.len()).map(|row| (collection.is_valid(row) && keys.is_valid(row)).then_some(row));
    if let Some(maps) = collection.as_map_opt() {
        let (order, offsets) = (comparator(maps.keys(), keys)?, maps.value_offsets());
        let find = |row: usize| {
            (offsets[row] as u32..offsets[row + 1] as u32)
                .find(|&entry| order(entry as usize, row).is_eq())
        };
        return Ok(take(
            maps.values(),
            &rows.map(|row| find(row?)).collect::<UInt32Array>(),
            None,
        )?);
    }
    let (lists, positions) = (collection.as_list::<i32>(), keys.as_primitive::<Int32Type>());
    let find = |row: usize| match (positions.value(row), lists.value_length(row)) {
        (position, length) if (0..length).contains(&position) => {
            Ok((lists.value_offsets()[row] + position) as u32)
        }
        (position, length) => Err(Error::spark(
            "INVALID_ARRAY_INDEX",
            format!("the index {position} is outside an array of {length} elements"),
        )
        .with("indexValue", position)
        .with("arraySize", length)),
    };
    let indexes = rows.map(|row| row.map(find).transpose()).collect::<Result<UInt32Array>>()?;
    Ok(take(lists.values(), &indexes, None)?)
}
