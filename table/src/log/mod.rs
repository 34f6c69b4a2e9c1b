//! A version of a Delta table. delta_kernel finds its log files, its protocol and its metadata.

mod cache;
mod checkpoint;
mod diagnose;
mod history;
mod kernel;
mod listing;
mod names;
mod replay;
mod state;
mod structs;

use std::sync::{Arc, OnceLock};

use delta_kernel::history_manager::{HistoryCommitType, get_earliest_commit, latest_version_as_of};
use delta_kernel::table_features::Operation;
use delta_kernel::{Engine, KernelError, KernelResult, Snapshot, SnapshotRef};
use weir_engine::catch_panic;
use weir_engine::exec::Context;
use weir_engine::text::write_iso_instant;
use weir_engine::time::Zone;

pub use cache::LogCache;
use kernel::{Files, TABLE_URL};
pub use names::{LogFile, LogFileKind};
use replay::Replay;
pub use replay::{FileKey, file_key};
use weir_host::actions;
use weir_host::location::Root;
use weir_planner::TableState;
use weir_planner::actions::Metadata;

use crate::{AsOf, Error, Result};

/// A table's `_delta_log` folder, from which any version can be opened.
#[derive(Clone)]
pub struct Log {
    /// The table's location as the user wrote it, for error messages.
    name: String,
    root: Root,
    kernel: Arc<dyn Engine>,
    /// Serves the files of one version. Any read that must be up to date uses the context's storage instead.
    cache: Arc<LogCache>,
    context: Arc<Context>,
}

/// One version of a table. Its commits are replayed once, when its files are first needed.
pub struct Version {
    log: Log,
    snapshot: SnapshotRef,
    replay: OnceLock<Replay>,
    state: OnceLock<TableState>,
}

impl Log {
    pub fn new(name: &str, root: Root, cache: Arc<LogCache>, context: Arc<Context>) -> Self {
        let kernel = Arc::new(Files { root: root.clone(), storage: cache.clone() });
        Self { name: name.into(), root, kernel, cache, context }
    }

    /// Loads the version that `as_of` selects. Fails if there is none, or if it needs an unsupported reader feature.
    pub fn version(self, as_of: AsOf) -> Result<Version> {
        let snapshot = match as_of {
            AsOf::Latest => self.snapshot(None)?,
            // Load the version before checking its range, so that damage to later commits does not hide it.
            AsOf::Version(version) => {
                let read = || {
                    self.snapshot(Some(version))
                        .map_err(|error| self.out_of_range(version).unwrap_or(error))
                };
                match read() {
                    // The version may have been committed between the first try and the range check, so try again.
                    Err(error) if !matches!(error, Error::VersionNotFound { .. }) => read()?,
                    snapshot => snapshot?,
                }
            }
            AsOf::Timestamp(micros) => self.snapshot(Some(self.version_at(micros)?))?,
        };
        self.call(|| snapshot.table_configuration().ensure_operation_supported(Operation::Scan))?;
        Ok(Version { log: self, snapshot, replay: OnceLock::new(), state: OnceLock::new() })
    }

    fn snapshot(&self, version: Option<u64>) -> Result<SnapshotRef> {
        self.cache.start_snapshot(version);
        let latest = Snapshot::builder_for(TABLE_URL);
        self.call(|| {
            version
                .into_iter()
                .fold(latest, |builder, version| builder.at_version(version))
                .build(&*self.kernel)
        })
    }

    fn out_of_range(&self, version: u64) -> Option<Error> {
        let latest = self.snapshot(None).ok()?;
        let log_root = &latest.log_segment().log_root;
        let earliest = self
            .call(|| {
                get_earliest_commit(&*self.kernel, log_root, None, HistoryCommitType::Recreatable)
            })
            .ok()?;
        let latest = latest.version();
        (!(earliest..=latest).contains(&version)).then(|| Error::VersionNotFound {
            location: self.name.clone(),
            version,
            earliest,
            latest,
        })
    }

    fn version_at(&self, micros: i64) -> Result<u64> {
        let (latest, millis) = (self.snapshot(None)?, micros.div_euclid(1000));
        let refuse = |class, relation: &str| {
            let mut wanted = Vec::new();
            write_iso_instant(micros, &Zone::utc(), &mut wanted);
            let (wanted, name) = (String::from_utf8_lossy(&wanted), &self.name);
            let message = format!(
                "{wanted} is {relation} of {name}. `weir history` shows the times of its commits"
            );
            Err(weir_engine::Error::spark(class, message).into())
        };
        let search =
            || latest_version_as_of(&latest, &*self.kernel, millis, HistoryCommitType::Recreatable);
        let found = self.call(|| diagnose::in_range(search()))?;
        match found {
            None => refuse(
                "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION",
                "before the earliest readable commit",
            ),
            // A later commit could still land at or before this time, so Spark refuses it.
            Some(commit) if commit.version == latest.version() && commit.timestamp < millis => {
                refuse("DELTA_TIMESTAMP_GREATER_THAN_COMMIT", "after the latest commit")
            }
            Some(commit) => Ok(commit.version),
        }
    }

    /// Calls the kernel, and explains its failure in terms of the table's files.
    fn call<T>(&self, work: impl FnOnce() -> KernelResult<T>) -> Result<T> {
        let result = catch_panic(work).unwrap_or_else(|panic| Err(KernelError::Generic(panic)));
        result.map_err(|error| self.diagnose(error))
    }
}

impl Version {
    pub fn number(&self) -> u64 {
        self.snapshot.version()
    }

    /// Returns the table's metadata at `version`, by loading that snapshot.
    pub fn metadata_at(&self, version: u64) -> Result<Metadata> {
        self.log.clone().version(AsOf::Version(version))?.metadata()
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }
}

/// Returns the value in `cell`, which `read` supplies the first time. An error is not cached.
fn once<T>(cell: &OnceLock<T>, read: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => read().map(|value| cell.get_or_init(|| value)),
    }
}
