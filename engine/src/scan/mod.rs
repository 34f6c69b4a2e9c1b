//! The scan: splits in, batches of surviving rows out.
//!
//! The row group is the unit of work. Its mask starts from the deletion vector, is narrowed by
//! statistics, the page index and the filter, and then drives every column.

mod entries;
mod group;
mod pass;
mod prune;
mod split;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

use crate::batch::Batch;
use crate::dv::{FilterType, RowFilter};
use crate::exec::{Context, Counter, Source, Step};
use crate::expr::Expr;
use crate::types::Field;
use crate::{Error, Result};
pub(crate) use split::SplitReader;

pub use crate::decode::{ReadRules, Rebase};

/// The columns that a scan reads and returns, and its filters.
#[derive(Debug, Clone)]
pub struct ScanPlan {
    /// What the filters' column numbers refer to.
    pub columns: Vec<ScanColumn>,
    /// A batch ends with the last of these. Any other column before it only holds its place.
    pub outputs: BTreeSet<usize>,
    /// Reads constants alone, so it decides for a whole split before the file is opened.
    pub split_filter: Option<Expr>,
    /// Sees only rows that the deletion vector kept.
    pub row_filter: Option<Expr>,
    pub rules: ReadRules,
}

/// Where a scan's column comes from: the file, a constant of the split, or the row's index or deletion.
#[derive(Debug, Clone, PartialEq)]
pub enum ScanColumn {
    /// Read from the file. A struct lists only the fields that are wanted.
    Data(Field),
    /// The split's constant of this number, such as a partition value.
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
    /// The split owns the row groups whose midpoints are in here.
    pub bytes: Range<u64>,
    /// Positions in the whole file. A row must pass every filter.
    pub row_filters: Vec<RowFilter>,
    /// Arrays of one value each.
    pub constants: Vec<ArrayRef>,
}

/// The scan asks for a split only when it is about to read it, so the host can load its deletion
/// vector that late.
pub type Splits = Box<dyn Iterator<Item = Result<Split>> + Send>;

impl Split {
    /// Refuses a split that does not have all of its file's live rows.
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
    /// Puts arrays of `constants`, one row for each file, at their column numbers.
    pub fn constant_batch(&self, constants: &[ArrayRef], rows: usize) -> Batch {
        let column = |column: &ScanColumn| match column {
            ScanColumn::Constant(number) => constants.get(*number).cloned(),
            _ => None,
        };
        Batch::sparse(self.columns.iter().map(column), rows)
    }
}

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
