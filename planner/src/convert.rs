//! Plans `convert`, which creates a Delta log for a folder of Parquet files without moving them.

use std::collections::HashMap;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde_json::json;
use weir_engine::expr::{Cast, CastMode};
use weir_engine::task::{Input, OperatorPlan, Stage};
use weir_engine::types::{DataType, Field, name_key};
use weir_engine::write::{Codec, Layout, NULL_FOLDER};

use crate::actions::{Action, Add, Values, uri_path};
use crate::schema::diff::{SchemaChange, diff};
use crate::scope::Scope;
use crate::sql::{Builder, literal};
use crate::syntax::{split_list, split_path};
use crate::write::{Target, respelled};
use crate::{
    Column, ConvertRequest, DataFile, Definition, Error, FileScan, JobPlan, JobStage, Plan,
    Request, Result, Schema, StageOutput, TaskReport, Transaction, Type, numbered,
};

const FILE_COLUMN: &str = "file";

/// A planned `convert`: the files to adopt, and the scan that computes their statistics.
#[derive(Debug, Clone)]
pub struct Convert {
    plan: Plan,
    files: Vec<DataFile>,
    /// The new table, but with the layout of the throwaway files that the plan writes.
    target: Target,
}

impl Convert {
    /// Plans the conversion of the folder at `root`. `fields` is the union of the files' schemas. Each file's
    /// `add.path` must be relative to `root`, without URI escapes.
    pub fn new(
        request: &Request,
        options: &ConvertRequest,
        fields: &[Field],
        mut files: Vec<DataFile>,
        root: &str,
    ) -> Result<Self> {
        diff(&[], fields).iter().try_for_each(SchemaChange::check_storable)?;
        let (partitions, mut schema) = (partition_columns(options)?, Schema::of_fields(fields));
        schema.columns.retain(|column| partitions.index_of(&column.name).is_none());
        schema.columns.extend(partitions.columns.iter().cloned());
        let partition_by = partitions.columns.iter().map(|column| column.name.clone()).collect();
        let definition = Definition {
            schema,
            partition_by,
            properties: options.properties.clone(),
            ..Definition::default()
        };
        let (mut target, clock) =
            (Target::new(request, definition.adopt_files()?, root)?, request.clock()?);

        let cast = Cast { mode: CastMode::Ansi, zone: clock.zone.clone() };
        for DataFile { add, .. } in &mut files {
            add.partition_values = partition_values(&add.path, &target.data.partitions, &cast)?;
            add.path = uri_path(&add.path).replace(':', "%3A");
        }
        let (plan, data) = statistics_plan(request, &target, Builder::new(&clock))?;
        target.data = data;
        Ok(Self { plan, files: numbered(files, 0), target })
    }

    /// Returns the job, which computes each file's statistics by passing its rows through the writer. The host must
    /// discard the files that the job writes.
    pub fn job(self) -> Result<JobPlan> {
        let scan =
            FileScan::choosing(self.plan.clone(), self.files.clone(), &self.target.data.root)?;
        let stages =
            vec![JobStage::of_files(self.plan.stage.name, vec![scan], StageOutput::Nothing)];
        let job = JobPlan { stages, targets: vec![self.target.clone()], ..JobPlan::default() };
        Ok(job.committing(move |reports, _| self.finish(&reports.into_iter().sum())))
    }

    fn finish(&self, report: &TaskReport) -> Result<Transaction> {
        let statistics = |add: Add| {
            Some((add.partition_values.get(FILE_COLUMN)?.as_ref()?.parse().ok()?, add.stats?))
        };
        let found: HashMap<usize, _> =
            report.actions().filter_map(|action| statistics(action.add?)).collect();
        let add = |(number, file): (usize, &DataFile)| {
            // A file without rows keeps the count that its footer gave.
            let stats = found.get(&number).cloned();
            Action::from(Add {
                stats: stats.or(file.add.stats.clone()),
                data_change: true,
                ..file.add.clone()
            })
        };
        let (adds, state) =
            (self.files.iter().enumerate().map(add).collect(), self.target.state.clone());
        let count = self.files.len() as u64;
        Ok(Transaction {
            parameters: json!({
                "numFiles": count.to_string(),
                "partitionedBy": json!(state.metadata.partition_columns).to_string(),
                "collectStats": "true",
                "sourceFormat": "parquet",
            }),
            metrics: vec![("numConvertedFiles", count)],
            readds_files: true,
            ..Transaction::redefining("CONVERT", None, state, adds)
        })
    }
}

/// Parses `partition_by` as DDL, or else as a list of bare names, which become string columns.
fn partition_columns(options: &ConvertRequest) -> Result<Schema> {
    let Some(text) = &options.partition_by else { return Ok(Schema::default()) };
    Schema::of_ddl(text).or_else(|error| {
        let names = split_list(text);
        let string =
            |name: &String| Column::new(split_path(name).join("."), Type::Atomic(DataType::String));
        let are_bare = names.iter().all(|name| !name.contains(' '));
        if are_bare {
            Ok(Schema { columns: names.iter().map(string).collect() })
        } else {
            Err(error)
        }
    })
}

/// Returns the decoded name and value of each `name=value` folder in a file's path, outermost first. An empty value and
/// Hive's default partition are `None`.
pub fn folder_values(path: &str) -> Vec<(String, Option<String>)> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let value = |text| Some(decoded(text)).filter(|text| !text.is_empty() && text != NULL_FOLDER);
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    let pairs = folders.filter_map(|name| name.split_once('='));
    pairs.map(|(name, text)| (decoded(name), value(text))).collect()
}

/// Parses a file's partition values from its path. Fails unless the folders name exactly `columns`, in order.
fn partition_values(path: &str, columns: &[Field], cast: &Cast) -> Result<Values> {
    let found = folder_values(path);
    if !found
        .iter()
        .map(|(name, _)| name_key(name))
        .eq(columns.iter().map(|column| name_key(&column.name)))
    {
        let advice =
            match Vec::from_iter(found.iter().map(|(name, _)| format!("{name} TYPE"))).join(", ") {
                none if none.is_empty() => "It lies in no partition folder".into(),
                names => format!("Its folders need --partition-by '{names}'"),
            };
        let message = format!("{path} does not have the table's partition columns. {advice}");
        return Err(Error::spark("DELTA_UNEXPECTED_NUM_PARTITION_COLUMNS_FROM_FILE_NAME", message));
    }
    let value = |(column, (_, text)): (&Field, &(_, Option<String>))| {
        let value = respelled(text.as_deref(), column, cast).map_err(|cause| {
            let message = format!(
                "the folder of {path} has no {} for `{}`: {cause}",
                column.data_type, column.name
            );
            Error::spark("DELTA_PARTITION_COLUMN_CAST_FAILED", message)
        })?;
        Ok((column.physical_name.clone(), value))
    };
    columns.iter().zip(&found).map(value).collect()
}

/// Plans a write with one output file for each input file. The output's only partition value is the input's file id,
/// which ties the statistics back to that file.
fn statistics_plan(
    request: &Request,
    target: &Target,
    build: Builder<'_>,
) -> Result<(Plan, Arc<Layout>)> {
    let mut scope = Scope::new(&target.schema);
    let row: Vec<_> =
        (0..target.schema.fields.len()).map(|index| scope.table_column(index)).collect();
    let mut route = target.new_rows_route(&row, target.checks(&row, build)?);
    route.columns.truncate(target.data.fields.len());
    route.columns.extend([scope.file_number(), literal::null_of(&DataType::String)]);
    let layout = Layout {
        partitions: vec![Field::new(FILE_COLUMN, DataType::Long)],
        target_bytes: usize::MAX,
        max_rows: u64::MAX,
        codec: Some(Codec::UNCOMPRESSED),
        ..Layout::clone(&target.data)
    };
    scope.prune_fields(route.expressions())?;
    let (scan, constants) = scope.into_scan(None, route.reads(), request.zone()?);
    let layout = Arc::new(layout);
    let operators = vec![OperatorPlan::Write(layout.clone(), vec![route])];
    let stage = Stage {
        name: "collect statistics",
        input: Input::Splits(scan.clone()),
        operators,
        output: [].into(),
    };
    Ok((Plan { stage, scan, constants, command: request.command.clone() }, layout))
}
