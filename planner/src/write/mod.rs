//! What every writing command needs to know about its table: how rows are laid out in new files, which constraints they
//! must satisfy, and which actions publish the files.

mod ancient;
pub mod parsed;
mod partitions;
mod rules;
mod statistics;
mod store;
mod zoned;

use std::sync::Arc;

use weir_engine::exec::{FileKind, TouchedFile, WrittenFile};
use weir_engine::expr::Expr;
use weir_engine::types::{DataType, Field};
use weir_engine::write::{Check, Layout, Route};

pub use partitions::{PartitionSet, respelled, spelled};
pub use store::{conform, store};

use crate::actions::{Action, Add, Cdc, Remove, Vector, uri_path};
use crate::schema::{CHANGE_TYPE, Mapping, Schema};
use crate::settings::Settings;
use crate::sql::literal;
use crate::{DataFile, Error, Request, Result, TableSchema, TableState};

const DEFAULT_TARGET_BYTES: u64 = 256 << 20;

/// The table that a command writes to, with the layouts of its new files and the rules that its rows must keep.
#[derive(Debug, Clone)]
pub struct Target {
    pub state: TableState,
    pub schema: TableSchema,
    pub settings: Settings,
    /// Whether the request names a time zone.
    has_zone: bool,
    /// Whether the request comes from the Spark plugin.
    pub is_under_spark: bool,
    /// The schema as the log declares it, with nullability, defaults and the other column metadata.
    pub declared: Schema,
    /// The layout of new data files.
    pub data: Arc<Layout>,
    /// The layout of new change files.
    pub changes: Arc<Layout>,
    /// The schema indexes of the columns that files store, other than partition columns.
    stored: Vec<usize>,
    /// The path of physical names for each column in `data.statistics`.
    statistics: Vec<Vec<String>>,
}

impl Target {
    /// Prepares to write to the table at `root`. Fails if the table has an unsupported writer feature, or if its schema
    /// or a setting is invalid.
    pub fn new(request: &Request, state: TableState, root: &str) -> Result<Self> {
        state.protocol.check_writable()?;
        let (schema, metadata) = (TableSchema::of_delta(&state.metadata)?, &state.metadata);
        let settings = Settings::new(request, &state, &schema)?;
        let declared = metadata.schema()?;
        // Files carry the columns' ids under either kind of mapping.
        let fields =
            declared.mapped_fields(if schema.is_mapped { Mapping::Id } else { Mapping::None })?;
        let is_stored = |index: &usize| {
            !schema.partition_columns.contains(index) && fields[*index].data_type != DataType::Void
        };
        let stored: Vec<_> = (0..fields.len()).filter(is_stored).collect();
        let own: Vec<_> = stored.iter().map(|&index| fields[index].clone()).collect();
        let (statistics, paths) = statistics::indexed_columns(&own, &state)
            .into_iter()
            .filter(|_| settings.column_statistics)
            .unzip();

        let hidden = schema
            .row_tracking
            .iter()
            .flat_map(|tracking| [&tracking.id_column, &tracking.commit_version_column]);
        let hidden = hidden.map(|name| match name {
            Some(name) => Ok(Field::new(name, DataType::Long)),
            None => Err(Error::Schema(
                "it has row tracking, but no names for the hidden columns".into(),
            )),
        });
        let random = schema.is_mapped || metadata.is_on("delta.randomizeFilePrefixes");
        let partitions: Vec<_> =
            schema.partition_columns.iter().map(|&index| fields[index].clone()).collect();
        let in_files = partitions.iter().filter(|_| settings.stores_partitions).cloned();
        let data = Layout {
            kind: FileKind::Data,
            root: root.into(),
            fields: own
                .iter()
                .cloned()
                .chain(in_files)
                .map(Ok)
                .chain(hidden)
                .collect::<Result<_>>()?,
            partitions,
            known_spellings: [].into(),
            random_prefix: random
                .then(|| state.number("delta.randomPrefixLength").unwrap_or(2).max(1) as usize),
            statistics: paths,
            target_bytes: settings.target_bytes.unwrap_or(DEFAULT_TARGET_BYTES) as usize,
            max_rows: settings.max_rows,
            codec: settings.codec,
        };
        let changes = Layout {
            kind: FileKind::Changes,
            fields: own.into_iter().chain([Field::new(CHANGE_TYPE, DataType::String)]).collect(),
            statistics: Vec::new(),
            ..data.clone()
        };
        Ok(Self {
            state,
            schema,
            settings,
            has_zone: request.time_zone.is_some(),
            is_under_spark: request.spark_settings.is_some(),
            declared,
            data: data.into(),
            changes: changes.into(),
            stored,
            statistics,
        })
    }

    /// Returns a target for hidden state: unpartitioned files of `fields` in the subfolder `folder` of this table. Only
    /// the fields at the indexes `indexed` get statistics.
    pub fn beside(&self, folder: &str, fields: &[Field], indexed: &[usize]) -> Self {
        let stored: Vec<_> =
            (0..fields.len()).filter(|&index| fields[index].data_type != DataType::Void).collect();
        let own: Vec<_> = stored.iter().map(|&index| fields[index].clone()).collect();
        let leaves = statistics::leaves(&own).into_iter();
        let leaves = leaves
            .filter(|(path, _)| indexed.iter().any(|&index| fields[index].name == path[0].name));
        let (statistics, paths) = leaves.map(statistics::physical).unzip();
        let data = Layout {
            kind: FileKind::State,
            root: format!("{}/{folder}", self.data.root),
            fields: own.into(),
            partitions: Vec::new(),
            known_spellings: [].into(),
            random_prefix: None,
            statistics: paths,
            target_bytes: DEFAULT_TARGET_BYTES as usize,
            max_rows: u64::MAX,
            codec: self.settings.codec,
        };
        Self {
            schema: TableSchema::of_fields(fields.into()),
            data: data.into(),
            stored,
            statistics,
            ..self.clone()
        }
    }

    /// Builds the route that writes `row`, which has a value for each of the table's columns, to data files. With row
    /// tracking, `identity` has the row's id and its commit version.
    pub fn data_route(&self, row: &[Expr], identity: &[Expr], checks: Vec<Check>) -> Route {
        let in_files = self.schema.partition_columns.iter().map(|&index| &row[index]);
        let extra = in_files.filter(|_| self.settings.stores_partitions).chain(identity);
        let columns = self.in_layout(row, &extra.cloned().collect::<Vec<_>>());
        Route { filter: None, columns, checks, names: self.stored_names() }
    }

    /// Like [`Self::data_route`] for inserted rows, which take their row ids and their commit version from their file.
    pub fn new_rows_route(&self, row: &[Expr], checks: Vec<Check>) -> Route {
        let tracked = if self.schema.row_tracking.is_some() { 2 } else { 0 };
        self.data_route(row, &vec![literal::null_of(&DataType::Long); tracked], checks)
    }

    /// Builds the route that writes `row` to change files, with this value of `_change_type`.
    pub fn change_route(&self, row: &[Expr], change_type: &str) -> Route {
        let change_type = literal::bytes(change_type.as_bytes(), DataType::String);
        let columns = self.in_layout(row, &[change_type]);
        Route { filter: None, columns, checks: Vec::new(), names: self.stored_names() }
    }

    fn stored_names(&self) -> Arc<[String]> {
        self.stored.iter().map(|&index| self.schema.fields[index].name.clone()).collect()
    }

    fn in_layout(&self, row: &[Expr], extra: &[Expr]) -> Vec<Expr> {
        let partitions = self.schema.partition_columns.iter().map(|&index| &row[index]);
        self.stored
            .iter()
            .map(|&index| &row[index])
            .chain(extra)
            .chain(partitions.clone())
            .cloned()
            .chain(partitions.map(|_| literal::null_of(&DataType::String)))
            .collect()
    }

    /// Returns the `add` or `cdc` action for a new file. `source` is the file that any columns were copied from, and
    /// `now` is the modification time, in milliseconds since 1970.
    pub fn publish(&self, file: &WrittenFile, source: Option<&DataFile>, now: i64) -> Action {
        let names = self.data.partitions.iter().map(|field| field.physical_name.clone());
        let partition_values = names.zip(file.partition_values.iter().cloned()).collect();
        let (path, size) = (uri_path(&file.path), file.size);
        match file.kind {
            FileKind::Changes => Cdc { path, partition_values, size, data_change: false }.into(),
            FileKind::Data | FileKind::State => {
                let stats = Some(self.statistics_json(file, source));
                Add {
                    path,
                    partition_values,
                    size,
                    modification_time: now,
                    data_change: true,
                    stats,
                    ..Add::default()
                }
                .into()
            }
        }
    }
}

impl DataFile {
    /// Returns this file's `remove`, followed by an `add` with the new deletion vector if some of its rows stay.
    pub(crate) fn retirement(
        &self,
        touched: Option<&TouchedFile>,
        now: i64,
    ) -> impl Iterator<Item = Action> {
        let kept = touched.and_then(|touched| self.with_new_vector(touched));
        [self.removal(now).into()].into_iter().chain(kept.map(Action::from))
    }

    /// Returns this file's `add` with the deletion vector in `touched`. `None` if the whole file is removed instead.
    pub(crate) fn with_new_vector(&self, touched: &TouchedFile) -> Option<Add> {
        Some(Add {
            deletion_vector: Some(Vector(touched.deletion_vector.clone()?)),
            stats: statistics::widened(self, touched.physical_rows),
            data_change: true,
            ..self.add.clone()
        })
    }

    /// Returns the `remove` for this file. Its path and its deletion vector must match the `add` exactly, or the file
    /// would stay live.
    pub(crate) fn removal(&self, now: i64) -> Remove {
        let add = self.add.clone();
        Remove {
            path: add.path,
            deletion_timestamp: Some(now),
            data_change: true,
            extended_file_metadata: Some(true),
            partition_values: Some(add.partition_values),
            size: Some(add.size),
            stats: self.physical_rows().map(|rows| format!(r#"{{"numRecords":{rows}}}"#)),
            tags: add.tags,
            deletion_vector: add.deletion_vector,
            base_row_id: add.base_row_id,
            default_row_commit_version: add.default_row_commit_version,
        }
    }
}
