//! The host for running without Spark: it reads a table's log, and runs the planner's stages on
//! this machine's threads.
//!
//! [`Table::open`] pins a version, [`Query::plan`] chooses the files for a request, and [`Query::run`] returns the
//! rows. [`WriteCommand`] plans and runs a request that changes the table.

mod changes;
mod cursor;
mod driver;
mod error;
mod format;
mod log;
mod options;
mod parquet;
mod query;
mod runner;
mod runtime;
mod session;
mod source;
mod spot;
mod storage;
mod summary;
mod table;
mod write;

pub use cursor::Cursor;
pub use driver::{Encoder, Stream};
pub use error::{Error, Result};
pub use options::{AsOf, TableOptions};
pub use query::Query;
pub use session::Session;
pub use storage::{CredentialSource, Credentials, StorageOptions, Stores};
pub use summary::{DeltaSummary, Summary};
pub use table::Table;
pub use write::{WriteCommand, Written, commit};
