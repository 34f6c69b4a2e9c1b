//! Turns a store's errors into messages that hold no secret.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use object_store::client::{HttpError, HttpErrorKind};
use weir_engine::storage::shown;

/// What a store's error says is missing.
pub enum Missing<'a> {
    Bucket,
    Object,
    /// The object with this key, or its bucket.
    Either(&'a str),
}

impl<'a> Missing<'a> {
    /// Returns what `error` says is missing, if anything. It searches the message, since object_store exposes the
    /// store's error code nowhere else.
    pub fn of(error: &'a object_store::Error) -> Option<Self> {
        let text = error.to_string();
        // The second form is that of one key in a bulk delete.
        let has = |code: &&str| {
            text.contains(&format!("<Code>{code}</Code>"))
                || text.ends_with(&format!("(code: {code})"))
        };
        match error {
            _ if ["NoSuchBucket", "ContainerNotFound"].iter().any(has) => Some(Self::Bucket),
            _ if ["NoSuchKey", "BlobNotFound"].iter().any(has) => Some(Self::Object),
            object_store::Error::NotFound { path, .. } => Some(Self::Either(path)),
            _ => None,
        }
    }
}

/// Whether the store answered with HTTP 404, which object_store sometimes reports only in a message.
pub fn is_404(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotFound { .. })
        || error.to_string().contains("status code: 404")
}

fn is_timeout(error: &object_store::Error) -> bool {
    std::iter::successors(error.source(), |&cause| cause.source())
        .filter_map(|cause| cause.downcast_ref::<HttpError>())
        .any(|cause| cause.kind() == HttpErrorKind::Timeout)
}

/// Formats a bucket's errors as messages, with its credentials removed.
#[derive(Clone)]
pub struct Censor {
    bucket: Arc<str>,
    secrets: Arc<[String]>,
}

impl Censor {
    pub fn new(bucket: &str, secrets: Vec<String>) -> Self {
        Self { bucket: bucket.into(), secrets: secrets.into() }
    }

    /// Returns the error for a missing bucket. Its kind is not `NotFound`, which callers would take for a missing
    /// object.
    pub fn missing_bucket(&self, error: &object_store::Error) -> io::Error {
        io::Error::other(format!(
            "the bucket {} does not exist ({})",
            self.bucket,
            self.text(error)
        ))
    }

    /// Converts a store's error to an I/O error of the matching kind. Only a missing object becomes `NotFound`.
    pub fn error(&self, error: &object_store::Error) -> io::Error {
        use object_store::Error as E;
        match Missing::of(error) {
            Some(Missing::Bucket) => return self.missing_bucket(error),
            Some(_) => return io::Error::new(ErrorKind::NotFound, "there is no such object"),
            None => {}
        }
        let kind = match error {
            _ if is_timeout(error) => ErrorKind::TimedOut,
            E::AlreadyExists { .. } => ErrorKind::AlreadyExists,
            E::PermissionDenied { .. } | E::Unauthenticated { .. } => ErrorKind::PermissionDenied,
            E::NotImplemented { .. } | E::NotSupported { .. } => ErrorKind::Unsupported,
            _ => ErrorKind::Other,
        };
        io::Error::new(kind, self.text(error))
    }

    /// Returns the error's message without secrets. A URL's query can hold a signature, so it is dropped. A response's
    /// body can repeat the request's tokens, so only its error code is kept.
    pub fn text(&self, error: &dyn Error) -> String {
        let mut text = error.to_string();
        // The root cause has the useful detail, for example that the connection was refused.
        let deepest = std::iter::successors(error.source(), |&cause| cause.source()).last();
        if let Some(cause) = deepest.map(ToString::to_string).filter(|cause| !text.contains(cause))
        {
            text = format!("{text}: {cause}");
        }
        let (head, body) = text.split_at(text.find(['<', '{']).unwrap_or(text.len()));
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
        let words = head.split_whitespace().map(shown);
        let advice = head
            .contains("scheme is not allowed")
            .then_some("(http:// needs the storage option allow_http=true)");
        let text = words.chain(code.or(advice).map(String::from)).collect::<Vec<_>>().join(" ");
        self.secrets.iter().fold(text, |text, secret| text.replace(secret, "(hidden)"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_keeps_the_code_and_drops_what_could_be_secret() {
        let error = io::Error::other(
            "GET https://me:pw@a/b?sig=abc with hunter22 - 403: <?xml?><Error><Code>Expired</Code><Token>t0k</Token>",
        );
        assert_eq!(
            Censor::new("s3://b", vec!["hunter22".into()]).text(&error),
            "GET https://a/b with (hidden) - 403: Expired"
        );
    }
}
