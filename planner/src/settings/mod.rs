//! The table's properties and the Spark session's settings, as a command that writes sees them.
//!
//! [`table`] says of each key whether Weir obeys it, may ignore it, or must refuse it. [`Settings`]
//! applies that while planning, and holds the values that shape new files.

mod settable;
mod table;

use weir_engine::write::Codec;

pub(crate) use settable::{is_internal, settable_key};
pub(crate) use table::{
    AUTO_COMPACT, AUTO_OPTIMIZE, CONSTRAINT_PREFIX, MANIFESTS, STATISTICS_COLUMNS, TYPE_WIDENING,
};

use crate::actions::Metadata;
use crate::properties::ICEBERG_COMPAT;
use crate::schema::MAPPING_MODE;
use crate::{Command, Error, Feature, Request, Result, TableSchema, TableState};
use table::{CODEC, SETTINGS, Treatment, ValueForm};

const DEFAULT_STRING_PREFIX: usize = 32;
const CODECS: [(&str, Codec); 8] = [
    ("snappy", Codec::SNAPPY),
    ("zstd", Codec::ZSTD),
    ("gzip", Codec::GZIP),
    ("brotli", Codec::BROTLI),
    ("lz4_raw", Codec::LZ4_RAW),
    ("lz4", Codec::LZ4),
    ("uncompressed", Codec::UNCOMPRESSED),
    ("none", Codec::UNCOMPRESSED),
];

/// The settings that decide how a command's files are written.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The compression codec from the request, or else the table, or else the session. `None` if none names one.
    pub codec: Option<Codec>,
    /// The target size of a file, from the request or else the table.
    pub target_bytes: Option<u64>,
    /// The most rows in a file, or `u64::MAX` if there is no limit.
    pub max_rows: u64,
    /// Whether an UPDATE, a DELETE or a MERGE writes deletion vectors.
    pub deletion_vectors: bool,
    /// Whether data files hold the partition columns too.
    pub stores_partitions: bool,
    /// Whether to collect column statistics. Without them, a file's statistics are only its number of rows.
    pub column_statistics: bool,
    /// How many characters of a string are kept in its min and max statistics.
    pub string_prefix: usize,
}

impl Settings {
    /// Resolves the settings for one write. Fails, naming the key, if Weir cannot honour a property or a setting.
    pub fn new(request: &Request, state: &TableState, schema: &TableSchema) -> Result<Self> {
        let (metadata, session) = (&state.metadata, request.spark_settings.iter().flatten());
        for (key, value) in metadata.properties() {
            // Delta ignores session settings that are stored as table properties.
            if after_prefix(key, "spark.").is_none() {
                check("table property", key, value, request)?;
            }
        }
        session
            .clone()
            .try_for_each(|(key, value)| check("setting", key, value.trim(), request))?;
        check_combinations(request, state, schema)?;

        let setting = |key: &str| {
            let found = session.clone().find(|(known, _)| known.eq_ignore_ascii_case(key));
            found.map(|(_, value)| value.trim())
        };
        let is_off = |key| setting(key).is_some_and(|value| value.eq_ignore_ascii_case("false"));
        let persistent = match request.command {
            Command::Update(_) => table::UPDATE_VECTORS,
            Command::Merge(_) => table::MERGE_VECTORS,
            _ => table::DELETE_VECTORS,
        };
        let max_rows = setting(table::MAX_RECORDS).and_then(|rows| rows.parse().ok());
        let prefix = state.number(table::STRING_PREFIX).and_then(|length| length.try_into().ok());
        let known_codec = |name: &str| {
            let names = ValueForm::Codec.description();
            codec(name)
                .ok_or_else(|| Error::Request(format!("the compression '{name}' is not {names}")))
        };
        let chosen_codec = request.files.compression.as_deref().map(known_codec).transpose()?;
        let chosen_size = request.files.target_size.map(u64::from);
        Ok(Self {
            codec: chosen_codec
                .or(metadata.codec())
                .or_else(|| codec(setting(table::SESSION_CODEC)?)),
            target_bytes: chosen_size.or(metadata.property(table::TARGET_SIZE).and_then(size)),
            max_rows: max_rows.filter(|&rows| rows > 0).unwrap_or(u64::MAX),
            deletion_vectors: state.writes_deletion_vectors() && !is_off(persistent),
            stores_partitions: table::STORED_PARTITIONS.iter().any(|key| metadata.is_on(key))
                || state.protocol.supports(Feature::MaterializePartitionColumns)
                || state.is_iceberg_compatible(),
            column_statistics: !is_off(table::COLLECT_STATISTICS),
            string_prefix: prefix.unwrap_or(DEFAULT_STRING_PREFIX),
        })
    }
}

impl Metadata {
    /// The codec that the table asks for, in its data files and its checkpoints.
    pub fn codec(&self) -> Option<Codec> {
        codec(self.property(CODEC)?)
    }
}

/// The rest of `key`, if it starts with `prefix` in any letter case.
pub(crate) fn after_prefix<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = key.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Whether `key` matches `pattern` in any letter case. A trailing `*` in the pattern matches any suffix.
fn matches(pattern: &str, key: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => after_prefix(key, prefix).is_some(),
        None => pattern.eq_ignore_ascii_case(key),
    }
}

fn check(kind: &str, key: &str, value: &str, request: &Request) -> Result<()> {
    let Some((_, treatment, reason)) = SETTINGS.iter().find(|(pattern, ..)| matches(pattern, key))
    else {
        return Ok(());
    };
    let is_statement =
        matches!(request.command, Command::Update(_) | Command::Delete(_) | Command::Merge(_));
    let cause = match *treatment {
        Treatment::Obeyed(valid) if !valid.admits(value) => {
            format!("its value is '{value}', and must be {}", valid.description())
        }
        Treatment::Refused(unless) if !is_among(value, unless) => (*reason).into(),
        Treatment::RefusedInStatements(unless) if is_statement && !is_among(value, unless) => {
            (*reason).into()
        }
        Treatment::RefusedWithoutSpark if request.spark_settings.is_none() && !value.is_empty() => {
            (*reason).into()
        }
        _ => return Ok(()),
    };
    Err(Error::unsupported(format!("writing with the {kind} {key}: {cause}")))
}

/// Fails if a retention property does not parse, since VACUUM could not tell which files it is meant to keep.
pub(crate) fn check_retentions(metadata: &crate::actions::Metadata) -> Result<()> {
    let keys = SETTINGS
        .iter()
        .filter(|(_, treatment, _)| matches!(treatment, Treatment::Obeyed(ValueForm::Duration)));
    let invalid =
        |key: &str| metadata.property(key).filter(|value| !ValueForm::Duration.admits(value));
    keys.into_iter().find_map(|(key, ..)| Some((key, invalid(key)?))).map_or(
        Ok(()),
        |(key, value)| {
            let form = ValueForm::Duration.description();
            Err(Error::unsupported(format!(
                "vacuum with the table property {key}: its value is '{value}', and must be {form}"
            )))
        },
    )
}

/// Refuses unsupported combinations of properties, protocol and schema, which checking each key alone would miss.
fn check_combinations(request: &Request, state: &TableState, schema: &TableSchema) -> Result<()> {
    let metadata = &state.metadata;
    let has_manifests = metadata.is_on(MANIFESTS) && request.spark_settings.is_none();
    let (key, cause) = if schema.is_mapped && metadata.exact_property(MAPPING_MODE).is_none() {
        (MAPPING_MODE, "its key is in another letter case, so Spark would read other columns")
    } else if has_manifests && state.writes_deletion_vectors() {
        (MANIFESTS, "a manifest cannot carry the table's deletion vectors")
    } else if has_manifests && schema.is_mapped {
        (MANIFESTS, "a manifest cannot carry the table's column mapping")
    } else if schema.row_tracking.is_some() && !state.protocol.supports(Feature::RowTracking) {
        (table::ROW_TRACKING, "the table's protocol lacks the feature rowTracking")
    } else if state.is_iceberg_compatible()
        && (state.writes_deletion_vectors() || !schema.is_mapped)
    {
        (ICEBERG_COMPAT, "Iceberg's readers need column mapping, and know no deletion vectors")
    } else {
        return Ok(());
    };
    Err(Error::unsupported(format!("writing with the table property {key}: {cause}")))
}

impl ValueForm {
    fn admits(self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Flag => is_among(text, &["true", "false"]),
            Self::AtLeast(least) => text.trim().parse().is_ok_and(|number: i64| number >= least),
            Self::Integer => text.parse::<i64>().is_ok(),
            Self::OneOf(values) => is_among(text, values),
            Self::Size => size(text).is_some(),
            Self::Duration => crate::state::duration_millis(text).is_some(),
            Self::Codec => codec(text).is_some(),
        }
    }

    fn description(self) -> String {
        match self {
            Self::Any => "text".into(),
            Self::Duration => "a duration, such as 'interval 7 days'".into(),
            Self::Flag => "true or false".into(),
            Self::AtLeast(least) => format!("an integer of at least {least}"),
            Self::Integer => "an integer".into(),
            Self::OneOf(values) => format!("one of {}", values.join(", ")),
            Self::Size => "a size, such as 104857600 or 100mb".into(),
            Self::Codec => format!("one of {}", CODECS.map(|(name, _)| name).join(", ")),
        }
    }
}

fn is_among(text: &str, values: &[&str]) -> bool {
    values.iter().any(|value| value.eq_ignore_ascii_case(text))
}

fn codec(name: &str) -> Option<Codec> {
    CODECS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, codec)| codec)
}

/// Parses a positive size into bytes. As in Spark, `mb` is 2^20 bytes.
fn size(text: &str) -> Option<u64> {
    parse_size::Config::new().with_binary().parse_size(text).ok().filter(|&bytes| bytes > 0)
}
