//! The request for a MERGE.

use std::collections::BTreeMap;

use serde::Deserialize;
use weir_engine::types::{name_key, quoted};

use super::SourceFormat;
use crate::schema::declared::bare;
use crate::syntax::split_path;
use crate::{Error, Result};

const UPSERT: [&str; 2] = ["MATCHED THEN UPDATE SET *", "NOT MATCHED THEN INSERT *"];

/// Matches the table's rows with a source's, and updates, deletes or inserts them.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct MergeRequest {
    /// This and the next three fields mean the same as in a `write`.
    pub source: Option<String>,
    pub source_format: Option<SourceFormat>,
    pub source_options: BTreeMap<String, String>,
    pub schema: Option<String>,
    /// The aliases of the table and the source in the condition and the clauses. They default to `t` and `s`.
    pub target_alias: Option<String>,
    pub source_alias: Option<String>,
    pub on: Option<String>,
    /// An alternative to `on`: the columns that must be equal on both sides. With no clauses, the merge is an upsert.
    pub keys: Vec<String>,
    /// The `WHEN` clauses as SQL, each with or without its leading `WHEN`.
    pub when: Vec<String>,
    /// Whether the table takes the source's new columns and wider types.
    pub evolve: bool,
}

impl MergeRequest {
    /// Returns the aliases of the table and the source, in that order. Fails if they are the same.
    pub(crate) fn aliases(&self) -> Result<[&str; 2]> {
        let target = self.target_alias.as_deref().unwrap_or("t");
        let source = self.source_alias.as_deref().unwrap_or("s");
        if name_key(target) == name_key(source) {
            return Err(Error::Request(format!(
                "the table and the source are both called `{target}`"
            )));
        }
        Ok([target, source])
    }

    /// Returns the ON condition and the clauses as SQL. Fails unless exactly one of `on` and `keys` is set.
    pub(crate) fn statement(&self) -> Result<(String, Vec<String>)> {
        let [target, source] = self.aliases()?.map(bare);
        let equal = |key: &String| {
            let path = Vec::from_iter(split_path(key).iter().map(|name| quoted(name))).join(".");
            format!("{target}.{path} = {source}.{path}")
        };
        let on_keys = self.keys.iter().map(equal).reduce(|all, next| format!("{all} AND {next}"));
        match (self.on.clone(), on_keys) {
            (None, Some(on)) if self.when.is_empty() => Ok((on, UPSERT.map(Into::into).into())),
            (Some(_), None) if self.when.is_empty() => {
                Err(Error::spark("MERGE_WITHOUT_WHEN", "a MERGE needs at least one WHEN clause"))
            }
            (Some(on), None) | (None, Some(on)) => Ok((on, self.when.clone())),
            _ => Err(Error::Request("a merge needs `on` or `keys`, and not both".into())),
        }
    }
}
