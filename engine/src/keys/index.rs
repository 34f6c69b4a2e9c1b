//! A hash table that finds the rows of a list by their keys. Keys are equal as in Spark's `<=>`.

use std::hash::{BuildHasher, Hash};

use arrow::array::{Array, ArrayRef, AsArray, DynComparator, make_comparator};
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
/// With this many keys or fewer in each word of a sieve, under 1% of other keys pass it.
const KEYS_PER_WORD: usize = 4;

#[derive(Debug)]
pub struct KeyIndex {
    columns: Vec<ArrayRef>,
    sieve: Sieve,
    /// The first row of each key.
    firsts: HashTable<u32>,
    /// For each row, the next one with its key.
    next: Vec<u32>,
}

/// A Bloom filter that has each key's bits in one word. Most rows that are looked up have no key of the
/// list, and it turns them away without a branch.
#[derive(Debug)]
struct Sieve(Vec<u64>);

/// A row that was looked up, and the list's first row with its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hit {
    pub row: u32,
    pub first: u32,
}

impl KeyIndex {
    pub const MAX_ROWS: usize = END as usize;
    /// Apart from the keys: the sieve and the table at their emptiest, the chains, and the hashes while it is built.
    pub const BYTES_PER_ROW: usize = 28;

    /// `included` has a bit for each row of `columns`, and the other rows are never found. Without columns,
    /// all rows have one key.
    pub fn new(columns: &[ArrayRef], included: &BooleanBuffer) -> Result<Self> {
        let columns = columns.iter().map(canonical).collect::<Result<Vec<_>>>()?;
        let (hashes, orders) = (hashes(&columns, included.len())?, orders(&columns, &columns)?);
        let sieve =
            Sieve::new(included.count_set_bits(), included.set_indices().map(|row| hashes[row]));
        let mut firsts = HashTable::with_capacity(included.count_set_bits());
        let mut next = vec![END; included.len()];
        // Backwards, so that each key's rows are chained in their order.
        for row in (0..included.len()).rev().filter(|&row| included.value(row)) {
            let is_same = |&first: &u32| are_equal(&orders, first, row as u32);
            match firsts.entry(hashes[row], is_same, |&first| hashes[first as usize]) {
                Entry::Occupied(mut key) => {
                    next[row] = std::mem::replace(key.get_mut(), row as u32)
                }
                Entry::Vacant(key) => drop(key.insert(row as u32)),
            }
        }
        Ok(Self { columns, sieve, firsts, next })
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
        let (hashes, orders) = (hashes(&columns, rows)?, orders(&self.columns, &columns)?);
        // Each step is a loop of its own, so that the processor overlaps the cache misses of many rows.
        let guess =
            |row: u32| Some(Hit { row, first: *self.firsts.find(hashes[row as usize], |_| true)? });
        let mut hits: Vec<_> = self.sieve.passed(&hashes).into_iter().filter_map(guess).collect();
        let mut is_right = vec![true; hits.len()];
        for order in &orders {
            for (hit, is_right) in hits.iter().zip(&mut is_right) {
                *is_right &= order(hit.first as usize, hit.row as usize).is_eq();
            }
        }
        let mut is_right = is_right.into_iter();
        hits.retain_mut(|Hit { row, first }| {
            is_right.next() == Some(true) || {
                let found =
                    self.firsts.find(hashes[*row as usize], |&own| are_equal(&orders, own, *row));
                found.map(|found| *first = *found).is_some()
            }
        });
        Ok(hits)
    }

    /// The row `first`, and the later ones with its key.
    pub fn rows_from(&self, first: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(first), |&row| {
            Some(self.next[row as usize]).filter(|&next| next != END)
        })
    }
}

impl Sieve {
    fn new(keys: usize, hashes: impl Iterator<Item = u64>) -> Self {
        let mut sieve = Self(vec![0; (keys / KEYS_PER_WORD).next_power_of_two()]);
        for hash in hashes {
            let (word, bits) = sieve.place(hash);
            sieve.0[word] |= bits;
        }
        sieve
    }

    /// The table takes its own place from a hash's lowest bits, and its tag from the highest seven.
    fn place(&self, hash: u64) -> (usize, u64) {
        let bits = 1 << (hash >> 39 & 63) | 1 << (hash >> 45 & 63) | 1 << (hash >> 51 & 63);
        (hash as usize & (self.0.len() - 1), bits)
    }

    /// The numbers of the `hashes` that may be a key's.
    fn passed(&self, hashes: &[u64]) -> Vec<u32> {
        let (mut rows, mut count) = (vec![0; hashes.len()], 0);
        for (&hash, row) in hashes.iter().zip(0..) {
            let (word, bits) = self.place(hash);
            rows[count] = row;
            count += usize::from(self.0[word] & bits == bits);
        }
        rows.truncate(count);
        rows
    }
}

/// For each column, how a row of `left` compares with a row of `right`.
fn orders(left: &[ArrayRef], right: &[ArrayRef]) -> Result<Vec<DynComparator>> {
    let orders = left.iter().zip(right).map(|(a, b)| make_comparator(a, b, SortOptions::default()));
    Ok(orders.collect::<Result<_, _>>()?)
}

fn are_equal(orders: &[DynComparator], left: u32, right: u32) -> bool {
    orders.iter().all(|order| order(left as usize, right as usize).is_eq())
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
