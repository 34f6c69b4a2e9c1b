//! A scan's batches as an Arrow C stream, from which Comet's native operators pull.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use weir_engine::batch::{Batch, Exporter};
use weir_engine::task::Task;
use weir_engine::types::Field;
use weir_engine::{Error, Result};
use weir_host::arrow_stream::Batches;

use crate::host::Host;
use crate::memory;

/// The batch size that Comet itself uses.
pub const BATCH_ROWS: usize = 8192;

/// Wraps the task in an Arrow C stream. The task runs on whichever thread pulls from the stream.
pub fn export(mut task: Task, fields: Arc<[Field]>, host: Host) -> FFI_ArrowArrayStream {
    // Comet takes no string views.
    let mut exporter = Exporter::new(fields).sharing_pages().with_offsets();
    let schema = exporter.schema().clone();
    let mut next = move || {
        // A C stream carries only an error's text, so that text must say what a JVM callback threw.
        let batch = task.next_batch().map_err(|error| host.failure().map_or(error, Error::Invalid));
        let exported = batch?.map(|batch| exported(batch, &mut exporter)).transpose();
        memory::settle();
        exported
    };
    Batches::new(schema, std::iter::from_fn(move || next().transpose())).into_stream()
}

fn exported(mut batch: Batch, exporter: &mut Exporter) -> Result<RecordBatch> {
    // Arrow for Java ignores an array's offset, which a slice of booleans has at any depth.
    for column in &mut batch.columns {
        if column.data_type().is_nested() || *column.data_type() == DataType::Boolean {
            let alone = Batch { columns: vec![column.clone()], rows: batch.rows };
            *column = alone.compacted()?.columns.remove(0);
        }
    }
    exporter.export(&batch).map_err(|error| match error {
        Error::Unsupported(_) => Error::Invalid(
            "a string is not UTF-8, and Comet would change it. Set spark.weir.comet.enabled=false"
                .into(),
        ),
        other => other,
    })
}
