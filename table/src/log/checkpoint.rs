//! Writes a version's checkpoint as one Parquet file. The kernel's writer is not used, because it refuses any table
//! whose protocol allows CHECK constraints or generated columns, even if it has none.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::json::{LineDelimitedWriter, ReaderBuilder};
use delta_kernel::engine::arrow_conversion::TryIntoKernel;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use weir_engine::FileRole;
use weir_engine::batch::Exporter;
use weir_engine::write::{BatchWriter, Codec};
use weir_planner::TableSchema;
use weir_planner::actions::{Action, Add, Remove};
use weir_planner::parsed::CheckpointColumns;

use super::Version;
use super::replay::Replay;
use crate::Result;

const BATCH_ACTIONS: usize = 4096;
const ROW_GROUP_BYTES: usize = 32 << 20;
const FILE: &str = "path string, dataChange boolean, partitionValues map<string, string>, size long, \
    tags map<string, string>, baseRowId long, defaultRowCommitVersion long, deletionVector struct<\
    storageType string, pathOrInlineDv string, offset int, sizeInBytes int, cardinality long>";
const CARRIED: &str = "txn struct<appId string, version long, lastUpdated long>, \
    domainMetadata struct<domain string, configuration string, removed boolean>";
const STATE: &str = "protocol struct<minReaderVersion int, minWriterVersion int, \
    readerFeatures array<string>, writerFeatures array<string>>, metaData struct<id string, \
    name string, description string, format struct<provider string, options map<string, string>>, \
    schemaString string, partitionColumns array<string>, configuration map<string, string>, createdTime long>";

impl Version {
    /// Writes this version's checkpoint and updates `_last_checkpoint`. Expired tombstones and `txn` actions are left
    /// out.
    pub fn write_checkpoint(&self) -> Result<()> {
        let (state, version) = (self.state()?, self.number());
        let mut actions = vec![state.protocol.clone().into(), state.metadata.clone().into()];
        actions.extend(self.carried_actions(
            self.log.context.clock.now_millis().saturating_sub(state.file_retention()),
        )?);
        let removals: Vec<_> = actions.extract_if(.., |action| action.remove.is_some()).collect();
        let expiry = self.log.context.clock.now_millis().saturating_sub(state.batch_retention());
        let updated = |action: &Action| action.txn.as_ref()?.last_updated;
        actions.retain(|action| updated(action).is_none_or(|updated| updated > expiry));
        let files =
            self.files(true)?.into_iter().map(|file| Add { data_change: false, ..file.add });
        let (files, columns) = (files.collect::<Vec<_>>(), CheckpointColumns::of(&state)?);

        // Under the classic file name, a V2 checkpoint differs only in having a `checkpointMetadata` action.
        let second_format = state.has_v2_checkpoints();
        let marks = Vec::from_iter(
            second_format.then(|| json!({"checkpointMetadata": {"version": version}})),
        );
        let mark = if second_format {
            ", checkpointMetadata struct<version long, tags map<string, string>>"
        } else {
            ""
        };
        let add = add_column(columns.has_json);
        let plain = schema(&format!("{add}, {}, {STATE}{mark}", carried_columns()))?;

        let (storage, root) = (&self.log.context.storage, &self.log.root);
        let path = root.join(&format!("_delta_log/{version:020}.checkpoint.parquet"));
        let codec = state.metadata.codec().unwrap_or(Codec::SNAPPY);
        let write = || -> weir_engine::Result<()> {
            let mut file = CheckpointFile::new(storage.create_new(&path)?, plain, columns, codec)?;
            file.write_others(&marks)?;
            file.write_others(&actions)?;
            file.write_files(&files)?;
            // Tombstones can far outnumber live files. In row groups of their own, readers can skip them.
            file.writer.end_group()?;
            file.write_others(&removals)?;
            file.writer.finish()?.finish()?;

            // Hadoop would check the new `_last_checkpoint` against the old one's checksum file.
            drop(storage.delete(&root.join("_delta_log/._last_checkpoint.crc")));
            let mut hint = storage.replace(&root.join("_delta_log/_last_checkpoint"))?;
            writeln!(
                hint,
                "{}",
                json!({"version": version, "size": marks.len() + actions.len() + files.len() + removals.len()})
            )?;
            Ok(hint.finish()?)
        };
        Ok(write().map_err(|error| error.in_file(FileRole::Output, &path))?)
    }

    /// Returns the actions that a checkpoint carries besides live files, protocol and metadata: each application's
    /// latest `txn`, the live domains, and the tombstones from after `since`, in milliseconds since 1970.
    pub fn carried_actions(&self, since: i64) -> Result<Vec<Action>> {
        let mut checkpoint = Replay::default();
        self.visit_checkpoint(schema(&carried_columns())?, |action| checkpoint.apply(action))?;
        let Replay { mut removed, mut batches, mut domains, .. } = checkpoint;
        let commits = self.replayed_commits()?;
        removed.retain(|key, _| !commits.decides(key));
        batches.extend(commits.batches.clone());
        domains.extend(commits.domains.clone());
        let removed = removed.into_values().chain(commits.removed.values().cloned());
        let recent = removed.filter(|remove| remove.deletion_timestamp.unwrap_or(0) > since);
        let live = domains.into_values().filter(|domain| !domain.removed).map(Action::from);
        let recent = recent.map(|remove| Remove { data_change: false, ..remove }.into());
        Ok(batches.into_values().map(Action::from).chain(live).chain(recent).collect())
    }

    /// Calls `visit` with each row of the last checkpoint, reading only `columns`. Does nothing if there is no
    /// checkpoint.
    pub(super) fn visit_checkpoint<T: DeserializeOwned>(
        &self,
        columns: SchemaRef,
        mut visit: impl FnMut(T),
    ) -> Result<()> {
        let Some(segment) = self.checkpoint_segment() else { return Ok(()) };
        self.log.call(|| {
            let columns = Arc::new(columns.as_ref().try_into_kernel()?);
            segment.read_actions(&*self.log.kernel, columns)?.try_for_each(|batch| {
                let mut json = LineDelimitedWriter::new(Vec::new());
                json.write(ArrowEngineData::try_from_engine_data(batch?.actions)?.record_batch())?;
                let json = json.into_inner();
                let mut actions = serde_json::Deserializer::from_slice(&json).into_iter();
                Ok(actions.try_for_each(|action| action.map(&mut visit))?)
            })
        })
    }
}

/// Returns the DDL of a checkpoint's `add` column.
pub(super) fn add_column(with_statistics: bool) -> String {
    let stats = if with_statistics { ", stats string" } else { "" };
    format!("add struct<{FILE}, modificationTime long, clusteringProvider string{stats}>")
}

fn carried_columns() -> String {
    format!(
        "remove struct<{FILE}, deletionTimestamp long, extendedFileMetadata boolean>, {CARRIED}"
    )
}

/// Parses `columns`, which is DDL, into an Arrow schema.
pub(super) fn schema(columns: &str) -> Result<SchemaRef> {
    Ok(Exporter::new(TableSchema::of_ddl(columns)?.fields.into()).with_offsets().schema().clone())
}

struct CheckpointFile<W: Write + Send> {
    writer: BatchWriter<W>,
    /// The columns that come from the actions' JSON. `add` is the first.
    plain: SchemaRef,
    columns: CheckpointColumns,
    parsed: Exporter,
    /// The fields of `add` in the file: the plain ones, and then the parsed.
    add: Fields,
    schema: SchemaRef,
}

impl<W: Write + Send> CheckpointFile<W> {
    fn new(
        sink: W,
        plain: SchemaRef,
        columns: CheckpointColumns,
        codec: Codec,
    ) -> weir_engine::Result<Self> {
        let parsed = Exporter::new(columns.parsed.clone()).with_offsets();
        let mut fields = plain.fields().to_vec();
        let own = if let DataType::Struct(own) = fields[0].data_type() { &own[..] } else { &[] };
        let add: Fields = own.iter().chain(parsed.schema().fields()).cloned().collect();
        fields[0] = Field::new_struct("add", add.clone(), true).into();
        let schema = Arc::new(Schema::new(fields));
        let writer = BatchWriter::new(sink, schema.clone(), codec, ROW_GROUP_BYTES)?;
        Ok(Self { writer, plain, columns, parsed, add, schema })
    }

    /// Writes actions other than `add`.
    fn write_others(&mut self, actions: &[impl Serialize]) -> weir_engine::Result<()> {
        actions.chunks(BATCH_ACTIONS).try_for_each(|actions| {
            let mut columns = self.decode(actions)?.columns().to_vec();
            columns[0] = new_null_array(self.schema.field(0).data_type(), actions.len());
            self.writer.write(&RecordBatch::try_new(self.schema.clone(), columns)?)
        })
    }

    fn write_files(&mut self, files: &[Add]) -> weir_engine::Result<()> {
        #[derive(Serialize)]
        struct CheckpointRow<'a> {
            add: &'a Add,
        }
        files.chunks(BATCH_ACTIONS).try_for_each(|files| {
            let rows: Vec<_> = files.iter().map(|add| CheckpointRow { add }).collect();
            let mut columns = self.decode(&rows)?.columns().to_vec();
            let parsed = self.parsed.export(&self.columns.parse(files)?)?;
            let parts = [columns[0].as_struct().columns(), parsed.columns()].concat();
            columns[0] = Arc::new(StructArray::try_new(self.add.clone(), parts, None)?);
            self.writer.write(&RecordBatch::try_new(self.schema.clone(), columns)?)
        })
    }

    fn decode(&self, actions: &[impl Serialize]) -> weir_engine::Result<RecordBatch> {
        let mut decoder = ReaderBuilder::new(self.plain.clone()).build_decoder()?;
        decoder.serialize(actions)?;
        Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(self.plain.clone())))
    }
}
