//! What every writing command needs to know of its table: how rows are laid out in new files, which
//! rules they must keep, and which actions publish them.

mod rules;
mod statistics;
mod store;

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use weir_engine::expr::Expr;
use weir_engine::types::{DataType, Field};
use weir_engine::write::{Check, FileKind, Layout, Route, WrittenFile};

pub use statistics::widened;
pub use store::store;

use crate::actions::{Action, Add, Cdc, Remove};
use crate::sql::literal;
use crate::{DataFile, Error, Result, TableSchema, TableState};

const DEFAULT_TARGET_BYTES: u64 = 256 << 20;
const CHANGE_TYPE: &str = "_change_type";
/// Every reader decodes an escape, but they differ on what may go without one.
const ESCAPED_IN_URIS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'=').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Debug, Clone)]
pub struct Target {
    pub state: TableState,
    pub schema: TableSchema,
    /// The schema's JSON, for what it declares of each field.
    declared: Value,
    pub data: Arc<Layout>,
    pub changes: Arc<Layout>,
    /// The places in the schema of the columns that files store.
    stored: Vec<usize>,
    /// The physical names along each of the data layout's statistics.
    statistics: Vec<Vec<String>>,
}

impl Target {
    /// `root` is the location of the table's folder.
    pub fn new(state: TableState, root: &str) -> Result<Self> {
        state.protocol.check_writable()?;
        let (schema, metadata) = (TableSchema::of_delta(&state.metadata)?, &state.metadata);
        let (declared, fields) = schema.as_written(metadata)?;
        let is_stored = |place: &usize| {
            !schema.partition_columns.contains(place) && fields[*place].data_type != DataType::Void
        };
        let stored: Vec<_> = (0..fields.len()).filter(is_stored).collect();
        let own: Vec<_> = stored.iter().map(|&place| fields[place].clone()).collect();
        let (statistics, paths) = statistics::indexed_columns(&own, &state).into_iter().unzip();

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
        let target_bytes = metadata
            .property("delta.targetFileSize")
            .and_then(|size| parse_size::parse_size(size).ok());
        let data = Layout {
            kind: FileKind::Data,
            root: root.into(),
            fields: own.iter().cloned().map(Ok).chain(hidden).collect::<Result<_>>()?,
            partitions: schema
                .partition_columns
                .iter()
                .map(|&place| fields[place].clone())
                .collect(),
            random_prefix: random
                .then(|| state.number("delta.randomPrefixLength").unwrap_or(2).max(1) as usize),
            statistics: paths,
            target_bytes: target_bytes.unwrap_or(DEFAULT_TARGET_BYTES) as usize,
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
            declared,
            data: data.into(),
            changes: changes.into(),
            stored,
            statistics,
        })
    }

    /// `row` has a value for each of the table's columns. With row tracking, `identity` has the
    /// row's id and its commit version.
    pub fn data_route(&self, row: &[Expr], identity: &[Expr], checks: Vec<Check>) -> Route {
        Route { filter: None, columns: self.in_layout(row, identity), checks }
    }

    pub fn change_route(&self, row: &[Expr], change_type: &str) -> Route {
        let change_type = literal::bytes(change_type.as_bytes(), DataType::String);
        Route { filter: None, columns: self.in_layout(row, &[change_type]), checks: Vec::new() }
    }

    fn in_layout(&self, row: &[Expr], extra: &[Expr]) -> Vec<Expr> {
        let partitions = self.schema.partition_columns.iter().map(|&place| &row[place]);
        self.stored
            .iter()
            .map(|&place| &row[place])
            .chain(extra)
            .chain(partitions)
            .cloned()
            .collect()
    }

    /// `source` is the file that columns were copied from, if any were. `now` is in milliseconds.
    pub fn publish(&self, file: &WrittenFile, source: Option<&DataFile>, now: i64) -> Action {
        let names = self.data.partitions.iter().map(|field| field.physical_name.clone());
        let partition_values = names.zip(file.partition_values.iter().cloned()).collect();
        let (path, size) =
            (utf8_percent_encode(&file.path, ESCAPED_IN_URIS).to_string(), file.size);
        match file.kind {
            FileKind::Changes => Cdc { path, partition_values, size, data_change: false }.into(),
            FileKind::Data => {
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
    /// The path and the deletion vector are the `add`'s own, or the file would stay live.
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
