//! Reads the current split's file: directly when it is local, and otherwise through Hadoop.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use jni::objects::{JObject, JValue};
use jni::refs::Global;
use jni::{Env, JavaVM, jni_sig, jni_str};
use weir_engine::storage::{FileWriter, LocalStorage, PendingRead, ReadableFile, Storage};

/// A Hadoop file system may be remote, where few large reads beat many small ones.
const READ_SIZE: u64 = 4 << 20;

#[derive(Default)]
pub struct Files(Mutex<Option<JvmFile>>);

impl Files {
    pub fn set(&self, file: Option<JvmFile>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = file;
    }
}

impl Storage for Files {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        match &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(file) => Ok(Arc::new(file.clone())),
            None => LocalStorage.open(location),
        }
    }

    fn create_new(&self, _: &str) -> io::Result<Box<dyn FileWriter>> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "a scan writes no files"))
    }
}

/// A `weir.spark.Native.File`.
#[derive(Clone)]
pub struct JvmFile {
    vm: JavaVM,
    object: Arc<Global<JObject<'static>>>,
    size: u64,
}

impl JvmFile {
    pub fn new(env: &mut Env<'_>, file: &JObject<'_>) -> jni::errors::Result<Self> {
        let size = env.call_method(file, jni_str!("size"), jni_sig!("()J"), &[])?.j()? as u64;
        Ok(Self { vm: env.get_java_vm()?, object: Arc::new(env.new_global_ref(file)?), size })
    }
}

impl ReadableFile for JvmFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn preferred_read_size(&self) -> u64 {
        READ_SIZE
    }

    fn submit(&self, range: Range<u64>) -> Box<dyn PendingRead> {
        Box::new(JvmRead(self.clone(), range))
    }
}

/// It runs when it is waited for, on the task's thread, which has Spark's context and class loader.
struct JvmRead(JvmFile, Range<u64>);

impl PendingRead for JvmRead {
    fn wait(self: Box<Self>) -> io::Result<Bytes> {
        let Self(file, range) = *self;
        let mut bytes = vec![0u8; (range.end - range.start) as usize];
        let (address, length) = (bytes.as_mut_ptr().expose_provenance(), bytes.len());
        let arguments = [range.start as i64, address as i64, length as i64].map(JValue::Long);
        let read = file.vm.attach_current_thread(|env| {
            env.call_method(file.object.as_obj(), jni_str!("read"), jni_sig!("(JJJ)Z"), &arguments)?
                .z()
        });
        match read.map_err(io::Error::other)? {
            true => Ok(bytes.into()),
            // The JVM has kept the exception, and throws it in place of this.
            false => Err(io::Error::other("the file system failed")),
        }
    }
}
