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
    /// When absent, the format is inferred from the files' names.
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
    /// `name` and `description` go into the metadata of a new table.
    pub name: Option<String>,
    pub description: Option<String>,
    /// Limits an overwrite to the rows that meet this condition. Every new row must meet it too.
    pub replace_where: Option<String>,
    /// Whether an overwrite replaces only the partitions that get new rows.
    pub dynamic_partitions: bool,
    /// Whether an overwrite also replaces the table's columns and partitioning.
    pub overwrite_schema: bool,
    /// Whether the table takes the source's new columns and wider types.
    pub evolve: bool,
    /// Whether values are cast to their columns' types.
    pub cast: bool,
    /// Like `cast`, but a value that the cast would round or truncate is an error.
    pub cast_losslessly: bool,
    /// Whether to fail if the source lacks a column that would otherwise be filled with NULL.
    pub require_all_columns: bool,
    /// Whether a column name may have spaces or `,;{}()=` without column mapping. Spark can read such a table, but does
    /// not create one.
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

/// Changes a table's definition. The changes are applied in the order of these fields, in one commit.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AlterRequest {
    pub set: BTreeMap<String, String>,
    pub unset: Vec<String>,
    pub drop_constraints: Vec<String>,
    /// The new name of each column or field.
    pub rename_columns: BTreeMap<String, String>,
    /// The columns to add, each as DDL such as `address.zip string after city`.
    pub add_columns: Vec<String>,
    /// The columns or fields to widen, each with its new type, such as `id bigint`.
    pub widen: Vec<String>,
    /// The new clustering columns. An empty list turns clustering off.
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
    /// How many of the latest commits to return. When absent, every commit in the log is returned.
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
