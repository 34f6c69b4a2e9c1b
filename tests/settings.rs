//! A table's properties and a Spark session's settings are obeyed, harmless, or refused by name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use parquet::basic::CompressionCodec as Codec;
use serde_json::{Value, json};
use weir_planner::Request;
use weir_table::{WriteCommand, Written};

use crate::support::dimension::Dimension;
use crate::support::tables::{Scratch, layout, numbered};
use crate::support::writing::{CHANGE_FEED, ROW_TRACKING, VECTORS, delete, field, footer, update};
use crate::support::{session, weir};

const MANIFESTS: (&str, &str) = ("delta.compatibility.symlinkFormatManifest.enabled", "true");
const CODEC: &str = "delta.parquet.compression.codec";

/// Runs a request as the planner gets it from a Spark session with these settings.
fn in_session(
    table: &Scratch,
    mut json: Value,
    settings: &[(&str, &str)],
) -> Result<Written, String> {
    json["version"] = 1.into();
    let settings = settings.iter().map(|&(key, value)| (key.into(), value.into()));
    let request = Request {
        spark_settings: Some(settings.collect()),
        ..Request::from_json(json.to_string().as_bytes()).unwrap()
    };
    let write = WriteCommand::plan(table.path().to_str().unwrap(), &request, &session(1));
    write.and_then(WriteCommand::run).map_err(|error| error.to_string())
}

/// The codecs in the data and change files that a version adds.
fn codecs(table: &Scratch, version: u64) -> Vec<Codec> {
    let mut found = Vec::new();
    for file in [table.of_kind(version, "add"), table.of_kind(version, "cdc")].concat() {
        let footer = footer(&table.join(file["path"].as_str().unwrap()));
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
        found.extend(chunks.map(|chunk| chunk.compression_codec()));
    }
    found.dedup();
    found
}

fn count(table: &Scratch, condition: &str) -> u64 {
    crate::support::count(&table.open(), condition, "UTC").unwrap()
}

#[track_caller]
fn assert_every_writer_refuses(properties: &[(&str, &str)], key: &str) {
    let table = Scratch::two_regions(properties);
    let before = table.listing();
    for request in [update("balance = 1", "id = 3"), delete("id = 3"), json!({"optimize": {}})] {
        let message = table.plan(request, &session(1)).map(drop).unwrap_err().to_string();
        assert!(message.contains(key), "{message}");
    }
    assert_eq!((table.listing(), count(&table, "true")), (before, 40));
}

#[test]
fn a_property_that_cannot_be_kept_is_refused_by_name() {
    for property in [
        ("delta.universalFormat.enabledFormats", "hudi"),
        ("delta.universalformat.enabledformats", "iceberg"),
        ("delta.enableIcebergCompatV2", "true"),
        ("delta.coordinatedCommits.commitCoordinator-preview", "dynamodb"),
        ("delta.encryption.footer.key", "k"),
    ] {
        assert_every_writer_refuses(&[property], property.0);
    }
}

#[test]
fn a_value_that_does_not_parse_is_refused_by_name() {
    for property in [
        ("delta.appendOnly", "yes"),
        ("delta.enableChangeDataFeed", "1"),
        ("delta.checkpointInterval", "0"),
        ("delta.targetFileSize", "large"),
        (CODEC, "lzo"),
    ] {
        assert_every_writer_refuses(&[property], property.0);
    }
}

#[test]
fn harmless_and_unknown_properties_stop_no_write() {
    let table = Scratch::two_regions(&[
        ("delta.autoOptimize.optimizeWrite", "true"),
        ("delta.isolationLevel", "WriteSerializable"),
        ("delta.parquet.vorder.enabled", "true"),
        ("delta.universalFormat.enabledFormats", ""),
        ("delta.enableIcebergCompatV2", "false"),
        ("delta.workloadBasedColumns.optimizerStatistics", "id"),
        ("spark.sql.legacy.note", "a user's own"),
    ]);
    assert_eq!(table.run(delete("id = 3")).version, Some(3));
}

#[test]
fn append_only_holds_in_any_letter_case() {
    let table = Scratch::two_regions(&[("DELTA.APPENDONLY", "TRUE")]);
    weir("delete", &table).args(&["--all"]).fails(1, &["DELTA_CANNOT_MODIFY_APPEND_ONLY"]);
}

#[test]
fn a_constraint_holds_in_any_letter_case() {
    let table = Scratch::two_regions(&[("Delta.Constraints.solvent", "balance >= 0")]);
    weir("update", &table).args(&["--set", "balance = -1"]).fails(1, &["solvent"]);
}

#[test]
fn the_change_feed_is_written_under_any_of_its_keys() {
    for key in ["delta.enablechangedatafeed", "delta.enableChangeDataCapture"] {
        let table = Scratch::two_regions(&[(key, "true")]);
        table.run(update("balance = 1", "id = 3"));
        assert_eq!(table.of_kind(3, "cdc").len(), 1, "{key}");
    }
}

#[test]
fn commit_timestamps_rise_under_a_key_in_another_case() {
    let table = Scratch::two_regions(&[("delta.enableincommittimestamps", "true")]);
    let stamp = |version| table.of_kind(version, "commitInfo")[0]["inCommitTimestamp"].as_i64();
    let (written, ahead) = (stamp(2).unwrap(), stamp(2).unwrap() + 3_600_000);
    table.edit_commit(2, &written.to_string(), &ahead.to_string());
    table.run(delete("id = 3"));
    assert_eq!(stamp(3), Some(ahead + 1));
}

#[test]
fn a_mapping_mode_that_its_writer_ignored_maps_nothing() {
    let table = Scratch::two_regions(&[("delta.columnmapping.mode", "name")]);
    table.run(update("balance = 1", "id = 3"));
    assert_eq!(count(&table, "balance = 1 AND note = '3'"), 1);
}

#[test]
fn a_mapped_table_whose_mode_spark_would_ignore_is_read_but_not_written() {
    let mut column = field("renamed", "long");
    column["metadata"] =
        json!({"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "id"});
    let table = Scratch::empty();
    table.commit(0, &[
        json!({"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}}),
        json!({"metaData": {
            "id": "mapped", "format": {"provider": "parquet", "options": {}}, "partitionColumns": [],
            "schemaString": json!({"type": "struct", "fields": [column]}).to_string(),
            "configuration": {"delta.columnmapping.mode": "name"},
        }}),
        table.data_file("a.parquet", &numbered(0..5), layout(5, 5)),
    ]);
    assert_eq!(count(&table, "renamed > 2"), 2);
    weir("delete", &table).args(&["--all"]).fails(1, &["delta.columnMapping.mode", "letter case"]);
}

#[test]
fn autocdc_and_forget_refuse_a_property_too() {
    let target = Dimension::new("n long", json!({}));
    let events = [json!({"id": 1, "n": 1, "seq": 1})];
    target.apply(&events);
    let key = "delta.universalFormat.enabledFormats";
    target.table.edit_commit(
        0,
        r#""configuration":{"#,
        &format!(r#""configuration":{{"{key}":"hudi","#),
    );
    target.refuses(&events, json!({}), &[key]);
    let keys = target.sources.join("keys.csv");
    fs::write(&keys, "id\n1\n").unwrap();
    weir("forget", &target.table).args(&["--keys-from", keys.to_str().unwrap()]).fails(1, &[key]);
}

#[test]
fn every_column_of_a_new_file_has_the_tables_codec() {
    for (name, codec) in [
        ("ZSTD", Codec::ZSTD),
        ("gzip", Codec::GZIP),
        ("brotli", Codec::BROTLI),
        ("lz4", Codec::LZ4),
        ("lz4_raw", Codec::LZ4_RAW),
        ("snappy", Codec::SNAPPY),
        ("none", Codec::UNCOMPRESSED),
    ] {
        let table =
            Scratch::two_regions(&[(CODEC, name), CHANGE_FEED, ("delta.checkpointInterval", "3")]);
        table.run(update("balance = 1", "id = 3"));
        assert_eq!(codecs(&table, 3), [codec]);
        let checkpoint = footer(&table.find("_delta_log", ".checkpoint.parquet"));
        assert_eq!(checkpoint.row_group(0).column(0).compression_codec(), codec);
        assert_eq!(count(&table, "note = cast(id AS string) AND balance = int(id = 3)"), 40);
    }
}

#[test]
fn the_sessions_codec_applies_unless_the_table_names_one() {
    for (properties, codec) in [(&[][..], Codec::GZIP), (&[(CODEC, "zstd")], Codec::ZSTD)] {
        let table = Scratch::two_regions(properties);
        let settings = [("spark.sql.parquet.compression.codec", "gzip")];
        in_session(&table, update("balance = 1", "id = 3"), &settings).unwrap();
        assert_eq!(codecs(&table, 3), [codec]);
    }
}

#[test]
fn no_file_has_more_than_max_records_per_file() {
    let table = Scratch::two_regions(&[]);
    let settings = [("spark.sql.files.maxRecordsPerFile", "8")];
    in_session(&table, update("balance = 1", "id = 3"), &settings).unwrap();
    let rows =
        |add: Value| footer(&table.join(add["path"].as_str().unwrap())).file_metadata().num_rows();
    assert_eq!(Vec::from_iter(table.of_kind(3, "add").into_iter().map(rows)), [8, 8, 4]);
    assert_eq!(count(&table, "note = cast(id AS string)"), 40);
}

#[test]
fn a_session_can_turn_deletion_vectors_off() {
    let table = Scratch::two_regions(&[VECTORS]);
    let settings = [("spark.databricks.delta.delete.deletionVectors.persistent", "false")];
    in_session(&table, delete("id = 3"), &settings).unwrap();
    in_session(&table, update("balance = 1", "id = 23"), &settings).unwrap();
    let has_vector =
        |version| table.of_kind(version, "add").iter().any(|add| add["deletionVector"].is_object());
    assert_eq!([3, 4].map(has_vector), [false, true]);
}

#[test]
fn a_session_setting_that_cannot_be_kept_is_refused_by_name() {
    let table = Scratch::two_regions(&[]);
    for setting in [
        ("parquet.crypto.factory.class", "org.example.Factory"),
        ("parquet.encryption.footer.key", "(hidden)"),
        ("spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY"),
        ("spark.sql.parquet.int96RebaseModeInRead", "legacy"),
        ("spark.sql.parquet.writeLegacyFormat", "true"),
        ("spark.sql.parquet.compression.codec", "lzo"),
        ("spark.sql.legacy.timeParserPolicy", "LEGACY"),
        ("spark.sql.mapKeyDedupPolicy", "LAST_WIN"),
    ] {
        let message = in_session(&table, delete("id = 3"), &[setting]).unwrap_err();
        assert!(message.contains(setting.0), "{message}");
    }
}

#[test]
fn uniform_is_left_to_delta_under_spark() {
    let table = Scratch::two_regions(&[("delta.universalFormat.enabledFormats", "hudi")]);
    let settings = [("spark.sql.legacy.createHiveTableByDefault", "false")];
    assert_eq!(in_session(&table, delete("id = 3"), &settings).unwrap().version, Some(3));
}

#[test]
fn files_hold_the_partition_columns_when_the_table_asks() {
    let table =
        Scratch::two_regions(&[("delta.writePartitionColumnsToParquet", "true"), ROW_TRACKING]);
    table.run(update("balance = 1", "id = 3"));
    let file = table.join(table.of_kind(3, "add")[0]["path"].as_str().unwrap());
    assert_eq!(weir("count", file).args(&["--where", "region = 'east'"]).text().trim(), "20");
    assert_eq!(count(&table, "_metadata.row_id = id"), 40);
}

#[test]
fn string_bounds_have_the_tables_prefix_length() {
    let table = Scratch::two_regions(&[("delta.dataSkippingStringPrefixLength", "3")]);
    table.run(update("note = 'abcdef'", "region = 'east'"));
    let stats: Value =
        serde_json::from_str(table.of_kind(3, "add")[0]["stats"].as_str().unwrap()).unwrap();
    assert_eq!([&stats["minValues"]["note"], &stats["maxValues"]["note"]], ["abc", "abc\u{7F}"]);
}

/// Checks that the manifests are exactly those of `folders`, and together list the live files.
#[track_caller]
fn assert_manifests(table: &Scratch, folders: &[&str]) {
    let top = table.join("_symlink_format_manifest");
    let found: BTreeMap<_, _> = (table.listing().into_keys())
        .filter(|path| path.starts_with(&top))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect();
    let expected: BTreeSet<_> =
        folders.iter().map(|folder| top.join(folder).join("manifest")).collect();
    assert_eq!(BTreeSet::from_iter(found.keys().cloned()), expected);
    let live = table.open().files(false).unwrap().into_iter();
    assert_eq!(
        BTreeSet::from_iter(found.values().flat_map(|text| text.lines().map(String::from))),
        live.map(|file| format!("file:{}", file.location)).collect()
    );
}

#[test]
fn manifests_follow_each_commit() {
    let table = Scratch::two_regions(&[MANIFESTS]);
    table.run(update("balance = 1", "id = 3"));
    assert_manifests(&table, &["region=east", "region=west"]);
    fs::write(table.join("_symlink_format_manifest/region=west/.manifest.crc"), "Hadoop's")
        .unwrap();
    table.run(update("region = if(id = 20, 'a:b c', NULL)", "id IN (20, 21)"));
    let others = ["region=a%3Ab c", "region=__HIVE_DEFAULT_PARTITION__", "region=west"];
    assert_manifests(&table, &[&others[..], &["region=east"]].concat());
    table.run(delete("region = 'east'"));
    assert_manifests(&table, &others);
    table.append(40..50, "west");
    table.run(json!({"optimize": {}}));
    assert_manifests(&table, &others);
}

#[test]
fn manifests_with_deletion_vectors_are_refused() {
    assert_every_writer_refuses(&[MANIFESTS, VECTORS], MANIFESTS.0);
}

#[test]
fn a_manifest_that_cannot_be_written_is_a_warning() {
    let table = Scratch::two_regions(&[MANIFESTS]);
    fs::write(table.join("_symlink_format_manifest"), "a file in the folder's place").unwrap();
    let written = table.run(delete("id = 3"));
    assert!(written.warning.unwrap().starts_with("the commit is done"));
    assert_eq!((written.version, count(&table, "true")), (Some(3), 39));
}

#[test]
fn auto_compaction_merges_a_written_partition_of_fifty_small_files() {
    let table = Scratch::accounts(&[("delta.autoOptimize.autoCompact", "true"), MANIFESTS]);
    for (ids, region) in [(0..50, "east"), (50..99, "west"), (100..150, "north")] {
        ids.for_each(|id| _ = table.append(id..id + 1, region));
    }
    let written = table.run(update("balance = 1", "id IN (3, 53)"));
    assert_eq!((written.version, written.warning), (Some(150), None));
    let info = table.of_kind(151, "commitInfo").remove(0);
    assert_eq!([&info["operation"], &info["operationParameters"]["auto"]], ["OPTIMIZE", "true"]);
    assert_eq!(
        (table.open().files(false).unwrap().len(), count(&table, "true")),
        (1 + 49 + 50, 149)
    );
    assert_manifests(&table, &["region=east", "region=north", "region=west"]);
}
