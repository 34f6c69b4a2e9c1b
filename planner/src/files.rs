//! Chooses the files that a plan must read.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, BooleanArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use serde::{Deserialize, Serialize};
use weir_engine::batch::Batch;
use weir_engine::bits::Bits;
use weir_engine::dv::Descriptor;
use weir_engine::exec::FileId;
use weir_engine::expr::{Cast, CastMode, Expr, Statistics};
use weir_engine::scan::ScanColumn;
use weir_engine::types::DataType;

use crate::actions::Add;
use crate::changes::ChangeOf;
use crate::scope::{FileConstant, conjuncts};
use crate::statistics::{LogStatistics, judge};
use crate::{Command, Plan, Result};

/// What the log's `add` action says of a live file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct DataFile {
    /// It tells the file from the others of one job.
    pub id: FileId,
    /// Where the host's storage finds it.
    pub location: String,
    /// As Spark spells it in `_metadata.file_path`.
    pub uri: String,
    pub add: Add,
    /// If present, only the live rows that are in here are read.
    pub only: Option<Descriptor>,
    /// Whether only the rows are read whose positions an earlier stage sends.
    pub awaits_positions: bool,
    /// Present when its rows are read as changes.
    pub change: Option<ChangeOf>,
}

/// The files that remain after partition values and statistics have ruled out the others.
#[derive(Debug)]
pub struct Selection {
    pub files: Vec<DataFile>,
    /// How many files were listed, before any was ruled out.
    pub listed: usize,
    /// For a count, the rows of the files that the log alone could answer for.
    pub counted: u64,
    /// The plan's constants, with a row for each file.
    constants: Batch,
}

/// Gives the files the ids from `first` on.
pub fn numbered(files: Vec<DataFile>, first: FileId) -> Vec<DataFile> {
    files.into_iter().zip(first..).map(|(file, id)| DataFile { id, ..file }).collect()
}

impl DataFile {
    /// The same file, of which only the rows are read whose positions an earlier stage sends.
    pub(crate) fn awaiting_positions(self) -> Self {
        Self { awaits_positions: true, ..self }
    }

    /// Deleted rows included.
    pub fn physical_rows(&self) -> Option<u64> {
        LogStatistics::parse(self).credible_rows()
    }

    pub fn deleted_rows(&self) -> Option<u64> {
        self.add
            .deletion_vector
            .as_ref()
            .map_or(Some(0), |vector| vector.0.cardinality.try_into().ok())
    }

    pub(crate) fn live_rows(&self) -> Option<u64> {
        self.physical_rows()?.checked_sub(self.deleted_rows()?)
    }

    /// The live rows, unless the log gives a reason to read the deletion vector and check it.
    fn counted_rows(&self) -> Option<u64> {
        let vector = self.add.deletion_vector.as_ref();
        self.live_rows().filter(|_| vector.is_none_or(|vector| vector.0.is_credible()))
    }
}

impl Plan {
    /// Whether the host should list its files with their statistics.
    pub fn uses_statistics(&self) -> bool {
        self.scan.row_filter.is_some()
            || !matches!(self.command, Command::Scan(_) | Command::Skew(_))
    }

    /// Rules files out by their partition values, then by their statistics.
    pub fn select_files(&self, files: Vec<DataFile>) -> Result<Selection> {
        let columns = self.constants.iter().map(|constant| self.constant(constant, &files));
        let constants = Batch { columns: columns.collect::<Result<_>>()?, rows: files.len() };
        let mut selection = Selection { listed: files.len(), files, counted: 0, constants };
        if let Some(filter) = &self.scan.split_filter {
            let batch =
                self.scan.constant_batch(&selection.constants.columns, selection.files.len());
            selection.retain(filter.matches(&batch)?.into())?;
        }
        let judge = |question: fn(&Expr, usize, Statistics<'_>) -> Bits, own: &Selection| {
            let filter = self.scan.row_filter.as_ref()?;
            let bits = judge(question, filter, &self.scan, &own.files, &own.constants.columns);
            Some(BooleanBuffer::from(bits))
        };
        if let Some(keep) = judge(Expr::may_match, &selection) {
            selection.retain(keep.into())?;
        }
        if matches!(self.command, Command::Count(_)) {
            let whole = judge(Expr::must_match, &selection);
            let rows = |(place, file): (usize, &DataFile)| {
                file.counted_rows().filter(|_| whole.as_ref().is_none_or(|own| own.value(place)))
            };
            let live: Vec<_> = selection.files.iter().enumerate().map(rows).collect();
            selection.counted = live.iter().flatten().fold(0, |sum, rows| rows.saturating_add(sum));
            selection.retain(live.iter().map(Option::is_none).collect())?;
        }
        Ok(selection)
    }

    /// Whether the plan may read the file, as far as the constants that are `known` tell.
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

    /// Whether the result depends on what only a file's `add` action says.
    pub fn uses_log_values(&self) -> bool {
        self.command.writes()
            || self
                .constants
                .iter()
                .any(|constant| !matches!(constant, FileConstant::Path | FileConstant::Name))
    }

    /// The constants for a split of `file`, for a host that chooses its files itself.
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

impl Selection {
    /// The constants for a split of the file at this place.
    pub fn constants(&self, file: usize) -> Vec<ArrayRef> {
        self.constants.slice(file, 1).columns
    }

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
