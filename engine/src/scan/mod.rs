//! The Parquet scan, which reads splits and returns batches of the rows that survive deletion vectors and filters.
//!
//! The row group is the unit of work. Its mask starts from the deletion vector, is narrowed by
//! statistics, the page index and the filter, and then drives every column.

mod combine;
mod entries;
mod group;
mod pass;
mod prune;
mod reader;
mod split;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

pub use crate::decode::{ReadRules, Rebase};
pub use combine::combining;
pub(crate) use reader::SplitReader;

use crate::batch::Batch;
use crate::dv::{FilterType, RowFilter};
use crate::exec::{Context, Counter, Source, Step};
use crate::expr::Expr;
use crate::mask::Mask;
use crate::types::Field;
use crate::{Error, Result};

/// The columns that a scan reads and returns, and its filters.
#[derive(Debug, Clone)]
pub struct ScanPlan {
    /// The columns that `outputs` and the filters refer to by index.
    pub columns: Vec<ScanColumn>,
    /// The indexes of the columns to return. A batch has columns up to the greatest of these, and
    /// those that are not listed are placeholders.
    pub outputs: BTreeSet<usize>,
    /// A filter that reads only constants, so it accepts or rejects a whole split before the file is opened.
    pub split_filter: Option<Expr>,
    /// A filter on rows. It is evaluated only on rows that the deletion vector kept.
    pub row_filter: Option<Expr>,
    pub rules: ReadRules,
}

/// Where a scan's column comes from: the file, a constant of the split, or the row's index or deletion.
#[derive(Debug, Clone, PartialEq)]
pub enum ScanColumn {
    /// Read from the file. A struct lists only the fields that are wanted.
    Data(Field),
    /// The split's constant at this index, such as a partition value.
    Constant(usize),
    /// The physical position in the file.
    RowIndex,
    /// A TINYINT that is 1 for the rows that the split's row filters would drop. With this column,
    /// the scan marks those rows and keeps them.
    Dropped,
}

/// Part of one data file.
#[derive(Debug, Clone)]
pub struct Split {
    pub location: String,
    /// A byte range of the file. The split owns the row groups whose midpoints are in it.
    pub bytes: Range<u64>,
    /// Filters on physical row indexes, which count from the start of the file. A row must pass every filter.
    pub row_filters: Vec<RowFilter>,
    /// The values for [`ScanColumn::Constant`], each an array of length one.
    pub constants: Vec<ArrayRef>,
    /// Splits of the same part of the file, which are read in the same pass. [`combining`] finds them.
    pub siblings: Vec<Split>,
}

/// The splits of one task. The scan asks for a split only when it is about to read it, so the host
/// can delay loading its deletion vector until then.
pub type Splits = Box<dyn Iterator<Item = Result<Split>> + Send>;

impl Split {
    /// Returns the rows at `positions` that pass the row filters.
    fn live_rows(&self, positions: Range<u64>) -> Mask {
        let all = Mask::All { rows: (positions.end - positions.start) as usize };
        self.row_filters.iter().fold(all, |mask, own| mask.intersect(own.mask(positions.clone())))
    }

    fn with_siblings(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.siblings)
    }

    /// Returns the split if it covers all live rows of its file: its range is `0..u64::MAX`, and
    /// its only row filter, if any, is a deletion vector. Fails otherwise.
    pub fn into_whole_file(self) -> Result<Self> {
        let only_deletions =
            matches!(self.row_filters[..], [] | [RowFilter { drop: FilterType::IfContained, .. }]);
        if self.bytes != (0..u64::MAX) || !only_deletions {
            return Err(Error::Unsupported(format!(
                "changing part of {}. Give the whole file, with the rows that are deleted from it",
                self.location
            )));
        }
        Ok(self)
    }
}

impl ScanPlan {
    /// Builds a batch with each of `constants` at its column index, and placeholders elsewhere, for
    /// evaluating expressions that read only constants. Each array has `rows` values, one for each file.
    pub fn constant_batch(&self, constants: &[ArrayRef], rows: usize) -> Batch {
        let column = |column: &ScanColumn| match column {
            ScanColumn::Constant(number) => constants.get(*number).cloned(),
            _ => None,
        };
        Batch::sparse(self.columns.iter().map(column), rows)
    }
}

/// The source of a task that reads splits, one after another.
pub(crate) struct Scan {
    plan: Arc<ScanPlan>,
    splits: Splits,
    context: Arc<Context>,
    current: Option<SplitReader>,
}

impl Scan {
    pub fn new(plan: Arc<ScanPlan>, splits: Splits, context: Arc<Context>) -> Self {
        Self { plan, splits, context, current: None }
    }
}

impl Source for Scan {
    fn next(&mut self) -> Result<Step> {
        if let Some(reader) = &mut self.current {
            match reader.next()? {
                Step::Done => self.current = None,
                Step::Busy => return Ok(Step::Busy),
                Step::Batch(batch) => {
                    self.context.metrics.add(Counter::RowsScanned, batch.rows as u64);
                    return Ok(Step::Batch(batch));
                }
            }
        }
        let Some(split) = self.splits.next().transpose()? else { return Ok(Step::Done) };
        if let Some(filter) = &self.plan.split_filter
            && !filter.matches(&self.plan.constant_batch(&split.constants, 1))?.value(0)
        {
            return Ok(Step::Busy);
        }
        self.current = Some(SplitReader::open(&self.plan, split, &self.context)?);
        Ok(Step::Busy)
    }
}
