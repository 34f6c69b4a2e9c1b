//! Builds Arrow views of the strings in a page, without branching on their lengths.

use std::arch::x86_64::*;

use crate::Result;
use crate::bits::BitSlice;
use crate::kernels::{MAX_INLINE_STRING, PlainStrings, keep_word, scalar};

/// For each string length, a mask of the bytes of a view that are copied from the page: the length and
/// the whole string, or the length and a four-byte prefix if the string has more than twelve bytes.
static VIEW_BYTES: [u128; MAX_INLINE_STRING + 2] = {
    let mut masks = [u64::MAX as u128; MAX_INLINE_STRING + 2];
    let mut length = 0;
    while length <= MAX_INLINE_STRING {
        masks[length] = u128::MAX >> (8 * (MAX_INLINE_STRING - length));
        length += 1;
    }
    masks
};

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn views(
    strings: &mut PlainStrings<'_>,
    count: usize,
    keep: Option<BitSlice<'_>>,
    out: &mut Vec<u128>,
) -> Result<()> {
    let length_of = |_, head: &[u8]| bytemuck::pod_read_unaligned(&head[..4]);
    let done = walk::<4>(strings, count, length_of, keep, out)?;
    scalar::views(strings, count - done, keep.map(|keep| keep.slice(done..count)), out)
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn views_of_lengths(
    strings: &mut PlainStrings<'_>,
    lengths: &[u32],
    keep: Option<BitSlice<'_>>,
    out: &mut Vec<u128>,
) -> Result<()> {
    let done = walk::<0>(strings, lengths.len(), |index, _| lengths[index], keep, out)?;
    let keep = keep.map(|keep| keep.slice(done..lengths.len()));
    scalar::views_of_lengths(strings, &lengths[done..], keep, out)
}

/// Consumes up to `count` strings, each with a length prefix of `PREFIX` bytes, and returns how many it consumed.
/// It stops at a string that is too near either end of the page for a 16-byte load. The caller does the rest.
#[inline]
#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
fn walk<const PREFIX: usize>(
    strings: &mut PlainStrings<'_>,
    count: usize,
    length_of: impl Fn(usize, &[u8]) -> u32,
    keep: Option<BitSlice<'_>>,
    out: &mut Vec<u128>,
) -> Result<usize> {
    let Some(mut position) = (strings.position + PREFIX).checked_sub(4) else { return Ok(0) };
    out.reserve(keep.map_or(count, |keep| keep.count_ones()) + 1);
    let (page, buffer_index) = (strings.page, u64::from(strings.buffer_index));
    let (target, mut written) = (out.as_mut_ptr(), out.len());
    let (mut done, mut word) = (0, 0);
    // The 16 bytes that start four bytes before a string are almost its view. What may need fixing
    // is the length, the bytes after a short string, and the buffer index and offset of a long one.
    // Every view is stored, but the output advances only if it is kept.
    while done < count
        && let Some(head) = page.get(position..position + 16)
    {
        if done % 64 == 0 {
            word = keep_word(keep, done, (count - done).min(64));
        }
        let length = length_of(done, head) as usize;
        let address = buffer_index | ((position + 4 - strings.buffer_start) as u64) << 32;
        let address = std::hint::select_unpredictable(length > MAX_INLINE_STRING, address, 0);
        let wanted = bytemuck::cast(VIEW_BYTES[length.min(MAX_INLINE_STRING + 1)]);
        let mut bytes = _mm_and_si128(bytemuck::pod_read_unaligned(head), wanted);
        if PREFIX == 0 {
            bytes = _mm_insert_epi32::<0>(bytes, length as i32);
        }
        let view = _mm_or_si128(bytes, _mm_set_epi64x(address as i64, 0));
        // SAFETY: there is room for each kept view and one more.
        unsafe { _mm_storeu_si128(target.add(written).cast(), view) };
        written += (word & 1) as usize;
        word >>= 1;
        position += PREFIX + length;
        done += 1;
    }
    strings.position = position + 4 - PREFIX;
    if strings.position > page.len() {
        return Err(scalar::string_past_page());
    }
    // SAFETY: every view up to `written` was stored.
    unsafe { out.set_len(written) };
    Ok(done)
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
pub fn inline_is_ascii(views: &[u128]) -> bool {
    let (pairs, last) = views.as_chunks::<2>();
    let mut bits = _mm256_setzero_si256();
    for &pair in pairs {
        let pair = bytemuck::cast(pair);
        let lengths = _mm256_shuffle_epi32::<0>(pair);
        let long = _mm256_cmpgt_epi32(lengths, _mm256_set1_epi32(MAX_INLINE_STRING as i32));
        bits = _mm256_or_si256(bits, _mm256_andnot_si256(long, pair));
    }
    _mm256_movemask_epi8(bits) == 0 && scalar::inline_is_ascii(last)
}
