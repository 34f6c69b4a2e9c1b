//! Batches of rows that pass between operators, and their conversion to and from a host's Arrow arrays.

mod export;
mod import;
pub(crate) mod keys;
pub mod nested;
mod scrub;
mod strings;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, NullArray, RecordBatch, UInt32Array,
    make_array, new_null_array,
};
use arrow::compute::{FilterBuilder, concat, interleave, take, take_arrays};
use arrow::datatypes::DataType as ArrowType;

pub use export::Exporter;
pub use import::{import, imported_type};
pub use strings::StringsBuilder;

use crate::Result;

/// Columns of equal length. Their names and types are in the stage's plan.
#[derive(Debug, Clone)]
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    /// The row count. It is stored separately because a batch may have no columns.
    pub rows: usize,
}

impl Batch {
    /// Builds a batch in which each `None` becomes a placeholder `NullArray`, so that the other
    /// columns keep their indexes.
    pub(crate) fn sparse(columns: impl IntoIterator<Item = Option<ArrayRef>>, rows: usize) -> Self {
        let unread: ArrayRef = Arc::new(NullArray::new(rows));
        Self {
            columns: columns
                .into_iter()
                .map(|column| column.unwrap_or_else(|| unread.clone()))
                .collect(),
            rows,
        }
    }

    /// Returns `rows` rows from `offset`, without copying. Panics if they are out of range.
    pub fn slice(&self, offset: usize, rows: usize) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(offset, rows)).collect(),
            rows,
        }
    }

    /// Returns a number of leading rows whose strings total at most `bytes`, found by halving, but at least
    /// one. The batch's memory size is no guide to this, because all of its rows may point to one long string.
    pub fn rows_within(&self, bytes: usize) -> usize {
        let fits = |&rows: &usize| {
            self.columns.iter().map(|column| string_bytes(column, 0..rows)).sum::<usize>() <= bytes
        };
        std::iter::successors(Some(self.rows), |rows| Some(rows / 2)).find(fits).unwrap_or(0).max(1)
    }

    /// Returns the rows at the indexes `rows`, in that order. A NULL index yields a row of NULLs.
    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        Ok(Self { columns: take_arrays(&self.columns, rows, None)?, rows: rows.len() })
    }

    /// Returns a copy that keeps no other memory alive, such as the pages that its strings came from.
    pub fn compacted(&self) -> Result<Self> {
        let copy = |column: &ArrayRef| match is_all_null(column) {
            true => Ok(new_null_array(column.data_type(), self.rows)),
            // `concat` copies whole buffers, where `take` goes value by value. It would not copy a single array.
            false => concat(&[column, &column.slice(0, 0)]),
        };
        let columns = self.columns.iter().map(copy).collect::<Result<_, _>>()?;
        Self { columns, rows: self.rows }.with_own_strings()
    }

    /// Returns the same rows, with their strings copied into a few compact buffers.
    pub(crate) fn with_own_strings(&self) -> Result<Self> {
        let own_strings = |leaf: &ArrayRef| {
            leaf.as_binary_view_opt().map_or(leaf.clone(), |strings| Arc::new(strings.gc()))
        };
        let columns = self.columns.iter().map(|column| map_leaves(column, &own_strings));
        Ok(Self { columns: columns.collect::<Result<_>>()?, rows: self.rows })
    }

    /// Splits the batch into slices whose strings total at most `bytes`. A row that exceeds the
    /// limit alone gets a slice of its own.
    pub fn pieces(self, bytes: usize) -> impl Iterator<Item = Self> {
        let mut rest = self;
        std::iter::from_fn(move || {
            let rows = (rest.rows > 0).then(|| rest.rows_within(bytes))?;
            let piece = rest.slice(0, rows);
            rest = rest.slice(rows, rest.rows - rows);
            Some(piece)
        })
    }

    /// Returns the batch with every column outside `columns` replaced by a placeholder. Column indexes do not change.
    pub(crate) fn keeping(&self, columns: &BTreeSet<usize>) -> Self {
        let kept = |(number, column): (usize, &ArrayRef)| {
            columns.contains(&number).then(|| column.clone())
        };
        Self::sparse(self.columns.iter().enumerate().map(kept), self.rows)
    }

    pub(crate) fn select(&self, columns: &[usize]) -> Vec<ArrayRef> {
        columns.iter().map(|&column| self.columns[column].clone()).collect()
    }

    /// Concatenates the rows of `batches`. Returns `None` if there are no batches.
    pub(crate) fn concat(batches: &[Self]) -> Result<Option<Self>> {
        let Some(first) = batches.first() else { return Ok(None) };
        let column = |column: usize| {
            join(&batches.iter().map(|batch| batch.columns[column].clone()).collect::<Vec<_>>())
        };
        let rows = batches.iter().map(|batch| batch.rows).sum();
        Ok(Some(Self {
            columns: (0..first.columns.len()).map(column).collect::<Result<_>>()?,
            rows,
        }))
    }

    /// Collects the rows at `indexes`, each a batch index and a row index in that batch. Returns
    /// `None` if `indexes` is empty.
    pub(crate) fn gather(
        batches: &[Self],
        mut indexes: Vec<(usize, usize)>,
    ) -> Result<Option<Self>> {
        // The cost of `interleave` grows with the number of input arrays, so pass only the batches in use.
        let (mut used, mut numbers) = (Vec::new(), vec![None; batches.len()]);
        for (batch, _) in &mut indexes {
            *batch = *numbers[*batch].get_or_insert_with(|| {
                used.push(&batches[*batch]);
                used.len() - 1
            });
        }
        let Some(first) = used.first() else { return Ok(None) };
        let column = |column: usize| {
            let arrays = used.iter().map(|batch| batch.columns[column].as_ref());
            let data_type = first.columns[column].data_type();
            match arrays.clone().all(is_all_null) {
                true => Ok(new_null_array(data_type, indexes.len())),
                false => interleave(&arrays.collect::<Vec<_>>(), &indexes),
            }
        };
        Ok(Some(Self {
            columns: (0..first.columns.len()).map(column).collect::<Result<_, _>>()?,
            rows: indexes.len(),
        }))
    }

    /// Converts to a record batch whose columns are nullable and have empty names.
    pub(crate) fn unnamed(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter_with_nullable(
            self.columns.into_iter().map(|column| ("", column, true)),
        )?)
    }

    /// Returns the size of all buffers that the columns refer to. A shared or sliced buffer counts
    /// in full for each column that uses it.
    pub fn memory_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.get_array_memory_size()).sum()
    }

    /// Returns the rows for which `keep` is true. NULL counts as false.
    pub fn filter(&self, keep: &BooleanArray) -> Result<Self> {
        let filter = FilterBuilder::new(keep).optimize().build();
        let unread: ArrayRef = Arc::new(NullArray::new(filter.count()));
        let columns = self.columns.iter().map(|column| match column.data_type() {
            ArrowType::Null => Ok(unread.clone()),
            _ => filter.filter(column),
        });
        Ok(Self { columns: columns.collect::<Result<_, _>>()?, rows: filter.count() })
    }
}

impl From<RecordBatch> for Batch {
    fn from(batch: RecordBatch) -> Self {
        Self { rows: batch.num_rows(), columns: batch.into_parts().1 }
    }
}

/// Applies `change` to each leaf array, and rebuilds the structs, lists and maps around the
/// results. `change` must preserve a leaf's type and NULLs.
fn map_leaves(array: &ArrayRef, change: &dyn Fn(&ArrayRef) -> ArrayRef) -> Result<ArrayRef> {
    if !array.data_type().is_nested() {
        return Ok(change(array));
    }
    let data = array.to_data();
    let child = |child: &ArrayData| Ok(map_leaves(&make_array(child.clone()), change)?.to_data());
    let children = data.child_data().iter().map(child).collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}

fn string_bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    let within = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    match array.data_type() {
        ArrowType::BinaryView => {
            array.as_binary_view().views()[rows].iter().map(|&view| view as u32 as usize).sum()
        }
        ArrowType::Struct(_) => {
            array.as_struct().columns().iter().map(|child| string_bytes(child, rows.clone())).sum()
        }
        ArrowType::List(_) => {
            string_bytes(array.as_list::<i32>().values(), within(array.as_list().value_offsets()))
        }
        ArrowType::Map(..) => {
            string_bytes(array.as_map().entries(), within(array.as_map().value_offsets()))
        }
        _ => 0,
    }
}

/// Cuts `rows` rows into slices of at most `most`, and returns the offset and the length of each.
pub fn slices(rows: usize, most: usize) -> impl DoubleEndedIterator<Item = (usize, usize)> {
    (0..rows).step_by(most).map(move |offset| (offset, most.min(rows - offset)))
}

/// Whether every value is NULL. Copying such arrays can then be skipped.
pub(crate) fn is_all_null(array: &dyn Array) -> bool {
    array.logical_null_count() == array.len()
}

/// Returns an array that repeats the first value of `value` `rows` times.
pub fn repeat(value: &dyn Array, rows: usize) -> Result<ArrayRef> {
    Ok(take(value, &UInt32Array::from_value(0, rows), None)?)
}

/// Concatenates one or more arrays. A single array is returned without a copy.
pub(crate) fn join(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    match pieces {
        [only] => Ok(only.clone()),
        _ => Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
    }
}
