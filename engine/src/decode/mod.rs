//! From pages to arrays of the table's types.
//!
//! [`Resolver`] matches a wanted column to a file's schema and gives a [`Reading`]. Two decoders
//! follow one: [`FusedReader`] for flat plain and dictionary chunks, and [`StockReader`], the
//! parquet crate's, for the rest. Both produce physical values and share one [`Conversion`].

mod calendar;
mod convert;
mod fused;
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
pub use reading::{Leaf, Lookup, Reading};
pub use resolve::{ReadRules, Resolver};
pub use stock::StockReader;
