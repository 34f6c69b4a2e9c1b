//! The commit path: conflicts, retries, features, batches and checkpoints.

use std::fs;

use serde_json::{Value, json};
use weir_planner::actions::Action;

use crate::support::tables::Scratch;
use crate::support::writing::{
    ROW_TRACKING, TIMESTAMPS, VECTORS, action, creation, delete, field, update,
};
use crate::support::{count, session, weir};

fn domain(name: &str, removed: bool) -> Action {
    action(json!({"domainMetadata": {"domain": name, "configuration": "{}", "removed": removed}}))
}

fn with_schema(table: &Scratch, change: impl FnOnce(&mut Vec<Value>)) -> Action {
    let mut metadata = table.open().head().unwrap().0.metadata;
    let mut schema: Value = serde_json::from_str(&metadata.schema_string).unwrap();
    change(schema["fields"].as_array_mut().unwrap());
    metadata.schema_string = schema.to_string();
    metadata.into()
}

fn with_feature(table: &Scratch, feature: &str) -> Action {
    let mut protocol = table.open().head().unwrap().0.protocol;
    protocol.writer_features.get_or_insert_default().push(feature.into());
    protocol.into()
}

/// Plans an update of one row in the partition `east`. It is run only after `rival` has committed.
fn overtaken_update<T>(rival: impl FnOnce(&Scratch) -> T) -> (Scratch, weir_table::WriteCommand) {
    let table = Scratch::two_regions(&[VECTORS, ROW_TRACKING, TIMESTAMPS]);
    let mut request = update("balance = 1", "region = 'east' AND id = 3");
    request["commit"] = json!({"app_id": "job", "batch_id": 1});
    let late = table.plan(request, &session(1)).unwrap();
    rival(&table);
    (table, late)
}

#[track_caller]
fn assert_update_conflicts<T>(conflict: &str, rival: impl FnOnce(&Scratch) -> T) {
    let (table, late) = overtaken_update(rival);
    let (files, error) = (table.listing(), late.run().unwrap_err());
    assert!(error.to_string().contains(conflict), "{error}");
    assert_eq!(table.listing(), files);
}

#[track_caller]
fn assert_update_commits<T>(rival: impl FnOnce(&Scratch) -> T) {
    let (table, late) = overtaken_update(rival);
    assert_eq!(late.run().unwrap().version, Some(4));
    let changed = "balance = 1 AND _metadata.row_id = 3 AND _metadata.row_commit_version = 4";
    assert_eq!(count(&table.open(), changed, "UTC"), Ok(1));
    let [theirs, ours] = [3, 4].map(|version| table.actions(version)[0]["commitInfo"].clone());
    assert!(
        ours["inCommitTimestamp"].as_i64() > theirs["inCommitTimestamp"].as_i64()
            && ours["readVersion"] == 2
    );
    let files = table.open().files(true).unwrap();
    let mut ids: Vec<_> = files
        .iter()
        .map(|file| (file.add.base_row_id.unwrap(), file.physical_rows().unwrap() as i64))
        .collect();
    ids.sort();
    assert!(ids.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0), "{ids:?}");
}

#[test]
fn update_commits_after_an_append_to_another_partition() {
    assert_update_commits(|table| table.append(40..50, "west"));
}

#[test]
fn update_commits_after_an_update_in_another_partition() {
    assert_update_commits(|table| table.run(update("balance = 9", "region = 'west' AND id = 21")));
}

#[test]
fn update_commits_after_a_known_feature_and_another_domain() {
    assert_update_commits(|table| {
        table.commit_actions(vec![with_feature(table, "appendOnly"), domain("other", false)])
    });
}

#[test]
fn update_commits_after_a_new_identity_high_water_mark() {
    assert_update_commits(|table| {
        table.commit_actions(vec![with_schema(table, |fields| {
            fields[0]["metadata"]["delta.identity.highWaterMark"] = 5.into()
        })])
    });
}

#[test]
fn update_conflicts_with_an_append_of_its_row() {
    assert_update_conflicts("ConcurrentAppendException", |table| table.append(3..5, "east"));
}

#[test]
fn update_conflicts_with_a_delete_of_its_row() {
    assert_update_conflicts("ConcurrentAppendException", |table| {
        table.run(delete("region = 'east' AND id = 3"))
    });
}

#[test]
fn update_conflicts_with_a_delete_of_its_partition() {
    assert_update_conflicts("ConcurrentDeleteReadException", |table| {
        table.run(delete("region = 'east'"))
    });
}

#[test]
fn update_conflicts_with_a_new_column() {
    assert_update_conflicts("MetadataChangedException", |table| {
        table.commit_actions(vec![with_schema(table, |fields| fields.push(field("more", "long")))])
    });
}

#[test]
fn update_conflicts_with_an_unknown_feature() {
    assert_update_conflicts("ProtocolChangedException", |table| {
        table.commit_actions(vec![with_feature(table, "novelty")])
    });
}

#[test]
fn update_conflicts_with_its_own_applications_batch() {
    assert_update_conflicts("ConcurrentTransactionException", |table| {
        table.commit_actions(vec![action(json!({"txn": {"appId": "job", "version": 1}}))])
    });
}

#[test]
fn only_one_of_two_creations_or_domain_changes_wins() {
    let table = Scratch::accounts(&[]);
    assert!(table.try_commit(creation(&[])).unwrap_err().contains("ProtocolChangedException"));
    let [same, other] = ["mine", "yours"].map(|name| table.transaction(vec![domain(name, false)]));
    table.commit_actions(vec![domain("mine", false)]);
    assert!(table.try_commit(same).unwrap_err().contains("changed the domain mine"));
    assert_eq!(table.try_commit(other), Ok(2));
}

#[test]
fn commit_timestamps_rise_past_a_clock_that_ran_ahead() {
    let table = Scratch::two_regions(&[TIMESTAMPS]);
    table.commit(3, &[json!({"commitInfo": {"inCommitTimestamp": 9_000_000_000_000i64}})]);
    table.run(delete("id = 1"));
    assert_eq!(table.actions(4)[0]["commitInfo"]["inCommitTimestamp"], 9_000_000_000_001i64);
}

#[test]
fn an_unknown_writer_feature_is_refused_by_name() {
    let table = Scratch::two_regions(&[]);
    table.commit_actions(vec![with_feature(&table, "icebergCompatV9")]);
    weir("delete", &table).args(&["--all"]).fails(1, &["icebergCompatV9"]);
    assert_eq!(weir("count", &table).text(), "40\n");
}

#[test]
fn a_batch_is_applied_once() {
    let table = Scratch::two_regions(&[]);
    let run = |batch| {
        weir("update", &table)
            .args(&["--set", "balance = balance + 1", "--app-id", "job", "--batch-id", batch])
            .text()
    };
    let said = ["7", "7", "6", "8"].map(|batch| run(batch).lines().next().unwrap().to_owned());
    let again = "Nothing to do: this application has already applied batch 7.";
    assert_eq!(
        said,
        [
            "Committed version 3: 40 rows updated.",
            again,
            again,
            "Committed version 4: 40 rows updated."
        ]
    );
    assert_eq!(count(&table.open(), "balance = 2", "UTC"), Ok(40));
}

#[test]
fn a_checkpoint_stands_in_for_the_log_before_it() {
    let table = Scratch::two_regions(&[VECTORS, ROW_TRACKING, ("delta.checkpointInterval", "5")]);
    let tagged = json!({"add": {"path": "from-0.parquet", "partitionValues": {"region": null}, "size": 1, "tags": {"k": "v"}, "stats": "{\"numRecords\":20}"}});
    let batch = json!({"txn": {"appId": "job", "version": 4}});
    table.commit_actions(vec![
        domain("kept", false),
        domain("gone", false),
        action(batch),
        action(tagged),
    ]);
    table.commit_actions(vec![domain("gone", true)]);
    (20..26).for_each(|id| drop(table.run(delete(&format!("id = {id}")))));
    let rows = weir("scan", &table).rows();
    let log = table
        .listing()
        .into_keys()
        .filter(|path| path.to_str().unwrap().contains("_delta_log/0000000000000000000"));
    log.for_each(|path| fs::remove_file(path).unwrap());
    assert_eq!(weir("scan", &table).rows(), rows);

    let checkpoint = table.find("_delta_log", "10.checkpoint.parquet");
    let listed = |columns, condition| {
        weir("scan", &checkpoint).args(&["--columns", columns, "--where", condition]).rows().rows
    };
    assert_eq!(
        listed("domainMetadata.domain", "domainMetadata IS NOT NULL"),
        ["'delta.rowTracking'", "'kept'"]
    );
    assert_eq!(listed("txn.appId,txn.version", "txn IS NOT NULL"), ["'job' 4"]);
    assert_eq!(
        listed("remove.deletionVector.cardinality", "remove IS NOT NULL"),
        ["1", "2", "3", "4", "5", "NULL"]
    );
    table.run(delete("id = 0"));
    let readded = &table.actions(11)[2]["add"];
    assert_eq!(
        [&readded["partitionValues"], &readded["tags"]],
        [&json!({"region": null}), &json!({"k": "v"})]
    );
}
