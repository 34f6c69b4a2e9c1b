//! Broadcasts: data that is collected from one stage's rows and shared with every task of a later scan.

use std::sync::{Arc, Mutex, PoisonError};

use crate::Result;
use crate::batch::Batch;
use crate::exec::operators::Streaming;
use crate::exec::{ByBatch, Context, Operator};
use crate::keys::{FilterKind, KeyFilter, KeyFilterBuilder};
use crate::merge::{Hold, Matching, SourceRows, SourceRowsBuilder};
use crate::tiling::{Sample, Tiling};

/// What to collect from a stage's rows: their keys, the rows themselves, or a tiling of their values.
#[derive(Debug, Clone)]
pub enum BroadcastPlan {
    /// An exact filter of the keys in these columns, which also records the keys that the scan finds.
    ListedKeys(Vec<usize>),
    /// An exact filter of the keys in these columns.
    JoinKeys(Vec<usize>),
    /// The rows of a MERGE's source, and a filter of their keys. The collecting operator keeps the rows while
    /// they fit in memory, and otherwise passes them all on.
    Rows(Arc<Matching>),
    /// An approximate filter of the keys, which also stores each key's minimum value of the column `start`.
    KeysFrom { keys: Vec<usize>, start: usize },
    /// A tiling of the first `columns` columns into about `tiles` tiles, computed from a sample. `rows`
    /// estimates the number of input rows, and sets the sampling rate.
    Tiling { columns: usize, tiles: usize, rows: u64 },
}

/// What was collected from a stage's rows, for every task of a later scan.
#[derive(Debug, Clone, Default)]
pub struct Broadcast {
    /// `None` if the keys outgrew memory, or if none were sent.
    pub keys: Option<Arc<KeyFilter>>,
    /// `None` if the rows outgrew memory.
    pub rows: Option<Arc<SourceRows>>,
    pub tiling: Arc<Tiling>,
}

/// Builds a [`Broadcast`] from rows that any number of threads add.
pub struct Collector {
    columns: Vec<usize>,
    contents: BroadcastContents,
}

enum BroadcastContents {
    Keys(KeyFilterBuilder),
    Rows(Arc<SourceRowsBuilder>),
    Sample(Mutex<Sample>),
}

impl BroadcastPlan {
    /// The indexes of the input columns that the collector reads.
    pub fn columns(&self) -> Vec<usize> {
        match self {
            Self::ListedKeys(keys) | Self::JoinKeys(keys) => keys.clone(),
            Self::Rows(matching) => (0..matching.source_keys().end + 3).collect(),
            Self::KeysFrom { keys, start } => [&keys[..], &[*start]].concat(),
            Self::Tiling { columns, .. } => (0..*columns).collect(),
        }
    }

    /// Returns an empty collector, for all the tasks of the collecting stage to share.
    pub fn collector(&self, context: &Context) -> Arc<Collector> {
        let keys = |kind| BroadcastContents::Keys(KeyFilterBuilder::new(kind, context));
        let contents = match *self {
            Self::ListedKeys(_) => keys(FilterKind::Counted),
            Self::JoinKeys(_) => keys(FilterKind::Exact),
            Self::KeysFrom { .. } => keys(FilterKind::Approximate),
            Self::Rows(ref matching) => {
                BroadcastContents::Rows(SourceRowsBuilder::new(matching.clone(), context).into())
            }
            Self::Tiling { tiles, rows, .. } => {
                BroadcastContents::Sample(Sample::new(tiles, rows).into())
            }
        };
        Arc::new(Collector { columns: self.columns(), contents })
    }
}

impl Collector {
    pub(super) fn start(self: Arc<Self>) -> Box<dyn Operator> {
        match &self.contents {
            BroadcastContents::Rows(rows) => Box::new(Hold::new(rows.clone())),
            _ => Streaming::start(self),
        }
    }

    /// Adds a batch. A broadcast of rows keeps every row that is added this way, so the caller must have
    /// decided that they fit in memory.
    pub fn add(&self, batch: &Batch) -> Result<()> {
        let batch = Batch { columns: batch.select(&self.columns), rows: batch.rows };
        match &self.contents {
            BroadcastContents::Keys(keys) => keys.add(batch),
            BroadcastContents::Rows(rows) => rows.add(&[batch]).map(drop),
            BroadcastContents::Sample(sample) => {
                sample.lock().unwrap_or_else(PoisonError::into_inner).add(&batch)
            }
        }
    }

    /// Builds the broadcast. Call it once, after the last rows are added.
    pub fn finish(&self) -> Result<Broadcast> {
        Ok(match &self.contents {
            BroadcastContents::Keys(keys) => {
                Broadcast { keys: keys.finish()?.map(Arc::new), ..Broadcast::default() }
            }
            BroadcastContents::Rows(rows) => {
                let both = rows.finish()?.map(|(rows, keys)| (Arc::new(rows), Arc::new(keys)));
                let (rows, keys) = both.unzip();
                Broadcast { keys, rows, ..Broadcast::default() }
            }
            BroadcastContents::Sample(sample) => {
                let tiling = sample.lock().unwrap_or_else(PoisonError::into_inner).tiling();
                Broadcast { tiling: tiling.into(), ..Broadcast::default() }
            }
        })
    }
}

/// As an operator, a collector adds each batch and passes it on unchanged.
impl ByBatch for Arc<Collector> {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        self.add(&batch).map(|()| Some(batch))
    }
}
