//! Many columns as one of bytes, so that the two sides of a join can be sorted together and neither pays
//! for the other's columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use arrow::row::{RowConverter, SortField};

use crate::Result;
use crate::batch::Batch;
use crate::exec::ByBatch;
use crate::types::DataType;

/// The number and the type of each packed column, in ascending order.
#[derive(Debug, Clone, Default)]
pub struct Packing(pub Vec<(usize, DataType)>);

/// It packs the columns from this number on.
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
    /// A batch with each column at its own number.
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
