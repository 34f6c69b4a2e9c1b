//! A transaction: the actions that a command wants committed, and what it read to decide on them.
//!
//! A host tries to write [`Transaction::commit_actions`] as the next version. If another commit has taken that version,
//! the host passes the winner to [`Transaction::rebase_onto`], and retries with the same data files.

mod checksum;
mod conflict;
mod hooks;
mod rebase;

use serde_json::{Map, Value, json};
use weir_engine::exec::{SystemClock, WallClock};

pub use checksum::Checksum;
pub use conflict::Conflict;
pub(crate) use conflict::ReadSet;
pub use hooks::Hooks;
pub use rebase::{RowRebase, TableFolder};

use crate::TableState;
use crate::actions::{Action, Domain, Txn};
use crate::statistics::LogStatistics;

/// The metadata domain in which Delta stores the row id high-water mark.
pub const ROW_TRACKING_DOMAIN: &str = "delta.rowTracking";
/// A `commitInfo` key which says that Weir wrote this commit and all earlier ones. Reading the last commit is then
/// enough to know whether the table has other writers.
const SOLE_WRITER: &str = "weirIsSoleWriter";
const TIMESTAMPS_SINCE_VERSION: &str = "delta.inCommitTimestampEnablementVersion";
const TIMESTAMPS_SINCE_TIME: &str = "delta.inCommitTimestampEnablementTimestamp";
const HIGH_WATER_MARK: &str = "rowIdHighWaterMark";

/// The entries of `commitInfo` that readers parse, so that a user's value there could break them.
const RESERVED_INFO: &str = "clusterId engineInfo inCommitTimestamp isBlindAppend isolationLevel job notebook operation \
    operationMetrics operationParameters readVersion tags timestamp txnId version";
/// The entries that Delta defines but a user may set, provided that the value is a string.
const TEXT_INFO: [&str; 3] = ["userId", "userMetadata", "userName"];

/// A command's operation metrics, under Delta's names.
pub type Metrics = Vec<(&'static str, u64)>;

/// Returns the metrics as a JSON object with numeric values.
pub fn metrics_object(metrics: &Metrics) -> Value {
    metrics.iter().copied().collect()
}

/// The actions and metrics of a command, ready to be committed at whichever version is free.
#[derive(Debug, Clone)]
pub struct Transaction {
    pub operation: &'static str,
    pub parameters: Value,
    pub metrics: Metrics,
    /// The user's own entries for `commitInfo`.
    pub(crate) own_info: Map<String, Value>,
    /// The actions to commit. They may include a protocol and metadata, which create or redefine the table.
    pub actions: Vec<Action>,
    pub(crate) reads: ReadSet,
    /// The table's state after the commit.
    pub state: TableState,
    /// Whether the transaction adds files that the command did not write. File names then cannot identify the commit.
    pub readds_files: bool,
    /// Whether the transaction enables in-commit timestamps in a table that has earlier commits.
    pub(crate) starts_timestamps: bool,
}

/// What a new commit needs to know about the end of the log.
#[derive(Debug, Clone, Default)]
pub struct LogHead {
    /// The version that the command read. `None` if there was no table.
    pub read_version: Option<u64>,
    /// The first log file that the snapshot of `read_version` was built from.
    pub base: Option<BaseFile>,
    pub next_version: u64,
    /// The configuration of [`ROW_TRACKING_DOMAIN`].
    pub row_tracking: Option<String>,
    /// The last commit's in-commit timestamp, in milliseconds since 1970.
    pub commit_timestamp: Option<i64>,
    /// Whether any commit so far is another engine's.
    pub has_other_writers: bool,
}

/// The checkpoint that a snapshot starts from, or commit 0. Log cleanup deletes it before any later
/// commit, so while it is there, no later version can have been deleted and taken a second time.
#[derive(Debug, Clone)]
pub struct BaseFile {
    pub version: u64,
    pub name: String,
    pub size: u64,
    /// In milliseconds since 1970.
    pub modified: i64,
}

/// Whether `commit` is marked to say that Weir wrote it and all earlier commits.
pub fn is_weirs_alone(commit: &[Action]) -> bool {
    commit.iter().flat_map(|action| &action.commit_info).any(|info| info[SOLE_WRITER] == true)
}

impl crate::CommitOptions {
    /// Returns the user's entries for `commitInfo`. Fails on a reserved key, or a value that Delta could not parse.
    pub fn own_info(&self) -> crate::Result<Map<String, Value>> {
        let checked = |(key, value): (&String, &Value)| {
            let cause =
                if RESERVED_INFO.split_whitespace().chain([SOLE_WRITER]).any(|own| own == key) {
                    "is one that Delta defines. Choose another name"
                } else if TEXT_INFO.contains(&key.as_str()) && !value.is_string() {
                    "must be a string"
                } else {
                    return Ok((key.clone(), value.clone()));
                };
            Err(crate::Error::Request(format!("the commit's entry `{key}` {cause}")))
        };
        self.info.iter().map(checked).collect()
    }
}

/// Returns the system clock's time, in milliseconds since 1970.
pub fn now_millis() -> i64 {
    SystemClock.now_millis()
}

impl Transaction {
    /// Creates a transaction that counts as having read the whole table, so any concurrent change of files conflicts.
    pub fn new(operation: &'static str, state: TableState, actions: Vec<Action>) -> Self {
        Self {
            operation,
            parameters: json!({}),
            metrics: Vec::new(),
            own_info: Map::new(),
            actions,
            reads: ReadSet::Everything,
            state,
            readds_files: false,
            starts_timestamps: false,
        }
    }

    /// Like [`Self::new`], but prepends the actions that change the table's definition from `old` to `state`. `old` is
    /// `None` if the command creates the table.
    pub(crate) fn redefining(
        operation: &'static str,
        old: Option<&TableState>,
        mut state: TableState,
        actions: Vec<Action>,
    ) -> Self {
        // When in-commit timestamps began is a fact about the log, so a command may not overwrite those properties.
        if let Some(old) = old.filter(|old| old.metadata != state.metadata) {
            let goes_on = old.has_commit_timestamps() && state.has_commit_timestamps();
            for key in [TIMESTAMPS_SINCE_VERSION, TIMESTAMPS_SINCE_TIME] {
                state.metadata.unset(key);
                old.metadata
                    .property(key)
                    .filter(|_| goes_on)
                    .into_iter()
                    .for_each(|value| state.metadata.set(key, value));
            }
        }
        let starts_timestamps =
            state.has_commit_timestamps() && old.is_some_and(|old| !old.has_commit_timestamps());
        let actions = [state.actions_since(old), actions].concat();
        Self { starts_timestamps, ..Self::new(operation, state, actions) }
    }

    /// Adds the metadata action even if the metadata is unchanged, as Delta's ALTER and RESTORE do.
    pub(crate) fn with_metadata(mut self) -> Self {
        if self.actions.iter().all(|action| action.meta_data.is_none()) {
            self.actions.insert(0, self.state.metadata.clone().into());
        }
        self
    }

    /// Sets the user's own `commitInfo` entries, which the caller must have checked with `CommitOptions::own_info`.
    pub fn with_info(self, own_info: Map<String, Value>) -> Self {
        Self { own_info, ..self }
    }

    /// Adds a `txn` action if `options` name an application and a batch id, so that a retry of the batch is skipped.
    pub(crate) fn record_batch(&mut self, options: &crate::CommitOptions) -> crate::Result<()> {
        let applied = |(app_id, version): (&str, i64)| Txn {
            app_id: app_id.into(),
            version,
            last_updated: Some(now_millis()),
        };
        self.actions.extend(options.batch()?.map(applied).map(Action::from));
        Ok(())
    }

    /// Returns the actions to write as the version after `log_head`, with `commitInfo` first and row ids assigned. `id`
    /// becomes the `txnId`. Every `remove` gets `now`, in milliseconds, as its deletion time, so that a file's
    /// retention starts at the commit however long the command ran.
    pub fn commit_actions(&self, log_head: &LogHead, id: &str, now: i64) -> Vec<Action> {
        let info = self.commit_info(log_head, id, now);
        let timestamp = info["timestamp"].to_string();
        let info = Action { commit_info: Some(info), ..Action::default() };
        let mut lines = [&[info], &self.actions[..]].concat();
        for metadata in lines
            .iter_mut()
            .flat_map(|action| &mut action.meta_data)
            .filter(|_| self.starts_timestamps)
        {
            metadata.set(TIMESTAMPS_SINCE_VERSION, log_head.next_version);
            metadata.set(TIMESTAMPS_SINCE_TIME, &timestamp);
        }
        for remove in lines.iter_mut().flat_map(|action| &mut action.remove) {
            remove.deletion_timestamp = Some(now);
        }
        if self.state.assigns_row_ids() {
            let mark = assign_row_ids(&mut lines, log_head);
            lines.extend(mark.map(Action::from));
        }
        lines
    }

    fn commit_info(&self, log_head: &LogHead, id: &str, now: i64) -> Value {
        let (mut info, mut timestamp) = (json!({}), now);
        if self.state.has_commit_timestamps() {
            timestamp =
                timestamp.max(log_head.commit_timestamp.map_or(0, |last| last.saturating_add(1)));
            info["inCommitTimestamp"] = timestamp.into();
        }
        info["timestamp"] = timestamp.into();
        info["operation"] = self.operation.into();
        info["operationParameters"] = self.parameters.clone();
        if let Some(version) = log_head.read_version {
            info["readVersion"] = version.into();
        }
        info["isolationLevel"] = "Serializable".into();
        info["isBlindAppend"] = matches!(self.reads, ReadSet::Nothing).into();
        let metrics =
            self.metrics.iter().map(|(name, value)| (name.to_string(), value.to_string().into()));
        info["operationMetrics"] = metrics.collect::<Map<_, _>>().into();
        if self.state.tracks_rows() {
            info["tags"] = json!({"delta.rowTracking.preserved": "true"});
        }
        info["engineInfo"] = concat!("Weir/", env!("CARGO_PKG_VERSION")).into();
        if !log_head.has_other_writers {
            info[SOLE_WRITER] = true.into();
        }
        info["txnId"] = id.into();
        self.own_info.iter().for_each(|(key, value)| info[key] = value.clone());
        info
    }
}

/// Assigns base row ids to the added files that have none. Returns the domain with the new high-water mark, if it rose.
fn assign_row_ids(actions: &mut [Action], log_head: &LogHead) -> Option<Domain> {
    let configuration: Value = log_head
        .row_tracking
        .as_deref()
        .and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default();
    let old_mark = configuration[HIGH_WATER_MARK].as_i64().unwrap_or(-1);
    let mut mark = old_mark;
    for add in actions.iter_mut().filter_map(|action| action.add.as_mut()) {
        add.default_row_commit_version.get_or_insert(log_head.next_version as i64);
        if add.base_row_id.is_none() {
            add.base_row_id = Some(mark.saturating_add(1));
            mark = mark.saturating_add_unsigned(LogStatistics::of(add).num_records.unwrap_or(0));
        }
    }
    let configuration = json!({HIGH_WATER_MARK: mark}).to_string();
    (mark > old_mark).then(|| Domain {
        domain: ROW_TRACKING_DOMAIN.into(),
        configuration,
        removed: false,
    })
}
