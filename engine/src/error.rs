//! The engine's error type, and the conversion of panics into errors.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::error::ArrowError;
use parquet::errors::ParquetError;

use crate::storage::shown;

/// The result of anything in the engine that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A placeholder in Spark's message for an error class, with its value. The plugin builds Spark's
/// own exception from these.
type Parameter = (&'static str, String);

/// Why a task failed. Hosts turn it into an exit status, an errno or an exception.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another error, with the file in which it arose.
    #[error("{role} {location}: {cause}{}", cause.advice(*role))]
    InFile { role: FileRole, location: String, cause: Box<Error> },
    #[error("the changes of version {version} cannot be read: {cause}")]
    InVersion { version: u64, cause: Box<Error> },
    #[error("{0}")]
    Io(#[from] std::io::Error),
    /// Stored bytes break the rules of their format.
    #[error("{0}")]
    Corrupt(String),
    /// The user's input is not valid: either a request, or a row of a source.
    #[error("{0}")]
    Invalid(String),
    /// An error that Spark raises too, under the same class.
    #[error("[{class}] {message}")]
    Spark { class: &'static str, message: String, parameters: Vec<Parameter> },
    /// The request or the data is valid, but Weir cannot handle it exactly.
    #[error("Weir does not support {0}")]
    Unsupported(String),
    /// The memory budget has no room for something that cannot spill to disk.
    #[error("{0}. Raise the memory limit")]
    OverMemoryLimit(String),
    #[error("cancelled")]
    Cancelled,
    #[error("{0}")]
    Arrow(#[from] ArrowError),
    /// A broken invariant, or a caught panic.
    #[error("internal error: {0}")]
    Internal(String),
}

/// What a file is to the table, so that a message about it can say so and give fitting advice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileRole {
    Data,
    DeletionVector,
    Log,
    /// The log's entry for a data file. The location is that of the data file.
    LogEntry,
    Output,
    /// An input file of a command, such as a file of change events.
    Source,
    /// The folder of temporary files.
    Spill,
}

impl Error {
    pub fn corrupt(cause: impl fmt::Display) -> Self {
        Self::Corrupt(cause.to_string())
    }

    /// Creates an error with one of Spark's error classes, such as `ARITHMETIC_OVERFLOW`. Add the
    /// class's parameters with [`Self::with`].
    pub fn spark(class: &'static str, message: impl Into<String>) -> Self {
        Self::Spark { class, message: message.into(), parameters: Vec::new() }
    }

    /// Adds a message parameter to an [`Error::Spark`]. Any other error is returned unchanged.
    pub fn with(mut self, name: &'static str, value: impl fmt::Display) -> Self {
        if let Self::Spark { parameters, .. } = &mut self {
            parameters.push((name, value.to_string()));
        }
        self
    }

    /// Prefixes the message of an [`Error::Spark`] with the part of the statement in which it
    /// arose. Any other error is returned unchanged.
    pub fn within(mut self, part: &str) -> Self {
        if let Self::Spark { message, .. } = &mut self {
            *message = format!("in {part}: {message}");
        }
        self
    }

    /// Wraps the error with the file in which it arose, in the form that `shown` returns. A
    /// cancellation, and an error that already names a file or a version, are returned unchanged.
    pub fn in_file(self, role: FileRole, location: &str) -> Self {
        match self {
            Self::InFile { .. } | Self::InVersion { .. } | Self::Cancelled => self,
            cause => Self::InFile { role, location: shown(location), cause: Box::new(cause) },
        }
    }

    /// Spark's error class, where Spark has one.
    pub fn class(&self) -> Option<&'static str> {
        match self {
            Self::Spark { class, .. } => Some(class),
            Self::InFile { cause, .. } | Self::InVersion { cause, .. } => cause.class(),
            _ => None,
        }
    }

    /// The parameters of the error's class. An error in a file has that file as `path`.
    pub fn parameters(&self) -> Vec<Parameter> {
        match self {
            Self::Spark { parameters, .. } => parameters.clone(),
            Self::InFile { location, cause, .. } => {
                [cause.parameters(), vec![("path", location.clone())]].concat()
            }
            Self::InVersion { cause, .. } => cause.parameters(),
            _ => Vec::new(),
        }
    }

    /// Whether this is a `NotFound` I/O error, either directly or inside [`Error::InFile`].
    pub fn is_not_found(&self) -> bool {
        match self {
            Self::Io(error) => error.kind() == std::io::ErrorKind::NotFound,
            Self::InFile { cause, .. } => cause.is_not_found(),
            _ => false,
        }
    }

    fn advice(&self, role: FileRole) -> &'static str {
        match self {
            _ if matches!(role, FileRole::Output | FileRole::Source) => "",
            _ if role == FileRole::Spill => ". Make room there, or raise the memory limit",
            _ if self.is_not_found() => {
                ". If VACUUM removed it, read a later version; otherwise restore it from a backup"
            }
            Self::Corrupt(_) => {
                ". The file is damaged: restore it from a backup, or read a version that does not use it"
            }
            _ => "",
        }
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(cause) => {
                cause.downcast().map_or_else(Self::corrupt, |cause| Self::Io(*cause))
            }
            other => Self::corrupt(other),
        }
    }
}

impl fmt::Display for FileRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Data => "data file",
            Self::DeletionVector => "deletion vector file",
            Self::Log => "log file",
            Self::LogEntry => "the log's entry for",
            Self::Output => "output file",
            Self::Source => "source file",
            Self::Spill => "a temporary file under",
        })
    }
}

/// Runs `work`, and returns the panic's message as an error if it panics. Dependencies can panic on
/// corrupt input. After a panic, the caller must not use any state that `work` was changing.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic").to_owned()
    })
}
