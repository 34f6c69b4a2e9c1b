//! A table's location and options, and the requests that Python makes of it.
//!
//! It holds nothing open: each request opens the table again, with a session of its own. So a table can be
//! shared between threads, and outlives a `fork`.

use std::sync::Arc;

use pyo3::prelude::*;
use serde_json::{Value, json};
use weir_cli::Cells;
use weir_engine::exec::Counter;
use weir_host::source::StreamSource;
use weir_planner::{Command, HistoryEntry, HistoryRequest, Request};
use weir_table::{Error, Query, TableOptions, WriteCommand, Written};

use crate::credentials;
use crate::error::{exception, exception_naming, option_names};
use crate::event::CallEvent;
use crate::handle::TableHandle;
use crate::scan::PyScan;
use crate::source::PySource;
use crate::wait::{BlockingCall, CallOutcome};

/// The native half of a Python `DeltaTable`. Requests and results are JSON text.
#[pyclass(frozen, module = "weir._native", name = "Table")]
pub struct PyTable(TableHandle);

#[pymethods]
impl PyTable {
    #[new]
    fn new(
        location: String,
        options: &str,
        table_id: Option<String>,
        credentials: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let mut options = TableOptions::from_json(options).map_err(exception)?;
        options.storage_options.credentials =
            credentials.map(|fetch| credentials::source(fetch).into());
        Ok(Self(TableHandle { location, options, table_id }))
    }

    /// Returns the table's full location, version, protocol and metadata.
    fn describe(&self, py: Python<'_>) -> PyResult<String> {
        self.0.read(py, log_request(), None, |table, _, _| {
            let (location, version) = (table.location(), table.version());
            if version.is_none() {
                return Err(Error::NotATable { location: location.into(), cause: "it has no _delta_log folder".into() });
            }
            let state = table.state()?;
            Ok(json!({"location": location, "version": version, "protocol": state.protocol, "metadata": state.metadata}).to_string())
        })
    }

    /// Returns the last batch id that the application has committed, if any.
    fn last_batch(&self, py: Python<'_>, app_id: String) -> PyResult<Option<i64>> {
        self.0.read(py, log_request(), None, move |table, _, _| table.last_batch(&app_id))
    }

    /// Returns the location, size and partition values of each file that a scan would read.
    fn files(&self, py: Python<'_>, request: &str) -> PyResult<String> {
        self.0.read(py, parse(request)?, None, |table, request, _| {
            let files = table.files_for(request)?.into_iter().map(|file| {
                json!({"location": file.location, "size": file.add.size, "partition": file.add.partition_values})
            });
            Ok(Value::from_iter(files).to_string())
        })
    }

    /// Answers a `count`, `skew` or `history` request. For a scan, it returns the text of each value.
    fn ask(&self, py: Python<'_>, request: &str, progress: Option<Py<PyAny>>) -> PyResult<String> {
        self.0.read(py, parse(request)?, progress.as_ref(), |table, request, _| {
            if let Command::History(history) = &request.command {
                return Ok(Value::from_iter(
                    table.history(history.limit)?.into_iter().map(commit_info),
                )
                .to_string());
            }
            let query = Query::plan(table, request)?;
            Ok(match request.command {
                Command::Count(_) => query.count()?.to_string(),
                Command::Skew(_) => query.count_keys()?.to_json(),
                _ => {
                    let cells =
                        query.run(Cells { fields: query.output(), zone: request.zone()? })?;
                    json!(cells.collect::<weir_engine::Result<Vec<_>>>()?.concat()).to_string()
                }
            })
        })
    }

    fn scan(&self, py: Python<'_>, request: &str) -> PyResult<PyScan> {
        PyScan::plan(py, &self.0, parse(request)?)
    }

    /// Runs a command that writes, and returns its summary. If it is interrupted but commits anyway, a note
    /// on the exception says so.
    fn write(
        &self,
        py: Python<'_>,
        request: &str,
        source: Option<&PySource>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<String> {
        let (mut request, location, session) =
            (parse(request)?, self.0.location.clone(), self.0.session());
        request.commit.table_id = self.0.table_id.clone();
        let (supply, demand) = source.map(PySource::connect).transpose()?.unzip();
        let (names, metrics) = (option_names(&request.command), session.context.metrics.clone());
        let is_merge = matches!(request.command, Command::Merge(_));
        let is_vacuum = matches!(request.command, Command::Vacuum(_));
        let call =
            BlockingCall { context: session.context.clone(), progress: progress.as_ref(), supply };
        let CallOutcome { result, interruption } = call.run(py, move |events| {
            let write =
                match demand.map(|demand| StreamSource::new(demand.into_reader(events.clone()))) {
                    Some(rows) => {
                        WriteCommand::plan_for_rows(&location, &request, Arc::new(rows), &session)?
                    }
                    None => WriteCommand::plan(&location, &request, &session)?,
                };
            let _ = events.send(CallEvent::Planned(write.bytes()));
            write.run()
        })?;
        match (result, interruption) {
            (Ok(written), None) => {
                let mut result = written.to_json();
                if is_vacuum {
                    result["deleted_files"] = written.deleted_files.into();
                }
                // deltalake reports these two, which Delta does not log.
                if is_merge {
                    let [listed, skipped] =
                        [Counter::FilesListed, Counter::FilesSkipped].map(|own| metrics.get(own));
                    result["metrics"]["numTargetFilesScanned"] =
                        listed.saturating_sub(skipped).into();
                    result["metrics"]["numTargetFilesSkippedDuringScan"] = skipped.into();
                }
                Ok(result.to_string())
            }
            (Ok(Written { version: Some(version), .. }), Some(interruption)) => {
                interruption.add_note(
                    py,
                    format!("Weir had begun to commit, so version {version} is committed."),
                )?;
                Err(interruption)
            }
            (Err(error), cause @ None) | (Err(error @ Error::UnknownOutcome { .. }), cause) => {
                let exception = exception_naming(error, names);
                exception.set_cause(py, cause);
                Err(exception)
            }
            (_, Some(interruption)) => Err(interruption),
        }
    }
}

fn parse(request: &str) -> PyResult<Request> {
    Request::from_json(request.as_bytes()).map_err(exception)
}

/// The request of a call that only reads the log.
fn log_request() -> Request {
    Request::new(Command::History(HistoryRequest::default()))
}

/// A commit as deltalake lists it. Its metrics are numbers, which Spark logs as text.
fn commit_info(commit: HistoryEntry) -> Value {
    let mut info = commit.info;
    info.entry("timestamp").or_insert(commit.timestamp.into());
    info.entry("operationMetrics").and_modify(|metrics| *metrics = commit.metrics.into());
    info.insert("version".into(), commit.version.into());
    info.into()
}
