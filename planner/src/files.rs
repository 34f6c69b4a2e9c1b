//! A table's data files, as plans read them.

use serde::{Deserialize, Serialize};
use weir_engine::dv::Descriptor;
use weir_engine::exec::FileId;

use crate::actions::Add;
use crate::statistics::LogStatistics;

/// A data file to read: its `add` action, its resolved location, and which of its rows are wanted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct DataFile {
    /// Identifies the file within one job.
    pub id: FileId,
    /// The file's location in the host's storage.
    pub location: String,
    /// The file's URI, as Spark shows it in `_metadata.file_path`.
    pub uri: String,
    pub add: Add,
    /// If present, only the live rows whose indexes are in this bitmap are read.
    pub only: Option<Descriptor>,
    /// Whether the scan reads only the rows whose indexes an earlier stage sends.
    pub awaits_positions: bool,
    /// Present when the file's rows are read as the changes of a commit.
    pub change: Option<ChangeOf>,
}

/// Assigns the files consecutive ids, starting at `first`.
pub fn numbered(files: Vec<DataFile>, first: FileId) -> Vec<DataFile> {
    files.into_iter().zip(first..).map(|(file, id)| DataFile { id, ..file }).collect()
}

impl DataFile {
    /// Restricts the file to the rows whose indexes an earlier stage sends.
    pub(crate) fn awaiting_positions(self) -> Self {
        Self { awaits_positions: true, ..self }
    }

    /// Returns the number of rows, deleted ones included. `None` if the statistics lack it or contradict it.
    pub fn physical_rows(&self) -> Option<u64> {
        LogStatistics::of(&self.add).credible_rows()
    }

    /// Returns the deletion vector's cardinality, or 0 without a vector. `None` if the log has a negative one.
    pub fn deleted_rows(&self) -> Option<u64> {
        self.add
            .deletion_vector
            .as_ref()
            .map_or(Some(0), |vector| vector.0.cardinality.try_into().ok())
    }

    /// Returns the number of rows that are not deleted. `None` if the log lacks the counts or they disagree.
    pub(crate) fn live_rows(&self) -> Option<u64> {
        self.physical_rows()?.checked_sub(self.deleted_rows()?)
    }

    /// Returns the number of live rows, or `None` if the deletion vector's descriptor is suspect and must be checked by
    /// reading the vector.
    pub(crate) fn counted_rows(&self) -> Option<u64> {
        let vector = self.add.deletion_vector.as_ref();
        self.live_rows().filter(|_| vector.is_none_or(|vector| vector.0.is_credible()))
    }
}

impl Add {
    /// Makes a [`DataFile`] of the action, given the storage location and the URI that the host resolved its path to.
    pub fn locate(self, location: String, uri: String) -> DataFile {
        DataFile { location, uri, add: self, ..DataFile::default() }
    }
}

/// The commit and the change type that all rows read from a file share.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ChangeOf {
    pub version: u64,
    /// In milliseconds since 1970.
    pub(crate) timestamp: i64,
    /// `None` for a change file, in which each row has its own type.
    pub(crate) is_insert: Option<bool>,
    pub(crate) is_update: bool,
}

impl ChangeOf {
    /// Returns the value of `_change_type`. `None` for a change file, which stores that column itself.
    pub(crate) fn change_type(self) -> Option<&'static str> {
        Some(match (self.is_insert?, self.is_update) {
            (false, false) => "delete",
            (true, false) => "insert",
            (false, true) => "update_preimage",
            (true, true) => "update_postimage",
        })
    }
}
