//! What an AutoCDC target remembers between batches: a record in its log, which names a manifest that lists the hidden state
//! files. Both are stored formats, which later releases must still read.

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
use weir_engine::dv::VectorPath;
use weir_engine::exec::{encode, received};
use weir_engine::types::{DataType, Field};

use crate::actions::{Action, Add, Domain};
use crate::{Error, Result, TableState};

/// The name of the Delta metadata domain that holds a target's [`Record`].
pub const DOMAIN: &str = "weir.autocdc";
/// The hidden state's folder, under the target's. VACUUM skips it because its name starts with an underscore.
pub const STATE_FOLDER: &str = "_weir_autocdc";
/// Spark's error class for a target whose record or manifest is absent.
pub const MISSING_STATE: &str = "AUTOCDC_INVALID_STATE.AUXILIARY_TABLE_PROPERTY_MISSING";
/// The operation name in a batch's `commitInfo`.
pub(crate) const OPERATION: &str = "AUTO CDC";
/// The format version of the record and the manifest. Files with a higher version are refused.
pub(crate) const FORMAT: u64 = 1;

/// A target's options and progress as of its last batch, stored as the configuration of [`DOMAIN`].
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub(crate) format: u64,
    /// The manifest's file name in [`STATE_FOLDER`].
    pub manifest: String,
    pub(crate) table_id: String,
    /// The version that the last batch read. `None` if that batch created the table.
    pub(crate) read_version: Option<u64>,
    pub(crate) keys: Vec<String>,
    pub(crate) tracked: Option<Vec<String>>,
    /// The last batch id of each application.
    pub(crate) batches: BTreeMap<String, i64>,
    /// The last batch's sequence expression. This field and those below it are absent from the first release's records.
    pub(crate) sequence_by: Option<String>,
    /// The last batch's ignore-null columns.
    pub(crate) ignore_null: Option<ColumnChoice>,
    /// The greatest sequence of all events so far, if known, as a Base64 Arrow IPC stream of one value.
    pub(crate) last_sequence: Option<String>,
    /// Whether a batch has accepted an outside change that removed rows.
    #[serde(default)]
    pub(crate) has_lost_rows: bool,
    /// The sequences of all snapshots and truncates, in order, encoded like `last_sequence`.
    pub(crate) snapshots: Option<String>,
    /// Whether rows may inherit earlier values in any column, because an envelope can mark values as unchanged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) inherits: bool,
    /// How far the target has read another table's changes, if it follows one.
    pub followed: Option<SourceVersion>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub time_units: TimeUnits,
}

/// The unit in which Debezium counts each column's times, in nanoseconds, by lower-case name. The units are stored
/// because a message without a schema omits them, and one batch may not reveal them.
pub type TimeUnits = BTreeMap<String, i64>;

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
    pub(crate) format: u64,
    /// The last source's schema, so that text files get the same types in every batch. It is parsed separately, so that
    /// the manifest's own nesting does not count towards the JSON depth limit.
    pub(crate) source: Box<RawValue>,
    /// The hidden state files. Their paths and their deletion vectors are relative to [`STATE_FOLDER`].
    pub files: Vec<Add>,
    /// The source files that batches have read, by location. An entry is kept for as long as its file exists.
    pub taken: BTreeMap<String, Taken>,
}

/// A source file that a batch has read. The checksum is recomputed only if the size or the modification time changes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Taken {
    pub size: u64,
    /// In milliseconds since 1970.
    pub modified: i64,
    pub crc32: u32,
}

impl Record {
    /// Parses the domain's configuration. Returns `None` if there is none, or if the record belongs to another table,
    /// as after the log was copied. Fails if the record is damaged or has a newer format.
    pub fn of(json: Option<&str>, state: &TableState) -> Result<Option<Self>> {
        let record: Option<Self> =
            json.map(|json| parse(json.as_bytes(), &format!("the domain {DOMAIN}"))).transpose()?;
        Ok(record.filter(|record| record.table_id == state.metadata.id))
    }

    /// Like [`Self::of`], but a full refresh treats a damaged record as absent, since it starts the history again.
    pub fn parse(
        json: Option<&str>,
        state: &TableState,
        is_full_refresh: bool,
    ) -> Result<Option<Self>> {
        match Self::of(json, state) {
            Err(Error::Engine(weir_engine::Error::Spark { .. })) if is_full_refresh => Ok(None),
            record => record,
        }
    }

    /// Returns the application's last batch id if that is `batch_id` or later, in which case the batch is skipped.
    pub fn has_applied(&self, (app_id, batch_id): (&str, i64)) -> Option<i64> {
        self.batches.get(app_id).copied().filter(|&last| last >= batch_id)
    }

    /// Returns the versions after the one that the last batch read. They include that batch's own commit.
    pub fn later_versions(&self, latest: u64) -> RangeInclusive<u64> {
        self.read_version.map_or(0, |read| read.saturating_add(1))..=latest
    }

    /// Returns the `domainMetadata` action that stores this record.
    pub fn action(&self) -> Action {
        let configuration = serde_json::json!(self).to_string();
        Domain { domain: DOMAIN.into(), configuration, removed: false }.into()
    }

    /// Returns the action that removes this record, after which the table is no longer an AutoCDC target.
    pub fn removal(&self) -> Action {
        let configuration = serde_json::json!(self).to_string();
        Domain { domain: DOMAIN.into(), configuration, removed: true }.into()
    }

    /// Returns a copy of this earlier record for the RESTORE commit that follows `read_version`.
    pub fn restored(&self, manifest: String, read_version: u64) -> Self {
        Self { manifest, read_version: Some(read_version), ..self.clone() }
    }

    /// Returns the record to continue from after another engine's RESTORE to a version whose record was `restored`. As
    /// in Delta, batch ids are not rolled back. The flag is true if both records have the same keys and sequence.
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

/// Encodes an array of sequences as the record stores it: an Arrow IPC stream in Base64.
pub(crate) fn encode_sequence(value: ArrayRef) -> Result<String> {
    Ok(BASE64_STANDARD.encode(encode(&Batch { rows: value.len(), columns: vec![value] })?))
}

/// Decodes the output of `encode_sequence`. `None` if the text is damaged or the values are not of `data_type`.
pub(crate) fn decode_sequences(text: &str, data_type: &DataType) -> Option<ArrayRef> {
    let values = received(&BASE64_STANDARD.decode(text).ok()?).ok()??.columns.pop()?;
    (*values.data_type() == data_type.to_arrow()).then_some(values)
}

/// Like [`decode_sequences`], but `None` unless there is exactly one value.
pub(crate) fn decode_sequence(text: &str, data_type: &DataType) -> Option<ArrayRef> {
    decode_sequences(text, data_type).filter(|values| values.len() == 1)
}

impl Manifest {
    /// Returns a unique file name for a new manifest.
    pub fn new_name() -> String {
        format!("manifest-{}.json", Uuid::new_v4())
    }

    /// Fails if the manifest is damaged or has a newer format. `location` is used only in the error message.
    pub fn parse(json: &[u8], location: &str) -> Result<Self> {
        parse(json, location)
    }

    /// Returns the last source's columns, or none if its stored schema cannot be parsed.
    pub(crate) fn source_fields(&self) -> Vec<Field> {
        crate::Schema::parse(self.source.get()).map_or(Vec::new(), |source| source.fields())
    }

    /// Returns the names of all files in [`STATE_FOLDER`] that this manifest needs: the hidden state files, their
    /// deletion vectors, and the manifest itself.
    pub fn needed_names(&self, record: &Record) -> Result<HashSet<String>> {
        self.names(&record.manifest)
    }

    /// Like [`Self::needed_names`], given the manifest's own file name.
    pub fn names(&self, own: &str) -> Result<HashSet<String>> {
        let mut names = HashSet::from([own.into()]);
        for file in &self.files {
            names.insert(file.path.clone());
            if let Some(Some(VectorPath::InTable(name))) =
                file.deletion_vector.as_ref().map(|vector| vector.0.vector_path()).transpose()?
            {
                names.insert(name);
            }
        }
        Ok(names)
    }

    /// Returns the error for a manifest that the record names but that is not at `location`.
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

/// The record and the manifest that describe a target's hidden state after a batch.
pub struct HiddenState {
    pub record: Record,
    pub manifest: Manifest,
    /// If true, the host must write the manifest under the name in `record.manifest` before it commits.
    pub is_manifest_new: bool,
}

/// A set of columns, given as the names to include or to exclude. It is serialized in the target's `Record`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ColumnChoice {
    Only(Vec<String>),
    Except(Vec<String>),
}
