//! Time travel, summaries, plans and metrics, and how the log is replayed.

use std::fs::File;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use weir_engine::kernels::Simd;

use crate::support::tables::{Scratch, copy_folder, layout, numbered};
use crate::support::{json_lines, project, shared, weir};

#[test]
fn the_readme_shows_what_its_example_prints() {
    let printed = weir("scan", project("examples/orders"))
        .args(&["--where", "total > 100", "--format", "table"])
        .text();
    assert!(std::fs::read_to_string(project("README.md")).unwrap().contains(&printed), "{printed}");
}

#[test]
fn a_timestamp_finds_the_last_commit_at_or_before_it() {
    let table = Scratch::copy_of(&project("examples/orders"));
    for version in 0..3 {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(3600 * (version + 1));
        File::open(table.commit_path(version)).unwrap().set_modified(time).unwrap();
    }
    let count = |args: &[&str]| weir("count", &table).args(&["--json"]).args(args).text();
    assert_eq!(
        count(&["--timestamp", "1970-01-01 01:59:59.999"]),
        "{\"version\":0,\"count\":12}\n"
    );
    assert_eq!(count(&["--timestamp", "1970-01-01 02:00:00"]), "{\"version\":1,\"count\":9}\n");
    assert_eq!(
        count(&["--timestamp", "1970-01-01 02:00:00", "--time-zone", "-01:00"]),
        "{\"version\":2,\"count\":9}\n"
    );
}

#[test]
fn in_commit_timestamps_win_over_the_times_of_files() {
    let Some(table) = shared("corpus/delta/cdc_ict_table") else { return };
    let commit = json_lines(&table.join("_delta_log/00000000000000000002.json"));
    let time = arrow::temporal_conversions::timestamp_ms_to_datetime(
        commit[0]["commitInfo"]["inCommitTimestamp"].as_i64().unwrap(),
    );
    let count =
        weir("count", table).args(&["--json", "--timestamp", &time.unwrap().to_string()]).text();
    assert!(count.starts_with("{\"version\":2,"), "{count}");
}

#[test]
fn inspect_summarizes_the_log() {
    let inspect = |args| weir("inspect", project("examples/orders")).args(args).text();
    let summary: Value = serde_json::from_str(&inspect(&["--json"])).unwrap();
    let numbers = ["version", "files", "files_with_deletion_vectors", "rows", "deleted_rows"]
        .map(|key| &summary[key]);
    assert_eq!(numbers, [2, 2, 1, 9, 6]);
    assert_eq!(summary["columns"][3], json!({"name": "total", "type": "decimal(10,2)"}));
    assert_eq!(summary["protocol"]["reader_features"], json!(["deletionVectors"]));
    assert_eq!(summary["commits"][1]["operation"], "DELETE");
    let text = inspect(&[]);
    ["9 live, 6 deleted (40.0%)", "total    decimal(10,2)", "UPDATE"]
        .iter()
        .for_each(|part| assert!(text.contains(part), "{text}"));
}

#[test]
fn explain_shows_pruning_and_reads_no_rows() {
    let args = ["--explain", "--columns", "s.inner.text", "--where", "s.n > 10", "--limit", "3"];
    let explain = || weir("scan", project("tests/data/tables/nested")).args(&args);
    let text = explain().text();
    for part in [
        "scan s struct<n:bigint,inner:struct<text:string>>",
        "rows where (s.n > 10)",
        "project s.inner.text",
        "limit 3",
    ] {
        assert!(text.contains(part), "{text}");
    }
    assert_eq!(explain().metrics()["bytes_read"], 0);
    let by_statistics = weir("scan", project("examples/orders"))
        .args(&["--explain", "--where", "id < 1005"])
        .text();
    assert!(by_statistics.contains("files: 1 of 2 to read"), "{by_statistics}");
}

#[test]
fn metrics_name_the_kernels_and_count_each_decoders_chunks() {
    let scan = || {
        weir("scan", project("tests/data/tables/values.parquet"))
            .args(&["--columns", "i,s,z,w,b,p"])
    };
    let metrics = scan().metrics();
    assert_eq!([&metrics["rows"], &metrics["chunks_fused"], &metrics["chunks_stock"]], [8, 7, 0]);
    assert_eq!(metrics["simd"], Simd::best().name());
    assert_eq!(scan().simd("scalar").metrics()["simd"], "scalar");
}

#[test]
fn a_tables_path_is_only_text() {
    let parent = Scratch::empty();
    let table = parent.join("a b#c?d%20é+e:f");
    copy_folder(&project("examples/orders"), &table);
    assert_eq!(weir("scan", &table).rows(), weir("scan", project("examples/orders")).rows());
    let url = format!("file://{}/a%20b%23c%3Fd%2520%C3%A9+e:f", parent.path().display());
    assert_eq!(weir("count", url).text(), "9\n");
}

#[test]
fn a_compaction_stands_in_for_its_commits_only_when_it_ends_in_time() {
    let table = Scratch::create_numbered();
    let [a, b] = [("a", 0..1), ("b", 0..10)]
        .map(|(name, ids)| table.data_file(name, &numbered(ids), layout(9, 9)));
    let removal = json!({"remove": {"path": "a", "dataChange": true}});
    table.commit(1, &[a]);
    table.commit(2, &[removal.clone(), b.clone()]);
    let compaction = table.join(&format!("_delta_log/{:020}.{:020}.compacted.json", 1, 2));
    std::fs::write(&compaction, format!("{removal}\n{b}\n")).unwrap();
    assert_eq!(weir("count", &table).text(), "10\n");
    std::fs::write(&compaction, "damaged").unwrap();
    weir("count", &table).fails(1, &["compacted.json"]);
    assert_eq!(weir("count", &table).args(&["--version", "1"]).text(), "1\n");
}

/// As in Spark's binary expressions, whose second operand is evaluated only where the first is not NULL.
#[test]
fn an_index_or_a_pattern_cannot_fail_where_the_value_is_null() {
    let desk = crate::support::desk::Desk::new();
    desk.put("rows.json", r#"{"a": [7], "s": "0", "n": "0"} {"n": "x"}"#)
        .run("write --source=rows.json");
    for condition in ["a[CAST(n AS INT)] = 7", "s LIKE CAST(CAST(n AS INT) AS STRING)"] {
        assert_eq!(desk.rows(&format!(" --columns=n --where={condition}")), ["0"], "{condition}");
    }
}
