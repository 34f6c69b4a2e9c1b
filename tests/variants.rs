//! Shredded variants: each file has its own layout, and a scan rebuilds the values.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, Date32Array, Decimal128Array, Int64Array, ListArray, StringArray,
    StructArray, Time64MicrosecondArray, TimestampNanosecondArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::Field;
use parquet_variant::{Variant, VariantBuilder};
use serde_json::{Value, json};

use crate::support::dimension::json_rows;
use crate::support::tables::{Scratch, batch, layout};
use crate::support::writing::{footer, update};
use crate::support::{shared, weir};

/// The keys of every variant here.
const KEYS: [&str; 3] = ["A", "a", "rest"];

fn builder() -> VariantBuilder {
    VariantBuilder::new().with_field_names(KEYS)
}

fn encoded(value: impl Into<Variant<'static, 'static>>) -> Option<Vec<u8>> {
    Some(builder().with_value(value).finish().1)
}

fn binaries(values: &[Option<Vec<u8>>]) -> ArrayRef {
    Arc::new(BinaryArray::from_iter(values))
}

fn longs(values: &[Option<i64>]) -> ArrayRef {
    Arc::new(Int64Array::from_iter(values))
}

/// A struct that is NULL in `null_rows`. Its `value` and `typed_value` are optional, and all other
/// fields are required.
fn group(parts: &[(&str, ArrayRef)], null_rows: &[usize]) -> ArrayRef {
    let field = |(name, part): &(&str, ArrayRef)| {
        Field::new(*name, part.data_type().clone(), name.ends_with("value"))
    };
    let valid = NullBuffer::from_iter((0..parts[0].1.len()).map(|row| !null_rows.contains(&row)));
    let columns = parts.iter().map(|(_, part)| part.clone()).collect();
    Arc::new(StructArray::new(parts.iter().map(field).collect(), columns, Some(valid)))
}

/// A group of `parts` and the metadata.
fn variant(parts: &[(&str, ArrayRef)], null_rows: &[usize]) -> ArrayRef {
    let metadata = binaries(&vec![Some(builder().with_value(0).finish().0); parts[0].1.len()]);
    group(&[&[("metadata", metadata)], parts].concat(), null_rows)
}

fn typed(values: ArrayRef) -> ArrayRef {
    variant(&[("typed_value", values)], &[])
}

fn add_feature(table: &Scratch, feature: &str) {
    for list in [r#""readerFeatures":["#, r#""writerFeatures":["#] {
        table.edit_commit(0, list, &format!(r#"{list}"{feature}","#));
    }
}

/// A table of `id`, `n` and `v`, with one file for each of `files`.
fn table_of(data_type: Value, files: &[ArrayRef]) -> Scratch {
    let columns = [("id", json!("long")), ("n", json!("long")), ("v", data_type)];
    let table = Scratch::create(&columns, &[]);
    add_feature(&table, "variantType");
    let mut next_id = 0;
    let add = |values: &ArrayRef| {
        let first_id = next_id;
        next_id += values.len() as i64;
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(first_id..next_id));
        let rows = batch(&[("id", ids.clone()), ("n", ids), ("v", values.clone())]);
        table.data_file(&format!("{first_id}.parquet"), &rows, layout(100, 2))
    };
    table.commit(1, &files.iter().map(add).collect::<Vec<_>>());
    table
}

fn variants(files: &[ArrayRef]) -> Scratch {
    table_of(json!("variant"), files)
}

/// Column `v`, in the order of `id`.
fn scanned(table: &Scratch, arguments: &[&str]) -> Value {
    let mut rows = json_rows(weir("scan", table).args(arguments));
    rows.sort_by_key(|row| row["id"].as_i64());
    rows.iter().map(|row| row["v"].clone()).collect()
}

/// Has a shredded number, a string that did not fit the shredded type, and NULL.
fn numbers() -> ArrayRef {
    let value = binaries(&[None, encoded("text"), None]);
    variant(&[("value", value), ("typed_value", longs(&[Some(7), None, None]))], &[2])
}

#[test]
fn each_file_has_its_own_layout() {
    let prices = Decimal128Array::from(vec![150]).with_precision_and_scale(9, 2).unwrap();
    let table = variants(&[
        numbers(),
        typed(Arc::new(StringArray::from(vec!["a string too long for a view"]))),
        typed(Arc::new(prices)),
        typed(Arc::new(Date32Array::from(vec![365]))),
        variant(&[("value", binaries(&[encoded(true)]))], &[]),
    ]);
    let expected =
        json!([7, "text", null, "a string too long for a view", 1.5, "1971-01-01", true]);
    assert_eq!(scanned(&table, &[]), expected);
    assert_eq!(scanned(&table, &["--where", "id in (1, 4)"]), json!(["text", 1.5]));
    assert_eq!(scanned(&table, &["--where", "v is null"]), json!([null]));
}

#[test]
fn a_variant_may_hold_types_that_no_column_has() {
    let table = variants(&[
        typed(Arc::new(Time64MicrosecondArray::from(vec![3_600_000_001]))),
        typed(Arc::new(TimestampNanosecondArray::from(vec![1]))),
    ]);
    assert_eq!(scanned(&table, &[]), json!(["01:00:00.000001", "1970-01-01T00:00:00.000000001"]));
}

#[test]
fn an_object_joins_its_shredded_fields_with_the_rest() {
    let mut rest = builder();
    rest.new_object().with_field("rest", true).finish();
    let upper = group(&[("typed_value", longs(&[Some(1), None, None]))], &[]);
    let lower = [
        ("value", binaries(&[None, encoded(Variant::Null), None])),
        ("typed_value", longs(&[Some(2), None, None])),
    ];
    let fields = group(&[("a", group(&lower, &[])), ("A", upper)], &[]);
    let value = binaries(&[Some(rest.finish().1), None, None]);
    let table = variants(&[variant(&[("value", value), ("typed_value", fields)], &[])]);
    assert_eq!(scanned(&table, &[]), json!([{"A": 1, "a": 2, "rest": true}, {"a": null}, {}]));
}

#[test]
fn an_array_is_rebuilt_from_its_elements() {
    let value = binaries(&[None, encoded("two"), None]);
    let elements =
        group(&[("value", value), ("typed_value", longs(&[Some(1), None, Some(3)]))], &[]);
    let element = Arc::new(Field::new("element", elements.data_type().clone(), false));
    let lists = ListArray::new(element, OffsetBuffer::from_lengths([2, 0, 1]), elements, None);
    assert_eq!(scanned(&variants(&[typed(Arc::new(lists))]), &[]), json!([[1, "two"], [], [3]]));
}

#[test]
fn a_required_variant_in_a_null_struct_is_not_rebuilt() {
    let inner = json!({"name": "inner", "type": "variant", "nullable": false, "metadata": {}});
    let structs = group(&[("inner", typed(longs(&[Some(1), Some(2)])))], &[0]);
    let table = table_of(json!({"type": "struct", "fields": [inner]}), &[structs]);
    assert_eq!(scanned(&table, &[]), json!([null, {"inner": 2}]));
}

#[test]
fn a_variant_that_breaks_the_rules_is_reported_as_damage() {
    let one = || longs(&[Some(1)]);
    let unknown_key = group(&[("unknown", group(&[("typed_value", one())], &[]))], &[]);
    for damaged in [
        variant(&[("value", binaries(&[encoded(1)])), ("typed_value", one())], &[]),
        variant(&[("value", binaries(&[Some(vec![2, 9])])), ("typed_value", longs(&[None]))], &[]),
        group(&[("metadata", binaries(&[Some(vec![1, 200])])), ("typed_value", one())], &[]),
        typed(unknown_key),
        typed(group(&[("a", binaries(&[encoded(1)]))], &[])),
    ] {
        let words = ["0.parquet", "column `v` holds a shredded variant that is not valid"];
        let table = variants(&[damaged]);
        weir("scan", &table).fails(1, &words);
    }
}

#[test]
fn tables_with_either_shredding_feature_are_read() {
    for feature in ["variantShredding", "variantShredding-preview"] {
        let table = variants(&[numbers()]);
        add_feature(&table, feature);
        assert_eq!(scanned(&table, &[]), json!([7, "text", null]), "{feature}");
    }
}

#[test]
fn an_update_of_another_column_writes_the_variants_unshredded() {
    let table = variants(&[numbers()]);
    table.run(update("n = 9", "id = 1"));
    assert_eq!(scanned(&table, &[]), json!([7, "text", null]));
    let path = table.of_kind(2, "add")[0]["path"].as_str().unwrap().to_owned();
    let footer = footer(&table.join(&path));
    let leaves = footer.row_group(0).columns().iter().map(|chunk| chunk.column_path().string());
    assert_eq!(leaves.collect::<Vec<_>>(), ["id", "n", "v.value", "v.metadata"]);
}

#[test]
fn sparks_shredded_variants_are_read_in_structs_arrays_and_maps() {
    let Some(corpus) = shared("corpus/delta") else { return };
    // One statement filled both tables, and only one of them is shredded.
    let [shredded, whole] = ["spark-shredded-variant-preview-delta", "spark-variant-checkpoint"]
        .map(|name| {
            let mut rows = json_rows(weir("scan", corpus.join(name)));
            rows.sort_by_key(|row| row["id"].as_i64());
            rows
        });
    assert_eq!(shredded.len(), 102);
    assert_eq!(shredded, whole);
}
