//! Two commands that start from one version both commit if they touch different rows, and the table is then
//! as if one had run after the other.

use serde_json::{Value, json};

use crate::support::tables::Scratch;
use crate::support::writing::{CHANGE_FEED, ROW_TRACKING, VECTORS, delete, update};
use crate::support::{session, starved_session, weir};

/// Upserts rows with these ids, all in the region `east`.
fn upsert(sources: &Scratch, ids: &[i64]) -> Value {
    let path = sources.join(&format!("{ids:?}.csv"));
    let lines = ids.iter().map(|id| format!("{id},{},new,east\n", 100 + ids[0]));
    std::fs::write(&path, format!("id,balance,note,region\n{}", String::from_iter(lines))).unwrap();
    json!({"merge": {"source": path, "keys": ["id"]}})
}

fn with_clause(mut merge: Value, clause: &str) -> Value {
    merge["merge"]["when"] = json!([clause]);
    merge
}

/// Plans `late`, commits the `rivals`, and runs `late`. If it commits, the table must be the one that all
/// give when they run in that order. If not, it must leave nothing.
#[track_caller]
fn race(properties: &[(&str, &str)], rivals: &[Value], late: &Value) -> bool {
    let table = Scratch::two_regions(properties);
    let serial = Scratch::copy_of(table.path());
    let planned = table.plan(late.clone(), &session(2)).unwrap();
    rivals.iter().for_each(|rival| drop(table.run(rival.clone())));
    let files = table.listing();
    if let Err(error) = planned.run() {
        assert!(matches!(error, weir_table::Error::Conflict(_)), "{error}");
        assert_eq!(table.listing(), files);
        return false;
    }
    rivals.iter().chain([late]).for_each(|request| drop(serial.run(request.clone())));
    let tracking =
        if properties.contains(&ROW_TRACKING) { ",_metadata.row_commit_version" } else { "" };
    let columns = format!("id,balance,note,region{tracking}");
    let [raced, expected] =
        [&table, &serial].map(|own| weir("scan", own).args(&["--columns", &columns]).rows());
    assert_eq!(raced, expected);
    assert_eq!(weir("count", &table).text(), format!("{}\n", expected.rows.len()));
    true
}

#[test]
fn commands_on_different_rows_of_one_file_both_commit() {
    let sources = Scratch::empty();
    let commands = |id: i64| {
        let own = format!("id = {id}");
        [update("balance = balance + 1", &own), delete(&own), upsert(&sources, &[id, 100 + id])]
    };
    for rival in commands(3) {
        for late in commands(4) {
            let rivals = [rival.clone(), delete("id = 5"), update("note = 'x'", "id = 6")];
            assert!(race(&[VECTORS, ROW_TRACKING, CHANGE_FEED], &rivals, &late), "{rival} {late}");
        }
    }
}

#[test]
fn commands_on_one_row_conflict() {
    let sources = Scratch::empty();
    let commands =
        [update("balance = 1", "id IN (3, 8)"), delete("id = 3"), upsert(&sources, &[3, 50])];
    for properties in [&[VECTORS][..], &[]] {
        for (rival, late) in
            commands.iter().flat_map(|rival| commands.iter().map(move |own| (rival, own)))
        {
            assert!(!race(properties, std::slice::from_ref(rival), late), "{rival} {late}");
        }
    }
}

#[test]
fn two_merges_that_insert_one_key_conflict() {
    let sources = Scratch::empty();
    let only_insert = with_clause(upsert(&sources, &[60, 70]), "NOT MATCHED THEN INSERT *");
    assert!(!race(&[VECTORS], &[upsert(&sources, &[1, 70])], &upsert(&sources, &[2, 70])));
    assert!(!race(&[VECTORS], &[upsert(&sources, &[70])], &only_insert));
    assert!(race(&[VECTORS], &[upsert(&sources, &[59, 65, 71])], &only_insert));
}

#[test]
fn a_row_that_comes_to_meet_the_condition_conflicts() {
    let late = delete("balance = 7 OR id = 2");
    assert!(!race(&[VECTORS], &[update("balance = 7", "id = 30")], &late));
    assert!(race(&[VECTORS], &[update("balance = 8", "id = 30")], &late));
}

#[test]
fn a_merge_conflicts_over_a_row_that_it_matched_and_left_alone() {
    let sources = Scratch::empty();
    let late = with_clause(upsert(&sources, &[3, 70]), "NOT MATCHED THEN INSERT *");
    assert!(!race(&[VECTORS], &[delete("id = 3")], &late));
}

#[test]
fn a_clause_by_source_conflicts_over_the_rows_that_it_would_take() {
    let sources = Scratch::empty();
    let clause = "NOT MATCHED BY SOURCE AND t.id % 10 = 9 THEN DELETE";
    let late = with_clause(upsert(&sources, &[9]), clause);
    assert!(!race(&[VECTORS], &[upsert(&sources, &[79])], &late));
    assert!(race(&[VECTORS], &[upsert(&sources, &[78])], &late));
}

#[test]
fn two_deletes_that_empty_a_file_between_them_remove_it() {
    let table = Scratch::two_regions(&[VECTORS]);
    let late = table.plan(delete("id < 10"), &session(1)).unwrap();
    table.run(delete("id BETWEEN 10 AND 19"));
    late.run().unwrap();
    assert_eq!(table.open().files(false).unwrap().len(), 1);
    assert_eq!(weir("count", &table).text(), "20\n");
}

#[test]
fn without_vectors_only_commands_on_different_files_both_commit() {
    let late = update("balance = 1", "id = 4");
    assert!(race(&[], &[update("balance = 2", "id = 24")], &late));
    assert!(!race(&[], &[update("balance = 2", "id = 5")], &late));
}

#[test]
fn a_merge_whose_source_is_its_table_conflicts_over_any_row() {
    let table = Scratch::two_regions(&[VECTORS]);
    let clause = "MATCHED THEN UPDATE SET balance = s.balance + 1";
    let merge = json!({"source": table.path(), "on": "t.id = 1 AND s.id = 30", "when": [clause]});
    let late = table.plan(json!({"merge": merge}), &session(1)).unwrap();
    table.run(update("balance = 5", "id = 30"));
    assert!(matches!(late.run(), Err(weir_table::Error::Conflict(_))));
}

#[test]
fn a_merge_that_has_lost_its_keys_to_the_memory_limit_conflicts_over_any_row() {
    let (table, sources) = (Scratch::two_regions(&[VECTORS]), Scratch::empty());
    let late = table.plan(upsert(&sources, &[1, 70]), &starved_session()).unwrap();
    table.run(upsert(&sources, &[70]));
    assert!(matches!(late.run(), Err(weir_table::Error::Conflict(_))));
}
