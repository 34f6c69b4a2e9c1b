//! The Parquet schema of new files. Every field is optional, as in the files that Spark writes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Schema};
use parquet::arrow::{ArrowSchemaConverter, PARQUET_FIELD_ID_META_KEY};
use parquet::schema::types::{Type, TypePtr};

use crate::types::{DataType, Field, Strings, element_field, entries_field, entry_fields};
use crate::{Error, Result};

/// Returns the root of a Parquet schema that has these columns, named as in Spark's files.
pub fn root(columns: Vec<TypePtr>) -> Result<TypePtr> {
    Ok(Arc::new(Type::group_type_builder("spark_schema").with_fields(columns).build()?))
}

/// Returns the Parquet type of each field, with its physical name and field id. Fails if a field contains VOID, an
/// empty struct or an unsupported type.
pub fn columns<'a>(fields: impl Iterator<Item = &'a Field>) -> Result<Vec<TypePtr>> {
    let schema = Schema::new(fields.map(declared).collect::<Result<Vec<_>>>()?);
    // Coercing gives the parts of lists and maps the names that the format asks for.
    let converted = ArrowSchemaConverter::new().with_coerce_types(true).convert(&schema)?;
    Ok(converted.root_schema().get_fields().into())
}

fn declared(field: &Field) -> Result<ArrowField> {
    let data_type = declared_type(&field.data_type, field, &mut field.part_ids.iter().copied())?;
    Ok(with_id(&ArrowField::new(&field.physical_name, data_type, true), field.id))
}

fn with_id(field: &ArrowField, id: Option<i32>) -> ArrowField {
    let id = id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
    field.clone().with_metadata(HashMap::from_iter(id))
}

fn declared_type(
    data_type: &DataType,
    owner: &Field,
    part_ids: &mut dyn Iterator<Item = i32>,
) -> Result<ArrowType> {
    let mut part =
        |part: &DataType| Ok::<_, Error>((part_ids.next(), declared_type(part, owner, part_ids)?));
    Ok(match data_type {
        DataType::Struct(fields) if !fields.is_empty() => {
            ArrowType::Struct(fields.iter().map(declared).collect::<Result<_>>()?)
        }
        DataType::Array(element) => {
            let (id, element) = part(element)?;
            ArrowType::List(with_id(&element_field(element), id).into())
        }
        DataType::Map(key, value) => {
            let ((key_id, key), (value_id, value)) = (part(key)?, part(value)?);
            let entry = entry_fields(key, value);
            let entry = entry.iter().zip([key_id, value_id]).map(|(part, id)| with_id(part, id));
            ArrowType::Map(entries_field(entry.collect()), false)
        }
        DataType::Void | DataType::Struct(_) | DataType::Unsupported(_) => {
            return Err(Error::Unsupported(format!(
                "writing {data_type}, which `{}` holds",
                owner.name
            )));
        }
        DataType::String => ArrowType::Utf8View,
        other => other.to_arrow_with(Strings::Stored),
    })
}
