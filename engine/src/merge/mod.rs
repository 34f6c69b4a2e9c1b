//! MERGE: finds the source row that belongs to each row of the target, and inserts the others.
//!
//! A source that fits in memory is indexed, and the editor probes it. A larger one is sorted by key
//! together with the target's keys and positions, and its rows then go to the tasks of their files.
//!
//! All expressions read one layout: the columns of the target's scan, and after them the source's.
//! The columns of a side that a batch lacks only hold their places.

mod hold;
mod insert;
mod join;
mod matcher;
mod packing;
mod partners;
mod pieces;
mod source;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use hold::{Hold, SourceRowsBuilder};
pub use insert::InsertPlan;
pub(crate) use insert::Inserter;
pub use join::JoinPlan;
pub(crate) use join::SortedJoin;
pub(crate) use packing::Pack;
pub use packing::Packing;
pub use partners::MergeSource;
pub(crate) use partners::Partners;
pub use source::{SourceRows, paired_rows};

use crate::batch::Batch;
use crate::edit::Clause;
use crate::expr::Expr;

/// The ON condition, in the parts that a join needs.
///
/// A source's batches go on after `width`: their keys, then a BIGINT that is NULL if the row may match,
/// and then the row's partition and position in the source.
#[derive(Debug, Clone)]
pub struct Matching {
    /// The number of the source's first column, and of the column after its last.
    pub target_width: usize,
    pub width: usize,
    /// A row of the target for which this is not TRUE matches nothing.
    pub target_condition: Option<Expr>,
    pub target_keys: Vec<Expr>,
    /// What must be TRUE of a pair, besides equal keys.
    pub residual: Option<Expr>,
    /// Whether a row of the target may match several of the source. It is then paired with one of them.
    pub allows_duplicates: bool,
}

/// What a MERGE adds to an edit, whose own clauses then take the rows that match.
#[derive(Debug, Clone)]
pub struct MergeEdit {
    pub matching: Arc<Matching>,
    pub source: MergeSource,
    /// The number of the scan's column with each row's file id.
    pub file: usize,
    /// For the rows that match nothing.
    pub unmatched: Vec<Clause>,
    /// Whether a rewrite takes every file in which the scan finds a pair, or with `unmatched` clauses any
    /// row. If not, a clause must have taken a row.
    pub rewrites_unchanged: bool,
}

impl Matching {
    pub fn source_keys(&self) -> Range<usize> {
        self.width..self.width + self.target_keys.len()
    }

    /// The columns of the target's scan that it reads.
    pub fn target_columns(&self) -> BTreeSet<usize> {
        let parts = self.target_keys.iter().chain(&self.target_condition).chain(&self.residual);
        parts.flat_map(Expr::columns).filter(|&column| column < self.target_width).collect()
    }

    /// Rows of the two sides, as pairs.
    fn beside(&self, target: &Batch, source: &Batch) -> Batch {
        let column = |column: usize| {
            let side = if column < self.target_width { target } else { source };
            side.columns.get(column).cloned()
        };
        Batch::sparse((0..self.width).map(column), target.rows)
    }
}
