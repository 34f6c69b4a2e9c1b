//! Writes an object, which appears whole or not at all.

use std::io::{self, ErrorKind, Write};

use bytes::Bytes;
use object_store::PutMode;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use tokio::io::AsyncWriteExt;
use weir_engine::storage::{FileWriter, InDoubt};

use super::client::Client;

/// The size of each part of a multipart upload. S3 allows 10,000 parts, so an object can have 80 GB.
const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 3;

/// Writes an object unconditionally: in one request if it is small, and as a multipart upload otherwise.
pub struct Upload {
    client: Client,
    /// `None` once the upload has been finished.
    writer: Option<BufWriter>,
    has_failed: bool,
}

impl Upload {
    pub fn new(client: Client, path: Path) -> Self {
        let writer = BufWriter::with_capacity(client.store.clone(), path, PART_BYTES);
        let writer = Some(writer.with_max_concurrency(PARTS_IN_FLIGHT));
        Self { client, writer, has_failed: false }
    }

    /// Returns the writer, unless a write has failed. A failed writer has lost bytes, so it must take no more.
    fn usable(&mut self) -> io::Result<&mut BufWriter> {
        let writer = self.writer.as_mut().filter(|_| !self.has_failed);
        writer.ok_or_else(|| io::Error::other("an earlier part of the upload failed"))
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (client, part) = (self.client.clone(), &bytes[..bytes.len().min(PART_BYTES)]);
        let sent = client.wait(self.usable()?.put(Bytes::copy_from_slice(part)));
        self.has_failed = sent.is_err();
        sent.map(|()| part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let client = self.client.clone();
        let finished = client.runtime.block_on(self.usable()?.shutdown());
        self.writer = None;
        finished.map_err(|error| match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(cause) => client.explain(cause),
            None => io::Error::other(client.censor.text(&error)),
        })
    }
}

impl Drop for Upload {
    /// A store keeps the parts of an upload, and charges for them, until it is aborted.
    fn drop(&mut self) {
        self.writer.iter_mut().for_each(|writer| drop(self.client.wait(writer.abort())));
    }
}

/// Buffers an object and writes it with one conditional put, which fails if the object exists.
pub struct Exclusive {
    client: Client,
    path: Path,
    bytes: Vec<u8>,
}

impl Exclusive {
    pub fn new(client: Client, path: Path) -> Self {
        Self { client, path, bytes: Vec::new() }
    }
}

impl Write for Exclusive {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Write::write(&mut self.bytes, bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for Exclusive {
    /// Errors are marked as in doubt: the client retries by itself, so even a refusal can follow an attempt that the
    /// store has applied or still will.
    fn finish(self: Box<Self>) -> io::Result<()> {
        let put = self.client.store.put_opts(&self.path, self.bytes.into(), PutMode::Create.into());
        self.client.wait(put).map(drop).map_err(|error| match error.kind() {
            ErrorKind::Unsupported => error,
            kind => io::Error::new(kind, InDoubt(error.to_string())),
        })
    }
}
