//! The arguments of the commands that erase and tidy. These comments are the help text.

use clap::Args;
use weir_planner::OptimizeRequest;

use super::tables::list;
use super::{CommitArgs, SummaryArgs};

#[derive(Args)]
pub struct ForgetArgs {
    /// The folder of a table that AutoCDC keeps
    pub target: String,
    /// A file of Parquet, CSV or JSON that has the target's key columns
    #[arg(long, value_name = "FILE")]
    pub keys_from: String,
    #[command(flatten)]
    pub reader: super::sources::FormatArgs,
    /// Go on although something else has changed the target's rows
    #[arg(long)]
    pub accept_outside_changes: bool,
    #[command(flatten)]
    pub commit: CommitArgs,
}

#[derive(Args)]
pub struct OptimizeArgs {
    /// A Delta table's folder
    pub table: String,
    /// Also rewrite every file that has a deletion vector, without its deleted rows
    #[arg(long)]
    purge: bool,
    /// Rewrite the rows so that each file has a narrow range of these columns
    #[arg(long, value_name = "A,B")]
    zorder_by: Option<String>,
    /// Only the partitions for which this Spark SQL condition is true
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
    /// In a clustered table, also rewrite the files that are clustered already
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    pub summary: SummaryArgs,
}

#[derive(Args)]
pub struct VacuumArgs {
    /// A Delta table's folder
    pub table: String,
    /// Keep the versions of this many hours [default: delta.deletedFileRetentionDuration, or a week]
    #[arg(long, value_name = "N")]
    pub retain_hours: Option<u32>,
    /// Allow fewer hours than the table asks for
    #[arg(long, requires = "retain_hours")]
    pub no_retention_check: bool,
    #[command(flatten)]
    pub summary: SummaryArgs,
}

impl OptimizeArgs {
    pub fn request(&self) -> OptimizeRequest {
        OptimizeRequest {
            purge: self.purge,
            zorder_by: list(&self.zorder_by),
            condition: self.condition.clone(),
            full: self.full,
        }
    }
}
