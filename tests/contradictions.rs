//! Tables and files that contradict themselves, or that other writers spell in their own way.

use std::fs;
use std::sync::Arc;

use arrow::array::*;
use bytes::Bytes;
use parquet::data_type::{FixedLenByteArray, FixedLenByteArrayType};
use parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};

use crate::support::tables::{Scratch, batch, layout, numbered};
use crate::support::weir;

/// A table of one column `c`, whose only statistics are these in the log.
fn logged(values: impl Array + 'static, data_type: &str, statistics: Value) -> Scratch {
    let table = Scratch::create(&[("c", json!(data_type))], &[]);
    let properties = layout(9, 9).set_statistics_enabled(EnabledStatistics::None);
    let mut add = table.data_file("a.parquet", &batch(&[("c", Arc::new(values))]), properties);
    add["add"]["stats"] = statistics.to_string().into();
    table.commit(1, &[add]);
    table
}

/// Of two rows.
fn statistics(min: impl Into<Value>, max: impl Into<Value>, nulls: u64) -> Value {
    let (min, max) = (min.into(), max.into());
    json!({"numRecords": 2, "minValues": {"c": min}, "maxValues": {"c": max}, "nullCount": {"c": nulls}})
}

fn one_and_two() -> Int32Array {
    Int32Array::from(vec![1, 2])
}

fn decimals(precision: u8) -> Decimal128Array {
    Decimal128Array::from(vec![1000, 2560]).with_precision_and_scale(precision, 2).unwrap()
}

#[track_caller]
fn count(table: impl AsRef<std::ffi::OsStr>, condition: &str) -> u64 {
    weir("count", &table).args(&["--where", condition]).text().trim().parse().unwrap()
}

#[test]
fn a_logged_minimum_above_the_maximum_hides_no_row() {
    let table = logged(one_and_two(), "integer", statistics(9, 5, 0));
    assert_eq!([count(&table, "c = 1"), count(&table, "c IN (1, 2)")], [1, 2]);
    let table = logged(StringArray::from(vec!["a", "z"]), "string", statistics("y", "b", 0));
    assert_eq!(count(&table, "c LIKE 'z%'"), 1);
}

#[test]
fn logged_bounds_on_a_column_of_nulls_hide_no_row() {
    let table = logged(one_and_two(), "integer", statistics(7, 8, 2));
    assert_eq!([count(&table, "c = 1"), count(&table, "c IS NOT NULL")], [1, 2]);
}

#[test]
fn a_delete_does_not_make_impossible_statistics_credible() {
    let table = logged(one_and_two(), "integer", statistics(1, 2, 2));
    let configuration = r#""configuration":{"delta.enableDeletionVectors":"true"}"#;
    table.edit_commit(0, r#""configuration":{}"#, configuration);
    for (condition, left) in [("c = 1", "c\n2\n"), ("c = 2", "c\n")] {
        weir("delete", &table).args(&["--where", condition]).text();
        assert_eq!(weir("scan", &table).text(), left);
    }
}

#[test]
fn more_logged_nulls_than_rows_make_the_row_count_unknown() {
    let values = Int32Array::from(vec![None, None, None, Some(1)]);
    let table = logged(values, "integer", statistics(7, 8, 3));
    assert_eq!(weir("count", &table).text(), "4\n");
    assert_eq!(count(&table, "c = 1"), 1);
}

#[test]
fn a_logged_bound_that_does_not_fit_the_type_discredits_the_other() {
    assert_eq!(count(logged(one_and_two(), "integer", statistics(5, 1i64 << 40, 0)), "c = 1"), 1);
    assert_eq!(count(logged(decimals(5), "decimal(5,2)", statistics(900, 9000, 0)), "c = 10"), 1);
    let floats = Float32Array::from(vec![1.0, 2.0]);
    assert_eq!(count(logged(floats, "float", statistics(1e300, 1e301, 0)), "c = 1"), 1);
}

#[test]
fn decimal_bounds_that_were_padded_at_the_low_end_hide_no_row() {
    for (precision, stored_bytes) in [(20, 9), (28, 12), (35, 15)] {
        let [min, max] = [10.0, 25.6].map(|bound| bound * 256f64.powi(16 - stored_bytes));
        let data_type = format!("decimal({precision},2)");
        let table = logged(decimals(precision), &data_type, statistics(min, max, 0));
        assert_eq!(count(&table, "c = 10"), 1, "{data_type}");
    }
}

#[test]
fn possible_statistics_still_skip_a_file() {
    for table in [
        logged(one_and_two(), "integer", statistics(1, 2, 0)),
        logged(one_and_two(), "integer", statistics(Value::Null, 2, 0)),
        logged(Int32Array::new_null(2), "integer", statistics(Value::Null, Value::Null, 2)),
        logged(decimals(28), "decimal(28,2)", statistics(10.0, 25.6, 0)),
    ] {
        assert_eq!(weir("scan", &table).args(&["--where", "c = 99"]).metrics()["files_skipped"], 1);
    }
}

/// Where the footer of a Parquet file starts.
fn footer_start(file: &[u8]) -> usize {
    let length = u32::from_le_bytes(file[file.len() - 8..][..4].try_into().unwrap());
    file.len() - 8 - length as usize
}

#[test]
fn impossible_statistics_of_a_row_group_hide_no_row() {
    // Without a NULL, the column is required.
    for (second, min, max, nulls) in [
        (None, 9, 5, 1),
        (None, 1, 2, 2),
        (None, 7, 8, 3),
        (None, 100, 100_000, 1),
        (Some(2), 7, 8, 1),
    ] {
        let table = logged(Int16Array::from(vec![Some(1), second]), "short", json!({}));
        let file = Bytes::from(fs::read(table.join("a.parquet")).unwrap());
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
        let mut group = footer.row_group(0).clone();
        let false_ones = Statistics::int32(Some(min), Some(max), None, Some(nulls), false);
        let chunk = group.column(0).clone().into_builder().set_statistics(false_ones);
        group.columns_mut()[0] = chunk.build().unwrap();
        let footer = footer.into_builder().set_row_groups(vec![group]).build();
        let mut changed = file[..footer_start(&file)].to_vec();
        ParquetMetaDataWriter::new(&mut changed, &footer).finish().unwrap();
        fs::write(table.join("a.parquet"), changed).unwrap();
        assert_eq!(count(table.join("a.parquet"), "c = 1"), 1, "{min} to {max}, {nulls} NULLs");
    }
}

/// The file with the last `from` in it replaced.
fn replaced(file: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let start = file.windows(from.len()).rposition(|window| window == from).unwrap();
    [&file[..start], to, &file[start + from.len()..]].concat()
}

#[test]
fn a_pages_minimum_above_its_maximum_hides_no_row() {
    let folder = Scratch::empty();
    folder.data_file("a.parquet", &numbered(1000..1030), layout(30, 10));
    let path = folder.join("a.parquet");
    // The second page's minimum appears last in the page index.
    let file = replaced(&fs::read(&path).unwrap(), &1010i64.to_le_bytes(), &1025i64.to_le_bytes());
    fs::write(&path, file).unwrap();
    assert_eq!([count(&path, "id = 1010"), count(&path, "id < 1020")], [1, 20]);
}

#[test]
fn a_footer_field_with_another_wire_type_is_skipped() {
    let folder = Scratch::empty();
    let properties = layout(9, 9).set_created_by("a writer".into());
    folder.data_file("a.parquet", &batch(&[("c", Arc::new(one_and_two()))]), properties);
    let path = folder.join("a.parquet");
    let file = fs::read(&path).unwrap();
    // In Thrift's compact protocol. A column's path is followed by its codec, which is field 4, and
    // the file's writer is field 6.
    let (path_of_column, writer) = (&b"\x19\x18\x01c"[..], &b"\x18\x08a writer"[..]);
    let with_field = |field: &[u8]| [path_of_column, field, b"\x09\x06\x18\x01c"].concat();
    for (from, to) in [
        // Field 15, an integer, as a list of structs. Field 12, a struct, as bytes and as a map.
        (path_of_column, with_field(b"\xc9\x1c\x16\x08\x00")),
        (path_of_column, with_field(b"\x98\x03abc")),
        (path_of_column, with_field(b"\x9b\x01\x55\x02\x04")),
        // Field 13, a list of structs, as a list of integers.
        (path_of_column, with_field(b"\xa9\x25\x02\x04")),
        // The field after this one has an id that is counted from it.
        (writer, b"\x17a double".to_vec()),
    ] {
        let footer = replaced(&file[footer_start(&file)..file.len() - 8], from, &to);
        let length = (footer.len() as u32).to_le_bytes();
        fs::write(&path, [&file[..footer_start(&file)], &footer, &length, b"PAR1"].concat())
            .unwrap();
        assert_eq!(weir("scan", &path).text(), "c\n1\n2\n", "{to:?}");
    }
}

/// Row 1 has the empty string for each partition column, and row 2 has NULL.
fn empty_partitions(types: &[&str]) -> Scratch {
    let names = &["a", "b", "c", "d", "e", "f", "g"][..types.len()];
    let mut columns = vec![("id", json!("long"))];
    columns.extend(names.iter().zip(types).map(|(&name, data_type)| (name, json!(data_type))));
    let table = Scratch::create(&columns, names);
    let adds = [(1, json!("")), (2, Value::Null)].map(|(id, value)| {
        let mut add =
            table.data_file(&format!("{id}.parquet"), &numbered(id..id + 1), layout(9, 9));
        names.iter().for_each(|name| add["add"]["partitionValues"][name] = value.clone());
        add
    });
    table.commit(1, &adds);
    table
}

/// The rows are those of Spark 4.1 with Delta 4.4. The protocol says NULL.
#[test]
fn an_empty_partition_value_is_an_empty_string_or_binary() {
    let table = empty_partitions(&["string", "binary"]);
    for (condition, id) in [("a = ''", 1), ("b = X''", 1), ("a IS NULL", 2), ("b IS NULL", 2)] {
        let found = weir("scan", &table).args(&["--columns", "id", "--where", condition]).text();
        assert_eq!(found, format!("id\n{id}\n"), "{condition}");
    }
}

#[test]
fn an_empty_partition_value_of_another_type_is_null() {
    let types =
        ["integer", "date", "timestamp", "decimal(5,2)", "double", "boolean", "timestamp_ntz"];
    let table = empty_partitions(&types);
    assert_eq!(weir("scan", &table).text(), "id,a,b,c,d,e,f,g\n1,,,,,,,\n2,,,,,,,\n");
}

#[test]
fn an_empty_partition_value_outlives_a_checkpoint() {
    let table = empty_partitions(&["string"]);
    let configuration = r#""configuration":{"delta.checkpointInterval":"2"}"#;
    table.edit_commit(0, r#""configuration":{}"#, configuration);
    weir("delete", &table).args(&["--where", "a IS NULL"]).text();
    (0..2).for_each(|version| fs::remove_file(table.commit_path(version)).unwrap());
    assert_eq!(weir("scan", &table).text(), "id,a\n1,\"\"\n");
}

#[test]
fn a_vector_that_is_said_to_be_empty_is_read_and_refused() {
    let table = Scratch::create_numbered();
    let mut add = table.delete(table.data_file("a.parquet", &numbered(0..4), layout(9, 9)), 1, [2]);
    add["add"]["deletionVector"]["cardinality"] = 0.into();
    table.commit(1, &[add]);
    for command in ["scan", "count"] {
        weir(command, &table).fails(1, &["holds 1 rows", "descriptor says 0"]);
    }
}

#[test]
fn a_count_checks_the_cardinality_of_an_inline_vector() {
    let table = Scratch::create_numbered();
    let mut add = table.data_file("a.parquet", &numbered(0..4), layout(9, 9));
    let vector = weir_engine::dv::Descriptor::inline([1, 2].into_iter().collect()).unwrap();
    add["add"]["deletionVector"] = json!(vector);
    table.commit(1, &[add]);
    assert_eq!(weir("count", &table).text(), "2\n");
    table.edit_commit(1, r#""cardinality":2"#, r#""cardinality":1"#);
    weir("count", &table).fails(1, &["descriptor says 1"]);
}

const UUIDS: [&str; 2] =
    ["00112233-4455-6677-8899-aabbccddeeff", "f81d4fae-7dec-11d0-a765-00a0c91e6bf6"];

/// A row group for each of [`UUIDS`], which it has in a column `u` and in a list `l`. A row of
/// NULLs follows it.
fn uuid_file(properties: WriterProperties) -> Vec<u8> {
    let schema = "message m { optional fixed_len_byte_array(16) u (UUID); optional group l (LIST) {
        repeated group list { required fixed_len_byte_array(16) element (UUID); } } }";
    let schema = parse_message_type(schema).unwrap().into();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, properties.into()).unwrap();
    for text in UUIDS {
        let number = u128::from_str_radix(&text.replace('-', ""), 16).unwrap();
        let values = [FixedLenByteArray::from(number.to_be_bytes().to_vec())];
        let mut group = writer.next_row_group().unwrap();
        for level in [1, 2] {
            let mut column = group.next_column().unwrap().unwrap();
            let typed = column.typed::<FixedLenByteArrayType>();
            typed.write_batch(&values, Some(&[level, 0]), Some(&[0, 0])).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn a_uuid_is_its_text_in_every_encoding() {
    let plain = || WriterProperties::builder().set_dictionary_enabled(false);
    let delta = plain().set_writer_version(WriterVersion::PARQUET_2_0);
    for properties in [WriterProperties::builder(), plain(), delta] {
        let folder = Scratch::empty();
        folder.add("a.parquet", &uuid_file(properties.build()), 4);
        let scan = || weir("scan", folder.join("a.parquet"));
        let rows = UUIDS.map(|text| format!("{text},\"[\"\"{text}\"\"]\"\n,\n"));
        assert_eq!(scan().text(), format!("u,l\n{}", rows.concat()));
    }
}

#[test]
fn the_statistics_of_a_uuid_bound_its_text() {
    let folder = Scratch::empty();
    folder.add("a.parquet", &uuid_file(WriterProperties::default()), 4);
    for condition in [&format!("u = '{}'", UUIDS[0]), "u LIKE 'f81d%'", "u > '8'"] {
        let metrics =
            weir("scan", folder.join("a.parquet")).args(&["--where", condition]).metrics();
        assert_eq!([&metrics["rows"], &metrics["row_groups_skipped"]], [1, 1], "{condition}");
    }
}

#[test]
fn a_uuid_in_a_binary_column_keeps_its_bytes() {
    let table = Scratch::create(&[("u", json!("binary"))], &[]);
    table.commit(1, &[table.add("a.parquet", &uuid_file(WriterProperties::default()), 4)]);
    assert_eq!(count(&table, &format!("u = X'{}'", UUIDS[1].replace('-', ""))), 1);
}

#[test]
fn optimize_keeps_an_empty_partition_value() {
    let table = empty_partitions(&["string"]);
    let mut add = table.data_file("3.parquet", &numbered(3..4), layout(9, 9));
    add["add"]["partitionValues"]["a"] = "".into();
    table.commit(2, &[add]);
    weir("optimize", &table).text();
    let files = weir("scan", &table).args(&["--where", "a = ''"]).metrics();
    assert_eq!([&files["rows"], &files["splits_read"]], [2, 1]);
}
