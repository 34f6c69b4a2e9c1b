//! The parts of Thrift's compact protocol that are needed to read and write page headers, and to skip values.

use crate::bits::varint;

/// The nesting limit, which stops corrupt input from overflowing the stack. No Parquet structure is this deep.
const MAX_DEPTH: usize = 32;

/// The first of the compact protocol's wire types. A boolean field's value is its type: `TRUE` or `FALSE`.
pub const TRUE: u8 = 1;
pub const FALSE: u8 = 2;
pub const BYTE: u8 = 3;
pub const I16: u8 = 4;
pub const I32: u8 = 5;
pub const I64: u8 = 6;
pub const DOUBLE: u8 = 7;
pub const BINARY: u8 = 8;
pub const LIST: u8 = 9;
pub const SET: u8 = 10;
pub const MAP: u8 = 11;
pub const STRUCT: u8 = 12;
pub const UUID: u8 = 13;

/// The header byte of an `i32` field whose id is one more than the previous field's.
pub const NEXT_INTEGER: u8 = 1 << 4 | I32;

/// Appends a LEB128 number.
pub fn push_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends `i32` fields with consecutive ids, starting just after the previous field's id.
pub fn push_integers(numbers: &[i32], out: &mut Vec<u8>) {
    for number in numbers {
        out.push(NEXT_INTEGER);
        push_varint(u64::from(((number << 1) ^ (number >> 31)) as u32), out);
    }
}

/// A cursor over compact Thrift. Each method returns `None` if the bytes are invalid or end too soon.
#[derive(Clone)]
pub struct ThriftReader<'a> {
    pub rest: &'a [u8],
    /// Whether the last read failed for lack of bytes.
    pub exhausted: bool,
}

impl<'a> ThriftReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, exhausted: false }
    }

    /// Reads a field header, and returns its id and wire type. `previous` is the id of the field
    /// before it. `Some(None)` marks the end of the struct.
    pub fn field(&mut self, previous: i64) -> Option<Option<(i64, u8)>> {
        let byte = self.take(1)?[0];
        Some(match (byte >> 4, byte & 0xF) {
            (_, 0) => None,
            (0, kind) => Some((self.integer()?, kind)),
            (delta, kind) => Some((previous.saturating_add(delta.into()), kind)),
        })
    }

    /// Reads a list header, and returns the length and the wire type of the elements.
    pub fn list(&mut self) -> Option<(u64, u8)> {
        let head = self.take(1)?[0];
        Some((if head >> 4 == 0xF { self.varint()? } else { u64::from(head >> 4) }, head & 0xF))
    }

    /// Reads a zigzag-encoded integer of 16, 32 or 64 bits.
    pub fn integer(&mut self) -> Option<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Skips a field's value. A boolean's value is in the field header, so it has nothing to skip.
    pub fn skip_field(&mut self, kind: u8, depth: usize) -> Option<()> {
        if matches!(kind, TRUE | FALSE) { Some(()) } else { self.skip(kind, depth) }
    }

    fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            _ if depth > MAX_DEPTH => None,
            TRUE | FALSE | BYTE => self.take(1).map(drop),
            I16..=I64 => self.varint().map(drop),
            DOUBLE => self.take(8).map(drop),
            UUID => self.take(16).map(drop),
            BINARY => self.varint().and_then(|length| self.take(length as usize)).map(drop),
            LIST | SET => {
                let (length, element) = self.list()?;
                (0..length).try_for_each(|_| self.skip(element, depth + 1))
            }
            MAP => {
                let length = self.varint()?;
                let kinds = if length > 0 { self.take(1)?[0] } else { 0 };
                (0..length).try_for_each(|_| {
                    self.skip(kinds >> 4, depth + 1)?;
                    self.skip(kinds & 0xF, depth + 1)
                })
            }
            STRUCT => {
                while let Some((_, kind)) = self.field(0)? {
                    self.skip_field(kind, depth + 1)?;
                }
                Some(())
            }
            _ => None,
        }
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let taken = self.rest.split_off(..length);
        self.exhausted = taken.is_none();
        taken
    }

    fn varint(&mut self) -> Option<u64> {
        // For an unterminated varint, ask for one byte more than remains, so that `take` sets `exhausted`.
        let (value, length) = varint(self.rest).unwrap_or((0, self.rest.len() + 1));
        self.take(length).map(|_| value)
    }
}
