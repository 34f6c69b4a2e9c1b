//! Delta's rules for whether a transaction may follow a commit that it did not see.

use std::collections::{HashMap, HashSet};

use super::{LogHead, ROW_TRACKING_DOMAIN, Transaction, is_weirs_alone};
use crate::actions::{Action, Add, Metadata};
use crate::schema::declared::IDENTITY_MARK;
use crate::scope::FileConstant;
use crate::write::PartitionSet;
use crate::{DataFile, Plan, Schema, Selection};

const APPEND: &str = "DELTA_CONCURRENT_APPEND";
const DELETE_READ: &str = "DELTA_CONCURRENT_DELETE_READ";

/// Why a transaction lost to another writer.
#[derive(Debug, thiserror::Error)]
#[error("[{class}] {exception}: {cause}. Nothing was changed; run the command again")]
pub struct Conflict {
    class: &'static str,
    exception: &'static str,
    cause: String,
}

impl Conflict {
    /// Whether the conflict is over files that the winner added or removed. Only those may be resolved row by row.
    pub fn is_over_files(&self) -> bool {
        [APPEND, DELETE_READ].contains(&self.class)
    }

    /// The commit of `version` announced a VACUUM that can take the transaction's new files.
    pub fn vacuumed(version: u64) -> Self {
        Self::concurrent_write(meanwhile(
            version,
            "began a VACUUM that can take the command's new files",
        ))
    }

    /// Log cleanup deleted commits that the transaction has not been checked against.
    pub fn log_expired() -> Self {
        let cause = "the table moved on while the command ran, and the commits in between have left the log";
        Self::concurrent_write(cause.into())
    }

    /// A file went missing under the command, after the commit of `version` allowed its deletion.
    pub fn file_deleted(version: u64, failure: &dyn std::fmt::Display) -> Self {
        Self::concurrent_write(meanwhile(
            version,
            &format!("let a file be deleted that the command needed ({failure})"),
        ))
    }

    fn concurrent_write(cause: String) -> Self {
        Self { class: "DELTA_CONCURRENT_WRITE", exception: "ConcurrentWriteException", cause }
    }
}

fn meanwhile(version: u64, effect: &str) -> String {
    format!("version {version} was committed meanwhile, and it {effect}")
}

/// What a transaction read. A winning commit conflicts with the transaction if it changed any of that.
#[derive(Debug, Clone)]
pub enum ReadSet {
    Everything,
    /// A blind append, which reads no files.
    Nothing,
    /// These partitions, which had the files at `paths`.
    Partitions {
        partitions: Box<PartitionSet>,
        paths: HashSet<String>,
    },
    /// Only the files at these paths. Files that another commit adds cause no conflict.
    Only(HashSet<String>),
    /// The partitions that `plan` selects, and the candidate files in them, keyed by path.
    Files {
        plan: Box<Plan>,
        files: HashMap<String, DataFile>,
    },
}

impl ReadSet {
    /// Records that a command read the files in `selection`, which `plan` chose. Their statistics are not kept.
    pub fn of(plan: &Plan, selection: &Selection) -> Self {
        let without_statistics = |file: &DataFile| {
            let (add, location) = (Add { stats: None, ..file.add.clone() }, file.location.clone());
            (add.path.clone(), add.locate(location, file.uri.clone()))
        };
        Self::Files {
            plan: plan.clone().into(),
            files: selection.files.iter().map(without_statistics).collect(),
        }
    }
}

impl Transaction {
    /// Checks this transaction against `winner`, the commit that took its version. If they do not conflict, adopts the
    /// winner's protocol and metadata, and advances `log_head` to the next version.
    pub fn rebase_onto(
        &mut self,
        winner: &[Action],
        log_head: &mut LogHead,
    ) -> Result<(), Conflict> {
        if let Some((class, exception, cause)) = winner
            .iter()
            .filter_map(|action| self.clash(action, log_head))
            .min_by_key(|(rank, _)| *rank)
            .map(|(_, clash)| clash)
        {
            return Err(Conflict {
                class,
                exception,
                cause: meanwhile(log_head.next_version, &cause),
            });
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
                log_head.row_tracking = Some(domain.configuration.clone());
            }
            let timestamp =
                action.commit_info.as_ref().and_then(|info| info["inCommitTimestamp"].as_i64());
            log_head.commit_timestamp = log_head.commit_timestamp.max(timestamp);
        }
        log_head.has_other_writers |= !is_weirs_alone(winner);
        log_head.next_version += 1;
        Ok(())
    }

    /// Returns the conflict that an action of the winning commit causes, if any, with its rank. The lowest rank is
    /// reported, as in Delta.
    fn clash(
        &self,
        theirs: &Action,
        log_head: &LogHead,
    ) -> Option<(u8, (&'static str, &'static str, String))> {
        let ours = || self.actions.iter();
        let transaction = |cause| {
            Some((5, ("DELTA_CONCURRENT_TRANSACTION", "ConcurrentTransactionException", cause)))
        };
        match theirs {
            Action { protocol: Some(protocol), .. }
                if log_head.read_version.is_none()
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
                    ReadSet::Everything => true,
                    ReadSet::Nothing | ReadSet::Only(_) => false,
                    ReadSet::Partitions { partitions, .. } => {
                        partitions.contains(&add.partition_values).unwrap_or(true)
                    }
                    ReadSet::Files { plan, .. } => {
                        let file = DataFile { add: add.clone(), ..DataFile::default() };
                        plan.may_choose(&file, |constant| {
                            matches!(constant, FileConstant::Partition(_))
                        })
                    }
                };
                let cause = || match add.deletion_vector {
                    Some(_) => format!("changed rows of {}, where the command read", add.path),
                    None => format!("added {} where the command read", add.path),
                };
                overlaps.then(|| (2, (APPEND, "ConcurrentAppendException", cause())))
            }
            // A command has read every file that it removes, so this also catches two removals of one file.
            Action { remove: Some(remove), .. } => {
                let read = match &self.reads {
                    ReadSet::Everything => true,
                    ReadSet::Nothing => false,
                    ReadSet::Only(paths) | ReadSet::Partitions { paths, .. } => {
                        paths.contains(&remove.path)
                    }
                    ReadSet::Files { files, .. } => files.contains_key(&remove.path),
                };
                let cause = || format!("removed {}, which the command read", remove.path);
                read.then(|| (3, (DELETE_READ, "ConcurrentDeleteReadException", cause())))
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
            _ => None,
        }
    }
}

/// Returns the metadata and the schema without the identity columns' high-water marks, for comparison. Every insert
/// that generates identity values changes those marks.
fn without_identity_marks(metadata: &Metadata) -> (Metadata, Schema) {
    let mut schema = metadata.schema().unwrap_or_default();
    schema.columns.iter_mut().for_each(|column| drop(column.metadata.shift_remove(IDENTITY_MARK)));
    (Metadata { schema_string: String::new(), ..metadata.clone() }, schema)
}
