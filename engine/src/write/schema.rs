//! The Parquet schema of new files. Every field is optional, as in the files that Spark writes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Schema};
use parquet::arrow::{ArrowSchemaConverter, PARQUET_FIELD_ID_META_KEY};
use parquet::schema::types::{Type, TypePtr};

use crate::types::{DataType, Field, Strings, element_field, entries_field, entry_fields};
use crate::{Error, Result};

/// The schema of a file that has these columns.
pub fn root(columns: Vec<TypePtr>) -> Result<TypePtr> {
    Ok(Arc::new(Type::group_type_builder("spark_schema").with_fields(columns).build()?))
}

pub fn columns<'a>(fields: impl Iterator<Item = &'a Field>) -> Result<Vec<TypePtr>> {
    let schema = Schema::new(fields.map(declared).collect::<Result<Vec<_>>>()?);
    // Coercing gives the parts of lists and maps the names that the format asks for.
    let converted = ArrowSchemaConverter::new().with_coerce_types(true).convert(&schema)?;
    Ok(converted.root_schema().get_fields().into())
}

fn declared(field: &Field) -> Result<ArrowField> {
    let id = field.id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
    let data_type = declared_type(&field.data_type, field)?;
    Ok(ArrowField::new(&field.physical_name, data_type, true).with_metadata(HashMap::from_iter(id)))
}

fn declared_type(data_type: &DataType, owner: &Field) -> Result<ArrowType> {
    Ok(match data_type {
        DataType::Struct(fields) if !fields.is_empty() => {
            ArrowType::Struct(fields.iter().map(declared).collect::<Result<_>>()?)
        }
        DataType::Array(element) => ArrowType::List(element_field(declared_type(element, owner)?)),
        DataType::Map(key, value) => {
            let entry = entry_fields(declared_type(key, owner)?, declared_type(value, owner)?);
            ArrowType::Map(entries_field(entry), false)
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
