//! Finds out what is wrong with a log. The kernel's errors seldom name the file at fault.

use delta_kernel::history_manager::error::LogHistoryError;
use delta_kernel::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use delta_kernel::schema::StructType;
use delta_kernel::{KernelError, KernelResult};
use weir_engine::storage::Storage;
use weir_engine::{FileRole, catch_panic};
use weir_planner::schema_fault;

use super::{Log, TABLE_URL, actions};
use crate::Error;

impl Log {
    /// Converts a kernel error to Weir's. If the log may be damaged, it reads the log's files to name the one at fault.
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
            KernelError::GenericError { source } if source.is::<weir_engine::Error>() => {
                return Error::Unreachable { location, cause: source.to_string() };
            }
            other
                if let cause = other.to_string()
                    && schema_fault(&cause) != cause =>
            {
                return Error::UnsupportedFeature { location, cause: schema_fault(&cause).into() };
            }
            other => other.to_string().replace(TABLE_URL, &self.root.join("")),
        };
        self.first_damaged_file().map_or(Error::Log { location, cause }, Error::Engine)
    }

    fn first_damaged_file(&self) -> Option<weir_engine::Error> {
        let (storage, log) = (&*self.context.storage, self.root.folder("_delta_log"));
        let is_read = |path: &&String| {
            let folder = path.rsplit_once('/').unwrap_or_default().0;
            [log.as_str(), &log.join("_sidecars")].contains(&folder)
        };
        let files = storage.list(&log.join("")).ok()?;
        let paths = files.iter().map(|file| &file.location).filter(is_read);
        paths.rev().find_map(|path| check_file(path, storage).err())
    }
}

fn check_file(path: &str, storage: &dyn Storage) -> weir_engine::Result<()> {
    let checked = match path.rsplit('.').next() {
        Some("json") => actions::for_each(storage, path, drop),
        Some("parquet") => catch_panic(|| read_parquet(path, storage))
            .unwrap_or_else(|panic| Err(weir_engine::Error::Corrupt(panic))),
        Some("crc") if has_invalid_schema(path, storage) => {
            let cause = "its copy of the schema is not valid. The table can do without this file";
            Err(std::io::Error::other(cause).into())
        }
        _ => Ok(()),
    };
    checked.map_err(|error| error.in_file(FileRole::Log, path))
}

fn has_invalid_schema(checksum_path: &str, storage: &dyn Storage) -> bool {
    let checksum = actions::checksum(storage, checksum_path).unwrap_or_default();
    let schema = checksum["metadata"]["schemaString"].as_str();
    schema.is_some_and(|schema| serde_json::from_str::<StructType>(schema).is_err())
}

fn read_parquet(path: &str, storage: &dyn Storage) -> weir_engine::Result<()> {
    let mut batches =
        ParquetRecordBatchReaderBuilder::try_new(actions::read_all(storage, path)?)?.build()?;
    batches.try_for_each(|batch| batch.map(drop).map_err(weir_engine::Error::corrupt))
}

/// Maps the kernel's error for a timestamp outside the table's history to `None`.
pub(super) fn in_range<T>(found: KernelResult<T>) -> KernelResult<Option<T>> {
    match found.as_ref().map_err(cause_of) {
        Err(KernelError::LogHistory(error))
            if matches!(**error, LogHistoryError::TimestampOutOfRange { .. }) =>
        {
            Ok(None)
        }
        _ => found.map(Some),
    }
}

fn cause_of(error: &KernelError) -> &KernelError {
    match error {
        KernelError::Backtraced { source, .. } => cause_of(source),
        other => other,
    }
}
