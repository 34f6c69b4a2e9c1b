//! Checks the counts inside a page that the parquet crate takes on trust. With too few levels it
//! can loop for ever, and it allocates whatever a delta header claims.

use bytes::{Buf, Bytes};
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::page::split;
use crate::kernels::Runs;
use crate::{Error, Result};

pub fn vet(page: &Page, column: &ColumnDescriptor) -> Result<()> {
    let (mut bytes, values) = (page.buffer().clone(), page.num_values() as usize);
    let stored = match *page {
        Page::DictionaryPage { .. } => return Ok(()),
        Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
            [(rep_level_encoding, None), (def_level_encoding, None)]
        }
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            [rep_levels_byte_len, def_levels_byte_len].map(|length| (Encoding::RLE, Some(length)))
        }
    };
    for (max_level, (encoding, length)) in
        [column.max_rep_level(), column.max_def_level()].into_iter().zip(stored)
    {
        let width = (i16::BITS - max_level.leading_zeros()) as usize;
        let length = match length {
            Some(length) => length as usize,
            None if width > 0 && encoding == Encoding::RLE => {
                bytes.try_get_u32_le().map_err(Error::corrupt)? as usize
            }
            None => (values * width).div_ceil(8),
        };
        let levels = split(&mut bytes, length)?;
        if width > 0 && encoding == Encoding::RLE {
            Runs::new(levels, width as u8)?.skip(values)?;
        }
    }
    let length_lists = match page.encoding() {
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => 0,
    };
    // A page of NULLs alone may have no values at all.
    let valid = bytes.is_empty()
        || (0..length_lists).all(|_| skip_deltas(&mut bytes, values as u64).is_some());
    valid
        .then_some(())
        .ok_or_else(|| Error::corrupt("a page lists more lengths than it has values"))
}

/// Steps over one DELTA_BINARY_PACKED list, if it has at most `most` values.
fn skip_deltas(bytes: &mut Bytes, most: u64) -> Option<()> {
    let [block, miniblocks, count, _first] = [(); 4].map(|()| varint(bytes));
    let (miniblocks, mut left) =
        (miniblocks?, count.filter(|&count| count <= most)?.saturating_sub(1));
    let per_miniblock = block?.checked_div(miniblocks)?;
    while left > 0 {
        varint(bytes)?;
        for width in split(bytes, miniblocks.try_into().ok()?).ok()? {
            let length = if left > 0 { per_miniblock.checked_mul(width.into())? / 8 } else { 0 };
            bytes.advance(bytes.len().min(length as usize));
            left = left.saturating_sub(per_miniblock);
        }
    }
    Some(())
}

fn varint(bytes: &mut Bytes) -> Option<u64> {
    let (value, length) = crate::bits::varint(bytes)?;
    bytes.advance(length);
    Some(value)
}
