//! `weir merge` as people use it: its short forms, its options, and its messages for bad input.

use serde_json::{Value, json};

use crate::support::tables::Scratch;
use crate::support::writing::{VECTORS, footer};
use crate::support::{Weir, count, starved_session, weir};

const HEADER: &str = "id,balance,note,region\n";

/// The table of two regions, and a folder for sources.
struct Setting(Scratch, Scratch);

impl Setting {
    fn new(properties: &[(&str, &str)]) -> Self {
        Self(Scratch::two_regions(properties), Scratch::empty())
    }

    fn merge(&self, csv: &str, args: &[&str]) -> Weir {
        let source = self.1.join("source.csv");
        std::fs::write(&source, csv).unwrap();
        weir("merge", &self.0).args(&["--source", source.to_str().unwrap()]).args(args)
    }

    fn count(&self, condition: &str) -> u64 {
        count(&self.0.open(), condition, "UTC").unwrap()
    }
}

#[test]
fn keys_alone_mean_an_upsert() {
    let setting = Setting::new(&[VECTORS]);
    let rows = format!("{HEADER}3,7,moved,west\n77,8,new,east\n");
    let said = setting.merge(&rows, &["--keys", "ID"]).text();
    assert!(
        said.starts_with("Committed version 3: 1 row inserted, 1 row updated, 0 rows deleted."),
        "{said}"
    );
    let changed = "id = 3 AND balance = 7 AND region = 'west' OR id = 77 AND note = 'new'";
    assert_eq!([setting.count("true"), setting.count(changed)], [41, 2]);
}

#[test]
fn a_dry_run_writes_nothing_and_a_batch_is_applied_once() {
    let (setting, rows) = (Setting::new(&[]), format!("{HEADER}3,7,,east\n"));
    let add =
        ["--keys=id", "--when=MATCHED THEN UPDATE SET balance = t.balance + s.balance", "--json"];
    let run =
        |more: &[&str]| -> Value { setting.merge(&rows, &add).args(more).text().parse().unwrap() };
    let files = setting.0.listing();
    assert_eq!(run(&["--dry-run"])["metrics"]["numTargetRowsUpdated"], 1);
    assert_eq!(setting.0.listing(), files);
    let versions = [(); 2].map(|()| run(&["--app-id=job", "--batch-id=1"])["version"].clone());
    assert_eq!((versions, setting.count("balance = 7")), ([json!(3), json!(null)], 1));
}

#[test]
fn the_commit_describes_the_statement() {
    let setting = Setting::new(&[]);
    let clauses = "WHEN MATCHED AND s.id > 1 THEN DELETE WHEN NOT MATCHED BY TARGET THEN INSERT (id) VALUES (id)";
    setting.merge("id\n3\n", &["--on", "t.id = s.id", "--when", clauses]).text();
    let info = &setting.0.actions(3)[0]["commitInfo"];
    let expected = json!({
        "predicate": r#"["t.id = s.id"]"#,
        "matchedPredicates": r#"[{"predicate":"s.id > 1","actionType":"delete"}]"#,
        "notMatchedPredicates": r#"[{"actionType":"insert"}]"#,
        "notMatchedBySourcePredicates": "[]",
    });
    assert_eq!((&info["operation"], &info["operationParameters"]), (&json!("MERGE"), &expected));
}

#[test]
fn bad_input_commits_nothing_and_says_where() {
    let setting = Setting::new(&[VECTORS]);
    let files = setting.0.listing();
    let twice = format!("{HEADER}21,1,a,west\n5,1,b,east\n21,2,c,west\n");
    let cases: [(&str, &[&str]); 13] = [
        ("MATCHED THEN UPDATE SET *", &["MULTIPLE_SOURCE_ROW", "id = 21"]),
        ("MATCHED THEN INSERT *", &["PARSE_SYNTAX_ERROR", "MATCHED THEN INSERT *"]),
        ("NOT MATCHED THEN INSERT (id, note) VALUES (1)", &["2 columns", "VALUES has 1"]),
        ("NOT MATCHED BY SOURCE THEN UPDATE SET *", &["PARSE_SYNTAX_ERROR"]),
        ("NOT MATCHED THEN INSERT * WHEN MATCHED THEN DELETE", &["must come before"]),
        ("MATCHED THEN DELETE WHEN MATCHED THEN DELETE", &["NON_LAST_MATCHED"]),
        ("MATCHED AND note = 'a' THEN DELETE", &["AMBIGUOUS_REFERENCE", "t.note", "in the clause"]),
        ("MATCHED THEN UPDATE SET notes = 1", &["UNRESOLVED_EXPRESSION", "`note`"]),
        ("MATCHED THEN UPDATE SET note = source.note", &["called t, and the source s"]),
        ("NOT MATCHED THEN INSERT (id) VALUES (t.id)", &["no row of the table"]),
        ("NOT MATCHED BY SOURCE AND s.id = 1 THEN DELETE", &["no row of the source"]),
        ("NOT MATCHED THEN INSERT (id, ID) VALUES (1, 2)", &["DUPLICATE_COLUMNS_ON_INSERT"]),
        ("MATCHED AND s.balance THEN DELETE", &["not boolean"]),
    ];
    for (clause, words) in cases {
        setting.merge(&twice, &["--keys=id", "--when", clause]).fails(1, words);
    }
    let cast = "MATCHED THEN UPDATE SET balance = s.note";
    setting
        .merge("id,note\n5,five\n", &["--keys=id", "--when", cast])
        .fails(1, &["CAST_INVALID_INPUT", "five", "the new value of `balance`"]);
    for on in ["--on=t.id = s.note", "--on=t.id = s.id AND t.balance < s.note"] {
        setting
            .merge("id,note\n5,five\n", &[on, "--when=MATCHED THEN DELETE"])
            .fails(1, &["CAST_INVALID_INPUT", "five", "s.note"]);
    }
    let condition = "MATCHED AND 1 / (s.id - 5) > 0 THEN DELETE";
    setting
        .merge("id\n5\n", &["--keys=id", "--when", condition])
        .fails(1, &["DIVIDE_BY_ZERO", "in the condition", "id - 5"]);
    setting.merge("id\n5\n", &["--keys=id"]).fails(1, &["`balance`", "`*` needs"]);
    setting.merge("id\n5\n", &["--on=t.id = s.id"]).fails(2, &["--when"]);
    assert_eq!(setting.0.listing(), files);
}

#[test]
fn files_and_row_groups_without_a_source_key_are_skipped() {
    let setting = Setting::new(&[VECTORS]);
    setting.0.append(40..60, "west");
    // Its keys lie in the first and the last row group of the table, so their range covers all.
    let metrics =
        setting.merge("id\n0\n59\n", &["--keys=id", "--when=MATCHED THEN DELETE"]).metrics();
    assert_eq!((&metrics["row_groups_read"], setting.count("true")), (&json!(2), 58));
}

#[test]
fn a_rewrite_keeps_the_order_of_rows_and_copies_other_columns() {
    let setting = Setting::new(&[]);
    let clause = "--when=MATCHED THEN UPDATE SET balance = s.amount";
    let metrics = setting.merge("id,amount\n12,1\n4,2\n", &["--keys=id", clause]).metrics();
    let path = setting.0.of_kind(3, "add")[0]["path"].as_str().unwrap().to_owned();
    let file = setting.0.join(&path);
    assert_eq!(metrics["chunks_copied"], 2 * footer(&file).num_row_groups());
    let balance = |id| [(12, 1), (4, 2)].iter().find(|own| own.0 == id).map_or(0, |own| own.1);
    let expected = String::from_iter((0..20).map(|id| format!("{id},{}\n", balance(id))));
    assert_eq!(
        weir("scan", file).args(&["--columns=id,balance"]).text(),
        format!("id,balance\n{expected}")
    );
}

/// Only a statement with keys can run without memory.
#[test]
fn an_equality_is_a_key_however_it_is_spelled() {
    let cases = [
        ("t.id IN (s.id)", 3),
        ("NOT (t.id <> s.id)", 3),
        ("t.id = s.id AND t.id < 2 OR s.id = t.id AND s.id > 20", 2),
        ("t.id = s.id OR (s.id IS NULL AND t.id IS NULL)", 4),
        ("(t.id IS NULL AND s.id IS NULL AND t.balance = 8) OR t.id = s.id", 3),
    ];
    for (on, matches) in cases {
        let setting = Setting::new(&[VECTORS]);
        let insert = "--when=NOT MATCHED THEN INSERT (balance, region) VALUES (7, 'east')";
        setting.merge("id\n99\n", &["--keys=id", insert]).text();
        std::fs::write(setting.1.join("source.csv"), "id,other\n1,\n5,\n,\n25,\n99,\n").unwrap();
        let merge = json!({
            "source": setting.1.join("source.csv"), "schema": "id int, other int",
            "on": on, "when": ["MATCHED THEN DELETE"],
        });
        setting.0.plan(json!({"merge": merge}), &starved_session()).unwrap().run().unwrap();
        assert_eq!(setting.count("true"), 41 - matches, "{on}");
    }
}

#[test]
fn an_equality_in_only_some_branches_is_no_key() {
    let setting = Setting::new(&[VECTORS]);
    let on = "--on=t.id = s.id OR (t.id = 7 AND s.id IS NULL) OR (t.id IS NULL AND s.id IS NULL)";
    setting.merge("id,other\n1,a\n,b\n", &[on, "--when=MATCHED THEN DELETE"]).text();
    assert_eq!((setting.count("true"), setting.count("id IN (1, 7)")), (38, 0));
}

#[test]
fn a_source_without_keys_that_outgrows_memory_is_refused() {
    let setting = Setting::new(&[]);
    let merge =
        json!({"source": setting.0.path(), "on": "t.id < s.id", "when": ["MATCHED THEN DELETE"]});
    let write = setting.0.plan(json!({"merge": merge}), &starved_session()).unwrap();
    let refusal = write.run().unwrap_err().to_string();
    assert!(refusal.contains("no equality") && refusal.contains("memory limit"), "{refusal}");
}
