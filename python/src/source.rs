//! Arrow data from Python as a request's source. The caller's thread reads it, one batch ahead of the request.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::compute::cast;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use weir_engine::batch::imported_type;
use weir_engine::types::DataType;

use crate::capsule::{Imported, import_rows, import_schema};
use crate::error::{DeltaError, SchemaMismatchError};
use crate::event::CallEvent;
use crate::schema::declared;

/// Tables or batches with the same columns, which one request can read once.
#[pyclass(frozen, module = "weir._native", name = "Source")]
pub struct PySource {
    schema: SchemaRef,
    parts: Mutex<Option<Parts>>,
}

struct Parts {
    current: Option<Imported>,
    later: Py<PyIterator>,
}

#[pymethods]
impl PySource {
    /// Without a `schema`, the first part is read at once to learn the columns.
    #[new]
    fn new(mut parts: Bound<'_, PyIterator>, schema: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        let (schema, current) = match schema {
            Some(schema) => (import_schema(schema)?, None),
            None => {
                let first = parts.next().ok_or_else(|| {
                    PyValueError::new_err("the data is an empty iterable, so its columns are unknown. Pass an empty table")
                });
                let first = import_rows(&first??)?;
                (first.schema(), Some(first))
            }
        };
        Ok(Self { schema, parts: Some(Parts { current, later: parts.unbind() }).into() })
    }

    /// Returns the source's schema as Delta's JSON.
    fn schema(&self) -> String {
        declared(self.schema.fields()).to_json().to_string()
    }
}

impl PySource {
    /// Returns the two ends of a channel that takes batches from the caller's thread to the request's. Fails
    /// on a second call, because the source can be read only once.
    pub fn connect(&self) -> PyResult<(Supply, Demand)> {
        let parts = self.parts.lock().ok().and_then(|mut parts| parts.take());
        let parts = parts.ok_or_else(|| {
            DeltaError::new_err("the source has been read. Begin again with new data")
        })?;
        let (sender, batches) = channel();
        let schema = self.schema.clone();
        Ok((
            Supply { schema: schema.clone(), parts: Some(parts), sender },
            Demand { schema, batches },
        ))
    }
}

/// The caller's end of a source. It reads batches from Python, and sends them to the request's thread.
pub struct Supply {
    schema: SchemaRef,
    /// `None` after the end.
    parts: Option<Parts>,
    /// Sending `None` marks the end of the source. If the channel closes without it, the request fails and
    /// commits nothing.
    sender: Sender<Option<RecordBatch>>,
}

impl Supply {
    /// Reads one batch from Python and sends it, or sends the end marker. An exception from the source is
    /// returned.
    pub fn send_batch(&mut self, py: Python<'_>) -> PyResult<()> {
        let batch = self
            .parts
            .as_mut()
            .map(|parts| parts.next_batch(py, &self.schema))
            .transpose()?
            .flatten();
        if batch.is_none() {
            self.parts = None;
        }
        // A request that has failed takes no more, and reports its own error.
        let _ = self.sender.send(batch);
        Ok(())
    }
}

impl Parts {
    fn next_batch(&mut self, py: Python<'_>, schema: &Schema) -> PyResult<Option<RecordBatch>> {
        loop {
            if let Some(batch) =
                self.current.as_mut().and_then(|current| py.detach(|| current.next()))
            {
                let failed = |cause| DeltaError::new_err(format!("the source failed: {cause}"));
                return with_columns_of(schema, batch.map_err(failed)?).map(Some);
            }
            let Some(part) = self.later.bind(py).clone().next() else { return Ok(None) };
            self.current = Some(import_rows(&part?)?);
            py.check_signals()?;
        }
    }
}

/// Conforms a batch to the source's schema. A later part may order its columns differently, and may have the
/// null type for a column whose values are all NULL.
fn with_columns_of(schema: &Schema, batch: RecordBatch) -> PyResult<RecordBatch> {
    if batch.schema_ref().fields() == schema.fields() {
        return Ok(batch);
    }
    let refuse = |cause: String| {
        SchemaMismatchError::new_err(format!(
            "a later part of the source {cause}. Give all parts one schema"
        ))
    };
    if batch.num_columns() != schema.fields().len() {
        let (own, first) = (batch.num_columns(), schema.fields().len());
        return Err(refuse(format!("has {own} columns, and the first has {first}")));
    }
    let columns = schema.fields().iter().map(|field| {
        let name = field.name();
        let column = batch.column_by_name(name).ok_or_else(|| refuse(format!("lacks `{name}`")))?;
        match (imported_type(column.data_type()), imported_type(field.data_type())) {
            (own, first) if own == first => Ok((name, column.clone())),
            (DataType::Void, _) => cast(column, field.data_type())
                .map(|nulls| (name, nulls))
                .map_err(|cause| refuse(cause.to_string())),
            (own, first) => Err(refuse(format!("has `{name}` as {own}, and the first as {first}"))),
        }
    });
    RecordBatch::try_from_iter(columns.collect::<PyResult<Vec<_>>>()?)
        .map_err(|cause| refuse(cause.to_string()))
}

/// The request's end of a source, which receives those batches.
pub struct Demand {
    schema: SchemaRef,
    batches: Receiver<Option<RecordBatch>>,
}

impl Demand {
    /// Returns a reader that asks the caller's thread for each batch through `events`, and stays one batch
    /// ahead.
    pub fn into_reader(self, events: Sender<CallEvent>) -> Imported {
        Box::new(Asking { demand: self, events, has_begun: false })
    }
}

struct Asking {
    demand: Demand,
    events: Sender<CallEvent>,
    has_begun: bool,
}

impl Iterator for Asking {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let wanted = if std::mem::replace(&mut self.has_begun, true) { 1 } else { 2 };
        // A failed send can be ignored: a caller that has gone has also dropped its `Supply`, so `recv` fails
        // below.
        (0..wanted).for_each(|_| drop(self.events.send(CallEvent::WantsBatch)));
        let batch = self.demand.batches.recv();
        batch
            .map_err(|_| ArrowError::CDataInterface("the source was interrupted".into()))
            .transpose()
    }
}

impl RecordBatchReader for Asking {
    fn schema(&self) -> SchemaRef {
        self.demand.schema.clone()
    }
}
