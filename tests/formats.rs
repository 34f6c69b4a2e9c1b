//! Each output format keeps every value.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::Arc;

use arrow::array::{Int64Array, ListArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType as ArrowType, Field};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::support::rows::Rows;
use crate::support::tables::{Scratch, batch, layout, numbered};
use crate::support::{Weir, project, shared, weir};

fn values(args: &[&str]) -> Weir {
    weir("scan", project("tests/data/tables/values.parquet")).args(args)
}

fn texts(texts: &[Option<&str>]) -> Scratch {
    let table = Scratch::create(&[("=text", json!("string"))], &[]);
    let rows = batch(&[("=text", Arc::new(StringArray::from(texts.to_vec())))]);
    table.commit(1, &[table.data_file("a.parquet", &rows, layout(9, 9))]);
    table
}

#[test]
fn csv_tells_null_from_the_empty_string_and_quotes_what_needs_it() {
    let table =
        texts(&[None, Some(""), Some("a,b"), Some("say \"hi\""), Some("two\nlines"), Some("=1+1")]);
    assert_eq!(
        weir("scan", &table).args(&["--escape-formulas=false"]).text(),
        "=text\n\n\"\"\n\"a,b\"\n\"say \"\"hi\"\"\"\n\"two\nlines\"\n=1+1\n"
    );
}

/// The values that a CSV reader finds in the output for these.
fn through_csv(values: &[&str], args: &[&str]) -> Vec<String> {
    let table = texts(&Vec::from_iter(values.iter().copied().map(Some)));
    let text = weir("scan", &table).args(args).text();
    csv::Reader::from_reader(text.as_bytes()).records().map(|row| row.unwrap()[0].into()).collect()
}

#[rustfmt::skip]
const FORMULAS: &[&str] = &[
    "=1+1", "=", " =1", "\t=1", "\r\n=1", "＝1", "@SUM(A1)", "@sum(1)", "+ SUM (1)", "-1+ABS(2)", "\t@NOW()",
    "+A1", "+a1", "@A1", "-$B$2", "-2*(B7)", "+A:A", "+R1C1", "+Sheet1!A1", "+'My sheet'!A1", "+$Sheet1.A1",
    "+Table1[x]", "+\"a b\"&A1", "-2+3+cmd|' /C calc'!A0", "@x+cmd|'/c calc'! A0", "-1 2+HYPERLINK (\"x\")",
];

#[rustfmt::skip]
const ORDINARY: &[&str] = &[
    "+1 (555) 010-0000", "+1(555)010-0000", "+47 555 01 00", "+1 555 0100 x12", "+1 555 0100 (home)",
    "+1-800-FLOWERS", "-5", "-1.5E10", "-1e-5", "-$5.00", "-12%", "-", "+", "@", "--", "+01:00", "-Infinity",
    "@kim", "@kim99", "@kim_2", "@kim (Sales)", "@kim thanks!", "- buy milk (2 litres)", "\tindented", "a=b",
];

#[test]
fn csv_escapes_what_a_spreadsheet_would_run() {
    let escaped = Vec::from_iter(FORMULAS.iter().map(|text| format!("'{text}")));
    assert_eq!(through_csv(FORMULAS, &[]), escaped);
    assert_eq!(through_csv(FORMULAS, &["--escape-formulas"]), escaped);
    assert_eq!(through_csv(FORMULAS, &["--escape-formulas=false"]), FORMULAS);
}

#[test]
fn csv_keeps_phone_numbers_negative_numbers_and_handles() {
    assert_eq!(through_csv(ORDINARY, &[]), ORDINARY);
}

#[test]
fn the_flag_alone_escapes_whatever_starts_like_a_formula() {
    let found = through_csv(&["+1", "-5", "@kim", "\ta", "a"], &["--escape-formulas"]);
    assert_eq!(found, ["'+1", "'-5", "'@kim", "'\ta", "a"]);
}

#[test]
fn standard_error_counts_the_escaped_values_and_column_names() {
    let table = texts(&[Some("=1"), Some("-5"), Some("+A1")]);
    let output = weir("scan", &table).output();
    assert_eq!(output.stdout, b"'=text\n'=1\n-5\n'+A1\n");
    assert!(output.stderr.starts_with(b"Escaped 3 values"), "{output:?}");
    assert_eq!(weir("scan", &table).metrics()["formulas_escaped"], 3);
    assert_eq!(weir("scan", project("examples/orders")).output().stderr, b"");
}

#[test]
fn arrow_output_has_no_byte_of_a_deleted_row() {
    let secret = *b"a secret";
    let strings =
        |first: &str, last: &str| Arc::new(StringArray::from(vec![Some(first), None, Some(last)]));
    let long = strings("a secret that is not inline", "a text that is not inline");
    let element = Arc::new(Field::new("element", ArrowType::Utf8, true));
    let lists = ListArray::new(element, OffsetBuffer::from_lengths([1; 3]), long.clone(), None);
    let numbers = Int64Array::from(vec![Some(i64::from_le_bytes(secret)), None, Some(1)]);
    let rows = batch(&[
        ("short", strings("a secret", "a text")),
        ("long", long),
        ("number", Arc::new(numbers)),
        ("list", Arc::new(lists)),
    ]);
    for has_dictionary in [true, false] {
        let list = json!({"type": "array", "elementType": "string", "containsNull": true});
        let columns = [
            ("short", json!("string")),
            ("long", json!("string")),
            ("number", json!("long")),
            ("list", list),
        ];
        let table = Scratch::create(&columns, &[]);
        let add = table.data_file(
            "a.parquet",
            &rows,
            layout(9, 9).set_dictionary_enabled(has_dictionary),
        );
        table.commit(1, &[table.delete(add, 1, [0])]);
        let stream = weir("scan", &table).args(&["--format", "arrow"]).output().stdout;
        assert_eq!(Rows::from_stream(&stream).rows.len(), 2);
        assert!(!stream.windows(secret.len()).any(|bytes| bytes == secret));
    }
}

#[test]
fn text_formats_spell_every_type() {
    let row = ["--where", "id = 2", "--columns", "l,f,d,m,x,b,t,z,n,r,a,p"];
    assert_eq!(
        values(&row).text().lines().nth(1).unwrap(),
        r#"-9223372036854775808,NaN,-Infinity,-9999999.99,YWJj,,0001-01-01,0001-01-01T00:00:00Z,0001-01-01T00:00:00,,"[-2147483648,null]","{""k"":-9223372036854775808,""other"":1}""#
    );
    assert_eq!(
        values(&row).args(&["--format", "jsonl"]).text().trim(),
        r#"{"l":-9223372036854775808,"f":"NaN","d":"-Infinity","m":-9999999.99,"x":"YWJj","b":null,"t":"0001-01-01","z":"0001-01-01T00:00:00Z","n":"0001-01-01T00:00:00","r":null,"a":[-2147483648,null],"p":{"k":-9223372036854775808,"other":1}}"#
    );
    let zoned = values(&[
        "--where",
        "id = 4",
        "--columns",
        "z,r",
        "--format",
        "jsonl",
        "--time-zone",
        "America/Los_Angeles",
    ]);
    assert_eq!(
        zoned.text().trim(),
        r#"{"z":"2021-11-07T01:30:00.12-08:00","r":{"a":16777217,"in ner":{"B":"abc"}}}"#
    );
}

#[test]
fn a_table_is_aligned_and_harmless_to_a_terminal() {
    let table = texts(&[Some("日本"), None, Some("\u{1b}[2J\n")]);
    let expected = "=text\n───────────\n日本\nNULL\n\\u{1b}[2J\\n\n(3 rows)\n";
    assert_eq!(weir("scan", &table).args(&["--format", "table"]).text(), expected);
    let numbers = values(&["--format", "table", "--columns", "h,s", "--limit", "2"]).text();
    assert_eq!(numbers, "h  s\n─  ──\n0\n2  10\n(2 rows)\n");
}

#[test]
fn json_is_harmless_to_a_terminal() {
    let table = texts(&[Some("\u{9b}2J\u{202e}\u{7f}")]);
    let escaped = r#""\u009b2J\u202e\u007f""#;
    assert!(weir("skew", &table).args(&["--by", "`=text`", "--json"]).text().contains(escaped));
    let scan = r#""$WEIR" scan "$TABLE" --format jsonl"#;
    let mut on_terminal = std::process::Command::new("script");
    on_terminal.args(["--quiet", "--return", "--command", scan, "/dev/null"]);
    on_terminal.env("WEIR", env!("CARGO_BIN_EXE_weir")).env("TABLE", &table);
    assert!(Weir(on_terminal).text().contains(escaped));
}

#[test]
fn parquet_holds_the_rows_of_the_arrow_stream() {
    let folder = Scratch::empty();
    let path = folder.join("rows.parquet");
    assert_eq!(values(&["--output", path.to_str().unwrap()]).text(), "");
    let reader =
        ParquetRecordBatchReaderBuilder::try_new(Bytes::from(std::fs::read(&path).unwrap()))
            .unwrap();
    assert_eq!(Rows::read(reader.build().unwrap()), values(&[]).rows());
    assert_eq!(weir("scan", path).rows(), values(&[]).rows());
}

#[test]
fn every_format_takes_every_corpus_table() {
    let Some(corpus) = shared("corpus/delta") else { return };
    for name in [
        "parquet-all-types",
        "data-reader-map",
        "variant-basic",
        "spark-variant-checkpoint",
        "void-column",
        "delta-live-table",
    ] {
        let scan = |format| weir("scan", corpus.join(name)).args(&["--format", format]);
        let rows: usize = scan("null").text().trim().parse().unwrap();
        let objects: Vec<Value> =
            scan("jsonl").text().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(objects.len(), rows, "{name}");
        assert_eq!(scan("table").text().lines().count(), rows + 3, "{name}");
        assert_eq!(scan("csv").text().lines().count(), rows + 1, "{name}");
        let folder = Scratch::empty();
        std::fs::write(folder.join("rows"), scan("parquet").output().stdout).unwrap();
        assert_eq!(
            weir("scan", folder.join("rows")).rows(),
            weir("scan", corpus.join(name)).rows(),
            "{name}"
        );
    }
}

#[test]
fn deleted_strings_are_not_in_the_arrow_stream() {
    let table = Scratch::create_numbered();
    let add = table.data_file("a.parquet", &numbered(0..3), layout(9, 9));
    table.commit(1, &[table.delete(add, 1, [1])]);
    let stream = weir("scan", &table).args(&["--format", "arrow"]).output().stdout;
    let holds = |text| String::from_utf8_lossy(&stream).contains(text);
    assert!(holds("of row 2") && !holds("of row 1"));
}

#[test]
fn a_batch_of_one_long_string_is_written_in_pieces() {
    let long = "x".repeat(3 << 20);
    let table = texts(&[Some(long.as_str()); 9]);
    let stream = weir("scan", &table).args(&["--format", "arrow"]).output().stdout;
    let batches = arrow::ipc::reader::StreamReader::try_new(stream.as_slice(), None).unwrap();
    let rows: Vec<_> = batches.map(|batch| batch.unwrap().num_rows()).collect();
    assert!(rows.iter().sum::<usize>() == 9 && rows.iter().all(|&rows| rows <= 2), "{rows:?}");
}

#[test]
fn a_replaced_file_keeps_its_permissions() {
    let folder = Scratch::empty();
    let path = folder.join("private.csv");
    std::fs::File::create(&path)
        .unwrap()
        .set_permissions(PermissionsExt::from_mode(0o600))
        .unwrap();
    values(&["--output", path.to_str().unwrap()]).text();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_closed_pipe_ends_the_scan_quietly() {
    let table = Scratch::create_numbered();
    table.commit(1, &[table.data_file("a.parquet", &numbered(0..60_000), layout(10_000, 1000))]);
    for format in ["csv", "jsonl", "table", "arrow", "parquet"] {
        let mut scan = weir("scan", &table).args(&["--format", format]);
        let mut child = scan.0.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), output.stderr.as_slice()),
            (Some(0), &b""[..]),
            "{format}"
        );
    }
}
