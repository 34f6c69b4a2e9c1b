//! Writes Arrow record batches to a Parquet file that is not a table's data, such as a checkpoint or an export.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowSchemaConverter;
use parquet::file::properties::DEFAULT_MAX_ROW_GROUP_ROW_COUNT;
use parquet::file::writer::SerializedFileWriter;

use super::Codec;
use super::encoder::GroupEncoder;
use crate::Result;

/// Writes one Parquet file, with page checksums. The footer has no Arrow schema, so readers see strings and not views.
pub struct BatchWriter<W: Write + Send> {
    file: SerializedFileWriter<W>,
    encoder: GroupEncoder,
    group_rows: usize,
    max_group_bytes: usize,
}

impl<W: Write + Send> BatchWriter<W> {
    /// The writer holds a whole row group, so `max_group_bytes` bounds its memory.
    pub fn new(sink: W, schema: SchemaRef, codec: Codec, max_group_bytes: usize) -> Result<Self> {
        let stored = ArrowSchemaConverter::new().with_coerce_types(true).convert(&schema)?;
        Ok(Self {
            file: SerializedFileWriter::new(sink, stored.root_schema_ptr(), Arc::default())?,
            encoder: GroupEncoder::new(schema, stored.root_schema_ptr(), codec)?,
            group_rows: 0,
            max_group_bytes,
        })
    }

    /// Adds a batch to the current row group, and ends the group if that reaches its limit in rows or bytes.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        self.encoder.write(batch.columns().iter())?;
        self.group_rows += batch.num_rows();
        let is_full = self.group_rows >= DEFAULT_MAX_ROW_GROUP_ROW_COUNT
            || self.encoder.stored_bytes() >= self.max_group_bytes;
        if is_full { self.end_group() } else { Ok(()) }
    }

    /// Writes the current row group to the sink. Does nothing if it has no rows.
    pub fn end_group(&mut self) -> Result<()> {
        if self.encoder.is_empty() {
            return Ok(());
        }
        self.group_rows = 0;
        let mut group = self.file.next_row_group()?;
        self.encoder.take_leaves().try_for_each(|leaf| leaf.append_to(&mut group))?;
        Ok(group.close().map(drop)?)
    }

    /// Writes the footer, and returns the sink.
    pub fn finish(mut self) -> Result<W> {
        self.end_group()?;
        Ok(self.file.into_inner()?)
    }
}
