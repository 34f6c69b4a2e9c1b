//! Finds the delimiters, quotes and line ends of text, 64 bytes at a time.

use std::arch::x86_64::*;

use crate::kernels::scalar;

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn find_all(bytes: &[u8], marks: [u8; 5]) -> Vec<u32> {
    let vectors = marks.map(|mark| _mm256_set1_epi8(mark as i8));
    let matches = |half| {
        let mut found = _mm256_setzero_si256();
        for mark in vectors {
            found = _mm256_or_si256(found, _mm256_cmpeq_epi8(half, mark));
        }
        u64::from(_mm256_movemask_epi8(found) as u32)
    };
    let ((chunks, rest), mut start) = (bytes.as_chunks::<64>(), 0);
    let mut indexes = Vec::with_capacity(bytes.len() / 6);
    for chunk in chunks {
        let [low, high]: [__m256i; 2] = bytemuck::pod_read_unaligned(chunk);
        let mut word = matches(low) | matches(high) << 32;
        let end = indexes.len() + word.count_ones() as usize;
        // Twelve at a time, with the excess dropped, so that the number of rounds is easy to predict.
        while word != 0 {
            let mut twelve = [0; 12];
            for index in &mut twelve {
                *index = start + word.trailing_zeros();
                word &= word.wrapping_sub(1);
            }
            indexes.extend_from_slice(&twelve);
        }
        indexes.truncate(end);
        start += 64;
    }
    indexes.extend(scalar::find_all(rest, marks).into_iter().map(|index| start + index));
    indexes
}
