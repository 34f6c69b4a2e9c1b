//! Whatever is wrong is named, the exit status says so, and no output file is left.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow::array::ListArray;
use arrow::datatypes::Int64Type;
use parquet::basic::Encoding;

use crate::support::tables::{Scratch, batch, layout, numbered};
use crate::support::{project, shared, weir};

type Damage = fn(&Path);

const MISSING: Damage = |path| fs::remove_file(path).unwrap();
const EMPTY: Damage = |path| fs::write(path, "").unwrap();
const CUT: Damage = |path| change(path, |bytes| bytes.truncate(bytes.len() - 7));

fn change(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn orders() -> Scratch {
    Scratch::copy_of(&project("examples/orders"))
}

/// Scans into a file that exists already, which must stay as it was.
#[track_caller]
fn assert_refused(table: &Scratch, args: &[&str], words: &[&str]) {
    let folder = Scratch::empty();
    let output = folder.join("rows.csv");
    fs::write(&output, "older").unwrap();
    weir("scan", table).args(&["--output", output.to_str().unwrap()]).args(args).fails(1, words);
    assert_eq!(fs::read_to_string(output).unwrap(), "older");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

/// Damages every file of `folder` whose name ends so, each time in a fresh copy of the table.
#[track_caller]
fn assert_each_refused(source: &Path, (folder, ending): (&str, &str), damages: &[(Damage, &str)]) {
    for (damage, cause) in damages {
        let table = Scratch::copy_of(source);
        let paths = fs::read_dir(table.join(folder)).unwrap().map(|entry| entry.unwrap().path());
        paths
            .filter(|path| path.to_str().unwrap().ends_with(ending))
            .for_each(|path| damage(&path));
        assert_refused(&table, &[], &[ending, cause, "backup"]);
    }
}

#[test]
fn a_damaged_deletion_vector_file() {
    let flipped: Damage = |path| change(path, |bytes| bytes[38] ^= 1);
    let false_size: Damage = |path| change(path, |bytes| bytes[1] = 0x7F);
    let damages = [
        (MISSING, "VACUUM"),
        (EMPTY, "has 0 bytes"),
        (CUT, "ends at byte"),
        (flipped, "checksum"),
        (false_size, "the log says"),
    ];
    assert_each_refused(&project("examples/orders"), ("", ".bin"), &damages);
}

#[test]
fn a_damaged_data_file() {
    let flipped: Damage = |path| change(path, |bytes| bytes[40] ^= 1);
    let huge_footer: Damage =
        |path| change(path, |bytes| *bytes.iter_mut().nth_back(4).unwrap() = 0x7F);
    let huge_page: Damage =
        |path| change(path, |bytes| drop(bytes.splice(7..8, [0xFE, 0xFF, 0xFF, 0xFF, 0x0F])));
    let damages = [
        (MISSING, "VACUUM"),
        (EMPTY, "not a Parquet file"),
        (CUT, "cut short"),
        (flipped, "checksum"),
        (huge_footer, "its footer claims"),
        (huge_page, "page"),
    ];
    assert_each_refused(&project("examples/orders"), ("", ".snappy.parquet"), &damages);
}

#[test]
fn false_counts_inside_a_page() {
    let table = Scratch::empty();
    let properties = layout(200, 200)
        .set_dictionary_enabled(false)
        .set_column_encoding("text".into(), Encoding::DELTA_LENGTH_BYTE_ARRAY);
    table.data_file("deltas", &numbered(0..99), properties);
    change(&table.join("deltas"), |bytes| {
        // Blocks of 128 values in 4 miniblocks, and then the count.
        let header = bytes.windows(4).position(|window| window == [0x80, 1, 4, 99]).unwrap();
        bytes[header + 3..header + 10].copy_from_slice(&[0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 8]);
    });
    weir("scan", table.join("deltas")).fails(1, &["deltas", "delta-encoded values are damaged"]);

    let lists =
        ListArray::from_iter_primitive::<Int64Type, _, _>((0..40).map(|id| Some([Some(id)])));
    let rows = batch(&[("id", numbered(0..40).column(0).clone()), ("list", Arc::new(lists))]);
    table.data_file("levels", &rows, layout(200, 200));
    change(&table.join("levels"), |bytes| {
        // Two bytes of repetition levels: a run of 40 zeros.
        let run = bytes.windows(6).position(|window| window == [2, 0, 0, 0, 80, 0]).unwrap();
        bytes[run + 4] = 10;
    });
    weir("scan", table.join("levels"))
        .args(&["--where", "id > 38"])
        .fails(1, &["levels", "ends in the middle"]);
}

#[test]
fn a_damaged_commit() {
    let garbage: Damage = |path| fs::write(path, b"\0\xFF not JSON").unwrap();
    let damages =
        [(MISSING, "missing"), (EMPTY, "empty"), (CUT, "not valid"), (garbage, "not valid")];
    assert_each_refused(
        &project("examples/orders"),
        ("_delta_log", "00000000000000000001.json"),
        &damages,
    );
    assert_each_refused(
        &project("examples/orders"),
        ("_delta_log", "00000000000000000002.json"),
        &damages[1..],
    );
}

#[test]
fn a_commit_that_lost_whole_lines() {
    let table = orders();
    let text = fs::read_to_string(table.commit_path(2)).unwrap();
    fs::write(table.commit_path(2), text.lines().next().unwrap()).unwrap();
    assert_refused(&table, &[], &["00000000000000000002.crc", "files"]);
    fs::write(table.commit_path(1), text.lines().next().unwrap()).unwrap();
    assert_refused(&table, &["--version", "1"], &["00000000000000000001.crc", "deleted rows"]);
}

#[test]
fn a_checksum_file_with_a_damaged_schema() {
    let table = orders();
    let path = table.commit_path(2).with_extension("crc");
    fs::write(&path, fs::read_to_string(&path).unwrap().replacen("nullable", "nullabls", 1))
        .unwrap();
    assert_refused(&table, &[], &["00000000000000000002.crc", "can do without"]);
}

#[test]
fn a_damaged_checkpoint() {
    let Some(table) = shared("corpus/delta/dat-no_replay") else { return };
    assert_each_refused(
        &table,
        ("_delta_log", ".checkpoint.parquet"),
        &[(CUT, "footer"), (|path| change(path, |bytes| bytes[20..400].fill(0xFF)), "damaged")],
    );
}

#[test]
fn an_earlier_version_outlives_damage_to_a_later_one() {
    let table = orders();
    CUT(&table.commit_path(2));
    assert_eq!(weir("count", &table).args(&["--version", "1"]).text(), "9\n");
}

#[test]
fn a_false_descriptor() {
    for (from, to, cause) in [
        (r#""cardinality":3"#, r#""cardinality":4"#, "descriptor says 4"),
        (r#""storageType":"u""#, r#""storageType":"r""#, "storage type 'r'"),
        (r#""storageType":"u""#, r#""storageType":"i""#, "inline deletion vector"),
        (r#""offset":1"#, r#""offset":2147483647"#, "ends at byte"),
    ] {
        let table = orders();
        table.edit_commit(1, from, to);
        assert_refused(&table, &["--version", "1"], &[cause]);
    }
}

#[test]
fn a_vector_that_names_a_row_past_the_end() {
    let table = Scratch::create_numbered();
    let add = table.data_file("a.parquet", &numbered(0..4), layout(9, 9));
    table.commit(1, &[table.delete(add, 1, [4])]);
    assert_refused(&table, &[], &["a.parquet", "names row 4"]);
}

#[test]
fn an_unknown_reader_feature_or_version() {
    let table = Scratch::create_numbered();
    table.edit_commit(0, r#""readerFeatures":["#, r#""readerFeatures":["teleport","#);
    table.edit_commit(0, r#""writerFeatures":["#, r#""writerFeatures":["teleport","#);
    for command in ["scan", "count", "inspect"] {
        weir(command, &table).fails(1, &["teleport", "Spark"]);
    }
    let table = Scratch::create_numbered();
    table.commit(
        1,
        &[serde_json::json!({"protocol": {"minReaderVersion": 9, "minWriterVersion": 2}})],
    );
    assert_refused(&table, &[], &["version 9"]);
}

#[test]
fn an_unknown_writer_feature_does_not_stop_a_reader() {
    let table = Scratch::create_numbered();
    table.edit_commit(0, r#""writerFeatures":["#, r#""writerFeatures":["teleport","#);
    assert_eq!(weir("scan", &table).text(), "id,text\n");
}

#[test]
fn something_that_is_no_table() {
    let folder = Scratch::empty();
    assert_refused(&folder, &[], &["is not a table", "no _delta_log"]);
    weir("scan", folder.join("nowhere")).fails(1, &["nowhere is not a table"]);
    weir("scan", project("README.md")).fails(1, &["README.md", "not a Parquet file"]);
    weir("scan", "s3://key:secret@bucket/table")
        .fails(1, &["the s3:// URL must have only a bucket"]);
    fs::create_dir(folder.join("_delta_log")).unwrap();
    assert_refused(&folder, &[], &["no commits"]);
}

#[test]
fn a_bad_request() {
    let table = orders();
    for (args, words) in [
        (["--columns", "id,totl"], ["no column `totl`", "one of `total`"]),
        (["--where", "citty = 'x'"], ["UNRESOLVED_COLUMN", "`city`"]),
        (["--where", "id >"], ["PARSE_SYNTAX_ERROR", "Expected"]),
        (["--where", "id"], ["FILTER_NOT_BOOLEAN", "bigint"]),
        (["--where", "soundex(city) = 'L'"], ["does not support", "`soundex`"]),
        (["--where", "1 div (id - 1012) = 0"], ["DIVIDE_BY_ZERO", "zero"]),
        (["--columns", "_metadata.row_id"], ["row_id", "enableRowTracking"]),
        (["--version", "3"], ["no version 3", "0 to 2"]),
        (["--timestamp", "1999-01-01"], ["1999-01-01", "before the earliest"]),
        (["--timestamp", "2999-01-01"], ["2999-01-01", "after the latest"]),
    ] {
        assert_refused(&table, &args, &words);
    }
}

#[test]
fn an_expression_past_the_limits() {
    let table = orders();
    for (condition, cause) in [
        (format!("{}id > 0{}", "(".repeat(5000), ")".repeat(5000)), "nested"),
        (format!("id{} > 0", "+1".repeat(15_000)), "nested"),
        (format!("id{} > 0", "+1".repeat(50_000)), "more than 20000"),
        (format!("{}id > 0{}", "(".repeat(30), ") BETWEEN true AND true".repeat(30)), "so large"),
    ] {
        assert_refused(&table, &["--where", &condition], &[cause]);
    }
    let chain: Vec<_> = (0..3000).map(|id| format!("id = {id}")).collect();
    assert_eq!(weir("count", &table).args(&["--where", &chain.join(" OR ")]).text(), "9\n");
}

#[test]
fn bad_arguments_exit_with_2() {
    for (args, word) in [
        (&["--limit", "many"][..], "--limit"),
        (&["--threads", "0"], "--threads"),
        (&["--time-zone", "Mars"], "Mars"),
        (&["--timestamp", "noon"], "noon"),
        (&["--version", "1", "--timestamp", "2026"], "cannot be used with"),
        (&["--output", "rows.xyz"], "--format"),
        (&["--columns", "id,ID", "--format", "jsonl"], "two columns named `id`"),
    ] {
        weir("scan", project("examples/orders")).args(args).fails(2, &[word]);
    }
}

#[test]
fn an_output_that_cannot_be_written() {
    let scan = |path| {
        weir("scan", project("examples/orders")).args(&["--format", "parquet", "--output", path])
    };
    scan("/no/such/folder/rows").fails(1, &["/no/such/folder/rows"]);
    #[cfg(target_os = "linux")]
    scan("/dev/full").fails(1, &["No space left"]);
}

#[test]
fn a_protocol_is_heeded_however_its_json_is_spelt() {
    let table = Scratch::create_numbered();
    let body = r#"{"minReaderVersion":3,"minWriterVersion":7,"readerFeatures":["future"],"writerFeatures":["future"]}"#;
    for start in [r#"{"\u0070rotocol":"#, " {\n\"protocol\":\n", r#"{"add":null,"protocol":"#] {
        fs::write(table.commit_path(1), format!("{start}{body}}}")).unwrap();
        assert_refused(&table, &[], &["future"]);
    }
}
