//! Joins a source that outgrew memory with the keys and positions of the target's rows.
//!
//! The two sides come sorted together. A row has its keys, a BIGINT that is NULL if it may match, a file's
//! id, a position, and its packed columns. Rows of the source have no file, and so come first in their key.
//! Only they are held, so a key may have any number of rows in the target.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{is_null, not};

use super::matcher::Matcher;
use super::{InsertPlan, Inserter, Matching, Packing, SourceRows};
use crate::batch::{Batch, keys};
use crate::exec::{ByBatch, Context, Reservation};
use crate::{Error, Result};

/// Source rows of one key that need no more than this do not ask the budget.
const FREE_BYTES: usize = 16 << 20;

#[derive(Debug, Clone)]
pub struct JoinPlan {
    pub matching: Arc<Matching>,
    pub source: Packing,
    pub target: Packing,
    pub inserts: Option<Arc<InsertPlan>>,
}

/// For each row of the target that matches, it gives the file's id, the position and the packed source row.
pub(crate) struct SortedJoin {
    plan: Arc<JoinPlan>,
    inserter: Option<Inserter>,
    /// The last key seen, which may have more rows to come.
    open_key: Vec<u8>,
    /// The source rows of the keys that are being joined: loose, and then indexed once the target's come.
    held: Vec<Batch>,
    held_bytes: usize,
    indexed: Option<(SourceRows, Matcher)>,
    memory: Reservation,
    context: Arc<Context>,
}

impl JoinPlan {
    /// The number of the column with the file's id. The position and the packed columns follow it.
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

    /// Adds rows of the keys that are being joined, and gives the pairs that they make.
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
        let (source, mut matcher) = self.indexed.take().map_or_else(|| self.index(), Ok)?;
        let unpacked = self.plan.target.unpack(&target.columns[file + 2])?;
        let pairs = matcher.pair(&unpacked, &target.columns[..matching.target_keys.len()])?;
        let places = Batch { columns: target.columns[file..file + 2].into(), ..target };
        let mut joined = places.take(&UInt32Array::from(pairs.target))?;
        joined.columns.extend(source.pieces.gather(&pairs.source)?.columns);
        self.indexed = Some((source, matcher));
        Ok(Some(joined).filter(|joined| joined.rows > 0))
    }

    fn hold(&mut self, rows: Batch) -> Result<()> {
        let packed = rows.columns[self.plan.file_column() + 2].as_binary_view();
        self.held_bytes += 2 * packed.total_buffer_bytes_used() + rows.rows * 128;
        // The rows of a key that spans batches must not keep the rest of those alive.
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

    /// The held rows with only their packed column, and their matcher.
    fn index(&mut self) -> Result<(SourceRows, Matcher)> {
        let (plan, packed) = (&self.plan, self.plan.file_column() + 2);
        let keys = 0..plan.matching.target_keys.len();
        let (rows, _) = SourceRows::new(take(&mut self.held), keys, &plan.matching)?;
        let unpacked = rows.with_columns(|batch| match plan.matching.residual {
            Some(_) => plan.source.unpack(&batch.columns[packed]),
            None => Ok(Batch { columns: Vec::new(), ..*batch }),
        })?;
        let only_packed = |batch: &Batch| Ok(Batch { columns: batch.select(&[packed]), ..*batch });
        let matcher = Matcher::new(&plan.matching, &unpacked, &self.context)?;
        Ok((rows.with_columns(only_packed)?, matcher))
    }

    /// Ends the keys that are being joined, and inserts their source rows that are in no pair.
    fn close(&mut self) -> Result<()> {
        let (held, indexed) = (take(&mut self.held), self.indexed.take());
        self.held_bytes = 0;
        if let Some(inserter) = &mut self.inserter {
            let mut insert = |batch: &Batch, wanted: BooleanBuffer| -> Result<()> {
                let packed = batch.columns.last().into_iter().cloned().collect();
                let rows = Batch { columns: packed, ..*batch }.filter(&wanted.into())?;
                if rows.rows > 0 {
                    inserter.apply(self.plan.source.unpack(&rows.columns[0])?)?;
                }
                Ok(())
            };
            held.iter().try_for_each(|batch| insert(batch, BooleanBuffer::new_set(batch.rows)))?;
            if let Some((source, matcher)) = indexed {
                let unpaired = !&matcher.into_paired();
                for (start, batch) in source.pieces.iter() {
                    insert(batch, unpaired.slice(start, batch.rows))?;
                }
            }
        }
        self.memory.release();
        Ok(())
    }
}

impl ByBatch for SortedJoin {
    /// The batch has up to three parts: the rest of the open key, whole keys, and the start of the last.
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
