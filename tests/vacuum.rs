//! VACUUM deletes what is dead, and nothing that it cannot prove to be.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;
use weir_table::Error;

use crate::support::desk::Desk;
use crate::support::dimension::metric;
use crate::support::hooks::{Call, hooked};
use crate::support::tables::Scratch;
use crate::support::writing::{CHANGE_FEED, VECTORS, age, delete, update, vacuum_all};
use crate::support::{shared, weir};

fn age_all(table: &Scratch) {
    table.listing().keys().for_each(|path| age(path, 40));
}

fn row_count(table: &Scratch) -> usize {
    weir("scan", table).rows().rows.len()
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
    // Four commits, and their checksums.
    assert_eq!(metric(&table.run(json!({"vacuum": {}})), "numDeletedLogFiles"), 8);
    for version in 4..=10 {
        assert_eq!(
            weir("scan", &table).args(&["--version", &version.to_string()]).rows().rows.len(),
            42 - version
        );
    }
    assert!(!table.commit_path(3).exists());
}

#[test]
fn no_link_leads_vacuum_to_a_needed_file() {
    let table = Scratch::two_regions(&[]);
    fs::create_dir(table.join("real")).unwrap();
    fs::rename(table.join("from-0.parquet"), table.join("real/other-name.parquet")).unwrap();
    age_all(&table);
    symlink("real/other-name.parquet", table.join("from-0.parquet")).unwrap();
    symlink("_delta_log", table.join("log")).unwrap();
    symlink(".", table.join("itself")).unwrap();
    assert_eq!(metric(&table.run(vacuum_all()), "numDeletedFiles"), 0);
    assert_eq!(row_count(&table), 40);
}

#[test]
fn a_path_that_cannot_be_resolved_stops_vacuum_before_any_delete() {
    for path in
        ["dbfs:/mnt/t/from-0.parquet", "hdfs://host/t/from-0.parquet", "/moved/t/from-0.parquet"]
    {
        let table = Scratch::two_regions(&[]);
        table.edit_commit(1, "from-0.parquet", path);
        fs::write(table.join("orphan.parquet"), "x").unwrap();
        age_all(&table);
        let files = table.listing();
        weir("vacuum", &table).fails(1, &["deleted nothing", path]);
        assert_eq!(table.listing(), files);
    }
}

#[test]
fn a_file_that_the_log_spells_in_another_way_is_kept() {
    let elsewhere = Scratch::empty();
    for spelling in ["file:{}/from-0.parquet", "./x/../from-0.parquet", "{mount}/from-0.parquet"] {
        let (table, mount) = (Scratch::two_regions(&[]), elsewhere.join("mount"));
        fs::create_dir(table.join("x")).unwrap();
        drop(fs::remove_file(&mount));
        symlink(table.path(), &mount).unwrap();
        let path = spelling.replace("{}", table.path().to_str().unwrap());
        table.edit_commit(1, "from-0.parquet", &path.replace("{mount}", mount.to_str().unwrap()));
        table.run(vacuum_all());
        assert_eq!(row_count(&table), 40, "{spelling}");
    }
}

#[test]
fn each_call_of_a_vacuum_fails_in_turn_and_no_live_file_goes() {
    let original = Scratch::two_regions(&[VECTORS, ("delta.checkpointInterval", "2")]);
    original.edit_commit(1, "from-0.parquet", "./from-0.parquet");
    original.run(delete("id = 21"));
    original.run(update("balance = 1", "region = 'west'"));
    let rows = weir("scan", &original).rows();
    for failing in 0.. {
        let table = Scratch::copy_of(original.path());
        age_all(&table);
        let (files, mut calls) = (table.listing(), 0..);
        let (session, calls_made) = hooked(move |_| {
            if calls.next() == Some(failing) { Err(std::io::Error::other("EIO")) } else { Ok(()) }
        });
        let result = table.plan(vacuum_all(), &session).and_then(|vacuum| vacuum.run());
        assert_eq!(weir("scan", &table).rows(), rows, "call {failing}: {result:?}");
        if result.as_ref().is_err_and(|error| !matches!(error, Error::Unfinished { .. })) {
            assert_eq!(table.listing(), files, "call {failing}: {result:?}");
        }
        if calls_made() <= failing {
            return assert!(failing > 20 && metric(&result.unwrap(), "numDeletedFiles") == 2);
        }
    }
}

#[test]
fn a_vacuum_that_is_cancelled_says_whether_it_had_begun() {
    for (moment, has_begun) in [(Call::Walk, false), (Call::Finish("3.json".into()), true)] {
        let table = Scratch::two_regions(&[]);
        fs::write(table.join("orphan.parquet"), "x").unwrap();
        let cancellation =
            std::sync::Arc::new(std::sync::OnceLock::<weir_engine::exec::Cancellation>::new());
        let own = cancellation.clone();
        let (session, _) = hooked(move |call| {
            if call.is(&moment) {
                own.get().unwrap().cancel();
            }
            Ok(())
        });
        cancellation.set(session.context.cancellation.clone()).unwrap();
        let error = table.plan(vacuum_all(), &session).unwrap().run().unwrap_err();
        let outcome = (matches!(error, Error::Unfinished { .. }), table.commit_path(3).exists());
        assert_eq!(outcome, (has_begun, has_begun), "{error}");
    }
}

#[test]
fn a_cursor_in_the_tables_folder_survives() {
    let table = Scratch::two_regions(&[CHANGE_FEED]);
    fs::create_dir(table.join("state")).unwrap();
    let cursors =
        ["state/hourly", "c.bin", "c.parquet", "weir-draft-c"].map(|name| table.join(name));
    for cursor in &cursors {
        weir("changes", &table)
            .args(&["--reader=feed", "--cursor", cursor.to_str().unwrap()])
            .text();
    }
    fs::write(table.join("state/notes.json"), "{}").unwrap();
    assert_eq!(metric(&table.run(vacuum_all()), "numDeletedFiles"), 1);
    assert!(cursors.iter().all(|cursor| cursor.exists()));
}

#[test]
fn a_retention_that_is_negative_or_misspelt_stops_vacuum_until_it_is_mended() {
    for retention in ["interval -1 days", "interval 30 dayz"] {
        let desk = Desk::new();
        desk.write("id\n1\n", " --property=delta.deletedFileRetentionDuration=interval 9 days");
        desk.write("id\n2\n", " --mode=overwrite");
        let first = desk.table().join("_delta_log/00000000000000000000.json");
        fs::write(
            &first,
            fs::read_to_string(&first).unwrap().replace("interval 9 days", retention),
        )
        .unwrap();
        for checksum in 0..2 {
            fs::remove_file(desk.table().join(format!("_delta_log/{checksum:020}.crc"))).unwrap();
        }
        for command in ["vacuum", "delete --where=id = 2"] {
            desk.refuses(command, &["delta.deletedFileRetentionDuration", retention, "a duration"]);
        }
        desk.run("alter --set=delta.deletedFileRetentionDuration=interval 9 days");
        desk.run("vacuum");
        assert_eq!(desk.rows(" --version=0"), ["1"]);
    }
}

#[test]
fn drafts_in_the_log_and_empty_partition_folders_go() {
    let table = Scratch::two_regions(&[]);
    table.run(update("region = 'north'", "region = 'east'"));
    table.run(delete("region = 'north'"));
    let drafts = ["weir-draft-Ab12Cd", ".weir-Ab12Cd", ".3f1c2a9e-7b1d-4c55-9a10-0e6d2f8b4c71.tmp"];
    drafts.iter().for_each(|name| fs::write(table.join("_delta_log").join(name), "x").unwrap());
    for folder in ["region=south/day=1", "exports"] {
        fs::create_dir_all(table.join(folder)).unwrap();
    }
    assert_eq!(metric(&table.run(vacuum_all()), "numDeletedLogFiles"), 3);
    let left =
        ["region=north", "region=south", "exports"].map(|folder| table.join(folder).exists());
    assert_eq!((left, row_count(&table)), ([false, false, true], 20));
}

#[test]
fn only_the_sidecars_of_no_remaining_checkpoint_go() {
    // Each table with the number of sidecars that its last checkpoint names.
    for (name, needed) in
        [("v2-checkpoints-json-with-sidecars", 2), ("v2-classic-checkpoint-parquet", 1)]
    {
        let Some(original) = shared(&format!("corpus/delta/{name}")) else { return };
        let table = Scratch::copy_of(&original);
        let (rows, sidecars) = (weir("scan", &table).rows(), table.join("_delta_log/_sidecars"));
        fs::write(sidecars.join("orphan.parquet"), "x").unwrap();
        age_all(&table);
        fs::write(sidecars.join("in-progress.parquet"), "x").unwrap();
        table.run(json!({"vacuum": {}}));
        let left =
            ["orphan", "in-progress"].map(|name| sidecars.join(format!("{name}.parquet")).exists());
        assert_eq!((left, weir("scan", &table).rows()), ([false, true], rows), "{name}");
        assert_eq!(fs::read_dir(&sidecars).unwrap().count(), needed + 1, "{name}");
    }
}
