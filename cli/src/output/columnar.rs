//! The formats that take Arrow record batches.

use arrow::array::RecordBatch;
use arrow::ipc::writer::StreamWriter;
use weir_engine::batch::{Batch, Exporter};
use weir_engine::write::{BatchWriter, Codec};
use weir_table::{Encoder, Query};

use super::sink::Sink;
use crate::error::{Error, Result};

/// The writer holds a whole row group, so this bounds its memory.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// Exports each batch to Arrow as a real output would, and keeps only its row count.
#[derive(Clone)]
struct Discarded(Exporter);

impl Encoder for Discarded {
    type Output = u64;
    const COPIES_STRINGS: bool = false;

    fn encode(&mut self, batch: Batch) -> weir_engine::Result<u64> {
        Ok(self.0.export(&batch)?.num_rows() as u64)
    }

    fn bytes(_: &u64) -> usize {
        0
    }
}

/// Decodes every row without writing it, and returns the row count.
pub fn discard(query: &Query) -> Result<u64> {
    Ok(query
        .run(Discarded(Exporter::new(query.output()).sharing_pages()))?
        .sum::<weir_engine::Result<u64>>()?)
}

/// Writes the query's rows as an Arrow IPC stream, and returns the row count.
pub fn write_arrow(query: &Query, sink: &mut Sink) -> Result<u64> {
    let exporter = Exporter::new(query.output());
    let mut writer = StreamWriter::try_new(sink, exporter.schema())?;
    let rows = for_each_batch(query, exporter, |batch| Ok(writer.write(batch)?))?;
    writer.finish()?;
    Ok(rows)
}

/// Writes the query's rows as one Snappy-compressed Parquet file, and returns the row count.
pub fn write_parquet(query: &Query, sink: &mut Sink) -> Result<u64> {
    // The writer encodes only the values, so string views may point into whole pages without a copy.
    let exporter = Exporter::new(query.output()).sharing_pages();
    let failed = |error| match error {
        weir_engine::Error::Io(error) => Error::Write(error),
        other => Error::Engine(other),
    };
    let schema = exporter.schema().clone();
    let mut writer =
        BatchWriter::new(sink, schema, Codec::SNAPPY, ROW_GROUP_BYTES).map_err(failed)?;
    let rows = for_each_batch(query, exporter, |batch| writer.write(batch).map_err(failed))?;
    writer.finish().map_err(failed)?;
    Ok(rows)
}

fn for_each_batch(
    query: &Query,
    exporter: Exporter,
    mut write: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<u64> {
    query.run(exporter)?.try_fold(0, |rows, batch| {
        let batch = batch?;
        write(&batch).map(|()| rows + batch.num_rows() as u64)
    })
}
