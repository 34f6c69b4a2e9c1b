//! A writer that pauses while others commit, checkpoint and vacuum reports only what readers see.

use std::fs::{self, File};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::json;
use weir_table::{Error, Written};

use crate::support::hooks::{Call, paused_at};
use crate::support::tables::Scratch;
use crate::support::writing::{VECTORS, age, update, vacuum_all};
use crate::support::{count, weir};

/// Updates one row in the east, pausing at `moment` for `others`. It also returns whether the row changed.
fn paused_update(
    moment: Call,
    others: impl FnOnce(&Scratch) + Send + 'static,
) -> (weir_table::Result<Written>, bool, Arc<Scratch>) {
    let short_log =
        [("delta.checkpointInterval", "2"), ("delta.logRetentionDuration", "0 seconds")];
    let table = Arc::new(Scratch::two_regions(&[&[VECTORS][..], &short_log].concat()));
    let shared = table.clone();
    let session = paused_at(moment, move || others(&shared));
    let result =
        table.plan(update("balance = 7", "region = 'east' AND id = 1"), &session).unwrap().run();
    assert_eq!(weir("scan", &*table).rows().rows.len(), 40);
    (result, count(&table.open(), "balance = 7", "UTC") == Ok(1), table)
}

/// Commits in the west, and then expires the log as Spark does, with no notice and no data file deleted.
fn expire_the_log(table: &Scratch) {
    (0..4).for_each(|_| _ = table.run(update("balance = 1", "region = 'west' AND id = 21")));
    let expired = |path: &&std::path::PathBuf| {
        let name = path.file_name().unwrap().to_str().unwrap();
        name.starts_with('0') && *name < *format!("{:020}", 6)
    };
    table.listing().keys().filter(expired).for_each(|path| fs::remove_file(path).unwrap());
}

#[test]
fn a_writer_whose_version_expired_before_its_commit_loses() {
    for moment in [Call::Finished(".parquet".into()), Call::Finish("3.json".into())] {
        let (result, has_changed, table) = paused_update(moment.clone(), expire_the_log);
        assert!(matches!(result, Err(Error::Conflict(_))), "{moment:?}: {result:?}");
        assert!(!has_changed && !table.commit_path(3).exists(), "{moment:?}");
    }
}

#[test]
fn a_commit_that_expired_before_its_writer_heard_of_it_is_reported() {
    let (result, has_changed, _) = paused_update(Call::Finished("3.json".into()), expire_the_log);
    assert_eq!((result.unwrap().version, has_changed), (Some(3), true));
}

#[test]
fn a_writer_whose_files_a_vacuum_took_loses_at_any_moment() {
    for moment in [
        Call::Finish(".parquet".into()),
        Call::Finished(".bin".into()),
        Call::Finish("3.json".into()),
    ] {
        let (result, has_changed, _) =
            paused_update(moment.clone(), |table| _ = table.run(vacuum_all()));
        assert!(
            matches!(result, Err(Error::Conflict(_))) && !has_changed,
            "{moment:?}: {result:?}"
        );
    }
}

#[test]
fn a_writer_that_stalls_for_longer_than_the_default_retention_loses() {
    let (result, ..) = paused_update(Call::Finish("3.json".into()), |table| {
        age(&table.find("region=east", ".parquet"), 8);
        table.run(json!({"vacuum": {}}));
    });
    assert!(matches!(result, Err(Error::Conflict(_))), "{result:?}");
}

#[test]
fn a_vacuum_that_takes_only_older_files_does_not_stop_a_writer() {
    let (result, has_changed, _) = paused_update(Call::Finish("3.json".into()), |table| {
        let orphan = File::create(table.join("orphan.parquet")).unwrap();
        orphan.set_modified(SystemTime::now() - Duration::from_secs(7200)).unwrap();
        table.run(json!({"vacuum": {"retain_hours": 1, "no_retention_check": true}}));
    });
    assert_eq!((result.unwrap().version, has_changed), (Some(4), true));
}

/// What Spark leaves between its check that version 3 is free and its rename.
fn sparks_temporary_commit(table: &Scratch) -> std::path::PathBuf {
    let path =
        table.join(&format!("_delta_log/.{:020}.json.3f1c2a9e-7b1d-4c55-9a10-0e6d2f8b4c71.tmp", 3));
    fs::write(&path, json!({"commitInfo": {"operation": "WRITE"}}).to_string()).unwrap();
    path
}

#[test]
fn a_commit_that_spark_renames_over_is_made_again() {
    let (result, has_changed, _) = paused_update(Call::Finished("3.json".into()), |table| {
        fs::rename(sparks_temporary_commit(table), table.commit_path(3)).unwrap()
    });
    assert_eq!((result.unwrap().version, has_changed), (Some(4), true));
}

#[test]
fn a_rename_that_spark_has_still_to_make_cannot_replace_a_reported_commit() {
    let (result, _, table) =
        paused_update(Call::Finish("3.json".into()), |table| _ = sparks_temporary_commit(table));
    assert_eq!(result.unwrap().version, Some(3));
    assert!(table.listing().keys().all(|path| path.extension().is_none_or(|own| own != "tmp")));
}
