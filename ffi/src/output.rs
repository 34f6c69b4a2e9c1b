//! Files that are written through a host's callbacks.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;

use weir_engine::storage::FileWriter;

use crate::error::check;
use crate::error::{Result, WeirError};

/// How to write new files. A callback that returns an int gives 0 or an errno. Each `create` that
/// succeeded is followed by one call of `finish` or of `abort`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct WeirOutput {
    context: *mut c_void,
    /// Starts a file, in any folders that it needs, and sets `*file` for the other callbacks.
    create: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            location: *const c_char,
            file: *mut *mut c_void,
        ) -> c_int,
    >,
    /// Appends all of `bytes`, which stay Weir's.
    write: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            file: *mut c_void,
            bytes: *const u8,
            length: usize,
        ) -> c_int,
    >,
    /// Makes the file durable, and closes it even on failure.
    finish: Option<unsafe extern "C" fn(context: *mut c_void, file: *mut c_void) -> c_int>,
    /// Closes a file that is not wanted.
    abort: Option<unsafe extern "C" fn(context: *mut c_void, file: *mut c_void)>,
}

struct HostWriter {
    output: WeirOutput,
    file: *mut c_void,
    finished: bool,
}

// SAFETY: these pointers go only to the host's callbacks, on the thread that runs the command.
unsafe impl Send for HostWriter {}

impl WeirOutput {
    pub(crate) fn checked(&self) -> Result<Self> {
        let complete = self.create.is_some()
            && self.write.is_some()
            && self.finish.is_some()
            && self.abort.is_some();
        complete
            .then_some(*self)
            .ok_or_else(|| WeirError::bad_argument("a callback of `output` is NULL"))
    }

    /// # Safety
    /// The callbacks keep their contracts for as long as the result lives.
    pub(crate) unsafe fn start(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        let (location, mut file) = (CString::new(location)?, std::ptr::null_mut());
        let create = self.create.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the caller vouches for the callback, and its arguments outlive the call.
        check(unsafe { create(self.context, location.as_ptr(), &mut file) })?;
        Ok(Box::new(HostWriter { output: *self, file, finished: false }))
    }
}

impl io::Write for HostWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let write = self.output.write.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: `start`'s caller vouched for the callback, and the file is open.
        check(unsafe { write(self.output.context, self.file, bytes.as_ptr(), bytes.len()) })?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for HostWriter {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let finish = self.output.finish.ok_or(io::ErrorKind::Unsupported)?;
        self.finished = true;
        // SAFETY: `start`'s caller vouched for the callback, and the file is open.
        check(unsafe { finish(self.output.context, self.file) })
    }
}

impl Drop for HostWriter {
    fn drop(&mut self) {
        if let Some(abort) = self.output.abort.filter(|_| !self.finished) {
            // SAFETY: `start`'s caller vouched for the callback, and the file is open.
            unsafe { abort(self.output.context, self.file) };
        }
    }
}
