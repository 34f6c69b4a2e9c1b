//! A list of keys of one or more columns, which notes those that some row had.

use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{ArrayRef, BooleanArray};
use foldhash::HashMap;

use super::ValueSet;
use crate::Result;
use crate::batch::{Batch, keys};

#[derive(Debug, Default)]
pub struct KeySet {
    is_matched: HashMap<Box<[u8]>, AtomicBool>,
    /// The values of each column that has no parts, for skipping.
    pub values: Vec<Option<ValueSet>>,
}

impl KeySet {
    /// No key may be NULL, or it would equal the NULL of a row.
    pub fn new(batches: &[Batch]) -> Result<Self> {
        let Some(all) = Batch::concat(batches)? else { return Ok(Self::default()) };
        let is_matched = keys::encode(&all.columns)?
            .iter()
            .map(|key| (key.data().into(), AtomicBool::default()))
            .collect();
        Ok(Self {
            is_matched,
            values: all.columns.iter().map(ValueSet::for_skipping).collect::<Result<_>>()?,
        })
    }

    pub fn count(&self) -> u64 {
        self.is_matched.len() as u64
    }

    pub fn unmatched(&self) -> u64 {
        self.is_matched.values().filter(|is_matched| !is_matched.load(Ordering::Relaxed)).count()
            as u64
    }

    pub(super) fn test(&self, columns: &[ArrayRef]) -> Result<BooleanArray> {
        let rows = keys::encode(columns)?;
        let found = rows.iter().map(|key| {
            self.is_matched
                .get(key.data())
                .inspect(|flag| flag.store(true, Ordering::Relaxed))
                .is_some()
        });
        Ok(BooleanArray::new(found.collect(), None))
    }
}
