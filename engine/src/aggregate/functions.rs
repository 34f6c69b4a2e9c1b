//! The state of each aggregate function, for every group. Rows are added in input order, as in Spark, because
//! the order decides how sums of doubles round and whether `min` returns 0.0 or -0.0.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryViewArray, Decimal128Array, Int64Array,
    PrimitiveArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};

use super::{Aggregate, AggregateFunction};
use crate::expr::overflow;
use crate::types::{DataType, Decimal};
use crate::{Error, Result};

/// The running state of one aggregate function, for every group.
pub trait Accumulator: Send {
    /// Adds a batch of values. `rows` holds the group number of each value, and `groups` is the number of
    /// groups so far.
    fn add(&mut self, values: &ArrayRef, rows: &[u32], groups: usize) -> Result<()>;

    /// The approximate memory that the state uses.
    fn bytes(&self) -> usize;

    /// Returns one value for each group, in order of group number.
    fn finish(self: Box<Self>, groups: usize) -> ArrayRef;
}

/// Returns an empty accumulator, or fails if the function does not support the column's type. `has_keys` says
/// whether the query has grouping keys, which decides when a decimal sum is checked for overflow.
pub fn accumulator(aggregate: &Aggregate, has_keys: bool) -> Result<Box<dyn Accumulator>> {
    use AggregateFunction::{Count, Max, Min, Sum, WrappingSum};
    let (function, result) = (aggregate.function, aggregate.result_type());
    let greatest = function == Max;
    Ok(match (function, &result) {
        (Count, _) => Box::new(Counts(Vec::new())),
        (Sum, DataType::Long) => sums::<Int64Type>(i64::checked_add),
        (WrappingSum, DataType::Long) => sums::<Int64Type>(|a, b| Some(a.wrapping_add(b))),
        (Sum, DataType::Double) => sums::<Float64Type>(|a, b| Some(a + b)),
        (Sum, &DataType::Decimal(digits)) => {
            Box::new(DecimalSums { sums: Vec::new(), digits, checks_each_row: has_keys })
        }
        (Min | Max, DataType::Byte) => extremes::<Int8Type>(greatest, result),
        (Min | Max, DataType::Short) => extremes::<Int16Type>(greatest, result),
        (Min | Max, DataType::Int) => extremes::<Int32Type>(greatest, result),
        (Min | Max, DataType::Long) => extremes::<Int64Type>(greatest, result),
        (Min | Max, DataType::Float) => extremes::<Float32Type>(greatest, result),
        (Min | Max, DataType::Double) => extremes::<Float64Type>(greatest, result),
        (Min | Max, DataType::Decimal(_)) => extremes::<Decimal128Type>(greatest, result),
        (Min | Max, DataType::Date) => extremes::<Date32Type>(greatest, result),
        (Min | Max, DataType::Timestamp | DataType::TimestampNtz) => {
            extremes::<TimestampMicrosecondType>(greatest, result)
        }
        (Min | Max, DataType::String | DataType::Binary) => {
            Box::new(StringExtremes { best: Vec::new(), greatest, string_bytes: 0 })
        }
        _ => return Err(Error::Unsupported(format!("the aggregate {function:?} of {result}"))),
    })
}

/// Calls `update` for each row that is not NULL, with its group's state.
#[inline]
fn update_all<S: Default + Clone>(
    states: &mut Vec<S>,
    (nulls, rows, groups): (Option<&NullBuffer>, &[u32], usize),
    mut update: impl FnMut(&mut S, usize),
) {
    states.resize(groups, S::default());
    match (nulls.filter(|nulls| nulls.null_count() > 0), &mut states[..]) {
        // With one group, the state moves to a local variable, which can stay in a register.
        (None, [only]) => {
            let mut state = std::mem::take(only);
            (0..rows.len()).for_each(|row| update(&mut state, row));
            *only = state;
        }
        (None, all) => (0..rows.len()).for_each(|row| update(&mut all[rows[row] as usize], row)),
        (Some(nulls), all) => {
            nulls.valid_indices().for_each(|row| update(&mut all[rows[row] as usize], row));
        }
    }
}

/// Pads `states` to `groups` entries with the state of a group that has seen no value.
fn padded<S: Default>(states: Vec<S>, groups: usize) -> impl Iterator<Item = S> {
    states.into_iter().chain(std::iter::repeat_with(S::default)).take(groups)
}

struct Counts(Vec<i64>);

impl Accumulator for Counts {
    fn add(&mut self, values: &ArrayRef, rows: &[u32], groups: usize) -> Result<()> {
        let nulls = values.logical_nulls();
        update_all(&mut self.0, (nulls.as_ref(), rows, groups), |count, _| *count += 1);
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }

    fn finish(self: Box<Self>, groups: usize) -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(padded(self.0, groups)))
    }
}

/// The sum of each group. `add` returns `None` on overflow.
struct Sums<T: ArrowPrimitiveType, F> {
    sums: Vec<T::Native>,
    add: F,
}

fn sums<T: ArrowPrimitiveType>(
    add: impl Fn(T::Native, T::Native) -> Option<T::Native> + Send + 'static,
) -> Box<dyn Accumulator> {
    Box::new(Sums::<T, _> { sums: Vec::new(), add })
}

impl<T, F> Accumulator for Sums<T, F>
where
    T: ArrowPrimitiveType,
    F: Fn(T::Native, T::Native) -> Option<T::Native> + Send,
{
    fn add(&mut self, values: &ArrayRef, rows: &[u32], groups: usize) -> Result<()> {
        let (numbers, mut fits): (&[_], _) = (values.as_primitive::<T>().values(), true);
        update_all(&mut self.sums, (values.nulls(), rows, groups), |sum, row| {
            match (self.add)(*sum, numbers[row]) {
                Some(new) => *sum = new,
                None => fits = false,
            }
        });
        fits.then_some(()).ok_or_else(|| overflow("a sum does not fit in bigint", &DataType::Long))
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.sums[..])
    }

    fn finish(self: Box<Self>, groups: usize) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::from_iter_values(padded(self.sums, groups)))
    }
}

struct DecimalSums {
    sums: Vec<DecimalSum>,
    digits: Decimal,
    /// Whether to check for overflow after each row. With grouping keys, Spark stores the sum after each row,
    /// so an overflow is final. Without keys it stores the sum only at the end, so a later value can undo an
    /// overflow.
    checks_each_row: bool,
}

#[derive(Default, Clone, Copy)]
struct DecimalSum {
    low: i128,
    /// The carry out of `low`: the true sum is `low + high * 2^128`.
    high: i64,
    has_overflowed: bool,
}

impl DecimalSums {
    fn limit(&self) -> u128 {
        10u128.pow(self.digits.precision.into())
    }
}

impl Accumulator for DecimalSums {
    fn add(&mut self, values: &ArrayRef, rows: &[u32], groups: usize) -> Result<()> {
        let numbers: &[_] = values.as_primitive::<Decimal128Type>().values();
        let (limit, checks_each_row) = (self.limit(), self.checks_each_row);
        update_all(&mut self.sums, (values.nulls(), rows, groups), |sum, row| {
            let (low, wraps) = sum.low.overflowing_add(numbers[row]);
            sum.low = low;
            if wraps || low.unsigned_abs() >= limit {
                sum.high += i64::from(wraps) * numbers[row].signum() as i64;
                sum.has_overflowed |= checks_each_row;
            }
        });
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.sums[..])
    }

    fn finish(self: Box<Self>, groups: usize) -> ArrayRef {
        let (limit, data_type) = (self.limit(), self.digits.to_arrow());
        let sums = padded(self.sums, groups).map(|sum| {
            let fits = !sum.has_overflowed && sum.high == 0 && sum.low.unsigned_abs() < limit;
            fits.then_some(sum.low)
        });
        Arc::new(Decimal128Array::from_iter(sums).with_data_type(data_type))
    }
}

struct Extremes<T: ArrowPrimitiveType> {
    best: Vec<Option<T::Native>>,
    greatest: bool,
    data_type: DataType,
}

fn extremes<T: ArrowPrimitiveType>(greatest: bool, data_type: DataType) -> Box<dyn Accumulator> {
    Box::new(Extremes::<T> { best: Vec::new(), greatest, data_type })
}

/// Compares in Spark's order, where NaN is greater than every number.
fn is_less<N: PartialOrd>(a: N, b: N) -> bool {
    let is_nan = |value: &N| value.partial_cmp(value).is_none();
    a < b || (is_nan(&b) && !is_nan(&a))
}

impl<T: ArrowPrimitiveType> Accumulator for Extremes<T> {
    fn add(&mut self, values: &ArrayRef, rows: &[u32], groups: usize) -> Result<()> {
        let (numbers, greatest): (&[_], _) = (values.as_primitive::<T>().values(), self.greatest);
        update_all(&mut self.best, (values.nulls(), rows, groups), |best, row| {
            let new = numbers[row];
            if best.is_none_or(|old| if greatest { is_less(old, new) } else { is_less(new, old) }) {
                *best = Some(new);
            }
        });
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.best[..])
    }

    fn finish(self: Box<Self>, groups: usize) -> ArrayRef {
        let best = PrimitiveArray::<T>::from_iter(padded(self.best, groups));
        Arc::new(best.with_data_type(self.data_type.to_arrow()))
    }
}

struct StringExtremes {
    best: Vec<Option<Box<[u8]>>>,
    greatest: bool,
    string_bytes: usize,
}

impl Accumulator for StringExtremes {
    fn add(&mut self, values: &ArrayRef, rows: &[u32], groups: usize) -> Result<()> {
        let strings = values.as_binary_view();
        update_all(&mut self.best, (values.nulls(), rows, groups), |best, row| {
            let new = strings.value(row);
            if best.as_deref().is_none_or(|old| if self.greatest { old < new } else { new < old }) {
                self.string_bytes += new.len();
                self.string_bytes -= best.replace(new.into()).map_or(0, |old| old.len());
            }
        });
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.best[..]) + self.string_bytes
    }

    fn finish(self: Box<Self>, groups: usize) -> ArrayRef {
        Arc::new(BinaryViewArray::from_iter(padded(self.best, groups)))
    }
}
