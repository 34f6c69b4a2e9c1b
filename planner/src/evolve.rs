//! How one schema differs from another at any depth, and a table's schema after such changes.

use std::collections::HashMap;
use std::fmt;

use serde_json::{Value, json};
use uuid::Uuid;
use weir_engine::types::{DataType, Field, name_key};

use crate::schema::{declared_field, declared_struct};
use crate::{Error, Result, TableSchema, TableState};

const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
const COLUMN_ID: &str = "delta.columnMapping.id";

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    /// Names of fields, with `element` for an array's and `key` and `value` for a map's.
    pub path: Vec<String>,
    pub kind: ChangeKind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ChangeKind {
    Added(DataType),
    Dropped,
    Retyped { from: DataType, to: DataType },
}

/// Fields match by name in any case and any order. For each struct it gives the added fields, then
/// the dropped ones, and then what differs inside the others.
pub fn diff(old: &[Field], new: &[Field]) -> Vec<Change> {
    let mut changes = Vec::new();
    diff_fields(old, new, &[], &mut changes);
    changes
}

fn diff_fields(old: &[Field], new: &[Field], above: &[&str], changes: &mut Vec<Change>) {
    let by_name = |fields: &[Field]| -> HashMap<_, usize> {
        fields.iter().map(|field| name_key(&field.name)).zip(0..).collect()
    };
    let (in_old, in_new) = (by_name(old), by_name(new));
    let change = |field: &Field, kind| Change::new(&[above, &[&field.name]].concat(), kind);
    let added = new.iter().filter(|field| !in_old.contains_key(&name_key(&field.name)));
    changes.extend(added.map(|field| change(field, ChangeKind::Added(field.data_type.clone()))));
    let partners: Vec<_> =
        old.iter().map(|field| (field, in_new.get(&name_key(&field.name)))).collect();
    changes.extend(
        partners
            .iter()
            .filter(|(_, place)| place.is_none())
            .map(|(field, _)| change(field, ChangeKind::Dropped)),
    );
    for (field, &place) in partners.into_iter().filter_map(|(field, place)| Some((field, place?))) {
        diff_types(
            &field.data_type,
            &new[place].data_type,
            &[above, &[&field.name]].concat(),
            changes,
        );
    }
}

fn diff_types(old: &DataType, new: &DataType, path: &[&str], changes: &mut Vec<Change>) {
    let mut below = |old, new, part| diff_types(old, new, &[path, &[part]].concat(), changes);
    match (old, new) {
        (DataType::Struct(old), DataType::Struct(new)) => diff_fields(old, new, path, changes),
        (DataType::Array(old), DataType::Array(new)) => below(old, new, "element"),
        (DataType::Map(old_key, old_value), DataType::Map(key, value)) => {
            below(old_key, key, "key");
            below(old_value, value, "value");
        }
        // Values that are all NULL fit any type.
        _ if old == new || *new == DataType::Void => {}
        _ => changes
            .push(Change::new(path, ChangeKind::Retyped { from: old.clone(), to: new.clone() })),
    }
}

impl Change {
    fn new(path: &[&str], kind: ChangeKind) -> Self {
        Self { path: path.iter().map(|&part| part.into()).collect(), kind }
    }

    /// Whether it is of this column, or of something in it.
    pub fn concerns(&self, column: &str) -> bool {
        name_key(&self.path[0]) == name_key(column)
    }

    /// Applies it to a schema's JSON as a union would: what is dropped stays.
    pub fn unite(&self, schema: &mut Value) -> Result<()> {
        match (&self.kind, self.path.split_last()) {
            (ChangeKind::Added(data_type), Some((name, above))) => {
                let fields =
                    type_at(schema, above).and_then(|parent| parent["fields"].as_array_mut());
                fields.into_iter().for_each(|fields| fields.push(declared_field(name, data_type)));
            }
            (ChangeKind::Retyped { from: DataType::Void, to }, _) => {
                type_at(schema, &self.path)
                    .into_iter()
                    .for_each(|slot| *slot = declared_field("", to)["type"].take());
            }
            (ChangeKind::Retyped { .. }, _) => {
                return Err(Error::spark(
                    "CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE",
                    format!("the source would {self}"),
                ));
            }
            _ => {}
        }
        Ok(())
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.join("`.`");
        match &self.kind {
            ChangeKind::Added(data_type) => write!(f, "add `{path}` as {data_type}"),
            ChangeKind::Dropped => write!(f, "drop `{path}`"),
            ChangeKind::Retyped { from, to } => write!(f, "change `{path}` from {from} to {to}"),
        }
    }
}

fn type_at<'a>(schema: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(schema, |declared, part| match declared["type"].as_str()? {
        "struct" => declared["fields"]
            .as_array_mut()?
            .iter_mut()
            .find(|field| field["name"] == **part)?
            .get_mut("type"),
        _ => declared.get_mut(format!("{part}Type")),
    })
}

/// Visits each field of a type's JSON, at any depth.
fn for_each_field(declared: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    for field in declared.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten() {
        visit(field);
        for_each_field(&mut field["type"], visit);
    }
    for part in ["elementType", "keyType", "valueType"] {
        declared.get_mut(part).into_iter().for_each(|inner| for_each_field(inner, visit));
    }
}

impl TableSchema {
    /// The fields of both, for files that are read as one.
    pub fn union(&self, other: &Self) -> Result<Self> {
        let mut schema = declared_struct(&self.fields);
        diff(&self.fields, &other.fields)
            .iter()
            .try_for_each(|change| change.unite(&mut schema))?;
        Self::of_json(&schema)
    }
}

impl TableState {
    /// Sets the schema, with the features and the column mapping that its new fields need. Mapping is
    /// switched on only in a table that is being created.
    pub(crate) fn set_schema(&mut self, mut schema: Value, is_new: bool) -> Result<()> {
        let (mut odd_name, mut types) = (
            None,
            TableSchema::of_json(&schema)?
                .fields
                .into_iter()
                .map(|field| field.data_type)
                .collect::<Vec<_>>(),
        );
        for_each_field(&mut schema, &mut |field| {
            let name = field["name"]
                .as_str()
                .filter(|name| name.contains([' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '=']));
            odd_name = odd_name.take().or(name.map(str::to_owned));
        });
        while let Some(data_type) = types.pop() {
            match data_type {
                DataType::TimestampNtz => self.protocol.add_reader_feature("timestampNtz"),
                DataType::Variant if !self.protocol.supports("variantType-preview") => {
                    self.protocol.add_reader_feature("variantType")
                }
                other => types.extend(crate::sql::nested::part_types(&other)),
            }
        }
        let mut is_mapped = TableSchema::of_delta(&self.metadata)?.is_mapped;
        if let Some(name) = odd_name.filter(|_| !is_mapped) {
            if !is_new {
                let message = format!(
                    "the name `{name}` needs column mapping. Rename the column, or set delta.columnMapping.mode = 'name'"
                );
                return Err(Error::spark("DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES", message));
            }
            self.protocol.add_reader_feature("columnMapping");
            self.metadata.set("delta.columnMapping.mode", "name");
            is_mapped = true;
        }
        if is_mapped {
            self.map_new_fields(&mut schema);
        }
        self.metadata.schema_string = schema.to_string();
        Ok(())
    }

    fn map_new_fields(&mut self, schema: &mut Value) {
        let mut last_id = self.number(MAX_COLUMN_ID).unwrap_or(0);
        for_each_field(schema, &mut |field| {
            last_id = last_id.max(field["metadata"][COLUMN_ID].as_i64().unwrap_or(0))
        });
        for_each_field(schema, &mut |field| {
            if field["metadata"][COLUMN_ID].is_null() {
                last_id = last_id.saturating_add(1);
                field["metadata"] = json!({COLUMN_ID: last_id, "delta.columnMapping.physicalName": format!("col-{}", Uuid::new_v4())});
            }
        });
        self.metadata.set(MAX_COLUMN_ID, last_id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema(ddl: &str) -> TableSchema {
        TableSchema::of_ddl(ddl).unwrap()
    }

    #[test]
    fn a_diff_has_paths_through_structs_arrays_and_maps() {
        let old = schema(
            "s struct<a int, b int>, l array<struct<x int>>, m map<struct<k int>, array<int>>",
        );
        let new = schema(
            "M map<struct<k int, j date>, array<long>>, s struct<c int, A long>, l array<struct<x int, y int>>, n int",
        );
        let changes: Vec<_> =
            diff(&old.fields, &new.fields).iter().map(Change::to_string).collect();
        assert_eq!(
            changes,
            [
                "add `n` as int",
                "add `s`.`c` as int",
                "drop `s`.`b`",
                "change `s`.`a` from int to bigint",
                "add `l`.`element`.`y` as int",
                "add `m`.`key`.`j` as date",
                "change `m`.`value`.`element` from int to bigint",
            ]
        );
    }

    #[test]
    fn a_union_keeps_old_fields_and_spellings_and_appends_new_ones() {
        let old = schema("a int, v void, l array<struct<element int>>");
        let new = schema("L array<struct<z date>>, b string, v int, A void");
        assert_eq!(
            old.union(&new).unwrap().fields,
            schema("a int, v int, l array<struct<element int, z date>>, b string").fields
        );
        assert!(
            old.union(&schema("a long"))
                .unwrap_err()
                .to_string()
                .contains("`a` from int to bigint")
        );
    }
}
