//! Assigns a group number to each distinct key of a GROUP BY, from 0 in order of first appearance.
//!
//! The values of each key column are numbered separately. Those numbers are then combined one column at a
//! time, by numbering their distinct pairs.

use arrow::array::{Array, ArrayRef, AsArray, MAX_INLINE_VIEW_LEN, UInt32Array};
use arrow::datatypes::DataType;
use foldhash::HashMap;

use crate::batch::Batch;
use crate::batch::keys::canonical;
use crate::{Error, Result};

/// The estimated size of a hash table entry, including its share of the empty slots.
const ENTRY_BYTES: usize = 48;

/// The distinct keys that have been seen so far, each with its group number.
pub struct Groups {
    /// Numbers the values of each key column.
    values: Vec<Numbering>,
    /// For each key column after the first, numbers the pairs of the earlier columns' combined number and
    /// this column's number.
    pairs: Vec<Numbering>,
    /// The keys of the groups, in order.
    keys: Vec<Batch>,
    key_bytes: usize,
    len: usize,
}

#[derive(Default)]
struct Numbering {
    /// The values that fit in 16 bytes.
    short: HashMap<u128, u32>,
    /// Strings that are too long for an inline view. NULL is stored here as the empty string, which is
    /// otherwise always inline.
    long: HashMap<Box<[u8]>, u32>,
    long_bytes: usize,
    /// The last short value and its number. This saves a lookup when rows are sorted or keys repeat.
    last: Option<(u128, u32)>,
}

impl Groups {
    /// With no `columns`, there is always exactly one group.
    pub fn new(columns: usize) -> Self {
        let numberings = |count| Vec::from_iter((0..count).map(|_| Numbering::default()));
        Self {
            values: numberings(columns),
            pairs: numberings(columns.saturating_sub(1)),
            keys: Vec::new(),
            key_bytes: 0,
            len: usize::from(columns == 0),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The estimated memory of the keys and the hash tables.
    pub fn bytes(&self) -> usize {
        let numberings = self.values.iter().chain(&self.pairs);
        self.key_bytes
            + numberings.map(|own| own.len() * ENTRY_BYTES + own.long_bytes).sum::<usize>()
    }

    /// Returns the group number of each row, and adds a group for each new key. The keys are the batch's
    /// leading columns.
    pub fn assign(&mut self, batch: &Batch) -> Result<Vec<u32>> {
        let columns = batch.columns[..self.values.len()].iter().map(canonical);
        let keys = Batch { columns: columns.collect::<Result<_>>()?, rows: batch.rows };
        let mut numbers = self.values.iter_mut().zip(&keys.columns).map(|(own, key)| own.of(key));
        let Some(mut groups) = numbers.next().transpose()? else { return Ok(vec![0; batch.rows]) };
        for (pairs, numbers) in self.pairs.iter_mut().zip(numbers) {
            for (group, number) in groups.iter_mut().zip(numbers?) {
                *group = pairs.of_short(u128::from(*group) << 32 | u128::from(number));
            }
        }
        let mut firsts = Vec::new();
        for (&group, row) in groups.iter().zip(0u32..) {
            if group as usize == self.len + firsts.len() {
                firsts.push(row);
            }
        }
        if !firsts.is_empty() {
            let new = keys.take(&UInt32Array::from(firsts))?.with_own_strings()?;
            (self.len, self.key_bytes) = (self.len + new.rows, self.key_bytes + new.memory_bytes());
            self.keys.push(new);
        }
        Ok(groups)
    }

    /// Returns the keys, with one row for each group in order of group number, or `None` if there are no groups.
    pub fn into_keys(self) -> Result<Option<Batch>> {
        if self.values.is_empty() {
            return Ok(Some(Batch { columns: Vec::new(), rows: 1 }));
        }
        Batch::concat(&self.keys)
    }
}

impl Numbering {
    fn len(&self) -> usize {
        self.short.len() + self.long.len()
    }

    fn of(&mut self, column: &ArrayRef) -> Result<Vec<u32>> {
        Ok(match (column.data_type(), column.data_type().primitive_width()) {
            (DataType::BinaryView, _) => {
                let strings = column.as_binary_view();
                self.of_rows(column, |own, row| match strings.views()[row] {
                    view if view as u32 <= MAX_INLINE_VIEW_LEN => own.of_short(view),
                    _ => own.of_long(strings.value(row)),
                })
            }
            (DataType::Boolean, _) => {
                let flags = column.as_boolean();
                self.of_rows(column, |own, row| own.of_short(flags.value(row).into()))
            }
            (_, Some(1)) => self.of_fixed::<1>(column),
            (_, Some(2)) => self.of_fixed::<2>(column),
            (_, Some(4)) => self.of_fixed::<4>(column),
            (_, Some(8)) => self.of_fixed::<8>(column),
            (_, Some(16)) => self.of_fixed::<16>(column),
            (other, _) => return Err(Error::Unsupported(format!("grouping by {other}"))),
        })
    }

    fn of_fixed<const WIDTH: usize>(&mut self, column: &ArrayRef) -> Vec<u32> {
        let data = column.to_data();
        let values = data.buffers()[0].as_chunks::<WIDTH>().0;
        self.of_rows(column, |own, row| {
            let mut bytes = [0; 16];
            bytes[..WIDTH].copy_from_slice(&values[row]);
            own.of_short(u128::from_le_bytes(bytes))
        })
    }

    fn of_rows(&mut self, column: &ArrayRef, number: impl Fn(&mut Self, usize) -> u32) -> Vec<u32> {
        let nulls = column.nulls();
        let of_row = |row| match nulls.is_some_and(|nulls| nulls.is_null(row)) {
            true => self.of_long(&[]),
            false => number(self, row),
        };
        (0..column.len()).map(of_row).collect()
    }

    #[inline]
    fn of_short(&mut self, value: u128) -> u32 {
        match self.last {
            Some((last, number)) if last == value => number,
            _ => {
                let next = self.len() as u32;
                let number = *self.short.entry(value).or_insert(next);
                self.last = Some((value, number));
                number
            }
        }
    }

    fn of_long(&mut self, value: &[u8]) -> u32 {
        self.long.get(value).copied().unwrap_or_else(|| {
            let next = self.len() as u32;
            self.long.insert(value.into(), next);
            self.long_bytes += value.len();
            next
        })
    }
}
