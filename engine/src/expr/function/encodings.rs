//! Digests and Base64, of a string's or a binary value's bytes.

use arrow::array::ArrayRef;
use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD, STANDARD as PADDED};
use md5::Md5;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::{Call, StringOutput};
use crate::{Error, Result};

/// Spark writes Base64 as MIME does, in lines of this many characters.
const LINE_LENGTH: usize = 76;
const UNPADDED: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// The functions that hash or encode bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encodings {
    Base64,
    Md5,
    /// `sha2`. The second argument is the digest's length in bits, where 0 means 256. Any length that SHA-2
    /// lacks yields NULL.
    Sha2,
    UnBase64,
}

impl Encodings {
    pub(super) fn apply(self, call: Call<'_>) -> Result<ArrayRef> {
        call.strings_or_nulls(|row, out| {
            let bytes = call.text(0, row);
            let written = match self {
                Self::Base64 => {
                    let text = PADDED.encode(bytes);
                    out.push(
                        &Vec::from_iter(text.as_bytes().chunks(LINE_LENGTH)).join(&b"\r\n"[..]),
                    )
                }
                Self::Md5 => write_digest::<Md5>(bytes, out),
                Self::Sha2 => match call.int(1, row) {
                    224 => write_digest::<Sha224>(bytes, out),
                    0 | 256 => write_digest::<Sha256>(bytes, out),
                    384 => write_digest::<Sha384>(bytes, out),
                    512 => write_digest::<Sha512>(bytes, out),
                    _ => return Ok(None),
                },
                Self::UnBase64 => out.push(&decode_base64(bytes).ok_or_else(|| {
                    Error::Invalid(
                        "unbase64 was given text that does not end as Base64 must".into(),
                    )
                })?),
            };
            written.map(Some)
        })
    }
}

fn write_digest<D: Digest>(bytes: &[u8], out: &mut StringOutput) -> Result<()> {
    let digit = |value: u8| b"0123456789abcdef"[usize::from(value)];
    D::digest(bytes).iter().try_for_each(|byte| out.push(&[digit(byte >> 4), digit(byte & 15)]))
}

/// Decodes as Java's MIME decoder does: it skips characters outside the alphabet, and accepts full padding or none.
fn decode_base64(text: &[u8]) -> Option<Vec<u8>> {
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let (digits, rest) = text.split_at(memchr::memchr(b'=', text).unwrap_or(text.len()));
    let digits = Vec::from_iter(digits.iter().copied().filter(is_digit));
    let is_padded = matches!((digits.len() % 4, rest), (_, []) | (2, [_, b'=', ..]) | (3, _));
    UNPADDED.decode(digits).ok().filter(|_| is_padded && !rest.iter().any(is_digit))
}
