//! Just past each stated limit comes a refusal that names it, and far past it no stack overflows.

use bytes::Bytes;
use serde_json::{Value, json};
use weir_engine::dv::DeletionVector;
use weir_planner::Request;

use crate::support::tables::Scratch;
use crate::support::weir;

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
    assert_eq!(weir("scan", &table(42)).text(), "a\n");
    for depth in [43, 20_000] {
        weir("scan", &table(depth)).fails(1, &["nests more than 41 deep"]);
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
