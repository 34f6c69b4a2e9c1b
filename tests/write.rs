//! `weir write` and `weir create`. tests/spark/test_lifecycle.py compares them with Spark.

use std::collections::BTreeSet;
use std::io::Write as _;
use std::process::Stdio;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatchIterator, TimestampNanosecondArray};
use rand::prelude::*;
use serde_json::{Value, json};
use weir_host::source::StreamSource;
use weir_planner::Request;
use weir_table::{Error, Session, WriteCommand};

use crate::support::desk::Desk;
use crate::support::tables::batch;
use crate::support::{session, starved_session};

fn request(write: Value) -> Request {
    Request::from_json(json!({"version": 1, "write": write}).to_string().as_bytes()).unwrap()
}

fn plan(desk: &Desk, csv: &str, mut write: Value) -> WriteCommand {
    let name = format!("{}.csv", uuid::Uuid::new_v4());
    write["source"] = desk.put(&name, csv).0.join(&name).to_str().into();
    WriteCommand::plan(desk.table().to_str().unwrap(), &request(write), &session(1)).unwrap()
}

fn write_stream(
    desk: &Desk,
    columns: &[(&str, ArrayRef)],
    write: Value,
    session: &Session,
) -> weir_table::Result<weir_table::Written> {
    let rows = batch(columns);
    let source =
        StreamSource::new(Box::new(RecordBatchIterator::new([Ok(rows.clone())], rows.schema())));
    WriteCommand::plan_for_rows(
        desk.table().to_str().unwrap(),
        &request(write),
        Arc::new(source),
        session,
    )?
    .run()
}

#[test]
fn without_a_mode_it_creates_the_table_once() {
    let desk = Desk::new();
    assert!(
        desk.write("id,city\n1,Oslo\n", " --dry-run").contains("It would commit: 1 row written")
    );
    assert!(!desk.table().exists());
    desk.write("id,city\n1,Oslo\n", "");
    desk.refuses("write --source=rows.csv", &["is a table already", "--mode append"]);
    desk.refuses("create --schema=id int", &["is a table already"]);
    assert_eq!(desk.rows(""), ["1,Oslo"]);
    assert_eq!(desk.table().read_dir().unwrap().count(), 2, "a log and a data file");
}

#[test]
fn a_folder_with_other_files_is_never_taken() {
    let desk = Desk::new();
    desk.put("t/notes/plan.txt", "keep").put("rows.csv", "id\n1\n");
    for line in [
        "write --source=rows.csv",
        "write --source=rows.csv --mode=overwrite",
        "create --schema=id int",
    ] {
        desk.refuses(line, &["plan.txt is in the way"]);
    }
}

#[test]
fn a_source_that_does_not_fit_names_the_column_the_types_and_the_option() {
    let desk = Desk::new();
    desk.run("create --schema=id int, price decimal(6,2), s struct<a int>");
    let append =
        |schema: &str| format!("write --source=rows.jsonl --mode=append --schema={schema}");
    desk.put("rows.jsonl", r#"{"id": 3000000000}"#);
    desk.refuses(
        &append("id bigint"),
        &[
            "`id` is int in the table, and bigint in the source",
            "--cast",
            "delta.enableTypeWidening",
        ],
    );
    desk.refuses(&append("id bigint --cast"), &["CAST_OVERFLOW", "id"]);
    desk.put("rows.jsonl", r#"{"id": 1, "s": {"a": 1, "b": true}}"#);
    desk.refuses(&append("id int"), &["`s`.`b`", "boolean", "--evolve"]);
    desk.run(&append("id smallint --evolve"));

    desk.run("alter --set=delta.enableTypeWidening=true");
    desk.put("rows.jsonl", r#"{"id": 3000000000, "price": "1.5"}"#);
    desk.run(&append("id bigint, price string --evolve --cast"));
    assert_eq!(desk.rows(" --columns=id,price,s.b"), ["1,,true", "3000000000,1.50,"]);
}

#[test]
fn omitted_columns_are_filled_and_rules_hold() {
    let desk = Desk::new();
    desk.run(
        "create --schema=serial bigint generated always as identity (start with 10 increment by 10), \
         amount int not null, note varchar(4) default 'none', twice int generated always as (amount * 2), \
         constraint positive check (amount > 0)",
    );
    desk.write("amount\n1\n2\n", " --mode=append");
    desk.write("amount,note,twice\n3,,6\n", " --mode=append");
    assert_eq!(desk.rows(""), ["10,1,none,2", "20,2,none,4", "30,3,,6"]);
    desk.run("update --set=note = DEFAULT --where=amount = 3");
    assert_eq!(desk.rows(" --columns=note"), ["none"; 3]);
    for (csv, cause) in [
        ("amount\n0\n", "positive"),
        ("note\nx\n", "`amount` cannot be NULL"),
        ("amount,note\n1,too long\n", "varchar(4)"),
        ("amount,twice\n1,3\n", "generated column"),
        ("amount,serial\n1,40\n", "GENERATED ALWAYS"),
    ] {
        desk.put("rows.csv", csv).refuses("write --source=rows.csv --mode=append", &[cause]);
    }
}

#[test]
fn a_definition_that_could_never_be_written_is_refused() {
    let desk = Desk::new();
    for (options, cause) in [
        ("a int, A int", "occurs twice"),
        ("`a b` int", "delta.columnMapping.mode=name"),
        ("a int --partition-by=a", "at least one column"),
        ("a int, b array<int> --partition-by=b", "cannot be a partition column"),
        ("a int, b boolean --cluster-by=b", "no statistics"),
        ("a int default 'x' || b", "the default of `a`"),
        ("a int, constraint c check (b > 0)", "no column `b`"),
        ("a int, b int generated always as (c), c int generated always as (a)", "generated too"),
        ("a int generated always as identity", "must be a bigint"),
        ("a int --property=delta.apendOnly=true", "Did you mean delta.appendOnly"),
        ("a int --property=delta.logRetentionDuration=soon", "a duration"),
        ("a int --property=delta.universalFormat.enabledFormats=iceberg", "Iceberg"),
        (
            "a int --property=delta.enableIcebergCompatV2=true --property=delta.enableDeletionVectors=true",
            "deletion vectors",
        ),
    ] {
        desk.refuses(&format!("create --schema={options}"), &[cause]);
    }
}

#[test]
fn overwrites_reach_only_as_far_as_they_say() {
    let desk = Desk::new();
    desk.write(
        "id,day\n1,2026-01-01\n2,2026-01-02\n3,2026-01-02\n",
        " --schema=id int, day date --partition-by=day",
    );
    desk.write("id,day\n4,2026-01-01\n", " --mode=overwrite --dynamic-partitions");
    assert_eq!(desk.rows(" --columns=id"), ["2", "3", "4"]);
    desk.refuses(
        "write --source=rows.csv --mode=overwrite --replace-where=id < 3",
        &["DELTA_REPLACE_WHERE_MISMATCH", "id = 4"],
    );
    desk.write("id,day\n0,2026-01-03\n", " --mode=overwrite --replace-where=id < 3");
    assert_eq!(desk.rows(" --columns=id"), ["0", "3", "4"]);
    desk.refuses(
        "write --source=rows.csv --mode=append --partition-by=id",
        &["partitioned by day"],
    );
    desk.write("name\nAda\n", " --mode=overwrite --overwrite-schema");
    assert_eq!(desk.run("scan"), "name\nAda\n");
    desk.write("name\n", " --mode=overwrite");
    assert_eq!(desk.run("count"), "0\n");
    desk.run("alter --set=delta.appendOnly=true");
    desk.refuses("write --source=rows.csv --mode=overwrite", &["appendOnly"]);
}

#[test]
fn a_dynamic_overwrite_takes_every_spelling_of_its_partition() {
    let desk = Desk::new();
    desk.write("id,part\n1,1\n", " --partition-by=part");
    desk.write("id,part\n2,1\n", " --mode=append");
    let commit = desk.table().join(format!("_delta_log/{:020}.json", 1));
    std::fs::write(
        &commit,
        std::fs::read_to_string(&commit).unwrap().replace(r#""part":"1""#, r#""part":"01""#),
    )
    .unwrap();
    desk.write("id,part\n3,1\n", " --mode=overwrite --dynamic-partitions");
    assert_eq!(desk.rows(""), ["3,1"]);
}

#[test]
fn a_batch_is_written_once_even_if_it_is_empty() {
    let desk = Desk::new();
    for (csv, batch) in [("id\n1\n", 1), ("id\n2\n", 1), ("id\n", 2), ("id\n3\n", 2)] {
        desk.write(csv, &format!(" --mode=append --app-id=job --batch-id={batch}"));
    }
    assert_eq!(desk.rows(""), ["1"]);
    assert!(desk.write("id\n", " --mode=append").starts_with("Nothing to commit"));
}

#[test]
fn appends_pass_each_other_and_overwrites_notice_what_they_replace() {
    let desk = Desk::new();
    desk.write("id,part\n0,0\n", " --partition-by=part --property=delta.enableRowTracking=true");
    let row = |id, part| format!("id,part\n{id},{part}\n");
    let dynamic = json!({"mode": "overwrite", "dynamic_partitions": true});
    let [first, second, elsewhere, same, whole] = [
        plan(&desk, &row(1, 1), json!({"mode": "append"})),
        plan(&desk, &row(2, 1), json!({"mode": "append"})),
        plan(&desk, &row(3, 0), dynamic.clone()),
        plan(&desk, &row(4, 1), dynamic),
        plan(&desk, &row(5, 5), json!({"mode": "overwrite"})),
    ]
    .map(WriteCommand::run);
    assert_eq!([first, second, elsewhere].map(|done| done.unwrap().version), [1, 2, 3].map(Some));
    assert!(matches!((same, whole), (Err(Error::Conflict(_)), Err(Error::Conflict(_)))));
    assert_eq!(desk.rows(" --columns=id,_metadata.row_id"), ["1,1", "2,2", "3,3"]);
    assert_eq!(desk.actions(2, "commitInfo")[0]["isBlindAppend"], true);
}

#[test]
fn standard_input_is_a_source_in_each_format() {
    let (from, desk) = (Desk::new(), Desk::new());
    from.write("id,city\n1,Oslo\n2,\n", "");
    for format in ["csv", "jsonl", "arrow", "parquet"] {
        let bytes = from.command(&format!("scan --format={format}")).output().stdout;
        let mut command =
            desk.command(&format!("write --source=- --mode=overwrite --source-format={format}"));
        let mut process = command.0.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        process.stdin.take().unwrap().write_all(&bytes).unwrap();
        assert!(process.wait().unwrap().success(), "{format}");
        assert_eq!(desk.rows(""), from.rows(""), "{format}");
    }
}

#[test]
fn a_stream_keeps_whole_microseconds_and_refuses_finer_times() {
    let desk = Desk::new();
    let times = |nanos| {
        Arc::new(TimestampNanosecondArray::from(vec![nanos]).with_timezone("+02:00")) as ArrayRef
    };
    let append = |nanos| {
        write_stream(&desk, &[("at", times(nanos))], json!({"mode": "append"}), &session(2))
    };
    append(1_000).unwrap();
    assert!(append(1_001).unwrap_err().to_string().contains("finer than a microsecond"));
    assert_eq!(desk.rows(""), ["1970-01-01T00:00:00.000001Z"]);
}

#[test]
fn rows_reach_their_partitions_in_few_files_in_any_order_and_any_memory() {
    for seed in 0..6 {
        let (mut rng, desk) = (StdRng::seed_from_u64(seed), Desk::new());
        let (partitions, run) =
            (*[3, 40, 150].choose(&mut rng).unwrap(), *[1, 7, 900].choose(&mut rng).unwrap());
        let runs: Vec<i64> = (0..6000 / run + 1).map(|_| rng.random_range(0..partitions)).collect();
        let parts = Int64Array::from_iter_values((0..6000).map(|row| runs[row / run]));
        let expected = BTreeSet::from_iter(
            parts.values().iter().enumerate().map(|(id, part)| format!("{id},{part}")),
        );
        let columns = [
            ("id", Arc::new(Int64Array::from_iter_values(0..6000)) as ArrayRef),
            ("part", Arc::new(parts)),
        ];
        let session = if seed % 2 == 0 { starved_session() } else { session(1) };
        let written =
            write_stream(&desk, &columns, json!({"partition_by": ["part"]}), &session).unwrap();
        assert_eq!(desk.rows(""), Vec::from_iter(expected), "seed {seed}");
        let files = written.metric("numFiles").unwrap() as usize;
        assert!(
            files <= 2 * session.threads() * BTreeSet::from_iter(runs).len(),
            "seed {seed}: {files}"
        );
    }
}

#[test]
fn a_definition_that_no_row_could_keep_is_refused() {
    let desk = Desk::new();
    desk.refuses("create --schema=a int, constraint c check (a)", &["NON_BOOLEAN", "is int"]);
    desk.refuses("create --schema=a varchar(2) default 'abc'", &["the default of `a` is too long"]);
    desk.run(
        "create --schema=a int, b int --cluster-by=a --property=delta.columnMapping.mode=name",
    );
    desk.refuses("alter --add-constraint=c=a", &["NON_BOOLEAN"]);
    desk.refuses("alter --rename-column=b=", &["needs a name"]);
    desk.put("c.csv", "c\n1\n");
    desk.refuses(
        "write --source=c.csv --mode=overwrite --overwrite-schema",
        &["clustered by", "--cluster-by"],
    );
}
