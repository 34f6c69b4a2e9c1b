//! Comparisons in Spark's order: NaN equals NaN and is greater than every number, and -0.0 equals 0.0.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::cmp;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{filter, is_not_null, sort};

use super::Comparison;
use super::operand::Operand;
use crate::Result;
use crate::batch::keys::{canonical, comparator, leading};
use crate::expr::IntegerSet;

/// For a list of up to this many values, a vectorized comparison with each value beats a search for each row.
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

/// Returns the greater or the lesser value of each row. The first wins a tie, and any value wins over NULL.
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
    /// The list's values in ascending order, without NULLs.
    pub(super) values: ArrayRef,
    pub(super) has_null: bool,
}

impl ValueSet {
    /// Builds the set from values in any order, which may include NULLs and duplicates.
    pub fn new(values: &ArrayRef) -> Result<Self> {
        let present = filter(&canonical(values)?, &is_not_null(values)?)?;
        Ok(Self { has_null: present.len() < values.len(), values: sort(&present, None)? })
    }

    /// Whether the list has a NULL, in which case IN returns NULL instead of FALSE.
    pub fn has_null(&self) -> bool {
        self.has_null
    }

    /// Builds a set to test against statistics. Returns `None` for nested values, which have no statistics.
    pub(crate) fn for_skipping(values: &ArrayRef) -> Result<Option<Self>> {
        if let Some(set) = IntegerSet::new(values)? {
            let sorted = set.ascending(values.data_type())?;
            return Ok(Some(Self { values: sorted, has_null: values.null_count() > 0 }));
        }
        (!values.data_type().is_nested()).then(|| Self::new(values)).transpose()
    }

    /// Evaluates IN for each row, with SQL's three-valued logic.
    pub(super) fn contains(&self, array: &ArrayRef) -> Result<BooleanArray> {
        let found = if self.values.len() <= SHORT_LIST {
            let rows = canonical(array)?;
            (0..self.values.len()).try_fold(
                BooleanBuffer::new_unset(array.len()),
                |found, index| {
                    let value = Operand { array: self.values.slice(index, 1), constant: true };
                    cmp::eq(&rows, &value).map(|equal| &found | equal.values())
                },
            )?
        } else {
            self.overlaps(array, array)?
        };
        // If the list has a NULL, a value that is not found yields NULL instead of FALSE.
        let known = self.has_null.then(|| NullBuffer::new(found.clone()));
        Ok(BooleanArray::new(found, NullBuffer::union(array.nulls(), known.as_ref())))
    }

    /// Returns, for each row, whether the set has a value from `min` to `max` inclusive. A NULL bound is unbounded.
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
