//! Reads the statistics that a checkpoint holds only as structs.
//!
//! The structs have the column types from when the checkpoint was written, and Spark stores their timestamps as INT96.
//! So Weir scans each checkpoint file as a table, and does not read it through the kernel.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use arrow::array::AsArray;
use weir_engine::batch::Batch;
use weir_engine::types::{DataType, Field};
use weir_planner::actions::Add;
use weir_planner::parsed::{PARSED_STATISTICS, spellable, statistics_json};
use weir_planner::{Command, Plan, Request, ScanRequest, TableSchema};

use super::Version;
use crate::parquet::parquet_file;
use crate::runner::Runner;
use crate::{Encoder, Result, Session};

const MEMORY_BYTES: usize = 256 << 20;

/// Turns `add` rows into pairs of path and statistics JSON. The rows have only `path` and `stats_parsed`, whose type
/// this holds.
#[derive(Clone)]
struct AsJson(DataType);

impl Encoder for AsJson {
    type Output = Vec<(Vec<u8>, String)>;
    const COPIES_STRINGS: bool = true;

    fn encode(&mut self, batch: Batch) -> weir_engine::Result<Self::Output> {
        let adds = batch.columns[0].as_struct();
        let rows =
            adds.column(0).as_binary_view().iter().zip(statistics_json(adds.column(1), &self.0));
        Ok(rows.filter_map(|(path, json)| Some((path?.to_vec(), json?))).collect())
    }

    fn bytes(rows: &Self::Output) -> usize {
        rows.iter().map(|(path, json)| path.len() + json.len()).sum()
    }
}

impl Version {
    /// Fills in `stats` from `stats_parsed` for those of the checkpoint's `files` that have only the latter.
    pub(super) fn fill_statistics(&self, files: &mut [Add]) -> Result<()> {
        if files.iter().all(|file| file.stats.is_some()) {
            return Ok(());
        }
        // A session of its own keeps the log's rows out of the request's metrics.
        let storage = self.log.context.storage.clone();
        let session = Session::new(storage, Some(NonZeroUsize::MIN), Some(MEMORY_BYTES));
        let mut found = HashMap::new();
        for location in self.checkpoint_parquet_files()? {
            self.log.context.cancellation.check()?;
            let (schema, file) = parquet_file(&location, &session.context)?;
            let Some([path, statistics]) = wanted_fields(&schema) else { continue };
            let encoder = AsJson(statistics.data_type.clone());
            let add = Field::new("add", DataType::Struct([path, statistics].into()));
            let request = Request::new(Command::Scan(ScanRequest::default()));
            let plan = Plan::new(&request, &TableSchema::of_fields([add].into()))?;
            let (job, _) = plan.job(vec![file], self.log.root.as_str(), None)?;
            for rows in Runner::new(&job, None, &session).stream(encoder)?.0 {
                found.extend(rows?);
            }
        }
        for file in files.iter_mut().filter(|file| file.stats.is_none()) {
            file.stats = found.get(file.path.as_bytes()).cloned();
        }
        Ok(())
    }
}

fn wanted_fields(checkpoint: &TableSchema) -> Option<[Field; 2]> {
    let add = checkpoint.fields.iter().find(|field| field.name == "add")?;
    let DataType::Struct(fields) = &add.data_type else { return None };
    let statistics = spellable(fields.iter().find(|field| field.name == PARSED_STATISTICS)?)?;
    Some([Field::new("path", DataType::String), statistics])
}
