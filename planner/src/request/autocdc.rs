//! Requests for the tables that AutoCDC keeps.

use std::collections::BTreeMap;

use serde::Deserialize;
use weir_engine::autocdc::OnTie;

use super::SourceFormat;
use crate::autocdc::Envelope;

/// Each list names top-level columns.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AutoCdcRequest {
    /// The location of the events: a file, a folder or a Delta table. Absent when the host has the rows.
    pub source: Option<String>,
    /// These two are as in a `write`.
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
    #[serde(default)]
    pub new_files: bool,
    #[serde(default)]
    pub evolve: bool,
    /// Whether the source is the whole table as of one sequence, so that a key which it lacks is deleted.
    #[serde(default)]
    pub snapshot: bool,
    #[serde(default)]
    pub allow_empty: bool,
    /// It supplies the columns, the delete condition and the sequence.
    pub envelope: Option<Envelope>,
    /// Whether a field that a JSON event lacks keeps its earlier value.
    #[serde(default)]
    pub ignore_absent: bool,
    pub scd: u8,
    pub keys: Vec<String>,
    /// Empty for the envelope's.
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
    #[serde(default)]
    pub accept_changed_options: bool,
    #[serde(default)]
    pub full_refresh: bool,
    #[serde(default)]
    pub accept_outside_changes: bool,
}

/// Erases some keys from an AutoCDC target, with their history and their hidden state.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForgetRequest {
    /// The location of a file that has the target's key columns. Absent when the host has the rows.
    pub keys_from: Option<String>,
    /// These two are as in a `write`.
    pub source_format: Option<SourceFormat>,
    #[serde(default)]
    pub source_options: BTreeMap<String, String>,
    #[serde(default)]
    pub accept_outside_changes: bool,
}

/// Makes an SCD2 target from a history that something else kept. The lists are as in AutoCDC.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AdoptRequest {
    pub source: Option<String>,
    /// These two are as in a `write`.
    pub source_format: Option<SourceFormat>,
    #[serde(default)]
    pub source_options: BTreeMap<String, String>,
    pub schema: Option<String>,
    pub keys: Vec<String>,
    /// The columns of each row's interval.
    pub start: String,
    pub end: String,
    /// An end that means "current", as NULL does.
    pub open_end: Option<String>,
    pub columns: Option<Vec<String>>,
    pub except_columns: Option<Vec<String>>,
    pub track_history: Option<Vec<String>>,
    pub track_history_except: Option<Vec<String>>,
}
