//! Parses the names of the files in `_delta_log`.

use weir_engine::storage::Listed;
use weir_host::location::Root;

const VERSION_DIGITS: usize = 20;

/// A file directly in the log whose name starts with a version.
#[derive(Debug, Clone)]
pub struct LogFile {
    pub listed: Listed,
    pub version: u64,
    pub kind: LogFileKind,
}

/// What a file in the log is, by its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogFileKind {
    Commit,
    /// One of the `parts` files of a checkpoint.
    Checkpoint {
        parts: usize,
    },
    /// A checksum or a compaction.
    Other,
}

impl LogFile {
    /// Returns `None` unless the file is directly in the table's `_delta_log` and its name starts with a 20-digit
    /// version.
    pub fn parse(listed: &Listed, root: &Root) -> Option<Self> {
        let name = root.relative(&listed.location)?.strip_prefix("_delta_log/")?;
        let (digits, ending) = name.split_once('.').filter(|_| !name.contains('/'))?;
        let version = digits.parse().ok().filter(|_| digits.len() == VERSION_DIGITS)?;
        let kind = match ending.split('.').collect::<Vec<_>>()[..] {
            ["json"] => LogFileKind::Commit,
            // Readers ignore an empty checkpoint, which a writer that crashed can leave.
            _ if listed.size == 0 => LogFileKind::Other,
            ["checkpoint", "parquet"] | ["checkpoint", _, "parquet" | "json"] => {
                LogFileKind::Checkpoint { parts: 1 }
            }
            ["checkpoint", _, parts, "parquet"] => {
                parts.parse().map_or(LogFileKind::Other, |parts| LogFileKind::Checkpoint { parts })
            }
            _ => LogFileKind::Other,
        };
        Some(Self { listed: listed.clone(), version, kind })
    }

    pub fn is_commit(&self) -> bool {
        self.kind == LogFileKind::Commit
    }

    pub fn is_checkpoint(&self) -> bool {
        matches!(self.kind, LogFileKind::Checkpoint { .. })
    }
}
