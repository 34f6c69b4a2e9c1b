//! What Delta requires of a table's columns, partition columns and clustering columns.

use std::collections::HashSet;

use weir_engine::types::{DataType, name_key, quoted};

use super::Redefinition;
use crate::changes::{COMMIT_TIMESTAMP, COMMIT_VERSION};
use crate::schema::CHANGE_TYPE;
use crate::scope::unresolved;
use crate::settings::STATISTICS_COLUMNS;
use crate::syntax::{split_list, split_path};
use crate::{Column, Error, Result, Schema, Type};

const MAX_CLUSTERING_COLUMNS: usize = 4;

/// Returns the first column or field name with a character that Delta allows only under column mapping.
pub(crate) fn needs_mapping(schema: &Schema) -> Option<&str> {
    let names = schema.all_columns().into_iter().map(|column| column.name.as_str());
    names
        .into_iter()
        .find(|name| name.contains([' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '=']))
}

/// Translates a path of physical names to logical names. `None` if the schema has no such field.
pub(crate) fn logical_path(schema: &Schema, physical: &[String]) -> Option<Vec<String>> {
    let columns = columns_along(schema, physical, Column::physical_name)?;
    Some(columns.iter().map(|column| column.name.clone()).collect())
}

/// The column and the struct fields that `path` names.
fn columns_along<'a>(
    schema: &'a Schema,
    path: &[String],
    name_of: fn(&Column) -> &str,
) -> Option<Vec<&'a Column>> {
    let mut fields = Some(schema);
    let step = |name: &String| {
        let mut candidates = fields?.columns.iter();
        let column = candidates.find(|column| name_key(name_of(column)) == name_key(name))?;
        fields = if let Type::Struct(inner) = &column.data_type { Some(inner) } else { None };
        Some(column)
    };
    path.iter().map(step).collect()
}

impl Redefinition<'_> {
    /// Fails if there are no columns, or if a name is empty, repeated, needs column mapping that the table lacks, or is
    /// reserved by the table's change data feed.
    pub(super) fn check_columns(&self) -> Result<()> {
        if self.schema.columns.is_empty() {
            return Err(Error::spark("DELTA_EMPTY_DATA", "a table needs at least one column"));
        }
        if self.schema.all_columns().iter().any(|column| column.name.is_empty()) {
            return Err(Error::spark(
                "DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES",
                "a column needs a name",
            ));
        }
        let nested =
            self.schema.all_columns().into_iter().flat_map(|column| column.data_type.structs());
        nested.chain([&self.schema]).try_for_each(check_unique_names)?;
        if !self.allows_any_names
            && !self.is_mapped().unwrap_or(true)
            && let Some(name) = needs_mapping(&self.schema)
        {
            let message = format!(
                "the name `{name}` needs column mapping. Rename the column, or set the property delta.columnMapping.mode=name"
            );
            return Err(Error::spark("DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES", message));
        }
        let reserved = [CHANGE_TYPE, COMMIT_VERSION, COMMIT_TIMESTAMP];
        match reserved.iter().find(|name| self.schema.index_of(name).is_some()) {
            Some(name) if self.state.has_change_feed() => Err(Error::spark(
                "DELTA_TABLE_ALREADY_CONTAINS_CDC_COLUMNS",
                format!("a table with a change feed cannot have a column named `{name}`"),
            )),
            _ => Ok(()),
        }
    }

    /// Fails if `delta.dataSkippingStatsColumns` names anything but a data column, since Spark would then fail every
    /// write to the table.
    pub(super) fn check_statistics_columns(&self) -> Result<()> {
        let listed =
            self.state.metadata.property(STATISTICS_COLUMNS).filter(|list| !list.is_empty());
        for name in listed.into_iter().flat_map(split_list) {
            let (path, partitions) = (split_path(&name), &self.state.metadata.partition_columns);
            let is_partition = partitions.iter().any(|own| name_key(own) == name_key(&path[0]));
            if is_partition || columns_along(&self.schema, &path, |column| &column.name).is_none() {
                let message = format!(
                    "{STATISTICS_COLUMNS} names {name}, which is no data column of the table"
                );
                return Err(Error::spark("DELTA_COLUMN_NOT_FOUND_IN_SCHEMA", message));
            }
        }
        Ok(())
    }

    /// Validates the partition columns, and respells each name as the schema has it.
    pub(super) fn resolve_partitions(&mut self) -> Result<()> {
        let (schema, mut seen) = (&self.schema, HashSet::new());
        for name in &mut self.state.metadata.partition_columns {
            let column = schema.column(name).or_else(|| schema.column(&split_path(name).join(".")));
            let column = column.ok_or_else(|| unresolved(&schema.fields(), name))?;
            name.clone_from(&column.name);
            if !column.data_type.data_type().is_atomic() || column.identity().is_some() {
                let kind = column
                    .identity()
                    .map_or(column.data_type.to_string(), |_| "an identity column".into());
                let message = format!("`{name}` is {kind}, which cannot be a partition column");
                return Err(Error::spark("DELTA_INVALID_PARTITION_COLUMN_TYPE", message));
            }
            if !seen.insert(&column.name) {
                return Err(repeated(name, "the partition columns"));
            }
        }
        if seen.len() == schema.columns.len() {
            let message = "at least one column must not be a partition column";
            return Err(Error::spark("DELTA_CANNOT_USE_ALL_COLUMNS_FOR_PARTITION", message));
        }
        Ok(())
    }

    /// Resolves any new clustering columns to physical paths. Fails if there are more than four, if one is repeated or
    /// was dropped, or if the table is also partitioned.
    pub(super) fn resolve_clustering(&mut self) -> Result<()> {
        if let Some(names) = self.cluster_by.take() {
            let paths = names.iter().map(|name| clustering_path(&self.schema, name));
            self.state.clustering = paths.collect::<Result<_>>()?;
        }
        let paths = &self.state.clustering;
        if paths.len() > MAX_CLUSTERING_COLUMNS {
            let message =
                format!("a table has at most {MAX_CLUSTERING_COLUMNS} clustering columns");
            return Err(Error::spark("DELTA_CLUSTER_BY_INVALID_NUM_COLUMNS", message));
        }
        if !paths.is_empty() && !self.state.metadata.partition_columns.is_empty() {
            let message = "a table is partitioned or clustered, and never both";
            return Err(Error::spark("DELTA_CLUSTER_BY_WITH_PARTITIONED_BY", message));
        }
        for (index, path) in paths.iter().enumerate() {
            let Some(names) = logical_path(&self.schema, path) else {
                let old = self.old.and_then(|old| logical_path(&old.metadata.schema().ok()?, path));
                let message = format!(
                    "the table is clustered by {}, so it needs that column. Change the clustering columns first",
                    quoted(&old.as_ref().unwrap_or(path).join("."))
                );
                return Err(Error::spark("DELTA_UNSUPPORTED_DROP_CLUSTERING_COLUMN", message));
            };
            if paths[..index].contains(path) {
                return Err(repeated(&names.join("."), "the clustering columns"));
            }
        }
        Ok(())
    }
}

/// Resolves a clustering column to its path of physical names. Fails if its type has no min/max statistics.
pub(crate) fn clustering_path(schema: &Schema, name: &str) -> Result<Vec<String>> {
    let columns = columns_along(schema, &split_path(name), |column| &column.name);
    let columns = columns.ok_or_else(|| unresolved(&schema.fields(), name))?;
    let data_type = columns.last().map_or(DataType::Void, |leaf| leaf.data_type.data_type());
    if !data_type.has_bounds() {
        let message = format!("`{name}` is {data_type}, which has no statistics to cluster by");
        return Err(Error::spark("DELTA_CLUSTERING_COLUMNS_DATATYPE_NOT_SUPPORTED", message));
    }
    Ok(columns.iter().map(|column| column.physical_name().into()).collect())
}

/// Fails if two of `fields` have the same name, ignoring letter case. Nested structs are not checked.
pub(crate) fn check_unique_names(fields: &Schema) -> Result<()> {
    let mut seen = HashSet::new();
    match fields.columns.iter().find(|column| !seen.insert(name_key(&column.name))) {
        Some(column) => {
            Err(repeated(&column.name, "the schema, in which letter case does not count"))
        }
        None => Ok(()),
    }
}

fn repeated(name: &str, list: &str) -> Error {
    Error::spark("DELTA_DUPLICATE_COLUMNS_FOUND", format!("`{name}` occurs twice in {list}"))
}
