//! One bucket of an object store, as a blocking `Storage`.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::future::RemoteHandle;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::runtime::Runtime;
use weir_engine::exec::Cancellation;
use weir_engine::storage::{FileWriter, Listed, ReadableFile, Storage};

use super::client::Client;
use super::credentials::{Credentials, Signer};
use super::failure::Censor;
use super::http::Connector;
use super::read::{Object, Tail};
use super::write::{Exclusive, Upload};
use super::{Address, Provider, StorageOptions, settings};

const RETRY_TIME: Duration = Duration::from_secs(60);
/// The most files that may be prefetched and not yet opened. Beyond that, the oldest is dropped.
const MAX_PREFETCHED: usize = 128;
const MAX_OPEN_VECTORS: usize = 4;
/// Opening a file fetches this much of its end: enough for a footer with its indexes, or all of a small file.
const TAIL_BYTES: u64 = 256 << 10;
/// Delta packs deletion vectors into files of up to about this size.
const VECTORS_TAIL_BYTES: u64 = 2 << 20;

type Prefetched = (Path, RemoteHandle<object_store::Result<Tail>>);

/// A client for one bucket, and the files that it is fetching ahead.
pub struct Bucket {
    client: Client,
    /// The bucket's URL, without a key.
    url: String,
    provider: Provider,
    prefetched: Mutex<VecDeque<Prefetched>>,
    /// The most recently opened deletion vector files. Each serves many data files and never changes, so it is cached.
    vectors: Mutex<VecDeque<(Path, Arc<Object>)>>,
}

impl Bucket {
    /// Builds the client for the bucket of `address`, from `options` and the environment. Fails on invalid settings.
    pub fn connect(
        address: &Address<'_>,
        options: &StorageOptions,
        runtime: Arc<Runtime>,
        cancellation: Cancellation,
    ) -> io::Result<Self> {
        // The three builders have the same methods, and no trait in common.
        macro_rules! build {
            ($builder:ty, $key:ty, $rules:expr, $read:expr) => {{
                let settings = options.settings::<$key>(&$rules)?;
                settings.check_bucket(address.bucket)?;
                let retry = RetryConfig {
                    max_retries: options.max_retries(),
                    retry_timeout: RETRY_TIME,
                    ..RetryConfig::default()
                };
                let builder = <$builder>::new().with_url(address.bucket).with_retry(retry);
                let builder = builder.with_http_connector(Connector {
                    has_timeout: settings.get("timeout").is_some(),
                    has_read_timeout: settings.get("read_timeout").is_some(),
                });
                let builder = settings
                    .0
                    .into_iter()
                    .fold(builder, |b, (key, value)| b.with_config(key, value));
                let signer = |source| Arc::new(Signer { source, read: $read });
                let builder = options
                    .credentials
                    .clone()
                    .into_iter()
                    .fold(builder, |b, source| b.with_credentials(signer(source)));
                builder.build().map(|store| Arc::new(store) as Arc<dyn ObjectStore>)
            }};
        }
        let store = match address.provider {
            Provider::S3 => {
                build!(AmazonS3Builder, AmazonS3ConfigKey, settings::S3, Credentials::for_s3)
            }
            Provider::Google => {
                build!(
                    GoogleCloudStorageBuilder,
                    GoogleConfigKey,
                    settings::GOOGLE,
                    Credentials::for_google
                )
            }
            Provider::Azure => build!(
                MicrosoftAzureBuilder,
                AzureConfigKey,
                settings::AZURE,
                Credentials::for_azure
            ),
        };
        let censor = Censor::new(address.bucket, options.secrets());
        Ok(Self {
            client: Client {
                store: store.map_err(|error| censor.error(&error))?,
                runtime,
                censor,
                cancellation,
                bucket_exists: Arc::default(),
            },
            url: address.bucket.into(),
            provider: address.provider,
            prefetched: Mutex::default(),
            vectors: Mutex::default(),
        })
    }

    fn path(&self, location: &str) -> io::Result<Path> {
        Path::parse(location.strip_prefix(&self.url).unwrap_or(location))
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error.to_string()))
    }

    fn tail(&self, path: &Path) -> impl Future<Output = object_store::Result<Tail>> + use<> {
        let length = if holds_vectors(path) { VECTORS_TAIL_BYTES } else { TAIL_BYTES };
        Tail::fetch(
            self.client.store.clone(),
            path.clone(),
            length,
            self.provider != Provider::Azure,
        )
    }

    fn open_vectors(&self, path: &Path) -> Option<Arc<Object>> {
        let vectors = self.vectors.lock().unwrap_or_else(PoisonError::into_inner);
        vectors.iter().find(|(open, _)| open == path).map(|(_, file)| file.clone())
    }

    fn listed(&self, object: ObjectMeta) -> Listed {
        let location = format!("{}/{}", self.url, object.location);
        Listed { location, size: object.size, modified: object.last_modified.into() }
    }
}

fn holds_vectors(path: &Path) -> bool {
    path.filename()
        .is_some_and(|name| name.starts_with("deletion_vector_") && name.ends_with(".bin"))
}

impl Storage for Bucket {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        let path = self.path(location)?;
        if let Some(file) = self.open_vectors(&path) {
            return Ok(file);
        }
        let mut prefetched = self.prefetched.lock().unwrap_or_else(PoisonError::into_inner);
        let started = prefetched.iter().position(|(ahead, _)| *ahead == path);
        let started = started.and_then(|index| prefetched.remove(index));
        drop(prefetched);
        let tail = match started {
            Some((_, tail)) => self.client.wait_for_read(tail),
            None => self.client.wait_for_read(self.tail(&path)),
        };
        let file = Arc::new(Object::new(self.client.clone(), tail?));
        if holds_vectors(&path) {
            let mut vectors = self.vectors.lock().unwrap_or_else(PoisonError::into_inner);
            vectors.push_front((path, file.clone()));
            vectors.truncate(MAX_OPEN_VECTORS);
        }
        Ok(file)
    }

    fn prefetch(&self, location: &str) {
        let Some(path) = self.path(location).ok().filter(|path| self.open_vectors(path).is_none())
        else {
            return;
        };
        let mut prefetched = self.prefetched.lock().unwrap_or_else(PoisonError::into_inner);
        if prefetched.iter().all(|(ahead, _)| *ahead != path) {
            let (request, tail) = self.tail(&path).remote_handle();
            self.client.runtime.spawn(request);
            prefetched.push_back((path, tail));
        }
        if prefetched.len() > MAX_PREFETCHED {
            prefetched.pop_front();
        }
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        // A multipart upload cannot be conditional. Only in the log can two writers choose the same name.
        if location.contains("/_delta_log/") {
            return Ok(Box::new(Exclusive::new(self.client.clone(), self.path(location)?)));
        }
        self.replace(location)
    }

    fn replace(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        if location.ends_with('/') || location == self.url {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        Ok(Box::new(Upload::new(self.client.clone(), self.path(location)?)))
    }

    fn list_after(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        let (client, path) = (&self.client, self.path(folder)?);
        let objects = match after {
            "" => client.store.list(Some(&path)),
            after => client.store.list_with_offset(Some(&path), &self.path(after)?),
        };
        let mut objects: Vec<_> = client.wait_for_listing(objects.try_collect())?;
        if objects.is_empty() && !folder.ends_with('/') && !path.is_root() {
            match client.wait_for_read(client.store.head(&path)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => objects.push(file?),
            }
        }
        // Drop empty objects: Hadoop and the stores' consoles use them to mark folders, and the marker's trailing slash
        // is lost here. An empty commit is kept, so that it is reported as damage.
        objects.retain(|object| {
            let path = format!("/{}", object.location);
            object.size > 0 || (path.contains("/_delta_log/") && path.ends_with(".json"))
        });
        objects.sort_by(|a, b| a.location.parts().cmp(b.location.parts()));
        Ok(objects.into_iter().map(|object| self.listed(object)).collect())
    }

    /// A folder exists while any object is under it, even the empty one that only marks it.
    fn check_folder(&self, folder: &str) -> io::Result<()> {
        let path = self.path(folder)?;
        let first = self.client.wait_for_listing(self.client.store.list(Some(&path)).try_next())?;
        if first.is_none() && !path.is_root() {
            let cause = "the bucket has no such folder. Check its spelling, or create it";
            return Err(io::Error::new(io::ErrorKind::NotFound, cause));
        }
        Ok(())
    }

    fn delete(&self, location: &str) -> io::Result<()> {
        self.client.wait(self.client.store.delete(&self.path(location)?))
    }

    fn delete_all(&self, locations: &[String]) -> io::Result<()> {
        let paths = locations.iter().map(|location| self.path(location));
        let paths = stream::iter(paths.collect::<io::Result<Vec<_>>>()?).map(Ok);
        let mut results = self.client.store.delete_stream(paths.boxed());
        while let Some(result) = self.client.runtime.block_on(results.next()) {
            match result.map_err(|error| self.client.explain(&error)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
