//! The arguments of the commands that create, load, alter and restore a table. These comments are the help text.

use clap::{ArgGroup, Args, ValueEnum};
use weir_planner::{
    AlterRequest, ConvertRequest, CreateRequest, RestoreRequest, WriteMode, WriteRequest,
    split_list,
};

use super::pairs::{Pair, pair, unique};
use super::sources::SourceArgs;
use super::{CommitArgs, SummaryArgs};
use crate::error::{Error, Result};

#[derive(Args)]
pub struct WriteArgs {
    /// A Delta table's folder, or a new or empty one
    pub table: String,
    #[command(flatten)]
    rows: SourceArgs,
    /// What to do with the rows that the table has. Without it, the table must not exist
    #[arg(long)]
    mode: Option<Mode>,
    #[command(flatten)]
    definition: DefinitionArgs,
    /// Overwrite only the rows for which this Spark SQL condition is true. It must be true of every new row
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true, group = "reach")]
    replace_where: Option<String>,
    /// Overwrite only the partitions that get new rows
    #[arg(long, group = "reach")]
    dynamic_partitions: bool,
    /// Overwrite the table's columns and partitioning too
    #[arg(long, group = "reach")]
    overwrite_schema: bool,
    /// Add the source's new columns and fields to the table, and widen its types where it allows that
    #[arg(long)]
    evolve: bool,
    /// Cast values to their columns' types, as an INSERT does. A value that does not fit is an error
    #[arg(long)]
    cast: bool,
    #[command(flatten)]
    pub commit: CommitArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    Append,
    Overwrite,
}

#[derive(Args)]
struct DefinitionArgs {
    /// The new table's partition columns
    #[arg(long, value_name = "A,B", conflicts_with = "cluster_by")]
    partition_by: Option<String>,
    /// The columns by which `weir optimize` will cluster the new table's rows
    #[arg(long, value_name = "A,B")]
    cluster_by: Option<String>,
    /// A property of the new table, such as delta.enableDeletionVectors=true. It may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    property: Vec<Pair>,
}

#[derive(Args)]
pub struct CreateArgs {
    /// A new or empty folder
    pub table: String,
    /// Columns and constraints, as in a CREATE TABLE: 'id bigint not null, note string default "none"'
    #[arg(long, value_name = "DDL", alias = "columns", alias = "ddl")]
    schema: String,
    #[command(flatten)]
    definition: DefinitionArgs,
    #[command(flatten)]
    pub summary: SummaryArgs,
}

#[derive(Args)]
pub struct ConvertArgs {
    /// A folder of Parquet files
    pub table: String,
    /// The columns in the names of its folders, such as 'year int, region string'. One without a type is a string
    #[arg(long, value_name = "DDL")]
    partition_by: Option<String>,
    /// A property of the new table. It may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    property: Vec<Pair>,
    #[command(flatten)]
    pub summary: SummaryArgs,
}

#[derive(Args)]
#[command(
    after_help = "Each option may be repeated. The changes are made in the order above, in one commit."
)]
pub struct AlterArgs {
    /// A Delta table's folder
    pub table: String,
    #[command(flatten)]
    changes: Alterations,
    #[command(flatten)]
    pub summary: SummaryArgs,
}

#[derive(Args)]
#[group(required = true, multiple = true)]
struct Alterations {
    /// Set a property, and give the table the feature that it needs
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair, alias = "property", alias = "set-property")]
    set: Vec<Pair>,
    /// Remove a property
    #[arg(long, value_name = "KEY", alias = "unset-property")]
    unset: Vec<String>,
    /// Remove a CHECK constraint
    #[arg(long, value_name = "NAME")]
    drop_constraint: Vec<String>,
    /// Rename a column or a struct's field, under column mapping
    #[arg(long, value_name = "OLD=NEW", value_parser = pair)]
    rename_column: Vec<Pair>,
    /// Add a column or a struct's field, such as 'address.zip string after city'
    #[arg(long, value_name = "DDL")]
    add_column: Vec<String>,
    /// Give a column a wider type, such as 'id bigint'
    #[arg(long, value_name = "DDL")]
    widen: Vec<String>,
    /// Choose the clustering columns. With '', there are none
    #[arg(long, value_name = "A,B")]
    cluster_by: Option<String>,
    /// Drop a column or a struct's field, under column mapping
    #[arg(long, value_name = "NAME")]
    drop_column: Vec<String>,
    /// Add a CHECK constraint, which every row must keep already, such as 'positive=amount > 0'
    #[arg(long, value_name = "NAME=EXPR", value_parser = pair)]
    add_constraint: Vec<Pair>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("point").required(true)))]
pub struct RestoreArgs {
    /// A Delta table's folder
    pub table: String,
    /// The version to go back to
    #[arg(long, value_name = "N", group = "point")]
    version: Option<u64>,
    /// Go back to the table as it was at this time, such as '2026-01-31 12:00:00'
    #[arg(long, value_name = "T", group = "point")]
    timestamp: Option<String>,
    /// Go on although rows that `weir forget` erased come back
    #[arg(long)]
    undo_forget: bool,
    #[command(flatten)]
    pub summary: SummaryArgs,
}

#[derive(Args)]
pub struct HistoryArgs {
    /// A Delta table's folder
    pub table: String,
    /// Print only this many of the latest commits
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl WriteArgs {
    /// Builds the request. Options that contradict each other are a usage error.
    pub fn request(&self) -> Result<WriteRequest> {
        let request = WriteRequest {
            source: Some(self.rows.source.clone()),
            source_format: self.rows.reader.format(),
            source_options: self.rows.reader.options()?,
            schema: self.rows.schema.clone(),
            mode: self.mode.map(|mode| match mode {
                Mode::Append => WriteMode::Append,
                Mode::Overwrite => WriteMode::Overwrite,
            }),
            partition_by: list(&self.definition.partition_by),
            cluster_by: list(&self.definition.cluster_by),
            properties: unique(&self.definition.property)?,
            replace_where: self.replace_where.clone(),
            dynamic_partitions: self.dynamic_partitions,
            overwrite_schema: self.overwrite_schema,
            evolve: self.evolve,
            cast: self.cast,
            ..WriteRequest::default()
        };
        request.check().map_err(|error| Error::Usage(error.to_string()))?;
        Ok(request)
    }
}

impl CreateArgs {
    /// Builds the request. A property with two different values is a usage error.
    pub fn request(&self) -> Result<CreateRequest> {
        Ok(CreateRequest {
            schema: self.schema.clone(),
            partition_by: list(&self.definition.partition_by),
            cluster_by: list(&self.definition.cluster_by),
            properties: unique(&self.definition.property)?,
            ..CreateRequest::default()
        })
    }
}

impl ConvertArgs {
    /// Builds the request. A property with two different values is a usage error.
    pub fn request(&self) -> Result<ConvertRequest> {
        Ok(ConvertRequest {
            partition_by: self.partition_by.clone(),
            properties: unique(&self.property)?,
        })
    }
}

impl AlterArgs {
    /// Builds the request. A property, column or constraint that is given two different values is a usage
    /// error.
    pub fn request(&self) -> Result<AlterRequest> {
        let changes = &self.changes;
        let trimmed = |pairs: &[Pair]| {
            unique(&Vec::from_iter(
                pairs.iter().map(|(name, value)| (name.clone(), value.trim().into())),
            ))
        };
        Ok(AlterRequest {
            set: unique(&changes.set)?,
            unset: changes.unset.clone(),
            drop_constraints: changes.drop_constraint.clone(),
            rename_columns: trimmed(&changes.rename_column)?,
            add_columns: changes.add_column.clone(),
            widen: changes.widen.clone(),
            cluster_by: changes.cluster_by.as_ref().map(|_| list(&changes.cluster_by)),
            drop_columns: changes.drop_column.iter().flat_map(|names| split_list(names)).collect(),
            add_constraints: trimmed(&changes.add_constraint)?,
        })
    }
}

impl RestoreArgs {
    pub fn request(&self) -> RestoreRequest {
        RestoreRequest {
            version: self.version,
            timestamp: self.timestamp.clone(),
            undo_forget: self.undo_forget,
        }
    }
}

/// Splits a comma-separated list of names. An absent or empty argument is the empty list.
pub(super) fn list(names: &Option<String>) -> Vec<String> {
    names.as_deref().filter(|names| !names.is_empty()).map_or(Vec::new(), split_list)
}
