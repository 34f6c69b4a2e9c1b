//! Schemas: as a table declares them ([`Schema`]), and as a scan sees them ([`TableSchema`]).

pub(crate) mod ddl;
pub(crate) mod declared;
pub(crate) mod diff;
mod json;
mod mapping;
pub(crate) mod widening;

use serde::Deserialize;
use weir_engine::file::in_microseconds;
use weir_engine::types::{Field, name_key};

pub use declared::{Column, Identity, Schema, Type};
pub use json::schema_fault;
pub(crate) use json::type_json;
pub(crate) use mapping::{MAPPING_MODE, MAX_COLUMN_ID, Mapping};

use crate::actions::Metadata;
use crate::{Error, Result};

/// The column of a change feed that says what kind of change a row is.
pub(crate) const CHANGE_TYPE: &str = "_change_type";
/// The table property that names the hidden column in which rewritten rows keep their row ids.
pub(crate) const ROW_ID_COLUMN: &str = "delta.rowTracking.materializedRowIdColumnName";
/// The table property that names the hidden column in which rewritten rows keep their commit versions.
pub(crate) const ROW_COMMIT_VERSION_COLUMN: &str =
    "delta.rowTracking.materializedRowCommitVersionColumnName";

/// The columns that a scan can read, and where their values come from.
#[derive(Debug, Clone)]
pub struct TableSchema {
    pub fields: Vec<Field>,
    /// Indexes into `fields`. These columns' values come from the log, never from the data files.
    pub partition_columns: Vec<usize>,
    pub(crate) row_tracking: Option<RowTracking>,
    /// Whether column mapping is on.
    pub(crate) is_mapped: bool,
    /// Whether timestamps in nanoseconds are read, as in the source of a write.
    pub(crate) takes_nanoseconds: bool,
    /// Present for a read of changes. The last three fields are then the change type, commit version and timestamp.
    pub(crate) changes: Option<ChangeReader>,
}

/// The names of the hidden columns in which rewritten rows keep their row ids and commit versions.
#[derive(Debug, Clone)]
pub(crate) struct RowTracking {
    pub id_column: Option<String>,
    pub commit_version_column: Option<String>,
}

impl TableSchema {
    /// Builds the schema of a Delta table, with its column mapping applied. Fails if the schema is malformed, or lacks
    /// a partition column.
    pub fn of_delta(metadata: &Metadata) -> Result<Self> {
        let property = |key: &str| metadata.property(key).map(str::to_owned);
        let mapping = Mapping::of(metadata)?;
        let fields = metadata.schema()?.mapped_fields(mapping)?;
        let index = |name: &String| {
            let index = fields.iter().position(|field| name_key(&field.name) == name_key(name));
            index.ok_or_else(|| Error::Schema(format!("it lacks the partition column `{name}`")))
        };
        let row_tracking = metadata.is_on("delta.enableRowTracking").then(|| RowTracking {
            id_column: property(ROW_ID_COLUMN),
            commit_version_column: property(ROW_COMMIT_VERSION_COLUMN),
        });
        Ok(Self {
            is_mapped: mapping != Mapping::None,
            partition_columns: metadata
                .partition_columns
                .iter()
                .map(index)
                .collect::<Result<_>>()?,
            fields,
            row_tracking,
            changes: None,
            takes_nanoseconds: false,
        })
    }

    /// Parses a list such as `id bigint, name string`.
    pub fn of_ddl(text: &str) -> Result<Self> {
        Ok(Self::of_fields(Schema::of_ddl(text)?.fields()))
    }

    /// Builds a schema without partition columns, column mapping or row tracking.
    pub fn of_fields(fields: Vec<Field>) -> Self {
        Self {
            fields,
            partition_columns: Vec::new(),
            row_tracking: None,
            is_mapped: false,
            changes: None,
            takes_nanoseconds: false,
        }
    }

    /// Builds the schema of a Parquet file. As in Spark, the schema that Spark stored in the footer wins over the
    /// inferred one, if it parses.
    pub fn of_parquet(spark_schema: Option<&str>, inferred: Vec<Field>) -> Self {
        let declared = spark_schema.and_then(|json| Schema::parse(json).ok());
        Self::of_fields(declared.map_or(inferred, |schema| schema.fields()))
    }

    /// Makes a source's top-level nanosecond timestamps readable as microseconds, provided that no value loses digits.
    pub fn taking_nanoseconds(mut self) -> Self {
        for Field { data_type, .. } in &mut self.fields {
            *data_type = in_microseconds(data_type).unwrap_or(data_type.clone());
        }
        Self { takes_nanoseconds: true, ..self }
    }

    /// Returns the union of both schemas' fields, for files that are read as one source. Where two types differ, the
    /// wider wins. Fails if neither widens to the other.
    pub fn union(&self, other: &Self) -> Result<Self> {
        let mut schema = Schema::of_fields(&self.fields);
        for change in diff::diff(&self.fields, &other.fields) {
            match &change.kind {
                diff::ChangeKind::Retyped { from, to } if widening::widens(to, from) => {}
                diff::ChangeKind::Retyped { from, to } if widening::widens(from, to) => {
                    schema.type_mut(&change.path).into_iter().for_each(|own| *own = Type::of(to))
                }
                _ => change.unite(&mut schema)?,
            }
        }
        Ok(Self::of_fields(schema.fields()))
    }
}

/// How changes are found: by row tracking, or from the change data feed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeReader {
    #[default]
    Tracked,
    Feed,
}
