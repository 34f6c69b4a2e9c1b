//! Envelopes: how each connector wraps a changed row, as SQL over the columns of its messages.

use base64::prelude::{BASE64_STANDARD, Engine};
use weir_engine::types::{DataType, Field, quoted};

use super::Envelope;
use super::columns::RESERVED_PREFIX;
use crate::scope::index_of;
use crate::{Error, Result};

/// What Debezium sends for a large value that an update did not change.
const PLACEHOLDER: &str = "__debezium_unavailable_value";
const FEED_COLUMNS: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];

/// The SQL expressions, over a source's columns, that extract an event from a message.
#[derive(Default)]
pub(super) struct Unwrapping {
    pub columns: Vec<RowColumn>,
    /// Whether a message is an event, and not a heartbeat or a change of schema.
    pub is_event: Option<String>,
    pub is_delete: Option<String>,
    pub is_truncate: Option<String>,
    /// Whether a message creates its row. Only an envelope that has placeholders needs it.
    pub is_create: Option<String>,
    pub sequence: Option<String>,
    /// Whether the message sorts before the others with its sequence, whatever its position in the source.
    pub is_first: Option<String>,
    /// Whether a delete may hold a column's default in place of its value, which no message shows.
    pub deletes_hold_defaults: bool,
}

/// One column of the row inside a message. All fields but `name` are SQL expressions.
pub(super) struct RowColumn {
    pub name: String,
    pub value: String,
    /// The column's value before an update, if the envelope's messages include it.
    pub old_value: Option<String>,
    /// Whether the message leaves the column unchanged, by sending a placeholder instead of its value.
    pub is_silent: Option<String>,
    /// What a delete holds if the connector does not know the column's value, other than NULL.
    pub stand_in: Option<&'static str>,
}

impl Envelope {
    /// Returns the names of the columns with the new row and the old row. `None` if the row is not nested.
    pub fn row_columns(self) -> Option<[&'static str; 2]> {
        match self {
            Self::Debezium => Some(["after", "before"]),
            Self::Maxwell | Self::Canal => Some(["data", "old"]),
            Self::Dms | Self::Delta => None,
        }
    }

    /// The values of `op` or `type` in the messages that change rows.
    pub fn event_kinds(self) -> &'static [&'static str] {
        match self {
            Self::Debezium => &["r", "c", "u", "d", "t"],
            Self::Maxwell => &["insert", "bootstrap-insert", "update", "delete"],
            Self::Canal => &["INSERT", "INIT", "UPDATE", "DELETE", "TRUNCATE"],
            Self::Dms | Self::Delta => &[],
        }
    }

    /// Returns the SQL test for a message that changes rows. A message whose kind is NULL passes too, so that its
    /// missing key rejects the batch instead of being skipped silently.
    fn is_event(self, kind: &str) -> Option<String> {
        Some(format!("nvl({kind} IN ('{}'), true)", self.event_kinds().join("', '")))
    }

    /// Returns this envelope's SQL for a source with these columns. Fails if a required column is missing.
    pub(super) fn unwrapping(self, source: &[Field]) -> Result<Unwrapping> {
        let has = |name| index_of(source, name).is_some();
        Ok(match self {
            Self::Debezium => match fields_of(source, "payload") {
                Some(payload) => self.debezium(payload, "payload.")?,
                None => self.debezium(source, "")?,
            },
            Self::Maxwell => {
                // A position is as in `master.000006:800911`, and a transaction's last row has no xoffset.
                let xoffset = if has("xoffset") { "xoffset" } else { "NULL" };
                let position = format!(
                    "named_struct('file', bigint(substring_index(substring_index(position, ':', 1), '.', -1)), \
                    'offset', bigint(substring_index(position, ':', -1)), 'xoffset', nvl(bigint({xoffset}), {}))",
                    i64::MAX
                );
                Unwrapping {
                    columns: self.data_columns(source)?,
                    is_event: self.is_event("type"),
                    is_delete: Some("type = 'delete'".into()),
                    sequence: Some(if has("position") { position } else { "ts".into() }),
                    ..Unwrapping::default()
                }
            }
            Self::Canal => Unwrapping {
                columns: self.data_columns(source)?,
                is_event: self.is_event("type"),
                is_delete: Some("type = 'DELETE'".into()),
                is_truncate: Some("type = 'TRUNCATE'".into()),
                sequence: Some(if has("id") { "struct(es, id)" } else { "es" }.into()),
                ..Unwrapping::default()
            },
            Self::Dms => Unwrapping {
                columns: own_columns(source, &["Op"]),
                is_delete: has("Op").then(|| "Op = 'D'".into()),
                // Rows of the initial load have no `Op`. They must come first, but their files' names sort last.
                is_first: has("Op").then(|| "Op IS NULL".into()),
                ..Unwrapping::default()
            },
            Self::Delta => {
                self.require(source, &FEED_COLUMNS[..2])?;
                Unwrapping {
                    columns: own_columns(source, &FEED_COLUMNS),
                    // A preimage counts as a delete. Its postimage overrides it, unless the update changed the key.
                    is_delete: Some("_change_type IN ('delete', 'update_preimage')".into()),
                    sequence: Some("_commit_version".into()),
                    is_first: Some("_change_type IN ('delete', 'update_preimage')".into()),
                    ..Unwrapping::default()
                }
            }
        })
    }

    /// `at` is the SQL path of `message` with a trailing dot, or is empty at the top level.
    fn debezium(self, message: &[Field], at: &str) -> Result<Unwrapping> {
        self.require(message, &["op"])?;
        let placeholders = format!("'{PLACEHOLDER}', '{}'", BASE64_STANDARD.encode(PLACEHOLDER));
        let before = fields_of(message, "before").unwrap_or_default();
        let source = fields_of(message, "source").unwrap_or_default();
        let has = |name| index_of(source, name).is_some();
        let is_postgres = has("lsn") && !has("commit_lsn");
        let column = |field: &Field| {
            let [after, old] =
                ["after", "before"].map(|side| format!("{at}{side}.{}", quoted(&field.name)));
            let is_silent = match &field.data_type {
                DataType::String | DataType::Binary => {
                    Some(format!("string({after}) IN ({placeholders})"))
                }
                DataType::Array(element) if **element == DataType::String => {
                    Some(format!("if(size({after}) = 1, {after}[0] IN ({placeholders}), false)"))
                }
                // For an array of integers, Debezium sends the placeholder's bytes as the elements.
                DataType::Array(element) if element.is_integral() => {
                    let bytes = PLACEHOLDER
                        .bytes()
                        .enumerate()
                        .map(|(index, byte)| format!("{after}[{index}] = {byte}"));
                    Some(format!(
                        "if(size({after}) = {}, {}, false)",
                        PLACEHOLDER.len(),
                        Vec::from_iter(bytes).join(" AND ")
                    ))
                }
                _ => None,
            };
            let old_type = index_of(before, &field.name).map(|index| &before[index].data_type);
            let old = old_type.map_or("NULL", |_| &old);
            let value = format!(
                "CASE WHEN {at}op = 'd' THEN {old} WHEN {} THEN NULL ELSE {after} END",
                is_silent.as_deref().unwrap_or("false")
            );
            let stand_in = old_type.and_then(zero_of).filter(|_| is_postgres);
            RowColumn { name: field.name.clone(), value, old_value: None, is_silent, stand_in }
        };
        let serial = if has("event_serial_no") { "@event_serial_no" } else { "NULL" };
        let position = match () {
            _ if has("commit_lsn") => Some(format!(
                "named_struct('commit_lsn', @commit_lsn, 'change_lsn', @change_lsn, 'event_serial_no', bigint({serial}))"
            )),
            _ if has("file") && has("pos") => Some(format!(
                "named_struct('file', bigint(nullif(substring_index(@file, '.', -1), '')), 'pos', @pos, 'row', bigint({}))",
                if has("row") { "@row" } else { "0" }
            )),
            _ if has("scn") => Some("bigint(@scn)".into()),
            _ => has("lsn").then(|| "@lsn".into()),
        };
        Ok(Unwrapping {
            columns: self.row_fields(message, "after")?.iter().map(column).collect(),
            is_event: self.is_event(&format!("{at}op")),
            is_delete: Some(format!("{at}op = 'd'")),
            is_truncate: Some(format!("{at}op = 't'")),
            is_create: Some(format!("{at}op = 'c'")),
            sequence: position.map(|sql| sql.replace('@', &format!("{at}source."))),
            is_first: None,
            deletes_hold_defaults: is_postgres,
        })
    }

    /// Returns the row columns of a Maxwell or Canal message, whose `old` has only the fields that an update changed.
    fn data_columns(self, source: &[Field]) -> Result<Vec<RowColumn>> {
        self.require(source, &["type"])?;
        let old = fields_of(source, "old").unwrap_or_default();
        let column = |Field { name, .. }: &Field| RowColumn {
            name: name.clone(),
            value: format!("data.{}", quoted(name)),
            old_value: index_of(old, name).map(|_| format!("nvl(old.{0}, data.{0})", quoted(name))),
            is_silent: None,
            stand_in: None,
        };
        Ok(self.row_fields(source, "data")?.iter().map(column).collect())
    }

    fn row_fields<'a>(self, message: &'a [Field], name: &str) -> Result<&'a [Field]> {
        self.require(message, &[name])?;
        fields_of(message, name).ok_or_else(|| {
            Error::Request(format!(
                "the envelope {self:?} has each row's fields in `{name}`, and here that is no struct. If no message has a row yet, give the columns with --schema"
            ))
        })
    }

    fn require(self, source: &[Field], names: &[&str]) -> Result<()> {
        let advice = match self {
            Self::Delta => ". Name a table, or a file that `weir changes` wrote",
            _ => "",
        };
        names.iter().find(|name| index_of(source, name).is_none()).map_or(Ok(()), |name| {
            Err(Error::Request(format!(
                "the source lacks `{name}`, which the envelope {self:?} has{advice}"
            )))
        })
    }
}

/// By default, PostgreSQL logs only the key of a deleted row. Returns what Debezium then sends for another column
/// that is NOT NULL and has no default.
fn zero_of(data_type: &DataType) -> Option<&'static str> {
    Some(match data_type {
        DataType::String => "''",
        DataType::Boolean => "false",
        DataType::Date => "DATE '1970-01-01'",
        DataType::Timestamp => "timestamp_micros(0)",
        DataType::TimestampNtz => "TIMESTAMP_NTZ '1970-01-01 00:00:00'",
        _ if data_type.is_numeric() => "0",
        _ => return None,
    })
}

fn fields_of<'a>(fields: &'a [Field], name: &str) -> Option<&'a [Field]> {
    match &fields[index_of(fields, name)?].data_type {
        DataType::Struct(inner) => Some(inner),
        _ => None,
    }
}

fn own_columns(source: &[Field], except: &[&str]) -> Vec<RowColumn> {
    let is_own = |Field { name, .. }: &&Field| {
        !name.starts_with(RESERVED_PREFIX)
            && !except.iter().any(|own| own.eq_ignore_ascii_case(name))
    };
    let column = |Field { name, .. }: &Field| RowColumn {
        name: name.clone(),
        value: quoted(name),
        old_value: None,
        is_silent: None,
        stand_in: None,
    };
    source.iter().filter(is_own).map(column).collect()
}
