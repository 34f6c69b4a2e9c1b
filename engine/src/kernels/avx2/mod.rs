//! The kernels for AVX2 and BMI2. Each kernel's contract is documented on the [`Simd`](super::Simd)
//! method of the same name.
//!
//! A mask byte picks a lane order from a table, one permute moves the kept lanes to the front, and
//! the whole vector is stored. Outputs therefore reserve one vector of slack. Where a vector load
//! would pass the end of an input, the rest is done one value at a time.

mod levels;
mod snappy;
mod strings;
mod text;

use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use arrow::buffer::MutableBuffer;
use bytemuck::Pod;

pub use levels::{at_least, ranks, unpack_levels};
pub use snappy::{resume_snappy, snappy};
pub use strings::{inline_is_ascii, views, views_of_lengths};
pub use text::find_all;

use super::runs::{Run, Runs};
use super::scalar;
use crate::Result;
use crate::bits::{BitSlice, Bits, set_bits};

const VECTOR_BYTES: usize = 32;
/// The widest value that the vector code unpacks, in bits. A wider one can span five bytes, and a lane holds four.
pub const MAX_UNPACK_WIDTH: usize = 25;
/// When fewer than one packed value in this many is kept, fetching only those is faster than unpacking all.
const SPARSE_RATIO: usize = 24;

/// For each mask, the source of each 32-bit output lane. A negative index means that the lane is zero.
type LaneOrders<const MASKS: usize> = [[i8; 8]; MASKS];

static COMPACT_4: LaneOrders<256> = lane_orders(1, true);
static COMPACT_8: LaneOrders<16> = lane_orders(2, true);
static SPREAD_4: LaneOrders<256> = lane_orders(1, false);
static SPREAD_8: LaneOrders<16> = lane_orders(2, false);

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
pub fn unpack(
    runs: &mut Runs,
    count: usize,
    keep: Option<BitSlice<'_>>,
    out: &mut Vec<u32>,
) -> Result<()> {
    if runs.width > MAX_UNPACK_WIDTH {
        return scalar::unpack(runs, count, keep, out);
    }
    out.reserve(count + 8);
    let are_few = keep.is_some_and(|keep| keeps_few(keep));
    let mut done = 0;
    while done < count {
        let (run, length) = runs.take(count - done)?;
        let keep = keep.map(|keep| keep.slice(done..done + length));
        match run {
            Run::Repeated(value) => {
                let kept = keep.map_or(length, |keep| keep.count_ones());
                // SAFETY: the run is within `count`, and the last store within the slack.
                unsafe {
                    let start = out.as_mut_ptr().add(out.len());
                    for offset in (0..kept).step_by(8) {
                        _mm256_storeu_si256(
                            start.add(offset).cast(),
                            _mm256_set1_epi32(value as i32),
                        );
                    }
                    out.set_len(out.len() + kept);
                }
            }
            Run::Packed(first) => {
                // Up to 64 values are loaded at a time. Eight take `width` bytes, but a whole vector is loaded from
                // their first byte.
                let room = runs.data.len().saturating_sub(first / 8 + VECTOR_BYTES);
                let fast = if length.div_ceil(64) * 8 * runs.width < room {
                    length
                } else {
                    length.min(room / runs.width.max(1) / 8 * 64)
                };
                // SAFETY: `fast` keeps the loads within the data, and `out` has room for `count`
                // values and the slack.
                unsafe {
                    match keep {
                        Some(keep) if are_few => pick(runs, first, keep.slice(0..fast), out),
                        _ => unpack_run(runs, first, fast, keep, out),
                    }
                }
                if fast < length {
                    let keep = keep.map(|keep| keep.slice(fast..length));
                    scalar::unpack_run(runs, first + fast * runs.width, length - fast, keep, out);
                }
            }
        }
        done += length;
    }
    Ok(())
}

/// Whether [`unpack`] fetches the kept values one by one.
#[inline]
#[target_feature(enable = "popcnt")]
pub fn keeps_few(keep: BitSlice<'_>) -> bool {
    keep.count_ones() * SPARSE_RATIO < keep.len()
}

/// Appends the kept values of a packed run one by one, without unpacking the others.
///
/// # Safety
/// As for [`unpack_run`], with a `count` of `keep.len()`.
#[inline]
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
unsafe fn pick(runs: &Runs, first: usize, keep: BitSlice<'_>, out: &mut Vec<u32>) {
    let (source, width) = (runs.data.as_ptr(), runs.width);
    let (target, mut written) = (out.as_mut_ptr(), out.len());
    for (index, (mut word, _)) in keep.words().enumerate() {
        // Few words keep more than two values. So two are always stored, and the output advances only if they are
        // kept, which is cheaper than mispredicting their number.
        loop {
            for _ in 0..2 {
                let bit = first + (index * 64 + word.trailing_zeros() as usize % 64) * width;
                // SAFETY: the value is one of this word's 64, and the store is within the slack.
                unsafe {
                    let packed = source.add(bit / 8).cast::<u32>().read_unaligned();
                    target.add(written).write(_bzhi_u32(packed >> (bit % 8), width as u32));
                }
                written += usize::from(word != 0);
                word = _blsr_u64(word);
            }
            if word == 0 {
                break;
            }
        }
    }
    // SAFETY: every value up to `written` was stored.
    unsafe { out.set_len(written) };
}

/// # Safety
/// The data has 32 bytes from the start of each group of eight values, up to `count` rounded up to a multiple of 64.
/// `out` has room for `count + 8` more.
#[inline]
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
unsafe fn unpack_run(
    runs: &Runs,
    first: usize,
    count: usize,
    keep: Option<BitSlice<'_>>,
    out: &mut Vec<u32>,
) {
    // Each half of the vector loads the bytes of four values; each lane then takes the four bytes
    // in which its value lies, and shifts it down.
    let (width, phase) = (runs.width, first % 8);
    let upper_byte = (phase + 4 * width) / 8;
    let [step, lower, upper] = [width, phase, (phase + 4 * width) % 8].map(|bits| bits as i32);
    let steps =
        _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3), _mm256_set1_epi32(step));
    let bits =
        _mm256_add_epi32(steps, _mm256_set_m128i(_mm_set1_epi32(upper), _mm_set1_epi32(lower)));
    let first_bytes =
        _mm256_mullo_epi32(_mm256_srli_epi32::<3>(bits), _mm256_set1_epi32(0x0101_0101));
    let bytes = _mm256_add_epi32(first_bytes, _mm256_set1_epi32(0x0302_0100));
    let shifts = _mm256_and_si256(bits, _mm256_set1_epi32(7));
    let value_bits = _mm256_set1_epi32((1 << width) - 1);

    // SAFETY: the caller guarantees that the loads are in bounds, and that `out` has room for the stores.
    unsafe {
        let source = runs.data.as_ptr().add(first / 8);
        let load = |group: usize| {
            let start = source.add(group * width);
            let packed = _mm256_loadu2_m128i(start.add(upper_byte).cast(), start.cast());
            _mm256_and_si256(
                _mm256_srlv_epi32(_mm256_shuffle_epi8(packed, bytes), shifts),
                value_bits,
            )
        };
        let (target, mut written) = (out.as_mut_ptr(), out.len());
        let Some(keep) = keep else {
            for group in 0..count.div_ceil(8) {
                _mm256_storeu_si256(target.add(written + group * 8).cast(), load(group));
            }
            return out.set_len(written + count);
        };
        for (index, (word, _)) in keep.slice(0..count).words().enumerate() {
            if word == 0 {
                continue;
            }
            for (group, mask) in word.to_le_bytes().into_iter().enumerate() {
                let order = lanes(&COMPACT_4[usize::from(mask)]);
                let kept = _mm256_permutevar8x32_epi32(load(index * 8 + group), order);
                _mm256_storeu_si256(target.add(written).cast(), kept);
                written += mask.count_ones() as usize;
            }
        }
        out.set_len(written);
    }
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn gather<T: Pod>(dictionary: &[T], indices: &[u32]) -> Option<Vec<T>> {
    let greatest = indices.iter().fold(0, |greatest, &index| index.max(greatest));
    if !indices.is_empty() && greatest as usize >= dictionary.len() {
        return None;
    }
    let mut out: Vec<T> = Vec::with_capacity(indices.len());
    let look_up = |(slot, &index): (&mut MaybeUninit<T>, &u32)| {
        // SAFETY: no index is above `greatest`.
        slot.write(unsafe { *dictionary.get_unchecked(index as usize) });
    };
    let (slots, last_slots) = out.spare_capacity_mut()[..indices.len()].as_chunks_mut::<8>();
    let (groups, last_indices) = indices.as_chunks::<8>();
    for (slots, indices) in slots.iter_mut().zip(groups) {
        if 2 * size_of::<T>() != VECTOR_BYTES {
            slots.iter_mut().zip(indices).for_each(look_up);
            continue;
        }
        for (slots, pair) in slots.as_chunks_mut::<2>().0.iter_mut().zip(indices.as_chunks::<2>().0)
        {
            // SAFETY: no index is above `greatest`, and two values fill the vector.
            unsafe {
                let [low, high] = pair.map(|index| dictionary.as_ptr().add(index as usize).cast());
                _mm256_storeu_si256(slots.as_mut_ptr().cast(), _mm256_loadu2_m128i(high, low));
            }
        }
    }
    last_slots.iter_mut().zip(last_indices).for_each(look_up);
    // SAFETY: the loops wrote one value for each index.
    unsafe { out.set_len(indices.len()) };
    Some(out)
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
    let mut out = MutableBuffer::from_len_zeroed(valid.len() * WIDTH);
    let slots = out.as_slice_mut().as_chunks_mut::<WIDTH>().0;
    for (slots, (word, _)) in slots.chunks_mut(64).zip(valid.words()) {
        if WIDTH <= 8 && slots.len() == 64 && values.len() >= 64 {
            let (per_vector, mut used) = (VECTOR_BYTES / WIDTH, 0);
            for (index, vector) in slots.chunks_exact_mut(per_vector).enumerate() {
                let mask = (word >> (index * per_vector)) as usize % (1 << per_vector);
                let order = lanes(if WIDTH == 4 { &SPREAD_4[mask] } else { &SPREAD_8[mask] });
                // SAFETY: the load ends within the next 64 values, and `vector` has 32 bytes.
                unsafe {
                    let dense = _mm256_loadu_si256(values.as_ptr().add(used).cast());
                    let placed = _mm256_permutevar8x32_epi32(dense, order);
                    let spread = _mm256_andnot_si256(_mm256_srai_epi32::<31>(order), placed);
                    _mm256_storeu_si256(vector.as_mut_ptr().cast(), spread);
                }
                used += mask.count_ones() as usize;
            }
        } else {
            set_bits(word).zip(values).for_each(|(index, value)| slots[index] = *value);
        }
        values = &values[word.count_ones() as usize..];
    }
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
