//! Rules out most hashes that a table of keys lacks, from a structure small enough to stay in the cache.

/// With this many keys or fewer in each word of a sieve, under 1% of other keys pass it.
const KEYS_PER_WORD: usize = 4;

/// A Bloom filter that has each key's bits in one word. Most rows that are looked up match no key, and the filter
/// rejects them without a branch.
#[derive(Debug)]
pub struct Sieve(Vec<u64>);

impl Sieve {
    pub fn with_room(keys: usize) -> Self {
        Self(vec![0; (keys / KEYS_PER_WORD).next_power_of_two()])
    }

    pub fn add(&mut self, hash: u64) {
        let (word, bits) = self.word_and_bits(hash);
        self.0[word] |= bits;
    }

    fn word_and_bits(&self, hash: u64) -> (usize, u64) {
        let bits = 1 << (hash >> 39 & 63) | 1 << (hash >> 45 & 63) | 1 << (hash >> 51 & 63);
        (hash as usize & (self.0.len() - 1), bits)
    }

    /// Returns the indexes of the `hashes` that may belong to a key.
    pub fn passed(&self, hashes: &[u64]) -> Vec<u32> {
        let (mut rows, mut count) = (vec![0; hashes.len()], 0);
        for (&hash, row) in hashes.iter().zip(0..) {
            let (word, bits) = self.word_and_bits(hash);
            rows[count] = row;
            count += usize::from(self.0[word] & bits == bits);
        }
        rows.truncate(count);
        rows
    }
}
