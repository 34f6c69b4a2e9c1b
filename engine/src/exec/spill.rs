//! Batches that wait in a temporary file. The file has no name, so nothing can leave it behind.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};

use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use super::{Context, Counter};
use crate::batch::Batch;
use crate::{Error, FileRole, Result};

/// A reader holds one piece, and many readers are open at once.
const PIECE_BYTES: usize = 128 << 10;
/// A piece has a cost for each column, which a wide one must spread over enough rows.
const PIECE_BYTES_PER_COLUMN: usize = 1 << 10;

#[derive(Default)]
pub struct SpillWriter(Option<StreamWriter<BufWriter<File>>>);

pub struct SpillReader(Option<StreamReader<BufReader<File>>>);

impl SpillWriter {
    pub fn write(&mut self, batch: &Batch, context: &Context) -> Result<()> {
        let whole = batch.compacted()?;
        let piece_bytes = PIECE_BYTES.max(batch.columns.len() * PIECE_BYTES_PER_COLUMN);
        let rows = (batch.rows * piece_bytes / whole.memory_bytes().max(1)).max(1);
        for start in (0..batch.rows).step_by(rows) {
            let piece = whole.slice(start, rows.min(batch.rows - start)).compacted()?.unnamed()?;
            let mut write = || match &mut self.0 {
                Some(writer) => writer.write(&piece),
                none => none
                    .insert(StreamWriter::try_new_buffered(
                        tempfile::tempfile_in(&context.spill_folder)?,
                        piece.schema_ref(),
                    )?)
                    .write(&piece),
            };
            write().map_err(|error| failed(error, context))?;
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
        Ok(SpillReader(self.0.map(reopen).transpose().map_err(|error| failed(error, context))?))
    }
}

impl SpillReader {
    pub fn read(&mut self) -> Result<Option<Batch>> {
        Ok(self.0.as_mut().and_then(Iterator::next).transpose()?.map(Batch::from))
    }
}

fn failed(error: ArrowError, context: &Context) -> Error {
    let cause = match error {
        ArrowError::IoError(_, error) => Error::Io(error),
        other => other.into(),
    };
    cause.in_file(FileRole::Spill, &context.spill_folder.to_string_lossy())
}
