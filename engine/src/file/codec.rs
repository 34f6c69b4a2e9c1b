//! Compresses pages, and decompresses them into reusable buffers.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, Cursor, Read, Write};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::basic::CompressionCodec as Codec;

use crate::kernels::Simd;
use crate::{Error, Result};

/// How many page buffers to keep for reuse. A batch of strings can still point into the previous page.
const BUFFERS_KEPT: usize = 2;

/// Brotli's default quality, which is its highest, is a hundred times slower than the other codecs.
const BROTLI_QUALITY: i32 = 5;
/// Hadoop's LZ4 decompressor has a buffer of 256 KiB by default.
const HADOOP_BLOCK_BYTES: usize = 128 << 10;

thread_local! {
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
    /// Reused, because creating a context clears tables that are larger than most pages.
    static ZSTD_COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
}

/// Decompresses the pages of one column chunk, and reuses a page's buffer once no array points into it.
pub struct Decompressor {
    codec: Codec,
    simd: Simd,
    buffers: Vec<Arc<Vec<u8>>>,
}

struct SharedBuffer(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Decompressor {
    pub fn new(codec: Codec, simd: Simd) -> Self {
        Self { codec, simd, buffers: Vec::new() }
    }

    /// Drops the buffers kept for reuse. Call this after a page, such as a dictionary, whose buffer
    /// would not suit the pages that follow.
    pub fn release_buffers(&mut self) {
        self.buffers.clear();
    }

    /// Decompresses `stored` into a page of `size` bytes, of which the first `plain` are stored
    /// uncompressed. Fails if the result has another size. With no codec, `stored` is returned as it is.
    pub fn page(&mut self, stored: Bytes, plain: usize, size: usize) -> Result<Bytes> {
        if self.codec == Codec::UNCOMPRESSED {
            return Ok(stored);
        }
        if plain > stored.len().min(size) || size / max_ratio(self.codec) > stored.len() {
            return Err(Error::corrupt(format!(
                "a page of {} bytes claims to hold {size}",
                stored.len()
            )));
        }
        // A page that holds only NULLs may have no valid compressed stream after its levels.
        if plain == size {
            return Ok(stored.slice(..size));
        }
        let free = self.buffers.iter().position(|buffer| Arc::strong_count(buffer) == 1);
        let mut buffer =
            free.map(|free| Arc::unwrap_or_clone(self.buffers.remove(free))).unwrap_or_default();
        let written = match self.codec {
            // Only the zstd decoder can write to uninitialized memory.
            Codec::ZSTD => {
                if buffer.capacity() < size {
                    buffer = Vec::with_capacity(with_room(size));
                }
                buffer.clear();
                buffer.extend_from_slice(&stored[..plain]);
                let mut end = Cursor::new(&mut buffer);
                end.set_position(plain as u64);
                ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(&stored[plain..], &mut end))
                    .map_err(damaged)?
            }
            codec => {
                if buffer.len() < size {
                    // Zeroed memory is mapped lazily, so a corrupt size costs only what is really written. Many
                    // chunks have only one page, so spare room is added only after a page has outgrown the buffer.
                    buffer = vec![0; if buffer.is_empty() { size } else { with_room(size) }];
                }
                buffer[..plain].copy_from_slice(&stored[..plain]);
                decompress(codec, self.simd, &stored[plain..], &mut buffer[plain..size])?
            }
        };
        if plain + written != size {
            return Err(Error::corrupt(format!(
                "a page holds {} bytes, not {size}",
                plain + written
            )));
        }
        let buffer = Arc::new(buffer);
        self.buffers.insert(0, buffer.clone());
        self.buffers.truncate(BUFFERS_KEPT);
        Ok(Bytes::from_owner(SharedBuffer(buffer)).slice(..size))
    }
}

/// Compresses one page. `LZ4` uses Hadoop's framing. Fails for a codec that Weir does not support.
pub fn compress(codec: Codec, page: Bytes) -> Result<Bytes> {
    let mut stored = Vec::new();
    match codec {
        Codec::UNCOMPRESSED => return Ok(page),
        Codec::SNAPPY => stored = super::snappy::compress(&page)?,
        Codec::ZSTD => stored = ZSTD_COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(&page))?,
        Codec::GZIP => {
            let mut stream = flate2::write::GzEncoder::new(&mut stored, Default::default());
            stream.write_all(&page)?;
            stream.finish()?;
        }
        Codec::BROTLI => {
            let options =
                brotli::enc::BrotliEncoderParams { quality: BROTLI_QUALITY, ..Default::default() };
            brotli::BrotliCompress(&mut &page[..], &mut stored, &options)?;
        }
        Codec::LZ4_RAW => stored = lz4_flex::compress(&page),
        Codec::LZ4 => {
            for block in page.chunks(HADOOP_BLOCK_BYTES) {
                let compressed = lz4_flex::compress(block);
                stored.extend((block.len() as u32).to_be_bytes());
                stored.extend((compressed.len() as u32).to_be_bytes());
                stored.extend(compressed);
            }
        }
        _ => return Err(Error::Unsupported(format!("the compression codec {codec}"))),
    }
    // The page stays in memory until its row group ends, so free the capacity reserved for the worst case.
    Ok(stored.into_boxed_slice().into())
}

/// The greatest compression ratio that a codec can reach, derived from its format's longest copy or block.
fn max_ratio(codec: Codec) -> usize {
    match codec {
        Codec::SNAPPY => 22,
        Codec::LZ4 | Codec::LZ4_RAW => 256,
        Codec::GZIP => 1032,
        Codec::ZSTD => 1 << 15,
        _ => 1 << 21,
    }
}

fn decompress(codec: Codec, simd: Simd, input: &[u8], output: &mut [u8]) -> Result<usize> {
    match codec {
        Codec::SNAPPY => simd.snappy(input, output).ok_or_else(|| damaged("it is not Snappy")),
        Codec::GZIP => fill(flate2::bufread::MultiGzDecoder::new(input), output).map_err(damaged),
        Codec::BROTLI => fill(brotli::Decompressor::new(input, 4096), output).map_err(damaged),
        // Hadoop frames its blocks. Other writers once stored a bare block under the same name.
        Codec::LZ4 if hadoop_lz4(input, output).is_some() => Ok(output.len()),
        Codec::LZ4 | Codec::LZ4_RAW => lz4_flex::decompress_into(input, output).map_err(damaged),
        _ => Err(Error::Unsupported(format!("the compression codec {codec}"))),
    }
}

fn damaged(cause: impl Display) -> Error {
    Error::corrupt(format!("a page does not decompress: {cause}"))
}

/// Rounds a buffer size up. A column's pages are nearly equal in size, so the buffer of one then fits the next.
fn with_room(size: usize) -> usize {
    size.next_multiple_of(size.next_power_of_two().div_ceil(8))
}

fn fill(mut stream: impl Read, output: &mut [u8]) -> io::Result<usize> {
    stream.read_exact(output)?;
    // One more read verifies the stream's own checksum, and makes the count too high if the stream has extra data.
    Ok(output.len() + stream.read(&mut [0])?)
}

/// Decompresses Hadoop's LZ4 framing. Each frame is its decompressed length, followed by blocks
/// that are each prefixed with their compressed length.
fn hadoop_lz4(mut input: &[u8], mut output: &mut [u8]) -> Option<()> {
    while !output.is_empty() {
        let mut frame = output.split_off_mut(..input.try_get_u32().ok()? as usize)?;
        while !frame.is_empty() {
            let length = input.try_get_u32().ok()? as usize;
            let written = lz4_flex::decompress_into(input.split_off(..length)?, frame).ok()?;
            frame = &mut frame[written..];
        }
    }
    Some(())
}
