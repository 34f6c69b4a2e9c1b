//! Checks that a change reader can read every version of a range with one schema.

use std::collections::HashMap;

use weir_engine::types::name_key;

use crate::actions::Metadata;
use crate::schema::{ROW_COMMIT_VERSION_COLUMN, ROW_ID_COLUMN, type_json};
use crate::{ChangeReader, Column, Error, Result, Schema, Type};

const FEED: &str = "delta.enableChangeDataFeed";
const TRACKING: &str = "delta.enableRowTracking";

/// Fails if the reader's table feature is off in any version, or if a version's rows do not fit the schema of `read`.
/// `versions` has the metadata at the range's start, followed by each change of it.
pub fn check(reader: ChangeReader, versions: &[(u64, &Metadata)], read: &Metadata) -> Result<()> {
    check_feature(reader, versions)?;
    let schema = read.schema()?;
    let causes = versions
        .iter()
        .map(|(version, metadata)| Ok((*version, misfit(reader, metadata, read, &schema)?)));
    let causes = causes.collect::<Result<Vec<_>>>()?;
    let Some(index) = causes.iter().rposition(|(_, cause)| cause.is_some()) else { return Ok(()) };
    let (version, cause) = &causes[index];
    // The change feed has one error class for a schema change inside the range, and another for one after it.
    let class = match (reader, causes.get(index + 1)) {
        (ChangeReader::Tracked, _) => "DELTA_CHANGELOG_SCHEMA_CHANGE_IN_RANGE",
        (ChangeReader::Feed, None) if index == 0 => {
            "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_DATA_SCHEMA"
        }
        (ChangeReader::Feed, _) => "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_SCHEMA_CHANGE",
    };
    let advice = causes.get(index + 1).map_or(String::new(), |(next, _)| {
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

fn check_feature(reader: ChangeReader, versions: &[(u64, &Metadata)]) -> Result<()> {
    let (own, other, other_name) = if reader == ChangeReader::Feed {
        (FEED, TRACKING, "tracked")
    } else {
        (TRACKING, FEED, "feed")
    };
    let Some(last_off) = versions.iter().rposition(|(_, metadata)| !metadata.is_on(own)) else {
        return Ok(());
    };
    let class = match (reader, versions.get(last_off + 1)) {
        (ChangeReader::Feed, _) => "DELTA_MISSING_CHANGE_DATA",
        (ChangeReader::Tracked, None) => "DELTA_CHANGELOG_REQUIRES_ROW_TRACKING",
        (ChangeReader::Tracked, Some(_)) => "DELTA_CHANGELOG_ROW_TRACKING_DISABLED_IN_RANGE",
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
    reader: ChangeReader,
    old: &Metadata,
    read: &Metadata,
    schema: &Schema,
) -> Result<Option<String>> {
    let partitions = |metadata: &Metadata| {
        metadata.partition_columns.iter().map(|name| name_key(name)).collect::<Vec<_>>()
    };
    let keeps = |key: &str| old.property(key) == read.property(key);
    let identity = [ROW_ID_COLUMN, ROW_COMMIT_VERSION_COLUMN];
    Ok(match fields_misfit(&old.schema()?, schema, "", reader == ChangeReader::Feed) {
        None if partitions(old) != partitions(read) => Some("the partition columns changed".into()),
        None if reader == ChangeReader::Tracked && !identity.into_iter().all(keeps) => {
            Some("the table was replaced".into())
        }
        cause => cause,
    })
}

fn fields_misfit(
    old: &Schema,
    new: &Schema,
    path: &str,
    compares_physical: bool,
) -> Option<String> {
    let (in_old, in_new) = (by_name(old), by_name(new));
    let changed = old.columns.iter().find_map(|old| {
        let path = below(path, &old.name);
        match in_new.get(&name_key(&old.name)) {
            None => Some(format!("{path} was dropped or renamed")),
            Some(new)
                if compares_physical
                    && name_key(old.physical_name()) != name_key(new.physical_name()) =>
            {
                Some(format!("{path} was dropped and added again"))
            }
            Some(new) => part_misfit(
                (&old.data_type, old.nullable),
                (&new.data_type, new.nullable),
                &path,
                compares_physical,
            ),
        }
    });
    changed.or_else(|| {
        let mut added = new.columns.iter().filter(|new| !in_old.contains_key(&name_key(&new.name)));
        Some(format!(
            "{} was added as NOT NULL",
            below(path, &added.find(|new| !new.nullable)?.name)
        ))
    })
}

/// Each side is a type, and whether its values may be NULL.
fn part_misfit(
    (old, was_nullable): (&Type, bool),
    (new, is_nullable): (&Type, bool),
    path: &str,
    compares_physical: bool,
) -> Option<String> {
    let steps: &[&str] = match (old, new) {
        _ if was_nullable && !is_nullable => return Some(format!("{path} became NOT NULL")),
        (Type::Struct(old), Type::Struct(new)) => {
            return fields_misfit(old, new, path, compares_physical);
        }
        (Type::Array { .. }, Type::Array { .. }) => &["element"],
        (Type::Map { .. }, Type::Map { .. }) => &["key", "value"],
        _ => return (type_json(old) != type_json(new)).then(|| format!("{path} changed its type")),
    };
    let mut parts = steps.iter().zip(old.parts().into_iter().zip(new.parts()));
    parts
        .find_map(|(step, (old, new))| part_misfit(old, new, &below(path, step), compares_physical))
}

fn below(path: &str, name: &str) -> String {
    format!("{path}{}`{name}`", if path.is_empty() { "" } else { "." })
}

fn by_name(schema: &Schema) -> HashMap<String, &Column> {
    schema.columns.iter().map(|column| (name_key(&column.name), column)).collect()
}
