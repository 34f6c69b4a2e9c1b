//! A read of rows or of changes that is fixed to one version, and that can be started any number of times.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use weir_engine::batch::Exporter;
use weir_host::arrow_stream::Batches;
use weir_planner::Request;
use weir_table::{Cursor, Query, Session};

use crate::capsule::{Capsule, export_schema, export_stream};
use crate::error::DeltaError;
use crate::handle::TableHandle;
use crate::process::ProcessBound;
use crate::reader::{PyReader, RunningScan};

/// A planned read, from which Python starts any number of passes.
#[pyclass(frozen, module = "weir._native", name = "Scan")]
pub struct PyScan {
    handle: TableHandle,
    request: Request,
    exporter: Exporter,
    /// The size in bytes of the files to read, for progress reports.
    total: u64,
    /// The query that was planned to validate the request. The first pass takes it, and later passes plan
    /// again.
    planned: Mutex<ProcessBound<(Query, Session)>>,
    /// The position to which the request's cursor can advance, once a reader has taken its last batch.
    reached: Arc<Mutex<Option<Cursor>>>,
}

impl PyScan {
    /// Plans the request now, so that errors are raised early, and pins every pass to the version that it
    /// found.
    pub fn plan(py: Python<'_>, handle: &TableHandle, request: Request) -> PyResult<Self> {
        let (query, session, version) =
            handle.read(py, request.clone(), None, |table, request, session| {
                Ok((Query::plan(table, request)?, session.clone(), table.version()))
            })?;
        Ok(Self {
            handle: handle.at(version),
            exporter: Exporter::new(query.output()),
            request,
            total: query.bytes(),
            planned: ProcessBound::new((query, session)).into(),
            reached: Arc::default(),
        })
    }

    fn start(&self, exporter: Exporter) -> PyResult<RunningScan> {
        let planned = self.planned.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (query, session) = planned.unzip();
        let session = session.unwrap_or_else(|| self.handle.session());
        let (handle, request) = (self.handle.clone(), self.request.clone());
        RunningScan::start(
            exporter.schema().clone(),
            session.context.clone(),
            self.reached.clone(),
            move |batches| {
                let query = query
                    .map_or_else(|| Query::plan(&handle.open(&request, &session)?, &request), Ok)?;
                for batch in query.run(exporter)? {
                    if batches.send(batch?).is_err() {
                        return Ok(None);
                    }
                }
                Ok(query.cursor().cloned())
            },
        )
    }
}

#[pymethods]
impl PyScan {
    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        export_schema(py, self.exporter.schema())
    }

    /// Starts a pass, and returns it as an Arrow C stream.
    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        export_stream(
            py,
            Batches::new(
                self.exporter.schema().clone(),
                self.start(self.exporter.clone())?.into_foreign(),
            ),
        )
    }

    /// Starts a pass. With `with_offsets`, strings are `Utf8` and `Binary` instead of views.
    fn read(&self, with_offsets: bool) -> PyResult<PyReader> {
        let views = self.exporter.clone();
        let exporter = if with_offsets { views.with_offsets() } else { views };
        Ok(PyReader { pass: self.start(exporter)?.into(), total: self.total })
    }

    /// Writes the cursor file, and returns the version that it now holds. Fails unless a pass has read every
    /// row.
    fn advance_cursor(&self, py: Python<'_>) -> PyResult<u64> {
        let cursor = self.reached.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let cursor = cursor.ok_or_else(|| {
            DeltaError::new_err("the read has no cursor, or its rows have not all been read")
        })?;
        let session = self.handle.session();
        py.detach(move || cursor.advance(&*session.context.storage))
            .map_err(crate::error::exception)
    }
}
