//! Storage on the local file system. A location is a path.

use std::fs::{File, Metadata, Permissions};
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tempfile::NamedTempFile;
use walkdir::{DirEntry, WalkDir};

use super::{FileWriter, Listed, NotDurable, PendingRead, ReadableFile, Storage, Tree};

/// The preferred read size. A block this small is still in the processor's cache when it is decompressed.
const READ_SIZE: u64 = 256 << 10;

/// The prefix of a new file's temporary name. It is not hidden, so that any engine's VACUUM removes
/// a draft that a killed process left behind.
const DRAFT_PREFIX: &str = "weir-draft-";
/// The prefix of the temporary name of a file that replaces another. Spark ignores names with a leading dot.
const HIDDEN_DRAFT_PREFIX: &str = ".weir-";

/// Whether a file's name is the temporary name of a file that Weir has not finished.
pub fn is_draft(name: &str) -> bool {
    name.starts_with(DRAFT_PREFIX) || name.starts_with(HIDDEN_DRAFT_PREFIX)
}

/// Copies a stream that can be read only once, such as a pipe, into a temporary file. The file has
/// no name, so it cannot outlive the process.
pub fn spool(mut bytes: impl io::Read) -> io::Result<Arc<dyn ReadableFile>> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut bytes, &mut file)?;
    readable(file)
}

fn readable(file: File) -> io::Result<Arc<dyn ReadableFile>> {
    Ok(Arc::new(LocalFile { size: file.metadata()?.len(), file: Arc::new(file) }))
}

/// The local file system. A new file is written under a temporary name, synced, and then renamed.
#[derive(Debug, Clone, Copy, Default)]
pub struct LocalStorage;

impl Storage for LocalStorage {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        readable(File::open(location)?)
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        let path = std::path::absolute(location)?;
        let start =
            || create_folder(folder_of(&path)).and_then(|()| draft_beside(&path, DRAFT_PREFIX));
        let draft = match start() {
            // VACUUM removed the folder while it was still empty.
            Err(error) if error.kind() == io::ErrorKind::NotFound => start(),
            draft => draft,
        }?;
        Ok(Box::new(LocalWriter { draft, path, replaces: false, unstarted: 0..0 }))
    }

    fn replace(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        let path = std::path::absolute(location)?;
        let draft = draft_beside(&path, HIDDEN_DRAFT_PREFIX)?;
        Ok(Box::new(LocalWriter { draft, path, replaces: true, unstarted: 0..0 }))
    }

    fn list_after(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        let mut files = Vec::new();
        let entries = WalkDir::new(folder).follow_links(true).into_iter();
        let is_wanted =
            |entry: &DirEntry| entry.file_type().is_dir() || entry.path().as_os_str() > after;
        for entry in present(entries.filter_entry(is_wanted)) {
            let (listed, metadata) = entry?;
            files.extend(metadata.is_file().then_some(listed));
        }
        // No file name contains a NUL byte, so this sorts paths component by component.
        files.sort_by_cached_key(|file| file.location.replace('/', "\0"));
        Ok(files)
    }

    fn walk(&self, folder: &str) -> io::Result<Tree> {
        let mut tree = Tree::default();
        for entry in present(WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter()) {
            match entry? {
                (file, metadata) if metadata.is_file() => tree.files.push(file),
                (folder, metadata) if metadata.is_dir() => tree.folders.push(folder),
                (link, metadata) if metadata.is_symlink() => tree.links.push(link.location),
                _ => {}
            }
        }
        Ok(tree)
    }

    fn real_location(&self, location: &str) -> io::Result<String> {
        Ok(Path::new(location).canonicalize()?.to_string_lossy().into())
    }

    fn delete(&self, location: &str) -> io::Result<()> {
        std::fs::remove_file(location)
    }

    fn delete_empty_folder(&self, location: &str) -> io::Result<()> {
        std::fs::remove_dir(location).or_else(|error| match error.kind() {
            io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::NotFound => Ok(()),
            _ => Err(error),
        })
    }
}

/// Adds the metadata to each entry of a walk. Entries that another process renames or deletes meanwhile are skipped.
fn present(
    entries: impl Iterator<Item = walkdir::Result<DirEntry>>,
) -> impl Iterator<Item = io::Result<(Listed, Metadata)>> {
    let is_gone = |error: &walkdir::Error| {
        error.depth() > 0
            && error.io_error().is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound)
    };
    let described = entries.map(|entry| entry.and_then(|entry| Ok((entry.metadata()?, entry))));
    described.filter(move |found| !found.as_ref().is_err_and(is_gone)).map(|found| {
        let (metadata, entry) = found?;
        let location = entry.path().to_string_lossy().into();
        Ok((Listed { location, size: metadata.len(), modified: metadata.modified()? }, metadata))
    })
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

/// Creates `folder` and any missing ancestors. Each parent is synced, because a new folder must be
/// as durable as the files in it.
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
        // Ask the kernel to fetch the range in the background. This is only a hint, so errors are ignored.
        // A small file that is read whole is read at once, so there the hint would only add a system call.
        #[cfg(target_os = "linux")]
        if let Some(length) =
            NonZeroU64::new(range.end - range.start).filter(|length| length.get() < self.size)
        {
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

/// Write-back is started after every this many bytes, so that the final sync has little left to wait for.
const WRITE_BACK_BYTES: u64 = 2 << 20;

struct LocalWriter {
    draft: NamedTempFile,
    path: PathBuf,
    replaces: bool,
    /// The range of the file for which write-back has not been started yet.
    unstarted: Range<u64>,
}

impl Write for LocalWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.draft.as_file_mut().write(bytes)?;
        self.unstarted.end += written as u64;
        let Range { start, end } = self.unstarted;
        if end - start >= WRITE_BACK_BYTES {
            // On Linux, this starts write-back of dirty pages and leaves them cached. It is only a hint.
            let _ = rustix::fs::fadvise(
                self.draft.as_file(),
                start,
                NonZeroU64::new(end - start),
                rustix::fs::Advice::DontNeed,
            );
            self.unstarted.start = end;
        }
        Ok(written)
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
