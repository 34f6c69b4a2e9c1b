//! Scans, of a table by its path or of splits that the host feeds.

use std::ffi::c_char;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::RecordBatch;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use weir_engine::batch::Exporter;
use weir_engine::exec::Context;
use weir_engine::task::{Feed, Task};
use weir_host::arrow_stream::{Batches, c_string};
use weir_planner::actions::Metadata;
use weir_planner::{Command, Plan, Request, StringLayout, TableSchema, metrics_json};
use weir_table::{Cursor, Query};

use crate::error::{Result, WeirError, WeirStatus, guard, take, text};
use crate::options::table_query;
use crate::splits::{HostSplits, WeirSplitSource};
use crate::storage::{HostStorage, WeirStorage};

/// Exporting copies each row's strings, even when all rows point to one long dictionary entry.
const BATCH_STRING_BYTES: usize = 16 << 20;

/// A planned scan. Its functions may be called from any thread.
pub struct WeirScan {
    context: Arc<Context>,
    /// Until `weir_scan_stream` takes them.
    batches: Mutex<Option<Batches>>,
    /// Set when a table's rows have all been read.
    ended: Arc<OnceLock<Ended>>,
}

struct Ended {
    cursor: Option<Cursor>,
    unmatched_keys: Option<u64>,
}

impl WeirScan {
    fn new(
        context: Arc<Context>,
        ended: Arc<OnceLock<Ended>>,
        exporter: &Exporter,
        batches: impl Iterator<Item = weir_engine::Result<RecordBatch>> + Send + 'static,
    ) -> *mut Self {
        let batches = Mutex::new(Some(Batches::new(exporter.schema().clone(), batches)));
        Box::into_raw(Box::new(Self { context, batches, ended }))
    }
}

fn scan_request(json: &str) -> Result<Request> {
    let request = Request::from_json(json.as_bytes()).map_err(WeirError::bad_argument)?;
    match request.command {
        Command::Scan(_) | Command::Changes(_) => Ok(request),
        _ => Err(WeirError::bad_argument("the request is not a scan or a read of changes")),
    }
}

fn exporter(request: &Request, views: Exporter) -> Exporter {
    if request.strings == StringLayout::Offsets { views.with_offsets() } else { views }
}

/// Starting a read of changes runs its passes, so that waits for the first call. Nothing asks again after
/// an error.
fn rows_of(
    query: Query,
    exporter: Exporter,
    ended: Arc<OnceLock<Ended>>,
) -> impl Iterator<Item = weir_engine::Result<RecordBatch>> + Send {
    let mut started = None;
    std::iter::from_fn(move || {
        let stream = match &mut started {
            Some(stream) => stream,
            none => match query.run(exporter.clone()) {
                Ok(stream) => none.insert(stream),
                Err(error) => return Some(Err(error)),
            },
        };
        Iterator::next(stream).or_else(|| {
            ended.get_or_init(|| Ended {
                cursor: query.cursor().cloned(),
                unmatched_keys: query.key_matches().map(|keys| keys.unmatched),
            });
            None
        })
    })
}

fn rows_of_task(
    mut task: Task,
    mut exporter: Exporter,
) -> impl Iterator<Item = weir_engine::Result<RecordBatch>> + Send {
    let mut pieces = None;
    std::iter::from_fn(move || {
        loop {
            if let Some(piece) = pieces.as_mut().and_then(Iterator::next) {
                return Some(exporter.export(&piece));
            }
            match task.next_batch().transpose()? {
                Ok(batch) => pieces = Some(batch.pieces(BATCH_STRING_BYTES)),
                Err(error) => return Some(Err(error)),
            }
        }
    })
}

/// Plans a scan of the Delta table or Parquet file at `location`, or a read of a table's changes, to
/// run on Weir's own threads.
/// `request` and `options` are JSON; `options` may be NULL. Free `*out` with weir_scan_free.
///
/// # Safety
/// Each pointer is valid or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scan_new_for_table(
    location: *const c_char,
    request: *const c_char,
    options: *const c_char,
    out: *mut *mut WeirScan,
    error: *mut *mut WeirError,
) -> WeirStatus {
    // SAFETY: the caller vouches for each pointer that is not NULL.
    unsafe {
        guard(out, error, || {
            let (location, request) =
                (text(location, "location")?, scan_request(text(request, "request")?)?);
            let (query, session) = table_query(location, &request, options)?;
            let exporter = exporter(&request, Exporter::new(query.output()));
            let ended = Arc::<OnceLock<_>>::default();
            Ok(WeirScan::new(
                session.context,
                ended.clone(),
                &exporter,
                rows_of(query, exporter.clone(), ended),
            ))
        })
    }
}

/// Plans one task, for a host that reads the log itself. `metadata` is the JSON of the table's
/// `metaData` action. With NULL for `storage`, locations are local paths or URLs. Free `*out` with
/// weir_scan_free.
///
/// The task runs only inside the stream's functions, on the thread that calls them, and so do the
/// callbacks. `splits` and `storage` are copied. Their contexts stay the host's, and must live
/// until the stream is released.
///
/// # Safety
/// Each pointer is valid or NULL, and the callbacks keep their contracts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scan_new_for_splits(
    metadata: *const c_char,
    request: *const c_char,
    splits: *const WeirSplitSource,
    storage: *const WeirStorage,
    out: *mut *mut WeirScan,
    error: *mut *mut WeirError,
) -> WeirStatus {
    // SAFETY: the caller vouches for each pointer that is not NULL, and for the callbacks.
    unsafe {
        guard(out, error, || {
            let request = scan_request(text(request, "request")?)?;
            let metadata = Metadata::from_json(text(metadata, "metadata")?.as_bytes());
            let schema = metadata.and_then(|metadata| TableSchema::of_delta(&metadata));
            let plan = Plan::new(&request, &schema.map_err(WeirError::bad_argument)?)?;
            let context =
                Arc::new(Context::new(Arc::new(HostStorage::new(storage.as_ref(), None)?)));
            let splits = HostSplits::new(
                splits.as_ref().ok_or_else(|| WeirError::null("splits"))?,
                plan.clone(),
            )?;
            let task = Task::new(&plan.stage, Feed::Splits(Box::new(splits)), context.clone())?;
            let exporter = exporter(&request, Exporter::new(plan.output()));
            Ok(WeirScan::new(
                context,
                Arc::default(),
                &exporter,
                rows_of_task(task, exporter.clone()),
            ))
        })
    }
}

/// Gives the scan's rows, once. Nothing is read until the first `get_next`. The caller releases the
/// stream and each array; they may outlive the scan and one another. Releasing the stream stops the
/// work. After an error, every `get_next` fails.
///
/// # Safety
/// Each pointer is valid or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scan_stream(
    scan: *const WeirScan,
    out: *mut FFI_ArrowArrayStream,
    error: *mut *mut WeirError,
) -> WeirStatus {
    // SAFETY: the caller vouches for each pointer that is not NULL.
    unsafe {
        guard(out, error, || {
            let scan = scan.as_ref().ok_or_else(|| WeirError::null("scan"))?;
            let batches = scan.batches.lock().unwrap_or_else(PoisonError::into_inner).take();
            let batches = batches
                .ok_or_else(|| WeirError::bad_argument("the scan's stream was taken already"))?;
            Ok(batches.into_stream())
        })
    }
}

/// Makes the stream fail soon, even while another thread is in `get_next`. `scan` may be NULL.
///
/// # Safety
/// `scan` is NULL, or has not been freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scan_cancel(scan: *const WeirScan) {
    // SAFETY: the caller vouches for `scan`.
    if let Some(scan) = unsafe { scan.as_ref() } {
        scan.context.cancellation.cancel();
    }
}

/// Gives the metrics so far, as JSON. Free `*out` with weir_string_free.
///
/// # Safety
/// Each pointer is valid or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scan_metrics(
    scan: *const WeirScan,
    out: *mut *mut c_char,
    error: *mut *mut WeirError,
) -> WeirStatus {
    // SAFETY: the caller vouches for each pointer that is not NULL.
    unsafe {
        guard(out, error, || {
            let scan = scan.as_ref().ok_or_else(|| WeirError::null("scan"))?;
            let mut metrics = metrics_json(&scan.context);
            scan.ended
                .get()
                .and_then(|ended| ended.unmatched_keys)
                .into_iter()
                .for_each(|count| metrics["keys_unmatched"] = count.into());
            Ok(c_string(metrics).into_raw())
        })
    }
}

/// Moves the cursor of a read of changes past its rows, and gives the last version that was read. Call it
/// when the stream has ended, and its rows are stored durably.
///
/// # Safety
/// Each pointer is valid or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scan_advance_cursor(
    scan: *const WeirScan,
    out: *mut u64,
    error: *mut *mut WeirError,
) -> WeirStatus {
    // SAFETY: the caller vouches for each pointer that is not NULL.
    unsafe {
        guard(out, error, || {
            let scan = scan.as_ref().ok_or_else(|| WeirError::null("scan"))?;
            let cursor = scan.ended.get().and_then(|ended| ended.cursor.as_ref());
            Ok(cursor
                .ok_or_else(|| {
                    WeirError::bad_argument("the scan has no cursor, or its stream has not ended")
                })?
                .advance(&*scan.context.storage)?)
        })
    }
}

/// Frees `*scan` and sets it to NULL. Either pointer may be NULL. A stream that was taken goes on.
///
/// # Safety
/// `*scan` is NULL, or came from Weir, has not been freed, and is in use on no other thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scan_free(scan: *mut *mut WeirScan) {
    // SAFETY: the pointer came from `Box::into_raw` in `WeirScan::new`.
    drop(unsafe { take(scan).map(|scan| Box::from_raw(scan)) });
}
