//! Turns a store's errors into messages that hold no secret.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use weir_engine::storage::shown;

#[derive(Clone)]
pub struct Censor(Arc<[String]>);

impl Censor {
    pub fn new(secrets: Vec<String>) -> Self {
        Self(secrets.into())
    }

    pub fn error(&self, error: &object_store::Error) -> io::Error {
        use object_store::Error as E;
        let kind = match error {
            // A missing bucket is no missing file, which would be taken for an empty folder.
            E::NotFound { .. } if error.to_string().contains("NoSuchBucket") => ErrorKind::Other,
            E::NotFound { .. } => {
                return io::Error::new(ErrorKind::NotFound, "there is no such object");
            }
            E::AlreadyExists { .. } => ErrorKind::AlreadyExists,
            E::PermissionDenied { .. } | E::Unauthenticated { .. } => ErrorKind::PermissionDenied,
            E::NotImplemented { .. } | E::NotSupported { .. } => ErrorKind::Unsupported,
            _ => ErrorKind::Other,
        };
        io::Error::new(kind, self.text(error))
    }

    /// A URL's query can hold a signature, and a response's body can repeat the request's tokens. So
    /// only the body's code is kept.
    pub fn text(&self, error: &dyn Error) -> String {
        let mut text = error.to_string();
        // The deepest cause says, for one, that the connection was refused.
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
        self.0.iter().fold(text, |text, secret| text.replace(secret, "(hidden)"))
    }
}

/// Whether a delete failed only because the object was not there. Some stores say so for each key of
/// a bulk delete, which object_store reports only in words.
pub fn is_gone(error: &object_store::Error) -> bool {
    match error {
        object_store::Error::NotFound { .. } => !error.to_string().contains("NoSuchBucket"),
        _ => error.to_string().ends_with("(code: NoSuchKey)"),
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
            Censor::new(vec!["hunter22".into()]).text(&error),
            "GET https://a/b with (hidden) - 403: Expired"
        );
    }
}
