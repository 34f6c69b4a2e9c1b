//! A hash table that finds the rows of a list by their keys. Keys are equal as in Spark's `<=>`.

use std::hash::{BuildHasher, Hash};

use arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::compute::SortOptions;
use arrow::datatypes::{ArrowNativeType, DataType};
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::Result;
use crate::batch::keys::{self, canonical};

/// It follows the last row of a key.
const END: u32 = u32::MAX;

#[derive(Debug)]
pub struct KeyIndex {
    columns: Vec<ArrayRef>,
    /// The first row of each key.
    firsts: HashTable<u32>,
    /// For each row, the next one with its key.
    next: Vec<u32>,
}

/// A row that was looked up, and the list's first row with its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hit {
    pub row: u32,
    pub first: u32,
}

impl KeyIndex {
    pub const MAX_ROWS: usize = END as usize;
    /// Apart from the keys: the table at its emptiest, the chains, and the hashes while it is built.
    pub const BYTES_PER_ROW: usize = 24;

    /// `included` has a bit for each row of `columns`, and the other rows are never found. Without columns,
    /// all rows have one key.
    pub fn new(columns: &[ArrayRef], included: &BooleanBuffer) -> Result<Self> {
        let columns = columns.iter().map(canonical).collect::<Result<Vec<_>>>()?;
        let (hashes, equal) = (hashes(&columns, included.len())?, equality(&columns, &columns)?);
        let mut firsts = HashTable::with_capacity(included.count_set_bits());
        let mut next = vec![END; included.len()];
        // Backwards, so that each key's rows are chained in their order.
        for row in (0..included.len()).rev().filter(|&row| included.value(row)) {
            let is_same = |&first: &u32| equal(first as usize, row);
            match firsts.entry(hashes[row], is_same, |&first| hashes[first as usize]) {
                Entry::Occupied(mut key) => {
                    next[row] = std::mem::replace(key.get_mut(), row as u32)
                }
                Entry::Vacant(key) => drop(key.insert(row as u32)),
            }
        }
        Ok(Self { columns, firsts, next })
    }

    /// How many rows the list has, included or not.
    pub fn rows(&self) -> usize {
        self.next.len()
    }

    /// How many different keys it has.
    pub fn keys(&self) -> usize {
        self.firsts.len()
    }

    /// Those of the `rows` of `columns` whose keys it has, in their order.
    pub fn find(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<Hit>> {
        if self.firsts.is_empty() {
            return Ok(Vec::new());
        }
        let columns = columns.iter().map(canonical).collect::<Result<Vec<_>>>()?;
        let equal = equality(&self.columns, &columns)?;
        let hit = |(row, hash): (usize, u64)| {
            let first = *self.firsts.find(hash, |&first| equal(first as usize, row))?;
            Some(Hit { row: row as u32, first })
        };
        Ok(hashes(&columns, rows)?.into_iter().enumerate().filter_map(hit).collect())
    }

    /// The row `first`, and the later ones with its key.
    pub fn rows_from(&self, first: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(first), |&row| {
            Some(self.next[row as usize]).filter(|&next| next != END)
        })
    }
}

/// Whether a row of `left` has the key of a row of `right`.
fn equality(
    left: &[ArrayRef],
    right: &[ArrayRef],
) -> Result<impl Fn(usize, usize) -> bool + use<>> {
    let orders = left.iter().zip(right).map(|(a, b)| make_comparator(a, b, SortOptions::default()));
    let orders = orders.collect::<Result<Vec<_>, _>>()?;
    Ok(move |left, right| orders.iter().all(|order| order(left, right).is_eq()))
}

fn hashes(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    for column in columns {
        let nulls = column.nulls();
        match (column.data_type(), column.data_type().primitive_width()) {
            (_, Some(4)) => mix(&mut hashes, &values::<u32>(column), nulls),
            (_, Some(8)) => mix(&mut hashes, &values::<u64>(column), nulls),
            (_, Some(16)) => mix(&mut hashes, &values::<i128>(column), nulls),
            (DataType::BinaryView, _) => mix(&mut hashes, column.as_binary_view(), None),
            _ => mix(&mut hashes, &keys::encode(std::slice::from_ref(column))?, None),
        }
    }
    Ok(hashes)
}

/// The values of a column of fixed width, as integers of that width.
fn values<T: ArrowNativeType>(column: &ArrayRef) -> ScalarBuffer<T> {
    let data = column.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// A NULL leaves its row's hash as it is, whatever value lies under it.
fn mix(hashes: &mut [u64], values: impl IntoIterator<Item: Hash>, nulls: Option<&NullBuffer>) {
    let mixed = |hash: &mut u64, value| *hash = FixedState::with_seed(*hash).hash_one(value);
    let rows = hashes.iter_mut().zip(values);
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        None => rows.for_each(|(hash, value)| mixed(hash, value)),
        Some(nulls) => rows
            .zip(nulls)
            .filter(|(_, is_valid)| *is_valid)
            .for_each(|((hash, value), _)| mixed(hash, value)),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{BinaryViewArray, Decimal128Array, Float64Array, Int8Array, Int32Array};
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Columns of every width, with few values, so that keys repeat.
    fn random_columns(random: &mut StdRng, rows: usize) -> Vec<ArrayRef> {
        let mut picks = || Vec::from_iter((0..=rows).map(|_| random.random_range(0..4usize)));
        let pick = |pick: usize| (pick > 0).then_some(pick);
        let nulls = |picks: &[usize]| Some(picks.iter().map(|&pick| pick > 0).collect());
        let garbage = picks();
        let ints =
            garbage.iter().zip(0..).map(|(&pick, row)| if pick > 0 { pick as i32 } else { row });
        let columns: [ArrayRef; 5] = [
            Arc::new(Int32Array::new(ints.collect(), nulls(&garbage))),
            Arc::new(Float64Array::from_iter_values(
                picks().into_iter().map(|pick| [0.0, -0.0, f64::NAN, -f64::NAN][pick]),
            )),
            Arc::new(BinaryViewArray::from_iter(
                picks().into_iter().map(|own| pick(own).map(|pick| "abcdefg".repeat(pick - 1))),
            )),
            Arc::new(Int8Array::from_iter(picks().into_iter().map(|own| Some(pick(own)? as i8)))),
            Arc::new(Decimal128Array::from_iter_values(
                picks().into_iter().map(|pick| (pick as i128) << 70),
            )),
        ];
        columns.iter().map(|column| column.slice(1, rows)).collect()
    }

    #[test]
    fn it_finds_the_rows_whose_encoded_keys_are_equal() {
        for seed in 0..62 {
            let random = &mut StdRng::seed_from_u64(seed);
            let chosen = |columns: Vec<ArrayRef>| {
                let numbered = columns.into_iter().zip(0..);
                Vec::from_iter(
                    numbered.filter(|(_, bit)| (seed % 31 + 1) >> bit & 1 == 1).map(|(own, _)| own),
                )
            };
            let [listed, sought] = [300, 200].map(|rows| chosen(random_columns(random, rows)));
            let included = BooleanBuffer::collect_bool(300, |_| random.random_bool(0.8));
            let index = KeyIndex::new(&listed, &included).unwrap();

            let hits = index.find(&sought, 200).unwrap();
            let found = hits.iter().flat_map(|hit| {
                index.rows_from(hit.first).map(|own| (hit.row as usize, own as usize))
            });
            let [listed, sought] = [listed, sought].map(|columns| keys::encode(&columns).unwrap());
            let pairs = (0..200).flat_map(|row| included.set_indices().map(move |own| (row, own)));
            let expected = pairs.filter(|&(row, own)| sought.row(row) == listed.row(own));
            assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "seed {seed}");
        }
    }
}
