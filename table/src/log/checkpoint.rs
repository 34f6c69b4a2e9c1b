//! Writes a version's checkpoint, as one Parquet file. The kernel would refuse to for any table that
//! merely could have CHECK constraints or generated columns.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use arrow::json::{LineDelimitedWriter, ReaderBuilder};
use delta_kernel::engine::arrow_conversion::TryIntoKernel;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use serde::Serialize;
use serde_json::json;
use weir_engine::FileRole;
use weir_engine::batch::Exporter;
use weir_engine::write::{BatchWriter, Codec};
use weir_planner::TableSchema;
use weir_planner::actions::{Action, Add, Remove};

use super::Version;
use super::replay::file_id;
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
    pub fn write_checkpoint(&self) -> Result<()> {
        let (state, version) = (self.state()?, self.number());
        let mut actions = vec![state.protocol.clone().into(), state.metadata.clone().into()];
        actions.extend(self.carried_actions(
            self.log.context.clock.now_millis().saturating_sub(state.file_retention()),
        )?);
        let removals: Vec<_> = actions.extract_if(.., |action| action.remove.is_some()).collect();
        let files = self.files(true)?.into_iter();
        actions.extend(files.map(|file| Action::from(Add { data_change: false, ..file.add })));

        // Under this name, a checkpoint in the second format needs only to say that it is one.
        let second_format = state.has_v2_checkpoints();
        let marks = Vec::from_iter(
            second_format.then(|| json!({"checkpointMetadata": {"version": version}})),
        );
        let mark = if second_format {
            ", checkpointMetadata struct<version long, tags map<string, string>>"
        } else {
            ""
        };
        let schema = schema(&format!(
            "add struct<{FILE}, modificationTime long, stats string>, {}, {STATE}{mark}",
            carried_columns()
        ))?;

        let (storage, root) = (&self.log.context.storage, &self.log.root);
        let path = root.join(&format!("_delta_log/{version:020}.checkpoint.parquet"));
        let codec = state.metadata.codec().unwrap_or(Codec::SNAPPY);
        let write = || -> weir_engine::Result<()> {
            let sink = storage.create_new(&path)?;
            let mut file = BatchWriter::new(sink, schema.clone(), codec, ROW_GROUP_BYTES)?;
            write_rows(&mut file, &marks, &schema)?;
            write_rows(&mut file, &actions, &schema)?;
            // They can far outnumber the files, and readers skip a row group that has nothing else.
            file.end_group()?;
            write_rows(&mut file, &removals, &schema)?;
            file.finish()?.finish()?;

            // Hadoop would check the new hint against the old one's checksum.
            drop(storage.delete(&root.join("_delta_log/._last_checkpoint.crc")));
            let mut hint = storage.replace(&root.join("_delta_log/_last_checkpoint"))?;
            writeln!(
                hint,
                "{}",
                json!({"version": version, "size": marks.len() + actions.len() + removals.len()})
            )?;
            Ok(hint.finish()?)
        };
        Ok(write().map_err(|error| error.in_file(FileRole::Output, &path))?)
    }

    /// The latest batch of each application, the live domains, and the files removed after `since`.
    pub fn carried_actions(&self, since: i64) -> Result<Vec<Action>> {
        let (mut removed, mut batches, mut domains) =
            (HashMap::new(), BTreeMap::new(), BTreeMap::new());
        let mut visit = |action: Action| {
            if let Some(add) = action.add {
                removed.remove(&file_id(&add.path, add.deletion_vector.as_ref()));
            }
            removed.extend(
                action
                    .remove
                    .map(|remove| (file_id(&remove.path, remove.deletion_vector.as_ref()), remove)),
            );
            batches.extend(action.txn.map(|txn| (txn.app_id.clone(), txn)));
            domains.extend(action.domain_metadata.map(|domain| (domain.domain.clone(), domain)));
        };
        self.visit_checkpoint(schema(&carried_columns())?, &mut visit)?;
        self.visit_commits(&mut visit)?;
        let recent =
            removed.into_values().filter(|remove| remove.deletion_timestamp.unwrap_or(0) > since);
        let live = domains.into_values().filter(|domain| !domain.removed).map(Action::from);
        let recent = recent.map(|remove| Remove { data_change: false, ..remove }.into());
        Ok(batches.into_values().map(Action::from).chain(live).chain(recent).collect())
    }

    /// Gives each row of the last checkpoint, with only these columns, to `visit`.
    fn visit_checkpoint(&self, columns: SchemaRef, mut visit: impl FnMut(Action)) -> Result<()> {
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

fn carried_columns() -> String {
    format!(
        "remove struct<{FILE}, deletionTimestamp long, extendedFileMetadata boolean>, {CARRIED}"
    )
}

fn schema(columns: &str) -> Result<SchemaRef> {
    Ok(Exporter::new(TableSchema::of_ddl(columns)?.fields.into()).with_offsets().schema().clone())
}

fn write_rows(
    file: &mut BatchWriter<impl Write + Send>,
    rows: &[impl Serialize],
    schema: &SchemaRef,
) -> weir_engine::Result<()> {
    let mut decoder = ReaderBuilder::new(schema.clone()).build_decoder()?;
    for rows in rows.chunks(BATCH_ACTIONS) {
        decoder.serialize(rows)?;
        decoder.flush()?.iter().try_for_each(|batch| file.write(batch))?;
    }
    Ok(())
}
