//! Splits a data page into its repetition levels, its definition levels and its values.

use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::delta::{Deltas, PrefixedStrings};
use crate::kernels::Runs;
use crate::{Error, Result};

/// The unread levels of a data page. A page has an entry for each value, each NULL and each empty list. Each
/// entry has a repetition and a definition level, but a kind of level whose maximum is zero is not stored.
pub struct PageLevels {
    pub repetitions: Runs,
    pub definitions: Runs,
    /// The number of entries that have not been read.
    pub entries: usize,
}

/// A cursor over the unread values of a page, with a variant for each encoding. A NULL has no stored value.
pub enum Values {
    Indices(Runs),
    Booleans(Runs),
    Plain {
        bytes: Bytes,
        position: usize,
    },
    Deltas(Deltas),
    /// DELTA_LENGTH_BYTE_ARRAY: the strings are stored back to back from `position`.
    Lengths {
        lengths: Deltas,
        bytes: Bytes,
        position: usize,
    },
    Prefixed(Box<PrefixedStrings>),
    /// BYTE_STREAM_SPLIT, of which `taken` values have been read.
    Streams {
        bytes: Bytes,
        taken: usize,
    },
}

/// Returns a data page's levels, and the bytes of its encoded values.
pub fn split_levels(page: &Page, column: &ColumnDescriptor) -> Result<(PageLevels, Bytes)> {
    let (mut bytes, entries) = (page.buffer().clone(), page.num_values() as usize);
    let [repetitions, definitions] = match *page {
        Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
            [(rep_level_encoding, None), (def_level_encoding, None)]
        }
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            [rep_levels_byte_len, def_levels_byte_len]
                .map(|length| (Encoding::RLE, Some(length as usize)))
        }
        Page::DictionaryPage { .. } => {
            return Err(Error::corrupt("a dictionary stands in place of a data page"));
        }
    };
    let mut levels = |(encoding, length), most: i16| {
        let width = (i16::BITS - most.leading_zeros()) as usize;
        let runs = match length {
            Some(length) => split(&mut bytes, length)?,
            None if width > 0 && encoding == Encoding::RLE => split_counted(&mut bytes)?,
            None if width > 0 => bit_packed_as_runs(
                &split(&mut bytes, (entries * width).div_ceil(8))?,
                entries,
                width,
            ),
            None => Bytes::new(),
        };
        Runs::new(runs, width as u8)
    };
    let repetitions = levels(repetitions, column.max_rep_level())?;
    let definitions = levels(definitions, column.max_def_level())?;
    Ok((PageLevels { repetitions, definitions, entries }, bytes))
}

/// Re-encodes levels from the deprecated BIT_PACKED encoding, which fills each byte from its
/// highest bit. That encoding is rare, so each level simply becomes an RLE run of length one.
fn bit_packed_as_runs(packed: &[u8], count: usize, width: usize) -> Bytes {
    let level = |index: usize| {
        (index * width..(index + 1) * width)
            .fold(0, |level, bit| level << 1 | packed[bit / 8] >> (7 - bit % 8) & 1)
    };
    (0..count).flat_map(|index| [2, level(index)]).collect()
}

impl Values {
    /// Starts to read the values in `bytes`. Fails if `encoding` is not valid for the physical
    /// type, or if its header is corrupt.
    pub fn new(mut bytes: Bytes, encoding: Encoding, physical: Physical) -> Result<Self> {
        use {Encoding as E, Physical as P};
        Ok(match (encoding, physical) {
            (E::PLAIN, P::BOOLEAN) => Self::Booleans(Runs::of_packed_bits(bytes)),
            // A page that holds only NULLs may lack even the encoding's header.
            (_, P::BOOLEAN) if bytes.is_empty() => Self::Booleans(Runs::of_packed_bits(bytes)),
            (E::RLE, P::BOOLEAN) => Self::Booleans(Runs::new(split_counted(&mut bytes)?, 1)?),
            (_, P::BOOLEAN) => return Err(unexpected(encoding, physical)),
            (E::PLAIN_DICTIONARY | E::RLE_DICTIONARY, _) => {
                let width = bytes.try_get_u8().unwrap_or(0);
                Self::Indices(Runs::new(bytes, width)?)
            }
            _ if encoding == E::PLAIN || bytes.is_empty() => Self::Plain { bytes, position: 0 },
            (E::DELTA_BINARY_PACKED, P::INT32 | P::INT64) => Self::Deltas(Deltas::new(bytes)?),
            (E::DELTA_LENGTH_BYTE_ARRAY, P::BYTE_ARRAY) => {
                let lengths = Deltas::new(bytes.clone())?;
                Self::Lengths { position: lengths.end()?, lengths, bytes }
            }
            (E::DELTA_BYTE_ARRAY, P::BYTE_ARRAY | P::FIXED_LEN_BYTE_ARRAY) => {
                Self::Prefixed(PrefixedStrings::new(bytes)?.into())
            }
            (E::BYTE_STREAM_SPLIT, _) if physical != P::BYTE_ARRAY => {
                Self::Streams { bytes, taken: 0 }
            }
            _ => return Err(unexpected(encoding, physical)),
        })
    }
}

fn unexpected(encoding: Encoding, physical: Physical) -> Error {
    Error::corrupt(format!("a page of {physical} is encoded as {encoding}"))
}

/// Splits off a section that is prefixed with its length as a little-endian `u32`.
fn split_counted(bytes: &mut Bytes) -> Result<Bytes> {
    let length = bytes.try_get_u32_le().map_err(Error::corrupt)?;
    split(bytes, length as usize)
}

fn split(bytes: &mut Bytes, length: usize) -> Result<Bytes> {
    if length > bytes.len() {
        return Err(Error::corrupt("a page ends in the middle of its levels"));
    }
    Ok(bytes.split_to(length))
}
