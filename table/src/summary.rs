//! What a table is made of, from its log alone.

use std::collections::BTreeMap;

use weir_planner::{DataFile, HistoryEntry};

use crate::table::Contents;
use crate::{Result, Table};

const RECENT_COMMITS: usize = 10;

/// The numbers of a table's files, bytes and rows.
#[derive(Debug, Clone)]
pub struct Summary {
    pub files: usize,
    pub files_with_deletion_vectors: usize,
    pub bytes: u64,
    /// The rows in the data files, including deleted ones. `None` when a file has no statistics.
    pub physical_rows: Option<u64>,
    pub deleted_rows: u64,
    /// `None` for a Parquet file.
    pub delta: Option<DeltaSummary>,
}

/// What only a Delta table has: a protocol, properties and commits.
#[derive(Debug, Clone)]
pub struct DeltaSummary {
    pub reader_version: i32,
    pub writer_version: i32,
    pub reader_features: Vec<String>,
    pub writer_features: Vec<String>,
    pub properties: BTreeMap<String, String>,
    /// The most recent commits, newest first.
    pub commits: Vec<HistoryEntry>,
}

impl Table {
    /// Summarizes this version from its log, without reading data files.
    pub fn summary(&self) -> Result<Summary> {
        let files = self.files(true)?;
        let delta = match &self.contents {
            Contents::Parquet(_) => None,
            Contents::Delta(version) => {
                let configuration = version.snapshot().table_configuration();
                let protocol = configuration.protocol();
                let [reader_features, writer_features] =
                    [protocol.reader_features(), protocol.writer_features()].map(|features| {
                        features.unwrap_or_default().iter().map(ToString::to_string).collect()
                    });
                Some(DeltaSummary {
                    reader_version: protocol.min_reader_version(),
                    writer_version: protocol.min_writer_version(),
                    reader_features,
                    writer_features,
                    properties: configuration
                        .metadata()
                        .configuration()
                        .clone()
                        .into_iter()
                        .collect(),
                    commits: self.history(Some(RECENT_COMMITS))?,
                })
            }
        };
        Ok(Summary {
            files: files.len(),
            files_with_deletion_vectors: files
                .iter()
                .filter(|file| file.add.deletion_vector.is_some())
                .count(),
            bytes: files.iter().map(|file| file.add.size).fold(0, u64::saturating_add),
            physical_rows: files
                .iter()
                .try_fold(0, |sum, file| file.physical_rows()?.checked_add(sum)),
            deleted_rows: files
                .iter()
                .filter_map(DataFile::deleted_rows)
                .fold(0, u64::saturating_add),
            delta,
        })
    }
}

impl Summary {
    /// Returns the number of rows that are not deleted, or `None` when a file has no statistics.
    pub fn live_rows(&self) -> Option<u64> {
        Some(self.physical_rows?.saturating_sub(self.deleted_rows))
    }

    /// Returns the fraction of physical rows that are deleted, from 0 to 1, or `None` when a file has no statistics.
    pub fn deleted_share(&self) -> Option<f64> {
        Some(self.deleted_rows as f64 / self.physical_rows?.max(1) as f64)
    }
}
