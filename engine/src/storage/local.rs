//! Storage on the local file system. A location is a path.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tempfile::NamedTempFile;
use walkdir::{DirEntry, WalkDir};

use super::{FileWriter, Listed, NotDurable, PendingRead, ReadableFile, Storage};

/// Small enough to be still in the processor's cache when it is decompressed.
const READ_SIZE: u64 = 256 << 10;

#[derive(Debug, Clone, Copy, Default)]
pub struct LocalStorage;

impl Storage for LocalStorage {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        let file = File::open(location)?;
        Ok(Arc::new(LocalFile { size: file.metadata()?.len(), file: Arc::new(file) }))
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        let path = std::path::absolute(location)?;
        create_folder(folder_of(&path))?;
        // VACUUM removes a draft that a killed process left, but not if its name is hidden.
        let draft = draft_beside(&path, "weir-draft-")?;
        Ok(Box::new(LocalWriter { draft, path, replaces: false }))
    }

    fn replace(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        let path = std::path::absolute(location)?;
        // Spark ignores names that start with a dot.
        Ok(Box::new(LocalWriter { draft: draft_beside(&path, ".weir-")?, path, replaces: true }))
    }

    fn list_after(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        let mut files = Vec::new();
        let entries = WalkDir::new(folder).follow_links(true).into_iter();
        let is_wanted =
            |entry: &DirEntry| entry.file_type().is_dir() || entry.path().as_os_str() > after;
        for entry in entries.filter_entry(is_wanted) {
            let (metadata, entry) = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                // Another process renamed or deleted it meanwhile.
                Err(error)
                    if error.depth() > 0
                        && error
                            .io_error()
                            .is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound) =>
                {
                    continue;
                }
                found => found?,
            };
            if metadata.is_file() {
                files.push(Listed {
                    location: entry.path().to_string_lossy().into(),
                    size: metadata.len(),
                    modified: metadata.modified()?,
                });
            }
        }
        files.sort_unstable_by(|a, b| a.location.split('/').cmp(b.location.split('/')));
        Ok(files)
    }

    fn delete(&self, location: &str) -> io::Result<()> {
        std::fs::remove_file(location)
    }
}

fn draft_beside(path: &Path, prefix: &str) -> io::Result<NamedTempFile> {
    // The umask narrows the permissions.
    let permissions =
        path.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
    let draft = tempfile::Builder::new()
        .prefix(prefix)
        .permissions(permissions)
        .tempfile_in(folder_of(path));
    draft.map_err(|error| {
        io::Error::new(error.kind(), format!("its folder cannot be written to: {}", error.kind()))
    })
}

/// A new folder must be as durable as the files in it.
fn create_folder(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.exists()) else { return Ok(()) };
    create_folder(parent)?;
    std::fs::create_dir_all(folder)?;
    File::open(parent)?.sync_all()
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
    replaces: bool,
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
        if self.replaces {
            self.draft.persist(&self.path)
        } else {
            self.draft.persist_noclobber(&self.path)
        }?;
        let synced = File::open(folder_of(&self.path)).and_then(|folder| folder.sync_all());
        synced.map_err(|error| io::Error::other(NotDurable(error)))
    }
}
