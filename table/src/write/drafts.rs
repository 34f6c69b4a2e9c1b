//! Storage that remembers the files that a command has written and not yet committed.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use weir_engine::storage::{
    DiscardingWriter, FileWriter, InDoubt, Listed, ReadableFile, Storage, Tree,
};
use weir_host::vacancy;

use crate::{Error, Result};

/// Storage that tracks a command's new files, so that they can be removed if it fails.
pub struct Drafts {
    pub storage: Arc<dyn Storage>,
    /// Whether new files are discarded and not written, as in a dry run.
    discard: bool,
    locations: Mutex<Vec<String>>,
    /// Whether the store gave no answer to the write of some file, which may therefore still appear after it is
    /// removed.
    has_doubts: Arc<AtomicBool>,
}

impl Drafts {
    pub fn new(storage: Arc<dyn Storage>, discard: bool) -> Self {
        Self { storage, discard, locations: Mutex::default(), has_doubts: Arc::default() }
    }

    /// Returns the locations of the files created so far, oldest first.
    pub fn locations(&self) -> Vec<String> {
        self.locations.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Runs `work`, and deletes the tracked files if it fails. They are kept if the commit's outcome is unknown.
    pub fn removed_on_failure<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().inspect_err(|error| {
            let locations = self.locations();
            if let Some((first, others)) = locations.split_at_checked(1)
                && !matches!(error, Error::UnknownOutcome { .. })
            {
                // A file that cannot be deleted here is in no version, so VACUUM will delete it. In a new table, the
                // first file is the claim that marks the others as Weir's, so it is deleted last or kept.
                let is_needed = |location: &&String| {
                    self.has_doubts.load(Ordering::Relaxed)
                        && location.rsplit('/').next().is_some_and(vacancy::is_claim)
                };
                let first =
                    Vec::from_iter(first.iter().filter(|location| !is_needed(location)).cloned());
                drop(
                    self.storage.delete_all(others).and_then(|()| self.storage.delete_all(&first)),
                );
            }
        })
    }
}

impl Storage for Drafts {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        self.storage.open(location)
    }

    fn prefetch(&self, location: &str) {
        self.storage.prefetch(location);
    }

    fn list_after(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        self.storage.list_after(folder, after)
    }

    fn check_folder(&self, folder: &str) -> io::Result<()> {
        self.storage.check_folder(folder)
    }

    fn real_location(&self, location: &str) -> io::Result<String> {
        self.storage.real_location(location)
    }

    fn walk(&self, folder: &str) -> io::Result<Tree> {
        self.storage.walk(folder)
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        if self.discard {
            return Ok(Box::new(DiscardingWriter));
        }
        self.locations.lock().unwrap_or_else(PoisonError::into_inner).push(location.into());
        let file = self.storage.create_new(location)?;
        Ok(Box::new(Draft { file, has_doubts: self.has_doubts.clone() }))
    }
}

struct Draft {
    file: Box<dyn FileWriter>,
    has_doubts: Arc<AtomicBool>,
}

impl io::Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl FileWriter for Draft {
    fn finish(self: Box<Self>) -> io::Result<()> {
        let Self { file, has_doubts } = *self;
        file.finish()
            .inspect_err(|error| _ = has_doubts.fetch_or(InDoubt::is(error), Ordering::Relaxed))
    }
}
