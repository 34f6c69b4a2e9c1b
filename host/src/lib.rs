//! The reading and writing that every host needs between the planner and the engine, over any
//! `Storage`. It builds no snapshot, makes no commit and starts no thread.

pub mod actions;
pub mod ahead;
pub mod arrow_stream;
mod commits;
pub mod hidden;
pub mod job;
pub mod location;
mod manifest;
mod outside;
pub mod rewind;
pub mod source;
mod splits;
pub mod vacancy;

pub use commits::Commits;
pub use splits::{count_files, feeds};
