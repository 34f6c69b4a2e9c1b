//! Chooses the files that a plan must read.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, BooleanArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use weir_engine::batch::Batch;
use weir_engine::bits::Bits;
use weir_engine::expr::{Cast, CastMode, Expr, Statistics};
use weir_engine::scan::ScanColumn;
use weir_engine::types::DataType;

use crate::scope::{FileConstant, conjuncts};
use crate::statistics::judge;
use crate::{Command, DataFile, Plan, Result};

/// The files that remain after partition values and statistics have ruled out the others.
#[derive(Debug)]
pub struct Selection {
    pub files: Vec<DataFile>,
    /// How many files were listed, before any was ruled out.
    pub listed: usize,
    /// For a count, the number of rows counted from the log alone. Files counted in this way are left out of `files`.
    pub counted: u64,
    /// Whether the files are those of a read of changes, in which one file can be listed for several commits.
    pub are_changes: bool,
    /// The plan's constants, with a row for each file.
    constants: Batch,
}

impl Selection {
    /// Returns the constants for a split of the file at this index in `files`, as one-row arrays.
    pub fn constants(&self, file: usize) -> Vec<ArrayRef> {
        self.constants.slice(file, 1).columns
    }

    /// Returns the total size of the selected files, according to the log.
    pub fn bytes(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| file.add.size.saturating_add(sum))
    }

    fn retain(&mut self, keep: BooleanArray) -> Result<()> {
        self.constants = self.constants.filter(&keep)?;
        let mut keep = keep.values().iter();
        self.files.retain(|_| keep.next() == Some(true));
        Ok(())
    }
}

impl Plan {
    /// Whether the host should list its files with their statistics.
    pub fn uses_statistics(&self) -> bool {
        self.scan.row_filter.is_some()
            || !matches!(self.command, Command::Scan(_) | Command::Skew(_))
    }

    /// Skips files by their partition values, then by their statistics. A count also drops the files that the log alone
    /// can answer for, and adds their rows to [`Selection::counted`].
    pub fn select_files(&self, files: Vec<DataFile>) -> Result<Selection> {
        let columns = self.constants.iter().map(|constant| self.constant(constant, &files));
        let constants = Batch { columns: columns.collect::<Result<_>>()?, rows: files.len() };
        let are_changes = files.iter().any(|file| file.change.is_some());
        let mut selection =
            Selection { listed: files.len(), files, counted: 0, are_changes, constants };
        if let Some(filter) = &self.scan.split_filter {
            let batch =
                self.scan.constant_batch(&selection.constants.columns, selection.files.len());
            selection.retain(filter.matches(&batch)?.into())?;
        }
        let judge = |question: fn(&Expr, usize, Statistics<'_>) -> Bits, own: &Selection| {
            let filter = self.scan.row_filter.as_ref()?;
            let adds = Vec::from_iter(own.files.iter().map(|file| &file.add));
            let bits = judge(question, filter, &self.scan, &adds, &own.constants.columns);
            Some(BooleanBuffer::from(bits))
        };
        if let Some(keep) = judge(Expr::may_match, &selection) {
            selection.retain(keep.into())?;
        }
        if matches!(self.command, Command::Count(_)) {
            let whole = judge(Expr::must_match, &selection);
            let rows = |(index, file): (usize, &DataFile)| {
                file.counted_rows().filter(|_| whole.as_ref().is_none_or(|own| own.value(index)))
            };
            let live: Vec<_> = selection.files.iter().enumerate().map(rows).collect();
            selection.counted = live.iter().flatten().fold(0, |sum, rows| rows.saturating_add(sum));
            selection.retain(live.iter().map(Option::is_none).collect())?;
        }
        Ok(selection)
    }

    /// Whether the plan may read `file`, judged only by the file constants for which `known` is true. A filter that
    /// fails to evaluate counts as a match.
    pub(crate) fn may_choose(
        &self,
        file: &DataFile,
        known: impl Fn(&FileConstant) -> bool,
    ) -> bool {
        let is_known = |column: &usize| matches!(self.scan.columns[*column], ScanColumn::Constant(number) if known(&self.constants[number]));
        let matches = |filter: &Expr| -> Result<bool> {
            Ok(filter.matches(&self.scan.constant_batch(&self.constants_of(file)?, 1))?.value(0))
        };
        let filters = conjuncts(self.scan.split_filter.clone());
        filters
            .iter()
            .filter(|filter| filter.columns().iter().all(is_known))
            .all(|filter| matches(filter).unwrap_or(true))
    }

    /// Whether the plan needs each file's `add` action, because it writes or uses a constant such as a partition value.
    pub fn uses_log_values(&self) -> bool {
        self.command.writes()
            || self
                .constants
                .iter()
                .any(|constant| !matches!(constant, FileConstant::Path | FileConstant::Name))
    }

    /// Returns the constants for a split of `file`, as one-row arrays. It is for a host that selects files itself.
    pub fn constants_of(&self, file: &DataFile) -> Result<Vec<ArrayRef>> {
        self.constants
            .iter()
            .map(|constant| self.constant(constant, std::slice::from_ref(file)))
            .collect()
    }

    fn constant(&self, constant: &FileConstant, files: &[DataFile]) -> Result<ArrayRef> {
        let strings = |value: &dyn Fn(&DataFile) -> Option<&str>| -> ArrayRef {
            Arc::new(files.iter().map(value).collect::<BinaryViewArray>())
        };
        let longs = |value: fn(&DataFile) -> Option<i64>| -> ArrayRef {
            Arc::new(files.iter().map(value).collect::<Int64Array>())
        };
        Ok(match constant {
            FileConstant::Partition(field) => {
                // The protocol reads an empty value as NULL. Spark casts it, so a string stays empty.
                let texts = strings(&|file| {
                    file.add.partition_values.get(&field.physical_name)?.as_deref()
                });
                let cast =
                    Cast { mode: CastMode::PartitionValue, zone: self.scan.rules.zone.clone() };
                cast.apply(&texts, &DataType::String, &field.data_type)?
            }
            FileConstant::PartitionText(name) => {
                strings(&|file| file.add.partition_values.get(name)?.as_deref())
            }
            FileConstant::Path => strings(&|file| Some(&file.uri)),
            FileConstant::Name => strings(&|file| file.uri.rsplit('/').next()),
            FileConstant::Number => longs(|file| Some(file.id as i64)),
            FileConstant::ChangeType => strings(&|file| file.change?.change_type()),
            FileConstant::CommitVersion => longs(|file| Some(file.change?.version as i64)),
            FileConstant::CommitTimestamp => arrow::compute::cast(
                &longs(|file| file.change?.timestamp.checked_mul(1000)),
                &DataType::Timestamp.to_arrow(),
            )?,
            FileConstant::Size => longs(|file| file.add.size.try_into().ok()),
            FileConstant::BaseRowId => longs(|file| file.add.base_row_id),
            FileConstant::DefaultRowCommitVersion => {
                longs(|file| file.add.default_row_commit_version)
            }
        })
    }
}
