//! Plans the commands that only read.

use weir_engine::exec::Totals;
use weir_engine::expr::{Expr, Op};
use weir_engine::task::{Input, OperatorPlan, Stage};
use weir_engine::types::{DataType, Field};

use crate::keys::choosing_stages;
use crate::scope::Scope;
use crate::skew::SHUFFLE_PARTITIONS;
use crate::sql::{Binder, Builder};
use crate::{
    Command, DataFile, Error, JobPlan, JobStage, KeyListFilter, Plan, Request, Result, ScanRequest,
    Skew, SkewReport, StageOutput, TableSchema,
};

impl Plan {
    /// Plans a `scan`, `count` or `skew` request. Fails for any other command, and for a request with a list of keys,
    /// which needs [`Self::with_keys`].
    pub fn new(request: &Request, schema: &TableSchema) -> Result<Self> {
        Self::with_keys(request, schema, None)
    }

    /// Like [`Self::new`], with `keys` as the filter built from the request's list of keys, if it has one.
    pub fn with_keys(
        request: &Request,
        schema: &TableSchema,
        keys: Option<&KeyListFilter>,
    ) -> Result<Self> {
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
        let in_place = |(position, output): (usize, &Expr)| matches!(output.op, Op::Column { index, .. } if index == position);
        let is_unchanged = projection.iter().enumerate().all(in_place);
        let project = OperatorPlan::Project(projection.into());
        let (operators, output) = match &request.command {
            Command::Skew(skew) => {
                let counter =
                    Skew::new(&fields, skew.top, SHUFFLE_PARTITIONS, clock.zone)?.plan.into();
                (vec![project, OperatorPlan::CountKeys(counter), OperatorPlan::Discard], fields)
            }
            Command::Scan(scan) => {
                let limit = scan.limit.map(OperatorPlan::Limit);
                (limit.into_iter().chain((!is_unchanged).then_some(project)).collect(), fields)
            }
            _ => (
                vec![OperatorPlan::Count { partial: None }],
                vec![Field::new("count", DataType::Long)],
            ),
        };
        let stage = Stage {
            name: "read",
            input: Input::Splits(scan.clone()),
            operators,
            output: output.into(),
        };
        Ok(Self { stage, scan, constants, command: request.command.clone() })
    }

    /// Returns the job that reads `files` of the table at `root`, and the number of rows already counted from the log
    /// alone. `keys` must be the filter that the plan was made with.
    pub fn job(
        &self,
        files: Vec<DataFile>,
        root: &str,
        keys: Option<KeyListFilter>,
    ) -> Result<(JobPlan, u64)> {
        let (stages, selection) = choosing_stages(self.clone(), files, root, keys.as_ref())?;
        Ok((
            JobPlan {
                key_matches: keys.map(KeyListFilter::into_counting),
                ..self.giving_result(stages)
            },
            selection.counted,
        ))
    }

    /// Completes a job whose last stage runs this plan. For a limit or a count, each task computes a partial result,
    /// and an added stage combines those in one task.
    pub(crate) fn giving_result(&self, mut stages: Vec<JobStage>) -> JobPlan {
        let (output, combine) = match &self.command {
            Command::Count(_) => {
                (StageOutput::Gather, Some(OperatorPlan::Count { partial: Some(0) }))
            }
            Command::Scan(ScanRequest { limit: Some(rows), .. }) => {
                (StageOutput::Gather, Some(OperatorPlan::Limit(*rows)))
            }
            Command::Skew(_) => (StageOutput::Nothing, None),
            _ => (StageOutput::Result, None),
        };
        stages.last_mut().into_iter().for_each(|read| read.output = output.clone());
        stages.extend(combine.map(|combine| {
            JobStage::of_rows("combine", vec![combine], self.output(), StageOutput::Result)
        }));
        JobPlan { stages, ..JobPlan::default() }
    }

    /// Builds the report of a `skew` request from the summed totals of its tasks. Fails for any other command.
    pub fn skew_report(&self, totals: &Totals) -> Result<SkewReport> {
        let Command::Skew(skew) = &self.command else {
            return Err(Error::Request("it is no count of keys".into()));
        };
        Skew::new(&self.output(), skew.top, SHUFFLE_PARTITIONS, self.scan.rules.zone.clone())?
            .report(&totals.key_counts)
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
                |(index, field): (usize, &Field)| (scope.column_as_read(index), field.clone());
            Ok(schema.fields.iter().enumerate().map(column).collect())
        }
        Some([]) => Err(Error::Request("its list of columns is empty".into())),
        Some(columns) => {
            columns.iter().map(|text| Binder::new(scope, build).output(text)).collect()
        }
    }
}
