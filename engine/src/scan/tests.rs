//! Tests the scan on seeded random files, masks, splits and filters. The fused kernels, their scalar
//! twins and the stock reader must all return the rows that were written, minus those that are masked.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, concat, filter, nullif};
use arrow::datatypes::Schema;
use bytes::Bytes;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use rand::prelude::*;
use tempfile::NamedTempFile;

use super::{ReadRules, ScanColumn, ScanPlan, Split, Splits, combining};
use crate::batch::{Batch, nested};
use crate::dv::{DeletionVector, FilterType, RowFilter};
use crate::exec::{Context, Counter, MemoryBudget};
use crate::expr::{Comparison, Expr, Op, ValueSet};
use crate::file::Chunk;
use crate::kernels::Simd;
use crate::storage::LocalStorage;
use crate::task::{Feed, Input, Stage, Task};
use crate::time::Zone;
use crate::types::{DataType, Field};

const DECODERS: [&str; 4] = ["avx512", "avx2", "scalar", "stock"];

struct Case {
    file: NamedTempFile,
    fields: Vec<Field>,
    /// The columns that were written, followed by the row index.
    written: Batch,
    live: BooleanArray,
    row_filters: Vec<RowFilter>,
}

/// Flags in runs or scattered, from none set to all.
fn random_flags(rng: &mut StdRng, rows: usize) -> BooleanArray {
    let density = *[0.0, 0.01, 0.3, 0.5, 0.99, 1.0].choose(rng).unwrap();
    let run = *[1, 1, 9, 400].choose(rng).unwrap();
    (0..).flat_map(|_| std::iter::repeat_n(rng.random_bool(density), run)).take(rows).collect()
}

/// `depth` is how many more levels of nesting it may have.
fn random_type(rng: &mut StdRng, depth: usize) -> DataType {
    use DataType::*;
    if depth > 0 && rng.random_bool(0.35) {
        let [first, second] = [(); 2].map(|()| random_type(rng, depth - 1));
        return match rng.random_range(0..3) {
            0 => Struct([Field::new("a", first), Field::new("b", second)].into()),
            1 => Array(first.into()),
            _ => Map(String.into(), first.into()),
        };
    }
    let decimal = |precision| Decimal(crate::types::Decimal::new(precision, 2));
    let types = [
        Boolean,
        Byte,
        Short,
        Int,
        Long,
        Float,
        Double,
        Date,
        Timestamp,
        String,
        String,
        Binary,
        decimal(9),
        decimal(18),
        decimal(22),
        decimal(28),
        decimal(38),
    ];
    types.choose(rng).unwrap().clone()
}

fn random_array(rng: &mut StdRng, data_type: &DataType, rows: usize) -> ArrayRef {
    let (distinct, run) =
        (*[1, 3, 200, 100_000].choose(rng).unwrap(), *[1, 1, 20].choose(rng).unwrap());
    let keys =
        (0..).flat_map(|_| std::iter::repeat_n(rng.random_range(0..distinct) - distinct / 2, run));
    let mut keys: Vec<i64> = keys.take(rows).collect();
    if rng.random() {
        keys.sort();
    }
    let keys = keys.into_iter();
    let values: ArrayRef = match data_type {
        DataType::Byte => Arc::new(keys.map(|key| key as i8).collect::<Int8Array>()),
        DataType::Short => Arc::new(keys.map(|key| key as i16).collect::<Int16Array>()),
        DataType::Date => Arc::new(Date32Array::from_iter_values(keys.map(|key| key as i32))),
        DataType::Float | DataType::Double => {
            let special =
                |key: i64| [0.0, -0.0, f64::NAN, f64::INFINITY].get(key as usize).copied();
            Arc::new(
                keys.map(|key| special(key).unwrap_or(key as f64 / 8.0)).collect::<Float64Array>(),
            )
        }
        DataType::Decimal(decimal) => {
            let values =
                keys.map(|key| i128::from(key) * 7i128.pow((decimal.precision - 6).into()));
            Arc::new(values.collect::<Decimal128Array>().with_data_type(data_type.to_arrow()))
        }
        DataType::String | DataType::Binary => Arc::new(BinaryViewArray::from_iter_values(
            keys.map(|key| format!("{key}é").repeat(key.rem_euclid(9) as usize)),
        )),
        DataType::Struct(fields) => {
            let children =
                fields.iter().map(|field| random_array(rng, &field.data_type, rows)).collect();
            nested::structs(fields, children, None, rows).unwrap()
        }
        DataType::Array(element) => {
            let offsets = OffsetBuffer::from_lengths(keys.map(|key| key.rem_euclid(4) as usize));
            nested::lists(&offsets, random_array(rng, element, offsets[rows] as usize), None)
                .unwrap()
        }
        DataType::Map(_, value) => {
            let offsets = OffsetBuffer::from_lengths(keys.map(|key| key.rem_euclid(3) as usize));
            let entries = offsets[rows] as usize;
            let names = BinaryViewArray::from_iter_values(
                (0..entries).map(|entry| (entry % 50).to_string()),
            );
            nested::maps(&offsets, Arc::new(names), random_array(rng, value, entries), None)
                .unwrap()
        }
        // Differences between these take all 64 bits.
        DataType::Long if rng.random_bool(0.3) => {
            Arc::new(keys.map(|key| key.wrapping_mul(i64::MAX / 3)).collect::<Int64Array>())
        }
        _ => Arc::new(keys.collect::<Int64Array>()),
    };
    nullif(&cast(&values, &data_type.to_arrow()).unwrap(), &random_flags(rng, rows)).unwrap()
}

/// One of the encodings that the format allows for such values, other than a dictionary.
fn random_encoding(rng: &mut StdRng, physical: Physical) -> Encoding {
    use Encoding::*;
    let allowed: &[_] = match physical {
        Physical::BOOLEAN => &[PLAIN, RLE],
        Physical::INT32 | Physical::INT64 => &[PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT],
        Physical::BYTE_ARRAY => &[PLAIN, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY],
        Physical::FIXED_LEN_BYTE_ARRAY => &[PLAIN, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT],
        _ => &[PLAIN, BYTE_STREAM_SPLIT],
    };
    *allowed.choose(rng).unwrap()
}

fn random_properties(rng: &mut StdRng, schema: &Schema) -> WriterProperties {
    let page_rows = *[7, 64, 333, 20_000].choose(rng).unwrap();
    let version = *[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0].choose(rng).unwrap();
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::ZSTD(Default::default()),
        Compression::GZIP(Default::default()),
    ];
    let indexed = rng.random_bool(0.7);
    let properties = WriterProperties::builder()
        .set_writer_version(version)
        .set_compression(*codecs.choose(rng).unwrap())
        .set_max_row_group_row_count(Some(*[500, 100_000].choose(rng).unwrap()))
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(page_rows)
        .set_dictionary_enabled(rng.random_bool(0.7))
        // A small dictionary overflows, and the chunk goes on with plain pages.
        .set_dictionary_page_size_limit(*[200, 1 << 20].choose(rng).unwrap())
        .set_statistics_enabled(if indexed {
            EnabledStatistics::Page
        } else {
            EnabledStatistics::Chunk
        })
        .set_statistics_truncate_length(Some(5))
        .set_column_index_truncate_length(Some(4))
        .set_offset_index_disabled(!indexed);
    let leaves = ArrowSchemaConverter::new().convert(schema).unwrap();
    let encoded = leaves.columns().iter().fold(properties, |properties, leaf| {
        properties
            .set_column_encoding(leaf.path().clone(), random_encoding(rng, leaf.physical_type()))
    });
    encoded.build()
}

impl Case {
    fn random(rng: &mut StdRng) -> Self {
        let rows = rng.random_range(1..2500);
        let fields: Vec<_> =
            (0..4).map(|number| Field::new(format!("c{number}"), random_type(rng, 3))).collect();
        let columns: Vec<_> =
            fields.iter().map(|field| random_array(rng, &field.data_type, rows)).collect();
        let named = fields.iter().zip(&columns);
        let named = named.map(|(field, column)| {
            (&field.name, column.clone(), column.null_count() > 0 || rng.random())
        });
        let batch = RecordBatch::try_from_iter_with_nullable(named).unwrap();
        let file = NamedTempFile::new().unwrap();
        let mut writer = ArrowWriter::try_new(
            file.as_file(),
            batch.schema(),
            Some(random_properties(rng, &batch.schema())),
        )
        .unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
        Self::masked(rng, file, fields, columns)
    }

    /// Lists of numbers whose pages end anywhere in a row, as those of some older writers do.
    fn with_split_rows(rng: &mut StdRng) -> Self {
        let lengths: Vec<usize> =
            (0..rng.random_range(1..300)).map(|_| *[1, 2, 40].choose(rng).unwrap()).collect();
        let entries =
            lengths.iter().flat_map(|&length| (0..length).map(|position| u8::from(position > 0)));
        let entries: Vec<(u8, i32)> = entries.zip(0..).collect();
        let (mut chunk, mut index, mut rows) = (Chunk::default(), OffsetIndexBuilder::new(), 0);
        for page in entries.chunks(rng.random_range(40..100)) {
            // Each level is a run of one.
            let repetitions = page.iter().flat_map(|&(level, _)| [2, level]);
            let length = (2 * page.len() as u32).to_le_bytes();
            let values = page.iter().flat_map(|(_, value)| value.to_le_bytes());
            let levels = length
                .into_iter()
                .chain(repetitions)
                .chain(length)
                .chain([2, 1].repeat(page.len()));
            let body = Bytes::from_iter(levels.chain(values));
            chunk.add_data_page(page.len(), Encoding::PLAIN, body.len(), body).unwrap();
            let begun = page.iter().filter(|(level, _)| *level == 0).count();
            index.append_offset_and_size(0, 0);
            index.append_row_count(begun as i64);
            rows += begun as u64;
        }
        let file = NamedTempFile::new().unwrap();
        let schema = Arc::new(parse_message_type("message m { repeated int32 c0; }").unwrap());
        let mut writer = SerializedFileWriter::new(file.as_file(), schema, Arc::default()).unwrap();
        let metadata = ColumnChunkMetaData::builder(writer.schema_descr().column(0));
        let described = ColumnCloseResult {
            bytes_written: 0,
            rows_written: rows,
            metadata: metadata.set_num_values(entries.len() as i64).build().unwrap(),
            bloom_filter: None,
            column_index: None,
            offset_index: Some(index.build()),
        };
        let mut group = writer.next_row_group().unwrap();
        chunk.append_to(&mut group, described).unwrap();
        group.close().unwrap();
        writer.close().unwrap();
        let numbers = Arc::new(Int32Array::from_iter_values(0..entries.len() as i32));
        let lists = nested::lists(&OffsetBuffer::from_lengths(lengths), numbers, None).unwrap();
        Self::masked(
            rng,
            file,
            vec![Field::new("c0", DataType::Array(DataType::Int.into()))],
            vec![lists],
        )
    }

    /// Adds random row filters to a file that holds these columns.
    fn masked(
        rng: &mut StdRng,
        file: NamedTempFile,
        fields: Vec<Field>,
        mut columns: Vec<ArrayRef>,
    ) -> Self {
        let rows = columns[0].len();
        columns.push(Arc::new(Int64Array::from_iter_values(0..rows as i64)));

        let (mut live, mut row_filters) = (BooleanArray::from(vec![true; rows]), Vec::new());
        for (drop, chance) in [(FilterType::IfContained, 0.8), (FilterType::IfNotContained, 0.2)] {
            if rng.random_bool(chance) {
                let kept = random_flags(rng, rows);
                let members = (0..rows)
                    .filter(|&row| kept.value(row) == (drop == FilterType::IfNotContained));
                let rows =
                    DeletionVector::from_set(&members.map(|row| row as u64).collect()).unwrap();
                row_filters.push(RowFilter { drop, rows });
                live = arrow::compute::and(&live, &kept).unwrap();
            }
        }
        Self { file, fields, written: Batch { columns, rows }, live, row_filters }
    }

    fn random_splits(&self, rng: &mut StdRng) -> Vec<Range<u64>> {
        let size = self.file.as_file().metadata().unwrap().len();
        let mut ends: Vec<u64> = (0..rng.random_range(0..4))
            .map(|_| rng.random_range(0..size))
            .chain([0, size])
            .collect();
        ends.sort();
        ends.windows(2).map(|ends| ends[0]..ends[1]).collect()
    }

    /// Tests of columns against values that they hold, joined by AND, OR and NOT.
    fn random_filter(&self, rng: &mut StdRng, depth: usize) -> Expr {
        let test = |op, args| Expr::new(op, args, DataType::Boolean);
        if depth > 0 && rng.random_bool(0.6) {
            let (op, args) = [(Op::And, 2), (Op::Or, 2), (Op::Not, 1)].choose(rng).unwrap().clone();
            return test(op, (0..args).map(|_| self.random_filter(rng, depth - 1)).collect());
        }
        let index = rng.random_range(0..self.written.columns.len());
        let mut value = Expr::column(
            index,
            "c",
            self.fields.get(index).map_or(DataType::Long, |field| field.data_type.clone()),
        );
        if let DataType::Struct(fields) = value.data_type.clone() {
            let field = fields.choose(rng).unwrap();
            value = Expr::new(Op::Field(field.name.clone()), vec![value], field.data_type.clone());
        }
        let (values, count) =
            (value.evaluate(&self.written).unwrap(), *[1, 3, 30].choose(rng).unwrap());
        let samples: Vec<_> =
            (0..count).map(|_| values.slice(rng.random_range(0..values.len()), 1)).collect();
        let constant = |array| Expr::literal(array, value.data_type.clone());
        match rng.random_range(0..8) {
            kind if kind == 0 || !value.data_type.is_atomic() => test(Op::IsNull, vec![value]),
            1 => test(
                Op::In(ValueSet::new(&crate::batch::join(&samples).unwrap()).unwrap()),
                vec![value],
            ),
            2 if value.data_type == DataType::String => {
                let pattern = constant(Arc::new(BinaryViewArray::from_iter_values([format!(
                    "{}%",
                    rng.random_range(-9..30)
                )])));
                test(Op::Like { escape: '\\' }, vec![value, pattern])
            }
            _ => {
                use Comparison::*;
                let op =
                    *[Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual, NullSafeEqual]
                        .choose(rng)
                        .unwrap();
                let mut args = vec![constant(samples[0].clone()), value];
                args.shuffle(rng);
                test(Op::Compare(op), args)
            }
        }
    }

    fn scan(
        &self,
        splits: &[Range<u64>],
        row_filter: Option<Expr>,
        context: &Arc<Context>,
    ) -> crate::Result<Vec<Batch>> {
        let splits = Vec::from_iter(splits.iter().map(|bytes| Ok(self.split(bytes))));
        self.read(Box::new(splits.into_iter()), row_filter, context)
    }

    fn split(&self, bytes: &Range<u64>) -> Split {
        Split {
            location: self.file.path().display().to_string(),
            bytes: bytes.clone(),
            row_filters: self.row_filters.clone(),
            constants: vec![Arc::new(Int64Array::from(vec![0]))],
            siblings: Vec::new(),
        }
    }

    /// Returns batches of the file's columns, the row index and the splits' constant.
    fn read(
        &self,
        splits: Splits,
        row_filter: Option<Expr>,
        context: &Arc<Context>,
    ) -> crate::Result<Vec<Batch>> {
        let data = self.fields.iter().cloned().map(ScanColumn::Data);
        let columns = Vec::from_iter(data.chain([ScanColumn::RowIndex, ScanColumn::Constant(0)]));
        let plan = ScanPlan {
            outputs: (0..columns.len()).collect(),
            columns,
            split_filter: None,
            row_filter,
            rules: ReadRules::new(Zone::utc()),
        };
        let stage = Stage {
            name: "test",
            input: Input::Splits(plan.into()),
            operators: Vec::new(),
            output: [].into(),
        };
        let mut task = Task::new(&stage, Feed::Splits(splits), context.clone())?;
        std::iter::from_fn(|| task.next_batch().transpose()).collect()
    }

    /// Checks every decoder, and returns the context of the fused one.
    fn check(&self, rng: &mut StdRng, row_filter: Option<Expr>) -> Arc<Context> {
        self.check_with(&DECODERS, rng, row_filter)
    }

    fn check_with(
        &self,
        decoders: &[&str],
        rng: &mut StdRng,
        row_filter: Option<Expr>,
    ) -> Arc<Context> {
        let matches = row_filter.as_ref().map(|filter| filter.evaluate(&self.written).unwrap());
        let wanted = matches.map_or(self.live.clone(), |matches| {
            arrow::compute::and(&self.live, matches.as_boolean()).unwrap()
        });
        let contexts = decoders.iter().map(|decoder| {
            let context = context(decoder, rng);
            let batches =
                self.scan(&self.random_splits(rng), row_filter.clone(), &context).unwrap();
            assert!(batches.iter().all(|batch| batch.rows > 0));
            for (index, written) in self.written.columns.iter().enumerate() {
                let empty = written.slice(0, 0);
                let pieces: Vec<_> = batches
                    .iter()
                    .map(|batch| &batch.columns[index])
                    .chain([&empty])
                    .map(AsRef::as_ref)
                    .collect();
                pieces.iter().for_each(|piece| piece.to_data().validate_full().unwrap());
                assert!(
                    concat(&pieces).unwrap() == filter(written, &wanted).unwrap(),
                    "{decoder}, column {index}"
                );
            }
            context
        });
        Vec::from_iter(contexts).swap_remove(0)
    }
}

fn context(decoder: &str, rng: &mut StdRng) -> Arc<Context> {
    Arc::new(Context {
        fused: decoder != "stock",
        simd: Simd::levels()
            .into_iter()
            .find(|(name, _)| *name == decoder)
            .map_or(Simd::best(), |(_, simd)| simd),
        batch_rows: *[50, 777, 4096].choose(rng).unwrap(),
        // Without a budget, the filter's columns are decoded a second time.
        memory: MemoryBudget::new(*[0, 3000, usize::MAX].choose(rng).unwrap()),
        ..Context::new(Arc::new(LocalStorage))
    })
}

/// Runs `check` on each seed's case, and sums one counter over the contexts that it returns.
fn total_over(
    seeds: Range<u64>,
    counter: Counter,
    check: impl Fn(&Case, &mut StdRng) -> Arc<Context>,
) -> u64 {
    let run = |seed| {
        println!("seed {seed}");
        let rng = &mut StdRng::seed_from_u64(seed);
        check(&Case::random(rng), rng).metrics.get(counter)
    };
    seeds.map(run).sum()
}

#[test]
fn every_decoder_gives_the_unmasked_rows() {
    let fused = total_over(0..150, Counter::ChunksFused, |case, rng| case.check(rng, None));
    assert!(fused > 300, "only {fused} chunks met the kernels");
}

#[test]
fn combined_splits_give_each_ones_rows_with_its_own_constant() {
    let mut saved_reads = 0;
    for seed in 0..80 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let case = Case::random(rng);
        let (rows, parts) = (case.written.rows, rng.random_range(1..6));
        // Most rows are in at most one part. The last part may overlap the others.
        let owners = Vec::from_iter((0..rows).map(|_| rng.random_range(0..rows as i64 / 40 + 2)));
        let has =
            |part: i64, row: usize| owners[row] == part || (part == 4 && row.is_multiple_of(97));
        let split = |bytes: &Range<u64>, part: i64| {
            let listed = (0..rows).filter(|&row| has(part, row)).map(|row| row as u64).collect();
            let (mut split, rows) = (case.split(bytes), DeletionVector::from_set(&listed)?);
            split.row_filters.push(RowFilter { drop: FilterType::IfNotContained, rows });
            Ok(Split { constants: vec![Arc::new(Int64Array::from(vec![part]))], ..split })
        };
        let ranges = case.random_splits(rng);
        let splits = ranges.iter().flat_map(|bytes| (0..parts).map(move |part| (bytes, part)));
        let splits = Vec::from_iter(splits.map(|(bytes, part)| split(bytes, part)));
        let (count, context) =
            (splits.len() as u64, context(DECODERS[seed as usize % DECODERS.len()], rng));
        let row_filter = rng.random_bool(0.5).then(|| case.random_filter(rng, 1));
        let matches = row_filter.as_ref().map(|own| own.matches(&case.written).unwrap());

        let batches = case.read(combining(Box::new(splits.into_iter())), row_filter, &context);

        let mut found = Vec::new();
        for batch in batches.unwrap() {
            let [.., positions, constants] = &batch.columns[..] else { unreachable!() };
            let wanted = arrow::compute::take(&case.written.columns[0], positions, None).unwrap();
            assert!(batch.columns[0] == wanted.clone(), "seed {seed}");
            let [positions, constants] =
                [positions, constants].map(|own| own.as_primitive::<types::Int64Type>().values());
            found.extend(positions.iter().map(|&row| row as usize).zip(constants.iter().copied()));
        }
        found.sort_unstable();
        let passes = |&row: &usize| {
            case.live.value(row) && matches.as_ref().is_none_or(|own| own.value(row))
        };
        let pairs =
            (0..rows).filter(passes).flat_map(|row| (0..parts).map(move |part| (row, part)));
        assert_eq!(
            found,
            Vec::from_iter(pairs.filter(|&(row, part)| has(part, row))),
            "seed {seed}"
        );
        saved_reads += count - context.metrics.get(Counter::SplitsRead);
    }
    assert!(saved_reads > 100, "only {saved_reads} splits were combined");
}

#[test]
fn a_row_that_goes_on_in_the_next_page_is_read_whole() {
    for seed in 0..100 {
        println!("seed {seed}");
        let rng = &mut StdRng::seed_from_u64(seed);
        Case::with_split_rows(rng).check_with(&["avx512", "avx2", "scalar"], rng, None);
    }
}

#[test]
fn pruning_and_late_decoding_lose_no_row() {
    let skipped = total_over(1000..1200, Counter::RowGroupsSkipped, |case, rng| {
        let filter = case.random_filter(rng, 2);
        println!("{filter}");
        case.check(rng, Some(filter))
    });
    assert!(skipped > 100, "only {skipped} row groups were skipped");
}

#[test]
fn damage_gives_an_error_that_names_the_file_or_valid_arrays() {
    let mut errors = 0;
    for seed in 2000..2040 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let case = Case::random(rng);
        let bytes = std::fs::read(&case.file).unwrap();
        for _ in 0..10 {
            let mut damaged = bytes.clone();
            (0..3).for_each(|_| {
                *damaged.choose_mut(rng).unwrap() = *[0, 0xFF, rng.random()].choose(rng).unwrap()
            });
            std::fs::write(&case.file, damaged).unwrap();
            let context = context(DECODERS.choose(rng).unwrap(), rng);
            match case.scan(&case.random_splits(rng), None, &context) {
                Ok(batches) => batches
                    .iter()
                    .flat_map(|batch| &batch.columns)
                    .for_each(|array| array.to_data().validate_full().unwrap()),
                Err(error) => {
                    assert!(error.to_string().starts_with("data file "), "seed {seed}: {error}");
                    errors += 1;
                }
            }
        }
    }
    assert!(errors > 100, "only {errors} changes were noticed");
}
