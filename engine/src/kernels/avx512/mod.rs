//! The kernels that gain from AVX-512, which drops or spreads a vector's lanes by a mask in one instruction. Each
//! kernel's contract is documented on the [`Simd`](super::Simd) method of the same name.
//!
//! They take whole vectors, or a whole word of the mask, even at the end of an input. So there is no loop for a
//! remainder: loads past the end read zeros, and outputs reserve room for the excess.

mod snappy;

use std::arch::x86_64::*;

use arrow::buffer::MutableBuffer;
use bytemuck::Pod;

pub use snappy::snappy;

use super::MAX_INLINE_STRING;
use super::avx2::{self, MAX_UNPACK_WIDTH};
use super::runs::{Run, Runs};
use crate::Result;
use crate::bits::{BitSlice, low_bits};

const VECTOR_BYTES: usize = 64;
/// The number of 32-bit lanes in a vector.
const LANES: usize = 16;

#[target_feature(enable = "avx512f,avx512bw,avx512vbmi,bmi1,bmi2,popcnt")]
pub fn unpack(
    runs: &mut Runs,
    count: usize,
    keep: Option<BitSlice<'_>>,
    out: &mut Vec<u32>,
) -> Result<()> {
    let width = runs.width;
    if width > MAX_UNPACK_WIDTH || keep.is_some_and(|keep| avx2::keeps_few(keep)) {
        return avx2::unpack(runs, count, keep, out);
    }
    let steps = _mm512_mullo_epi32(by_lane(|lane| lane), _mm512_set1_epi32(width as i32));
    let value_bits = _mm512_set1_epi32((1 << width) - 1);
    out.reserve(count + 64);
    let mut done = 0;
    while done < count {
        let (run, length) = runs.take(count - done)?;
        let keep = keep.map(|keep| keep.slice(done..done + length));
        match run {
            Run::Repeated(value) => append(length, keep, |_| _mm512_set1_epi32(value as i32), out),
            Run::Packed(first) => {
                // Each lane takes the four bytes in which its value lies, and shifts it down. A vector's values fill
                // whole bytes, so every vector of the run starts at the same bit of a byte.
                let bits = _mm512_add_epi32(steps, _mm512_set1_epi32(first as i32 & 7));
                let first_bytes = _mm512_mullo_epi32(
                    _mm512_srli_epi32::<3>(bits),
                    _mm512_set1_epi32(0x0101_0101),
                );
                let bytes = _mm512_add_epi32(first_bytes, _mm512_set1_epi32(0x0302_0100));
                let shifts = _mm512_and_si512(bits, _mm512_set1_epi32(7));
                let data = &runs.data[first / 8..];
                let values = |vector: usize| {
                    let packed = load(data, vector * (LANES / 8 * width));
                    let lanes = _mm512_permutexvar_epi8(bytes, packed);
                    _mm512_and_si512(_mm512_srlv_epi32(lanes, shifts), value_bits)
                };
                append(length, keep, values, out);
            }
        }
        done += length;
    }
    Ok(())
}

/// Appends the kept ones of `count` values, of which `values` returns each vector by its number.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi,bmi1,bmi2,popcnt")]
fn append(
    count: usize,
    keep: Option<BitSlice<'_>>,
    values: impl Fn(usize) -> __m512i,
    out: &mut Vec<u32>,
) {
    out.reserve(count + 64);
    let (target, mut written) = (out.as_mut_ptr(), out.len());
    // SAFETY: no store starts more than `count + 48` values after the old length, and one holds 16.
    let store = |at: usize, vector| unsafe { _mm512_storeu_si512(target.add(at).cast(), vector) };
    match keep {
        None => {
            for first in (0..count.div_ceil(64)).map(|word| 4 * word) {
                for vector in [0, 1, 2, 3].map(|quarter| first + quarter) {
                    store(written + vector * LANES, values(vector));
                }
            }
            written += count;
        }
        Some(keep) => {
            for (index, (word, _)) in keep.slice(0..count).words().enumerate() {
                for quarter in 0..4 {
                    let mask = (word >> (quarter * LANES)) as u16;
                    store(written, _mm512_maskz_compress_epi32(mask, values(4 * index + quarter)));
                    written += mask.count_ones() as usize;
                }
            }
        }
    }
    // SAFETY: every value up to `written` was stored.
    unsafe { out.set_len(written) };
}

/// A dictionary of up to four vectors, as a column of flags or categories has, is looked up in registers.
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi,bmi1,bmi2,popcnt")]
pub fn gather<T: Pod>(dictionary: &[T], indices: &[u32]) -> Option<Vec<T>> {
    if !matches!(size_of::<T>(), 4 | 8 | 16) || size_of_val(dictionary) > 4 * VECTOR_BYTES {
        return avx2::gather(dictionary, indices);
    }
    let lanes_per_value = size_of::<T>() / 4;
    let [a, b, c, d] =
        [0, 1, 2, 3].map(|vector| load(bytemuck::cast_slice(dictionary), vector * VECTOR_BYTES));
    let mut out: Vec<T> = Vec::with_capacity(indices.len().next_multiple_of(LANES));
    let (target, mut greatest) = (out.as_mut_ptr().cast::<__m512i>(), _mm512_setzero_si512());
    for group in 0..indices.len().div_ceil(LANES) {
        let sixteen = load(bytemuck::cast_slice(indices), group * VECTOR_BYTES);
        greatest = _mm512_max_epu32(greatest, sixteen);
        let first_lanes = _mm512_mullo_epi32(sixteen, _mm512_set1_epi32(lanes_per_value as i32));
        for vector in 0..lanes_per_value {
            let value_numbers = by_lane(|lane| (vector * LANES + lane) / lanes_per_value);
            let lanes = _mm512_or_si512(
                _mm512_permutexvar_epi32(value_numbers, first_lanes),
                by_lane(|lane| lane % lanes_per_value),
            );
            // A permute picks among two vectors by the low bits of a lane number, and the next bit picks the pair.
            // An index outside the dictionary picks some lane, and is refused at the end.
            let entries = _mm512_mask_blend_epi32(
                _mm512_test_epi32_mask(lanes, _mm512_set1_epi32(2 * LANES as i32)),
                _mm512_permutex2var_epi32(a, lanes, b),
                _mm512_permutex2var_epi32(c, lanes, d),
            );
            // SAFETY: the capacity is `lanes_per_value` vectors for each group.
            unsafe { _mm512_storeu_si512(target.add(group * lanes_per_value + vector), entries) };
        }
    }
    // SAFETY: every value was stored, and any bytes are a valid value.
    unsafe { out.set_len(indices.len()) };
    let is_inside = (_mm512_reduce_max_epu32(greatest) as usize) < dictionary.len();
    (is_inside || indices.is_empty()).then_some(out)
}

#[target_feature(enable = "avx512f,avx512bw,avx512vbmi,bmi1,bmi2,popcnt")]
pub fn compact<const WIDTH: usize>(
    values: &[[u8; WIDTH]],
    keep: BitSlice<'_>,
    out: &mut MutableBuffer,
) {
    out.reserve(keep.count_ones() * WIDTH + VECTOR_BYTES);
    let (target, mut written) = (out.as_mut_ptr(), out.len());
    for (index, (word, _)) in keep.words().enumerate().filter(|(_, (word, _))| *word != 0) {
        // A word's 64 values fill `WIDTH` vectors.
        for vector in 0..WIDTH {
            let mask = lane_mask::<WIDTH>(word, vector);
            let all = load(values.as_flattened(), (index * WIDTH + vector) * VECTOR_BYTES);
            let kept = _mm512_maskz_compress_epi32(mask, all);
            // SAFETY: room was reserved for the kept values and one more vector.
            unsafe { _mm512_storeu_si512(target.add(written).cast(), kept) };
            written += 4 * mask.count_ones() as usize;
        }
    }
    // SAFETY: every byte up to `written` was stored.
    unsafe { out.set_len(written) };
}

#[target_feature(enable = "avx512f,avx512bw,avx512vbmi,bmi1,bmi2,popcnt")]
pub fn spread<const WIDTH: usize>(values: &[[u8; WIDTH]], valid: BitSlice<'_>) -> MutableBuffer {
    let mut out = MutableBuffer::with_capacity(valid.len().next_multiple_of(64) * WIDTH);
    let (target, mut used) = (out.as_mut_ptr(), 0);
    for (index, (word, _)) in valid.words().enumerate() {
        for vector in 0..WIDTH {
            let mask = lane_mask::<WIDTH>(word, vector);
            let slots = _mm512_maskz_expand_epi32(mask, load(values.as_flattened(), used));
            let at = (index * WIDTH + vector) * VECTOR_BYTES;
            // SAFETY: the capacity is `WIDTH` vectors for each word.
            unsafe { _mm512_storeu_si512(target.add(at).cast(), slots) };
            used += 4 * mask.count_ones() as usize;
        }
    }
    // SAFETY: every slot was stored.
    unsafe { out.set_len(valid.len() * WIDTH) };
    out
}

#[target_feature(enable = "avx512f,avx512bw,avx512vbmi,bmi1,bmi2,popcnt")]
pub fn inline_is_ascii(views: &[u128]) -> bool {
    let (bytes, mut bits) = (bytemuck::cast_slice(views), _mm512_setzero_si512());
    for at in (0..bytes.len()).step_by(VECTOR_BYTES) {
        let four = load(bytes, at);
        let lengths = _mm512_shuffle_epi32::<0>(four);
        let inline = _mm512_cmple_epu32_mask(lengths, _mm512_set1_epi32(MAX_INLINE_STRING as i32));
        bits = _mm512_mask_or_epi32(bits, inline, bits, four);
    }
    _mm512_movepi8_mask(bits) == 0
}

/// Returns a vector of `value` for the number of each 32-bit lane.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn by_lane(value: impl Fn(usize) -> usize) -> __m512i {
    let lanes: [u32; LANES] = std::array::from_fn(|lane| value(lane) as u32);
    load(bytemuck::bytes_of(&lanes), 0)
}

/// Returns the bits of `word` for the values in the vector with this number, each repeated for all lanes of its value.
#[inline]
#[target_feature(enable = "bmi2")]
fn lane_mask<const WIDTH: usize>(word: u64, vector: usize) -> u16 {
    const { assert!(WIDTH == 4 || WIDTH == 8 || WIDTH == 16) };
    let (bits, one_value) = (word >> (vector * (VECTOR_BYTES / WIDTH)), low_bits(WIDTH / 4));
    let first_lanes = low_bits(LANES) / one_value;
    (_pdep_u64(bits, first_lanes) * one_value) as u16
}

/// Loads a vector from byte offset `at`. Bytes past the end read as zero.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn load(bytes: &[u8], at: usize) -> __m512i {
    if at + VECTOR_BYTES <= bytes.len() {
        // SAFETY: the vector lies within `bytes`.
        return unsafe { _mm512_loadu_si512(bytes.as_ptr().add(at).cast()) };
    }
    match bytes.get(at..) {
        None | Some([]) => _mm512_setzero_si512(),
        // SAFETY: a masked load does not access the bytes that its mask leaves out.
        Some(rest) => unsafe {
            _mm512_maskz_loadu_epi8(low_bits(rest.len()), rest.as_ptr().cast())
        },
    }
}
