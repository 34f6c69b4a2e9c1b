//! A Snappy decompressor that avoids branching on the kind of each element.
//!
//! In Parquet's pages, most elements produce only a few bytes. An element's size is known only from its tag byte, so
//! a simple decoder spends its time waiting for that byte and mispredicting it. Here, vector code first decodes a
//! window of input into tables, as if an element began at every byte. The real elements are then followed through
//! those tables, two at a time.

use std::arch::x86_64::*;
use std::hint::select_unpredictable;
use std::ops::Range;

use crate::kernels::snappy::{
    LONGEST_TAGGED_LITERAL, MAX_LENGTH, StreamOffsets, any_element, read_header,
};

/// The input bytes to decode at a time. The tables for this many fit in the L1 cache, beside the recent output.
const WINDOW: usize = 1024;
const VECTOR: usize = 32;
/// The second element of a pair may begin in the vector after the window.
const ENTRIES: usize = WINDOW + VECTOR;
/// The most bytes that a short element produces. Such an element is copied with one load and one store.
const SHORT: usize = 16;
/// How far past a window the input may be read, either to build the tables or to copy a literal that begins in it.
const INPUT_SLACK: usize = VECTOR + MAX_LENGTH;

/// For each copy distance below 16, two shuffles. The first repeats the pattern across a vector,
/// and the second turns one such vector into the next.
static REPEATS: [[[u8; SHORT]; 2]; SHORT] = {
    let mut repeats = [[[0; SHORT]; 2]; SHORT];
    let mut entry = SHORT;
    while entry < SHORT * SHORT {
        let (period, byte) = (entry / SHORT, entry % SHORT);
        repeats[period][0][byte] = (byte % period) as u8;
        repeats[period][1][byte] = ((byte + SHORT) % period) as u8;
        entry += 1;
    }
    repeats
};

/// Tables that describe the element that would begin at each byte of a window.
#[repr(C, align(32))]
struct Elements {
    /// The element's size in the input if it is short and does not overlap its source, or else zero.
    size: [u8; ENTRIES],
    /// The input size of this element and the next together, or zero unless both have a nonzero `size`.
    pair_size: [u8; ENTRIES],
    length: [u8; ENTRIES],
    /// How far back a copy's source is. Zero for a literal.
    distance: [u16; ENTRIES],
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn snappy(input: &[u8], output: &mut [u8]) -> Option<usize> {
    let (output, at) = read_header(input, output)?;
    resume_snappy(input, output, at)
}

/// Decompresses the elements from `at` on, and returns the output's length. Returns `None` unless they fill it.
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn resume_snappy(input: &[u8], output: &mut [u8], mut at: StreamOffsets) -> Option<usize> {
    let (size, distance) = ([0; ENTRIES], [0; ENTRIES]);
    let mut elements = Elements { size, pair_size: size, length: size, distance };
    while at.input + VECTOR + INPUT_SLACK <= input.len() && at.output + MAX_LENGTH <= output.len() {
        let window = ((input.len() - at.input - INPUT_SLACK) / VECTOR * VECTOR).min(WINDOW);
        elements.decode(&input[at.input..][..window + INPUT_SLACK], window);
        // SAFETY: the tables were just made from these bytes.
        at = unsafe { elements.follow(input, output, at, window) }?;
    }
    while at.input < input.len() {
        at = any_element(input, output, at)?;
    }
    (at.output == output.len()).then_some(at.output)
}

impl Elements {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn decode(&mut self, input: &[u8], window: usize) {
        let all = |byte: usize| _mm256_set1_epi8(byte as i8);
        let load = |bytes: &[u8], at: usize| bytemuck::pod_read_unaligned(&bytes[at..][..VECTOR]);
        let store = |bytes: &mut [u8], at: usize, vector: __m256i| {
            bytes[at..][..VECTOR].copy_from_slice(bytemuck::bytes_of(&vector));
        };
        for at in (0..window + VECTOR).step_by(VECTOR) {
            let [tag, first, second] = [0, 1, 2].map(|byte| load(input, at + byte));
            let kind = _mm256_and_si256(tag, all(3));
            let [literal, near, huge] = [0, 1, 3].map(|code| _mm256_cmpeq_epi8(kind, all(code)));
            let rest = _mm256_and_si256(_mm256_srli_epi16::<2>(tag), all(63));
            let near_length = _mm256_add_epi8(_mm256_and_si256(rest, all(7)), all(4));
            let length = _mm256_blendv_epi8(_mm256_add_epi8(rest, all(1)), near_length, near);
            let near_high = _mm256_and_si256(_mm256_srli_epi16::<5>(tag), all(7));
            let high = _mm256_andnot_si256(literal, _mm256_blendv_epi8(second, near_high, near));
            let low = _mm256_andnot_si256(literal, first);

            let apart = _mm256_cmpeq_epi8(_mm256_max_epu8(low, length), low);
            let overlaps = _mm256_andnot_si256(
                _mm256_or_si256(literal, apart),
                _mm256_cmpeq_epi8(high, all(0)),
            );
            let long = _mm256_cmpgt_epi8(length, all(SHORT));
            let other = _mm256_or_si256(_mm256_or_si256(overlaps, long), huge);
            let size =
                _mm256_add_epi8(_mm256_add_epi8(kind, all(1)), _mm256_and_si256(literal, length));
            store(&mut self.size, at, _mm256_andnot_si256(other, size));
            store(&mut self.length, at, length);
            let (even, odd) = (_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high));
            let distances = bytemuck::cast_slice_mut(&mut self.distance);
            store(distances, 2 * at, _mm256_permute2x128_si256::<0x20>(even, odd));
            store(distances, 2 * at + VECTOR, _mm256_permute2x128_si256::<0x31>(even, odd));
        }
        // A shuffle indexes only 16 bytes, so look for the next element both in these 16 and in the following 16.
        let positions =
            bytemuck::cast(std::array::from_fn::<u8, VECTOR, _>(|byte| byte as u8 % 16));
        for at in (0..window).step_by(VECTOR) {
            let size = load(&self.size, at);
            let next = _mm256_add_epi8(size, positions);
            let here = _mm256_shuffle_epi8(size, _mm256_add_epi8(next, all(128 - 16)));
            let later =
                _mm256_or_si256(_mm256_sub_epi8(next, all(16)), _mm256_cmpgt_epi8(next, all(31)));
            let second =
                _mm256_or_si256(here, _mm256_shuffle_epi8(load(&self.size, at + 16), later));
            let alone = _mm256_cmpeq_epi8(second, all(0));
            store(
                &mut self.pair_size,
                at,
                _mm256_andnot_si256(alone, _mm256_add_epi8(size, second)),
            );
        }
    }

    /// Decompresses the elements that begin in the window, while the output has at least `MAX_LENGTH` bytes of room.
    ///
    /// # Safety
    /// The tables must have been decoded from the `window` input bytes at `start`, and
    /// `INPUT_SLACK` more input bytes must follow those.
    #[inline]
    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    unsafe fn follow(
        &self,
        input: &[u8],
        output: &mut [u8],
        start: StreamOffsets,
        window: usize,
    ) -> Option<StreamOffsets> {
        let (mut at, mut written) = (0, start.output);
        let (window, last) = (window.min(WINDOW), output.len().checked_sub(MAX_LENGTH)?);
        // SAFETY: `at` is in the window. An element reads at most `MAX_LENGTH` bytes after its tag and writes at most
        // as many, and a copy's source is checked to lie in the output.
        unsafe {
            let source = input.as_ptr().add(start.input);
            loop {
                let target = output.as_mut_ptr();
                (at, written) = self.follow_short(source, at..window, target, written..last)?;
                if at >= window || written > last {
                    break;
                }
                let (length, distance) = (self.length[at].into(), self.distance[at].into());
                match usize::from(*source.add(at) & 3) {
                    0 if length <= LONGEST_TAGGED_LITERAL => {
                        target
                            .add(written)
                            .copy_from_nonoverlapping(source.add(at + 1), MAX_LENGTH);
                        (at, written) = (at + 1 + length, written + length);
                    }
                    kind @ (1 | 2) if (1..=written).contains(&distance) => {
                        long_copy(target.add(written), distance, length);
                        (at, written) = (at + 1 + kind, written + length);
                    }
                    _ => {
                        let here = StreamOffsets { input: start.input + at, output: written };
                        let next = any_element(input, output, here)?;
                        (at, written) = (next.input - start.input, next.output);
                    }
                }
            }
        }
        Some(StreamOffsets { input: start.input + at, output: written })
    }

    /// Decompresses short elements, reading from `tags.start` and writing from `room.start`. It stops where no pair
    /// follows, at `tags.end` or past `room.end`, and returns the two offsets there. This loop is most of the work. It
    /// is kept apart, and advances a pointer, so that it needs few instructions and spills no register.
    ///
    /// # Safety
    /// As for [`Self::follow`]. `tags` is a part of the window at `source`, `room` starts within `output`, and
    /// `MAX_LENGTH` bytes of `output` follow its end.
    #[inline(always)]
    unsafe fn follow_short(
        &self,
        source: *const u8,
        tags: Range<usize>,
        output: *mut u8,
        room: Range<usize>,
    ) -> Option<(usize, usize)> {
        // SAFETY: a pair's second element is within a vector of the window, and a pair writes two `SHORT`s at most. A
        // copy's source is checked to lie in the output. A process's addresses are below 2^63, so that check is
        // signed, and also refuses a source that wraps below zero.
        unsafe {
            let short = |at: usize, target: *mut u8| {
                let distance = usize::from(*self.distance.get_unchecked(at));
                let earlier = target.wrapping_sub(distance).cast_const();
                if earlier.addr().cast_signed() < output.addr().cast_signed() {
                    return None;
                }
                let from = select_unpredictable(distance == 0, source.add(at + 1), earlier);
                _mm_storeu_si128(target.cast(), _mm_loadu_si128(from.cast()));
                Some(target.add((*self.length.get_unchecked(at)).into()))
            };
            let (mut at, mut target) = (tags.start, output.add(room.start));
            while at < tags.end && target <= output.add(room.end) {
                let (size, pair_size) = (usize::from(self.size[at]), self.pair_size[at]);
                if pair_size == 0 {
                    if size != 0 {
                        (at, target) = (at + size, short(at, target)?);
                    }
                    break;
                }
                target = short(at + size, short(at, target)?)?;
                at += usize::from(pair_size);
            }
            Some((at, target.offset_from_unsigned(output)))
        }
    }
}

/// # Safety
/// `distance` must not be zero. The output must extend `distance` bytes before `target`, and `MAX_LENGTH` bytes from it.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn long_copy(target: *mut u8, distance: usize, length: usize) {
    // SAFETY: every load and store lies between those two ends.
    unsafe {
        let load = |step: usize| _mm_loadu_si128(target.sub(distance).add(step * SHORT).cast());
        let store = |step: usize, bytes| _mm_storeu_si128(target.add(step * SHORT).cast(), bytes);
        let Some(&[first, next]) = REPEATS.get(distance) else {
            (0..2).for_each(|step| store(step, load(step)));
            if length > 2 * SHORT {
                (2..MAX_LENGTH / SHORT).for_each(|step| store(step, load(step)));
            }
            return;
        };
        let mut bytes = _mm_shuffle_epi8(load(0), bytemuck::cast(first));
        for step in 0..MAX_LENGTH / SHORT {
            store(step, bytes);
            bytes = _mm_shuffle_epi8(bytes, bytemuck::cast(next));
        }
    }
}
