//! Arrow's PyCapsule interface, by which Python's libraries hand each other data without a copy.

use std::ffi::CStr;

use arrow::array::{
    Array, RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader, StructArray,
};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use weir_host::arrow_stream::Batches;

const ARRAY: &CStr = c"arrow_array";
const SCHEMA: &CStr = c"arrow_schema";
const STREAM: &CStr = c"arrow_array_stream";

/// A PyCapsule that holds one of Arrow's C structures.
pub type Capsule<'py> = Bound<'py, PyCapsule>;
/// Batches that another library has exported.
pub type Imported = Box<dyn RecordBatchReader + Send>;

/// Exports a schema as the capsule that `__arrow_c_schema__` returns.
pub fn export_schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Capsule<'py>> {
    let schema = FFI_ArrowSchema::try_from(schema).map_err(not_a_table)?;
    PyCapsule::new_with_value(py, schema, SCHEMA)
}

/// Exports a batch as the schema and array capsules that `__arrow_c_array__` returns.
pub fn export_batch<'py>(
    py: Python<'py>,
    batch: RecordBatch,
) -> PyResult<(Capsule<'py>, Capsule<'py>)> {
    let schema = export_schema(py, &batch.schema())?;
    let array = FFI_ArrowArray::new(&StructArray::from(batch).into_data());
    Ok((schema, PyCapsule::new_with_value(py, array, ARRAY)?))
}

/// Exports batches as the capsule that `__arrow_c_stream__` returns.
pub fn export_stream(py: Python<'_>, batches: Batches) -> PyResult<Capsule<'_>> {
    PyCapsule::new_with_value(py, batches.into_stream(), STREAM)
}

/// Imports the schema of an object that has `__arrow_c_schema__`.
pub fn import_schema(object: &Bound<'_, PyAny>) -> PyResult<SchemaRef> {
    let capsule: Capsule<'_> = object.call_method0("__arrow_c_schema__")?.extract()?;
    // SAFETY: a capsule of this name holds an ArrowSchema, which lives as long as the capsule.
    let schema =
        unsafe { capsule.pointer_checked(Some(SCHEMA))?.cast::<FFI_ArrowSchema>().as_ref() };
    Ok(Schema::try_from(schema).map_err(not_a_table)?.into())
}

/// Imports the rows of an object that has `__arrow_c_stream__` or `__arrow_c_array__`. Any other object is a
/// `TypeError`.
pub fn import_rows(object: &Bound<'_, PyAny>) -> PyResult<Imported> {
    if let Some(export) = object.getattr_opt("__arrow_c_stream__")? {
        let capsule: Capsule<'_> = export.call0()?.extract()?;
        let pointer = capsule.pointer_checked(Some(STREAM))?.cast().as_ptr();
        // SAFETY: a capsule of this name holds an ArrowArrayStream. Moving it out marks the capsule's as released.
        let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer) };
        let reader = object.py().detach(|| RecordBatchStreamReader::try_new(stream));
        return Ok(Box::new(reader.map_err(not_a_table)?));
    }
    let Some(export) = object.getattr_opt("__arrow_c_array__")? else {
        return Err(PyTypeError::new_err(format!(
            "{} is no Arrow data. Pass an object with __arrow_c_stream__ or __arrow_c_array__, such as a \
             table of pyarrow, pandas, polars or DuckDB, or an iterable of them",
            object.get_type().name()?
        )));
    };
    let (schema, array): (Capsule<'_>, Capsule<'_>) = export.call0()?.extract()?;
    let schema = schema.pointer_checked(Some(SCHEMA))?.cast::<FFI_ArrowSchema>();
    let array = array.pointer_checked(Some(ARRAY))?.cast();
    // SAFETY: capsules of these names hold an ArrowSchema and the ArrowArray that it describes. The array is moved out.
    let (columns, data) = unsafe {
        (
            Schema::try_from(schema.as_ref()),
            from_ffi(FFI_ArrowArray::from_raw(array.as_ptr()), schema.as_ref()),
        )
    };
    let (columns, rows) = (
        SchemaRef::from(columns.map_err(not_a_table)?),
        StructArray::from(data.map_err(not_a_table)?),
    );
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    let batch = RecordBatch::try_new_with_options(columns.clone(), rows.columns().into(), &options);
    Ok(Box::new(RecordBatchIterator::new([batch], columns)))
}

fn not_a_table(cause: ArrowError) -> PyErr {
    PyTypeError::new_err(format!("the Arrow data is not a table of columns: {cause}"))
}
