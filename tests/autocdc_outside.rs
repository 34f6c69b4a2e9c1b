//! After a change from outside, the rows stay as that change left them, and forgotten keys stay away.
//!
//! The notation of events and rows is explained in `autocdc_order.rs`.

use std::fs;

use serde_json::{Value, json};

use crate::support::dimension::{Dimension, events, metric, spelled};
use crate::support::weir;
use crate::support::writing::{delete, update, vacuum_all};

const LETTERS: &str = "c string, p string";

fn accepting() -> Value {
    json!({"accept_outside_changes": true})
}

/// The same events, of another key.
fn of_key(id: i64, text: &str) -> Vec<Value> {
    let mut events = events(text);
    events.iter_mut().for_each(|event| event["id"] = id.into());
    events
}

fn rows_of(target: &Dimension, id: i64) -> Vec<Value> {
    target.rows().into_iter().filter(|row| row["id"] == id).collect()
}

fn values_of(target: &Dimension, id: i64) -> String {
    let value = |row: &Value| row["c"].as_str().unwrap_or("-").to_owned();
    rows_of(target, id).iter().map(value).collect()
}

/// Commits what Delta's RESTORE does: the difference in files, with no domain.
fn restore(target: &Dimension, version: u64, parameters: Value) {
    let latest = target.table.open().version().unwrap();
    let mut actions =
        vec![json!({"commitInfo": {"operation": "RESTORE", "operationParameters": parameters}})];
    let files_at = |version: u64| {
        let mut live = Vec::<Value>::new();
        for action in (0..=version).flat_map(|version| target.table.actions(version)) {
            let is_removed = |add: &Value| {
                ["path", "deletionVector"].iter().all(|part| add[part] == action["remove"][part])
            };
            live.retain(|add| !is_removed(add));
            live.extend(action.get("add").cloned());
        }
        live
    };
    let (old, new) = (files_at(version), files_at(latest));
    actions.extend(new.iter().filter(|add| !old.contains(add)).map(|add| json!({"remove": add})));
    actions.extend(old.iter().filter(|add| !new.contains(add)).map(|add| json!({"add": add})));
    target.table.commit(latest + 1, &actions);
}

fn forget(target: &Dimension, id: i64) -> u64 {
    let keys = target.sources.join("keys.csv");
    fs::write(&keys, format!("id\n{id}\n")).unwrap();
    let request = json!({"forget": {"keys_from": keys, "accept_outside_changes": true}});
    metric(&target.table.run(request), "numKeysUnmatched")
}

#[test]
fn a_masked_value_does_not_come_back_from_a_hidden_row() {
    // The change may be accepted by a batch that does not have the key, or that has no events at all.
    for accepted_by in [events("U20 b*"), of_key(2, "U1 z"), Vec::new()] {
        let target = Dimension::new(LETTERS, json!({"track_history": ["c"]}));
        target.apply(&[events("U10 a1, U30 a2"), of_key(3, "U10 a1, U30 a2")].concat());
        target.table.run(update("p = '*'", "id = 1"));
        target.apply_with(&accepted_by, accepting());
        target.apply(&[events("U20 b*"), of_key(3, "U20 b")].concat());
        assert_eq!(spelled(rows_of(&target, 1)), "a*[10,20)@10 b*[20,30)@20 a*[30,)@30");
        // A key that the change did not touch keeps its hidden state.
        assert_eq!(spelled(rows_of(&target, 3)), "a1[10,20)@10 b-[20,30)@20 a2[30,)@30");
    }
}

#[test]
fn a_masked_value_stays_masked_after_optimize_moves_its_row() {
    let target = Dimension::new(LETTERS, json!({"track_history": ["c"]}));
    target.apply(&[events("U10 a1, U30 a2"), of_key(2, "U1 z")].concat());
    target.table.run(update("p = '*'", "id = 1"));
    target.table.run(json!({"optimize": {"purge": true}}));
    target.apply_with(&events("U20 b*"), accepting());
    assert_eq!(spelled(rows_of(&target, 1)), "a*[10,20)@10 b*[20,30)@20 a*[30,)@30");
}

#[test]
fn a_masked_value_is_not_inherited_again() {
    for (scd, mask, masked) in
        [(1, "'*'", "*"), (2, "'*'", "*"), (1, "NULL", "-"), (2, "NULL", "-")]
    {
        let target = Dimension::new(LETTERS, json!({"scd": scd, "ignore_null": ["c"]}));
        target.apply(&events("U10 a1, U30 -2"));
        target.table.run(update(&format!("c = {mask}"), "p = '2'"));
        target.apply_with(&of_key(2, "U1 z"), accepting());
        target.apply(&events("U20 -1, U40 -3"));
        let later = rows_of(&target, 1).into_iter().filter(|row| row["p"] != "1");
        let later: Vec<_> = later.map(|row| row["c"].as_str().unwrap_or("-").to_owned()).collect();
        assert_eq!(later, vec![masked; scd], "SCD{scd}, masked as {mask}");
    }
}

#[test]
fn a_restore_takes_the_hidden_state_back_too() {
    for parameters in [json!({"version": 0}), json!({"version": null, "timestamp": "a time"})] {
        let target = Dimension::new(LETTERS, json!({"scd": 1}));
        target.apply(&[events("U1 a"), of_key(2, "D9"), of_key(4, "U1 f")].concat());
        target.apply(&[events("D50"), of_key(3, "D50")].concat());
        restore(&target, 0, parameters);
        target.apply_with(&events("U3 c"), accepting());
        target.apply(&[of_key(2, "U3 c"), of_key(3, "U3 c")].concat());
        // The delete of key 2 came before the restored version, and still holds.
        assert_eq!([1, 2, 3, 4].map(|id| values_of(&target, id)), ["c", "", "c", "f"]);
    }
}

#[test]
fn a_restore_past_the_kept_state_still_undoes_its_deletes() {
    let target = Dimension::new(LETTERS, json!({"scd": 1}));
    target.apply(&events("U1 a"));
    let first_manifest = target.table.find("_weir_autocdc", ".json");
    target.apply(&events("D50"));
    fs::remove_file(first_manifest).unwrap();
    restore(&target, 0, json!({"version": 0}));
    target.apply_with(&events("U3 c"), accepting());
    assert_eq!(values_of(&target, 1), "c");
}

#[test]
fn a_key_that_is_forgotten_after_a_plain_delete_stays_away() {
    for scd in [1, 2] {
        let (target, history) =
            (Dimension::new(LETTERS, json!({"scd": scd})), events("U10 a, U20 b"));
        target.apply(&history);
        target.apply(&of_key(2, "U5 z"));
        target.table.run(delete("id = 1"));
        target.table.run(vacuum_all());
        target.apply_with(&of_key(2, "U6 y"), accepting());
        assert_eq!(forget(&target, 1), 1);
        assert_eq!(metric(&target.apply(&history), "numStaleEvents"), 2);
        assert_eq!(values_of(&target, 1), "");
        target.apply(&events("U21 n"));
        assert_eq!(values_of(&target, 1), "n");
    }
}

#[test]
fn a_forgotten_key_stays_away_after_a_full_refresh_or_a_restore() {
    let (original, history) = (Dimension::new(LETTERS, json!({})), events("U10 a, U20 b"));
    original.apply(&of_key(2, "U5 z"));
    original.apply(&history);
    forget(&original, 1);
    let changes: [&dyn Fn(&Dimension); 3] = [
        &|target| _ = target.apply_with(&history, json!({"full_refresh": true})),
        &|target| _ = target.apply_with(&[], json!({"full_refresh": true})),
        &|target| {
            target.apply(&of_key(2, "U6 y"));
            restore(target, 0, json!({"version": 0}));
        },
    ];
    for (number, change) in changes.iter().enumerate() {
        let target = original.copy();
        change(&target);
        target.apply_with(&history, accepting());
        assert_eq!(values_of(&target, 1), "", "change {number}");
        target.apply(&events("U21 n"));
        assert_eq!(values_of(&target, 1), "n", "change {number}");
    }
}

#[test]
fn a_full_refresh_that_could_not_tell_forgotten_events_needs_confirming() {
    let target = Dimension::new(LETTERS, json!({}));
    target.apply(&events("U10 a"));
    forget(&target, 1);
    let batch = [events("U10 a"), of_key(2, "U5 z")].concat();
    for mut changes in [json!({"keys": ["id", "c"]}), json!({"sequence_by": "int(seq * 100)"})] {
        changes["full_refresh"] = true.into();
        target.refuses(&batch, changes, &["forgotten keys", "--accept-changed-options"]);
    }
    let confirmed = json!({"sequence_by": "int(seq * 100)", "full_refresh": true, "accept_changed_options": true});
    target.apply_with(&batch, confirmed);
    assert_eq!([1, 2].map(|id| values_of(&target, id)), ["", "z"]);
}

#[test]
fn a_cursor_gets_the_deletes_of_forget_or_fails() {
    let target = Dimension::new(LETTERS, json!({}));
    target.apply(&[events("U10 a"), of_key(2, "U5 z")].concat());
    let read = |cursor: &str| {
        let cursor = target.table.join(cursor);
        weir("changes", &target.table).args(&[
            "--columns=id,_change_type",
            "--cursor",
            cursor.to_str().unwrap(),
        ])
    };
    ["prompt", "late"].iter().for_each(|cursor| _ = read(cursor).text());
    forget(&target, 1);
    assert_eq!(read("prompt").rows().rows, ["1 'delete'"]);
    target.table.run(json!({"optimize": {"purge": true}}));
    target.table.run(vacuum_all());
    for _ in 0..2 {
        read("late").fails(1, &["version 1"]);
    }
    assert!(read("prompt").rows().rows.is_empty());
}
