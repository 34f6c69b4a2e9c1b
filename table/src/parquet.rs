//! Lets a single Parquet file be scanned as a table.

use std::sync::Arc;

use weir_engine::exec::Context;
use weir_engine::file::ParquetFile;
use weir_host::location::spark_uri;
use weir_planner::actions::Add;
use weir_planner::{DataFile, TableSchema};

use crate::Result;

const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

/// Reads a Parquet file's footer, and returns its schema and an entry for it as a table's data file.
pub(crate) fn parquet_file(
    location: &str,
    context: &Arc<Context>,
) -> Result<(TableSchema, DataFile)> {
    let file = ParquetFile::open(location, context)?;
    let stats = Some(format!(r#"{{"numRecords":{}}}"#, file.rows()));
    let listed = Add { size: file.size(), stats, ..Add::default() }
        .locate(location.into(), spark_uri(location));
    Ok((TableSchema::of_parquet(file.property(SPARK_SCHEMA_KEY), file.inferred_fields()), listed))
}
