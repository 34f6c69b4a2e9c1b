//! Unpacks dictionary indices under a mask.

use std::arch::x86_64::*;

use super::{COMPACT_4, VECTOR_BYTES, lanes};
use crate::Result;
use crate::bits::BitSlice;
use crate::kernels::runs::{Run, Runs};
use crate::kernels::scalar;

/// The widest value that the vector code unpacks, in bits. A wider one can span five bytes, and a lane holds four.
pub const MAX_UNPACK_WIDTH: usize = 25;
/// When fewer than one packed value in this many is kept, fetching only those is faster than unpacking all.
const SPARSE_RATIO: usize = 24;
/// How many values are stored at a time. Many runs are shorter, and then their end is not mispredicted.
const STEP: usize = 32;

/// Unless few are kept, all values are unpacked first, while they fit in the L1 cache. Applying the mask afterwards
/// is faster than finding each run's part of it.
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
    let Some(keep) = keep.map(|keep| keep.slice(0..count)) else {
        return unpack_all(runs, count, out);
    };
    if keeps_few(keep) {
        return unpack_few(runs, keep, out);
    }
    unpack_all(runs, count, out)?;
    retain_last(keep, out);
    Ok(())
}

/// Whether [`unpack`] fetches the kept values one by one.
#[inline]
#[target_feature(enable = "popcnt")]
pub fn keeps_few(keep: BitSlice<'_>) -> bool {
    keep.count_ones() * SPARSE_RATIO < keep.len()
}

/// Returns how many of `length` packed values from bit `first` can be loaded 64 at a time. Eight take `width` bytes,
/// but a whole vector is loaded from their first byte.
#[inline]
fn loadable(runs: &Runs, first: usize, length: usize) -> usize {
    let room = runs.data.len().saturating_sub(first / 8 + VECTOR_BYTES);
    if length.div_ceil(64) * 8 * runs.width < room {
        return length;
    }
    length.min(room / runs.width.max(1) / 8 * 64)
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
fn unpack_all(runs: &mut Runs, count: usize, out: &mut Vec<u32>) -> Result<()> {
    out.reserve(count + STEP);
    let (end, width) = (out.len() + count, runs.width);
    // Only a run that an earlier call began can continue inside a byte.
    let aligned = Layout::new(width, 0);
    while out.len() < end {
        let (run, length) = runs.take(end - out.len())?;
        match run {
            // SAFETY: the run ends within `count` values, after which `STEP` more are reserved.
            Run::Repeated(value) => unsafe {
                append(length, |_| _mm256_set1_epi32(value as i32), out)
            },
            Run::Packed(first) => {
                let layout = if first % 8 == 0 { aligned } else { Layout::new(width, first % 8) };
                let fast = loadable(runs, first, length);
                // SAFETY: the same room is reserved, and `fast` keeps the loads within the data.
                unsafe {
                    let source = runs.data.as_ptr().add(first / 8);
                    append(fast, |group| layout.load(source.add(group * width)), out);
                }
                if fast < length {
                    scalar::unpack_run(runs, first + fast * width, length - fast, None, out);
                }
            }
        }
    }
    Ok(())
}

/// Appends `count` values, of which `group` returns each eight by their number.
///
/// # Safety
/// `out` has room for `count` rounded up to a multiple of `STEP`.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn append(count: usize, group: impl Fn(usize) -> __m256i, out: &mut Vec<u32>) {
    // SAFETY: the caller guarantees room for the stores, which cover the new length.
    unsafe {
        let target = out.as_mut_ptr().add(out.len()).cast::<__m256i>();
        for step in 0..count.div_ceil(STEP) {
            for number in (0..STEP / 8).map(|own| step * (STEP / 8) + own) {
                _mm256_storeu_si256(target.add(number), group(number));
            }
        }
        out.set_len(out.len() + count);
    }
}

/// Where eight packed values lie. Each half of a vector loads the bytes of four; each lane then takes the four bytes
/// in which its value lies, and shifts it down.
#[derive(Clone, Copy)]
struct Layout {
    upper_byte: usize,
    bytes: __m256i,
    shifts: __m256i,
    value_bits: __m256i,
}

impl Layout {
    /// `phase` is the bit of its byte at which the first value starts.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn new(width: usize, phase: usize) -> Self {
        let [step, lower, upper] = [width, phase, (phase + 4 * width) % 8].map(|bits| bits as i32);
        let steps =
            _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3), _mm256_set1_epi32(step));
        let bits =
            _mm256_add_epi32(steps, _mm256_set_m128i(_mm_set1_epi32(upper), _mm_set1_epi32(lower)));
        let first_bytes =
            _mm256_mullo_epi32(_mm256_srli_epi32::<3>(bits), _mm256_set1_epi32(0x0101_0101));
        Self {
            upper_byte: (phase + 4 * width) / 8,
            bytes: _mm256_add_epi32(first_bytes, _mm256_set1_epi32(0x0302_0100)),
            shifts: _mm256_and_si256(bits, _mm256_set1_epi32(7)),
            value_bits: _mm256_set1_epi32((1 << width) - 1),
        }
    }

    /// # Safety
    /// `start` has `VECTOR_BYTES` bytes.
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn load(&self, start: *const u8) -> __m256i {
        // SAFETY: four values take at most 13 bytes, so the upper half ends within a vector.
        let packed =
            unsafe { _mm256_loadu2_m128i(start.add(self.upper_byte).cast(), start.cast()) };
        let lanes = _mm256_shuffle_epi8(packed, self.bytes);
        _mm256_and_si256(_mm256_srlv_epi32(lanes, self.shifts), self.value_bits)
    }
}

/// Of the last `keep.len()` values, removes those whose bit is clear.
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
fn retain_last(keep: BitSlice<'_>, values: &mut Vec<u32>) {
    let start = values.len() - keep.len();
    values.resize(start + keep.word_count() * 64, 0);
    // SAFETY: each word of the mask has 64 values, and no store ends after the load before it.
    unsafe {
        let first = values.as_mut_ptr();
        let (mut source, mut target) = (first.add(start), first.add(start));
        for (word, _) in keep.words() {
            for mask in word.to_le_bytes() {
                let order = lanes(&COMPACT_4[usize::from(mask)]);
                let kept = _mm256_permutevar8x32_epi32(_mm256_loadu_si256(source.cast()), order);
                _mm256_storeu_si256(target.cast(), kept);
                (source, target) = (source.add(8), target.add(mask.count_ones() as usize));
            }
        }
        values.truncate(target.offset_from_unsigned(first));
    }
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
fn unpack_few(runs: &mut Runs, keep: BitSlice<'_>, out: &mut Vec<u32>) -> Result<()> {
    out.reserve(keep.len() + STEP);
    let mut done = 0;
    while done < keep.len() {
        let (run, length) = runs.take(keep.len() - done)?;
        let keep = keep.slice(done..done + length);
        match run {
            // SAFETY: there is room for every value, and `STEP` more.
            Run::Repeated(value) => unsafe {
                append(keep.count_ones(), |_| _mm256_set1_epi32(value as i32), out)
            },
            Run::Packed(first) => {
                let fast = loadable(runs, first, length);
                // SAFETY: the same room is reserved, and `fast` keeps the loads within the data.
                unsafe { pick(runs, first, keep.slice(0..fast), out) };
                if fast < length {
                    let (first, keep) = (first + fast * runs.width, keep.slice(fast..length));
                    scalar::unpack_run(runs, first, keep.len(), Some(keep), out);
                }
            }
        }
        done += length;
    }
    Ok(())
}

/// Appends the kept values of a packed run one by one, without unpacking the others.
///
/// # Safety
/// `keep.len()` values from bit `first` are [`loadable`], and `out` has room for one more than that.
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
