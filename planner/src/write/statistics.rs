//! The statistics of new files, as Delta writes them. A bound that cannot be written safely is left out.

use std::collections::{BTreeMap, HashSet};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Date32Type, TimestampMicrosecondType};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use weir_engine::exec::{ColumnStatistics, WrittenFile};
use weir_engine::expr::Expr;
use weir_engine::text::{spell, speller};
use weir_engine::time::{MICROS_PER_DAY, Zone, civil_from_days};
use weir_engine::types::{DataType, Field, name_key};

use super::Target;
use crate::sql::nested::field_of;
use crate::statistics::{LogStatistics, find};
use crate::syntax::{split_list, split_path};
use crate::{DataFile, TableState};

const DEFAULT_INDEXED_COLUMNS: i64 = 32;

/// Formats one of a column's statistics as JSON.
type Spelling<'a> = &'a dyn Fn(&ColumnStatistics, &DataType) -> Option<String>;

/// A leaf column: the fields on its path through structs, and the expression that reads it.
type Leaf<'a> = (Vec<&'a Field>, Expr);

/// Returns the leaf columns of `fields` in schema order. Only structs are expanded; an array or a map is one leaf.
pub fn leaves(fields: &[Field]) -> Vec<Leaf<'_>> {
    let mut leaves = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        add_leaves(
            &[field],
            Expr::column(index, &field.name, field.data_type.clone()),
            &mut leaves,
        );
    }
    leaves
}

/// Replaces a leaf's fields with their physical names.
pub fn physical((path, value): Leaf<'_>) -> (Vec<String>, Expr) {
    (path.iter().map(|field| field.physical_name.clone()).collect(), value)
}

/// Returns the leaves that get statistics, with their physical paths: those that the table's data skipping properties
/// select, and the clustering columns. They are in schema order, so the fields of one struct are adjacent.
pub fn indexed_columns(fields: &[Field], state: &TableState) -> Vec<(Vec<String>, Expr)> {
    let (all, mut leaves) = (leaves(fields), leaves(fields));
    match state.metadata.property(crate::settings::STATISTICS_COLUMNS) {
        Some(listed) => {
            let listed: Vec<_> =
                split_list(listed).iter().map(|path| split_path(&name_key(path))).collect();
            leaves.retain(|(path, _)| {
                let names: Vec<_> = path.iter().map(|field| name_key(&field.name)).collect();
                listed.iter().any(|listed| names.starts_with(listed))
            });
        }
        None => {
            let count =
                state.number("delta.dataSkippingNumIndexedCols").unwrap_or(DEFAULT_INDEXED_COLUMNS);
            leaves.truncate(count.try_into().unwrap_or(usize::MAX));
        }
    }
    let chosen: HashSet<_> = leaves.into_iter().map(|leaf| physical(leaf).0).collect();
    // Clustering would skip nothing without its columns' statistics.
    let is_indexed = |path: &Vec<String>| chosen.contains(path) || state.clustering.contains(path);
    all.into_iter().map(physical).filter(|(path, _)| is_indexed(path)).collect()
}

fn add_leaves<'a>(path: &[&'a Field], value: Expr, leaves: &mut Vec<Leaf<'a>>) {
    match path.last().map(|field| &field.data_type) {
        Some(DataType::Struct(fields)) => fields.iter().for_each(|field| {
            add_leaves(&[path, &[field]].concat(), field_of(value.clone(), field), leaves)
        }),
        _ => leaves.push((path.into(), value)),
    }
}

impl Target {
    /// Whether new files have statistics of the column at this path of physical names.
    pub fn has_statistics(&self, path: &[String]) -> bool {
        self.statistics.iter().any(|own| own == path)
    }

    /// Returns the `stats` JSON of a new file. Columns copied from `source` keep the statistics that its `add` has.
    pub fn statistics_json(&self, file: &WrittenFile, source: Option<&DataFile>) -> String {
        let old = source.map(|file| LogStatistics::of(&file.add)).unwrap_or_default();
        let mut json = format!(r#"{{"numRecords":{}"#, file.rows);
        let prefix = self.settings.string_prefix;
        let parts: [(_, _, Spelling<'_>); 3] = [
            ("minValues", old.min_values, &|column, of| bound(column, of, false, prefix)),
            ("maxValues", old.max_values, &|column, of| bound(column, of, true, prefix)),
            ("nullCount", old.null_count, &|column, _| Some(column.nulls.to_string())),
        ];
        for (key, old, new) in parts {
            let columns = self.statistics.iter().zip(&self.data.statistics).zip(&file.statistics);
            let values = columns.filter_map(|((path, value), found)| {
                let text = match found {
                    Some(found) => new(found, &value.data_type),
                    None => find(old, path).map(Into::into),
                };
                Some((path.as_slice(), text?))
            });
            json += &format!(r#","{key}":{}"#, object(&values.collect::<Vec<_>>()));
        }
        if self.state.protocol.supports(crate::Feature::DeletionVectors) {
            json += &format!(r#","tightBounds":{}"#, old.tight_bounds != Some(false));
        }
        json + "}"
    }
}

/// Returns the statistics of a file whose deletion vector grows. They get `tightBounds: false`, because the rows with
/// the minimum and maximum values may now be deleted.
pub fn widened(file: &DataFile, physical_rows: u64) -> Option<String> {
    let parsed = file.add.stats.as_deref().and_then(|json| serde_json::from_str(json).ok());
    let mut members: BTreeMap<String, Box<RawValue>> = parsed.unwrap_or_default();
    members.insert("numRecords".into(), to_raw_value(&physical_rows).ok()?);
    members.insert("tightBounds".into(), to_raw_value(&false).ok()?);
    serde_json::to_string(&members).ok()
}

/// Nests JSON values into objects by their paths. Values with a common parent must be adjacent.
fn object(values: &[(&[String], String)]) -> String {
    let members = values.chunk_by(|a, b| a.0[0] == b.0[0]).map(|members| {
        let value = match members {
            [([_], value)] => value.clone(),
            _ => object(
                &members
                    .iter()
                    .map(|(path, value)| (&path[1..], value.clone()))
                    .collect::<Vec<_>>(),
            ),
        };
        format!("{}:{value}", Value::from(members[0].0[0].as_str()))
    });
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

/// Formats a column's minimum or maximum as JSON, if that is safe. A string is truncated to `prefix` characters.
fn bound(
    column: &ColumnStatistics,
    data_type: &DataType,
    upper: bool,
    prefix: usize,
) -> Option<String> {
    let (bounds, row) =
        (column.bounds.as_ref().filter(|bounds| bounds.is_valid(0))?, usize::from(upper));
    let has_four_digits = |days| (1..=9999).contains(&civil_from_days(days).0);
    let text = match data_type {
        DataType::String => {
            string_bound(str::from_utf8(bounds.as_binary_view().value(row)).ok()?, upper, prefix)?
        }
        DataType::Date => {
            has_four_digits(bounds.as_primitive::<Date32Type>().value(row).into()).then_some(())?;
            spell(bounds, row, data_type).replace('\'', "")
        }
        DataType::Timestamp | DataType::TimestampNtz => {
            let micros = bounds.as_primitive::<TimestampMicrosecondType>().value(row);
            has_four_digits(micros.div_euclid(MICROS_PER_DAY)).then_some(())?;
            let mut text = Vec::new();
            speller(bounds, &DataType::TimestampNtz, &Zone::utc())?(row, &mut text);
            // Timestamps are truncated to milliseconds. Readers allow for that when they use a maximum.
            let (seconds, millis) =
                (String::from_utf8_lossy(&text[..19]), micros.rem_euclid(1_000_000) / 1000);
            format!(
                "{}.{millis:03}{}",
                seconds.replace(' ', "T"),
                if *data_type == DataType::Timestamp { "Z" } else { "" }
            )
        }
        _ => {
            // Readers disagree on how NaN sorts, and JSON has no number for an infinity.
            let numbers = [0, 1].map(|row| spell(bounds, row, data_type));
            let safe = !numbers.contains(&"NaN".into()) && !numbers[row].ends_with("Infinity");
            return safe.then(|| numbers[row].clone());
        }
    };
    Some(Value::from(text).to_string())
}

/// Truncates a string bound. A truncated maximum gets a last character that is greater than the first one removed, so
/// that it is still an upper bound. `None` if there is no such character.
fn string_bound(text: &str, upper: bool, prefix: usize) -> Option<String> {
    let Some((cut, next)) = text.char_indices().nth(prefix) else {
        return Some(text.into());
    };
    let ending = match next {
        _ if !upper => "",
        ..'\u{7F}' => "\u{7F}",
        char::MAX => return None,
        _ => "\u{10FFFF}",
    };
    Some([&text[..cut], ending].concat())
}
