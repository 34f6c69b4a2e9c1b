//! Compresses a page with Snappy, but stores the blocks that barely compress as literals.
//!
//! Hashes and other random text have many four-byte matches, which save almost nothing. Snappy is
//! slowest on such data, both to write and to read. It compresses each 64 KiB block independently,
//! so a stream can mix compressed blocks with blocks that are a single literal.

use std::io;

use snap::raw::{Encoder, max_compress_len};

use super::push_varint;
use crate::bits::varint;

const BLOCK_BYTES: usize = 64 << 10;
/// After a block that barely compressed, this much of the next block is compressed as a sample, to
/// see whether the data has changed.
const PROBE_BYTES: usize = 2 << 10;
/// The tag of a literal whose length minus one is in the next two bytes.
const LONG_LITERAL: u8 = 61 << 2;

/// Returns `page` as a raw Snappy stream, which any Snappy decoder can read.
pub fn compress(page: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = Vec::with_capacity(max_compress_len(page.len()));
    push_varint(page.len() as u64, &mut stream);
    let mut encoder = Encoder::new();
    let mut scratch = vec![0; max_compress_len(page.len().min(BLOCK_BYTES))];
    let mut is_gaining = true;
    for block in page.chunks(BLOCK_BYTES) {
        if !is_gaining
            && let Some(probe) = block.get(..PROBE_BYTES)
            && !gains(probe, elements(&mut encoder, probe, &mut scratch)?)
        {
            stream.push(LONG_LITERAL);
            stream.extend(((block.len() - 1) as u16).to_le_bytes());
            stream.extend_from_slice(block);
            continue;
        }
        let compressed = elements(&mut encoder, block, &mut scratch)?;
        is_gaining = gains(block, compressed);
        stream.extend_from_slice(compressed);
    }
    Ok(stream)
}

/// Whether compression is worthwhile: the plain bytes are more than a tenth longer than the compressed ones.
fn gains(plain: &[u8], compressed: &[u8]) -> bool {
    plain.len() > compressed.len() + compressed.len() / 10
}

/// Compresses `block` into `out`, and returns the stream without its length prefix.
fn elements<'a>(encoder: &mut Encoder, block: &[u8], out: &'a mut [u8]) -> io::Result<&'a [u8]> {
    let end = encoder.compress(block, out)?;
    let (_, start) = varint(&out[..end]).ok_or(io::ErrorKind::InvalidData)?;
    Ok(&out[start..end])
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn letters(rng: &mut StdRng, alphabet: &[u8], length: usize) -> Vec<u8> {
        (0..length).map(|_| *alphabet.choose(rng).unwrap()).collect()
    }

    #[test]
    fn the_snap_crate_reads_back_any_mix_of_blocks() {
        let lengths = [0, 1, 61, PROBE_BYTES, BLOCK_BYTES - 1, BLOCK_BYTES, 2 * BLOCK_BYTES + 1];
        for seed in 0..60 {
            let (rng, mut page) = (&mut StdRng::seed_from_u64(seed), Vec::new());
            for _ in 0..seed % 5 {
                let alphabet = *[&b"a"[..], b"ab", b"0123456789abcdef"].choose(rng).unwrap();
                let length = *lengths.choose(rng).unwrap();
                page.extend(letters(rng, alphabet, length));
            }
            let read = snap::raw::Decoder::new().decompress_vec(&compress(&page).unwrap());
            assert!(read.unwrap() == page, "seed {seed}");
        }
    }

    #[test]
    fn only_the_blocks_that_gain_little_are_left_as_they_are() {
        let rng = &mut StdRng::seed_from_u64(0);
        let random = letters(rng, b"0123456789abcdef", 4 * BLOCK_BYTES);
        let repetitive = letters(rng, b"ab", 4 * BLOCK_BYTES);
        let stock = |page: &[u8]| Encoder::new().compress_vec(page).unwrap();
        assert!(compress(&repetitive).unwrap() == stock(&repetitive));
        assert!(compress(&random).unwrap().ends_with(&random[3 * BLOCK_BYTES..]));
        let both = [random, repetitive].concat();
        assert!(compress(&both).unwrap().len() < stock(&both).len() * 11 / 10);
    }
}
