//! Chooses one store's settings from the options and the environment.
//!
//! object_store ranks some settings above others, wherever they came from. So an environment variable is dropped when
//! an option controls the same thing, under any name.

use std::io;
use std::str::FromStr;

use url::Url;

/// How the settings of one provider interact. A setting may be named here by any of its aliases.
pub struct Rules {
    prefix: &'static str,
    /// Environment variables that lack the prefix, each with the setting that it stands for.
    other_variables: &'static [(&'static str, &'static str)],
    /// Groups of settings that control the same thing. An option for one of a group overrides the variables for all of
    /// it.
    alternatives: &'static [&'static [&'static str]],
    /// Each way to authenticate, as the settings that it needs. Together they form one group of alternatives.
    credentials: &'static [&'static [&'static str]],
    /// Settings whose variables are dropped along with the environment's credentials. As options, they override only
    /// their own variables.
    credential_details: &'static [&'static str],
    /// Two options that are refused together, since object_store would ignore one of them.
    exclusive: Option<[&'static str; 2]>,
}

const HTTP_VERSIONS: &[&str] = &["http1_only", "http2_only"];

/// The rules for Amazon S3 and compatible stores.
pub const S3: Rules = Rules {
    prefix: "AWS_",
    other_variables: &[],
    alternatives: &[
        &["aws_endpoint", "aws_endpoint_url_s3"],
        &["aws_region", "aws_default_region"],
        HTTP_VERSIONS,
    ],
    credentials: &[
        &["aws_access_key_id", "aws_secret_access_key"],
        &["aws_access_key_id", "aws_secret_access_key", "aws_session_token"],
        &["aws_web_identity_token_file", "aws_role_arn"],
        &["aws_container_credentials_relative_uri"],
        &["aws_container_credentials_full_uri", "aws_container_authorization_token_file"],
        &["aws_skip_signature"],
    ],
    credential_details: &["aws_role_session_name"],
    exclusive: None,
};

/// The rules for Google Cloud Storage.
pub const GOOGLE: Rules = Rules {
    prefix: "GOOGLE_",
    other_variables: &[("SERVICE_ACCOUNT", "google_service_account")],
    alternatives: &[HTTP_VERSIONS],
    credentials: &[
        &["google_service_account"],
        &["google_service_account_key"],
        &["google_application_credentials"],
        &["google_bearer_token"],
        &["google_skip_signature"],
    ],
    credential_details: &[],
    exclusive: None,
};

/// The rules for Azure Storage.
pub const AZURE: Rules = Rules {
    prefix: "AZURE_",
    other_variables: &[("IDENTITY_ENDPOINT", "azure_msi_endpoint")],
    alternatives: &[
        &["azure_endpoint", "azure_storage_use_emulator", "azure_use_fabric_endpoint"],
        HTTP_VERSIONS,
    ],
    credentials: &[
        &["azure_storage_account_key"],
        &["azure_storage_sas_key"],
        &["azure_storage_token"],
        &["azure_client_id"],
        &["azure_client_id", "azure_tenant_id", "azure_client_secret"],
        &["azure_client_id", "azure_tenant_id", "azure_federated_token_file"],
        &["azure_object_id"],
        &["azure_msi_resource_id"],
        &["azure_use_azure_cli"],
        &[
            "azure_fabric_token_service_url",
            "azure_fabric_workload_host",
            "azure_fabric_session_token",
            "azure_fabric_cluster_identifier",
        ],
        &["azure_skip_signature"],
    ],
    credential_details: &["azure_credential_type"],
    exclusive: Some(["azure_endpoint", "azure_storage_use_emulator"]),
};

/// Names and values.
type Pairs<'a> = &'a [(String, String)];

struct Setting<'a, Key> {
    key: Key,
    name: &'a str,
    value: &'a str,
}

/// The settings that a store's client is built with.
pub struct StoreSettings<Key>(pub Vec<(Key, String)>);

impl<Key: FromStr + PartialEq> StoreSettings<Key> {
    /// Merges `options` with the environment variables that they do not override. Fails on an invalid value or
    /// combination. An error never quotes a value, since it could be a secret.
    pub fn choose(rules: &Rules, options: Pairs<'_>, environment: Pairs<'_>) -> io::Result<Self> {
        let (options, variables) = (parse::<Key>(options), rules.variables(environment));
        // A boolean option that is off overrides no other setting.
        let is_given = |name: &str| {
            options.iter().any(|option| is(&option.key, name) && !is_off(option.value))
        };

        let credentials = rules.credentials.concat();
        let mut replaced = Vec::new();
        for names in rules.alternatives.iter().copied().chain([&credentials[..]]) {
            if names.iter().any(|name| is_given(name)) {
                replaced.extend(names);
            }
        }
        if credentials.iter().any(|name| is_given(name)) {
            replaced.extend(rules.credential_details);
        }
        let mut chosen = parse::<Key>(&variables);
        chosen.retain(|variable| {
            !replaced.iter().any(|name: &&str| is(&variable.key, name))
                && options.iter().all(|option| option.key != variable.key)
        });

        chosen.iter().chain(&options).try_for_each(Setting::check)?;
        check_aliases(&options)?;
        rules.check_combination(is_given)?;
        chosen.extend(options);
        Ok(Self(chosen.into_iter().map(|setting| (setting.key, setting.value.into())).collect()))
    }

    /// Returns the value of the setting `name`, under whichever alias it was set.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|(key, _)| is(key, name)).map(|(_, value)| value.as_str())
    }

    /// Fails if a virtual-hosted endpoint does not name the bucket of `url`. object_store would use the endpoint's
    /// bucket, whatever `url` names.
    pub fn check_bucket(&self, url: &str) -> io::Result<()> {
        let is_virtual = self.get("aws_virtual_hosted_style_request").is_some_and(|on| !is_off(on));
        let endpoint = self.get("aws_endpoint_url_s3").or(self.get("aws_endpoint"));
        let Some(Ok(endpoint)) = endpoint.filter(|_| is_virtual).map(Url::parse) else {
            return Ok(());
        };
        let name = url.rsplit('/').next().unwrap_or(url);
        let host = format!("{}.", endpoint.host_str().unwrap_or_default());
        if host.starts_with(&format!("{name}."))
            || endpoint.path().split('/').any(|part| part == name)
        {
            return Ok(());
        }
        Err(invalid(format!(
            "with aws_virtual_hosted_style_request, the endpoint must name the bucket {url}"
        )))
    }
}

impl Rules {
    /// Returns this provider's environment variables, renamed as options.
    fn variables(&self, environment: Pairs<'_>) -> Vec<(String, String)> {
        let others = self.other_variables.iter().filter_map(|&(variable, setting)| {
            let (_, value) = environment.iter().find(|(name, _)| name == variable)?;
            Some((setting.to_owned(), value.clone()))
        });
        let own = environment.iter().filter(|(name, _)| name.starts_with(self.prefix));
        others.chain(own.map(|(name, value)| (name.to_ascii_lowercase(), value.clone()))).collect()
    }

    /// Refuses incomplete credentials, with which object_store would silently use the machine's identity instead. Also
    /// refuses options that exclude each other.
    fn check_combination(&self, is_given: impl Fn(&str) -> bool) -> io::Result<()> {
        let is_complete = |way: &&&[&str]| way.iter().all(|name| is_given(name));
        for name in self.credentials.concat().into_iter().filter(|name| is_given(name)) {
            let ways: Vec<_> = self.credentials.iter().filter(|way| way.contains(&name)).collect();
            if let Some(way) = ways.first().filter(|_| !ways.iter().any(is_complete)) {
                let missing = Vec::from_iter(way.iter().copied().filter(|name| !is_given(name)));
                return Err(invalid(format!(
                    "the option {name} needs {} as an option too, since credentials in options \
                     replace all of the environment's",
                    missing.join(" and ")
                )));
            }
        }
        match self.exclusive {
            Some([first, second]) if is_given(first) && is_given(second) => {
                Err(invalid(format!("the options {first} and {second} exclude each other")))
            }
            _ => Ok(()),
        }
    }
}

impl<Key> Setting<'_, Key> {
    /// Refuses a value that is not valid in a URL or a header, on which object_store would panic.
    fn check(&self) -> io::Result<()> {
        let Self { name, value, .. } = *self;
        let is_document = name.contains("service_account") || name.contains("certificate");
        let is_url =
            (name.contains("endpoint") && !name.contains("fabric")) || name.ends_with("base_url");
        let fault = if !is_document && (value.trim() != value || value.contains(char::is_control)) {
            "has a line break in it, or a space at an end"
        } else if is_url && !Url::parse(value).is_ok_and(|url| url.scheme().starts_with("http")) {
            "is no URL that starts with https:// or http://"
        } else {
            return Ok(());
        };
        Err(invalid(format!("the setting {name} {fault}")))
    }
}

fn check_aliases<Key: PartialEq>(options: &[Setting<'_, Key>]) -> io::Result<()> {
    for first in options {
        let differs =
            |other: &&Setting<'_, Key>| other.key == first.key && other.value != first.value;
        if let Some(second) = options.iter().find(differs) {
            return Err(invalid(format!(
                "the options {} and {} are one setting, but have different values",
                first.name, second.name
            )));
        }
    }
    Ok(())
}

/// The pairs that are settings of this provider.
fn parse<Key: FromStr>(pairs: Pairs<'_>) -> Vec<Setting<'_, Key>> {
    let settings = pairs.iter().map(|(name, value)| (name.parse().ok(), name, value));
    settings.filter_map(|(key, name, value)| Some(Setting { key: key?, name, value })).collect()
}

fn is<Key: FromStr + PartialEq>(key: &Key, name: &str) -> bool {
    name.parse().is_ok_and(|named: Key| named == *key)
}

fn is_off(value: &str) -> bool {
    ["false", "0", "off", "no", "n"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

#[cfg(test)]
mod tests {
    use object_store::aws::AmazonS3ConfigKey as S3Key;
    use object_store::azure::AzureConfigKey as AzureKey;
    use object_store::gcp::GoogleConfigKey as GoogleKey;

    use super::*;

    /// The values that are chosen from two lists of `NAME=VALUE`, or the error.
    fn values<Key: FromStr + PartialEq>(rules: &Rules, options: &str, variables: &str) -> String {
        let [options, variables] = [options, variables].map(|text| {
            let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
            Vec::from_iter(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())))
        });
        match StoreSettings::<Key>::choose(rules, &options, &variables) {
            Ok(chosen) => Vec::from_iter(chosen.0.into_iter().map(|(_, value)| value)).join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn every_name_in_the_rules_is_a_setting() {
        fn check<Key: FromStr>(rules: &Rules) {
            let lists =
                [rules.alternatives, rules.credentials, &[rules.credential_details]].concat();
            let others = rules.other_variables.iter().map(|&(_, name)| name);
            for name in lists.concat().into_iter().chain(others) {
                assert!(name.parse::<Key>().is_ok(), "{name}");
            }
        }
        check::<S3Key>(&S3);
        check::<GoogleKey>(&GOOGLE);
        check::<AzureKey>(&AZURE);
    }

    #[test]
    fn an_option_replaces_every_variable_that_decides_the_same() {
        let variables = "AWS_ENDPOINT_URL_S3=not-a-url AWS_ENDPOINT=http://b AWS_REGION=kept";
        assert_eq!(values::<S3Key>(&S3, "endpoint=http://a", variables), "kept http://a");
        assert_eq!(values::<S3Key>(&S3, "default_region=a", "AWS_REGION=b"), "a");
        let emulator = "AZURE_STORAGE_USE_EMULATOR=true";
        assert_eq!(values::<AzureKey>(&AZURE, "endpoint=http://a", emulator), "http://a");
    }

    #[test]
    fn credentials_in_options_replace_all_of_the_environments() {
        let aws = "AWS_ACCESS_KEY_ID=x AWS_SECRET_ACCESS_KEY=x AWS_TOKEN=x AWS_SKIP_SIGNATURE=true";
        assert_eq!(values::<S3Key>(&S3, "access_key_id=a secret_access_key=b", aws), "a b");
        assert_eq!(values::<S3Key>(&S3, "role_arn=a web_identity_token_file=b", aws), "a b");
        let google = "SERVICE_ACCOUNT=x GOOGLE_BEARER_TOKEN=x GOOGLE_SKIP_SIGNATURE=true";
        assert_eq!(values::<GoogleKey>(&GOOGLE, "service_account_key=a", google), "a");
        let azure = "AZURE_STORAGE_TOKEN=x AZURE_CREDENTIAL_TYPE=x AZURE_STORAGE_ACCOUNT_NAME=kept";
        assert_eq!(values::<AzureKey>(&AZURE, "sas_token=a", azure), "kept a");
    }

    #[test]
    fn a_switch_that_is_off_replaces_only_itself() {
        let variables = "AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b AWS_SKIP_SIGNATURE=true";
        assert_eq!(values::<S3Key>(&S3, "skip_signature=false", variables), "a b false");
    }

    #[test]
    fn options_that_cannot_all_be_obeyed_are_refused() {
        for (message, words) in [
            (values::<S3Key>(&S3, "token=a", ""), "aws_session_token needs aws_access_key_id and"),
            (values::<S3Key>(&S3, "role_arn=a", ""), "needs aws_web_identity_token_file"),
            (values::<S3Key>(&S3, "region=a aws_region=b", ""), "different values"),
            (
                values::<AzureKey>(&AZURE, "client_id=a client_secret=b", ""),
                "needs azure_tenant_id",
            ),
            (values::<AzureKey>(&AZURE, "endpoint=http://a use_emulator=1", ""), "exclude"),
        ] {
            assert!(message.contains(words), "{message}");
        }
    }
}
