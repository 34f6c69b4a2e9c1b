//! Joins a list of keys with the keys and positions of a table's rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;

use crate::Result;
use crate::batch::Batch;
use crate::exec::{ByGroup, Context};

/// Its input has the keys, and then a file's id and a position, which are NULL in a row of the list.
/// It gives no rows: the positions of those that match are in the task's outcome.
pub(crate) struct KeyJoin {
    pub keys: usize,
    pub context: Arc<Context>,
}

impl ByGroup for KeyJoin {
    fn apply(&mut self, batch: &Batch, groups: &[Range<usize>]) -> Result<Vec<Batch>> {
        let [files, positions] = [self.keys, self.keys + 1]
            .map(|column| batch.columns[column].as_primitive::<Int64Type>());
        let is_listed = |rows: &&Range<usize>| (*rows).clone().any(|row| files.is_null(row));
        self.context.report(|outcome| {
            for rows in groups.iter().filter(is_listed) {
                let mut stored = rows.clone().filter(|&row| files.is_valid(row)).peekable();
                outcome.totals.key_matches.listed += 1;
                outcome.totals.key_matches.unmatched += u64::from(stored.peek().is_none());
                stored.for_each(|row| {
                    outcome.add_position(files.value(row), false, positions.value(row))
                });
            }
        });
        Ok(Vec::new())
    }
}
