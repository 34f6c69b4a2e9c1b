//! Converts schemas between Arrow and Delta, keeping NOT NULL constraints and column comments.

use arrow::datatypes::{DataType as Arrow, Field, Fields, Schema as ArrowSchema};
use pyo3::prelude::*;
use weir_engine::batch::{Exporter, imported_type};
use weir_planner::{Column, Schema, Type};

use crate::capsule::{Capsule, export_schema, import_schema};
use crate::error::exception;

const COMMENT: &str = "comment";

/// Returns Delta's schema JSON for an object that has `__arrow_c_schema__`.
#[pyfunction]
pub fn delta_schema(schema: &Bound<'_, PyAny>) -> PyResult<String> {
    Ok(declared(import_schema(schema)?.fields()).to_json().to_string())
}

/// Converts Delta's schema JSON to an Arrow schema capsule.
#[pyfunction]
pub fn arrow_schema<'py>(py: Python<'py>, json: &str) -> PyResult<Capsule<'py>> {
    let schema = Schema::parse(json).map_err(exception)?;
    let exporter = Exporter::new(schema.fields().into()).with_offsets();
    let fields = exporter.schema().fields().iter().zip(&schema.columns).map(|(field, column)| {
        let comment = column
            .metadata
            .get(COMMENT)
            .and_then(|text| Some((COMMENT.into(), text.as_str()?.into())));
        let metadata = std::collections::HashMap::<String, String>::from_iter(comment);
        Field::clone(field).with_nullable(column.nullable).with_metadata(metadata)
    });
    export_schema(py, &ArrowSchema::new(Fields::from_iter(fields)))
}

/// Returns the schema that a table for these Arrow fields would declare.
pub fn declared(fields: &Fields) -> Schema {
    let column = |field: &Field| Column {
        nullable: field.is_nullable(),
        metadata: field
            .metadata()
            .get(COMMENT)
            .map(|text| (COMMENT.into(), text.as_str().into()))
            .into_iter()
            .collect(),
        ..Column::new(field.name(), declared_type(field.data_type()))
    };
    Schema { columns: fields.iter().map(|field| column(field)).collect() }
}

fn declared_type(arrow: &Arrow) -> Type {
    match arrow {
        Arrow::Struct(fields) => Type::Struct(declared(fields)),
        Arrow::List(element) | Arrow::LargeList(element) | Arrow::FixedSizeList(element, _) => {
            Type::Array {
                element: declared_type(element.data_type()).into(),
                nullable: element.is_nullable(),
            }
        }
        _ => Type::of(&imported_type(arrow)),
    }
}
