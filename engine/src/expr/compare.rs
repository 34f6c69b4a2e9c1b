//! Comparisons in Spark's order: NaN equals NaN and is above every number, and the zeros are equal.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::cmp;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{filter, is_not_null, sort};

use super::Comparison;
use super::evaluate::Operand;
use crate::Result;
use crate::batch::keys::{canonical, comparator, leading};
use crate::keys::IntegerSet;

/// Up to this many values, one vectorized comparison with each beats a search for each row.
const SHORT_LIST: usize = 16;

pub(super) fn compare(op: Comparison, left: &Operand, right: &Operand) -> Result<BooleanArray> {
    let kernel = match op {
        Comparison::Equal => cmp::eq,
        Comparison::NotEqual => cmp::neq,
        Comparison::Less => cmp::lt,
        Comparison::LessOrEqual => cmp::lt_eq,
        Comparison::Greater => cmp::gt,
        Comparison::GreaterOrEqual => cmp::gt_eq,
        Comparison::NullSafeEqual => cmp::not_distinct,
    };
    let [left, right] = [left, right]
        .map(|side| canonical(&side.array).map(|array| Operand { array, constant: side.constant }));
    Ok(kernel(&left?, &right?)?)
}

/// Of two equal values, the first. A NULL loses to any value.
pub(super) fn extreme(greatest: bool, first: ArrayRef, second: ArrayRef) -> Result<ArrayRef> {
    let order = comparator(&first, &second)?;
    let wanted = if greatest { Ordering::Less } else { Ordering::Greater };
    let second_wins = BooleanBuffer::collect_bool(first.len(), |row| {
        second.is_valid(row) && (first.is_null(row) || order(row, row) == wanted)
    });
    Ok(zip(&second_wins.into(), &second, &first)?)
}

/// The constant list of an IN.
#[derive(Debug, Clone)]
pub struct ValueSet {
    /// Ascending, without NULLs.
    pub(super) values: ArrayRef,
    pub(super) has_null: bool,
}

impl ValueSet {
    pub fn new(values: &ArrayRef) -> Result<Self> {
        let present = filter(&canonical(values)?, &is_not_null(values)?)?;
        Ok(Self { has_null: present.len() < values.len(), values: sort(&present, None)? })
    }

    pub fn has_null(&self) -> bool {
        self.has_null
    }

    /// `None` for values that have parts, and so no statistics.
    pub(crate) fn for_skipping(values: &ArrayRef) -> Result<Option<Self>> {
        if let Some(set) = IntegerSet::new(values)? {
            let sorted = set.ascending(values.data_type())?;
            return Ok(Some(Self { values: sorted, has_null: values.null_count() > 0 }));
        }
        (!values.data_type().is_nested()).then(|| Self::new(values)).transpose()
    }

    pub(super) fn contains(&self, array: &ArrayRef) -> Result<BooleanArray> {
        let found = if self.values.len() <= SHORT_LIST {
            let rows = canonical(array)?;
            (0..self.values.len()).try_fold(
                BooleanBuffer::new_unset(array.len()),
                |found, place| {
                    let value = Operand { array: self.values.slice(place, 1), constant: true };
                    cmp::eq(&rows, &value).map(|equal| &found | equal.values())
                },
            )?
        } else {
            self.overlaps(array, array)?
        };
        // What is not found might have been the list's NULL.
        let known = self.has_null.then(|| NullBuffer::new(found.clone()));
        Ok(BooleanArray::new(found, NullBuffer::union(array.nulls(), known.as_ref())))
    }

    /// For each row, whether a value lies from `min` to `max`. A NULL bound is no bound.
    pub(super) fn overlaps(&self, min: &ArrayRef, max: &ArrayRef) -> Result<BooleanBuffer> {
        let (against_min, against_max) =
            (comparator(&self.values, min)?, comparator(&self.values, max)?);
        Ok(BooleanBuffer::collect_bool(min.len(), |row| {
            // NULL sorts first, so a NULL minimum finds the first value.
            let low = leading(0..self.values.len(), |value| against_min(value, row).is_lt());
            low < self.values.len() && (max.is_null(row) || against_max(low, row).is_le())
        }))
    }
}
