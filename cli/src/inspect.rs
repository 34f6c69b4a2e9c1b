//! Prints a table's summary.

use indicatif::{DecimalBytes, HumanCount};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;
use weir_engine::time::Zone;
use weir_planner::HistoryEntry;
use weir_table::{Summary, Table};

use crate::args::InspectArgs;
use crate::error::Result;
use crate::screen::{pad, print_json, print_lines};

/// Prints the table's version, files, row counts, protocol, columns, properties and recent commits.
pub fn print(table: &Table, args: &InspectArgs, zone: &Zone) -> Result<()> {
    let summary = table.summary()?;
    if args.json {
        print_json(to_json(table, &summary, zone))
    } else {
        print_lines(to_lines(&args.source.table, table, &summary, zone))
    }
}

fn to_json(table: &Table, summary: &Summary, zone: &Zone) -> Value {
    let schema = table.schema();
    let columns = schema
        .fields
        .iter()
        .map(|field| json!({"name": field.name, "type": field.data_type.to_string()}));
    let mut result = json!({
        "version": table.version(),
        "columns": columns.collect::<Value>(),
        "partition_columns": schema.partition_columns.iter().map(|&index| &*schema.fields[index].name).collect::<Value>(),
        "files": summary.files,
        "files_with_deletion_vectors": summary.files_with_deletion_vectors,
        "bytes": summary.bytes,
        "rows": summary.live_rows(),
        "deleted_rows": summary.deleted_rows,
        "deleted_share": summary.deleted_share(),
    });
    if let Some(delta) = &summary.delta {
        result["protocol"] = json!({
            "reader_version": delta.reader_version,
            "writer_version": delta.writer_version,
            "reader_features": delta.reader_features,
            "writer_features": delta.writer_features,
        });
        result["properties"] = json!(delta.properties);
        let commit = |commit: &HistoryEntry| json!({"version": commit.version, "timestamp": commit.time(zone), "operation": commit.operation});
        result["commits"] = delta.commits.iter().map(commit).collect();
    }
    result
}

fn to_lines(name: &str, table: &Table, summary: &Summary, zone: &Zone) -> Vec<String> {
    let deleted = HumanCount(summary.deleted_rows);
    let rows = match summary.live_rows().zip(summary.deleted_share()) {
        Some((live, share)) => {
            format!("{} live, {deleted} deleted ({:.1}%)", HumanCount(live), share * 100.0)
        }
        None => {
            format!("{deleted} deleted; the log does not count the others, but `weir count` does")
        }
    };
    let (files, bytes) = (HumanCount(summary.files as u64), DecimalBytes(summary.bytes));
    let mut facts = vec![
        ("Table".into(), name.into()),
        (
            "Version".into(),
            table
                .version()
                .map_or("none: it is a Parquet file".into(), |version| version.to_string()),
        ),
        (
            "Files".into(),
            format!(
                "{files} ({bytes}), {} with deletion vectors",
                summary.files_with_deletion_vectors
            ),
        ),
        ("Rows".into(), rows),
    ];
    if let Some(delta) = &summary.delta {
        facts.push((
            "Protocol".into(),
            format!("reader {}, writer {}", delta.reader_version, delta.writer_version),
        ));
        // The writer's features include the reader's.
        facts.extend(
            (!delta.writer_features.is_empty())
                .then(|| ("Features".into(), delta.writer_features.join(", "))),
        );
    }
    let mut lines = aligned("", facts);

    let schema = table.schema();
    let columns = schema.fields.iter().enumerate().map(|(index, field)| {
        let role = if schema.partition_columns.contains(&index) { " (partition)" } else { "" };
        (field.name.clone(), format!("{}{role}", field.data_type))
    });
    lines.extend(section("Columns", columns.collect()));
    if let Some(delta) = &summary.delta {
        lines.extend(section("Properties", delta.properties.clone().into_iter().collect()));
        let commit = |commit: &HistoryEntry| {
            let time = pad(&commit.time(zone), "2026-01-31T12:00:00.000Z".len(), false);
            (
                commit.version.to_string(),
                format!("{time}  {}", commit.operation.as_deref().unwrap_or_default()),
            )
        };
        lines.extend(section("Recent commits", delta.commits.iter().map(commit).collect()));
    }
    lines
}

fn section(title: &str, pairs: Vec<(String, String)>) -> Vec<String> {
    if pairs.is_empty() {
        Vec::new()
    } else {
        [vec![String::new(), title.into()], aligned("  ", pairs)].concat()
    }
}

fn aligned(indent: &str, pairs: Vec<(String, String)>) -> Vec<String> {
    let width = pairs.iter().map(|(name, _)| name.width()).max().unwrap_or(0);
    pairs
        .iter()
        .map(|(name, value)| format!("{indent}{}  {value}", pad(name, width, false)))
        .collect()
}
