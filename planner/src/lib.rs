//! The planner decides, and does no I/O: a request, a schema and a list of files go in; stages
//! and splits come out. Every host calls these same functions, so no rule is written twice.

mod error;
mod explain;
mod files;
mod request;
mod scan;
mod schema;
mod scope;
mod splits;
mod sql;
mod statistics;

pub use error::{Error, Result};
pub use files::{DataFile, Selection};
pub use request::{Command, CountRequest, Request, ScanRequest};
pub use scan::Plan;
pub use schema::TableSchema;
pub use splits::FileSplit;
pub use sql::split_list;
