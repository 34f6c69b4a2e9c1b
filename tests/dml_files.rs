//! What UPDATE and DELETE leave in storage, and what they say.

use std::fs;
use std::sync::Arc;

use arrow::array::{Float64Array, StringArray, TimestampMicrosecondArray};
use bytes::Bytes;
use parquet::file::metadata::ParquetMetaDataReader;
use serde_json::{Value, json};

use crate::support::tables::{Scratch, batch, layout};
use crate::support::writing::{CHANGE_FEED, ROW_TRACKING, VECTORS, delete, footer, update};
use crate::support::{count, project, shared, weir};

fn added(table: &Scratch, version: u64) -> Vec<Value> {
    table.actions(version).into_iter().filter_map(|action| action.get("add").cloned()).collect()
}

fn statistics(add: &Value) -> Value {
    serde_json::from_str(add["stats"].as_str().unwrap()).unwrap()
}

/// The bytes of each column chunk, after its path.
fn chunks(table: &Scratch, add: &Value) -> Vec<(String, Bytes)> {
    let bytes = Bytes::from(fs::read(table.join(add["path"].as_str().unwrap())).unwrap());
    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes).unwrap();
    let chunks = footer.row_groups().iter().flat_map(|group| group.columns()).map(|chunk| {
        let (start, length) = chunk.byte_range();
        (chunk.column_path().string(), bytes.slice(start as usize..(start + length) as usize))
    });
    chunks.collect()
}

#[test]
fn untouched_chunks_and_their_statistics_are_copied() {
    let table = Scratch::copy_of(&project("tests/data/tables/shapes"));
    weir("update", &table).args(&["--set", "n = -1, s.a = 9", "--where", "id = 1"]).text();
    let [old, new] = [1, 2].map(|version| added(&table, version).remove(0));
    let (before, after) = (chunks(&table, &old), chunks(&table, &new));
    let changed: Vec<_> =
        after.iter().filter(|chunk| !before.contains(chunk)).map(|(path, _)| path).collect();
    assert_eq!(
        (after.len(), changed),
        (before.len(), ["n", "s.a", "s.b"].map(String::from).iter().collect())
    );
    let mut expected = statistics(&old);
    expected["minValues"]["n"] = (-1).into();
    expected["maxValues"]["s"]["a"] = 9.into();
    expected["nullCount"]["s"]["a"] = 0.into();
    assert_eq!(statistics(&new), expected);
}

#[test]
fn chunks_are_copied_only_while_every_row_stays_in_place() {
    let copied = |table: &Scratch, set| {
        weir("update", table).args(&["--set", set, "--where", "id = 3"]).metrics()["chunks_copied"]
            .clone()
    };
    let table = Scratch::two_regions(&[
        ROW_TRACKING,
        CHANGE_FEED,
        ("delta.constraints.noted", "note <> ''"),
    ]);
    assert_eq!(copied(&table, "balance = 1"), 6, "two columns in three row groups");
    assert_eq!(
        weir("scan", &table).args(&["--where", "id = 4", "--format", "null"]).metrics()["row_groups_read"],
        1
    );
    assert_eq!(copied(&table, "region = 'north'"), 0);

    let table = Scratch::two_regions(&[VECTORS]);
    table.run(delete("id = 2"));
    let mut metadata = table.open().head().unwrap().0.metadata;
    metadata.configuration.remove(VECTORS.0);
    table.commit_actions(vec![metadata.into()]);
    assert_eq!(copied(&table, "balance = 1"), 0);
    assert_eq!(weir("count", &table).text(), "39\n");
}

#[test]
fn a_constraint_reads_copied_columns_too() {
    let table = Scratch::two_regions(&[("delta.constraints.covered", "balance <= id")]);
    let words = ["DELTA_VIOLATE_CONSTRAINT_WITH_VALUES", "covered", "balance = 4, id = 3"];
    weir("update", &table)
        .args(&["--set", "balance = 4", "--where", "id IN (3, 9)"])
        .fails(1, &words);
    let table = Scratch::two_regions(&[("delta.constraints.odd", "soundex(note) <> ''")]);
    weir("update", &table)
        .args(&["--set", "balance = 4"])
        .fails(1, &["CHECK constraint odd", "`soundex`"]);
}

#[test]
fn old_calendars_dropped_columns_and_old_types_are_not_copied() {
    let source = project("tests/data/tables/legacy_calendar_0.parquet");
    let table = Scratch::create(&[("at", json!("timestamp")), ("n", json!("long"))], &[]);
    table.commit(1, &[table.add("old.parquet", &fs::read(&source).unwrap(), 101)]);
    assert_eq!(weir("update", &table).args(&["--set", "n = 1"]).metrics()["chunks_copied"], 0);
    let instants = |table: &std::path::Path| weir("scan", table).args(&["--columns", "at"]).rows();
    assert_eq!(instants(table.path()), instants(&source));

    let table = Scratch::copy_of(&project("tests/data/tables/widened"));
    let metrics = weir("update", &table).args(&["--set", "text = 'new'"]).metrics();
    assert_eq!([&metrics["chunks_copied"], &metrics["chunks_encoded"]], [0, 2]);

    let table = Scratch::create(&[("id", json!("long")), ("n", json!("long"))], &[]);
    table.commit(
        1,
        &[table.data_file("a.parquet", &crate::support::tables::numbered(0..9), layout(9, 9))],
    );
    table.run(update("n = id", "id > 3"));
    let columns: Vec<_> =
        chunks(&table, &added(&table, 2)[0]).into_iter().map(|(path, _)| path).collect();
    assert_eq!(columns, ["id", "n"]);
}

#[test]
fn bounds_are_cut_as_delta_cuts_them_or_left_out() {
    let columns = [
        ("low", json!("string")),
        ("high", json!("string")),
        ("d", json!("double")),
        ("e", json!("double")),
        ("at", json!("timestamp")),
    ];
    let (table, prefix) = (Scratch::create(&columns, &[]), "é".repeat(32));
    let rows = batch(&[
        ("low", Arc::new(StringArray::from(vec![Some(format!("{prefix}a")), None]))),
        ("high", Arc::new(StringArray::from(vec![format!("{prefix}é"), "\"".into()]))),
        ("d", Arc::new(Float64Array::from(vec![1.5, f64::NAN]))),
        ("e", Arc::new(Float64Array::from(vec![f64::NEG_INFINITY, 1e300]))),
        ("at", Arc::new(TimestampMicrosecondArray::from(vec![-1, 1_999]).with_timezone("UTC"))),
    ]);
    table.commit(1, &[table.data_file("a.parquet", &rows, layout(9, 9))]);
    table.run(json!({"update": {"set": ["low = low, high = high, d = d, e = e, at = at"]}}));
    let expected = json!({
        "numRecords": 2,
        "minValues": {"low": prefix, "high": "\"", "at": "1969-12-31T23:59:59.999Z"},
        "maxValues": {"low": format!("{prefix}\u{7F}"), "high": format!("{prefix}\u{10FFFF}"), "e": 1e300, "at": "1970-01-01T00:00:00.001Z"},
        "nullCount": {"low": 1, "high": 0, "d": 0, "e": 0, "at": 0},
        "tightBounds": true,
    });
    assert_eq!(statistics(&added(&table, 2)[0]), expected);
}

#[test]
fn files_follow_the_tables_properties() {
    let table = Scratch::accounts(&[
        VECTORS,
        ("delta.targetFileSize", "40kb"),
        ("delta.dataSkippingStatsColumns", "NOTE"),
    ]);
    table.append(0..30_000, "east");
    table.run(update("balance = id", "id > 0"));
    let new = &added(&table, 2)[1..];
    assert!(
        new.len() >= 4 && new.iter().all(|add| add["size"].as_u64() < Some(120_000)),
        "{new:?}"
    );
    assert_eq!(statistics(&new[0])["nullCount"], json!({"note": 0}));
}

#[test]
fn any_number_of_partitions_with_any_names_stay_inside_the_table() {
    let table = Scratch::accounts(&[]);
    table.append(0..9000, "east");
    let region = "'../' || repeat('é/', 100) || id % 50";
    table.run(update(&format!("region = {region}"), "true"));
    assert_eq!(count(&table.open(), &format!("region = {region}"), "UTC"), Ok(9000));
    let files = table.open().files(false).unwrap();
    assert_eq!(files.len(), 50);
    assert!(
        files.iter().all(|file| std::path::Path::new(&file.location).parent().unwrap().parent()
            == Some(table.path()))
    );
}

#[test]
fn a_dry_run_counts_and_checks_but_writes_nothing() {
    let table = Scratch::two_regions(&[VECTORS, CHANGE_FEED]);
    let files = table.listing();
    let command =
        |set| weir("update", &table).args(&["--set", set, "--where", "id < 25", "--dry-run"]);
    assert!(
        command("balance = 1")
            .text()
            .starts_with("Dry run, nothing written. It would commit: 25 rows updated.\n")
    );
    let json: Value =
        serde_json::from_str(&command("balance = 1").args(&["--json"]).text()).unwrap();
    assert_eq!([&json["version"], &json["metrics"]["numRemovedFiles"]], [&json!(null), &json!(2)]);
    command("balance = 1 div id").fails(1, &["DIVIDE_BY_ZERO"]);
    assert!(
        command("balance = 1")
            .args(&["--explain"])
            .text()
            .contains("add the matched rows to deletion vectors")
    );
    assert_eq!(table.listing(), files);
}

#[test]
fn bad_commands_say_why() {
    let table = Scratch::two_regions(&[]);
    weir("delete", &table).fails(2, &["--where"]);
    weir("delete", &table).args(&["--all", "--where", "id = 1"]).fails(2, &["cannot be used with"]);
    weir("delete", &table).args(&["--where", "'true'"]).fails(1, &["FILTER_NOT_BOOLEAN"]);
    weir("update", &table).args(&["--set", "balance"]).fails(1, &["PARSE_SYNTAX_ERROR"]);
    weir("update", &table)
        .args(&["--set", "note = soundex(note)"])
        .fails(1, &["the function `soundex`"]);
    weir("update", &table).args(&["--set", "note = repeat(note, 2000000000)"]).fails(1, &["1 GiB"]);
    weir("delete", table.join("from-0.parquet")).args(&["--all"]).fails(1, &["no Delta table"]);
    assert_eq!(table.open().version(), Some(2));
}

/// The spellings are those that Spark logs. Its VACUUM deletes a live file that is spelled otherwise.
#[test]
fn paths_are_spelled_as_spark_spells_them() {
    for (value, folder) in [
        ("AT&T (é), a+b@c!$;", "region=AT&T%20(é),%20a+b@c!$;/"),
        ("a:b%|", "region=a%253Ab%2525%7C/"),
    ] {
        let table = Scratch::two_regions(&[VECTORS]);
        table.run(update(&format!("region = '{value}'"), "id = 1"));
        assert!(
            added(&table, 3).iter().any(|add| add["path"].as_str().unwrap().starts_with(folder)),
            "{value}"
        );
    }
}

#[test]
fn rules_see_an_empty_partition_value_as_null() {
    let table = Scratch::two_regions(&[("delta.constraints.placed", "region IS NOT NULL")]);
    for set in ["region = ''", "region = '__HIVE_DEFAULT_PARTITION__'"] {
        weir("update", &table)
            .args(&["--set", set])
            .fails(1, &["DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"]);
    }
}

#[test]
fn statistics_that_a_checkpoint_has_only_as_a_struct_survive() {
    let Some(path) = shared("corpus/delta/delta-1.2.1-only-struct-stats") else { return };
    let table = Scratch::copy_of(&path);
    while !table.commit_actions(Vec::new()).is_multiple_of(10) {}
    let files = table.open().files(true).unwrap();
    let bounds: Vec<_> = files
        .iter()
        .filter_map(|file| statistics(&json!(file.add))["maxValues"]["integer"].as_i64())
        .collect();
    assert_eq!((files.len(), bounds.len(), bounds.iter().max()), (12, 12, Some(&11)));
}

/// Flips a bit at the end of each column chunk in turn, which Weir's reader must notice.
#[track_caller]
fn assert_every_chunk_is_checked(file: &std::path::Path) {
    let (bytes, folder) = (fs::read(file).unwrap(), Scratch::empty());
    for chunk in footer(file).row_groups().iter().flat_map(|group| group.columns()) {
        let ((start, length), mut damaged) = (chunk.byte_range(), bytes.clone());
        damaged[(start + length - 1) as usize] ^= 1;
        fs::write(folder.join("damaged.parquet"), damaged).unwrap();
        weir("scan", folder.join("damaged.parquet"))
            .args(&["--format", "arrow"])
            .fails(1, &["checksum"]);
    }
}

#[test]
fn encoded_and_copied_pages_have_checksums() {
    let table = Scratch::two_regions(&[CHANGE_FEED]);
    let metrics =
        weir("update", &table).args(&["--set", "balance = 1", "--where", "id = 3"]).metrics();
    assert_eq!(metrics["chunks_copied"], 6);
    for kind in ["add", "cdc"] {
        assert_every_chunk_is_checked(
            &table.join(table.of_kind(3, kind)[0]["path"].as_str().unwrap()),
        );
    }
    // The page index must point at the pages, which the checksums have moved.
    assert_eq!(count(&table.open(), "id = 13 AND note = '13'", "UTC"), Ok(1));
}

#[test]
fn checkpoints_and_exports_have_checksums() {
    let table = Scratch::two_regions(&[("delta.checkpointInterval", "2")]);
    assert_every_chunk_is_checked(&table.find("_delta_log", ".checkpoint.parquet"));
    let export = table.join("export.parquet");
    weir("scan", &table).args(&["--output", export.to_str().unwrap()]).text();
    assert_every_chunk_is_checked(&export);
}
