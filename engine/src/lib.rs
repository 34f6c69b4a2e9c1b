//! Weir's engine runs tasks: files and bitmaps in, Arrow batches or new files out.
//!
//! A host builds a [`Task`](task::Task) from a [`Stage`](task::Stage) and pulls batches from it
//! on a thread of its own choosing. The engine knows nothing of the Delta log, of SQL text or of
//! any host, and it starts no threads.

pub mod aggregate;
pub mod autocdc;
pub mod batch;
pub mod bits;
mod decode;
pub mod dv;
pub mod edit;
mod error;
pub mod exec;
pub mod expr;
pub mod file;
mod hash;
pub mod kernels;
pub mod keys;
pub mod mask;
pub mod merge;
pub mod notation;
pub mod pairing;
pub mod scan;
pub mod skew;
pub mod storage;
pub mod task;
pub mod text;
pub mod tiling;
pub mod time;
pub mod types;
pub mod write;

pub use error::{Error, FileRole, Result, catch_panic};
