//! The plugin's description of a command, and the calls on the driver that check and complete it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_engine::exec::Context;
use weir_host::location::Root;
use weir_host::{Commits, hidden, vacancy};
use weir_planner::actions::{Add, Metadata};
use weir_planner::autocdc::{AutoCdc, AutoCdcOptions, Existing};
use weir_planner::changes::{self, Changes, History};
use weir_planner::{
    ChangesRequest, Command, CountRequest, DataFile, DeleteRequest, Edit, JobPlan, Merge,
    MergeRequest, Plan, Request, ScanRequest, Schema, TableSchema, TableState, TaskReport,
    UpdateRequest, numbered,
};

use super::options::SparkOptions;
use super::unknown;
use crate::host::Host;
use crate::{Error, Result};

/// Everything from which a command is planned. Each task plans it again, so no plan is serialized.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    command: CommandKind,
    /// The location of the table's folder.
    root: String,
    time_zone: String,
    /// The one value of `current_timestamp`, in microseconds since 1970.
    pub now: i64,
    /// The session's settings that have been set.
    settings: BTreeMap<String, String>,
    /// The options of the DataFrame reader or writer.
    #[serde(default)]
    options: SparkOptions,
    /// The table's protocol and metadata, once Delta's transaction has taken them.
    state: Option<TableState>,
    /// The schema of Spark's rows.
    source: Option<Schema>,
    /// The size of the source's rows and the memory of one task, both in bytes.
    source_size: Option<(u64, u64)>,
    /// The table's metadata before a MERGE evolved it.
    analyzed_metadata: Option<Metadata>,
    /// An UPDATE's assignments, a MERGE's clauses, or the columns that a query wants.
    columns: Option<Vec<String>>,
    condition: Option<String>,
    /// The files that a statement may change, or that a scan may read.
    #[serde(default)]
    files: Vec<Add>,
    existing: Option<Existing>,
    /// The report of AutoCDC's first stage, which the tasks of later stages need.
    surveyed: Option<TaskReport>,
    history: Option<History>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum CommandKind {
    Update,
    Delete,
    Merge,
    AutoCdc,
    Changes,
    /// `Scan` and `Count` only select files, and have no job.
    Scan,
    Count,
}

impl Description {
    /// Plans the command's job. Fails for a scan or a count, which have none.
    pub fn plan(mut self) -> Result<JobPlan> {
        let root = self.root();
        let files = std::mem::take(&mut self.files).into_iter().map(|add| root.locate(add));
        let files = files.collect::<weir_engine::Result<_>>()?;
        Ok(match self.command {
            CommandKind::Update | CommandKind::Delete => self.edit()?.job(files, None)?,
            CommandKind::Merge => {
                let (bytes, memory) = self.source_size.unwrap_or_default();
                self.merge()?.job(files)?.for_source_of(bytes, memory)
            }
            CommandKind::AutoCdc => {
                let (surveyed, job) = (self.surveyed.take(), self.batch()?.job(None)?);
                surveyed.map(|report| job.check_source(&report)).transpose()?;
                job
            }
            CommandKind::Changes => self.changes()?.job(root.as_str())?,
            CommandKind::Scan | CommandKind::Count => return Err(unknown("a job for a scan")),
        })
    }

    /// Returns the description to send to tasks. It plans to the same stages, but has no file lists, so its
    /// size does not grow with the table. `source` is the report of the stage that read the source.
    pub fn for_tasks(mut self, source: Option<&TaskReport>) -> Self {
        self.surveyed = source.filter(|_| self.command == CommandKind::AutoCdc).cloned();
        self.files.clear();
        self.existing.iter_mut().for_each(Existing::forget_files);
        self.history.iter_mut().for_each(History::forget_files);
        self
    }

    pub fn root(&self) -> Root {
        Root::new(&self.root)
    }

    /// Returns the schema of Spark's source rows, which is empty if the command has no source.
    pub fn source(&self) -> TableSchema {
        TableSchema::of_fields(self.source.as_ref().map_or_else(Vec::new, Schema::fields))
    }

    /// Whether this is a dry run, which only AutoCDC supports here.
    pub fn is_dry(&self) -> Result<bool> {
        Ok(self.command == CommandKind::AutoCdc && self.options.clone().autocdc()?.1.dry_run)
    }

    /// Whether this is an AutoCDC batch whose target does not exist yet.
    pub fn creates_table(&self) -> bool {
        self.command == CommandKind::AutoCdc && self.existing.is_none()
    }

    /// Fails if Weir cannot run the statement. Otherwise returns whether the statement must read any rows.
    pub fn check(self) -> Result<Value> {
        if self.command != CommandKind::Merge {
            return Ok(json!({"readsRows": self.edit()?.reads_rows}));
        }
        // Without keys the source could not be shuffled, and Spark may find keys that Weir does not.
        if !self.merge()?.has_keys() {
            let what = "a MERGE in Spark whose ON condition has no equality between the two sides";
            return Err(weir_engine::Error::Unsupported(what.into()).into());
        }
        Ok(json!({"readsRows": true}))
    }

    /// Returns the indexes of the files that must be read for the condition. For a count, it also returns the
    /// number of matching rows in the other files.
    pub fn select_files(self) -> Result<Value> {
        let condition = self.condition.clone();
        let request = self.request(match self.command {
            CommandKind::Count => Command::Count(CountRequest { condition }),
            _ => Command::Scan(ScanRequest { condition, ..ScanRequest::default() }),
        });
        let state = self.state.ok_or_else(|| unknown("a scan without its table"))?;
        let files = self.files.into_iter().map(|add| DataFile { add, ..DataFile::default() });
        let plan = Plan::new(&request, &TableSchema::of_delta(&state.metadata)?)?;
        let selection = plan.select_files(numbered(files.collect(), 0))?;
        let indexes = Vec::from_iter(selection.files.iter().map(|file| file.id));
        Ok(json!({"places": indexes, "counted": selection.counted}))
    }

    /// Opens an AutoCDC target, and returns it with the protocol and metadata that the batch needs. If the
    /// batch was already applied, returns only the last batch id. Without a `snapshot`, it checks that the
    /// folder is free for a new table, and claims it unless this is a dry run.
    pub fn prepare_batch(
        mut self,
        snapshot: Option<hidden::Snapshot>,
        host: &Host,
    ) -> Result<Value> {
        let ((request, commit), root) = (self.options.clone().autocdc()?, self.root());
        let (arguments, batch) = (AutoCdcOptions::new(&request)?, commit.batch()?);
        match snapshot
            .map(|snapshot| hidden::open(snapshot, &arguments, batch, &root, host))
            .transpose()?
        {
            Some(Ok(existing)) => self.existing = Some(existing),
            Some(Err(last)) => return Ok(json!({"applied": last})),
            None => vacancy::check(&root, host)?,
        }
        let (existing, plan) = (json!(self.existing), self.batch()?);
        if plan.events.uses_file_metadata() {
            let what =
                "`_metadata` of a DataFrame's files in an option. Select it into a column first";
            return Err(weir_engine::Error::Unsupported(what.into()).into());
        }
        if existing.is_null() && !commit.dry_run {
            vacancy::claim(&root, host)?;
        }
        Ok(json!({"existing": existing, "state": plan.state(), "dryRun": commit.dry_run}))
    }

    /// Returns the commits in the requested range, given the table's latest version and its metadata.
    pub fn list_changes(self, (version, metadata): (u64, Metadata), host: &Host) -> Result<Value> {
        let (request, context) =
            (self.options.clone().changes()?, Context::new(Arc::new(host.clone())));
        let zone = self.request(Command::Changes(request.clone())).zone()?;
        let (options, root) = (changes::RangeOptions::new(&request, &zone)?, self.root());
        let commits = Commits::list(&root, version, metadata, &context)?;
        let metadata_at =
            |version| Ok::<_, Error>(Metadata::from_json(&host.metadata_at(version)?)?);
        let versions = options.versions(&commits)?;
        Ok(json!(commits.history(versions, metadata_at)?))
    }

    /// Fails if Weir cannot run the read of changes, and otherwise returns its schema.
    pub fn describe_changes(self) -> Result<Value> {
        Ok(json!(Schema::of_fields(&self.changes()?.plan.output())))
    }

    fn edit(self) -> Result<Edit> {
        let (set, condition) = (self.columns.clone().unwrap_or_default(), self.condition.clone());
        let request = self.request(match self.command {
            CommandKind::Update => Command::Update(UpdateRequest { set, condition }),
            _ => Command::Delete(DeleteRequest { all: condition.is_none(), condition }),
        });
        Ok(Edit::new(
            &request,
            self.state.ok_or_else(|| unknown("a statement without its table"))?,
            &self.root,
        )?)
    }

    fn merge(self) -> Result<Merge> {
        let (on, when) = (self.condition.clone(), self.columns.clone().unwrap_or_default());
        let options = MergeRequest { on, when, ..MergeRequest::default() };
        let (request, source) =
            (self.request(Command::Merge(options.clone().into())), self.source());
        let (state, metadata) = self
            .state
            .zip(self.analyzed_metadata)
            .ok_or_else(|| unknown("a MERGE without its table"))?;
        let old = TableState { metadata, ..state.clone() };
        Ok(Merge::new(&request, &options, &source, (old, Some(state)), &self.root)?)
    }

    fn batch(self) -> Result<AutoCdc> {
        let (batch, commit) = self.options.clone().autocdc()?;
        let arguments = AutoCdcOptions::new(&batch)?;
        let request = Request { commit, ..self.request(Command::AutoCdc(batch.into())) };
        Ok(AutoCdc::new(&request, arguments, self.source(), self.existing, self.state, &self.root)?)
    }

    fn changes(self) -> Result<Changes> {
        let (columns, condition, root) =
            (self.columns.clone(), self.condition.clone(), self.root());
        let changes = ChangesRequest { columns, condition, ..self.options.clone().changes()? };
        let request = self.request(Command::Changes(changes.clone()));
        let history = self.history.ok_or_else(|| unknown("changes that it has not listed"))?;
        let locate = |file: &mut DataFile| {
            Ok(root.resolve(&file.add.path).map(|location| file.location = location)?)
        };
        Ok(Changes::new(&request, &changes, history, locate)?)
    }

    fn request(&self, command: Command) -> Request {
        Request {
            time_zone: Some(self.time_zone.clone()),
            now: Some(self.now),
            spark_settings: Some(self.settings.clone()),
            ..Request::new(command)
        }
    }
}
