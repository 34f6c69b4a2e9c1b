//! Runs a stage's tasks on rayon, and lets one caller pull their output.
//!
//! No worker ever waits. When the caller falls behind, a worker puts its task back and returns,
//! and the caller starts it again later. The caller is a worker too: when nothing is ready, it
//! advances a task itself.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use rayon::{ThreadPool, ThreadPoolBuilder};
use weir_engine::batch::{Batch, Exporter};
use weir_engine::exec::{Reservation, Source, Step, Task};
use weir_engine::{Error, Result, catch_panic};

use crate::Session;

/// Workers pause when this much waits for the caller.
const MAX_READY_BYTES: usize = 16 << 20;
/// What an output counts for at least, so that empty ones cannot pile up without limit.
const MIN_OUTPUT_BYTES: usize = 16 << 10;

/// Turns batches into what the caller wants, on the threads that made them. Each task has a clone.
pub trait Encoder: Clone + Send + 'static {
    type Output: Send + 'static;

    /// If so, it is given a batch of very long strings in pieces.
    const COPIES_STRINGS: bool = true;

    fn encode(&mut self, batch: Batch) -> Result<Self::Output>;

    /// The memory that an output keeps alive.
    fn bytes(output: &Self::Output) -> usize;
}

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
    pool: Option<ThreadPool>,
    _memory: Reservation,
}

struct Shared<E: Encoder> {
    state: Mutex<State<E>>,
    changed: Condvar,
}

struct State<E: Encoder> {
    /// Paused jobs come first, so that no more are begun than there are threads.
    jobs: VecDeque<Job<E>>,
    ready: VecDeque<(E::Output, usize)>,
    ready_bytes: usize,
    workers: usize,
    error: Option<Error>,
    stopped: bool,
}

struct Job<E> {
    task: Task,
    encoder: E,
    /// The rows of a batch that are still to be encoded.
    rest: Option<Batch>,
}

impl<E: Encoder> Stream<E> {
    /// Each task reads `columns` at once.
    pub(crate) fn start(
        tasks: Vec<Task>,
        encoder: E,
        columns: usize,
        session: &Session,
    ) -> Result<Self> {
        let (threads, memory) = session.threads_for(columns);
        let helpers = threads.min(tasks.len()).saturating_sub(1);
        let pool = (helpers > 0).then(|| {
            ThreadPoolBuilder::new().num_threads(helpers).thread_name(|_| "weir".into()).build()
        });
        let jobs = tasks
            .into_iter()
            .map(|task| Job { task, encoder: encoder.clone(), rest: None })
            .collect();
        let state = State {
            jobs,
            ready: VecDeque::new(),
            ready_bytes: 0,
            workers: 0,
            error: None,
            stopped: false,
        };
        Ok(Self {
            shared: Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() }),
            pool: pool.transpose().map_err(std::io::Error::other)?,
            _memory: memory,
        })
    }

    /// Starts workers for the jobs that wait. The caller has taken its own, if it wants one.
    fn resume(&self, state: &mut State<E>) {
        let Some(pool) = self.pool.as_ref().filter(|_| state.ready_bytes < MAX_READY_BYTES / 2)
        else {
            return;
        };
        for _ in 0..(pool.current_num_threads() - state.workers).min(state.jobs.len()) {
            state.workers += 1;
            let shared = self.shared.clone();
            pool.spawn(move || shared.work());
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
            let job = state.jobs.pop_front();
            self.resume(&mut state);
            state = match job {
                Some(job) => self.shared.advance(state, job),
                None if state.workers == 0 => return None,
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
        while state.workers > 0 {
            state = self.shared.wait(state);
        }
        state.jobs.clear();
    }
}

impl<E: Encoder> Shared<E> {
    fn lock(&self) -> MutexGuard<'_, State<E>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(&self, state: MutexGuard<'a, State<E>>) -> MutexGuard<'a, State<E>> {
        self.changed.wait(state).unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        let mut state = self.lock();
        while !state.stopped
            && state.ready_bytes < MAX_READY_BYTES
            && let Some(job) = state.jobs.pop_front()
        {
            state = self.advance(state, job);
        }
        state.workers -= 1;
        self.changed.notify_all();
    }

    /// Runs `job` to its next output, without the lock, and then puts it back.
    fn advance<'a>(
        &'a self,
        state: MutexGuard<'a, State<E>>,
        mut job: Job<E>,
    ) -> MutexGuard<'a, State<E>> {
        drop(state);
        let outcome = catch_panic(|| self.next_output(&mut job))
            .unwrap_or_else(|panic| Err(Error::Internal(panic)));
        let unfinished = matches!(outcome, Ok(Some(_))).then_some(job);
        let mut state = self.lock();
        match outcome {
            Ok(Some(output)) => {
                let bytes = E::bytes(&output).max(MIN_OUTPUT_BYTES);
                state.ready_bytes += bytes;
                state.ready.push_back((output, bytes));
            }
            Err(error) if !state.stopped => (state.error, state.stopped) = (Some(error), true),
            _ => {}
        }
        unfinished.into_iter().for_each(|job| state.jobs.push_front(job));
        self.changed.notify_all();
        state
    }

    fn next_output(&self, job: &mut Job<E>) -> Result<Option<E::Output>> {
        loop {
            match job.rest.take().map_or_else(|| job.task.step(), |rest| Ok(Step::Batch(rest)))? {
                Step::Batch(batch) => {
                    let rows = if E::COPIES_STRINGS {
                        batch.rows_within(MAX_READY_BYTES / 2)
                    } else {
                        batch.rows
                    };
                    job.rest = (rows < batch.rows).then(|| batch.slice(rows, batch.rows - rows));
                    return job
                        .encoder
                        .encode(if job.rest.is_some() { batch.slice(0, rows) } else { batch })
                        .map(Some);
                }
                Step::Busy if !self.lock().stopped => {}
                Step::Busy | Step::Done => return Ok(None),
            }
        }
    }
}
