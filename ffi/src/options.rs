//! The options of a call that names a table.

use std::ffi::c_char;
use std::sync::Arc;

use weir_engine::storage::LocalStorage;
use weir_table::{Session, TableOptions};

use crate::error::{Result, WeirError, text};

/// # Safety
/// `options` is NULL, or ends with a zero byte.
pub unsafe fn table_session(options: *const c_char) -> Result<(TableOptions, Session)> {
    // SAFETY: the caller vouches for a pointer that is not NULL.
    let json = if options.is_null() { "{}" } else { unsafe { text(options, "options") }? };
    let options = TableOptions::from_json(json).map_err(WeirError::bad_argument)?;
    let session = Session::new(Arc::new(LocalStorage), options.threads, options.memory_limit);
    Ok((options, session))
}
