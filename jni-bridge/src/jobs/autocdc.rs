//! A batch of AutoCDC.
//!
//! | Stage | Takes | Sends |
//! |---|---|---|
//! | `events` | Spark's rows | Events by key; every key to one more partition; a report |
//! | `stored` | That one partition, in every task | The stored rows of those keys, by key |
//! | `merge` | Both, by key | Retired positions, by file; a report |
//! | `retire` | Those positions | A report |

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::{Value, json};
use weir_engine::exec::{Context, OperatorPlan, Stage, Task};
use weir_host::location::Root;
use weir_host::source::RowSource;
use weir_host::{hidden, vacancy};
use weir_planner::autocdc::{Arguments, AutoCdc, Existing, Report};
use weir_planner::{Command, CommitOptions, Schema, TableSchema, TableState, metrics_object};

use super::options::Options;
use super::parts::{Parts, Work, first_stage, json_message, over_files, position_messages};
use super::source::SparkRows;
use super::{Common, parse};
use crate::Result;
use crate::host::Host;

#[derive(Deserialize)]
struct Job {
    common: Common,
    options: Options,
    /// The schema of Spark's rows.
    source: Schema,
    existing: Option<Existing>,
    /// The target's protocol and metadata, once Delta's transaction has taken them.
    state: Option<TableState>,
}

impl Job {
    fn plan(self) -> Result<(AutoCdc, CommitOptions)> {
        let (request, commit) = self.options.autocdc()?;
        let (arguments, source) =
            (Arguments::new(&request)?, TableSchema::of_fields(self.source.fields()));
        let request = self.common.request(Command::AutoCdc(request.into()));
        Ok((
            AutoCdc::new(
                &request,
                arguments,
                source,
                self.existing,
                self.state,
                &self.common.root,
            )?,
            commit,
        ))
    }
}

/// Gives the batch that makes this one needless; or else the target as it is, and as it will be.
pub fn prepare(job: &[u8], snapshot: &[u8], context: &Context) -> Result<Value> {
    let mut job: Job = parse(job)?;
    let ((request, commit), root) = (job.options.clone().autocdc()?, Root::new(&job.common.root));
    let (arguments, batch) = (Arguments::new(&request)?, commit.batch()?);
    if let Some(snapshot) = parse(snapshot)? {
        match hidden::open(snapshot, &arguments, batch, &root, &*context.storage)? {
            Ok(existing) => job.existing = Some(existing),
            Err(last) => return Ok(json!({"applied": last})),
        }
    } else {
        vacancy::check(&root, &*context.storage)?;
    }
    let (existing, (plan, _)) = (json!(job.existing), job.plan()?);
    if plan.events.uses_file_metadata() {
        let what = "`_metadata` of a DataFrame's files in an option. Select it into a column first";
        return Err(weir_engine::Error::Unsupported(what.into()).into());
    }
    if existing.is_null() && !commit.dry_run {
        vacancy::claim(&root, &*context.storage)?;
    }
    Ok(
        json!({"existing": existing, "state": plan.state(), "storedFiles": plan.stored_file_count(), "repairsState": plan.repairs_state(), "dryRun": commit.dry_run}),
    )
}

pub fn check_events(job: &[u8], reports: &[u8]) -> Result<Value> {
    parse::<Job>(job)?.plan()?.0.check_events(&sum(reports)?)?;
    Ok(Value::Null)
}

/// Stores the manifest, and gives what Delta's transaction needs.
pub fn finish(job: &[u8], reports: &[u8], mut host: Host) -> Result<Value> {
    let job: Job = parse(job)?;
    let (root, elapsed) =
        (Root::new(&job.common.root), started(&job.common).elapsed().unwrap_or_default());
    let is_new = job.existing.is_none();
    let (now, (plan, commit)) = (job.common.now / 1000, job.plan()?);
    let finished = plan.finish(&sum(reports)?, commit.batch()?, None, elapsed)?;
    host.discards = commit.dry_run;
    hidden::store(&finished, &root, &host)?;
    let spare = (!commit.dry_run).then(|| match is_new {
        true => vacancy::claims(&root, &host),
        false => hidden::spare_files(&finished, now, &root, &host),
    });
    let transaction = &finished.transaction;
    let actions: Vec<_> = transaction
        .actions
        .iter()
        .filter(|action| action.protocol.is_none() && action.meta_data.is_none())
        .collect();
    Ok(json!({
        "operation": transaction.operation,
        "parameters": transaction.parameters,
        "metrics": metrics_object(&transaction.metrics),
        "actions": actions,
        "tidy": spare.transpose()?,
    }))
}

/// Deletes the spare files that [`finish`] listed, once the batch has committed.
pub fn tidy(spare: &[u8], context: &Context) -> Result<Value> {
    context.storage.delete_all(&parse::<Vec<String>>(spare)?)?;
    Ok(Value::Null)
}

pub fn task(job: &[u8], work: &Work) -> Result<Parts> {
    let job: Job = parse(job)?;
    let source = TableSchema::of_fields(job.source.fields());
    let (plan, context, partitions) =
        (Arc::new(job.plan()?.0), work.context.clone(), work.assignment.partitions);
    let (parts, reports_to) = match work.assignment.stage.as_str() {
        "events" => (events(&plan, source, work)?, partitions + 1),
        "stored" => return stored(plan, work),
        "merge" => {
            let context = context.clone();
            let positions = move || {
                position_messages(
                    context.report(|outcome| std::mem::take(&mut outcome.merged.retired)),
                    partitions,
                )
            };
            (Parts::of([work.receive(&plan.merge_stage()?)?]).then_send(positions), partitions)
        }
        _ => {
            let tasks = plan.retirements(work.receive_positions()?)?.into_iter().map(|retired| {
                let selection = Arc::new(retired.plan.select_files(retired.files)?);
                over_files(
                    first_stage(&retired.plan)?,
                    &selection,
                    |_| true,
                    &retired.root,
                    &context,
                )
            });
            (Parts::of(tasks.collect::<weir_engine::Result<Vec<_>>>()?), 0)
        }
    };
    Ok(parts.then_send(move || {
        Ok(vec![json_message(reports_to, &plan.report(&context.take_outcome())?)?])
    }))
}

fn events(plan: &AutoCdc, source: TableSchema, work: &Work) -> Result<Parts> {
    let rows = SparkRows {
        schema: source,
        host: work.host.clone(),
        partition: work.assignment.share as i64,
    };
    let mut stage = first_stage(&plan.events)?.clone();
    stage.operators.push(plan.survey(false));
    let copied = if plan.stored_file_count() > 0 { plan.surveyed_columns() } else { Vec::new() };
    let stage = work.exchanging(&stage, plan.keys(), copied);
    let feeds = rows.feeds(&plan.events, 1, &work.context)?.into_iter();
    let tasks = feeds.map(|feed| Task::new(&stage, feed, work.context.clone()));
    Ok(Parts::of(tasks.collect::<weir_engine::Result<Vec<_>>>()?))
}

fn stored(plan: Arc<AutoCdc>, work: &Work) -> Result<Parts> {
    let operators = vec![plan.survey(true), OperatorPlan::Discard];
    let keys = work.receive(&Stage { name: "keys", operators, ..plan.merge_stage()? })?;
    let work = work.clone();
    Ok(Parts::of([keys]).then(move || {
        let scans = work
            .context
            .report(|outcome| plan.stored_reads(&mut outcome.survey))?
            .into_iter()
            .map(|scan| {
                // Files are shared out before any is skipped, so that all tasks agree whatever they skip.
                let owned = scan.files.iter().enumerate().filter(|(number, _)| work.owns(*number));
                let owned: HashSet<_> = owned.map(|(_, file)| file.location.clone()).collect();
                let (stage, selection) = (
                    work.exchanging(first_stage(&scan.plan)?, plan.keys(), Vec::new()),
                    Arc::new(scan.plan.select_files(scan.files)?),
                );
                over_files(
                    &stage,
                    &selection,
                    |file| owned.contains(&selection.files[file].location),
                    &scan.root,
                    &work.context,
                )
            });
        Ok(Parts::of(scans.collect::<weir_engine::Result<Vec<_>>>()?))
    }))
}

fn sum(reports: &[u8]) -> Result<Report> {
    Ok(parse::<Vec<Report>>(reports)?.into_iter().sum())
}

fn started(common: &Common) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(common.now.unsigned_abs())
}
