//! What the latest commits say of themselves.

use serde_json::Value;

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
    /// Up to `count` commits, from this one backwards, as far as the log still has them.
    pub fn history(&self, count: usize) -> Result<Vec<Commit>> {
        let mut commits = Vec::new();
        for version in (0..=self.number()).rev().take(count) {
            let Some(actions) =
                actions::find_commit(&*self.log.context.storage, &self.log.root, version)?
            else {
                break;
            };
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
