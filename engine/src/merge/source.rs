//! A source's rows in memory, with an index of their keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, new_empty_array};
use arrow::compute::is_null;
use roaring::RoaringTreemap;

use super::Matching;
use super::pieces::{SourcePiece, SourcePieces};
use crate::Result;
use crate::batch::Batch;
use crate::exec::{FileRows, FromFn, Reservation, RowIndexes, Source};
use crate::expr::Expr;
use crate::keys::KeyIndex;

/// The key in a task's positions under which it reports the source rows that it paired. The entry is absent if the task
/// had no target row to act on.
pub(super) const PAIRED: FileRows = FileRows { file: 0, are_updates: false };
/// How many rows are inserted at a time.
pub(super) const INSERTED_ROWS: usize = 4096;

/// A MERGE's source rows in memory, indexed by key. The rows are numbered from 0, in the source's order.
#[derive(Debug)]
pub struct SourceRows {
    pub(super) pieces: SourcePieces,
    pub(super) index: Arc<KeyIndex>,
    pub(super) memory: Option<Reservation>,
}

/// Returns the numbers of the [`SourceRows`] that the edit stage paired, from that stage's `positions`. `None` if no
/// task had a target row to act on.
pub fn paired_rows(positions: &RowIndexes) -> Option<&RoaringTreemap> {
    positions.get(&PAIRED)
}

impl SourceRows {
    /// Indexes `pieces`. `keys` holds the same rows' key columns, followed by the column that is NULL if a row may
    /// match. Also returns the key columns, each concatenated into one array.
    pub(super) fn new(
        pieces: Vec<SourcePiece>,
        mut keys: Vec<Batch>,
        matching: &Matching,
    ) -> Result<(Self, Vec<ArrayRef>)> {
        let mut included = BooleanBufferBuilder::new(0);
        for apart in keys.iter_mut().filter_map(|piece| piece.columns.pop()) {
            included.append_buffer(is_null(&apart)?.values());
        }
        let no_keys = || {
            let empty = |key: &Expr| new_empty_array(&key.data_type.to_arrow());
            matching.target_keys.iter().map(empty).collect()
        };
        let columns = Batch::concat(&keys)?.map_or_else(no_keys, |all| all.columns);
        drop(keys);
        let index = KeyIndex::new(&columns, &included.finish())?.into();
        Ok((Self { pieces: SourcePieces::new(pieces), index, memory: None }, columns))
    }

    /// Splits the rows that are not `paired` into runs of neighbouring rows, and returns a source for each run. `tasks`
    /// maps the number of such rows to the number of runs wanted.
    pub fn unpaired(
        self: &Arc<Self>,
        paired: Option<&RoaringTreemap>,
        tasks: impl FnOnce(u64) -> usize,
    ) -> Vec<Box<dyn Source>> {
        let mut unpaired = RoaringTreemap::new();
        unpaired.insert_range(0..self.index.rows() as u64);
        paired.into_iter().for_each(|paired| unpaired -= paired);
        let unpaired = Vec::from_iter(unpaired.iter().map(|row| row as u32));
        let share = unpaired.len().div_ceil(tasks(unpaired.len() as u64).max(1)).max(1);
        let source = |share: &[u32]| -> Box<dyn Source> {
            let mut batches =
                Vec::from_iter(share.chunks(INSERTED_ROWS).map(Vec::from)).into_iter();
            let source = self.clone();
            let gather = move |rows: Vec<u32>| source.pieces.gather(&rows, |_| true);
            Box::new(FromFn(move || batches.next().map(&gather).transpose()))
        };
        unpaired.chunks(share).map(source).collect()
    }
}
