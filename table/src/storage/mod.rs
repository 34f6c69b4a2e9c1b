//! Storage for any location that a user can name: a local path, or a URL in an object store.

mod address;
mod bucket;
mod client;
mod credentials;
mod failure;
mod http;
mod options;
mod read;
mod settings;
mod write;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use tokio::runtime::{Builder, Runtime};
use weir_engine::exec::Cancellation;
use weir_engine::storage::{FileWriter, Listed, LocalStorage, ReadableFile, Storage, Tree, spool};

pub(crate) use address::{Address, Provider};
pub use credentials::{CredentialSource, Credentials};
pub use options::StorageOptions;

use bucket::Bucket;

/// The location that stands for standard input. No file can have it, since a file's location is absolute or a URL.
pub(crate) const STANDARD_INPUT: &str = "standard input";
/// The number of tokio threads. They only move bytes, and two keep up with the encryption on a fast network.
const NETWORK_THREADS: usize = 2;

/// Storage that routes each location to the local disk or to its bucket. Each bucket's client, and the network threads
/// that they share, start on first use.
#[derive(Default)]
pub struct Stores {
    options: StorageOptions,
    cancellation: Cancellation,
    buckets: Mutex<HashMap<String, Arc<Bucket>>>,
    runtime: OnceLock<io::Result<Arc<Runtime>>>,
    standard_input: OnceLock<io::Result<Arc<dyn ReadableFile>>>,
}

impl Stores {
    /// Creates the storage, without connecting. `cancellation` ends the wait for a store that does not answer a read.
    pub fn new(options: StorageOptions, cancellation: Cancellation) -> Self {
        Self { options, cancellation, ..Self::default() }
    }

    fn of(&self, location: &str) -> io::Result<Arc<dyn Storage>> {
        let Some(address) = Address::parse(location)? else { return Ok(Arc::new(LocalStorage)) };
        let mut buckets = self.buckets.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(bucket) = buckets.get(address.bucket) {
            return Ok(bucket.clone());
        }
        let runtime = self.runtime.get_or_init(|| {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(NETWORK_THREADS).thread_name("weir-network");
            builder.enable_all().build().map(Arc::new)
        });
        let runtime = runtime.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
        let bucket = Arc::new(Bucket::connect(
            &address,
            &self.options,
            runtime.clone(),
            self.cancellation.clone(),
        )?);
        buckets.insert(address.bucket.into(), bucket.clone());
        Ok(bucket)
    }
}

impl Storage for Stores {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        if location == STANDARD_INPUT {
            let spooled = self.standard_input.get_or_init(|| spool(io::stdin().lock())).as_ref();
            return spooled.cloned().map_err(|error| io::Error::other(error.to_string()));
        }
        self.of(location)?.open(location)
    }

    fn prefetch(&self, location: &str) {
        self.of(location).into_iter().for_each(|storage| storage.prefetch(location));
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        self.of(location)?.create_new(location)
    }

    fn replace(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        self.of(location)?.replace(location)
    }

    fn list_after(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        self.of(folder)?.list_after(folder, after)
    }

    fn check_folder(&self, folder: &str) -> io::Result<()> {
        self.of(folder)?.check_folder(folder)
    }

    fn walk(&self, folder: &str) -> io::Result<Tree> {
        self.of(folder)?.walk(folder)
    }

    fn real_location(&self, location: &str) -> io::Result<String> {
        self.of(location)?.real_location(location)
    }

    fn delete(&self, location: &str) -> io::Result<()> {
        self.of(location)?.delete(location)
    }

    fn delete_all(&self, locations: &[String]) -> io::Result<()> {
        locations.first().map_or(Ok(()), |first| self.of(first)?.delete_all(locations))
    }

    fn delete_empty_folder(&self, location: &str) -> io::Result<()> {
        self.of(location)?.delete_empty_folder(location)
    }
}
