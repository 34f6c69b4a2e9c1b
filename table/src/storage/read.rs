//! Reads an object. A request costs far more than its bytes, so nearby ranges are merged into one request.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::channel::oneshot;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt};
use weir_engine::storage::{PendingRead, ReadableFile};

use super::client::Client;
use super::failure::Censor;

const REQUEST_BYTES: u64 = 4 << 20;
/// Ranges at most this far apart are merged, since reading the gap is faster than another request.
const GAP_BYTES: u64 = 256 << 10;
/// How long ranges are collected before they are requested. A scan submits those of all its columns within this time.
const GATHERING: Duration = Duration::from_millis(1);

/// An object's metadata and its last bytes, which one request fetches.
pub struct Tail {
    meta: ObjectMeta,
    bytes: Bytes,
}

impl Tail {
    /// Fetches the last `length` bytes. `by_suffix` says that the store supports suffix ranges; otherwise a HEAD
    /// request finds the size first.
    pub async fn fetch(
        store: Arc<dyn ObjectStore>,
        path: Path,
        length: u64,
        by_suffix: bool,
    ) -> object_store::Result<Self> {
        let get = async |range| {
            let found = store.get_opts(&path, GetOptions::new().with_range(Some(range))).await?;
            Ok(Self { meta: found.meta.clone(), bytes: found.bytes().await? })
        };
        let refusal = match by_suffix {
            true => match get(GetRange::Suffix(length)).await {
                // A range request fails on an empty object, so check the size before reporting the error.
                Err(error @ object_store::Error::Generic { .. }) => Some(error),
                found => return found,
            },
            false => None,
        };
        match (store.head(&path).await, refusal) {
            (Ok(meta), _) if meta.size == 0 => Ok(Self { meta, bytes: Bytes::new() }),
            (_, Some(error)) | (Err(error), _) => Err(error),
            (Ok(meta), None) => get((meta.size.saturating_sub(length)..meta.size).into()).await,
        }
    }
}

type Wanted = (Range<u64>, oneshot::Sender<io::Result<Bytes>>);

/// An open object. Ranges within its tail need no further request.
pub struct Object {
    client: Client,
    tail: Tail,
    gathered: Arc<Mutex<Vec<Wanted>>>,
}

struct Reply {
    bytes: oneshot::Receiver<io::Result<Bytes>>,
    client: Client,
}

impl Object {
    pub fn new(client: Client, tail: Tail) -> Self {
        Self { client, tail, gathered: Arc::default() }
    }

    fn gather(&self, wanted: Wanted) {
        let mut gathered = self.gathered.lock().unwrap_or_else(PoisonError::into_inner);
        gathered.push(wanted);
        if gathered.len() > 1 {
            return;
        }
        let (gathered, meta) = (self.gathered.clone(), self.tail.meta.clone());
        let Client { store, censor, .. } = self.client.clone();
        self.client.runtime.spawn(async move {
            tokio::time::sleep(GATHERING).await;
            let wanted =
                std::mem::take(&mut *gathered.lock().unwrap_or_else(PoisonError::into_inner));
            for (range, parts) in requests(wanted) {
                tokio::spawn(serve(store.clone(), meta.clone(), range, parts, censor.clone()));
            }
        });
    }
}

fn requests(mut wanted: Vec<Wanted>) -> Vec<(Range<u64>, Vec<Wanted>)> {
    wanted.retain(|(_, reply)| !reply.is_canceled());
    wanted.sort_by_key(|(range, _)| range.start);
    let mut requests = Vec::<(Range<u64>, Vec<Wanted>)>::new();
    for (range, reply) in wanted {
        match requests.last_mut() {
            Some((whole, parts))
                if range.start <= whole.end + GAP_BYTES
                    && range.end - whole.start <= REQUEST_BYTES =>
            {
                whole.end = whole.end.max(range.end);
                parts.push((range, reply));
            }
            _ => requests.push((range.clone(), vec![(range, reply)])),
        }
    }
    requests
}

async fn serve(
    store: Arc<dyn ObjectStore>,
    meta: ObjectMeta,
    whole: Range<u64>,
    parts: Vec<Wanted>,
    censor: Censor,
) {
    // Require the same ETag, so that an object replaced meanwhile is not read as a mix of two versions.
    let options = GetOptions::new().with_range(Some(whole.clone())).with_if_match(meta.e_tag);
    let found = async { store.get_opts(&meta.location, options).await?.bytes().await }.await;
    let is_shared = parts.len() > 1;
    for (range, reply) in parts {
        let within = (range.start - whole.start) as usize..(range.end - whole.start) as usize;
        let bytes = match &found {
            Err(error) => Err(censor.error(error)),
            Ok(bytes) if bytes.len() < within.end => Err(io::ErrorKind::UnexpectedEof.into()),
            // Copy the part, since a slice would keep the whole response in memory, gaps included.
            Ok(bytes) if is_shared => Ok(Bytes::copy_from_slice(&bytes[within])),
            Ok(bytes) => Ok(bytes.slice(within)),
        };
        drop(reply.send(bytes));
    }
}

impl ReadableFile for Object {
    fn size(&self) -> u64 {
        self.tail.meta.size
    }

    fn preferred_read_size(&self) -> u64 {
        REQUEST_BYTES
    }

    fn submit(&self, range: Range<u64>) -> Box<dyn PendingRead> {
        let (reply, bytes) = oneshot::channel();
        match range.start.checked_sub(self.size().saturating_sub(self.tail.bytes.len() as u64)) {
            _ if range.is_empty() => drop(reply.send(Ok(Bytes::new()))),
            Some(start) => {
                let within = start as usize..(start + range.end - range.start) as usize;
                drop(reply.send(Ok(self.tail.bytes.slice(within))));
            }
            None => self.gather((range, reply)),
        }
        Box::new(Reply { bytes, client: self.client.clone() })
    }
}

impl PendingRead for Reply {
    fn wait(self: Box<Self>) -> io::Result<Bytes> {
        self.client.wait_unless_cancelled(self.bytes)?.map_err(io::Error::other)?
    }
}
