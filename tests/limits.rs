//! Just past each stated limit comes a refusal that names it, and far past it no stack overflows.

use bytes::Bytes;
use serde_json::{Value, json};
use weir_engine::dv::DeletionVector;
use weir_planner::Request;

use crate::support::desk::Desk;
use crate::support::tables::Scratch;
use crate::support::{project, weir};

#[test]
fn a_request_that_is_too_large_or_too_deep() {
    let refusal = |json: String| Request::from_json(json.as_bytes()).unwrap_err().to_string();
    let padded = |bytes| format!(r#"{{"version": 1, "scan": {{}}}}{}"#, " ".repeat(bytes));
    assert!(refusal(padded(16 << 20)).contains("16 MiB"));
    Request::from_json(padded((16 << 20) - 100).as_bytes()).unwrap();
    let deep = "[".repeat(500_000) + &"]".repeat(500_000);
    assert!(
        refusal(format!(r#"{{"version": 1, "scan": {{"columns": {deep}}}}}"#))
            .contains("not valid")
    );
}

#[test]
fn a_schema_that_nests_too_deep() {
    let table = |depth: usize| {
        let (table, field) =
            (Scratch::create_numbered(), r#"{"type":"struct","fields":[{"name":"a","type":"#);
        let schema = format!(
            r#"{}"long"{}"#,
            field.repeat(depth),
            r#","nullable":true,"metadata":{}}]}"#.repeat(depth)
        );
        let format = json!({"provider": "parquet", "options": {}});
        table.commit(1, &[json!({"metaData": {
            "id": "test", "format": format, "schemaString": schema, "partitionColumns": [], "configuration": {},
        }})]);
        table
    };
    // The row itself is the first struct.
    let deepest = table(42);
    assert_eq!(weir("scan", &deepest).text(), "a\n");
    for deeper in [43, 20_000].map(table) {
        weir("scan", &deeper).fails(1, &["nests more than 41 deep"]);
    }
}

#[test]
fn a_target_as_deep_as_a_schema_may_be_is_continued() {
    let folder = Scratch::empty();
    let apply = |target: &str, depth: usize, sequence: u8| {
        let events = folder.join("events.csv");
        std::fs::write(&events, format!("id,seq,v\n1,{sequence},\n")).unwrap();
        let schema = format!("v {}INT{}", "STRUCT<a:".repeat(depth), ">".repeat(depth));
        weir("autocdc", folder.join(target))
            .args(&["--scd=2", "--keys=id", "--sequence-by=seq", "--schema", &schema])
            .args(&["--source", events.to_str().unwrap()])
    };
    apply("deepest", 41, 1).text();
    apply("deepest", 41, 2).text();
    assert_eq!(weir("count", folder.join("deepest")).text(), "2\n");
    apply("deeper", 42, 1).fails(1, &["nests more than 41 deep"]);
    apply("deeper", 51, 1).fails(2, &["nests more than 50 deep"]);
}

#[test]
fn an_expression_that_nests_too_deep() {
    let count = |(before, after): (&str, &str), depth: usize| {
        let condition = format!("{}id > 0{}", before.repeat(depth), after.repeat(depth));
        weir("count", project("examples/orders")).args(&["--where", &condition])
    };
    let case = ("CASE WHEN id = 1 THEN false ELSE ", " END");
    for wrapper in [("(", ")"), ("NOT ", ""), ("coalesce(", ")"), case] {
        assert_eq!(count(wrapper, 96).text(), "9\n");
        count(wrapper, 101).fails(1, &["nested more than 100 deep"]);
        count(wrapper, 3000).fails(1, &[]);
    }
}

#[test]
fn a_deletion_vector_that_is_too_large() {
    for (bytes, rows, limit) in
        [((512 << 20) + 1, 1, "512 MiB"), (34, (1u64 << 32) + 1, "4294967296 rows")]
    {
        let table = Scratch::create_numbered();
        let vector = json!({"storageType": "p", "pathOrInlineDv": "/absent", "offset": 1, "sizeInBytes": bytes, "cardinality": rows});
        let add: Value = json!({"path": "a", "size": 1, "partitionValues": {}, "modificationTime": 0, "dataChange": true, "deletionVector": vector});
        table.commit(1, &[json!({"add": add})]);
        weir("scan", &table).fails(1, &[limit]);
    }
    let refusal = DeletionVector::parse(Bytes::from(vec![0; (512 << 20) + 1]), 1).unwrap_err();
    assert!(refusal.to_string().contains("512 MiB"));
}

#[test]
fn json_with_too_many_fields() {
    let lines = |count: usize, line: fn(usize) -> Value| {
        String::from_iter((0..count).map(|number| format!("{}\n", line(number))))
    };
    let nested = |number| json!({"v": {format!("k{number}"): 1}});
    let desk = Desk::new();
    desk.put("flat.json", lines(10_001, |number| json!({format!("k{number}"): 1})));
    desk.put("nested.json", lines(10_000, nested));
    desk.refuses("write --source=flat.json", &["line 10001", "past 10000 fields"]);
    desk.refuses("write --source=nested.json", &["line 10000", "past 10000 fields", "map<"]);
    desk.run("write --source=nested.json --schema=v map<string, int>");
    assert_eq!(desk.run("count --where=v['k9999'] = 1"), "1\n");
}
