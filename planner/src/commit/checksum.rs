//! A version's `.crc` file, from which readers take its metadata and totals without replaying the log.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::actions::{Action, Add, Metadata, Protocol, Vector};
use crate::{Feature, TableState};

/// The contents of a `.crc` file. It omits the protocol's optional lists, which must be complete if present.
#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checksum {
    txn_id: Option<String>,
    table_size_bytes: i64,
    num_files: i64,
    num_deleted_records_opt: Option<i64>,
    num_deletion_vectors_opt: Option<i64>,
    num_metadata: i64,
    num_protocol: i64,
    in_commit_timestamp_opt: Option<i64>,
    metadata: Metadata,
    protocol: Protocol,
}

impl Checksum {
    /// Computes the checksum of the version that `commit` creates, from that version's live files. `state` supplies the
    /// metadata and the protocol unless `commit` has them. `None` on overflow.
    pub fn of_files<'a>(
        files: impl Iterator<Item = &'a Add>,
        commit: &[Action],
        state: &TableState,
    ) -> Option<Self> {
        let mut checksum = Self::empty(commit, state);
        files.into_iter().try_for_each(|add| checksum.count(1, add.size, &add.deletion_vector))?;
        Some(checksum)
    }

    /// Computes the next version's checksum from this one. `commit` must not add a file that is already live. `None` if
    /// the totals cannot be derived, as when a `remove` has no size.
    pub fn after(&self, commit: &[Action], state: &TableState) -> Option<Self> {
        let mut next = Self {
            table_size_bytes: self.table_size_bytes,
            num_files: self.num_files,
            ..Self::empty(commit, state)
        };
        if self.protocol.supports(Feature::DeletionVectors) {
            next.num_deleted_records_opt = Some(self.num_deleted_records_opt?);
            next.num_deletion_vectors_opt = Some(self.num_deletion_vectors_opt?);
        }
        for Action { add, remove, .. } in commit {
            add.iter().try_for_each(|add| next.count(1, add.size, &add.deletion_vector))?;
            remove.iter().try_for_each(|old| next.count(-1, old.size?, &old.deletion_vector))?;
        }
        (next.table_size_bytes >= 0 && next.num_files >= 0).then_some(next)
    }

    fn empty(commit: &[Action], state: &TableState) -> Self {
        let info = commit.iter().find_map(|action| action.commit_info.as_ref());
        let metadata = commit.iter().find_map(|action| action.meta_data.as_ref());
        let protocol =
            commit.iter().find_map(|action| action.protocol.as_ref()).unwrap_or(&state.protocol);
        let vectors = protocol.supports(Feature::DeletionVectors).then_some(0);
        Self {
            txn_id: info.and_then(|info| info["txnId"].as_str()).map(Into::into),
            table_size_bytes: 0,
            num_files: 0,
            num_deleted_records_opt: vectors,
            num_deletion_vectors_opt: vectors,
            num_metadata: 1,
            num_protocol: 1,
            in_commit_timestamp_opt: info.and_then(|info| info["inCommitTimestamp"].as_i64()),
            metadata: metadata.unwrap_or(&state.metadata).clone(),
            protocol: protocol.clone(),
        }
    }

    /// Adds a file to the totals, or subtracts it if `sign` is -1. `None` on overflow.
    fn count(&mut self, sign: i64, size: u64, vector: &Option<Vector>) -> Option<()> {
        self.table_size_bytes =
            self.table_size_bytes.checked_add(sign * i64::try_from(size).ok()?)?;
        self.num_files = self.num_files.checked_add(sign)?;
        if let (Some(Vector(vector)), Some(rows), Some(vectors)) =
            (vector, &mut self.num_deleted_records_opt, &mut self.num_deletion_vectors_opt)
        {
            *rows = rows.checked_add(vector.cardinality.checked_mul(sign)?)?;
            *vectors = vectors.checked_add(sign)?;
        }
        Some(())
    }
}
