//! Page headers, in Thrift's compact protocol. The parquet crate keeps its own parser private.

use parquet::basic::Encoding;

use super::thrift::{self, ThriftReader};
use crate::{Error, Result};

/// The fields of a page's header that a reader needs.
#[derive(Debug, Clone, Copy)]
pub struct PageHeader {
    pub kind: PageKind,
    pub compressed_size: usize,
    pub uncompressed_size: usize,
    pub checksum: Option<u32>,
    /// The number of values, including NULLs.
    pub values: u32,
    pub encoding: Encoding,
}

/// A page's type, with the fields that only that type has.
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
    /// An index page, which readers skip.
    Other,
}

/// Parses the header at the start of `bytes`, and returns it with its length. Returns `None` if more bytes are needed.
pub fn parse(bytes: &[u8]) -> Result<Option<(PageHeader, usize)>> {
    let mut input = ThriftReader::new(bytes);
    let mut nested = [Numbers::default(); 9];
    match read_struct(&mut input, &mut nested).and_then(|fields| interpret(&fields, &nested)) {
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

/// Reads a struct's integer and boolean fields. Those of its child structs go into `nested`, by field id.
fn read_struct(input: &mut ThriftReader<'_>, nested: &mut [Numbers]) -> Option<Numbers> {
    let (mut numbers, mut previous) = (Numbers::default(), 0);
    while let Some((id, kind)) = input.field(previous)? {
        let (slot, is_outer) = (id as usize, !nested.is_empty());
        let number = match kind {
            // Only the inner structs have booleans.
            thrift::TRUE | thrift::FALSE if !is_outer => Some(i64::from(kind == thrift::TRUE)),
            thrift::I16..=thrift::I64 => Some(input.integer()?),
            thrift::STRUCT if slot < nested.len() => {
                nested[slot] = read_struct(input, &mut [])?;
                None
            }
            _ => input.skip_field(kind, 0).map(|()| None)?,
        };
        if let Some(slot) = numbers.get_mut(slot) {
            *slot = number.or(*slot);
        }
        previous = id;
    }
    Some(numbers)
}
