//! Scans that other Delta engines got wrong.

use rand::prelude::*;
use serde_json::json;
use weir_planner::ScanRequest;

use crate::support::count;
use crate::support::recorder::Recorder;
use crate::support::rows::Rows;
use crate::support::tables::{Scratch, layout, numbered};
use crate::support::writing::{VECTORS, delete, update};
use crate::support::{shared, weir};

fn numbers(csv: &str) -> Vec<i64> {
    let mut numbers: Vec<_> = csv.lines().skip(1).map(|line| line.parse().unwrap()).collect();
    numbers.sort();
    numbers
}

/// One file of `0..rows`, without the multiples of three.
fn thinned(rows: i64, group_rows: usize) -> Scratch {
    let table = Scratch::create_numbered();
    let add = table.data_file("a.parquet", &numbered(0..rows), layout(group_rows, group_rows / 5));
    table.commit(1, &[table.delete(add, 1, (0..rows as u64).step_by(3))]);
    table
}

#[test]
fn row_index_and_file_path_alone_are_true_and_read_no_data() {
    let table = Scratch::create(
        &[("id", json!("long")), ("text", json!("string")), ("p", json!("integer"))],
        &["p"],
    );
    let file = |p: u32| {
        let mut add = table.data_file(&format!("{p}.parquet"), &numbered(0..5), layout(2, 2));
        add["add"]["partitionValues"] = json!({"p": p.to_string()});
        table.delete(add, p, [0, p.into()])
    };
    table.commit(1, &[file(1), file(2)]);
    let scan = || {
        weir("scan", &table).args(&[
            "--columns",
            "_metadata.row_index,_metadata.file_path",
            "--where",
            "p = 2",
        ])
    };
    let path = table.join("2.parquet").canonicalize().unwrap();
    let lines = [1, 3, 4].map(|row| format!("{row},file:{}\n", path.display()));
    assert_eq!(scan().text(), format!("row_index,file_path\n{}", lines.concat()));
    let metrics = scan().metrics();
    assert_eq!([&metrics["pages_read"], &metrics["files_skipped"]], [0, 1]);
}

#[test]
fn a_shallow_clone_finds_its_vectors_under_its_own_root() {
    let (source, clone) = (Scratch::create_numbered(), Scratch::create_numbered());
    let outside = |name: &str, first: i64| {
        let mut add = source.data_file(name, &numbered(first..first + 4), layout(10, 10));
        add["add"]["path"] =
            format!("file:{}", source.join(name).display()).replace(' ', "%20").into();
        add
    };
    // The source has a vector of the same name, for other rows.
    source.delete(json!({}), 1, [3]);
    let own = clone.delete(outside("a b.parquet", 0), 1, [0]);
    let mut inherited = source.delete(outside("c.parquet", 10), 2, [1, 2]);
    std::fs::rename(source.find("", "2.bin"), source.join("100% moved.bin")).unwrap();
    inherited["add"]["deletionVector"]["storageType"] = "p".into();
    inherited["add"]["deletionVector"]["pathOrInlineDv"] =
        format!("file://{}/100%25%20moved.bin", source.path().display()).into();
    clone.commit(1, &[own, inherited]);
    assert_eq!(numbers(&weir("scan", &clone).args(&["--columns", "id"]).text()), [1, 2, 3, 10, 13]);
}

#[test]
fn any_filter_limit_or_split_gives_the_same_rows() {
    let (table, rng) = (thinned(300_000, 7000), &mut StdRng::seed_from_u64(1));
    for threads in ["1", "2", "5"] {
        let from = rng.random_range(0..100_000);
        let condition = format!("id >= {from} AND text LIKE '%7'");
        let expected: Vec<i64> = (from..300_000).filter(|id| id % 3 != 0 && id % 10 == 7).collect();
        let scan = || {
            weir("scan", &table).args(&[
                "--columns",
                "id",
                "--threads",
                threads,
                "--where",
                &condition,
            ])
        };
        assert_eq!(numbers(&scan().text()), expected);
        assert_eq!(scan().metrics()["splits_read"] == 1, threads == "1");

        let mut limited = numbers(&scan().args(&["--limit", "9000"]).text());
        limited.dedup();
        assert!(
            limited.len() == 9000 && limited.iter().all(|id| expected.binary_search(id).is_ok())
        );
    }
    assert_eq!(
        numbers(&weir("scan", &table).args(&["--columns", "id", "--limit", "3"]).text()),
        [1, 2, 4]
    );
}

#[test]
fn positions_count_from_the_start_of_the_file_past_pruned_row_groups() {
    let table = thinned(1000, 100);
    let scan = || {
        weir("scan", &table).args(&[
            "--columns",
            "id,_metadata.row_index",
            "--where",
            "id BETWEEN 749 AND 753",
        ])
    };
    assert_eq!(scan().text(), "id,row_index\n749,749\n751,751\n752,752\n");
    assert_eq!(scan().metrics()["row_groups_skipped"], 9);
}

#[test]
fn count_subtracts_each_vector_and_reads_only_files_without_statistics() {
    let table = thinned(1000, 100);
    assert_eq!(weir("count", &table).text(), "666\n");
    assert_eq!(weir("count", &table).metrics()["splits_read"], 0);

    let mut uncounted = table.data_file("b.parquet", &numbered(0..10), layout(4, 4));
    uncounted["add"]["stats"].take();
    table.commit(2, &[table.delete(uncounted, 2, [9])]);
    assert_eq!(weir("count", &table).text(), "675\n");
    assert_eq!(weir("count", &table).metrics()["splits_read"], 1);
}

#[test]
fn the_first_rows_load_only_the_vectors_of_the_files_that_hold_them() {
    let table = Scratch::create_numbered();
    table.data_file("rows", &numbered(0..4), layout(10, 10));
    let bytes = std::fs::read(table.join("rows")).unwrap();
    let file =
        |number| table.delete(table.add(&format!("{number:04}.parquet"), &bytes, 4), number, [1]);
    table.commit(1, &(0..2000).map(file).collect::<Vec<_>>());
    let (rows, record) =
        Recorder::scan(table.path(), ScanRequest { limit: Some(5), ..Default::default() }, 4);
    assert_eq!(rows, 5);
    assert_eq!(record.opened.iter().filter(|name| name.ends_with(".bin")).count(), 2);
    assert_eq!(record.opened.len(), 4);
}

#[test]
fn vectors_apply_after_their_writing_was_switched_off_and_a_checkpoint_followed() {
    let Some(oracle) = shared("oracle") else { return };
    let scan = || weir("scan", oracle.join("tables/dv_disabled"));
    assert_eq!(scan().rows(), Rows::from_file(&oracle.join("rows/dv_disabled-all.arrow")));
    assert_ne!(scan().metrics()["rows_deleted"], 0);
}

#[test]
fn a_delete_behind_skipped_pages_takes_exactly_its_row() {
    let table = Scratch::accounts(&[VECTORS]);
    table.append(0..9000, "east");
    let metrics = weir("delete", &table).args(&["--where", "id = 8765"]).metrics();
    assert!(metrics["pages_read"].as_u64() <= Some(2), "{metrics}");
    assert_eq!(
        [count(&table.open(), "id >= 0", "UTC"), count(&table.open(), "id = 8765", "UTC")],
        [Ok(8999), Ok(0)]
    );
}

#[test]
fn a_second_delete_replaces_only_its_own_files_vector() {
    let table = Scratch::two_regions(&[VECTORS]);
    table.run(delete("id IN (1, 21)"));
    let vectors = |table: &Scratch| -> Vec<_> {
        table
            .open()
            .files(false)
            .unwrap()
            .into_iter()
            .map(|file| json!(file.add.deletion_vector))
            .collect()
    };
    let before = vectors(&table);
    table.run(delete("id = 2"));
    assert_eq!(table.actions(4)[1]["remove"]["deletionVector"], before[0]);
    assert_eq!(vectors(&table)[1], before[1]);
    assert_eq!(
        [count(&table.open(), "id >= 0", "UTC"), count(&table.open(), "id IN (1, 2, 21)", "UTC")],
        [Ok(37), Ok(0)]
    );
}

#[test]
fn rows_whose_condition_is_null_stay_as_they_are() {
    for properties in [&[VECTORS][..], &[]] {
        let table = Scratch::two_regions(properties);
        table.run(update("balance = NULL", "id % 2 = 0"));
        table.run(update("note = 'hit'", "balance = 0 AND id < 9"));
        table.run(delete("NOT (balance = 1)"));
        assert_eq!(
            [
                count(&table.open(), "id >= 0", "UTC"),
                count(&table.open(), "note = string(id)", "UTC")
            ],
            [Ok(20), Ok(20)]
        );
    }
}
