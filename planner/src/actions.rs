//! The actions of the Delta log, as Weir reads and writes them. Fields that Weir does not know are ignored.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use weir_engine::dv::Descriptor;

use crate::properties::former_name;
use crate::{Error, Result};

/// The ASCII characters that Java escapes in the path of a URI. Java leaves letters outside ASCII unescaped.
const ESCAPED_BY_JAVA: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// A map of nullable strings, such as partition values, tags or table properties.
pub type Values = BTreeMap<String, Option<String>>;

/// One line of a commit. An action of a kind that Weir does not know leaves every field `None`.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    pub add: Option<Add>,
    pub remove: Option<Remove>,
    pub cdc: Option<Cdc>,
    pub protocol: Option<Protocol>,
    pub meta_data: Option<Metadata>,
    pub txn: Option<Txn>,
    pub domain_metadata: Option<Domain>,
    /// Untyped, because the protocol allows any JSON in `commitInfo`.
    pub commit_info: Option<Value>,
}

/// The `add` action: a data file that is part of the table, with its deletion vector.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Add {
    /// A URI, which may be relative to the table's folder.
    pub path: String,
    /// The partition values, keyed by physical column name.
    #[serde(default, deserialize_with = "or_default")]
    pub partition_values: Values,
    pub size: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub modification_time: i64,
    #[serde(default, deserialize_with = "or_default")]
    pub data_change: bool,
    /// The file's statistics, as JSON text.
    pub stats: Option<String>,
    pub tags: Option<Values>,
    pub deletion_vector: Option<Vector>,
    pub base_row_id: Option<i64>,
    pub default_row_commit_version: Option<i64>,
    pub clustering_provider: Option<String>,
}

/// The `remove` action: a data file that is no longer part of the table.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remove {
    pub path: String,
    pub deletion_timestamp: Option<i64>,
    #[serde(default, deserialize_with = "or_default")]
    pub data_change: bool,
    pub extended_file_metadata: Option<bool>,
    pub partition_values: Option<Values>,
    pub size: Option<u64>,
    pub stats: Option<String>,
    pub tags: Option<Values>,
    pub deletion_vector: Option<Vector>,
    pub base_row_id: Option<i64>,
    pub default_row_commit_version: Option<i64>,
}

/// The `cdc` action: a file of the commit's change feed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cdc {
    pub path: String,
    #[serde(default, deserialize_with = "or_default")]
    pub partition_values: Values,
    pub size: u64,
    #[serde(default)]
    pub data_change: bool,
}

/// The `protocol` action: the versions and features that readers and writers must support.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    pub min_reader_version: i32,
    pub min_writer_version: i32,
    pub reader_features: Option<Vec<String>>,
    pub writer_features: Option<Vec<String>>,
}

/// The `metaData` action: the table's schema, partition columns and properties.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    #[serde(default)]
    pub id: String,
    pub name: Option<String>,
    pub description: Option<String>,
    #[serde(default)]
    pub format: Value,
    #[serde(default)]
    pub schema_string: String,
    #[serde(default, deserialize_with = "or_default")]
    pub partition_columns: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub configuration: Values,
    pub created_time: Option<i64>,
}

/// The `txn` action: the last batch that an application committed. `version` is that batch's id.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Txn {
    pub app_id: String,
    pub version: i64,
    pub last_updated: Option<i64>,
}

/// The `domainMetadata` action: a named configuration that a feature or an application keeps in the log.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Domain {
    pub domain: String,
    #[serde(default, deserialize_with = "or_default")]
    pub configuration: String,
    #[serde(default)]
    pub removed: bool,
}

/// A deletion vector's descriptor, as it appears in an `add` or `remove` action.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vector(pub Descriptor);

macro_rules! actions_from {
    ($($field:ident: $kind:ty),*) => {$(
        impl From<$kind> for Action {
            fn from(action: $kind) -> Self {
                Self { $field: Some(action), ..Self::default() }
            }
        }
    )*};
}

actions_from!(add: Add, remove: Remove, cdc: Cdc, protocol: Protocol, meta_data: Metadata, txn: Txn, domain_metadata: Domain);

impl Action {
    /// Whether the action is an `add` or `remove` with `dataChange` set, as opposed to one that only rearranges rows.
    pub fn changes_data(&self) -> bool {
        self.add.as_ref().is_some_and(|add| add.data_change)
            || self.remove.as_ref().is_some_and(|remove| remove.data_change)
    }
}

impl Metadata {
    /// Parses the object inside a `metaData` action. The schema string is not parsed yet.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).map_err(|error| Error::Schema(error.to_string()))
    }

    /// Returns a table property, matching `key` in any letter case. An exact match wins, since Spark reads only that
    /// spelling. If the key is absent, its former name is tried.
    pub fn property(&self, key: &str) -> Option<&str> {
        let in_any_case = || self.properties().find(|(known, _)| known.eq_ignore_ascii_case(key));
        let former = || self.property(former_name(key)?);
        self.exact_property(key).or_else(|| Some(in_any_case()?.1)).or_else(former)
    }

    /// Returns a table property only if its key has exactly this letter case.
    pub(crate) fn exact_property(&self, key: &str) -> Option<&str> {
        self.configuration.get(key)?.as_deref()
    }

    /// Returns the table properties, without those whose value is NULL.
    pub(crate) fn properties(&self) -> impl Iterator<Item = (&str, &str)> {
        self.configuration.iter().filter_map(|(key, value)| Some((&**key, value.as_deref()?)))
    }

    /// Sets a table property, and removes any entry whose key differs only in letter case.
    pub(crate) fn set(&mut self, key: &str, value: impl ToString) {
        self.unset(key);
        self.configuration.insert(key.into(), Some(value.to_string()));
    }

    /// Removes a table property, in every letter case.
    pub(crate) fn unset(&mut self, key: &str) {
        self.configuration.retain(|known, _| !known.eq_ignore_ascii_case(key));
    }

    /// Returns the first version that has an in-commit timestamp, or `None` if they are off. The enabling key must
    /// match exactly: under another letter case Spark writes none, and every reader uses the log files' times.
    pub fn timestamps_since(&self) -> Option<u64> {
        let since = self
            .property("delta.inCommitTimestampEnablementVersion")
            .and_then(|version| version.parse().ok());
        let enabled = self.exact_property("delta.enableInCommitTimestamps")?;
        enabled.eq_ignore_ascii_case("true").then(|| since.unwrap_or(0))
    }

    /// Whether a property is `true`, in any letter case. An absent property is not on.
    pub fn is_on(&self, key: &str) -> bool {
        self.property(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Whether a property is explicitly `false`. Use this for a property whose default is true.
    pub fn is_off(&self, key: &str) -> bool {
        self.property(key).is_some_and(|value| value.eq_ignore_ascii_case("false"))
    }
}

impl Add {
    /// Parses the object inside an `add` action, which a host passes with a split.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json)
            .map_err(|error| Error::Request(format!("a split's `add` action: {error}")))
    }
}

/// Escapes a path exactly as Spark does in a URI. Readers accept any escaping, but VACUUM compares paths as text, and
/// deletes a live file that the log escapes differently.
pub fn uri_path(path: &str) -> String {
    let escape = |piece: &str| match piece.is_ascii()
        || piece.contains(|character: char| character.is_whitespace() || character.is_control())
    {
        true => utf8_percent_encode(piece, ESCAPED_BY_JAVA).to_string(),
        false => piece.to_owned(),
    };
    path.split_inclusive(|_| true).map(escape).collect()
}

/// Deserializes a JSON null as the type's default value.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    json: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(json)?.unwrap_or_default())
}
