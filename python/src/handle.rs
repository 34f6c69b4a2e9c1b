//! A table's location and options, from which each call opens the table.

use pyo3::prelude::*;
use weir_planner::Request;
use weir_table::{Result, Session, TableOptions};

use crate::wait::BlockingCall;

/// Where a table is, which version is meant, and how to reach it.
#[derive(Clone)]
pub struct TableHandle {
    pub location: String,
    pub options: TableOptions,
    /// The id that the table must still have.
    pub table_id: Option<String>,
}

impl TableHandle {
    /// Opens a new session, with its own storage, metrics and cancellation.
    pub fn session(&self) -> Session {
        Session::open(&self.options)
    }

    /// Returns a handle that is pinned to `version`, or that reads the latest version for `None`.
    pub fn at(&self, version: Option<u64>) -> Self {
        Self {
            options: TableOptions { version, timestamp: None, ..self.options.clone() },
            ..self.clone()
        }
    }

    /// Opens the table at the handle's version. Fails if its id has changed, which means that it was
    /// recreated.
    pub fn open(&self, request: &Request, session: &Session) -> Result<weir_table::Table> {
        let as_of = self.options.as_of(&request.zone()?)?;
        weir_table::Table::open(&self.location, as_of, session)?.expecting(self.table_id.as_deref())
    }

    /// Opens the table and runs `work` on a background thread. The caller waits for the result, and can be
    /// interrupted.
    pub fn read<T: Send + 'static>(
        &self,
        py: Python<'_>,
        request: Request,
        progress: Option<&Py<PyAny>>,
        work: impl FnOnce(&weir_table::Table, &Request, &Session) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let (handle, session) = (self.clone(), self.session());
        let call = BlockingCall { context: session.context.clone(), progress, supply: None };
        call.run(py, move |_| work(&handle.open(&request, &session)?, &request, &session))?
            .into_answer()
    }
}
