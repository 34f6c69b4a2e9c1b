//! The arguments of `weir merge`. These comments are the help text.

use clap::Args;
use weir_planner::MergeRequest;

use super::CommitArgs;
use super::sources::SourceArgs;
use super::tables::list;
use crate::error::Result;

#[derive(Args)]
#[command(after_help = "\
In --on and --when, the table is `t` and the source is `s`. The clauses are Spark's, in this order:
  MATCHED [AND condition] THEN UPDATE SET * | UPDATE SET column = value, ... | DELETE
  NOT MATCHED [AND condition] THEN INSERT * | INSERT (column, ...) VALUES (value, ...)
  NOT MATCHED BY SOURCE [AND condition] THEN UPDATE SET column = value, ... | DELETE")]
pub struct MergeArgs {
    /// A Delta table's folder
    pub table: String,
    #[command(flatten)]
    rows: SourceArgs,
    /// The Spark SQL condition under which two rows match, such as 't.id = s.id'
    #[arg(
        long,
        value_name = "EXPR",
        allow_hyphen_values = true,
        requires = "when",
        required_unless_present = "keys"
    )]
    on: Option<String>,
    /// In place of --on, the columns that must be equal. Without --when, matching rows are updated and the others inserted
    #[arg(long, value_name = "A,B", conflicts_with = "on")]
    keys: Option<String>,
    /// A clause, such as 'MATCHED THEN UPDATE SET *'. It may be repeated
    #[arg(long, value_name = "CLAUSE")]
    when: Vec<String>,
    /// Add the source's new columns and fields that the clauses assign, and widen the table's types where it allows that
    #[arg(long)]
    evolve: bool,
    #[command(flatten)]
    pub commit: CommitArgs,
}

impl MergeArgs {
    /// Builds the request. The condition and the clauses are parsed later, by the planner.
    pub fn request(&self) -> Result<MergeRequest> {
        Ok(MergeRequest {
            source: Some(self.rows.source.clone()),
            source_format: self.rows.reader.format(),
            source_options: self.rows.reader.options()?,
            schema: self.rows.schema.clone(),
            on: self.on.clone(),
            keys: list(&self.keys),
            when: self.when.clone(),
            evolve: self.evolve,
            ..MergeRequest::default()
        })
    }
}
