//! Rows that stay in a partition keep the log's spelling of its value.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::dimension::Dimension;
use crate::support::tables::{Scratch, layout, numbered};
use crate::support::writing::{delete, update};
use crate::support::{count, weir};

/// A type, and a valid spelling that is not Weir's own.
const SPELLINGS: [(&str, &str); 12] = [
    ("timestamp", "2024-03-10 02:30:00"),
    ("timestamp", "2024-03-10T02:30:00.000000Z"),
    ("timestamp", "2024-03-10T02:30:00+05:30"),
    ("timestamp_ntz", "2024-03-10 02:30:00.000000"),
    ("date", "2024-3-1"),
    ("decimal(6,3)", "1.5"),
    ("double", "1e10"),
    ("float", "0.10"),
    ("integer", "007"),
    ("integer", ""),
    ("boolean", "TRUE"),
    ("string", ""),
];

/// Two files of five rows each in the partition `p`, with a change feed.
fn table(data_type: &str, text: &str, has_vectors: bool) -> Scratch {
    let columns = [("id", json!("long")), ("text", json!("string")), ("p", json!(data_type))];
    let table = Scratch::create(&columns, &["p"]);
    let configuration = json!({"delta.enableChangeDataFeed": "true", "delta.enableDeletionVectors": has_vectors.to_string()});
    table.edit_commit(0, r#""configuration":{}"#, &format!(r#""configuration":{configuration}"#));
    let adds = [0, 5].map(|first| {
        let mut add =
            table.data_file(&format!("{first}.parquet"), &numbered(first..first + 5), layout(5, 5));
        add["add"]["partitionValues"] = json!({"p": text});
        add
    });
    table.commit(1, &adds);
    table
}

/// The values of `p` in a version's data and change files, as JSON.
fn spellings(table: &Scratch, version: u64) -> BTreeSet<String> {
    let files = [table.of_kind(version, "add"), table.of_kind(version, "cdc")].concat();
    files.iter().map(|file| file["partitionValues"]["p"].to_string()).collect()
}

fn set_of<const N: usize>(values: [Value; N]) -> BTreeSet<String> {
    values.iter().map(Value::to_string).collect()
}

#[test]
fn every_command_keeps_the_spelling() {
    for (data_type, text) in SPELLINGS {
        for has_vectors in [false, true] {
            let table = table(data_type, text, has_vectors);
            for request in [
                update("text = 'new'", "id = 1"),
                update("p = p", "id = 2"),
                update("p = if(id < 100, p, NULL)", "id = 3"),
                delete("id = 6"),
                json!({"optimize": {}}),
            ] {
                let version = table.run(request.clone()).version.unwrap();
                assert_eq!(
                    spellings(&table, version),
                    set_of([json!(text)]),
                    "{data_type} {request}"
                );
            }
        }
    }
}

#[test]
fn only_a_row_that_moves_is_spelled_anew() {
    let table = table("decimal(6,3)", "1.5", false);
    table.run(update("p = 2.5", "id = 1"));
    assert_eq!(spellings(&table, 2), set_of([json!("1.5"), json!("2.500")]));
    assert_eq!(count(&table.open(), "p = 2.5", "UTC"), Ok(1));
}

#[test]
fn a_negative_zero_is_another_partition() {
    let table = table("double", "0", false);
    table.run(update("p = double('-0.0')", "id = 1"));
    assert_eq!(spellings(&table, 2), set_of([json!("0"), json!("-0.0")]));
}

#[test]
fn a_timestamp_without_a_zone_stays_local_in_every_zone() {
    let table = table("timestamp", "2024-01-01 12:00:00", false);
    weir("update", &table).args(&["--set", "text = ''", "--time-zone", "Asia/Tokyo"]).text();
    for zone in ["UTC", "America/Lima"] {
        assert_eq!(count(&table.open(), "p = TIMESTAMP '2024-01-01 12:00:00'", zone), Ok(10));
    }
}

/// An SCD2 target with one row, whose partition the log then spells as `text`.
fn respelled_target(text: &str) -> (Dimension, [Value; 1]) {
    let event = |seq| [json!({"id": 1, "n": seq, "p": "2024-01-01T12:00:00Z", "seq": seq})];
    let (model, target) = [(); 2].map(|()| Dimension::new("n long, p timestamp", json!({}))).into();
    model.apply(&event(1));
    let mut metadata = model.table.of_kind(0, "metaData").remove(0);
    metadata["partitionColumns"] = json!(["p"]);
    let protocol = model.table.of_kind(0, "protocol").remove(0);
    target.table.commit(0, &[json!({"protocol": protocol}), json!({"metaData": metadata})]);
    target.apply(&event(1));
    let own = target.table.of_kind(1, "add")[0]["partitionValues"].to_string();
    target.table.edit_commit(1, &own, &json!({"p": text}).to_string());
    (target, event(2))
}

#[test]
fn autocdc_spells_a_partition_as_the_log_does() {
    let (target, events) = respelled_target("2024-01-01T13:00:00.000+01:00");
    target.apply(&events);
    assert_eq!(spellings(&target.table, 2), set_of([json!("2024-01-01T13:00:00.000+01:00")]));
}

#[test]
fn autocdc_needs_a_zone_for_a_partition_without_one() {
    let (target, events) = respelled_target("2024-01-01 21:00:00");
    target.refuses(&events, json!({}), &["`p`", "--time-zone"]);
    let mut request = target.request(&events, json!({}));
    request["time_zone"] = "Asia/Tokyo".into();
    target.table.run(request);
    assert_eq!(spellings(&target.table, 2), set_of([json!("2024-01-01 21:00:00")]));
}
