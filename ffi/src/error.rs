//! Statuses and messages, and the guard that every entry point runs in.

use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt::Display;
use std::io;

use weir_engine::catch_panic;
use weir_host::arrow_stream::c_string;
use weir_planner::OptionNames;

#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WeirStatus {
    Ok = 0,
    /// The request could not be planned or run. The message names the cause.
    Failed = 1,
    /// An argument was NULL or malformed, or a call came out of order.
    BadArgument = 2,
    /// A concurrent commit won, and nothing was committed. The command may be planned and run again.
    Conflict = 3,
    /// The commit may or may not have landed. The message says how to find out.
    UnknownOutcome = 4,
    /// A vacuum stopped after it had begun to delete. The table is whole, and it may be run again.
    Unfinished = 5,
}

/// Why a call failed.
pub struct WeirError {
    status: WeirStatus,
    message: CString,
}

/// The result of an entry point's work, before it becomes a status.
pub type Result<T> = std::result::Result<T, WeirError>;

impl WeirError {
    fn new(status: WeirStatus, message: impl Display) -> Self {
        Self { status, message: c_string(OptionNames::Request.respell(&message.to_string())) }
    }

    pub fn bad_argument(message: impl Display) -> Self {
        Self::new(WeirStatus::BadArgument, message)
    }

    pub fn null(argument: &str) -> Self {
        Self::bad_argument(format!("`{argument}` is NULL"))
    }

    pub fn of_commit(error: weir_table::Error) -> Self {
        let status = match error {
            weir_table::Error::Conflict(_) => WeirStatus::Conflict,
            weir_table::Error::UnknownOutcome { .. } => WeirStatus::UnknownOutcome,
            weir_table::Error::Unfinished { .. } => WeirStatus::Unfinished,
            _ => WeirStatus::Failed,
        };
        Self::new(status, error)
    }

    pub fn message(&self) -> String {
        self.message.to_string_lossy().into()
    }
}

impl<E: std::error::Error> From<E> for WeirError {
    fn from(error: E) -> Self {
        Self::new(WeirStatus::Failed, error)
    }
}

/// Runs `work`, and on success writes its result to `out`.
///
/// # Safety
/// `out` and `error` are writable or NULL.
pub unsafe fn guard<T>(
    out: *mut T,
    error: *mut *mut WeirError,
    work: impl FnOnce() -> Result<T>,
) -> WeirStatus {
    let result = match out.is_null() {
        true => Err(WeirError::null("out")),
        false => catch_panic(work)
            .unwrap_or_else(|panic| Err(weir_engine::Error::Internal(panic).into())),
    };
    match result {
        Ok(value) => {
            // SAFETY: `out` is not NULL, and the caller vouches for it.
            unsafe { out.write(value) };
            WeirStatus::Ok
        }
        Err(failure) => {
            let status = failure.status;
            if !error.is_null() {
                // SAFETY: the caller vouches for `error`.
                unsafe { error.write(Box::into_raw(Box::new(failure))) };
            }
            status
        }
    }
}

/// # Safety
/// `pointer` is NULL, or ends with a zero byte and outlives `'a`.
pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller vouches for a pointer that is not NULL.
    let text = (!pointer.is_null())
        .then(|| unsafe { CStr::from_ptr(pointer) })
        .ok_or_else(|| WeirError::null(name))?;
    text.to_str().map_err(|_| WeirError::bad_argument(format!("`{name}` is not UTF-8")))
}

/// Takes back what `*handle` owns, and clears the caller's pointer.
///
/// # Safety
/// `handle` is NULL or writable.
pub unsafe fn take<T>(handle: *mut *mut T) -> Option<*mut T> {
    // SAFETY: the caller vouches for `handle`.
    unsafe { handle.as_mut() }.map(std::mem::take).filter(|pointer| !pointer.is_null())
}

/// The message, which belongs to `error`. It is empty for NULL.
///
/// # Safety
/// `error` is NULL, or has not been freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_error_message(error: *const WeirError) -> *const c_char {
    // SAFETY: the caller vouches for `error`.
    unsafe { error.as_ref() }.map_or(c"", |error| &error.message).as_ptr()
}

/// Frees `*error` and sets it to NULL. Either pointer may be NULL.
///
/// # Safety
/// `*error` is NULL, or came from Weir and has not been freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_error_free(error: *mut *mut WeirError) {
    // SAFETY: the pointer came from `Box::into_raw` in `guard`.
    drop(unsafe { take(error).map(|error| Box::from_raw(error)) });
}

/// Frees `*string` and sets it to NULL. Either pointer may be NULL.
///
/// # Safety
/// `*string` is NULL, or is a string that Weir gave to the caller and that has not been freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_string_free(string: *mut *mut c_char) {
    // SAFETY: the pointer came from `CString::into_raw`.
    drop(unsafe { take(string).map(|string| CString::from_raw(string)) });
}

/// Turns what a host's callback returns, which is 0 or an errno, into a result.
pub(crate) fn check(errno: c_int) -> io::Result<()> {
    if errno == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(errno)) }
}
