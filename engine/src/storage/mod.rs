//! Where bytes come from and go to. A host chooses the implementation.
//!
//! Reads are submitted now and waited for later, so that a slow store can work on many of them
//! while the task decodes. A location is whatever text the host's storage understands.

mod local;

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

pub use local::{LocalStorage, is_draft, spool};

/// A file system or an object store, whose files are named by locations.
pub trait Storage: Send + Sync {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>>;

    /// A hint that a file, which never changes, will soon be opened.
    fn prefetch(&self, _location: &str) {}

    /// Starts a file, which appears at `location`, in any folders that it needs, only when it is
    /// finished. If another is there by then, finishing fails with `AlreadyExists`.
    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>>;

    /// Starts a file, which takes the place of any other at `location` when it is finished.
    fn replace(&self, _location: &str) -> io::Result<Box<dyn FileWriter>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The files under a folder, at any depth, in the order of their locations.
    fn list(&self, folder: &str) -> io::Result<Vec<Listed>> {
        self.list_after(folder, "")
    }

    /// Those of them whose locations sort after `after`.
    fn list_after(&self, _folder: &str, _after: &str) -> io::Result<Vec<Listed>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Fails for a folder that does not exist, in a store where listing one does not.
    fn check_folder(&self, _folder: &str) -> io::Result<()> {
        Ok(())
    }

    /// Everything under a folder. Unlike [`list`](Self::list), it follows no link.
    fn walk(&self, folder: &str) -> io::Result<Tree> {
        Ok(Tree { files: self.list(folder)?, ..Tree::default() })
    }

    /// The location of a file with every link resolved.
    fn real_location(&self, location: &str) -> io::Result<String> {
        Ok(location.into())
    }

    fn delete(&self, _location: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Deletes files of one store, in any order. A file that is already gone is no error.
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
    /// Each comes after the folder that holds it.
    pub folders: Vec<Listed>,
    /// The locations of symbolic links.
    pub links: Vec<String>,
}

/// A location for a message: a URL loses its password and its query, which can hold a signature.
pub fn shown(location: &str) -> String {
    let Some((scheme, rest)) = location.split_once("://") else { return location.into() };
    let has_password = rest.split('/').next().is_some_and(|start| start.contains(':'));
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
    /// The last part of its location.
    pub fn name(&self) -> &str {
        self.location.rsplit('/').next().unwrap_or_default()
    }

    /// Its time, in milliseconds since 1970.
    pub fn millis(&self) -> i64 {
        self.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
    }
}

/// An open file. A read is submitted first and waited for later, so that several can be in flight.
pub trait ReadableFile: Send + Sync {
    fn size(&self) -> u64;

    /// The size of request that suits the store. Longer stretches are read in pieces of about this.
    fn preferred_read_size(&self) -> u64;

    /// Starts a read and returns at once. `range` lies within [`size`](Self::size).
    fn submit(&self, range: Range<u64>) -> Box<dyn PendingRead>;
}

/// A read in progress. Dropping it abandons the read.
pub trait PendingRead: Send {
    /// Gives all the bytes of the range, or an error.
    fn wait(self: Box<Self>) -> io::Result<Bytes>;
}

/// A file being written. Dropping it unfinished aborts it.
pub trait FileWriter: io::Write + Send {
    /// Makes the file durable and visible, whole.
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
    pub fn is(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// A file that goes nowhere.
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
