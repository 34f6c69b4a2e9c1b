//! Decodes Parquet pages into arrays of the table's types.
//!
//! [`Resolver`] matches a requested column to a file's schema and returns a [`Reading`], which either of two
//! decoders can execute. Weir's own is [`FusedReader`], with [`NestedReader`] over it for structs, lists and
//! maps. [`StockReader`] wraps the parquet crate's reader. It handles shredded variants and unknown
//! encodings, and is the oracle in tests. Both produce physical values and share one [`Conversion`].

mod assemble;
mod calendar;
mod convert;
mod delta;
mod fused;
mod kept;
mod levels;
mod nested;
mod page;
mod reading;
mod resolve;
mod rules;
mod shredded;
mod statistics;
mod stock;
mod vet;

pub use calendar::Calendar;
pub use fused::{FusedReader, Mapping};
pub use nested::NestedReader;
pub use reading::{Leaf, Lookup, Reading};
pub use resolve::Resolver;
pub use rules::{ReadRules, Rebase};
pub use stock::StockReader;

use convert::Conversion;
