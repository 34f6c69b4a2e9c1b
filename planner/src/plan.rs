//! One scan of a table or a source, and the operators after it.

use std::collections::BTreeSet;
use std::sync::Arc;

use weir_engine::expr::Expr;
use weir_engine::scan::{ScanColumn, ScanPlan};
use weir_engine::task::{Input, OperatorPlan, Stage};
use weir_engine::types::Field;

use crate::scope::{FileConstant, Scope};
use crate::sql::Clock;
use crate::{Command, Result, ScanRequest};

/// One scan, and what each of its tasks does with the rows.
#[derive(Debug, Clone)]
pub struct Plan {
    pub stage: Stage,
    pub(crate) scan: Arc<ScanPlan>,
    /// The meaning of each of the scan's constants, by constant index.
    pub(crate) constants: Vec<FileConstant>,
    pub(crate) command: Command,
}

impl Plan {
    /// Plans a stage that outputs the expressions `row` for each row that meets both conditions. The scan evaluates
    /// `condition`, and an operator after it evaluates `filter`.
    pub(crate) fn projecting(
        name: &'static str,
        mut scope: Scope<'_>,
        row: Vec<Expr>,
        condition: Option<Expr>,
        filter: Option<Expr>,
        clock: &Clock,
    ) -> Result<Self> {
        scope.prune_fields(row.iter().chain(&condition).chain(&filter))?;
        let outputs = row.iter().chain(&filter).flat_map(Expr::columns).collect();
        let (scan, constants) = scope.into_scan(condition, outputs, clock.zone.clone());
        let scan = clock.calendars.reading(scan);
        let mut operators = Vec::from_iter(filter.map(OperatorPlan::Filter));
        operators.push(OperatorPlan::Project(row.into()));
        let stage =
            Stage { name, input: Input::Splits(scan.clone()), operators, output: [].into() };
        Ok(Self { stage, scan, constants, command: Command::Scan(ScanRequest::default()) })
    }

    /// Returns a plan that scans the same rows, but outputs no columns and runs no operators.
    pub(crate) fn reading_nothing(&self) -> Self {
        let scan = Arc::new(ScanPlan { outputs: BTreeSet::new(), ..ScanPlan::clone(&self.scan) });
        let (name, input) = (self.stage.name, Input::Splits(scan.clone()));
        let stage = Stage { name, input, operators: Vec::new(), output: [].into() };
        Self { stage, scan, ..self.clone() }
    }

    /// Returns the columns that the scan reads or generates, including those that only its filters use.
    pub fn scan_columns(&self) -> &[ScanColumn] {
        &self.scan.columns
    }

    /// The columns of the result.
    pub fn output(&self) -> Arc<[Field]> {
        self.stage.output.clone()
    }
}
