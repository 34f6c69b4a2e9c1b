//! What one stage's rows tell every task of a later scan.

use std::sync::{Arc, Mutex, PoisonError};

use super::operators::Streaming;
use super::{ByBatch, Context, Operator};
use crate::Result;
use crate::batch::Batch;
use crate::keys::{FilterKind, KeyFilter, KeyFilterBuilder};
use crate::merge::{Hold, Matching, SourceRows, SourceRowsBuilder};
use crate::tiling::{Sample, Tiling};

/// What to collect from a stage's rows: their keys, the rows themselves, or a tiling of their values.
#[derive(Debug, Clone)]
pub enum BroadcastPlan {
    /// An exact filter of the keys in these columns, which notes those that it finds.
    ListedKeys(Vec<usize>),
    /// An exact filter of the keys in these columns.
    JoinKeys(Vec<usize>),
    /// The rows of a MERGE's source, and a filter of their keys. Its operator keeps the rows while they fit
    /// in memory, and otherwise passes them all on.
    Rows(Arc<Matching>),
    /// An approximate filter of the keys, which also knows each key's least value in the column `start`.
    KeysFrom { keys: Vec<usize>, start: usize },
    /// A tiling of the first `columns`, drawn from a sample of about `rows` rows.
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

/// Makes a [`Broadcast`] from rows that any number of threads give it.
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
    /// Those that a collector reads.
    pub fn columns(&self) -> Vec<usize> {
        match self {
            Self::ListedKeys(keys) | Self::JoinKeys(keys) => keys.clone(),
            Self::Rows(matching) => (0..matching.source_keys().end + 3).collect(),
            Self::KeysFrom { keys, start } => [&keys[..], &[*start]].concat(),
            Self::Tiling { columns, .. } => (0..*columns).collect(),
        }
    }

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

    /// A broadcast of rows keeps them all. Whoever sends them has decided that they fit.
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

    /// Call it once, after the last rows.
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

/// Rows pass through it.
impl ByBatch for Arc<Collector> {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        self.add(&batch).map(|()| Some(batch))
    }
}
