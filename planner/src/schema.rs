//! A table's columns, from Spark's JSON form of a schema and Delta's table properties.

use std::collections::HashMap;

use serde_json::Value;
use weir_engine::types::{DataType, Field, StringRule, name_key};

use crate::sql::atomic_type;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct TableSchema {
    pub fields: Vec<Field>,
    /// Places in `fields`. These values come from the log, never from the data files.
    pub partition_columns: Vec<usize>,
    pub(crate) row_tracking: Option<RowTracking>,
}

/// The hidden columns in which rewritten rows keep their identity.
#[derive(Debug, Clone)]
pub(crate) struct RowTracking {
    pub id_column: Option<String>,
    pub commit_version_column: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    None,
    Name,
    Id,
    /// Spark's physical schema: the names are the stored ones, and a field may have an id.
    Physical,
}

impl TableSchema {
    /// From the fields of Delta's `metaData` action.
    pub fn of_delta(
        schema: &str,
        partition_columns: &[String],
        properties: &HashMap<String, String>,
    ) -> Result<Self> {
        let property = |key: &str| properties.get(key).cloned();
        let mapping =
            match property("delta.columnMapping.mode").map(|mode| mode.to_lowercase()).as_deref() {
                None | Some("none") => Mapping::None,
                Some("name") => Mapping::Name,
                Some("id") => Mapping::Id,
                Some(other) => {
                    return Err(Error::unsupported(format!("the column mapping mode '{other}'")));
                }
            };
        let fields = parse_schema(schema, mapping)?;
        let place = |name: &String| {
            let place = fields.iter().position(|field| name_key(&field.name) == name_key(name));
            place.ok_or_else(|| Error::Schema(format!("it lacks the partition column `{name}`")))
        };
        let tracked = property("delta.enableRowTracking")
            .is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let row_tracking = tracked.then(|| RowTracking {
            id_column: property("delta.rowTracking.materializedRowIdColumnName"),
            commit_version_column: property(
                "delta.rowTracking.materializedRowCommitVersionColumnName",
            ),
        });
        Ok(Self {
            partition_columns: partition_columns.iter().map(place).collect::<Result<_>>()?,
            fields,
            row_tracking,
        })
    }

    /// As in Spark, the schema that Spark left in the footer wins over the inferred one, if it parses.
    pub fn of_parquet(spark_schema: Option<&str>, inferred: Vec<Field>) -> Self {
        let fields = spark_schema
            .and_then(|json| parse_schema(json, Mapping::None).ok())
            .unwrap_or(inferred);
        Self { fields, partition_columns: Vec::new(), row_tracking: None }
    }
}

pub(crate) fn physical_fields(json: &Value) -> Result<Vec<Field>> {
    parse_fields(json, Mapping::Physical)
}

fn parse_schema(json: &str, mapping: Mapping) -> Result<Vec<Field>> {
    parse_fields(
        &serde_json::from_str(json).map_err(|error| Error::Schema(error.to_string()))?,
        mapping,
    )
}

fn parse_fields(json: &Value, mapping: Mapping) -> Result<Vec<Field>> {
    let fields =
        json["fields"].as_array().ok_or_else(|| Error::Schema("a struct has no fields".into()))?;
    fields.iter().map(|field| parse_field(field, mapping)).collect()
}

fn parse_field(json: &Value, mapping: Mapping) -> Result<Field> {
    let name = json["name"].as_str().ok_or_else(|| Error::Schema("a field has no name".into()))?;
    let mut field = Field::new(name, parse_type(&json["type"], mapping)?);
    let metadata = &json["metadata"];
    let lacks =
        |what| Error::Schema(format!("column `{name}` has no {what}, which column mapping needs"));
    if mapping == Mapping::Physical {
        // Spark pads and collates above the scan.
        field.id = metadata["parquet.field.id"].as_i64().and_then(|id| id.try_into().ok());
        return Ok(field);
    }
    if mapping != Mapping::None {
        let physical_name = metadata["delta.columnMapping.physicalName"].as_str();
        field.physical_name = physical_name.ok_or_else(|| lacks("physical name"))?.into();
    }
    if mapping == Mapping::Id {
        let id = metadata["delta.columnMapping.id"].as_i64().and_then(|id| id.try_into().ok());
        field.id = Some(id.ok_or_else(|| lacks("id"))?);
    }
    let declared = metadata["__CHAR_VARCHAR_TYPE_STRING"].as_str().or(json["type"].as_str());
    if let Some(length) =
        declared.and_then(|text| text.strip_prefix("char(")?.strip_suffix(')')?.parse().ok())
    {
        field.string_rule = StringRule::Char(length);
    }
    let collations = metadata["__COLLATIONS"].as_object().into_iter().flatten();
    if let Some(collation) = collations
        .filter_map(|(_, name)| name.as_str())
        .find(|name| !name.ends_with(".UTF8_BINARY"))
    {
        field.string_rule = StringRule::Collated(collation.into());
    }
    Ok(field)
}

fn parse_type(json: &Value, mapping: Mapping) -> Result<DataType> {
    let inner = |key: &str| parse_type(&json[key], mapping).map(Into::into);
    Ok(match (json.as_str(), json["type"].as_str()) {
        (Some(name), _) => atomic_type(name).unwrap_or_else(|| DataType::Unsupported(name.into())),
        (_, Some("struct")) => DataType::Struct(parse_fields(json, mapping)?.into()),
        (_, Some("array")) => DataType::Array(inner("elementType")?),
        (_, Some("map")) => DataType::Map(inner("keyType")?, inner("valueType")?),
        (_, Some(other)) => DataType::Unsupported(other.into()),
        _ => return Err(Error::Schema(format!("{json} is not a type"))),
    })
}
