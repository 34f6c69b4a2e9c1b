//! Requests for the tables that AutoCDC keeps.

use std::collections::BTreeMap;

use serde::Deserialize;
use weir_engine::autocdc::OnTie;

use super::SourceFormat;

/// Applies a batch of change events to an SCD type 1 or type 2 table. Each list of columns names top-level columns.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AutoCdcRequest {
    /// The location of the events: a file, a folder or a Delta table. Absent when the host has the rows.
    pub source: Option<String>,
    /// This and `source_options` mean the same as in a `write`.
    pub source_format: Option<SourceFormat>,
    #[serde(default)]
    pub source_options: BTreeMap<String, String>,
    /// The types of the source's columns, as DDL.
    pub schema: Option<String>,
    /// Each is `name = expression`, `name.*` for a struct's fields, or `*`, which is the default.
    #[serde(default)]
    pub select: Vec<String>,
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Whether to read only the files of the source's folder that no earlier batch consumed.
    #[serde(default)]
    pub new_files: bool,
    /// Whether a new column may join the tracked columns, and a column's type may widen.
    #[serde(default)]
    pub evolve: bool,
    /// Whether the source is a full snapshot as of one sequence value, so that keys missing from it are deleted.
    #[serde(default)]
    pub snapshot: bool,
    /// Whether to accept a snapshot without rows, which deletes every key.
    #[serde(default)]
    pub allow_empty: bool,
    /// The format that wraps each event. It supplies the columns, the delete condition and the sequence.
    pub envelope: Option<Envelope>,
    /// Whether a field that a JSON event lacks keeps its earlier value.
    #[serde(default)]
    pub ignore_absent: bool,
    /// The SCD type: 1 keeps each key's latest row, and 2 keeps its history.
    pub scd: u8,
    pub keys: Vec<String>,
    /// The SQL expression that orders a key's events. Leave it empty to use the envelope's sequence.
    #[serde(default)]
    pub sequence_by: String,
    pub delete_when: Option<String>,
    pub columns: Option<Vec<String>>,
    pub except_columns: Option<Vec<String>>,
    pub track_history: Option<Vec<String>>,
    pub track_history_except: Option<Vec<String>>,
    pub ignore_null: Option<Vec<String>>,
    pub ignore_null_except: Option<Vec<String>>,
    #[serde(default)]
    pub ignore_null_all: bool,
    pub on_tie: Option<OnTie>,
    /// Whether to proceed although the sequence or the ignore-null columns differ from the last batch's.
    #[serde(default)]
    pub accept_changed_options: bool,
    /// Whether to drop the target's rows and hidden state, and start the history from this batch.
    #[serde(default)]
    pub full_refresh: bool,
    /// Whether to proceed although something other than AutoCDC has changed the target's rows.
    #[serde(default)]
    pub accept_outside_changes: bool,
}

/// Erases some keys from an AutoCDC target, with their history and their hidden state.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForgetRequest {
    /// The location of a file that has the target's key columns. Absent when the host has the rows.
    pub keys_from: Option<String>,
    /// This and `source_options` mean the same as in a `write`.
    pub source_format: Option<SourceFormat>,
    #[serde(default)]
    pub source_options: BTreeMap<String, String>,
    #[serde(default)]
    pub accept_outside_changes: bool,
}

/// Makes an SCD2 target from a history that another tool kept. The lists of columns mean the same as in AutoCDC.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AdoptRequest {
    pub source: Option<String>,
    /// This and `source_options` mean the same as in a `write`.
    pub source_format: Option<SourceFormat>,
    #[serde(default)]
    pub source_options: BTreeMap<String, String>,
    pub schema: Option<String>,
    pub keys: Vec<String>,
    /// `start` and `end` name the columns that hold each row's interval of validity.
    pub start: String,
    pub end: String,
    /// A value of `end` that marks a row as current, as NULL does.
    pub open_end: Option<String>,
    pub columns: Option<Vec<String>>,
    pub except_columns: Option<Vec<String>>,
    pub track_history: Option<Vec<String>>,
    pub track_history_except: Option<Vec<String>>,
}

/// The connector or the feed whose messages the source holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Envelope {
    Debezium,
    Maxwell,
    Canal,
    Dms,
    Delta,
}
