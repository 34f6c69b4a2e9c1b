//! Encodes strings and binary values, from Arrow's views.

use std::hash::{BuildHasher, Hasher};
use std::mem::replace;

use arrow::array::{Array, AsArray, ByteView};
use foldhash::fast::RandomState;

use super::slots::DictionaryIndex;
use super::summary::ValueSummary;
use super::{Dictionary, OpenPage};
use crate::kernels::MAX_INLINE_STRING;

/// A plain string starts with its length as a `u32`, and so does a view.
const LENGTH_BYTES: usize = 4;
/// A string up to this long is copied as a block of this size, with no branch on its length.
const BLOCK_BYTES: usize = 64;
const RECENT_VIEWS: usize = 256;
/// No array has this view, because its string would end past 8 GiB.
const NO_VIEW: u128 = u128::MAX;
const NO_PAGE: u32 = u32::MAX;

/// Adds leading `values` to a plain page, and returns how many. It stops after the value that brings
/// the page to `max_bytes`.
pub fn add_plain(values: &dyn Array, page: &mut OpenPage, max_bytes: usize) -> usize {
    let values = values.as_binary_view();
    let (out, buffers) = (&mut page.plain, values.data_buffers());
    let (start, mut bounds, mut taken) = (out.len(), BatchBounds::new(), 0);
    for &view in values.views() {
        let length = view as u32 as usize;
        let end = out.len() + LENGTH_BYTES + length;
        if length <= MAX_INLINE_STRING {
            out.extend_from_slice(&view.to_le_bytes());
        } else {
            let ByteView { buffer_index, offset, .. } = view.into();
            let source = &buffers[buffer_index as usize].as_slice()[offset as usize..];
            out.extend_from_slice(&(length as u32).to_le_bytes());
            match source.first_chunk::<BLOCK_BYTES>() {
                Some(block) if length <= BLOCK_BYTES => out.extend_from_slice(block),
                _ => out.extend_from_slice(&source[..length]),
            }
        }
        out.truncate(end);
        bounds.include(view, || values.value(taken));
        taken += 1;
        if end >= max_bytes {
            break;
        }
    }
    page.summary.string_bytes += out.len() - start - taken * LENGTH_BYTES;
    bounds.add_to(&mut page.summary);
    taken
}

/// The bounds of strings that are borrowed from one array.
struct BatchBounds<'a> {
    bounds: Option<[&'a [u8]; 2]>,
    /// The first four bytes of each bound, big-endian. They alone rule out most strings.
    prefixes: [u32; 2],
}

impl<'a> BatchBounds<'a> {
    fn new() -> Self {
        Self { bounds: None, prefixes: [u32::MAX, 0] }
    }

    #[inline(always)]
    fn include(&mut self, view: u128, string: impl FnOnce() -> &'a [u8]) {
        let prefix = ((view >> 32) as u32).swap_bytes();
        let [lowest, highest] = self.prefixes;
        if lowest < prefix && prefix < highest {
            return;
        }
        let string = string();
        let Some([min, max]) = &mut self.bounds else {
            (self.bounds, self.prefixes) = (Some([string; 2]), [prefix; 2]);
            return;
        };
        if prefix >= highest && string >= *max {
            (*max, self.prefixes[1]) = (string, prefix);
        } else if prefix <= lowest && string < *min {
            (*min, self.prefixes[0]) = (string, prefix);
        }
    }

    fn add_to(self, summary: &mut ValueSummary) {
        if let Some([min, max]) = self.bounds {
            summary.include_bytes(min, max);
        }
    }
}

/// Returns an empty dictionary for strings or binary values.
pub fn dictionary(slots: DictionaryIndex) -> Box<dyn Dictionary> {
    let hasher = RandomState::default();
    Box::new(StringDictionary { plain: vec![], entries: vec![], slots, hasher })
}

struct StringDictionary {
    /// The entries in plain encoding.
    plain: Vec<u8>,
    entries: Vec<Entry>,
    slots: DictionaryIndex,
    hasher: RandomState,
}

struct Entry {
    /// The position of the entry's length in `plain`.
    start: u32,
    length: u32,
    hash: u32,
    /// The number of the last page whose bounds include the entry, or [`NO_PAGE`].
    last_page: u32,
}

impl Entry {
    fn with_length<'a>(&self, plain: &'a [u8]) -> &'a [u8] {
        &plain[self.start as usize..][..LENGTH_BYTES + self.length as usize]
    }
}

impl StringDictionary {
    /// Returns the index of `string`, and adds it if it is new.
    #[inline(always)]
    fn intern(&mut self, string: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(string);
        let hash = hasher.finish() as u32;
        let matches = |entry: &Entry| {
            entry.hash == hash && are_equal(&entry.with_length(&self.plain)[LENGTH_BYTES..], string)
        };
        self.slots.find(hash, &self.entries, matches).unwrap_or_else(|vacancy| {
            let (start, length) = (self.plain.len() as u32, string.len() as u32);
            self.plain.extend_from_slice(&length.to_le_bytes());
            self.plain.extend_from_slice(string);
            let entry = Entry { start, length, hash, last_page: NO_PAGE };
            self.slots.insert(vacancy, entry, &mut self.entries, |entry| entry.hash)
        })
    }
}

impl Dictionary for StringDictionary {
    fn add(&mut self, values: &dyn Array, page: &mut OpenPage, max_bytes: usize) -> usize {
        let (values, start) = (values.as_binary_view(), page.indices.len());
        // Within an array, equal views are equal strings. Short strings and those from a dictionary
        // page repeat their views, so this cache answers most rows without reading a string.
        let (mut recent_views, mut recent_indices) = ([NO_VIEW; RECENT_VIEWS], [0; RECENT_VIEWS]);
        let (mut bounds, mut taken, mut string_bytes) = (BatchBounds::new(), 0, 0);
        page.indices.resize(start + values.len(), 0);
        for (&view, index) in values.views().iter().zip(&mut page.indices[start..]) {
            let (row, slot) = (taken, recent_slot(view));
            taken += 1;
            string_bytes += view as u32 as usize;
            if recent_views[slot] == view {
                *index = recent_indices[slot];
                continue;
            }
            let string = values.value(row);
            *index = self.intern(string);
            (recent_views[slot], recent_indices[slot]) = (view, *index);
            if replace(&mut self.entries[*index as usize].last_page, page.number) != page.number {
                bounds.include(view, || string);
            }
            if self.plain.len() >= max_bytes {
                break;
            }
        }
        page.indices.truncate(start + taken);
        page.summary.string_bytes += string_bytes;
        bounds.add_to(&mut page.summary);
        taken
    }

    fn add_page(&mut self, mut plain: &[u8]) -> Vec<u32> {
        let mut indices = Vec::new();
        while let Some((length, rest)) = plain.split_first_chunk()
            && let Some((string, rest)) =
                rest.split_at_checked(u32::from_le_bytes(*length) as usize)
        {
            indices.push(self.intern(string));
            plain = rest;
        }
        indices
    }

    fn write_entries(&self, indices: &mut dyn ExactSizeIterator<Item = u32>, out: &mut Vec<u8>) {
        for index in indices {
            out.extend_from_slice(self.entries[index as usize].with_length(&self.plain));
        }
    }

    fn entries(&self) -> usize {
        self.entries.len()
    }

    fn plain_bytes(&self) -> usize {
        self.plain.len()
    }

    fn memory_bytes(&self) -> usize {
        let entries = self.entries.capacity() * size_of::<Entry>();
        self.plain.capacity() + entries + self.slots.memory_bytes()
    }
}

/// Compares a short string by its two ends, which costs less than a call to `memcmp`.
#[inline(always)]
fn are_equal(a: &[u8], b: &[u8]) -> bool {
    fn have_same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    match a.len() {
        length if length != b.len() => false,
        4..8 => have_same_ends::<4>(a, b),
        8..=16 => have_same_ends::<8>(a, b),
        _ => a == b,
    }
}

/// A cheap hash is enough here, because a collision only sends a row to the dictionary.
#[inline(always)]
fn recent_slot(view: u128) -> usize {
    const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
    let folded = (view as u64).rotate_right(29) ^ (view >> 64) as u64;
    (folded.wrapping_mul(GOLDEN_RATIO) >> (64 - RECENT_VIEWS.ilog2())) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_that_differ_in_any_one_byte_are_not_equal() {
        for length in 0..20 {
            let string = vec![b'a'; length];
            assert!(are_equal(&string, &string) && !are_equal(&string, &vec![b'a'; length + 1]));
            for byte in 0..length {
                let mut other = string.clone();
                other[byte] = b'b';
                assert!(!are_equal(&string, &other), "byte {byte} of {length}");
            }
        }
    }
}
