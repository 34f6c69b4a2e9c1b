//! Plans UPDATE and DELETE, and turns what their tasks did into a transaction.

mod assign;
mod result;
mod retired;
mod routes;

use std::sync::Arc;

use weir_engine::edit::EditPlan;
use weir_engine::expr::Expr;
use weir_engine::task::{Input, Stage};
use weir_engine::write::Clause;

pub(crate) use assign::{Assigned, Store, new_values};
pub(crate) use retired::Retired;
pub(crate) use routes::{OldRow, RowChange, rewrite_plan};

use crate::keys::choosing_stages;
use crate::scope::Scope;
use crate::sql::{Binder, Builder};
use crate::write::{Target, store};
use crate::{
    Command, CommitOptions, DataFile, Error, JobPlan, KeyListFilter, Plan, Request, Result,
    Selection, TableState,
};

/// A planned UPDATE or DELETE.
#[derive(Debug, Clone)]
pub struct Edit {
    pub plan: Plan,
    /// If false, whole files are removed without being read, and the plan only selects them.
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

impl Edit {
    /// Plans an UPDATE or a DELETE of the table at `root`. Fails if the table is append-only or has an unsupported
    /// writer feature, or if an expression is invalid.
    pub fn new(request: &Request, state: TableState, root: &str) -> Result<Self> {
        Self::with_keys(request, state, root, None)
    }

    /// Like [`Self::new`], for a request that may have a list of keys (`--keys-from`). `keys` is that list's filter.
    pub fn with_keys(
        request: &Request,
        state: TableState,
        root: &str,
        keys: Option<&KeyListFilter>,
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
        let row = writes_rows.then(|| OldRow::read(&target, &mut scope)).transpose()?;
        let new = assignments.zip(row.as_ref()).map(|(texts, row)| {
            let mut values = Vec::new();
            for text in texts {
                values.extend(Binder::new(&mut scope, build).assignments(text)?);
            }
            new_values(values, &row.values, store, &target, build)
        });
        let change = [RowChange { number: 0, condition: None, new: new.transpose()? }];
        let (rewrites, width) = (method != Method::DeletionVectors, scope.columns.len());
        let clause = row.as_ref().map(|row| row.clause(&change[0], rewrites, &target, build));
        let clause: Clause = clause.transpose()?.unwrap_or_default();
        let rewrite = row.as_ref().filter(|_| rewrites);
        let rewrite = rewrite.map(|row| row.rewrite_route(&change, width, &target, build));
        let rewrite = rewrite.transpose()?;
        let read = row.iter().flat_map(|row| row.values.iter().chain(&row.identity));
        scope.prune_fields(read.chain(&condition))?;

        let outputs = clause.expressions().flat_map(Expr::columns).chain([position]).collect();
        let (scan, constants) = scope.into_scan(condition, outputs, clock.zone.clone());
        let scan = clock.calendars.reading(scan);
        let files = EditPlan {
            scan: scan.clone(),
            position,
            data: target.data.clone(),
            changes: target.changes.clone(),
            clauses: vec![clause],
            merge: None,
            rewrite: rewrite.map(|route| rewrite_plan(&scan, route, &change, width)),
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

    /// Returns the job that changes the table. `files` are the table's live files, and `keys` must be the filter that
    /// the edit was planned with.
    pub fn job(self, files: Vec<DataFile>, keys: Option<KeyListFilter>) -> Result<JobPlan> {
        let (mut job, selection) = self.stages(files, keys)?;
        let reading = self.plan.reading_nothing();
        job.rows_read = Some(Box::new(move |_| Ok(reading.clone())));
        Ok(job.committing(move |reports, elapsed| {
            let mut transaction = self.finish(&selection, &reports.into_iter().sum(), elapsed)?;
            transaction.record_batch(&self.commit)?;
            Ok(transaction)
        }))
    }

    /// Returns the job without its commit, and the files that the job may change.
    pub(crate) fn stages(
        &self,
        files: Vec<DataFile>,
        keys: Option<KeyListFilter>,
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
                key_matches: keys.map(KeyListFilter::into_counting),
                targets: vec![self.target.clone()],
                ..JobPlan::default()
            },
            selection,
        ))
    }

    /// Whether the edit writes the rows that it changes to change files.
    pub(crate) fn writes_changes(&self) -> bool {
        self.reads_rows
            && matches!(&self.plan.stage.input, Input::Files(edit) if !edit.clauses[0].change_rows.is_empty())
    }
}
