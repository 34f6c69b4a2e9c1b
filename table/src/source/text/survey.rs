//! The first pass over text, which finds its columns and their types. Threads survey pieces, and their
//! findings are merged in the order of the text.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weir_engine::exec::Context;
use weir_engine::storage::Listed;
use weir_engine::{Error, FileRole, Result};
use weir_planner::autocdc::Envelope;

use super::Dialect;
use super::blocks::at_line;
use super::csv::Header;
use super::debezium::RowTypes;
use super::fields::Fields;
use super::file::{BLOCK_BYTES, ParsedRows, RowTexts, TextFile, TextPiece};
use super::infer::{Seen, Surveying, Uses};
use super::json::{JsonMembers, Member};

/// How many pieces make a sample, from which types are guessed.
const SAMPLE_PIECES: usize = 16;

/// The inputs of the first pass.
pub struct TextSurvey<'a> {
    pub files: &'a [Listed],
    pub dialect: &'a Dialect,
    /// The declared and known types, from which a column starts when it is first seen.
    pub types: &'a Seen,
    pub uses: Uses,
    /// Whether the survey may stop after a sample, and then read only the headers of CSV files.
    pub may_sample: bool,
    pub context: &'a Arc<Context>,
}

/// The columns that the first pass has seen, and what their values allow as types.
pub struct Findings {
    pub columns: Seen,
    pub row_types: RowTypes,
    /// Whether rows whose values could change a type were left out.
    pub is_sample: bool,
}

/// One unit of work: the header and a piece of the file at index `file`.
struct Work {
    file: usize,
    header: Option<Arc<Header>>,
    piece: Option<TextPiece>,
}

#[derive(Default)]
struct Cutting {
    /// The file that is being cut, and how many have been opened.
    open: Option<TextFile>,
    files: usize,
    pieces: usize,
    has_skipped: bool,
}

struct Merging {
    all: Result<Findings>,
    /// Findings that wait for earlier pieces to be merged, by piece number, each with its file index and first line.
    waiting: BTreeMap<usize, (usize, u64, Result<Findings>)>,
    merged: usize,
    new_fields: usize,
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl TextSurvey<'_> {
    /// Surveys the files on up to `threads` threads. If several pieces fail, it returns the error of the earliest.
    pub fn run(&self, threads: usize) -> Result<Findings> {
        let merging =
            Merging { all: Ok(self.nothing()), waiting: BTreeMap::new(), merged: 0, new_fields: 0 };
        let (cutting, merging) = (Mutex::new(Cutting::default()), Mutex::new(merging));
        let work = || {
            while locked(&merging).all.is_ok() {
                let mut own = locked(&cutting);
                let Some(work) = self.next_work(&mut own).transpose() else { break };
                own.pieces += 1;
                let (number, file) = (own.pieces - 1, own.files - 1);
                drop(own);
                let line =
                    work.iter().flat_map(|work| &work.piece).next().map_or(1, TextPiece::line);
                let found = work.and_then(|work| self.findings(&work));
                self.merge(&mut locked(&merging), number, (file, line, found));
            }
        };
        let blocks = self.files.iter().map(|file| file.size as usize).sum::<usize>() / BLOCK_BYTES;
        std::thread::scope(|scope| {
            (1..threads.min(blocks)).for_each(|_| _ = scope.spawn(work));
            work();
        });
        let is_sample = locked(&cutting).has_skipped;
        let all = merging.into_inner().unwrap_or_else(PoisonError::into_inner).all?;
        Ok(Findings { is_sample, ..all })
    }

    fn nothing(&self) -> Findings {
        Findings {
            columns: Seen::row(self.uses.clone()),
            row_types: RowTypes::default(),
            is_sample: false,
        }
    }

    /// Returns the next piece to survey. Every file yields at least one unit of work, since a header alone names
    /// columns.
    fn next_work(&self, cutting: &mut Cutting) -> Result<Option<Work>> {
        if let Some(mut file) = cutting.open.take()
            && !self.skips_rest(&file, cutting)
            && let Some(piece) = file.next_piece(BLOCK_BYTES)?
        {
            let header = file.header().cloned();
            cutting.open = Some(file);
            return Ok(Some(Work { file: cutting.files - 1, header, piece: Some(piece) }));
        }
        let Some(Listed { location, .. }) = self.files.get(cutting.files) else { return Ok(None) };
        cutting.files += 1;
        let mut file = TextFile::open(location, self.dialect, self.context, false)?;
        let header = file.header().cloned();
        let is_settled =
            |name: &String| self.types.find(name).is_some_and(|(_, seen)| seen.is_settled());
        let is_read = header.as_ref().is_none_or(|header| !header.names.iter().all(is_settled))
            && !self.skips_rest(&file, cutting);
        let piece = if is_read { file.next_piece(BLOCK_BYTES)? } else { None };
        cutting.open = is_read.then_some(file);
        Ok(Some(Work { file: cutting.files - 1, header, piece }))
    }

    /// Whether to leave out the rest of `file`, because the sample is complete. A file is read to its end
    /// if only that tells which columns it has: for an unnamed column, and for JSON that other files may differ from.
    fn skips_rest(&self, file: &TextFile, cutting: &mut Cutting) -> bool {
        let skips = self.may_sample
            && cutting.pieces >= SAMPLE_PIECES
            && file
                .header()
                .map_or(self.files.len() == 1, |header| !header.are_named.contains(&false));
        cutting.has_skipped |= skips;
        skips
    }

    fn findings(&self, Work { file, header, piece }: &Work) -> Result<Findings> {
        self.context.cancellation.check()?;
        let (mut found, mut surveying) = (self.nothing(), Surveying::new(&self.dialect.options));
        surveying.file = *file;
        let rows = piece
            .as_ref()
            .map(|piece| piece.rows(|schema| found.row_types.add(schema)))
            .transpose()?;
        let columns = &mut found.columns;
        match (rows, header) {
            (Some(ParsedRows { lines, texts: RowTexts::Csv(header, fields) }), _) => {
                self.note_csv(header, &fields, &lines, columns, &mut surveying)?
            }
            (Some(ParsedRows { lines, texts: RowTexts::Json(objects) }), _) => {
                self.note_json(&objects, &lines, columns, &mut surveying)?
            }
            (None, Some(header)) => {
                self.note_csv(header, &Fields::new(""), &[], columns, &mut surveying)?
            }
            (None, None) => {}
        }
        Ok(found)
    }

    fn note_csv(
        &self,
        header: &Header,
        fields: &Fields<'_>,
        lines: &[u64],
        columns: &mut Seen,
        surveying: &mut Surveying<'_>,
    ) -> Result<()> {
        let is_absent =
            |name: &&String| !header.names.is_empty() && header.indexes.get(name).is_none();
        if let Some(absent) = self.dialect.declared.iter().find(is_absent) {
            return Err(Error::corrupt(format!(
                "its header lacks `{absent}`, which the schema has. If it has no header, pass --source-option header=false"
            )));
        }
        for (index, name) in header.names.iter().enumerate() {
            let cells = || fields.values(index, header.names.len());
            // A column without a name counts only once it has a value.
            if !header.are_named[index] && cells().all(str::is_empty) {
                continue;
            }
            let column = columns.field(name, |name| self.types.find(name)).in_file(surveying.file);
            if !column.is_settled() {
                let mut values = cells().zip(lines).filter(|(text, _)| !text.is_empty());
                values.try_for_each(|(text, &line)| {
                    surveying.line = line;
                    column
                        .note_csv(text, surveying)
                        .map_err(|cause| at_line(line, format!("column `{name}`: {cause}")))
                })?;
            }
        }
        Ok(())
    }

    fn note_json(
        &self,
        objects: &[Cow<'_, str>],
        lines: &[u64],
        columns: &mut Seen,
        surveying: &mut Surveying<'_>,
    ) -> Result<()> {
        let sides = self.dialect.envelope.and_then(Envelope::row_columns);
        let mut members = JsonMembers::default();
        for (object, &line) in objects.iter().zip(lines) {
            surveying.line = line;
            members.read(object).map_err(|cause| {
                at_line(line, format!("no whole JSON object begins here: {cause}"))
            })?;
            let note = |Member { name, value, column, .. }: &mut Member<'_>| {
                let index = match *column {
                    Some(index) => index,
                    None => {
                        // The row before a change and the row after it share one type, so both are recorded under one name.
                        let name =
                            sides.filter(|[_, old]| name == old).map_or(&**name, |[row, _]| row);
                        columns.member_index(name, |name| self.types.find(name), surveying)?
                    }
                };
                columns.field_at(*column.insert(index)).note_json(value, 0, surveying)
            };
            members.0.iter_mut().try_for_each(note).map_err(|cause| at_line(line, cause))?;
        }
        Ok(())
    }

    fn merge(&self, merging: &mut Merging, number: usize, found: (usize, u64, Result<Findings>)) {
        merging.waiting.insert(number, found);
        while let Ok(all) = &mut merging.all
            && let Some((file, line, found)) = merging.waiting.remove(&merging.merged)
        {
            merging.merged += 1;
            // Only JSON can add fields without limit, so only its new fields are counted across pieces.
            let new_fields =
                (self.dialect.syntax == super::Syntax::Json).then_some(&mut merging.new_fields);
            let merged = found.and_then(|found| {
                let columns = all.columns.merge(found.columns, new_fields.unwrap_or(&mut 0));
                columns
                    .and(all.row_types.merge(found.row_types))
                    .map_err(|cause| at_line(line, cause))
            });
            if let Err(error) = merged {
                merging.all = Err(error.in_file(FileRole::Source, &self.files[file].location));
            }
        }
    }
}
