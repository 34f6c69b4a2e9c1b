//! The settings of object stores, which can hold secrets.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;
use std::{fmt, io};

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::CredentialSource;
use super::settings::{Rules, StoreSettings};
use crate::error::OTHER_WRITERS;
use crate::{Error, Result};

const MAX_RETRIES: &str = "max_retries";
const USUAL_RETRIES: usize = 30;
const SECRET_WORDS: [&str; 6] = ["key", "secret", "token", "password", "credential", "sas"];
const VARIABLE_PREFIXES: [&str; 3] = ["AWS_", "AZURE_", "GOOGLE_"];
/// The shortest value to hide in messages. A shorter one is a word such as `true`, and hiding it would garble them.
const SHORTEST_SECRET: usize = 6;

/// object_store's own options, plus Weir's `allow_other_writers` and `max_retries`. They override the environment.
#[derive(Clone, Default)]
pub struct StorageOptions {
    values: BTreeMap<String, String>,
    /// A host's callback for credentials, which overrides any other credentials.
    pub credentials: Option<Arc<CredentialSource>>,
}

impl StorageOptions {
    /// Validates `pairs`, whose names are case-insensitive. An error never quotes a value, since it could be a secret.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let options: BTreeMap<_, _> =
            pairs.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
        if let Some(name) = options.keys().find(|name| !is_known(name)) {
            // A bare secret with an equals sign in it is parsed as a name, so quote only names that look like words.
            let is_word =
                name.bytes().all(|byte| byte.is_ascii_lowercase() || b"_.-".contains(&byte));
            let name = if is_word { format!("`{name}`") } else { "of that name".into() };
            return Err(Error::Options(format!("there is no storage option {name}")));
        }
        if options.get(OTHER_WRITERS).is_some_and(|value| value.parse::<bool>().is_err()) {
            return Err(Error::Options(format!("{OTHER_WRITERS} is `true` or `false`")));
        }
        if options.get(MAX_RETRIES).is_some_and(|value| value.parse::<usize>().is_err()) {
            return Err(Error::Options(format!("{MAX_RETRIES} is a whole number")));
        }
        Ok(Self { values: options, credentials: None })
    }

    pub(super) fn max_retries(&self) -> usize {
        self.values.get(MAX_RETRIES).and_then(|value| value.parse().ok()).unwrap_or(USUAL_RETRIES)
    }

    pub(crate) fn allows_other_writers(&self) -> bool {
        self.values.get(OTHER_WRITERS).is_some_and(|value| value == "true")
    }

    /// The settings of one provider, from these options and from the environment.
    pub(super) fn settings<Key: FromStr + PartialEq>(
        &self,
        rules: &Rules,
    ) -> io::Result<StoreSettings<Key>> {
        StoreSettings::choose(
            rules,
            &Vec::from_iter(self.values.clone()),
            &Vec::from_iter(environment()),
        )
    }

    /// Returns the secrets in the options and the environment, which must be removed from messages.
    pub(super) fn secrets(&self) -> Vec<String> {
        let is_secret = |(name, value): &(String, String)| {
            value.len() >= SHORTEST_SECRET && SECRET_WORDS.iter().any(|word| name.contains(word))
        };
        self.with_environment().filter(is_secret).map(|(_, value)| value).collect()
    }

    fn with_environment(&self) -> impl Iterator<Item = (String, String)> {
        environment()
            .filter(|(name, _)| VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
            .map(|(name, value)| (name.to_ascii_lowercase(), value))
            .chain(self.values.clone())
    }
}

fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

fn is_known(name: &str) -> bool {
    [OTHER_WRITERS, MAX_RETRIES].contains(&name)
        || name.parse::<AmazonS3ConfigKey>().is_ok()
        || name.parse::<GoogleConfigKey>().is_ok()
        || name.parse::<AzureConfigKey>().is_ok()
}

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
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
