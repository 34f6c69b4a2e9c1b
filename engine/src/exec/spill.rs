//! Batches that wait in a temporary file. The file has no name, so nothing can leave it behind.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use super::{Context, Counter};
use crate::batch::Batch;
use crate::{Error, FileRole, Result};

/// A reader holds one piece, and many readers are open at once.
const PIECE_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct SpillWriter(Option<StreamWriter<BufWriter<File>>>);

pub struct SpillReader(Option<StreamReader<BufReader<File>>>);

impl SpillWriter {
    pub fn write(&mut self, batch: &Batch) -> Result<()> {
        let fields =
            batch.columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let writer = match &mut self.0 {
            Some(writer) => writer,
            none => {
                let file = tempfile::tempfile().map_err(|error| failed(error.into()))?;
                none.insert(StreamWriter::try_new_buffered(file, &schema).map_err(failed)?)
            }
        };
        let whole = batch.compacted()?;
        let rows = (batch.rows * PIECE_BYTES / whole.memory_bytes().max(1)).max(1);
        for start in (0..batch.rows).step_by(rows) {
            let piece = whole.slice(start, rows.min(batch.rows - start)).compacted()?;
            writer.write(&RecordBatch::try_new(schema.clone(), piece.columns)?).map_err(failed)?;
        }
        Ok(())
    }

    pub fn finish(self, context: &Context) -> Result<SpillReader> {
        let reopen = |writer: StreamWriter<BufWriter<File>>| {
            let mut file = writer.into_inner()?.into_inner().map_err(|error| error.into_error())?;
            context.metrics.add(Counter::BytesSpilled, file.stream_position()?);
            file.rewind()?;
            StreamReader::try_new_buffered(file, None)
        };
        Ok(SpillReader(self.0.map(reopen).transpose().map_err(failed)?))
    }
}

impl SpillReader {
    pub fn read(&mut self) -> Result<Option<Batch>> {
        let batch = self.0.as_mut().and_then(Iterator::next).transpose().map_err(failed)?;
        Ok(batch.map(|batch| Batch { rows: batch.num_rows(), columns: batch.into_parts().1 }))
    }
}

fn failed(error: ArrowError) -> Error {
    let cause = match error {
        ArrowError::IoError(_, error) => Error::Io(error),
        other => other.into(),
    };
    cause.in_file(FileRole::Spill, &std::env::temp_dir().to_string_lossy())
}
