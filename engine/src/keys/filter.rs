//! A set of keys with which a scan skips files, pages and rows.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::KeyMatches;
use crate::Result;
use crate::batch::{Batch, keys};
use crate::exec::{Context, Reservation};
use crate::expr::ValueSet;

/// A table entry at its emptiest, with the old table that is alive while it grows.
const BYTES_PER_KEY: usize = 112;
/// The values are kept, and are copied twice more when they become a set.
const VALUE_COPIES: usize = 3;

#[derive(Debug)]
pub struct KeyFilter {
    members: Members,
    /// The values of each key column that has no parts, for skipping. It is empty if there are no keys.
    pub values: Vec<Option<ValueSet>>,
    _memory: Reservation,
}

#[derive(Debug)]
enum Members {
    /// Each key, and whether some row has had it.
    Exact(HashMap<Box<[u8]>, AtomicBool>),
    /// From a key's hash to the first bytes of its least start. A few other rows pass too.
    Approximate(HashMap<u64, u128>),
}

/// It gives up when the keys outgrow its memory.
pub(crate) struct KeyFilterBuilder {
    is_exact: bool,
    unbudgeted_bytes: usize,
    /// `None` once it has given up.
    growing: Mutex<Option<Growing>>,
}

struct Growing {
    members: Members,
    /// The key columns of each batch.
    values: Vec<Batch>,
    value_bytes: usize,
    memory: Reservation,
}

impl KeyFilter {
    pub fn is_empty(&self) -> bool {
        self.members.len() == 0
    }

    /// Whether it notes the keys that it finds, and so must see only the rows that all else has let through.
    pub fn is_exact(&self) -> bool {
        matches!(self.members, Members::Exact(_))
    }

    /// So far. `None` for an approximate filter.
    pub fn matches(&self) -> Option<KeyMatches> {
        let Members::Exact(keys) = &self.members else { return None };
        let unmatched =
            keys.values().filter(|is_matched| !is_matched.load(Ordering::Relaxed)).count();
        Some(KeyMatches { listed: keys.len() as u64, unmatched: unmatched as u64 })
    }

    /// An approximate filter also drops a row that ends before its key's least start. `ends` are NULL for
    /// rows that have no end, and an exact filter ignores them.
    pub(crate) fn test(&self, keys: &[ArrayRef], ends: &ArrayRef) -> Result<BooleanArray> {
        let rows = keys::encode(keys)?;
        let passed = match &self.members {
            Members::Exact(keys) => BooleanBuffer::collect_bool(rows.num_rows(), |row| {
                let is_matched = keys.get(rows.row(row).data());
                is_matched.inspect(|flag| flag.store(true, Ordering::Relaxed)).is_some()
            }),
            Members::Approximate(least_starts) => {
                let closed = (ends.logical_null_count() < ends.len())
                    .then(|| keys::encode(std::slice::from_ref(ends)))
                    .transpose()?;
                let reaches = |row, start: u128| {
                    closed.as_ref().is_none_or(|closed| {
                        ends.is_null(row) || keys::prefix(closed.row(row).data()) >= start
                    })
                };
                let hashes: Vec<_> = rows.iter().map(|key| hash(key.data())).collect();
                BooleanBuffer::collect_bool(hashes.len(), |row| {
                    least_starts.get(&hashes[row]).is_some_and(|&start| reaches(row, start))
                })
            }
        };
        Ok(passed.into())
    }
}

impl Members {
    fn len(&self) -> usize {
        match self {
            Self::Exact(keys) => keys.len(),
            Self::Approximate(least_starts) => least_starts.len(),
        }
    }
}

impl KeyFilterBuilder {
    /// Its batches have just the keys. None may be NULL, or it would equal the NULL of a row.
    pub fn exact(context: &Context) -> Self {
        Self::new(Members::Exact(HashMap::default()), context.memory.reservation(), context)
    }

    /// Its batches have the keys, and then the start.
    pub fn approximate(context: &Context) -> Self {
        // Taken now, before the sort of the same rows can take it all.
        let mut memory = context.memory.reservation();
        memory.try_grow(context.memory.available() / 4);
        Self::new(Members::Approximate(HashMap::default()), memory, context)
    }

    fn new(members: Members, memory: Reservation, context: &Context) -> Self {
        Self {
            is_exact: matches!(members, Members::Exact(_)),
            unbudgeted_bytes: context.unbudgeted_bytes,
            growing: Some(Growing { members, values: Vec::new(), value_bytes: 0, memory }).into(),
        }
    }

    pub fn add(&self, mut batch: Batch) -> Result<()> {
        if self.growing.lock().unwrap_or_else(PoisonError::into_inner).is_none() {
            return Ok(());
        }
        let starts = batch
            .columns
            .pop_if(|_| !self.is_exact)
            .map(|start| keys::encode(&[start]))
            .transpose()?;
        let (rows, values) = (keys::encode(&batch.columns)?, batch.compacted()?);

        let mut state = self.growing.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(growing) = &mut *state else { return Ok(()) };
        match &mut growing.members {
            Members::Exact(keys) => {
                keys.extend(rows.iter().map(|key| (key.data().into(), AtomicBool::default())));
                growing.value_bytes += rows.size();
            }
            Members::Approximate(least_starts) => {
                for (key, start) in rows.iter().zip(starts.iter().flatten()) {
                    let least = least_starts.entry(hash(key.data())).or_insert(u128::MAX);
                    *least = keys::prefix(start.data()).min(*least);
                }
            }
        }
        growing.value_bytes += VALUE_COPIES * values.memory_bytes();
        growing.values.push(values);
        let bytes = growing.bytes().saturating_sub(self.unbudgeted_bytes);
        if !(bytes <= growing.memory.bytes() || (self.is_exact && growing.memory.try_reach(bytes)))
        {
            *state = None;
        }
        Ok(())
    }

    /// `None` if it gave up.
    pub fn finish(&self) -> Result<Option<KeyFilter>> {
        let growing = self.growing.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some(growing) = growing else { return Ok(None) };
        let (bytes, Growing { members, values, mut memory, .. }) = (growing.bytes(), growing);
        let columns = Batch::concat(&values)?.map_or_else(Vec::new, |all| all.columns);
        let values = columns.iter().map(ValueSet::for_skipping).collect::<Result<_>>()?;
        // The copies and the old table are gone by now.
        memory.shrink_to(bytes * 2 / 3);
        Ok(Some(KeyFilter { members, values, _memory: memory }))
    }
}

impl Growing {
    fn bytes(&self) -> usize {
        self.value_bytes + self.members.len() * BYTES_PER_KEY
    }
}

fn hash(key: &[u8]) -> u64 {
    FixedState::default().hash_one(key)
}
