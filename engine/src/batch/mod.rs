//! Rows in flight between operators.

mod export;
mod import;
pub(crate) mod keys;
pub mod nested;
mod scrub;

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

use crate::Result;

/// Columns of equal length. Their names and types are in the stage's plan.
#[derive(Debug, Clone)]
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    /// Kept apart from the columns, because there may be none.
    pub rows: usize,
}

impl Batch {
    /// A batch in which the columns that nobody reads only hold their places.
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

    pub fn slice(&self, offset: usize, rows: usize) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(offset, rows)).collect(),
            rows,
        }
    }

    /// How many leading rows, at least one, have strings of at most `bytes` in all. A batch's own
    /// size does not tell, since its rows may all point to one long string.
    pub fn rows_within(&self, bytes: usize) -> usize {
        let fits = |&rows: &usize| {
            self.columns.iter().map(|column| string_bytes(column, 0..rows)).sum::<usize>() <= bytes
        };
        std::iter::successors(Some(self.rows), |rows| Some(rows / 2)).find(fits).unwrap_or(0).max(1)
    }

    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        Ok(Self { columns: take_arrays(&self.columns, rows, None)?, rows: rows.len() })
    }

    /// A copy that keeps nothing else alive, such as the pages that its strings came from.
    pub fn compacted(&self) -> Result<Self> {
        let rows = UInt32Array::from_iter_values(0..self.rows as u32);
        let copy = |column: &ArrayRef| match column.null_count() == self.rows {
            true => Ok(new_null_array(column.data_type(), self.rows)),
            false => take(column, &rows, None),
        };
        let columns = self.columns.iter().map(copy).collect::<Result<_, _>>()?;
        Self { columns, rows: self.rows }.with_own_strings()
    }

    /// The same rows, with their strings copied into few buffers.
    pub(crate) fn with_own_strings(&self) -> Result<Self> {
        let own_strings = |leaf: &ArrayRef| {
            leaf.as_binary_view_opt().map_or(leaf.clone(), |strings| Arc::new(strings.gc()))
        };
        let columns = self.columns.iter().map(|column| map_leaves(column, &own_strings));
        Ok(Self { columns: columns.collect::<Result<_>>()?, rows: self.rows })
    }

    /// Slices whose strings have at most `bytes` in all, or that have one row.
    pub fn pieces(self, bytes: usize) -> impl Iterator<Item = Self> {
        let mut rest = self;
        std::iter::from_fn(move || {
            let rows = (rest.rows > 0).then(|| rest.rows_within(bytes))?;
            let piece = rest.slice(0, rows);
            rest = rest.slice(rows, rest.rows - rows);
            Some(piece)
        })
    }

    /// The same batch, in which all but these columns only hold their places.
    pub(crate) fn keeping(&self, columns: &BTreeSet<usize>) -> Self {
        let kept = |(number, column): (usize, &ArrayRef)| {
            columns.contains(&number).then(|| column.clone())
        };
        Self::sparse(self.columns.iter().enumerate().map(kept), self.rows)
    }

    pub(crate) fn select(&self, columns: &[usize]) -> Vec<ArrayRef> {
        columns.iter().map(|&column| self.columns[column].clone()).collect()
    }

    /// `None` when there are no batches.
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

    /// The rows at `places`, each a batch's number and a row in it. `None` when there are none.
    pub(crate) fn gather(
        batches: &[Self],
        mut places: Vec<(usize, usize)>,
    ) -> Result<Option<Self>> {
        // Arrow's cost follows the number of arrays that it is given, so it gets only those in use.
        let (mut used, mut numbers) = (Vec::new(), vec![None; batches.len()]);
        for (batch, _) in &mut places {
            *batch = *numbers[*batch].get_or_insert_with(|| {
                used.push(&batches[*batch]);
                used.len() - 1
            });
        }
        let Some(first) = used.first() else { return Ok(None) };
        let column = |column: usize| {
            let arrays = used.iter().map(|batch| batch.columns[column].as_ref());
            let data_type = first.columns[column].data_type();
            match data_type.is_null()
                || arrays.clone().all(|array| array.null_count() == array.len())
            {
                true => Ok(new_null_array(data_type, places.len())),
                false => interleave(&arrays.collect::<Vec<_>>(), &places),
            }
        };
        Ok(Some(Self {
            columns: (0..first.columns.len()).map(column).collect::<Result<_, _>>()?,
            rows: places.len(),
        }))
    }

    pub(crate) fn unnamed(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter_with_nullable(
            self.columns.into_iter().map(|column| ("", column, true)),
        )?)
    }

    pub fn memory_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.get_array_memory_size()).sum()
    }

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

/// The same structs, arrays and maps, over leaves that are changed but keep their types and NULLs.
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

/// The first value of `value`, `rows` times.
pub fn repeat(value: &dyn Array, rows: usize) -> Result<ArrayRef> {
    Ok(take(value, &UInt32Array::from_value(0, rows), None)?)
}

/// Joins one or more arrays, without a copy when there is only one.
pub(crate) fn join(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    match pieces {
        [only] => Ok(only.clone()),
        _ => Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
    }
}
