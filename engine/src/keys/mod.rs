//! Finds the rows that have one of many keys: with a filter while the keys fit in memory, and
//! otherwise with a join.

mod bloom;
mod filter;
mod index;
mod join;
mod sieve;

pub use filter::KeyFilter;
pub(crate) use filter::{FilterKind, KeyFilterBuilder};
pub(crate) use index::{Hit, KeyIndex};
pub(crate) use join::KeyJoin;
