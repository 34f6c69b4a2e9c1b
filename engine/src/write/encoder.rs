//! Encodes a row group. Flat columns of the common types go through Weir's own encoder, and all
//! others through the parquet crate's.

use std::io::Write;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::cast;
use arrow::datatypes::{Schema, SchemaRef};
use parquet::arrow::arrow_writer::compute_leaves;
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::{SchemaDescriptor, TypePtr};

use super::flat::{FlatEncoder, FlatType, PageLimits};
use super::stock::{StockEncoder, StockFactory};
use super::{Codec, schema};
use crate::Result;
use crate::exec::ColumnStatistics;

/// After a column's dictionary is rejected, this many row groups use plain encoding before it is tried again.
const GROUPS_BETWEEN_TRIES: u8 = 3;

/// Encodes the row groups of one file, one after another.
pub struct GroupEncoder {
    schema: SchemaRef,
    stored: SchemaDescriptor,
    codec: Codec,
    limits: PageLimits,
    /// One for each column of `schema`.
    columns: Vec<ColumnEncoding>,
    stock: StockFactory,
    /// For each leaf, how many more row groups are plain without trying a dictionary.
    plain_groups: Vec<u8>,
    /// Empty when no row group is in progress.
    leaves: Vec<LeafEncoder>,
}

#[derive(Clone, Copy)]
enum ColumnEncoding {
    Flat { kind: FlatType, leaf: usize },
    Stock,
}

/// The encoder of one column chunk: Weir's own, or the parquet crate's.
pub enum LeafEncoder {
    Flat(Box<FlatEncoder>),
    Stock(Box<StockEncoder>),
}

impl GroupEncoder {
    /// `stored` is the Parquet schema of the columns of `schema`.
    pub fn new(schema: SchemaRef, stored: TypePtr, codec: Codec) -> Result<Self> {
        let stored = SchemaDescriptor::new(stored);
        let mut columns = vec![ColumnEncoding::Stock; schema.fields().len()];
        for (leaf, descriptor) in stored.columns().iter().enumerate() {
            let column = stored.get_column_root_idx(leaf);
            if let Some(kind) = FlatType::of(schema.field(column).data_type(), descriptor) {
                columns[column] = ColumnEncoding::Flat { kind, leaf };
            }
        }
        let (fields, types): (Vec<_>, Vec<_>) = (schema.fields().iter())
            .zip(stored.root_schema().get_fields())
            .zip(&columns)
            .filter(|(_, column)| matches!(column, ColumnEncoding::Stock))
            .map(|((field, stored), _)| (field.clone(), stored.clone()))
            .unzip();
        let stock = StockFactory::new(Arc::new(Schema::new(fields)), schema::root(types)?, codec)?;
        let limits = PageLimits::for_columns(stored.num_columns());
        let plain_groups = vec![0; stored.num_columns()];
        Ok(Self { plain_groups, schema, stored, codec, limits, columns, stock, leaves: Vec::new() })
    }

    #[cfg(test)]
    pub fn with_limits(self, limits: PageLimits) -> Self {
        Self { limits, ..self }
    }

    /// Adds one array for each column of the schema, cast to the column's type if needed. Starts a row
    /// group if none is in progress.
    pub fn write<'a>(&mut self, arrays: impl Iterator<Item = &'a ArrayRef>) -> Result<()> {
        if self.is_empty() {
            self.start_group()?;
        }
        let mut encoders = self.leaves.iter_mut();
        for ((array, field), column) in arrays.zip(self.schema.fields()).zip(&self.columns) {
            let array = match array.data_type() == field.data_type() {
                true => array.clone(),
                false => cast(array, field.data_type())?,
            };
            if let ColumnEncoding::Flat { .. } = column {
                if let Some(LeafEncoder::Flat(encoder)) = encoders.next() {
                    encoder.write(&array)?;
                }
                continue;
            }
            for leaf in compute_leaves(field, &array)? {
                if let Some(LeafEncoder::Stock(encoder)) = encoders.next() {
                    encoder.write(&leaf)?;
                }
            }
        }
        Ok(())
    }

    fn start_group(&mut self) -> Result<()> {
        let mut stock = self.stock.encoders()?;
        for (leaf, descriptor) in self.stored.columns().iter().enumerate() {
            self.leaves.extend(match self.columns[self.stored.get_column_root_idx(leaf)] {
                ColumnEncoding::Flat { kind, .. } => {
                    let flat = FlatEncoder::new(kind, descriptor.clone(), self.codec, self.limits);
                    let is_plain = self.plain_groups[leaf] > 0;
                    self.plain_groups[leaf] -= u8::from(is_plain);
                    Some(LeafEncoder::Flat(if is_plain { flat.plain() } else { flat }.into()))
                }
                ColumnEncoding::Stock => {
                    stock.next().map(|encoder| LeafEncoder::Stock(encoder.into()))
                }
            });
        }
        Ok(())
    }

    /// Whether no row group is in progress.
    pub fn is_empty(&self) -> bool {
        self.leaves.is_empty()
    }

    /// Estimates the memory that the row group in progress holds.
    pub fn memory_bytes(&self) -> usize {
        let of_leaf = |leaf: &LeafEncoder| match leaf {
            LeafEncoder::Flat(encoder) => encoder.memory_bytes(),
            LeafEncoder::Stock(encoder) => encoder.memory_bytes(),
        };
        self.leaves.iter().map(of_leaf).sum()
    }

    /// Estimates the row group's size in the file if it ended now.
    pub fn stored_bytes(&self) -> usize {
        let of_leaf = |leaf: &LeafEncoder| match leaf {
            LeafEncoder::Flat(encoder) => encoder.stored_bytes(),
            LeafEncoder::Stock(encoder) => encoder.stored_bytes(),
        };
        self.leaves.iter().map(of_leaf).sum()
    }

    /// Whether this column's encoder collects [`statistics`](Self::statistics), as only the flat encoder does.
    pub fn has_statistics(&self, column: usize) -> bool {
        matches!(self.columns[column], ColumnEncoding::Flat { .. })
    }

    /// Returns a column's exact bounds and NULL count in the row group in progress. `None` if no row group is in
    /// progress, or if the column's encoder collects no statistics.
    pub fn statistics(&self, column: usize) -> Result<Option<ColumnStatistics>> {
        let ColumnEncoding::Flat { leaf, .. } = self.columns[column] else { return Ok(None) };
        let Some(LeafEncoder::Flat(encoder)) = self.leaves.get(leaf) else { return Ok(None) };
        encoder.statistics(self.schema.field(column).data_type()).map(Some)
    }

    /// Ends the row group, and returns its leaves in the schema's order.
    pub fn take_leaves(&mut self) -> impl Iterator<Item = LeafEncoder> {
        for (leaf, plain_groups) in self.leaves.iter().zip(&mut self.plain_groups) {
            if matches!(leaf, LeafEncoder::Flat(encoder) if encoder.has_rejected_dictionary()) {
                *plain_groups = GROUPS_BETWEEN_TRIES;
            }
        }
        self.leaves.drain(..)
    }
}

impl LeafEncoder {
    /// Finishes the chunk, and writes it as the next column of `group`.
    pub fn append_to<W: Write + Send>(
        self,
        group: &mut SerializedRowGroupWriter<'_, W>,
    ) -> Result<()> {
        match self {
            Self::Flat(encoder) => encoder.append_to(group),
            Self::Stock(encoder) => encoder.append_to(group),
        }
    }
}
