//! Failures, and the exit status of each.

use std::io;

/// The exit status when Weir cannot tell whether the commit succeeded.
pub const UNKNOWN_OUTCOME: u8 = 4;

/// The result of a command.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("cannot write the output: {0}")]
    Write(#[from] io::Error),
    #[error(transparent)]
    Table(#[from] weir_table::Error),
    #[error(transparent)]
    Engine(#[from] weir_engine::Error),
}

impl Error {
    /// Whether the reader closed the pipe early, as in `weir scan ... | head`. That is not a failure.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Write(error) if error.kind() == io::ErrorKind::BrokenPipe)
    }

    /// Returns 2 for a usage error, 3 for a commit conflict, 4 for an unknown outcome, 5 for a VACUUM that
    /// stopped partway, and 1 otherwise.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Usage(_) => 2,
            Self::Table(weir_table::Error::Conflict(_)) => 3,
            Self::Table(weir_table::Error::UnknownOutcome { .. }) => UNKNOWN_OUTCOME,
            Self::Table(weir_table::Error::Unfinished { .. }) => 5,
            _ => 1,
        }
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        match error {
            arrow::error::ArrowError::IoError(_, error) => Self::Write(error),
            other => Self::Engine(other.into()),
        }
    }
}
