//! Plans the commands that only read.

use std::sync::Arc;

use weir_engine::exec::{Input, OperatorPlan, Partitioning, Stage};
use weir_engine::expr::{Expr, Op};
use weir_engine::scan::{ReadRules, ScanColumn, ScanPlan};
use weir_engine::time::Zone;
use weir_engine::types::{DataType, Field};

use crate::scope::{FileConstant, Scope};
use crate::sql::{Binder, as_read};
use crate::{Command, Error, Request, Result, TableSchema};

#[derive(Debug, Clone)]
pub struct Plan {
    /// Each stage comes after those that it reads. The last one gives the result.
    pub stages: Vec<Stage>,
    pub(crate) scan: Arc<ScanPlan>,
    /// What the scan's constants are, by number.
    pub(crate) constants: Vec<FileConstant>,
    pub(crate) command: Command,
}

impl Plan {
    pub fn new(request: &Request, schema: &TableSchema) -> Result<Self> {
        let zone = request.zone()?;
        let mut scope = Scope::new(schema);
        let (outputs, condition) = match &request.command {
            Command::Scan(scan) => {
                (select(scan.columns.as_deref(), schema, &mut scope, &zone)?, &scan.condition)
            }
            Command::Count(count) => (Vec::new(), &count.condition),
        };
        let (projection, fields): (Vec<Expr>, Vec<Field>) = outputs.into_iter().unzip();
        let scanned = scope.columns.len();
        let condition = condition
            .as_deref()
            .map(|text| Binder::new(&mut scope, &zone).condition(text))
            .transpose()?;
        scope.prune_fields(projection.iter().chain(&condition))?;

        let is_constant =
            |column: &usize| matches!(scope.columns[*column], ScanColumn::Constant(_));
        let (of_splits, of_rows) = conjuncts(condition)
            .into_iter()
            .partition(|part| part.columns().iter().all(is_constant));
        let scan = Arc::new(ScanPlan {
            split_filter: all_of(of_splits),
            row_filter: all_of(of_rows),
            columns: scope.columns,
            outputs: scanned,
            rules: ReadRules::new(zone),
        });
        let stages = stages(&request.command, &scan, projection, fields.into());
        Ok(Self { stages, scan, constants: scope.constants, command: request.command.clone() })
    }

    /// The columns of the result.
    pub fn output(&self) -> Arc<[Field]> {
        self.stages.last().map_or_else(Arc::default, |stage| stage.output.clone())
    }
}

fn select(
    columns: Option<&[String]>,
    schema: &TableSchema,
    scope: &mut Scope<'_>,
    zone: &Zone,
) -> Result<Vec<(Expr, Field)>> {
    match columns {
        None => {
            let column = |(place, field): (usize, &Field)| {
                (as_read(scope.table_column(place), field), field.clone())
            };
            Ok(schema.fields.iter().enumerate().map(column).collect())
        }
        Some([]) => Err(Error::Request("its list of columns is empty".into())),
        Some(columns) => columns.iter().map(|text| Binder::new(scope, zone).output(text)).collect(),
    }
}

fn stages(
    command: &Command,
    scan: &Arc<ScanPlan>,
    projection: Vec<Expr>,
    fields: Arc<[Field]>,
) -> Vec<Stage> {
    // Every task does its part of a limit or a count, and one more task combines the parts.
    let (in_each, combined, output) = match command {
        Command::Scan(scan) => {
            (scan.limit.map(OperatorPlan::Limit), scan.limit.map(OperatorPlan::Limit), fields)
        }
        Command::Count(_) => (
            Some(OperatorPlan::Count { partial: None }),
            Some(OperatorPlan::Count { partial: Some(0) }),
            [Field::new("count", DataType::Long)].into(),
        ),
    };
    let in_place = |(place, output): (usize, &Expr)| matches!(output.op, Op::Column { index, .. } if index == place);
    let unchanged = projection.iter().enumerate().all(in_place);
    let operators =
        in_each.into_iter().chain((!unchanged).then(|| OperatorPlan::Project(projection.into())));
    let read = Stage {
        name: "read",
        input: Input::Splits(scan.clone()),
        operators: operators.collect(),
        output: output.clone(),
    };
    let input = Input::Rows { from: read.name, partitioning: Partitioning::Single };
    let combine = combined.map(|operator| Stage {
        name: "combine",
        input,
        operators: vec![operator],
        output,
    });
    std::iter::once(read).chain(combine).collect()
}

fn conjuncts(condition: Option<Expr>) -> Vec<Expr> {
    match condition {
        Some(Expr { op: Op::And, args, .. }) => {
            args.into_iter().flat_map(|arg| conjuncts(Some(arg))).collect()
        }
        other => other.into_iter().collect(),
    }
}

fn all_of(mut conjuncts: Vec<Expr>) -> Option<Expr> {
    if conjuncts.len() > 1 {
        Some(Expr::new(Op::And, conjuncts, DataType::Boolean))
    } else {
        conjuncts.pop()
    }
}
