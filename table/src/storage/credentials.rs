//! Credentials that a host fetches itself, and fetches again before they expire.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3ConfigKey, AwsCredential};
use object_store::azure::{AzureAccessKey, AzureConfigKey, AzureCredential, split_sas};
use object_store::gcp::{GcpCredential, GoogleConfigKey};

/// How long before their expiry credentials are replaced. A request is signed once and then retried for a minute.
const MARGIN: Duration = Duration::from_secs(120);
/// How long credentials without an expiry time are used.
const USUAL_LIFE: Duration = Duration::from_secs(300);
/// The least time between calls to the host, however soon its credentials expire.
const LEAST_LIFE: Duration = Duration::from_secs(1);

/// The credentials that a host's callback returns.
pub struct Credentials {
    /// Keys or a token, under the names of storage options.
    pub options: BTreeMap<String, String>,
    pub expires: Option<SystemTime>,
}

type Fetch = dyn Fn() -> Result<Credentials, String> + Send + Sync;

/// A host's callback for credentials, with its last result cached. The callback may block.
pub struct CredentialSource {
    fetch: Box<Fetch>,
    /// The cached credentials, and the time at which to refresh them.
    current: Mutex<Option<(Arc<Credentials>, SystemTime)>>,
}

impl CredentialSource {
    /// Wraps `fetch`, which is called when a request first needs credentials, and again shortly before they expire.
    pub fn new(fetch: impl Fn() -> Result<Credentials, String> + Send + Sync + 'static) -> Self {
        Self { fetch: Box::new(fetch), current: Mutex::default() }
    }

    fn get(&self) -> Result<Arc<Credentials>, String> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((credentials, _)) = current.as_ref().filter(|(_, due)| SystemTime::now() < *due)
        {
            return Ok(credentials.clone());
        }
        let (credentials, now) = (Arc::new((self.fetch)()?), SystemTime::now());
        // object_store panics on a value that is not valid in an HTTP header.
        if let Some((name, _)) =
            credentials.options.iter().find(|(_, value)| value.contains(char::is_control))
        {
            return Err(format!("its {name} has a line break in it"));
        }
        let due = credentials.expires.map_or(Some(now + USUAL_LIFE), |end| end.checked_sub(MARGIN));
        *current = Some((credentials.clone(), due.unwrap_or(now).max(now + LEAST_LIFE)));
        Ok(credentials)
    }
}

impl Credentials {
    /// The value of a setting, under any of its names.
    fn get<Key: std::str::FromStr + PartialEq>(&self, key: Key) -> Option<String> {
        let is_it = |name: &str| name.to_ascii_lowercase().parse().is_ok_and(|own: Key| own == key);
        self.options.iter().find(|(name, _)| is_it(name)).map(|(_, value)| value.clone())
    }

    /// Extracts S3's credentials. The error names the options that are required.
    pub(super) fn for_s3(&self) -> Result<AwsCredential, &'static str> {
        let keys = self
            .get(AmazonS3ConfigKey::AccessKeyId)
            .zip(self.get(AmazonS3ConfigKey::SecretAccessKey));
        let (key_id, secret_key) = keys.ok_or("aws_access_key_id and aws_secret_access_key")?;
        Ok(AwsCredential { key_id, secret_key, token: self.get(AmazonS3ConfigKey::Token) })
    }

    /// Extracts Google's bearer token. The error names the option that is required.
    pub(super) fn for_google(&self) -> Result<GcpCredential, &'static str> {
        Ok(GcpCredential {
            bearer: self.get(GoogleConfigKey::BearerToken).ok_or("google_bearer_token")?,
        })
    }

    /// Extracts a bearer token, a SAS token or an account key, in that order of preference.
    pub(super) fn for_azure(&self) -> Result<AzureCredential, &'static str> {
        let signature = || split_sas(&self.get(AzureConfigKey::SasKey)?).ok();
        let key = || AzureAccessKey::try_new(&self.get(AzureConfigKey::AccessKey)?).ok();
        (self.get(AzureConfigKey::Token).map(AzureCredential::BearerToken))
            .or_else(|| signature().map(AzureCredential::SASToken))
            .or_else(|| key().map(AzureCredential::AccessKey))
            .ok_or(
                "a valid azure_storage_token, azure_storage_sas_key or azure_storage_account_key",
            )
    }
}

/// Adapts a [`CredentialSource`] to object_store's credential provider for one kind of store.
pub(super) struct Signer<T> {
    pub source: Arc<CredentialSource>,
    /// Extracts this store's credential. The error says what the credentials lack.
    pub read: fn(&Credentials) -> Result<T, &'static str>,
}

impl<T> fmt::Debug for Signer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the host's credentials")
    }
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Signer<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let source = self.source.clone();
        let credentials = tokio::task::spawn_blocking(move || source.get()).await;
        let read = |own: Arc<Credentials>| {
            (self.read)(&own).map_err(|needed| format!("it must give {needed}"))
        };
        let credential = credentials.unwrap_or_else(|panic| Err(panic.to_string())).and_then(read);
        credential.map(Arc::new).map_err(|cause| object_store::Error::Generic {
            store: "credentials",
            source: format!("the callback failed: {cause}").into(),
        })
    }
}
