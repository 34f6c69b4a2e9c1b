//! The merge operator, and the operator after it that records its results in the task's outcome.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Int8Type, Int64Type};

use super::chunk::{KeyChunk, Remaining, Results};
use super::fill::Filled;
use super::{
    MergePlan, ROLES, Role, Slot, SourceKind, adopt, checks, doubts, forget, history, latest,
    outside, snapshots,
};
use crate::Result;
use crate::batch::Batch;
use crate::exec::{ByBatch, ByGroup, Context, Merged};

impl Merged {
    /// Returns the number of output rows that have `role`.
    pub fn rows(&self, role: Role) -> u64 {
        self.rows.get(role as usize).copied().unwrap_or(0)
    }
}

/// The operator that merges events with stored rows. Each input batch must hold whole keys, in order.
pub struct EventMerge {
    pub plan: Arc<MergePlan>,
    pub context: Arc<Context>,
}

impl ByGroup for EventMerge {
    fn apply(&mut self, batch: &Batch, groups: &[Range<usize>]) -> Result<Vec<Batch>> {
        let chunk = KeyChunk::new(&self.plan, batch)?;
        checks::check_text_order(&chunk, groups)?;
        match self.plan.source {
            SourceKind::Events => {}
            SourceKind::Snapshot => snapshots::check_one_row_for_each_key(&chunk, groups)?,
            SourceKind::History => {
                let overlaps = adopt::overlaps(&chunk, groups);
                self.context.report(|outcome| outcome.totals.merged.overlaps += overlaps);
                return Ok(vec![batch.clone()]);
            }
        }
        if doubts::is_concerned(&chunk) {
            let Remaining { batch, groups } = doubts::apply(&chunk, groups)?;
            return self.apply(&batch, &groups);
        }
        if forget::is_concerned(&chunk) {
            let (erased, counts, Remaining { batch, groups }) = forget::apply(chunk, groups)?;
            self.context.report(|outcome| outcome.totals.merged.counts += counts);
            return Ok([erased, self.apply(&batch, &groups)?].concat());
        }
        if outside::is_concerned(&chunk) {
            let (Remaining { batch, groups }, stored_maps) = outside::apply(&chunk, groups)?;
            let mut chunk = KeyChunk::new(&self.plan, &batch)?;
            chunk.stored_maps = stored_maps;
            return self.apply_events(chunk, &groups);
        }
        self.apply_events(chunk, groups)
    }
}

impl EventMerge {
    fn apply_events(&self, chunk: KeyChunk<'_>, groups: &[Range<usize>]) -> Result<Vec<Batch>> {
        if self.plan.tracked.is_some() || !chunk.has_snapshots() {
            return self.decide(chunk, groups);
        }
        let (deleted, counts, Remaining { batch, groups }) = snapshots::apply_last(chunk, groups)?;
        self.context.report(|outcome| outcome.totals.merged.counts += counts);
        Ok([deleted, self.decide(KeyChunk::new(&self.plan, &batch)?, &groups)?].concat())
    }

    fn decide(&self, chunk: KeyChunk<'_>, groups: &[Range<usize>]) -> Result<Vec<Batch>> {
        let mut results = Results::default();
        let (events, visible_rows) = match self.plan.tracked {
            Some(_) => (history::events(&chunk, groups, &mut results)?, Vec::new()),
            None => latest::events(&chunk, groups, &mut results)?,
        };
        let filled = Filled::new(&chunk, &events)?;
        match &self.plan.tracked {
            Some(tracked) => history::decide(&chunk, tracked, &events, &filled, &mut results)?,
            None => latest::decide(&chunk, &events, &visible_rows, &filled, &mut results)?,
        }
        self.context.report(|outcome| outcome.totals.merged.counts += results.counts);
        chunk.into_batches(&results, &events, filled.values)
    }
}

/// The operator that counts the merge's output by role, and records the positions of the stored rows to remove. Both go
/// in the task's outcome, and it returns no rows.
pub struct Retire {
    pub plan: Arc<MergePlan>,
    pub context: Arc<Context>,
}

impl ByBatch for Retire {
    fn apply(&mut self, batch: Batch) -> Result<Option<Batch>> {
        let column = |slot| &batch.columns[self.plan.column(slot)];
        let roles = column(Slot::Role)
            .as_primitive::<Int8Type>()
            .values()
            .iter()
            .map(|&role| ROLES[role as usize]);
        let [files, positions] =
            [Slot::File, Slot::Position].map(|slot| column(slot).as_primitive::<Int64Type>());
        self.context.report(|outcome| {
            outcome.totals.merged.rows.resize(ROLES.len(), 0);
            for ((role, file), &position) in roles.zip(files).zip(positions.values()) {
                outcome.totals.merged.rows[role as usize] += 1;
                if let (Role::Replaced | Role::Deleted | Role::Dropped, Some(file)) = (role, file) {
                    outcome.add_position(file, false, position);
                }
            }
        });
        Ok(None)
    }
}
