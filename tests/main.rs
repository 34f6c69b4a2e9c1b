//! Tests that use Weir as its users do. Expected values come from real Spark or from a plain model.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod autocdc;
mod autocdc_faults;
mod autocdc_model;
mod autocdc_order;
mod autocdc_outside;
mod autocdc_sources;
mod autocdc_values;
mod bad_input;
mod changes;
mod changes_histories;
mod checkpoints;
mod commands;
mod commits;
mod contradictions;
mod corpus;
mod cursor;
mod dml;
mod dml_faults;
mod dml_files;
mod dml_histories;
mod dml_partitions;
mod dml_zones;
mod encoding;
mod erasure;
mod expressions;
mod formats;
mod hard_cases;
mod landing;
mod limits;
mod manual;
mod oracle;
mod parquet_rules;
mod promises;
mod reads;
mod settings;
mod simulation;
mod skew;
mod stalled_writers;
mod support;
mod upkeep;
mod vacuum;
mod variants;
