//! Plans UPDATE and DELETE, and turns what their tasks did into a transaction.

mod assign;
mod result;

use std::sync::Arc;

use weir_engine::edit::{EditPlan, RewritePlan};
use weir_engine::exec::{Input, Stage};
use weir_engine::expr::{Expr, Op};
use weir_engine::scan::ScanPlan;
use weir_engine::types::DataType;
use weir_engine::write::Route;

use crate::keys::choosing_stages;
use crate::scope::Scope;
use crate::sql::{Binder, Builder, literal, not};
use crate::write::{Target, spelled};
use crate::{
    Command, CommitOptions, DataFile, Error, JobPlan, Keys, Plan, Request, Result, Selection,
    TableState,
};

#[derive(Debug, Clone)]
pub struct Edit {
    pub plan: Plan,
    /// If not, the log alone says which rows go, and the plan only chooses files.
    pub reads_rows: bool,
    target: Target,
    method: Method,
    condition: Option<String>,
    updates: bool,
    commit: CommitOptions,
}

/// How matched rows leave their files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Method {
    /// The condition names no data column, so every row of a chosen file matches.
    WholeFiles,
    DeletionVectors,
    Rewrite,
}

/// The values that the command's routes are made of.
struct Rows {
    old: Vec<Expr>,
    /// Present for an UPDATE. `None` for a column that keeps its value.
    new: Option<Vec<Option<Expr>>>,
    /// The row id and the commit version, when rows are tracked.
    identity: Vec<Expr>,
    /// The log's text for each partition column of the old row.
    spellings: Vec<Expr>,
}

impl Edit {
    /// `root` is the location of the table's folder.
    pub fn new(request: &Request, state: TableState, root: &str) -> Result<Self> {
        Self::with_keys(request, state, root, None)
    }

    /// `keys` are those of the request's list, if it has one.
    pub fn with_keys(
        request: &Request,
        state: TableState,
        root: &str,
        keys: Option<&Keys>,
    ) -> Result<Self> {
        let (assignments, text) = match &request.command {
            Command::Update(update) => (Some(&update.set), &update.condition),
            Command::Delete(delete) => (None, delete.condition(request.keys.is_some())?),
            _ => return Err(Error::Request("it is neither an update nor a delete".into())),
        };
        let (target, clock) = (Target::new(request, state, root)?, request.clock()?);
        target.state.check_removable()?;
        let (mut scope, build) = (Scope::new(&target.schema), Builder::new(&clock));
        let condition = text
            .as_deref()
            .map(|text| Binder::new(&mut scope, build).strict_condition(text))
            .transpose()?;
        let condition = scope.with_keys(condition, request, keys)?;
        let method = match condition.as_ref().is_some_and(|condition| !scope.is_constant(condition))
        {
            false => Method::WholeFiles,
            true if target.settings.deletion_vectors => Method::DeletionVectors,
            true => Method::Rewrite,
        };
        let position = scope.row_index();
        let writes_rows = assignments.is_some() || method == Method::Rewrite;
        let rows =
            writes_rows.then(|| Rows::read(assignments, &target, &mut scope, build)).transpose()?;
        let (new_rows, change_rows, rewrite) = match &rows {
            None => (None, Vec::new(), None),
            Some(rows) => {
                let matched = Expr::column(scope.columns.len(), "matched", DataType::Boolean);
                let vectors = method == Method::DeletionVectors;
                (
                    vectors.then(|| rows.data_route(None, &target, build)).transpose()?,
                    rows.change_routes(&target, build)?,
                    (!vectors)
                        .then(|| rows.data_route(Some(&matched), &target, build))
                        .transpose()?,
                )
            }
        };
        let read = rows.iter().flat_map(|rows| rows.old.iter().chain(&rows.identity));
        scope.prune_fields(read.chain(&condition))?;

        let outputs =
            new_rows.iter().chain(&change_rows).flat_map(Route::reads).chain([position]).collect();
        let (scan, constants) = scope.into_scan(condition, outputs, clock.zone.clone());
        let scan = clock.calendars.reading(scan);
        let every_row = ScanPlan { row_filter: None, ..ScanPlan::clone(&scan) };
        let files = EditPlan {
            scan: scan.clone(),
            position,
            data: target.data.clone(),
            changes: target.changes.clone(),
            new_rows,
            change_rows,
            rewrite: rewrite.map(|route| RewritePlan { scan: every_row, position, route }),
        };
        let stage = Stage {
            name: "edit",
            input: Input::Files(Arc::new(files)),
            operators: Vec::new(),
            output: [].into(),
        };
        Ok(Self {
            plan: Plan { stage, scan, constants, command: request.command.clone() },
            reads_rows: writes_rows || method != Method::WholeFiles,
            target,
            method,
            condition: text.clone(),
            updates: assignments.is_some(),
            commit: request.commit.clone(),
        })
    }

    /// The job that changes the table, whose live files are `files`. `keys` are those that it was planned with.
    pub fn job(self, files: Vec<DataFile>, keys: Option<Keys>) -> Result<JobPlan> {
        let (job, selection) = self.stages(files, keys)?;
        Ok(job.committing(move |reports, elapsed| {
            let mut transaction = self.finish(&selection, &reports.into_iter().sum(), elapsed)?;
            transaction.record_batch(&self.commit)?;
            Ok(transaction)
        }))
    }

    /// The job without its commit, and the files that it may change.
    pub(crate) fn stages(
        &self,
        files: Vec<DataFile>,
        keys: Option<Keys>,
    ) -> Result<(JobPlan, Arc<Selection>)> {
        let (mut stages, selection) =
            choosing_stages(self.plan.clone(), files, &self.target.data.root, keys.as_ref())?;
        let mut notes = Vec::new();
        if !self.reads_rows {
            stages.clear();
            notes = self.plan.explain_files(&selection);
            notes.push("remove these files, and read no rows".into());
        }
        Ok((
            JobPlan {
                stages,
                notes,
                keys,
                targets: vec![self.target.clone()],
                ..JobPlan::default()
            },
            selection,
        ))
    }

    /// Whether the rows that it deletes go to change files.
    pub(crate) fn writes_changes(&self) -> bool {
        self.reads_rows
            && matches!(&self.plan.stage.input, Input::Files(edit) if !edit.change_rows.is_empty())
    }
}

impl Rows {
    fn read(
        assignments: Option<&Vec<String>>,
        target: &Target,
        scope: &mut Scope<'_>,
        build: Builder<'_>,
    ) -> Result<Self> {
        let old: Vec<_> =
            (0..target.schema.fields.len()).map(|place| scope.table_column(place)).collect();
        let identity = scope.identity()?;
        let new = assignments
            .map(|texts| assign::new_values(texts, &old, target, scope, build))
            .transpose()?;
        Ok(Self { old, new, identity, spellings: target.logged_spellings(scope) })
    }

    /// With `matched`, the route is for all of a file's rows. Without, it is for the matched ones.
    fn data_route(
        &self,
        matched: Option<&Expr>,
        target: &Target,
        build: Builder<'_>,
    ) -> Result<Route> {
        let Some(new) = &self.new else {
            let checks = target.checks_after(Some(&self.old), &self.old, build)?;
            let route =
                spelled(target.data_route(&self.old, &self.identity, checks), &self.spellings);
            return Ok(Route { filter: matched.cloned().map(not), ..route });
        };
        let choose = |old: &Expr, new: Option<&Expr>| match (new, matched) {
            (Some(new), Some(matched)) => Expr::new(
                Op::Case,
                vec![matched.clone(), new.clone(), old.clone()],
                old.data_type.clone(),
            ),
            _ => new.unwrap_or(old).clone(),
        };
        let row: Vec<_> =
            self.old.iter().zip(new).map(|(old, new)| choose(old, new.as_ref())).collect();
        let mut identity = self.identity.clone();
        // An updated row takes the version of its new file.
        if let Some(version) = identity.last_mut() {
            *version = choose(version, Some(&literal::null_of(&DataType::Long)));
        }
        let spellings = target.kept_spellings(&self.spellings, &row, &self.old, build)?;
        let stored = target.as_spelled(&row, &self.old, &spellings);
        let checks = target.checks_after(Some(&self.old), &stored, build)?;
        Ok(spelled(target.data_route(&row, &identity, checks), &spellings))
    }

    fn change_routes(&self, target: &Target, build: Builder<'_>) -> Result<Vec<Route>> {
        let route = |row: &[Expr], change_type| {
            let spellings = target.kept_spellings(&self.spellings, row, &self.old, build)?;
            Ok(spelled(target.change_route(row, change_type), &spellings))
        };
        match &self.new {
            _ if !target.state.has_change_feed() => Ok(Vec::new()),
            None => Ok(vec![route(&self.old, "delete")?]),
            Some(new) => {
                let postimage = route(&assign::merged(&self.old, new), "update_postimage");
                [route(&self.old, "update_preimage"), postimage].into_iter().collect()
            }
        }
    }
}
