//! `weir._native`, the module under the Python package. It runs the same JSON requests as the C library,
//! and adds what a Python process needs: Arrow capsules, signals, the GIL and `fork`.
//!
//! The package's own interface is written in Python, in `python/weir`.

mod capsule;
mod credentials;
mod error;
mod event;
mod handle;
mod process;
mod reader;
mod rows;
mod scan;
mod schema;
mod source;
mod table;
mod wait;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;
    use std::io::Write;

    use pyo3::exceptions::PyValueError;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        reader::PyReader,
        rows::PyRows,
        scan::PyScan,
        schema::{arrow_schema, delta_schema},
        source::PySource,
        table::PyTable,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `weir` command, and returns its exit status.
    #[pyfunction]
    fn main(py: Python<'_>, words: Vec<OsString>) -> u8 {
        py.detach(|| {
            let status = weir_cli::main(words);
            // A Rust program flushes standard output when it exits, and ignores a failure, since the command may have
            // committed. The Python process does not flush it for us.
            let _ = std::io::stdout().flush();
            status
        })
    }

    /// Parses a size such as `512MB` or `4GiB` into bytes.
    #[pyfunction]
    fn parse_size(text: &str) -> PyResult<u64> {
        ::parse_size::parse_size(text).map_err(|cause| {
            PyValueError::new_err(format!("'{text}' is no size such as '512MB': {cause}"))
        })
    }

    /// Splits a dotted column path into its names.
    #[pyfunction]
    fn split_path(text: &str) -> Vec<String> {
        weir_planner::split_path(text)
    }

    /// Fails if `sql` has double-quoted text that may be meant as a column.
    #[pyfunction]
    fn refuse_quoted_columns(sql: &str, names: Option<Vec<String>>) -> PyResult<()> {
        weir_planner::refuse_quoted_columns(sql, names.as_deref()).map_err(crate::error::exception)
    }
}
