//! Plans `restore`: one commit that takes a table's rows and definition back to an earlier version.

use std::collections::{HashMap, HashSet};

use serde_json::json;
use weir_engine::dv::Descriptor;

use crate::actions::{Action, Add, Vector};
use crate::autocdc::{LaterCommit, RESTORES_STATE};
use crate::commit::now_millis;
use crate::properties::PROTECTED_BEFORE;
use crate::schema::MAX_COLUMN_ID;
use crate::schema::declared::IDENTITY_MARK;
use crate::write::Target;
use crate::{DataFile, Error, Request, RestoreRequest, Result, TableState, Transaction, Vacuum};

const HOUR_MILLIS: i64 = 3_600_000;

/// A table at one version.
pub struct TableVersion {
    pub version: u64,
    pub state: TableState,
    /// The live files, with their statistics.
    pub files: Vec<DataFile>,
}

/// A planned `restore`: the files to add back, and the files to remove.
#[derive(Debug, Clone)]
pub struct Restore {
    options: RestoreRequest,
    version: u64,
    current: TableState,
    state: TableState,
    /// The files to add back. The host must check that they and their deletion vectors still exist.
    pub restored: Vec<DataFile>,
    removed: Vec<DataFile>,
    /// The paths of the files that are live now, which no VACUUM so far can delete.
    live_paths: HashSet<String>,
    /// The number of files after the restore, and their total size in bytes.
    totals: (u64, u64),
}

impl Restore {
    /// Plans taking the table at `root` from `current` back to `earlier`. Fails if Weir cannot write either version, or
    /// if files would be removed from an append-only table.
    pub fn new(
        request: &Request,
        options: &RestoreRequest,
        current: TableVersion,
        earlier: TableVersion,
        root: &str,
    ) -> Result<Self> {
        current.state.protocol.check_writable()?;
        let state =
            Target::new(request, restored_state(&current.state, earlier.state)?, root)?.state;
        let only_in = |own: &[DataFile], other: &[DataFile]| -> Vec<DataFile> {
            let others: HashSet<_> = other
                .iter()
                .map(|file| identity(&file.add.path, &file.add.deletion_vector))
                .collect();
            own.iter()
                .filter(|file| {
                    !others.contains(&identity(&file.add.path, &file.add.deletion_vector))
                })
                .cloned()
                .collect()
        };
        let (mut restored, removed) =
            (only_in(&earlier.files, &current.files), only_in(&current.files, &earlier.files));
        if !removed.is_empty() {
            current.state.check_removable()?;
        }
        // A file that was assigned row ids after the earlier version keeps them.
        let live: HashMap<_, _> =
            current.files.iter().map(|file| (&file.add.path, &file.add)).collect();
        for DataFile { add, .. } in
            restored.iter_mut().filter(|file| file.add.base_row_id.is_none())
        {
            if let Some(live) = live.get(&add.path) {
                (add.base_row_id, add.default_row_commit_version) =
                    (live.base_row_id, live.default_row_commit_version);
            }
        }
        let needs_count = |file: &&DataFile| {
            state.assigns_row_ids()
                && file.add.base_row_id.is_none()
                && file.physical_rows().is_none()
        };
        if let Some(file) = restored.iter().find(needs_count) {
            let message = format!(
                "the log has no row count for {}, so its rows cannot get row ids",
                file.add.path
            );
            return Err(Error::spark("DELTA_ROW_ID_ASSIGNMENT_WITHOUT_STATS", message));
        }
        Ok(Self {
            options: options.clone(),
            version: earlier.version,
            live_paths: live.into_keys().cloned().collect(),
            current: current.state,
            state,
            restored,
            removed,
            totals: (earlier.files.len() as u64, bytes(&earlier.files)),
        })
    }

    /// Fails if the version to restore, made at `committed`, is older than the table's retention of removed files.
    /// Delta refuses it too, since a VACUUM may be deleting its files. Times are in milliseconds since 1970.
    pub fn check_retained(&self, committed: i64, now: i64) -> Result<()> {
        let retention = self.current.file_retention();
        if committed >= now.saturating_sub(retention) {
            return Ok(());
        }
        let message = format!(
            "version {} is older than the {} hours for which the table keeps removed files. \
             If no VACUUM has taken them, raise delta.deletedFileRetentionDuration with `weir alter --set`",
            self.version,
            retention / HOUR_MILLIS
        );
        Err(Error::spark(
            "DELTA_UNSUPPORTED_TIME_TRAVEL_BEYOND_DELETED_FILE_RETENTION_DURATION",
            message,
        ))
    }

    /// Checks the commits that the restore undoes, which must come oldest first. Fails on a `forget` unless the request
    /// allows undoing it, and on a VACUUM that may delete a restored file, since that VACUUM may still be running.
    pub fn check_undone(&self, commits: impl Iterator<Item = Result<LaterCommit>>) -> Result<()> {
        let at_risk = self.restored.iter().map(|file| &file.add).filter(|add| {
            let has_vector_file =
                add.deletion_vector.iter().any(|own| !matches!(own.0.vector_path(), Ok(None)));
            has_vector_file || !self.live_paths.contains(&add.path)
        });
        let at_risk: HashSet<_> =
            at_risk.map(|add| identity(&add.path, &add.deletion_vector)).collect();
        let mut removed_at = HashMap::new();
        for commit in commits {
            let commit = commit?;
            if commit.is_forget() && !self.options.undo_forget {
                let message = format!(
                    "version {} erased keys, whose rows would come back. Pass --undo-forget to allow that, and forget them again",
                    commit.version
                );
                return Err(Error::spark("WEIR_RESTORE_UNDOES_FORGET", message));
            }
            let actions = commit.actions.unwrap_or_default();
            for Action { add, remove, .. } in &actions {
                add.iter().for_each(|add| {
                    _ = removed_at.remove(&identity(&add.path, &add.deletion_vector))
                });
                let removal = remove
                    .iter()
                    .map(|old| (identity(&old.path, &old.deletion_vector), old.deletion_timestamp));
                removed_at.extend(removal.filter(|(file, _)| at_risk.contains(file)));
            }
            let before = Vacuum::released_in(&actions);
            if let Some(((path, _), _)) =
                removed_at.iter().find(|(_, time)| before.is_some() && **time < before)
            {
                return Err(self.missing(&format!(
                    "the VACUUM of version {} released {path}",
                    commit.version
                )));
            }
        }
        Ok(())
    }

    /// Returns the error for a file that the restored version needs but that is gone. `cause` follows a colon.
    pub fn missing(&self, cause: &str) -> Error {
        Error::spark(
            "DELTA_MISSING_FILES_UNEXPECTED_VERSION",
            format!("version {} cannot be restored: {cause}", self.version),
        )
    }

    /// Describes the restore for people, in one line.
    pub fn explain(&self) -> Vec<String> {
        let (restored, removed) = (self.restored.len(), self.removed.len());
        vec![format!(
            "restore version {}: add {restored} files back, remove {removed}, and read no rows",
            self.version
        )]
    }

    /// Builds the transaction. For an AutoCDC target, `record` has the action that restores its AutoCDC record, and
    /// whether the hidden state will then match the restored rows.
    pub fn finish(&self, record: Option<(Action, bool)>) -> Transaction {
        let now = now_millis();
        let removed = self.removed.iter().map(|file| Action::from(file.removal(now)));
        let restored =
            self.restored.iter().map(|file| Add { data_change: true, ..file.add.clone() }.into());
        let mut parameters =
            json!({"version": self.version.to_string(), "timestamp": self.options.timestamp});
        if record.as_ref().is_some_and(|(_, fits)| *fits) {
            parameters[RESTORES_STATE] = "true".into();
        }
        let actions = removed.chain(restored).chain(record.map(|(action, _)| action)).collect();
        Transaction {
            parameters,
            metrics: vec![
                ("numRestoredFiles", self.restored.len() as u64),
                ("numRemovedFiles", self.removed.len() as u64),
                ("restoredFilesSize", bytes(&self.restored)),
                ("removedFilesSize", bytes(&self.removed)),
                ("numOfFilesAfterRestore", self.totals.0),
                ("tableSizeAfterRestore", self.totals.1),
            ],
            readds_files: true,
            ..Transaction::redefining("RESTORE", Some(&self.current), self.state.clone(), actions)
                .with_metadata()
        }
    }
}

/// Returns the earlier state, except for what must never go back: the protocol, the highest column id, the checkpoint
/// protection version, and the high-water marks of identity columns.
fn restored_state(current: &TableState, earlier: TableState) -> Result<TableState> {
    earlier.protocol.check_writable()?;
    let mut state = TableState { protocol: current.protocol.clone(), ..earlier.clone() };
    state.protocol.include(&earlier.protocol);
    for key in [MAX_COLUMN_ID, PROTECTED_BEFORE] {
        let applies = key == PROTECTED_BEFORE || earlier.number(key).is_some();
        let highest = current.number(key).max(earlier.number(key)).filter(|_| applies);
        highest.into_iter().for_each(|number| state.metadata.set(key, number));
    }
    let (mut schema, now) = (state.metadata.schema()?, current.metadata.schema()?);
    for column in schema.columns.iter_mut().filter(|column| column.identity().is_some()) {
        let same = now.columns.iter().find(|own| own.physical_name() == column.physical_name());
        let mark = same.and_then(|own| own.identity()?.high_water_mark);
        mark.into_iter().for_each(|mark| column.set(IDENTITY_MARK, mark));
    }
    if schema != state.metadata.schema()? {
        state.metadata.schema_string = schema.to_json().to_string();
    }
    Ok(state)
}

/// Returns the key of a logical file: its path, and the location of its deletion vector.
fn identity(path: &str, vector: &Option<Vector>) -> (String, Option<(String, Option<i64>)>) {
    let location = |Vector(Descriptor { path_or_inline, offset, .. }): &Vector| {
        (path_or_inline.clone(), *offset)
    };
    (path.into(), vector.as_ref().map(location))
}

fn bytes(files: &[DataFile]) -> u64 {
    files.iter().fold(0, |sum, file| file.add.size.saturating_add(sum))
}
