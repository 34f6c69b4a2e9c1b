//! Commands as Spark jobs. The JSON here is private: the plugin ships in one jar with this library.
//!
//! Every call plans the job again from its description. The driver's description lists the table's
//! files; a task's does not, and the task is given its own.

mod description;
mod options;
mod source;
mod task;

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use weir_engine::storage::Storage;
use weir_host::{job, vacancy};
use weir_planner::{Schema, Slots, SparkScan, TaskReport, metrics_object};

pub use task::start;

use crate::Result;
use crate::counter::SparkKeyCounter;
use crate::host::Host;
use description::Description;

#[derive(Deserialize)]
struct JobProgress {
    slots: Slots,
    /// The reports of the stage that read the source, once it has run.
    source: Option<Vec<TaskReport>>,
}

/// Dispatches a call from the driver by its name. `job`, `argument` and the result are JSON.
pub fn call(name: &str, job: &[u8], argument: &[u8], host: Host) -> Result<Value> {
    match name {
        "check" => parse::<Description>(job)?.check(),
        "check scan" => check_scan(job),
        "select files" => parse::<Description>(job)?.select_files(),
        "prepare batch" => parse::<Description>(job)?.prepare_batch(parse(argument)?, &host),
        "list changes" => parse::<Description>(job)?.list_changes(parse(argument)?, &host),
        "describe changes" => parse::<Description>(job)?.describe_changes(),
        "assign" => assign(parse(job)?, parse(argument)?),
        "finish" => finish(parse(job)?, parse(argument)?, host),
        "tidy" => Ok(host.delete_all(&parse::<Vec<String>>(argument)?).map(|()| Value::Null)?),
        "merge counts" => SparkKeyCounter::merged(job, argument),
        _ => Err(unknown(name)),
    }
}

/// Fails if Weir cannot run the scan, and otherwise returns the schema of its batches.
fn check_scan(plan: &[u8]) -> Result<Value> {
    let no_keys = |_: &_, _: &_| Err(weir_planner::Error::Request("it has a join's keys".into()));
    Ok(json!(Schema::of_fields(&SparkScan::from_json(plan)?.stage(no_keys)?.output)))
}

/// Returns the stages that can start, and the description to send to their tasks.
fn assign(job: Description, progress: JobProgress) -> Result<Value> {
    let source = progress.source.map(|reports| reports.into_iter().sum());
    let outline = job.clone().for_tasks(source.as_ref());
    Ok(
        json!({"stages": job.plan()?.assign(progress.slots, source.as_ref())?, "description": outline}),
    )
}

/// Returns what Delta's transaction needs, and the files for the `tidy` call to delete after the commit.
fn finish(job: Description, reports: Vec<(usize, TaskReport)>, mut host: Host) -> Result<Value> {
    let (root, now, creates_table) = (job.root(), job.now, job.creates_table());
    host.discards = job.is_dry()?;
    let plan = job.plan()?;
    let mut by_stage = vec![Vec::new(); plan.stages.len()];
    for (stage, report) in reports {
        by_stage.get_mut(stage).ok_or_else(|| unknown("a stage that the job lacks"))?.push(report);
    }
    let sums = by_stage.into_iter().map(|reports| reports.into_iter().sum()).collect();
    let started = SystemTime::UNIX_EPOCH + Duration::from_micros(now.unsigned_abs());
    let tidy_at = (!host.discards && !creates_table).then_some(now / 1000);
    let (mut transaction, mut spare) =
        job::finish(&plan, sums, started.elapsed().unwrap_or_default(), tidy_at, &root, &host)?;
    if creates_table && !host.discards {
        spare = vacancy::claims(&root, &host)?;
    }
    // Delta's transaction has these already.
    transaction.actions.retain(|action| action.protocol.is_none() && action.meta_data.is_none());
    Ok(json!({
        "operation": transaction.operation,
        "parameters": transaction.parameters,
        "metrics": metrics_object(&transaction.metrics),
        "actions": transaction.actions,
        "schema": transaction.state.metadata.schema_string,
        "tidy": spare,
    }))
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(json)?)
}

fn unknown(name: &str) -> crate::Error {
    weir_engine::Error::Internal(format!("the plugin asks for {name}")).into()
}
