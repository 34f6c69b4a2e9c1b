//! Requests that create a table, add rows to it, redefine it, or go through its history.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Error, Result};

/// Adds a source's rows to a table, and creates the table if it is missing.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct WriteRequest {
    /// A file, a folder, a Delta table, or `-` for standard input. Absent when the host has the rows.
    pub source: Option<String>,
    /// When absent, the files' names tell it.
    pub source_format: Option<SourceFormat>,
    /// Spark's reader options, for CSV and JSON.
    pub source_options: BTreeMap<String, String>,
    /// The types of the source's columns, as DDL.
    pub schema: Option<String>,
    /// When absent, the table is created, and must not exist.
    pub mode: Option<WriteMode>,
    pub partition_by: Vec<String>,
    pub cluster_by: Vec<String>,
    pub properties: BTreeMap<String, String>,
    /// These two go into the metadata of a new table.
    pub name: Option<String>,
    pub description: Option<String>,
    /// These three narrow or widen an overwrite.
    pub replace_where: Option<String>,
    pub dynamic_partitions: bool,
    pub overwrite_schema: bool,
    /// Whether the table takes the source's new columns and wider types.
    pub evolve: bool,
    /// Whether values are cast to their columns' types.
    pub cast: bool,
    /// The same, but a value that the cast would round or cut is an error.
    pub cast_losslessly: bool,
    /// Whether it is an error if the source lacks a column that would then be NULL.
    pub require_all_columns: bool,
    /// Whether a name may have spaces or `,;{}()=` without column mapping. Spark reads such a table, and makes none.
    pub allow_any_names: bool,
}

/// What a write does with the rows that the table already has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WriteMode {
    Append,
    Overwrite,
}

/// The format of a source's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceFormat {
    Parquet,
    Csv,
    #[serde(alias = "jsonl")]
    Json,
    /// Arrow's IPC format for streams.
    Arrow,
}

/// Creates a table without rows.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct CreateRequest {
    /// Columns and constraints, as in the parentheses of a CREATE TABLE, or a schema in Spark's JSON.
    pub schema: String,
    pub name: Option<String>,
    pub description: Option<String>,
    pub partition_by: Vec<String>,
    pub cluster_by: Vec<String>,
    pub properties: BTreeMap<String, String>,
    /// As in a [`WriteRequest`].
    pub allow_any_names: bool,
}

/// Makes a table of a folder of Parquet files, which stay where they are.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ConvertRequest {
    /// The columns that the folders' names hold, as DDL. A column without a type is a string.
    pub partition_by: Option<String>,
    pub properties: BTreeMap<String, String>,
}

/// The changes are made in the order of these fields, in one commit.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AlterRequest {
    pub set: BTreeMap<String, String>,
    pub unset: Vec<String>,
    pub drop_constraints: Vec<String>,
    /// The new name of each column or field.
    pub rename_columns: BTreeMap<String, String>,
    /// Each is DDL, such as `address.zip string after city`.
    pub add_columns: Vec<String>,
    /// Each is a column or a field and its new type, such as `id bigint`.
    pub widen: Vec<String>,
    /// An empty list ends the clustering.
    pub cluster_by: Option<Vec<String>>,
    pub drop_columns: Vec<String>,
    /// The condition of each CHECK constraint, by its name.
    pub add_constraints: BTreeMap<String, String>,
}

/// Commits the rows and the definition that the table had at a version or a time.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RestoreRequest {
    pub version: Option<u64>,
    pub timestamp: Option<String>,
    /// Whether rows that `forget` erased may come back.
    pub undo_forget: bool,
}

/// Lists the table's commits, the latest first.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HistoryRequest {
    /// How many of the latest commits to give. All that the log has when absent.
    pub limit: Option<usize>,
}

impl WriteRequest {
    /// Refuses options that contradict each other.
    pub fn check(&self) -> Result<()> {
        let kinds = [self.replace_where.is_some(), self.dynamic_partitions, self.overwrite_schema];
        let cause = match kinds.into_iter().filter(|&is_chosen| is_chosen).count() {
            0 => return Ok(()),
            1 if self.mode == Some(WriteMode::Overwrite) => return Ok(()),
            1 => "need --mode overwrite",
            _ => "exclude each other",
        };
        Err(Error::Request(format!(
            "--replace-where, --dynamic-partitions and --overwrite-schema {cause}"
        )))
    }
}
