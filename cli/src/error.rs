//! Failures, and the exit status of each.

use std::io;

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
    /// The reader has seen enough, as with `weir scan ... | head`.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Write(error) if error.kind() == io::ErrorKind::BrokenPipe)
    }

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
