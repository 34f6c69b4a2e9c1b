//! A transaction: the actions that a command wants committed, and what it read to decide on them.
//!
//! A host offers [`Transaction::lines`] as the next version. If another commit has that version, it
//! passes the winner to [`Transaction::follow`], and offers the same files as the one after.

mod checksum;
mod conflict;
mod rebase;

use serde_json::{Map, Value, json};
use weir_engine::exec::{SystemClock, WallClock};

pub use checksum::Checksum;
pub use conflict::Conflict;
pub(crate) use conflict::ReadSet;
pub use rebase::{RowRebase, TableFolder};

use crate::TableState;
use crate::actions::{Action, Domain, Txn};
use crate::statistics::LogStatistics;

pub const ROW_TRACKING_DOMAIN: &str = "delta.rowTracking";
/// In a commit, it says that no other engine made an earlier one. So only the last need be read.
const SOLE_WRITER: &str = "weirIsSoleWriter";
const TIMESTAMPS_SINCE_VERSION: &str = "delta.inCommitTimestampEnablementVersion";
const TIMESTAMPS_SINCE_TIME: &str = "delta.inCommitTimestampEnablementTimestamp";
const HIGH_WATER_MARK: &str = "rowIdHighWaterMark";

/// The entries of `commitInfo` that readers parse, so that a user's value there could break them.
const RESERVED_INFO: &str = "clusterId engineInfo inCommitTimestamp isBlindAppend isolationLevel job notebook operation \
    operationMetrics operationParameters readVersion tags timestamp txnId version";
/// Those that a user may give, as text.
const TEXT_INFO: [&str; 3] = ["userId", "userMetadata", "userName"];

/// Numbers under Delta's names.
pub type Metrics = Vec<(&'static str, u64)>;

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
    /// They may create the table, or change its metadata.
    pub actions: Vec<Action>,
    pub(crate) reads: ReadSet,
    /// As it will be after the commit.
    pub state: TableState,
    /// Whether it adds files that the command did not write, whose names then do not identify it.
    pub readds_files: bool,
    /// Whether it switches in-commit timestamps on, in a table that has earlier commits.
    pub(crate) starts_timestamps: bool,
}

/// The end of the log, as far as a commit builds on it.
#[derive(Debug, Clone, Default)]
pub struct LogHead {
    /// What the command read. `None` when there was no table.
    pub read_version: Option<u64>,
    /// The first log file that this version was built from.
    pub base: Option<BaseFile>,
    pub next_version: u64,
    /// The configuration of [`ROW_TRACKING_DOMAIN`].
    pub row_tracking: Option<String>,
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

/// Whether this commit and all before it are Weir's own.
pub fn is_weirs_alone(commit: &[Action]) -> bool {
    commit.iter().flat_map(|action| &action.commit_info).any(|info| info[SOLE_WRITER] == true)
}

impl crate::CommitOptions {
    /// The user's entries for `commitInfo`, if Delta's readers will take them.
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

pub fn now_millis() -> i64 {
    SystemClock.now_millis()
}

impl Transaction {
    /// A transaction that read the whole table, if there is one, and so loses to any change of rows.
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

    /// The same, for a command that leads from `old` to `state`, or that creates the table.
    pub(crate) fn redefining(
        operation: &'static str,
        old: Option<&TableState>,
        mut state: TableState,
        actions: Vec<Action>,
    ) -> Self {
        // The time since which commits have timestamps is a fact of the log, which no command takes back.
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

    /// Makes it log the metadata even if that is unchanged, as Delta's ALTER and RESTORE do.
    pub(crate) fn with_metadata(mut self) -> Self {
        if self.actions.iter().all(|action| action.meta_data.is_none()) {
            self.actions.insert(0, self.state.metadata.clone().into());
        }
        self
    }

    pub fn with_info(self, own_info: Map<String, Value>) -> Self {
        Self { own_info, ..self }
    }

    /// Records that the application's batch is applied, if `options` name one.
    pub(crate) fn record_batch(&mut self, options: &crate::CommitOptions) -> crate::Result<()> {
        let applied = |(app_id, version): (&str, i64)| Txn {
            app_id: app_id.into(),
            version,
            last_updated: Some(now_millis()),
        };
        self.actions.extend(options.batch()?.map(applied).map(Action::from));
        Ok(())
    }

    /// The commit's actions, with the row ids and the timestamp that follow `tip`. A file's retention
    /// starts `now`, however long ago the command decided to remove it.
    pub fn commit_actions(&self, tip: &LogHead, id: &str, now: i64) -> Vec<Action> {
        let info = self.commit_info(tip, id, now);
        let timestamp = info["timestamp"].to_string();
        let info = Action { commit_info: Some(info), ..Action::default() };
        let mut lines = [&[info], &self.actions[..]].concat();
        for metadata in lines
            .iter_mut()
            .flat_map(|action| &mut action.meta_data)
            .filter(|_| self.starts_timestamps)
        {
            metadata.set(TIMESTAMPS_SINCE_VERSION, tip.next_version);
            metadata.set(TIMESTAMPS_SINCE_TIME, &timestamp);
        }
        for remove in lines.iter_mut().flat_map(|action| &mut action.remove) {
            remove.deletion_timestamp = Some(now);
        }
        if self.state.assigns_row_ids() {
            let mark = assign_row_ids(&mut lines, tip);
            lines.extend(mark.map(Action::from));
        }
        lines
    }

    fn commit_info(&self, tip: &LogHead, id: &str, now: i64) -> Value {
        let (mut info, mut timestamp) = (json!({}), now);
        if self.state.has_commit_timestamps() {
            timestamp =
                timestamp.max(tip.commit_timestamp.map_or(0, |last| last.saturating_add(1)));
            info["inCommitTimestamp"] = timestamp.into();
        }
        info["timestamp"] = timestamp.into();
        info["operation"] = self.operation.into();
        info["operationParameters"] = self.parameters.clone();
        if let Some(version) = tip.read_version {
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
        if !tip.has_other_writers {
            info[SOLE_WRITER] = true.into();
        }
        info["txnId"] = id.into();
        self.own_info.iter().for_each(|(key, value)| info[key] = value.clone());
        info
    }
}

/// Gives ids to the files that have none, and the new high-water mark if it rose.
fn assign_row_ids(actions: &mut [Action], tip: &LogHead) -> Option<Domain> {
    let configuration: Value = tip
        .row_tracking
        .as_deref()
        .and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default();
    let old_mark = configuration[HIGH_WATER_MARK].as_i64().unwrap_or(-1);
    let mut mark = old_mark;
    for add in actions.iter_mut().filter_map(|action| action.add.as_mut()) {
        add.default_row_commit_version.get_or_insert(tip.next_version as i64);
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
