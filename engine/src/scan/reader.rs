//! Reads the row groups of one split, in order.

use std::iter::Peekable;
use std::sync::Arc;

use arrow::array::new_null_array;

use super::combine::SharedRows;
use super::group::GroupReader;
use super::split::{OpenSplit, Origin};
use super::{ScanColumn, ScanPlan, Split};
use crate::batch::join;
use crate::decode::{Calendar, Resolver};
use crate::exec::{Context, Counter, Step};
use crate::file::{ParquetFile, blame};
use crate::{Error, Result};

/// Reads the surviving rows of one split, a row group at a time.
pub struct SplitReader {
    split: OpenSplit,
    groups: Peekable<std::vec::IntoIter<usize>>,
    /// How many of the split and its siblings have had their pass over the next row group.
    served: usize,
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
            split
                .with_siblings()
                .flat_map(|own| &own.row_filters)
                .try_for_each(|filter| filter.check_within(file.rows()))?;
            find_columns(plan, &split, &file)
        })?;
        context.metrics.add(Counter::SplitsRead, 1);
        let groups = file.groups_in(&split.bytes).into_iter().peekable();
        let split = OpenSplit {
            plan: plan.clone(),
            split,
            file,
            columns,
            shared: None,
            context: context.clone(),
        };
        Ok(Self { split, groups, served: 0, current: None })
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
        let Some((group, splits)) = self.next_pass() else { return Ok(Step::Done) };
        let split = &self.split;
        self.current = split.blame(|| GroupReader::open(split, group))?;
        let counter =
            if self.current.is_some() { Counter::RowGroupsRead } else { Counter::RowGroupsSkipped };
        split.context.metrics.add(counter, 1);
        split
            .context
            .metrics
            .add(Counter::BytesCovered, split.file.group_bytes(group).saturating_mul(splits));
        Ok(Step::Busy)
    }

    /// Returns the row group to read next, and how many splits that pass serves.
    fn next_pass(&mut self) -> Option<(usize, u64)> {
        let (group, OpenSplit { split, file, shared, .. }) =
            (*self.groups.peek()?, &mut self.split);
        *shared = (!split.siblings.is_empty())
            .then(|| SharedRows::new(split, self.served, file.group_rows(group)));
        let splits = shared.as_ref().map_or(1, |own| own.splits.len());
        self.served += splits;
        if self.served > split.siblings.len() {
            self.groups.next();
            self.served = 0;
        }
        Some((group, splits as u64))
    }
}

fn find_columns(plan: &ScanPlan, split: &Split, file: &ParquetFile) -> Result<Vec<Origin>> {
    let calendar = Calendar::of(file, &plan.rules)?;
    let resolver = Resolver::new(file.columns(), &calendar, &plan.rules);
    let origin = |column: &ScanColumn| match column {
        ScanColumn::Data(field) => Ok(match resolver.column(field)? {
            Some(reading) => Origin::Stored(reading),
            None => Origin::Constant(new_null_array(&field.data_type.to_arrow(), 1)),
        }),
        &ScanColumn::Constant(number) => {
            let values = split.with_siblings().map(|own| own.constants.get(number).cloned());
            let lacks = || Error::Internal(format!("the split lacks constant {number}"));
            let values = join(&values.collect::<Option<Vec<_>>>().ok_or_else(lacks)?)?;
            Ok(if split.siblings.is_empty() {
                Origin::Constant(values)
            } else {
                Origin::BySplit(values)
            })
        }
        ScanColumn::RowIndex => Ok(Origin::RowIndex),
        ScanColumn::Dropped => Ok(Origin::Dropped),
    };
    plan.columns.iter().map(origin).collect()
}
