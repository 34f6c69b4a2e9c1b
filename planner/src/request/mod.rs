//! Requests: what a user asks of a table. Their JSON form is public, and versioned.

mod autocdc;
mod merge;
mod tables;

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::Deserialize;
use weir_engine::time::Zone;

pub use autocdc::{AdoptRequest, AutoCdcRequest, Envelope, ForgetRequest};
pub use merge::MergeRequest;
pub use tables::{
    AlterRequest, ConvertRequest, CreateRequest, HistoryRequest, RestoreRequest, SourceFormat,
    WriteMode, WriteRequest,
};

use crate::calendars::Calendars;
use crate::sql::Clock;
use crate::{ChangeReader, Error, Result};

const VERSION: u32 = 1;
/// The largest request, in MiB. It leaves room for an IN list of a million ids.
const MAX_MEBIBYTES: usize = 16;

/// A command, and the options that every command has.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    pub command: Command,
    /// The session time zone, which applies to timestamps written without a zone. UTC when absent.
    pub time_zone: Option<String>,
    pub strings: StringLayout,
    pub commit: CommitOptions,
    pub files: FileOptions,
    /// Restricts a scan, a count, an update or a delete to the rows that have one of these keys.
    pub keys: Option<KeyList>,
    /// Fixes `current_timestamp`, in microseconds since 1970, for a host that plans one request in several processes.
    pub now: Option<i64>,
    /// The Spark session's settings. Present only under Spark, where Delta makes the commit.
    pub spark_settings: Option<BTreeMap<String, String>>,
}

/// How Arrow output holds strings and binary values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StringLayout {
    #[default]
    Views,
    Offsets,
}

/// What a request does. In JSON it is the member with the command's name.
#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    Scan(ScanRequest),
    Count(CountRequest),
    Changes(ChangesRequest),
    Skew(SkewRequest),
    History(HistoryRequest),
    Create(CreateRequest),
    Convert(ConvertRequest),
    Write(Box<WriteRequest>),
    Alter(Box<AlterRequest>),
    Restore(RestoreRequest),
    Update(UpdateRequest),
    Delete(DeleteRequest),
    Merge(Box<MergeRequest>),
    AutoCdc(Box<AutoCdcRequest>),
    Adopt(Box<AdoptRequest>),
    Forget(ForgetRequest),
    Optimize(OptimizeRequest),
    Vacuum(VacuumRequest),
}

/// Returns the rows that meet a condition.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScanRequest {
    /// Columns or paths of fields, as SQL spells them. All the columns when absent.
    pub columns: Option<Vec<String>>,
    #[serde(rename = "where")]
    pub condition: Option<String>,
    pub limit: Option<u64>,
}

/// Counts the rows that meet a condition.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CountRequest {
    #[serde(rename = "where")]
    pub condition: Option<String>,
}

/// Returns the rows that a range of commits inserted, deleted or updated.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ChangesRequest {
    pub from_version: Option<u64>,
    pub from_timestamp: Option<String>,
    pub to_version: Option<u64>,
    pub to_timestamp: Option<String>,
    pub from_exclusive: bool,
    pub to_exclusive: bool,
    pub reader: ChangeReader,
    /// When absent, the tracked reader drops carry-overs.
    pub dedup: Option<Dedup>,
    pub compute_updates: bool,
    /// The location of a cursor file. If that file exists, it says where to start.
    pub cursor: Option<String>,
    /// This, `condition` and `limit` mean the same as in a scan.
    pub columns: Option<Vec<String>>,
    #[serde(rename = "where")]
    pub condition: Option<String>,
    pub limit: Option<u64>,
}

/// Which changes the tracked reader leaves out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dedup {
    None,
    DropCarryovers,
    NetChanges,
}

/// Finds the most frequent values of some columns.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SkewRequest {
    /// The key's columns, or paths of fields.
    pub by: Vec<String>,
    /// How many keys to report. Ten when absent.
    pub top: Option<usize>,
    #[serde(rename = "where")]
    pub condition: Option<String>,
}

/// Assigns new values in the rows that meet a condition.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UpdateRequest {
    /// The assignments, each as `column = expression`.
    pub set: Vec<String>,
    #[serde(rename = "where")]
    pub condition: Option<String>,
}

/// Deletes the rows that meet a condition.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeleteRequest {
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Must be set to delete every row, so that a forgotten condition deletes nothing.
    #[serde(default)]
    pub all: bool,
}

/// Rewrites files without changing their rows.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct OptimizeRequest {
    /// Whether to also rewrite every file that has a deletion vector, without its deleted rows.
    pub purge: bool,
    /// For a table that is not clustered, the columns whose ranges each new file should keep narrow.
    pub zorder_by: Vec<String>,
    /// A condition on partition columns.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// For a clustered table, whether files that are clustered already are rewritten too.
    pub full: bool,
}

/// Deletes the files that no retained version needs.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct VacuumRequest {
    /// How long removed files are kept. When absent, the table's own retention applies.
    pub retain_hours: Option<u32>,
    /// Whether `retain_hours` may be shorter than the table's retention.
    pub no_retention_check: bool,
}

/// A file of keys, which limits a command to the rows that have one of them.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyList {
    /// The location of a file that has the columns `on`.
    pub from: String,
    /// This and `source_options` mean the same as in a `write`.
    pub source_format: Option<SourceFormat>,
    #[serde(default)]
    pub source_options: BTreeMap<String, String>,
    pub on: Vec<String>,
}

/// How a command that writes makes its commit.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommitOptions {
    #[serde(default)]
    pub dry_run: bool,
    /// With `batch_id`, makes the command do nothing if this application has committed that batch or a later one.
    pub app_id: Option<String>,
    pub batch_id: Option<i64>,
    /// The version to read instead of the latest. The command fails if a later commit conflicts with it.
    pub read_version: Option<u64>,
    /// The id that the table must have, so that the command cannot change another that has taken its place.
    pub table_id: Option<String>,
    /// Entries for the commit's `commitInfo`, beside those that every commit has.
    #[serde(default)]
    pub info: BTreeMap<String, serde_json::Value>,
}

/// Options for new data files, which override the table's properties.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileOptions {
    pub compression: Option<String>,
    /// The target size of a file, in bytes.
    pub target_size: Option<NonZeroU64>,
}

impl Command {
    fn takes_batch_id(&self) -> bool {
        matches!(
            self,
            Self::Write(_)
                | Self::Update(_)
                | Self::Delete(_)
                | Self::Merge(_)
                | Self::AutoCdc(_)
                | Self::Forget(_)
        )
    }

    fn takes_read_version(&self) -> bool {
        matches!(self, Self::Write(_) | Self::Update(_) | Self::Delete(_) | Self::Merge(_))
    }

    /// Whether the command can change the table or its files.
    pub fn writes(&self) -> bool {
        !matches!(
            self,
            Self::Scan(_) | Self::Count(_) | Self::Changes(_) | Self::Skew(_) | Self::History(_)
        )
    }
}

impl DeleteRequest {
    /// Returns the condition, if any. Fails unless the request has either `all`, or a condition or list of keys.
    pub(crate) fn condition(&self, has_keys: bool) -> Result<&Option<String>> {
        if self.all == (self.condition.is_some() || has_keys) {
            return Err(Error::Request("a delete needs `where` or `keys`, or else `all`".into()));
        }
        Ok(&self.condition)
    }
}

impl CommitOptions {
    /// Returns the application id and the batch id, if set. Fails if only one is set, or the application id is empty.
    pub fn batch(&self) -> Result<Option<(&str, i64)>> {
        if self.app_id.is_some() != self.batch_id.is_some() {
            return Err(Error::Request("`app_id` and `batch_id` go together".into()));
        }
        if self.app_id.as_deref() == Some("") {
            return Err(Error::Request("its application id is empty".into()));
        }
        Ok(self.app_id.as_deref().zip(self.batch_id))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RequestJson {
    version: u32,
    time_zone: Option<String>,
    #[serde(default)]
    strings: StringLayout,
    scan: Option<ScanRequest>,
    count: Option<CountRequest>,
    changes: Option<ChangesRequest>,
    skew: Option<SkewRequest>,
    history: Option<HistoryRequest>,
    create: Option<CreateRequest>,
    convert: Option<ConvertRequest>,
    write: Option<Box<WriteRequest>>,
    alter: Option<Box<AlterRequest>>,
    restore: Option<RestoreRequest>,
    update: Option<UpdateRequest>,
    delete: Option<DeleteRequest>,
    merge: Option<Box<MergeRequest>>,
    autocdc: Option<Box<AutoCdcRequest>>,
    adopt: Option<Box<AdoptRequest>>,
    forget: Option<ForgetRequest>,
    optimize: Option<OptimizeRequest>,
    vacuum: Option<VacuumRequest>,
    keys: Option<KeyList>,
    commit: Option<CommitOptions>,
    files: Option<FileOptions>,
}

impl Request {
    pub fn new(command: Command) -> Self {
        Self {
            command,
            time_zone: None,
            strings: StringLayout::default(),
            commit: CommitOptions::default(),
            files: FileOptions::default(),
            keys: None,
            now: None,
            spark_settings: None,
        }
    }

    /// Parses a request's public JSON form. Fails on more than 16 MiB, an unknown field or version, anything but
    /// exactly one command, or an option that the command does not take.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        if json.len() > MAX_MEBIBYTES << 20 {
            let cause = format!("it has more than {MAX_MEBIBYTES} MiB. Give a long list as `keys`");
            return Err(Error::Request(cause));
        }
        let json: RequestJson =
            simd_json::from_slice(&mut json.to_vec()).map_err(|error| match error.error() {
                simd_json::ErrorType::Serde(cause) => Error::Request(cause.clone()),
                _ => Error::Request(error.to_string()),
            })?;
        if json.version != VERSION {
            return Err(Error::Request(format!(
                "it has version {}, and this Weir reads version {VERSION}",
                json.version
            )));
        }
        let commands = [
            json.scan.map(Command::Scan),
            json.count.map(Command::Count),
            json.changes.map(Command::Changes),
            json.skew.map(Command::Skew),
            json.history.map(Command::History),
            json.create.map(Command::Create),
            json.convert.map(Command::Convert),
            json.write.map(Command::Write),
            json.alter.map(Command::Alter),
            json.restore.map(Command::Restore),
            json.update.map(Command::Update),
            json.delete.map(Command::Delete),
            json.merge.map(Command::Merge),
            json.autocdc.map(Command::AutoCdc),
            json.adopt.map(Command::Adopt),
            json.forget.map(Command::Forget),
            json.optimize.map(Command::Optimize),
            json.vacuum.map(Command::Vacuum),
        ];
        let Ok([command]) = <[_; 1]>::try_from(Vec::from_iter(commands.into_iter().flatten()))
        else {
            return Err(Error::Request(
                "it needs exactly one command, such as `scan` or `update`".into(),
            ));
        };
        if (json.commit.is_some() || json.files.is_some()) && !command.writes() {
            return Err(Error::Request(
                "`commit` and `files` are for the commands that write".into(),
            ));
        }
        if !command.takes_read_version()
            && json.commit.as_ref().is_some_and(|commit| commit.read_version.is_some())
        {
            return Err(Error::Request(
                "`read_version` is for a write, an update, a delete or a merge".into(),
            ));
        }
        if json.keys.is_some()
            && !matches!(
                command,
                Command::Scan(_) | Command::Count(_) | Command::Update(_) | Command::Delete(_)
            )
        {
            return Err(Error::Request(
                "`keys` is for a scan, a count, an update or a delete".into(),
            ));
        }
        if !command.takes_batch_id()
            && json.commit.as_ref().is_some_and(|commit| commit.app_id.is_some())
        {
            return Err(Error::Request(
                "only a command that adds, changes or deletes rows takes a batch id".into(),
            ));
        }
        Ok(Self {
            command,
            time_zone: json.time_zone,
            strings: json.strings,
            commit: json.commit.unwrap_or_default(),
            files: json.files.unwrap_or_default(),
            keys: json.keys,
            now: None,
            spark_settings: None,
        })
    }

    /// Returns the clock for binding expressions. Unless `now` is set, each call reads the system time again.
    pub(crate) fn clock(&self) -> Result<Clock> {
        let started = Clock::start(self.zone()?);
        let calendars = self.spark_settings.as_ref().map(Calendars::of).unwrap_or_default();
        Ok(Clock { now: self.now.unwrap_or(started.now), calendars, ..started })
    }

    /// Returns the request with `current_timestamp` fixed, so that every plan made from it has the same value.
    pub fn started(&self) -> Result<Self> {
        Ok(Self { now: Some(self.clock()?.now), ..self.clone() })
    }

    /// Parses the request's time zone, which defaults to UTC.
    pub fn zone(&self) -> Result<Zone> {
        Ok(self.time_zone.as_deref().map_or(Ok(Zone::utc()), Zone::parse)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_is_read() {
        let json = br#"{"version": 1, "time_zone": "+01:00", "scan": {"columns": ["a"], "where": "a > 1", "limit": 5}}"#;
        let scan = ScanRequest {
            columns: Some(vec!["a".into()]),
            condition: Some("a > 1".into()),
            limit: Some(5),
        };
        let expected =
            Request { time_zone: Some("+01:00".into()), ..Request::new(Command::Scan(scan)) };
        assert_eq!(Request::from_json(json).unwrap(), expected);
    }

    #[test]
    fn a_bad_request_is_refused_with_its_cause() {
        for (json, cause) in [
            (r#"{"version": 1, "scan": {"wher": "a"}}"#, "unknown field `wher`"),
            (r#"{"version": 1, "scan": {}, "extra": 1}"#, "unknown field `extra`"),
            (r#"{"version": 2, "scan": {}}"#, "version 2"),
            (r#"{"scan": {}}"#, "missing field `version`"),
            (r#"{"version": 1, "scan": {}, "count": {}}"#, "exactly one"),
            (r#"{"version": 1"#, "not valid"),
            ("", "not valid"),
        ] {
            let message = Request::from_json(json.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(cause), "{json}: {message}");
        }
    }
}
