//! What one stage's rows tell every task of a later scan.

use std::sync::{Arc, Mutex, PoisonError};

use super::{ByBatch, Context};
use crate::Result;
use crate::batch::Batch;
use crate::keys::{FilterKind, KeyFilter, KeyFilterBuilder};
use crate::tiling::{Sample, Tiling};

#[derive(Debug, Clone)]
pub enum BroadcastPlan {
    /// An exact filter of the keys in these columns.
    ExactKeys(Vec<usize>),
    /// An approximate filter of the keys, which also knows each key's least value in the column `start`.
    KeysFrom { keys: Vec<usize>, start: usize },
    /// A tiling of the first `columns`, drawn from a sample of about `rows` rows.
    Tiling { columns: usize, tiles: usize, rows: u64 },
}

#[derive(Debug, Clone, Default)]
pub struct Broadcast {
    /// `None` if the keys outgrew memory, or if none were sent.
    pub keys: Option<Arc<KeyFilter>>,
    pub tiling: Arc<Tiling>,
}

/// Makes a [`Broadcast`] from rows that any number of threads give it.
pub struct Collector {
    columns: Vec<usize>,
    contents: Contents,
}

enum Contents {
    Keys(KeyFilterBuilder),
    Sample(Mutex<Sample>),
}

impl BroadcastPlan {
    /// Those that a collector reads.
    pub fn columns(&self) -> Vec<usize> {
        match self {
            Self::ExactKeys(keys) => keys.clone(),
            Self::KeysFrom { keys, start } => [&keys[..], &[*start]].concat(),
            Self::Tiling { columns, .. } => (0..*columns).collect(),
        }
    }

    pub fn collector(&self, context: &Context) -> Arc<Collector> {
        let contents = match *self {
            Self::ExactKeys(_) => Contents::Keys(KeyFilterBuilder::new(FilterKind::Counted, context)),
            Self::KeysFrom { .. } => Contents::Keys(KeyFilterBuilder::new(FilterKind::Approximate, context)),
            Self::Tiling { tiles, rows, .. } => Contents::Sample(Sample::new(tiles, rows).into()),
        };
        Arc::new(Collector { columns: self.columns(), contents })
    }
}

impl Collector {
    pub fn add(&self, batch: &Batch) -> Result<()> {
        let batch = Batch { columns: batch.select(&self.columns), rows: batch.rows };
        match &self.contents {
            Contents::Keys(keys) => keys.add(batch),
            Contents::Sample(sample) => {
                sample.lock().unwrap_or_else(PoisonError::into_inner).add(&batch)
            }
        }
    }

    /// Call it once, after the last rows.
    pub fn finish(&self) -> Result<Broadcast> {
        Ok(match &self.contents {
            Contents::Keys(keys) => {
                Broadcast { keys: keys.finish()?.map(Arc::new), ..Broadcast::default() }
            }
            Contents::Sample(sample) => {
                let tiling = sample.lock().unwrap_or_else(PoisonError::into_inner).tiling();
                Broadcast { keys: None, tiling: tiling.into() }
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
