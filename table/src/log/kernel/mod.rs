//! delta_kernel's access to a log, through Weir's own storage.

mod checkpoints;
mod commits;

use std::sync::Arc;

use bytes::Bytes;
use delta_kernel::engine::arrow_expression::ArrowEvaluationHandler;
use delta_kernel::{
    Engine, EvaluationHandler, FileMeta, FileSlice, JsonHandler, KernelError, KernelResult,
    KernelResultIteratorStatic, ParquetHandler, StorageHandler,
};
use url::Url;
use weir_engine::FileRole;
use weir_engine::storage::{ReadableFile, Storage};
use weir_host::location::Root;
use weir_planner::actions::uri_path;

use super::LogCache;

/// The URL that the kernel is given for every table, so that the real location needs no URL escaping.
pub const TABLE_URL: &str = "weir:///";

/// The engine that delta_kernel is given. It can only read.
#[derive(Clone)]
pub struct Files {
    pub root: Root,
    pub storage: Arc<LogCache>,
}

impl Files {
    fn locate(&self, url: &Url) -> KernelResult<String> {
        let uri = url.as_str().strip_prefix(TABLE_URL).unwrap_or(url.as_str());
        self.root.resolve(uri).map_err(KernelError::generic)
    }

    fn open(&self, url: &Url) -> KernelResult<Arc<dyn ReadableFile>> {
        let location = self.locate(url)?;
        self.storage.open(&location).map_err(|error| failed(error, &location))
    }

    fn read(&self, (url, range): FileSlice) -> KernelResult<Bytes> {
        let (file, location) = (self.open(&url)?, self.locate(&url)?);
        let range = range.unwrap_or(0..u64::MAX);
        let bytes = file.submit(range.start.min(file.size())..range.end.min(file.size())).wait();
        bytes.map_err(|error| failed(error, &location))
    }
}

/// Converts an I/O error for the kernel. A storage failure is boxed, so that `diagnose` can tell it from a damaged log.
fn failed(error: std::io::Error, location: &str) -> KernelError {
    match error.kind() {
        std::io::ErrorKind::NotFound => KernelError::file_not_found(location),
        _ => {
            KernelError::generic_err(weir_engine::Error::Io(error).in_file(FileRole::Log, location))
        }
    }
}

fn only_reads<T>() -> KernelResult<T> {
    Err(KernelError::unsupported("writing through the kernel"))
}

impl Engine for Files {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        Arc::new(ArrowEvaluationHandler)
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(self.clone())
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::new(self.clone())
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }
}

impl StorageHandler for Files {
    fn list_from(&self, url: &Url) -> KernelResult<KernelResultIteratorStatic<FileMeta>> {
        let (after, root) = (self.locate(url)?, self.root.join(""));
        let folder = &after[..after.rfind('/').map_or(0, |slash| slash + 1)];
        let (files, first) = self.storage.listing(folder, &after).map_err(|e| failed(e, folder))?;
        self.storage.prefetch_snapshot(&files, &self.root);
        Ok(Box::new((first..files.len()).map(move |index| {
            let file = &files[index];
            let path = file.location.strip_prefix(&root).unwrap_or_default();
            let location = Url::parse(&format!("{TABLE_URL}{}", uri_path(path)))?;
            Ok(FileMeta { location, last_modified: file.millis(), size: file.size })
        })))
    }

    fn read_files(
        &self,
        slices: Vec<FileSlice>,
    ) -> KernelResult<KernelResultIteratorStatic<Bytes>> {
        let files = self.clone();
        Ok(Box::new(slices.into_iter().map(move |slice| files.read(slice))))
    }

    /// The kernel asks this only of a checkpoint that it has written.
    fn head(&self, _: &Url) -> KernelResult<FileMeta> {
        only_reads()
    }

    fn copy_atomic(&self, _: &Url, _: &Url) -> KernelResult<()> {
        only_reads()
    }

    fn put(&self, _: &Url, _: Bytes, _: bool) -> KernelResult<()> {
        only_reads()
    }

    fn delete(&self, _: &Url) -> KernelResult<()> {
        only_reads()
    }
}
