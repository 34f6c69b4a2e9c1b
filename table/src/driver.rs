//! Runs a stage's tasks on the runtime's pool, and lets one caller pull their output.
//!
//! No worker ever waits. When the caller falls behind, a worker puts its task back and returns,
//! and the caller starts it again later. The caller is a worker too: when nothing is ready, it
//! advances a task itself. So a request goes on even while others keep the pool busy.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use weir_engine::batch::{Batch, Exporter};
use weir_engine::exec::{Outcome, Reservation, Source, Step};
use weir_engine::task::Task;
use weir_engine::{Error, Result, catch_panic};

use crate::Session;
use crate::runtime::Runtime;

/// A worker's time slice. After this long on one request, it yields to any other request that is waiting.
const TURN: Duration = Duration::from_millis(20);
/// Workers pause when this many bytes of output are waiting for the caller.
const MAX_READY_BYTES: usize = 16 << 20;
/// The least size that an output is counted as, so that empty outputs cannot pile up without limit.
const MIN_OUTPUT_BYTES: usize = 16 << 10;

/// Converts batches to the caller's output format, on the threads that produced them. Each task has a clone.
pub trait Encoder: Clone + Send + 'static {
    /// One encoded batch.
    type Output: Send + 'static;

    /// Whether `encode` copies string data. If so, a batch of very long strings is passed to it in slices, to bound
    /// memory.
    const COPIES_STRINGS: bool = true;

    /// Encodes one batch. An error ends the stream.
    fn encode(&mut self, batch: Batch) -> Result<Self::Output>;

    /// Returns the bytes of memory that `output` keeps alive, which decide when workers pause.
    fn bytes(output: &Self::Output) -> usize;
}

/// The encoder that passes batches through as they are.
#[derive(Clone)]
pub(crate) struct Unchanged;

impl Encoder for Unchanged {
    type Output = Batch;
    const COPIES_STRINGS: bool = false;

    fn encode(&mut self, batch: Batch) -> Result<Batch> {
        Ok(batch)
    }

    fn bytes(batch: &Batch) -> usize {
        batch.columns.iter().map(|column| column.get_buffer_memory_size()).sum()
    }
}

impl Encoder for Exporter {
    type Output = RecordBatch;

    fn encode(&mut self, batch: Batch) -> Result<RecordBatch> {
        self.export(&batch)
    }

    fn bytes(batch: &RecordBatch) -> usize {
        batch.get_array_memory_size()
    }
}

/// The output of a running stage. Dropping it stops the work. It ends after its first error.
pub struct Stream<E: Encoder> {
    shared: Arc<Shared<E>>,
    /// The most workers of the pool that the stream may use at once.
    most_workers: usize,
    _memory: Reservation,
}

struct Shared<E: Encoder> {
    state: Mutex<StreamState<E>>,
    changed: Condvar,
    runtime: Arc<Runtime>,
}

struct StreamState<E: Encoder> {
    /// The tasks that wait for a thread. Paused tasks come first, so that no more are started than there are threads.
    queued: VecDeque<Pending<E>>,
    /// How many tasks are being advanced.
    running: usize,
    /// How many of the pool's workers have been requested, whether or not they have started.
    workers: usize,
    ready: VecDeque<(E::Output, usize)>,
    ready_bytes: usize,
    /// The combined outcome of the tasks that have ended.
    outcome: Outcome,
    error: Option<Error>,
    stopped: bool,
}

/// A task that has not ended.
struct Pending<E> {
    task: Task,
    encoder: E,
    /// The rows of a batch that are still to be encoded.
    rest: Option<Batch>,
}

/// Why a thread stopped running a task.
enum Pause<T> {
    Output(T),
    TurnIsOver,
    End,
}

impl<E: Encoder> Stream<E> {
    /// Queues `tasks`, which start when the stream is first polled. `columns` is how many columns each task reads at
    /// once, which can limit the number of threads.
    pub(crate) fn start(tasks: Vec<Task>, encoder: E, columns: usize, session: &Session) -> Self {
        let (threads, memory) = session.threads_for(columns);
        let most_workers = threads.min(tasks.len()).saturating_sub(1);
        let state = StreamState {
            queued: tasks
                .into_iter()
                .map(|task| Pending { task, encoder: encoder.clone(), rest: None })
                .collect(),
            running: 0,
            workers: 0,
            ready: VecDeque::new(),
            ready_bytes: 0,
            outcome: Outcome::default(),
            error: None,
            stopped: false,
        };
        let shared = Shared {
            state: state.into(),
            changed: Condvar::new(),
            runtime: session.runtime.clone(),
        };
        Self { shared: shared.into(), most_workers, _memory: memory }
    }

    /// Runs every task to its end, discards the output, and returns the tasks' combined outcome.
    pub(crate) fn complete(mut self) -> Result<Outcome> {
        self.try_for_each(|output| output.map(drop))?;
        Ok(std::mem::take(&mut self.shared.lock().outcome))
    }

    /// Requests workers for the queued tasks, unless too much output is waiting. If the caller will run a task itself,
    /// it has already taken that task from the queue.
    fn resume(&self, state: &mut StreamState<E>) {
        if state.ready_bytes < MAX_READY_BYTES / 2 {
            for _ in 0..(self.most_workers - state.workers).min(state.queued.len()) {
                state.workers += 1;
                self.shared.clone().queue_turn();
            }
        }
    }
}

impl<E: Encoder> Iterator for Stream<E> {
    type Item = Result<E::Output>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut state = self.shared.lock();
        loop {
            if state.stopped {
                return state.error.take().map(Err);
            }
            if let Some((output, bytes)) = state.ready.pop_front() {
                state.ready_bytes -= bytes;
                self.resume(&mut state);
                return Some(Ok(output));
            }
            let pending = state.queued.pop_front();
            self.resume(&mut state);
            state = match pending {
                Some(pending) => self.shared.advance(state, pending),
                None if state.running == 0 => return None,
                None => self.shared.wait(state),
            };
        }
    }
}

impl Source for Stream<Unchanged> {
    fn next(&mut self) -> Result<Step> {
        Ok(Iterator::next(self).transpose()?.map_or(Step::Done, Step::Batch))
    }
}

impl<E: Encoder> Drop for Stream<E> {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.stopped = true;
        while state.running > 0 {
            state = self.shared.wait(state);
        }
        state.queued.clear();
        state.ready.clear();
    }
}

impl<E: Encoder> Shared<E> {
    fn lock(&self) -> MutexGuard<'_, StreamState<E>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(&self, state: MutexGuard<'a, StreamState<E>>) -> MutexGuard<'a, StreamState<E>> {
        self.changed.wait(state).unwrap_or_else(PoisonError::into_inner)
    }

    fn queue_turn(self: Arc<Self>) {
        self.runtime.clone().queue(move || self.take_turn());
    }

    fn take_turn(self: Arc<Self>) {
        let (started, mut state) = (Instant::now(), self.lock());
        while !state.stopped
            && state.ready_bytes < MAX_READY_BYTES
            && let Some(pending) = state.queued.pop_front()
        {
            state = self.advance(state, pending);
            if started.elapsed() >= TURN && self.runtime.has_waiting_turns() {
                drop(state);
                return self.queue_turn();
            }
        }
        state.workers -= 1;
    }

    /// Runs a task with the lock released until the task pauses, and then queues it again unless it has ended.
    fn advance<'a>(
        &'a self,
        mut state: MutexGuard<'a, StreamState<E>>,
        mut pending: Pending<E>,
    ) -> MutexGuard<'a, StreamState<E>> {
        state.running += 1;
        drop(state);
        let pause = catch_panic(|| self.run(&mut pending))
            .unwrap_or_else(|panic| Err(Error::Internal(panic)));
        let (unfinished, outcome) = match pause {
            Ok(Pause::Output(_) | Pause::TurnIsOver) => (Some(pending), Outcome::default()),
            _ => (None, pending.task.into_outcome()),
        };
        let mut state = self.lock();
        match pause {
            Ok(Pause::Output(output)) => {
                let bytes = E::bytes(&output).max(MIN_OUTPUT_BYTES);
                state.ready_bytes += bytes;
                state.ready.push_back((output, bytes));
            }
            Ok(Pause::End) => state.outcome += outcome,
            Err(error) if !state.stopped => (state.error, state.stopped) = (Some(error), true),
            _ => {}
        }
        unfinished.into_iter().for_each(|pending| state.queued.push_front(pending));
        state.running -= 1;
        self.changed.notify_all();
        state
    }

    fn run(&self, pending: &mut Pending<E>) -> Result<Pause<E::Output>> {
        let started = Instant::now();
        loop {
            match pending
                .rest
                .take()
                .map_or_else(|| pending.task.step(), |rest| Ok(Step::Batch(rest)))?
            {
                Step::Batch(batch) => {
                    let rows = if E::COPIES_STRINGS {
                        batch.rows_within(MAX_READY_BYTES / 2)
                    } else {
                        batch.rows
                    };
                    pending.rest =
                        (rows < batch.rows).then(|| batch.slice(rows, batch.rows - rows));
                    let batch = if pending.rest.is_some() { batch.slice(0, rows) } else { batch };
                    return pending.encoder.encode(batch).map(Pause::Output);
                }
                Step::Busy if started.elapsed() >= TURN || self.lock().stopped => {
                    return Ok(Pause::TurnIsOver);
                }
                Step::Busy => {}
                Step::Done => return Ok(Pause::End),
            }
        }
    }
}
