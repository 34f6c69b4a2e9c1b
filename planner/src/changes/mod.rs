//! Plans a read of the row changes in a range of commits.
//!
//! The commits' actions yield raw inserts and deletes. If a pass (dropping carry-overs, pairing updates or netting
//! changes) could drop or relabel some of them, a narrow scan of the row ids decides that first. The wide scan then
//! reads only the surviving rows, with one change type for each read of a file. The request's filter applies only to
//! the wide scan, so it never hides half of a pair from a pass.

mod fit;
mod listing;
mod range;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use weir_engine::expr::{Comparison, Expr, Op};
use weir_engine::pairing::PairingPlan;
use weir_engine::task::OperatorPlan;
use weir_engine::types::{DataType, Field};

pub use range::{RangeOptions, Timeline};

use crate::actions::{Action, Add, Metadata};
use crate::schema::CHANGE_TYPE;
use crate::scope::{FileConstant, Scope, index_of};
use crate::sql::{Clock, literal};
use crate::{
    ChangeReader, ChangesRequest, Command, DataFile, Dedup, Error, FileScan, JobPlan, JobStage,
    Plan, Request, Result, ScanRequest, StageOutput, TableSchema, numbered,
};

pub(crate) const COMMIT_VERSION: &str = "_commit_version";
pub(crate) const COMMIT_TIMESTAMP: &str = "_commit_timestamp";
/// How many commits before a range the feed reader considers when it makes file modification times increase.
pub const EARLIER_COMMITS: u64 = 100;

/// One commit in the range that is read, with its actions.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LoggedCommit {
    pub version: u64,
    /// The commit file's modification time, in milliseconds since 1970.
    pub timestamp: i64,
    pub actions: Vec<Action>,
}

/// What the log says of a range of versions.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct History {
    pub commits: Vec<LoggedCommit>,
    /// The file modification times of up to [`EARLIER_COMMITS`] commits before the range, oldest first.
    pub earlier_times: Vec<i64>,
    /// The metadata after the range's first commit, and at the table's latest version.
    pub at_start: Metadata,
    pub latest: Metadata,
}

/// A planned read of changes: the files to scan, and how their deletes and inserts are paired.
#[derive(Debug, Clone)]
pub struct Changes {
    /// The wide scan, which produces the result.
    pub plan: Plan,
    /// The narrow scan of row ids and the passes over it, if the request deduplicates.
    pairing: Option<(Plan, PairingPlan)>,
    /// The files to read, in commit order. Those whose rows the passes decide on are marked `awaits_positions`.
    files: Vec<DataFile>,
}

impl Changes {
    /// Plans the read. Fails if the options conflict, or if the reader cannot read every version in `history`. `locate`
    /// must set a file's location from its path in the log.
    pub fn new(
        request: &Request,
        changes: &ChangesRequest,
        mut history: History,
        locate: impl Fn(&mut DataFile) -> Result<()>,
    ) -> Result<Self> {
        let options = RangeOptions::new(changes, &request.zone()?)?;
        let schema = history.check(options.reader)?;
        history.settle_times(options.reader);
        let scan = ScanRequest {
            columns: changes.columns.clone(),
            condition: changes.condition.clone(),
            limit: changes.limit,
        };
        let plan = Plan::new(
            &Request { command: Command::Scan(scan), ..request.clone() },
            &with_change_columns(&schema, options.reader)?,
        )?;

        let mut files = Vec::new();
        for commit in &history.commits {
            files.extend(commit.raw_files(&options, &schema)?);
        }
        files.iter_mut().try_for_each(locate)?;
        let is_net = options.dedup == Dedup::NetChanges;
        // A pass matches deletes with inserts: within one commit, or across the whole range for net changes.
        let group = |file: &DataFile, other_side: bool| {
            file.side()
                .map(|side| (Some(side.commit).filter(|_| !is_net), side.is_insert != other_side))
        };
        let sides: BTreeSet<_> = files.iter().filter_map(|file| group(file, false)).collect();
        let is_of_commit = |constant: &FileConstant| {
            matches!(constant, FileConstant::CommitVersion | FileConstant::CommitTimestamp)
        };
        let is_unsettled = |file: &DataFile| {
            options.dedup != Dedup::None
                && group(file, true).is_some_and(|other| sides.contains(&other))
        };
        files.iter_mut().for_each(|file| file.awaits_positions = is_unsettled(file));
        files
            .retain(|file| !file.awaits_positions || is_net || plan.may_choose(file, is_of_commit));
        files.sort_by_key(|file| file.change.map(|change| (change.version, change.is_insert)));

        let passes = PairingPlan { computes_updates: options.computes_updates, is_net };
        let has_passes = options.dedup != Dedup::None && schema.row_tracking.is_some();
        let pairing = has_passes.then(|| identities(&schema, &request.clock()?)).transpose()?;
        if pairing.is_none() && files.iter().any(|file| file.awaits_positions) {
            return Err(Error::unsupported("telling the changes of rows that have no ids"));
        }
        Ok(Self { plan, pairing: pairing.map(|scan| (scan, passes)), files: numbered(files, 0) })
    }

    /// Returns the stages that read the changes. `root` is the location of the table's folder.
    pub fn job(self, root: &str) -> Result<JobPlan> {
        let (Self { plan, pairing, files }, mut stages) = (self, Vec::new());
        let unsettled = files.iter().filter(|file| file.awaits_positions);
        let unsettled: Vec<_> =
            unsettled.map(|file| DataFile { awaits_positions: false, ..file.clone() }).collect();
        let wide = match unsettled.is_empty() {
            true => FileScan::choosing(plan.clone(), files, root)?,
            false => {
                let plan = plan.clone();
                FileScan::awaiting(move |_| Ok(plan.clone()), files, root)
            }
        };
        if let Some((scan, passes)) = pairing {
            let scan = FileScan::choosing(scan, unsettled, root)?;
            stages.push(JobStage::of_files("identities", vec![scan], StageOutput::by_key(vec![0])));
            stages.push(JobStage::of_rows(
                "pair",
                vec![OperatorPlan::Pair(passes.into())],
                [].into(),
                StageOutput::ByFile,
            ));
        }
        stages.push(JobStage::of_files(plan.stage.name, vec![wide], StageOutput::Result));
        Ok(plan.giving_result(stages))
    }
}

impl History {
    /// Drops all actions but the metadata, so that a task's description stays small. The rest plans the same stages.
    pub fn forget_files(&mut self) {
        self.commits
            .iter_mut()
            .for_each(|commit| commit.actions.retain(|action| action.meta_data.is_some()));
    }

    /// Replaces the last commit's actions with inserts of `files`, so that a whole snapshot can be read as changes.
    pub fn insert_only(&mut self, files: Vec<DataFile>) {
        let Some(commit) = self.commits.last_mut() else { return };
        let info = Action {
            commit_info: Some(serde_json::json!({"inCommitTimestamp": commit.own_timestamp()})),
            ..Action::default()
        };
        commit.actions = files
            .into_iter()
            .map(|file| Add { data_change: true, ..file.add }.into())
            .chain([info])
            .collect();
    }

    /// Checks that `reader` can read the whole range, and returns the schema with which to read it.
    fn check(&self, reader: ChangeReader) -> Result<TableSchema> {
        let later = self
            .commits
            .iter()
            .skip(1)
            .filter_map(|commit| Some((commit.version, commit.metadata()?)));
        let versions: Vec<_> = self
            .commits
            .first()
            .map(|first| (first.version, &self.at_start))
            .into_iter()
            .chain(later)
            .collect();
        let is_mapped = TableSchema::of_delta(&self.latest)?.is_mapped;
        let at_end = versions.last().map(|&(_, metadata)| metadata);
        let read =
            at_end.filter(|_| reader == ChangeReader::Tracked || is_mapped).unwrap_or(&self.latest);
        fit::check(reader, &versions, read)?;
        TableSchema::of_delta(read)
    }

    /// Sets each commit's timestamp to its in-commit timestamp if those are enabled, and else to its file's
    /// modification time. Only the feed reader adjusts modification times so that they increase.
    fn settle_times(&mut self, reader: ChangeReader) {
        let times = self
            .earlier_times
            .iter()
            .copied()
            .chain(self.commits.iter().map(|commit| commit.timestamp));
        let (risen, mut has_own) =
            (Vec::from_iter(rising(times).skip(self.earlier_times.len())), false);
        for (index, commit) in self.commits.iter_mut().enumerate() {
            let metadata = if index == 0 { Some(&self.at_start) } else { commit.metadata() };
            has_own = metadata.map_or(has_own, |metadata| metadata.timestamps_since().is_some());
            let of_file =
                if reader == ChangeReader::Feed { risen[index] } else { commit.timestamp };
            commit.timestamp = commit.own_timestamp().filter(|_| has_own).unwrap_or(of_file);
        }
    }
}

/// Makes commit file times strictly increasing, as Delta does: each is at least 1 ms after the one before.
pub fn rising(times: impl Iterator<Item = i64>) -> impl Iterator<Item = i64> {
    times.scan(i64::MIN, |last, time| {
        *last = time.max(last.saturating_add(1));
        Some(*last)
    })
}

impl LoggedCommit {
    /// Returns the commit's in-commit timestamp, in milliseconds since 1970, if it has one.
    pub fn own_timestamp(&self) -> Option<i64> {
        self.actions
            .iter()
            .find_map(|action| action.commit_info.as_ref()?["inCommitTimestamp"].as_i64())
    }

    /// Returns the metadata that this commit sets, if any. Of several such actions, the last wins.
    pub fn metadata(&self) -> Option<&Metadata> {
        self.actions.iter().rev().find_map(|action| action.meta_data.as_ref())
    }
}

fn with_change_columns(table: &TableSchema, reader: ChangeReader) -> Result<TableSchema> {
    let added = [
        (CHANGE_TYPE, DataType::String),
        (COMMIT_VERSION, DataType::Long),
        (COMMIT_TIMESTAMP, DataType::Timestamp),
    ];
    if let Some((name, _)) = added.iter().find(|(name, _)| index_of(&table.fields, name).is_some())
    {
        return Err(Error::spark(
            "RESERVED_CDC_COLUMNS_ON_WRITE",
            format!("the table has a column `{name}`, and so would its changes"),
        ));
    }
    let fields = table
        .fields
        .iter()
        .cloned()
        .chain(added.map(|(name, data_type)| Field::new(name, data_type)));
    Ok(TableSchema { fields: fields.collect(), changes: Some(reader), ..table.clone() })
}

/// Plans the narrow scan, which reads only the columns that the passes need.
fn identities(schema: &TableSchema, clock: &Clock) -> Result<Plan> {
    let mut scope = Scope::new(schema);
    let [commit, change_type] = scope.change();
    let inserted = vec![change_type, literal::bytes(b"insert", DataType::String)];
    let row = [
        scope.metadata("row_id")?,
        scope.metadata("row_commit_version")?,
        scope.file_number(),
        scope.metadata("row_index")?,
        commit,
        Expr::new(Op::Compare(Comparison::Equal), inserted, DataType::Boolean),
    ];
    Plan::projecting("identities", scope, row.into(), None, None, clock)
}
