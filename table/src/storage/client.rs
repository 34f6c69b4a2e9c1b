//! Runs an object store's requests from threads that block, and explains their failures.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::path::Path;
use tokio::runtime::Runtime;
use tokio::time::timeout;
use weir_engine::exec::Cancellation;

use super::failure::{Censor, Missing, is_404};

/// How long each read may still take after cancellation, since the command may need to learn whether it committed.
const CANCELLATION_GRACE: Duration = Duration::from_secs(1);

/// A bucket's store, with the tokio runtime that runs its requests. It must not move into a tokio task, which would
/// then own its own runtime.
#[derive(Clone)]
pub struct Client {
    pub store: Arc<dyn ObjectStore>,
    pub runtime: Arc<Runtime>,
    pub censor: Censor,
    pub cancellation: Cancellation,
    /// Set once a listing has succeeded.
    pub bucket_exists: Arc<AtomicBool>,
}

impl Client {
    /// Blocks until `request` ends, even after a cancellation. Use it for requests that change the store.
    pub fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        self.runtime.block_on(request).map_err(|error| self.explain(&error))
    }

    /// Waits for a request that changes nothing, and so can be given up after a cancellation.
    pub fn wait_unless_cancelled<T>(&self, request: impl Future<Output = T>) -> io::Result<T> {
        let mut request = pin!(request);
        self.runtime.block_on(async {
            loop {
                if let Ok(answer) = timeout(CANCELLATION_GRACE, &mut request).await {
                    return Ok(answer);
                }
                self.cancellation.check().map_err(io::Error::other)?;
            }
        })
    }

    /// Waits for a read, which may be abandoned after a cancellation.
    pub fn wait_for_read<T>(
        &self,
        read: impl Future<Output = object_store::Result<T>>,
    ) -> io::Result<T> {
        self.wait_unless_cancelled(read)?.map_err(|error| self.explain(&error))
    }

    /// Like `wait_for_read`, for a listing. A missing folder lists as empty, so a 404 means that the bucket is missing.
    pub fn wait_for_listing<T>(
        &self,
        listing: impl Future<Output = object_store::Result<T>>,
    ) -> io::Result<T> {
        match self.wait_unless_cancelled(listing)? {
            Ok(listed) => {
                self.bucket_exists.store(true, Ordering::Relaxed);
                Ok(listed)
            }
            Err(error) if is_404(&error) => Err(self.censor.missing_bucket(&error)),
            Err(error) => Err(self.censor.error(&error)),
        }
    }

    /// Converts a store's error to an I/O error. Only a missing object may be `NotFound`, since callers take that for
    /// an empty folder or a new table. A 404 without a body, such as a HEAD's, does not say whether the object or the
    /// bucket is missing, so a listing decides.
    pub fn explain(&self, error: &object_store::Error) -> io::Error {
        if let Some(Missing::Either(key)) = Missing::of(error)
            && !self.bucket_exists.load(Ordering::Relaxed)
        {
            let mut listing = self.store.list(Path::parse(key).ok().as_ref());
            match self.wait_for_listing(listing.try_next()) {
                // Credentials may allow reading without listing.
                Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return error,
                _ => {}
            }
        }
        self.censor.error(error)
    }
}
