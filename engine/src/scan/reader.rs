//! Reads the row groups of one split, in order.

use std::sync::Arc;

use arrow::array::new_null_array;

use super::group::GroupReader;
use super::split::{OpenSplit, Origin};
use super::{ScanColumn, ScanPlan, Split};
use crate::decode::{Calendar, Resolver};
use crate::exec::{Context, Counter, Step};
use crate::file::{ParquetFile, blame};
use crate::{Error, Result};

/// Reads the surviving rows of one split, a row group at a time.
pub struct SplitReader {
    split: OpenSplit,
    groups: std::vec::IntoIter<usize>,
    current: Option<GroupReader>,
}

impl SplitReader {
    /// Opens the split's file and resolves its columns. Fails if a column cannot be read as the
    /// table's type, or if a row filter refers to a row that the file does not have.
    pub fn open(plan: &Arc<ScanPlan>, split: Split, context: &Arc<Context>) -> Result<Self> {
        let file = ParquetFile::open(&split.location, context)?;
        Self::over(plan, split, file, context)
    }

    /// Like [`Self::open`], for a split whose file is already open.
    pub fn over(
        plan: &Arc<ScanPlan>,
        split: Split,
        file: ParquetFile,
        context: &Arc<Context>,
    ) -> Result<Self> {
        let columns = blame(&split.location, || {
            split.row_filters.iter().try_for_each(|filter| filter.check_within(file.rows()))?;
            find_columns(plan, &split, &file)
        })?;
        context.metrics.add(Counter::SplitsRead, 1);
        let groups = file.groups_in(&split.bytes).into_iter();
        let split =
            OpenSplit { plan: plan.clone(), split, file, columns, context: context.clone() };
        Ok(Self { split, groups, current: None })
    }

    pub fn file(&self) -> &ParquetFile {
        &self.split.file
    }

    pub fn into_parts(self) -> (Split, ParquetFile) {
        (self.split.split, self.split.file)
    }

    /// Does one step of work. Returns `Busy` if that step produced no rows, and `Done` after the last row group.
    pub fn next(&mut self) -> Result<Step> {
        if let Some(group) = &mut self.current {
            match group.next(&self.split)? {
                Step::Done => self.current = None,
                step => return Ok(step),
            }
        }
        let Some(group) = self.groups.next() else { return Ok(Step::Done) };
        let split = &self.split;
        self.current = split.blame(|| GroupReader::open(split, group))?;
        let counter =
            if self.current.is_some() { Counter::RowGroupsRead } else { Counter::RowGroupsSkipped };
        split.context.metrics.add(counter, 1);
        let splits = split.split.combined.as_ref().map_or(1, |own| own.splits);
        split
            .context
            .metrics
            .add(Counter::BytesCovered, split.file.group_bytes(group).saturating_mul(splits));
        Ok(Step::Busy)
    }
}

fn find_columns(plan: &ScanPlan, split: &Split, file: &ParquetFile) -> Result<Vec<Origin>> {
    let calendar = Calendar::of(file, &plan.rules)?;
    let resolver = Resolver::new(file.columns(), &calendar, &plan.rules);
    let by_row = split.combined.as_ref().map_or(&[][..], |own| &own.constants);
    let origin = |column: &ScanColumn| match column {
        ScanColumn::Data(field) => Ok(match resolver.column(field)? {
            Some(reading) => Origin::Stored(reading),
            None => Origin::Constant(new_null_array(&field.data_type.to_arrow(), 1)),
        }),
        ScanColumn::Constant(number) if let Some(own) = by_row.get(*number) => {
            Ok(Origin::ByRow(own.clone()))
        }
        ScanColumn::Constant(number) => match split.constants.get(*number) {
            Some(value) => Ok(Origin::Constant(value.clone())),
            None => Err(Error::Internal(format!("the split lacks constant {number}"))),
        },
        ScanColumn::RowIndex => Ok(Origin::RowIndex),
        ScanColumn::Dropped => Ok(Origin::Dropped),
    };
    plan.columns.iter().map(origin).collect()
}
