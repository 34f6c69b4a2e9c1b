//! A Python function as the source of an object store's credentials.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use pyo3::prelude::*;
use weir_table::{CredentialSource, Credentials};

/// Wraps the Python callable `fetch`. It must return the credentials as a dict of storage options, and their
/// expiry in seconds since 1970 or `None`.
pub fn source(fetch: Py<PyAny>) -> CredentialSource {
    CredentialSource::new(move || {
        let call = |py: Python<'_>| {
            let answer = fetch.call0(py).and_then(|answer| answer.extract(py));
            answer.map_err(|error| error.to_string())
        };
        let (options, end): (BTreeMap<String, String>, Option<f64>) =
            Python::try_attach(call).ok_or("Python is shutting down")??;
        let expires = end.and_then(|end| {
            UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(end.max(0.0)).ok()?)
        });
        Ok(Credentials { options, expires })
    })
}
