//! `weir convert`. tests/spark/test_lifecycle.py compares it with Spark.

use crate::support::desk::Desk;

fn parquet(csv: &str) -> Vec<u8> {
    let desk = Desk::new();
    desk.write(csv, " --property=delta.columnMapping.mode=name");
    desk.command("scan --format=parquet").output().stdout
}

#[test]
fn files_stay_in_place_and_get_statistics() {
    let desk = Desk::new();
    desk.put("t/day=01/a b.parquet", parquet("id\n1\n2\n")).put("t/_SUCCESS", "");
    desk.put("t/day=__HIVE_DEFAULT_PARTITION__/000000_0", parquet("id,city name\n9,Oslo\n"));
    desk.refuses(
        "convert --property=delta.columnMapping.mode=name",
        &["--partition-by 'day TYPE'"],
    );
    desk.refuses(
        "convert --partition-by=day date --property=delta.columnMapping.mode=name",
        &["day=01", "date"],
    );
    desk.run("convert --partition-by=day int --property=delta.columnMapping.mode=name");
    assert_eq!(desk.rows(""), ["1,,1", "2,,1", "9,Oslo,"]);
    assert!(desk.run("scan --where=id > 2 --explain").contains("files: 1 of 2"));
    assert!(desk.run("convert").starts_with("Nothing to do"));
    assert_eq!(
        desk.json("vacuum --retain-hours=0 --no-retention-check")["metrics"]["numDeletedFiles"],
        0
    );
}

#[test]
fn a_folder_that_is_more_than_parquet_files_is_refused() {
    for (other, cause) in [
        ("notes.txt", "notes.txt"),
        ("_spark_metadata/0", "streaming sink"),
        ("old/_delta_log/0.json", "Delta table inside"),
        ("deletion_vector_1.bin", "lost its log"),
    ] {
        let desk = Desk::new();
        desk.put("t/a.parquet", parquet("id\n1\n")).put(&format!("t/{other}"), "text");
        desk.refuses("convert", &[cause]);
    }
}

#[test]
fn a_conversion_that_was_killed_can_be_run_again() {
    let desk = Desk::new();
    desk.write("id\n1\n", "");
    std::fs::remove_dir_all(desk.table().join("_delta_log")).unwrap();
    desk.put("t/_delta_log/weir-draft-Ab12Cd", "{");
    assert_eq!(desk.json("convert")["version"], 0);
    assert_eq!(desk.rows(""), ["1"]);
}
