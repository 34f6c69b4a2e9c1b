//! Detects outside changes: commits since a target's last batch that changed its rows but not its hidden state.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::actions::{Action, Vector};
use crate::target_record::{DOMAIN, OPERATION};

/// The operation parameter that marks a RESTORE which restored the hidden state too. Such a commit counts as a batch.
pub const RESTORES_STATE: &str = "restoresAutoCdcState";

/// A commit that is later than the version that the target's last batch read.
#[derive(Debug, Clone)]
pub struct LaterCommit {
    pub version: u64,
    /// `None` if log cleanup has deleted the commit.
    pub actions: Option<Vec<Action>>,
}

impl LaterCommit {
    /// Describes how this commit changed rows, as a clause that follows "the target" in an error message. `None` if the
    /// commit is a batch or changed no rows.
    pub fn outside_change(&self) -> Option<String> {
        let version = self.version;
        if self.actions.is_none() {
            return Some(format!(
                "may have been changed after its last batch, by version {version}, which has left the log"
            ));
        }
        let operation = self.info()["operation"].as_str().unwrap_or("an unnamed operation");
        (self.record().is_none() && self.actions().any(Action::changes_data)).then(|| {
            format!("was changed after its last batch, by {operation} in version {version}")
        })
    }

    /// Returns the JSON of the `Record` that this commit wrote. `None` unless the commit is a batch.
    pub fn record(&self) -> Option<&str> {
        let mut domains = self.actions().flat_map(|action| &action.domain_metadata);
        let domain = domains.find(|domain| domain.domain == DOMAIN)?;
        let is_batch = self.info()["operation"] == OPERATION || self.has_flag(RESTORES_STATE);
        (is_batch && !domain.removed).then_some(&domain.configuration)
    }

    /// Returns the sequence expression as the user wrote it. `None` unless the commit is a batch of events.
    pub fn sequence_by(&self) -> Option<&str> {
        let text = self.record().and(self.info()["operationParameters"]["sequenceBy"].as_str());
        text.filter(|text| !text.is_empty())
    }

    /// Whether this is a RESTORE that restored the rows but not the hidden state, as another engine's does.
    pub fn is_restore(&self) -> bool {
        self.info()["operation"] == "RESTORE" && self.record().is_none()
    }

    /// Whether this commit is a `forget` batch.
    pub fn is_forget(&self) -> bool {
        self.record().is_some() && self.has_flag("forget")
    }

    fn has_flag(&self, parameter: &str) -> bool {
        self.info()["operationParameters"][parameter] == "true"
    }

    /// Returns the version that this RESTORE went back to, or `None` if that cannot be determined. `earlier` are the
    /// preceding commits, latest first.
    ///
    /// A RESTORE to a timestamp logs no version, so this looks for the latest earlier version with the same files.
    pub fn restored_version<E>(
        &self,
        earlier: impl Iterator<Item = Result<Self, E>>,
    ) -> Result<Option<u64>, E> {
        let named = &self.info()["operationParameters"]["version"];
        if let Some(version) = named.as_u64().or_else(|| named.as_str()?.parse().ok()) {
            return Ok(Some(version).filter(|&version| version < self.version));
        }
        let mut balance = HashMap::new();
        self.add_files_to(&mut balance);
        for commit in earlier {
            match commit? {
                commit if balance.is_empty() => return Ok(Some(commit.version)),
                Self { actions: None, .. } => break,
                commit => commit.add_files_to(&mut balance),
            }
        }
        Ok(None)
    }

    /// Adds 1 to a logical file's balance for an `add` and subtracts 1 for a `remove`, and drops the zero balances.
    fn add_files_to(&self, balance: &mut HashMap<(String, Option<String>), i32>) {
        for Action { add, remove, .. } in self.actions() {
            let added = add.iter().map(|add| (&add.path, &add.deletion_vector, 1));
            let removed = remove.iter().map(|remove| (&remove.path, &remove.deletion_vector, -1));
            for (path, vector, change) in added.chain(removed) {
                let vector = vector.as_ref().map(|Vector(own)| own.path_or_inline.clone());
                *balance.entry((path.clone(), vector)).or_default() += change;
            }
        }
        balance.retain(|_, count| *count != 0);
    }

    fn actions(&self) -> impl Iterator<Item = &Action> {
        self.actions.iter().flatten()
    }

    fn info(&self) -> &Value {
        self.actions().find_map(|action| action.commit_info.as_ref()).unwrap_or(&Value::Null)
    }
}

/// Returns the paths of the files in which `commits` may have put rows that no batch wrote. `None` if log cleanup has
/// deleted one of the commits, since any file may then have such rows.
pub fn changed_paths(commits: &[LaterCommit]) -> Option<HashSet<&str>> {
    let deleted_rows = |vector: &Option<Vector>| vector.as_ref().map_or(0, |own| own.0.cardinality);
    let mut changed = HashSet::new();
    for commit in commits.iter().filter(|commit| commit.record().is_none()) {
        let removes = commit.actions.as_ref()?.iter().flat_map(|action| &action.remove);
        let removed: HashMap<_, _> =
            removes.map(|remove| (&*remove.path, deleted_rows(&remove.deletion_vector))).collect();
        let moves_changed_rows = removed.keys().any(|path| changed.contains(path));
        for add in commit.actions().flat_map(|action| &action.add) {
            let only_loses_rows = removed
                .get(&*add.path)
                .is_some_and(|&old| old < deleted_rows(&add.deletion_vector));
            if !only_loses_rows && (add.data_change || moves_changed_rows) {
                changed.insert(&*add.path);
            }
        }
    }
    Some(changed)
}
