//! The inner loops of the scan: decode values and drop the unwanted ones, in one pass.
//!
//! Each kernel has a portable definition in `scalar` and a twin in `avx2`, which is used when the
//! processor has AVX2 and BMI2. A few have another in `avx512`.
//! `keep` has one bit for each value; `None` keeps them all.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod runs;
mod scalar;
#[cfg(target_arch = "x86_64")]
mod snappy;
#[cfg(test)]
mod tests;

use arrow::buffer::MutableBuffer;
use bytemuck::Pod;

pub use runs::Runs;

use crate::Result;
use crate::bits::{BitSlice, Bits};

/// The longest string, in bytes, that Arrow stores inside its view.
pub(crate) const MAX_INLINE_STRING: usize = 12;

/// The instruction set that the kernels use. Its methods dispatch to the matching implementation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Simd {
    /// Each is true only if run-time detection found the features, which makes that module's kernels safe to call.
    avx2: bool,
    avx512: bool,
}

/// Calls the kernel of this name for the instruction set in use. A leading `avx512,` says that it has such a version.
macro_rules! dispatch {
    (avx512, $simd:ident.$kernel:ident $(::<$parameter:tt>)? ($($argument:expr),*)) => {{
        #[cfg(target_arch = "x86_64")]
        if $simd.avx512 {
            // SAFETY: `Simd::best` found every feature that these kernels enable.
            return unsafe { avx512::$kernel $(::<$parameter>)? ($($argument),*) };
        }
        dispatch!($simd.$kernel $(::<$parameter>)? ($($argument),*))
    }};
    ($simd:ident.$kernel:ident $(::<$parameter:tt>)? ($($argument:expr),*)) => {{
        #[cfg(target_arch = "x86_64")]
        if $simd.avx2 {
            // SAFETY: `Simd::best` found every feature that these kernels enable.
            return unsafe { avx2::$kernel $(::<$parameter>)? ($($argument),*) };
        }
        scalar::$kernel $(::<$parameter>)? ($($argument),*)
    }};
}

impl Simd {
    /// Selects the portable kernels, which run on any processor.
    pub const SCALAR: Self = Self { avx2: false, avx512: false };

    /// Returns the fastest instruction set that this processor supports.
    pub fn best() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            let avx2 = is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("popcnt");
            let avx512 = avx2
                && is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512bw")
                && is_x86_feature_detected!("avx512vbmi");
            Self { avx2, avx512 }
        }
        #[cfg(not(target_arch = "x86_64"))]
        Self::SCALAR
    }

    /// Returns, for each of the names `scalar`, `avx2` and `avx512`, the best that this processor has up to that set.
    pub fn levels() -> [(&'static str, Self); 3] {
        let best = Self::best();
        [("scalar", Self::SCALAR), ("avx2", Self { avx512: false, ..best }), ("avx512", best)]
    }

    /// Returns [`Self::best`], unless `WEIR_SIMD` names a lower one of the [`Self::levels`].
    pub fn from_environment() -> Self {
        let wanted = std::env::var_os("WEIR_SIMD").unwrap_or_default();
        let named = Self::levels().into_iter().find(|(name, _)| wanted.eq_ignore_ascii_case(name));
        named.map_or_else(Self::best, |(_, simd)| simd)
    }

    /// The name in the metrics. Most kernels are those for AVX2, also where AVX-512 is in use.
    pub fn name(self) -> &'static str {
        if self.avx2 { "avx2" } else { "scalar" }
    }

    /// Unpacks the next `count` dictionary indices and appends the kept ones.
    pub fn unpack(
        self,
        runs: &mut Runs,
        count: usize,
        keep: Option<BitSlice<'_>>,
        out: &mut Vec<u32>,
    ) -> Result<()> {
        dispatch!(avx512, self.unpack(runs, count, keep, out))
    }

    /// Looks up each index, or returns `None` if one is outside the dictionary.
    pub fn gather<T: Pod>(self, dictionary: &[T], indices: &[u32]) -> Option<Vec<T>> {
        dispatch!(avx512, self.gather::<T>(dictionary, indices))
    }

    /// Sign-extends each value to the width of a decimal.
    pub fn widen(self, values: &[i64]) -> Vec<i128> {
        dispatch!(self.widen(values))
    }

    /// Appends the values whose bit is set in `keep`. Each is `width` bytes. Panics unless `keep`
    /// has one bit for each value.
    pub fn compact(self, width: usize, values: &[u8], keep: BitSlice<'_>, out: &mut MutableBuffer) {
        assert_eq!(values.len(), keep.len() * width);
        match width {
            4 => dispatch!(avx512, self.compact::<4>(values.as_chunks().0, keep, out)),
            8 => dispatch!(avx512, self.compact::<8>(values.as_chunks().0, keep, out)),
            12 => dispatch!(self.compact::<12>(values.as_chunks().0, keep, out)),
            16 => dispatch!(avx512, self.compact::<16>(values.as_chunks().0, keep, out)),
            _ => scalar::compact_bytes(width, values, keep, out),
        }
    }

    /// Returns a slot of `width` bytes for each bit of `valid`: the next of `values` for a set bit,
    /// and zeros for a clear one. This is the inverse of [`Self::compact`].
    pub fn spread(self, width: usize, values: &[u8], valid: BitSlice<'_>) -> MutableBuffer {
        match width {
            4 => dispatch!(avx512, self.spread::<4>(values.as_chunks().0, valid)),
            8 => dispatch!(avx512, self.spread::<8>(values.as_chunks().0, valid)),
            12 => dispatch!(self.spread::<12>(values.as_chunks().0, valid)),
            16 => dispatch!(avx512, self.spread::<16>(values.as_chunks().0, valid)),
            _ => scalar::spread_bytes(width, values, valid),
        }
    }

    /// Reads the next `count` PLAIN strings, and appends Arrow views of the kept ones. Fails if a
    /// string runs past the page.
    pub fn views(
        self,
        strings: &mut PlainStrings<'_>,
        count: usize,
        keep: Option<BitSlice<'_>>,
        out: &mut Vec<u128>,
    ) -> Result<()> {
        dispatch!(self.views(strings, count, keep, out))
    }

    /// Like [`Self::views`], for strings that are stored back to back without length prefixes, and
    /// have these `lengths`.
    pub fn views_of_lengths(
        self,
        strings: &mut PlainStrings<'_>,
        lengths: &[u32],
        keep: Option<BitSlice<'_>>,
        out: &mut Vec<u128>,
    ) -> Result<()> {
        dispatch!(self.views_of_lengths(strings, lengths, keep, out))
    }

    /// Decodes BYTE_STREAM_SPLIT: `streams` holds the first byte of every value, then the second, and so on.
    /// It fills `out` with the values from `first` on, which must exist.
    pub fn join_streams(self, width: usize, streams: &[u8], first: usize, out: &mut [u8]) {
        match width {
            4 => dispatch!(self.join_streams::<4>(streams, first, out.as_chunks_mut().0)),
            8 => dispatch!(self.join_streams::<8>(streams, first, out.as_chunks_mut().0)),
            _ => scalar::join_byte_streams(width, streams, first, out),
        }
    }

    /// Unpacks the next `count` levels, of at most eight bits, into the start of `out`. It may grow `out`.
    pub fn unpack_levels(self, runs: &mut Runs, count: usize, out: &mut Vec<u8>) -> Result<()> {
        dispatch!(self.unpack_levels(runs, count, out))
    }

    /// Returns a bit for each level, which is set if the level is at least `least`.
    pub fn at_least(self, levels: &[u8], least: u8) -> Bits {
        dispatch!(self.at_least(levels, least))
    }

    /// For each set bit of `positions`, appends `first` plus the number of `counted` bits before it. The sums wrap.
    pub fn ranks(
        self,
        counted: BitSlice<'_>,
        positions: BitSlice<'_>,
        first: u32,
        out: &mut Vec<u32>,
    ) {
        dispatch!(self.ranks(counted, positions, first, out))
    }

    /// Returns the indexes of the `bytes` that are one of `marks`, such as CSV's delimiters. Where those are frequent,
    /// it is faster than `memchr`, which starts a new search for each. `bytes` must be shorter than 4 GiB.
    pub fn find_all(self, bytes: &[u8], marks: [u8; 5]) -> Vec<u32> {
        dispatch!(self.find_all(bytes, marks))
    }

    /// Whether all strings that are inlined in their views are ASCII. Longer strings are not checked.
    pub fn inline_is_ascii(self, views: &[u128]) -> bool {
        dispatch!(avx512, self.inline_is_ascii(views))
    }

    /// Appends the bits of `bits` at the positions where `keep` is set, like the PEXT instruction.
    pub fn extract_bits(self, bits: BitSlice<'_>, keep: BitSlice<'_>, out: &mut Bits) {
        dispatch!(self.extract_bits(bits, keep, out))
    }

    /// Appends `positions` with each set bit replaced by the next bit of `bits`, like the PDEP instruction.
    pub fn deposit_bits(self, bits: BitSlice<'_>, positions: BitSlice<'_>, out: &mut Bits) {
        dispatch!(self.deposit_bits(bits, positions, out))
    }

    pub fn count_ones(self, bits: BitSlice<'_>) -> usize {
        dispatch!(self.count_ones(bits))
    }

    /// Decompresses a raw Snappy stream, and returns the decompressed length. Returns `None` if the
    /// stream is corrupt, or does not fit in `output`.
    pub fn snappy(self, input: &[u8], output: &mut [u8]) -> Option<usize> {
        dispatch!(avx512, self.snappy(input, output))
    }
}

/// A cursor in a page of strings. In the PLAIN encoding, each string is a `u32` length followed by that many bytes.
#[derive(Debug, Clone, Copy)]
pub struct PlainStrings<'a> {
    /// The page's bytes. They must be fewer than 4 GiB, as in any Parquet page, because views have 32-bit offsets.
    pub page: &'a [u8],
    pub position: usize,
    /// The array that gets the views has the page from this position on, as its buffer at `buffer_index`.
    pub buffer_start: usize,
    pub buffer_index: u32,
}

impl<'a> PlainStrings<'a> {
    /// Returns a cursor at `position`, where the buffer starts too.
    pub fn new(page: &'a [u8], position: usize, buffer_index: u32) -> Self {
        Self { page, position, buffer_start: position, buffer_index }
    }
}

/// Returns `count` bits of `keep` from `position`, or all ones if `keep` is `None`. `count` is at most 64.
#[inline(always)]
fn keep_word(keep: Option<BitSlice<'_>>, position: usize, count: usize) -> u64 {
    match keep {
        Some(keep) => keep.word_at(position, count),
        None => crate::bits::low_bits(count),
    }
}

/// Asks the processor to start loading `value` into its cache. It changes no result, so where there is no such
/// instruction it does nothing.
#[inline]
pub(crate) fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither reads nor faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
