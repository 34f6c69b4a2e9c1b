//! Storage on the local file system. A location is a path.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tempfile::NamedTempFile;

use super::{FileWriter, PendingRead, ReadableFile, Storage};

/// Small enough to be still in the processor's cache when it is decompressed.
const READ_SIZE: u64 = 256 << 10;

#[derive(Debug, Clone, Copy, Default)]
pub struct LocalStorage;

impl Storage for LocalStorage {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        let file = File::open(location)?;
        Ok(Arc::new(LocalFile { size: file.metadata()?.len(), file: Arc::new(file) }))
    }

    fn create(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        let path = std::path::absolute(location)?;
        let permissions =
            path.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
        // Spark ignores names that start with a dot. The umask narrows the permissions.
        let draft = tempfile::Builder::new()
            .prefix(".weir-")
            .permissions(permissions)
            .tempfile_in(folder_of(&path))
            .map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("its folder cannot be written to: {}", error.kind()),
                )
            })?;
        Ok(Box::new(LocalWriter { draft, path }))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

struct LocalFile {
    file: Arc<File>,
    size: u64,
}

impl ReadableFile for LocalFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn preferred_read_size(&self) -> u64 {
        READ_SIZE
    }

    fn submit(&self, range: Range<u64>) -> Box<dyn PendingRead> {
        // The system fetches the range in the background. It is only a hint, so it may fail.
        #[cfg(target_os = "linux")]
        if let Some(length) = std::num::NonZeroU64::new(range.end - range.start) {
            let _ = rustix::fs::fadvise(
                &self.file,
                range.start,
                Some(length),
                rustix::fs::Advice::WillNeed,
            );
        }
        Box::new(LocalRead { file: self.file.clone(), range })
    }
}

struct LocalRead {
    file: Arc<File>,
    range: Range<u64>,
}

impl PendingRead for LocalRead {
    fn wait(self: Box<Self>) -> io::Result<Bytes> {
        let length = (self.range.end - self.range.start) as usize;
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let offset = self.range.start + bytes.len() as u64;
            match rustix::io::pread(&self.file, rustix::buffer::spare_capacity(&mut bytes), offset)
            {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        bytes.truncate(length);
        Ok(bytes.into())
    }
}

struct LocalWriter {
    draft: NamedTempFile,
    path: PathBuf,
}

impl Write for LocalWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.draft.as_file_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.draft.as_file_mut().flush()
    }
}

impl FileWriter for LocalWriter {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.draft.as_file().sync_all()?;
        self.draft.persist(&self.path)?;
        File::open(folder_of(&self.path))?.sync_all()
    }

    fn abort(self: Box<Self>) -> io::Result<()> {
        self.draft.close()
    }
}
