//! Delta's rules for whether a transaction may follow a commit that it did not see.

use std::collections::HashSet;

use serde_json::Value;

use super::{DELETES_BEFORE, ROW_TRACKING_DOMAIN, Tip, Transaction, is_weirs_alone};
use crate::actions::{Action, Metadata};
use crate::scope::FileConstant;
use crate::{DataFile, Plan, Selection};

const COARSEST_FILE_TIME_MILLIS: i64 = 2000;

/// A commit that won the race, and that the transaction cannot follow.
#[derive(Debug, thiserror::Error)]
#[error(
    "[{class}] {exception}: version {version} was committed meanwhile, and it {cause}. Nothing was changed; run the command again"
)]
pub struct Conflict {
    class: &'static str,
    exception: &'static str,
    version: u64,
    cause: String,
}

#[derive(Debug, Clone)]
pub enum Reads {
    Everything,
    /// Just these files, whatever else is added beside them.
    Only(HashSet<String>),
    /// The partitions that `plan` chooses, and the files in them that were candidates.
    Files {
        plan: Box<Plan>,
        paths: HashSet<String>,
    },
}

impl Reads {
    pub fn of(plan: &Plan, selection: &Selection) -> Self {
        let paths = selection.files.iter().map(|file| file.add.path.clone()).collect();
        Self::Files { plan: Box::new(plan.clone()), paths }
    }
}

impl Transaction {
    /// Moves `tip` past `winner`, the actions of the version that it wanted.
    pub fn follow(&mut self, winner: &[Action], tip: &mut Tip) -> Result<(), Conflict> {
        if let Some((class, exception, cause)) = winner
            .iter()
            .filter_map(|action| self.clash(action, tip))
            .min_by_key(|(rank, _)| *rank)
            .map(|(_, clash)| clash)
        {
            return Err(Conflict { class, exception, version: tip.next_version, cause });
        }
        for action in winner {
            if let Some(protocol) = &action.protocol {
                self.state.protocol = protocol.clone();
            }
            if let Some(metadata) = &action.meta_data {
                self.state.metadata = metadata.clone();
            }
            if let Some(domain) = action
                .domain_metadata
                .as_ref()
                .filter(|domain| domain.domain == ROW_TRACKING_DOMAIN)
            {
                tip.row_tracking = Some(domain.configuration.clone());
            }
            let timestamp =
                action.commit_info.as_ref().and_then(|info| info["inCommitTimestamp"].as_i64());
            tip.commit_timestamp = tip.commit_timestamp.max(timestamp);
        }
        tip.has_other_writers |= !is_weirs_alone(winner);
        tip.next_version += 1;
        Ok(())
    }

    /// What is wrong with one of the winner's actions, after its place in the order of Delta's checks.
    fn clash(
        &self,
        theirs: &Action,
        tip: &Tip,
    ) -> Option<(u8, (&'static str, &'static str, String))> {
        let ours = || self.actions.iter();
        let transaction = |cause| {
            Some((5, ("DELTA_CONCURRENT_TRANSACTION", "ConcurrentTransactionException", cause)))
        };
        match theirs {
            Action { protocol: Some(protocol), .. }
                if tip.read_version.is_none()
                    || ours().any(|ours| ours.protocol.is_some())
                    || !protocol.only_adds_to(&self.state.protocol) =>
            {
                Some((
                    0,
                    (
                        "DELTA_PROTOCOL_CHANGED",
                        "ProtocolChangedException",
                        "changed the table's protocol".into(),
                    ),
                ))
            }
            Action { meta_data: Some(metadata), .. }
                if ours().any(|ours| ours.meta_data.is_some())
                    || without_identity_marks(metadata)
                        != without_identity_marks(&self.state.metadata) =>
            {
                Some((
                    1,
                    (
                        "DELTA_METADATA_CHANGED",
                        "MetadataChangedException",
                        "changed the table's schema or properties".into(),
                    ),
                ))
            }
            Action { add: Some(add), .. } => {
                let overlaps = match &self.reads {
                    Reads::Everything => true,
                    Reads::Only(_) => false,
                    Reads::Files { plan, .. } => {
                        let file = DataFile { add: add.clone(), ..DataFile::default() };
                        plan.may_choose(&file, |constant| {
                            matches!(constant, FileConstant::Partition(_))
                        })
                    }
                };
                let cause = || format!("added {} where the command read", add.path);
                overlaps
                    .then(|| (2, ("DELTA_CONCURRENT_APPEND", "ConcurrentAppendException", cause())))
            }
            // Whatever a command removes, it has read.
            Action { remove: Some(remove), .. } => {
                let read = !matches!(&self.reads, Reads::Files { paths, .. } | Reads::Only(paths) if !paths.contains(&remove.path));
                let cause = || format!("removed {}, which the command read", remove.path);
                read.then(|| {
                    (3, ("DELTA_CONCURRENT_DELETE_READ", "ConcurrentDeleteReadException", cause()))
                })
            }
            Action { txn: Some(txn), .. }
                if ours().flat_map(|ours| &ours.txn).any(|ours| ours.app_id == txn.app_id) =>
            {
                transaction(format!("applied a batch of the application '{}'", txn.app_id))
            }
            Action { domain_metadata: Some(domain), .. }
                if ours()
                    .flat_map(|ours| &ours.domain_metadata)
                    .any(|ours| ours.domain == domain.domain) =>
            {
                transaction(format!("changed the domain {}", domain.domain))
            }
            Action { commit_info: Some(info), .. }
                if !self.actions.is_empty() && may_have_deleted(info, tip) =>
            {
                Some((
                    6,
                    (
                        "DELTA_CONCURRENT_WRITE",
                        "ConcurrentWriteException",
                        "began a VACUUM that can take the command's new files".into(),
                    ),
                ))
            }
            _ => None,
        }
    }
}

fn may_have_deleted(info: &Value, tip: &Tip) -> bool {
    let before = info["operationParameters"][DELETES_BEFORE]
        .as_str()
        .and_then(|millis| millis.parse::<i64>().ok());
    before.is_some_and(|before| before >= tip.read_at.saturating_sub(COARSEST_FILE_TIME_MILLIS))
}

/// An insert into an identity column records its new high-water mark in the schema.
fn without_identity_marks(metadata: &Metadata) -> (Metadata, Value) {
    let mut schema: Value = serde_json::from_str(&metadata.schema_string).unwrap_or_default();
    for field in schema.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(declared) = field.get_mut("metadata").and_then(Value::as_object_mut) {
            declared.remove("delta.identity.highWaterMark");
        }
    }
    (Metadata { schema_string: String::new(), ..metadata.clone() }, schema)
}
