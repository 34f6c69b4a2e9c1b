//! Runs UPDATE, DELETE and MERGE. A task reads whole files, writes new files, and reports which old ones it touched.
//!
//! One read of a file finds its matching rows, passes them to the plan's clauses, and records the positions of the rows
//! that each clause takes. Those rows are then retired in one of two ways: their positions are added to the file's
//! deletion vector, or a second read uses the positions to write a replacement file.

mod rewrite;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::AsArray;
use arrow::compute::not;
use arrow::datatypes::Int64Type;
use roaring::{MultiOps, RoaringTreemap};

pub use rewrite::RewritePlan;

use crate::Result;
use crate::batch::Batch;
use crate::dv::FilterType;
use crate::exec::{Context, Source, Step, TouchedFile};
use crate::expr::Expr;
use crate::merge::{MergeEdit, Partners};
use crate::scan::{ScanPlan, SplitReader, Splits};
use crate::write::{Clause, ClauseWriter, Layout, VectorWriter};
use rewrite::Rewrite;

/// How to edit each file: the scan that finds its rows, the clauses that take them, and where new rows are written.
#[derive(Debug, Clone)]
pub struct EditPlan {
    /// The scan that finds the rows. Each split is a whole file, with at most one filter for its deleted rows. The scan
    /// outputs the columns that the clauses read, and `position`.
    pub scan: Arc<ScanPlan>,
    /// The index of the scan's column that holds each row's position in its file.
    pub position: usize,
    pub data: Arc<Layout>,
    pub changes: Arc<Layout>,
    pub clauses: Vec<Clause>,
    pub merge: Option<MergeEdit>,
    /// `None` when deletion vectors retire the rows that the clauses take.
    pub rewrite: Option<RewritePlan>,
}

/// Edits the files of one task. It returns no batches, and reports the new and touched files in the task's outcome.
pub(crate) struct Editor {
    plan: Arc<EditPlan>,
    splits: Splits,
    context: Arc<Context>,
    writer: ClauseWriter,
    vectors: VectorWriter,
    /// In a MERGE, the lookups of source rows: this one for the first read of each file, and the next for the rewrite.
    partners: Option<Partners>,
    rewrite_partners: Option<Partners>,
    has_met_rows: bool,
    state: EditorState,
}

enum EditorState {
    BetweenFiles,
    Finding(Box<SplitReader>, Found),
    Rewriting(Box<Rewrite>),
}

/// What the first read of a file has found.
#[derive(Default)]
struct Found {
    /// The positions of the rows that each clause took, by clause number.
    taken: BTreeMap<usize, RoaringTreemap>,
    /// Whether a MERGE offered any row to a clause, or paired one.
    has_met_rows: bool,
}

impl Found {
    fn add(&mut self, clause: &Clause, positions: &[i64]) {
        let taken = self.taken.entry(clause.number).or_default();
        match *positions {
            [first, .., last] if last - first + 1 == positions.len() as i64 => {
                taken.insert_range(first as u64..=last as u64);
            }
            _ => taken.extend(positions.iter().map(|&position| position as u64)),
        }
    }
}

impl Editor {
    pub fn new(plan: Arc<EditPlan>, splits: Splits, context: Arc<Context>) -> Self {
        Self {
            writer: ClauseWriter::new(&plan.data, &plan.changes, &context),
            vectors: VectorWriter::new(&plan.data.root, &context),
            partners: None,
            rewrite_partners: None,
            has_met_rows: false,
            state: EditorState::BetweenFiles,
            plan,
            splits,
            context,
        }
    }

    fn find(&mut self, mut reader: Box<SplitReader>, mut found: Found) -> Result<EditorState> {
        let started = Instant::now();
        let step = reader.next()?;
        self.context.report(|outcome| outcome.totals.finding += started.elapsed());
        let rewrites_unchanged = self.plan.rewrite.is_some()
            && self.plan.merge.as_ref().is_some_and(|merge| merge.rewrites_unchanged);
        match step {
            Step::Batch(batch) => self.apply_clauses(batch, &mut found)?,
            Step::Busy => {}
            Step::Done if !found.taken.is_empty() || (rewrites_unchanged && found.has_met_rows) => {
                return self.retire(*reader, &found.taken);
            }
            Step::Done => return Ok(EditorState::BetweenFiles),
        }
        Ok(EditorState::Finding(reader, found))
    }

    fn apply_clauses(&mut self, batch: Batch, found: &mut Found) -> Result<()> {
        let plan = &self.plan;
        let (mut matched, mut unmatched) = (batch, None);
        if let Some((merge, partners)) = plan.merge.as_ref().zip(self.partners.as_mut()) {
            let (pairs, is_paired) = partners.pair(&matched)?;
            if !merge.unmatched.is_empty() {
                unmatched = Some((&merge.unmatched, matched.filter(&not(&is_paired)?)?));
            }
            matched = pairs;
            found.has_met_rows |= matched.rows > 0 || unmatched.is_some();
            self.has_met_rows |= found.has_met_rows;
        }
        for (clauses, rows) in [(&plan.clauses, matched)].into_iter().chain(unmatched) {
            self.writer.apply(clauses, rows, |clause, taken| {
                found
                    .add(clause, taken.columns[plan.position].as_primitive::<Int64Type>().values());
            })?;
        }
        Ok(())
    }

    fn retire(
        &mut self,
        reader: SplitReader,
        taken: &BTreeMap<usize, RoaringTreemap>,
    ) -> Result<EditorState> {
        let ((mut split, file), matched) = (reader.into_parts(), taken.values().union());
        // A filter of positions from an earlier stage only narrows the search. The rows outside it must still be kept.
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
            Some(plan)
                if has_others || !taken.keys().all(|clause| plan.deleting.contains(clause)) =>
            {
                let file = (split, file);
                EditorState::Rewriting(
                    Rewrite::start(&self.plan, plan, file, taken, &self.context)?.into(),
                )
            }
            None if has_others => {
                let rows = matched | old.map(|old| old.to_set()).unwrap_or_default();
                touched.deletion_vector = Some(self.vectors.add(rows)?);
                EditorState::BetweenFiles
            }
            _ => EditorState::BetweenFiles,
        };
        self.context.report(|outcome| outcome.totals.touched.push(touched));
        Ok(state)
    }

    fn next_file(&mut self) -> Result<Option<EditorState>> {
        let Some(split) = self.splits.next().transpose()? else {
            return self.finish().map(|()| None);
        };
        if let Some(merge) = self.plan.merge.as_ref().filter(|_| self.partners.is_none()) {
            let partners = |read| Partners::new(merge, self.plan.position, read, &self.context);
            let of_clauses = self.plan.clauses.iter().flat_map(Clause::expressions);
            self.partners = Some(partners(of_clauses.flat_map(Expr::columns).collect())?);
            self.rewrite_partners =
                self.plan.rewrite.as_ref().map(|own| partners(own.route.reads())).transpose()?;
            // With NOT MATCHED BY SOURCE clauses, Delta counts every file as met, even if statistics let
            // Weir skip its rows.
            self.has_met_rows = !merge.unmatched.is_empty();
        }
        let reader = SplitReader::open(&self.plan.scan, split, &self.context)?;
        Ok(Some(EditorState::Finding(Box::new(reader), Found::default())))
    }

    fn finish(&mut self) -> Result<()> {
        if let Some(partners) = self.partners.take().filter(|_| self.has_met_rows) {
            partners.report(&self.context);
        }
        self.writer.finish()?;
        self.vectors.finish()
    }
}

impl Source for Editor {
    fn next(&mut self) -> Result<Step> {
        let started = Instant::now();
        let state = match std::mem::replace(&mut self.state, EditorState::BetweenFiles) {
            EditorState::BetweenFiles => self.next_file()?,
            EditorState::Finding(reader, found) => Some(self.find(reader, found)?),
            EditorState::Rewriting(rewrite) => {
                let rest =
                    rewrite.advance(&mut self.writer.data, self.rewrite_partners.as_mut())?;
                Some(rest.map_or(EditorState::BetweenFiles, EditorState::Rewriting))
            }
        };
        self.context.report(|outcome| outcome.totals.working += started.elapsed());
        Ok(state.map_or(Step::Done, |state| {
            self.state = state;
            Step::Busy
        }))
    }
}
