//! Finds out what is wrong with a log. The kernel's errors seldom name the file at fault.

use std::sync::Arc;

use delta_kernel::KernelError;
use delta_kernel::history_manager::error::LogHistoryError;
use weir_engine::FileRole;
use weir_engine::exec::Context;
use weir_engine::file::ParquetFile;

use super::{Log, actions};
use crate::Error;

impl Log {
    pub(super) fn diagnose(&self, error: KernelError) -> Error {
        let location = self.name.clone();
        let cause = match cause_of(&error) {
            KernelError::EmptyLog => {
                return Error::NotATable {
                    location,
                    cause: "its _delta_log folder has no commits".into(),
                };
            }
            KernelError::Unsupported(cause) => {
                return Error::UnsupportedFeature { location, cause: cause.clone() };
            }
            KernelError::MissingVersion(version) => {
                format!("the commit {version:020}.json is missing")
            }
            other => other.to_string(),
        };
        self.first_damaged_file().map_or(Error::Log { location, cause }, Error::Engine)
    }

    fn first_damaged_file(&self) -> Option<weir_engine::Error> {
        let folders = ["_delta_log", "_delta_log/_sidecars"]
            .map(|folder| std::fs::read_dir(self.root.join(folder)));
        let entries = folders.into_iter().flatten().flatten().flatten();
        let mut paths: Vec<_> =
            entries.filter_map(|entry| entry.path().into_os_string().into_string().ok()).collect();
        paths.sort();
        paths.iter().rev().find_map(|path| check_file(path, &self.context).err())
    }
}

fn check_file(path: &str, context: &Arc<Context>) -> weir_engine::Result<()> {
    if path.ends_with(".json") {
        actions::for_each(&*context.storage, path, drop)?;
    } else if path.ends_with(".parquet") {
        ParquetFile::open(path, context).map_err(|error| match error {
            weir_engine::Error::InFile { cause, .. } => cause.in_file(FileRole::Log, path),
            other => other,
        })?;
    }
    Ok(())
}

pub(super) fn is_out_of_range(error: &KernelError) -> bool {
    matches!(cause_of(error), KernelError::LogHistory(error) if matches!(**error, LogHistoryError::TimestampOutOfRange { .. }))
}

fn cause_of(error: &KernelError) -> &KernelError {
    match error {
        KernelError::Backtraced { source, .. } => cause_of(source),
        other => other,
    }
}
