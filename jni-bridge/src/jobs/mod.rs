//! Commands as Spark jobs. The JSON here is private: the plugin ships in one jar with this library.
//!
//! The driver's calls make a job's description and read its reports. Each task plans the command again
//! from that description, and runs one stage over its share. Its output is messages, which Spark's
//! shuffle takes to the partitions that they name; the last partition is the driver's.

mod autocdc;
mod changes;
mod edit;
mod options;
mod parts;
mod source;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use weir_engine::exec::{Context, MemoryBudget, Source};
use weir_planner::{Command, Request};

use crate::Result;
use crate::counter::Counter;
use crate::host::Host;

/// What every job has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Common {
    /// The location of the table's folder.
    root: String,
    time_zone: String,
    /// The one value of `current_timestamp`, in microseconds since 1970.
    now: i64,
    /// The session's settings that have been set.
    #[serde(default)]
    settings: BTreeMap<String, String>,
}

/// One task's part in a job.
#[derive(Clone, Deserialize)]
pub struct Assignment {
    stage: String,
    /// It is number `share` of `shares`, and sends its messages to `partitions` tasks.
    share: usize,
    shares: usize,
    partitions: usize,
    memory: usize,
    spill: String,
    #[serde(default)]
    details: Value,
}

pub fn call(name: &str, job: &[u8], argument: &[u8], host: Host) -> Result<Value> {
    let context = Context::new(Arc::new(host.clone()));
    match name {
        "check edit" => edit::check(job),
        "prepare batch" => autocdc::prepare(job, argument, &context),
        "check events" => autocdc::check_events(job, argument),
        "finish batch" => autocdc::finish(job, argument, host),
        "tidy" => autocdc::tidy(argument, &context),
        "list changes" => changes::list(job, argument, &host, &context),
        "describe changes" => changes::describe(job, argument),
        "merge counts" => Counter::merged(job, argument),
        _ => Err(unknown(name)),
    }
}

pub fn start(
    job: &[u8],
    assignment: &[u8],
    mut host: Host,
) -> Result<(Box<dyn Source>, Arc<Context>)> {
    let assignment: Assignment = parse(assignment)?;
    host.discards = assignment.details["dryRun"] == true;
    let mut context = Context::new(Arc::new(host.clone()));
    (context.memory, context.spill_folder) =
        (MemoryBudget::new(assignment.memory), assignment.spill.clone().into());
    let work = parts::Work { assignment, host, context: Arc::new(context) };
    let parts = match work.assignment.stage.as_str() {
        "edit" => edit::task(job, &work)?,
        "events" | "stored" | "merge" | "retire" => autocdc::task(job, &work)?,
        "identities" | "pair" | "rows" => changes::task(job, &work)?,
        other => return Err(unknown(other)),
    };
    Ok((Box::new(parts), work.context))
}

impl Common {
    fn request(&self, command: Command) -> Request {
        Request {
            time_zone: Some(self.time_zone.clone()),
            now: Some(self.now),
            spark_settings: Some(self.settings.clone()),
            ..Request::new(command)
        }
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(json)?)
}

fn unknown(name: &str) -> crate::Error {
    weir_engine::Error::Internal(format!("the plugin asks for {name}")).into()
}
