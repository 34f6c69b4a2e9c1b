//! Builds nested arrays in the one form that [`DataType::to_arrow`](crate::types::DataType::to_arrow)
//! describes.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::Field as ArrowField;

use crate::Result;
use crate::types::{Field, element_field, entries_field, entry_fields};

/// Builds a struct array of `rows` rows. The field names come from `fields`, and the types from `children`.
pub fn structs(
    fields: &[Field],
    children: Vec<ArrayRef>,
    nulls: Option<&NullBuffer>,
    rows: usize,
) -> Result<ArrayRef> {
    let typed = |(field, child): (&Field, &ArrayRef)| {
        ArrowField::new(&field.name, child.data_type().clone(), true)
    };
    let fields = fields.iter().zip(&children).map(typed).collect();
    Ok(Arc::new(StructArray::try_new_with_length(fields, children, nulls.cloned(), rows)?))
}

/// Builds a list array whose child field is nullable and named `element`.
pub fn lists(
    offsets: &OffsetBuffer<i32>,
    elements: ArrayRef,
    nulls: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let field = element_field(elements.data_type().clone());
    Ok(Arc::new(ListArray::try_new(field, offsets.clone(), elements, nulls.cloned())?))
}

/// Builds an unsorted map array. Fails if a key is NULL.
pub fn maps(
    offsets: &OffsetBuffer<i32>,
    keys: ArrayRef,
    values: ArrayRef,
    nulls: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let fields = entry_fields(keys.data_type().clone(), values.data_type().clone());
    let entries = StructArray::try_new(fields.clone(), vec![keys, values], None)?;
    let field = entries_field(fields);
    Ok(Arc::new(MapArray::try_new(field, offsets.clone(), entries, nulls.cloned(), false)?))
}
