//! A hash table that finds the rows of a list by their keys. Keys are equal as in Spark's `<=>`.

use std::hash::{BuildHasher, Hash};

use arrow::array::{Array, ArrayRef, AsArray, DynComparator, UInt32Array, make_comparator};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::compute::{SortOptions, take_arrays};
use arrow::datatypes::{ArrowNativeType, DataType};
use foldhash::fast::FixedState;

use super::sieve::Sieve;
use crate::Result;
use crate::batch::keys::{self, canonical};
use crate::batch::slices;
use crate::kernels::prefetch;

/// Marks an empty slot, and the end of a key's chain of rows.
const NO_ROW: u32 = u32::MAX;
/// How many rows ahead a slot is prefetched: about as many as can be processed during one cache miss.
const AHEAD: usize = 24;
/// An index is built from this many hashes at a time, which stay in the cache. Tests have several such blocks.
const HASHED_ROWS: usize = if cfg!(test) { 128 } else { 16 << 10 };

/// Maps each key of a list to the list's rows with that key. Lookups in a large index are bound by cache misses, so
/// they work on whole batches: first the slots of all rows are fetched, and then their keys are compared.
#[derive(Debug)]
pub struct KeyIndex {
    columns: Vec<ArrayRef>,
    /// `None` for a large index, whose sieve would not stay in the cache.
    sieve: Option<Sieve>,
    /// The hash table, with open addressing. Its length is a power of two, and at least a quarter of it is empty.
    slots: Vec<IndexSlot>,
    /// For each row, the next row with the same key. Empty if no key has two rows.
    next: Vec<u32>,
    rows: usize,
    keys: usize,
}

/// A key's first row, and the half of its hash that does not choose the slot.
#[derive(Debug, Clone, Copy)]
struct IndexSlot {
    tag: u32,
    first: u32,
}

/// A row that was looked up, and the list's first row with its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hit {
    pub row: u32,
    pub first: u32,
}

impl KeyIndex {
    /// The most rows that an index may have. Callers must check this before they build one.
    pub const MAX_ROWS: usize = NO_ROW as usize / 2;
    /// An upper bound on the memory for each row, without the keys: the sieve, the slots and the chains.
    pub const BYTES_PER_ROW: usize = 36;
    /// An index of more rows than this is far larger than the processor's cache.
    const LARGE_ROWS: usize = 2 << 20;

    /// Indexes the rows of `columns` whose bit is set in `included`. The other rows are never found. Without columns,
    /// all rows have the same key.
    pub fn new(columns: &[ArrayRef], included: &BooleanBuffer) -> Result<Self> {
        let columns = columns.iter().map(canonical).collect::<Result<Vec<_>>>()?;
        let (rows, count) = (included.len(), included.count_set_bits());
        let orders = orders(&columns, &columns)?;
        let sieve = (rows <= Self::LARGE_ROWS).then(|| Sieve::with_room(count));
        let slots =
            vec![IndexSlot { tag: 0, first: NO_ROW }; (count / 3 * 4 + 4).next_power_of_two()];
        let mut index = Self { columns, sieve, slots, next: Vec::new(), rows, keys: 0 };
        // Backwards, so that each key's rows are chained in their order.
        for (start, length) in slices(rows, HASHED_ROWS).rev() {
            let block = Vec::from_iter(index.columns.iter().map(|own| own.slice(start, length)));
            let hashes = hashes(&block, length)?;
            for offset in (0..length).rev().filter(|offset| included.value(start + offset)) {
                index.prefetch_slot(hashes[offset.saturating_sub(AHEAD)]);
                index.prepend((start + offset) as u32, hashes[offset], &orders);
            }
        }
        Ok(index)
    }

    /// Makes `row` the first with its key. `orders` compare the list's rows with each other.
    #[inline]
    fn prepend(&mut self, row: u32, hash: u64, orders: &[DynComparator]) {
        self.sieve.iter_mut().for_each(|sieve| sieve.add(hash));
        let slot_index = self.search(hash, |first| are_equal(orders, first, row));
        let slot = IndexSlot { tag: tag(hash), first: row };
        match std::mem::replace(&mut self.slots[slot_index], slot).first {
            NO_ROW => self.keys += 1,
            later => {
                self.next.resize(self.rows, NO_ROW);
                self.next[row as usize] = later;
            }
        }
    }

    /// How many rows the list has, included or not.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of distinct keys among the included rows.
    pub fn keys(&self) -> usize {
        self.keys
    }

    /// Whether no two included rows have the same key.
    pub fn has_no_repeats(&self) -> bool {
        self.next.is_empty()
    }

    /// Whether a lookup costs more than decoding a column or two does.
    pub fn is_large(&self) -> bool {
        self.sieve.is_none()
    }

    /// Looks up each row of `columns`, which have `rows` rows. Returns a hit for each row whose key is
    /// found, in row order.
    pub fn find(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<Hit>> {
        if self.keys == 0 {
            return Ok(Vec::new());
        }
        let columns = columns.iter().map(canonical).collect::<Result<Vec<_>>>()?;
        let hashes = hashes(&columns, rows)?;
        let all = || (0..rows as u32).collect();
        let sought = self.sieve.as_ref().map_or_else(all, |sieve| sieve.passed(&hashes));
        let mut hits = Vec::with_capacity(sought.len());
        for (position, &row) in sought.iter().enumerate() {
            sought
                .get(position + AHEAD)
                .inspect(|&&later| self.prefetch_slot(hashes[later as usize]));
            let first = self.slots[self.search(hashes[row as usize], |_| true)].first;
            hits.extend((first != NO_ROW).then_some(Hit { row, first }));
        }

        // So far only the tags are known to be equal.
        let firsts = UInt32Array::from_iter_values(hits.iter().map(|hit| hit.first));
        let guessed = orders(&take_arrays(&self.columns, &firsts, None)?, &columns)?;
        let (listed, mut guesses) = (orders(&self.columns, &columns)?, 0..);
        hits.retain_mut(|Hit { row, first }| {
            if !guesses.next().is_some_and(|guess| are_equal(&guessed, guess, *row)) {
                let slot = self.search(hashes[*row as usize], |own| are_equal(&listed, own, *row));
                *first = self.slots[slot].first;
            }
            *first != NO_ROW
        });
        Ok(hits)
    }

    /// Returns `first` and then the list's later rows with the same key, in ascending order.
    pub fn rows_from(&self, first: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(first), |&row| {
            self.next.get(row as usize).copied().filter(|&next| next != NO_ROW)
        })
    }

    /// Returns the index of the slot whose first row satisfies `has_key`, or else of the empty slot
    /// where the key belongs.
    fn search(&self, hash: u64, has_key: impl Fn(u32) -> bool) -> usize {
        let mut slot_index = hash as usize;
        loop {
            slot_index &= self.slots.len() - 1;
            let slot = self.slots[slot_index];
            if slot.first == NO_ROW || (slot.tag == tag(hash) && has_key(slot.first)) {
                return slot_index;
            }
            slot_index += 1;
        }
    }

    fn prefetch_slot(&self, hash: u64) {
        prefetch(&self.slots[hash as usize & (self.slots.len() - 1)]);
    }
}

fn tag(hash: u64) -> u32 {
    // Tests use a two-bit tag, so that different keys often share one.
    (hash >> if cfg!(test) { 62 } else { 32 }) as u32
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
