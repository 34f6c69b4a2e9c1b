//! Feeds a task its splits, and loads each one's deletion vectors only when the task comes to it.

use std::sync::Arc;

use weir_engine::dv::{FilterType, RowFilter};
use weir_engine::exec::{Context, Counter};
use weir_engine::scan::{Split, Splits, combining};
use weir_engine::task::Feed;
use weir_engine::{Error, FileRole, Result};
use weir_planner::actions::Vector;
use weir_planner::{ChangeOf, DataFile, FileSplit, Selection};

use crate::ahead::prefetching;
use crate::location::Root;

/// Returns the input of each of `tasks`, which prefetches the files of its splits and loads each split on demand. The
/// paths of deletion vectors are resolved against `root`.
///
/// The host must start the tasks in order, `at_once` at a time. As a task starts, it prefetches the first file of the
/// task that will follow it, which saves that one a round trip to the store.
pub fn feeds(
    tasks: Vec<Vec<FileSplit>>,
    at_once: usize,
    selection: &Arc<Selection>,
    root: &Root,
    context: &Arc<Context>,
) -> Vec<Feed> {
    let first_locations = |splits: &Vec<FileSplit>| {
        splits.first().map_or_else(Vec::new, |split| locations(&selection.files[split.file], root))
    };
    let mut later = Vec::from_iter(tasks.iter().skip(at_once).map(first_locations)).into_iter();
    let feed = |splits| {
        let (storage, mut announced) = (context.storage.clone(), later.next().unwrap_or_default());
        let announce = move |_: &_| announced.drain(..).for_each(|file| storage.prefetch(&file));
        Feed::Splits(Box::new(loading(splits, selection, root, context).inspect(announce)))
    };
    tasks.into_iter().map(feed).collect()
}

fn loading(
    splits: Vec<FileSplit>,
    selection: &Arc<Selection>,
    root: &Root,
    context: &Arc<Context>,
) -> Splits {
    let (selection, root, context) = (selection.clone(), root.clone(), context.clone());
    let (listed, folder) = (selection.clone(), root.clone());
    let splits = prefetching(splits, context.storage.clone(), move |split| {
        locations(&listed.files[split.file], &folder)
    });
    let are_changes = selection.are_changes;
    let splits = Box::new(splits.map(move |split| load(split, &selection, &root, &context)));
    if are_changes { combining(splits) } else { splits }
}

/// Adds the files that were listed and skipped to the metrics.
pub fn count_files(selection: &Selection, context: &Context) {
    context.metrics.add(Counter::FilesListed, selection.listed as u64);
    context.metrics.add(Counter::FilesSkipped, (selection.listed - selection.files.len()) as u64);
}

/// Returns the files to prefetch for `file`. An invalid deletion vector descriptor is skipped here, and is
/// reported when it is loaded.
fn locations(file: &DataFile, root: &Root) -> Vec<String> {
    let vectors = file.add.deletion_vector.iter().map(|Vector(rows)| rows).chain(&file.only);
    let vectors = vectors.filter_map(|rows| root.deletion_vector(rows.vector_path().ok()??).ok());
    vectors.chain([file.location.clone()]).collect()
}

fn load(split: FileSplit, selection: &Selection, root: &Root, context: &Context) -> Result<Split> {
    let file = &selection.files[split.file];
    let deleted =
        file.add.deletion_vector.iter().map(|Vector(rows)| (FilterType::IfContained, rows));
    let only = file.only.iter().map(|rows| (FilterType::IfNotContained, rows));
    let row_filters = deleted.chain(only).map(|(drop, descriptor)| {
        context.metrics.add(Counter::DeletionVectorsLoaded, 1);
        let rows = descriptor.load(&*context.storage, |index| root.deletion_vector(index));
        let rows = rows.map_err(|error| error.in_file(FileRole::LogEntry, &file.location))?;
        Ok(RowFilter { drop, rows })
    });
    let mut row_filters = row_filters.collect::<Result<_>>();
    // For a read of changes, open the file now, so that the error for a vacuumed file can name its version.
    if let Some(ChangeOf { version, .. }) = file.change {
        let opened = context
            .storage
            .open(&file.location)
            .map_err(|error| Error::Io(error).in_file(FileRole::Data, &file.location));
        row_filters = opened
            .and(row_filters)
            .map_err(|cause| Error::InVersion { version, cause: cause.into() });
    }
    Ok(Split {
        location: file.location.clone(),
        bytes: split.bytes,
        row_filters: row_filters?,
        constants: selection.constants(split.file),
        siblings: Vec::new(),
    })
}
