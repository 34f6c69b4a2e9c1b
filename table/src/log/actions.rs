//! The actions in a JSON log file that Weir reads for itself.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use weir_engine::dv::Descriptor;
use weir_engine::storage::Storage;
use weir_engine::{Error, FileRole, Result};

/// One line of the file. Actions of other kinds leave every field empty.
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

/// Gives each action of the file at `path` to `visit`, in order.
pub fn for_each(storage: &dyn Storage, path: &str, mut visit: impl FnMut(Action)) -> Result<()> {
    let mut read = || {
        let file = storage.open(path)?;
        let bytes = file.submit(0..file.size()).wait()?;
        // A writer that crashed can leave an empty commit, which would replay as no change.
        if bytes.trim_ascii().is_empty() {
            return Err(Error::corrupt("it is empty"));
        }
        let mut actions = serde_json::Deserializer::from_slice(&bytes).into_iter();
        actions
            .try_for_each(|action| action.map(&mut visit))
            .map_err(|error| Error::corrupt(format!("its JSON is not valid: {error}")))
    };
    read().map_err(|error| error.in_file(FileRole::Log, path))
}
