//! UPDATE and DELETE: whole files in, new files and a report on the old ones out.
//!
//! One read of a file finds its matching rows, notes their positions, and sends them down the
//! plan's routes. The file is then retired in one of two ways. Either its deletion vector grows by
//! those positions, or a second read, which knows them, writes its replacement.

mod rewrite;

use std::sync::Arc;
use std::time::Instant;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::batch::Batch;
use crate::dv::{Descriptor, FilterType};
use crate::exec::{Context, Source, Step};
use crate::scan::{ScanPlan, SplitReader, Splits};
use crate::write::{Layout, Route, TableWriter, VectorWriter};
use rewrite::Rewrite;

pub use rewrite::RewritePlan;

#[derive(Debug, Clone)]
pub struct EditPlan {
    /// Finds the rows. A split is a whole file, and drops its deleted rows with one filter.
    /// Its outputs are those that the matched rows' routes read, and `position`.
    pub scan: Arc<ScanPlan>,
    pub position: usize,
    pub data: Arc<Layout>,
    pub changes: Arc<Layout>,
    /// The matched rows' way into data files, when the rest of their files stays where it is.
    pub new_rows: Option<Route>,
    pub change_rows: Vec<Route>,
    /// `None` when deletion vectors retire the matched rows.
    pub rewrite: Option<RewritePlan>,
}

/// A file in which rows matched.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TouchedFile {
    pub location: String,
    pub physical_rows: u64,
    /// Before the command.
    pub live_rows: u64,
    pub matched_rows: u64,
    /// The old vector with the matched rows added. `None` when the file leaves the table.
    pub deletion_vector: Option<Descriptor>,
}

/// It gives no batches: what it did is in the task's outcome.
pub(crate) struct Editor {
    plan: Arc<EditPlan>,
    splits: Splits,
    context: Arc<Context>,
    data: TableWriter,
    changes: TableWriter,
    vectors: VectorWriter,
    state: State,
}

enum State {
    BetweenFiles,
    Finding(Box<SplitReader>, RoaringTreemap),
    Rewriting(Box<Rewrite>),
}

impl Editor {
    pub fn new(plan: Arc<EditPlan>, splits: Splits, context: Arc<Context>) -> Self {
        Self {
            data: TableWriter::new(&plan.data, &context),
            changes: TableWriter::new(&plan.changes, &context),
            vectors: VectorWriter::new(&plan.data.root, &context),
            state: State::BetweenFiles,
            plan,
            splits,
            context,
        }
    }

    fn find(&mut self, mut reader: Box<SplitReader>, mut matched: RoaringTreemap) -> Result<State> {
        let started = Instant::now();
        let step = reader.next()?;
        self.context.report(|outcome| outcome.totals.finding += started.elapsed());
        match step {
            Step::Batch(batch) => self.add_matches(&batch, &mut matched)?,
            Step::Busy => {}
            Step::Done if matched.is_empty() => return Ok(State::BetweenFiles),
            Step::Done => return self.retire(*reader, matched),
        }
        Ok(State::Finding(reader, matched))
    }

    fn add_matches(&mut self, batch: &Batch, matched: &mut RoaringTreemap) -> Result<()> {
        let positions = batch.columns[self.plan.position].as_primitive::<Int64Type>().values();
        match **positions {
            [first, .., last] if last - first + 1 == positions.len() as i64 => {
                matched.insert_range(first as u64..=last as u64);
            }
            _ => matched.extend(positions.iter().map(|&position| position as u64)),
        }
        if let Some(route) = &self.plan.new_rows {
            self.data.write(route.apply(batch)?)?;
        }
        self.plan.change_rows.iter().try_for_each(|route| self.changes.write(route.apply(batch)?))
    }

    fn retire(&mut self, reader: SplitReader, matched: RoaringTreemap) -> Result<State> {
        let (mut split, file) = reader.into_parts();
        // Positions that an earlier stage chose limit the search, and not the rows that stay.
        split.row_filters.retain(|filter| filter.drop == FilterType::IfContained);
        let old = split.row_filters.first().map(|filter| &filter.rows);
        let mut touched = TouchedFile {
            location: split.location.clone(),
            physical_rows: file.rows(),
            live_rows: file.rows() - old.map_or(0, |old| old.cardinality()),
            matched_rows: matched.len(),
            deletion_vector: None,
        };
        let has_others = touched.matched_rows < touched.live_rows;
        let state = match &self.plan.rewrite {
            Some(plan) if has_others || plan.route.filter.is_none() => {
                let rewrite =
                    Rewrite::start(plan, &self.plan.data, (split, file), &matched, &self.context)?;
                State::Rewriting(Box::new(rewrite))
            }
            None if has_others => {
                let rows = matched | old.map(|old| old.to_set()).unwrap_or_default();
                touched.deletion_vector = Some(self.vectors.add(rows)?);
                State::BetweenFiles
            }
            _ => State::BetweenFiles,
        };
        self.context.report(|outcome| outcome.totals.touched.push(touched));
        Ok(state)
    }

    fn next_file(&mut self) -> Result<Option<State>> {
        let Some(split) = self.splits.next().transpose()? else {
            self.data.finish()?;
            self.changes.finish()?;
            return self.vectors.finish().map(|()| None);
        };
        let reader = SplitReader::open(&self.plan.scan, split, &self.context)?;
        Ok(Some(State::Finding(Box::new(reader), RoaringTreemap::new())))
    }
}

impl Source for Editor {
    fn next(&mut self) -> Result<Step> {
        let started = Instant::now();
        let state = match std::mem::replace(&mut self.state, State::BetweenFiles) {
            State::BetweenFiles => self.next_file()?,
            State::Finding(reader, matched) => Some(self.find(reader, matched)?),
            State::Rewriting(rewrite) => {
                Some(rewrite.advance(&mut self.data)?.map_or(State::BetweenFiles, State::Rewriting))
            }
        };
        self.context.report(|outcome| outcome.totals.working += started.elapsed());
        Ok(state.map_or(Step::Done, |state| {
            self.state = state;
            Step::Busy
        }))
    }
}
