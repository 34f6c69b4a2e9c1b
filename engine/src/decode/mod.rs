//! From pages to arrays of the table's types.
//!
//! [`Resolver`] matches a wanted column to a file's schema and gives a [`Reading`]. Two decoders
//! follow one. Weir's own is [`FusedReader`], with [`NestedReader`] over it for structs, lists and maps.
//! [`StockReader`], the parquet crate's, takes shredded variants and unknown encodings, and is the oracle in tests.
//! Both produce physical values and share one [`Conversion`].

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
mod shredded;
mod statistics;
mod stock;
mod vet;

pub use calendar::{Calendar, Rebase};
use convert::Conversion;
pub use fused::{FusedReader, Mapping};
pub use nested::NestedReader;
pub use reading::{Leaf, Lookup, Reading};
pub use resolve::{ReadRules, Resolver};
pub use stock::StockReader;
