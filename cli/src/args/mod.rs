//! The command line. These comments are the help text.

mod autocdc;
mod changes;
mod merge;
mod pairs;
mod sources;
mod tables;
mod upkeep;

use std::num::NonZeroUsize;

use clap::{Args, Parser, ValueEnum};
use weir_engine::time::Zone;
use weir_planner::{CommitOptions, KeyList, split_list};
use weir_table::{AsOf, StorageOptions, TableOptions};

pub use autocdc::{AdoptArgs, AutoCdcArgs};
pub use changes::ChangesArgs;
pub use merge::MergeArgs;
pub use tables::{AlterArgs, ConvertArgs, CreateArgs, HistoryArgs, RestoreArgs, WriteArgs};
pub use upkeep::{ForgetArgs, OptimizeArgs, VacuumArgs};

use crate::error::{Error, Result};

/// Read, write and maintain Delta Lake tables, with Spark's answers and no JVM.
#[derive(Parser)]
#[command(name = "weir", version)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Subcommand,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(clap::Subcommand)]
pub enum Subcommand {
    /// Print a table's rows, without the deleted ones
    Scan(ScanArgs),
    /// Count a table's rows, from its log when that is enough
    Count(CountArgs),
    /// Show a table's schema, features, files, deleted rows and recent commits
    Inspect(InspectArgs),
    /// List a table's commits, the latest first
    History(HistoryArgs),
    /// Create a table from a source's rows, append them, or overwrite with them, in one commit
    Write(Box<WriteArgs>),
    /// Create an empty table from a list of columns
    Create(CreateArgs),
    /// Make a Delta table of a folder of Parquet files, in place
    Convert(ConvertArgs),
    /// Change a table's properties, columns, constraints or clustering, in one commit
    Alter(Box<AlterArgs>),
    /// Take a table back to an earlier version, in a new commit
    Restore(RestoreArgs),
    /// Give new values to the rows that match a condition, in one commit
    Update(UpdateArgs),
    /// Delete the rows that match a condition, in one commit
    Delete(DeleteArgs),
    /// Update, delete and insert rows by matching them with a source's, in one commit
    Merge(Box<MergeArgs>),
    /// Apply a batch of change events to a table that keeps their history, or their latest state
    Autocdc(Box<AutoCdcArgs>),
    /// Make an SCD2 target of AutoCDC from a history that something else kept
    Adopt(Box<AdoptArgs>),
    /// Print the rows that some commits inserted, deleted and updated
    Changes(ChangesArgs),
    /// Find the most frequent keys, which make a join or a grouping slow
    Skew(SkewArgs),
    /// Erase keys from an AutoCDC target and from its hidden state, in one commit
    Forget(ForgetArgs),
    /// Merge small files, or cluster rows, and change no data
    Optimize(OptimizeArgs),
    /// Delete the files that no retained version needs
    Vacuum(VacuumArgs),
    /// Print the script with which a shell completes Weir's commands and flags
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub struct CommonArgs {
    /// Zone for timestamps that name none, and for printing them [default: UTC]
    #[arg(long, global = true, value_name = "ZONE", value_parser = Zone::parse, allow_hyphen_values = true)]
    pub time_zone: Option<Zone>,
    /// Threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Memory to stay within, such as 512MB or 4GiB [default: a quarter of the machine]
    #[arg(long, global = true, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    pub memory_limit: Option<u64>,
    /// A setting of the object store, such as aws_region=eu-west-1. It may be repeated
    #[arg(long, global = true, value_name = "NAME=VALUE")]
    pub storage_option: Vec<String>,
    /// Print the plan, and read no rows
    #[arg(long, global = true)]
    pub explain: bool,
    /// Print counts and timings as JSON on standard error
    #[arg(long, global = true)]
    pub metrics: bool,
}

#[derive(Args)]
pub struct TableArgs {
    /// A Delta table's folder, or a Parquet file
    pub table: String,
    /// Read this version of the table
    #[arg(long, value_name = "N", conflicts_with = "timestamp")]
    version: Option<u64>,
    /// Read the table as it was at this time, such as '2026-01-31 12:00:00'
    #[arg(long, value_name = "T")]
    timestamp: Option<String>,
}

#[derive(Args)]
pub struct ScanArgs {
    #[command(flatten)]
    pub source: TableArgs,
    #[command(flatten)]
    pub rows: OutputArgs,
    #[command(flatten)]
    pub keys: KeyListArgs,
}

#[derive(Args)]
pub struct KeyListArgs {
    /// Take only the rows whose keys are in this file of Parquet, CSV or JSON
    #[arg(long, value_name = "FILE", requires = "on")]
    keys_from: Option<String>,
    /// The key's columns, which the table and that file both have
    #[arg(long, value_name = "A,B", requires = "keys_from")]
    on: Option<String>,
    #[command(flatten)]
    reader: sources::FormatArgs,
}

#[derive(Args)]
pub struct OutputArgs {
    /// Columns to print, in order. A dot reaches into a struct
    #[arg(long, value_name = "A,B")]
    pub columns: Option<String>,
    /// Keep the rows for which this Spark SQL condition is true
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    pub condition: Option<String>,
    /// Stop after this many rows
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,
    /// [default: by the output's extension; else table on a terminal, and csv elsewhere]
    #[arg(long)]
    pub format: Option<Format>,
    /// Write to this file, which appears only when it is complete
    #[arg(long, value_name = "FILE")]
    pub output: Option<String>,
    /// CSV has an apostrophe before text that a spreadsheet would run. With false, text is exact. With true or no value, all text that starts with = + - or @ has one
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    pub escape_formulas: Option<bool>,
}

#[derive(Args)]
pub struct CountArgs {
    #[command(flatten)]
    pub keys: KeyListArgs,
    #[command(flatten)]
    pub source: TableArgs,
    /// Count the rows for which this Spark SQL condition is true
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    pub condition: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct SkewArgs {
    #[command(flatten)]
    pub source: TableArgs,
    /// The key's columns
    #[arg(long, value_name = "A,B")]
    pub by: String,
    /// How many keys to print [default: 10]
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Count the rows for which this Spark SQL condition is true
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    pub condition: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct InspectArgs {
    #[command(flatten)]
    pub source: TableArgs,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct UpdateArgs {
    /// A Delta table's folder
    pub table: String,
    /// A column or a struct's field, and its new value in Spark SQL. Every value reads the old row
    #[arg(long, value_name = "COLUMN = EXPR", required = true)]
    pub set: Vec<String>,
    /// Update the rows for which this Spark SQL condition is true [default: all rows]
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    pub condition: Option<String>,
    #[command(flatten)]
    pub keys: KeyListArgs,
    #[command(flatten)]
    pub commit: CommitArgs,
}

#[derive(Args)]
pub struct DeleteArgs {
    /// A Delta table's folder
    pub table: String,
    /// Delete the rows for which this Spark SQL condition is true
    #[arg(
        long = "where",
        value_name = "EXPR",
        allow_hyphen_values = true,
        required_unless_present_any = ["all", "keys_from"]
    )]
    pub condition: Option<String>,
    /// Delete every row
    #[arg(long, conflicts_with_all = ["condition", "keys_from"])]
    pub all: bool,
    #[command(flatten)]
    pub keys: KeyListArgs,
    #[command(flatten)]
    pub commit: CommitArgs,
}

#[derive(Args)]
pub struct CommitArgs {
    /// The job that this run belongs to, so that a repeated batch does nothing
    #[arg(long, value_name = "NAME", requires = "batch_id")]
    app_id: Option<String>,
    /// This run's number within that job. It must rise from run to run
    #[arg(long, value_name = "N", requires = "app_id")]
    batch_id: Option<i64>,
    #[command(flatten)]
    pub summary: SummaryArgs,
}

#[derive(Args, Clone, Copy)]
pub struct SummaryArgs {
    /// Say what would change, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Aligned, for people
    Table,
    Csv,
    /// One JSON object on each line
    Jsonl,
    /// An Arrow IPC stream
    Arrow,
    Parquet,
    /// Decode everything, and print only the number of rows
    Null,
}

impl CommonArgs {
    /// The zone in which arguments are read and results are printed.
    pub fn zone(&self) -> Zone {
        self.time_zone.clone().unwrap_or_else(Zone::utc)
    }

    /// Returns the thread, memory and storage options. An invalid `--storage-option` is a usage error.
    pub fn options(&self) -> Result<TableOptions> {
        // clap's own error would repeat the value, which can be a secret.
        let pairs = self
            .storage_option
            .iter()
            .map(|option| option.split_once('=').map(|(name, value)| (name.into(), value.into())));
        let pairs = pairs.collect::<Option<Vec<_>>>();
        let pairs = pairs.ok_or_else(|| Error::Usage("a --storage-option is NAME=VALUE".into()))?;
        Ok(TableOptions {
            threads: self.threads,
            memory_limit: self.memory_limit.map(|bytes| bytes.try_into().unwrap_or(usize::MAX)),
            storage_options: StorageOptions::new(pairs)
                .map_err(|error| Error::Usage(error.to_string()))?,
            ..TableOptions::default()
        })
    }
}

impl KeyListArgs {
    /// Returns the key list that `--keys-from` and `--on` describe, or `None` without them. Format options
    /// with no key file are a usage error.
    pub fn list(&self) -> Result<Option<KeyList>> {
        let (source_format, source_options) = (self.reader.format(), self.reader.options()?);
        let Some((from, on)) = self.keys_from.clone().zip(self.on.as_deref().map(split_list))
        else {
            let is_unused = source_format.is_some() || !source_options.is_empty();
            let cause = "--source-format and --source-option describe the file of --keys-from";
            return if is_unused { Err(Error::Usage(cause.into())) } else { Ok(None) };
        };
        Ok(Some(KeyList { from, source_format, source_options, on }))
    }
}

impl CommitArgs {
    pub fn options(&self) -> CommitOptions {
        CommitOptions {
            dry_run: self.summary.dry_run,
            app_id: self.app_id.clone(),
            batch_id: self.batch_id,
            ..CommitOptions::default()
        }
    }
}

impl From<SummaryArgs> for CommitArgs {
    fn from(summary: SummaryArgs) -> Self {
        Self { app_id: None, batch_id: None, summary }
    }
}

impl TableArgs {
    /// Returns the version or time at which to read the table. A timestamp without a zone is read in `zone`.
    pub fn as_of(&self, zone: &Zone) -> Result<AsOf> {
        let options = TableOptions {
            version: self.version,
            timestamp: self.timestamp.clone(),
            ..TableOptions::default()
        };
        options.as_of(zone).map_err(|error| Error::Usage(error.to_string()))
    }
}
