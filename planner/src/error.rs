//! Why a request cannot be planned.

/// The most bytes of a user's SQL that an error message quotes.
pub(crate) const SHOWN_BYTES: usize = 200;

/// The result of planning.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What is wrong with a request, or with the table for that request.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the request is not valid: {0}")]
    Request(String),
    #[error("the table's schema is not valid: {0}")]
    Schema(String),
    #[error("{what} cannot be enforced: {cause}")]
    Rule { what: String, cause: Box<Error> },
    /// The table's protocol asks for more than Weir can write.
    #[error(transparent)]
    Protocol(weir_engine::Error),
    /// An error of the engine's type, which also covers Spark's analysis errors and unsupported features.
    #[error(transparent)]
    Engine(#[from] weir_engine::Error),
}

impl Error {
    /// Makes an error with one of Spark's or Delta's error classes.
    pub(crate) fn spark(class: &'static str, message: impl Into<String>) -> Self {
        weir_engine::Error::spark(class, message).into()
    }

    /// Adds the text of the MERGE clause in which an engine error arose. Other errors are returned unchanged.
    pub(crate) fn in_clause(self, clause: &str) -> Self {
        let shown = &clause[..clause.floor_char_boundary(SHOWN_BYTES)];
        match self {
            Self::Engine(error) => error.within(&format!("the clause {shown}")).into(),
            other => other,
        }
    }

    /// The engine's error that caused this one, if any.
    pub fn engine_cause(&self) -> Option<&weir_engine::Error> {
        match self {
            Self::Engine(error) | Self::Protocol(error) => Some(error),
            Self::Rule { cause, .. } => cause.engine_cause(),
            _ => None,
        }
    }

    /// Makes the error for something that Weir does not support. `what` is a noun phrase that names it.
    pub(crate) fn unsupported(what: impl Into<String>) -> Self {
        weir_engine::Error::Unsupported(what.into()).into()
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::Engine(error.into())
    }
}

/// Lets a running task report a planning error, since some planning happens inside tasks.
impl From<Error> for weir_engine::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Engine(error) | Error::Protocol(error) => error,
            other => Self::corrupt(other),
        }
    }
}
