//! Plans the commands that only read.

use std::sync::Arc;

use weir_engine::exec::{Input, OperatorPlan, Outcome, Partitioning, Stage};
use weir_engine::expr::{Expr, Op};
use weir_engine::scan::{ScanColumn, ScanPlan};
use weir_engine::types::{DataType, Field};

use crate::scope::{FileConstant, Scope};
use crate::skew::SHUFFLE_PARTITIONS;
use crate::sql::{Binder, Builder};
use crate::{Command, Error, Keys, Request, Result, Skew, SkewReport, TableSchema};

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
        Self::with_keys(request, schema, None)
    }

    /// `keys` are those of the request's list, if it has one.
    pub fn with_keys(request: &Request, schema: &TableSchema, keys: Option<&Keys>) -> Result<Self> {
        let clock = request.clock()?;
        let (mut scope, build) = (Scope::new(schema), Builder::new(&clock));
        let (outputs, condition) = match &request.command {
            Command::Scan(scan) => {
                (select(scan.columns.as_deref(), schema, &mut scope, build)?, &scan.condition)
            }
            Command::Count(count) => (Vec::new(), &count.condition),
            Command::Skew(skew) => {
                (select(Some(&skew.by), schema, &mut scope, build)?, &skew.condition)
            }
            _ => return Err(Error::Request("it is no scan and no count".into())),
        };
        let (projection, fields): (Vec<Expr>, Vec<Field>) = outputs.into_iter().unzip();
        let condition = condition
            .as_deref()
            .map(|text| Binder::new(&mut scope, build).condition(text))
            .transpose()?;
        let condition = scope.with_keys(condition, request, keys)?;
        scope.prune_fields(projection.iter().chain(&condition))?;

        let (scan, constants) = scope.into_scan(
            condition,
            projection.iter().flat_map(Expr::columns).collect(),
            clock.zone.clone(),
        );
        let scan = clock.calendars.reading(scan);
        let stages = match &request.command {
            Command::Skew(skew) => {
                let counter =
                    Skew::new(&fields, skew.top, SHUFFLE_PARTITIONS, clock.zone)?.plan.into();
                let operators = vec![
                    OperatorPlan::Project(projection.into()),
                    OperatorPlan::CountKeys(counter),
                    OperatorPlan::Discard,
                ];
                vec![Stage {
                    name: "read",
                    input: Input::Splits(scan.clone()),
                    operators,
                    output: fields.into(),
                }]
            }
            command => stages(command, &scan, projection, fields.into()),
        };
        Ok(Self { stages, scan, constants, command: request.command.clone() })
    }

    /// For a count of keys, once its tasks are gone.
    pub fn skew_report(&self, outcome: &Outcome) -> Result<SkewReport> {
        let Command::Skew(skew) = &self.command else {
            return Err(Error::Request("it is no count of keys".into()));
        };
        Skew::new(&self.output(), skew.top, SHUFFLE_PARTITIONS, self.scan.rules.zone.clone())?
            .report(&outcome.key_counts)
    }

    /// What its scan reads or makes for each row.
    pub fn scan_columns(&self) -> &[ScanColumn] {
        &self.scan.columns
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
    build: Builder<'_>,
) -> Result<Vec<(Expr, Field)>> {
    match columns {
        None => {
            let column =
                |(place, field): (usize, &Field)| (scope.column_as_read(place), field.clone());
            Ok(schema.fields.iter().enumerate().map(column).collect())
        }
        Some([]) => Err(Error::Request("its list of columns is empty".into())),
        Some(columns) => {
            columns.iter().map(|text| Binder::new(scope, build).output(text)).collect()
        }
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
        _ => (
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
