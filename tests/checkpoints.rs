//! A checkpoint has the forms of statistics that its table asks for, and loses nothing of an action.

use std::fs::File;
use std::sync::Arc;

use arrow::json::LineDelimitedWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};
use weir_engine::storage::LocalStorage;
use weir_planner::actions::Add;
use weir_table::{AsOf, Session, Table};

use crate::support::tables::Scratch;
use crate::support::writing::action;

const AS_JSON: &str = "delta.checkpoint.writeStatsAsJson";
const AS_STRUCT: &str = "delta.checkpoint.writeStatsAsStruct";
/// No double holds its decimal or its long.
const STATISTICS: &str = r#"{"numRecords":7,"minValues":{"n":-9007199254740993,"d":-12345678901234567890.123456789,"s":{"at":"0001-01-01T00:00:00Z","a b":"\"é"}},"maxValues":{"n":5,"d":0.000000001,"s":{"at":"2024-01-01T00:00:00.123Z"}},"nullCount":{"n":0,"s":{"at":1,"a b":2},"flag":3},"tightBounds":true}"#;

/// One file in the partition `p` = 1.5 and `q` = NULL, at version 1.
fn table() -> Scratch {
    let member = |name, data_type| json!({"name": name, "type": data_type, "nullable": true, "metadata": {}});
    let nested =
        json!({"type": "struct", "fields": [member("at", "timestamp"), member("a b", "string")]});
    let columns = [
        ("n", json!("long")),
        ("d", json!("decimal(38,9)")),
        ("s", nested),
        ("flag", json!("boolean")),
        ("p", json!("decimal(4,2)")),
        ("q", json!("date")),
    ];
    let table = Scratch::create(&columns, &["p", "q"]);
    table.commit(1, &[json!({"add": {
        "path": "a%20b.parquet", "partitionValues": {"p": "1.5", "q": null}, "size": 10, "modificationTime": 11,
        "dataChange": false, "stats": STATISTICS, "tags": {"kept": "yes", "empty": null},
        "baseRowId": 12, "defaultRowCommitVersion": 1, "clusteringProvider": "liquid",
    }})]);
    table
}

/// Commits these properties alone, which makes a checkpoint, and returns the checkpoint's `add`.
fn checkpoint(table: &Scratch, properties: &[(&str, &str)]) -> Value {
    let mut metadata = table.of_kind(0, "metaData").remove(0);
    metadata["configuration"]["delta.checkpointInterval"] = "1".into();
    properties.iter().for_each(|&(key, value)| metadata["configuration"][key] = value.into());
    let version = table.commit_actions(vec![action(json!({"metaData": metadata}))]);
    let file = File::open(table.commit_path(version).with_extension("checkpoint.parquet")).unwrap();
    let mut json = LineDelimitedWriter::new(Vec::new());
    for batch in ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap() {
        json.write(&batch.unwrap()).unwrap();
    }
    let json = json.into_inner();
    let mut rows = serde_json::Deserializer::from_slice(&json).into_iter::<Value>();
    rows.find_map(|row| row.unwrap().get("add").cloned()).unwrap()
}

fn live_file(table: &Scratch) -> Add {
    table.open().files(true).unwrap().remove(0).add
}

#[test]
fn each_property_adds_or_removes_its_columns() {
    for (properties, expected) in [
        (&[][..], [true, false, false]),
        (&[(AS_STRUCT, "true")], [true, true, true]),
        (&[(AS_JSON, "false")], [false, true, true]),
        (&[(AS_JSON, "false"), (AS_STRUCT, "false")], [false, false, false]),
    ] {
        let add = checkpoint(&table(), properties);
        let found =
            ["stats", "stats_parsed", "partitionValues_parsed"].map(|name| add.get(name).is_some());
        assert_eq!(found, expected, "{properties:?}");
    }
}

#[test]
fn parsed_columns_have_typed_values() {
    let add = checkpoint(&table(), &[(AS_STRUCT, "true")]);
    assert_eq!(add["partitionValues_parsed"], json!({"p": 1.5}));
    assert_eq!(add["stats_parsed"]["minValues"]["n"], -9_007_199_254_740_993_i64);
    assert_eq!(
        add["stats_parsed"]["nullCount"],
        json!({"n": 0, "s": {"at": 1, "a b": 2}, "flag": 3})
    );
}

#[test]
fn statistics_pass_through_structs_unchanged() {
    let table = table();
    checkpoint(&table, &[(AS_JSON, "false"), (AS_STRUCT, "true")]);
    checkpoint(&table, &[(AS_JSON, "false"), (AS_STRUCT, "true")]);
    assert_eq!(checkpoint(&table, &[])["stats"], STATISTICS);
}

#[test]
fn an_add_keeps_every_field_through_checkpoints() {
    let table = table();
    checkpoint(&table, &[]);
    checkpoint(&table, &[]);
    assert_eq!(json!(live_file(&table)), table.of_kind(1, "add")[0]);
}

#[test]
fn a_version_reads_its_commits_once() {
    let table = table();
    let session = Session::new(Arc::new(LocalStorage), None, None);
    let version = Table::open(table.path().to_str().unwrap(), AsOf::Latest, &session).unwrap();
    assert_eq!(version.files(false).unwrap()[0].add.stats, None);
    std::fs::remove_file(table.commit_path(1)).unwrap();
    assert_eq!(version.files(true).unwrap()[0].add.stats.as_deref(), Some(STATISTICS));
}
