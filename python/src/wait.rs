//! Runs a request on a thread of its own, while the caller's thread stays free for Python.
//!
//! The caller waits without the GIL, in short slices. Between them it runs signal handlers, reports progress, and reads the
//! request's source. So a generator runs on the thread that made it, and its exceptions reach the caller as they are.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use pyo3::prelude::*;
use weir_engine::catch_panic;
use weir_engine::exec::{Context, Counter};
use weir_table::Result;

use crate::error::exception;
use crate::event::CallEvent;
use crate::source::Supply;

/// The longest that the caller's thread waits before it checks for signals and reports progress.
pub const SLICE: Duration = Duration::from_millis(50);
/// The stack size of a request's thread, which matches that of a program's main thread.
const STACK_BYTES: usize = 8 << 20;

/// Runs `work` on a new thread, and then calls `then`, even after a panic. A panic becomes an internal error.
pub fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
    then: impl FnOnce() + Send + 'static,
) -> PyResult<JoinHandle<Result<T>>> {
    let run = || {
        let result = catch_panic(work)
            .unwrap_or_else(|panic| Err(weir_engine::Error::Internal(panic).into()));
        then();
        result
    };
    Ok(std::thread::Builder::new().name("weir".into()).stack_size(STACK_BYTES).spawn(run)?)
}

/// Waits for a thread from [`spawn`], and returns its result.
pub fn joined<T>(thread: JoinHandle<Result<T>>) -> Result<T> {
    thread
        .join()
        .unwrap_or_else(|_| Err(weir_engine::Error::Internal("a thread ended early".into()).into()))
}

/// Runs pending signal handlers, and calls `progress` with the bytes read, the total to read, and the bytes
/// written.
pub fn check_in(
    py: Python<'_>,
    context: &Context,
    total: u64,
    progress: Option<&Py<PyAny>>,
) -> PyResult<()> {
    py.check_signals()?;
    let [read, written] =
        [Counter::BytesCovered, Counter::BytesWritten].map(|counter| context.metrics.get(counter));
    progress.map_or(Ok(()), |progress| progress.call1(py, (read, total, written)).map(drop))
}

/// One request, as the caller's thread sees it.
pub struct BlockingCall<'a> {
    pub context: Arc<Context>,
    pub progress: Option<&'a Py<PyAny>>,
    pub supply: Option<Supply>,
}

/// How a request ended.
pub struct CallOutcome<T> {
    pub result: Result<T>,
    /// The Python exception that cancelled the request, if any. The request may still have committed.
    pub interruption: Option<PyErr>,
}

impl BlockingCall<'_> {
    /// Runs `work` on a new thread and waits for it. A Python exception during the wait cancels the work, and
    /// is part of the outcome. This fails only if the thread cannot start, or if a second signal ends the
    /// wait for a cancelled request.
    pub fn run<T: Send + 'static>(
        mut self,
        py: Python<'_>,
        work: impl FnOnce(Sender<CallEvent>) -> Result<T> + Send + 'static,
    ) -> PyResult<CallOutcome<T>> {
        let (sender, mut events) = channel();
        let farewell = sender.clone();
        let thread = spawn(|| work(sender), move || drop(farewell.send(CallEvent::Ended)))?;
        let interruption = self.attend(py, &mut events).err();
        if interruption.is_some() {
            self.context.cancellation.cancel();
            (self.progress, self.supply) = (None, None);
            self.attend(py, &mut events).inspect_err(|again| {
                let _ = again.add_note(
                    py,
                    "Weir was still stopping. If it had begun to commit, it may finish.",
                );
            })?;
        }
        Ok(CallOutcome { result: py.detach(|| joined(thread)), interruption })
    }

    fn attend(&mut self, py: Python<'_>, events: &mut Receiver<CallEvent>) -> PyResult<()> {
        let mut total = 0;
        loop {
            let events = &mut *events;
            match py.detach(move || events.recv_timeout(SLICE)) {
                Ok(CallEvent::Ended) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Ok(CallEvent::Planned(bytes)) => total = bytes,
                Ok(CallEvent::WantsBatch) => {
                    self.supply.as_mut().map_or(Ok(()), |own| own.send_batch(py))?
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            check_in(py, &self.context, total, self.progress)?;
        }
    }
}

impl<T> CallOutcome<T> {
    /// Returns the result, or the interruption if there was one. Use it only for requests that change
    /// nothing.
    pub fn into_answer(self) -> PyResult<T> {
        self.interruption.map_or_else(|| self.result.map_err(exception), Err)
    }
}
