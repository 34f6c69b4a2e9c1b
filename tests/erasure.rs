//! Rows chosen by a file of keys, and keys that a target forgets.

use std::fs;
use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Float64Array, Int32Array, StringArray};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};
use weir_table::Written;

use crate::support::dimension::{Dimension, events, metric, spelled};
use crate::support::tables::{Scratch, batch, layout};
use crate::support::writing::{VECTORS, vacuum_all};
use crate::support::{starved_session, weir};

fn key_file(folder: &Scratch, text: &str) -> String {
    fs::write(folder.join("keys.csv"), text).unwrap();
    folder.join("keys.csv").to_str().unwrap().into()
}

fn forget(target: &Dimension, keys: &str) -> Written {
    target.table.run(json!({"forget": {"keys_from": key_file(&target.sources, keys)}}))
}

/// Every file under the table as text, with those of Parquet decoded.
fn everything_stored(table: &Scratch) -> String {
    let text = |path: &std::path::PathBuf| {
        let bytes = fs::read(path).unwrap();
        if !bytes.starts_with(b"PAR1") {
            return String::from_utf8_lossy(&bytes).into_owned();
        }
        // The debug form of a longer array leaves values out.
        let reader = ParquetRecordBatchReaderBuilder::try_new(fs::File::open(path).unwrap())
            .unwrap()
            .with_batch_size(10);
        let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
        format!("{batches:?}{}", String::from_utf8_lossy(&bytes))
    };
    table.listing().keys().map(text).collect()
}

#[test]
fn a_file_of_keys_chooses_rows_and_skips_files() {
    let (table, folder) = (Scratch::two_regions(&[VECTORS]), Scratch::empty());
    let keys = key_file(
        &folder,
        "\u{feff}Region;ID;why\r\neast;3;a\r\neast;3;again\r\neast;25;b\r\neast;7;c\r\n",
    );
    let with_keys =
        |command| weir(command, &table).args(&["--keys-from", &keys, "--on", "id,region"]);
    let count: Value = serde_json::from_str(&with_keys("count").args(&["--json"]).text()).unwrap();
    assert_eq!(count, json!({"version": 2, "count": 2, "keys_unmatched": 1}));
    assert_eq!(with_keys("scan").args(&["--columns=id", "--where=id > 3"]).text(), "id\n7\n");

    fs::write(table.join("from-20.parquet"), "the other region's file is never opened").unwrap();
    assert!(
        with_keys("update")
            .args(&["--set=balance = 5"])
            .text()
            .starts_with("Committed version 3: 2 rows updated. 1 key matched nothing.")
    );
    assert_eq!(
        weir("scan", &table)
            .args(&["--columns=id", "--where=region = 'east' AND balance = 5"])
            .rows()
            .rows,
        ["3", "7"]
    );
    assert!(with_keys("delete").text().starts_with("Committed version 4: 2 rows deleted."));
    assert_eq!(weir("count", &table).args(&["--where=region = 'east'"]).text(), "18\n");

    for (text, cause) in
        [("id,region\n,east\n", "NULL"), ("id\n1\n", "region"), ("id,region\n1.5,east\n", "1.5")]
    {
        key_file(&folder, text);
        with_keys("delete").fails(1, &[cause]);
    }
    key_file(&folder, "id,region\n");
    assert!(with_keys("delete").text().starts_with("Nothing to commit"));
    assert_eq!(with_keys("count").text(), "0\n");
}

#[test]
fn a_key_in_parquet_is_never_rounded() {
    let (table, folder) = (Scratch::two_regions(&[]), Scratch::empty());
    let count = |key: ArrayRef| {
        folder.data_file("keys.parquet", &batch(&[("id", key)]), layout(1, 1));
        weir("count", &table).args(&[
            "--on=id",
            "--keys-from",
            folder.join("keys.parquet").to_str().unwrap(),
        ])
    };
    assert_eq!(count(Arc::new(Int32Array::from(vec![8]))).text(), "1\n");
    assert_eq!(count(Arc::new(StringArray::from(vec!["8"]))).text(), "1\n");
    count(Arc::new(StringArray::from(vec!["8.7"]))).fails(1, &["CAST_INVALID_INPUT"]);
    count(Arc::new(Float64Array::from(vec![8.7]))).fails(1, &["double", "bigint"]);
    count(Arc::new(Decimal128Array::from(vec![87]).with_precision_and_scale(2, 1).unwrap()))
        .fails(1, &["decimal(2,1)"]);
}

#[test]
fn a_forgotten_key_stays_away_until_a_later_event() {
    for scd in [1, 2] {
        let target = Dimension::new("c string, p string", json!({"scd": scd}));
        let history = events("U10 a, U20 a, D30, U40 b, D50, D60");
        let other = json!({"id": 2, "op": "U", "seq": 5, "c": "k"});
        target.apply(&[history.clone(), vec![other]].concat());
        let kept: Vec<_> = target.rows().into_iter().filter(|row| row["id"] == 2).collect();
        assert_eq!(metric(&forget(&target, "id\n1\n99\n"), "numKeysUnmatched"), 1);
        assert_eq!((target.rows(), target.table.open().version()), (kept.clone(), Some(1)));

        for repeated in [history, events("U5 z, U55 z, U60 z")] {
            target.try_apply(&repeated, json!({}), &starved_session()).unwrap();
            assert_eq!(target.rows(), kept);
        }
        target.apply(&events("U40 b, U70 n"));
        target.apply(&events("U45 z"));
        let own: Vec<_> = target.rows().into_iter().filter(|row| row["id"] == 1).collect();
        assert!(own.len() == 1 && own[0]["c"] == "n" && (scd == 1 || spelled(own) == "n-[70,)@70"));
    }
}

#[test]
fn after_forget_purge_and_vacuum_no_file_holds_an_erased_value() {
    let target =
        Dimension::new("c string, p string", json!({"track_history": ["c"], "ignore_null": ["p"]}));
    // The erased keys have each column's least and greatest values, and the hidden rows too.
    for seq in 0..12 {
        let event = |id: i64| {
            let mark = ["A-secret", "kept", "z-secret"][id as usize % 3];
            json!({"id": id, "op": "U", "seq": seq, "c": format!("{mark} {}", seq / 3), "p": format!("{mark} {seq}")})
        };
        target.apply(&(0..30).filter(|id| (id + seq) % 4 > 0).map(event).collect::<Vec<_>>());
    }
    let kept: Vec<_> =
        target.rows().into_iter().filter(|row| row["id"].as_i64().unwrap() % 3 == 1).collect();
    forget(
        &target,
        &(0..30)
            .filter(|id| id % 3 != 1)
            .fold("id\n".to_owned(), |text, id| format!("{text}{id}\n")),
    );
    assert!(everything_stored(&target.table).contains("secret"));

    target.table.run(json!({"optimize": {"purge": true}}));
    target.table.run(vacuum_all());
    let stored = everything_stored(&target.table);
    assert!(stored.contains("kept 11") && !stored.contains("secret"));
    assert_eq!(target.rows(), kept);
    target.apply(&[json!({"id": 1, "op": "U", "seq": 12, "c": "later"})]);
    assert_eq!(target.rows().len(), kept.len() + 1);
}

#[test]
fn a_target_that_a_catalog_created_without_columns_logs_no_values() {
    let target = Dimension::new("c string, p string", json!({}));
    target.precreate(&[], &[], json!({"delta.enableDeletionVectors": "true"}));
    target.apply(&[json!({"id": 1, "op": "U", "seq": 1, "c": "secret"})]);
    assert!(!fs::read_to_string(target.table.commit_path(1)).unwrap().contains("secret"));
}
