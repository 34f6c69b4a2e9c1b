//! Lists one commit's raw changes, as files and the rows to read from each.

use std::collections::HashMap;

use weir_engine::pairing::PairSide;

use super::{LoggedCommit, RangeOptions};
use crate::actions::{Add, Cdc, Remove};
use crate::{ChangeOf, ChangeReader, DataFile, Dedup, Error, Result, TableSchema};

impl LoggedCommit {
    /// Returns the commit's change files if the feed reader should use those, and else its deletes followed by its
    /// inserts. The files' locations are not yet set.
    pub(super) fn raw_files(
        &self,
        options: &RangeOptions,
        schema: &TableSchema,
    ) -> Result<Vec<DataFile>> {
        let stored: Vec<_> = self.actions.iter().flat_map(|action| &action.cdc).collect();
        if options.reader == ChangeReader::Feed && (!stored.is_empty() || self.is_idle_merge()) {
            let add = |file: &Cdc| Add {
                path: file.path.clone(),
                partition_values: file.partition_values.clone(),
                size: file.size,
                ..Add::default()
            };
            return Ok(stored.into_iter().map(|file| self.file(add(file), None)).collect());
        }
        let adds: Vec<_> = self
            .actions
            .iter()
            .flat_map(|action| &action.add)
            .filter(|add| add.data_change)
            .collect();
        let mut unpaired: HashMap<_, _> = adds.iter().map(|&add| (&add.path, add)).collect();
        let (mut deletes, mut inserts) = (Vec::new(), Vec::new());
        // Without deduplication, the tracked reader also shows the rows that a file's `remove` and `add` share.
        let takes_differences =
            options.reader == ChangeReader::Feed || options.dedup != Dedup::None;
        for remove in self
            .actions
            .iter()
            .flat_map(|action| &action.remove)
            .filter(|remove| remove.data_change)
        {
            let old =
                self.as_added(remove, unpaired.get(&remove.path).copied(), options, schema)?;
            let identity = |file: &Add| (file.base_row_id, file.default_row_commit_version);
            let is_pair = |new: &&&Add| {
                takes_differences
                    && (options.reader == ChangeReader::Feed || identity(new) == identity(&old))
            };
            let Some(&new) = unpaired.get(&remove.path).filter(is_pair) else {
                deletes.push(self.file(old, Some(false)));
                continue;
            };
            if options.reader == ChangeReader::Feed
                && old.deletion_vector.is_none()
                && new.deletion_vector.is_none()
            {
                return Err(self
                    .malformed(format!("removes and adds {} with no deletion vector", new.path)));
            }
            unpaired.remove(&remove.path);
            // The rows that are live on one side and deleted on the other.
            let difference = |own: &Add, other: &Add, is_insert| {
                Some(DataFile {
                    only: Some(other.deletion_vector.clone()?.0),
                    ..self.file(own.clone(), Some(is_insert))
                })
            };
            deletes.extend(difference(&old, new, false));
            inserts.extend(difference(new, &old, true));
        }
        inserts.extend(
            adds.into_iter()
                .filter(|add| unpaired.contains_key(&add.path))
                .map(|add| self.file(add.clone(), Some(true))),
        );
        deletes.append(&mut inserts);
        let lacks_identity = |file: &&DataFile| {
            file.add.base_row_id.is_none() || file.add.default_row_commit_version.is_none()
        };
        match deletes
            .iter()
            .find(lacks_identity)
            .filter(|_| options.reader == ChangeReader::Tracked)
        {
            Some(file) => Err(self.malformed(format!("has no row ids for {}", file.add.path))),
            None => Ok(deletes),
        }
    }

    fn file(&self, add: Add, is_insert: Option<bool>) -> DataFile {
        let change = ChangeOf {
            version: self.version,
            timestamp: self.timestamp,
            is_insert,
            is_update: false,
        };
        DataFile { add, change: Some(change), ..DataFile::default() }
    }

    /// Converts a `remove` to the `add` that it undoes. `twin` is this commit's `add` of the same path, if any, which
    /// supplies the partition values that a `remove` may omit.
    fn as_added(
        &self,
        remove: &Remove,
        twin: Option<&Add>,
        options: &RangeOptions,
        schema: &TableSchema,
    ) -> Result<Add> {
        let partition_values =
            remove.partition_values.as_ref().or(twin.map(|add| &add.partition_values));
        let is_bare = match options.reader {
            ChangeReader::Feed => remove.extended_file_metadata != Some(true),
            ChangeReader::Tracked => false,
        };
        if is_bare || (partition_values.is_none() && !schema.partition_columns.is_empty()) {
            let message = format!(
                "version {} removes {} without its partition values and its size",
                self.version, remove.path
            );
            return Err(Error::spark("DELTA_REMOVE_FILE_CDC_MISSING_EXTENDED_METADATA", message));
        }
        Ok(Add {
            path: remove.path.clone(),
            partition_values: partition_values.cloned().unwrap_or_default(),
            size: remove.size.unwrap_or(0),
            stats: remove.stats.clone(),
            deletion_vector: remove.deletion_vector.clone(),
            base_row_id: remove.base_row_id,
            default_row_commit_version: remove.default_row_commit_version,
            ..Add::default()
        })
    }

    /// Whether this is a MERGE that changed no row. It may have rewritten files, yet it has no change files.
    fn is_idle_merge(&self) -> bool {
        let is_zero = |info: &serde_json::Value, rows| {
            info["operationMetrics"][format!("numTargetRows{rows}")] == "0"
        };
        let mut infos = self.actions.iter().flat_map(|action| &action.commit_info);
        infos.any(|info| {
            info["operation"] == "MERGE"
                && ["Inserted", "Updated", "Deleted"].iter().all(|rows| is_zero(info, rows))
        })
    }

    fn malformed(&self, cause: String) -> Error {
        weir_engine::Error::corrupt(format!(
            "version {} {cause}, so its changes cannot be told",
            self.version
        ))
        .into()
    }
}

impl DataFile {
    /// Returns the file's commit, and whether its rows are inserts or deletes. `None` for a change file.
    pub(super) fn side(&self) -> Option<PairSide> {
        let change = self.change?;
        Some(PairSide { commit: change.version, is_insert: change.is_insert? })
    }
}
