//! Converts a [`Schema`] from and to Spark's JSON, which is its form in the log.

use serde_json::{Value, json};
use weir_engine::types::DataType;

use super::ddl::{declared_type, named_type};
use super::{Column, Schema, Type};
use crate::actions::Metadata;
use crate::{Error, Result};

/// Spark logs `CHAR(n)` and `VARCHAR(n)` as strings, and keeps the column's real type here, as DDL.
const RAW_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";

impl Metadata {
    /// Parses `schema_string`. The result is not cached.
    pub fn schema(&self) -> Result<Schema> {
        Schema::parse(&self.schema_string)
    }
}

impl Schema {
    /// Parses Spark's JSON text. A type that Weir does not know is kept as [`Type::Other`], and is not an error.
    pub fn parse(json: &str) -> Result<Self> {
        let json = serde_json::from_str(json)
            .map_err(|error| Error::Schema(schema_fault(&error.to_string()).into()))?;
        Self::of_json(&json)
    }

    /// Like [`Self::parse`], for JSON that is already parsed.
    pub fn of_json(json: &Value) -> Result<Self> {
        let fields = json["fields"].as_array();
        let fields = fields.ok_or_else(|| Error::Schema("a struct has no fields".into()))?;
        Ok(Self { columns: fields.iter().map(parse_column).collect::<Result<_>>()? })
    }

    /// Returns Spark's JSON. `CHAR(n)` and `VARCHAR(n)` become strings, with the real type in the column's metadata.
    pub fn to_json(&self) -> Value {
        let mut json = struct_json(self);
        for (index, column) in self.columns.iter().enumerate() {
            if column.data_type.has_type(&|part| part.length_limit().is_some()) {
                json["fields"][index]["metadata"][RAW_TYPE] = column.data_type.to_string().into();
            }
        }
        json
    }

    /// Fails if a column has length limits in a form that Weir cannot read, and so cannot enforce.
    pub(crate) fn check_limits_known(&self) -> Result<()> {
        let unread = self.all_columns().into_iter().filter_map(|column| column.text(RAW_TYPE));
        unread.into_iter().try_for_each(|text| declared_type(text).map(drop))
    }
}

impl TryFrom<Value> for Schema {
    type Error = Error;

    fn try_from(json: Value) -> Result<Self> {
        Self::of_json(&json)
    }
}

impl From<Schema> for Value {
    fn from(schema: Schema) -> Self {
        schema.to_json()
    }
}

/// Rewords a JSON parser's recursion-limit error in terms of nested types, and returns any other `cause` unchanged.
/// serde_json stops at 128 levels, and each struct takes three.
pub fn schema_fault(cause: &str) -> &str {
    if cause.contains("recursion limit") { "a type nests more than 41 deep" } else { cause }
}

fn parse_column(json: &Value) -> Result<Column> {
    let name = json["name"].as_str().ok_or_else(|| Error::Schema("a field has no name".into()))?;
    let mut column = Column {
        name: name.into(),
        data_type: parse_type(&json["type"])?,
        nullable: json["nullable"] != false,
        metadata: json["metadata"].as_object().cloned().unwrap_or_default(),
    };
    if let Some(Ok(raw)) = column.text(RAW_TYPE).map(declared_type) {
        take_limits(&mut column.data_type, &raw);
        column.metadata.shift_remove(RAW_TYPE);
    }
    Ok(column)
}

fn parse_type(json: &Value) -> Result<Type> {
    let part = |key: &str| parse_type(&json[key]).map(Box::new);
    Ok(match (json.as_str(), json["type"].as_str()) {
        (Some(name), _) => named_type(name).unwrap_or_else(|| Type::Other(json.clone())),
        (_, Some("struct")) => Type::Struct(Schema::of_json(json)?),
        (_, Some("array")) => {
            Type::Array { element: part("elementType")?, nullable: json["containsNull"] != false }
        }
        (_, Some("map")) => Type::Map {
            key: part("keyType")?,
            value: part("valueType")?,
            nullable: json["valueContainsNull"] != false,
        },
        (_, Some(_)) => Type::Other(json.clone()),
        _ => return Err(Error::Schema(format!("{json} is not a type"))),
    })
}

/// Copies each length limit in `raw` to the string at the same position in `logged`.
fn take_limits(logged: &mut Type, raw: &Type) {
    match (logged, raw) {
        (logged @ Type::Atomic(DataType::String), Type::Char(_) | Type::Varchar(_)) => {
            *logged = raw.clone();
        }
        (Type::Array { element, .. }, Type::Array { element: raw, .. }) => {
            take_limits(element, raw)
        }
        (Type::Map { key, value, .. }, Type::Map { key: raw_key, value: raw_value, .. }) => {
            take_limits(key, raw_key);
            take_limits(value, raw_value);
        }
        (Type::Struct(fields), Type::Struct(raw)) => {
            // A field may have been renamed, added or dropped since the raw type was written.
            let by_place = fields.columns.len() == raw.columns.len();
            for (index, field) in fields.columns.iter_mut().enumerate() {
                let raw = raw.column(&field.name).or(raw.columns.get(index).filter(|_| by_place));
                raw.into_iter().for_each(|raw| take_limits(&mut field.data_type, &raw.data_type));
            }
        }
        _ => {}
    }
}

fn struct_json(schema: &Schema) -> Value {
    let field = |column: &Column| {
        json!({
            "name": column.name,
            "type": type_json(&column.data_type),
            "nullable": column.nullable,
            "metadata": column.metadata,
        })
    };
    json!({"type": "struct", "fields": schema.columns.iter().map(field).collect::<Value>()})
}

/// Returns Spark's JSON for a type, in which `CHAR(n)` and `VARCHAR(n)` are plain strings.
pub(crate) fn type_json(data_type: &Type) -> Value {
    match data_type {
        Type::Atomic(DataType::Byte) => "byte".into(),
        Type::Atomic(DataType::Short) => "short".into(),
        Type::Atomic(DataType::Int) => "integer".into(),
        Type::Atomic(DataType::Long) => "long".into(),
        Type::Atomic(other) => other.to_string().into(),
        Type::Char(_) | Type::Varchar(_) => "string".into(),
        Type::Array { element, nullable } => {
            json!({"type": "array", "elementType": type_json(element), "containsNull": nullable})
        }
        Type::Map { key, value, nullable } => json!({
            "type": "map",
            "keyType": type_json(key),
            "valueType": type_json(value),
            "valueContainsNull": nullable,
        }),
        Type::Struct(fields) => struct_json(fields),
        Type::Other(json) => json.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_logged_schema_is_written_back_as_it_was() {
        let logged = json!({"type": "struct", "fields": [
            {"name": "id", "type": "long", "nullable": false, "metadata": {"comment": "c", "x": [1]}},
            {"name": "s", "nullable": true,
             "type": {"type": "struct", "fields": [
                {"name": "a b", "type": "string", "nullable": false, "metadata": {}},
                {"name": "l", "nullable": true, "metadata": {},
                 "type": {"type": "array", "elementType": "string", "containsNull": false}}]},
             "metadata": {RAW_TYPE: "struct<`a b`:char(2),l:array<varchar(5)>>"}},
            {"name": "u", "type": {"type": "udt", "class": "Point"}, "nullable": true, "metadata": {}},
            {"name": "t", "type": "time(6)", "nullable": true, "metadata": {}},
        ]});
        let schema = Schema::of_json(&logged).unwrap();
        assert_eq!(schema.columns[1].data_type.parts()[0], (&Type::Char(2), false));
        assert_eq!(schema.to_json(), logged);
    }
}
