//! Lists the end of a log for a writer, and detects what log cleanup has deleted from it.
//!
//! Cleanup frees the names of old commits. A writer that was stalled for long enough finds the name of its version free
//! again, but no reader would see a commit written there.

use std::collections::HashSet;

use weir_engine::FileRole;
use weir_host::actions::find_commit;
use weir_host::location::Root;
use weir_planner::Transaction;
use weir_planner::actions::Action;
use weir_planner::commit::{BaseFile, LogHead};

use crate::log::{FileKey, LogFile, file_key};
use crate::{AsOf, Result, Session, Table};

/// The commits and checkpoints from a snapshot's base file on.
pub(super) struct LogTail {
    files: Vec<LogFile>,
    base: Option<BaseFile>,
}

impl LogTail {
    /// Lists the log from the base file of `log_head` on, bypassing any cache. A missing log folder counts as empty.
    pub fn list(root: &Root, log_head: &LogHead, session: &Session) -> Result<Self> {
        let folder = root.join("_delta_log/");
        let after =
            format!("{folder}{:020}", log_head.base.as_ref().map_or(0, |base| base.version));
        let listed = match session.context.storage.list_after(&folder, &after) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            listed => listed
                .map_err(|error| weir_engine::Error::Io(error).in_file(FileRole::Log, &folder))?,
        };
        let files = listed.iter().filter_map(|file| LogFile::parse(file, root));
        let files = files.filter(|file| file.is_commit() || file.is_checkpoint()).collect();
        Ok(Self { files, base: log_head.base.clone() })
    }

    /// The versions from `first` to the latest, or at least to the first whose commit is missing.
    pub fn versions_from(&self, first: u64) -> Vec<u64> {
        let latest = self.files.iter().map(|file| file.version).max();
        latest.into_iter().flat_map(|latest| first..=latest).take(self.files.len() + 1).collect()
    }

    /// Whether cleanup may have deleted a commit since the snapshot was read. It deletes only what a
    /// checkpoint covers, and the base file first.
    pub fn has_expired(&self) -> bool {
        let Some(base) = &self.base else { return self.has_checkpoint_from(0) };
        let is_base = |LogFile { listed, .. }: &LogFile| {
            (listed.name(), listed.size, listed.millis()) == (&base.name, base.size, base.modified)
        };
        self.has_checkpoint_from(base.version + 1) && !self.files.iter().any(is_base)
    }

    /// Whether cleanup may have deleted the commit of `version`.
    pub fn may_have_freed(&self, version: u64) -> bool {
        self.has_checkpoint_from(version) && self.has_expired()
    }

    /// Whether no snapshot can be built from the commit of `version`, since nothing leads up to it.
    pub fn is_stranded(&self, version: u64) -> bool {
        let leads_up = |file: &LogFile| {
            file.version + 1 == version || (file.version == version && file.is_checkpoint())
        };
        version > 0 && !self.files.iter().any(leads_up)
    }

    pub fn has_commit(&self, version: u64) -> bool {
        self.files.iter().any(|file| file.is_commit() && file.version == version)
    }

    /// Whether any listed commit is a RESTORE, or has been deleted since the listing and so might have been one.
    pub fn has_restore(&self, root: &Root, session: &Session) -> Result<bool> {
        let is_restore = |action: &Action| {
            action.commit_info.as_ref().is_some_and(|info| info["operation"] == "RESTORE")
        };
        for file in self.files.iter().filter(|file| file.is_commit()) {
            let commit = find_commit(&*session.context.storage, root, file.version)?;
            if commit.is_none_or(|actions| actions.iter().any(is_restore)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn has_checkpoint_from(&self, version: u64) -> bool {
        self.files.iter().any(|file| file.is_checkpoint() && file.version >= version)
    }
}

/// Returns whether the transaction was committed, judging by the table's latest version, or `None` if that does not
/// show. If a file that the transaction removes is still live, it was not committed, unless `may_be_undone` says that a
/// RESTORE could have brought the file back.
pub(super) fn is_in_table(
    transaction: &Transaction,
    root: &Root,
    session: &Session,
    may_be_undone: impl Fn() -> Result<bool>,
) -> Result<Option<bool>> {
    let table = Table::open(root.as_str(), AsOf::Latest, session)?;
    if table.delta()?.state()?.metadata.id != transaction.state.metadata.id {
        return Ok(Some(false));
    }
    if transaction.readds_files {
        return Ok(None);
    }
    let live: Vec<Action> = table.files(false)?.into_iter().map(|file| file.add.into()).collect();
    let (live, tombstones) = (added(&live), removed(&table.delta()?.carried_actions(i64::MIN)?));
    // Each new file and each new deletion vector has a name that no other commit has.
    if added(&transaction.actions).iter().any(|id| live.contains(id) || tombstones.contains(id)) {
        return Ok(Some(true));
    }
    Ok((!removed(&transaction.actions).is_disjoint(&live) && !may_be_undone()?).then_some(false))
}

fn added(actions: &[Action]) -> HashSet<FileKey> {
    let adds = actions.iter().flat_map(|action| &action.add);
    adds.map(|add| file_key(&add.path, add.deletion_vector.as_ref())).collect()
}

fn removed(actions: &[Action]) -> HashSet<FileKey> {
    let removes = actions.iter().flat_map(|action| &action.remove);
    removes.map(|remove| file_key(&remove.path, remove.deletion_vector.as_ref())).collect()
}
