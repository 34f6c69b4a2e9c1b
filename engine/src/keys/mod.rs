//! Finds the rows that have one of many keys: with a filter while the keys fit in memory, and
//! otherwise with a join.

mod bloom;
mod filter;
mod index;
mod integers;
mod join;

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

pub use filter::KeyFilter;
pub(crate) use filter::{FilterKind, KeyFilterBuilder};
pub(crate) use index::{Hit, KeyIndex};
pub(crate) use integers::IntegerSet;
pub(crate) use join::KeyJoin;

/// The number of distinct keys in a list, and how many of them matched no row.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyMatches {
    pub listed: u64,
    pub unmatched: u64,
}

impl AddAssign for KeyMatches {
    fn add_assign(&mut self, other: Self) {
        self.listed += other.listed;
        self.unmatched += other.unmatched;
    }
}
