//! What the latest commits say of themselves.

use serde_json::Value;
use weir_planner::actions::Action;

use super::{Version, actions};
use crate::Result;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commit {
    pub version: u64,
    /// In milliseconds since 1970, as the writer recorded it.
    pub timestamp: Option<i64>,
    pub operation: Option<String>,
}

impl Version {
    /// The actions of any one commit. `None` when the log does not have it.
    pub fn actions_of(&self, version: u64) -> Result<Option<Vec<Action>>> {
        match actions::read_commit(&*self.log.context.storage, &self.log.root.commit(version)) {
            Err(error) if error.is_not_found() => Ok(None),
            actions => Ok(Some(actions?)),
        }
    }

    /// Up to `count` commits, from this one backwards, as far as the log still has them.
    pub fn history(&self, count: usize) -> Result<Vec<Commit>> {
        let mut commits = Vec::new();
        for version in (0..=self.number()).rev().take(count) {
            let Some(actions) = self.actions_of(version)? else { break };
            let info: Value =
                actions.into_iter().find_map(|action| action.commit_info).unwrap_or_default();
            let timestamp = info["inCommitTimestamp"].as_i64().or(info["timestamp"].as_i64());
            commits.push(Commit {
                version,
                timestamp,
                operation: info["operation"].as_str().map(Into::into),
            });
        }
        Ok(commits)
    }
}
