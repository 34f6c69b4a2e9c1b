//! Rows in flight between operators.

mod export;
pub(crate) mod nested;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, NullArray, UInt32Array, make_array,
};
use arrow::compute::{FilterBuilder, concat, take, take_arrays};
use arrow::datatypes::DataType as ArrowType;

pub use export::Exporter;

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
        let own = self.take(&UInt32Array::from_iter_values(0..self.rows as u32))?;
        Ok(Self {
            columns: own.columns.iter().map(with_own_strings).collect::<Result<_>>()?,
            ..own
        })
    }

    pub fn memory_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.get_array_memory_size()).sum()
    }

    pub fn filter(&self, keep: &BooleanArray) -> Result<Self> {
        let filter = FilterBuilder::new(keep).optimize().build();
        let columns = self.columns.iter().map(|column| filter.filter(column));
        Ok(Self { columns: columns.collect::<Result<_, _>>()?, rows: filter.count() })
    }
}

fn with_own_strings(array: &ArrayRef) -> Result<ArrayRef> {
    if let Some(strings) = array.as_binary_view_opt() {
        return Ok(Arc::new(strings.gc()));
    }
    if !array.data_type().is_nested() {
        return Ok(array.clone());
    }
    let data = array.to_data();
    let child = |child: &ArrayData| Ok(with_own_strings(&make_array(child.clone()))?.to_data());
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
pub(crate) fn repeat(value: &dyn Array, rows: usize) -> Result<ArrayRef> {
    Ok(take(value, &UInt32Array::from_value(0, rows), None)?)
}

/// Joins one or more arrays, without a copy when there is only one.
pub(crate) fn join(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    match pieces {
        [only] => Ok(only.clone()),
        _ => Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
    }
}
