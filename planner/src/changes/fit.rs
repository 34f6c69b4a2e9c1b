//! Whether every version of a range can be read by one reader with one schema.

use std::collections::HashMap;

use serde_json::Value;
use weir_engine::types::name_key;

use crate::actions::Metadata;
use crate::schema::parse_json;
use crate::{Error, Reader, Result};

const FEED: &str = "delta.enableChangeDataFeed";
const TRACKING: &str = "delta.enableRowTracking";

/// `versions` has the metadata at the range's start, and then each change of it. `read` is the
/// metadata whose schema the result has.
pub fn check(reader: Reader, versions: &[(u64, &Metadata)], read: &Metadata) -> Result<()> {
    check_feature(reader, versions)?;
    let schema = parse_json(&read.schema_string)?;
    let causes = versions
        .iter()
        .map(|(version, metadata)| Ok((*version, misfit(reader, metadata, read, &schema)?)));
    let causes = causes.collect::<Result<Vec<_>>>()?;
    let Some(place) = causes.iter().rposition(|(_, cause)| cause.is_some()) else { return Ok(()) };
    let (version, cause) = &causes[place];
    // The feed tells a change that the range has from one that came after it.
    let class = match (reader, causes.get(place + 1)) {
        (Reader::Tracked, _) => "DELTA_CHANGELOG_SCHEMA_CHANGE_IN_RANGE",
        (Reader::Feed, None) if place == 0 => "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_DATA_SCHEMA",
        (Reader::Feed, _) => "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_SCHEMA_CHANGE",
    };
    let advice = causes.get(place + 1).map_or(String::new(), |(next, _)| {
        format!(". Read up to version {}, and then from version {next}", next.saturating_sub(1))
    });
    Err(Error::spark(
        class,
        format!(
            "rows of version {version} do not fit the later schema: {}{advice}",
            cause.as_deref().unwrap_or_default()
        ),
    ))
}

fn check_feature(reader: Reader, versions: &[(u64, &Metadata)]) -> Result<()> {
    let (own, other, other_name) =
        if reader == Reader::Feed { (FEED, TRACKING, "tracked") } else { (TRACKING, FEED, "feed") };
    let Some(last_off) = versions.iter().rposition(|(_, metadata)| !metadata.is_on(own)) else {
        return Ok(());
    };
    let class = match (reader, versions.get(last_off + 1)) {
        (Reader::Feed, _) => "DELTA_MISSING_CHANGE_DATA",
        (Reader::Tracked, None) => "DELTA_CHANGELOG_REQUIRES_ROW_TRACKING",
        (Reader::Tracked, Some(_)) => "DELTA_CHANGELOG_ROW_TRACKING_DISABLED_IN_RANGE",
    };
    let advice = match versions.get(last_off + 1) {
        _ if versions.iter().all(|(_, metadata)| metadata.is_on(other)) => {
            format!("The range has {other}, so pass --reader {other_name}")
        }
        Some((since, _)) => format!("Start at version {since}, which switched it on"),
        None => "Changes can be read from the version that switches it on".into(),
    };
    Err(Error::spark(
        class,
        format!("{own} is not true at version {}. {advice}", versions[last_off].0),
    ))
}

fn misfit(
    reader: Reader,
    old: &Metadata,
    read: &Metadata,
    schema: &Value,
) -> Result<Option<String>> {
    let partitions = |metadata: &Metadata| {
        metadata.partition_columns.iter().map(|name| name_key(name)).collect::<Vec<_>>()
    };
    let keeps = |key: &str| old.property(key) == read.property(key);
    let identity = [
        "delta.rowTracking.materializedRowIdColumnName",
        "delta.rowTracking.materializedRowCommitVersionColumnName",
    ];
    Ok(match type_misfit(&parse_json(&old.schema_string)?, schema, "", reader == Reader::Feed) {
        None if partitions(old) != partitions(read) => Some("the partition columns changed".into()),
        None if reader == Reader::Tracked && !identity.into_iter().all(keeps) => {
            Some("the table was replaced".into())
        }
        cause => cause,
    })
}

fn type_misfit(old: &Value, new: &Value, path: &str, compares_physical: bool) -> Option<String> {
    let part = |name: &str, old: &Value, new: &Value, types: &str, nullable: &str| {
        let path = format!("{path}{}`{name}`", if path.is_empty() { "" } else { "." });
        let physical = |field: &Value| {
            field["metadata"]["delta.columnMapping.physicalName"]
                .as_str()
                .or(field["name"].as_str())
                .map(name_key)
        };
        match () {
            () if new.is_null() => Some(format!("{path} was dropped or renamed")),
            () if old.is_null() => {
                (new[nullable] == false).then(|| format!("{path} was added as NOT NULL"))
            }
            () if compares_physical && physical(old) != physical(new) => {
                Some(format!("{path} was dropped and added again"))
            }
            () if old[nullable] != false && new[nullable] == false => {
                Some(format!("{path} became NOT NULL"))
            }
            () => type_misfit(&old[types], &new[types], &path, compares_physical),
        }
    };
    match (old["type"].as_str(), new["type"].as_str()) {
        (Some("struct"), Some("struct")) => {
            let (in_old, in_new) = (by_name(old), by_name(new));
            [old, new].into_iter().flat_map(fields).find_map(|field| {
                let name = field["name"].as_str()?;
                let [old, new] = [&in_old, &in_new]
                    .map(|fields| fields.get(&name_key(name)).copied().unwrap_or(&Value::Null));
                // A field of both is looked at once, or nesting would double the work at each level.
                (old.is_null() || std::ptr::eq(old, field))
                    .then(|| part(name, old, new, "type", "nullable"))?
            })
        }
        (Some("array"), Some("array")) => part("element", old, new, "elementType", "containsNull"),
        (Some("map"), Some("map")) => part("key", old, new, "keyType", "")
            .or_else(|| part("value", old, new, "valueType", "valueContainsNull")),
        _ => (old != new).then(|| format!("{path} changed its type")),
    }
}

fn fields(declared: &Value) -> &[Value] {
    declared["fields"].as_array().map_or(&[], Vec::as_slice)
}

fn by_name(declared: &Value) -> HashMap<String, &Value> {
    fields(declared)
        .iter()
        .filter_map(|field| Some((name_key(field["name"].as_str()?), field)))
        .collect()
}
