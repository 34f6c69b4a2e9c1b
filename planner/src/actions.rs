//! The log's actions, as far as Weir reads them. Fields that it does not know are ignored.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use weir_engine::dv::Descriptor;

use crate::{DataFile, Error, Result, TableSchema};

/// One line of a commit. Actions of other kinds leave every field empty.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    pub add: Option<Add>,
    pub remove: Option<Remove>,
    /// Any JSON is allowed here.
    pub commit_info: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Add {
    pub path: String,
    pub size: u64,
    pub modification_time: Option<i64>,
    pub partition_values: Option<HashMap<String, Option<String>>>,
    pub stats: Option<String>,
    #[serde(default, deserialize_with = "descriptor")]
    pub deletion_vector: Option<Descriptor>,
    pub base_row_id: Option<i64>,
    pub default_row_commit_version: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remove {
    pub path: String,
    #[serde(default, deserialize_with = "descriptor")]
    pub deletion_vector: Option<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    schema_string: String,
    #[serde(default)]
    partition_columns: Vec<String>,
    #[serde(default)]
    configuration: HashMap<String, String>,
}

impl TableSchema {
    /// From the JSON of a `metaData` action.
    pub fn from_metadata(json: &[u8]) -> Result<Self> {
        let metadata: Metadata =
            serde_json::from_slice(json).map_err(|error| Error::Schema(error.to_string()))?;
        Self::of_delta(
            &metadata.schema_string,
            &metadata.partition_columns,
            &metadata.configuration,
        )
    }
}

impl Add {
    pub fn from_json(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json)
            .map_err(|error| Error::Request(format!("a split's `add` action: {error}")))
    }

    /// The file, once the host has resolved its path.
    pub fn locate(self, location: String, uri: String) -> DataFile {
        let partition_values = self.partition_values.into_iter().flatten();
        DataFile {
            location,
            uri,
            size: self.size,
            partition_values: partition_values
                .filter_map(|(name, value)| Some((name, value?)))
                .collect(),
            statistics: self.stats,
            deletion_vector: self.deletion_vector,
            base_row_id: self.base_row_id,
            default_row_commit_version: self.default_row_commit_version,
        }
    }
}

fn descriptor<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Option<Descriptor>, D::Error> {
    #[derive(Deserialize)]
    struct Stored(#[serde(with = "Fields")] Descriptor);

    #[derive(Deserialize)]
    #[serde(remote = "Descriptor", rename_all = "camelCase")]
    struct Fields {
        storage_type: String,
        #[serde(rename = "pathOrInlineDv")]
        path_or_inline: String,
        offset: Option<i64>,
        size_in_bytes: i64,
        cardinality: i64,
    }
    Ok(Option::<Stored>::deserialize(json)?.map(|stored| stored.0))
}
