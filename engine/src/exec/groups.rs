//! Cuts sorted rows into batches in which no key's rows are parted.

use std::ops::Range;

use super::{Operator, Step};
use crate::Result;
use crate::batch::{Batch, keys};

/// Work on all the rows of a key at once.
pub trait ByGroup: Send {
    /// `groups` are the rows of each key.
    fn apply(&mut self, batch: &Batch, groups: &[Range<usize>]) -> Result<Vec<Batch>>;
}

/// It holds all the rows of one key, however many they are.
pub struct Grouped<W> {
    keys: Vec<usize>,
    work: W,
    /// The rows of the last key seen, which may have more to come.
    open: Vec<Batch>,
    open_key: Vec<u8>,
    ready: std::vec::IntoIter<Batch>,
    finished: bool,
}

impl<W: ByGroup> Grouped<W> {
    pub fn new(keys: Vec<usize>, work: W) -> Self {
        Self {
            keys,
            work,
            open: Vec::new(),
            open_key: Vec::new(),
            ready: Vec::new().into_iter(),
            finished: false,
        }
    }

    /// Works on the open rows and on `more`, in which groups begin at `starts`.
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

impl<W: ByGroup> Operator for Grouped<W> {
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
            self.open_key = keys.row(last).data().into();
        }
        self.open.push(batch.slice(last.unwrap_or(0), batch.rows - last.unwrap_or(0)).compacted()?);
        Ok(())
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
