//! A weighted Misra-Gries summary of frequent keys. With N rows and k counters, no count is too low by more
//! than N / (k + 1), whatever the order of rows and of merges.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::bits::load_word;

/// Lower bounds on the counts of the most frequent keys, and the maximum error of those counts.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(into = "Listed", from = "Listed")]
pub struct Sketch {
    short: HashMap<ShortKey, u64>,
    long: HashMap<Box<[u8]>, u64>,
    /// The total that has been subtracted from every count.
    slack: u64,
}

type Listed = (Vec<(String, u64)>, u64);

/// A short key stored inline: its bytes, zero padding, and its length in the last byte. Most keys are seen
/// once and then evicted, and this form needs no allocation and no function call to hash or compare.
type ShortKey = (u128, u64);
const SHORT_BYTES: usize = 23;

impl Sketch {
    /// Adds `weight` to the count of `key`. The sketch grows to twice `counters` keys before it evicts any,
    /// so that many rows share the cost of an eviction.
    #[inline]
    pub fn add(&mut self, key: &[u8], weight: u64, counters: usize) {
        if key.len() <= SHORT_BYTES {
            let [low, high, last] = [0, 8, 16].map(|at| load_word(key, at));
            let key = (u128::from(high) << 64 | u128::from(low), (key.len() as u64) << 56 | last);
            *self.short.entry(key).or_default() += weight;
        } else if let Some(count) = self.long.get_mut(key) {
            *count += weight;
        } else {
            self.long.insert(key.into(), weight);
        }
        if self.short.len() + self.long.len() > counters.saturating_mul(2) {
            self.keep_most(counters);
        }
    }

    fn keep_most(&mut self, counters: usize) {
        // Draining leaves no tombstones behind, which would slow every later search.
        fn take<K: Hash + Eq>(counts: &mut HashMap<K, u64>, taken: u64) {
            let kept: Vec<_> = counts.drain().filter(|(_, count)| *count > taken).collect();
            counts.extend(kept.into_iter().map(|(key, count)| (key, count - taken)));
        }
        let mut counts: Vec<_> = self.short.values().chain(self.long.values()).copied().collect();
        let (_, &mut taken, _) =
            counts.select_nth_unstable_by_key(counters, |&count| Reverse(count));
        take(&mut self.short, taken);
        take(&mut self.long, taken);
        self.slack += taken;
    }

    /// Adds the counts of `other`. The errors of the two sketches add up.
    pub fn merge(&mut self, other: Self, counters: usize) {
        self.slack += other.slack;
        other.counts().for_each(|(key, count)| self.add(&key, count, counters));
    }

    /// The maximum amount by which a key's true count exceeds its count in the sketch.
    pub fn slack(&self) -> u64 {
        self.slack
    }

    /// Returns up to `count` keys with their counts, the highest count first. Ties are ordered by key.
    pub fn top(&self, count: usize) -> Vec<(Vec<u8>, u64)> {
        let mut keys: Vec<_> = self.counts().collect();
        keys.sort_unstable_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
        keys.truncate(count);
        keys
    }

    fn counts(&self) -> impl Iterator<Item = (Vec<u8>, u64)> {
        let short = self.short.iter().map(|(&(first, last), &count)| {
            let bytes = first.to_le_bytes().into_iter().chain(last.to_le_bytes());
            (bytes.take((last >> 56) as usize).collect(), count)
        });
        short.chain(self.long.iter().map(|(key, &count)| (key.to_vec(), count)))
    }
}

/// JSON has no byte strings, so each byte of a key is serialized as the character with that code point.
impl From<Sketch> for Listed {
    fn from(sketch: Sketch) -> Self {
        let text = |key: Vec<u8>| key.into_iter().map(char::from).collect();
        (sketch.counts().map(|(key, count)| (text(key), count)).collect(), sketch.slack)
    }
}

impl From<Listed> for Sketch {
    fn from((counts, slack): Listed) -> Self {
        let mut sketch = Self { slack, ..Self::default() };
        for (text, count) in counts {
            sketch.add(&Vec::from_iter(text.chars().map(|byte| byte as u8)), count, usize::MAX);
        }
        sketch
    }
}
