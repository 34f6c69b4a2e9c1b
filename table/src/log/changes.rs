//! The commits of a range, and the times of all commits, for a read of changes.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::SystemTime;

use delta_kernel::KernelResult;
use delta_kernel::history_manager::{
    CommitAt, HistoryCommitType, first_version_after, latest_version_as_of,
};
use weir_planner::changes::{Commit, EARLIER_COMMITS, History, Timeline};

use super::{Version, diagnose};
use crate::{AsOf, Error, Result};

impl Timeline for Version {
    type Error = Error;

    fn latest(&self) -> u64 {
        self.number()
    }

    fn last_at_or_before(&self, time: i64) -> Result<Option<u64>> {
        self.find(|| {
            latest_version_as_of(
                &self.snapshot,
                &*self.log.kernel,
                time,
                HistoryCommitType::Published,
            )
        })
    }

    fn first_at_or_after(&self, time: i64) -> Result<Option<u64>> {
        self.find(|| {
            first_version_after(
                &self.snapshot,
                &*self.log.kernel,
                time,
                HistoryCommitType::Published,
            )
        })
    }
}

impl Version {
    /// `versions` end at or before this one.
    pub fn history_of(&self, versions: RangeInclusive<u64>) -> Result<History> {
        let (start, end, times) = (*versions.start(), *versions.end(), self.file_times()?);
        let commit = |version| {
            self.log.context.cancellation.check()?;
            let (actions, &timestamp) = self
                .actions_of(version)?
                .zip(times.get(&version))
                .ok_or_else(|| Error::CommitGone { location: self.log.name.clone(), version })?;
            Ok(Commit { version, timestamp, actions })
        };
        let commits: Vec<_> = versions.map(commit).collect::<Result<_>>()?;
        let latest = self.state()?.metadata;
        let metadata_at = |version| {
            Ok::<_, Error>(self.log.clone().version(AsOf::Version(version))?.state()?.metadata)
        };
        // The end's snapshot can be built even where a checkpoint has taken the place of the start's.
        let at_start = match commits.iter().position(|commit| commit.metadata().is_some()) {
            Some(0) => commits[0].metadata().cloned().unwrap_or_else(|| latest.clone()),
            Some(_) => metadata_at(start)?,
            None if end == self.number() => latest.clone(),
            None => metadata_at(end)?,
        };
        let earlier_times = (start.saturating_sub(EARLIER_COMMITS)..start)
            .filter_map(|version| times.get(&version).copied())
            .collect();
        Ok(History { commits, earlier_times, at_start, latest })
    }

    /// By version, in milliseconds since 1970.
    fn file_times(&self) -> Result<HashMap<u64, i64>> {
        let folder = self.log.root.join("_delta_log/");
        let files = self.log.context.storage.list(&folder).map_err(|error| Error::Log {
            location: self.log.name.clone(),
            cause: error.to_string(),
        })?;
        let commits = files.iter().filter_map(|file| {
            let version =
                file.location.strip_prefix(&folder)?.strip_suffix(".json")?.parse().ok()?;
            Some((
                version,
                file.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis()
                    as i64,
            ))
        });
        Ok(commits.collect())
    }

    fn find(&self, search: impl FnOnce() -> KernelResult<CommitAt>) -> Result<Option<u64>> {
        self.log
            .call(|| diagnose::in_range(search()).map(|found| found.map(|commit| commit.version)))
    }
}
