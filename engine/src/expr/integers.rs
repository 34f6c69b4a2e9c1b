//! A set of integers that lie close together, as a bitmap. It needs no hash and no sort.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Int64Type};

use crate::Result;
use crate::batch::slices;
use crate::bits::Bits;

/// The bitmap may use this many bits for each value, which is no more than an INT takes.
const BITS_PER_VALUE: u64 = 32;
/// A bitmap of this size is quick to clear and stays in the cache, however few values it has.
const FREE_BITS: u64 = 1 << 24;
/// Narrow values are widened this many at a time, so that millions of keys are not copied.
const BLOCK_ROWS: usize = if cfg!(test) { 64 } else { 16 << 10 };

/// A bit for each integer from `least` on.
#[derive(Debug)]
pub struct IntegerSet {
    least: i64,
    /// Bit `n` stands for `least + n`.
    bits: BooleanBuffer,
}

impl IntegerSet {
    /// Builds the set of the values that are not NULL. Returns `None` if there are none, if they are not integers or
    /// dates, or if they lie too far apart.
    pub fn new(values: &ArrayRef) -> Result<Option<Self>> {
        if !(values.data_type().is_integer() || *values.data_type() == DataType::Date32) {
            return Ok(None);
        }
        let blocks = || {
            slices(values.len(), BLOCK_ROWS)
                .map(|(offset, rows)| longs(&values.slice(offset, rows)))
        };
        let mut bounds = Vec::new();
        for block in blocks() {
            let block = block?;
            bounds.extend(min(&block).into_iter().chain(max(&block)));
        }
        let (Some(&least), Some(&greatest)) = (bounds.iter().min(), bounds.iter().max()) else {
            return Ok(None);
        };
        let span = greatest.abs_diff(least);
        if span > FREE_BITS + BITS_PER_VALUE * values.len() as u64 {
            return Ok(None);
        }
        let mut bits = Bits::filled(false, span as usize + 1);
        for block in blocks() {
            block?.iter().flatten().for_each(|value| bits.set(value.abs_diff(least) as usize));
        }
        Ok(Some(Self { least, bits: bits.into() }))
    }

    /// Returns the members in ascending order, as an array of `data_type`.
    pub fn ascending(&self, data_type: &DataType) -> Result<ArrayRef> {
        let values = self.bits.set_indices().map(|bit| self.least + bit as i64);
        Ok(cast(&Int64Array::from_iter_values(values), data_type)?)
    }

    /// Returns whether each of `values` is in the set. A NULL never is.
    pub fn contains(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        let (values, bytes) = (longs(values)?, self.bits.values());
        let numbers: &[i64] = values.values();
        let found = BooleanBuffer::collect_bool(numbers.len(), |row| {
            let bit = numbers[row].wrapping_sub(self.least) as u64;
            bytes.get((bit / 8) as usize).is_some_and(|byte| byte >> (bit % 8) & 1 == 1)
        });
        Ok(values.nulls().map_or(found.clone(), |nulls| &found & nulls.inner()))
    }
}

fn longs(values: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;

    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_has_the_members_of_an_ordered_set() {
        for (seed, centre) in [i64::MIN + 300, -7, 0, i64::MAX - 300].into_iter().enumerate() {
            let random = &mut StdRng::seed_from_u64(seed as u64);
            let mut near = |reach: i64| -> ArrayRef {
                let value = |_| Some(centre + random.random_range(-reach..reach));
                let values = (0..200).map(value).chain([None]);
                Arc::new(Int64Array::from_iter(values))
            };
            let (members, sought) = (near(200), near(300));
            let model = BTreeSet::from_iter(longs(&members).unwrap().iter().flatten());
            let set = IntegerSet::new(&members).unwrap().unwrap();

            let ascending = longs(&set.ascending(&DataType::Int64).unwrap()).unwrap();
            assert_eq!(ascending, Int64Array::from_iter_values(model.iter().copied()));
            let is_member = |value: Option<i64>| value.is_some_and(|own| model.contains(&own));
            let expected = BooleanBuffer::from_iter(longs(&sought).unwrap().iter().map(is_member));
            assert_eq!(set.contains(&sought).unwrap(), expected);
        }
    }

    #[test]
    fn integers_that_lie_far_apart_make_no_set() {
        let ends: ArrayRef = Arc::new(Int64Array::from(vec![i64::MIN, i64::MAX]));
        assert!(IntegerSet::new(&ends).unwrap().is_none());
    }
}
