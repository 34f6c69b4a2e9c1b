//! Storage that is a host's callbacks.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use weir_engine::storage::{FileWriter, PendingRead, ReadableFile, Storage};
use weir_table::Stores;

use crate::error::check;
use crate::error::{Result, WeirError};
use crate::output::WeirOutput;

/// The host's store may be remote, where few large reads beat many small ones.
const READ_SIZE: u64 = 4 << 20;

/// How to read data files. A callback that returns an int gives 0 or an errno.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct WeirStorage {
    context: *mut c_void,
    /// Sets `*file` to whatever the other callbacks should be given, and `*size` to its length.
    open: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            location: *const c_char,
            file: *mut *mut c_void,
            size: *mut u64,
        ) -> c_int,
    >,
    /// May be NULL. Says that this range will probably be read soon, so that the host can start on it.
    prefetch: Option<
        unsafe extern "C" fn(context: *mut c_void, file: *mut c_void, offset: u64, length: usize),
    >,
    /// Fills the whole of `buffer`, which stays Weir's.
    read: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            file: *mut c_void,
            offset: u64,
            buffer: *mut u8,
            length: usize,
        ) -> c_int,
    >,
    /// May be NULL. Called once for each `open` that succeeded.
    close: Option<unsafe extern "C" fn(context: *mut c_void, file: *mut c_void)>,
}

/// Where the host gives no callbacks, locations are local paths or URLs.
pub struct HostStorage {
    input: Option<WeirStorage>,
    output: Option<WeirOutput>,
    own: Stores,
}

struct HostFile {
    storage: WeirStorage,
    file: *mut c_void,
    size: u64,
}

// SAFETY: these pointers go only to the host's callbacks, on the thread with which the host itself
// calls the stream, or runs the command.
unsafe impl Send for HostStorage {}
// SAFETY: as above.
unsafe impl Sync for HostStorage {}
// SAFETY: as above.
unsafe impl Send for HostFile {}
// SAFETY: as above.
unsafe impl Sync for HostFile {}

impl HostStorage {
    /// # Safety
    /// The callbacks keep their contracts for as long as the result and its files live.
    pub unsafe fn new(input: Option<&WeirStorage>, output: Option<&WeirOutput>) -> Result<Self> {
        if let Some(input) = input {
            input.open.ok_or_else(|| WeirError::null("storage->open"))?;
            input.read.ok_or_else(|| WeirError::null("storage->read"))?;
        }
        Ok(Self {
            input: input.copied(),
            output: output.map(WeirOutput::checked).transpose()?,
            own: Stores::default(),
        })
    }
}

impl Storage for HostStorage {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        let Some(storage) = self.input else { return self.own.open(location) };
        let (location, mut file, mut size) = (CString::new(location)?, std::ptr::null_mut(), 0);
        let open = storage.open.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: `new`'s caller vouched for the callback, and its arguments outlive the call.
        check(unsafe { open(storage.context, location.as_ptr(), &mut file, &mut size) })?;
        Ok(Arc::new(SharedHostFile(Arc::new(HostFile { storage, file, size }))))
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        match &self.output {
            // SAFETY: `new`'s caller vouched for the callbacks.
            Some(output) => unsafe { output.start(location) },
            None => self.own.create_new(location),
        }
    }
}

/// Pending reads keep the file open.
struct SharedHostFile(Arc<HostFile>);

impl ReadableFile for SharedHostFile {
    fn size(&self) -> u64 {
        self.0.size
    }

    fn preferred_read_size(&self) -> u64 {
        READ_SIZE
    }

    fn submit(&self, range: Range<u64>) -> Box<dyn PendingRead> {
        if let Some(prefetch) = self.0.storage.prefetch {
            // SAFETY: the file is open.
            unsafe {
                prefetch(
                    self.0.storage.context,
                    self.0.file,
                    range.start,
                    (range.end - range.start) as usize,
                )
            };
        }
        Box::new(HostRead(self.0.clone(), range))
    }
}

struct HostRead(Arc<HostFile>, Range<u64>);

impl PendingRead for HostRead {
    fn wait(self: Box<Self>) -> io::Result<Bytes> {
        let (HostFile { storage, file, .. }, range) = (&*self.0, &self.1);
        let mut buffer = vec![0; (range.end - range.start) as usize];
        let read = storage.read.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the file is open, and the buffer has the length that is passed.
        check(unsafe {
            read(storage.context, *file, range.start, buffer.as_mut_ptr(), buffer.len())
        })?;
        Ok(buffer.into())
    }
}

impl Drop for HostFile {
    fn drop(&mut self) {
        if let Some(close) = self.storage.close {
            // SAFETY: the file is open, and nothing else refers to it.
            unsafe { close(self.storage.context, self.file) };
        }
    }
}
