//! The kernels for AVX2 and BMI2. Each kernel's contract is documented on the [`Simd`](super::Simd)
//! method of the same name.
//!
//! A mask byte picks a lane order from a table, one permute moves the kept lanes to the front, and
//! the whole vector is stored. Outputs therefore reserve one vector of slack. Where a vector load
//! would pass the end of an input, the rest is done one value at a time.

mod gather;
mod levels;
mod snappy;
mod strings;
mod text;
mod unpack;

use std::arch::x86_64::*;

use arrow::buffer::MutableBuffer;

pub use gather::gather;
pub use levels::{at_least, ranks, unpack_levels};
pub use snappy::{resume_snappy, snappy};
pub use strings::{inline_is_ascii, views, views_of_lengths};
pub use text::find_all;
pub use unpack::{MAX_UNPACK_WIDTH, keeps_few, unpack};

use super::scalar;
use crate::bits::{BitSlice, Bits, set_bits};

const VECTOR_BYTES: usize = 32;

/// For each mask, the source of each 32-bit output lane. A negative index means that the lane is zero.
type LaneOrders<const MASKS: usize> = [[i8; 8]; MASKS];

static COMPACT_4: LaneOrders<256> = lane_orders(1, true);
static COMPACT_8: LaneOrders<16> = lane_orders(2, true);
static SPREAD_4: LaneOrders<256> = lane_orders(1, false);
static SPREAD_8: LaneOrders<16> = lane_orders(2, false);
static SPREAD_16: LaneOrders<4> = lane_orders(4, false);

const fn lane_orders<const MASKS: usize>(
    lanes_per_value: usize,
    compacting: bool,
) -> LaneOrders<MASKS> {
    let mut orders = [[-1; 8]; MASKS];
    let mut mask = 0;
    while mask < MASKS {
        let (mut sparse, mut dense) = (0, 0);
        while sparse < 8 {
            if mask >> (sparse / lanes_per_value) & 1 == 1 {
                let (to, from) = if compacting { (dense, sparse) } else { (sparse, dense) };
                orders[mask][to] = from as i8;
                dense += 1;
            }
            sparse += 1;
        }
        mask += 1;
    }
    orders
}

#[inline]
#[target_feature(enable = "avx2")]
fn lanes(order: &[i8; 8]) -> __m256i {
    _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(bytemuck::cast(*order)))
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn widen(values: &[i64]) -> Vec<i128> {
    let mut out: Vec<i128> = Vec::with_capacity(values.len());
    let (fours, rest) = values.as_chunks::<4>();
    for (slots, &four) in out.spare_capacity_mut().as_chunks_mut::<4>().0.iter_mut().zip(fours) {
        // Interleaving works within each half of a vector, so the middle two values change places first.
        let low = _mm256_permute4x64_epi64::<0b11_01_10_00>(bytemuck::cast(four));
        let (high, target) = (_mm256_cmpgt_epi64(_mm256_setzero_si256(), low), slots.as_mut_ptr());
        // SAFETY: `slots` has four values, and a vector holds two.
        unsafe {
            _mm256_storeu_si256(target.cast(), _mm256_unpacklo_epi64(low, high));
            _mm256_storeu_si256(target.add(2).cast(), _mm256_unpackhi_epi64(low, high));
        }
    }
    // SAFETY: the loop stored each whole four.
    unsafe { out.set_len(values.len() - rest.len()) };
    out.extend(rest.iter().map(|&value| i128::from(value)));
    out
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn compact<const WIDTH: usize>(
    values: &[[u8; WIDTH]],
    keep: BitSlice<'_>,
    out: &mut MutableBuffer,
) {
    out.reserve(keep.count_ones() * WIDTH + VECTOR_BYTES);
    let (target, mut written) = (out.as_mut_ptr(), out.len());
    for (values, (word, _)) in values.chunks(64).zip(keep.words()) {
        if WIDTH <= 8 && values.len() == 64 && word != 0 {
            let per_vector = VECTOR_BYTES / WIDTH;
            for (index, vector) in values.chunks_exact(per_vector).enumerate() {
                let mask = (word >> (index * per_vector)) as usize % (1 << per_vector);
                let order = lanes(if WIDTH == 4 { &COMPACT_4[mask] } else { &COMPACT_8[mask] });
                // SAFETY: `vector` has 32 bytes, and the store ends within the slack.
                unsafe {
                    let kept = _mm256_permutevar8x32_epi32(
                        _mm256_loadu_si256(vector.as_ptr().cast()),
                        order,
                    );
                    _mm256_storeu_si256(target.add(written).cast(), kept);
                }
                written += mask.count_ones() as usize * WIDTH;
            }
        } else {
            for index in set_bits(word) {
                // SAFETY: room was reserved for each set bit.
                unsafe { target.add(written).cast::<[u8; WIDTH]>().write(values[index]) };
                written += WIDTH;
            }
        }
    }
    // SAFETY: every byte up to `written` was stored.
    unsafe { out.set_len(written) };
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn spread<const WIDTH: usize>(
    mut values: &[[u8; WIDTH]],
    valid: BitSlice<'_>,
) -> MutableBuffer {
    let mut out = MutableBuffer::with_capacity(valid.word_count() * 64 * WIDTH);
    let words = out.as_mut_ptr().cast::<[[u8; WIDTH]; 64]>();
    for (number, (word, _)) in valid.words().enumerate() {
        // SAFETY: there is room for 64 slots for each word, and the stores fill them. A load ends within the next 64
        // values.
        unsafe {
            let slots = words.add(number);
            if WIDTH.is_power_of_two() && values.len() >= 64 {
                let (per_vector, mut used) = (VECTOR_BYTES / WIDTH, 0);
                for index in 0..64 / per_vector {
                    let mask = (word >> (index * per_vector)) as usize % (1 << per_vector);
                    let order = lanes(match WIDTH {
                        4 => &SPREAD_4[mask],
                        8 => &SPREAD_8[mask],
                        _ => &SPREAD_16[mask],
                    });
                    let dense = _mm256_loadu_si256(values.as_ptr().add(used).cast());
                    let placed = _mm256_permutevar8x32_epi32(dense, order);
                    let spread = _mm256_andnot_si256(_mm256_srai_epi32::<31>(order), placed);
                    _mm256_storeu_si256(slots.cast::<__m256i>().add(index), spread);
                    used += mask.count_ones() as usize;
                }
            } else {
                slots.write_bytes(0, 1);
                set_bits(word).zip(values).for_each(|(index, value)| (*slots)[index] = *value);
            }
        }
        values = &values[word.count_ones() as usize..];
    }
    // SAFETY: the loop filled the slots of every word.
    unsafe { out.set_len(valid.len() * WIDTH) };
    out
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn join_streams<const WIDTH: usize>(streams: &[u8], first: usize, out: &mut [[u8; WIDTH]]) {
    let (length, done) = (streams.len() / WIDTH, out.len() / 16 * 16);
    let (groups, rest) = out.as_chunks_mut::<16>();
    for (group, values) in groups.iter_mut().enumerate() {
        let load = |byte: usize| {
            bytemuck::pod_read_unaligned(&streams[byte * length + first + group * 16..][..16])
        };
        let mut vectors: [__m128i; WIDTH] = std::array::from_fn(load);
        // Each round interleaves the two halves, which doubles the number of a value's bytes that are adjacent.
        for _ in 0..WIDTH.ilog2() {
            let before = vectors;
            for pair in 0..WIDTH / 2 {
                vectors[2 * pair] = _mm_unpacklo_epi8(before[pair], before[pair + WIDTH / 2]);
                vectors[2 * pair + 1] = _mm_unpackhi_epi8(before[pair], before[pair + WIDTH / 2]);
            }
        }
        values.as_flattened_mut().copy_from_slice(bytemuck::cast_slice(&vectors));
    }
    scalar::join_streams(streams, first + done, rest);
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn extract_bits(bits: BitSlice<'_>, keep: BitSlice<'_>, out: &mut Bits) {
    out.push_words(bits.word_count().min(keep.word_count()), |index| {
        let ((word, _), (keep, _)) = (bits.word(index), keep.word(index));
        (_pext_u64(word, keep), keep.count_ones() as usize)
    });
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn deposit_bits(bits: BitSlice<'_>, positions: BitSlice<'_>, out: &mut Bits) {
    let mut used = 0;
    out.push_words(positions.word_count(), |index| {
        let (positions, count) = positions.word(index);
        let word = _pdep_u64(bits.word_at(used, 64), positions);
        used += positions.count_ones() as usize;
        (word, count)
    });
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn count_ones(bits: BitSlice<'_>) -> usize {
    bits.count_ones()
}
