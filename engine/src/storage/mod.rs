//! The storage interface through which the engine reads and writes files. A host chooses the implementation.
//!
//! Reads are submitted now and waited for later, so that a slow store can work on many of them
//! while the task decodes. A location is whatever text the host's storage understands.

mod local;

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

pub use local::{LocalStorage, is_draft, spool};

/// A file system or an object store, whose files are named by locations.
pub trait Storage: Send + Sync {
    /// Opens a file for reading byte ranges.
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>>;

    /// Hints that an immutable file will soon be opened. The default does nothing.
    fn prefetch(&self, _location: &str) {}

    /// Starts a new file, and creates any folders that it needs. The file appears at `location` only
    /// when it is finished. If another file is there by then, finishing fails with `AlreadyExists`.
    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>>;

    /// Starts a file that replaces any other at `location` when it is finished. The default fails with `Unsupported`.
    fn replace(&self, _location: &str) -> io::Result<Box<dyn FileWriter>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Lists the files under a folder, at any depth, sorted by location.
    fn list(&self, folder: &str) -> io::Result<Vec<Listed>> {
        self.list_after(folder, "")
    }

    /// Like [`list`](Self::list), but returns only the files whose locations sort after `after`.
    fn list_after(&self, _folder: &str, _after: &str) -> io::Result<Vec<Listed>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Fails if the folder does not exist. Only a store that lists a missing folder as empty needs to implement this.
    fn check_folder(&self, _folder: &str) -> io::Result<()> {
        Ok(())
    }

    /// Lists the files, folders and symbolic links under a folder. Unlike [`list`](Self::list), it
    /// does not follow links.
    fn walk(&self, folder: &str) -> io::Result<Tree> {
        Ok(Tree { files: self.list(folder)?, ..Tree::default() })
    }

    /// Returns `location` with every symbolic link resolved.
    fn real_location(&self, location: &str) -> io::Result<String> {
        Ok(location.into())
    }

    /// Deletes one file. A missing file may fail with `NotFound`. The default fails with `Unsupported`.
    fn delete(&self, _location: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Deletes files that are all in one store, in any order. A file that is already gone is not an error.
    fn delete_all(&self, locations: &[String]) -> io::Result<()> {
        locations.iter().try_for_each(|location| match self.delete(location) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(io::Error::new(error.kind(), format!("{}: {error}", shown(location))))
            }
            _ => Ok(()),
        })
    }

    /// Deletes a folder if it is empty. An object store has no folders to delete.
    fn delete_empty_folder(&self, _location: &str) -> io::Result<()> {
        Ok(())
    }
}

/// The contents of a folder, at any depth.
#[derive(Debug, Clone, Default)]
pub struct Tree {
    pub files: Vec<Listed>,
    /// The subfolders. Each comes after its parent.
    pub folders: Vec<Listed>,
    /// The locations of symbolic links.
    pub links: Vec<String>,
}

/// Returns `location` in a form for messages. A URL loses its password, and its query, which can hold a signature.
pub fn shown(location: &str) -> String {
    let Some((scheme, rest)) = location.split_once("://") else { return location.into() };
    let after_colon = rest.split('/').next().and_then(|start| start.split_once(':'));
    let has_password = after_colon.is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let rest = rest.rsplit_once('@').filter(|_| has_password).map_or(rest, |(_, host)| host);
    let path = rest.split_once('?').filter(|(_, query)| query.contains('=')).map(|(path, _)| path);
    format!("{scheme}://{}", path.unwrap_or(rest))
}

/// A file in a listing.
#[derive(Debug, Clone)]
pub struct Listed {
    pub location: String,
    pub size: u64,
    pub modified: SystemTime,
}

impl Listed {
    /// The file's name, which is the last segment of its location.
    pub fn name(&self) -> &str {
        self.location.rsplit('/').next().unwrap_or_default()
    }

    /// The modification time, in milliseconds since the Unix epoch. An earlier time becomes 0.
    pub fn millis(&self) -> i64 {
        self.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
    }
}

/// An open file. A read is submitted first and waited for later, so that several can be in flight.
pub trait ReadableFile: Send + Sync {
    /// The file's size in bytes.
    fn size(&self) -> u64;

    /// The request size in bytes that suits the store. Longer ranges are read in pieces of about this size.
    fn preferred_read_size(&self) -> u64;

    /// Starts a read and returns at once. `range` lies within [`size`](Self::size).
    fn submit(&self, range: Range<u64>) -> Box<dyn PendingRead>;
}

/// Cuts a range of bytes into blocks of `size`, of which the last may be shorter.
pub(crate) fn blocks(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let size = size.max(1);
    range.clone().step_by(size as usize).map(move |start| start..range.end.min(start + size))
}

/// Returns a whole file's bytes in order, a block at a time, with several reads in flight.
pub fn read_through(file: &dyn ReadableFile) -> impl Iterator<Item = io::Result<Bytes>> {
    const READS_IN_FLIGHT: usize = 4;
    let mut reads = blocks(0..file.size(), file.preferred_read_size()).map(|own| file.submit(own));
    let mut pending = VecDeque::new();
    std::iter::from_fn(move || {
        pending.extend(reads.by_ref().take(READS_IN_FLIGHT - pending.len()));
        Some(pending.pop_front()?.wait())
    })
}

/// A read in progress. Dropping it abandons the read.
pub trait PendingRead: Send {
    /// Blocks until the read completes, and returns all bytes of the range. A short read is an error.
    fn wait(self: Box<Self>) -> io::Result<Bytes>;
}

/// A file being written. Dropping it unfinished aborts it.
pub trait FileWriter: io::Write + Send {
    /// Makes the whole file durable and visible at once. An error whose cause is [`NotDurable`] or
    /// [`InDoubt`] means that the file does or may exist all the same.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// The cause inside an error from [`FileWriter::finish`] when the file is there, but a crash of the
/// machine might still lose it.
#[derive(Debug, thiserror::Error)]
#[error("it was written, but could not be made durable: {0}")]
pub struct NotDurable(pub io::Error);

/// The cause inside an error from [`FileWriter::finish`] when the store may have written the file,
/// or may still write it later.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InDoubt(pub String);

impl InDoubt {
    /// Whether `error` has an `InDoubt` as its direct cause.
    pub fn is(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// A writer that discards all bytes, and creates no file.
pub struct DiscardingWriter;

impl io::Write for DiscardingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for DiscardingWriter {
    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_location_is_shown_with_its_port_and_without_its_password() {
    assert_eq!(shown("hdfs://host:9000/t/a@b/f.parquet"), "hdfs://host:9000/t/a@b/f.parquet");
    assert_eq!(shown("s3://key:se/cret@bucket/t?sig=1"), "s3://bucket/t");
}
