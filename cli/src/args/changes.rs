//! The arguments of `weir changes`. These comments are the help text.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use weir_engine::time::Zone;
use weir_planner::changes::RangeOptions;
use weir_planner::{ChangesRequest, ScanRequest};

use super::OutputArgs;
use crate::error::{Error, Result};

#[derive(Args)]
pub struct ChangesArgs {
    /// A Delta table's folder
    pub table: String,
    /// The first version whose changes are read
    #[arg(long, value_name = "N")]
    from_version: Option<u64>,
    /// Start at this time, such as '2026-01-31 12:00:00'
    #[arg(long, value_name = "T")]
    from_timestamp: Option<String>,
    /// The last version whose changes are read [default: the latest]
    #[arg(long, value_name = "N")]
    to_version: Option<u64>,
    /// End at this time
    #[arg(long, value_name = "T")]
    to_timestamp: Option<String>,
    /// Go on from where this file says, and move it. Without it or a start, begin with all the rows
    #[arg(long, value_name = "FILE")]
    pub cursor: Option<String>,
    /// Leave out the commit at the start
    #[arg(long)]
    from_exclusive: bool,
    /// Leave out the commit at the end
    #[arg(long)]
    to_exclusive: bool,
    #[arg(long, default_value = "tracked")]
    reader: ReaderName,
    /// What the tracked reader drops [default: drop-carryovers]
    #[arg(long)]
    dedup: Option<DedupName>,
    /// Show a row's delete and its insert as update_preimage and update_postimage
    #[arg(long)]
    compute_updates: bool,
    #[command(flatten)]
    pub rows: OutputArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum ReaderName {
    /// From row ids. It needs delta.enableRowTracking
    Tracked,
    /// The change data feed. It needs delta.enableChangeDataFeed
    Feed,
}

#[derive(Clone, Copy, ValueEnum)]
enum DedupName {
    /// Nothing: every row of every added and removed file
    None,
    /// Rows that were only copied
    DropCarryovers,
    /// Those, and every change between a row's first and its last
    NetChanges,
}

/// Resolves the links and the `..` in the path of a file that may not exist yet.
fn resolved(path: &str) -> PathBuf {
    let path = Path::new(".").join(path);
    let in_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder).unwrap_or(path)
}

impl ChangesArgs {
    /// Builds the request, with the columns, filter and limit of the given scan. Timestamps are read in
    /// `zone`. An invalid range, or a cursor file that is also the output, is a usage error.
    pub fn request(
        &self,
        ScanRequest { columns, condition, limit }: ScanRequest,
        zone: &Zone,
    ) -> Result<ChangesRequest> {
        if let (Some(cursor), Some(output)) = (&self.cursor, &self.rows.output)
            && resolved(cursor) == resolved(output)
        {
            return Err(Error::Usage("--cursor and --output name the same file".into()));
        }
        let request = ChangesRequest {
            from_version: self.from_version,
            from_timestamp: self.from_timestamp.clone(),
            to_version: self.to_version,
            to_timestamp: self.to_timestamp.clone(),
            from_exclusive: self.from_exclusive,
            to_exclusive: self.to_exclusive,
            reader: match self.reader {
                ReaderName::Tracked => weir_planner::ChangeReader::Tracked,
                ReaderName::Feed => weir_planner::ChangeReader::Feed,
            },
            dedup: self.dedup.map(|dedup| match dedup {
                DedupName::None => weir_planner::Dedup::None,
                DedupName::DropCarryovers => weir_planner::Dedup::DropCarryovers,
                DedupName::NetChanges => weir_planner::Dedup::NetChanges,
            }),
            cursor: self.cursor.clone(),
            compute_updates: self.compute_updates,
            columns,
            condition,
            limit,
        };
        RangeOptions::new(&request, zone).map_err(|error| Error::Usage(error.to_string()))?;
        Ok(request)
    }
}
