//! A data page of a flat column, split into its NULLs and its values.

use bytes::{Buf, Bytes};
use parquet::basic::Encoding;
use parquet::column::page::Page;

use crate::bits::Bits;
use crate::kernels::{Runs, Simd};
use crate::{Error, Result};

pub struct FlatPage {
    /// A bit for each row. `None` when no row is NULL.
    pub valid: Option<Bits>,
    /// One for each row that is not NULL.
    pub values: Values,
}

pub enum Values {
    Indices(Runs),
    Plain { bytes: Bytes, position: usize },
}

impl FlatPage {
    pub fn new(page: &Page, optional: bool, simd: Simd) -> Result<Self> {
        let (mut bytes, rows) = (page.buffer().clone(), page.num_values() as usize);
        let valid = match page {
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
                split(&mut bytes, *rep_levels_byte_len as usize)?;
                let levels = split(&mut bytes, *def_levels_byte_len as usize)?;
                optional.then(|| Runs::new(levels, 1)?.read_bits(rows)).transpose()?
            }
            _ if !optional => None,
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => {
                let length = bytes.try_get_u32_le().map_err(Error::corrupt)? as usize;
                Some(Runs::new(split(&mut bytes, length)?, 1)?.read_bits(rows)?)
            }
            // The deprecated BIT_PACKED, which starts each byte at its highest bit.
            _ => {
                let levels = split(&mut bytes, rows.div_ceil(8))?;
                Some((0..rows).map(|row| levels[row / 8] << (row % 8) >= 0x80).collect())
            }
        };
        let values = match page.encoding() {
            Encoding::PLAIN => Values::Plain { bytes, position: 0 },
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                // A page of NULLs alone may lack even the width.
                let width = bytes.try_get_u8().unwrap_or(0);
                Values::Indices(Runs::new(bytes, width)?)
            }
            other => {
                return Err(Error::corrupt(format!(
                    "a page is encoded as {other}, which the footer does not list"
                )));
            }
        };
        Ok(Self { valid: valid.filter(|valid| simd.count_ones(valid.as_slice()) < rows), values })
    }
}

pub fn split(bytes: &mut Bytes, length: usize) -> Result<Bytes> {
    if length > bytes.len() {
        return Err(Error::corrupt("a page ends in the middle of its levels"));
    }
    Ok(bytes.split_to(length))
}
