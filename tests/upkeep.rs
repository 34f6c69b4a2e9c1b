//! OPTIMIZE and VACUUM, alone and beside other writers.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::support::dimension::metric;
use crate::support::tables::Scratch;
use crate::support::writing::{CHANGE_FEED, ROW_TRACKING, VECTORS, action, delete, update};
use crate::support::{session, weir};

fn vacuum_all() -> Value {
    json!({"vacuum": {"retain_hours": 0, "no_retention_check": true}})
}

fn age(path: &Path, days: u64) {
    File::open(path)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(days * 86_400))
        .unwrap();
}

fn with_ids(table: &Scratch) -> Vec<String> {
    weir("scan", table)
        .args(&["--columns=id,balance,region,_metadata.row_id,_metadata.row_commit_version"])
        .rows()
        .rows
}

#[test]
fn optimize_keeps_rows_ids_and_changes() {
    let table = Scratch::two_regions(&[VECTORS, ROW_TRACKING, CHANGE_FEED]);
    table.run(update("balance = 1", "id IN (3, 4)"));
    table.run(delete("id = 25"));
    let changes = || {
        ["tracked", "feed"].map(|reader| {
            weir("changes", &table).args(&["--from-version=1", "--reader", reader]).rows()
        })
    };
    let before = (with_ids(&table), changes());
    let counts = |purge: bool| {
        let written = table.run(json!({"optimize": {"purge": purge}}));
        (written.version, metric(&written, "numRemovedFiles"), metric(&written, "numAddedFiles"))
    };
    assert_eq!(
        [counts(false), counts(false), counts(true), counts(true)],
        [(Some(5), 2, 1), (None, 0, 0), (Some(6), 1, 1), (None, 0, 0)]
    );
    assert!(
        table.open().files(false).unwrap().iter().all(|file| file.add.deletion_vector.is_none())
    );
    assert_eq!((with_ids(&table), changes()), before);
}

#[test]
fn a_writer_that_races_upkeep_wins_or_fails_and_loses_nothing() {
    for upkeep in [json!({"optimize": {"purge": true}}), vacuum_all()] {
        for writer_is_first in [true, false] {
            let table = Scratch::two_regions(&[VECTORS, ROW_TRACKING]);
            table.run(delete("id = 0"));
            let mut both = [update("balance = 7", "id = 5 AND region = 'east'"), upkeep.clone()]
                .map(|request| table.plan(request, &session(1)).unwrap());
            table.append(40..45, "north");
            if !writer_is_first {
                both.reverse();
            }
            let [first, second] = both.map(|write| write.run());
            assert!(
                first.is_ok()
                    && second
                        .as_ref()
                        .err()
                        .is_none_or(|error| error.to_string().contains("DELTA_CONCURRENT")),
                "{second:?}"
            );
            let updated = usize::from(writer_is_first || second.is_ok());
            assert_eq!(
                weir("scan", &table).args(&["--where=balance = 7"]).rows().rows.len(),
                updated
            );
            assert_eq!(with_ids(&table).len(), 44);
        }
    }
}

#[test]
fn an_append_whose_file_was_vacuumed_does_not_commit() {
    let table = Scratch::two_regions(&[]);
    let append = table.transaction(vec![action(table.add("new.parquet", b"PAR1", 0))]);
    age(&table.join("new.parquet"), 1);
    table.run(vacuum_all());
    assert!(table.try_commit(append).unwrap_err().contains("VACUUM"));
}

#[test]
fn vacuum_takes_only_what_no_retained_version_needs() {
    let (table, outside) = (Scratch::two_regions(&[VECTORS, CHANGE_FEED]), Scratch::empty());
    table.run(update("balance = 1", "id = 3"));
    table.run(delete("region = 'west'"));
    for path in [
        "orphan.parquet",
        "_private/notes",
        "inner/_delta_log/00000000000000000000.json",
        "inner/data.parquet",
    ] {
        fs::create_dir_all(table.join(path).parent().unwrap()).unwrap();
        fs::write(table.join(path), "x").unwrap();
    }
    fs::write(outside.join("theirs.parquet"), "x").unwrap();
    symlink(outside.path(), table.join("link")).unwrap();
    table
        .listing()
        .keys()
        .filter(|path| !path.starts_with(table.join("_delta_log")))
        .for_each(|path| age(path, 8));
    fs::write(table.join("uncommitted.parquet"), "x").unwrap();
    let versions = || {
        (0..5)
            .map(|version| weir("scan", &table).args(&["--version", &version.to_string()]).rows())
            .collect::<Vec<_>>()
    };
    let (files, rows) = (table.listing(), versions());

    weir("vacuum", &table)
        .args(&["--retain-hours=1"])
        .fails(1, &["DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT", "168 hours"]);
    assert!(
        weir("vacuum", &table).args(&["--dry-run"]).text().starts_with("orphan.parquet\nDry run")
    );
    assert_eq!(table.listing(), files);
    assert_eq!(metric(&table.run(json!({"vacuum": {}})), "numDeletedFiles"), 1);
    assert_eq!(versions(), rows);
    assert_eq!(
        weir("changes", &table).args(&["--from-version=3", "--reader=feed"]).rows().rows.len(),
        22
    );

    // The west's file, the change file and the uncommitted one.
    assert_eq!(metric(&table.run(vacuum_all()), "numDeletedFiles"), 3);
    assert_eq!(weir("scan", &table).rows(), rows[4]);
    assert!(
        ["_private/notes", "inner/data.parquet", "link/theirs.parquet"]
            .iter()
            .all(|path| table.join(path).exists())
    );
}

#[test]
fn vacuum_refuses_a_log_that_is_a_link() {
    let (table, outside) = (Scratch::two_regions(&[]), Scratch::empty());
    fs::rename(table.join("_delta_log"), outside.join("log")).unwrap();
    symlink(outside.join("log"), table.join("_delta_log")).unwrap();
    weir("vacuum", &table).fails(1, &["_delta_log", "link"]);
}

#[test]
fn the_log_expires_up_to_a_checkpoint() {
    let table = Scratch::two_regions(&[VECTORS, ("delta.checkpointInterval", "4")]);
    (0..8).for_each(|id| drop(table.run(delete(&format!("id = {id}")))));
    (0..=6).for_each(|version| age(&table.commit_path(version), 31));
    assert_eq!(metric(&table.run(json!({"vacuum": {}})), "numDeletedLogFiles"), 4);
    for version in 4..=10 {
        assert_eq!(
            weir("scan", &table).args(&["--version", &version.to_string()]).rows().rows.len(),
            42 - version
        );
    }
    assert!(!table.commit_path(3).exists());
}
