//! A table's columns, from Spark's JSON form of a schema and Delta's table properties.

use serde_json::{Value, json};
use weir_engine::types::{DataType, Field, StringRule, name_key};

use crate::actions::Metadata;
use crate::sql::{atomic_type, declared_columns, declared_type};
use crate::{Error, Reader, Result};

#[derive(Debug, Clone)]
pub struct TableSchema {
    pub fields: Vec<Field>,
    /// Places in `fields`. These values come from the log, never from the data files.
    pub partition_columns: Vec<usize>,
    pub(crate) row_tracking: Option<RowTracking>,
    pub(crate) is_mapped: bool,
    /// If present, these are a table's changes, and the last three fields say which.
    pub(crate) changes: Option<Reader>,
}

/// The hidden columns in which rewritten rows keep their identity.
#[derive(Debug, Clone)]
pub(crate) struct RowTracking {
    pub id_column: Option<String>,
    pub commit_version_column: Option<String>,
}

pub(crate) const MAPPING_MODE: &str = "delta.columnMapping.mode";

#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    None,
    Name,
    Id,
    /// Spark's physical schema: the names are the stored ones, and a field may have an id.
    Physical,
}

impl TableSchema {
    pub fn of_delta(metadata: &Metadata) -> Result<Self> {
        let property = |key: &str| metadata.property(key).map(str::to_owned);
        let mapping = match property(MAPPING_MODE).map(|mode| mode.to_lowercase()).as_deref() {
            None | Some("none") => Mapping::None,
            Some("name") => Mapping::Name,
            Some("id") => Mapping::Id,
            Some(other) => {
                return Err(Error::unsupported(format!("the column mapping mode '{other}'")));
            }
        };
        // Under a key in another letter case, a writer that ignored it gave no field a physical name.
        let is_unmapped = metadata.exact_property(MAPPING_MODE).is_none()
            && !metadata.schema_string.contains("delta.columnMapping.physicalName");
        let mapping = if is_unmapped { Mapping::None } else { mapping };
        let fields = parse_schema(&metadata.schema_string, mapping)?;
        let place = |name: &String| {
            let place = fields.iter().position(|field| name_key(&field.name) == name_key(name));
            place.ok_or_else(|| Error::Schema(format!("it lacks the partition column `{name}`")))
        };
        let row_tracking = metadata.is_on("delta.enableRowTracking").then(|| RowTracking {
            id_column: property("delta.rowTracking.materializedRowIdColumnName"),
            commit_version_column: property(
                "delta.rowTracking.materializedRowCommitVersionColumnName",
            ),
        });
        Ok(Self {
            is_mapped: mapping != Mapping::None,
            partition_columns: metadata
                .partition_columns
                .iter()
                .map(place)
                .collect::<Result<_>>()?,
            fields,
            row_tracking,
            changes: None,
        })
    }

    /// From a list such as `id bigint, name string`.
    pub fn of_ddl(text: &str) -> Result<Self> {
        Self::of_json(&declared_columns(text)?)
    }

    pub fn of_json(json: &Value) -> Result<Self> {
        Ok(Self::of_fields(parse_fields(json, Mapping::None)?))
    }

    pub fn of_fields(fields: Vec<Field>) -> Self {
        Self {
            fields,
            partition_columns: Vec::new(),
            row_tracking: None,
            is_mapped: false,
            changes: None,
        }
    }

    /// The schema's JSON, and the fields as new files hold them: with their ids under any mapping.
    pub(crate) fn as_written(&self, metadata: &Metadata) -> Result<(Value, Vec<Field>)> {
        let json = parse_json(&metadata.schema_string)?;
        let fields = parse_fields(&json, if self.is_mapped { Mapping::Id } else { Mapping::None })?;
        Ok((json, fields))
    }

    /// As in Spark, the schema that Spark left in the footer wins over the inferred one, if it parses.
    pub fn of_parquet(spark_schema: Option<&str>, inferred: Vec<Field>) -> Self {
        let fields = spark_schema
            .and_then(|json| parse_schema(json, Mapping::None).ok())
            .unwrap_or(inferred);
        Self::of_fields(fields)
    }
}

/// The JSON of a struct of these names and types, with nothing else declared.
pub fn declared_struct(fields: &[Field]) -> Value {
    json!({"type": "struct", "fields": fields.iter().map(|field| declared_field(&field.name, &field.data_type)).collect::<Value>()})
}

pub(crate) fn declared_field(name: &str, data_type: &DataType) -> Value {
    let inner = |data_type| declared_field("", data_type)["type"].take();
    let declared = match data_type {
        DataType::Struct(fields) => declared_struct(fields),
        DataType::Array(element) => {
            json!({"type": "array", "elementType": inner(element), "containsNull": true})
        }
        DataType::Map(key, value) => {
            json!({"type": "map", "keyType": inner(key), "valueType": inner(value), "valueContainsNull": true})
        }
        other => type_name(other).into(),
    };
    json!({"name": name, "type": declared, "nullable": true, "metadata": {}})
}

pub(crate) fn physical_fields(json: &Value) -> Result<Vec<Field>> {
    parse_fields(json, Mapping::Physical)
}

fn parse_schema(json: &str, mapping: Mapping) -> Result<Vec<Field>> {
    parse_fields(&parse_json(json)?, mapping)
}

pub(crate) fn parse_json(json: &str) -> Result<Value> {
    serde_json::from_str(json)
        .map_err(|error| Error::Schema(schema_fault(&error.to_string()).into()))
}

/// serde_json stops at 128 levels, and a struct takes three.
pub fn schema_fault(cause: &str) -> &str {
    if cause.contains("recursion limit") { "a type nests more than 41 deep" } else { cause }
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
    if let Ok(declared) = raw_type(json) {
        field.data_type = with_chars(&field.data_type, &declared, &mut field.string_rule);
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

/// A field's type with its `CHAR(n)` and `VARCHAR(n)`, which Spark keeps aside as DDL.
pub(crate) fn raw_type(field: &Value) -> Result<Value> {
    field["metadata"]["__CHAR_VARCHAR_TYPE_STRING"]
        .as_str()
        .map_or(Ok(field["type"].clone()), declared_type)
}

pub(crate) fn length_limit(declared: &Value) -> Option<i32> {
    declared
        .as_str()?
        .trim_start_matches("var")
        .strip_prefix("char(")?
        .strip_suffix(')')?
        .parse()
        .ok()
}

/// The types of a type's parts, and whether each may be NULL.
pub(crate) fn declared_parts(declared: &Value) -> Vec<(&Value, bool)> {
    match (declared["fields"].as_array(), declared["type"].as_str()) {
        (Some(fields), _) => {
            fields.iter().map(|field| (&field["type"], field["nullable"] != false)).collect()
        }
        (_, Some("array")) => vec![(&declared["elementType"], declared["containsNull"] != false)],
        (_, Some("map")) => vec![
            (&declared["keyType"], true),
            (&declared["valueType"], declared["valueContainsNull"] != false),
        ],
        _ => Vec::new(),
    }
}

/// Notes each `CHAR(n)` in the nearest field around it. `rule` is that of the field of this type.
fn with_chars(data_type: &DataType, declared: &Value, rule: &mut StringRule) -> DataType {
    match (data_type, declared_parts(declared).as_slice()) {
        (DataType::Struct(fields), parts) if fields.len() == parts.len() => {
            let field = |(field, (declared, _)): (&Field, &(&Value, bool))| {
                let mut field = field.clone();
                field.data_type = with_chars(&field.data_type, declared, &mut field.string_rule);
                field
            };
            DataType::Struct(fields.iter().zip(parts).map(field).collect())
        }
        (DataType::Array(element), [(declared, _)]) => {
            DataType::Array(with_chars(element, declared, rule).into())
        }
        (DataType::Map(key, value), [_, (declared, _)]) => {
            DataType::Map(key.clone(), with_chars(value, declared, rule).into())
        }
        _ => {
            if let Some(length) = length_limit(declared)
                .filter(|_| declared.as_str().is_some_and(|name| name.starts_with("char")))
            {
                *rule = StringRule::Char(length as usize);
            }
            data_type.clone()
        }
    }
}

/// The name that Spark's JSON gives a type without parts.
pub(crate) fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Byte => "byte".into(),
        DataType::Short => "short".into(),
        DataType::Int => "integer".into(),
        DataType::Long => "long".into(),
        other => other.to_string(),
    }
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
