//! How one schema differs from another, at any depth.

use std::collections::HashMap;
use std::fmt;

use weir_engine::types::{DataType, Field, name_key};

use super::{Column, Schema, Type};
use crate::{Error, Result};

/// One difference between two schemas, at a path of fields.
#[derive(Debug, Clone, PartialEq)]
pub struct SchemaChange {
    /// Names of fields, with `element` for an array's and `key` and `value` for a map's.
    pub path: Vec<String>,
    pub kind: ChangeKind,
}

/// Whether a field was added, dropped or given another type.
#[derive(Debug, Clone, PartialEq)]
pub enum ChangeKind {
    Added(DataType),
    Dropped,
    Retyped { from: DataType, to: DataType },
}

/// Returns the differences from `old` to `new`. Fields match by name, in any letter case and order. For each struct,
/// the added fields come first, then the dropped ones, then the differences inside the others.
pub fn diff(old: &[Field], new: &[Field]) -> Vec<SchemaChange> {
    let mut changes = Vec::new();
    diff_fields(old, new, &[], &mut changes);
    changes
}

fn diff_fields(old: &[Field], new: &[Field], above: &[&str], changes: &mut Vec<SchemaChange>) {
    let by_name = |fields: &[Field]| -> HashMap<_, usize> {
        fields.iter().map(|field| name_key(&field.name)).zip(0..).collect()
    };
    let (in_old, in_new) = (by_name(old), by_name(new));
    let change = |field: &Field, kind| SchemaChange::new(&[above, &[&field.name]].concat(), kind);
    let added = new.iter().filter(|field| !in_old.contains_key(&name_key(&field.name)));
    changes.extend(added.map(|field| change(field, ChangeKind::Added(field.data_type.clone()))));
    let partners: Vec<_> =
        old.iter().map(|field| (field, in_new.get(&name_key(&field.name)))).collect();
    changes.extend(
        partners
            .iter()
            .filter(|(_, index)| index.is_none())
            .map(|(field, _)| change(field, ChangeKind::Dropped)),
    );
    for (field, &index) in partners.into_iter().filter_map(|(field, index)| Some((field, index?))) {
        diff_types(
            &field.data_type,
            &new[index].data_type,
            &[above, &[&field.name]].concat(),
            changes,
        );
    }
}

fn diff_types(old: &DataType, new: &DataType, path: &[&str], changes: &mut Vec<SchemaChange>) {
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
        _ => changes.push(SchemaChange::new(
            path,
            ChangeKind::Retyped { from: old.clone(), to: new.clone() },
        )),
    }
}

impl SchemaChange {
    fn new(path: &[&str], kind: ChangeKind) -> Self {
        Self { path: path.iter().map(|&part| part.into()).collect(), kind }
    }

    /// Whether the change is to this top-level column, or to a field nested in it.
    pub fn concerns(&self, column: &str) -> bool {
        name_key(&self.path[0]) == name_key(column)
    }

    /// Fails if the change introduces a void type or an empty struct, which no data file can store.
    pub fn check_storable(&self) -> Result<()> {
        let has_no_values = |part: &Type| {
            *part == Type::Atomic(DataType::Void) || *part == Type::Struct(Schema::default())
        };
        match &self.kind {
            ChangeKind::Added(new) | ChangeKind::Retyped { to: new, .. }
                if Type::of(new).has_type(&has_no_values) =>
            {
                Err(Error::unsupported(format!(
                    "a column that can hold no value, and the source would {self}. Give it a type in the source, or for a file of text or Parquet with --schema, or leave it out"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Applies the change to `schema` as a union: added fields are appended, and dropped fields stay. Fails on a change
    /// of type, unless the old type is void.
    pub fn unite(&self, schema: &mut Schema) -> Result<()> {
        match (&self.kind, self.path.split_last()) {
            (ChangeKind::Added(data_type), Some((name, above))) => {
                if let Some(parent) = schema.struct_mut(above) {
                    parent.columns.push(Column::new(name, Type::of(data_type)));
                }
            }
            (ChangeKind::Retyped { from: DataType::Void, to }, _) => {
                schema.type_mut(&self.path).into_iter().for_each(|slot| *slot = Type::of(to));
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

impl fmt::Display for SchemaChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.join("`.`");
        match &self.kind {
            ChangeKind::Added(data_type) => write!(f, "add `{path}` as {data_type}"),
            ChangeKind::Dropped => write!(f, "drop `{path}`"),
            ChangeKind::Retyped { from, to } => write!(f, "change `{path}` from {from} to {to}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TableSchema;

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
            diff(&old.fields, &new.fields).iter().map(SchemaChange::to_string).collect();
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
        let (narrow, wide) = (schema("a int"), schema("a long"));
        assert_eq!(narrow.union(&wide).unwrap().fields, wide.fields);
        assert_eq!(wide.union(&narrow).unwrap().fields, wide.fields);
        let error = old.union(&schema("a date")).unwrap_err();
        assert!(error.to_string().contains("`a` from int to date"));
    }
}
