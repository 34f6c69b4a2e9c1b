//! A request that changes a table: its tasks write new files, and one commit publishes them.

mod alter;
mod autocdc;
mod checksum;
mod commit;
mod convert;
mod create;
mod drafts;
mod edit;
mod follow;
mod guard;
mod hooks;
mod insert;
mod job;
mod merge;
mod optimize;
mod rebase;
mod restore;
mod site;
mod tail;
mod target;
mod vacuum;

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use weir_host::location::Root;
use weir_host::source::RowSource;
use weir_host::vacancy;
use weir_planner::commit::LogHead;
use weir_planner::{Command, Metrics, Request, Transaction, metrics_object};

pub use commit::commit;

use crate::{AsOf, Error, Result, Session};
use commit::{Committer, blame_rival};
use drafts::Drafts;
use rebase::RowsRead;
use vacuum::Vacuuming;

/// The most attempts at planning. It reads files that a VACUUM or another batch may be deleting, and is safe to repeat.
const PLANNING_TRIES: usize = 6;

/// A planned command that changes a table. Nothing is written until it is run.
pub struct WriteCommand {
    planned: Planned,
    drafts: Arc<Drafts>,
    session: Session,
    location: String,
    request: Request,
    started: Instant,
}

enum Planned {
    /// The application has already committed this batch id or a later one, so the write is skipped.
    AlreadyApplied(i64),
    /// There is nothing to do. The text says why, as a clause for a message.
    Idle(&'static str),
    Vacuum(Box<Vacuuming>),
    Mutation {
        root: Root,
        log_head: LogHead,
        mutation: Box<dyn Mutation>,
    },
}

/// What one command does before its commit.
trait Mutation: Send {
    fn explain(&self) -> Result<Vec<String>>;

    /// Returns the size in bytes of the files to read.
    fn bytes(&self) -> u64 {
        0
    }

    /// The source's columns as DDL, if their types were inferred.
    fn inferred_columns(&self) -> Option<String> {
        None
    }

    /// Whether the source's types were inferred from a sample, so that `run` may fail for that reason alone.
    fn guesses_types(&self) -> bool {
        false
    }

    /// Writes the new files under `root`, and returns the transaction to commit.
    fn run(&mut self, root: &Root, started: Instant) -> Result<Transaction>;

    /// After `run`, returns the rows that the result depends on, if the command can tell which those are.
    fn rows_read(&self) -> Option<&RowsRead> {
        None
    }

    /// The files to delete after the commit.
    fn spare_files(&self) -> &[String] {
        &[]
    }
}

/// What a command that writes has done.
#[derive(Debug, Clone, Default)]
pub struct Written {
    /// `None` when nothing was committed.
    pub version: Option<u64>,
    pub metrics: Metrics,
    /// The application's last batch id, if the write was skipped because that is this batch or a later one.
    pub applied_batch: Option<i64>,
    /// Why there was nothing to do, as a clause for a message.
    pub idle: Option<&'static str>,
    /// Delta's name for the command.
    pub operation: &'static str,
    /// What went wrong after the commit, and does not undo it.
    pub warning: Option<String>,
    /// The files that a dry run of VACUUM would delete, relative to the table's folder.
    pub files: Option<Vec<String>>,
    /// The files that VACUUM deleted, relative to the table's folder. They are left out of the JSON form.
    pub deleted_files: Vec<String>,
    /// In a dry run with a text source, the source's inferred columns as DDL.
    pub source_schema: Option<String>,
}

impl WriteCommand {
    /// Plans `request` against the table at `location`. It reads the log and opens any source, but changes nothing.
    pub fn plan(location: &str, request: &Request, session: &Session) -> Result<Self> {
        Self::plan_with(location, request, None, true, session)
    }

    /// Like [`WriteCommand::plan`], with the host's `rows` as the source. Fails unless the command is `write`, `merge`,
    /// `autocdc`, `adopt` or `forget`.
    pub fn plan_for_rows(
        location: &str,
        request: &Request,
        rows: Arc<dyn RowSource>,
        session: &Session,
    ) -> Result<Self> {
        match request.command {
            Command::Write(_)
            | Command::Merge(_)
            | Command::AutoCdc(_)
            | Command::Adopt(_)
            | Command::Forget(_) => Self::plan_with(location, request, Some(rows), false, session),
            _ => Err(Error::Options("only a command that has a source takes a stream".into())),
        }
    }

    fn plan_with(
        location: &str,
        request: &Request,
        rows: Option<Arc<dyn RowSource>>,
        may_guess: bool,
        session: &Session,
    ) -> Result<Self> {
        let (started, request) = (Instant::now(), &request.started()?);
        request.commit.batch()?;
        request.commit.own_info()?;
        let drafts = Arc::new(Drafts::new(session.context.storage.clone(), request.commit.dry_run));
        let plan = || {
            let drafting = session.with_storage(drafts.clone());
            match &request.command {
                Command::Create(options) => create::plan(location, request, options, drafting),
                Command::Convert(options) => convert::plan(location, request, options, drafting),
                Command::Write(options) => {
                    insert::plan(location, request, options, rows.clone(), may_guess, drafting)
                }
                Command::Merge(options) => {
                    merge::plan(location, request, options, rows.clone(), drafting)
                }
                Command::Alter(options) => alter::plan(location, request, options, drafting),
                Command::Restore(options) => restore::plan(location, request, options, drafting),
                Command::AutoCdc(batch) => {
                    autocdc::plan(location, request, batch, rows.clone(), drafting)
                }
                Command::Adopt(history) => {
                    autocdc::plan_to_adopt(location, request, history, rows.clone(), drafting)
                }
                Command::Forget(keys) => {
                    autocdc::plan_to_forget(location, request, keys, rows.clone(), drafting)
                }
                Command::Optimize(options) => optimize::plan(location, request, options, drafting),
                Command::Vacuum(options) => {
                    let table = site::open(location, AsOf::Latest, request, session)?;
                    Ok(Planned::Vacuum(Vacuuming::plan(table, options)?.into()))
                }
                _ => edit::plan(location, request, drafting),
            }
        };
        let (mut planned, mut last_failure) = (plan(), String::new());
        for _ in 1..PLANNING_TRIES {
            // The same failure twice in a row is not caused by a race.
            match planned
                .as_ref()
                .err()
                .filter(|error| error.may_be_deletion())
                .map(Error::to_string)
            {
                Some(failure) if failure != last_failure => {
                    (planned, last_failure) = (plan(), failure)
                }
                _ => break,
            }
        }
        Ok(Self {
            planned: planned?,
            drafts,
            session: session.clone(),
            location: location.into(),
            request: request.clone(),
            started,
        })
    }

    /// Describes what the command would do as lines of text, without running it.
    pub fn explain(&self) -> Result<Vec<String>> {
        Ok(match &self.planned {
            Planned::AlreadyApplied(last) => {
                vec![format!("do nothing: the application has applied batch {last}")]
            }
            Planned::Idle(cause) => vec![format!("do nothing: {cause}")],
            Planned::Vacuum(_) => {
                vec!["list the table's folder, and delete what no retained version needs".into()]
            }
            Planned::Mutation { mutation, .. } if mutation.guesses_types() => {
                Self::plan_with(&self.location, &self.request, None, false, &self.session)?
                    .explain()?
            }
            Planned::Mutation { log_head, mutation, .. } => log_head
                .read_version
                .iter()
                .map(|version| format!("version {version}"))
                .chain(mutation.explain()?)
                .collect(),
        })
    }

    /// Returns the size in bytes of the files to read, against which progress is measured.
    pub fn bytes(&self) -> u64 {
        if let Planned::Mutation { mutation, .. } = &self.planned { mutation.bytes() } else { 0 }
    }

    /// Runs the command and commits, unless this is a dry run or nothing changed. On failure it removes the files that
    /// it wrote, unless the commit may have succeeded.
    pub fn run(self) -> Result<Written> {
        let (root, log_head, mut mutation) = match self.planned {
            Planned::AlreadyApplied(last) => {
                return Ok(Written { applied_batch: Some(last), ..Written::default() });
            }
            Planned::Idle(cause) => return Ok(Written { idle: Some(cause), ..Written::default() }),
            Planned::Vacuum(vacuum) => return vacuum.run(self.request.commit.dry_run),
            Planned::Mutation { root, log_head, mutation } => (root, log_head, mutation),
        };
        if !self.request.commit.dry_run {
            guard::check(&root, &log_head, &self.session)?;
        }
        let creates_table = log_head.read_version.is_none();
        let transaction = match self.drafts.removed_on_failure(|| mutation.run(&root, self.started))
        {
            Err(_)
                if mutation.guesses_types()
                    && self.session.context.cancellation.check().is_ok() =>
            {
                return Self::plan_with(&self.location, &self.request, None, false, &self.session)?
                    .run();
            }
            run => run.map_err(|failure| blame_rival(failure, &root, &log_head, &self.session))?,
        };
        let mut written = self.drafts.removed_on_failure(|| {
            let transaction = transaction.with_info(self.request.commit.own_info()?);
            if self.request.commit.dry_run || transaction.actions.is_empty() {
                let Transaction { metrics, operation, .. } = transaction;
                let source_schema =
                    mutation.inferred_columns().filter(|_| self.request.commit.dry_run);
                return Ok(Written { metrics, operation, source_schema, ..Written::default() });
            }
            hooks::after(
                transaction,
                &root,
                self.request.time_zone.clone(),
                &self.session,
                |transaction| {
                    Committer::new(
                        &root,
                        transaction,
                        log_head,
                        &self.drafts.locations(),
                        &self.session,
                    )
                    .having_read(mutation.rows_read())
                    .run(drop)
                },
            )
        })?;
        let tidy = |_| -> Result<()> {
            let storage = &*self.session.context.storage;
            let claims = if creates_table { vacancy::claims(&root, storage)? } else { Vec::new() };
            match &[&claims, mutation.spare_files()].concat()[..] {
                [] => Ok(()),
                spare => Ok(storage.delete_all(spare).map_err(weir_engine::Error::Io)?),
            }
        };
        if let Some(Err(error)) = written.version.map(tidy) {
            written
                .warning
                .get_or_insert(format!("the commit is done, but old files are left: {error}"));
        }
        Ok(written)
    }
}

impl Written {
    /// Returns the operation metric `name`, or `None` if the command does not report it.
    pub fn metric(&self, name: &str) -> Option<u64> {
        self.metrics.iter().find(|(own, _)| *own == name).map(|(_, value)| *value)
    }

    /// Returns the public JSON form, which the CLI and the C library share.
    pub fn to_json(&self) -> Value {
        let mut json = json!({"version": self.version, "metrics": metrics_object(&self.metrics)});
        if let Some(batch) = self.applied_batch {
            json["applied_batch_id"] = batch.into();
        }
        if let Some(files) = &self.files {
            json["files"] = files.clone().into();
        }
        if let Some(schema) = &self.source_schema {
            json["source_schema"] = schema.as_str().into();
        }
        if let Some(warning) = &self.warning {
            json["warning"] = warning.as_str().into();
        }
        json
    }
}
