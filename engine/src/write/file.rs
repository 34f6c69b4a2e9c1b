//! One new Parquet file. Each column is encoded from batches, or copied from another file.

use std::io::{self, BufWriter};
use std::sync::Arc;

use arrow::datatypes::{Field as ArrowField, Schema};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use super::encoder::GroupEncoder;
use super::{Layout, schema};
use crate::batch::Batch;
use crate::exec::{ColumnStatistics, Context, Counter, WrittenFile};
use crate::expr::{Expr, Op};
use crate::file::{ParquetFile, StoredColumn};
use crate::storage::FileWriter;
use crate::types::Strings;
use crate::{FileRole, Result};

const BUFFER_BYTES: usize = 256 << 10;
/// Spark reads a file with this footer key in the proleptic Gregorian calendar. Without it, Spark 3 refuses old dates.
const CALENDAR_MARK: (&str, &str) = ("org.apache.spark.version", "3.5.0");

/// The columns to copy from another file. The new file must have the same row groups as that file.
pub struct Copies {
    pub location: String,
    /// For each of the layout's fields, the column to copy, or `None` to encode it.
    pub columns: Vec<Option<StoredColumn>>,
}

/// Writes one Parquet file, and collects its statistics.
pub struct FileBuilder {
    layout: Arc<Layout>,
    context: Arc<Context>,
    location: String,
    file: SerializedFileWriter<BufWriter<Box<dyn FileWriter>>>,
    copied: Vec<Option<StoredColumn>>,
    /// Encodes the columns that are not copied.
    encoder: GroupEncoder,
    /// For each of the layout's fields, how many leaves it has.
    leaves: Vec<usize>,
    /// For each of the layout's statistics, the index of the encoder's column that collects them. With `None`, they are
    /// computed in a separate pass over each batch.
    statistics_columns: Vec<Option<usize>>,
    written: WrittenFile,
}

impl FileBuilder {
    /// Creates a file with a new, unique path for the given partition. Fails if Parquet cannot store a field's type, or
    /// if the storage cannot create the file.
    pub fn create(
        layout: &Arc<Layout>,
        partition_values: Vec<Option<String>>,
        copies: Option<Copies>,
        context: &Arc<Context>,
    ) -> Result<Self> {
        let (copied_from, copied) = match copies {
            Some(copies) => (Some(copies.location), copies.columns),
            None => (None, vec![None; layout.fields.len()]),
        };
        let fields = || {
            layout
                .fields
                .iter()
                .zip(&copied)
                .filter(|(_, copy)| copy.is_none())
                .map(|(field, _)| field)
        };
        let encoded = fields().map(|field| {
            ArrowField::new(&field.name, field.data_type.to_arrow_with(Strings::Stored), true)
        });
        let encoded = Arc::new(Schema::new(encoded.collect::<Vec<_>>()));
        let properties =
            WriterProperties::builder().set_key_value_metadata(Some(vec![KeyValue::new(
                CALENDAR_MARK.0.into(),
                CALENDAR_MARK.1.to_owned(),
            )]));
        let properties = Arc::new(properties.build());
        let own = schema::root(schema::columns(fields())?)?;
        let encoder = GroupEncoder::new(encoded, own.clone(), layout.new_pages_codec())?;

        let mut own = own.get_fields().iter().cloned();
        let all = copied.iter().filter_map(|copy| {
            copy.as_ref().map(|copy| copy.schema.clone()).or_else(|| own.next())
        });
        let all = schema::root(all.collect())?;
        let (descriptor, mut leaves) = (SchemaDescriptor::new(all.clone()), vec![0; copied.len()]);
        (0..descriptor.num_columns())
            .for_each(|leaf| leaves[descriptor.get_column_root_idx(leaf)] += 1);

        let path = layout.new_path(&partition_values);
        let location = format!("{}/{path}", layout.root);
        let file = naming(&location, || {
            let sink =
                BufWriter::with_capacity(BUFFER_BYTES, context.storage.create_new(&location)?);
            Ok(SerializedFileWriter::new(sink, all, properties)?)
        })?;
        let statistics = layout.statistics.iter().map(|path| {
            path.columns()
                .iter()
                .all(|&column| copied[column].is_none())
                .then(ColumnStatistics::default)
        });
        let encoder_columns: Vec<_> =
            (0..copied.len()).filter(|&field| copied[field].is_none()).collect();
        let statistics_column = |path: &Expr| match path.op {
            Op::Column { index, .. } => (encoder_columns.binary_search(&index).ok())
                .filter(|&column| encoder.has_statistics(column)),
            _ => None,
        };
        let statistics_columns = layout.statistics.iter().map(statistics_column).collect();
        let written = WrittenFile {
            kind: layout.kind,
            path,
            size: 0,
            rows: 0,
            partition_values,
            statistics: statistics.collect(),
            copied_from,
        };
        let (layout, context) = (layout.clone(), context.clone());
        Ok(Self {
            layout,
            context,
            location,
            file,
            copied,
            encoder,
            leaves,
            statistics_columns,
            written,
        })
    }

    /// Adds rows to the current row group. `batch` has the layout's columns, with placeholders for the copied ones.
    pub fn write(&mut self, batch: &Batch) -> Result<()> {
        let columns = batch.columns.iter().zip(&self.copied).filter(|(_, copy)| copy.is_none());
        self.encoder.write(columns.map(|(column, _)| column))?;
        let paths = self.layout.statistics.iter().zip(&self.statistics_columns);
        for ((path, column), statistics) in paths.zip(&mut self.written.statistics) {
            if let (None, Some(statistics)) = (column, statistics) {
                statistics.add(&path.evaluate(batch)?, &path.data_type)?;
            }
        }
        self.written.rows += batch.rows as u64;
        Ok(())
    }

    /// The number of rows written so far, including those of the current row group.
    pub fn rows(&self) -> u64 {
        self.written.rows
    }

    /// Estimates the memory that the current row group holds.
    pub fn memory_bytes(&self) -> usize {
        self.encoder.memory_bytes()
    }

    /// Estimates the file's size if it ended now.
    pub fn file_bytes(&self) -> usize {
        self.file.bytes_written() + self.encoder.stored_bytes()
    }

    /// Writes the current row group, if it has any rows. If the file has copied columns, `source` must give the file
    /// and the index of the row group to copy them from.
    pub fn end_group(&mut self, source: Option<(&ParquetFile, usize)>) -> Result<()> {
        if self.encoder.is_empty() {
            return Ok(());
        }
        let paths = self.layout.statistics.iter().zip(&self.statistics_columns);
        for ((path, column), statistics) in paths.zip(&mut self.written.statistics) {
            if let (Some(column), Some(statistics)) = (column, statistics)
                && let Some(of_group) = self.encoder.statistics(*column)?
            {
                statistics.merge(&of_group, &path.data_type)?;
            }
        }
        naming(&self.location, || {
            let (mut group, mut encoders) =
                (self.file.next_row_group()?, self.encoder.take_leaves());
            for (copy, &leaves) in self.copied.iter().zip(&self.leaves) {
                self.context.cancellation.check()?;
                if let Some((column, (file, number))) = copy.as_ref().zip(source) {
                    file.copy_column(column, number, &mut group)?;
                    self.context.metrics.add(Counter::ChunksCopied, leaves as u64);
                    continue;
                }
                for encoder in encoders.by_ref().take(leaves) {
                    encoder.append_to(&mut group)?;
                }
                self.context.metrics.add(Counter::ChunksEncoded, leaves as u64);
            }
            Ok(group.close().map(drop)?)
        })
    }

    /// Writes the last row group and the footer, makes the file durable, and reports it in the task's outcome.
    pub fn finish(mut self) -> Result<()> {
        self.end_group(None)?;
        self.written.size = naming(&self.location, || {
            self.file.finish()?;
            let size = self.file.bytes_written() as u64;
            let discarded = BufWriter::new(Box::new(crate::storage::DiscardingWriter) as _);
            let sink = std::mem::replace(self.file.inner_mut(), discarded);
            sink.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
            Ok(size)
        })?;
        self.context.metrics.add(Counter::BytesWritten, self.written.size);
        self.context.report(|outcome| outcome.files.push(self.written));
        Ok(())
    }
}

/// Runs `work`, and adds the output file's `location` to any error.
pub(super) fn naming<T>(location: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.in_file(FileRole::Output, location))
}
