//! One pass over a scan's rows. A background thread produces the batches, so that the reader never blocks in
//! Weir for long.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use pyo3::prelude::*;
use weir_engine::exec::Context;
use weir_table::{Cursor, Error, Result};

use crate::error::exception;
use crate::process::{ProcessBound, without_gil};
use crate::rows::PyRows;
use crate::wait::{SLICE, check_in, joined, spawn};

/// How many batches may wait for the reader, in addition to those that the scan's own stream buffers.
const READY_BATCHES: usize = 4;
/// When another library pulls a batch, Weir waits this long before it releases the GIL, since reacquiring the
/// GIL can be slow.
const SHORT_WAIT: Duration = Duration::from_millis(5);
/// After this long without rows, the other library gets an empty batch, which lets it notice Ctrl-C.
const LONGEST_SILENCE: Duration = Duration::from_millis(250);

/// A running scan. Dropping it stops the work.
pub struct RunningScan {
    pub schema: SchemaRef,
    running: ProcessBound<Running>,
    /// Whether the scan reached its end. `None` until it has ended or been stopped.
    is_complete: Option<bool>,
    /// Receives the scan's cursor once the reader has taken every batch.
    reached: Arc<Mutex<Option<Cursor>>>,
}

struct Running {
    batches: Receiver<RecordBatch>,
    thread: JoinHandle<Result<Option<Cursor>>>,
    context: Arc<Context>,
}

enum Next {
    Batch(RecordBatch),
    NotYet,
    End,
}

impl RunningScan {
    /// Runs `produce` on a new thread. It must send batches until they end or the receiver is dropped, and
    /// return the scan's cursor if it reached the end.
    pub fn start(
        schema: SchemaRef,
        context: Arc<Context>,
        reached: Arc<Mutex<Option<Cursor>>>,
        produce: impl FnOnce(SyncSender<RecordBatch>) -> Result<Option<Cursor>> + Send + 'static,
    ) -> PyResult<Self> {
        let (sender, batches) = sync_channel(READY_BATCHES);
        let thread = spawn(|| produce(sender), || ())?;
        Ok(Self {
            schema,
            running: ProcessBound::new(Running { batches, thread, context }),
            is_complete: None,
            reached,
        })
    }

    fn wait(&mut self, longest: Duration) -> Result<Next> {
        let Some(running) = self.running.get() else {
            let cause = match self.is_complete {
                Some(true) => return Ok(Next::End),
                Some(false) => "the scan has stopped before its end. Start it again",
                None => "the scan was started before this process was forked. Start it again here",
            };
            return Err(Error::Options(cause.into()));
        };
        match running.batches.recv_timeout(longest) {
            Ok(batch) => Ok(Next::Batch(batch)),
            Err(RecvTimeoutError::Timeout) => Ok(Next::NotYet),
            Err(RecvTimeoutError::Disconnected) => {
                let result = self.running.take().map_or(Ok(None), |running| joined(running.thread));
                self.is_complete = Some(result.is_ok());
                *self.reached.lock().unwrap_or_else(PoisonError::into_inner) = result?;
                Ok(Next::End)
            }
        }
    }

    fn stop(&mut self) {
        if let Some(Running { batches, thread, context }) = self.running.take() {
            self.is_complete = Some(false);
            context.cancellation.cancel();
            drop(batches);
            without_gil(|| drop(joined(thread)));
        }
    }

    /// Returns up to `most` batches that arrive within one `SLICE`, or `None` after the end.
    fn take(
        &mut self,
        py: Python<'_>,
        most: usize,
        total: u64,
        progress: Option<&Py<PyAny>>,
    ) -> PyResult<Option<Vec<RecordBatch>>> {
        let gather = |pass: &mut Self| {
            let (started, mut batches) = (Instant::now(), Vec::new());
            while batches.len() < most
                && let Some(left) = SLICE.checked_sub(started.elapsed())
            {
                match pass.wait(left)? {
                    Next::Batch(batch) => batches.push(batch),
                    Next::End if batches.is_empty() => return Ok(None),
                    Next::End | Next::NotYet => break,
                }
            }
            Ok(Some(batches))
        };
        let batches = py.detach(|| gather(self)).map_err(|error: Error| exception(error))?;
        let checked =
            self.running.get().map_or(Ok(()), |own| check_in(py, &own.context, total, progress));
        checked.inspect_err(|_| self.stop()).map(|()| batches)
    }

    /// Turns the scan into the source of a C stream that another library reads. That library must handle
    /// signals.
    pub fn into_foreign(mut self) -> impl Iterator<Item = weir_engine::Result<RecordBatch>> + Send {
        let mut last_release = Instant::now();
        std::iter::from_fn(move || {
            let is_due = last_release.elapsed() >= SLICE;
            let mut next = if is_due { Ok(Next::NotYet) } else { self.wait(SHORT_WAIT) };
            if matches!(next, Ok(Next::NotYet)) {
                (next, last_release) = (self.wait_without_gil(), Instant::now());
            }
            match next {
                Ok(Next::Batch(batch)) => Some(Ok(batch)),
                Ok(Next::NotYet) => Some(Ok(RecordBatch::new_empty(self.schema.clone()))),
                Ok(Next::End) => None,
                Err(Error::Engine(error)) => Some(Err(error)),
                Err(other) => Some(Err(weir_engine::Error::Invalid(other.to_string()))),
            }
        })
    }

    fn wait_without_gil(&mut self) -> Result<Next> {
        // The context may own a Python callback, so keep it alive until the GIL is held again.
        let _context = self.running.get().map(|running| running.context.clone());
        without_gil(|| self.wait(LONGEST_SILENCE))
    }
}

impl Drop for RunningScan {
    fn drop(&mut self) {
        self.stop();
    }
}

/// One pass over a scan's batches, for Python.
#[pyclass(frozen, module = "weir._native", name = "Reader")]
pub struct PyReader {
    pub pass: Mutex<RunningScan>,
    /// The size in bytes of the files to read, for progress reports.
    pub total: u64,
}

impl PyReader {
    fn pass(&self, py: Python<'_>) -> std::sync::MutexGuard<'_, RunningScan> {
        pyo3::sync::MutexExt::lock_py_attached(&self.pass, py)
            .unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl PyReader {
    /// Returns the next batch, or no rows if none arrives within a short wait. Returns `None` after the end.
    fn poll(&self, py: Python<'_>) -> PyResult<Option<PyRows>> {
        let mut pass = self.pass(py);
        let batches = pass.take(py, 1, self.total, None)?;
        Ok(batches.map(|batches| PyRows { schema: pass.schema.clone(), batches }))
    }

    /// Reads all the remaining rows. Between waits it runs signal handlers and calls `progress`.
    fn read_all(&self, py: Python<'_>, progress: Option<Py<PyAny>>) -> PyResult<PyRows> {
        let (mut pass, mut batches) = (self.pass(py), Vec::new());
        while let Some(more) = pass.take(py, usize::MAX, self.total, progress.as_ref())? {
            batches.extend(more);
        }
        Ok(PyRows { schema: pass.schema.clone(), batches })
    }
}
