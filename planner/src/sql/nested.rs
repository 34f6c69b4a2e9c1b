//! Changes the parts of structs, arrays and maps, and keeps their shape.

use weir_engine::expr::{Expr, Op};
use weir_engine::types::{DataType, Field};

use crate::Result;

/// Returns the input expressions from which [`Op::Rebuild`] computes new parts: a struct's fields, an array's element,
/// or a map's key and value. Empty for a non-nested type.
pub fn parts_of(data_type: &DataType) -> Vec<Expr> {
    let column = |number, name, data_type: &DataType| Expr::column(number, name, data_type.clone());
    match data_type {
        DataType::Struct(fields) => {
            fields.iter().map(|field| field_of(column(0, "struct", data_type), field)).collect()
        }
        DataType::Array(element) => vec![column(0, "element", element)],
        DataType::Map(key, value) => vec![column(0, "key", key), column(1, "value", value)],
        _ => Vec::new(),
    }
}

/// Builds an access to `field` of the struct `parent`, without checking that the struct has it.
pub fn field_of(parent: Expr, field: &Field) -> Expr {
    Expr::new(Op::Field(field.name.clone()), vec![parent], field.data_type.clone())
}

/// The types of the parts, in the order of [`parts_of`].
pub fn part_types(data_type: &DataType) -> Vec<DataType> {
    parts_of(data_type).into_iter().map(|part| part.data_type).collect()
}

/// Whether both types are arrays, both are maps, or both are structs with the same number of fields.
pub fn same_shape(a: &DataType, b: &DataType) -> bool {
    match (a, b) {
        (DataType::Struct(a), DataType::Struct(b)) => a.len() == b.len(),
        (DataType::Array(_), DataType::Array(_)) | (DataType::Map(..), DataType::Map(..)) => true,
        _ => false,
    }
}

/// Returns `data_type` with the types of its parts replaced by `parts`. A struct keeps its field names.
pub fn with_parts(data_type: &DataType, parts: Vec<DataType>) -> DataType {
    match (data_type, parts.as_slice()) {
        (DataType::Struct(fields), _) => {
            let field = |(field, data_type): (&Field, _)| Field { data_type, ..field.clone() };
            DataType::Struct(fields.iter().zip(parts).map(field).collect())
        }
        (DataType::Array(_), [element]) => DataType::Array(element.clone().into()),
        (DataType::Map(..), [key, value]) => {
            DataType::Map(key.clone().into(), value.clone().into())
        }
        _ => data_type.clone(),
    }
}

/// Rebuilds the nested `value` as the type `to`. `convert` casts each of `parts` to the matching part of `to`.
pub fn rebuild(
    value: Expr,
    parts: Vec<Expr>,
    to: &DataType,
    mut convert: impl FnMut(Expr, &DataType) -> Result<Expr>,
) -> Result<Expr> {
    let parts = parts.into_iter().zip(part_types(to)).map(|(part, to)| convert(part, &to));
    Ok(Expr::new(Op::Rebuild(parts.collect::<Result<_>>()?), vec![value], to.clone()))
}
