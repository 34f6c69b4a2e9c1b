//! Finds the parts of variants that a file stores shredded.
//!
//! Beside `metadata` and `value`, such a variant has a `typed_value` of the writer's choosing, so its
//! layout comes from each file and not from the table. An object or an array in `typed_value` has
//! the same pair of `value` and `typed_value` for each field or element.

use arrow::datatypes::{DataType as ArrowType, TimeUnit};
use parquet::basic::{LogicalType, TimeUnit as StoredUnit, Type as Physical};
use parquet::schema::types::ColumnDescriptor;

use super::reading::{Kind, Leaf, Reading};
use super::{Calendar, Conversion};
use crate::file::layout::{Node, Shape};
use crate::types::DataType;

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

/// The Arrow type of a leaf whose type a variant can have but a table's column cannot.
pub(super) fn variant_only_type(column: &ColumnDescriptor) -> Option<ArrowType> {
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
