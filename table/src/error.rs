//! Why a table cannot be opened or read.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{location} is not a table: {cause}. Name a Delta table's folder, or a Parquet file")]
    NotATable { location: String, cause: String },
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
    #[error("{0}")]
    Options(String),
    #[error(transparent)]
    Plan(#[from] weir_planner::Error),
    #[error(transparent)]
    Engine(#[from] weir_engine::Error),
}
