//! Delta's `RoaringBitmapArray`: a magic number, then 32-bit Roaring bitmaps, all little-endian.
//!
//! Nothing is allocated from a count in the payload before its bytes are found, so a corrupt count
//! cannot cause a large allocation.

use bytes::Bytes;
use roaring::RoaringTreemap;

use super::container::{Container, ContainerKind};
use crate::bits::load_word;
use crate::{Error, Result};

const PORTABLE_MAGIC: u64 = 1_681_511_377;
const LEGACY_MAGIC: u64 = 1_681_511_376;
const COOKIE_WITHOUT_RUNS: u64 = 12346;
const COOKIE_WITH_RUNS: u64 = 12347;
/// A bitmap with run containers has an offset header only if it has at least this many containers.
const OFFSETS_FROM: usize = 4;
const MAX_ARRAY_VALUES: usize = 4096;
const BITSET_BYTES: usize = 8192;

/// Serializes `rows` in the portable format, the only one that the protocol allows.
pub fn encode(mut rows: RoaringTreemap) -> Result<Vec<u8>> {
    rows.optimize();
    let mut payload = (PORTABLE_MAGIC as u32).to_le_bytes().to_vec();
    rows.serialize_into(&mut payload)?;
    Ok(payload)
}

/// Splits a payload into validated containers, in ascending order. They share the payload's memory.
pub(super) fn decode(payload: Bytes) -> Result<Vec<Container>> {
    let mut input = PayloadReader(payload);
    let mut containers = Vec::new();
    match input.number(4)? {
        PORTABLE_MAGIC => {
            let mut lowest_key = 0;
            for _ in 0..input.number(8)? {
                let key = input.number(4)?;
                if key < lowest_key || key > i32::MAX as u64 {
                    return Err(Error::corrupt(
                        "a deletion vector's keys are out of order or negative",
                    ));
                }
                lowest_key = key + 1;
                decode_bitmap(&mut input, key, &mut containers)?;
            }
        }
        LEGACY_MAGIC => {
            for key in 0..input.number(4)? {
                let length = input.number(4)? as usize;
                decode_bitmap(&mut PayloadReader(input.take(length)?), key, &mut containers)?;
            }
        }
        magic => {
            return Err(Error::corrupt(format!(
                "a deletion vector has the unknown magic number {magic}"
            )));
        }
    }
    Ok(containers)
}

fn decode_bitmap(
    input: &mut PayloadReader,
    high: u64,
    containers: &mut Vec<Container>,
) -> Result<()> {
    let (count, run_flags) = match input.number(4)? {
        COOKIE_WITHOUT_RUNS => (input.number(4)? as usize, None),
        cookie if cookie & 0xFFFF == COOKIE_WITH_RUNS => {
            let count = (cookie >> 16) as usize + 1;
            (count, Some(input.take(count.div_ceil(8))?))
        }
        cookie => {
            return Err(Error::corrupt(format!(
                "a deletion vector has the unknown Roaring cookie {cookie}"
            )));
        }
    };
    let mut headers = PayloadReader(input.take(count * 4)?);
    if run_flags.is_none() || count >= OFFSETS_FROM {
        input.take(count * 4)?;
    }
    for index in 0..count {
        let base = high << 32 | headers.number(2)? << 16;
        let cardinality = headers.number(2)? as usize + 1;
        if containers.last().is_some_and(|last| last.span().start >= base) {
            return Err(Error::corrupt("a deletion vector's containers are out of order"));
        }
        let (layout, length) = match &run_flags {
            Some(flags) if flags[index / 8] >> (index % 8) & 1 == 1 => {
                (ContainerKind::Runs, input.number(2)? as usize * 4)
            }
            _ if cardinality <= MAX_ARRAY_VALUES => (ContainerKind::Array, cardinality * 2),
            _ => (ContainerKind::Bitset, BITSET_BYTES),
        };
        containers.push(Container::new(base, layout, input.take(length)?, cardinality)?);
    }
    Ok(())
}

struct PayloadReader(Bytes);

impl PayloadReader {
    fn take(&mut self, length: usize) -> Result<Bytes> {
        if length > self.0.len() {
            return Err(Error::corrupt("a deletion vector is cut short"));
        }
        Ok(self.0.split_to(length))
    }

    fn number(&mut self, length: usize) -> Result<u64> {
        Ok(load_word(&self.take(length)?, 0))
    }
}
