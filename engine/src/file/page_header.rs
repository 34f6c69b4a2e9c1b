//! Page headers, in Thrift's compact protocol. The parquet crate keeps its own parser private.

use parquet::basic::Encoding;

use crate::bits::varint;
use crate::{Error, Result};

/// Deeper than any header; it only stops a damaged one from exhausting the stack.
const MAX_DEPTH: usize = 8;

#[derive(Debug, Clone, Copy)]
pub struct PageHeader {
    pub kind: PageKind,
    pub compressed_size: usize,
    pub uncompressed_size: usize,
    pub checksum: Option<u32>,
    /// NULLs included.
    pub values: u32,
    pub encoding: Encoding,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PageKind {
    Dictionary,
    Data {
        definition_encoding: Encoding,
        repetition_encoding: Encoding,
    },
    DataV2 {
        nulls: u32,
        rows: u32,
        definition_bytes: u32,
        repetition_bytes: u32,
        compressed: bool,
    },
    /// A kind that readers step over.
    Other,
}

/// The header at the start of `bytes` and its length, or `None` if more bytes are needed.
pub fn parse(bytes: &[u8]) -> Result<Option<(PageHeader, usize)>> {
    let mut input = Input { rest: bytes, exhausted: false };
    let mut nested = [Numbers::default(); 9];
    match input.read_struct(0, &mut nested).and_then(|fields| interpret(&fields, &nested)) {
        Some(header) => Ok(Some((header, bytes.len() - input.rest.len()))),
        None if input.exhausted => Ok(None),
        None => Err(Error::corrupt("a page header is not valid")),
    }
}

/// The integer and boolean fields of a struct, by field id.
type Numbers = [Option<i64>; 9];

fn interpret(fields: &Numbers, nested: &[Numbers]) -> Option<PageHeader> {
    let count = |field: Option<i64>| u32::try_from(i32::try_from(field?).ok()?).ok();
    let (kind, values, encoding) = match (fields[1]?, &nested[5], &nested[7], &nested[8]) {
        (0, data, _, _) => {
            let (definition_encoding, repetition_encoding) =
                (encoding(data[3])?, encoding(data[4])?);
            (
                PageKind::Data { definition_encoding, repetition_encoding },
                data[1],
                encoding(data[2])?,
            )
        }
        (2, _, dictionary, _) => (PageKind::Dictionary, dictionary[1], encoding(dictionary[2])?),
        (3, _, _, data) => {
            let kind = PageKind::DataV2 {
                nulls: count(data[2])?,
                rows: count(data[3])?,
                definition_bytes: count(data[5])?,
                repetition_bytes: count(data[6])?,
                compressed: data[7] != Some(0),
            };
            (kind, data[1], encoding(data[4])?)
        }
        (1, ..) => (PageKind::Other, Some(0), Encoding::PLAIN),
        _ => return None,
    };
    Some(PageHeader {
        kind,
        uncompressed_size: count(fields[2])? as usize,
        compressed_size: count(fields[3])? as usize,
        checksum: fields[4].map(|checksum| checksum as u32),
        values: count(values)?,
        encoding,
    })
}

fn encoding(number: Option<i64>) -> Option<Encoding> {
    Encoding::VARIANTS.iter().copied().find(|&encoding| Some(encoding as i64) == number)
}

struct Input<'a> {
    rest: &'a [u8],
    exhausted: bool,
}

impl Input<'_> {
    /// Reads a struct's numbers, and those of its own structs into `nested`.
    fn read_struct(&mut self, depth: usize, nested: &mut [Numbers]) -> Option<Numbers> {
        let (mut numbers, mut id) = (Numbers::default(), 0usize);
        loop {
            let (delta, kind) = match self.take(1)?[0] {
                0 => return Some(numbers),
                byte => (usize::from(byte >> 4), byte & 0xF),
            };
            id = if delta == 0 { self.integer()? as usize } else { id.saturating_add(delta) };
            let number = match kind {
                1 | 2 => Some(i64::from(kind == 1)),
                4..=6 => Some(self.integer()?),
                12 if id < nested.len() => {
                    nested[id] = self.read_struct(depth + 1, &mut [])?;
                    None
                }
                _ => self.skip(kind, depth).map(|()| None)?,
            };
            if let Some(slot) = numbers.get_mut(id) {
                *slot = number;
            }
        }
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            _ if depth > MAX_DEPTH => None,
            1..=3 => self.take(1).map(drop),
            4..=6 => self.varint().map(drop),
            7 => self.take(8).map(drop),
            8 => self.varint().and_then(|length| self.take(length as usize)).map(drop),
            9 | 10 => {
                let head = self.take(1)?[0];
                let length = if head >> 4 == 0xF { self.varint()? } else { u64::from(head >> 4) };
                (0..length).try_for_each(|_| self.skip(head & 0xF, depth + 1))
            }
            12 => self.read_struct(depth + 1, &mut []).map(drop),
            _ => None,
        }
    }

    fn take(&mut self, length: usize) -> Option<&[u8]> {
        let taken = self.rest.split_off(..length);
        self.exhausted = taken.is_none();
        taken
    }

    fn varint(&mut self) -> Option<u64> {
        // Without an end, it is taken as one byte more than there is.
        let (value, length) = varint(self.rest).unwrap_or((0, self.rest.len() + 1));
        self.take(length).map(|_| value)
    }

    fn integer(&mut self) -> Option<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }
}
