//! A read of changes. The stage `identities` sends row ids by their value, `pair` sends the survivors'
//! positions by file, and `rows` gives Spark the result.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use weir_engine::exec::Context;
use weir_host::Commits;
use weir_host::location::Root;
use weir_planner::actions::Metadata;
use weir_planner::changes::{self, Changes, History};
use weir_planner::{ChangesRequest, Command, DataFile, Schema};

use super::options::Options;
use super::parts::{Parts, Work, first_stage, over_files, position_messages};
use super::{Common, parse};
use crate::host::Host;
use crate::{Error, Result};

#[derive(Deserialize)]
struct Job {
    common: Common,
    options: Options,
    history: Option<History>,
}

/// What the query wants of the rows.
#[derive(Default, Deserialize)]
struct Wanted {
    columns: Option<Vec<String>>,
    condition: Option<String>,
}

impl Job {
    fn plan(self, Wanted { columns, condition }: Wanted) -> Result<Changes> {
        let (changes, root) = (
            ChangesRequest { columns, condition, ..self.options.changes()? },
            Root::new(&self.common.root),
        );
        let history =
            self.history.ok_or_else(|| super::unknown("changes that it has not listed"))?;
        let locate = |file: &mut DataFile| {
            Ok(root.resolve(&file.add.path).map(|location| file.location = location)?)
        };
        Ok(Changes::new(
            &self.common.request(Command::Changes(changes.clone())),
            &changes,
            history,
            locate,
        )?)
    }
}

/// `latest` is the table's latest version, and its metadata there. Gives the range's commits.
pub fn list(job: &[u8], latest: &[u8], host: &Host, context: &Context) -> Result<Value> {
    let (job, (version, metadata)): (Job, _) = (parse(job)?, parse(latest)?);
    let (request, root) = (job.options.changes()?, Root::new(&job.common.root));
    let options = changes::Options::new(
        &request,
        &job.common.request(Command::Changes(request.clone())).zone()?,
    )?;
    let commits = Commits::list(&root, version, metadata, context)?;
    let versions = options.versions(&commits)?;
    Ok(json!(commits.history(versions, |version| Ok::<_, Error>(Metadata::from_json(
        &host.metadata_at(version)?
    )?))?))
}

pub fn describe(job: &[u8], wanted: &[u8]) -> Result<Value> {
    let changes = parse::<Job>(job)?.plan(parse(wanted)?)?;
    let files = changes.settled.len() + changes.unsettled.len();
    Ok(
        json!({"schema": Schema::of_fields(&changes.plan.output()), "files": files, "unsettled": changes.unsettled.len()}),
    )
}

pub fn task(job: &[u8], work: &Work) -> Result<Parts> {
    let (job, context, partitions) =
        (parse::<Job>(job)?, work.context.clone(), work.assignment.partitions);
    let root = job.common.root.clone();
    let mut changes = job.plan(Wanted::deserialize(&work.assignment.details)?)?;
    Ok(match (work.assignment.stage.as_str(), changes.pairing.stages.as_slice()) {
        ("identities", [identities, _]) => {
            let selection = Arc::new(changes.pairing.select_files(changes.unsettled)?);
            Parts::of([over_files(
                &work.exchanging(identities, vec![0], Vec::new()),
                &selection,
                |file| work.owns(file),
                &root,
                &context,
            )?])
        }
        ("pair", [_, pair]) => Parts::of([work.receive(pair)?])
            .then_send(move || position_messages(context.take_outcome().survivors, partitions)),
        _ => {
            let mut numbers = changes.unsettled.len()..;
            changes.settled.retain(|_| numbers.next().is_some_and(|number| work.owns(number)));
            let selection =
                Arc::new(changes.plan.select_files(changes.files(work.receive_positions()?)?)?);
            Parts::of([over_files(
                first_stage(&changes.plan)?,
                &selection,
                |_| true,
                &root,
                &context,
            )?])
        }
    })
}
