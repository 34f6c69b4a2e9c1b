//! Reads one row group: the filter's columns first, then the output for the rows that match.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};

use super::entries::GroupFilter;
use super::pass::Pass;
use super::prune;
use super::split::{OpenSplit, Origin};
use crate::Result;
use crate::batch::Batch;
use crate::bits::Bits;
use crate::exec::{Reservation, Step};
use crate::expr::Expr;
use crate::file::PageIndex;
use crate::mask::Mask;

/// The most bytes that a task saves of the matching values of filter columns that the output also
/// needs. Beyond this, the columns are decoded a second time, which keeps the scan's memory bounded.
const MAX_SAVED_BYTES: usize = 16 << 20;

/// Reads the surviving rows of one row group, a batch at a time.
pub struct GroupReader {
    group: usize,
    index: PageIndex,
    pass: Pass,
    /// Present while `pass` reads the filter's columns.
    filtering: Option<Filtering>,
    /// The part of the filter that is tested on the output.
    late_filter: Option<Expr>,
    /// The memory reserved for the saved values, which the output pass consumes.
    memory: Reservation,
}

struct Filtering {
    filter: GroupFilter,
    /// Whether each row that the pass has returned so far matched the filter.
    matches: Bits,
    saved: BTreeMap<usize, Vec<ArrayRef>>,
}

impl GroupReader {
    /// Prunes the row group, and starts to read it. Returns `None`, without reading any page, if no row can survive.
    pub fn open(split: &OpenSplit, group: usize) -> Result<Option<Self>> {
        let mut index = PageIndex::default();
        let mask = prune::candidates(split, group, &mut index)?;
        if mask.kept() == 0 {
            return Ok(None);
        }
        let outputs = &split.plan.outputs;
        let [early_filter, late_filter] = prune::divide_filter(split, group);
        let (columns, mappings, filtering) = match &early_filter {
            None => (outputs.clone(), BTreeMap::new(), None),
            Some(filter) => {
                let (columns, filter) = (filter.columns(), GroupFilter::new(filter, split, group)?);
                let mappings = filter.mappings();
                let stored = |column: &&usize| {
                    matches!(split.columns[**column], Origin::Stored(_))
                        && !mappings.contains_key(column)
                };
                let saved = columns
                    .intersection(outputs)
                    .filter(stored)
                    .map(|&column| (column, Vec::new()))
                    .collect();
                (columns, mappings, Some(Filtering { filter, matches: Bits::default(), saved }))
            }
        };
        let pass = Pass::open(split, group, &mut index, mask, &columns, BTreeMap::new(), mappings)?;
        let memory = split.context.memory.reservation();
        Ok(Some(Self { group, index, pass, filtering, late_filter, memory }))
    }

    /// Decodes one batch. Returns `Busy` when there is no output yet, such as during the filter's pass.
    pub fn next(&mut self, split: &OpenSplit) -> Result<Step> {
        let batch = split.blame(|| self.pass.next())?;
        match (batch, &mut self.filtering) {
            (Some(batch), Some(filtering)) => {
                filtering.add(&batch, &mut self.memory)?;
                Ok(Step::Busy)
            }
            (Some(batch), ..) => self.output(batch),
            (None, ..) => split.blame(|| self.start_output(split)),
        }
    }

    fn output(&self, mut batch: Batch) -> Result<Step> {
        if let Some(filter) = &self.late_filter {
            let matches = filter.matches(&batch)?;
            if matches.count_set_bits() < batch.rows {
                batch = batch.filter(&matches.into())?;
            }
        }
        Ok(if batch.rows > 0 { Step::Batch(batch) } else { Step::Busy })
    }

    fn start_output(&mut self, split: &OpenSplit) -> Result<Step> {
        let Some(Filtering { matches, saved, .. }) = self.filtering.take() else {
            return Ok(Step::Done);
        };
        let mask = Mask::from_bits(match self.pass.mask() {
            Mask::Mixed { bits: candidates, .. } => {
                let mut bits = Bits::default();
                split.context.simd.deposit_bits(
                    matches.as_slice(),
                    candidates.as_slice(),
                    &mut bits,
                );
                bits
            }
            _ => matches,
        });
        if mask.kept() == 0 {
            return Ok(Step::Done);
        }
        let columns = &split.plan.outputs;
        self.pass =
            Pass::open(split, self.group, &mut self.index, mask, columns, saved, BTreeMap::new())?;
        Ok(Step::Busy)
    }
}

impl Filtering {
    fn add(&mut self, batch: &Batch, memory: &mut Reservation) -> Result<()> {
        let matches = self.filter.matches(batch)?;
        self.matches.push_slice(Bits::from(&matches).as_slice());
        if self.saved.is_empty() || matches.count_set_bits() == 0 {
            return Ok(());
        }
        let columns = self.saved.keys().map(|&column| batch.columns[column].clone()).collect();
        let matched =
            Batch { columns, rows: batch.rows }.filter(&BooleanArray::new(matches, None))?;
        let mut bytes = 0;
        for (pieces, piece) in self.saved.values_mut().zip(matched.columns) {
            // A few strings must not keep their whole page alive.
            let piece =
                piece.as_binary_view_opt().map_or(piece.clone(), |strings| Arc::new(strings.gc()));
            bytes += piece.get_array_memory_size();
            pieces.push(piece);
        }
        if memory.bytes() + bytes > MAX_SAVED_BYTES || !memory.try_grow(bytes) {
            self.saved.clear();
            memory.release();
        }
        Ok(())
    }
}
