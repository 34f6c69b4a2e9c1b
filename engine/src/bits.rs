//! Bit strings that are read and written a word at a time. Bit 0 is the lowest bit of word 0.

use std::ops::Range;

use arrow::buffer::{BooleanBuffer, Buffer};

/// A growable bit string. Bits past its length are zero.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bits {
    words: Vec<u64>,
    len: usize,
}

/// A borrowed range of a bit string, which can start at any bit.
#[derive(Debug, Clone, Copy)]
pub struct BitSlice<'a> {
    words: &'a [u64],
    start: usize,
    len: usize,
}

/// A word whose lowest `count` bits are set.
#[inline(always)]
pub(crate) fn low_bits(count: usize) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

/// The positions of a word's set bits, ascending.
#[inline(always)]
pub(crate) fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(position)
    })
}

/// Loads a little-endian word from byte offset `at`. Bytes past the end read as zero.
#[inline(always)]
pub(crate) fn load_word(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    match rest.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Decodes the LEB128 number at the start of `bytes`, and returns it with its length in bytes.
/// Returns `None` if it does not end within `bytes`, or within ten bytes.
#[inline(always)]
pub(crate) fn varint(bytes: &[u8]) -> Option<(u64, usize)> {
    let mut value = 0;
    for (index, byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7F) << (7 * index);
        if *byte < 0x80 {
            return Some((value, index + 1));
        }
    }
    None
}

impl Bits {
    pub fn filled(value: bool, len: usize) -> Self {
        let mut bits = Self::default();
        bits.push_run(value, len);
        bits
    }

    /// The first `len` bits of `words`, which has at least that many.
    pub(crate) fn from_words(mut words: Vec<u64>, len: usize) -> Self {
        words.truncate(len.div_ceil(64));
        if let Some(last) = words.get_mut(len / 64) {
            *last &= low_bits(len % 64);
        }
        Self { words, len }
    }

    /// Packs `flags` into one bit each. Every flag must be 0 or 1.
    pub fn from_flags(flags: &[u8]) -> Self {
        // The multiplication gathers the low bits of the eight bytes into the top byte.
        let packed = |at| load_word(flags, at).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let word = |start: usize| {
            (0..8).fold(0, |word, byte| word | packed(start + byte * 8) << (byte * 8))
        };
        Self { words: (0..flags.len()).step_by(64).map(word).collect(), len: flags.len() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.len = 0;
    }

    #[inline(always)]
    pub fn as_slice(&self) -> BitSlice<'_> {
        BitSlice { words: &self.words, start: 0, len: self.len }
    }

    /// Appends the lowest `count` bits of `word`.
    #[inline(always)]
    pub fn push_word(&mut self, word: u64, count: usize) {
        let (word, used) = (word & low_bits(count), self.len % 64);
        match self.words.last_mut() {
            Some(last) if used > 0 => {
                *last |= word << used;
                if used + count > 64 {
                    self.words.push(word >> (64 - used));
                }
            }
            _ if count > 0 => self.words.push(word),
            _ => {}
        }
        self.len += count;
    }

    /// Appends `count` copies of `value`.
    pub fn push_run(&mut self, value: bool, count: usize) {
        let start = self.len;
        self.len += count;
        self.words.resize(self.len.div_ceil(64), 0);
        if value {
            self.set_range(start..self.len);
        }
    }

    pub fn push_slice(&mut self, bits: BitSlice<'_>) {
        self.push_words(bits.word_count(), |index| bits.word(index));
    }

    /// Appends `parts` words. For each index, `part` returns a word and how many of its bits to append; the others must
    /// be clear. Unlike [`Self::push_word`], it does not branch on whether a stored word is full.
    #[inline(always)]
    pub(crate) fn push_words(&mut self, parts: usize, mut part: impl FnMut(usize) -> (u64, usize)) {
        self.words.resize(self.len / 64 + parts + 1, 0);
        let (words, mut len) = (&mut self.words[..], self.len);
        let mut last = words[len / 64];
        for index in 0..parts {
            let ((word, count), used) = (part(index), len % 64);
            last |= word << used;
            words[len / 64] = last;
            last =
                std::hint::select_unpredictable(used + count >= 64, word >> 1 >> (63 - used), last);
            len += count;
        }
        words[len / 64] = last;
        self.words.truncate(len.div_ceil(64));
        self.len = len;
    }

    #[inline]
    pub(crate) fn set(&mut self, position: usize) {
        self.words[position / 64] |= 1 << (position % 64);
    }

    pub(crate) fn set_range(&mut self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        let (first, last) = (range.start / 64, (range.end - 1) / 64);
        let (head, tail) = (!low_bits(range.start % 64), low_bits(range.end - last * 64));
        if first == last {
            self.words[first] |= head & tail;
        } else {
            self.words[first] |= head;
            self.words[first + 1..last].fill(u64::MAX);
            self.words[last] |= tail;
        }
    }

    pub(crate) fn invert(&mut self) {
        self.words.iter_mut().for_each(|word| *word = !*word);
        let used = self.len + 64 - self.words.len() * 64;
        if let Some(last) = self.words.last_mut() {
            *last &= low_bits(used);
        }
    }

    /// Clears the bits that are clear in `other`, which must have the same length.
    pub(crate) fn intersect(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= other);
    }

    /// Sets the bits that are set in `other`, which must have the same length.
    pub(crate) fn unite(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word |= other);
    }

    /// Whether some bit is set in both strings.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.words.iter().zip(&other.words).any(|(word, other)| word & other != 0)
    }
}

impl<'a> BitSlice<'a> {
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Returns the bits in `range`, which is relative to this slice. Panics if it is out of bounds.
    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self { words: self.words, start: self.start + range.start, len: range.len() }
    }

    /// Returns `count` bits from `position`, at most 64. This does not stop at the slice's end, so
    /// it can return later bits of the underlying string.
    #[inline(always)]
    pub(crate) fn word_at(self, position: usize, count: usize) -> u64 {
        let bit = self.start + position;
        let word = |index: usize| u128::from(self.words.get(index).copied().unwrap_or(0));
        ((word(bit / 64) | word(bit / 64 + 1) << 64) >> (bit % 64)) as u64 & low_bits(count)
    }

    #[inline(always)]
    pub(crate) fn word_count(self) -> usize {
        self.len.div_ceil(64)
    }

    /// Returns the slice's word at `index`, with its number of bits: 64, except perhaps in the last.
    #[inline(always)]
    pub(crate) fn word(self, index: usize) -> (u64, usize) {
        let count = (self.len - index * 64).min(64);
        (self.word_at(index * 64, count), count)
    }

    /// Iterates over each [`Self::word`].
    #[inline(always)]
    pub(crate) fn words(self) -> impl Iterator<Item = (u64, usize)> + 'a {
        (0..self.word_count()).map(move |index| self.word(index))
    }

    /// Returns the stored words that are wholly inside the slice, and two partial words with the
    /// bits before and after them.
    #[inline(always)]
    fn aligned(self) -> (&'a [u64], [u64; 2]) {
        let before = (self.start.next_multiple_of(64) - self.start).min(self.len);
        let (whole, after) = ((self.len - before) / 64, (self.len - before) % 64);
        let ends = [self.word_at(0, before), self.word_at(self.len - after, after)];
        (&self.words[(self.start + before) / 64..][..whole], ends)
    }

    #[inline(always)]
    pub fn count_ones(self) -> usize {
        let (whole, ends) = self.aligned();
        // An iterator's `sum` may not be inlined, and would then lack the caller's POPCNT instruction.
        let mut ones = (ends[0].count_ones() + ends[1].count_ones()) as usize;
        for word in whole {
            ones += word.count_ones() as usize;
        }
        ones
    }

    /// Whether any bit is set.
    pub fn any(self) -> bool {
        let (whole, ends) = self.aligned();
        ends != [0, 0] || whole.chunks(16).any(|words| words.iter().fold(0, |a, b| a | b) != 0)
    }

    /// Whether every bit is set.
    pub(crate) fn all(self) -> bool {
        self.words().all(|(word, count)| word == low_bits(count))
    }

    /// Copies the bit at each set position of `starts` forward, up to the next such position. The
    /// bits before the first start become `before`. `self` must be clear wherever `starts` is.
    pub(crate) fn fill_forward(self, starts: Self, before: bool) -> Bits {
        let mut carry = u64::from(before);
        let words = self.words().zip(starts.words()).map(|((flags, _), (starts, _))| {
            // Adding one to a run of ones clears all of it.
            let followers = !starts;
            let filled = flags | followers & !followers.wrapping_add(flags << 1 | carry);
            carry = filled >> 63;
            filled
        });
        Bits::from_words(words.collect(), self.len)
    }

    pub(crate) fn to_bits(self) -> Bits {
        Bits { words: self.words().map(|(word, _)| word).collect(), len: self.len }
    }

    /// Returns the bitwise AND with `other`.
    pub(crate) fn and(self, other: Self) -> Bits {
        let words = self.words().zip(other.words()).map(|((own, _), (other, _))| own & other);
        Bits { words: words.collect(), len: self.len.min(other.len) }
    }

    /// The positions of the set bits, ascending.
    pub fn ones(self) -> impl Iterator<Item = usize> + 'a {
        let words = self.words().enumerate();
        words.flat_map(|(index, (word, _))| set_bits(word).map(move |bit| index * 64 + bit))
    }

    /// Returns the length of the shortest prefix that has `ones` set bits, or the whole length if there are fewer.
    pub(crate) fn prefix_with(self, mut ones: usize) -> usize {
        // Skip whole blocks first, because counting a block's bits is far faster than walking its words one by one.
        const STRETCH: usize = 4096;
        let mut start = 0;
        while start + STRETCH <= self.len
            && let here = self.slice(start..start + STRETCH).count_ones()
            && here < ones
        {
            (start, ones) = (start + STRETCH, ones - here);
        }
        for (index, (word, _)) in self.slice(start..self.len).words().enumerate() {
            let here = word.count_ones() as usize;
            if ones <= here {
                return start
                    + index * 64
                    + set_bits(word).take(ones).last().map_or(0, |bit| bit + 1);
            }
            ones -= here;
        }
        self.len
    }
}

impl From<Bits> for BooleanBuffer {
    fn from(bits: Bits) -> Self {
        Self::new(Buffer::from_vec(bits.words), 0, bits.len)
    }
}

impl From<&BooleanBuffer> for Bits {
    fn from(buffer: &BooleanBuffer) -> Self {
        let words = buffer.bit_chunks().iter_padded().take(buffer.len().div_ceil(64));
        Self { words: words.collect(), len: buffer.len() }
    }
}

impl FromIterator<bool> for Bits {
    fn from_iter<I: IntoIterator<Item = bool>>(values: I) -> Self {
        let mut bits = Self::default();
        values.into_iter().for_each(|value| bits.push_word(u64::from(value), 1));
        bits
    }
}
