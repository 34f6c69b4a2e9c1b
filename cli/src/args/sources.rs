//! The arguments that say where rows come from, and how they are written. These comments are the help text.

use std::collections::BTreeMap;

use clap::{Args, ValueEnum};
use weir_planner::SourceFormat;

use super::pairs::{Pair, pair, unique};
use crate::error::Result;

#[derive(Args)]
pub struct SourceArgs {
    /// A file or a folder of Parquet, CSV or JSON, a Delta table, or `-` for standard input
    #[arg(long, value_name = "PATH", requires_if("-", "source_format"))]
    pub source: String,
    #[command(flatten)]
    pub reader: FormatArgs,
    /// The types of the source's columns, such as 'id bigint, price decimal(12,2)'
    #[arg(long, value_name = "DDL")]
    pub schema: Option<String>,
}

#[derive(Args)]
pub struct FormatArgs {
    /// [default: by the files' names]
    #[arg(long, value_name = "FORMAT")]
    source_format: Option<FileFormat>,
    /// One of Spark's options for CSV and JSON: header, sep, quote, escape, nullValue, encoding, dateFormat, timestampFormat or locale. It may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    source_option: Vec<Pair>,
}

#[derive(Clone, Copy, ValueEnum)]
enum FileFormat {
    Parquet,
    Csv,
    /// Objects on their own lines, one after another, or in an array
    #[value(alias = "jsonl")]
    Json,
    /// An Arrow IPC stream
    Arrow,
}

impl FormatArgs {
    /// Returns the chosen format. `None` means that it is inferred from the file names.
    pub fn format(&self) -> Option<SourceFormat> {
        self.source_format.map(|format| match format {
            FileFormat::Parquet => SourceFormat::Parquet,
            FileFormat::Csv => SourceFormat::Csv,
            FileFormat::Json => SourceFormat::Json,
            FileFormat::Arrow => SourceFormat::Arrow,
        })
    }

    /// Returns the `--source-option` pairs. A name with two different values is a usage error.
    pub fn options(&self) -> Result<BTreeMap<String, String>> {
        unique(&self.source_option)
    }
}
