//! The files in a version's checkpoint, in whichever of the protocol's forms it is.

use std::sync::{Arc, LazyLock};

use delta_kernel::engine_data::{GetData, RowVisitor, TypedGetData};
use delta_kernel::expressions::ColumnName;
use delta_kernel::log_segment::LogSegment;
use delta_kernel::scan::StatsOptions;
use delta_kernel::schema::{DataType, MapType};
use delta_kernel::{KernelResult, Snapshot};
use weir_engine::dv::Descriptor;
use weir_planner::actions::{Add, Values, Vector};

use super::Version;
use crate::Result;

impl Version {
    /// The log up to its last checkpoint, if it has one.
    pub(super) fn checkpoint_segment(&self) -> Option<LogSegment> {
        let mut segment = self.snapshot.log_segment().clone();
        segment.listed.ascending_commit_files.clear();
        segment.listed.ascending_compaction_files.clear();
        segment.checkpoint_version.map(|_| segment)
    }

    pub(super) fn checkpoint_files(&self, with_statistics: bool) -> Result<Vec<Add>> {
        let Some(segment) = self.checkpoint_segment() else { return Ok(Vec::new()) };
        let schema = self.schema()?;
        let nulls = schema
            .partition_columns
            .iter()
            .map(|&place| (schema.fields[place].physical_name.clone(), None));
        let mut listing = Listing { null_partition: nulls.collect(), ..Listing::default() };
        // The kernel makes JSON of a checkpoint's struct only if it is asked for the struct too.
        let lacks_json = self
            .state()?
            .metadata
            .property("delta.checkpoint.writeStatsAsJson")
            .is_some_and(|value| value.eq_ignore_ascii_case("false"));
        let statistics = match (with_statistics, lacks_json) {
            (false, _) => StatsOptions::none(),
            (true, false) => StatsOptions::json_only(),
            (true, true) => StatsOptions::all(),
        };
        self.log.call(|| {
            let checkpoint =
                Arc::new(Snapshot::new(segment, self.snapshot.table_configuration().clone())?);
            let scan = checkpoint
                .scan_builder()
                .with_stats(statistics)
                .without_row_transforms()
                .build()?;
            scan.scan_metadata(&*self.log.kernel)?.try_for_each(|batch| {
                let (rows, selected) = batch?.scan_files.into_parts();
                listing.selected = selected;
                listing.visit_rows_of(&*rows)
            })
        })?;
        Ok(listing.files)
    }
}

#[derive(Default)]
struct Listing {
    /// Which rows of the current batch are live files. Rows past its end are.
    selected: Vec<bool>,
    /// The kernel leaves out NULL values, and Spark needs them in an action that is written again.
    null_partition: Values,
    files: Vec<Add>,
}

static COLUMNS: LazyLock<(Vec<ColumnName>, Vec<DataType>)> = LazyLock::new(|| {
    let columns = [
        ("path", DataType::STRING),
        ("size", DataType::LONG),
        ("modificationTime", DataType::LONG),
        ("stats", DataType::STRING),
        ("deletionVector.storageType", DataType::STRING),
        ("deletionVector.pathOrInlineDv", DataType::STRING),
        ("deletionVector.offset", DataType::INTEGER),
        ("deletionVector.sizeInBytes", DataType::INTEGER),
        ("deletionVector.cardinality", DataType::LONG),
        (
            "fileConstantValues.partitionValues",
            MapType::new(DataType::STRING, DataType::STRING, true).into(),
        ),
        ("fileConstantValues.baseRowId", DataType::LONG),
        ("fileConstantValues.defaultRowCommitVersion", DataType::LONG),
        ("fileConstantValues.tags", MapType::new(DataType::STRING, DataType::STRING, true).into()),
    ];
    columns
        .into_iter()
        .map(|(name, data_type)| (ColumnName::new(name.split('.')), data_type))
        .unzip()
});

impl RowVisitor for Listing {
    fn selected_column_names_and_types(&self) -> (&'static [ColumnName], &'static [DataType]) {
        (&COLUMNS.0, &COLUMNS.1)
    }

    fn visit<'a>(&mut self, rows: usize, columns: &[&'a dyn GetData<'a>]) -> KernelResult<()> {
        for row in (0..rows).filter(|&row| self.selected.get(row) != Some(&false)) {
            let Some(path) = columns[0].get_opt(row, "path")? else { continue };
            let descriptor = |storage_type| -> KernelResult<_> {
                Ok(Vector(Descriptor {
                    storage_type,
                    path_or_inline: columns[5].get(row, "pathOrInlineDv")?,
                    offset: columns[6].get_int(row, "offset")?.map(i64::from),
                    size_in_bytes: TypedGetData::<i32>::get(columns[7], row, "sizeInBytes")?.into(),
                    cardinality: columns[8].get(row, "cardinality")?,
                }))
            };
            let values = |column: usize, name| -> KernelResult<Option<Values>> {
                let values = columns[column].get_map(row, name)?.map(|values| values.materialize());
                Ok(values.map(|values| {
                    values.into_iter().map(|(name, value)| (name, Some(value))).collect()
                }))
            };
            let mut partition_values = self.null_partition.clone();
            partition_values.extend(values(9, "partitionValues")?.unwrap_or_default());
            self.files.push(Add {
                path,
                modification_time: columns[2].get_long(row, "modificationTime")?.unwrap_or(0),
                data_change: false,
                tags: values(12, "tags")?,
                size: columns[1].get_long(row, "size")?.unwrap_or(0).max(0) as u64,
                stats: columns[3].get_opt(row, "stats")?,
                deletion_vector: columns[4]
                    .get_opt(row, "storageType")?
                    .map(descriptor)
                    .transpose()?,
                partition_values,
                base_row_id: columns[10].get_opt(row, "baseRowId")?,
                default_row_commit_version: columns[11].get_opt(row, "defaultRowCommitVersion")?,
            });
        }
        Ok(())
    }
}
