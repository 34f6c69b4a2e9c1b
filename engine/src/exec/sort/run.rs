//! A run is rows in key order, in memory or in a temporary file. It is cut into pieces whose first keys
//! are known, so that a reader can start at any key.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::DataType;

use super::order::sorted_order;
use crate::batch::{Batch, is_all_null, join, keys, slices};
use crate::exec::{Context, Counter, encode, received};
use crate::{Error, FileRole, Result};

/// The target size of a spilled piece. It is small because a reader holds one piece of each of many runs.
const STORED_PIECE_BYTES: usize = 128 << 10;
/// A spilled piece has a fixed cost for each column, so wide rows get larger pieces to spread that cost.
const STORED_PIECE_BYTES_PER_COLUMN: usize = 1 << 10;
/// A sorted batch with fewer rows is concatenated with the one before, since copying it costs less than a piece.
const MIN_UNCOPIED_ROWS: usize = 256;
/// A piece keeps only this many bytes of its first key, so no bound of a key range is longer.
const KEY_START_BYTES: usize = 256;

/// Rows in key order, as pieces that can be read one at a time.
pub struct SortedRun {
    pub pieces: Vec<Piece>,
    /// The memory of its rows, which is 0 once they are spilled.
    pub held_bytes: usize,
}

/// Consecutive rows of a run, in memory or in a spill file. Clones share the rows, and the last one frees them.
#[derive(Clone)]
pub struct Piece {
    /// The piece's first encoded key, truncated to `KEY_START_BYTES`.
    pub first_key: Box<[u8]>,
    pub rows: usize,
    /// The type of each column. A column of only NULLs is not stored, and is rebuilt from its type.
    types: Arc<[DataType]>,
    storage: PieceStorage,
}

#[derive(Clone)]
enum PieceStorage {
    Held(Batch),
    Stored(Arc<SpillFile>, Range<u64>),
}

/// An unnamed temporary file, so that not even a crash leaves it behind. `folder` is for error messages.
struct SpillFile {
    file: File,
    folder: String,
}

impl SortedRun {
    /// Sorts `batches` into a run in memory, or returns `None` if there are none. Each batch must have rows,
    /// and must be compacted so that it keeps no other memory alive.
    pub fn sort(
        batches: Vec<Batch>,
        key_columns: &[usize],
        context: &Context,
    ) -> Result<Option<Self>> {
        let Some(types) = batches.first().map(types_of) else { return Ok(None) };
        let whole = |&column: &usize| {
            join(&Vec::from_iter(batches.iter().map(|batch| batch.columns[column].clone())))
        };
        let keys = keys::encode(&key_columns.iter().map(whole).collect::<Result<Vec<_>>>()?)?;
        let mut run = Self { pieces: Vec::new(), held_bytes: 0 };
        let mut add = |rows: Option<Batch>, first_row: usize| {
            let Some(rows) = rows.as_ref().map(without_null_columns) else { return };
            run.held_bytes += rows.memory_bytes();
            run.pieces.push(Piece {
                first_key: key_start(keys.row(first_row).data()),
                rows: rows.rows,
                types: types.clone(),
                storage: PieceStorage::Held(rows),
            });
        };
        if keys.iter().is_sorted() {
            let (mut batches, mut first_row) = (batches.into_iter().peekable(), 0);
            while let Some(first) = batches.next() {
                // Small batches are joined, and the others become pieces without a copy.
                let (mut rows, mut parts) = (first.rows, vec![first]);
                while let Some(next) = batches.next_if(|next| {
                    rows + next.rows <= context.batch_rows && next.rows < MIN_UNCOPIED_ROWS
                }) {
                    rows += next.rows;
                    parts.push(next);
                }
                add(Batch::concat(&parts)?, first_row);
                first_row += rows;
            }
            return Ok(Some(run));
        }
        let order = UInt32Array::from(sorted_order(&keys));
        let piece = |(offset, rows)| order.slice(offset, rows);
        let orders = Vec::from_iter(slices(order.len(), context.batch_rows).map(piece));
        for (rows, order) in reordered(batches, &orders)?.into_iter().zip(&orders) {
            add(Some(rows.with_own_strings()?), order.value(0) as usize);
        }
        Ok(Some(run))
    }

    /// Writes the sorted batches that `next` returns to a spill file. `row_bytes` is the average size of a row.
    pub fn spill(
        mut next: impl FnMut() -> Result<Option<Batch>>,
        key_columns: &[usize],
        row_bytes: usize,
        context: &Context,
    ) -> Result<Self> {
        let folder = context.spill_folder.to_string_lossy().into_owned();
        let file =
            tempfile::tempfile_in(&context.spill_folder).map_err(|error| failed(error, &folder))?;
        let (spill, mut pieces, mut end) = (Arc::new(SpillFile { file, folder }), Vec::new(), 0);
        let mut types = None;
        while let Some(batch) = next()? {
            context.cancellation.check()?;
            let types = types.get_or_insert_with(|| types_of(&batch));
            let bytes = STORED_PIECE_BYTES.max(batch.columns.len() * STORED_PIECE_BYTES_PER_COLUMN);
            let rows = batch.rows.div_ceil((batch.rows * row_bytes / bytes).max(1));
            let pieces_of = |(offset, rows)| batch.slice(offset, rows).pieces(2 * bytes);
            for piece in slices(batch.rows, rows).flat_map(pieces_of) {
                let (message, start) = (encode(&without_null_columns(&piece))?, end);
                (&spill.file).write_all(&message).map_err(|error| failed(error, &spill.folder))?;
                end += message.len() as u64;
                let first_key =
                    key_start(keys::encode(&piece.slice(0, 1).select(key_columns))?.row(0).data());
                pieces.push(Piece {
                    first_key,
                    rows: piece.rows,
                    types: types.clone(),
                    storage: PieceStorage::Stored(spill.clone(), start..end),
                });
            }
        }
        context.metrics.add(Counter::BytesSpilled, end);
        Ok(Self { pieces, held_bytes: 0 })
    }
}

impl Piece {
    /// Returns the piece's rows, and reads them from the spill file if they were spilled.
    pub fn read(self) -> Result<Batch> {
        let mut batch = match self.storage {
            PieceStorage::Held(batch) => batch,
            PieceStorage::Stored(spill, bytes) => {
                let mut message = vec![0; (bytes.end - bytes.start) as usize];
                spill
                    .file
                    .read_exact_at(&mut message, bytes.start)
                    .map_err(|error| failed(error, &spill.folder))?;
                received(&message)?
                    .ok_or_else(|| Error::Internal("a spilled piece has no rows".into()))?
            }
        };
        for (column, data_type) in batch.columns.iter_mut().zip(self.types.iter()) {
            if column.data_type().is_null() {
                *column = new_null_array(data_type, self.rows);
            }
        }
        Ok(batch)
    }
}

/// Returns a batch for each of `orders`, which are indexes into the rows of all `batches`. It finishes one column before
/// the next, because one column's random reads may stay in the cache, and its input can then be freed.
fn reordered(batches: Vec<Batch>, orders: &[UInt32Array]) -> Result<Vec<Batch>> {
    let empty = |order: &UInt32Array| Batch { columns: Vec::new(), rows: order.len() };
    let mut pieces = Vec::from_iter(orders.iter().map(empty));
    let mut inputs = Vec::from_iter(batches.into_iter().map(|batch| batch.columns.into_iter()));
    while let Some(parts) = inputs.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>() {
        let has_values = !parts.iter().all(|part| is_all_null(part));
        let whole = has_values.then(|| join(&parts)).transpose()?;
        for (piece, order) in pieces.iter_mut().zip(orders) {
            piece.columns.push(match &whole {
                Some(whole) => take(whole, order, None)?,
                None => new_null_array(parts[0].data_type(), order.len()),
            });
        }
    }
    Ok(pieces)
}

fn types_of(batch: &Batch) -> Arc<[DataType]> {
    batch.columns.iter().map(|column| column.data_type().clone()).collect()
}

fn without_null_columns(batch: &Batch) -> Batch {
    let kept = |column: &ArrayRef| (!is_all_null(column)).then(|| column.clone());
    Batch::sparse(batch.columns.iter().map(kept), batch.rows)
}

fn key_start(key: &[u8]) -> Box<[u8]> {
    key[..key.len().min(KEY_START_BYTES)].into()
}

fn failed(error: std::io::Error, folder: &str) -> Error {
    Error::Io(error).in_file(FileRole::Spill, folder)
}
