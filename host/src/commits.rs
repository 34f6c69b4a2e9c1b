//! Reads the actions and timestamps of a log's commits, for reads of changes and for a table's history.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use weir_engine::FileRole;
use weir_engine::exec::Context;
use weir_planner::actions::Metadata;
use weir_planner::changes::{EARLIER_COMMITS, History, LoggedCommit, Timeline, rising};
use weir_planner::{Error, HistoryEntry, Result};

use crate::actions::find_commit;
use crate::ahead::prefetching;
use crate::location::Root;

/// Reads the commits of one table's log by their versions.
pub struct Commits<'a> {
    root: &'a Root,
    context: &'a Context,
    latest: u64,
    metadata: Metadata,
    /// The modification time of each version's commit file, in milliseconds since 1970.
    file_times: BTreeMap<u64, i64>,
}

impl<'a> Commits<'a> {
    /// Lists the log's commits up to version `latest`. `metadata` is the table's metadata at that version.
    pub fn list(
        root: &'a Root,
        latest: u64,
        metadata: Metadata,
        context: &'a Context,
    ) -> Result<Self> {
        let folder = root.join("_delta_log/");
        let files = context
            .storage
            .list(&folder)
            .map_err(|error| weir_engine::Error::Io(error).in_file(FileRole::Log, &folder))?;
        let commits = files.iter().filter_map(|file| {
            let version =
                file.location.strip_prefix(&folder)?.strip_suffix(".json")?.parse().ok()?;
            Some((version, file.millis()))
        });
        Ok(Self {
            root,
            context,
            latest,
            metadata,
            file_times: commits.filter(|(version, _)| *version <= latest).collect(),
        })
    }

    /// Reads the commits in `versions`, and finds the table's metadata at the first. Fails if one has left
    /// the log. `metadata_at` builds the snapshot of a version, and is called at most once.
    pub fn history<E: From<Error>>(
        self,
        versions: RangeInclusive<u64>,
        metadata_at: impl FnOnce(u64) -> Result<Metadata, E>,
    ) -> Result<History, E> {
        let (start, end) = versions.clone().into_inner();
        let commits: Vec<_> = self.read_all(versions)?;
        // If no commit in the range changes the metadata, take it from the end of the range. That snapshot
        // can be built even when log cleanup has made the start's impossible to build.
        let at_start =
            match commits.iter().find_map(|commit| Some((commit.version, commit.metadata()?))) {
                Some((version, metadata)) if version == start => metadata.clone(),
                Some(_) => metadata_at(start)?,
                None if end == self.latest => self.metadata.clone(),
                None => metadata_at(end)?,
            };
        let earlier_times = self
            .file_times
            .range(start.saturating_sub(EARLIER_COMMITS)..start)
            .map(|(_, &time)| time)
            .collect();
        Ok(History { commits, earlier_times, at_start, latest: self.metadata })
    }

    /// Returns the latest `limit` commits that the log still has, newest first.
    pub fn entries(&self, limit: usize) -> Result<Vec<HistoryEntry>> {
        let times = self.file_times.keys().copied().zip(rising(self.file_times.values().copied()));
        let latest = Vec::from_iter(times).into_iter().rev().take(limit).collect();
        let (storage, mut entries) = (self.context.storage.clone(), Vec::new());
        for (version, file_time) in
            prefetching(latest, storage, |(version, _)| vec![self.root.commit(*version)])
        {
            self.context.cancellation.check()?;
            let Some(actions) = find_commit(&*self.context.storage, self.root, version)? else {
                break;
            };
            let commit = LoggedCommit { version, timestamp: file_time, actions };
            entries.push(HistoryEntry::new(version, self.time_of(&commit), &commit.actions));
        }
        Ok(entries)
    }

    /// Returns the time of a version's commit in milliseconds since 1970, or `None` if the commit has left
    /// the log.
    pub fn time_at(&self, version: u64) -> Result<Option<i64>> {
        let found =
            self.file_times.contains_key(&version).then(|| self.read(version)).transpose()?;
        Ok(found.map(|commit| self.time_of(&commit)))
    }

    fn time_of(&self, commit: &LoggedCommit) -> i64 {
        let is_timed =
            self.metadata.timestamps_since().is_some_and(|since| commit.version >= since);
        commit.own_timestamp().filter(|_| is_timed).unwrap_or(commit.timestamp)
    }

    fn read_all(&self, versions: RangeInclusive<u64>) -> Result<Vec<LoggedCommit>> {
        // The range may be huge. Reading one more version than the log lists is enough to reach a missing
        // one.
        let versions = versions.take(self.file_times.len() + 1).collect();
        let storage = self.context.storage.clone();
        prefetching(versions, storage, |&version| vec![self.root.commit(version)])
            .map(|version| self.read(version))
            .collect()
    }

    fn read(&self, version: u64) -> Result<LoggedCommit> {
        self.context.cancellation.check()?;
        let found = find_commit(&*self.context.storage, self.root, version)?
            .zip(self.file_times.get(&version));
        let (actions, &timestamp) = found.ok_or_else(|| {
            let message = format!("the changes of version {version} cannot be read: its commit has left the log. Start at a later version");
            weir_engine::Error::spark("VERSION_NOT_FOUND", message)
        })?;
        Ok(LoggedCommit { version, timestamp, actions })
    }
}

impl Timeline for Commits<'_> {
    fn latest(&self) -> u64 {
        self.latest
    }

    /// Binary-searches the commits that have in-commit timestamps, reading only those that it probes. For an
    /// earlier time, it uses the modification times of the older commits' files.
    fn around(&self, time: i64) -> Result<[Option<u64>; 2]> {
        let versions: Vec<_> = self.file_times.keys().copied().collect();
        let first_timed = versions.partition_point(|&version| {
            self.metadata.timestamps_since().is_none_or(|since| version < since)
        });
        let (mut low, mut high) = (first_timed, versions.len());
        while low < high {
            let middle = low.midpoint(high);
            let commit = self.read(versions[middle])?;
            if commit.own_timestamp().unwrap_or(commit.timestamp) <= time {
                low = middle + 1
            } else {
                high = middle
            }
        }
        if low == first_timed {
            low = rising(self.file_times.values().copied().take(first_timed))
                .take_while(|&own| own <= time)
                .count();
        }
        Ok([low.checked_sub(1).map(|last| versions[last]), versions.get(low).copied()])
    }
}
