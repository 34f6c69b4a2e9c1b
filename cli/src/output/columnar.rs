//! The formats that take Arrow record batches.

use arrow::array::RecordBatch;
use arrow::ipc::writer::StreamWriter;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use weir_engine::batch::{Batch, Exporter};
use weir_table::{Encoder, Query};

use super::sink::Sink;
use crate::error::Result;

/// The writer holds a whole row group, so this bounds its memory.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// Makes the same record batches as its exporter, and keeps only their lengths.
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

pub fn discard(query: &Query) -> Result<u64> {
    Ok(query
        .run(Discarded(Exporter::new(query.output()).sharing_pages()))?
        .sum::<weir_engine::Result<u64>>()?)
}

pub fn write_arrow(query: &Query, sink: &mut Sink) -> Result<u64> {
    let exporter = Exporter::new(query.output());
    let mut writer = StreamWriter::try_new(sink, exporter.schema())?;
    let rows = for_each_batch(query, exporter, |batch| Ok(writer.write(batch)?))?;
    writer.finish()?;
    Ok(rows)
}

pub fn write_parquet(query: &Query, sink: &mut Sink) -> Result<u64> {
    // The writer encodes only the values.
    let exporter = Exporter::new(query.output()).sharing_pages();
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
    // Without Arrow's own schema in the footer, readers see plain strings and not views.
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(sink, exporter.schema().clone(), options)?;
    let rows = for_each_batch(query, exporter, |batch| Ok(writer.write(batch)?))?;
    writer.close()?;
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
