//! Finds each target row's partner, the source row that it matches, for the editor of a MERGE.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, BooleanArray, Int64Array, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::Int64Type;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::matcher::Matcher;
use super::source::PAIRED;
use super::{Matching, MergeEdit, Packing, SourceRows};
use crate::batch::Batch;
use crate::exec::{Context, SortedRows, Source, Step};
use crate::{Error, Result};

/// A MERGE's source as an edit sees it: not yet read, indexed in memory, or already joined and sorted by file.
#[derive(Debug, Clone)]
pub enum MergeSource {
    /// The source has not been read yet, so the plan can be inspected but not run.
    Awaited,
    Indexed(Arc<SourceRows>),
    /// The join's output, sorted by file and position, and the packing of its source columns.
    Joined(Arc<SortedRows>, Packing),
}

/// Looks up the partners of target rows. Files must be looked up in the order of their ids, and each file's rows in the
/// order of their positions, because a join's output is read only forwards.
pub(crate) struct Partners {
    matching: Arc<Matching>,
    /// The indexes of the scan's file id column and position column.
    positions: [usize; 2],
    /// The source's columns that the editor reads.
    read: BTreeSet<usize>,
    lookup: PartnerLookup,
}

enum PartnerLookup {
    Probing(Box<Matcher>),
    Following(JoinedCursor, Packing),
}

/// A cursor that moves forwards through a join's output.
struct JoinedCursor {
    rows: Arc<SortedRows>,
    /// The batches after `batch`. Opened on first use, at the first file that is looked up.
    later: Option<Box<dyn Source>>,
    batch: Batch,
    row: usize,
}

impl Partners {
    /// `position` is the index of the scan's position column, and `read` lists the columns that the caller needs. Fails
    /// if the source is still [`MergeSource::Awaited`].
    pub fn new(
        merge: &MergeEdit,
        position: usize,
        read: BTreeSet<usize>,
        context: &Arc<Context>,
    ) -> Result<Self> {
        let lookup = match &merge.source {
            MergeSource::Awaited => return Err(Error::Internal("a MERGE lacks its source".into())),
            MergeSource::Indexed(rows) => {
                PartnerLookup::Probing(Matcher::new(&merge.matching, rows.clone(), context).into())
            }
            MergeSource::Joined(rows, packing) => {
                let batch = Batch { columns: Vec::new(), rows: 0 };
                let cursor = JoinedCursor { rows: rows.clone(), later: None, batch, row: 0 };
                PartnerLookup::Following(cursor, packing.clone())
            }
        };
        Ok(Self {
            matching: merge.matching.clone(),
            positions: [merge.file, position],
            read,
            lookup,
        })
    }

    /// Returns the rows of `target` that match, with their partners' columns, and a mask of those rows in `target`.
    pub fn pair(&mut self, target: &Batch) -> Result<(Batch, BooleanArray)> {
        let (rows, source) = self.find(target)?;
        if rows.len() == target.rows {
            return Ok((
                self.matching.beside(target, &source),
                BooleanBuffer::new_set(rows.len()).into(),
            ));
        }
        let mut flags = vec![false; target.rows];
        rows.iter().for_each(|&row| flags[row as usize] = true);
        let flags = BooleanArray::from(flags);
        Ok((self.matching.beside(&target.filter(&flags)?, &source), flags))
    }

    /// Returns all rows of `target` with their partners' columns, which are NULL in rows that are not `wanted` or have
    /// no partner. If no wanted row has a partner, `target` is returned unchanged.
    pub fn attach(&mut self, target: &Batch, wanted: &BooleanArray) -> Result<Batch> {
        let mut read = self.matching.target_columns();
        read.extend(self.positions);
        let (rows, source) = self.find(&target.keeping(&read).filter(wanted)?)?;
        if rows.is_empty() {
            return Ok(target.clone());
        }
        let wanted: Vec<_> = wanted.values().set_indices().collect();
        let (mut positions, mut has_partner) = (vec![0; target.rows], vec![false; target.rows]);
        for (&row, index) in rows.iter().zip(0..) {
            (positions[wanted[row as usize]], has_partner[wanted[row as usize]]) = (index, true);
        }
        let positions = UInt32Array::new(positions.into(), Some(NullBuffer::from(has_partner)));
        Ok(self.matching.beside(target, &source.take(&positions)?))
    }

    /// Records which rows of an indexed source were paired in the task's outcome, so that a later stage
    /// inserts the rest.
    pub fn report(self, context: &Context) {
        if let PartnerLookup::Probing(matcher) = self.lookup {
            let rows = RoaringBitmap::from_lsb0_bytes(0, matcher.into_paired().values());
            let rows = RoaringTreemap::from_bitmaps([(0, rows)]);
            context.report(|outcome| outcome.positions.insert(PAIRED, rows));
        }
    }

    /// Returns the indexes of the rows of `target` that match, and a batch of their partners.
    fn find(&mut self, target: &Batch) -> Result<(Vec<u32>, Batch)> {
        let matcher = match &mut self.lookup {
            PartnerLookup::Probing(matcher) => matcher,
            PartnerLookup::Following(cursor, packing) => {
                let [files, positions] = self
                    .positions
                    .map(|own| target.columns[own].as_primitive::<Int64Type>().values());
                let (rows, packed) = cursor.follow(files, positions)?;
                return Ok((rows, packing.unpack(&packed)?));
            }
        };
        let matching = &self.matching;
        let eligible = matching.target_condition.as_ref().map(|own| own.matches(target));
        let eligible = eligible.transpose()?.filter(|own| own.count_set_bits() < target.rows);
        let probed = match &eligible {
            Some(rows) => {
                &target.keeping(&matching.target_columns()).filter(&rows.clone().into())?
            }
            None => target,
        };
        let keys = matching.target_keys.iter().map(|key| key.evaluate(probed));
        let mut pairs = matcher.pair(probed, &keys.collect::<Result<Vec<_>>>()?)?;
        if let Some(eligible) = eligible {
            let numbers: Vec<_> = eligible.set_indices_u32().collect();
            pairs.target.iter_mut().for_each(|row| *row = numbers[*row as usize]);
        }
        Ok((
            pairs.target,
            matcher.source.pieces.gather(&pairs.source, |column| self.read.contains(&column))?,
        ))
    }
}

impl JoinedCursor {
    /// Advances past these file ids and positions. Returns the indexes of those that the join matched,
    /// and the packed source row of each.
    fn follow(&mut self, files: &[i64], positions: &[i64]) -> Result<(Vec<u32>, ArrayRef)> {
        let (mut found, mut batches, mut picks) = (Vec::new(), Vec::new(), Vec::new());
        let mut wanted = files.iter().zip(positions).zip(0..).peekable();
        while let Some(&((&file, _), _)) = wanted.peek()
            && self.has_row(file)?
        {
            let [own_files, own_positions] =
                [0, 1].map(|own| self.batch.columns[own].as_primitive::<Int64Type>().values());
            batches.push(Batch { columns: self.batch.select(&[2]), ..self.batch });
            while let Some(&(index, number)) = wanted.peek()
                && self.row < self.batch.rows
            {
                let order = (&own_files[self.row], &own_positions[self.row]).cmp(&index);
                if order.is_eq() {
                    found.push(number);
                    picks.push((batches.len() - 1, self.row));
                }
                self.row += usize::from(order.is_le());
                wanted.next_if(|_| order.is_ge());
            }
            // A batch that was only passed over is not kept.
            batches.truncate(picks.last().map_or(0, |(last, _)| last + 1));
        }
        let packed = Batch::gather(&batches, picks)?.and_then(|mut rows| rows.columns.pop());
        Ok((found, packed.unwrap_or_else(|| Arc::new(BinaryViewArray::new_null(0)))))
    }

    /// Moves to the next batch if this one is used up, and returns whether any row is left. The first
    /// call seeks to `file`.
    fn has_row(&mut self, file: i64) -> Result<bool> {
        let mut later = match self.later.take() {
            Some(later) => later,
            None => self.rows.starting_at(&[Arc::new(Int64Array::from(vec![file]))])?,
        };
        while self.row == self.batch.rows {
            match later.next()? {
                Step::Batch(batch) => (self.batch, self.row) = (batch, 0),
                Step::Busy => {}
                Step::Done => break,
            }
        }
        self.later = Some(later);
        Ok(self.row < self.batch.rows)
    }
}
