//! The HTTP client for every store. By default a request times out only when it stalls, not after a total time.

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::channel::oneshot;
use futures::future::{Either, select};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use object_store::{ClientOptions, PutPayload};
use tokio::time::{sleep, timeout};

const PARTIAL_CONTENT: u16 = 206;
/// A request that moves no byte for this long has stalled.
const STALL: Duration = Duration::from_secs(30);
/// A longer body is an upload, and is sent in pieces of this size.
const PIECE_BYTES: usize = 16 << 10;
/// How much of a request body Linux may still hold in the socket's buffer. No progress is visible while that drains.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;
const SLOWEST_DRAIN_PER_SECOND: usize = 16 << 10;

/// Builds the HTTP clients. Its fields say which of object_store's timeouts the user has set; either replaces
/// [`STALL`].
#[derive(Debug)]
pub struct Connector {
    pub has_timeout: bool,
    pub has_read_timeout: bool,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let options = options.clone();
        let options = if self.has_timeout { options } else { options.with_timeout_disabled() };
        let client = match self.has_timeout || self.has_read_timeout {
            true => connect(&options)?,
            false => HttpClient::new(UntilStalled {
                requests: connect(&options.clone().with_read_timeout(STALL))?,
                uploads: OnceLock::new(),
                options,
            }),
        };
        Ok(HttpClient::new(WholeAnswers(client)))
    }
}

fn connect(options: &ClientOptions) -> object_store::Result<HttpClient> {
    ReqwestConnector::default().connect(options)
}

/// An HTTP service that fails a request when it stalls. reqwest's read timeout restarts with each piece of a response,
/// but keeps running through a whole upload. So uploads use a client without it.
#[derive(Debug)]
struct UntilStalled {
    requests: HttpClient,
    uploads: OnceLock<object_store::Result<HttpClient>>,
    options: ClientOptions,
}

#[async_trait::async_trait]
impl HttpService for UntilStalled {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.body().content_length() <= PIECE_BYTES {
            return self.requests.execute(request).await;
        }
        match self.uploads.get_or_init(|| connect(&self.options)) {
            Ok(client) => upload(client, request).await,
            Err(error) => {
                Err(HttpError::new(HttpErrorKind::Unknown, io::Error::other(error.to_string())))
            }
        }
    }
}

/// The last piece of a body. The client drops it when the socket has accepted the whole body.
struct LastPiece {
    bytes: Bytes,
    _sending: oneshot::Sender<()>,
}

impl AsRef<[u8]> for LastPiece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Sends a request with a large body. While the body is being sent, the operating system detects a stall, since reqwest
/// sets `TCP_USER_TIMEOUT` to 30 seconds. Only the wait for the response needs a timer.
async fn upload(client: &HttpClient, request: HttpRequest) -> Result<HttpResponse, HttpError> {
    let (head, body) = request.into_parts();
    let drain = body.content_length().min(SOCKET_BUFFER_BYTES) / SLOWEST_DRAIN_PER_SECOND;
    let chunks: Vec<Bytes> = HttpResponseBody::new(body).bytes_stream().try_collect().await?;
    let mut pieces = Vec::new();
    for chunk in &chunks {
        pieces.extend(chunk.chunks(PIECE_BYTES).map(|piece| chunk.slice_ref(piece)));
    }
    let (sending, sent) = oneshot::channel();
    let last = LastPiece { bytes: pieces.pop().unwrap_or_default(), _sending: sending };
    pieces.push(Bytes::from_owner(last));

    let request = HttpRequest::from_parts(head, PutPayload::from_iter(pieces).into());
    let patience = async {
        let _ = sent.await;
        sleep(STALL + Duration::from_secs(drain as u64)).await;
    };
    let (head, body) = match select(Box::pin(client.execute(request)), Box::pin(patience)).await {
        Either::Left((response, _)) => response?.into_parts(),
        Either::Right(_) => return Err(stalled()),
    };
    let (mut pieces, mut answer) = (body.bytes_stream(), Vec::new());
    while let Some(piece) = timeout(STALL, pieces.try_next()).await.map_err(|_| stalled())?? {
        answer.extend_from_slice(&piece);
    }
    Ok(HttpResponse::from_parts(head, answer.into()))
}

fn stalled() -> HttpError {
    HttpError::new(HttpErrorKind::Timeout, io::Error::from(io::ErrorKind::TimedOut))
}

/// Reads the whole body of every response except a range's. object_store resumes an object's body that is cut off, but
/// not a listing or an error response. If they are read here, the request itself fails, and object_store retries it.
#[derive(Debug)]
struct WholeAnswers(HttpClient);

#[async_trait::async_trait]
impl HttpService for WholeAnswers {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.execute(request).await?;
        if response.status() == PARTIAL_CONTENT {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body =
            body.bytes().await.map_err(|cut| HttpError::new(HttpErrorKind::Interrupted, cut))?;
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}
