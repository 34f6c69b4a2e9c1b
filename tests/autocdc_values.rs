//! A batch stores the values that its source has, and loses none that the source does not speak of.

use std::fs;
use std::sync::Arc;

use arrow::array::Int64Array;

use crate::support::dimension::FileFed;
use crate::support::tables::{batch, layout};
use crate::support::weir;

const SCD1: [&str; 3] = ["--scd=1", "--keys=id", "--sequence-by=seq"];

fn with_an_email(options: &[&'static str]) -> FileFed {
    let target = FileFed::new(&[&SCD1, options].concat());
    target.batch("first.csv", "id,seq,email\n1,1,kim@example.com\n2,1,\n").text();
    target
}

#[test]
fn a_declared_column_does_not_excuse_the_leading_zeros_of_another() {
    for (name, first, second) in [
        ("a.csv", "id,seq,zip\n123,1,7\n", "id,seq,zip\n0123,2,7\n"),
        ("a.json", r#"{"id": 123, "seq": 1, "zip": 7}"#, r#"{"id": "0123", "seq": 2, "zip": 7}"#),
    ] {
        let target = FileFed::new(&[&SCD1[..], &["--schema=zip INT"]].concat());
        target.batch(name, first).text();
        target.batch(name, second).fails(1, &["`id`", "leading zeros"]);
        target.batch(name, &first.replace('7', "007").replace(" 007", r#" "007""#)).text();
    }
}

#[test]
fn scd1_refuses_a_file_that_would_blank_a_column_by_lacking_it() {
    let target = with_an_email(&[]);
    let rows = batch(&[
        ("id", Arc::new(Int64Array::from(vec![1]))),
        ("seq", Arc::new(Int64Array::from(vec![2]))),
    ]);
    target.sources.data_file("a.parquet", &rows, layout(1, 1));
    target.batch("folder/1.csv", "id,seq,email\n3,1,bo@example.com\n");
    target.batch("folder/2.csv", "id,seq\n3,2\n");
    for (batch, file, key) in [
        (target.batch("a.csv", "id,seq\n1,2\n"), "a.csv", "id = 1"),
        (target.batch("a.json", r#"{"id": 1, "seq": 2}"#), "a.json", "id = 1"),
        (target.batch_from("a.parquet"), "a.parquet", "id = 1"),
        (target.batch_from("folder"), "2.csv", "id = 3"),
        (
            target
                .batch_from("a.json")
                .args(&["--select=id = id, seq = seq, email = lower(email)"]),
            "a.json",
            "id = 1",
        ),
    ] {
        batch.fails(1, &[file, "`email`", key]);
    }
    assert_eq!(target.lines("id,email"), ["1,kim@example.com", "2,"]);
}

#[test]
fn scd1_takes_a_file_whose_lack_of_a_column_blanks_nothing() {
    let target = with_an_email(&["--delete-when=seq = 9"]);
    // A late event, a row without a value, a new key, and a delete.
    target.batch("a.csv", "id,seq\n1,0\n2,2\n3,2\n").text();
    assert_eq!(target.lines("id,email"), ["1,kim@example.com", "2,", "3,"]);
    target.batch("a.csv", "id,seq\n1,9\n").text();
    assert_eq!(target.lines("id"), ["2", "3"]);
}

#[test]
fn scd1_keeps_a_lacking_column_under_ignore_null() {
    for option in ["--ignore-null-all", "--ignore-null=email", "--ignore-null-except=seq"] {
        let target = with_an_email(&[option]);
        target.batch("a.csv", "id,seq\n1,2\n").text();
        assert_eq!(target.lines("id,seq,email"), ["1,2,kim@example.com", "2,1,"], "{option}");
    }
}

#[test]
fn scd1_blanks_a_column_when_the_user_says_so() {
    for (name, text, options) in [
        ("a.csv", "id,seq\n1,2\n", &["--select=*", "--select=email = CAST(NULL AS STRING)"][..]),
        ("a.csv", "id,seq\n1,2\n", &["--columns=id,seq"]),
        ("a.json", r#"{"id": 1, "seq": 2}"#, &["--schema=email STRING"]),
        ("a.json", r#"{"id": 1, "seq": 2, "email": null}"#, &[]),
    ] {
        let target = with_an_email(&[]);
        target.batch(name, text).args(options).text();
        assert_eq!(target.lines("id,email"), ["1,", "2,"], "{options:?}");
    }
}

#[test]
fn metadata_of_a_text_source_describes_each_rows_file() {
    let select = "--select=id = id, name = _metadata.file_name, size = _metadata.file_size, \
        position = _metadata.row_index, path = _metadata.file_path";
    for (ending, texts) in [
        ("csv", ["id,seq\n1,1\n\n2,1\n", "id,seq\n3,1\n"]),
        ("json", ["{\"id\":1,\"seq\":1}\n\n{\"id\":2,\"seq\":1}\n", "{\"id\":3,\"seq\":1}\n"]),
    ] {
        let target = FileFed::new(&[&SCD1[..], &[select]].concat());
        target.batch(&format!("in/a b.{ending}"), texts[0]);
        target.batch(&format!("in/c.{ending}"), texts[1]);
        target.batch_from("in").args(&["--where=_metadata.file_name LIKE 'a%'"]).text();
        let folder = target.sources.path().canonicalize().unwrap();
        let line = |id, row| {
            let (size, folder) = (texts[0].len(), folder.display());
            format!("{id},a%20b.{ending},{size},{row},file:{folder}/in/a%20b.{ending}")
        };
        assert_eq!(target.lines("id,name,size,position,path"), [line(1, 0), line(2, 1)]);
    }
}

#[test]
fn a_folder_with_files_of_any_origin_does_not_become_a_target() {
    let id = "3f1c2a9e-7b1d-4c55-9a10-0e6d2f8b4c71";
    for path in [
        format!("day=1/part-00000-{id}.c000.snappy.parquet"),
        format!("part-00000-{id}.c000.snappy.parquet"),
    ] {
        let target = FileFed::new(&SCD1);
        fs::create_dir(target.table.join("day=1")).unwrap();
        fs::write(target.table.join(&path), "PAR1").unwrap();
        target.batch("a.csv", "id,seq\n1,1\n").fails(1, &["cannot become a table", &path]);
    }
    let lost_its_log = with_an_email(&[]);
    fs::remove_dir_all(lost_its_log.table.join("_delta_log")).unwrap();
    lost_its_log.batch_from("first.csv").fails(1, &["cannot become a table"]);
    weir("vacuum", &lost_its_log.table).fails(1, &["not a table"]);
}
