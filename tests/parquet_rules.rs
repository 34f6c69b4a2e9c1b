//! Spark's rules for reading a Parquet file as a table's columns, where other readers differ.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Field, Schema};
use parquet::file::metadata::ParquetMetaDataReader;
use serde_json::{Value, json};
use weir_engine::scan::Split;
use weir_engine::task::{Feed, Task};
use weir_planner::{Command, Plan, Request, ScanRequest};
use weir_table::{AsOf, Table};

use crate::support::tables::{Scratch, batch, layout, numbered};
use crate::support::{session, weir};

/// A table whose column `c` has `data_type`, over a file in which it is `stored`.
fn table_over(stored: impl Array + 'static, data_type: impl Into<Value>) -> Scratch {
    let table = Scratch::create(&[("c", data_type.into())], &[]);
    table.commit(
        1,
        &[table.data_file("a.parquet", &batch(&[("C", Arc::new(stored))]), layout(9, 9))],
    );
    table
}

#[track_caller]
fn assert_reads(table: Scratch, expected: &str) {
    assert_eq!(weir("scan", &table).text(), format!("c\n{expected}\n"));
}

#[test]
fn narrower_types_widen() {
    assert_reads(table_over(Float32Array::from(vec![0.1]), "double"), "0.10000000149011612");
    assert_reads(table_over(Int32Array::from(vec![-7]), "decimal(12,2)"), "-7.00");
    assert_reads(table_over(Date32Array::from(vec![1]), "timestamp_ntz"), "1970-01-02T00:00:00");
    assert_reads(
        table_over(TimestampMillisecondArray::from(vec![1]), "timestamp"),
        "1970-01-01T00:00:00.001Z",
    );
}

#[test]
fn an_int_read_as_a_byte_wraps_and_is_not_pruned() {
    let table = table_over(Int32Array::from(vec![100, 300]), "byte");
    assert_eq!(weir("scan", &table).args(&["--where", "c = 44"]).text(), "c\n44\n");
}

#[test]
fn decimal_bounds_that_went_through_a_double_lose_no_row() {
    let stored = Decimal128Array::from(vec![1_000_000_000_000_000_001])
        .with_precision_and_scale(38, 18)
        .unwrap();
    let table = table_over(stored, "decimal(38,18)");
    table.edit_commit(
        1,
        r#"\"numRecords\":1"#,
        r#"\"numRecords\":1,\"minValues\":{\"c\":1.0},\"maxValues\":{\"c\":1.0}"#,
    );
    assert_eq!(weir("count", &table).args(&["--where", "c > 1"]).text(), "1\n");
    assert_eq!(weir("count", &table).args(&["--where", "c !< 1.1"]).metrics()["files_skipped"], 1);
}

#[test]
fn other_mismatches_are_errors() {
    let decimals = Decimal128Array::from(vec![1]).with_precision_and_scale(10, 2).unwrap();
    for table in [
        table_over(Int64Array::from(vec![1]), "integer"),
        table_over(Int32Array::from(vec![1]), "string"),
        table_over(Int32Array::from(vec![1]), "decimal(9,0)"),
        table_over(decimals, "decimal(10,3)"),
        table_over(TimestampNanosecondArray::from(vec![1]), "timestamp"),
        table_over(
            Int32Array::from(vec![1]),
            json!({"type": "array", "elementType": "integer", "containsNull": true}),
        ),
    ] {
        weir("scan", &table)
            .fails(1, &["PARQUET_COLUMN_DATA_TYPE_MISMATCH", "a.parquet", "column `c`"]);
    }
    let too_late = table_over(TimestampMillisecondArray::from(vec![i64::MAX]), "timestamp");
    weir("scan", &too_late).fails(1, &["OVERFLOW"]);
}

#[test]
fn unsigned_integers_take_the_next_wider_type_and_arrows_schema_is_ignored() {
    let rows = batch(&[
        ("a", Arc::new(UInt8Array::from(vec![u8::MAX]))),
        ("b", Arc::new(UInt16Array::from(vec![u16::MAX]))),
        ("c", Arc::new(UInt32Array::from(vec![u32::MAX]))),
        ("d", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("e", Arc::new(DurationSecondArray::from(vec![5]))),
    ]);
    let folder = Scratch::empty();
    folder.data_file("a", &rows, layout(9, 9));
    let found = weir("scan", folder.join("a")).args(&["--where", "c > 1 AND d > 1"]).rows();
    assert_eq!(
        found.columns,
        ["a: Int16", "b: Int32", "c: Int64", "d: Decimal128(20, 0)", "e: Int64"]
    );
    assert_eq!(found.rows, ["255 65535 4294967295 18446744073709551615 5"]);
}

#[test]
fn bytes_that_are_not_utf8_are_kept_or_refused_and_never_replaced() {
    let table = table_over(BinaryArray::from(vec![&b"a\xFF"[..], b"b"]), "string");
    assert_eq!(
        weir("scan", &table).args(&["--where", "c > 'az'"]).output().stdout,
        b"c\na\xFF\nb\n"
    );
    for format in ["arrow", "jsonl"] {
        weir("scan", &table).args(&["--format", format]).fails(1, &["not UTF-8", "`c`"]);
    }
    assert_eq!(weir("scan", &table).args(&["--where", "c = 'b'"]).rows().rows, ["'b'"]);
}

#[test]
fn two_columns_that_differ_only_in_case_are_ambiguous() {
    let (table, ones): (_, ArrayRef) =
        (Scratch::create(&[("ab", json!("long"))], &[]), Arc::new(Int64Array::from(vec![1])));
    table.commit(
        1,
        &[table.data_file("a", &batch(&[("AB", ones.clone()), ("aB", ones)]), layout(9, 9))],
    );
    weir("scan", &table).fails(1, &["`AB` and `aB`"]);
}

#[test]
fn mapping_by_id_ignores_names() {
    let table = Scratch::create(&[("c", json!("long"))], &[]);
    table.edit_commit(
        0,
        r#"\"metadata\":{}"#,
        r#"\"metadata\":{\"delta.columnMapping.id\":7,\"delta.columnMapping.physicalName\":\"p\"}"#,
    );
    table.edit_commit(
        0,
        r#""configuration":{}"#,
        r#""configuration":{"delta.columnMapping.mode":"id"}"#,
    );
    (0..2).for_each(|_| {
        table.edit_commit(0, r#"["deletionVectors""#, r#"["columnMapping","deletionVectors""#)
    });
    let file = |name: &str, id: Option<i32>, value| {
        let metadata: HashMap<_, _> =
            id.map(|id| ("PARQUET:field_id".to_string(), id.to_string())).into_iter().collect();
        let schema = Schema::new(vec![
            Field::new(name, arrow::datatypes::DataType::Int64, true).with_metadata(metadata),
        ]);
        let rows =
            RecordBatch::try_new(schema.into(), vec![Arc::new(Int64Array::from(vec![value]))])
                .unwrap();
        table.data_file(&format!("{value}.parquet"), &rows, layout(9, 9))
    };
    table.commit(1, &[file("other", Some(7), 1), file("p", Some(8), 2)]);
    assert_eq!(weir("scan", &table).text(), "c\n1\n\n");
    assert_eq!(weir("count", &table).args(&["--where", "c IS NULL"]).text(), "1\n");
    table.commit(2, &[file("p", None, 3)]);
    weir("scan", &table).fails(1, &["3.parquet", "no field ids"]);
}

#[test]
fn a_split_owns_the_row_groups_whose_midpoints_it_holds() {
    let folder = Scratch::empty();
    folder.data_file("a", &numbered(1000..1500), layout(100, 100));
    let (location, session) = (folder.join("a").display().to_string(), session(1));
    let footer = ParquetMetaDataReader::new()
        .parse_and_finish(&std::fs::File::open(&location).unwrap())
        .unwrap();
    let table = Table::open(&location, AsOf::Latest, &session).unwrap();
    let plan =
        Plan::new(&Request::new(Command::Scan(ScanRequest::default())), table.schema()).unwrap();
    let first_ids = |bytes| {
        let split = Split {
            location: location.clone(),
            bytes,
            row_filters: Vec::new(),
            constants: Vec::new(),
            siblings: Vec::new(),
        };
        let mut task = Task::new(
            &plan.stage,
            Feed::Splits(Box::new([Ok(split)].into_iter())),
            session.context.clone(),
        )
        .unwrap();
        let batches = std::iter::from_fn(|| task.next_batch().unwrap());
        batches
            .map(|batch| batch.columns[0].as_primitive::<arrow::datatypes::Int64Type>().value(0))
            .collect::<Vec<_>>()
    };
    let group = footer.row_group(2);
    let midpoint =
        (group.column(0).dictionary_page_offset().unwrap() + group.compressed_size() / 2) as u64;
    assert_eq!(first_ids(0..midpoint), [1000, 1100]);
    assert_eq!(first_ids(midpoint..midpoint + 1), [1200]);
    assert_eq!(first_ids(midpoint + 1..midpoint + 100), [0; 0]);
    assert_eq!(first_ids(midpoint + 1..u64::MAX), [1300, 1400]);
}
