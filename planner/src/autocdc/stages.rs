//! The stages of a batch: the scans that feed the merge, the merge itself, and the deletion vectors.

use std::sync::Arc;

use arrow::array::Int64Array;
use weir_engine::autocdc::{Role, Slot};
use weir_engine::edit::EditPlan;
use weir_engine::expr::{Comparison, Expr, Op};
use weir_engine::keys::KeyFilter;
use weir_engine::task::{Input, OperatorPlan, Stage};
use weir_engine::types::DataType;
use weir_engine::write::{Check, Clause, Route};

use super::AutoCdc;
use super::layout::{MergeLayout, role};
use super::target::Barriers;
use crate::scope::Scope;
use crate::sql::{Builder, Clock, literal, not};
use crate::write::Target;
use crate::{Command, DeleteRequest, Plan, Result};

/// Where stored rows come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stored {
    Target,
    State,
    /// The hidden state files that this batch compacts. All of their rows are read and written again.
    SmallState,
    /// The hidden state files from which only the forgotten keys are read.
    Barriers,
}

impl MergeLayout {
    /// Plans a scan that produces `row` in this layout. `condition` is pushed into the scan, and `filter` is applied to
    /// the scan's output.
    pub(super) fn scan(
        &self,
        name: &'static str,
        scope: Scope<'_>,
        row: Vec<Expr>,
        condition: Option<Expr>,
        filter: Option<Expr>,
        clock: &Clock,
    ) -> Result<Plan> {
        let mut plan = Plan::projecting(name, scope, row, condition, filter, clock)?;
        plan.stage.output = self.fields.clone();
        Ok(plan)
    }

    fn has_role(&self, roles: &[Role]) -> Option<Expr> {
        let is = |&wanted: &Role| {
            Expr::new(
                Op::Compare(Comparison::Equal),
                vec![self.slot(Slot::Role), role(wanted)],
                DataType::Boolean,
            )
        };
        Some(Expr::new(Op::Or, roles.iter().map(is).collect(), DataType::Boolean))
    }
}

impl AutoCdc {
    /// Plans the scan of the stored rows that events with these `keys` can affect. It reads every row if `keys` is
    /// `None`, or if the files are being compacted.
    pub(super) fn stored_scan(&self, from: Stored, keys: Option<&Arc<KeyFilter>>) -> Result<Plan> {
        if from == Stored::Barriers {
            return self.barrier_scan();
        }
        let (layout, schema) = (
            &self.layout,
            if from == Stored::Target { &self.target.schema } else { &self.hidden.schema },
        );
        let mut scope = Scope::new(schema);
        let columns: Vec<_> =
            (0..schema.fields.len()).map(|index| scope.column_as_read(index)).collect();
        let (own, mut slots) = if from == Stored::Target {
            layout.take_apart(&schema.fields, columns)?
        } else {
            (columns, Vec::new())
        };
        if from != Stored::SmallState {
            slots.extend([
                (Slot::File, scope.file_number()),
                (Slot::Position, scope.metadata("row_index")?),
            ]);
        }
        if schema.row_tracking.is_some() {
            slots.push((Slot::RowId, scope.metadata("row_id")?));
        }
        let is_changed = self.is_in_changed_file(&mut scope).filter(|_| from == Stored::Target);
        slots.extend(is_changed.clone().map(|is_changed| {
            let cases = vec![is_changed, role(Role::Changed), role(Role::Visible)];
            (Slot::Role, Expr::new(Op::Case, cases, DataType::Byte))
        }));
        let row = layout.row(own, slots);
        let condition = keys.filter(|_| from != Stored::SmallState).map(|filter| {
            let keys: Vec<_> = layout.plan.keys.iter().map(|&index| row[index].clone()).collect();
            // Checking that text sequences sort correctly needs all of a key's rows, so none is skipped by its end.
            let end = match layout.plan.checks_text_order() {
                true => literal::null_of(&layout.plan.sequence_type),
                false => row[layout.plan.column(Slot::End)].clone(),
            };
            let wanted = Expr::new(Op::And, scope.key_tests(filter, &keys, end), DataType::Boolean);
            match is_changed {
                Some(is_changed) => Expr::new(Op::Or, vec![is_changed, wanted], DataType::Boolean),
                None => wanted,
            }
        });
        layout.scan(
            if from == Stored::Target { "target" } else { "hidden state" },
            scope,
            row,
            condition,
            None,
            &self.clock,
        )
    }

    /// Returns a test of whether a row's file may have rows that no batch wrote. `None` if there is no such file.
    fn is_in_changed_file(&self, scope: &mut Scope<'_>) -> Option<Expr> {
        let target = self.continued().filter(|target| !target.changed_files.is_empty())?;
        let first = Int64Array::from(vec![target.changed_files.start as i64]);
        let args = vec![scope.file_number(), Expr::literal(Arc::new(first), DataType::Long)];
        Some(Expr::new(Op::Compare(Comparison::GreaterOrEqual), args, DataType::Boolean))
    }

    /// Plans the scan of forgotten keys. It reads only the columns whose types and meanings are still the same.
    fn barrier_scan(&self) -> Result<Plan> {
        let (layout, mut scope) = (&self.layout, Scope::new(&self.hidden.schema));
        let (plan, mut row) = (&layout.plan, layout.row(Vec::new(), Vec::new()));
        let sequences = [Slot::Start, Slot::Sequence].map(|slot| plan.column(slot));
        let kept = match self.barriers {
            Barriers::Kept => [&plan.keys[..], &sequences].concat(),
            Barriers::KeysOnly => plan.keys.clone(),
            Barriers::Dropped | Barriers::Refused => Vec::new(),
        };
        for column in kept.into_iter().chain([plan.column(Slot::Role)]) {
            row[column] = scope.column_as_read(column);
        }
        let args = vec![row[plan.column(Slot::Role)].clone(), role(Role::Forgotten)];
        let is_barrier = Expr::new(Op::Compare(Comparison::Equal), args, DataType::Boolean);
        layout.scan("forgotten keys", scope, row, Some(is_barrier), None, &self.clock)
    }

    fn barrier_checks(&self) -> Vec<Check> {
        let is_barrier = self.layout.has_role(&[Role::Forgotten]);
        let check = |is_barrier| {
            Check {
            condition: not(is_barrier),
            class: "AUTOCDC_INVALID_STATE.FORGOTTEN_KEYS",
            message: "the target has forgotten keys, and with other keys or another sequence it cannot tell their old events. With --accept-changed-options, another sequence bars all of their events for good, and other keys bar none, so that you must run forget again".into(),
            parameters: Vec::new(),
            shown: Vec::new(),
        }
        };
        is_barrier.filter(|_| self.barriers == Barriers::Refused).map(check).into_iter().collect()
    }

    /// Returns the merge stage's operators. They take the events and the stored rows together, sorted by key, write the
    /// new files, and output no rows.
    pub(super) fn merge_operators(&self) -> Result<Vec<OperatorPlan>> {
        let (layout, target, plan) = (&self.layout, &self.target, &self.layout.plan);
        let row = layout.put_together(&target.schema.fields);
        let identity = [layout.slot(Slot::RowId), literal::null_of(&DataType::Long)];
        let identity = if target.schema.row_tracking.is_some() { &identity[..] } else { &[] };
        let only = |roles: &[Role], route| Route { filter: layout.has_role(roles), ..route };
        let visible =
            target.data_route(&row, identity, target.checks(&row, Builder::new(&self.clock))?);

        let hidden: Vec<_> =
            (0..layout.state_fields().len()).map(|index| layout.column(index)).collect();
        let mut tombstone = hidden.clone();
        for index in (0..plan.fields.len())
            .filter(|index| !plan.keys.contains(index))
            .chain([plan.column(Slot::VersionMap)])
        {
            tombstone[index] = literal::null_of(&hidden[index].data_type);
        }
        let state =
            [(&[Role::Hidden][..], hidden), (&[Role::Tombstone, Role::Forgotten], tombstone)];
        let state = state.map(|(roles, row)| {
            only(roles, self.hidden.data_route(&row, &[], self.barrier_checks()))
        });

        let changes = [
            (Role::Visible, "insert"),
            (Role::Replaced, "update_preimage"),
            (Role::Updated, "update_postimage"),
            (Role::Deleted, "delete"),
        ];
        let changes = changes
            .map(|(role, change_type)| only(&[role], target.change_route(&row, change_type)));
        // If a commit only adds or only deletes rows, readers derive the change feed from its data files. `forget`
        // relies on that, so that erased rows are not copied into change files.
        let has_changes = target.state.has_change_feed()
            && !self.stored_files().0.is_empty()
            && !self.arguments.forgets;
        let operators = [
            Some(OperatorPlan::Merge(plan.clone())),
            Some(OperatorPlan::Write(
                target.data.clone(),
                vec![only(&[Role::Visible, Role::Updated], visible)],
            )),
            Some(OperatorPlan::Write(self.hidden.data.clone(), state.into())),
            has_changes.then(|| OperatorPlan::Write(target.changes.clone(), changes.into())),
            Some(OperatorPlan::Retire(plan.clone())),
        ];
        Ok(operators.into_iter().flatten().collect())
    }

    /// Plans the stage that deletes rows: from each file, all rows at the positions that the merge sent.
    pub(super) fn retire_plan(&self, table: &Target) -> Plan {
        let mut scope = Scope::new(&table.schema);
        let position = scope.row_index();
        let (scan, constants) = scope.into_scan(None, [position].into(), self.clock.zone.clone());
        let (data, changes) = (table.data.clone(), table.changes.clone());
        let edit = EditPlan {
            scan: scan.clone(),
            position,
            data,
            changes,
            clauses: vec![Clause::default()],
            merge: None,
            rewrite: None,
        };
        let stage = Stage {
            name: "retire",
            input: Input::Files(edit.into()),
            operators: Vec::new(),
            output: [].into(),
        };
        Plan { stage, scan, constants, command: Command::Delete(DeleteRequest::default()) }
    }
}
