//! AutoCDC against what Spark gave, and against the worked examples of its specification.

use serde_json::{Value, json};

use crate::support::changes::stored_changes;
use crate::support::dimension::{Dimension, events, json_rows, metric, sorted, spelled};
use crate::support::{assert_none, json_lines, session, shared, weir};

const LETTERS: &str = "c string, p string";

fn ddl(declared: &Value) -> String {
    match (declared.as_str(), declared["fields"].as_array()) {
        (Some(name), _) => name.into(),
        (_, Some(fields)) => format!(
            "struct<{}>",
            fields
                .iter()
                .map(|field| format!(
                    "`{}` {}",
                    field["name"].as_str().unwrap(),
                    ddl(&field["type"])
                ))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        _ => format!("array<{}>", ddl(&declared["elementType"])),
    }
}

/// The oracle spells decimals as strings, and every digit of a timestamp.
fn alike(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            members.iter().map(|(name, value)| (name.clone(), alike(value))).collect()
        }
        Value::String(text) if text.ends_with('Z') && text.contains('.') => {
            format!("{}Z", text.trim_end_matches(['Z', '0']).trim_end_matches('.'))
                .replace(":Z", ":00Z")
                .into()
        }
        Value::String(text) if text.contains('.') => {
            text.parse::<f64>().map_or(value.clone(), Value::from)
        }
        other => other.clone(),
    }
}

#[test]
fn every_batch_leaves_sparks_tables() {
    let Some(path) = shared("oracle/scd2.jsonl") else { return };
    let (cases, mut failures) = (json_lines(&path), Vec::new());
    for case in &cases {
        let (args, schema) = (&case["args"], ddl(&case["schema"]));
        let parts: Vec<_> = args["sequence_by"]
            .as_array()
            .unwrap()
            .iter()
            .map(|name| name.as_str().unwrap())
            .collect();
        let delete_when = args
            .get("delete_when")
            .map(|test| format!("{} = {}", test["column"].as_str().unwrap(), test["equals"]));
        let target = Dimension::new(
            "",
            json!({
                "schema": schema["struct<".len()..schema.len() - 1], "keys": args["keys"], "delete_when": delete_when,
                "sequence_by": if parts.len() > 1 { format!("struct({})", parts.join(", ")) } else { parts.concat() },
                "columns": args["columns"], "except_columns": args["except_columns"],
                "track_history": args["track"], "track_history_except": args["track_except"],
            }),
        );
        for batch in case["batches"].as_array().unwrap() {
            target.apply(batch["events"].as_array().unwrap());
            let [hidden, tombstones] = target.state();
            for (name, found) in
                [("target", target.rows()), ("hidden", hidden), ("tombstones", tombstones)]
            {
                let [found, expected] = [&found, batch[name].as_array().unwrap()]
                    .map(|rows| json!(sorted(rows.iter().map(alike))).to_string());
                failures.extend((found != expected).then(|| {
                    format!(
                        "{} batch {} {name}: {found}, expected {expected}",
                        case["name"], batch["id"]
                    )
                }));
            }
        }
    }
    assert!(!cases.is_empty());
    assert_none(failures);
}

/// Applies batches of one key's events, and checks the table's rows and its hidden state.
///
/// - `/` separates batches. `U10 a1` is an upsert at sequence 10, whose tracked column is `a` and whose untracked one is 1. `D20` is a delete.
/// - `a1[10,20)@15` is a row with those values that is valid from 10 until 20, and whose last event was at 15. A dash is NULL.
/// - In the hidden state, `T20` is a delete at 20 that closed no row.
#[track_caller]
fn assert_history(batches: &str, rows: &str, hidden: &str) {
    let target = Dimension::new(LETTERS, json!({"track_history": ["c"]}));
    batches.split(" / ").for_each(|batch| drop(target.apply(&events(batch))));
    assert_eq!((&*spelled(target.rows()), &*spelled(target.state().concat())), (rows, hidden));
}

#[test]
fn untracked_changes_overwrite_one_row() {
    assert_history("U10 a1 / U20 a2 / U30 a3", "a3[10,)@30", "a1[10,)@10 a2[10,)@20");
}

#[test]
fn a_late_upsert_splits_a_row() {
    assert_history("U10 a, U30 c / U20 b", "a-[10,20)@10 b-[20,30)@20 c-[30,)@30", "");
}

#[test]
fn a_late_upsert_brings_back_a_hidden_one() {
    assert_history(
        "U10 a1, U20 a2, U40 a3 / U30 b",
        "a2[10,30)@20 b-[30,40)@30 a3[40,)@40",
        "a1[10,)@10",
    );
}

#[test]
fn a_late_upsert_moves_the_start_of_its_run() {
    assert_history("U10 a, U30 b2 / U20 b1", "a-[10,20)@10 b2[20,)@30", "b1[20,)@20");
}

#[test]
fn an_upsert_after_a_delete_starts_a_new_row() {
    assert_history("U10 a1, D20 / U30 a2", "a1[10,20)@10 a2[30,)@30", "");
}

#[test]
fn a_delete_of_nothing_is_kept_as_a_tombstone() {
    assert_history("D20", "", "T20");
}

#[test]
fn a_stored_delete_closes_a_late_upsert() {
    assert_history("D20 / U10 a", "a-[10,20)@10", "");
}

#[test]
fn an_earlier_delete_makes_a_tombstone_of_the_later() {
    assert_history("U10 a, D40 / D20", "a-[10,20)@10", "T40");
}

#[test]
fn a_late_upsert_between_two_deletes_ends_at_the_second() {
    assert_history("U10 a, D40 / D20 / U30 b", "a-[10,20)@10 b-[30,40)@30", "");
}

#[test]
fn a_late_delete_splits_a_run() {
    assert_history("U10 a1, U30 a2 / D20", "a1[10,20)@10 a2[30,)@30", "");
}

#[test]
fn a_late_event_corrects_what_later_rows_inherited() {
    for (batches, rows) in [
        ("U10 x1, U20 -2", "x1[10,20)@10{} x2[20,)@20{`c`}"),
        ("U10 x1, U20 -2 / U15 y-", "x1[10,15)@10{} y1[15,20)@15{`p`} y2[20,)@20{`c`}"),
        ("U10 x1, U30 --", "x1[10,)@30{`c`,`p`}"),
        ("U10 x1, U30 -- / D20", "x1[10,20)@10{} --[30,)@30{`c`,`p`}"),
    ] {
        let target = Dimension::new(LETTERS, json!({"ignore_null_all": true}));
        batches.split(" / ").for_each(|batch| drop(target.apply(&events(batch))));
        assert_eq!(spelled(target.rows()), rows, "{batches}");
    }
    let target =
        Dimension::new("s struct<c string, `p.q` int>, other int", json!({"ignore_null": ["S"]}));
    let event = |seq, s| json!({"id": 1, "seq": seq, "s": s});
    target.apply(&[
        event(10, json!({"c": "x", "p.q": 1})),
        event(20, Value::Null),
        event(30, json!({"p.q": 2})),
    ]);
    assert_eq!(
        target.rows(),
        sorted([
            json!({"id": 1, "s": {"c": "x", "p.q": 1}, "__START_AT": 10, "__END_AT": 30, "__RECORD_START_AT": 20, "__VERSION_MAP": {"`s`.`c`": false, "`s`.`p.q`": false, "`other`": true}}),
            json!({"id": 1, "s": {"c": "x", "p.q": 2}, "__START_AT": 30, "__RECORD_START_AT": 30, "__VERSION_MAP": {"`s`.`c`": false, "`other`": true}}),
        ])
    );
}

#[test]
fn scd1_keeps_the_latest_event_and_breaks_ties_as_spark_does() {
    for (batches, row) in [
        ("U20 b / U10 a", Some(("b", 20))),
        ("U10 a / D20 / U15 b", None),
        ("D20 / U30 b / D25", Some(("b", 30))),
        ("U10 a / U10 b", Some(("b", 10))),
        ("U10 a / D10", Some(("a", 10))),
        ("D10 / U10 a", Some(("a", 10))),
        ("U10 a, D10", None),
        ("D10, U10 a", Some(("a", 10))),
    ] {
        let target = Dimension::new(LETTERS, json!({"scd": 1}));
        batches.split(" / ").for_each(|batch| drop(target.apply(&events(batch))));
        assert_eq!(
            target.rows(),
            sorted(row.map(|(c, seq)| json!({"id": 1, "c": c, "upsertSequence": seq}))),
            "{batches}"
        );
    }
}

#[test]
fn bad_arguments_and_bad_events_have_sparks_classes() {
    let (target, batch) = (
        Dimension::new("c string, p string, m map<string,int>", json!({"track_history": ["c"]})),
        events("U10 a"),
    );
    for (changes, class) in [
        (json!({"keys": []}), "AUTOCDC_EMPTY_KEYS"),
        (json!({"keys": ["a.b"]}), "AUTOCDC_MULTIPART_COLUMN_IDENTIFIER"),
        (json!({"keys": ["id", "ID"]}), "COLUMN_ALREADY_EXISTS"),
        (json!({"keys": ["seq"]}), "AUTOCDC_KEY_NOT_IN_SELECTED_SCHEMA"),
        (json!({"columns": ["id"]}), "AUTOCDC_BOTH_COLUMN_LIST_AND_EXCEPT_COLUMN_LIST"),
        (json!({"track_history_except": ["p"]}), "AUTOCDC_BOTH_TRACK_HISTORY_COLUMN_LIST_AND"),
        (json!({"scd": 1}), "AUTOCDC_TRACK_HISTORY_REQUIRES_SCD2"),
        (json!({"scd": 3}), "1 or 2"),
        (json!({"except_columns": ["nope"]}), "AUTOCDC_COLUMNS_NOT_FOUND_IN_SCHEMA"),
        (json!({"track_history": ["id"]}), "AUTOCDC_COLUMNS_NOT_FOUND_IN_SCHEMA"),
        (
            json!({"track_history": null, "track_history_except": ["seq"]}),
            "AUTOCDC_COLUMNS_NOT_FOUND_IN_SCHEMA",
        ),
        (json!({"ignore_null": ["id"]}), "AUTOCDC_COLUMNS_NOT_FOUND_IN_SCHEMA"),
        (json!({"ignore_null_except": ["__START_AT"]}), "AUTOCDC_COLUMNS_NOT_FOUND_IN_SCHEMA"),
        (json!({"ignore_null": []}), "list is empty"),
        (
            json!({"ignore_null": ["c"], "ignore_null_all": true}),
            "AUTOCDC_CONFLICTING_IGNORE_NULL_UPDATES_OPTIONS",
        ),
        (
            json!({"schema": "__SPARK_autocdc_x int"}),
            "AUTOCDC_RESERVED_COLUMN_NAME_PREFIX_CONFLICT",
        ),
        (json!({"schema": "__end_at int"}), "AUTOCDC_RESERVED_COLUMN_NAME_CONFLICT"),
        (json!({"track_history": ["m"]}), "DATATYPE_MISMATCH.INVALID_ORDERING_TYPE"),
        (json!({"sequence_by": "m"}), "AUTOCDC_MICROBATCH_VALIDATION.NON_ORDERABLE_SEQUENCE"),
        (json!({"sequence_by": "seq div 0"}), "DIVIDE_BY_ZERO"),
        (json!({"delete_when": "op"}), "DATATYPE_MISMATCH"),
    ] {
        target.refuses(&batch, changes, &[class]);
    }
    target.apply(&batch);
    let bad = [json!({"id": 2, "seq": 1}), json!({"seq": 2, "op": "D"}), json!({"seq": 3})];
    target.refuses(
        &bad,
        json!({}),
        &["AUTOCDC_MICROBATCH_VALIDATION.NULL_KEY", "`id` is NULL in 2 events"],
    );
    target.refuses(
        &[&bad[..], &[json!({})]].concat(),
        json!({}),
        &["AUTOCDC_MICROBATCH_VALIDATION.NULL_SEQUENCE", "1 event"],
    );
    weir("autocdc", &target.table)
        .args(&["--source", "x.csv", "--scd", "1", "--keys", "", "--sequence-by", "s"])
        .fails(2, &["AUTOCDC_EMPTY_KEYS"]);
}

#[test]
fn drift_is_caught_until_a_full_refresh() {
    let (original, batch) = (Dimension::new(LETTERS, json!({})), events("U20 b2"));
    original.apply(&events("U10 a1, U11 a1, D30, D40"));
    for (mut changes, class) in [
        (json!({"keys": ["id", "p"]}), "AUTOCDC_INVALID_STATE.KEY_SCHEMA_DRIFT"),
        (json!({"schema": "id int"}), "AUTOCDC_INVALID_STATE.KEY_SCHEMA_DRIFT"),
        (json!({"scd": 1}), "AUTOCDC_INVALID_STATE.SCD_TYPE_DRIFT"),
        (json!({"sequence_by": "int(seq)"}), "AUTOCDC_INVALID_STATE.SEQUENCING_TYPE_DRIFT"),
        (json!({"track_history": ["c"]}), "AUTOCDC_INVALID_STATE.TRACK_HISTORY_DRIFT"),
        (json!({"schema": "new int"}), "AUTOCDC_INVALID_STATE.TRACK_HISTORY_DRIFT"),
        (json!({"schema": "p int"}), "CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE"),
    ] {
        let target = original.copy();
        target.refuses(&batch, changes.clone(), &[class]);
        changes["full_refresh"] = true.into();
        assert_eq!(target.apply_with(&batch, changes).version, Some(1));
        assert_eq!(
            (target.rows().len(), &target.rows()[0].get("__END_AT"), &target.manifest()["files"]),
            (1, &None, &json!([]))
        );
    }
    original.apply_with(
        &batch,
        json!({"sequence_by": "seq + 1", "accept_changed_options": true, "keys": ["ID"], "track_history": ["P", "c"]}),
    );
    assert_eq!(spelled(original.rows()), "a1[10,21)@11 b2[21,30)@21");
}

#[test]
fn the_schema_grows_at_any_depth_in_the_batchs_own_commit() {
    for odd in ["plain", "needs mapping"] {
        let old = format!(
            "`{odd}` int, gone int, s struct<a int, b int>, l array<struct<x int>>, m map<string, struct<v int>>"
        );
        let target = Dimension::new(&old, json!({"track_history": ["s"]}));
        let first = json!({"id": 1, "seq": 1, "gone": 5, "s": {"a": 1, "b": 2}, "l": [{"x": 1}], "m": {"k": {"v": 1}}});
        target.apply(&[first.clone(), json!({"id": 1, "seq": 3, "s": {"a": 1, "b": 2}})]);
        let new = json!({"schema": "at timestamp_ntz, S struct<c date, A int>, l array<struct<y int>>, m map<string, struct<w int>>", "except_columns": ["seq", "op", "gone"]});
        let second = json!({"id": 1, "seq": 2, "at": "2026-01-02T03:04:05", "S": {"c": "2026-01-02", "A": 7}, "l": [{"y": 2}], "m": {"k": {"w": 2}}});
        assert_eq!(target.apply_with(&[second], new).version, Some(1));
        assert_eq!(
            target.rows(),
            sorted([
                json!({"id": 1, "gone": 5, "s": first["s"], "l": first["l"], "m": first["m"], "__START_AT": 1, "__END_AT": 2, "__RECORD_START_AT": 1}),
                json!({"id": 1, "at": "2026-01-02T03:04:05", "s": {"a": 7, "c": "2026-01-02"}, "l": [{"y": 2}], "m": {"k": {"w": 2}}, "__START_AT": 2, "__END_AT": 3, "__RECORD_START_AT": 2}),
                json!({"id": 1, "s": first["s"], "__START_AT": 3, "__RECORD_START_AT": 3}),
            ])
        );
        let columns = weir("scan", &target.table).rows().columns;
        assert_eq!(columns[3], r#"s: ["a: Int32", "b: Int32", "c: Date32"]"#);
        assert!(columns.last().unwrap().starts_with("at: "), "{columns:?}");
        target.refuses(
            &[],
            json!({"schema": "l array<struct<x long>>"}),
            &["CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE", "`l`.`element`.`x` from int to bigint"],
        );
    }
}

#[test]
fn a_batch_id_is_applied_once() {
    let target = Dimension::new(LETTERS, json!({}));
    let run = |batch, app, id| {
        target.apply_with(&events(batch), json!({"commit": {"app_id": app, "batch_id": id}}))
    };
    assert_eq!(run("U10 a", "one", 5).version, Some(0));
    assert_eq!(run("U20 b", "two", 0).version, Some(1));
    assert_eq!(
        [run("U30 c", "one", 5), run("U30 c", "one", 4)]
            .map(|done| (done.version, done.applied_batch)),
        [(None, Some(5)); 2]
    );
    let retried = json!({"full_refresh": true, "commit": {"app_id": "one", "batch_id": 5}});
    assert_eq!(target.apply_with(&events("U10 a"), retried).applied_batch, Some(5));
    let repeated = target.apply(&events("U10 a, U20 b, U20 b"));
    assert_eq!((repeated.version, metric(&repeated, "numEqualSequences")), (None, 3));
    let files = target.table.listing();
    let dry = target.apply_with(&events("U15 z"), json!({"commit": {"dry_run": true}}));
    assert_eq!(
        (
            metric(&dry, "numTargetRowsInserted"),
            metric(&dry, "numTargetRowsUpdated"),
            target.table.listing()
        ),
        (1, 1, files)
    );
    assert_eq!(spelled(target.rows()), "a-[10,20)@10 b-[20,)@20");
}

#[test]
fn an_outside_change_stops_the_next_batch() {
    let target = Dimension::new(LETTERS, json!({"track_history": ["c"]}));
    target.apply(&events("U10 a1, U20 a2, U30 b"));
    weir("delete", &target.table).args(&["--where", "c = 'a'"]).text();
    target.refuses(
        &events("U15 z"),
        json!({}),
        &["DELETE in version 1", "--full-refresh", "--accept-outside-changes"],
    );
    target.apply_with(&events("U15 z"), json!({"accept_outside_changes": true}));
    target.apply(&events("U40 c"));
    assert_eq!(spelled(target.rows()), "z-[15,30)@15 b-[30,40)@30 c-[40,)@40");

    std::fs::remove_dir_all(target.table.join("_weir_autocdc")).unwrap();
    target.refuses(&events("D50"), json!({}), &["hidden state", "--accept-outside-changes"]);
    target.apply_with(&events("D50"), json!({"accept_outside_changes": true}));
    assert!(spelled(target.rows()).ends_with("c-[40,50)@40"));

    let other = Dimension::new(LETTERS, json!({}));
    std::fs::write(other.table.join("notes.txt"), "mine").unwrap();
    other.refuses(&events("U10 a"), json!({}), &["notes.txt is in the way"]);
    let other = Dimension {
        table: crate::support::tables::Scratch::two_regions(&[crate::support::writing::VECTORS]),
        ..other
    };
    other.refuses(
        &events("U10 a"),
        json!({"accept_outside_changes": true}),
        &["lacks the columns that AutoCDC adds"],
    );
}

#[test]
fn a_table_that_the_user_made_keeps_its_partitions_rules_and_feed() {
    let target = Dimension::new(LETTERS, json!({}));
    let properties = json!({"delta.enableDeletionVectors": "true", "delta.enableChangeDataFeed": "true", "delta.constraints.letter": "c <> 'x'"});
    target.precreate(&[("c", "string"), ("id", "long")], &["c"], properties);
    target.apply(&events("U10 a1, U30 c3"));
    target.refuses(&events("U20 x"), json!({}), &["DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"]);
    target.apply_with(&events("U20 b2, D30"), json!({"on_tie": "last"}));
    assert_eq!(spelled(target.rows()), "a1[10,20)@10 b2[20,30)@20");
    assert!(target.table.join("c=b").is_dir());
    assert_eq!(
        stored_changes(&target.table, 2).rows,
        [
            "'a' 1 '1' 10 20 (10 NULL) 'update_postimage' 2",
            "'a' 1 '1' 10 30 (10 NULL) 'update_preimage' 2",
            "'b' 1 '2' 20 30 (20 NULL) 'insert' 2",
            "'c' 1 '3' 30 NULL (30 NULL) 'delete' 2",
        ]
    );
    // The log has no empty partition value, so that is NULL from the start.
    let regions = Dimension::new(LETTERS, json!({}));
    regions.precreate(
        &[("id", "long"), ("c", "string")],
        &["c"],
        json!({"delta.enableDeletionVectors": "true"}),
    );
    regions.refuses(&[json!({"id": 1, "seq": 1, "c": ""})], json!({"keys": ["c"]}), &["NULL_KEY"]);
    (1..3).for_each(|seq| drop(regions.apply(&[json!({"id": 1, "seq": seq, "c": ""})])));
    assert_eq!(spelled(regions.rows()), "--[1,)@2");
    let plain = Dimension::new(LETTERS, json!({}));
    plain.precreate(&[("id", "long")], &[], json!({}));
    plain.refuses(&events("U10 a"), json!({}), &["delta.enableDeletionVectors"]);
}

#[test]
fn cost_follows_the_batch() {
    let target = Dimension::new(LETTERS, json!({}));
    let rows = |ids: std::ops::Range<i64>, seq: i64| {
        ids.rev().map(|id| json!({"id": id, "seq": seq, "c": seq.to_string()})).collect::<Vec<_>>()
    };
    (0..4).for_each(|part| drop(target.apply(&rows(part * 100..part * 100 + 100, 1))));
    let identities = || {
        json_rows(weir("scan", &target.table).args(&[
            "--columns",
            "id,_metadata.row_id",
            "--where",
            "__START_AT = 1",
        ]))
    };
    let (before, session) = (identities(), session(1));
    assert!(before.iter().all(|row| row["id"] == row["row_id"]), "files are sorted by key");
    let written = target.try_apply(&rows(150..153, 2), json!({}), &session).unwrap();
    let metrics = weir_planner::metrics_json(&session.context);
    let rows_of = |stage| {
        metrics["operators"].as_array().unwrap().iter().find(|work| work["stage"] == stage).unwrap()
            ["rows"]
            .clone()
    };
    assert_eq!((&metrics["files_skipped"], rows_of("target")), (&json!(3), json!(3)));
    assert_eq!(
        ["numTargetDeletionVectorsAdded", "numTargetFilesRemoved", "numTargetFilesAdded"]
            .map(|name| metric(&written, name)),
        [1, 0, 1]
    );
    assert_eq!(sorted(identities()), sorted(before));
}

#[test]
fn hidden_state_stays_in_few_files() {
    let target = Dimension::new(LETTERS, json!({}));
    target.precreate(&[("id", "long")], &[], json!({"delta.enableDeletionVectors": "true", "delta.deletedFileRetentionDuration": "interval 0 seconds"}));
    for seq in 1..=20 {
        target.apply(&events(&format!("U{seq} a")));
        assert!(target.manifest()["files"].as_array().unwrap().len() <= 8);
    }
    assert!(std::fs::read_dir(target.table.join("_weir_autocdc")).unwrap().count() <= 20);
    assert_eq!(target.state()[0].len(), 19);
}
