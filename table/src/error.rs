//! Why a table cannot be opened, read or changed.

use std::io;

use weir_engine::FileRole;
use weir_planner::autocdc::MISSING_STATE;

/// The name of the option that lets Weir commit to a table in S3 that another engine has written.
pub const OTHER_WRITERS: &str = "allow_other_writers";

/// The result of a request on a table.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request on a table failed. Each host maps the variants to its exit statuses or exceptions.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{location} is not a table: {cause}. Name a Delta table's folder, or a Parquet file")]
    NotATable { location: String, cause: String },
    #[error(
        "the cursor {location} cannot be used: {cause}. Name another file to start again from a snapshot"
    )]
    Cursor { location: String, cause: String },
    #[error("the source {location} cannot be read: {cause}")]
    Source { location: String, cause: String },
    #[error(
        "[VERSION_NOT_FOUND] {location} has no version {version} to read. Choose one from {earliest} to {latest}"
    )]
    VersionNotFound { location: String, version: u64, earliest: u64, latest: u64 },
    #[error(
        "{location} needs a reader that Weir is not: {cause}. Read it with Spark, or drop the feature"
    )]
    UnsupportedFeature { location: String, cause: String },
    #[error(
        "the log of {location} cannot be read: {cause}. Restore its _delta_log folder from a backup, or read an earlier version"
    )]
    Log { location: String, cause: String },
    #[error("{location} cannot be reached: {cause}")]
    Unreachable { location: String, cause: String },
    #[error(
        "another engine has written {location}. Spark's default log store for S3 does not use conditional puts, so a commit of Spark's at the same moment could overwrite Weir's, and its changes would be lost. If no such writer runs while Weir does, set the storage option {OTHER_WRITERS}=true"
    )]
    OtherWriters { location: String },
    #[error(
        "the store of {location} does not honour conditional puts (If-None-Match), so two writers could overwrite each other's commits. Weir only reads from it"
    )]
    NoConditionalPuts { location: String },
    #[error(transparent)]
    Conflict(#[from] weir_planner::commit::Conflict),
    #[error(
        "version {version} may or may not be committed: {cause}. If that version's commitInfo has the txnId {id}, it is"
    )]
    UnknownOutcome { version: u64, id: String, cause: String },
    #[error("vacuum deleted nothing, because it cannot tell which files the table needs: {cause}")]
    Unproved { cause: String },
    #[error(
        "vacuum stopped before it had deleted every dead file: {cause}. The table is whole; run it again"
    )]
    Unfinished { cause: Box<Error> },
    #[error("{0}")]
    Options(String),
    #[error(transparent)]
    Plan(#[from] weir_planner::Error),
    #[error(transparent)]
    Engine(#[from] weir_engine::Error),
}

impl Error {
    /// Whether the error could be caused by another process deleting a file while the command ran.
    pub(crate) fn may_be_deletion(&self) -> bool {
        match self {
            Self::Engine(error) | Self::Plan(weir_planner::Error::Engine(error)) => {
                error.is_not_found() || error.class() == Some(MISSING_STATE)
            }
            Self::Log { .. } | Self::VersionNotFound { .. } | Self::Unproved { .. } => true,
            _ => false,
        }
    }
}

/// Returns the error for a file at `location` that could not be written.
pub(crate) fn output_error(error: io::Error, location: &str) -> Error {
    weir_engine::Error::Io(error).in_file(FileRole::Output, location).into()
}
