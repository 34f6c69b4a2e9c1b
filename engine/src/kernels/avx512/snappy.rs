//! A Snappy decompressor that decodes 32 elements at a time, and copies them with no branch between them.
//!
//! It works on a window of input, in three steps:
//! 1. [`Elements::find`] finds where the elements begin, and lists their tags.
//! 2. [`Group::plan`] turns 32 listed elements into a source and a target each.
//! 3. [`Group::copy`] moves a fixed number of bytes for each. The next element overwrites the excess.
//!
//! Two kinds of element stop a window early, and are left to [`any_element`]: a literal whose length is stored after
//! its tag, and a copy with a distance of four bytes, which few compressors write. A stop costs as much as a whole
//! group, so a stream with many goes to the AVX2 decompressor. That one also does the end of every stream.

use std::arch::x86_64::*;
use std::array::from_fn;
use std::hint::black_box;
use std::ptr::with_exposed_provenance;

use super::{VECTOR_BYTES, load};
use crate::kernels::avx2::resume_snappy;
use crate::kernels::snappy::{LONGEST_TAGGED_LITERAL, MAX_LENGTH, any_element, read_header};

/// The input bytes that are searched at a time. One vector also holds the two bytes after the last tag.
const BLOCK: usize = VECTOR_BYTES - 2;
/// How much input must follow a block's start, so that a vector can be loaded from each of its literals.
const BLOCK_REACH: usize = BLOCK + VECTOR_BYTES;
const WINDOW_BLOCKS: usize = 32;
const WINDOW: usize = WINDOW_BLOCKS * BLOCK;
/// The number of 16-bit lanes in a vector. A block has fewer elements than this, since each has at least two bytes.
const GROUP: usize = 32;
/// A stream may have one stop for each group of elements, and this many more, since its start has the fewest matches.
const SPARE_STOPS: usize = 32;
/// A load of bytes that were just written must wait for their stores. A group with this many copies from
/// `JUST_WRITTEN` bytes back or less takes them from a register instead, as pages of ascending numbers need.
const MANY_WAITS: u32 = 8;
const JUST_WRITTEN: usize = 32;

/// The shuffles that append an element to a vector of the latest output. There is a row for each copy distance within
/// that vector, and row zero takes the element from a second vector. A shuffle starts at the element's length in its row.
static APPENDS: [[u8; 2 * VECTOR_BYTES]; VECTOR_BYTES + 1] = {
    let mut rows = [[0; 2 * VECTOR_BYTES]; VECTOR_BYTES + 1];
    let mut entry = 0;
    while entry < rows.len() * 2 * VECTOR_BYTES {
        let (distance, byte) = (entry / (2 * VECTOR_BYTES), entry % (2 * VECTOR_BYTES));
        rows[distance][byte] = match byte.checked_sub(VECTOR_BYTES) {
            Some(new) if distance > 0 => VECTOR_BYTES - distance + new % distance,
            _ => byte,
        } as u8;
        entry += 1;
    }
    rows
};

type Column = [u16; WINDOW_BLOCKS * GROUP];

/// The elements that begin in a window, in order.
#[repr(C, align(64))]
struct Elements {
    /// Each tag, in both bytes of its lane.
    tags: Column,
    /// The two bytes after each tag.
    operands: Column,
    /// The offset of each tag in the window.
    positions: Column,
    count: usize,
}

/// The moves that produce the output of up to 32 elements. Any other lanes are empty literals at the window's start.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Group {
    /// The address of each element's source, less its offset in `targets`.
    sources: [usize; GROUP],
    /// Only for `Move::Append`: the offset of each element's shuffle in `APPENDS`.
    shuffles: [u16; GROUP],
    /// The offset of each element's output from `start`, and then the end of the last.
    targets: [u16; GROUP + 1],
    /// The offset of the group in the output.
    start: usize,
    how: Move,
}

/// How all the elements of a group are moved. Narrower moves are faster.
#[derive(Clone, Copy)]
enum Move {
    Bytes16,
    Bytes32,
    Bytes64,
    /// Through a vector of the latest output. This is the only way in which a copy may overlap its source.
    Append,
}

#[target_feature(enable = "avx512f,avx512bw,avx512vbmi,bmi1,bmi2,popcnt")]
pub fn snappy(input: &[u8], output: &mut [u8]) -> Option<usize> {
    let (output, mut at) = read_header(input, output)?;
    while at.input < input.len() && at.output < VECTOR_BYTES {
        at = any_element(input, output, at)?;
    }
    let column = [0; _];
    let mut elements = Elements { tags: column, operands: column, positions: column, count: 0 };
    let empty =
        Group { sources: [0; _], shuffles: [0; _], targets: [0; _], start: 0, how: Move::Append };
    let mut groups = [empty; 2];
    let (mut stops, mut found) = (0, 0);
    while at.input + BLOCK_REACH <= input.len() && stops <= found / GROUP + SPARE_STOPS {
        let unread = &input[at.input..];
        let (size, has_stopped) = elements.find(unread);
        (stops, found) = (stops + usize::from(has_stopped), found + elements.count);
        // SAFETY: the elements were just found in `unread`, and the first loop wrote a vector of output.
        let done = unsafe { elements.decompress(unread, output, &mut at.output, &mut groups) };
        if done < elements.count {
            at.input += usize::from(elements.positions[done]);
            break;
        }
        at.input += size;
        if has_stopped {
            at = any_element(input, output, at)?;
        }
    }
    resume_snappy(input, output, at)
}

impl Elements {
    /// Lists the elements of the window with which `input` starts. Returns their size in the input, and whether
    /// they stop early, at an element that only [`any_element`] reads.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,bmi1,bmi2,popcnt")]
    fn find(&mut self, input: &[u8]) -> (usize, bool) {
        const { assert!(1 + LONGEST_TAGGED_LITERAL < BLOCK) };
        let look_up = |table, indexes| _mm512_permutexvar_epi8(indexes, table);
        let offsets = load(&from_fn::<u8, VECTOR_BYTES, _>(|byte| byte as u8), 0);
        // By the tag's kind. Both elements that stop a window get a size of at least `BLOCK`, and no others do.
        let sizes = _mm512_set1_epi32(i32::from_le_bytes([2, 2, 3, BLOCK as u8]));
        // For each bit of a lane's number, the bytes of the lanes that have it. With a constant mask, the
        // compiler would split a masked shuffle into two instructions.
        let lanes_with_bit: [u64; 5] = black_box([
            0xCCCC_CCCC_CCCC_CCCC,
            0xF0F0_F0F0_F0F0_F0F0,
            0xFF00_FF00_FF00_FF00,
            0xFFFF_0000_FFFF_0000,
            0xFFFF_FFFF_0000_0000,
        ]);
        // Every byte of `entry` is the offset of the block's first element.
        let (mut entry, mut count, mut end) = (bytes(0), 0, 0);
        for block in (0..WINDOW.min(input.len().saturating_sub(BLOCK_REACH - 1))).step_by(BLOCK) {
            // Take each byte for a tag, and find the offset of the element after it.
            let all = load(input, block);
            let (size, literals) = (look_up(sizes, all), _mm512_testn_epi8_mask(all, bytes(3)));
            let code = _mm512_and_si512(_mm512_srli_epi16::<2>(all), bytes(63));
            let next = _mm512_add_epi8(_mm512_mask_add_epi8(size, literals, size, code), offsets);
            // A jump stays at the block's last element. Each round doubles the number of elements that it
            // passes, so that lane N arrives at the Nth element after the first.
            let inside = _mm512_cmplt_epu8_mask(next, bytes(BLOCK));
            let (mut jump, mut found) = (_mm512_mask_mov_epi8(offsets, inside, next), entry);
            for lanes in lanes_with_bit {
                found = _mm512_mask_permutexvar_epi8(found, lanes, found, jump);
                jump = look_up(jump, jump);
            }
            let last = look_up(jump, entry);
            let after = look_up(next, last);
            entry = _mm512_sub_epi8(after, bytes(BLOCK));

            store(&mut self.tags[count..], look_up(all, found));
            let operands = _mm512_add_epi8(found, words(u16::from_le_bytes([1, 2]).into()));
            store(&mut self.operands[count..], look_up(all, operands));
            let positions = _mm512_add_epi16(_mm512_srli_epi16::<8>(found), words(block));
            store(&mut self.positions[count..], positions);
            count += _mm512_cmpneq_epi16_mask(found, last).count_ones() as usize;
            let offset = |vector| block + usize::from(_mm512_cvtsi512_si32(vector) as u8);
            if offset(after) - offset(last) >= BLOCK {
                self.count = count;
                return (offset(last), true);
            }
            (count, end) = (count + 1, offset(after));
        }
        self.count = count;
        (end, false)
    }

    /// Decompresses the elements from offset `written` of the output, and advances that. Returns how many it
    /// decompressed, which is not all if a group cannot be planned.
    ///
    /// # Safety
    /// The elements must have been found in `input`, and `written` must be at least `VECTOR_BYTES`.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,bmi1,bmi2,popcnt")]
    unsafe fn decompress(
        &self,
        input: &[u8],
        output: &mut [u8],
        written: &mut usize,
        groups: &mut [Group; 2],
    ) -> usize {
        let output = std::ptr::from_mut(output);
        let [current, next] = groups;
        let (mut current, mut next, mut done) = (current, next, 0);
        // A group is planned before the previous one is copied, so that the processor can overlap the two.
        loop {
            let planned = if done < self.count {
                next.plan(self, done, input, output, *written)
            } else {
                None
            };
            if done > 0 {
                // SAFETY: the last turn planned this group for this output, after the caller's first vector.
                unsafe { current.copy(output.cast()) };
            }
            let Some(length) = planned else { return done.min(self.count) };
            (current, next, done) = (next, current, done + GROUP);
            *written += length;
        }
    }
}

impl Group {
    /// Plans the elements from `first` on, whose output begins at offset `start`, and returns that output's length.
    /// Returns `None` if a copy's distance is invalid, or if fewer than `MAX_LENGTH` bytes of `output` would remain.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi,bmi1,bmi2,popcnt")]
    fn plan(
        &mut self,
        elements: &Elements,
        first: usize,
        input: &[u8],
        output: *mut [u8],
        start: usize,
    ) -> Option<usize> {
        let used = _bzhi_u32(u32::MAX, (elements.count - first).min(GROUP) as u32);
        let lanes = |column: &Column| {
            _mm512_maskz_mov_epi16(used, load(bytemuck::cast_slice(&column[first..][..GROUP]), 0))
        };
        let (tags, operands) = (lanes(&elements.tags), lanes(&elements.operands));
        let copies = _mm512_test_epi16_mask(tags, words(3));
        // A near copy has one byte of distance. Its tag holds three more bits of that, and three of its length.
        let (near, code) = (_mm512_test_epi16_mask(tags, words(1)), _mm512_srli_epi16::<10>(tags));
        let lengths = _mm512_maskz_add_epi16(used, code, words(1));
        let lengths =
            _mm512_mask_add_epi16(lengths, near, _mm512_and_si512(code, words(7)), words(4));
        let near_distances = _mm512_or_si512(
            _mm512_and_si512(_mm512_srli_epi16::<5>(tags), words(0x0700)),
            _mm512_and_si512(operands, words(0x00FF)),
        );
        let distances = _mm512_mask_mov_epi16(operands, near, near_distances);

        let (targets, length) = sums_before(lengths);
        // A distance of zero wraps to the greatest number.
        let available = _mm512_adds_epu16(targets, words(start.min(u16::MAX.into())));
        let invalid =
            _mm512_mask_cmpge_epu16_mask(copies, _mm512_sub_epi16(distances, words(1)), available);
        if invalid != 0 || start + length + MAX_LENGTH > output.len() {
            return None;
        }
        store(&mut self.targets, targets);
        (self.targets[GROUP], self.start) = (length as u16, start);

        let within = |distance| _mm512_mask_cmple_epu16_mask(copies, distances, words(distance));
        let are_at_most = |length| _mm512_cmpgt_epu16_mask(lengths, words(length)) == 0;
        let overlaps = _mm512_mask_cmplt_epu16_mask(copies, distances, lengths) != 0;
        let mut from_output = copies;
        self.how = if overlaps || within(JUST_WRITTEN).count_ones() >= MANY_WAITS {
            let rows = _mm512_mullo_epi16(distances, words(APPENDS[0].len()));
            store(
                &mut self.shuffles,
                _mm512_mask_add_epi16(lengths, within(VECTOR_BYTES), lengths, rows),
            );
            // These copies do not use what they load, so they load from the input, which no store delays.
            from_output &= !within(VECTOR_BYTES);
            Move::Append
        } else if are_at_most(16) {
            Move::Bytes16
        } else if are_at_most(32) {
            Move::Bytes32
        } else {
            Move::Bytes64
        };

        // A copy's source is counted back from the group's start. A literal's, which is one byte after its tag, is
        // counted back from the furthest that a window can end, so that both counts are unsigned 16-bit numbers.
        let literals = _mm512_sub_epi16(
            _mm512_add_epi16(targets, words(WINDOW - 1)),
            lanes(&elements.positions),
        );
        let mut back = [_mm_setzero_si128(); 4];
        store(&mut back, _mm512_mask_mov_epi16(literals, from_output, distances));
        let window_end = _mm512_set1_epi64((input.as_ptr().expose_provenance() + WINDOW) as i64);
        let group_start = _mm512_set1_epi64((output.expose_provenance() + start) as i64);
        for (quarter, sources) in self.sources.chunks_exact_mut(8).enumerate() {
            let bases = _mm512_mask_blend_epi64(
                (from_output >> (8 * quarter)) as u8,
                window_end,
                group_start,
            );
            store(sources, _mm512_sub_epi64(bases, _mm512_cvtepu16_epi64(back[quarter])));
        }
        Some(length)
    }

    /// # Safety
    /// The group must have been planned for `output`, at least `VECTOR_BYTES` from its start.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
    unsafe fn copy(&self, output: *mut u8) {
        // SAFETY: `MAX_LENGTH` bytes of output follow every target, an empty lane's too. A source is earlier
        // output, or else follows a tag in a block, which has `BLOCK_REACH` bytes. A shuffle's distance and length
        // are each at most a vector's.
        unsafe {
            let base = output.add(self.start);
            match self.how {
                Move::Bytes16 => self.copy_as::<__m128i>(base),
                Move::Bytes32 => self.copy_as::<__m256i>(base),
                Move::Bytes64 => self.copy_as::<__m512i>(base),
                Move::Append => {
                    let ending_at = |target: u16| base.sub(VECTOR_BYTES).add(target.into()).cast();
                    let mut latest = _mm512_loadu_si512(ending_at(0));
                    for element in 0..GROUP {
                        let shuffle =
                            APPENDS.as_flattened().as_ptr().add(self.shuffles[element].into());
                        let new = _mm512_loadu_si512(self.source(element));
                        latest = _mm512_permutex2var_epi8(
                            latest,
                            _mm512_loadu_si512(shuffle.cast()),
                            new,
                        );
                        _mm512_storeu_si512(ending_at(self.targets[element + 1]), latest);
                    }
                }
            }
        }
    }

    /// # Safety
    /// As for [`Self::copy`]. `base` is the group's start, and `Vector` has at most `MAX_LENGTH` bytes.
    #[inline(always)]
    unsafe fn copy_as<Vector>(&self, base: *mut u8) {
        for element in 0..GROUP {
            // SAFETY: the caller guarantees that both vectors are in bounds.
            unsafe {
                let target = base.add(self.targets[element].into()).cast::<Vector>();
                target.write_unaligned(self.source::<Vector>(element).read_unaligned());
            }
        }
    }

    #[inline(always)]
    fn source<Vector>(&self, element: usize) -> *const Vector {
        with_exposed_provenance(self.sources[element].wrapping_add(self.targets[element].into()))
    }
}

/// Returns, for each 16-bit lane, the sum of the lanes before it, and the sum of all.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn sums_before(lanes: __m512i) -> (__m512i, usize) {
    // Sum within each four lanes first, and then add the totals of the fours before.
    let within = _mm512_add_epi16(lanes, _mm512_slli_epi64::<16>(lanes));
    let within = _mm512_add_epi16(within, _mm512_slli_epi64::<32>(within));
    let own = _mm512_shufflehi_epi16::<0xFF>(_mm512_shufflelo_epi16::<0xFF>(within));
    let totals = _mm512_add_epi16(own, _mm512_alignr_epi64::<7>(own, words(0)));
    let totals = _mm512_add_epi16(totals, _mm512_alignr_epi64::<6>(totals, words(0)));
    let totals = _mm512_add_epi16(totals, _mm512_alignr_epi64::<4>(totals, words(0)));
    let before = _mm512_add_epi16(_mm512_sub_epi16(within, lanes), _mm512_sub_epi16(totals, own));
    (before, _mm_extract_epi16::<7>(_mm512_extracti32x4_epi32::<3>(totals)) as usize)
}

#[inline]
#[target_feature(enable = "avx512f")]
fn bytes(value: usize) -> __m512i {
    _mm512_set1_epi8(value as i8)
}

#[inline]
#[target_feature(enable = "avx512f")]
fn words(value: usize) -> __m512i {
    _mm512_set1_epi16(value as i16)
}

/// Overwrites the start of `lanes`, which must have room for the vector.
#[inline]
#[target_feature(enable = "avx512f")]
fn store<T: bytemuck::Pod>(lanes: &mut [T], vector: __m512i) {
    assert!(size_of_val(lanes) >= VECTOR_BYTES);
    // SAFETY: the vector lies within `lanes`, in which any bytes are valid.
    unsafe { _mm512_storeu_si512(lanes.as_mut_ptr().cast(), vector) };
}
