//! Exports record batches as an Arrow C stream. The arrow crate's own stream is not used, because it catches
//! no panics and can report only four error codes.

mod errno;

use std::ffi::{CString, c_char, c_int};
use std::fmt::Display;

use arrow::array::{Array, RecordBatch, StructArray};
use arrow::datatypes::SchemaRef;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow::ffi_stream::FFI_ArrowArrayStream;
use weir_engine::{Error, Result, catch_panic};

pub use errno::NoSplit;
use errno::errno;

/// The state behind an exported Arrow C stream. After a failure, it reports that failure from then on.
pub struct Batches {
    schema: SchemaRef,
    /// The remaining batches, or the first failure once there has been one.
    source: Result<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>, Failure>,
}

#[derive(Default)]
struct Failure {
    errno: c_int,
    message: CString,
}

impl Batches {
    pub fn new(
        schema: SchemaRef,
        source: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self { schema, source: Ok(Box::new(source)) }
    }

    /// Moves the batches into a C stream, whose `release` callback frees them.
    pub fn into_stream(self) -> FFI_ArrowArrayStream {
        // SAFETY: each callback takes the private data as the `Batches` that it is, which may move
        // between threads, and `release` frees it once.
        unsafe {
            FFI_ArrowArrayStream::new_unchecked(
                Some(get_schema),
                Some(get_next),
                Some(get_last_error),
                Some(release),
                Box::into_raw(Box::new(self)).cast(),
            )
        }
    }

    /// Returns the next batch as a C array, or an errno. A released array marks the end of the stream.
    fn next_array(&mut self) -> Result<FFI_ArrowArray, c_int> {
        let source = self.source.as_mut().map_err(|failure| failure.errno)?;
        let export = |batch| FFI_ArrowArray::new(&StructArray::from(batch).into_data());
        let next = || Ok(source.next().transpose()?.map_or_else(FFI_ArrowArray::empty, export));
        let next = catch_panic(next).unwrap_or_else(|panic| Err(Error::Internal(panic)));
        next.map_err(|error| self.fail(&error))
    }

    fn fail(&mut self, error: &Error) -> c_int {
        let errno = errno(error);
        self.stop(Failure { errno, message: c_string(error) });
        errno
    }

    fn stop(&mut self, failure: Failure) {
        let source = std::mem::replace(&mut self.source, Err(failure));
        // A panic during the clean-up is ignored, because there is no caller to report it to.
        let _ = catch_panic(|| drop(source));
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        self.stop(Failure::default());
    }
}

/// Converts a message to a C string. Zero bytes are escaped, since a message can quote a table's data.
pub fn c_string(text: impl Display) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

/// # Safety
/// `stream` came from `into_stream`, is not released, and is in use on no other thread.
unsafe fn batches<'a>(stream: *mut FFI_ArrowArrayStream) -> &'a mut Batches {
    // SAFETY: the caller vouches for the stream, whose private data is a `Batches`.
    unsafe { &mut *(*stream).private_data().cast() }
}

unsafe extern "C" fn get_schema(
    stream: *mut FFI_ArrowArrayStream,
    out: *mut FFI_ArrowSchema,
) -> c_int {
    // SAFETY: Arrow's interface has the host pass its live stream, and a writable `out`.
    unsafe {
        let batches = batches(stream);
        match FFI_ArrowSchema::try_from(&*batches.schema) {
            Ok(schema) => out.write_unaligned(schema),
            Err(error) => return batches.fail(&error.into()),
        }
    }
    0
}

unsafe extern "C" fn get_next(
    stream: *mut FFI_ArrowArrayStream,
    out: *mut FFI_ArrowArray,
) -> c_int {
    // SAFETY: as in `get_schema`.
    unsafe { batches(stream).next_array().map(|array| out.write_unaligned(array)) }
        .err()
        .unwrap_or(0)
}

unsafe extern "C" fn get_last_error(stream: *mut FFI_ArrowArrayStream) -> *const c_char {
    // SAFETY: as in `get_schema`.
    let failure = unsafe { batches(stream) }.source.as_ref().err();
    failure.map_or(std::ptr::null(), |failure| failure.message.as_ptr())
}

unsafe extern "C" fn release(stream: *mut FFI_ArrowArrayStream) {
    // SAFETY: the private data came from `Box::into_raw`. Writing over the stream marks it as
    // released, and does not drop it a second time.
    unsafe {
        drop(Box::from_raw((*stream).private_data().cast::<Batches>()));
        stream.write(FFI_ArrowArrayStream::empty());
    }
}

#[test]
fn a_panic_becomes_an_error_that_stays() {
    let source = std::iter::from_fn(|| panic!("a zero \0 byte"));
    let mut batches = Batches::new(arrow::datatypes::Schema::empty().into(), source);
    for _ in 0..2 {
        assert_eq!(batches.next_array().err(), Some(libc::ENOTRECOVERABLE));
        let message = batches.source.as_ref().err().unwrap().message.to_string_lossy();
        assert!(message.ends_with("a zero \\0 byte"), "{message}");
    }
}
