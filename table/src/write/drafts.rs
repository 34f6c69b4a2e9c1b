//! Storage that remembers the files that a command has written and not yet committed.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use weir_engine::storage::{Discard, FileWriter, Listed, ReadableFile, Storage, Tree};

use crate::{Error, Result};

pub struct Drafts {
    pub storage: Arc<dyn Storage>,
    /// In a dry run, files go nowhere.
    discard: bool,
    locations: Mutex<Vec<String>>,
}

impl Drafts {
    pub fn new(storage: Arc<dyn Storage>, discard: bool) -> Self {
        Self { storage, discard, locations: Mutex::default() }
    }

    /// Oldest first.
    pub fn locations(&self) -> Vec<String> {
        self.locations.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn removed_on_failure<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().inspect_err(|error| {
            let locations = self.locations();
            if let Some((first, others)) = locations.split_at_checked(1)
                && !matches!(error, Error::UnknownOutcome { .. })
            {
                // What cannot be removed here is in no version, so VACUUM will take it. In a new
                // target, the first file is the marker that vouches for the others.
                let storage = &self.storage;
                drop(storage.delete_all(others).and_then(|()| storage.delete_all(first)));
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

    fn walk(&self, folder: &str) -> io::Result<Tree> {
        self.storage.walk(folder)
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        if self.discard {
            return Ok(Box::new(Discard));
        }
        self.locations.lock().unwrap_or_else(PoisonError::into_inner).push(location.into());
        self.storage.create_new(location)
    }
}
