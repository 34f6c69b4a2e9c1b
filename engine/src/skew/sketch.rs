//! The summary of Misra and Gries, with weights. Of N rows and with k counters, no count is short by
//! more than N / (k + 1), whatever the order of rows and of merges.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::bits::load_word;

/// The counts of the most frequent keys, with the most by which any of them may be short.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(into = "Listed", from = "Listed")]
pub struct Sketch {
    short: HashMap<ShortKey, u64>,
    long: HashMap<Box<[u8]>, u64>,
    /// What has been taken from every count.
    slack: u64,
}

type Listed = (Vec<(String, u64)>, u64);

/// A key's bytes, zeros, and last its length. Most keys come once and go again, and this one costs
/// no allocation, and no call to hash or to compare.
type ShortKey = (u128, u64);
const SHORT_BYTES: usize = 23;

impl Sketch {
    /// It holds up to twice `counters` keys, so that the cost of dropping is shared by many rows.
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

    pub fn merge(&mut self, other: Self, counters: usize) {
        self.slack += other.slack;
        other.counts().for_each(|(key, count)| self.add(&key, count, counters));
    }

    pub fn slack(&self) -> u64 {
        self.slack
    }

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

/// Keys are bytes, and cross in JSON as the characters of those numbers.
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
