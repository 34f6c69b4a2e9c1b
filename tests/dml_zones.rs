//! Generated columns and constraints that depend on the time zone are never judged in a guessed one.

use std::sync::Arc;

use arrow::array::{Date32Array, Int64Array, TimestampMicrosecondArray};
use serde_json::json;

use crate::support::tables::{Scratch, batch, layout};
use crate::support::writing::field;
use crate::support::{Weir, count, weir};

const TOKYO: &str = "Asia/Tokyo";
/// 2024-01-01 20:00 in UTC, which is the second of January in Tokyo.
const EVENING: i64 = 1_704_139_200_000_000;
const JANUARY_SECOND: i32 = 19_724;

/// Three rows that were written in Tokyo. `day` may be generated, and there may be a constraint.
fn table(generation: Option<&str>, constraint: Option<&str>, has_vectors: bool) -> Scratch {
    let mut fields =
        [field("id", "long"), field("n", "long"), field("at", "timestamp"), field("day", "date")];
    if let Some(expression) = generation {
        fields[3]["metadata"]["delta.generationExpression"] = expression.into();
    }
    let mut configuration = json!({"delta.enableDeletionVectors": has_vectors.to_string(), "delta.enableChangeDataFeed": "true"});
    if let Some(condition) = constraint {
        configuration["delta.constraints.rule"] = condition.into();
    }
    let features = ["deletionVectors", "generatedColumns", "checkConstraints", "changeDataFeed"];
    let rows = batch(&[
        ("id", Arc::new(Int64Array::from(vec![0, 1, 2]))),
        ("n", Arc::new(Int64Array::from(vec![0; 3]))),
        ("at", Arc::new(TimestampMicrosecondArray::from(vec![EVENING; 3]).with_timezone("UTC"))),
        ("day", Arc::new(Date32Array::from(vec![JANUARY_SECOND; 3]))),
    ]);
    let table = Scratch::empty();
    table.commit(0, &[
        json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["deletionVectors"], "writerFeatures": features}}),
        json!({"metaData": {
            "id": "zones", "format": {"provider": "parquet", "options": {}}, "partitionColumns": [],
            "schemaString": json!({"type": "struct", "fields": fields}).to_string(), "configuration": configuration,
        }}),
        table.data_file("a.parquet", &rows, layout(3, 3)),
    ]);
    table
}

fn set(table: &Scratch, assignment: &str) -> Weir {
    weir("update", table).args(&["--set", assignment, "--where", "id = 1"])
}

fn rows_on(table: &Scratch, day: &str) -> u64 {
    count(&table.open(), &format!("day = DATE '{day}'"), "UTC").unwrap()
}

#[test]
fn a_generated_value_is_kept_while_its_inputs_are() {
    for expression in [
        "CAST(at AS DATE)",
        "make_date(year(at), month(at), day(at))",
        "to_date(date_format(at, 'yyyy-MM-dd'))",
        "CAST(date_trunc('DAY', at) AS DATE)",
    ] {
        for has_vectors in [false, true] {
            let table = table(Some(expression), None, has_vectors);
            set(&table, "n = 1").text();
            set(&table, "at = if(n > 5, NULL, at)").text();
            set(&table, "n = 2").args(&["--time-zone", "UTC"]).text();
            weir("delete", &table).args(&["--where", "id = 0"]).text();
            assert_eq!(rows_on(&table, "2024-01-02"), 2, "{expression}");
            let changes =
                weir("changes", &table).args(&["--from-version", "1", "--reader", "feed"]).text();
            assert!(
                changes.contains(",2024-01-02,") && !changes.contains(",2024-01-01,"),
                "{changes}"
            );
        }
    }
}

#[test]
fn a_changed_input_needs_the_zone() {
    for has_vectors in [false, true] {
        let table = table(Some("CAST(at AS DATE)"), None, has_vectors);
        let (later, before) = ("at = TIMESTAMP '2024-05-05 20:00:00Z'", table.listing());
        set(&table, later).fails(1, &["`day`", "--time-zone"]);
        set(&table, "day = DATE '2024-01-01'").fails(1, &["`day`", "--time-zone"]);
        assert_eq!(table.listing(), before);
        set(&table, later).args(&["--time-zone", TOKYO]).text();
        assert_eq!([rows_on(&table, "2024-05-06"), rows_on(&table, "2024-01-02")], [1, 2]);
    }
}

#[test]
fn a_generated_column_that_ignores_the_zone_needs_none() {
    let table = table(Some("date_add(DATE '2024-01-02', int(n))"), None, false);
    set(&table, "n = 3").text();
    assert_eq!(rows_on(&table, "2024-01-05"), 1);
}

#[test]
fn a_constraint_is_checked_only_in_a_named_zone() {
    for condition in ["hour(at) = 5", "at >= '2024-01-02 00:00:00'", "at >= day"] {
        let table = table(None, Some(condition), false);
        set(&table, "n = 1").text();
        let earlier = "at = TIMESTAMP '2024-01-01 01:00:00Z'";
        set(&table, earlier).fails(1, &["rule", "--time-zone"]);
        set(&table, earlier)
            .args(&["--time-zone", TOKYO])
            .fails(1, &["DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"]);
        set(&table, "at = at + INTERVAL 1 MINUTE").args(&["--time-zone", TOKYO]).text();
    }
}

#[test]
fn a_constraint_that_ignores_the_zone_needs_none() {
    for condition in
        ["at > '2024-01-01 00:00:00Z'", "date_format(day, 'yyyy') = '2024' AND at IS NOT NULL"]
    {
        let table = table(None, Some(condition), false);
        set(&table, "at = at + INTERVAL 1 HOUR, day = DATE '2024-02-02'").text();
        set(&table, "at = NULL").fails(1, &["DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"]);
    }
}
