//! A run is rows in key order, in memory or in a temporary file. It is cut into pieces whose first keys
//! are known, so that a reader can start at any key.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::batch::{Batch, join, keys};
use crate::exec::{Context, Counter, encode, received};
use crate::{Error, FileRole, Result};

/// A reader holds one piece of each run, and many runs are open at once.
const STORED_PIECE_BYTES: usize = 128 << 10;
/// A stored piece has a cost for each column, which a wide one must spread over enough rows.
const STORED_PIECE_BYTES_PER_COLUMN: usize = 1 << 10;
/// Only this much of a piece's first key is kept, and so no bound of a range is longer.
const KEY_START_BYTES: usize = 256;

#[derive(Clone)]
pub struct Run {
    pub pieces: Arc<[Piece]>,
    /// The memory of its rows, which is 0 once they are spilled.
    pub held_bytes: usize,
}

pub struct Piece {
    /// The start of its first key.
    pub first_key: Box<[u8]>,
    pub rows: usize,
    place: Place,
}

enum Place {
    /// It is a slice of the batch, from this row.
    Held(Arc<Batch>, usize),
    Stored(Arc<SpillFile>, Range<u64>),
}

/// It has no name, so nothing can leave it behind.
struct SpillFile {
    file: File,
    folder: String,
}

impl Run {
    /// `None` when there are no batches.
    pub fn sort(
        batches: Vec<Batch>,
        key_columns: &[usize],
        context: &Context,
    ) -> Result<Option<Self>> {
        if batches.is_empty() {
            return Ok(None);
        }
        let whole = |&column: &usize| {
            join(&Vec::from_iter(batches.iter().map(|batch| batch.columns[column].clone())))
        };
        let keys = keys::encode(&key_columns.iter().map(whole).collect::<Result<Vec<_>>>()?)?;
        let mut order: Vec<_> = keys.iter().map(|key| keys::prefix(key.data())).zip(0..).collect();
        let compare = |a: &(u128, usize), b: &(u128, usize)| {
            a.0.cmp(&b.0).then_with(|| keys.row(a.1).cmp(&keys.row(b.1)))
        };
        let sorted = if order.is_sorted_by(|a, b| compare(a, b).is_le()) {
            Batch::concat(&batches)?
        } else {
            order.sort_by(compare);
            let places_of =
                |(number, batch): (usize, &Batch)| (0..batch.rows).map(move |row| (number, row));
            let places: Vec<_> = batches.iter().enumerate().flat_map(places_of).collect();
            Batch::gather(&batches, order.iter().map(|&(_, row)| places[row]).collect())?
        };
        drop(batches);
        let Some(sorted) = sorted else { return Ok(None) };
        let sorted = Arc::new(sorted.with_own_strings()?);
        let piece = |start: usize| Piece {
            first_key: key_start(keys.row(order[start].1).data()),
            rows: context.batch_rows.min(sorted.rows - start),
            place: Place::Held(sorted.clone(), start),
        };
        let pieces = (0..sorted.rows).step_by(context.batch_rows).map(piece).collect();
        Ok(Some(Self { pieces, held_bytes: sorted.memory_bytes() }))
    }

    /// Stores the sorted batches that `next` gives, whose rows have about `row_bytes` each.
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
        while let Some(batch) = next()? {
            context.cancellation.check()?;
            let bytes = STORED_PIECE_BYTES.max(batch.columns.len() * STORED_PIECE_BYTES_PER_COLUMN);
            let rows = batch.rows.div_ceil((batch.rows * row_bytes / bytes).max(1));
            let slice = |start: usize| batch.slice(start, rows.min(batch.rows - start));
            for piece in
                (0..batch.rows).step_by(rows).flat_map(|start| slice(start).pieces(2 * bytes))
            {
                let (message, start) = (encode(&piece)?, end);
                (&spill.file).write_all(&message).map_err(|error| failed(error, &spill.folder))?;
                end += message.len() as u64;
                let first_key =
                    key_start(keys::encode(&piece.slice(0, 1).select(key_columns))?.row(0).data());
                pieces.push(Piece {
                    first_key,
                    rows: piece.rows,
                    place: Place::Stored(spill.clone(), start..end),
                });
            }
        }
        context.metrics.add(Counter::BytesSpilled, end);
        Ok(Self { pieces: pieces.into(), held_bytes: 0 })
    }
}

impl Piece {
    pub fn read(&self) -> Result<Batch> {
        match &self.place {
            Place::Held(batch, start) => Ok(batch.slice(*start, self.rows)),
            Place::Stored(spill, bytes) => {
                let mut message = vec![0; (bytes.end - bytes.start) as usize];
                spill
                    .file
                    .read_exact_at(&mut message, bytes.start)
                    .map_err(|error| failed(error, &spill.folder))?;
                received(&message)?
                    .ok_or_else(|| Error::Internal("a spilled piece has no rows".into()))
            }
        }
    }
}

fn key_start(key: &[u8]) -> Box<[u8]> {
    key[..key.len().min(KEY_START_BYTES)].into()
}

fn failed(error: std::io::Error, folder: &str) -> Error {
    Error::Io(error).in_file(FileRole::Spill, folder)
}
