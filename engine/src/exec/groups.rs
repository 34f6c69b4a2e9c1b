//! Regroups sorted rows into batches, so that all the rows of a key are in the same batch.

use std::ops::Range;

use super::{Context, Operator, Reservation, Step};
use crate::batch::{Batch, keys};
use crate::{Error, Result};

/// The estimated memory to process one key is `COPIES` copies of its rows, plus `BYTES_PER_ROW` for each row.
const COPIES: usize = 2;
const BYTES_PER_ROW: usize = 128;
/// The memory that one key may use without reserving it from the budget.
const FREE_BYTES: usize = 48 << 20;

/// An operator that needs all the rows of a key at once. [`Grouped`] adapts it to [`Operator`].
pub trait ByGroup: Send {
    /// Processes a batch of whole keys. `groups` has the range of rows of each key.
    fn apply(&mut self, batch: &Batch, groups: &[Range<usize>]) -> Result<Vec<Batch>>;
}

/// Feeds a [`ByGroup`] from input that is sorted by key. It buffers all the rows of one key, and fails if the
/// memory budget has no room for them.
pub struct Grouped<W> {
    keys: Vec<usize>,
    work: W,
    /// The rows of the open key: the last key seen, which may continue in the next batch.
    open: Vec<Batch>,
    open_key: Vec<u8>,
    open_cost: usize,
    memory: Reservation,
    ready: std::vec::IntoIter<Batch>,
    finished: bool,
}

impl<W: ByGroup + 'static> Grouped<W> {
    pub fn start(keys: Vec<usize>, work: W, context: &Context) -> Box<dyn Operator> {
        Box::new(Self {
            keys,
            work,
            open: Vec::new(),
            open_key: Vec::new(),
            open_cost: 0,
            memory: context.memory.reservation(),
            ready: Vec::new().into_iter(),
            finished: false,
        })
    }

    /// Adds rows of the open key.
    fn hold(&mut self, rows: Batch) -> Result<()> {
        self.open_cost += COPIES * rows.memory_bytes() + BYTES_PER_ROW * rows.rows;
        self.open.push(rows);
        // A key that lies within one batch is in memory already.
        if self.open.len() == 1 {
            self.memory.release();
        } else if !self.memory.try_reach(self.open_cost.saturating_sub(FREE_BYTES)) {
            let rows: usize = self.open.iter().map(|batch| batch.rows).sum();
            return Err(Error::OverMemoryLimit(format!(
                "one key has over {rows} rows, which must be in memory together and need over {} MB",
                self.open_cost >> 20
            )));
        }
        Ok(())
    }

    /// Processes the open key's rows followed by `more`. `starts` has the index in `more` of each new key's
    /// first row.
    fn close(&mut self, more: Option<Batch>, starts: &[usize]) -> Result<()> {
        let open_rows: usize = self.open.iter().map(|batch| batch.rows).sum();
        self.open.extend(more.filter(|more| more.rows > 0));
        let Some(batch) = Batch::concat(&std::mem::take(&mut self.open))? else { return Ok(()) };
        let starts = starts.iter().map(|start| start + open_rows);
        let mut ends: Vec<_> = [0].into_iter().chain(starts).chain([batch.rows]).collect();
        ends.dedup();
        let groups: Vec<_> = ends.array_windows().map(|&[start, end]| start..end).collect();
        self.ready = self.work.apply(&batch, &groups)?.into_iter();
        Ok(())
    }
}

impl<W: ByGroup + 'static> Operator for Grouped<W> {
    fn needs_input(&self) -> bool {
        self.ready.len() == 0 && !self.finished
    }

    fn add_input(&mut self, batch: Batch) -> Result<()> {
        let keys = keys::encode(&batch.select(&self.keys))?;
        let before =
            |row: usize| row.checked_sub(1).map_or(&*self.open_key, |row| keys.row(row).data());
        let starts: Vec<_> =
            (0..batch.rows).filter(|&row| keys.row(row).data() != before(row)).collect();
        let last = starts.last().copied();
        if let Some(last) = last {
            self.close(Some(batch.slice(0, last)), &starts)?;
            (self.open_key, self.open_cost) = (keys.row(last).data().into(), 0);
        }
        self.hold(batch.slice(last.unwrap_or(0), batch.rows - last.unwrap_or(0)).compacted()?)
    }

    fn next_output(&mut self) -> Result<Step> {
        let idle = if self.finished { Step::Done } else { Step::Busy };
        Ok(self.ready.find(|batch| batch.rows > 0).map_or(idle, Step::Batch))
    }

    fn finish(&mut self) -> Result<()> {
        self.finished = true;
        self.close(None, &[])
    }
}
