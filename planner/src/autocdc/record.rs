//! What a target remembers between batches: a record in its log, which names a manifest of the files
//! of its hidden state. Both are stored formats.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use arrow::array::ArrayRef;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_with::skip_serializing_none;
use uuid::Uuid;
use weir_engine::batch::Batch;
use weir_engine::dv::Place;
use weir_engine::exec::{encode, received};
use weir_engine::types::{DataType, Field};

use super::AutoCdcOptions;
use super::arguments::ColumnChoice;
use crate::actions::{Action, Add, Domain};
use crate::{Error, Result, TableState};

pub const DOMAIN: &str = "weir.autocdc";
/// Under the target's folder. VACUUM skips a name that starts with an underscore.
pub const STATE_FOLDER: &str = "_weir_autocdc";
/// Spark's error class for a target whose record or manifest is absent.
pub const MISSING_STATE: &str = "AUTOCDC_INVALID_STATE.AUXILIARY_TABLE_PROPERTY_MISSING";
pub(super) const OPERATION: &str = "AUTO CDC";
pub(super) const FORMAT: u64 = 1;

/// The configuration of [`DOMAIN`].
#[skip_serializing_none]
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
    pub(super) batches: BTreeMap<String, i64>,
    /// The last batch's sequence and ignore-null selection. This field and those below it are absent
    /// from the records of the first release.
    pub(super) sequence_by: Option<String>,
    pub(super) ignore_null: Option<ColumnChoice>,
    /// The greatest sequence of all events so far, if that is known: one value as an Arrow IPC stream,
    /// in Base64.
    pub(super) last_sequence: Option<String>,
    /// Whether a batch has accepted an outside change that removed rows.
    #[serde(default)]
    pub(super) has_lost_rows: bool,
    /// The sequences of all snapshots and truncates, in order, and encoded as the last sequence is.
    pub(super) snapshots: Option<String>,
    /// Whether rows may inherit values in any column, since an envelope has said that it had no news of them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) inherits: bool,
    /// How far it has followed another table's changes.
    pub followed: Option<SourceVersion>,
}

/// The version up to which a target has read the table that it follows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceVersion {
    pub table_id: String,
    pub version: u64,
}

/// The files of a target's hidden state, and the source files that its batches have read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub(super) format: u64,
    /// The last source's schema, so that text has the same types in every batch. It is parsed
    /// apart, so that it may nest as deep as any schema.
    pub(super) source: Box<RawValue>,
    /// Their paths and their deletion vectors are under [`STATE_FOLDER`].
    pub files: Vec<Add>,
    /// Each file that a batch has taken, by its location, for as long as it is there.
    pub taken: BTreeMap<String, Taken>,
}

/// A file of a source. While its size and its time stay, its checksum is not computed again.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Taken {
    pub size: u64,
    /// In milliseconds since 1970.
    pub modified: i64,
    pub crc32: u32,
}

impl Record {
    /// `None` too for the record of another table, which a copy of its log can bring along.
    pub fn of(json: Option<&str>, state: &TableState) -> Result<Option<Self>> {
        let record: Option<Self> =
            json.map(|json| parse(json.as_bytes(), &format!("the domain {DOMAIN}"))).transpose()?;
        Ok(record.filter(|record| record.table_id == state.metadata.id))
    }

    /// For a batch. One that starts the history again can do without a damaged record.
    pub fn parse(
        json: Option<&str>,
        state: &TableState,
        arguments: &AutoCdcOptions,
    ) -> Result<Option<Self>> {
        match Self::of(json, state) {
            Err(Error::Engine(weir_engine::Error::Spark { .. })) if arguments.full_refresh => {
                Ok(None)
            }
            record => record,
        }
    }

    /// The application's last batch, if that is this one or a later one.
    pub fn has_applied(&self, (app_id, batch_id): (&str, i64)) -> Option<i64> {
        self.batches.get(app_id).copied().filter(|&last| last >= batch_id)
    }

    /// The commits that the last batch did not see. One of them is its own.
    pub fn later_versions(&self, latest: u64) -> RangeInclusive<u64> {
        self.read_version.map_or(0, |read| read.saturating_add(1))..=latest
    }

    pub fn action(&self) -> Action {
        let configuration = serde_json::json!(self).to_string();
        Domain { domain: DOMAIN.into(), configuration, removed: false }.into()
    }

    /// The action that makes a table cease to be a target.
    pub fn removal(&self) -> Action {
        let configuration = serde_json::json!(self).to_string();
        Domain { domain: DOMAIN.into(), configuration, removed: true }.into()
    }

    /// This earlier record, as that of the commit which follows `read_version` and restores it.
    pub fn restored(&self, manifest: String, read_version: u64) -> Self {
        Self { manifest, read_version: Some(read_version), ..self.clone() }
    }

    /// This record after another engine's RESTORE to a version whose record was `restored`. As in Delta, batch ids do
    /// not go back. The flag tells whether keys and sequences still mean the same.
    pub fn rewound_to(self, restored: &Self) -> (Self, bool) {
        let orders = self.sequence_by.as_ref().zip(restored.sequence_by.as_ref());
        let is_same = self.keys == restored.keys && orders.is_none_or(|(own, old)| own == old);
        let record = Self {
            manifest: self.manifest,
            batches: self.batches,
            last_sequence: self.last_sequence.filter(|_| is_same),
            ..restored.clone()
        };
        (record, is_same)
    }
}

pub(crate) fn encode_sequence(value: ArrayRef) -> Result<String> {
    Ok(BASE64_STANDARD.encode(encode(&Batch { rows: value.len(), columns: vec![value] })?))
}

/// `None` unless they are values of that type.
pub(super) fn decode_sequences(text: &str, data_type: &DataType) -> Option<ArrayRef> {
    let values = received(&BASE64_STANDARD.decode(text).ok()?).ok()??.columns.pop()?;
    (*values.data_type() == data_type.to_arrow()).then_some(values)
}

pub(super) fn decode_sequence(text: &str, data_type: &DataType) -> Option<ArrayRef> {
    decode_sequences(text, data_type).filter(|values| values.len() == 1)
}

impl Manifest {
    pub fn new_name() -> String {
        format!("manifest-{}.json", Uuid::new_v4())
    }

    pub fn parse(json: &[u8], location: &str) -> Result<Self> {
        parse(json, location)
    }

    pub(super) fn source_fields(&self) -> Vec<Field> {
        crate::Schema::parse(self.source.get()).map_or(Vec::new(), |source| source.fields())
    }

    /// The names of the files that it needs in [`STATE_FOLDER`], with its own.
    pub fn needed_names(&self, record: &Record) -> Result<HashSet<String>> {
        self.names(&record.manifest)
    }

    /// The same, given its own name.
    pub fn names(&self, own: &str) -> Result<HashSet<String>> {
        let mut names = HashSet::from([own.into()]);
        for file in &self.files {
            names.insert(file.path.clone());
            if let Some(Some(Place::InTable(name))) =
                file.deletion_vector.as_ref().map(|vector| vector.0.place()).transpose()?
            {
                names.insert(name);
            }
        }
        Ok(names)
    }

    pub fn missing(location: &str) -> Error {
        let message = format!(
            "{location}, which lists the target's hidden state, is gone. Restore its folder, go on without it with --accept-outside-changes, or discard the history and start again with --full-refresh"
        );
        Error::spark(MISSING_STATE, message)
    }
}

fn parse<T: DeserializeOwned>(json: &[u8], what: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct FormatHeader {
        format: u64,
    }
    let malformed = |error| {
        let message = format!(
            "{what} is damaged: {error}. Restore it, or discard the history and start again with --full-refresh"
        );
        Error::spark("AUTOCDC_INVALID_STATE.AUXILIARY_TABLE_PROPERTY_MALFORMED", message)
    };
    let FormatHeader { format } = serde_json::from_slice(json).map_err(malformed)?;
    if format > FORMAT {
        return Err(Error::unsupported(format!(
            "format {format} of {what}, which a later Weir wrote. Upgrade Weir"
        )));
    }
    serde_json::from_slice(json).map_err(malformed)
}
