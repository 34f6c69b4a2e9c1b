//! A table's commits.

use std::ffi::c_char;

use serde_json::Value;
use weir_host::arrow_stream::c_string;
use weir_planner::{Command, Request};
use weir_table::Table;

use crate::error::{WeirError, WeirStatus, guard, text};
use crate::options::table_session;

/// Lists the commits of the Delta table at `location`, the latest first, as a JSON array. `request`
/// and `options` are JSON; `options` may be NULL. Free `*out` with weir_string_free.
///
/// # Safety
/// Each pointer is valid or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_history_of_table(
    location: *const c_char,
    request: *const c_char,
    options: *const c_char,
    out: *mut *mut c_char,
    error: *mut *mut WeirError,
) -> WeirStatus {
    // SAFETY: the caller vouches for each pointer that is not NULL.
    unsafe {
        guard(out, error, || {
            let (location, request) = (text(location, "location")?, text(request, "request")?);
            let request =
                Request::from_json(request.as_bytes()).map_err(WeirError::bad_argument)?;
            let Command::History(history) = &request.command else {
                return Err(WeirError::bad_argument("the request is not a `history`"));
            };
            let ((options, session), zone) = (table_session(options)?, request.zone()?);
            let commits =
                Table::open(location, options.as_of(&zone)?, &session)?.history(history.limit)?;
            let commits: Value = commits.iter().map(|commit| commit.to_json(&zone)).collect();
            Ok(c_string(commits.to_string()).into_raw())
        })
    }
}
