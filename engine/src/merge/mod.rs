//! MERGE: finds the source row that belongs to each row of the target, and inserts the others.
//!
//! A source that fits in memory is indexed, and the editor probes it. A larger one is sorted by key
//! together with the target's keys and positions, and its rows then go to the tasks of their files.
//!
//! All expressions read one layout: the columns of the target's scan, and after them the source's. If a batch lacks one
//! side, that side's columns are placeholders. The source row that matches a target row is called its *partner*.

mod hold;
mod insert;
mod join;
mod matcher;
mod packing;
mod partners;
mod pieces;
mod source;
mod strings;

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
use crate::expr::Expr;
use crate::write::Clause;

/// The ON condition, in the parts that a join needs.
///
/// The source's batches have more columns after `width`: the keys, then a BIGINT that is NULL if the row may match, and
/// then the row's partition and position in the source.
#[derive(Debug, Clone)]
pub struct Matching {
    /// The source's columns have the indexes `target_width..width` in the shared layout.
    pub target_width: usize,
    pub width: usize,
    /// A row of the target for which this is not TRUE matches nothing.
    pub target_condition: Option<Expr>,
    pub target_keys: Vec<Expr>,
    /// What must be TRUE of a pair, besides equal keys.
    pub residual: Option<Expr>,
    /// Whether a target row may match several source rows. It is then paired with one of them.
    pub allows_duplicates: bool,
}

/// The part of an edit's plan that only a MERGE has. The edit's own clauses are the WHEN MATCHED clauses.
#[derive(Debug, Clone)]
pub struct MergeEdit {
    pub matching: Arc<Matching>,
    pub source: MergeSource,
    /// The index of the scan's column that holds each row's file id.
    pub file: usize,
    /// The WHEN NOT MATCHED BY SOURCE clauses, for the target rows that match nothing.
    pub unmatched: Vec<Clause>,
    /// Whether a file is rewritten even if no clause takes any of its rows. It is then enough that the scan finds a
    /// matching row, or any row at all if there are `unmatched` clauses.
    pub rewrites_unchanged: bool,
}

impl Matching {
    /// Returns the indexes of the key columns in the source's batches.
    pub fn source_keys(&self) -> Range<usize> {
        self.width..self.width + self.target_keys.len()
    }

    /// Returns the indexes of the target's columns that the ON condition reads.
    pub fn target_columns(&self) -> BTreeSet<usize> {
        let parts = self.target_keys.iter().chain(&self.target_condition).chain(&self.residual);
        parts.flat_map(Expr::columns).filter(|&column| column < self.target_width).collect()
    }

    /// Combines equally many target rows and source rows, side by side, into one batch in the shared layout.
    fn beside(&self, target: &Batch, source: &Batch) -> Batch {
        let column = |column: usize| {
            let side = if column < self.target_width { target } else { source };
            side.columns.get(column).cloned()
        };
        Batch::sparse((0..self.width).map(column), target.rows)
    }
}
