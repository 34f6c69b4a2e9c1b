//! Joins a source that outgrew memory with the keys and positions of the target's rows.
//!
//! The rows of both sides arrive in one stream, sorted by key. A row has its keys, a BIGINT that is NULL if it may
//! match, a file id, a position, and its packed columns. Source rows have a NULL file id, and so come first within
//! their key. Only source rows are held in memory, so a key may have any number of rows in the target.

use std::iter::repeat;
use std::mem::take;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::{is_null, not};

use super::matcher::Matcher;
use super::pieces::SourcePiece;
use super::source::INSERTED_ROWS;
use super::{InsertPlan, Inserter, Matching, Packing, SourceRows};
use crate::batch::{Batch, keys};
use crate::exec::{ByBatch, Context, Reservation};
use crate::{Error, Result};

/// The memory that one key's source rows may use without a reservation from the budget.
const FREE_BYTES: usize = 16 << 20;

/// How a MERGE's source is joined with the target's keys after both have been sorted by key.
#[derive(Debug, Clone)]
pub struct JoinPlan {
    pub matching: Arc<Matching>,
    pub source: Packing,
    pub target: Packing,
    pub inserts: Option<Arc<InsertPlan>>,
}

/// The join operator. For each target row that matches, it returns the file id, the position and the packed source row.
/// It also inserts the source rows that match nothing.
pub(crate) struct SortedJoin {
    plan: Arc<JoinPlan>,
    inserter: Option<Inserter>,
    /// The last key seen, which may have more rows to come.
    open_key: Vec<u8>,
    /// The source rows of the keys that are being joined. They move to `indexed` when the first target row arrives.
    held: Vec<Batch>,
    held_bytes: usize,
    indexed: Option<Matcher>,
    memory: Reservation,
    context: Arc<Context>,
}

impl JoinPlan {
    /// Returns the index of the input's file id column. The position and the packed columns follow it.
    pub fn file_column(&self) -> usize {
        self.matching.target_keys.len() + 1
    }
}

impl SortedJoin {
    pub fn new(plan: Arc<JoinPlan>, context: Arc<Context>) -> Self {
        Self {
            inserter: plan.inserts.clone().map(|inserts| Inserter::new(inserts, &context)),
            plan,
            open_key: Vec::new(),
            held: Vec::new(),
            held_bytes: 0,
            indexed: None,
            memory: context.memory.reservation(),
            context,
        }
    }

    /// Adds rows of the keys that are being joined, and returns the output rows for the target rows that match.
    fn add(&mut self, rows: &Batch) -> Result<Option<Batch>> {
        let (file, matching) = (self.plan.file_column(), self.plan.matching.clone());
        let is_source = is_null(&rows.columns[file])?;
        if is_source.true_count() > 0 {
            self.hold(rows.filter(&is_source)?)?;
        }
        let target = rows.filter(&not(&is_source)?)?;
        if target.rows == 0 || (self.held.is_empty() && self.indexed.is_none()) {
            return Ok(None);
        }
        let mut matcher = self.indexed.take().map_or_else(|| self.index(), Ok)?;
        let unpacked = self.plan.target.unpack(&target.columns[file + 2])?;
        let pairs = matcher.pair(&unpacked, &target.columns[..matching.target_keys.len()])?;
        let positions = Batch { columns: target.columns[file..file + 2].into(), ..target };
        let mut joined = positions.take(&UInt32Array::from(pairs.target))?;
        joined.columns.extend(packed(&matcher.source, &pairs.source, &matching)?);
        self.indexed = Some(matcher);
        Ok(Some(joined).filter(|joined| joined.rows > 0))
    }

    fn hold(&mut self, rows: Batch) -> Result<()> {
        let packed = rows.columns[self.plan.file_column() + 2].as_binary_view();
        self.held_bytes += 2 * packed.total_buffer_bytes_used() + rows.rows * 128;
        // Compact the rows of a key that spans batches, so that they do not keep those whole batches alive.
        self.held.push(if self.held.is_empty() { rows } else { rows.compacted()? });
        if self.held.len() == 1 || self.memory.try_reach(self.held_bytes.saturating_sub(FREE_BYTES))
        {
            return Ok(());
        }
        let rows: usize = self.held.iter().map(|batch| batch.rows).sum();
        Err(Error::OverMemoryLimit(format!(
            "one key has over {rows} rows in the source, which must be in memory together"
        )))
    }

    /// Indexes the held rows. Their packed column follows those that the residual reads.
    fn index(&mut self) -> Result<Matcher> {
        let (plan, file) = (&self.plan, self.plan.file_column());
        let (mut pieces, mut keys) = (Vec::new(), Vec::new());
        for mut batch in take(&mut self.held) {
            let packed = batch.columns[file + 2].clone();
            let unpacked = plan.matching.residual.as_ref().map(|_| plan.source.unpack(&packed));
            let columns = unpacked.transpose()?.into_iter().flat_map(|own| own.columns).map(Some);
            let columns = columns.chain(repeat(None)).take(plan.matching.width);
            pieces.push(SourcePiece::of_columns(Batch::sparse(
                columns.chain([Some(packed)]),
                batch.rows,
            )));
            batch.columns.truncate(file);
            keys.push(batch);
        }
        let (source, _) = SourceRows::new(pieces, keys, &plan.matching)?;
        Ok(Matcher::new(&plan.matching, source.into(), &self.context))
    }

    /// Ends the keys that are being joined, and inserts their source rows that matched no target row.
    fn close(&mut self) -> Result<()> {
        let (held, indexed, plan) = (take(&mut self.held), self.indexed.take(), &self.plan);
        if let Some(inserter) = &mut self.inserter {
            let mut insert =
                |packed: ArrayRef| inserter.apply(plan.source.unpack(&packed)?).map(drop);
            held.iter()
                .try_for_each(|batch| insert(batch.columns[plan.file_column() + 2].clone()))?;
            if let Some(matcher) = indexed {
                let source = matcher.source.clone();
                let unpaired = Vec::from_iter((!&matcher.into_paired()).set_indices_u32());
                for rows in unpaired.chunks(INSERTED_ROWS) {
                    packed(&source, rows, &plan.matching)?.map_or(Ok(()), &mut insert)?;
                }
            }
        }
        self.held_bytes = 0;
        self.memory.release();
        Ok(())
    }
}

/// Returns the packed column of these source rows, or `None` if `rows` is empty.
fn packed(source: &SourceRows, rows: &[u32], matching: &Matching) -> Result<Option<ArrayRef>> {
    Ok(source.pieces.gather(rows, |column| column == matching.width)?.columns.pop())
}

impl ByBatch for SortedJoin {
    /// Joins a batch in up to three parts: the rest of the open key, whole keys, and the first rows of the last key.
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let keys = keys::encode(&batch.columns[..self.plan.file_column()])?;
        let last_key = keys.row(batch.rows - 1);
        let open_end = keys.iter().take_while(|key| key.data() == self.open_key).count();
        let last_start = batch.rows - keys.iter().rev().take_while(|key| *key == last_key).count();
        let mut joined = Vec::from_iter(self.add(&batch.slice(0, open_end))?);
        if open_end < batch.rows {
            for (start, end) in [(open_end, last_start), (last_start, batch.rows)] {
                self.close()?;
                joined.extend(self.add(&batch.slice(start, end - start))?);
            }
            self.open_key = last_key.data().into();
        }
        Batch::concat(&joined)
    }

    fn finish(&mut self) -> Result<Option<Batch>> {
        self.close()?;
        self.inserter.as_mut().map_or(Ok(None), Inserter::finish)
    }
}
