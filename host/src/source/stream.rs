//! A stream of Arrow batches as a source. It can be read once.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchReader};
use weir_engine::batch::{import, imported_type};
use weir_engine::exec::{Context, Source, Step};
use weir_engine::scan::ScanColumn;
use weir_engine::task::Feed;
use weir_engine::types::Field;
use weir_engine::{Error, Result};
use weir_planner::{DataFile, Plan, TableSchema};

use super::{RowSource, index_in, scan_batch};

/// A task takes this many bytes of the stream at a time, so that a short stream is written as one file.
const RUN_BYTES: usize = 8 << 20;

/// A host's Arrow stream, which the tasks of one stage take turns to read.
pub struct StreamSource {
    schema: TableSchema,
    stream: Arc<Mutex<SharedStream>>,
}

struct SharedStream {
    /// `None` once the stream has ended or failed.
    batches: Option<Box<dyn RecordBatchReader + Send>>,
    /// What is left of a batch that was too long for one run.
    rest: Option<RecordBatch>,
    rows_read: i64,
}

impl StreamSource {
    /// Takes the schema from the stream, and reads no batch yet.
    pub fn new(batches: Box<dyn RecordBatchReader + Send>) -> Self {
        let arrow = batches.schema();
        let fields = arrow.fields().iter();
        let fields = fields.map(|field| Field::new(field.name(), imported_type(field.data_type())));
        let stream = SharedStream { batches: Some(batches), rest: None, rows_read: 0 };
        Self { schema: TableSchema::of_fields(fields.collect()), stream: Arc::new(stream.into()) }
    }
}

impl RowSource for StreamSource {
    fn schema(&self) -> &TableSchema {
        &self.schema
    }

    fn feeds(
        &self,
        plan: &Plan,
        threads: usize,
        context: &Arc<Context>,
    ) -> weir_planner::Result<Vec<Feed>> {
        if plan.uses_file_metadata() {
            return Err(weir_planner::Error::Request("a stream has no `_metadata`".into()));
        }
        let index = |column: &ScanColumn| match column {
            ScanColumn::Data(field) => Some(index_in(&self.schema, field)),
            _ => None,
        };
        let reader = StreamReader {
            stream: self.stream.clone(),
            columns: plan.scan_columns().into(),
            indexes: plan.scan_columns().iter().filter_map(index).collect::<Result<_>>()?,
            constants: plan.constants_of(&DataFile::default())?,
            batch_rows: context.batch_rows,
            run: VecDeque::new(),
        };
        Ok(vec![reader; threads].into_iter().map(|reader| Feed::Rows(Box::new(reader))).collect())
    }
}

#[derive(Clone)]
struct StreamReader {
    stream: Arc<Mutex<SharedStream>>,
    columns: Arc<[ScanColumn]>,
    /// The stream's column index for each of the scan's data columns.
    indexes: Arc<[usize]>,
    constants: Vec<ArrayRef>,
    batch_rows: usize,
    /// The batches that this task has taken, each with the row index of its first row.
    run: VecDeque<(i64, RecordBatch)>,
}

impl Source for StreamReader {
    fn next(&mut self) -> Result<Step> {
        if self.run.is_empty() {
            let mut stream = self.stream.lock().unwrap_or_else(PoisonError::into_inner);
            self.run = stream.next_run(self.batch_rows)?;
        }
        let Some((first, batch)) = self.run.pop_front() else { return Ok(Step::Done) };
        let (rows, mut indexes) = (first..first + batch.num_rows() as i64, self.indexes.iter());
        let column = |field: &Field| {
            let values = indexes.next().and_then(|&index| batch.columns().get(index));
            let values = values.filter(|values| values.len() == batch.num_rows());
            import(
                &field.name,
                values.ok_or_else(|| {
                    Error::corrupt(format!("a batch of the stream lacks `{}`", field.name))
                })?,
            )
        };
        scan_batch(&self.columns, rows, &self.constants, column).map(Step::Batch)
    }
}

impl SharedStream {
    fn next_run(&mut self, batch_rows: usize) -> Result<VecDeque<(i64, RecordBatch)>> {
        let (mut run, mut bytes) = (VecDeque::new(), 0);
        while bytes < RUN_BYTES
            && let Some(batch) = self.next_batch()?
        {
            let rows = batch.num_rows().min(batch_rows);
            let size =
                |column: &ArrayRef| column.to_data().get_slice_memory_size().unwrap_or(RUN_BYTES);
            let piece = batch.slice(0, rows);
            bytes += piece.columns().iter().map(size).sum::<usize>().max(rows);
            self.rest =
                (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            run.extend((rows > 0).then_some((self.rows_read, piece)));
            self.rows_read += rows as i64;
        }
        Ok(run)
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let next = self.rest.take().map(Ok).or_else(|| self.batches.as_mut()?.next());
        if !matches!(next, Some(Ok(_))) {
            self.batches = None;
        }
        next.transpose()
            .map_err(|cause| Error::corrupt(format!("the Arrow stream failed: {cause}")))
    }
}
