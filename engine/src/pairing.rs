//! Decides which raw change rows survive, from their row ids and row commit versions alone. For each row id
//! it drops carry-overs (rows that a commit copied unchanged), then pairs deletes and inserts into updates,
//! and then keeps the net change. No data column is compared.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;

use crate::batch::Batch;
use crate::exec::{ByGroup, Context};
use crate::{Error, Result};

/// Says whether to pair updates, and whether to keep only net changes. The input columns are the row id, the
/// row commit version, the file id, the position and the commit's version, all BIGINT, and then whether the
/// row is an insert.
#[derive(Debug, Clone)]
pub struct PairingPlan {
    pub computes_updates: bool,
    pub is_net: bool,
}

/// Identifies a file's change rows as the deletes or the inserts of one commit. Sides order by commit,
/// deletes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PairSide {
    pub commit: u64,
    pub is_insert: bool,
}

/// The operator that runs a [`PairingPlan`]. It returns no rows, and records the survivors' positions in the
/// task's outcome.
pub(crate) struct Pairing {
    pub plan: Arc<PairingPlan>,
    pub context: Arc<Context>,
}

#[derive(Clone, Copy)]
struct PairedChange {
    side: PairSide,
    row: usize,
    is_update: bool,
}

impl ByGroup for Pairing {
    fn apply(&mut self, batch: &Batch, groups: &[Range<usize>]) -> Result<Vec<Batch>> {
        let [ids, versions, files, positions, commits] =
            [0, 1, 2, 3, 4].map(|column| batch.columns[column].as_primitive::<Int64Type>());
        let inserts = batch.columns[5].as_boolean();
        let (mut raw, mut kept) = (Vec::new(), Vec::new());
        for rows in groups {
            raw.clear();
            raw.extend(rows.clone().map(|row| PairedChange {
                side: PairSide { commit: commits.value(row) as u64, is_insert: inserts.value(row) },
                row,
                is_update: false,
            }));
            raw.sort_unstable_by_key(|change| change.side);
            let first = kept.len();
            for commit in raw.chunk_by(|a, b| a.side.commit == b.side.commit) {
                match *commit {
                    [old, new] if old.side != new.side => {
                        let is_copy = versions.is_valid(old.row)
                            && versions.is_valid(new.row)
                            && versions.value(old.row) == versions.value(new.row);
                        let is_update = self.plan.computes_updates;
                        kept.extend(
                            [old, new]
                                .into_iter()
                                .filter(|_| !is_copy)
                                .map(|half| PairedChange { is_update, ..half }),
                        );
                    }
                    [change, _, ..] if self.plan.computes_updates => {
                        return Err(repeated(ids.value(change.row), change.side.commit));
                    }
                    _ => kept.extend(commit),
                }
            }
            if self.plan.is_net {
                keep_net(&mut kept, first, self.plan.computes_updates);
            }
        }
        self.context.report(|outcome| {
            for PairedChange { row, is_update, .. } in kept {
                outcome.add_position(files.value(row), is_update, positions.value(row));
            }
        });
        Ok(Vec::new())
    }
}

/// Reduces one row's changes, `changes[start..]`, to their net effect. It keeps the first change if that is a
/// delete, and the last if that is an insert.
fn keep_net(changes: &mut Vec<PairedChange>, start: usize, computes_updates: bool) {
    let before = changes[start..].first().copied().filter(|first| !first.side.is_insert);
    let after = changes[start..].last().copied().filter(|last| last.side.is_insert);
    let is_update = computes_updates && before.is_some() && after.is_some();
    changes.truncate(start);
    changes
        .extend(before.into_iter().chain(after).map(|change| PairedChange { is_update, ..change }));
}

fn repeated(id: i64, commit: u64) -> Error {
    let message = format!(
        "version {commit} deletes or inserts the row id {id} more than once, so its updates cannot be told"
    );
    Error::spark(
        "CHANGELOG_CONTRACT_VIOLATION.UNEXPECTED_MULTIPLE_CHANGES_PER_ROW_VERSION",
        message,
    )
}
