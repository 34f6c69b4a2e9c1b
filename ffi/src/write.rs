//! Commands that write: to a table by its path, or to files that the host feeds and commits.

use std::ffi::c_char;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use serde_json::{Value, json};
use weir_engine::exec::Context;
use weir_engine::task::{Feed, Task};
use weir_host::arrow_stream::c_string;
use weir_host::source::StreamSource;
use weir_planner::actions::{Metadata, Protocol};
use weir_planner::{Edit, Request, TableState, metrics_object};
use weir_table::WriteCommand;
use weir_table::{Session, TableOptions};

use crate::error::{Result, WeirError, WeirStatus, guard, take, text};
use crate::options::table_session;
use crate::output::WeirOutput;
use crate::splits::{HostSplits, WeirSplitSource};
use crate::storage::{HostStorage, WeirStorage};

type Run = Box<dyn FnOnce() -> Result<Value> + Send>;

/// A planned command that writes. Its functions may be called from any thread.
pub struct WeirWrite {
    context: Arc<Context>,
    /// Until `weir_write_run` takes it.
    work: Mutex<Option<Run>>,
}

impl WeirWrite {
    fn new(
        context: Arc<Context>,
        work: impl FnOnce() -> Result<Value> + Send + 'static,
    ) -> *mut Self {
        Box::into_raw(Box::new(Self { context, work: Mutex::new(Some(Box::new(work))) }))
    }
}

fn write_request(json: &str) -> Result<Request> {
    let request = Request::from_json(json.as_bytes()).map_err(WeirError::bad_argument)?;
    match request.command.writes() {
        true => Ok(request),
        false => Err(WeirError::bad_argument("the request is not a command that writes")),
    }
}

/// Plans a command against the latest version of the Delta table at `location`, to run on Weir's
/// own threads and be committed by Weir. `request` and `options` are JSON; `options` may be NULL.
/// Free `*out` with weir_write_free.
///
/// # Safety
/// Each pointer is valid or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_write_new_for_table(
    location: *const c_char,
    request: *const c_char,
    options: *const c_char,
    out: *mut *mut WeirWrite,
    error: *mut *mut WeirError,
) -> WeirStatus {
    // SAFETY: the caller vouches for each pointer that is not NULL.
    unsafe {
        guard(out, error, || {
            let (location, request) =
                (text(location, "location")?, write_request(text(request, "request")?)?);
            committed(table_session(options)?, |session| {
                WriteCommand::plan(location, &request, session)
            })
        })
    }
}

/// The same for a command that takes a source and names none, whose rows are those of `stream`. Weir takes the
/// stream and releases it, even on failure. weir_write_run reads it, from any of Weir's threads, but from
/// one at a time.
///
/// # Safety
/// Each pointer is valid or NULL, and the stream's arrays are valid Arrow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_write_new_for_stream(
    location: *const c_char,
    stream: *mut FFI_ArrowArrayStream,
    request: *const c_char,
    options: *const c_char,
    out: *mut *mut WeirWrite,
    error: *mut *mut WeirError,
) -> WeirStatus {
    // SAFETY: the caller vouches for each pointer that is not NULL.
    unsafe {
        let stream = (!stream.is_null()).then(|| FFI_ArrowArrayStream::from_raw(stream));
        guard(out, error, || {
            let (location, request) =
                (text(location, "location")?, write_request(text(request, "request")?)?);
            let batches =
                RecordBatchStreamReader::try_new(stream.ok_or_else(|| WeirError::null("stream"))?);
            let rows =
                Arc::new(StreamSource::new(Box::new(batches.map_err(WeirError::bad_argument)?)));
            committed(table_session(options)?, |session| {
                WriteCommand::plan_for_rows(location, &request, rows, session)
            })
        })
    }
}

/// A command that Weir runs and commits itself.
fn committed(
    (options, session): (TableOptions, Session),
    plan: impl FnOnce(&Session) -> weir_table::Result<WriteCommand>,
) -> Result<*mut WeirWrite> {
    if options.version.is_some() || options.timestamp.is_some() {
        return Err(WeirError::bad_argument("only a table's latest version can be changed"));
    }
    let write = plan(&session)?;
    Ok(WeirWrite::new(session.context, move || {
        Ok(write.run().map_err(WeirError::of_commit)?.to_json())
    }))
}

/// Plans one task of an update or a delete, for a host that reads the log and commits itself.
/// `root` is the location of the table's folder. `protocol` and `metadata` are the JSON of those
/// actions. Each split is a whole file, with its `add`. With NULL for `storage` or `output`, files
/// are read or written as local paths or URLs. Free `*out` with weir_write_free.
///
/// The task and the callbacks run inside weir_write_run, on the thread that calls it. The structs
/// are copied. Their contexts stay the host's, and must live until that call returns.
///
/// # Safety
/// Each pointer is valid or NULL, and the callbacks keep their contracts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_write_new_for_splits(
    root: *const c_char,
    protocol: *const c_char,
    metadata: *const c_char,
    request: *const c_char,
    splits: *const WeirSplitSource,
    storage: *const WeirStorage,
    output: *const WeirOutput,
    out: *mut *mut WeirWrite,
    error: *mut *mut WeirError,
) -> WeirStatus {
    // SAFETY: the caller vouches for each pointer that is not NULL, and for the callbacks.
    unsafe {
        guard(out, error, || {
            let request = write_request(text(request, "request")?)?;
            if request.commit != Default::default() {
                return Err(WeirError::bad_argument("`commit` is for a command that Weir commits"));
            }
            let protocol: Protocol =
                serde_json::from_str(text(protocol, "protocol")?).map_err(|error| {
                    WeirError::bad_argument(format!("`protocol` is not valid: {error}"))
                })?;
            let metadata = Metadata::from_json(text(metadata, "metadata")?.as_bytes())
                .map_err(WeirError::bad_argument)?;
            let edit = Edit::new(
                &request,
                TableState::new(protocol, metadata, None),
                text(root, "root")?.trim_end_matches('/'),
            )?;
            let context = Arc::new(Context::new(Arc::new(HostStorage::new(
                storage.as_ref(),
                output.as_ref(),
            )?)));
            let splits = HostSplits::new(
                splits.as_ref().ok_or_else(|| WeirError::null("splits"))?,
                edit.plan.clone(),
            )?;
            Ok(WeirWrite::new(context.clone(), move || run_task(&edit, splits, context)))
        })
    }
}

fn run_task(edit: &Edit, mut splits: HostSplits, context: Arc<Context>) -> Result<Value> {
    let (started, mut files) = (Instant::now(), Vec::new());
    let mut chosen = Vec::new();
    while let Some((file, split)) = splits.next_file()? {
        if !edit.plan.select_files(vec![file.clone()])?.files.is_empty() {
            chosen.push(split.into_whole_file()?);
            files.push(file);
        }
    }
    let splits = Feed::Splits(Box::new(chosen.into_iter().map(Ok)));
    let outcome =
        edit.reads_rows.then(|| Task::new(&edit.plan.stage, splits, context.clone())?.complete());
    let outcome = outcome.transpose()?.unwrap_or_default();
    context.cancellation.check()?;
    let transaction =
        edit.finish_task(edit.plan.select_files(files)?, outcome, started.elapsed())?;
    Ok(json!({"actions": transaction.actions, "metrics": metrics_object(&transaction.metrics)}))
}

/// Runs the command, once, and gives its result as JSON. For a table that is
/// `{"version": N or null, "metrics": {...}}`. For splits it is `{"actions": [...], "metrics": {...}}`.
/// Free `*out` with weir_string_free. Nothing was committed unless the status is WEIR_STATUS_OK,
/// WEIR_STATUS_UNKNOWN_OUTCOME or WEIR_STATUS_UNFINISHED.
///
/// # Safety
/// Each pointer is valid or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_write_run(
    write: *const WeirWrite,
    out: *mut *mut c_char,
    error: *mut *mut WeirError,
) -> WeirStatus {
    // SAFETY: the caller vouches for each pointer that is not NULL.
    unsafe {
        guard(out, error, || {
            let write = write.as_ref().ok_or_else(|| WeirError::null("write"))?;
            let work = write.work.lock().unwrap_or_else(PoisonError::into_inner).take();
            let work =
                work.ok_or_else(|| WeirError::bad_argument("the command was run already"))?;
            Ok(c_string(work()?).into_raw())
        })
    }
}

/// Makes weir_write_run fail soon, unless it has committed. `write` may be NULL.
///
/// # Safety
/// `write` is NULL, or has not been freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_write_cancel(write: *const WeirWrite) {
    // SAFETY: the caller vouches for `write`.
    if let Some(write) = unsafe { write.as_ref() } {
        write.context.cancellation.cancel();
    }
}

/// Frees `*write` and sets it to NULL. Either pointer may be NULL.
///
/// # Safety
/// `*write` is NULL, or came from Weir, has not been freed, and is in use on no other thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_write_free(write: *mut *mut WeirWrite) {
    // SAFETY: the pointer came from `Box::into_raw` in `WeirWrite::new`.
    drop(unsafe { take(write).map(|write| Box::from_raw(write)) });
}
