//! Reads of changes, against what Spark gave and against the worked examples of the specification.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::rows::Rows;
use crate::support::tables::Scratch;
use crate::support::writing::{CHANGE_FEED, ROW_TRACKING, VECTORS, delete, update};
use crate::support::{Weir, assert_none, json_lines, project, shared, weir};

fn changes(table: impl AsRef<std::ffi::OsStr>, options: &str) -> Weir {
    weir("changes", table).args(&options.split_whitespace().collect::<Vec<_>>())
}

/// Each change as `PRE(3)@4`, with its note and its commit, in order.
fn spelled(command: Weir) -> String {
    let csv = command.args(&["--columns", "_change_type,note,_commit_version"]).text();
    let names = [
        ("insert,", "I("),
        ("delete,", "D("),
        ("update_preimage,", "PRE("),
        ("update_postimage,", "POST("),
        (",", ")@"),
    ];
    let mut rows: Vec<_> = csv
        .lines()
        .skip(1)
        .map(|row| names.iter().fold(row.to_owned(), |row, (long, short)| row.replace(long, short)))
        .collect();
    rows.sort();
    rows.join(" ")
}

/// Version 1 has the notes 0 to 3.
fn four_rows(properties: &[(&str, &str)]) -> Scratch {
    let table = Scratch::accounts(properties);
    table.append(0..4, "east");
    table
}

#[test]
fn the_rows_that_several_commits_took_from_one_file_are_read_in_one_pass() {
    let table = four_rows(&[ROW_TRACKING, VECTORS]);
    table.run(delete("id = 2"));
    table.run(delete("id = 0"));
    table.run(delete("id = 3"));

    let read = |options: &str| changes(table.path(), &format!("--from-version 2 {options}"));

    assert_eq!(spelled(read("")), "D(0)@3 D(2)@2 D(3)@4");
    assert_eq!(spelled(read("--where _commit_version<>3")), "D(2)@2 D(3)@4");
    assert_eq!(spelled(read("--where _commit_version=id+1")), "D(3)@4");
    // One scan is of the row ids, and one of the rows.
    assert_eq!(read("").metrics()["splits_read"], 2);
}

#[test]
fn the_shared_cases_give_sparks_rows() {
    let Some(oracle) = shared("oracle") else { return };
    let cases = json_lines(&oracle.join("changes.jsonl"));
    let check = |case: &Value| {
        let mut options = format!(
            "--from-version {} --to-version {} --reader {}",
            case["from"],
            case["to"],
            case["reader"].as_str().unwrap()
        );
        if let Some(dedup) = case["dedup"].as_str() {
            options += &format!(" --dedup {}", dedup.replace('C', "-c"));
        }
        options += if case["updates"] == true { " --compute-updates" } else { "" };
        let command =
            changes(oracle.join("tables").join(case["table"].as_str().unwrap()), &options);
        let failure = match case["error"].as_str() {
            Some(class) => command.try_rows().map_or_else(
                |error| (!error.contains(&format!("[{class}]"))).then_some(error),
                |_| Some("no error".into()),
            ),
            None => {
                let expected = Rows::from_file(&oracle.join(case["rows"].as_str().unwrap()));
                let names: Vec<_> = expected
                    .columns
                    .iter()
                    .map(|column| format!("`{}`", column.split_once(": ").unwrap().0))
                    .collect();
                let has_times = names.contains(&"`_commit_timestamp`".into());
                let command = if has_times {
                    command
                } else {
                    command.args(&["--columns", &names.join(",")])
                };
                command.try_rows().map_or_else(Some, |rows| rows.difference(&expected))
            }
        };
        failure.map(|failure| format!("{}: {failure}", case["name"]))
    };
    assert!(!cases.is_empty());
    assert_none(cases.iter().filter_map(check));
}

/// Version 5 of `cdf-table-with-dv` deletes row 3 with an inline vector that ends in the z85 crate's
/// padding: `##093` is the two bytes 03 00. Spark decodes it as a full group, which names a row
/// that the file lacks, so its feed misses the delete and the later insert.
fn missed_by_spark(case: &Value) -> Vec<&'static str> {
    let missed = [(5, "3|delete|5"), (6, "3|insert|6")].into_iter();
    let is_read =
        |version| case["table"] == "cdf-table-with-dv" && case["from"].as_u64() <= Some(version);
    missed.filter(|&(version, _)| is_read(version)).map(|(_, row)| row).collect()
}

/// The checksums are as `tools/corpus_feeds.py` describes them.
#[test]
fn the_corpus_gives_sparks_feeds() {
    let Some(corpus) = shared("corpus/delta") else { return };
    let check = |case: &Value| {
        let output = changes(
            corpus.join(case["table"].as_str().unwrap()),
            &format!("--reader feed --format csv --from-version {}", case["from"]),
        )
        .output();
        let text =
            |row: csv::StringRecord| Vec::from_iter(row.iter().take(row.len() - 1)).join("|");
        let rows = csv::Reader::from_reader(&*output.stdout).into_records();
        let missed = missed_by_spark(case);
        let (others, rows): (Vec<_>, Vec<_>) =
            rows.map(|row| text(row.unwrap())).partition(|row| missed.contains(&row.as_str()));
        let checksum: u64 = rows.iter().map(|row| u64::from(crc32fast::hash(row.as_bytes()))).sum();
        let message = String::from_utf8_lossy(&output.stderr);
        let agrees = match case.get("error") {
            Some(class) => {
                !output.status.success() && message.contains(class.as_str().unwrap_or(""))
            }
            None => {
                output.status.success()
                    && others.len() == missed.len()
                    && case["rows"] == rows.len()
                    && case["checksum"] == checksum
            }
        };
        (!agrees).then(|| format!("{case}: {} rows, {:?} {message}", rows.len(), rows.first()))
    };
    assert_none(json_lines(&project("tests/data/feeds.jsonl")).iter().filter_map(check));
}

#[test]
fn an_update_is_the_same_through_a_rewrite_and_through_a_deletion_vector() {
    for properties in [&[ROW_TRACKING][..], &[ROW_TRACKING, VECTORS, CHANGE_FEED]] {
        let table = four_rows(properties);
        table.run(update("note = 'B'", "id = 1"));
        let second = |options| {
            spelled(changes(&table, &format!("--from-version 2 --to-version 2 {options}")))
        };
        assert_eq!(
            second("--dedup none"),
            "D(0)@2 D(1)@2 D(2)@2 D(3)@2 I(0)@2 I(2)@2 I(3)@2 I(B)@2"
        );
        assert_eq!(second(""), "D(1)@2 I(B)@2");
        assert_eq!(second("--compute-updates"), "POST(B)@2 PRE(1)@2");
        if properties.contains(&CHANGE_FEED) {
            assert_eq!(second("--reader feed"), "POST(B)@2 PRE(1)@2");
        }
        table.run(delete("id = 2"));
        table.run(update("note = '1'", "id = 1"));
        assert_eq!(
            spelled(changes(&table, "--from-version 1 --dedup net-changes")),
            "I(0)@1 I(1)@4 I(3)@1"
        );
        assert_eq!(
            spelled(changes(
                &table,
                "--from-version 1 --dedup net-changes --where _commit_version<=2"
            )),
            "I(0)@1 I(3)@1"
        );
        assert_eq!(
            spelled(changes(&table, "--from-version 2 --dedup net-changes --compute-updates")),
            "D(2)@3 POST(1)@4 PRE(1)@2"
        );
    }
}

#[test]
fn deletion_vectors_can_shrink_and_files_can_be_replaced() {
    let table = four_rows(&[ROW_TRACKING, VECTORS, CHANGE_FEED]);
    let mut live = table.actions(1).into_iter().find(|action| action.get("add").is_some()).unwrap();
    (live["add"]["dataChange"], live["add"]["extendedFileMetadata"]) = (true.into(), true.into());
    let whole = live.clone();
    for (version, deleted) in (2..).zip([&[0][..], &[0, 2], &[], &[0, 1], &[1, 3]]) {
        let next = if deleted.is_empty() {
            whole.clone()
        } else {
            table.delete(whole.clone(), version as u32, deleted.iter().copied())
        };
        table.commit(
            version,
            &[next.clone(), json!({"remove": std::mem::replace(&mut live, next)["add"]})],
        );
    }
    let mut equal = whole;
    (equal["add"]["path"], equal["add"]["baseRowId"]) = ("equal.parquet".into(), 4.into());
    fs::copy(table.join("from-0.parquet"), table.join("equal.parquet")).unwrap();
    table.commit(7, &[json!({"remove": live["add"]}), equal]);
    for options in ["", "--compute-updates", "--reader feed"] {
        let range = |from, to| {
            spelled(changes(&table, &format!("--from-version {from} --to-version {to} {options}")))
        };
        assert_eq!(range(3, 3), "D(2)@3");
        assert_eq!(range(2, 4), "D(0)@2 D(2)@3 I(0)@4 I(2)@4");
        assert_eq!(range(6, 6), "D(3)@6 I(0)@6");
        assert_eq!(range(7, 7), "D(0)@7 D(2)@7 I(0)@7 I(1)@7 I(2)@7 I(3)@7");
    }
    let net =
        changes(&table, "--from-version 2 --to-version 4 --dedup net-changes --compute-updates");
    assert_eq!(spelled(net), "POST(0)@4 POST(2)@4 PRE(0)@2 PRE(2)@3");
}

#[test]
fn a_filter_never_hides_half_of_a_pair() {
    let table = four_rows(&[ROW_TRACKING]);
    table.run(update("region = 'west'", "id = 1"));
    table.run(update("note = 'x'", "id = 2"));
    for (condition, rows) in [
        ("region='west'", "POST(1)@2"),
        ("note='2'", "PRE(2)@3"),
        ("_change_type='delete'", ""),
        ("_commit_version=3", "POST(x)@3 PRE(2)@3"),
    ] {
        assert_eq!(
            spelled(changes(
                &table,
                &format!("--from-version 2 --compute-updates --where {condition}")
            )),
            rows,
            "{condition}"
        );
    }
}

#[test]
fn identity_is_hidden_and_read_only_where_a_pass_needs_it() {
    let table = Scratch::accounts(&[ROW_TRACKING, VECTORS]);
    table.append(0..20_000, "east");
    table.run(delete("id % 3 = 0"));
    table.run(update("note = 'x'", "id = 19000"));
    let columns = [
        "id: Int64",
        "balance: Int64",
        "note: string",
        "region: string",
        "_change_type: string",
        "_commit_version: Int64",
        "_commit_timestamp: Timestamp(µs, \"UTC\")",
    ];
    let deleted = changes(&table, "--from-version 2 --to-version 2").rows();
    assert_eq!((deleted.columns, deleted.rows.len()), (columns.map(String::from).into(), 6667));
    for options in [
        "--columns _metadata.row_id",
        "--columns _METADATA",
        "--where _metadata.row_commit_version>0",
        "--columns _row-id",
    ] {
        changes(&table, &format!("--from-version 2 {options}"))
            .fails(1, &["UNSUPPORTED_FEATURE.CHANGELOG_METADATA_COLUMN"]);
    }
    let metrics = changes(&table, "--from-version 1 --from-exclusive --format null").metrics();
    let identities = metrics["operators"]
        .as_array()
        .unwrap()
        .iter()
        .find(|work| work["stage"] == "identities")
        .unwrap();
    assert_eq!(
        [&metrics["from_version"], &metrics["to_version"], &metrics["rows"], &identities["rows"]],
        [2, 3, 6669, 2]
    );
}

#[test]
fn each_reader_turns_times_into_versions_in_its_own_way() {
    let table = Scratch::accounts(&[ROW_TRACKING, CHANGE_FEED]);
    let set_time = |version, minute: u64| {
        File::open(table.commit_path(version))
            .unwrap()
            .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(36_000 + minute * 60))
            .unwrap()
    };
    (1..4).for_each(|id| _ = table.append(id..id + 1, "east"));
    [0, 1, 10, 20].into_iter().zip(0..).for_each(|(minute, version)| set_time(version, minute));
    let between = |from, to, options| {
        changes(
            &table,
            &format!("--from-timestamp 1970-01-01T{from} --to-timestamp 1970-01-01T{to} {options}"),
        )
    };
    assert_eq!(spelled(between("10:05", "10:15", "--reader feed")), "I(2)@2");
    assert_eq!(spelled(between("10:05", "10:15", "")), "I(1)@1 I(2)@2");
    assert_eq!(spelled(between("10:05", "10:15", "--to-exclusive")), "I(1)@1");
    assert_eq!(spelled(between("10:02", "10:04", "--reader feed")), "");
    assert_eq!(spelled(between("10:02", "10:04", "")), "I(1)@1");
    assert_eq!(
        spelled(between("10:01", "10:20", "--reader feed --from-exclusive --to-exclusive")),
        "I(2)@2"
    );
    assert_eq!(spelled(between("10:20", "11:00", "")), "I(3)@3");
    between("10:20", "11:00", "--reader feed").fails(1, &["DELTA_TIMESTAMP_GREATER_THAN_COMMIT"]);
    between("09:00", "10:20", "").fails(1, &["DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION"]);
    set_time(3, 5);
    let time = |reader| {
        changes(&table, &format!("--from-version 3 --columns _commit_timestamp --reader {reader}"))
            .rows()
            .rows
    };
    assert_eq!([time("tracked"), time("feed")], [["36300000000"], ["36600001000"]]);
}

#[test]
fn a_range_that_cannot_be_read_whole_is_refused() {
    let table = four_rows(&[ROW_TRACKING, VECTORS]);
    table.run(delete("id = 1"));
    table.run(delete("true"));
    for (options, status, cause) in [
        ("", 2, "DELTA_CHANGELOG_UNBOUNDED_RANGE"),
        ("--to-version 1", 2, "MISSING_STARTING_VERSION"),
        ("--from-version 1 --to-timestamp 2026-01-01", 2, "CONFLICTING_RANGE_TYPES"),
        ("--from-timestamp soon", 2, "INVALID_TIMESTAMP"),
        (
            "--from-version 1 --reader feed --compute-updates",
            2,
            "DELTA_CHANGELOG_UNSUPPORTED_OPTION",
        ),
        ("--from-version 3 --from-exclusive", 1, "DELTA_INVALID_CDC_RANGE"),
        ("--from-version 0 --to-version 0 --to-exclusive", 1, "DELTA_INVALID_CDC_RANGE"),
        ("--from-version 4 --to-version 5", 1, "DELTA_CDC_START_VERSION_AFTER_LATEST"),
        ("--from-version 1 --to-version 4", 1, "the latest is 3"),
        ("--from-version 1 --reader feed", 1, "pass --reader tracked"),
    ] {
        changes(&table, options).fails(status, &[cause]);
    }
    let untracked = four_rows(&[CHANGE_FEED]);
    changes(&untracked, "--from-version 1")
        .fails(1, &["DELTA_CHANGELOG_REQUIRES_ROW_TRACKING", "pass --reader feed"]);

    fs::remove_file(table.find("", ".bin")).unwrap();
    changes(&table, "--from-version 2 --to-version 2")
        .fails(1, &["version 2", "deletion vector file", "VACUUM"]);
    fs::remove_file(table.join("from-0.parquet")).unwrap();
    changes(&table, "--from-version 1 --to-version 1")
        .fails(1, &["version 1", "from-0.parquet", "VACUUM"]);
    while table.commit_actions(Vec::new()) < 10 {}
    (0..3).for_each(|version| fs::remove_file(table.commit_path(version)).unwrap());
    changes(&table, "--from-version 2").fails(1, &["version 2", "left the log"]);
    assert_eq!(spelled(changes(&table, "--from-version 4")), "");
}

#[test]
fn only_a_schema_that_grows_fits_a_range() {
    let note = r#"{"name":"note","type":"string","nullable":true,"metadata":{}}"#;
    for (new, cause) in [
        (format!("{note},{}", note.replace("note", "added")), None),
        (note.replace("note", "renamed"), Some("`note` was dropped or renamed")),
        (note.replace("true", "false"), Some("`note` became NOT NULL")),
        (note.replace("string", "binary"), Some("`note` changed its type")),
    ] {
        let table = four_rows(&[ROW_TRACKING, CHANGE_FEED]);
        let mut metadata = table.open().head().unwrap().0.metadata;
        metadata.schema_string = metadata.schema_string.replace(note, &new);
        table.commit_actions(vec![metadata.into()]);
        let Some(cause) = cause else {
            assert_eq!(
                changes(&table, "--from-version 1 --columns added").rows().rows,
                ["NULL"; 4]
            );
            continue;
        };
        changes(&table, "--from-version 1")
            .fails(1, &["DELTA_CHANGELOG_SCHEMA_CHANGE_IN_RANGE", cause, "from version 2"]);
        changes(&table, "--from-version 1 --reader feed")
            .fails(1, &["DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_SCHEMA_CHANGE", cause]);
        changes(&table, "--from-version 1 --to-version 1 --reader feed")
            .fails(1, &["DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_DATA_SCHEMA"]);
        assert_eq!(changes(&table, "--from-version 1 --to-version 1").rows().rows.len(), 4);
    }
}
