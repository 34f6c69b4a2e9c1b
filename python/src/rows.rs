//! Rows in memory, which any Arrow library can take without a copy.

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use pyo3::prelude::*;
use weir_host::arrow_stream::Batches;

use crate::capsule::{Capsule, export_batch, export_schema, export_stream};
use crate::error::exception;

/// Rows in memory. Pass them to `pyarrow.table`, `polars.DataFrame` or DuckDB.
#[pyclass(frozen, module = "weir._native", name = "Rows")]
pub struct PyRows {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

// Arrow's PyCapsule interface lets a producer ignore `requested_schema`.
#[pymethods]
impl PyRows {
    #[getter]
    fn num_rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    #[getter]
    fn column_names(&self) -> Vec<&String> {
        self.schema.fields().iter().map(|field| field.name()).collect()
    }

    fn __len__(&self) -> usize {
        self.num_rows()
    }

    fn __repr__(&self) -> String {
        format!("<weir.Rows: {} rows of {:?}>", self.num_rows(), self.column_names())
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        export_schema(py, &self.schema)
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Capsule<'py>> {
        drop(requested_schema);
        export_stream(
            py,
            Batches::new(self.schema.clone(), self.batches.clone().into_iter().map(Ok)),
        )
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
        drop(requested_schema);
        let whole = py.detach(|| concat_batches(&self.schema, &self.batches));
        export_batch(py, whole.map_err(|cause| exception(weir_engine::Error::from(cause)))?)
    }
}
