//! Plans `write`: new rows for a table that the command may create, overwrite or evolve.

mod fit;
mod result;
mod row;

use weir_engine::expr::Expr;
use weir_engine::task::{Input, OperatorPlan, Stage};
use weir_engine::time::Zone;
use weir_engine::types::name_key;
use weir_engine::write::Route;

use crate::schema::declared::DEFAULT;
use crate::scope::Scope;
use crate::sql::Builder;
use crate::write::Target;
use crate::{
    Command, CommitOptions, DataFile, DeleteRequest, Edit, Error, JobPlan, JobStage, Plan,
    Presence, Request, Result, StageOutput, TableSchema, TableState, WriteMode, WriteRequest,
};

pub use fit::given_columns;
pub(crate) use row::{given_values, with_generated};

/// A planned `write`, with the DELETE that an overwrite of some rows implies.
#[derive(Debug, Clone)]
pub struct Insert {
    /// The scan of the source, with the operators that write its rows.
    plan: Plan,
    /// For `replace_where`, the DELETE of the rows that are replaced.
    deletion: Option<Edit>,
    /// The table as the command found it. `None` if it creates the table.
    old: Option<TableState>,
    /// The files that an overwrite may remove.
    old_files: Vec<DataFile>,
    target: Target,
    options: WriteRequest,
    commit: CommitOptions,
    change_route: Route,
    /// The indexes of the identity columns whose values the command generates.
    numbered: Vec<usize>,
    zone: Zone,
}

impl Insert {
    /// Plans a write to the table at `root`. `old` is `None` if the table is to be created, and `old_files` are its
    /// live files, which only an overwrite needs. Fails if the source or the options do not fit the table.
    pub fn new(
        request: &Request,
        options: &WriteRequest,
        source: &TableSchema,
        (old, old_files): (Option<TableState>, Vec<DataFile>),
        root: &str,
    ) -> Result<Self> {
        options.check()?;
        let overwrites = options.mode == Some(WriteMode::Overwrite);
        old.iter().filter(|_| overwrites).try_for_each(TableState::check_removable)?;
        let state = fit::table_after(options, source, old.as_ref())?;
        let (mut target, clock) = (Target::new(request, state, root)?, request.clock()?);
        if options.dynamic_partitions {
            target.spell_as(&old_files, &clock.zone)?;
        }

        let (mut scope, build) = (Scope::new(source), Builder::new(&clock));
        let convert = if options.cast { build } else { build.lossless() };
        let filled = row::fill(&target, &mut scope, convert, build)?;
        let columns: Vec<_> =
            (0..source.fields.len()).map(|index| scope.table_column(index)).collect();
        scope.prune_fields(columns.iter())?;
        let outputs = columns.iter().flat_map(Expr::columns).collect();
        let (scan, constants) = scope.into_scan(None, outputs, clock.zone.clone());

        let row = target.plain_row();
        let mut checks = target.checks(&row, build)?;
        if let Some(condition) = &options.replace_where {
            let rule = ("the --replace-where condition", condition.as_str());
            checks.push(target.row_check("DELTA_REPLACE_WHERE_MISMATCH", rule, &row, build)?);
        }
        let write =
            OperatorPlan::Write(target.data.clone(), vec![target.new_rows_route(&row, checks)]);
        let operators = filled.operators.into_iter().chain([write]).collect();
        let stage = Stage {
            name: "write",
            input: Input::Splits(scan.clone()),
            operators,
            output: [].into(),
        };

        let deletion = options.replace_where.clone().filter(|_| old.is_some()).map(|condition| {
            let command = Command::Delete(DeleteRequest { condition: Some(condition), all: false });
            Edit::new(&Request { command, ..request.clone() }, target.state.clone(), root)
        });
        Ok(Self {
            plan: Plan { stage, scan, constants, command: request.command.clone() },
            deletion: deletion.transpose()?,
            change_route: target.change_route(&row, "insert"),
            old,
            old_files,
            target,
            options: options.clone(),
            commit: request.commit.clone(),
            numbered: filled.numbered,
            zone: clock.zone,
        })
    }

    /// Returns the write's stages and its commit. `presence` says which of the source's files have which columns.
    pub fn job(self, presence: &Presence) -> Result<JobPlan> {
        self.check_filled_alike(presence)?;
        let deletion = self.deletion.as_ref().map(|edit| edit.stages(self.old_files.clone(), None));
        let (deleting, replaced) = deletion.transpose()?.unzip();
        let (mut job, mut plan) = (deleting.unwrap_or_default(), self.plan.clone());
        // If a commit has any change files, feed readers ignore its data files, so the inserts need change files too.
        if self.deletion.as_ref().is_some_and(Edit::writes_changes)
            && job.scans().any(|scan| !scan.files().is_empty())
        {
            let write =
                OperatorPlan::Write(self.target.changes.clone(), vec![self.change_route.clone()]);
            plan.stage.operators.push(write);
        }
        job.stages.insert(0, JobStage::of_source(plan, StageOutput::Nothing));
        job.notes.extend(self.target.new_definition(self.old.as_ref()));
        job.targets = vec![self.target.clone()];
        Ok(job.committing(move |reports, elapsed| {
            let mut reports = reports.into_iter();
            let written = reports.next().unwrap_or_default();
            let deletion = self.deletion.as_ref().zip(replaced.as_ref());
            let deleted = deletion.map(|(edit, files)| edit.finish(files, &reports.sum(), elapsed));
            let mut transaction = self.finish(&written, deleted.transpose()?)?;
            transaction.record_batch(&self.commit)?;
            Ok(transaction)
        }))
    }

    /// Fails if only some source files have a default or identity column. It is filled in for all rows or for none.
    fn check_filled_alike(&self, presence: &Presence) -> Result<()> {
        let columns = self.target.declared.columns.iter();
        for column in
            columns.filter(|column| column.text(DEFAULT).is_some() || column.identity().is_some())
        {
            if let Some(file) = presence.file_without(name_key(&column.name)) {
                let message = format!(
                    "{file} lacks the column `{}`, which the table fills in, and other files of the source have it. Write the two kinds of file with a command each",
                    column.name
                );
                return Err(Error::spark("INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_FIND_DATA", message));
            }
        }
        Ok(())
    }
}

impl Target {
    /// Describes the table's new columns, for the plan's explanation. `None` if the metadata does not change.
    pub(crate) fn new_definition(&self, old: Option<&TableState>) -> Option<String> {
        let columns = self.declared.columns.iter();
        let columns: Vec<_> =
            columns.map(|column| format!("{} {}", column.name, column.data_type)).collect();
        let table = match old {
            None => Some("create the table with"),
            Some(old) => (old.metadata != self.state.metadata).then_some("give the table"),
        };
        table.map(|verb| format!("{verb} the columns {}", columns.join(", ")))
    }
}
