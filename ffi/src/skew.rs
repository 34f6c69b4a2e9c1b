//! Counts of keys, over a table or over the host's own rows.

use std::ffi::c_char;
use std::sync::Arc;

use arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use weir_engine::exec::{Context, Outcome};
use weir_engine::storage::LocalStorage;
use weir_engine::task::Task;
use weir_host::arrow_stream::c_string;
use weir_host::source::{RowSource, StreamSource};
use weir_planner::{Command, Plan, Request, SkewRequest};

use crate::error::{Result, WeirError, WeirStatus, guard, text};
use crate::options::table_query;

fn skew_request(json: &str) -> Result<(Request, SkewRequest)> {
    let request = Request::from_json(json.as_bytes()).map_err(WeirError::bad_argument)?;
    match request.command.clone() {
        Command::Skew(skew) => Ok((request, skew)),
        _ => Err(WeirError::bad_argument("the request is not a count of keys")),
    }
}

/// Counts the keys of the Delta table or Parquet file at `location`, on Weir's own threads, and gives
/// the report as JSON. `request` and `options` are JSON; `options` may be NULL. Free `*out` with
/// weir_string_free.
///
/// # Safety
/// Each pointer is valid or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_skew_of_table(
    location: *const c_char,
    request: *const c_char,
    options: *const c_char,
    out: *mut *mut c_char,
    error: *mut *mut WeirError,
) -> WeirStatus {
    // SAFETY: the caller vouches for each pointer that is not NULL.
    unsafe {
        guard(out, error, || {
            let (location, (request, _)) =
                (text(location, "location")?, skew_request(text(request, "request")?)?);
            let (query, _) = table_query(location, &request, options)?;
            Ok(c_string(query.count_keys()?.to_json()).into_raw())
        })
    }
}

/// The same for all the rows of `stream`, on the calling thread. The request has no `where`. Weir takes
/// the stream and releases it, even on failure.
///
/// # Safety
/// Each pointer is valid or NULL, and the stream's arrays are valid Arrow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_skew_of_stream(
    stream: *mut FFI_ArrowArrayStream,
    request: *const c_char,
    out: *mut *mut c_char,
    error: *mut *mut WeirError,
) -> WeirStatus {
    // SAFETY: the caller vouches for each pointer that is not NULL.
    unsafe {
        let stream = (!stream.is_null()).then(|| FFI_ArrowArrayStream::from_raw(stream));
        guard(out, error, || {
            let (request, skew) = skew_request(text(request, "request")?)?;
            if skew.condition.is_some() {
                return Err(WeirError::bad_argument("`where` is for a table"));
            }
            let rows =
                RecordBatchStreamReader::try_new(stream.ok_or_else(|| WeirError::null("stream"))?)
                    .map_err(WeirError::bad_argument)?;
            Ok(c_string(count(rows, &request)?).into_raw())
        })
    }
}

fn count(rows: RecordBatchStreamReader, request: &Request) -> Result<String> {
    let (source, context) =
        (StreamSource::new(Box::new(rows)), Arc::new(Context::new(Arc::new(LocalStorage))));
    let plan = Plan::new(request, source.schema())?;
    let mut outcome = Outcome::default();
    for feed in source.feeds(&plan, 1, &context).map_err(WeirError::bad_argument)? {
        outcome += Task::new(&plan.stage, feed, context.clone())?.complete()?;
    }
    Ok(plan.skew_report(&outcome.totals)?.to_json())
}
