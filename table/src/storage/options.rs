//! The settings of object stores, which can hold secrets.

use std::collections::BTreeMap;
use std::fmt;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::{Error, Result};

pub const OTHER_WRITERS: &str = "allow_other_writers";
const SECRET_WORDS: [&str; 6] = ["key", "secret", "token", "password", "credential", "sas"];
const VARIABLE_PREFIXES: [&str; 3] = ["AWS_", "AZURE_", "GOOGLE_"];
/// A shorter value is a word such as `true`, and hiding it would garble messages.
const SHORTEST_SECRET: usize = 6;

/// object_store's own options, and [`OTHER_WRITERS`]. They take the place of the environment's.
#[derive(Clone, Default)]
pub struct StorageOptions(BTreeMap<String, String>);

impl StorageOptions {
    /// An error repeats no value.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let options: BTreeMap<_, _> =
            pairs.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
        if let Some(name) = options.keys().find(|name| !is_known(name)) {
            // A secret that lacks its name can still have an equals sign.
            let is_word =
                name.bytes().all(|byte| byte.is_ascii_lowercase() || b"_.-".contains(&byte));
            let name = if is_word { format!("`{name}`") } else { "of that name".into() };
            return Err(Error::Options(format!("there is no storage option {name}")));
        }
        match options.get(OTHER_WRITERS).map(|value| value.parse::<bool>()) {
            Some(Err(_)) => Err(Error::Options(format!("{OTHER_WRITERS} is `true` or `false`"))),
            _ => Ok(Self(options)),
        }
    }

    pub(crate) fn allows_other_writers(&self) -> bool {
        self.0.get(OTHER_WRITERS).is_some_and(|value| value == "true")
    }

    /// Those that one provider has.
    pub(super) fn of<Key: std::str::FromStr>(&self) -> impl Iterator<Item = (Key, &String)> {
        self.0.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)))
    }

    /// The values, here and in the environment, that no message may have.
    pub(super) fn secrets(&self) -> Vec<String> {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
        let is_secret = |(name, value): &(String, String)| {
            value.len() >= SHORTEST_SECRET
                && SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word))
        };
        variables.chain(self.0.clone()).filter(is_secret).map(|(_, value)| value).collect()
    }
}

fn is_known(name: &str) -> bool {
    name == OTHER_WRITERS
        || name.parse::<AmazonS3ConfigKey>().is_ok()
        || name.parse::<GoogleConfigKey>().is_ok()
        || name.parse::<AzureConfigKey>().is_ok()
}

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl<'de> Deserialize<'de> for StorageOptions {
    /// Serde's own error would quote a value of the wrong type.
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let pairs: BTreeMap<String, String> = serde_json::from_value(Value::deserialize(json)?)
            .map_err(|_| de::Error::custom("storage options are an object of strings"))?;
        Self::new(pairs).map_err(de::Error::custom)
    }
}
