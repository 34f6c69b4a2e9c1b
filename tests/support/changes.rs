//! One commit's change feed, read as the protocol describes it, by means of plain scans.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::rows::Rows;
use super::tables::Scratch;
use super::weir;

/// The table's columns, then `_change_type` and `_commit_version`.
pub fn stored_changes(table: &Scratch, version: u64) -> Rows {
    let actions = table.actions(version);
    let files: Vec<_> = actions.iter().filter_map(|action| action.get("cdc")).collect();
    let mut changes = if files.is_empty() {
        differing_rows(table, version)
    } else {
        change_files(table, version, &files)
    };
    changes.columns.push("_commit_version: Int64".into());
    changes.rows.iter_mut().for_each(|row| *row += &format!(" {version}"));
    changes.rows.sort();
    changes
}

/// Without change files, a commit's feed is the rows that it added and removed.
fn differing_rows(table: &Scratch, version: u64) -> Rows {
    let [before, after] = [version - 1, version]
        .map(|version| weir("scan", table).args(&["--version", &version.to_string()]).rows());
    let mut gained = BTreeMap::<&str, i64>::new();
    for (rows, step) in [(&before.rows, -1), (&after.rows, 1)] {
        rows.iter().for_each(|row| *gained.entry(row).or_default() += step);
    }
    // After a change of schema the old rows read differently, and such a commit only adds.
    let added_columns = after.columns.len() - before.columns.len();
    let widened = |row: &str| format!("{row}{}", " NULL".repeat(added_columns));
    for row in before.rows.iter().filter(|_| added_columns > 0) {
        *gained.get_mut(row.as_str()).unwrap() += 1;
        *gained.get_mut(widened(row).as_str()).unwrap() -= 1;
    }
    let changes = gained.into_iter().flat_map(|(row, count)| {
        let change = format!("{row} '{}'", if count < 0 { "delete" } else { "insert" });
        vec![change; count.unsigned_abs() as usize]
    });
    let rows = changes.collect();
    Rows { rows, columns: [&after.columns[..], &["_change_type: string".into()]].concat() }
}

/// Scans a copy in which the change files are the data, and `_change_type` is a column.
fn change_files(table: &Scratch, version: u64, files: &[&Value]) -> Rows {
    let copy = Scratch::copy_of(table.path());
    let (state, _) = copy.open().head().unwrap();
    let mut schema: Value = serde_json::from_str(&state.metadata.schema_string).unwrap();
    let mut mapping = json!({});
    if state.metadata.property("delta.columnMapping.mode").is_some() {
        mapping = json!({"delta.columnMapping.physicalName": "_change_type", "delta.columnMapping.id": 1000});
    }
    schema["fields"].as_array_mut().unwrap().push(
        json!({"name": "_change_type", "type": "string", "nullable": true, "metadata": mapping}),
    );
    let mut metadata = json!(state.metadata);
    metadata["schemaString"] = schema.to_string().into();
    metadata["configuration"]["delta.enableChangeDataFeed"] = "false".into();
    let old = copy.open().files(false).unwrap().into_iter().map(|file| json!({"remove": file.add}));
    let new = files.iter().map(|file| json!({"add": file}));
    copy.commit(
        version + 1,
        &[json!({"metaData": metadata})].into_iter().chain(old).chain(new).collect::<Vec<_>>(),
    );
    weir("scan", &copy).rows()
}
