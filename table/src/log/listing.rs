//! Reads the data files that a version's checkpoint lists, in any of the protocol's checkpoint formats.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{Int32Type, Int64Type};
use delta_kernel::engine::arrow_conversion::TryIntoKernel;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::log_segment::LogSegment;
use delta_kernel::{KernelError, KernelResult};
use serde::Deserialize;
use weir_engine::dv::Descriptor;
use weir_planner::actions::{Add, Values, Vector};

use super::Version;
use super::checkpoint::{add_column, schema};
use crate::Result;

#[derive(Deserialize)]
struct SidecarRow {
    sidecar: Option<Sidecar>,
}

#[derive(Deserialize)]
struct Sidecar {
    path: String,
}

impl Version {
    /// Returns the log segment without its commits, or `None` if the version has no checkpoint.
    pub(super) fn checkpoint_segment(&self) -> Option<LogSegment> {
        let mut segment = self.snapshot.log_segment().clone();
        segment.listed.ascending_commit_files.clear();
        segment.listed.ascending_compaction_files.clear();
        segment.checkpoint_version.map(|_| segment)
    }

    /// Returns the checkpoint's `add` actions, or none if the version has no checkpoint.
    pub(super) fn checkpoint_files(&self, with_statistics: bool) -> Result<Vec<Add>> {
        let Some(segment) = self.checkpoint_segment() else { return Ok(Vec::new()) };
        let columns = schema(&add_column(with_statistics))?;
        let mut files = Vec::new();
        self.log.call(|| {
            let wanted = Arc::new(columns.as_ref().try_into_kernel()?);
            segment.read_actions(&*self.log.kernel, wanted)?.try_for_each(|batch| {
                let batch = ArrowEngineData::try_from_engine_data(batch?.actions)?;
                let adds = cast(batch.record_batch().column(0), columns.field(0).data_type())?;
                append_files(adds.as_struct(), &mut files)
            })
        })?;
        if with_statistics {
            self.fill_statistics(&mut files)?;
        }
        Ok(files)
    }

    /// The locations of the checkpoint's own Parquet files, and of its sidecars.
    pub(super) fn checkpoint_parquet_files(&self) -> Result<Vec<String>> {
        let (log, mut locations) = (self.log.root.folder("_delta_log"), Vec::new());
        let parts = self.snapshot.log_segment().listed.checkpoint_parts.iter();
        locations.extend(
            parts.filter(|part| part.extension == "parquet").map(|part| log.join(&part.filename)),
        );
        let mut sidecars = Vec::new();
        self.visit_checkpoint(schema("sidecar struct<path string>")?, |row: SidecarRow| {
            sidecars.extend(row.sidecar);
        })?;
        for sidecar in sidecars {
            locations.push(log.folder("_sidecars").resolve(&sidecar.path)?);
        }
        Ok(locations)
    }
}

/// Appends the non-NULL rows of `adds` to `files`. `adds` must have exactly the type of [`add_column`].
fn append_files(adds: &StructArray, files: &mut Vec<Add>) -> KernelResult<()> {
    let [path, partitions, size, time, stats, tags, base_row_id, row_version, provider, vectors] =
        [
            "path",
            "partitionValues",
            "size",
            "modificationTime",
            "stats",
            "tags",
            "baseRowId",
            "defaultRowCommitVersion",
            "clusteringProvider",
            "deletionVector",
        ]
        .map(|name| adds.column_by_name(name));
    let [storage_type, index, offset, vector_size, cardinality] =
        ["storageType", "pathOrInlineDv", "offset", "sizeInBytes", "cardinality"]
            .map(|name| vectors?.as_struct().column_by_name(name));
    for row in (0..adds.len()).filter(|&row| adds.is_valid(row)) {
        let Some(path) = text(path, row) else { continue };
        let descriptor = |storage_type| {
            Some(Vector(Descriptor {
                storage_type,
                path_or_inline: text(index, row)?,
                offset: integer(offset, row),
                size_in_bytes: integer(vector_size, row)?,
                cardinality: integer(cardinality, row)?,
            }))
        };
        let incomplete =
            || KernelError::generic(format!("the deletion vector of {path} lacks a field"));
        let vector = present(vectors, row).and_then(|_| text(storage_type, row));
        let deletion_vector =
            vector.map(|kind| descriptor(kind).ok_or_else(incomplete)).transpose()?;
        files.push(Add {
            path,
            partition_values: values(partitions, row).unwrap_or_default(),
            size: integer(size, row).unwrap_or(0).max(0) as u64,
            modification_time: integer(time, row).unwrap_or(0),
            data_change: false,
            stats: text(stats, row),
            tags: values(tags, row),
            deletion_vector,
            base_row_id: integer(base_row_id, row),
            default_row_commit_version: integer(row_version, row),
            clustering_provider: text(provider, row),
        });
    }
    Ok(())
}

fn present(column: Option<&ArrayRef>, row: usize) -> Option<&ArrayRef> {
    column.filter(|column| column.is_valid(row))
}

fn text(column: Option<&ArrayRef>, row: usize) -> Option<String> {
    Some(present(column, row)?.as_string_opt::<i32>()?.value(row).into())
}

fn integer(column: Option<&ArrayRef>, row: usize) -> Option<i64> {
    let column = present(column, row)?;
    let long = column.as_primitive_opt::<Int64Type>().map(|longs| longs.value(row));
    long.or_else(|| Some(column.as_primitive_opt::<Int32Type>()?.value(row).into()))
}

/// Reads a map of strings. NULL values are kept, since Spark needs them in an action that is written again.
fn values(column: Option<&ArrayRef>, row: usize) -> Option<Values> {
    let map = present(column, row)?.as_map_opt()?;
    let entries = map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
    let entry = |entry| Some((text(Some(map.keys()), entry)?, text(Some(map.values()), entry)));
    Some(entries.filter_map(entry).collect())
}
