//! The exact bounds of a column in one file, and its NULLs.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNumericType, AsArray, BinaryViewArray, PrimitiveArray,
    downcast_primitive_array,
};
use arrow::compute::{concat, max, max_binary_view, min, min_binary_view};

use crate::Result;
use crate::exec::ColumnStatistics;
use crate::types::DataType;

impl ColumnStatistics {
    pub(super) fn add(&mut self, values: &ArrayRef, data_type: &DataType) -> Result<()> {
        self.nulls += values.logical_null_count() as u64;
        self.widen(values, data_type)
    }

    /// Adds the rows that `other` describes.
    pub(super) fn merge(&mut self, other: &Self, data_type: &DataType) -> Result<()> {
        self.nulls += other.nulls;
        other.bounds.iter().try_for_each(|bounds| self.widen(bounds, data_type))
    }

    fn widen(&mut self, values: &ArrayRef, data_type: &DataType) -> Result<()> {
        if data_type.is_numeric() || data_type.is_datetime() || *data_type == DataType::String {
            self.bounds = match (&self.bounds, bounds(values)) {
                (Some(earlier), Some(these)) => bounds(&concat(&[earlier, &these])?),
                (_, these) => these,
            };
        }
        Ok(())
    }
}

fn bounds(values: &dyn Array) -> Option<ArrayRef> {
    fn of_numbers<T: ArrowNumericType>(values: &PrimitiveArray<T>) -> ArrayRef {
        let bounds = PrimitiveArray::<T>::from_iter([min(values), max(values)]);
        Arc::new(bounds.with_data_type(values.data_type().clone()))
    }
    Some(downcast_primitive_array! {
        values => of_numbers(values),
        _ => {
            let strings = values.as_binary_view_opt()?;
            Arc::new(BinaryViewArray::from_iter([min_binary_view(strings), max_binary_view(strings)]))
        }
    })
}
