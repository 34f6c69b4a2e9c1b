//! Tests that use Weir as its users do. Expected values come from real Spark or from a plain model.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod bad_input;
mod commands;
mod commits;
mod corpus;
mod dml;
mod dml_faults;
mod dml_files;
mod dml_histories;
mod expressions;
mod formats;
mod hard_cases;
mod oracle;
mod parquet_rules;
mod reads;
mod support;
