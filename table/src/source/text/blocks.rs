//! Cuts a file's text into blocks of whole rows, so that any thread can parse any block.

use std::fmt::Display;
use std::io::Read;

use weir_engine::{Error, Result};

use crate::source::files::Text;

const MAX_ROW_BYTES: usize = 64 << 20;
const TOP_BYTES: usize = 16 << 10;

/// Reads a text file one block at a time.
pub struct Blocks {
    text: Text,
    /// What has been read and not yet taken, and the number of its first line.
    held: Block,
    is_at_end: bool,
}

/// Some whole rows of text, and the number of their first line.
pub struct Block {
    bytes: Vec<u8>,
    pub line: u64,
    /// The byte by which lines are counted.
    line_end: u8,
}

/// Returns an error for bad input on `line`, which counts from 1.
pub fn at_line(line: u64, cause: impl Display) -> Error {
    Error::corrupt(format!("line {line}: {cause}"))
}

/// Counts the line feeds in `bytes`.
pub fn line_ends(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

impl Block {
    /// Returns the number of the line that has the byte at `offset`.
    fn line_at(&self, offset: usize) -> u64 {
        self.line + memchr::memchr_iter(self.line_end, &self.bytes[..offset]).count() as u64
    }

    /// Returns the block as text. Fails, naming the line, if it is not UTF-8.
    pub fn text(&self) -> Result<&str> {
        self.text_before(self.bytes.len())
    }

    fn text_before(&self, end: usize) -> Result<&str> {
        simdutf8::compat::from_utf8(&self.bytes[..end]).map_err(|error| {
            let cause =
                "it is not UTF-8. Name its encoding, as in --source-option encoding=windows-1252";
            at_line(self.line_at(error.valid_up_to()), cause)
        })
    }
}

impl Blocks {
    pub fn new(text: Text) -> Self {
        Self { text, held: Block { bytes: Vec::new(), line: 1, line_end: b'\n' }, is_at_end: false }
    }

    /// Counts lines by carriage returns if the first ends with one alone, as in Excel's CSV for the Macintosh. Returns
    /// the byte by which lines are counted.
    pub fn find_line_end(&mut self) -> Result<u8> {
        self.fill(TOP_BYTES)?;
        let bytes = &self.held.bytes;
        let first = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
        if matches!(bytes[first..], [b'\r', next, ..] if next != b'\n') {
            self.held.line_end = b'\r';
        }
        Ok(self.held.line_end)
    }

    /// Returns at least the next `lines` whole lines, if the file has that many, without consuming them.
    pub fn top(&mut self, lines: usize) -> Result<&str> {
        let mut wanted = TOP_BYTES;
        self.fill(wanted)?;
        while !self.is_at_end
            && memchr::memchr2_iter(b'\n', b'\r', &self.held.bytes).count() < 2 * lines
            && wanted < MAX_ROW_BYTES
        {
            wanted *= 2;
            self.fill(wanted)?;
        }
        let last_line =
            memchr::memrchr2(b'\n', b'\r', &self.held.bytes).filter(|_| !self.is_at_end);
        self.held.text_before(last_line.map_or(self.held.bytes.len(), |end| end + 1))
    }

    /// Returns the next block, of about `size` bytes, or `None` at the end. `whole_rows` returns how many leading bytes
    /// of its argument are whole rows. Fails on a row longer than 64 MiB.
    pub fn next(
        &mut self,
        mut size: usize,
        mut whole_rows: impl FnMut(&[u8]) -> usize,
    ) -> Result<Option<Block>> {
        loop {
            self.fill(size)?;
            let bytes = &self.held.bytes;
            let end = if self.is_at_end && bytes.len() <= size {
                bytes.len()
            } else {
                whole_rows(&bytes[..size])
            };
            if end > 0 || bytes.is_empty() {
                return Ok((end > 0).then(|| self.take(end)));
            }
            if size > MAX_ROW_BYTES {
                let cause = format!(
                    "its row is longer than {MAX_ROW_BYTES} bytes. Is a quote or a brace not closed?"
                );
                return Err(at_line(self.held.line, cause));
            }
            size = (2 * size).min(MAX_ROW_BYTES + 1);
        }
    }

    /// Whether all of the text has been consumed. It may read from the file to find out.
    pub fn is_empty(&mut self) -> Result<bool> {
        self.fill(1).map(|()| self.held.bytes.is_empty())
    }

    /// Consumes the next `length` bytes, which must already be buffered.
    pub fn take(&mut self, length: usize) -> Block {
        let line = self.held.line_at(length);
        let rest = Block { bytes: self.held.bytes.split_off(length), line, ..self.held };
        std::mem::replace(&mut self.held, rest)
    }

    fn fill(&mut self, size: usize) -> Result<()> {
        let bytes = &mut self.held.bytes;
        if let Some(lacking @ 1..) = size.checked_sub(bytes.len()).filter(|_| !self.is_at_end) {
            bytes.reserve(lacking);
            let read = self.text.by_ref().take(lacking as u64).read_to_end(bytes);
            let refuse = |error| at_line(self.held.line_at(self.held.bytes.len()), error);
            self.is_at_end = read.map_err(refuse)? < lacking;
        }
        Ok(())
    }
}
