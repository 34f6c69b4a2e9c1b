//! Events as people save them: the clean file's result, or a message that names the cause.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Int32Array, Int64Array, StringArray};
use serde_json::json;

use crate::support::dimension::{json_rows, sorted};
use crate::support::tables::{Scratch, batch, layout};
use crate::support::{Weir, weir};

const CLEAN: &str =
    "id,name,price,day,seq\n1,\"Ann, \"\"A\"\"\",1.50,2026-01-31,1\n2,é,,2026-02-01,2\n";

fn latest(target: &Scratch, source: &Path) -> Weir {
    weir("autocdc", target).args(&[
        "--source",
        source.to_str().unwrap(),
        "--scd",
        "1",
        "--keys",
        "id",
        "--sequence-by",
        "seq",
    ])
}

fn from_file(target: &Scratch, folder: &Scratch, name: &str, bytes: impl AsRef<[u8]>) -> Weir {
    fs::write(folder.join(name), bytes).unwrap();
    latest(target, &folder.join(name))
}

#[test]
fn csv_as_spreadsheets_save_it_gives_the_clean_result() {
    let (clean, folder) = (Scratch::empty(), Scratch::empty());
    let summary = from_file(&clean, &folder, "a.csv", CLEAN).text();
    assert!(
        summary
            .starts_with("Committed version 0: 2 rows inserted, 0 rows updated, 0 rows deleted."),
        "{summary}"
    );
    let expected = weir("scan", &clean).rows();
    assert_eq!(
        expected.columns[..5],
        ["id: Int64", "name: string", "price: Decimal128(38, 2)", "day: Date32", "seq: Int64"]
    );
    assert_eq!(expected.rows[0], r#"1 'Ann, \"A\"' 150 20484 1 (NULL 1)"#);
    let delimited = |mark| CLEAN.replace(',', mark).replace(&format!("Ann{mark}"), "Ann,");
    let utf16 =
        format!("\u{feff}{}", delimited("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        format!("sep=;\n{}", delimited(";")),
        format!("Customers, as of today\n\n{CLEAN}"),
        CLEAN.replace('\n', "\n\n,,,,\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace("2,é,,", "\"2\",\"é\",\"\",").trim_end().into(),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let target = Scratch::empty();
        from_file(&target, &folder, "b.CSV", &bytes).text();
        assert_eq!(weir("scan", &target).rows(), expected, "{}", bytes.escape_ascii());
    }
    let again =
        from_file(&clean, &folder, "c.csv", "SEQ, Day, ID, Name, Price\n2, 2026-02-01, 2, é, \n")
            .text();
    assert_eq!(again, "Nothing to commit: no row changes.\n");
}

#[test]
fn a_bad_line_rejects_the_batch_and_is_named() {
    let (target, folder) = (Scratch::empty(), Scratch::empty());
    from_file(&target, &folder, "a.csv", CLEAN).text();
    let files = target.listing();
    for (row, cause) in [
        (&b"3,x,1.50,2026-01-01"[..], "5 fields, and it has 4"),
        (b"3,x,1,50,2026-01-01,3", "5 fields, and it has 6"),
        (b"3,x,1.505,2026-01-01,3", "column `price`: '1.505' would be rounded"),
        (b"3,x,1.50,01/02/2026,3", "column `day`: '01/02/2026'"),
        (b"3,x,1.50,45123,3", "column `day`: '45123'"),
        (b"3,x,1.50,2026-01-01 10:00,3", "would lose its time"),
        (b"007,x,1.50,2026-01-01,3", "column `id`: '007' would lose its leading zeros"),
        (b"9223372036854775808,x,1.50,2026-01-01,3", "column `id`"),
        (b"3,x,1.50,2026-01-01,\"3\r\n4,x,1.50,2026-01-01,\"4\"", "quote"),
        (b"3,\"x", "quote"),
        (b"3,\xe9,1.50,2026-01-01,3", "not UTF-8"),
        (b"id,name,price,day,seq", "repeats the header"),
    ] {
        let text = [CLEAN.replace('\n', "\r\n").as_bytes(), b"\r\n", row].concat();
        from_file(&target, &folder, "b.csv", text).fails(1, &["b.csv", "line 5", cause]);
    }
    for (line, cause) in [
        (r#"{"id": 3, "seq": 3"#, "no whole JSON object"),
        ("[1]", "no whole JSON object"),
        (r#"{"id": 3, "ID": 4, "seq": 3}"#, "two fields named `ID`"),
        (r#"{"id": 3.5, "seq": 3}"#, "column `id`: '3.5'"),
        (r#"{"id": 3, "seq": "soon"}"#, "column `seq`: 'soon'"),
    ] {
        from_file(&target, &folder, "b.jsonl", format!("{{\"id\": 1, \"seq\": 9}}\n\n{line}\n"))
            .fails(1, &["b.jsonl", "line 3", cause]);
    }
    from_file(&target, &folder, "b.csv", format!("3,x,1,2026-01-01,3\n{CLEAN}"))
        .fails(1, &["line 1", "header is on line 2"]);
    from_file(&target, &folder, "b.xlsx", "").fails(1, &["tells no format"]);
    latest(&target, &folder.join("absent.csv")).fails(1, &["absent.csv", "No such file"]);
    assert_eq!(target.listing(), files);
}

#[test]
fn inference_damages_no_value() {
    let folder = Scratch::empty();
    for (values, data_type) in [
        (["01234", "98765"], "string"),
        (["12345678901234567890", "1"], "string"),
        (["12E3", "+1"], "string"),
        (["9007199254740993", "-1"], "Int64"),
        (["0.1", "12345678901234567.25"], "Decimal128(38, 9)"),
        (["0.5", "1e-07"], "Float64"),
        (["true", "FALSE"], "Boolean"),
        (["2026-01-31T10:00:00.5Z", "2026-01-31"], "Timestamp(µs, \"UTC\")"),
        (["2026-01-31T10:00:00.123456789Z", "2026-01-31"], "string"),
        (["1.2.10", "1.2.11"], "string"),
    ] {
        let target = Scratch::empty();
        from_file(
            &target,
            &folder,
            "a.csv",
            format!("id,v,seq\n1,{},1\n2,{},1\n", values[0], values[1]),
        )
        .text();
        assert_eq!(
            weir("scan", &target).rows().columns[1],
            format!("v: {data_type}"),
            "{values:?}"
        );
    }
    for (text, cause) in [
        ("id;v;seq\n1;12,5;1", "'12,5'"),
        ("id,v,seq\n1,01/02/2026,1", "'01/02/2026'"),
        ("id,v,seq\n1,a,9\n1,b,010", "`seq`"),
        ("id,v,seq\n", "no values"),
        ("id,v,seq\n1,a,31-Dec-2025\n1,b,02-Jan-2026", "dateFormat"),
        ("id,v,seq\n1.1,a,1\n1.10,b,1", "1.1 and 1.10"),
    ] {
        let target = Scratch::empty();
        from_file(&target, &folder, "a.csv", text).fails(1, &[cause, "--schema"]);
        from_file(&target, &folder, "a.csv", text)
            .args(&["--schema", "id string, v string, seq string"])
            .text();
    }

    let target = Scratch::empty();
    let lines = [
        r#"{"id": 1, "seq": "9", "zip": "01", "big": 12345678901234567890, "s": {"a": [1]}}"#,
        r#"{"id": 1, "seq": "10", "s": {"b": 0.10}}"#,
    ];
    from_file(&target, &folder, "a.jsonl", lines.join("\n")).text();
    assert_eq!(
        weir("scan", &target).rows().columns[1..5],
        [
            "seq: Int64",
            "zip: string",
            "big: Decimal128(38, 0)",
            r#"s: ["a: [Int64]", "b: Decimal128(38, 2)"]"#
        ]
    );
}

#[test]
fn a_folder_is_one_batch_in_the_order_of_its_names() {
    let (target, folder) = (Scratch::empty(), Scratch::empty());
    let (one, text) =
        (Arc::new(Int64Array::from(vec![1])), |text: &str| Arc::new(StringArray::from(vec![text])));
    folder.data_file(
        "b.parquet",
        &batch(&[
            ("ID", one.clone()),
            ("seq", one.clone()),
            ("v", text("later")),
            ("n", Arc::new(Int32Array::from(vec![7]))),
        ]),
        layout(9, 9),
    );
    folder.data_file(
        "a.parquet",
        &batch(&[("id", one.clone()), ("v", text("earlier")), ("seq", one.clone())]),
        layout(9, 9),
    );
    ["_SUCCESS", ".a.parquet.crc", "c.parquet.tmp"]
        .iter()
        .for_each(|name| fs::write(folder.join(name), "").unwrap());
    latest(&target, folder.path()).text();
    assert_eq!(
        json_rows(weir("scan", &target).args(&["--columns", "id,v,n"])),
        [json!({"id": 1, "v": "later", "n": 7})]
    );

    folder.data_file("d.parquet", &batch(&[("v", one)]), layout(9, 9));
    latest(&target, folder.path()).fails(1, &["d.parquet", "`v` from string to bigint"]);
    fs::write(folder.join("e.csv"), "").unwrap();
    latest(&target, folder.path()).fails(1, &["differ in format"]);
}

#[test]
fn a_delta_source_gives_its_live_rows() {
    let (target, source) =
        (Scratch::empty(), Scratch::two_regions(&[crate::support::writing::VECTORS]));
    weir("delete", &source).args(&["--where", "id % 3 = 0"]).text();
    weir("autocdc", &target)
        .args(&[
            "--source",
            source.path().to_str().unwrap(),
            "--scd=2",
            "--keys=region,id",
            "--sequence-by=balance",
        ])
        .text();
    let rows = |table| {
        sorted(json_rows(weir("scan", table).args(&["--columns", "id,balance,note,region"])))
    };
    assert_eq!((rows(&target).len(), rows(&target)), (26, rows(&source)));
}
