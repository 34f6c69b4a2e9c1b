//! Builds a table's columns from the stock reader's arrays, and rebuilds the variants that are stored shredded.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use parquet_variant_compute::{VariantArray, unshred_variant};

use super::reading::{Kind, Reading};
use super::shredded::variant_only_type;
use crate::batch::nested;
use crate::types::{DataType, Field, variant_fields};
use crate::{Error, Result, catch_panic};

impl Reading {
    /// Builds the table's column from the stock reader's array, in which a map is a list of key-value pairs.
    pub(super) fn assemble(&self, stored: &ArrayRef) -> Result<ArrayRef> {
        self.assemble_under(stored, None)
    }

    /// `outer` marks the rows in which an enclosing struct is NULL. A required group has no NULLs
    /// of its own, and holds filler in those rows.
    fn assemble_under(&self, stored: &ArrayRef, outer: Option<&NullBuffer>) -> Result<ArrayRef> {
        let absent = stored.nulls().or(outer);
        match &self.kind {
            Kind::Shredded { parts, path } => rebuild(parts, stored, absent, path),
            Kind::Leaf(leaf) => leaf.conversion.apply(stored.clone()),
            Kind::Struct { fields, indexes, stored: readings } => {
                let children = readings.iter().zip(stored.as_struct().columns());
                let children =
                    children.map(|(reading, child)| reading.assemble_under(child, absent));
                assemble_structs(
                    fields,
                    indexes,
                    &children.collect::<Result<Vec<_>>>()?,
                    stored.nulls(),
                    stored.len(),
                )
            }
            Kind::List(element) => {
                let lists = stored.as_list::<i32>();
                nested::lists(lists.offsets(), element.assemble(lists.values())?, lists.nulls())
            }
            Kind::Map(entry) => {
                let lists = stored.as_list::<i32>();
                let [keys, values] = [0, 1]
                    .map(|part| entry[part].assemble(lists.values().as_struct().column(part)));
                assemble_maps(lists.offsets(), [keys?, values?], lists.nulls())
            }
        }
    }
}

/// Makes a column of variants from the stock reader's array for `parts`. `nulls` marks the rows
/// that have no variant. `path` names the column in errors.
fn rebuild(
    parts: &Reading,
    stored: &ArrayRef,
    nulls: Option<&NullBuffer>,
    path: &str,
) -> Result<ArrayRef> {
    let (fields, columns, _) = typed(parts, stored, path)?.as_struct().clone().into_parts();
    let shredded = StructArray::try_new(fields, columns, nulls.cloned())?;
    // `unshred_variant` panics on some corrupt input, such as a key that the metadata lacks.
    let whole = catch_panic(|| unshred_variant(&VariantArray::try_new(&shredded)?))
        .map_err(|panic| invalid(path, panic))?
        .map_err(|error| invalid(path, error))?;
    let columns = vec![whole.value_column().clone(), whole.metadata_column().clone()];
    nested::structs(&variant_fields(), columns, nulls, stored.len())
}

/// Converts each leaf to the Arrow type from which `unshred_variant` infers its variant type.
fn typed(reading: &Reading, stored: &ArrayRef, path: &str) -> Result<ArrayRef> {
    match &reading.kind {
        Kind::Leaf(leaf) => match (leaf.data_type(), variant_only_type(&leaf.column)) {
            (DataType::Void, Some(arrow_type)) => Ok(cast(stored, &arrow_type)?),
            (DataType::String, _) => {
                let bytes = reading.assemble(stored)?.as_binary_view().clone();
                Ok(Arc::new(bytes.to_string_view().map_err(|error| invalid(path, error))?))
            }
            _ => reading.assemble(stored),
        },
        Kind::Struct { fields, stored: readings, .. } => {
            let children = readings.iter().zip(stored.as_struct().columns());
            let children = children.map(|(reading, child)| typed(reading, child, path));
            nested::structs(fields, children.collect::<Result<_>>()?, stored.nulls(), stored.len())
        }
        Kind::List(element) => {
            let lists = stored.as_list::<i32>();
            nested::lists(lists.offsets(), typed(element, lists.values(), path)?, lists.nulls())
        }
        Kind::Map(_) | Kind::Shredded { .. } => reading.assemble(stored),
    }
}

fn invalid(path: &str, cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("column `{path}` holds a shredded variant that is not valid: {cause}"))
}

/// Builds a struct array of `fields`. `indexes` has each field's index in `stored`. A field that the
/// file lacks is all NULL.
pub(super) fn assemble_structs(
    fields: &[Field],
    indexes: &[Option<usize>],
    stored: &[ArrayRef],
    nulls: Option<&NullBuffer>,
    rows: usize,
) -> Result<ArrayRef> {
    let children = fields.iter().zip(indexes).map(|(field, index)| match *index {
        Some(index) => stored[index].clone(),
        None => new_null_array(&field.data_type.to_arrow(), rows),
    });
    nested::structs(fields, children.collect(), nulls, rows)
}

/// Builds a map array. Fails with Spark's `NULL_MAP_KEY` if a key is NULL.
pub(super) fn assemble_maps(
    offsets: &OffsetBuffer<i32>,
    [keys, values]: [ArrayRef; 2],
    nulls: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    if keys.logical_null_count() > 0 {
        return Err(Error::spark("NULL_MAP_KEY", "a map has a NULL key"));
    }
    nested::maps(offsets, keys, values, nulls)
}
