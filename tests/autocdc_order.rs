//! The order of events: equal sequences, sequences that are text, and options that change.
//!
//! `U10 a1, D20 / U30 b` is two batches for one key: an upsert at 10 with the tracked value `a` and the
//! untracked value `1`, a delete at 20, and so on. `a1[10,20)@10` is a row with its start, its end and its
//! last event, `T20` is a tombstone, and `|` comes before the hidden state.

use std::sync::Arc;

use arrow::array::{Int64Array, StringArray};
use serde_json::{Value, json};

use crate::support::dimension::{Dimension, FileFed, events, metric, spelled};
use crate::support::project;
use crate::support::tables::{Scratch, batch, layout};
use crate::support::weir;

const LETTERS: &str = "c string, p string";

fn tables(target: &Dimension) -> String {
    format!("{} | {}", spelled(target.rows()), spelled(target.state().concat()))
}

#[test]
fn contradicting_events_are_refused_unless_a_rule_settles_them() {
    for (before, tying, by_first, by_last) in [
        ("U5 z", "U20 a, D20", "z-[5,20)@5 a-[20,)@20 | ", "z-[5,20)@5 | "),
        ("U5 z", "D20, U20 a, U20 b", "z-[5,20)@5 | ", "z-[5,20)@5 b-[20,)@20 | "),
        ("U10 a, U20 b", "D20", "a-[10,20)@10 b-[20,)@20 | ", "a-[10,20)@10 | "),
        ("U10 a, D20", "U20 b", "a-[10,20)@10 | ", "a-[10,20)@10 b-[20,)@20 | "),
        ("D20", "U20 a", " | T20", "a-[20,)@20 | "),
        ("U20 a1", "U20 a2", "a1[20,)@20 | ", "a2[20,)@20 | "),
        ("U20 a1, U30 a2", "U20 b", "a2[20,)@30 | a1[20,)@20", "b-[20,30)@20 a2[30,)@30 | "),
        ("U10 a1, U20 b", "U20 a2", "a1[10,20)@10 b-[20,)@20 | ", "a2[10,)@20 | a1[10,)@10"),
    ] {
        let original = Dimension::new(LETTERS, json!({"track_history": ["c"]}));
        original.apply(&events(before));
        original.refuses(&events(tying), json!({}), &["key id = 1", "sequence 20", "--on-tie"]);
        for (rule, expected) in [("first", by_first), ("last", by_last)] {
            let target = original.copy();
            target.apply_with(&events(tying), json!({"on_tie": rule}));
            assert_eq!(tables(&target), expected, "{before} / {tying}, by the {rule}");
        }
    }
}

#[test]
fn a_replay_changes_nothing_and_is_counted() {
    let history = events("U10 a1, U20 a2, U20 a3, U30 --, D40, D50, U60 b-");
    for options in [json!({"track_history": ["c"]}), json!({"ignore_null_all": true})] {
        let target = Dimension::new(LETTERS, options);
        target.apply(&history);
        let replay = target.apply(&history);
        // Of the two upserts at 20, the earlier is no duplicate of the one that was stored.
        let counts = ["numDuplicateEvents", "numStaleEvents"].map(|name| metric(&replay, name));
        assert_eq!((replay.version, counts), (None, [6, 1]));
    }
}

#[test]
fn of_two_upserts_in_one_batch_the_later_wins_under_any_rule() {
    for rule in [Value::Null, json!("first"), json!("last")] {
        let target = Dimension::new(LETTERS, json!({"on_tie": rule}));
        target.apply(&events("U10 a1, U10 b2"));
        assert_eq!(tables(&target), "b2[10,)@10 | ");
    }
}

#[test]
fn scd1_reports_stale_and_duplicate_events() {
    let target = FileFed::new(&["--scd=1", "--keys=id", "--sequence-by=seq"]);
    target.batch("a.csv", "id,seq,v\n1,10,a\n2,10,a\n3,10,a\n").text();
    let batch = target.batch("b.csv", "id,seq,v\n1,5,x\n1,6,x\n2,10,a\n3,10,b\n4,1,a\n4,2,b\n");
    let said = String::from_utf8(batch.output().stderr).unwrap();
    assert_eq!(said, "weir: the batch had 2 stale events and 1 duplicate event\n");
    assert_eq!(target.lines("id,v"), ["1,a", "2,a", "3,b", "4,b"]);
}

#[test]
fn digits_in_json_strings_are_ordered_as_numbers_wherever_they_lie() {
    for options in [
        &["--sequence-by=source.scn"][..],
        &["--sequence-by=struct(source.day, SOURCE.scn)"],
        &["--sequence-by=source"],
        &["--sequence-by=at", "--select=id = id, v = v, at = source.scn"],
        &["--sequence-by=at.scn", "--select=*", "--select=at = source"],
        &["--sequence-by=coalesce(source.scn, source.day)"],
    ] {
        let target = FileFed::new(&[&["--scd=1", "--keys=id"], options].concat());
        for (scn, value) in [("999999", "old"), ("1000001", "new"), ("99", "late")] {
            let event = json!({"id": 1, "v": value, "source": {"day": "7", "scn": scn}});
            target.batch("a.json", &event.to_string()).text();
        }
        assert_eq!(target.lines("v"), ["new"], "{options:?}");
    }
}

#[test]
fn a_nested_sequence_of_other_text_needs_its_type() {
    let target = FileFed::new(&["--scd=1", "--keys=id", "--sequence-by=source.lsn"]);
    let event = r#"{"id": 1, "source": {"lsn": "0/16B3748"}}"#;
    target.batch("a.json", event).fails(1, &["`source`.`lsn`", "struct<`lsn`: string>"]);
    target.batch("a.json", event).args(&["--schema=source struct<lsn: string>"]).text();
}

#[test]
fn numbers_in_a_string_column_are_never_ordered_by_their_characters() {
    for sequence in ["--sequence-by=seq", "--sequence-by=struct(id, trim(seq))"] {
        // The late event is before a row that has ended, which is not otherwise read.
        for (stored, next) in
            [(["999999", "999999"], "1000001"), (["1000001", "1000002"], "999999")]
        {
            let target =
                FileFed::new(&["--scd=2", "--keys=id", "--delete-when=gone = 1", sequence]);
            let batch_of = |sequences: &[&str]| {
                let gone = sequences.iter().map(|own| i64::from(*own == "1000002"));
                let rows = batch(&[
                    ("id", Arc::new(Int64Array::from_value(7, sequences.len()))),
                    ("seq", Arc::new(StringArray::from(sequences.to_vec()))),
                    ("gone", Arc::new(Int64Array::from_iter_values(gone))),
                ]);
                target.sources.data_file("a.parquet", &rows, layout(9, 9));
                target.batch_from("a.parquet")
            };
            batch_of(&stored).text();
            batch_of(&[next]).fails(1, &["id = 7", "'999999'", "NUMBERS_AS_TEXT"]);
        }
    }
}

#[test]
fn text_of_several_kinds_keeps_sparks_order() {
    let target = FileFed::new(&["--scd=1", "--keys=id", "--sequence-by=seq"]);
    let rows = batch(&[
        ("id", Arc::new(Int64Array::from_value(7, 5))),
        ("seq", Arc::new(StringArray::from(vec!["5", "Z6", "35", "Z36", "A2"]))),
    ]);
    target.sources.data_file("a.parquet", &rows, layout(9, 9));
    target.batch_from("a.parquet").text();
    assert_eq!(target.lines("seq"), ["Z6"]);
}

#[test]
fn another_sequence_is_refused_until_it_is_confirmed() {
    let target = FileFed::new(&["--scd=2", "--keys=id", "--select=id = id, v = v"]);
    let batch = |options: &[&str]| target.batch("a.csv", "id,v,lsn,ts\n1,a,5000,1\n").args(options);
    batch(&["--sequence-by=lsn"]).text();
    batch(&["--sequence-by= `LSN` "]).text();
    batch(&["--sequence-by=ts"]).fails(1, &["by lsn", "by ts", "--accept-changed-options"]);
    batch(&["--sequence-by=lsn", "--select=lsn = ts", "--except-columns=lsn"]).fails(1, &["by ts"]);
    batch(&["--sequence-by=ts", "--accept-changed-options"]).text();
    batch(&["--sequence-by=ts"]).text();
    batch(&["--sequence-by=lsn"]).fails(1, &["SEQUENCING_DRIFT"]);
}

#[test]
fn a_target_that_recorded_no_sequence_is_checked_against_its_last_commit() {
    let (target, folder) =
        (Scratch::copy_of(&project("tests/data/stored/format-1/latest")), Scratch::empty());
    std::fs::write(folder.join("a.csv"), "id,city,op,seq\n1,Quito,U,10\n").unwrap();
    weir("autocdc", &target)
        .args(&["--scd=1", "--keys=id", "--sequence-by=id", "--except-columns=op,seq"])
        .args(&["--source", folder.join("a.csv").to_str().unwrap()])
        .fails(1, &["by seq", "by id"]);
}

#[test]
fn another_ignore_null_selection_is_refused_until_it_is_confirmed() {
    let target = Dimension::new(LETTERS, json!({}));
    target.apply_with(&events("U10 a1"), json!({"ignore_null": ["c", "P"]}));
    target.apply_with(&events("U20 -2"), json!({"ignore_null_all": true}));
    for changes in [json!({}), json!({"ignore_null": ["c"]}), json!({"ignore_null_except": ["c"]})]
    {
        target.refuses(&events("U30 --"), changes, &["ignored NULLs in (c, p)"]);
    }
    target.apply_with(&events("U20 a2"), json!({"accept_changed_options": true}));
    target.apply(&events("U30 -3"));
    assert!(spelled(target.rows()).ends_with("-3[30,)@30"));
}
