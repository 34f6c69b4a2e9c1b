//! Kernels that unpack definition and repetition levels into bytes, and turn them into bit strings and list offsets.

use std::arch::x86_64::*;

use super::VECTOR_BYTES;
use crate::Result;
use crate::bits::{BitSlice, Bits, load_word, low_bits};
use crate::kernels::runs::{Run, Runs};

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn unpack_levels(runs: &mut Runs, count: usize, out: &mut Vec<u8>) -> Result<()> {
    // Runs are written a vector at a time, and the next one overwrites the excess.
    out.resize(out.len().max(count + VECTOR_BYTES), 0);
    let (width, mut done) = (runs.width, 0);
    let positions = low_bits(width.min(8)) * 0x0101_0101_0101_0101;
    while done < count {
        let (run, length) = runs.take(count - done)?;
        let vectors =
            &mut out[done..].as_chunks_mut::<VECTOR_BYTES>().0[..length.div_ceil(VECTOR_BYTES)];
        match run {
            Run::Repeated(level) => {
                let levels = _mm256_set1_epi8(level as i8);
                vectors.iter_mut().for_each(|vector| *vector = bytemuck::cast(levels));
            }
            Run::Packed(first) => {
                // Eight levels take `width` bytes.
                for (number, vector) in vectors.iter_mut().enumerate() {
                    let eight = |group: usize| {
                        let packed =
                            load_word(&runs.data, first / 8 + (4 * number + group) * width);
                        _pdep_u64(packed >> (first % 8), positions)
                    };
                    *vector = bytemuck::cast([eight(0), eight(1), eight(2), eight(3)]);
                }
            }
        }
        done += length;
    }
    Ok(())
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn at_least(levels: &[u8], least: u8) -> Bits {
    let least = _mm256_set1_epi8(least as i8);
    let word = |levels: &[u8; 64]| {
        let half = |levels| {
            _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_max_epu8(levels, least), levels)) as u32
        };
        let [low, high]: [__m256i; 2] = bytemuck::pod_read_unaligned(levels);
        u64::from(half(low)) | u64::from(half(high)) << 32
    };
    let ((whole, rest), mut last) = (levels.as_chunks(), [0; 64]);
    last[..rest.len()].copy_from_slice(rest);
    let mut words = Vec::with_capacity(whole.len() + 1);
    for levels in whole {
        words.push(word(levels));
    }
    words.push(word(&last));
    Bits::from_words(words, levels.len())
}

/// For each byte value, eight one-byte counts. Count `i` is the number of set bits below bit `i`.
static COUNTS_BELOW: [u64; 256] = {
    let (mut counts, mut entry) = ([0; 256], 0);
    while entry < 256 * 8 {
        let (byte, bit) = (entry / 8, entry % 8);
        counts[byte] |= ((byte & ((1 << bit) - 1)).count_ones() as u64) << (8 * bit);
        entry += 1;
    }
    counts
};

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn ranks(counted: BitSlice<'_>, positions: BitSlice<'_>, mut first: u32, out: &mut Vec<u32>) {
    out.reserve(positions.count_ones() + 8);
    let (target, mut written) = (out.as_mut_ptr(), out.len());
    for ((counted, _), (positions, _)) in counted.words().zip(positions.words()) {
        for (counted, positions) in counted.to_le_bytes().into_iter().zip(positions.to_le_bytes()) {
            let lanes = _pdep_u64(positions.into(), 0x0101_0101_0101_0101) * 0xFF;
            let below = _pext_u64(COUNTS_BELOW[usize::from(counted)], lanes);
            let ranks = _mm256_add_epi32(
                _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(below as i64)),
                _mm256_set1_epi32(first as i32),
            );
            // SAFETY: `out` has room for one rank per set bit of `positions`, plus one vector.
            unsafe { _mm256_storeu_si256(target.add(written).cast(), ranks) };
            written += positions.count_ones() as usize;
            first = first.wrapping_add(counted.count_ones());
        }
    }
    // SAFETY: every rank up to `written` was stored.
    unsafe { out.set_len(written) };
}
