//! A split whose file is open, as the readers of its row groups see it.

use std::sync::Arc;

use arrow::array::ArrayRef;

use super::combine::SharedRows;
use super::{ScanPlan, Split};
use crate::Result;
use crate::decode::Reading;
use crate::exec::Context;
use crate::file::{ParquetFile, blame};
use crate::mask::Mask;

/// A split whose file is open, and whose columns have been resolved against the file's schema.
pub struct OpenSplit {
    pub plan: Arc<ScanPlan>,
    pub split: Split,
    pub file: ParquetFile,
    /// One for each of the plan's columns.
    pub columns: Vec<Origin>,
    /// For a split with siblings, the rows of the row group that is being read.
    pub shared: Option<Arc<SharedRows>>,
    pub context: Arc<Context>,
}

/// Where a column's values come from in this file.
pub enum Origin {
    Stored(Reading),
    /// A constant of the split, or NULL for a column that the file does not have.
    Constant(ArrayRef),
    /// A constant of a split that has siblings, with its value in each.
    BySplit(ArrayRef),
    RowIndex,
    /// A flag for the rows that the split's row filters would drop.
    Dropped,
}

impl OpenSplit {
    /// Runs `work`, names this split's file in any error, and reports a panic as corruption.
    pub fn blame<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        blame(&self.split.location, work)
    }

    /// The rows of a row group that pass the split's row filters.
    pub fn live_rows(&self, group: usize) -> Mask {
        match &self.shared {
            Some(shared) => shared.mask.clone(),
            None => self.split.live_rows(self.file.group_rows(group)),
        }
    }

    /// Returns the indexes of the Parquet leaf columns that store these columns of the plan.
    pub fn leaves(&self, columns: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let leaves = columns.into_iter().flat_map(|column| match &self.columns[column] {
            Origin::Stored(reading) => reading.leaves(),
            _ => Vec::new(),
        });
        leaves.map(|leaf| leaf.index).collect()
    }
}
