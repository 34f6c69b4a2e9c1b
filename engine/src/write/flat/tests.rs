//! Weir's encoder against the parquet crate, on seeded random columns. The crate reads each file
//! back, and its own writer says what the statistics of each chunk and of each page must be.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, concat, concat_batches, take};
use arrow::datatypes::{DataType as ArrowType, Field, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{BoundaryOrder, Encoding};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use rand::prelude::*;

use super::{PageLimits, hybrid};
use crate::exec::ColumnStatistics;
use crate::kernels::{Runs, Simd};
use crate::types::DataType;
use crate::write::Codec;
use crate::write::encoder::GroupEncoder;

fn types() -> Vec<ArrowType> {
    use ArrowType::*;
    let times = [Timestamp(TimeUnit::Microsecond, Some("UTC".into())), Date32];
    let decimals = [1, 9, 10, 18, 19, 28, 38].map(|precision| Decimal128(precision, 1));
    let others = [Boolean, Int8, Int16, Int32, Int64, Float32, Float64];
    [&times[..], &decimals, &others, &[Utf8, Utf8View, Binary, BinaryView]].concat()
}

/// Strings around the lengths at which a view, a copy or a bound changes its form. They share long
/// prefixes, and many end in what cannot be raised for an upper bound.
fn random_bytes(rng: &mut StdRng, is_text: bool) -> Vec<u8> {
    let length = [0, 3, 11, 20, 62, 90].choose(rng).unwrap() + rng.random_range(0..4);
    let letters = ["a", "b", "\0", "\x7F", "é", "\u{7FF}", "€", "\u{D7FF}", "\u{10FFFF}"];
    let mut letter = || match is_text {
        true => letters.choose(rng).unwrap().as_bytes(),
        false => *[&[0][..], &[7], &[0xFE], &[0xFF]].choose(rng).unwrap(),
    };
    let (filler, mut bytes) = (letter(), Vec::new());
    while bytes.len() < length {
        bytes.extend(if bytes.len() + 6 < length { filler } else { letter() });
    }
    bytes
}

/// `count` values from the whole range of `data_type`, with its extremes among them.
fn random_values(rng: &mut StdRng, data_type: &ArrowType, count: usize) -> ArrayRef {
    let mut integers = |min: i128, max: i128| -> Vec<i128> {
        let mut integer = || match rng.random_range(0..20) {
            0 => min,
            1 => max,
            2..10 => rng.random_range(min.max(-99)..=max.min(99)),
            _ => rng.random_range(min..=max),
        };
        (0..count).map(|_| integer()).collect()
    };
    let values: ArrayRef = match data_type {
        ArrowType::Decimal128(precision, _) => {
            let max = 10i128.pow((*precision).into()) - 1;
            Arc::new(Decimal128Array::from(integers(-max, max)).with_data_type(data_type.clone()))
        }
        ArrowType::Boolean => {
            Arc::new(BooleanArray::from_iter((0..count).map(|_| rng.random::<bool>())))
        }
        ArrowType::Float32 | ArrowType::Float64 => {
            let special = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
            let share = *[0.0, 0.1, 1.0].choose(rng).unwrap();
            let mut number = || match rng.random_bool(share) {
                true => *special.choose(rng).unwrap(),
                false => rng.random_range(-1e9..1e9),
            };
            Arc::new(Float64Array::from_iter_values((0..count).map(|_| number())))
        }
        ArrowType::Utf8 | ArrowType::Utf8View | ArrowType::Binary | ArrowType::BinaryView => {
            let strings = (0..count).map(|_| random_bytes(rng, data_type.is_string()));
            Arc::new(BinaryViewArray::from_iter_values(strings))
        }
        _ => {
            let max = (1 << (data_type.primitive_width().unwrap() * 8 - 1)) - 1;
            let values = integers(-max - 1, max).into_iter().map(|value| value as i64);
            Arc::new(Int64Array::from_iter_values(values))
        }
    };
    cast(&values, data_type).unwrap()
}

/// A column with few or many distinct values, in runs or not, in order or not, and with few or many NULLs.
fn random_column(rng: &mut StdRng, field: &Field, rows: usize) -> ArrayRef {
    let distinct = *[1, 2, 9, 70, rows].choose(rng).unwrap();
    let values = random_values(rng, field.data_type(), distinct);
    let values = arrow::compute::sort(&values, None).unwrap();
    let mut picks = in_runs(rng, rows, |rng| rng.random_range(0..distinct as u32));
    match rng.random_range(0..4) {
        0 => picks.sort(),
        1 => picks.sort_by(|a, b| b.cmp(a)),
        _ => {}
    }
    let density = *[0.0, 0.05, 0.5, 0.98, 1.0, 1.0].choose(rng).unwrap();
    let valid = in_runs(rng, rows, |rng| !field.is_nullable() || rng.random_bool(density));
    take(&values, &UInt32Array::new(picks.into(), Some(NullBuffer::from(valid))), None).unwrap()
}

fn in_runs<T: Copy>(rng: &mut StdRng, count: usize, next: impl Fn(&mut StdRng) -> T) -> Vec<T> {
    let longest = *[1, 1, 20, 150].choose(rng).unwrap();
    let runs = (0..).flat_map(|_| std::iter::repeat_n(next(rng), rng.random_range(1..=longest)));
    runs.take(count).collect()
}

fn encoder(rows: &RecordBatch, codec: Codec, limits: PageLimits) -> GroupEncoder {
    let stored = ArrowSchemaConverter::new().convert(&rows.schema()).unwrap().root_schema_ptr();
    GroupEncoder::new(rows.schema(), stored, codec).unwrap().with_limits(limits)
}

/// A file of the one row group that `encoder` holds.
fn finish(mut encoder: GroupEncoder, rows: &RecordBatch) -> Bytes {
    let stored = ArrowSchemaConverter::new().convert(&rows.schema()).unwrap().root_schema_ptr();
    let mut file = SerializedFileWriter::new(Vec::new(), stored, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    encoder.take_leaves().for_each(|leaf| leaf.append_to(&mut group).unwrap());
    group.close().unwrap();
    file.into_inner().unwrap().into()
}

/// The parquet crate's file of `rows`, in which each column is one page.
fn stock_file(rows: &RecordBatch) -> Bytes {
    let properties = WriterProperties::builder().set_dictionary_enabled(false).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap().into()
}

fn footer(file: &Bytes) -> Arc<ParquetMetaData> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options);
    reader.unwrap().metadata().clone()
}

/// With the page index, the reader finds each page by its offset.
fn assert_holds(file: &Bytes, rows: &RecordBatch) {
    for policy in [PageIndexPolicy::Skip, PageIndexPolicy::Required] {
        let options = ArrowReaderOptions::new().with_schema(rows.schema());
        let options = options.with_page_index_policy(policy);
        let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options);
        let batches: Vec<_> = reader.unwrap().build().unwrap().map(Result::unwrap).collect();
        assert_eq!(&concat_batches(&rows.schema(), &batches).unwrap(), rows);
    }
}

fn chunk_facts(footer: &ParquetMetaData) -> impl PartialEq + std::fmt::Debug + use<> {
    let chunk = footer.row_group(0).column(0);
    let statistics = chunk.statistics().unwrap();
    // Bytes tell NaNs and zeros apart, and the text has the counts and the flags.
    let bounds = [statistics.min_bytes_opt(), statistics.max_bytes_opt()];
    (
        (format!("{statistics:?}"), statistics.nan_count_opt()),
        bounds.map(|bound| bound.map(<[u8]>::to_vec)),
        (chunk.num_values(), chunk.unencoded_byte_array_data_bytes()),
        chunk.definition_level_histogram().cloned(),
    )
}

/// A page's bounds, as bytes that sort as the values do.
fn page_bounds(index: &ColumnIndexMetaData, page: usize) -> Option<[Vec<u8>; 2]> {
    let signed = |number: i64| (number ^ i64::MIN).to_be_bytes().to_vec();
    let float = |number: f64| match number.to_bits() as i64 {
        bits @ 0.. => signed(bits),
        bits => signed(!(bits & i64::MAX)),
    };
    macro_rules! both {
        ($index:ident, $key:expr) => {
            Some([$index.min_value(page)?, $index.max_value(page)?].map($key))
        };
    }
    match index {
        ColumnIndexMetaData::BOOLEAN(index) => both!(index, |&value| signed(value.into())),
        ColumnIndexMetaData::INT32(index) => both!(index, |&value| signed(value.into())),
        ColumnIndexMetaData::INT64(index) => both!(index, |&value| signed(value)),
        ColumnIndexMetaData::FLOAT(index) => both!(index, |&value| float(value.into())),
        ColumnIndexMetaData::DOUBLE(index) => both!(index, |&value| float(value)),
        ColumnIndexMetaData::BYTE_ARRAY(index) => both!(index, <[u8]>::to_vec),
        ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(index) => {
            both!(index, |value| [&[value[0] ^ 0x80], &value[1..]].concat())
        }
        other => panic!("{other:?}"),
    }
}

fn page_facts(footer: &ParquetMetaData, page: usize) -> impl PartialEq + std::fmt::Debug + use<> {
    let (index, offsets) = indexes(footer);
    (
        (page_bounds(index, page), index.null_count(page), index.nan_count(page)),
        index.definition_level_histogram(page).map(<[i64]>::to_vec),
        offsets.unencoded_byte_array_data_bytes().map(|sizes| sizes[page]),
    )
}

fn indexes(footer: &ParquetMetaData) -> (&ColumnIndexMetaData, &OffsetIndexMetaData) {
    let index = footer.page_index().unwrap();
    (index.column_index(0, 0).unwrap(), index.offset_index(0, 0).unwrap())
}

fn assert_describes(ours: &ParquetMetaData, rows: &RecordBatch, limits: PageLimits) {
    assert_eq!(chunk_facts(ours), chunk_facts(&footer(&stock_file(rows))));
    let (index, offsets) = indexes(ours);
    let starts = offsets.page_locations().iter().map(|page| page.first_row_index as usize);
    let starts: Vec<_> = starts.chain([rows.num_rows()]).collect();
    for (page, ends) in starts.windows(2).enumerate() {
        assert!((1..=limits.page_rows).contains(&(ends[1] - ends[0])));
        let stock = footer(&stock_file(&rows.slice(ends[0], ends[1] - ends[0])));
        assert_eq!(page_facts(ours, page), page_facts(&stock, 0), "page {page}");
    }
    let bounds: Vec<_> = (0..starts.len() - 1).flat_map(|page| page_bounds(index, page)).collect();
    let order = match () {
        _ if bounds.is_sorted_by(|a, b| a[0] <= b[0] && a[1] <= b[1]) => BoundaryOrder::ASCENDING,
        _ if bounds.is_sorted_by(|a, b| a[0] >= b[0] && a[1] >= b[1]) => BoundaryOrder::DESCENDING,
        _ => BoundaryOrder::UNORDERED,
    };
    assert_eq!(index.get_boundary_order(), Some(order));
}

/// Delta's bounds are the first and the last value in Arrow's order, which includes NaNs.
fn assert_bounds(statistics: ColumnStatistics, column: &ArrayRef) {
    let (sorted, nulls) = (arrow::compute::sort(column, None).unwrap(), column.null_count());
    let last = column.len() - 1;
    let ends = concat(&[&sorted.slice(nulls.min(last), 1), &sorted.slice(last, 1)]).unwrap();
    assert_eq!((statistics.nulls, &statistics.bounds.unwrap()), (nulls as u64, &ends));
}

fn one_column(field: Field, column: ArrayRef) -> RecordBatch {
    RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![column]).unwrap()
}

/// The encodings of the data pages of the first column.
fn page_encodings(file: &Bytes) -> Vec<Encoding> {
    footer(file).row_group(0).column(0).page_encoding_stats_mask().unwrap().encodings().collect()
}

#[test]
fn random_columns_have_the_stock_writers_values_statistics_and_indexes() {
    let (types, mut encodings) = (types(), std::collections::BTreeSet::new());
    for seed in 0..1000 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let data_type = types[seed as usize % types.len()].clone();
        println!("seed {seed}, {data_type}");
        let (field, count) =
            (Field::new("c", data_type, rng.random_bool(0.8)), rng.random_range(1..900));
        let column = random_column(rng, &field, count);
        let rows = one_column(field, column.clone());
        let limits = PageLimits {
            page_rows: *[67, 256, 1000].choose(rng).unwrap(),
            page_bytes: *[3000, 1 << 20].choose(rng).unwrap(),
            dictionary_bytes: *[1, 60, 600, 1 << 20].choose(rng).unwrap(),
            defers_dictionary: rng.random(),
        };
        let codec = *[Codec::UNCOMPRESSED, Codec::SNAPPY, Codec::LZ4_RAW].choose(rng).unwrap();
        let (mut encoder, mut start) = (encoder(&rows, codec, limits), 0);
        while start < count {
            let length = rng.random_range(0..=300).min(count - start);
            let mut piece = column.slice(start, length);
            if rng.random_ratio(1, 5) {
                piece = Arc::new(DictionaryArray::new(
                    Int32Array::from_iter_values(0..length as i32),
                    piece,
                ));
            }
            encoder.write([&piece].into_iter()).unwrap();
            start += length;
        }
        assert_bounds(encoder.statistics(0).unwrap().unwrap(), &column);
        let file = finish(encoder, &rows);
        assert_holds(&file, &rows);
        assert_describes(&footer(&file), &rows, limits);
        encodings.insert(page_encodings(&file));
    }
    assert_eq!(encodings.len(), 3, "chunks must be plain, indexed and mixed: {encodings:?}");
}

#[test]
fn nested_and_unusual_columns_share_a_file_with_flat_ones() {
    let rng = &mut StdRng::seed_from_u64(0);
    let mut column = |data_type| random_values(rng, &data_type, 500);
    let pair = [("a", column(ArrowType::Int32)), ("b", column(ArrowType::Utf8))];
    let rows = RecordBatch::try_from_iter([
        ("first", column(ArrowType::Int64)),
        ("nested", Arc::new(StructArray::try_from(pair.to_vec()).unwrap())),
        ("middle", column(ArrowType::Utf8View)),
        ("unsigned", Arc::new(UInt32Array::from_iter_values(u32::MAX - 500..u32::MAX))),
        ("last", column(ArrowType::Float64)),
    ])
    .unwrap();
    let mut encoder = encoder(&rows, Codec::ZSTD, PageLimits::DEFAULT);
    encoder.write(rows.columns().iter()).unwrap();
    let flat: Vec<_> = (0..5).filter(|&column| encoder.has_statistics(column)).collect();
    assert_eq!(flat, [0, 2, 4]);
    for column in flat {
        assert_bounds(encoder.statistics(column).unwrap().unwrap(), rows.column(column));
    }
    assert_holds(&finish(encoder, &rows), &rows);
}

#[test]
fn a_dictionary_is_kept_only_while_values_repeat() {
    use Encoding::{PLAIN, RLE_DICTIONARY};
    type Case = (&'static str, fn(i64) -> i64, &'static [Encoding]);
    let cases: [Case; 4] = [
        ("few values", |row| row % 10_000, &[RLE_DICTIONARY]),
        ("a cycle that is longer than a page", |row| row % 50_000, &[RLE_DICTIONARY]),
        ("one repeat in 100 rows", |row| row * 99 / 100, &[PLAIN]),
        ("repeats, but over a megabyte of values", |row| row / 2, &[PLAIN, RLE_DICTIONARY]),
    ];
    for (name, value, expected) in cases {
        let column = Arc::new(Int64Array::from_iter_values((0..270_000).map(value)));
        let rows = one_column(Field::new("c", ArrowType::Int64, true), column);
        let mut encoder = encoder(&rows, Codec::UNCOMPRESSED, PageLimits::DEFAULT);
        encoder.write(rows.columns().iter()).unwrap();
        let (memory, estimate) = (encoder.memory_bytes(), encoder.stored_bytes());
        let file = finish(encoder, &rows);
        assert_eq!(page_encodings(&file), expected, "{name}");
        let size = footer(&file).row_group(0).compressed_size() as usize;
        assert!(estimate.abs_diff(size) < size / 100 && memory >= size, "{name}");
        assert_holds(&file, &rows);
    }
}

#[test]
fn a_wide_table_keeps_the_dictionaries_that_pay_on_their_first_page() {
    use Encoding::{PLAIN, RLE_DICTIONARY};
    type Case = (&'static str, fn(i64) -> Option<i64>, &'static [Encoding]);
    let cases: [Case; 4] = [
        ("few values", |row| Some(row % 1000), &[RLE_DICTIONARY]),
        ("distinct values", Some, &[PLAIN]),
        ("a first page of NULLs", |row| (row > 25_000).then_some(row % 9), &[RLE_DICTIONARY]),
        ("few at first", |row| Some(row.max(20_000)), &[PLAIN, RLE_DICTIONARY]),
    ];
    for (name, value, expected) in cases {
        for data_type in [ArrowType::Int64, ArrowType::Utf8View] {
            let column = cast(&Int64Array::from_iter((0..50_000).map(value)), &data_type).unwrap();
            let rows = one_column(Field::new("c", data_type, true), column.clone());
            let mut encoder = encoder(&rows, Codec::SNAPPY, PageLimits::for_columns(1000));
            for start in (0..column.len()).step_by(500) {
                encoder.write([&column.slice(start, 500)].into_iter()).unwrap();
            }
            let file = finish(encoder, &rows);
            assert_eq!(page_encodings(&file), expected, "{name}");
            assert_holds(&file, &rows);
        }
    }
}

#[test]
fn long_strings_end_their_pages_early() {
    let strings = (0..40).map(|row| vec![row; 100_000]);
    let column = Arc::new(BinaryViewArray::from_iter_values(strings));
    let rows = one_column(Field::new("c", ArrowType::BinaryView, true), column);
    let mut encoder = encoder(&rows, Codec::UNCOMPRESSED, PageLimits::DEFAULT);
    encoder.write(rows.columns().iter()).unwrap();
    let file = finish(encoder, &rows);
    let footer = footer(&file);
    let starts = indexes(&footer).1.page_locations().iter().map(|page| page.first_row_index);
    // The eleventh string takes a page past a megabyte.
    assert_eq!(starts.collect::<Vec<_>>(), [0, 11, 22, 33]);
    assert_holds(&file, &rows);
}

/// The engine holds strings as bytes, so they need not be UTF-8.
#[test]
fn a_string_that_is_not_utf8_is_bounded_as_bytes() {
    let value = [&[b'a'; 62][..], &[0xC3, 0xFF, 0xFF]].concat();
    let column: ArrayRef = Arc::new(BinaryViewArray::from_iter_values([&value]));
    let as_text =
        RecordBatch::try_from_iter([("c", new_empty_array(&ArrowType::Utf8View))]).unwrap();
    let stored = ArrowSchemaConverter::new().convert(&as_text.schema()).unwrap().root_schema_ptr();
    let schema = Schema::new(vec![Field::new("c", DataType::String.to_arrow(), false)]);
    let mut encoder = GroupEncoder::new(Arc::new(schema), stored, Codec::SNAPPY).unwrap();
    encoder.write([&column].into_iter()).unwrap();
    let footer = footer(&finish(encoder, &as_text));
    let expected = [value[..64].to_vec(), [&value[..62], &[0xC4, 0]].concat()];
    assert_eq!(page_bounds(indexes(&footer).0, 0), Some(expected));
}

#[test]
fn indices_of_every_width_are_unpacked_as_they_were() {
    for seed in 0..320 {
        let (rng, width) = (&mut StdRng::seed_from_u64(seed), seed % 32 + 1);
        let count = rng.random_range(0..400);
        let indices = in_runs(rng, count, |rng| rng.random::<u32>() >> (32 - width));
        let (mut page, mut unpacked) = (Vec::new(), Vec::new());
        hybrid::write_indices(&indices, 1 << width, &mut page);
        assert_eq!(u64::from(page[0]), width);
        let mut runs = Runs::new(Bytes::from(page).slice(1..), width as u8).unwrap();
        Simd::SCALAR.unpack(&mut runs, count, None, &mut unpacked).unwrap();
        assert_eq!(unpacked, indices, "seed {seed}");
    }
}
