//! Times the parquet crate on one thread, with a table's files and masks already in memory:
//! `weir-yardsticks TABLE RUNS [COLUMN]...` prints the best seconds of each method as JSON.

use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::BooleanArray;
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;
use weir_engine::dv::{FilterType, RowFilter, VectorPath};
use weir_engine::mask::Mask;
use weir_engine::storage::LocalStorage;
use weir_planner::DataFile;
use weir_table::{AsOf, Session, Table};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BATCH_ROWS: usize = 8192;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct LoadedFile {
    bytes: Bytes,
    /// Asks for string views, which are the crate's fastest strings.
    options: ArrowReaderOptions,
    leaves: Vec<usize>,
    live: Option<BooleanBuffer>,
}

impl LoadedFile {
    fn load(table: &str, file: &DataFile, columns: &[String]) -> Result<Self> {
        let bytes = Bytes::from(std::fs::read(&file.location)?);
        let reader = ParquetRecordBatchReaderBuilder::try_new(bytes.clone())?;
        let fields = reader.schema().fields();
        let schema = Schema::new(fields.iter().map(with_views).collect::<Vec<_>>());
        let stored = reader.parquet_schema();
        let leaves = (0..stored.num_columns()).filter(|&leaf| {
            columns.is_empty() || columns.contains(fields[stored.get_column_root_idx(leaf)].name())
        });
        let locate = |vector_path: VectorPath<'_>| match vector_path {
            VectorPath::InTable(path) => Ok(format!("{table}/{path}")),
            VectorPath::Uri(uri) => {
                Err(weir_engine::Error::Unsupported(format!("{uri} in a benchmark")))
            }
        };
        let deleted = file
            .add
            .deletion_vector
            .as_ref()
            .map(|vector| vector.0.load(&LocalStorage, locate))
            .transpose()?;
        let rows = reader.metadata().file_metadata().num_rows() as u64;
        let live = deleted.and_then(|deleted| {
            match (RowFilter { drop: FilterType::IfContained, rows: deleted }).mask(0..rows) {
                Mask::All { .. } => None,
                Mask::None { rows } => Some(BooleanBuffer::new_unset(rows)),
                Mask::Mixed { bits, .. } => Some(Arc::unwrap_or_clone(bits).into()),
            }
        });
        Ok(Self {
            leaves: leaves.collect(),
            bytes,
            options: ArrowReaderOptions::new().with_schema(schema.into()),
            live,
        })
    }

    fn reader(
        &self,
        options: ArrowReaderOptions,
    ) -> Result<ParquetRecordBatchReaderBuilder<Bytes>> {
        let reader =
            ParquetRecordBatchReaderBuilder::try_new_with_options(self.bytes.clone(), options)?;
        let projection =
            ProjectionMask::leaves(reader.parquet_schema(), self.leaves.iter().copied());
        Ok(reader.with_projection(projection).with_batch_size(BATCH_ROWS))
    }

    fn select(&self) -> Result<usize> {
        let mut reader =
            self.reader(self.options.clone().with_offset_index_policy(PageIndexPolicy::Optional))?;
        if let Some(live) = &self.live {
            reader = reader.with_row_selection(RowSelection::from_boolean_buffer(live.clone()));
        }
        reader.build()?.map(|batch| Ok(black_box(batch?).num_rows())).sum()
    }

    fn filter_afterwards(&self) -> Result<usize> {
        let (mut position, mut rows) = (0, 0);
        for batch in self.reader(self.options.clone())?.build()? {
            let batch = batch?;
            let live = self
                .live
                .as_ref()
                .map(|live| BooleanArray::from(live.slice(position, batch.num_rows())));
            position += batch.num_rows();
            rows += black_box(
                live.map_or(Ok(batch.clone()), |live| filter_record_batch(&batch, &live))?,
            )
            .num_rows();
        }
        Ok(rows)
    }

    /// Decompresses every page of the columns, and decodes none.
    fn decompress(&self) -> Result<usize> {
        let (file, mut bytes) = (SerializedFileReader::new(self.bytes.clone())?, 0);
        for group in 0..file.num_row_groups() {
            for &leaf in &self.leaves {
                for page in file.get_row_group(group)?.get_column_page_reader(leaf)? {
                    bytes += black_box(page?).buffer().len();
                }
            }
        }
        Ok(bytes)
    }
}

fn with_views(field: &Arc<Field>) -> Field {
    Field::clone(field).with_data_type(match field.data_type() {
        DataType::Utf8 => DataType::Utf8View,
        DataType::List(element) => DataType::List(with_views(element).into()),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        other => other.clone(),
    })
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, path, runs, columns @ ..] = arguments.as_slice() else {
        return Err("usage: weir-yardsticks TABLE RUNS [COLUMN]...".into());
    };
    let table = Table::open(path, AsOf::Latest, &Session::new(Arc::new(LocalStorage), None, None))?;
    let files = table
        .files(false)?
        .iter()
        .map(|file| LoadedFile::load(path, file, columns))
        .collect::<Result<Vec<_>>>()?;
    let best = |method: fn(&LoadedFile) -> Result<usize>| -> Result<(f64, usize)> {
        (0..runs.parse()?).try_fold((f64::INFINITY, 0), |(best, _), _: u32| {
            let started = Instant::now();
            let total = files.iter().map(method).sum::<Result<usize>>()?;
            Ok((started.elapsed().as_secs_f64().min(best), total))
        })
    };
    let ((selecting, rows), (filtering, same_rows)) =
        (best(LoadedFile::select)?, best(LoadedFile::filter_afterwards)?);
    if rows != same_rows {
        return Err(format!("the two methods read {rows} and {same_rows} rows").into());
    }
    println!(
        "{}",
        json!({"stock": selecting.min(filtering), "floor": best(LoadedFile::decompress)?.0, "rows": rows})
    );
    Ok(())
}
