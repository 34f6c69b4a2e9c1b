//! Packs many columns into one binary column, in Arrow's row format. The two sides of a join can then be sorted
//! together, and neither carries empty copies of the other's columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use arrow::row::{RowConverter, SortField};

use crate::Result;
use crate::batch::Batch;
use crate::exec::ByBatch;
use crate::types::DataType;

/// The index and the type of each packed column, in ascending order of index.
#[derive(Debug, Clone, Default)]
pub struct Packing(pub Vec<(usize, DataType)>);

/// The operator that replaces the columns from this index on with one packed column.
pub(crate) struct Pack(pub usize);

impl ByBatch for Pack {
    fn apply(&mut self, mut batch: Batch) -> Result<Option<Batch>> {
        let columns = batch.columns.split_off(self.0);
        let packed = if columns.is_empty() {
            BinaryViewArray::new_null(batch.rows)
        } else {
            let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
            let rows = RowConverter::new(fields.collect())?.convert_columns(&columns)?;
            BinaryViewArray::from(&rows.try_into_binary()?)
        };
        batch.columns.push(Arc::new(packed));
        Ok(Some(batch))
    }
}

impl Packing {
    /// Decodes a packed column into a batch that has each column at its own index, with placeholders between them.
    pub(super) fn unpack(&self, packed: &ArrayRef) -> Result<Batch> {
        let mut columns = vec![None; self.0.last().map_or(0, |(last, _)| last + 1)];
        if !self.0.is_empty() {
            let fields = self.0.iter().map(|(_, data_type)| SortField::new(data_type.to_arrow()));
            let converter = RowConverter::new(fields.collect())?;
            let parser = converter.parser();
            let rows = packed.as_binary_view().bytes_iter().map(|row| parser.parse(row));
            for ((number, _), values) in self.0.iter().zip(converter.convert_rows(rows)?) {
                columns[*number] = Some(values);
            }
        }
        Ok(Batch::sparse(columns, packed.len()))
    }
}
