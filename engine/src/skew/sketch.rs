//! The summary of Misra and Gries, with weights. Of N rows and with k counters, no count is short by
//! more than N / (k + 1), whatever the order of rows and of merges.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::hash::{Hash, Hasher};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

const INLINE_BYTES: usize = 22;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(into = "Listed", from = "Listed")]
pub struct Sketch {
    counts: HashMap<Key, u64>,
    /// What has been taken from every count.
    slack: u64,
}

type Listed = (Vec<(String, u64)>, u64);

/// Most keys come once and go again, so a short one costs no allocation.
#[derive(Debug, Clone)]
enum Key {
    Inline([u8; INLINE_BYTES], u8),
    Boxed(Box<[u8]>),
}

impl Sketch {
    /// It holds up to twice `counters` keys, so that the cost of dropping is shared by many rows.
    pub fn add(&mut self, key: &[u8], weight: u64, counters: usize) {
        if let Some(count) = self.counts.get_mut(key) {
            return *count += weight;
        }
        self.counts.insert(key.into(), weight);
        if self.counts.len() > 2 * counters {
            let mut counts: Vec<_> = self.counts.values().copied().collect();
            let (_, &mut taken, _) =
                counts.select_nth_unstable_by_key(counters, |&count| Reverse(count));
            // Draining leaves no tombstones behind, which would slow every later search.
            let kept: Vec<_> = self.counts.drain().filter(|(_, count)| *count > taken).collect();
            self.counts.extend(kept.into_iter().map(|(key, count)| (key, count - taken)));
            self.slack += taken;
        }
    }

    pub fn merge(&mut self, other: Self, counters: usize) {
        self.slack += other.slack;
        other.counts.iter().for_each(|(key, &count)| self.add(key.bytes(), count, counters));
    }

    pub fn slack(&self) -> u64 {
        self.slack
    }

    pub fn top(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut keys: Vec<_> =
            self.counts.iter().map(|(key, &count)| (key.bytes(), count)).collect();
        keys.sort_unstable_by_key(|&(key, count)| (Reverse(count), key));
        keys.truncate(count);
        keys
    }
}

/// Keys are bytes, and cross in JSON as the characters of those numbers.
impl From<Sketch> for Listed {
    fn from(sketch: Sketch) -> Self {
        let text = |key: &Key| key.bytes().iter().copied().map(char::from).collect();
        (sketch.counts.iter().map(|(key, &count)| (text(key), count)).collect(), sketch.slack)
    }
}

impl From<Listed> for Sketch {
    fn from((counts, slack): Listed) -> Self {
        let key =
            |text: String| Key::from(&*text.chars().map(|byte| byte as u8).collect::<Vec<_>>());
        Self { counts: counts.into_iter().map(|(text, count)| (key(text), count)).collect(), slack }
    }
}

impl Key {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Inline(bytes, length) => &bytes[..usize::from(*length)],
            Self::Boxed(bytes) => bytes,
        }
    }
}

impl From<&[u8]> for Key {
    fn from(key: &[u8]) -> Self {
        let mut bytes = [0; INLINE_BYTES];
        match bytes.get_mut(..key.len()).map(|room| room.copy_from_slice(key)) {
            Some(()) => Self::Inline(bytes, key.len() as u8),
            None => Self::Boxed(key.into()),
        }
    }
}

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        self.bytes()
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes().hash(state);
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }
}

impl Eq for Key {}
