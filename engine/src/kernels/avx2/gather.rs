//! Looks up indices in a dictionary.

use std::arch::x86_64::*;
use std::array::from_fn;
use std::hint::black_box;
use std::mem::MaybeUninit;

use bytemuck::Pod;

use super::VECTOR_BYTES;

/// A dictionary of up to this many entries, as a column of flags or categories has, is looked up two values at a time.
const FEW_ENTRIES: usize = 16;
/// How many values a turn of a loop looks up.
const GROUP: usize = 8;

type Slots<T> = [MaybeUninit<T>; GROUP];

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn gather<T: Pod>(dictionary: &[T], indices: &[u32]) -> Option<Vec<T>> {
    let greatest = indices.iter().fold(0, |greatest, &index| index.max(greatest));
    if !indices.is_empty() && greatest as usize >= dictionary.len() {
        return None;
    }
    let mut out: Vec<T> = Vec::with_capacity(indices.len());
    let (slots, (groups, rest)) = (out.spare_capacity_mut().as_chunks_mut().0, indices.as_chunks());
    // SAFETY: no index is above `greatest`, and each function fills the slots of every group.
    unsafe {
        // The table of pairs must take less time to fill than it saves.
        if dictionary.len() <= FEW_ENTRIES && groups.len() >= dictionary.len().pow(2) {
            by_pairs(dictionary, groups, slots);
        } else {
            by_values(dictionary, groups, slots);
        }
        out.set_len(groups.len() * GROUP);
    }
    out.extend(rest.iter().map(|&index| dictionary[index as usize]));
    Some(out)
}

/// # Safety
/// Every index is within `dictionary`, which has at most `FEW_ENTRIES`. Any other would leave its slot uninitialized.
#[inline]
#[target_feature(enable = "avx2,bmi2")]
unsafe fn by_pairs<T: Pod>(dictionary: &[T], groups: &[[u32; GROUP]], out: &mut [Slots<T>]) {
    let mut pairs = [[MaybeUninit::uninit(); 2]; FEW_ENTRIES * FEW_ENTRIES];
    for (row, &second) in pairs.chunks_mut(FEW_ENTRIES).zip(dictionary) {
        for (pair, &first) in row.iter_mut().zip(dictionary) {
            *pair = [first, second].map(MaybeUninit::new);
        }
    }
    let index_bits = bytemuck::cast([FEW_ENTRIES as u32 - 1; 2]);
    for (slots, group) in out.iter_mut().zip(groups) {
        for (slots, &two) in slots.as_chunks_mut().0.iter_mut().zip(group.as_chunks::<2>().0) {
            *slots = pairs[usize::from(_pext_u64(bytemuck::cast(two), index_bits) as u8)];
        }
    }
}

/// # Safety
/// Every index is within `dictionary`.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn by_values<T: Pod>(dictionary: &[T], groups: &[[u32; GROUP]], out: &mut [Slots<T>]) {
    // Values are faster to join into a vector than to store one by one. Without an operation on that vector, the
    // compiler would take it apart again.
    let zero = black_box(_mm256_setzero_si256());
    for (slots, group) in out.iter_mut().zip(groups) {
        // SAFETY: the caller guarantees that the indices are in bounds. Each load reads one entry, and each store fills
        // the slots of the entries that it holds.
        unsafe {
            let entry = |own: usize| dictionary.as_ptr().add(group[own] as usize);
            let vector = |number: usize| match size_of::<T>() {
                4 => bytemuck::cast(from_fn::<u32, 8, _>(|own| {
                    entry(own).cast::<u32>().read_unaligned()
                })),
                8 => bytemuck::cast(from_fn::<u64, 4, _>(|own| {
                    entry(4 * number + own).cast::<u64>().read_unaligned()
                })),
                _ => _mm256_loadu2_m128i(entry(2 * number + 1).cast(), entry(2 * number).cast()),
            };
            match size_of::<T>() {
                4 | 8 | 16 => {
                    for number in 0..size_of::<Slots<T>>() / VECTOR_BYTES {
                        let target = slots.as_mut_ptr().cast::<__m256i>().add(number);
                        _mm256_storeu_si256(target, _mm256_or_si256(vector(number), zero));
                    }
                }
                _ => *slots = from_fn(|own| MaybeUninit::new(entry(own).read())),
            }
        }
    }
}
