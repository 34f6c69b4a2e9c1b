//! The options of a call that names a table.

use std::ffi::c_char;

use weir_planner::{Command, Request};
use weir_table::{AsOf, Query, Session, Table, TableOptions};

use crate::error::{Result, WeirError, text};

/// # Safety
/// `options` is NULL, or ends with a zero byte.
pub unsafe fn table_session(options: *const c_char) -> Result<(TableOptions, Session)> {
    // SAFETY: the caller vouches for a pointer that is not NULL.
    let json = if options.is_null() { "{}" } else { unsafe { text(options, "options") }? };
    let options = TableOptions::from_json(json).map_err(WeirError::bad_argument)?;
    let session = Session::open(&options);
    Ok((options, session))
}

/// Plans a request that only reads.
///
/// # Safety
/// As for [`table_session`].
pub unsafe fn table_query(
    location: &str,
    request: &Request,
    options: *const c_char,
) -> Result<(Query, Session)> {
    // SAFETY: the caller vouches for it.
    let (options, session) = unsafe { table_session(options) }?;
    let as_of = options.as_of(&request.zone()?).map_err(WeirError::bad_argument)?;
    if matches!(request.command, Command::Changes(_)) && as_of != AsOf::Latest {
        return Err(WeirError::bad_argument("a read of changes has its versions in the request"));
    }
    Ok((Query::plan(&Table::open(location, as_of, &session)?, request)?, session))
}
