//! Rebuilds variants that a file stores shredded.
//!
//! Beside `metadata` and `value`, such a variant has a `typed_value` of the writer's choosing, so its
//! layout comes from each file and not from the table. An object or an array in `typed_value` has
//! the same pair of `value` and `typed_value` for each field or element.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, TimeUnit};
use parquet::basic::{LogicalType, TimeUnit as StoredUnit, Type as Physical};
use parquet::schema::types::ColumnDescriptor;
use parquet_variant_compute::{VariantArray, unshred_variant};

use super::reading::{Kind, Leaf, Reading};
use super::{Calendar, Conversion};
use crate::batch::nested;
use crate::file::layout::{Node, Shape};
use crate::types::{DataType, variant_fields};
use crate::{Error, Result, catch_panic};

/// The name of the field that holds the shredded part of a variant.
pub const TYPED_VALUE: &str = "typed_value";

/// Returns a reading of everything under `node`, in the types that the file stores. Fields are not
/// looked up by name, because an object may have keys that differ only in case.
///
/// Returns `None` if a part has a type that a variant cannot hold.
pub fn parts(node: &Node, calendar: &Calendar) -> Option<Reading> {
    let kind = match &node.shape {
        Shape::Leaf(index, column) => {
            let target = match node.inferred_type() {
                _ if node.name != TYPED_VALUE => DataType::Binary,
                _ if variant_only_type(column).is_some() => DataType::Void,
                inferred => inferred,
            };
            let conversion = match target {
                DataType::Void => Conversion::discarding(),
                _ => Conversion::new(column, &target, calendar)?,
            };
            Kind::Leaf(Leaf { index: *index, column: column.clone(), conversion })
        }
        Shape::Struct(nodes) | Shape::Variant(nodes) => Kind::Struct {
            fields: nodes.iter().map(Node::inferred_field).collect(),
            indexes: (0..nodes.len()).map(Some).collect(),
            stored: nodes.iter().map(|node| parts(node, calendar)).collect::<Option<_>>()?,
        },
        Shape::List(element) => Kind::List(Box::new(parts(element, calendar)?)),
        Shape::Map(..) | Shape::Unsupported(_) => return None,
    };
    Some(Reading { optional: node.optional, kind })
}

/// Makes a column of variants from the stock reader's array for `parts`. `nulls` marks the rows
/// that have no variant. `path` names the column in errors.
pub fn rebuild(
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

/// The Arrow type of a leaf whose type a variant can have but a table's column cannot.
fn variant_only_type(column: &ColumnDescriptor) -> Option<ArrowType> {
    match (column.physical_type(), column.logical_type_ref()?) {
        (Physical::FIXED_LEN_BYTE_ARRAY, LogicalType::Uuid) if column.type_length() == 16 => {
            Some(ArrowType::FixedSizeBinary(16))
        }
        (Physical::INT64, LogicalType::Time(time)) if time.unit == StoredUnit::MICROS => {
            Some(ArrowType::Time64(TimeUnit::Microsecond))
        }
        (Physical::INT64, LogicalType::Timestamp(time)) if time.unit == StoredUnit::NANOS => {
            let zone = time.is_adjusted_to_u_t_c.then(|| "+00:00".into());
            Some(ArrowType::Timestamp(TimeUnit::Nanosecond, zone))
        }
        _ => None,
    }
}

fn invalid(path: &str, cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("column `{path}` holds a shredded variant that is not valid: {cause}"))
}
