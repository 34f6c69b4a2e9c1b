//! Caches a log's listing and its open files while one version of its table is in use.
//!
//! Finding the table, the kernel's snapshot and Weir's replay each ask for the same few files, one after
//! another. In an object store, every such request would be another round trip.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weir_engine::storage::{FileWriter, Listed, ReadableFile, Storage};
use weir_host::location::Root;

use super::LogFile;
use crate::storage::Address;

/// The most files to keep open. Each open object holds its last 256 KiB in memory.
const MOST_OPEN: usize = 128;
const MOST_PREFETCHED: usize = 32;
const CHECKPOINT_HINT: &str = "/_last_checkpoint";

/// Storage for one log, which answers a repeated listing or open from memory.
pub struct LogCache {
    storage: Arc<dyn Storage>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    listing: Option<CachedListing>,
    /// The open files, by location. `None` records that `_last_checkpoint` is missing.
    opened: HashMap<String, Option<Arc<dyn ReadableFile>>>,
    has_snapshot: bool,
    /// The version whose files are still to be prefetched.
    wanted: Option<u64>,
}

struct CachedListing {
    folder: String,
    /// The listing has only the files whose locations sort after this one.
    after: String,
    files: Arc<[Listed]>,
}

impl LogCache {
    pub fn new(storage: Arc<dyn Storage>) -> Arc<Self> {
        Arc::new(Self { storage, known: Mutex::default() })
    }

    /// Call this before building a snapshot of `version`, or of the latest version for `None`. For every snapshot but
    /// the first it clears the cache, since the log may have changed.
    pub(super) fn start_snapshot(&self, version: Option<u64>) {
        let mut known = self.known();
        if known.has_snapshot {
            *known = Known::default();
        }
        (known.has_snapshot, known.wanted) = (true, version.or(Some(u64::MAX)));
    }

    /// Returns the files of `folder` sorted by location, and the index of the first that sorts after `after`.
    pub(super) fn listing(&self, folder: &str, after: &str) -> io::Result<(Arc<[Listed]>, usize)> {
        let mut known = self.known();
        let files = match known.listing.as_ref().filter(|last| last.folder == folder) {
            Some(last) if *last.after <= *after => last.files.clone(),
            last => {
                // The kernel searches backwards for a checkpoint, and lists to the end of the log at each
                // step. So its second step gets the whole folder, and the others cost nothing.
                let after = if last.is_some() { "" } else { after };
                let mut files = self.storage.list_after(folder, after)?;
                files.sort_by(|a, b| a.location.cmp(&b.location));
                let listing = CachedListing {
                    folder: folder.into(),
                    after: after.into(),
                    files: files.into(),
                };
                known.listing.insert(listing).files.clone()
            }
        };
        let first = files.partition_point(|file| *file.location <= *after);
        Ok((files, first))
    }

    /// Starts to fetch what the snapshot will read: its checksum, its last commits and its checkpoint.
    pub(super) fn prefetch_snapshot(&self, listed: &[Listed], root: &Root) {
        let Some(wanted) = self.known().wanted.take() else { return };
        let files = listed.iter().rev().filter_map(|file| LogFile::parse(file, root));
        let (mut latest, mut checkpoint) = (None, None);
        let needed = files.filter(|file| file.version <= wanted).map_while(|file| {
            checkpoint = checkpoint.or(file.is_checkpoint().then_some(file.version));
            let is_needed = file.version == *latest.get_or_insert(file.version)
                || file.is_commit()
                || file.is_checkpoint();
            checkpoint
                .is_none_or(|version| file.version == version)
                .then(|| is_needed.then_some(file))
        });
        needed
            .flatten()
            .take(MOST_PREFETCHED)
            .for_each(|file| self.prefetch(&file.listed.location));
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Storage for LogCache {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        if let Some(file) = self.known().opened.get(location) {
            return file.clone().ok_or_else(|| ErrorKind::NotFound.into());
        }
        let file = self.storage.open(location);
        let is_lasting = file.as_ref().err().is_none_or(|error| {
            error.kind() == ErrorKind::NotFound && location.ends_with(CHECKPOINT_HINT)
        });
        let mut known = self.known();
        if is_lasting
            && known.opened.len() < MOST_OPEN
            && matches!(Address::parse(location), Ok(Some(_)))
        {
            known.opened.insert(location.into(), file.as_ref().ok().cloned());
        }
        file
    }

    fn prefetch(&self, location: &str) {
        if !self.known().opened.contains_key(location) {
            self.storage.prefetch(location);
        }
    }

    fn list_after(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        self.listing(folder, after).map(|(files, first)| files[first..].to_vec())
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        self.storage.create_new(location)
    }
}
