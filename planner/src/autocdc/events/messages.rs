//! Extra event columns for the engine: which values a message leaves unchanged, and which key it replaces.

use weir_engine::expr::{Comparison, Expr, Op};
use weir_engine::types::{DataType, Field, name_key, quoted};

use super::{Events, row_of};
use crate::autocdc::columns::PRESENT;
use crate::autocdc::envelope::RowColumn;
use crate::autocdc::layout::MergeLayout;
use crate::scope::index_of;
use crate::sql::{Builder, literal, not};
use crate::write::Target;
use crate::{Error, Result};

impl Events<'_> {
    /// Returns a boolean expression for each data column, which is TRUE where a NULL means "unchanged". The list is
    /// empty unless that can differ from event to event.
    pub(super) fn silences(
        &mut self,
        layout: &MergeLayout,
        build: Builder<'_>,
    ) -> Result<Vec<Expr>> {
        let (plan, ignores_absent) = (&layout.plan, self.arguments.ignores_absent);
        if ignores_absent && index_of(&self.source.fields, PRESENT).is_none() {
            return Err(Error::Request("only files of JSON tell an absent field from a NULL, so only they take --ignore-absent".into()));
        }
        let mut silence = |(column, field): (usize, &Field)| {
            let sql = match ignores_absent {
                true => self.absence(&field.name),
                false if plan.ignores_null(column) => Some("true".into()),
                false => self.unavailability(&field.name),
            };
            Ok(self.of_source(sql, build)?.unwrap_or(literal::boolean(false)))
        };
        let are_told = ignores_absent || layout.inherits;
        plan.fields.iter().enumerate().filter(|_| are_told).map(&mut silence).collect()
    }

    /// Returns SQL that tests whether a JSON line omits every field that `column` is computed from.
    fn absence(&self, column: &str) -> Option<String> {
        if index_of(self.fields(), column).is_none() {
            return Some("true".into());
        }
        let tests = self
            .origins(column)
            .paths
            .into_iter()
            .map(|path| format!("NOT {PRESENT}.{}", quoted(&path[0])));
        let is_folder = |index| self.source.partition_columns.contains(&index);
        let tests = tests.filter(|_| !index_of(&self.source.fields, column).is_some_and(is_folder));
        Some(Vec::from_iter(tests).join(" AND ")).filter(|sql| !sql.is_empty())
    }

    /// Returns SQL that tests whether the message has a placeholder in any field that `column` is computed from.
    fn unavailability(&self, column: &str) -> Option<String> {
        let paths = self.origins(column).paths;
        let is_read = |own: &&RowColumn| {
            paths.iter().any(|path| path.len() > 1 && path[1..].contains(&name_key(&own.name)))
        };
        let tests =
            self.envelope.columns.iter().filter(is_read).filter_map(|own| own.is_silent.as_deref());
        Some(Vec::from_iter(tests).join(" OR ")).filter(|sql| !sql.is_empty())
    }

    /// Returns a test of whether an update changed the key, followed by the old key's columns. The list is empty unless
    /// the envelope has old values. Afterwards `self.selected` refers to the old row.
    pub(super) fn old_keys(
        &mut self,
        own: &[Expr],
        layout: &MergeLayout,
        target: &Target,
        build: Builder<'_>,
    ) -> Result<Vec<Expr>> {
        if self.envelope.columns.iter().all(|column| column.old_value.is_none()) {
            return Ok(Vec::new());
        }
        let row = row_of(
            &self.envelope,
            |own| own.old_value.as_ref().unwrap_or(&own.value),
            &mut self.scope,
            build,
        )?;
        self.selected = row.select(self.arguments, &mut self.scope, build)?;
        let (mut keys, mut changes) = (Vec::new(), Vec::new());
        for &key in &layout.plan.keys {
            keys.push(self.stored_value(&layout.plan.fields[key], target, build)?);
            changes.push(not(build.compare(
                Comparison::Equal,
                keys[keys.len() - 1].clone(),
                own[key].clone(),
            )?));
        }
        Ok([vec![Expr::new(Op::Or, changes, DataType::Boolean)], keys].concat())
    }
}
