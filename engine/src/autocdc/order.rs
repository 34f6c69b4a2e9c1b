//! Sequences in a form that compares quickly.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::Rows;

use crate::Result;
use crate::batch::keys;

/// A column of sequences, as 64-bit numbers where they fit and otherwise in Arrow's row format.
pub enum Sequences {
    /// Integers, dates and timestamps, which most sequences are.
    Numbers(Int64Array),
    Others(Rows),
}

/// The sort key of one sequence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order<'a> {
    Null,
    Number(i64),
    Bytes(&'a [u8]),
}

impl Sequences {
    pub fn new(values: &ArrayRef) -> Result<Self> {
        use DataType::*;
        Ok(match values.data_type() {
            Int8 | Int16 | Int32 | Int64 | Date32 | Timestamp(..) => {
                Self::Numbers(cast(values, &Int64)?.as_primitive::<Int64Type>().clone())
            }
            _ => Self::Others(keys::encode(std::slice::from_ref(values))?),
        })
    }

    /// Returns the sort key of the sequence in `row`. NULL sorts before every value.
    #[inline]
    pub fn order(&self, row: usize) -> Order<'_> {
        match self {
            Self::Numbers(numbers) if numbers.is_null(row) => Order::Null,
            Self::Numbers(numbers) => Order::Number(numbers.value(row)),
            Self::Others(rows) => Order::Bytes(rows.row(row).data()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int32Array;
    use arrow::datatypes::TimeUnit;

    use super::*;

    #[test]
    fn every_type_has_nulls_first_and_then_its_values_in_order() {
        let ascending: ArrayRef =
            Arc::new(Int32Array::from(vec![None, Some(-128), Some(-1), Some(0), Some(127)]));
        let instant = DataType::Timestamp(TimeUnit::Microsecond, None);
        for data_type in [DataType::Int8, DataType::Date32, instant, DataType::Float64] {
            let sequences = Sequences::new(&cast(&ascending, &data_type).unwrap()).unwrap();
            let orders = (0..ascending.len()).map(|row| sequences.order(row));
            assert!(orders.is_sorted_by(|a, b| a < b), "{data_type}");
        }
    }
}
