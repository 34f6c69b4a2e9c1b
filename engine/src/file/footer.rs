//! Removes the fields of a footer whose wire type differs from the one that Parquet defines for their id.
//!
//! Some writers, such as Dremio's, used ids for fields of their own before Parquet assigned them.
//! Thrift's generated readers skip such a field. The parquet crate reads it as the type it expects.

use std::borrow::Cow;
use std::ops::Range;

use super::thrift::{self, ThriftReader};
use ThriftType::{Binary, Bool, Double, Int, List, Struct};

#[derive(Clone, Copy)]
enum ThriftType {
    Bool,
    /// An integer of 16, 32 or 64 bits. All three are encoded alike.
    Int,
    Double,
    Binary,
    List(&'static ThriftType),
    /// The types of the fields with the ids 1, 2 and so on. Later ids may have any type.
    Struct(&'static [ThriftType]),
}

// The structures of `parquet.thrift`.
const OPAQUE: ThriftType = Struct(&[]);
const KEY_VALUES: ThriftType = List(&Struct(&[Binary, Binary]));
const SCHEMA_ELEMENT: ThriftType =
    Struct(&[Int, Int, Int, Binary, Int, Int, Int, Int, Int, OPAQUE]);
const STATISTICS: ThriftType = Struct(&[Binary, Binary, Int, Int, Binary, Binary, Bool, Bool, Int]);
const ENCODING_STATISTICS: ThriftType = Struct(&[Int; 3]);
const SIZE_STATISTICS: ThriftType = Struct(&[Int, List(&Int), List(&Int)]);
const GEOSPATIAL_STATISTICS: ThriftType = Struct(&[Struct(&[Double; 8]), List(&Int)]);
const COLUMN_METADATA: ThriftType = Struct(&[
    Int,
    List(&Int),
    List(&Binary),
    Int,
    Int,
    Int,
    Int,
    KEY_VALUES,
    Int,
    Int,
    Int,
    STATISTICS,
    List(&ENCODING_STATISTICS),
    Int,
    Int,
    SIZE_STATISTICS,
    GEOSPATIAL_STATISTICS,
]);
const COLUMN_CHUNK: ThriftType =
    Struct(&[Binary, Int, COLUMN_METADATA, Int, Int, Int, Int, OPAQUE, Binary]);
const SORTING_COLUMN: ThriftType = Struct(&[Int, Bool, Bool]);
const ROW_GROUP: ThriftType =
    Struct(&[List(&COLUMN_CHUNK), Int, Int, List(&SORTING_COLUMN), Int, Int, Int]);
const FILE_METADATA: &[ThriftType] = &[
    Int,
    List(&SCHEMA_ELEMENT),
    Int,
    List(&ROW_GROUP),
    KEY_VALUES,
    Binary,
    List(&OPAQUE),
    OPAQUE,
    Binary,
];

/// Returns the footer without its mistyped fields. A footer that is not valid Thrift is returned
/// unchanged, for the parquet crate to report.
pub fn without_foreign_fields(footer: &[u8]) -> Cow<'_, [u8]> {
    let mut walk =
        FooterWalk { input: ThriftReader::new(footer), length: footer.len(), edits: Vec::new() };
    if walk.fields(FILE_METADATA).is_none() || walk.edits.is_empty() {
        return footer.into();
    }
    let (mut edited, mut copied) = (Vec::with_capacity(footer.len()), 0);
    for (range, replacement) in walk.edits {
        edited.extend_from_slice(&footer[copied..range.start]);
        edited.extend(replacement);
        copied = range.end;
    }
    edited.extend_from_slice(&footer[copied..]);
    edited.into()
}

struct FooterWalk<'a> {
    input: ThriftReader<'a>,
    length: usize,
    /// Ranges of the footer, in order, and the bytes that replace them.
    edits: Vec<(Range<usize>, Vec<u8>)>,
}

impl FooterWalk<'_> {
    fn position(&self) -> usize {
        self.length - self.input.rest.len()
    }

    fn fields(&mut self, types: &[ThriftType]) -> Option<()> {
        let (mut previous, mut follows_removed) = (0, false);
        loop {
            let start = self.position();
            let Some((id, kind)) = self.input.field(previous)? else { return Some(()) };
            let expected = usize::try_from(id).ok().and_then(|id| types.get(id.checked_sub(1)?));
            let is_foreign = expected.is_some_and(|expected| !self.has_type(kind, expected));
            if is_foreign {
                self.input.skip_field(kind, 0)?;
                self.edits.push((start..self.position(), Vec::new()));
            } else {
                // A header usually stores its id as a delta from the previous field, so rewrite it after a removal.
                if follows_removed {
                    self.edits.push((start..self.position(), full_header(id, kind)));
                }
                self.value(kind, expected)?;
            }
            (previous, follows_removed) = (id, is_foreign);
        }
    }

    fn value(&mut self, kind: u8, expected: Option<&ThriftType>) -> Option<()> {
        match expected {
            Some(Struct(types)) => self.fields(types),
            Some(List(Struct(types))) => {
                (0..self.input.list()?.0).try_for_each(|_| self.fields(types))
            }
            _ => self.input.skip_field(kind, 0),
        }
    }

    /// Whether the next value, of the wire type `kind`, is of the expected type.
    fn has_type(&self, kind: u8, expected: &ThriftType) -> bool {
        match (expected, kind) {
            (List(element), thrift::LIST | thrift::SET) => {
                let head = self.input.clone().list();
                head.is_none_or(|(length, kind)| length == 0 || self.has_type(kind, element))
            }
            (Bool, thrift::TRUE | thrift::FALSE)
            | (Int, thrift::I16..=thrift::I64)
            | (Double, thrift::DOUBLE)
            | (Binary, thrift::BINARY)
            | (Struct(_), thrift::STRUCT) => true,
            _ => false,
        }
    }
}

/// Encodes a field header with an absolute id instead of a delta.
fn full_header(id: i64, kind: u8) -> Vec<u8> {
    let (mut header, mut zigzag) = (vec![kind], (id << 1 ^ id >> 63) as u64);
    while zigzag >= 0x80 {
        header.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    header.push(zigzag as u8);
    header
}
