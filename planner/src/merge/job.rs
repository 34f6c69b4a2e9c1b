//! The stages of a MERGE.
//!
//! ```text
//! source ── broadcast ──▶ edit ── the rows that it paired ──▶ insert
//!    │
//!    └ if that outgrows memory ──┬── by key ──▶ join, insert ── by file ──▶ edit
//!       the target's keys ───────┘
//! ```

use std::collections::BTreeSet;
use std::sync::Arc;

use weir_engine::edit::EditPlan;
use weir_engine::expr::{Expr, Op};
use weir_engine::keys::KeyFilter;
use weir_engine::merge::{
    InsertPlan, JoinPlan, Matching, MergeEdit, MergeSource, Packing, paired_rows,
};
use weir_engine::task::{BroadcastPlan, Feed, Input, OperatorPlan, Stage};
use weir_engine::types::DataType;
use weir_engine::write::{Clause, Route};

use super::on::target_conjuncts;
use super::{Merge, TargetScan};
use crate::edit::rewrite_plan;
use crate::scope::{Scope, all_of};
use crate::sql::{Then, When, literal};
use crate::{
    Command, DataFile, FileScan, JobPlan, JobStage, Plan, Received, Result, Slots, StageInput,
    StageOutput, numbered, row_tasks,
};

impl Merge {
    /// Returns the MERGE's stages and its commit. `files` are the table's live files, or at least those that the ON
    /// condition does not rule out.
    pub fn job(self, files: Vec<DataFile>) -> Result<JobPlan> {
        let (choosing, merge) = (self.choosing_plan()?, Arc::new(self));
        let candidates = choosing.select_files(numbered(files, 0))?;
        let source = JobStage {
            broadcast: Some(BroadcastPlan::Rows(merge.matching())),
            ..JobStage::of_source(merge.source_plan()?, StageOutput::Nothing)
        };
        let stages = [source].into_iter().chain(merge.probing_stages(&candidates.files)).collect();
        let reading = merge.clone();
        let job = JobPlan {
            stages,
            detour: merge.joining_stages(&candidates.files),
            notes: merge.target.new_definition(Some(&merge.old)).into_iter().collect(),
            targets: vec![merge.target.clone()],
            rows_read: Some(Box::new(move |keys| reading.reading_plan(keys))),
            ..JobPlan::default()
        };
        Ok(job.committing(move |reports, elapsed| {
            merge.finish(&choosing, &candidates, &reports.into_iter().sum(), elapsed)
        }))
    }

    fn matching(&self) -> Arc<Matching> {
        let mut matched = self.outlines.iter().filter(|clause| clause.when == When::Matched);
        let only_deletes = matched
            .next()
            .is_some_and(|first| matches!((&first.condition, &first.then), (None, Then::Delete)));
        Arc::new(Matching {
            target_width: self.target_width,
            width: self.width,
            target_condition: all_of(self.on.of_target.clone()),
            target_keys: self.on.target_keys.clone(),
            residual: self.on.residual.clone(),
            allows_duplicates: only_deletes || self.has_only(When::NotMatched),
        })
    }

    fn probing_stages(self: &Arc<Self>, files: &[DataFile]) -> Vec<JobStage> {
        let merge = self.clone();
        let edit = move |Received { broadcast, .. }: &Received| {
            let source = broadcast.rows.clone().map_or(MergeSource::Awaited, MergeSource::Indexed);
            // The editor looks up every row's key anyway, so a key test in the scan only saves decoding other columns.
            let tests_rows = broadcast.keys.as_ref().is_some_and(|keys| !keys.is_costly())
                || merge.reads_payload();
            merge.edit_plan(source, merge.met_rows(broadcast.keys.as_ref(), tests_rows)?)
        };
        let edit = vec![FileScan::awaiting(edit, files.into(), &self.target.data.root)];
        if !self.has(When::NotMatched) {
            return vec![JobStage::of_files("merge", edit, StageOutput::Nothing)];
        }
        let merge = self.clone();
        let insert = move |received: &Received, slots: Slots| {
            let paired = paired_rows(&received.positions);
            let sources = received.broadcast.rows.iter();
            let sources =
                sources.flat_map(|rows| rows.unpaired(paired, |rows| row_tasks(rows, slots)));
            let operators = vec![OperatorPlan::Insert(merge.insert_plan(paired.is_some()))];
            let stage = Stage { name: "insert", input: Input::Rows, operators, output: [].into() };
            (stage, sources.map(Feed::Rows).collect())
        };
        let insert = JobStage {
            name: "insert",
            input: StageInput::Received(Box::new(insert)),
            output: StageOutput::Nothing,
            broadcast: None,
        };
        vec![JobStage::of_files("merge", edit, StageOutput::ByFile), insert]
    }

    /// Returns the detour: a shuffle join for a source that is too large to broadcast. It is empty if ON has no keys,
    /// since all rows would then go to one task.
    fn joining_stages(self: &Arc<Self>, files: &[DataFile]) -> Vec<JobStage> {
        let (matching, root) = (self.matching(), &self.target.data.root);
        let keys = matching.target_keys.len();
        if keys == 0 {
            return Vec::new();
        }
        let by_key = StageOutput::ByKey { keys: (0..=keys).collect(), then: Some(keys + 1) };
        let packed = self.source_columns(self.clause_expressions().chain(&self.on.residual));
        let (long, first_key) = (DataType::Long, matching.source_keys().start);
        let types = self.on.source_keys.iter().map(|key| &key.data_type).chain([&long]);
        let row =
            types.zip(first_key..).map(|(own, number)| Expr::column(number, "key", own.clone()));
        let row =
            row.chain([literal::null_of(&long), literal::null_of(&long)]).chain(packed.clone());
        let operators = vec![OperatorPlan::Project(row.collect()), OperatorPlan::Pack(keys + 3)];
        let source = JobStage {
            broadcast: Some(BroadcastPlan::JoinKeys((0..keys).collect())),
            ..JobStage::of_rows("source", operators, [].into(), by_key.clone())
        };

        let merge = self.clone();
        let candidates =
            move |received: &Received| merge.candidates_plan(received.broadcast.keys.as_ref());
        let candidates = vec![FileScan::awaiting(candidates, files.into(), root)];
        let candidates = JobStage::of_files("candidates", candidates, by_key);
        let packed = packing(&packed);
        let join = JoinPlan {
            matching,
            source: packed.clone(),
            target: packing(&self.residual_target_columns()),
            inserts: self.has(When::NotMatched).then(|| self.insert_plan(true)),
        };
        let join = |output| {
            JobStage::of_rows("join", vec![OperatorPlan::JoinRows(join.into())], [].into(), output)
        };
        if self.changes.is_empty() {
            return vec![source, candidates, join(StageOutput::Nothing)];
        }

        let (merge, reads_unmatched) = (self.clone(), self.has(When::NotMatchedBySource));
        let edit = move |received: &Received| {
            let joined = |rows| MergeSource::Joined(rows, packed.clone());
            let source = received.rows_by_file.clone().map_or(MergeSource::Awaited, joined);
            merge.edit_plan(source, merge.met_rows(None, true)?.filter(|_| reads_unmatched))
        };
        let file =
            |file: &DataFile| DataFile { awaits_positions: !reads_unmatched, ..file.clone() };
        let edit = vec![FileScan::awaiting(edit, files.iter().map(file).collect(), root)];
        let edit = JobStage::of_files("merge", edit, StageOutput::Nothing);
        vec![source, candidates, join(StageOutput::RowsByFile), edit]
    }

    /// Plans the scan that produces the source's rows in the layout that [`Matching`] describes.
    fn source_plan(&self) -> Result<Plan> {
        let (mut scope, long) = (Scope::new(&self.source), DataType::Long);
        let read = self.source_columns(self.clause_expressions().chain(self.on.expressions()));
        let (mut row, mut kept) =
            (vec![literal::null(); self.width], vec![literal::null(); self.width]);
        for column in read {
            let number = column.columns().pop_first().unwrap_or_default();
            (row[number], kept[number]) = (scope.table_column(number - self.target_width), column);
        }
        row.extend([scope.file_number(), scope.metadata("row_index")?]);
        let mut plan = Plan::projecting("source", scope, row, None, None, &self.clock)?;

        let partition = Expr::column(self.width, "partition", long.clone());
        let position = Expr::column(self.width + 1, "position", long.clone());
        // Rows that cannot match get their position as an extra key, so that they do not pile up under one join key.
        let may_match = all_of(self.on.of_source.clone()).unwrap_or(literal::boolean(true));
        let apart =
            Expr::new(Op::Case, vec![may_match, literal::null_of(&long), position.clone()], long);
        let row =
            kept.into_iter().chain(self.on.source_keys.clone()).chain([apart, partition, position]);
        plan.stage
            .operators
            .extend([OperatorPlan::Project(row.collect()), OperatorPlan::CountSource]);
        Ok(plan)
    }

    /// Plans the scan of the keys and positions of the target rows that may match, in the join's layout.
    fn candidates_plan(&self, keys: Option<&Arc<KeyFilter>>) -> Result<Plan> {
        let scan = TargetScan::new(&self.target)?;
        let condition = all_of(self.may_match(&scan, keys));
        let position_columns =
            [literal::null_of(&DataType::Long), scan.file.clone(), scan.position.clone()];
        let row =
            [&self.on.target_keys[..], &position_columns, &self.residual_target_columns()].concat();
        let mut plan = self.scan_plan("candidates", scan, condition, row.iter());
        let pack = OperatorPlan::Pack(self.on.target_keys.len() + position_columns.len());
        plan.stage.operators = vec![OperatorPlan::Project(row.into()), pack];
        Ok(plan)
    }

    fn edit_plan(&self, source: MergeSource, condition: Option<Expr>) -> Result<Plan> {
        let (scan, matching) = (TargetScan::new(&self.target)?, self.matching());
        let (clauses, unmatched) =
            (self.clauses_for(When::Matched), self.clauses_for(When::NotMatchedBySource));
        let position_columns = [scan.file.clone(), scan.position.clone()];
        let of_on = self.on.expressions().filter(|_| !matches!(source, MergeSource::Joined(..)));
        let read = clauses.iter().chain(&unmatched).flat_map(Clause::expressions);
        let mut plan =
            self.scan_plan("merge", scan, condition, read.chain(of_on).chain(&position_columns));

        let [file, position] =
            position_columns.map(|own| own.columns().pop_first().unwrap_or_default());
        let rewrites_unchanged = !self.has_only(When::Matched);
        let rewrite =
            |route: &Route| rewrite_plan(&plan.scan, route.clone(), &self.changes, self.width);
        plan.stage.input = Input::Files(Arc::new(EditPlan {
            scan: plan.scan.clone(),
            position,
            data: self.target.data.clone(),
            changes: self.target.changes.clone(),
            clauses,
            merge: Some(MergeEdit { matching, source, file, unmatched, rewrites_unchanged }),
            rewrite: self.rewrite.as_ref().map(rewrite),
        }));
        Ok(plan)
    }

    /// Plans the NOT MATCHED clauses. `met_rows` says whether the command may have changed existing rows. If it has
    /// not, then as in Delta the commit only adds rows, and needs no change files.
    fn insert_plan(&self, met_rows: bool) -> Arc<InsertPlan> {
        let mut clauses = self.clauses_for(When::NotMatched);
        if !met_rows || self.changes.is_empty() {
            clauses.iter_mut().for_each(|clause| clause.change_rows.clear());
        }
        let (data, changes) = (self.target.data.clone(), self.target.changes.clone());
        Arc::new(InsertPlan { clauses, width: self.width, data, changes })
    }

    /// Plans the choice of the files that Delta would read, including those that the source's keys later rule out.
    fn choosing_plan(&self) -> Result<Plan> {
        let mut tests = self.on.of_target.clone();
        if self.has_only(When::Matched) {
            let may_act = self.changes.iter().map(|change| {
                let own = target_conjuncts(change.condition.clone(), self.target_width);
                all_of(own).unwrap_or(literal::boolean(true))
            });
            tests.push(Expr::new(Op::Or, may_act.collect(), DataType::Boolean));
        }
        let condition = all_of(tests).filter(|_| !self.has(When::NotMatchedBySource));
        Ok(self.scan_plan("files", TargetScan::new(&self.target)?, condition, [].into_iter()))
    }

    /// Plans a scan of the target rows that can affect the command's result, for resolving conflicts row by row.
    fn reading_plan(&self, keys: Option<&Arc<KeyFilter>>) -> Result<Plan> {
        let scan = TargetScan::new(&self.target)?;
        Ok(self.scan_plan("check", scan, self.met_rows(keys, true)?, [].into_iter()))
    }

    /// Returns the condition for target rows that may match, or that a NOT MATCHED BY SOURCE clause may change. If
    /// `tests_rows` is false, the keys only skip files and pages, and are not tested row by row.
    fn met_rows(&self, keys: Option<&Arc<KeyFilter>>, tests_rows: bool) -> Result<Option<Expr>> {
        let mut may_match = self.may_match(&TargetScan::new(&self.target)?, keys);
        may_match.retain(|test| tests_rows || !matches!(test.op, Op::HasKey(_)));
        let may_match = all_of(may_match);
        let unmatched = self.clauses_for(When::NotMatchedBySource);
        if unmatched.is_empty() {
            return Ok(may_match);
        }
        // Without deletion vectors, Delta rewrites every file for such a clause.
        let tests = [may_match].into_iter().chain(unmatched.into_iter().map(|own| own.condition));
        let tests = tests.collect::<Option<Vec<_>>>().filter(|_| self.rewrite.is_none());
        Ok(tests.map(|tests| Expr::new(Op::Or, tests, DataType::Boolean)))
    }

    /// Returns the conditions that a target row must meet to match a source row, given the source's `keys`.
    fn may_match(&self, scan: &TargetScan<'_>, keys: Option<&Arc<KeyFilter>>) -> Vec<Expr> {
        let of_keys = match keys {
            None => Vec::new(),
            Some(keys) if keys.is_empty() => return vec![literal::boolean(false)],
            Some(keys) => scan.scope.key_tests(keys, &self.on.target_keys, scan.position.clone()),
        };
        [self.on.of_target.clone(), of_keys].concat()
    }

    /// Plans a scan of the target rows that meet `condition`, with the columns that the expressions in `read` use.
    fn scan_plan<'e>(
        &self,
        name: &'static str,
        scan: TargetScan<'_>,
        condition: Option<Expr>,
        read: impl Iterator<Item = &'e Expr>,
    ) -> Plan {
        let mut outputs: BTreeSet<_> = read.flat_map(Expr::columns).collect();
        outputs.retain(|&column| column < self.target_width);
        let (scan, constants) = scan.scope.into_scan(condition, outputs, self.clock.zone.clone());
        let scan = self.clock.calendars.reading(scan);
        let input = Input::Splits(scan.clone());
        let stage = Stage { name, input, operators: Vec::new(), output: [].into() };
        Plan { stage, scan, constants, command: Command::Merge(Box::default()) }
    }

    /// Whether the editor reads any column of the target that ON does not.
    fn reads_payload(&self) -> bool {
        let columns = |read: &mut dyn Iterator<Item = &Expr>| {
            Expr::columns_in(read, 0..self.target_width).len()
        };
        let of_clauses = self.clauses.iter().flat_map(Clause::expressions);
        columns(&mut self.on.expressions().chain(of_clauses)) > columns(&mut self.on.expressions())
    }

    fn clause_expressions(&self) -> impl Iterator<Item = &Expr> {
        let rewritten = self.rewrite.iter().flat_map(Route::expressions);
        self.clauses.iter().flat_map(Clause::expressions).chain(rewritten)
    }

    fn source_columns<'e>(&self, read: impl Iterator<Item = &'e Expr>) -> Vec<Expr> {
        Expr::columns_in(read, self.target_width..self.width)
    }

    fn residual_target_columns(&self) -> Vec<Expr> {
        Expr::columns_in(self.on.residual.iter(), 0..self.target_width)
    }
}

fn packing(columns: &[Expr]) -> Packing {
    let numbered = |column: &Expr| Some((column.as_path()?.0, column.data_type.clone()));
    Packing(columns.iter().filter_map(numbered).collect())
}
