//! Rows in flight between operators.

mod export;
pub(crate) mod nested;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, NullArray, UInt32Array};
use arrow::compute::{FilterBuilder, concat, take};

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

    pub fn filter(&self, keep: &BooleanArray) -> Result<Self> {
        let filter = FilterBuilder::new(keep).optimize().build();
        let columns = self.columns.iter().map(|column| filter.filter(column));
        Ok(Self { columns: columns.collect::<Result<_, _>>()?, rows: filter.count() })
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
