//! Times Weir's Parquet encoder beside the parquet crate's `ArrowWriter`, on one thread and in memory:
//! `weir-encoding FILE RUNS [CODEC]` encodes each column of a Parquet file and then all of them, and
//! prints each writer's best time and its size. The codec is `snappy`, `zstd` or `none`.

use std::error::Error;
use std::fs::File;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use weir_engine::write::{BatchWriter, Codec};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The size of the engine's batches.
const BATCH_ROWS: usize = 4096;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, runs, rest @ ..] = &arguments[..] else {
        return Err("usage: weir-encoding FILE RUNS [CODEC]".into());
    };
    let codecs = match rest.first().map_or("snappy", String::as_str) {
        "snappy" => (Compression::SNAPPY, Codec::SNAPPY),
        "zstd" => (Compression::ZSTD(ZstdLevel::try_new(3)?), Codec::ZSTD),
        "none" => (Compression::UNCOMPRESSED, Codec::UNCOMPRESSED),
        other => return Err(format!("unknown codec `{other}`").into()),
    };
    let (batches, runs) = (load(path)?, runs.parse()?);
    let schema = batches.first().ok_or("the file has no rows")?.schema();
    println!("{:20} stock ns/row  Weir ns/row  speed  stock bytes   Weir bytes", "column");
    for (index, field) in schema.fields().iter().enumerate() {
        let column = batches.iter().map(|batch| Ok(batch.project(&[index])?));
        compare(field.name(), &column.collect::<Result<Vec<_>>>()?, runs, codecs)?;
    }
    compare("all", &batches, runs, codecs)
}

/// Reads the file as the engine holds rows: strings are views, and every column is nullable.
fn load(path: &str) -> Result<Vec<RecordBatch>> {
    let stored = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?.schema().clone();
    let fields = stored.fields().iter().map(|field| match field.data_type() {
        DataType::Utf8 => Field::new(field.name(), DataType::Utf8View, field.is_nullable()),
        _ => field.as_ref().clone(),
    });
    let fields: Vec<_> = fields.collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.clone())));
    let nullable: Vec<_> = fields.into_iter().map(|field| field.with_nullable(true)).collect();
    let nullable = Arc::new(Schema::new(nullable));
    ParquetRecordBatchReaderBuilder::try_new_with_options(File::open(path)?, options)?
        .with_batch_size(BATCH_ROWS)
        .build()?
        .map(|batch| Ok(RecordBatch::try_new(nullable.clone(), batch?.columns().into())?))
        .collect()
}

fn compare(
    name: &str,
    batches: &[RecordBatch],
    runs: usize,
    (compression, codec): (Compression, Codec),
) -> Result<()> {
    let stock = |sink: &mut Vec<u8>| -> Result<()> {
        let properties = WriterProperties::builder().set_compression(compression).build();
        let mut writer = ArrowWriter::try_new(sink, batches[0].schema(), Some(properties))?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        Ok(writer.close().map(drop)?)
    };
    let weir = |sink: &mut Vec<u8>| -> Result<()> {
        let mut writer = BatchWriter::new(sink, batches[0].schema(), codec, usize::MAX)?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        Ok(writer.finish().map(drop)?)
    };
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    let (mut times, mut files) = ([f64::INFINITY; 2], [Vec::new(), Vec::new()]);
    // The writers take turns, so that other load on the machine slows both alike.
    for turn in 0..2 * runs {
        let (time, file) = (&mut times[turn % 2], &mut files[turn % 2]);
        file.clear();
        let start = Instant::now();
        if turn % 2 == 0 { stock(file) } else { weir(file) }?;
        *time = time.min(start.elapsed().as_nanos() as f64 / rows as f64);
    }
    let ([stock, weir], [stock_bytes, weir_bytes]) = (times, files.map(|file| file.len()));
    let speed = stock / weir;
    println!("{name:20} {stock:12.1} {weir:12.1} {speed:5.1}x {stock_bytes:12} {weir_bytes:12}");
    Ok(())
}
