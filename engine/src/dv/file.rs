//! Deletion vector files: a version byte, then entries of `size | payload | CRC-32`, big-endian.

use bytes::{Buf, Bytes};

use crate::storage::ReadableFile;
use crate::{Error, Result};

const VERSION: u8 = 1;
/// The offset of a file's first entry, just after the version byte.
pub(super) const FIRST_OFFSET: u64 = 1;
const FRAME_BYTES: u64 = 8;

/// Reads and checks the payload of `size` bytes whose entry starts at `offset`.
pub(super) fn read_entry(file: &dyn ReadableFile, offset: u64, size: u64) -> Result<Bytes> {
    let end = offset.saturating_add(size).saturating_add(FRAME_BYTES);
    if end > file.size() {
        return Err(Error::corrupt(format!(
            "it has {} bytes, but the deletion vector at offset {offset} ends at byte {end}",
            file.size()
        )));
    }
    let mut entry = file.submit(offset..end).wait()?;
    let stored_size = entry.try_get_u32().map_err(Error::corrupt)?;
    if u64::from(stored_size) != size {
        return Err(Error::corrupt(format!(
            "the deletion vector at offset {offset} has size {stored_size}, but the log says {size}"
        )));
    }
    let payload = entry.split_to(entry.len().min(size as usize));
    if entry.try_get_u32().map_err(Error::corrupt)? != crc32fast::hash(&payload) {
        return Err(Error::corrupt(format!(
            "the deletion vector at offset {offset} fails its checksum"
        )));
    }
    Ok(payload)
}

/// Packs payloads into the bytes of one file.
#[derive(Debug)]
pub struct FileEncoder {
    bytes: Vec<u8>,
}

impl Default for FileEncoder {
    fn default() -> Self {
        Self { bytes: vec![VERSION] }
    }
}

impl FileEncoder {
    /// Adds an entry for `payload`, and returns the offset to store in its descriptor.
    pub fn append(&mut self, payload: &[u8]) -> Result<u64> {
        let size = i32::try_from(payload.len())
            .map_err(|_| Error::Unsupported("deletion vectors of 2 GiB or more".into()))?;
        let offset = self.bytes.len() as u64;
        self.bytes.extend(size.to_be_bytes());
        self.bytes.extend(payload);
        self.bytes.extend(crc32fast::hash(payload).to_be_bytes());
        Ok(offset)
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }
}
