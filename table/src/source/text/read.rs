//! The second pass over text, which produces rows. The tasks that share a file take turns to cut blocks from it.

use std::collections::VecDeque;
use std::iter::repeat_n;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::ArrayRef;
use weir_engine::batch::{Batch, slices};
use weir_engine::exec::{Context, Source, Step};
use weir_engine::scan::ScanColumn;
use weir_engine::types::{DataType, Field};
use weir_engine::{Error, FileRole, Result};
use weir_host::source::scan_batch;
use weir_planner::autocdc::PRESENT;

use super::Dialect;
use super::blocks::at_line;
use super::columns::Cells;
use super::file::{BLOCK_BYTES, ParsedRows, RowTexts, TextFile, TextPiece};
use super::guess::GuessedType;
use super::values::{Converter, Misfit, OtherMembers, members, presence};

/// The limit on a block's bytes times its number of columns, since a field that a JSON object omits takes memory too.
const BLOCK_BYTES_BY_COLUMNS: usize = 16 << 20;

/// The columns that the second pass returns, and how each is converted.
pub struct TextScanPlan {
    pub dialect: Dialect,
    pub columns: Vec<ScanColumn>,
    /// Those of the scan's columns that are in the text, and a converter for each.
    pub fields: Arc<[Field]>,
    pub converters: Vec<Converter>,
    /// For each of `fields`, its guess, if its type comes from a sample.
    pub guesses: Vec<Option<GuessedType>>,
    pub other_members: OtherMembers,
    pub block_bytes: usize,
    pub context: Arc<Context>,
}

/// A file that several tasks read. One at a time takes its next block.
pub struct SharedTextFile {
    location: String,
    /// The file's values of the scan's constants, such as its name.
    constants: Vec<ArrayRef>,
    progress: Mutex<FileProgress>,
}

/// A file is open only while it is read, so that few are open at once.
enum FileProgress {
    Unopened,
    /// The open file, and the number of rows before its next piece.
    Open(Box<TextFile>, Arc<OnceLock<i64>>),
    Ended,
}

/// The number of the file's rows before a piece, and up to its end. `before` is set by the thread that parses the
/// previous piece, so it may have to be waited for.
struct RowCounts {
    before: Arc<OnceLock<i64>>,
    after: Arc<OnceLock<i64>>,
}

/// Sets `after` even if parsing failed, so that the thread with the next piece does not wait forever.
impl Drop for RowCounts {
    fn drop(&mut self) {
        self.after.get_or_init(|| 0);
    }
}

/// One task's reader of text files.
pub struct TextReader {
    pub reading: Arc<TextScanPlan>,
    pub files: VecDeque<Arc<SharedTextFile>>,
    pub ready: VecDeque<Batch>,
}

impl SharedTextFile {
    pub fn new(location: String, constants: Vec<ArrayRef>) -> Self {
        Self { location, constants, progress: Mutex::new(FileProgress::Unopened) }
    }

    fn next_piece(&self, reading: &TextScanPlan) -> Result<Option<(TextPiece, RowCounts)>> {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut file, before) = match std::mem::replace(&mut *progress, FileProgress::Ended) {
            FileProgress::Unopened => (
                TextFile::open(&self.location, &reading.dialect, &reading.context, true)?.into(),
                Arc::new(0.into()),
            ),
            FileProgress::Open(file, before) => (file, before),
            FileProgress::Ended => return Ok(None),
        };
        let Some(piece) = file.next_piece(reading.block_bytes)? else { return Ok(None) };
        let counts = RowCounts { before, after: Arc::default() };
        *progress = FileProgress::Open(file, counts.after.clone());
        Ok(Some((piece, counts)))
    }

    fn next_batch(&self, reading: &TextScanPlan) -> Result<Option<Batch>> {
        let Some((piece, counts)) = self.next_piece(reading)? else { return Ok(None) };
        let rows = piece.rows(|_| Ok(()))?;
        let first = *counts.before.wait();
        let end = *counts.after.get_or_init(|| first + rows.lines.len() as i64);
        let mut values = reading.convert(&rows)?.into_iter();
        let lacking = |field: &Field| Error::Internal(format!("`{}` was not read", field.name));
        let column = |field: &Field| values.next().ok_or_else(|| lacking(field));
        scan_batch(&reading.columns, first..end, &self.constants, column).map(Some)
    }
}

impl TextScanPlan {
    /// Converts `rows` to one array for each of the plan's fields. An error names the line and the column.
    fn convert(&self, rows: &ParsedRows<'_>) -> Result<Vec<ArrayRef>> {
        let columns: Result<Vec<_>, Misfit> = match &rows.texts {
            RowTexts::Csv(header, fields) => {
                let null_value = self.dialect.options.null_value.as_deref();
                let column = |(index, field): (usize, &Field)| match header.indexes.get(&field.name)
                {
                    Some(first) => {
                        self.column(index, fields.cells(first, header.names.len(), null_value))
                    }
                    None => self.column(index, repeat_n(None, rows.lines.len())),
                };
                self.fields.iter().enumerate().map(column).collect()
            }
            RowTexts::Json(objects) => {
                let objects = Vec::from_iter(objects.iter().map(|object| Some(&**object)));
                let column = |(index, cells): (usize, Vec<_>)| match &self.fields[index] {
                    field if field.name == PRESENT => {
                        presence(&objects, field.data_type.inner_fields())
                    }
                    _ => self.column(index, cells.iter().copied()),
                };
                members(&objects, &self.fields, self.other_members)
                    .and_then(|columns| columns.into_iter().enumerate().map(column).collect())
            }
        };
        columns.map_err(|Misfit { row, mut path, cause }| {
            path.reverse();
            let column = if path.is_empty() {
                String::new()
            } else {
                format!("column `{}`: ", path.join("`.`"))
            };
            at_line(rows.lines.get(row).copied().unwrap_or(0), column + &cause)
        })
    }

    /// Converts the cells of the field at `index`. Fails if they refute the guess of its type.
    fn column<'a>(&self, index: usize, cells: impl Cells<'a>) -> Result<ArrayRef, Misfit> {
        let (field, converter) = (&self.fields[index], &self.converters[index]);
        let Dialect { syntax, ref options, .. } = self.dialect;
        if let Some(guess) = &self.guesses[index] {
            if let Some(values) = guess.typical(cells.clone(), syntax, options) {
                return Ok(values);
            }
            if !guess.holds_for(cells.clone(), syntax, options) {
                let cause = "the values from here on do not have the type of the first rows".into();
                return Err(Misfit { row: 0, path: vec![field.name.clone()], cause });
            }
        }
        let values = converter.usual(cells.clone(), syntax, &field.data_type);
        values.map_or_else(|| converter.column(&Vec::from_iter(cells), syntax, field), Ok)
    }
}

impl Source for TextReader {
    fn next(&mut self) -> Result<Step> {
        if let Some(batch) = self.ready.pop_front() {
            return Ok(Step::Batch(batch));
        }
        let Some(file) = self.files.front() else { return Ok(Step::Done) };
        let batch = file
            .next_batch(&self.reading)
            .map_err(|error| error.in_file(FileRole::Source, &file.location))?;
        let most = self.reading.context.batch_rows;
        match batch {
            Some(all) => self
                .ready
                .extend(slices(all.rows, most).map(|(offset, rows)| all.slice(offset, rows))),
            None => _ = self.files.pop_front(),
        }
        Ok(Step::Busy)
    }
}

/// Returns the block size for reading `fields`. Wide schemas get smaller blocks, to bound a batch's memory.
pub fn block_bytes(fields: &[Field]) -> usize {
    let leaves: usize = fields.iter().map(|field| leaf_count(&field.data_type)).sum();
    (BLOCK_BYTES_BY_COLUMNS / leaves.max(1)).clamp(1, BLOCK_BYTES)
}

fn leaf_count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| leaf_count(&field.data_type)).sum(),
        DataType::Array(part) | DataType::Map(_, part) => leaf_count(part),
        _ => 1,
    }
}
