//! What a target remembers between batches: a record in its log, which names a manifest of the files
//! of its hidden state. Both are stored formats.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_engine::dv::Place;

use crate::actions::{Action, Add};
use crate::{Error, Result, TableState};

pub const DOMAIN: &str = "weir.autocdc";
/// Under the target's folder. VACUUM skips a name that starts with an underscore.
pub const STATE_FOLDER: &str = "_weir_autocdc";
pub(super) const OPERATION: &str = "AUTO CDC";
pub(super) const FORMAT: u64 = 1;

/// The configuration of [`DOMAIN`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub(super) format: u64,
    /// A file's name in [`STATE_FOLDER`].
    pub manifest: String,
    pub(super) table_id: String,
    /// The version that the last batch was made from. `None` if it created the table.
    pub(super) read_version: Option<u64>,
    pub(super) keys: Vec<String>,
    pub(super) tracked: Option<Vec<String>>,
    /// The last batch id of each application.
    pub batches: BTreeMap<String, i64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub(super) format: u64,
    /// The last source's schema, so that text has the same types in every batch.
    pub(super) source: Value,
    /// Their paths and their deletion vectors are under [`STATE_FOLDER`].
    pub files: Vec<Add>,
}

impl Record {
    /// `None` for the record of another table, which a copy of its log can bring along.
    pub fn parse(json: &str, state: &TableState) -> Result<Option<Self>> {
        let record: Self = parse(json.as_bytes(), &format!("the domain {DOMAIN}"))?;
        Ok(Some(record).filter(|record| record.table_id == state.metadata.id))
    }

    /// The commits in which something else may have changed rows. The first after the one that was
    /// read is left out: it is the batch's own, or one that the batch followed without a conflict.
    pub fn later_versions(&self, latest: u64) -> RangeInclusive<u64> {
        self.read_version.map_or(1, |read| read.saturating_add(2))..=latest
    }

    /// The operation of a commit that changed rows and was no batch.
    pub fn outside_change(actions: &[Action]) -> Option<&str> {
        let operation =
            actions.iter().find_map(|action| action.commit_info.as_ref()?["operation"].as_str());
        let is_batch = operation == Some(OPERATION)
            && actions
                .iter()
                .flat_map(|action| &action.domain_metadata)
                .any(|domain| domain.domain == DOMAIN);
        (!is_batch && actions.iter().any(Action::changes_data))
            .then(|| operation.unwrap_or("an unnamed operation"))
    }
}

impl Manifest {
    pub fn parse(json: &[u8], location: &str) -> Result<Self> {
        parse(json, location)
    }

    /// The names of the files that it needs in [`STATE_FOLDER`].
    pub fn needed_names(&self) -> Result<HashSet<String>> {
        let mut names: HashSet<_> = self.files.iter().map(|file| file.path.clone()).collect();
        for vector in self.files.iter().flat_map(|file| &file.deletion_vector) {
            if let Some(Place::InTable(name)) = vector.0.place()? {
                names.insert(name);
            }
        }
        Ok(names)
    }
}

fn parse<T: DeserializeOwned>(json: &[u8], what: &str) -> Result<T> {
    let malformed = |error| {
        let message = format!(
            "{what} is damaged: {error}. Restore it, or start the history again with --full-refresh"
        );
        Error::spark("AUTOCDC_INVALID_STATE.AUXILIARY_TABLE_PROPERTY_MALFORMED", message)
    };
    let json: Value = serde_json::from_slice(json).map_err(malformed)?;
    match json["format"].as_u64() {
        Some(format) if format > FORMAT => Err(Error::unsupported(format!(
            "format {format} of {what}, which a later Weir wrote. Upgrade Weir"
        ))),
        _ => serde_json::from_value(json).map_err(malformed),
    }
}
