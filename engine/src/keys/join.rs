//! Joins a list of keys with the keys and positions of a table's rows.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;

use crate::Result;
use crate::batch::{Batch, keys};
use crate::exec::{ByBatch, Context, Outcome};

/// The operator that finds the rows whose keys are in a list that is too large for memory. It returns no rows, and
/// reports the positions of the matching rows in the task's outcome.
///
/// Its input is sorted by key. The key columns are followed by a file id and a position, which are NULL
/// in the list's rows.
pub(crate) struct KeyJoin {
    keys: usize,
    context: Arc<Context>,
    /// The positions and counts of the keys whose rows have all been seen.
    found: Outcome,
    open: OpenKey,
}

/// The last key seen, which may have more rows to come.
#[derive(Default)]
struct OpenKey {
    key: Vec<u8>,
    is_listed: bool,
    /// The file ids and positions of the key's rows in the current batch.
    rows: Vec<(i64, i64)>,
    /// The key's rows from earlier batches, as bitmaps, so that a key may have any number of rows.
    earlier: Outcome,
}

impl KeyJoin {
    /// `keys` is the number of key columns.
    pub fn new(keys: usize, context: Arc<Context>) -> Self {
        Self { keys, context, found: Outcome::default(), open: OpenKey::default() }
    }

    fn end_key(&mut self) {
        let OpenKey { is_listed, rows, earlier, .. } = &mut self.open;
        if take(is_listed) {
            let matches = &mut self.found.totals.key_matches;
            matches.listed += 1;
            matches.unmatched += u64::from(rows.is_empty() && earlier.positions.is_empty());
            rows.iter()
                .for_each(|&(file, position)| self.found.add_position(file, false, position));
            if !earlier.positions.is_empty() {
                self.found += take(earlier);
            }
        }
        rows.clear();
        earlier.positions.clear();
    }
}

impl ByBatch for KeyJoin {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let [files, positions] = [self.keys, self.keys + 1]
            .map(|column| batch.columns[column].as_primitive::<Int64Type>());
        for (row, key) in keys::encode(&batch.columns[..self.keys])?.iter().enumerate() {
            if key.data() != self.open.key {
                self.end_key();
                key.data().clone_into(&mut self.open.key);
            }
            match files.is_valid(row) {
                true => self.open.rows.push((files.value(row), positions.value(row))),
                false => self.open.is_listed = true,
            }
        }
        let OpenKey { rows, earlier, .. } = &mut self.open;
        rows.drain(..).for_each(|(file, position)| earlier.add_position(file, false, position));
        Ok(None)
    }

    fn finish(&mut self) -> Result<Option<Batch>> {
        self.end_key();
        self.context.report(|outcome| *outcome += take(&mut self.found));
        Ok(None)
    }
}
