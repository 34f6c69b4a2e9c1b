//! Builds the routes by which updated and deleted rows reach new data files and change files.

use weir_engine::edit::RewritePlan;
use weir_engine::expr::{Expr, Op};
use weir_engine::scan::ScanPlan;
use weir_engine::types::DataType;
use weir_engine::write::{Clause, Route};

use super::assign::merged;
use crate::Result;
use crate::scope::Scope;
use crate::sql::{Builder, literal, not};
use crate::write::{Target, spelled};

/// A row of the table, as a scan reads it.
#[derive(Debug, Clone)]
pub(crate) struct OldRow {
    pub values: Vec<Expr>,
    /// The row id and the commit version, when rows are tracked.
    pub identity: Vec<Expr>,
    /// The log's text for each partition column.
    spellings: Vec<Expr>,
}

/// What one clause does to the rows that it applies to.
#[derive(Debug, Clone)]
pub(crate) struct RowChange {
    /// The clause's index in the statement.
    pub number: usize,
    pub condition: Option<Expr>,
    /// `None` if the clause deletes. Otherwise each column's new value, or `None` for an unchanged column.
    pub new: Option<Vec<Option<Expr>>>,
}

impl OldRow {
    /// Adds the table's columns, the row's identity and the log's partition text to the scan of `scope`.
    pub fn read(target: &Target, scope: &mut Scope<'_>) -> Result<Self> {
        let values = (0..target.schema.fields.len()).map(|index| scope.table_column(index));
        let values = values.collect();
        Ok(Self { values, identity: scope.identity()?, spellings: target.logged_spellings(scope) })
    }

    /// Builds the engine's clause for `change`. If `rewrites` is true, the clause writes no updated rows, because
    /// [`Self::rewrite_route`] does.
    pub fn clause(
        &self,
        change: &RowChange,
        rewrites: bool,
        target: &Target,
        build: Builder<'_>,
    ) -> Result<Clause> {
        let new_rows = change.new.as_ref().filter(|_| !rewrites).map(|new| {
            // A NULL commit version makes the updated row take the version of its new file.
            let identity = self.with_version(|_| literal::null_of(&DataType::Long));
            self.data_route(&merged(&self.values, new), &identity, target, build)
        });
        Ok(Clause {
            number: change.number,
            condition: change.condition.clone(),
            numbers_rows: false,
            new_rows: new_rows.transpose()?,
            change_rows: self.change_routes(change, target, build)?,
        })
    }

    /// Builds the route that rewrites all rows of a file, with `changes` applied. Its input has the scan's `width`
    /// columns, followed by a flag for each change that says whether the change applies to the row.
    pub fn rewrite_route(
        &self,
        changes: &[RowChange],
        width: usize,
        target: &Target,
        build: Builder<'_>,
    ) -> Result<Route> {
        let flags = (width..).map(|column| Expr::column(column, "matched", DataType::Boolean));
        let (mut updates, mut deleted) = (Vec::new(), Vec::new());
        for (change, flag) in changes.iter().zip(flags) {
            match &change.new {
                Some(new) => updates.push((flag, new)),
                None => deleted.push(flag),
            }
        }
        let column = |(index, old): (usize, &Expr)| {
            let assigned =
                updates.iter().filter_map(|(flag, new)| Some([flag.clone(), new[index].clone()?]));
            first_flagged(assigned, old)
        };
        let row: Vec<_> = self.values.iter().enumerate().map(column).collect();
        let identity = self.with_version(|old| {
            let null = literal::null_of(&DataType::Long);
            first_flagged(updates.iter().map(|(flag, _)| [flag.clone(), null.clone()]), old)
        });
        let filter =
            (!deleted.is_empty()).then(|| not(Expr::new(Op::Or, deleted, DataType::Boolean)));
        Ok(Route { filter, ..self.data_route(&row, &identity, target, build)? })
    }

    fn with_version(&self, version: impl FnOnce(&Expr) -> Expr) -> Vec<Expr> {
        let [id, old] = &self.identity[..] else { return Vec::new() };
        vec![id.clone(), version(old)]
    }

    fn data_route(
        &self,
        row: &[Expr],
        identity: &[Expr],
        target: &Target,
        build: Builder<'_>,
    ) -> Result<Route> {
        let spellings = target.kept_spellings(&self.spellings, row, &self.values, build)?;
        let stored = target.as_spelled(row, &self.values, &spellings);
        let checks = target.checks_after(Some(&self.values), &stored, build)?;
        Ok(spelled(target.data_route(row, identity, checks), &spellings))
    }

    fn change_routes(
        &self,
        change: &RowChange,
        target: &Target,
        build: Builder<'_>,
    ) -> Result<Vec<Route>> {
        let route = |row: &[Expr], change_type| {
            let spellings = target.kept_spellings(&self.spellings, row, &self.values, build)?;
            Ok(spelled(target.change_route(row, change_type), &spellings))
        };
        match &change.new {
            _ if !target.state.has_change_feed() => Ok(Vec::new()),
            None => Ok(vec![route(&self.values, "delete")?]),
            Some(new) => {
                let postimage = route(&merged(&self.values, new), "update_postimage");
                [route(&self.values, "update_preimage"), postimage].into_iter().collect()
            }
        }
    }
}

/// Plans the second scan, which rewrites the touched files. `route` is the [`OldRow::rewrite_route`] of `changes` and
/// `width`, and `scan` is the first scan, which finds the matching rows.
pub(crate) fn rewrite_plan(
    scan: &ScanPlan,
    route: Route,
    changes: &[RowChange],
    width: usize,
) -> RewritePlan {
    let deleting = changes.iter().filter(|change| change.new.is_none());
    RewritePlan {
        scan: ScanPlan { row_filter: None, ..scan.clone() },
        route,
        first_flag: width,
        flagged: changes.iter().map(|change| change.number).collect(),
        deleting: deleting.map(|change| change.number).collect(),
    }
}

/// The value of the first of `branches` whose flag is set, and else `old`.
fn first_flagged(branches: impl Iterator<Item = [Expr; 2]>, old: &Expr) -> Expr {
    let args: Vec<_> = branches.flatten().chain([old.clone()]).collect();
    if args.len() == 1 { old.clone() } else { Expr::new(Op::Case, args, old.data_type.clone()) }
}
