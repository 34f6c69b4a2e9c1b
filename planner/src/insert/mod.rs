//! Plans `write`: new rows for a table that the command may create, overwrite or evolve.

mod fit;
mod result;
mod row;

use weir_engine::exec::{Input, OperatorPlan, Stage};
use weir_engine::expr::Expr;
use weir_engine::time::Zone;
use weir_engine::write::Route;

use crate::scope::Scope;
use crate::sql::Builder;
use crate::write::Target;
use crate::{
    Command, DataFile, DeleteRequest, Edit, Plan, Request, Result, TableSchema, TableState,
    WriteMode, WriteRequest,
};

pub use fit::given_columns;

#[derive(Debug, Clone)]
pub struct Insert {
    /// It scans the source.
    plan: Plan,
    /// For `replace_where`, the DELETE that runs first.
    pub deletion: Option<Edit>,
    /// The table as the command found it. `None` if it creates the table.
    old: Option<TableState>,
    /// The files that an overwrite may remove.
    old_files: Vec<DataFile>,
    target: Target,
    options: WriteRequest,
    change_route: Route,
    /// The places of the identity columns whose values the command generates.
    numbered: Vec<usize>,
    zone: Zone,
}

impl Insert {
    /// `old_files` are the table's live files, which only an overwrite needs. `root` is the location of
    /// the table's folder.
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
        let filled = row::fill(&target, &mut scope, build)?;
        let columns: Vec<_> =
            (0..source.fields.len()).map(|place| scope.table_column(place)).collect();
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
        let operators =
            filled.operators.into_iter().chain([write, OperatorPlan::Discard]).collect();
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
            plan: Plan { stages: vec![stage], scan, constants, command: request.command.clone() },
            deletion: deletion.transpose()?,
            change_route: target.change_route(&row, "insert"),
            old,
            old_files,
            target,
            options: options.clone(),
            numbered: filled.numbered,
            zone: clock.zone,
        })
    }

    /// The plan that writes the source's rows. `deleted` is what the [`deletion`](Self::deletion) did.
    /// If that wrote change files, readers of the feed take nothing else from the commit, so the new
    /// rows must be in change files too.
    pub fn plan(&self, deleted: Option<&crate::Transaction>) -> Plan {
        let mut plan = self.plan.clone();
        if deleted.iter().flat_map(|own| &own.actions).any(|action| action.cdc.is_some()) {
            let write =
                OperatorPlan::Write(self.target.changes.clone(), vec![self.change_route.clone()]);
            for stage in &mut plan.stages {
                stage.operators.insert(stage.operators.len() - 1, write.clone());
            }
        }
        plan
    }

    pub fn explain(&self) -> Vec<String> {
        let columns = self.target.declared.columns.iter();
        let columns: Vec<_> =
            columns.map(|column| format!("{} {}", column.name, column.data_type)).collect();
        let table = match &self.old {
            None => Some("create the table with"),
            Some(old) => (old.metadata != self.target.state.metadata).then_some("give the table"),
        };
        let table = table.map(|verb| format!("{verb} the columns {}", columns.join(", ")));
        table
            .into_iter()
            .chain(self.plan.stages.iter().flat_map(|stage| self.plan.explain_stage(stage)))
            .collect()
    }
}
