//! The Bloom filter that Spark builds from one side of a join, read from its serialized form.
//!
//! All numbers are big-endian: the version, the number of hashes, in version 2 a seed, the number of
//! words, and then the words of 64 bits.

use bytes::Buf;

use crate::hash::{Algorithm, Murmur3};
use crate::{Error, Result};

/// Spark's runtime Bloom filter, with which a scan drops rows that a join would drop.
#[derive(Debug)]
pub struct SparkBloomFilter {
    /// Version 2 combines its hashes in 64 bits, and version 1 in 32.
    is_wide: bool,
    hashes: i32,
    seed: u32,
    words: Vec<u64>,
}

impl SparkBloomFilter {
    /// Reads version 1 or 2 of the serialized form. Fails on any other version, and on empty or truncated filters.
    pub fn parse(mut bytes: &[u8]) -> Result<Self> {
        let mut read = || {
            let version = bytes.try_get_u32().ok().filter(|own| (1..=2).contains(own))?;
            let hashes = bytes.try_get_i32().ok()?;
            let seed = if version == 2 { bytes.try_get_u32().ok()? } else { 0 };
            let count = bytes.try_get_u32().ok().filter(|&count| count > 0)?;
            let words = (0..count).map(|_| bytes.try_get_u64().ok()).collect::<Option<_>>()?;
            Some(Self { is_wide: version == 2, hashes, seed, words })
        };
        read().ok_or_else(|| Error::Unsupported("this format of Spark's Bloom filter".into()))
    }

    /// Whether `value` may have been added to the filter, as Spark's `mightContainLong` decides it.
    pub fn might_contain(&self, value: i64) -> bool {
        let first = Murmur3::long(value, self.seed.into());
        let (first, second) = (first as i32, Murmur3::long(value, first) as i32);
        (1..=self.hashes).all(|number| {
            let hash = if self.is_wide {
                let start = i64::from(first) * i64::from(i32::MAX);
                start.wrapping_add(i64::from(number) * i64::from(second))
            } else {
                first.wrapping_add(number.wrapping_mul(second)).into()
            };
            let bit = hash.max(!hash) as u64 % (self.words.len() as u64 * 64);
            self.words[(bit / 64) as usize] >> (bit % 64) & 1 == 1
        })
    }
}
