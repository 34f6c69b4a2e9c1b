//! Encodes strings and binary values, from Arrow's views.

use std::hash::{BuildHasher, Hasher};
use std::mem::replace;

use arrow::array::builder::make_view;
use arrow::array::{Array, AsArray, ByteView};
use arrow::buffer::Buffer;
use foldhash::fast::RandomState;

use super::slots::DictionaryIndex;
use super::summary::ValueSummary;
use super::{Dictionary, OpenPage};
use crate::kernels::{MAX_INLINE_STRING, prefetch};

/// A plain string starts with its length as a `u32`, and so does a view.
const LENGTH_BYTES: usize = 4;
/// A string up to this long is copied as a block of this size, with no branch on its length.
const BLOCK_BYTES: usize = 64;
/// How far ahead strings are prefetched. Those of rows that a MERGE or a sort gathered lie all over memory.
const PREFETCHED_ROWS: usize = 24;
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
        values
            .views()
            .get(taken + PREFETCHED_ROWS)
            .inspect(|&&later| prefetch_string(later, buffers));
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

/// Starts to load both ends of a long string.
#[inline(always)]
fn prefetch_string(view: u128, buffers: &[Buffer]) {
    let ByteView { length, buffer_index, offset, .. } = view.into();
    if length as usize > MAX_INLINE_STRING {
        let string =
            &buffers[buffer_index as usize].as_slice()[offset as usize..][..length as usize];
        [string.first(), string.last()].into_iter().flatten().for_each(prefetch);
    }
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
    key: EntryKey,
    /// The position of the entry's length in `plain`.
    start: u32,
    /// The number of the last page whose bounds include the entry, or [`NO_PAGE`].
    last_page: u32,
}

/// The view of a short string, which is all of it. For a long one, its length, its prefix and its hash. It is two
/// words because a `u128` would pad each entry.
type EntryKey = [u64; 2];

impl Entry {
    fn with_length<'a>(&self, plain: &'a [u8]) -> &'a [u8] {
        &plain[self.start as usize..][..LENGTH_BYTES + self.key[0] as u32 as usize]
    }
}

impl StringDictionary {
    /// Returns the index of the string with this `view`, and adds it if it is new. A short string is found by its view
    /// alone, with no branch on its length.
    #[inline(always)]
    fn intern<'a>(&mut self, view: u128, string: impl Fn() -> &'a [u8]) -> u32 {
        let is_short = view as u32 as usize <= MAX_INLINE_STRING;
        let key =
            [view as u64, if is_short { (view >> 64) as u64 } else { self.hash_of(string()) }];
        let hash = |[low, high]: EntryKey| self.hasher.hash_one((low, high)) as u32;
        let matches = |entry: &Entry| {
            entry.key == key
                && (is_short || entry.with_length(&self.plain)[LENGTH_BYTES..] == *string())
        };
        self.slots.find(hash(key), &self.entries, matches).unwrap_or_else(|vacancy| {
            let entry = Entry { key, start: self.plain.len() as u32, last_page: NO_PAGE };
            self.plain.extend_from_slice(&(view as u32).to_le_bytes());
            self.plain.extend_from_slice(string());
            self.slots.insert(vacancy, entry, &mut self.entries, |entry| hash(entry.key))
        })
    }

    #[inline(always)]
    fn hash_of(&self, string: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(string);
        // Tests use a two-bit hash, so that different strings often share one.
        hasher.finish() >> if cfg!(test) { 62 } else { 0 }
    }
}

impl Dictionary for StringDictionary {
    fn add(&mut self, values: &dyn Array, page: &mut OpenPage, max_bytes: usize) -> usize {
        let (values, start) = (values.as_binary_view(), page.indices.len());
        // Within an array, equal views are equal strings. Short strings and those from a dictionary
        // page repeat their views, so this cache answers most rows without reading a string.
        let (mut recent_views, mut recent_indices) = ([NO_VIEW; RECENT_VIEWS], [0; RECENT_VIEWS]);
        // With more entries it would often miss, and the mispredicted branch costs more than a hit saves.
        let uses_recent = self.entries.len() <= RECENT_VIEWS / 4;
        // The rows that are the page's first with their string. Only these can widen its bounds.
        let (mut first_rows, mut firsts) = (vec![0; values.len()], 0);
        let (mut taken, mut string_bytes) = (0, 0);
        page.indices.resize(start + values.len(), 0);
        for (&view, index) in values.views().iter().zip(&mut page.indices[start..]) {
            let (row, slot) = (taken, recent_slot(view));
            taken += 1;
            string_bytes += view as u32 as usize;
            if uses_recent && recent_views[slot] == view {
                *index = recent_indices[slot];
                continue;
            }
            *index = self.intern(view, || values.value(row));
            (recent_views[slot], recent_indices[slot]) = (view, *index);
            // A branch here would wait for the entry, and keep the next rows' cache misses from overlapping.
            let last_page = replace(&mut self.entries[*index as usize].last_page, page.number);
            first_rows[firsts] = row;
            firsts += usize::from(last_page != page.number);
            if self.plain.len() >= max_bytes {
                break;
            }
        }
        page.indices.truncate(start + taken);
        page.summary.string_bytes += string_bytes;
        let mut bounds = BatchBounds::new();
        for &row in &first_rows[..firsts] {
            bounds.include(values.views()[row], || values.value(row));
        }
        bounds.add_to(&mut page.summary);
        taken
    }

    fn add_page(&mut self, mut plain: &[u8]) -> Vec<u32> {
        let mut indices = Vec::new();
        while let Some((length, rest)) = plain.split_first_chunk()
            && let Some((string, rest)) =
                rest.split_at_checked(u32::from_le_bytes(*length) as usize)
        {
            indices.push(self.intern(make_view(string, 0, 0), || string));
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

/// A cheap hash is enough here, because a collision only sends a row to the dictionary.
#[inline(always)]
fn recent_slot(view: u128) -> usize {
    const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
    let folded = (view as u64).rotate_right(29) ^ (view >> 64) as u64;
    (folded.wrapping_mul(GOLDEN_RATIO) >> (64 - RECENT_VIEWS.ilog2())) as usize
}
