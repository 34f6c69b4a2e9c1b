//! A set of keys with which a scan skips files, pages and rows.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::KeyIndex;
use super::bloom::SparkBloomFilter;
use super::sieve::Sieve;
use crate::Result;
use crate::batch::{Batch, keys};
use crate::bits::Bits;
use crate::exec::{Context, KeyMatches, Reservation};
use crate::expr::{IntegerSet, KeyTest, ValueSet};

/// The worst-case memory for each hash table entry: at the lowest load, and with the old table alive during a resize.
const BYTES_PER_HASH: usize = 112;
/// The key values are held once, and copied twice more while they become a set.
const VALUE_COPIES: usize = 3;

/// The keys that a scan is to keep. It can rule out files and pages by their bounds, and tests the remaining rows.
#[derive(Debug)]
pub struct KeyFilter {
    members: Members,
    /// The values of each key column, for skipping by bounds, or `None` for a nested column. The list is empty if the
    /// filter has no key values.
    pub values: Vec<Option<ValueSet>>,
    _memory: Reservation,
}

#[derive(Debug)]
enum Members {
    /// The index of the keys, and a flag at each key's first row that is set once a scanned row has matched the key.
    Counted(KeyIndex, Vec<AtomicBool>),
    Exact(Arc<KeyIndex>),
    /// Maps a key's hash to a 16-byte prefix of its least start sequence. A few rows that do not match pass too.
    Approximate(HashMap<u64, u128>, Sieve),
    /// The values of a single integer or date column.
    Integers(IntegerSet),
    /// Tests a single BIGINT column, which holds Spark's hashes of the keys.
    Bloom(SparkBloomFilter),
}

/// Whether a filter also records which keys were found, is exact, or may pass other rows too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FilterKind {
    /// Exact, and records which keys it finds. No key may be NULL, because it would match a row's NULL.
    Counted,
    Exact,
    /// May pass other rows too. The builder's batches have an extra last column, the start sequence, and the filter
    /// keeps each key's least value of it.
    Approximate,
}

/// Builds a [`KeyFilter`] from batches of keys, which any number of threads may add. It gives up if the
/// keys outgrow its memory.
pub(crate) struct KeyFilterBuilder {
    kind: FilterKind,
    unbudgeted_bytes: usize,
    /// `None` once it has given up.
    growing: Mutex<Option<Growing>>,
}

struct Growing {
    /// Only for an approximate filter.
    least_starts: HashMap<u64, u128>,
    /// The key columns of each batch.
    values: Vec<Batch>,
    rows: usize,
    row_bytes: usize,
    memory: Reservation,
}

impl KeyFilter {
    /// Returns an exact filter that shares `index`, which was built from the key `columns`.
    pub(crate) fn of_index(
        index: Arc<KeyIndex>,
        columns: &[ArrayRef],
        memory: Reservation,
    ) -> Result<Self> {
        Self::new(Members::Exact(index), columns, memory)
    }

    /// Returns an exact filter of one column's `values`. They must be few, since no memory is reserved for them.
    pub fn of_values(values: ArrayRef, context: &Context) -> Result<Self> {
        let columns = [values];
        let members = match IntegerSet::new(&columns[0])? {
            Some(set) => Members::Integers(set),
            None => {
                let all = BooleanBuffer::new_set(columns[0].len());
                Members::Exact(KeyIndex::new(&columns, &all)?.into())
            }
        };
        Self::new(members, &columns, context.memory.reservation())
    }

    /// Returns a filter that tests a serialized Spark Bloom filter. Fails if its format is not supported.
    pub fn of_bloom_filter(bytes: &[u8], context: &Context) -> Result<Self> {
        let members = Members::Bloom(SparkBloomFilter::parse(bytes)?);
        Self::new(members, &[], context.memory.reservation())
    }

    fn new(members: Members, columns: &[ArrayRef], memory: Reservation) -> Result<Self> {
        let values = columns.iter().map(ValueSet::for_skipping).collect::<Result<_>>()?;
        Ok(Self { members, values, _memory: memory })
    }

    /// Estimates the memory that an exact filter needs for these key columns.
    pub(crate) fn bytes_for(keys: &Batch) -> usize {
        VALUE_COPIES * keys.memory_bytes() + keys.rows * KeyIndex::BYTES_PER_ROW
    }

    /// Whether the filter is known to have no keys, so that no row can pass.
    pub fn is_empty(&self) -> bool {
        match &self.members {
            Members::Counted(index, _) => index.keys() == 0,
            Members::Exact(index) => index.keys() == 0,
            Members::Approximate(least_starts, _) => least_starts.is_empty(),
            Members::Integers(_) | Members::Bloom(_) => false,
        }
    }

    /// Whether only rows with one of the keys pass, with no false positives.
    pub fn is_exact(&self) -> bool {
        !matches!(self.members, Members::Approximate(..) | Members::Bloom(_))
    }

    /// Whether a test costs more than decoding a column or two does.
    pub fn is_costly(&self) -> bool {
        matches!(&self.members, Members::Exact(index) if index.is_large())
    }

    /// Returns the number of keys, and how many no row has matched so far. `None` unless the filter is counted.
    pub fn matches(&self) -> Option<KeyMatches> {
        let Members::Counted(index, found) = &self.members else { return None };
        let matched = found.iter().filter(|is_found| is_found.load(Ordering::Relaxed)).count();
        Some(KeyMatches { listed: index.keys() as u64, unmatched: (index.keys() - matched) as u64 })
    }
}

impl KeyTest for KeyFilter {
    fn test(&self, keys: &[ArrayRef], ends: &ArrayRef) -> Result<BooleanArray> {
        let (index, found) = match &self.members {
            Members::Counted(index, found) => (index, Some(found)),
            Members::Exact(index) => (&**index, None),
            Members::Approximate(least_starts, sieve) => {
                return test_hashes(least_starts, sieve, keys, ends);
            }
            Members::Integers(set) => return Ok(set.contains(&keys[0])?.into()),
            Members::Bloom(filter) => {
                let hashes = keys[0].as_primitive::<Int64Type>();
                return Ok(BooleanArray::from_unary(hashes, |own| filter.might_contain(own)));
            }
        };
        let mut passed = BooleanBufferBuilder::new(ends.len());
        passed.append_n(ends.len(), false);
        for hit in index.find(keys, ends.len())? {
            passed.set_bit(hit.row as usize, true);
            found.inspect(|found| found[hit.first as usize].store(true, Ordering::Relaxed));
        }
        Ok(passed.finish().into())
    }

    fn is_counted(&self) -> bool {
        matches!(self.members, Members::Counted(..))
    }
}

fn test_hashes(
    least_starts: &HashMap<u64, u128>,
    sieve: &Sieve,
    keys: &[ArrayRef],
    ends: &ArrayRef,
) -> Result<BooleanArray> {
    let closed = (ends.logical_null_count() < ends.len())
        .then(|| keys::encode(std::slice::from_ref(ends)))
        .transpose()?;
    let reaches = |row, start: u128| {
        closed
            .as_ref()
            .is_none_or(|closed| ends.is_null(row) || keys::prefix(closed.row(row).data()) >= start)
    };
    let hashes: Vec<_> = keys::encode(keys)?.iter().map(|key| hash(key.data())).collect();
    let mut passed = Bits::filled(false, hashes.len());
    for row in sieve.passed(&hashes).into_iter().map(|row| row as usize) {
        if least_starts.get(&hashes[row]).is_some_and(|&start| reaches(row, start)) {
            passed.set(row);
        }
    }
    Ok(BooleanBuffer::from(passed).into())
}

impl KeyFilterBuilder {
    /// A counted filter may take the whole budget. Any other gets a quarter of what is free.
    pub fn new(kind: FilterKind, context: &Context) -> Self {
        let mut memory = context.memory.reservation();
        if kind != FilterKind::Counted {
            // Reserve now, before the sort of the same rows can take the whole budget.
            memory.try_grow(context.memory.available() / 4);
        }
        let growing = Growing {
            least_starts: HashMap::default(),
            values: Vec::new(),
            rows: 0,
            row_bytes: 0,
            memory,
        };
        Self { kind, unbudgeted_bytes: context.unbudgeted_bytes, growing: Some(growing).into() }
    }

    /// Adds a batch of keys. If they do not fit, the builder drops all its keys and ignores later
    /// batches, without an error.
    pub fn add(&self, mut batch: Batch) -> Result<()> {
        if self.growing.lock().unwrap_or_else(PoisonError::into_inner).is_none() {
            return Ok(());
        }
        let starts = batch.columns.pop_if(|_| self.kind == FilterKind::Approximate);
        let encoded = match starts {
            Some(starts) => Some((keys::encode(&batch.columns)?, keys::encode(&[starts])?)),
            None => None,
        };
        let values = batch.compacted()?;

        let mut state = self.growing.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(growing) = &mut *state else { return Ok(()) };
        match encoded {
            None => growing.row_bytes += KeyFilter::bytes_for(&values),
            Some((keys, starts)) => {
                for (key, start) in keys.iter().zip(&starts) {
                    let least = growing.least_starts.entry(hash(key.data())).or_insert(u128::MAX);
                    *least = keys::prefix(start.data()).min(*least);
                }
                growing.row_bytes += VALUE_COPIES * values.memory_bytes();
            }
        }
        growing.rows += values.rows;
        growing.values.push(values);
        let bytes = growing.bytes().saturating_sub(self.unbudgeted_bytes);
        let fits = bytes <= growing.memory.bytes()
            || (self.kind == FilterKind::Counted && growing.memory.try_reach(bytes));
        if !fits || growing.rows > KeyIndex::MAX_ROWS {
            *state = None;
        }
        Ok(())
    }

    /// Returns the filter, or `None` if the keys outgrew memory. A second call returns `None` too.
    pub fn finish(&self) -> Result<Option<KeyFilter>> {
        let growing = self.growing.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(growing) = growing else { return Ok(None) };
        let (bytes, Growing { least_starts, values, rows, mut memory, .. }) =
            (growing.bytes(), growing);
        let columns = Batch::concat(&values)?.map_or_else(Vec::new, |all| all.columns);
        drop(values);
        let index = || KeyIndex::new(&columns, &BooleanBuffer::new_set(rows));
        let members = match self.kind {
            FilterKind::Counted => {
                Members::Counted(index()?, (0..rows).map(|_| AtomicBool::default()).collect())
            }
            FilterKind::Exact => Members::Exact(index()?.into()),
            FilterKind::Approximate => {
                let mut sieve = Sieve::with_room(least_starts.len());
                least_starts.keys().for_each(|&hash| sieve.add(hash));
                Members::Approximate(least_starts, sieve)
            }
        };
        // The finished filter no longer needs one copy of the values or the old table.
        memory.shrink_to(bytes * 2 / 3);
        KeyFilter::new(members, &columns, memory).map(Some)
    }
}

impl Growing {
    fn bytes(&self) -> usize {
        self.row_bytes + self.least_starts.len() * BYTES_PER_HASH
    }
}

fn hash(key: &[u8]) -> u64 {
    FixedState::default().hash_one(key)
}
