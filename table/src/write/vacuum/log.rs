//! Finds the expired files at the start of a log, and the sidecar files that no checkpoint names any more.

use std::collections::HashSet;

use arrow::array::AsArray;
use serde_json::Value;
use weir_engine::FileRole;
use weir_engine::storage::{Listed, Tree};
use weir_host::actions::read_all;
use weir_planner::autocdc::Record;
use weir_planner::{Command, Request, ScanRequest, Vacuum};

use crate::driver::Unchanged;
use crate::log::{LogFile, LogFileKind};
use crate::{AsOf, Error, Query, Result, Table};

/// The protocol spares younger sidecars, since their checkpoint may not be written yet.
const SIDECAR_AGE_MILLIS: i64 = 24 * 3_600_000;

/// The log files that a VACUUM will delete, grouped by the order of deletion.
pub(super) struct ExpiredLog {
    /// Checkpoints and commit 0. They are deleted first: a stalled writer that finds its base file missing knows that
    /// later commits may be gone too.
    bases: Vec<Listed>,
    others: Vec<Listed>,
    /// The checkpoints under `checkpointProtection`, which may go only after the commits.
    protected: Vec<Listed>,
    sidecars: Vec<Listed>,
}

impl ExpiredLog {
    /// Finds the expired files. `log` has the versioned log files of `tree`, sorted by version.
    pub fn find(
        table: &Table,
        plan: &Vacuum,
        now: i64,
        tree: &Tree,
        log: &[LogFile],
        record: Option<&Record>,
    ) -> Result<Self> {
        let first_kept = match plan.log_before(now) {
            Some(before) => first_kept_version(table, before, log, record)?,
            None => 0,
        };
        // Before the protected version, the log uses a feature that was later dropped. That part is deleted whole or
        // not at all, so that readers of the rest never meet the feature.
        let protected = plan.protected_before().unwrap_or(0);
        let first_kept = if first_kept < protected { 0 } else { first_kept };
        let (expired, kept) = log.split_at(log.partition_point(|file| file.version < first_kept));
        let (bases, others): (Vec<_>, Vec<_>) =
            expired.iter().partition(|file| file.is_checkpoint() || file.version == 0);
        let (protected, bases): (Vec<_>, Vec<_>) =
            bases.into_iter().partition(|file| file.is_checkpoint() && file.version < protected);

        let folder = table.root.folder("_delta_log/_sidecars");
        let is_sidecar = |file: &&Listed| {
            folder.relative(&file.location) == Some(file.name()) && !file.name().starts_with('.')
        };
        let mut sidecars: Vec<_> = tree.files.iter().filter(is_sidecar).cloned().collect();
        if !sidecars.is_empty() {
            let (needed, released) = (sidecar_names(table, kept)?, sidecar_names(table, expired)?);
            sidecars.retain(|file| {
                let is_old = file.millis() < now.saturating_sub(SIDECAR_AGE_MILLIS);
                !needed.contains(file.name()) && (is_old || released.contains(file.name()))
            });
        }
        let listed = |files: Vec<&LogFile>| files.iter().map(|file| file.listed.clone()).collect();
        Ok(Self {
            bases: listed(bases),
            others: listed(others),
            protected: listed(protected),
            sidecars,
        })
    }

    /// Returns the groups of files in the order in which they must be deleted.
    pub fn phases(&self) -> [&[Listed]; 4] {
        [&self.bases, &self.others, &self.protected, &self.sidecars]
    }
}

/// Returns the version of the last complete checkpoint whose commit, like all earlier ones, is older than `before`, or
/// 0 if nothing can be deleted. The commits that the next AutoCDC batch must inspect are kept.
fn first_kept_version(
    table: &Table,
    before: i64,
    log: &[LogFile],
    record: Option<&Record>,
) -> Result<u64> {
    let latest = table.delta()?.number();
    let limit = record.map_or(latest, |record| latest.min(*record.later_versions(latest).start()));
    let commits = log.iter().filter(|file| file.is_commit());
    let old = commits.take_while(|file| file.listed.millis() < before && file.version <= limit);
    let last_old = old.last().map_or(0, |file| file.version);

    let is_whole = |files: &&[LogFile]| {
        files.iter().any(|file| {
            let parts = files.iter().filter(|other| other.kind == file.kind).count();
            matches!(file.kind, LogFileKind::Checkpoint { parts: all } if parts >= all)
        })
    };
    let versions = log.chunk_by(|a, b| a.version == b.version).rev();
    let checkpoint = versions.filter(|files| files[0].version <= last_old).find(is_whole);
    let Some(version) =
        checkpoint.map(|files| files[0].version).filter(|&own| log[0].version < own)
    else {
        return Ok(0);
    };
    // The checkpoint is about to become the only record of the earlier commits, so it must be readable.
    let kept = Table::open(table.root.as_str(), AsOf::Version(version), &table.session)?;
    kept.files(false)?;
    match kept.delta()?.snapshot().log_segment().checkpoint_version == Some(version) {
        true => Ok(version),
        false => Err(Error::Unproved { cause: format!("readers pass over checkpoint {version}") }),
    }
}

/// The names of the sidecar files of the checkpoints among `log`.
fn sidecar_names(table: &Table, log: &[LogFile]) -> Result<HashSet<String>> {
    let mut names = HashSet::new();
    for LogFile { listed, .. } in log.iter().filter(|file| file.is_checkpoint()) {
        let paths = match listed.location.ends_with(".json") {
            true => paths_in_json(table, &listed.location)
                .map_err(|error| error.in_file(FileRole::Log, &listed.location))?,
            false => paths_in_parquet(table, &listed.location)?,
        };
        for path in paths {
            names.extend(table.root.resolve(&path)?.rsplit('/').next().map(String::from));
        }
    }
    Ok(names)
}

fn paths_in_json(table: &Table, location: &str) -> weir_engine::Result<Vec<String>> {
    let json = read_all(&*table.session.context.storage, location)?;
    let mut paths = Vec::new();
    for action in serde_json::Deserializer::from_slice(&json).into_iter::<Value>() {
        let action = action.map_err(weir_engine::Error::corrupt)?;
        paths.extend(action["sidecar"]["path"].as_str().map(String::from));
    }
    Ok(paths)
}

fn paths_in_parquet(table: &Table, location: &str) -> Result<Vec<String>> {
    let (checkpoint, mut paths) =
        (Table::open(location, AsOf::Latest, &table.session)?, Vec::new());
    if checkpoint.schema().fields.iter().any(|field| field.name == "sidecar") {
        let scan = ScanRequest { columns: Some(vec!["sidecar.path".into()]), ..Default::default() };
        for batch in Query::plan(&checkpoint, &Request::new(Command::Scan(scan)))?.run(Unchanged)? {
            let batch = batch?;
            let found = batch.columns[0].as_binary_view_opt().into_iter().flatten().flatten();
            paths.extend(found.map(|path| String::from_utf8_lossy(path).into_owned()));
        }
    }
    Ok(paths)
}
