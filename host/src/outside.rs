//! Reads what other writers did to an AutoCDC target, and finds the hidden state that fits its rows.

use std::collections::HashSet;

use weir_engine::FileRole;
use weir_engine::storage::Storage;
use weir_planner::autocdc::{Existing, LaterCommit, Record, STATE_FOLDER, changed_paths};
use weir_planner::{DataFile, Result, TableState};

use crate::actions::find_commit;
use crate::location::Root;
use crate::manifest::{files_of, find_manifest};

/// Reads the commits that were made to a target after an AutoCDC batch read it.
pub(crate) struct LaterCommits<'a> {
    pub root: &'a Root,
    pub storage: &'a dyn Storage,
}

impl LaterCommits<'_> {
    /// Returns the commits up to `last` that the record's batch did not see, oldest first. It reads backwards
    /// from `last`, and stops at the first commit that has left the log.
    pub fn since(&self, record: &Record, last: u64) -> Result<Vec<LaterCommit>> {
        let (versions, mut commits) = (record.later_versions(last), Vec::new());
        for version in versions.clone().rev() {
            let commit = self.read(version)?;
            let is_gone = commit.actions.is_none();
            // Unless there was a race, the first version is the batch's own commit, so it does not matter if
            // that is gone.
            commits.extend((!is_gone || version != *versions.start()).then_some(commit));
            if is_gone {
                break;
            }
        }
        commits.reverse();
        Ok(commits)
    }

    /// Prepares `target` for a batch that accepts the rows as other writers' `commits` left them. After a
    /// RESTORE, it also rewinds the hidden state, or drops it if the restored version's state is gone.
    pub fn accept(&self, target: &mut Existing, mut commits: Vec<LaterCommit>) -> Result<()> {
        let (mut rewound, mut after_restore) = (None, Vec::new());
        while let Some(index) = commits.iter().rposition(LaterCommit::is_restore) {
            after_restore.splice(0..0, commits.split_off(index + 1));
            let restored = self.restored(&commits[index], &target.state)?;
            commits = match &restored {
                Some((record, version)) => self.since(record, *version)?,
                None => Vec::new(),
            };
            rewound = Some(restored.map(|(record, _)| record));
        }
        commits.extend(after_restore);
        let mut changed = changed_paths(&commits);
        if let Some(restored) = rewound {
            let files =
                restored.as_ref().map(|record| self.state_of(record)).transpose()?.flatten();
            changed = changed.filter(|_| files.is_some());
            target.barrier_files =
                std::mem::replace(&mut target.state_files, files.unwrap_or_default());
            if let Some((restored, latest)) = restored.zip(target.record.clone()) {
                let (record, keeps_barriers) = latest.rewound_to(&restored);
                target.record = Some(record);
                target.barrier_files.retain(|_| keeps_barriers);
            }
        }
        let is_changed =
            |file: &DataFile| changed.as_ref().is_none_or(|paths| paths.contains(&*file.add.path));
        target.files.sort_by_key(is_changed);
        target.changed_files =
            target.files.partition_point(|file| !is_changed(file))..target.files.len();
        Ok(())
    }

    /// Returns the record and the version that a RESTORE went back to, if the log still has them.
    fn restored(&self, restore: &LaterCommit, state: &TableState) -> Result<Option<(Record, u64)>> {
        let before = |version: u64| (0..version).rev().map(|version| self.read(version));
        let Some(version) = restore.restored_version(before(restore.version))? else {
            return Ok(None);
        };
        for commit in before(version + 1) {
            let commit = commit?;
            if commit.actions.is_none() || commit.record().is_some() {
                return Ok(Record::of(commit.record(), state)?.map(|record| (record, version)));
            }
        }
        Ok(None)
    }

    /// Returns the files of an earlier record's hidden state, or `None` if any of them has been deleted.
    fn state_of(&self, record: &Record) -> Result<Option<Vec<DataFile>>> {
        let Some(manifest) = find_manifest(record, self.root, self.storage)? else {
            return Ok(None);
        };
        let folder = self.root.folder(STATE_FOLDER).join("");
        let listed = self.storage.list(&folder);
        let listed = listed
            .map_err(|error| weir_engine::Error::Io(error).in_file(FileRole::Data, &folder))?;
        let names: HashSet<_> = listed.iter().map(|file| file.name().to_owned()).collect();
        let is_whole = manifest.needed_names(record)?.is_subset(&names);
        is_whole.then(|| files_of(&manifest, self.root)).transpose()
    }

    fn read(&self, version: u64) -> Result<LaterCommit> {
        Ok(LaterCommit { version, actions: find_commit(self.storage, self.root, version)? })
    }
}
