//! Spark's reader options, and the text that needs them.

use std::process::Command;
use std::sync::Arc;

use arrow::array::TimestampNanosecondArray;

use crate::support::desk::Desk;
use crate::support::tables::{batch, layout};
use crate::support::{shared, weir};

/// The rows, after a line with each column's type.
fn written(name: &str, contents: impl AsRef<[u8]>, options: &str) -> Vec<String> {
    let desk = Desk::new();
    desk.put(name, contents).run(&format!("write --source={name}{options}"));
    let schema: serde_json::Value =
        desk.actions(0, "metaData")[0]["schemaString"].as_str().unwrap().parse().unwrap();
    let typed = |field: &serde_json::Value| {
        ["name", "type"].map(|part| field[part].as_str().unwrap()).join(" ")
    };
    let types = Vec::from_iter(schema["fields"].as_array().unwrap().iter().map(typed));
    [vec![types.join(", ")], desk.rows("")].concat()
}

#[test]
fn each_option_settles_what_its_message_names() {
    let cases: [(&[u8], &str, &[&str]); 9] = [
        (b"a\n1\nn/a\n2\n", "nullValue=n/a", &["a long", "", "1", "2"]),
        (b"a\n\"5\\\" \\\\ disk\"\n", "escape=\\", &["a string", "\"5\"\" \\ disk\""]),
        (b"a\nZ\xfcrich\n", "encoding=windows-1252", &["a string", "Zürich"]),
        (
            b"a;b\n1.234,50;x\n2,25;y\n",
            "locale=de-DE",
            &["a decimal(38,2), b string", "1234.50,x", "2.25,y"],
        ),
        (b"a\n01/02/2026\n", "dateFormat=dd/MM/yyyy", &["a date", "2026-02-01"]),
        (
            b"a\n1/31/26 9:05\n",
            "timestampFormat=M/d/yy H:mm",
            &["a timestamp", "2026-01-31T09:05:00Z"],
        ),
        (b"a\n1 Feb 2026\n", "dateFormat=d MMM yyyy", &["a date", "2026-02-01"]),
        (b"a\n1\n#DIV/0!\n", "nullValue=#DIV/0!", &["a long", "", "1"]),
        (b"a\n2026-01-05\n-\n", "nullValue=-", &["a date", "", "2026-01-05"]),
    ];
    for (contents, option, expected) in cases {
        let name = option.split_once('=').unwrap().0;
        Desk::new().put("e.csv", contents).refuses("write --source=e.csv", &[name]);
        let found = written("e.csv", contents, &format!(" --source-option={option}"));
        assert_eq!(found, expected);
    }
}

#[test]
fn a_file_without_a_header_has_the_schemas_names_or_sparks() {
    let options = " --source-option=header=false --source-option=sep=^ --source-option=quote='";
    assert_eq!(written("e.csv", "1^'a^b'\n", options), ["_c0 long, _c1 string", "1,a^b"]);
    assert_eq!(
        written("e.csv", "1^a\n", &format!("{options} --schema=n int, s string")),
        ["n integer, s string", "1,a"]
    );
    assert_eq!(written("e.csv", ",a,\n0,x,\n", ""), ["_c0 long, a string", "0,x"]);
    assert_eq!(written("e.tsv", "a\n1,5 or 2\n", ""), ["a string", "\"1,5 or 2\""]);
}

#[test]
fn a_bad_option_is_named() {
    let desk = Desk::new();
    desk.put("e.csv", "a\n1\n");
    for (option, word) in [
        ("headers=true", "unknown"),
        ("sep=ab", "one ASCII"),
        ("locale=zz", "no locale"),
        ("dateFormat=yyyy-mm-dd", "month is M"),
    ] {
        desk.refuses(&format!("write --source=e.csv --source-option={option}"), &[option, word]);
    }
}

#[test]
fn json_has_the_same_rows_in_every_layout() {
    let objects = [r#"{"a": 1.5, "s": "}]\" NaN"}"#, "{\n  \"a\": NaN\n}", r#"{"a": -Infinity}"#];
    let expected = ["a double, s string", "-Infinity,", "1.5,\"}]\"\" NaN\"", "NaN,"];
    for text in [objects.join("\r\n"), objects.concat(), format!("[\n{}\n]\n", objects.join(",\n"))]
    {
        assert_eq!(written("e.json", text, ""), expected);
    }
    let desk = Desk::new();
    desk.put("e.json", "\n[{\"a\": 1},\n{\"a\": 2}")
        .refuses("write --source=e.json", &["line 3", "no end"]);
    desk.put("e.json", "{\n\"a\": 1}\n{\"a\": 2\n{\"a\": 3}\n")
        .refuses("write --source=e.json", &["line 3"]);
}

#[test]
fn numbers_get_a_type_that_loses_no_digit() {
    for (values, expected) in [
        ("2.700000047683716\n0.3", "double"),
        ("0.10000000000000001\n1e3", "double"),
        ("1.25\n10.50", "decimal(38,2)"),
        ("0.1234567890123456789\n1.5", "decimal(38,19)"),
        ("9007199254740993\n1.5", "decimal(38,9)"),
        ("2026/01/05", "date"),
    ] {
        assert_eq!(written("e.csv", format!("a\n{values}\n"), "")[0], format!("a {expected}"));
    }
}

#[test]
fn a_spreadsheets_date_serials_are_not_taken_for_numbers_in_silence() {
    let refused = |contents: &str, words: &[&str]| {
        Desk::new().put("e.csv", contents).refuses("write --source=e.csv", words);
    };
    let (alone, mixed) = ("order_date\n46053\n46054.375\n", "a\n2026-01-30\n46053\n");
    refused(alone, &["dateFormat=serial", "`order_date` timestamp", "`order_date` decimal(38,3)"]);
    refused(mixed, &["dateFormat=serial", "`a` date", "`a` string"]);

    let as_dates = |contents, column: &str| {
        written("e.csv", contents, &format!(" --source-option=dateFormat=serial --schema={column}"))
    };
    assert_eq!(
        as_dates(alone, "`order_date`timestamp")[1..],
        ["2026-01-31T00:00:00Z", "2026-02-01T09:00:00Z"]
    );
    assert_eq!(as_dates(mixed, "`a`date")[1..], ["2026-01-30", "2026-01-31"]);
    assert_eq!(as_dates("a,n\n2958465,46053\n", "`a`date")[1], "9999-12-31,46053");
    assert_eq!(written("e.csv", alone, " --schema=`order_date`double")[0], "order_date double");
    assert_eq!(written("e.csv", "zip\n46053\n", ""), ["zip long", "46053"]);
    assert_eq!(written("e.csv", "day\n31\n46053\n", ""), ["day long", "31", "46053"]);
    assert_eq!(written("e.json", r#"{"day":46053}"#, ""), ["day long", "46053"]);
}

#[test]
fn a_message_quotes_a_stray_word_as_it_is_written() {
    Desk::new().put("e.csv", "a\n1\n#DIV/0!\n").refuses("write --source=e.csv", &["'#DIV/0!'"]);
}

#[test]
fn an_upsert_finds_the_header_under_a_title_by_its_keys() {
    let desk = Desk::new();
    desk.put("e.csv", "id,n\n1,1\n").run("write --source=e.csv");
    desk.put("e.csv", "Stock\n\nid,n\n1,2\n").run("merge --source=e.csv --keys=id");
    assert_eq!(desk.rows(""), ["1,2"]);
}

#[test]
fn a_first_line_for_excel_names_the_delimiter_and_is_no_row() {
    let desk = Desk::new();
    desk.put("e.csv", "\u{feff}sep=;\r\nid;n\r\n1;a\r\n").run("write --source=e.csv");
    desk.put("e.tsv", "SEP=|\nStock\nid|n\n2|b\n").run("merge --source=e.tsv --keys=id");
    desk.put("e.csv", "sep=:\n3:c\n").run(
        "write --source=e.csv --mode=append --source-option=header=false --schema=id long,n string",
    );
    desk.put("e.csv", "sep=,\nid,n\n").run("write --source=e.csv --mode=append");
    assert_eq!(desk.rows(""), ["1,a", "2,b", "3,c"]);
    desk.put("e.csv", "sep=,\nid,n\n4,d,e\n")
        .refuses("write --source=e.csv --mode=append", &["line 3"]);
}

#[test]
fn a_key_is_never_retyped_in_silence() {
    let (desk, load) = (Desk::new(), "autocdc --source=e.csv --scd=1 --keys=id --sequence-by=at");
    desk.put("e.csv", "id,at\n1,1\n2,1\nTotal,2\n")
        .refuses(load, &["line 4", "'Total'", "nullValue"]);
    desk.put("e.csv", "id,at\n1,1\n,1\n").refuses(load, &["NULL_KEY", "line 3 of", "e.csv"]);
    desk.put("e.csv", "id,at\n1.0,1\n2.0,1\n").run(load);
    desk.put("e.csv", "id,at\n3.00,1\n").run(load);
    desk.put("e.csv", "id,at\n3.5,1\n").refuses(load, &["'3.5'", "bigint"]);
    assert_eq!(desk.rows(" --columns=id"), ["1", "2", "3"]);
}

#[test]
fn folders_give_columns_to_text_and_to_parquet_of_drifting_types() {
    let desk = Desk::new();
    desk.put("in/day=2026-01-05/city=S%C3%A3o/a.csv", "id\n1\n");
    desk.put("in/day=2026-01-06/city=__HIVE_DEFAULT_PARTITION__/a.csv", "id\n2\n")
        .run("write --source=in");
    assert_eq!(
        desk.rows(" --where=day > DATE '2026-01-01'"),
        ["1,2026-01-05,São", "2,2026-01-06,"]
    );

    let target = Desk::new();
    for (kind, value) in [("int", "1"), ("bigint", "5000000000")] {
        let (part, file) = (Desk::new(), target.0.join(&format!("in/kind={kind}/a.parquet")));
        target.put(&format!("in/kind={kind}/_SUCCESS"), "");
        part.write(&format!("n\n{value}\n"), &format!(" --schema=n {kind}"));
        part.run(&format!("scan --output={}", file.display()));
    }
    target.run("write --source=in");
    assert_eq!(target.rows(""), ["1,int", "5000000000,bigint"]);
}

#[test]
fn nanoseconds_in_parquet_become_microseconds_unless_one_would_be_cut() {
    let with = |nanos| {
        let (desk, times) = (Desk::new(), Arc::new(TimestampNanosecondArray::from(vec![nanos])));
        desk.0.data_file("e.parquet", &batch(&[("at", times)]), layout(10, 10));
        desk
    };
    let desk = with(1_500_001_000);
    desk.run("write --source=e.parquet");
    assert_eq!(desk.rows(""), ["1970-01-01T00:00:01.500001"]);
    with(1_500_000_001)
        .command("write --source=e.parquet")
        .fails(1, &["1500000001", "nanoseconds"]);
}

#[test]
fn the_shared_cases_hold() {
    let Some(cases) = shared("cases/run") else { return };
    let output = Command::new(cases).arg(env!("CARGO_BIN_EXE_weir")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

/// Files of several blocks, with line ends and braces inside values.
#[test]
fn threads_that_share_a_file_keep_its_rows_their_order_and_their_lines() {
    const ROWS: usize = 30_000;
    let note = |id: usize| format!("\"}}\n{{,{}", "x".repeat(id % 90));
    let price = |id: usize| if id == ROWS - 1 { "0.5".into() } else { id.to_string() };
    let csv = |id| format!("{id},\"{}\",{}\r\n", note(id).replace('"', "\"\""), price(id));
    let object = |id| {
        format!(r#"{{"id":{id},"note":{},"price":{}}}"#, serde_json::json!(note(id)), price(id))
    };
    let objects = Vec::from_iter((0..ROWS).map(object));
    for (name, text) in [
        ("e.csv", format!("id,note,price\n{}", String::from_iter((0..ROWS).map(csv)))),
        ("e.json", objects.join("\n")),
        ("e.json", format!("[{}]", objects.join(","))),
    ] {
        let (desk, select) = (Desk::new(), "--select=* --select=place = _metadata.row_index");
        desk.put(name, &text).run(&format!(
            "autocdc --source={name} --scd=1 --keys=id --sequence-by=1 {select} --threads=3"
        ));
        let is_right = "place = id AND note = concat('\"}\\n{,', repeat('x', int(id % 90))) AND price IN (id, 0.5)";
        assert_eq!(desk.run(&format!("count --where={is_right}")), format!("{ROWS}\n"));
    }
    let text = format!("id,note,price\n{}1,\"a\"b,1\n", String::from_iter((0..ROWS).map(csv)));
    Desk::new()
        .put("e.csv", text)
        .refuses("write --source=e.csv", &[&format!("line {}:", 2 * ROWS + 2)]);
}

#[test]
fn a_dry_run_shows_the_types_of_text_and_scan_says_what_reads_it() {
    let desk = Desk::new();
    let said = desk.put("e.csv", "id,zip\n1,01234\n").run("write --source=e.csv --dry-run");
    assert!(said.contains("`id` bigint, `zip` string"), "{said}");
    weir("scan", desk.0.join("e.csv")).fails(1, &["is text", "weir write"]);
}

#[test]
fn spaces_between_quotes_stay_where_spaces_after_delimiters_go() {
    assert_eq!(written("e.csv", "a, b\n\" x \", y\n", "")[1..], [" x ,y"]);
    assert_eq!(written("e.csv", "\"a\",\" b\"\nx, y\n", "")[1..], ["x, y"]);
}

#[test]
fn a_doubtful_spelling_names_the_file_that_has_it() {
    let desk = Desk::new();
    desk.put("in/a.csv", "id;n\n1;1\n").put("in/b.csv", "id;n\n2;12,5\n");
    desk.refuses("write --source=in", &["b.csv", "'12,5'"]);
}

#[test]
fn a_message_has_the_right_line_whatever_ends_the_lines() {
    for end in ["\n", "\r\n", "\r"] {
        // The faulty row is past the first block, and after a value of two lines.
        let rows = format!("1,\"a{end}b\"{end}{}", format!("2,c{end}").repeat(150_000));
        for (row, cause) in [(&b"3,d,e"[..], "has 3"), (b"3,\xff", "UTF-8")] {
            let contents = [format!("n,s{end}{rows}").as_bytes(), row].concat();
            Desk::new()
                .put("e.csv", contents)
                .refuses("write --source=e.csv", &["line 150004", cause]);
        }
    }
}

#[test]
fn the_value_of_a_single_column_may_equal_its_name() {
    assert_eq!(written("e.csv", "word\nan\nword\n", ""), ["word string", "an", "word"]);
    Desk::new().put("e.csv", "id\n1\nid\n2\n").refuses("write --source=e.csv", &["line 3", "'id'"]);
}

#[test]
fn numbers_that_all_have_one_unit_become_text_only_when_declared() {
    let prices = "a\n$12.50\n$3.00\n";
    Desk::new().put("e.csv", prices).refuses("write --source=e.csv", &["the unit $", "--schema"]);
    assert_eq!(written("e.csv", prices, " --schema=a string"), ["a string", "$12.50", "$3.00"]);
    assert_eq!(written("e.csv", "a\n$1\nask\nfree\n", ""), ["a string", "$1", "ask", "free"]);
    Desk::new().put("e.csv", "a\nn/a\n$5\nn/a\n").refuses("write --source=e.csv", &["the unit $"]);
    assert_eq!(written("e.json", r#"{"a": "$1"}"#, ""), ["a string", "$1"]);
}

#[test]
fn the_last_value_of_a_large_file_counts_as_one_in_a_small_file_does() {
    let padding = "p".repeat(20_000);
    for (usual, last, expected) in [
        ("1", "2", Ok("long")),
        ("1", "2.5", Ok("double")),
        ("1", "1.0", Ok("double")),
        ("1", "007", Ok("string")),
        ("1.25", "3", Ok("decimal(38,2)")),
        ("1.25", "1.5", Ok("double")),
        ("1.5", "0.12345678901234567890", Ok("decimal(38,20)")),
        ("2026-01-05", "2026-01-05 10:00:00", Ok("timestamp")),
        ("", "4", Ok("long")),
        ("true", "maybe", Ok("string")),
        ("n/a", "none", Ok("string")),
        ("n/a", "$1", Err("the unit $")),
        ("1", "n/a", Err("line 302 has 'n/a'")),
        ("n/a", "1", Err("line 2 has 'n/a'")),
        ("", "01/02/2026", Err("dateFormat")),
    ] {
        let rows = format!("{usual},{padding}\n").repeat(300);
        let (desk, write) = (Desk::new(), "write --source=e.csv");
        desk.put("e.csv", format!("v,padding\n{rows}{last},p\n"));
        match expected {
            Ok(data_type) => {
                desk.run(write);
                let schema = desk.actions(0, "metaData")[0]["schemaString"].to_string();
                assert!(
                    schema.contains(&format!(r#"\"v\",\"type\":\"{data_type}\""#)),
                    "{last}: {schema}"
                );
                assert_eq!(desk.run("count"), "301\n", "{last}");
                let files = std::fs::read_dir(desk.table()).unwrap().count();
                assert_eq!(files, desk.actions(0, "add").len() + 1, "{last}");
            }
            Err(cause) => desk.command(write).fails(1, &[cause]),
        }
    }
}

#[test]
fn a_large_source_is_planned_with_the_types_of_all_of_its_rows() {
    let write = "write --source=e.csv --mode=overwrite --replace-where=nvl(v, false) OR true";
    let rows = format!(",{}\n", "p".repeat(20_000)).repeat(300);
    let desk = Desk::new();
    desk.put("e.csv", format!("v,padding\n{rows}true,p\n"));
    assert!(desk.run("write --source=e.csv --explain").contains("v boolean"));
    desk.run(write);
    assert_eq!(desk.rows(" --columns=padding --where=v"), ["p"]);
}

#[test]
fn a_field_that_first_appears_at_the_end_of_a_large_file_is_stored() {
    let padding = "p".repeat(20_000);
    let line = |members: &str| format!(r#"{{"n": 1, "padding": "{padding}", {members}}}"#) + "\n";
    let objects = line(r#""s": {"a": 1}"#).repeat(300);
    for (last, column, expected) in [
        (r#""late": 5"#, "late", "5"),
        (r#""s": {"a": 2, "late": 5}"#, "s.late", "5"),
        (r#""s": {"a": 2.5}"#, "s.a", "2.5"),
    ] {
        let desk = Desk::new();
        desk.put("e.json", objects.clone() + &line(last)).run("write --source=e.json");
        assert_eq!(desk.run(&format!("count --where={column} = {expected}")), "1\n", "{last}");
    }
    let rows = format!(r#"{padding},"{{""a"": 1}}""#) + "\n";
    let desk = Desk::new();
    desk.run("create --schema=padding string, s struct<a: int>");
    desk.put("e.csv", format!("padding,s\n{}p,\"{{\"\"late\"\": 5}}\"\n", rows.repeat(300)));
    desk.run("write --source=e.csv --mode=append --evolve");
    assert_eq!(desk.run("count --where=s.late = 5"), "1\n");
}
