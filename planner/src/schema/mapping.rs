//! Column mapping: the names and ids under which files hold a schema's columns.

use serde_json::{Map, Value};
use uuid::Uuid;
use weir_engine::types::{DataType, Field, StringRule};

use super::declared::other_name;
use super::{Column, Schema, Type};
use crate::actions::Metadata;
use crate::{Error, Result};

/// The table property for the column mapping mode.
pub(crate) const MAPPING_MODE: &str = "delta.columnMapping.mode";
/// The table property for the highest column id ever assigned.
pub(crate) const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
const COLUMN_ID: &str = "delta.columnMapping.id";
const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
const NESTED_IDS: &str = "delta.columnMapping.nested.ids";

/// A column mapping mode, which says how a schema's columns are found in data files.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mapping {
    None,
    Name,
    Id,
    /// Spark's physical schema: the names are the stored ones, and a field may have an id.
    Physical,
}

impl Mapping {
    /// Reads the table's mode from its properties. Fails on a mode that Weir does not know.
    pub(crate) fn of(metadata: &Metadata) -> Result<Self> {
        let mapping = match metadata.property(MAPPING_MODE).map(str::to_lowercase).as_deref() {
            None | Some("none") => Self::None,
            Some("name") => Self::Name,
            Some("id") => Self::Id,
            Some(other) => {
                return Err(Error::unsupported(format!("the column mapping mode '{other}'")));
            }
        };
        // A writer may have ignored a key in another letter case. No field then has a physical name.
        let is_ignored = metadata.exact_property(MAPPING_MODE).is_none()
            && !metadata.schema_string.contains(PHYSICAL_NAME);
        Ok(if is_ignored { Self::None } else { mapping })
    }
}

impl Schema {
    /// Returns the engine's fields without column mapping, for files that store columns by logical name.
    pub fn fields(&self) -> Vec<Field> {
        self.mapped_fields(Mapping::None).unwrap_or_default()
    }

    /// Returns the engine's fields under `mapping`. Fails if a column lacks a physical name or id that the mode needs.
    pub(crate) fn mapped_fields(&self, mapping: Mapping) -> Result<Vec<Field>> {
        self.columns.iter().map(|column| column.field(mapping)).collect()
    }

    /// Assigns an id and a physical name to each column that has none, and returns the highest id. `keeps_names` uses
    /// the logical name as the physical one, for columns that files already hold. `numbers_parts` also assigns ids to
    /// array elements and map keys and values, as Iceberg requires.
    pub(crate) fn map_new_columns(
        &mut self,
        last_id: i64,
        keeps_names: bool,
        numbers_parts: bool,
    ) -> i64 {
        let ids = self.all_columns().into_iter().flat_map(|column| {
            let nested = column.metadata.get(NESTED_IDS).and_then(Value::as_object);
            nested.into_iter().flat_map(Map::values).chain(column.metadata.get(COLUMN_ID))
        });
        let mut last_id = ids.filter_map(Value::as_i64).fold(last_id, i64::max);
        let mut next_id = || {
            last_id = last_id.saturating_add(1);
            last_id
        };
        self.visit_mut(&mut |column| {
            if column.number(COLUMN_ID).is_none() {
                let random = || format!("col-{}", Uuid::new_v4());
                column.set(COLUMN_ID, next_id());
                column.set(PHYSICAL_NAME, if keeps_names { column.name.clone() } else { random() });
            }
        });
        self.visit_mut(&mut |column| {
            if numbers_parts && !column.metadata.contains_key(NESTED_IDS) {
                let paths = part_paths(column.physical_name(), &column.data_type).into_iter();
                let ids: Map<_, _> = paths.map(|path| (path, next_id().into())).collect();
                if !ids.is_empty() {
                    column.set(NESTED_IDS, ids);
                }
            }
        });
        last_id
    }
}

impl Column {
    /// Returns the physical name from the column's metadata, or else the logical name.
    pub(crate) fn physical_name(&self) -> &str {
        self.text(PHYSICAL_NAME).unwrap_or(&self.name)
    }

    /// Copies the id and the physical name of `old`, so that this column refers to the same stored data.
    pub(crate) fn keep_mapping_of(&mut self, old: &Self) {
        for key in [COLUMN_ID, PHYSICAL_NAME] {
            old.metadata.get(key).into_iter().for_each(|value| self.set(key, value.clone()));
        }
    }

    fn field(&self, mapping: Mapping) -> Result<Field> {
        let mut field = Field::new(&self.name, self.data_type.mapped(mapping)?);
        let id = |key| self.number(key).and_then(|id| id.try_into().ok());
        let lacks = |what| {
            Error::Schema(format!(
                "column `{}` has no {what}, which column mapping needs",
                self.name
            ))
        };
        if mapping == Mapping::Physical {
            // Spark applies `CHAR(n)` padding and collations itself, above the scan.
            return Ok(Field { id: id("parquet.field.id"), ..field });
        }
        if mapping != Mapping::None {
            field.physical_name =
                self.text(PHYSICAL_NAME).ok_or_else(|| lacks("physical name"))?.into();
        }
        if mapping == Mapping::Id {
            field.id = Some(id(COLUMN_ID).ok_or_else(|| lacks("id"))?);
            field.part_ids = self.part_ids().unwrap_or_default().into();
        }
        field.string_rule = match (self.collation(), padded_length(&self.data_type)) {
            (Some(collation), _) => StringRule::Collated(collation.into()),
            (_, Some(length)) => StringRule::Char(length as usize),
            _ => StringRule::Bytes,
        };
        Ok(field)
    }

    fn part_ids(&self) -> Option<Vec<i32>> {
        let ids = self.metadata.get(NESTED_IDS)?;
        let paths = part_paths(self.physical_name(), &self.data_type);
        paths.iter().map(|path| ids[path].as_i64()?.try_into().ok()).collect()
    }

    fn collation(&self) -> Option<&str> {
        let names = self.metadata.get("__COLLATIONS")?.as_object()?.values();
        names.filter_map(Value::as_str).find(|name| !name.ends_with(".UTF8_BINARY"))
    }
}

impl Type {
    /// The engine's type, in which `CHAR(n)` and `VARCHAR(n)` are strings.
    pub fn data_type(&self) -> DataType {
        self.mapped(Mapping::None).unwrap_or(DataType::Void)
    }

    fn mapped(&self, mapping: Mapping) -> Result<DataType> {
        Ok(match self {
            Self::Atomic(atomic) => atomic.clone(),
            Self::Char(_) | Self::Varchar(_) => DataType::String,
            Self::Array { element, .. } => DataType::Array(element.mapped(mapping)?.into()),
            Self::Map { key, value, .. } => {
                DataType::Map(key.mapped(mapping)?.into(), value.mapped(mapping)?.into())
            }
            Self::Struct(fields) => DataType::Struct(fields.mapped_fields(mapping)?.into()),
            Self::Other(json) => DataType::Unsupported(other_name(json).into()),
        })
    }
}

/// The `n` of a `CHAR(n)` that is the type itself, its elements, or its map's values.
fn padded_length(data_type: &Type) -> Option<u32> {
    match data_type {
        Type::Char(length) => Some(*length),
        Type::Array { element: part, .. } | Type::Map { value: part, .. } => padded_length(part),
        _ => None,
    }
}

/// The paths of the elements, keys and values in a type, parents first, down to the next struct.
fn part_paths(path: &str, data_type: &Type) -> Vec<String> {
    let parts: Vec<(&str, &Type)> = match data_type {
        Type::Array { element, .. } => vec![("element", element)],
        Type::Map { key, value, .. } => vec![("key", key), ("value", value)],
        _ => Vec::new(),
    };
    let with_own = |(step, part): (&str, &Type)| {
        let path = format!("{path}.{step}");
        [vec![path.clone()], part_paths(&path, part)].concat()
    };
    parts.into_iter().flat_map(with_own).collect()
}
