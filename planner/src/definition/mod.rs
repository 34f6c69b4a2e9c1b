//! Creating a table, and changing what defines one: its schema, layout, properties and protocol.
//!
//! A command edits a [`Redefinition`]. [`Redefinition::finish`] then validates the result, assigns its column mapping
//! and upgrades its protocol. Every command that creates or alters a table goes through it.

mod columns;
mod edits;
mod properties;
mod protocol;

use std::collections::BTreeMap;

use serde_json::json;
use uuid::Uuid;

use crate::actions::{Metadata, Protocol};
use crate::commit::now_millis;
use crate::schema::{MAX_COLUMN_ID, Mapping};
use crate::{Error, Feature, Result, Schema, TableState};

pub(crate) use columns::{check_unique_names, clustering_path, logical_path, needs_mapping};

/// What a new table is made from.
#[derive(Debug, Clone, Default)]
pub struct Definition {
    pub schema: Schema,
    pub partition_by: Vec<String>,
    /// Columns or paths of fields, as SQL spells them.
    pub cluster_by: Vec<String>,
    pub properties: BTreeMap<String, String>,
    pub name: Option<String>,
    pub description: Option<String>,
    /// Whether to allow, without column mapping, the column names for which Spark requires it.
    pub allows_any_names: bool,
}

impl Definition {
    /// Validates the definition, and returns the state of the table's first version.
    pub fn create(&self) -> Result<TableState> {
        self.begin()?.finish()
    }

    /// Like [`Self::create`], for existing files. Those store columns by logical name, so column mapping keeps the
    /// logical names as the physical ones.
    pub(crate) fn adopt_files(&self) -> Result<TableState> {
        Redefinition { has_files: true, ..self.begin()? }.finish()
    }

    fn begin(&self) -> Result<Redefinition<'static>> {
        let mut table = Redefinition::of(None)?;
        table.schema = self.schema.clone();
        table.state.metadata.partition_columns = self.partition_by.clone();
        table.state.metadata.name = self.name.clone();
        table.state.metadata.description = self.description.clone();
        table.cluster_by = Some(self.cluster_by.clone());
        table.allows_any_names = self.allows_any_names;
        self.properties.iter().try_for_each(|(key, value)| table.set_property(key, value))?;
        Ok(table)
    }
}

/// A table's definition while a command changes it.
pub(crate) struct Redefinition<'a> {
    /// `None` for a table that is being created.
    old: Option<&'a TableState>,
    /// Whether data files with the table's columns may exist already.
    has_files: bool,
    /// The state being edited. Its `schema_string` stays the old one until [`Self::finish`].
    pub state: TableState,
    pub schema: Schema,
    /// New clustering columns, as SQL spells them.
    pub cluster_by: Option<Vec<String>>,
    /// Whether to allow, without column mapping, the column names for which Spark requires it. It starts as true if the
    /// table already has such a name.
    pub allows_any_names: bool,
}

impl<'a> Redefinition<'a> {
    /// Starts from `old`, or from an empty table if that is `None`. Fails if Weir cannot write the table.
    pub fn of(old: Option<&'a TableState>) -> Result<Self> {
        let state = old.cloned().unwrap_or_else(blank_table);
        state.protocol.check_writable()?;
        let schema = state.metadata.schema()?;
        Ok(Self {
            old,
            has_files: old.is_some(),
            allows_any_names: needs_mapping(&schema).is_some(),
            schema,
            state,
            cluster_by: None,
        })
    }

    /// Validates the edited definition, assigns column mapping, upgrades the protocol, and returns the new state.
    pub fn finish(mut self) -> Result<TableState> {
        self.imply_properties()?;
        self.check_columns()?;
        self.map_columns()?;
        self.resolve_partitions()?;
        self.resolve_clustering()?;
        self.check_statistics_columns()?;
        self.upgrade_protocol()?;
        self.name_row_columns();
        // An unchanged schema keeps its original JSON text, so that the metadata is unchanged too.
        if self.state.metadata.schema()? != self.schema {
            self.state.metadata.schema_string = self.schema.to_json().to_string();
        }
        Ok(self.state)
    }

    /// Whether the table will have column mapping.
    pub fn is_mapped(&self) -> Result<bool> {
        Ok(Mapping::of(&self.state.metadata)? != Mapping::None)
    }

    fn map_columns(&mut self) -> Result<()> {
        let before = self.old.map(|old| Mapping::of(&old.metadata)).transpose()?;
        let before = before.or(self.has_files.then_some(Mapping::None));
        let keeps_names = match (before, Mapping::of(&self.state.metadata)?) {
            (None | Some(Mapping::None), Mapping::None) => return Ok(()),
            (Some(Mapping::None), Mapping::Name) => true,
            (Some(before), now) if before != now => {
                let message =
                    "an existing table's column mapping mode can change only from 'none' to 'name'";
                return Err(Error::spark("DELTA_UNSUPPORTED_COLUMN_MAPPING_MODE_CHANGE", message));
            }
            _ => false,
        };
        let last_id = self.state.number(MAX_COLUMN_ID).unwrap_or(0);
        let last_id =
            self.schema.map_new_columns(last_id, keeps_names, self.state.is_iceberg_compatible());
        self.state.metadata.set(MAX_COLUMN_ID, last_id);
        Ok(())
    }

    /// Whether the table had `feature` before the command.
    fn had(&self, feature: Feature) -> bool {
        self.old.is_some_and(|old| old.protocol.supports(feature))
    }
}

fn blank_table() -> TableState {
    let metadata = Metadata {
        id: Uuid::new_v4().to_string(),
        name: None,
        description: None,
        format: json!({"provider": "parquet", "options": {}}),
        schema_string: Schema::default().to_json().to_string(),
        partition_columns: Vec::new(),
        configuration: Default::default(),
        created_time: Some(now_millis()),
    };
    TableState::new(Protocol::plain(), metadata, None)
}
