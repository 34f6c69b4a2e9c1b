//! Pairs target rows with the rows of an indexed source, and records which source rows matched.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, UInt32Array};
use arrow::buffer::BooleanBuffer;

use super::{Matching, SourceRows};
use crate::batch::Batch;
use crate::exec::Context;
use crate::expr::Expr;
use crate::keys::Hit;
use crate::text::spell;
use crate::{Error, Result};

/// Probes an indexed source with batches of target rows. Each has its own record of matched source rows.
pub(super) struct Matcher {
    matching: Arc<Matching>,
    pub source: Arc<SourceRows>,
    /// A bit for each source row, set once the row has matched.
    paired: BooleanBufferBuilder,
    context: Arc<Context>,
}

/// The indexes of a batch's matching target rows, ascending, and the number of the source row that each one matches.
#[derive(Default)]
pub(super) struct Pairs {
    pub target: Vec<u32>,
    pub source: Vec<u32>,
}

/// A batch of the target, with its keys.
#[derive(Clone, Copy)]
struct Probe<'a> {
    rows: &'a Batch,
    keys: &'a [ArrayRef],
}

impl Pairs {
    fn push(&mut self, target: u32, source: u32) {
        self.target.push(target);
        self.source.push(source);
    }
}

impl Matcher {
    pub fn new(matching: &Arc<Matching>, source: Arc<SourceRows>, context: &Arc<Context>) -> Self {
        let mut paired = BooleanBufferBuilder::new(source.index.rows());
        paired.append_n(source.index.rows(), false);
        Self { matching: matching.clone(), source, paired, context: context.clone() }
    }

    /// Finds the source row that matches each of the target's `rows`, which must have the columns that the residual
    /// reads. Fails if a row matches several source rows, unless the statement allows that.
    pub fn pair(&mut self, rows: &Batch, keys: &[ArrayRef]) -> Result<Pairs> {
        let (hits, probe) = (self.source.index.find(keys, rows.rows)?, Probe { rows, keys });
        match self.matching.clone().residual.as_ref() {
            None => self.pair_by_keys(&hits, probe),
            Some(residual) => self.pair_where(residual, &hits, probe),
        }
    }

    /// Returns a bit for each source row, set if the row matched any target row.
    pub fn into_paired(mut self) -> BooleanBuffer {
        self.paired.finish()
    }

    /// Pairs rows when ON has no residual. All source rows of a key then match together, so they are visited only once,
    /// however many target rows have the key.
    fn pair_by_keys(&mut self, hits: &[Hit], probe: Probe<'_>) -> Result<Pairs> {
        let index = &self.source.index;
        for &Hit { row, first } in hits {
            if index.has_no_repeats() {
                self.paired.set_bit(first as usize, true);
            } else if !self.paired.get_bit(first as usize) {
                for partner in index.rows_from(first) {
                    if partner != first && !self.matching.allows_duplicates {
                        return Err(self.matched_twice(probe, row as usize));
                    }
                    self.paired.set_bit(partner as usize, true);
                }
            }
        }
        let (target, source) = hits.iter().map(|hit| (hit.row, hit.first)).unzip();
        Ok(Pairs { target, source })
    }

    fn pair_where(&mut self, residual: &Expr, hits: &[Hit], probe: Probe<'_>) -> Result<Pairs> {
        let (index, read) = (self.source.index.clone(), residual.columns());
        let target = probe.rows.keeping(&read);
        let mut candidates =
            hits.iter().flat_map(|hit| index.rows_from(hit.first).map(|own| (hit.row, own)));
        let mut pairs = Pairs::default();
        loop {
            self.context.cancellation.check()?;
            let (rows, partners): (Vec<_>, Vec<_>) =
                candidates.by_ref().take(self.context.batch_rows).unzip();
            if rows.is_empty() {
                return Ok(pairs);
            }
            let rows = UInt32Array::from(rows);
            let source = self.source.pieces.gather(&partners, |column| read.contains(&column))?;
            let both = self.matching.beside(&target.take(&rows)?, &source);
            for position in residual.matches(&both)?.set_indices() {
                let (row, partner) = (rows.value(position), partners[position]);
                self.paired.set_bit(partner as usize, true);
                if pairs.target.last() != Some(&row) {
                    pairs.push(row, partner);
                } else if !self.matching.allows_duplicates {
                    return Err(self.matched_twice(probe, row as usize));
                }
            }
        }
    }

    /// Builds the error for a target row with several matches. It names the row by its keys and the
    /// other columns of ON.
    fn matched_twice(&self, probe: Probe<'_>, row: usize) -> Error {
        let others = Expr::columns_in(self.matching.residual.iter(), 0..self.matching.target_width);
        let others =
            others.iter().filter_map(|own| Some((own, &probe.rows.columns[own.as_path()?.0])));
        let values = self.matching.target_keys.iter().zip(probe.keys).chain(others);
        let values = values
            .filter(|(name, _)| name.data_type.is_atomic())
            .map(|(name, values)| format!("{name} = {}", spell(values, row, &name.data_type)));
        let row = match values.reduce(|all, next| format!("{all} and {next}")) {
            Some(values) => format!("the table's row with {values}"),
            None => "a row of the table".into(),
        };
        Error::spark(
            "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE",
            format!(
                "several rows of the source match {row}. Keep one source row for each key, or narrow the ON condition"
            ),
        )
    }
}
