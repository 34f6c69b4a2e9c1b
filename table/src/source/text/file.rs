//! One file of text: its blocks, which one thread cuts, and their rows, which any thread parses.

use std::borrow::Cow;
use std::sync::Arc;

use weir_engine::Result;
use weir_engine::exec::Context;
use weir_planner::autocdc::Envelope;

use super::Dialect;
use super::blocks::{Block, Blocks, line_ends};
use super::csv::Header;
use super::fields::Fields;
use super::messages::unwrapped;
use super::objects::Between;
use super::options::Syntax;
use crate::format::delimiter_of;
use crate::source::files::open_text;

/// The usual size of a block, which is the unit of parallel parsing. Its text and its fields' offsets fit in a core's cache.
pub const BLOCK_BYTES: usize = 256 << 10;

/// An open CSV or JSON file, with what its start has shown of its layout.
pub struct TextFile {
    blocks: Blocks,
    layout: TextLayout,
}

#[derive(Clone)]
enum TextLayout {
    Csv(Arc<Header>),
    Json(Between, Option<Envelope>),
}

/// A block, with the layout that is needed to parse it.
pub struct TextPiece {
    block: Block,
    layout: TextLayout,
    is_last: bool,
}

/// Rows that are still text.
pub struct ParsedRows<'a> {
    /// The line number on which each row begins.
    pub lines: Vec<u64>,
    pub texts: RowTexts<'a>,
}

/// The text of some rows' values.
pub enum RowTexts<'a> {
    /// A field for each of the header's columns, one row after another.
    Csv(&'a Header, Fields<'a>),
    /// An object for each row.
    Json(Vec<Cow<'a, str>>),
}

impl TextFile {
    /// Opens the file, and reads its header if it is CSV. If `counted`, the bytes read count towards progress.
    pub fn open(
        location: &str,
        dialect: &Dialect,
        context: &Arc<Context>,
        counted: bool,
    ) -> Result<Self> {
        let mut blocks =
            Blocks::new(open_text(location, dialect.options.encoding, context, counted)?);
        let layout = match dialect.syntax {
            Syntax::Csv => {
                TextLayout::Csv(Header::read(&mut blocks, delimiter_of(location), dialect)?.into())
            }
            Syntax::Json => TextLayout::Json(Between::default(), dialect.envelope),
        };
        Ok(Self { blocks, layout })
    }

    /// Returns the CSV header, or `None` for JSON.
    pub fn header(&self) -> Option<&Arc<Header>> {
        if let TextLayout::Csv(header) = &self.layout { Some(header) } else { None }
    }

    /// Returns the next piece, of about `size` bytes of whole rows, or `None` at the end of the file.
    pub fn next_piece(&mut self, size: usize) -> Result<Option<TextPiece>> {
        let layout = self.layout.clone();
        let block = self.blocks.next(size, |bytes| match &mut self.layout {
            TextLayout::Csv(header) => header.marks.whole_records(bytes),
            TextLayout::Json(between, _) => between.whole_objects(bytes),
        })?;
        let is_last = self.blocks.is_empty()?;
        Ok(block.map(|block| TextPiece { block, layout, is_last }))
    }

    /// Returns the line on which the row at index `row` begins, or `None` if the file cannot be read that far.
    pub fn line_of(mut self, mut row: usize) -> Option<u64> {
        loop {
            let piece = self.next_piece(BLOCK_BYTES).ok()??;
            let lines = piece.rows(|_| Ok(())).ok()?.lines;
            match row.checked_sub(lines.len()) {
                Some(later) => row = later,
                None => return Some(lines[row]),
            }
        }
    }
}

impl TextPiece {
    /// Returns the number of the piece's first line in its file.
    pub fn line(&self) -> u64 {
        self.block.line
    }

    /// Splits the piece into rows. `on_schema` is called with the schemas of Debezium's messages.
    pub fn rows(
        &self,
        on_schema: impl FnMut(&str) -> Result<(), String>,
    ) -> Result<ParsedRows<'_>> {
        match &self.layout {
            TextLayout::Csv(header) => {
                let (lines, fields) = header.rows(&self.block)?;
                Ok(ParsedRows { lines, texts: RowTexts::Csv(header, fields) })
            }
            &TextLayout::Json(mut between, envelope) => {
                let (text, line) = (self.block.text()?, self.block.line);
                let objects = between.objects(text, line);
                if self.is_last {
                    between.check_end(line + line_ends(text.trim_ascii_end().as_bytes()))?;
                }
                let (lines, objects) = unwrapped(objects, envelope, on_schema)?.into_iter().unzip();
                Ok(ParsedRows { lines, texts: RowTexts::Json(objects) })
            }
        }
    }
}
