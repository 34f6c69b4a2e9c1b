//! The errno with which a stream reports each failure.

use std::ffi::c_int;
use std::fmt;
use std::io::{self, ErrorKind};

use arrow::error::ArrowError;
use weir_engine::Error;

/// The errno that a host's `next` callback returned.
#[derive(Debug)]
pub struct NoSplit(pub c_int);

impl fmt::Display for NoSplit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the host gave no split: {}", io::Error::from_raw_os_error(self.0))
    }
}

impl std::error::Error for NoSplit {}

/// Returns the errno that best describes `error`, or `EINVAL` if none is more specific.
pub fn errno(error: &Error) -> c_int {
    match error {
        Error::InFile { cause, .. } | Error::InVersion { cause, .. } => errno(cause),
        Error::Io(error) | Error::Arrow(ArrowError::IoError(_, error)) => of_io(error),
        Error::Corrupt(_) => libc::EIO,
        Error::Cancelled => libc::ECANCELED,
        // Arrow's own readers take this one to mean "not implemented".
        Error::Unsupported(_) | Error::Arrow(ArrowError::NotYetImplemented(_)) => libc::ENOSYS,
        Error::OverMemoryLimit(_) | Error::Arrow(ArrowError::MemoryError(_)) => libc::ENOMEM,
        Error::Internal(_) => libc::ENOTRECOVERABLE,
        _ => libc::EINVAL,
    }
}

fn of_io(error: &io::Error) -> c_int {
    if let Some(own) = error.get_ref().and_then(|cause| cause.downcast_ref::<Error>()) {
        return errno(own);
    }
    let from_host = error.get_ref().and_then(|cause| cause.downcast_ref::<NoSplit>());
    error.raw_os_error().or(from_host.map(|host| host.0)).unwrap_or(match error.kind() {
        ErrorKind::NotFound => libc::ENOENT,
        ErrorKind::PermissionDenied => libc::EACCES,
        ErrorKind::OutOfMemory => libc::ENOMEM,
        ErrorKind::StorageFull => libc::ENOSPC,
        ErrorKind::TimedOut => libc::ETIMEDOUT,
        ErrorKind::IsADirectory => libc::EISDIR,
        ErrorKind::Unsupported => libc::ENOSYS,
        ErrorKind::InvalidInput => libc::EINVAL,
        _ => libc::EIO,
    })
}
