//! The planner decides, and does no I/O: a request, a schema and a list of files go in; stages
//! and splits come out. Every host calls these same functions, so no rule is written twice.

pub mod actions;
mod error;
mod explain;
mod files;
mod metrics;
mod request;
mod scan;
mod schema;
mod scope;
mod spark;
mod splits;
mod sql;
mod statistics;

pub use error::{Error, Result};
pub use files::{DataFile, Selection};
pub use metrics::metrics_json;
pub use request::{Command, CountRequest, Request, ScanRequest, StringLayout};
pub use scan::Plan;
pub use schema::TableSchema;
pub use spark::spark_scan;
pub use splits::FileSplit;
pub use sql::split_list;
