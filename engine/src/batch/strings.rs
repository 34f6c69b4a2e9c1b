//! Builds an array of strings from short slices, such as the fields of a text file.

use arrow::array::{BinaryViewArray, MAX_INLINE_VIEW_LEN};
use arrow::buffer::NullBuffer;

/// Like Arrow's `BinaryViewBuilder`, but small enough to be inlined into a parser's loop.
pub struct StringsBuilder {
    views: Vec<u128>,
    long_strings: Vec<u8>,
}

impl StringsBuilder {
    pub fn with_capacity(rows: usize) -> Self {
        Self { views: Vec::with_capacity(rows), long_strings: Vec::new() }
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        let contents =
            match bytes.first_chunk().filter(|_| bytes.len() > MAX_INLINE_VIEW_LEN as usize) {
                Some(&prefix) => {
                    let offset = self.long_strings.len() as u128;
                    self.long_strings.extend_from_slice(bytes);
                    u128::from(u32::from_le_bytes(prefix)) | offset << 64
                }
                None => little_endian(bytes),
            };
        self.views.push(bytes.len() as u128 | contents << 32);
    }

    /// Returns the array, or `None` if the strings have 2 GiB or more, or if `nulls` has another length.
    pub fn finish(self, nulls: Option<NullBuffer>) -> Option<BinaryViewArray> {
        let fits = i32::try_from(self.long_strings.len()).is_ok();
        let is_whole = nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len());
        let buffers =
            Vec::from_iter((!self.long_strings.is_empty()).then(|| self.long_strings.into()));
        // SAFETY: `push` gives a short string zero padding, and a long one its prefix and its place in the only
        // buffer. Lengths and offsets fit in 32 bits because that buffer's size does.
        (fits && is_whole).then(|| unsafe {
            BinaryViewArray::new_unchecked(self.views.into(), buffers.into(), nulls)
        })
    }
}

/// Returns up to 16 bytes as a number. It loads two overlapping words, which avoids a call to `memcpy`.
#[inline(always)]
fn little_endian(bytes: &[u8]) -> u128 {
    let length = bytes.len();
    if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(first))
            | u128::from(u64::from_le_bytes(last)) << (8 * (length - 8))
    } else if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from(u32::from_le_bytes(first))
            | u64::from(u32::from_le_bytes(last)) << (8 * (length - 4)))
            .into()
    } else if length > 0 {
        let byte = |index: usize| u32::from(bytes[index]) << (8 * index);
        (byte(0) | byte(length / 2) | byte(length - 1)).into()
    } else {
        0
    }
}

#[test]
fn strings_of_every_length_are_built_as_arrow_builds_them() {
    use arrow::array::Array;
    let bytes = Vec::from_iter(200..240u8);
    let strings = || (0..bytes.len()).map(|start| &bytes[start..]).chain([&[][..]]);
    let mut builder = StringsBuilder::with_capacity(0);
    strings().for_each(|string| builder.push(string));
    let built = builder.finish(None).unwrap();
    built.to_data().validate_full().unwrap();
    assert_eq!(built, BinaryViewArray::from_iter_values(strings()));
}
