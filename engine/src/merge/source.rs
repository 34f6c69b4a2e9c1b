//! A source's rows in memory, with an index of their keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::is_null;
use roaring::RoaringTreemap;

use super::Matching;
use super::pieces::{SourcePiece, SourcePieces};
use crate::Result;
use crate::batch::Batch;
use crate::exec::{FileRows, FromFn, Reservation, RowIndexes, Source};
use crate::keys::KeyIndex;

/// Under this, a task reports the numbers of the source's rows that it paired. It reports nothing if it
/// had no row of the target to act on.
pub(super) const PAIRED: FileRows = FileRows { file: 0, are_updates: false };
/// How many rows are inserted at a time.
pub(super) const INSERTED_ROWS: usize = 4096;

/// Its rows are numbered from 0, in the source's order.
#[derive(Debug)]
pub struct SourceRows {
    pub(super) pieces: SourcePieces,
    pub(super) index: Arc<KeyIndex>,
    pub(super) memory: Option<Reservation>,
}

/// The rows that the editors of a [`SourceRows`] paired. `None` if they had no row to act on.
pub fn paired_rows(positions: &RowIndexes) -> Option<&RoaringTreemap> {
    positions.get(&PAIRED)
}

impl SourceRows {
    /// `keys` has the keys of the same rows, and last the column that is NULL if a row may match. It also gives
    /// the keys as whole columns.
    pub(super) fn new(
        pieces: Vec<SourcePiece>,
        keys: Vec<Batch>,
        matching: &Matching,
    ) -> Result<(Self, Vec<ArrayRef>)> {
        let mut columns = Batch::concat(&keys)?.map_or_else(Vec::new, |all| all.columns);
        drop(keys);
        let included = match columns.pop() {
            Some(apart) => is_null(&apart)?.into_parts().0,
            None => {
                let types = matching.target_keys.iter().map(|key| key.data_type.to_arrow());
                columns.extend(types.map(|own| new_empty_array(&own)));
                BooleanBuffer::new_unset(0)
            }
        };
        let index = KeyIndex::new(&columns, &included)?.into();
        Ok((Self { pieces: SourcePieces::new(pieces), index, memory: None }, columns))
    }

    /// The rows that are not `paired`, in shares of neighbouring rows. `tasks` says how many shares so many rows get.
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
