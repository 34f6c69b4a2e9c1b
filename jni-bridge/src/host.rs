//! Calls back into a `weir.spark.Native.Host`, from any thread. When a callback fails, the JVM keeps its
//! exception, and later throws that instead of the placeholder error returned here.

use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use jni::objects::{JByteArray, JObject, JValue};
use jni::refs::Global;
use jni::signature::MethodSignature;
use jni::strings::JNIStr;
use jni::{Env, JavaVM, jni_sig, jni_str};
use serde::Deserialize;
use weir_engine::storage::{
    DiscardingWriter, FileWriter, Listed, LocalStorage, PendingRead, ReadableFile, Storage, Tree,
};

/// A Hadoop file system may be remote, where few large requests beat many small ones.
const READ_SIZE: u64 = 4 << 20;
const WRITE_SIZE: usize = 1 << 20;
/// What the `open` callback returns for a file that does not exist. It equals `Native.Host.ABSENT`.
const ABSENT: i64 = -2;

/// The JVM's side of a task, through which native code gets splits and reads and writes files.
#[derive(Clone)]
pub struct Host {
    vm: JavaVM,
    object: Arc<Global<JObject<'static>>>,
    /// Whether new files are discarded instead of written, as in a dry run.
    pub discards: bool,
}

/// An item of a listing. Its path is relative to the listed folder.
#[derive(Deserialize)]
struct HostEntry {
    path: String,
    kind: EntryKind,
    size: u64,
    millis: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum EntryKind {
    File,
    Folder,
    Link,
}

impl Host {
    /// Takes a global reference to `host`, so that it outlives this JNI call and works on any thread.
    pub fn new(env: &mut Env<'_>, host: &JObject<'_>) -> jni::errors::Result<Self> {
        Ok(Self {
            vm: env.get_java_vm()?,
            object: Arc::new(env.new_global_ref(host)?),
            discards: false,
        })
    }

    /// Returns the next message of the task's input, or `None` at its end.
    pub fn next_input(&self) -> io::Result<Option<Vec<u8>>> {
        Ok(Some(self.bytes(jni_str!("nextInput"), "")?).filter(|message| !message.is_empty()))
    }

    /// Returns the text of the first exception that a callback threw, if any.
    pub fn failure(&self) -> Option<String> {
        let text = self.bytes(jni_str!("failure"), "").ok().filter(|text| !text.is_empty())?;
        Some(String::from_utf8_lossy(&text).into())
    }

    /// Returns the table's `metaData` action at `version`, as JSON.
    pub fn metadata_at(&self, version: u64) -> io::Result<Vec<u8>> {
        self.bytes(jni_str!("metadataAt"), &version.to_string())
    }

    fn call<T>(
        &self,
        work: impl FnOnce(&mut Env<'_>, &JObject<'_>) -> jni::errors::Result<Option<T>>,
    ) -> io::Result<T> {
        let result = self.vm.attach_current_thread(|env| work(env, self.object.as_obj()));
        result.map_err(io::Error::other)?.ok_or_else(|| io::Error::other("the JVM failed"))
    }

    fn bytes(&self, method: &JNIStr, argument: &str) -> io::Result<Vec<u8>> {
        self.call(|env, host| {
            let argument = env.new_string(argument)?;
            let bytes = env
                .call_method(
                    host,
                    method,
                    jni_sig!("(Ljava/lang/String;)[B"),
                    &[JValue::Object(&argument)],
                )?
                .l()?;
            let bytes = env.cast_local::<JByteArray<'_>>(bytes)?;
            (!bytes.is_null()).then(|| env.convert_byte_array(&bytes)).transpose()
        })
    }

    fn tree(&self, method: &JNIStr, folder: &str) -> io::Result<Tree> {
        let entries: Option<Vec<HostEntry>> = serde_json::from_slice(&self.bytes(method, folder)?)?;
        let mut tree = Tree::default();
        for entry in entries.ok_or(io::ErrorKind::NotFound)? {
            let listed = Listed {
                location: format!("{}/{}", folder.trim_end_matches('/'), entry.path),
                size: entry.size,
                modified: SystemTime::UNIX_EPOCH + Duration::from_millis(entry.millis),
            };
            match entry.kind {
                EntryKind::File => tree.files.push(listed),
                EntryKind::Folder => tree.folders.push(listed),
                EntryKind::Link => tree.links.push(listed.location),
            }
        }
        Ok(tree)
    }

    fn on_location(&self, method: &JNIStr, location: &str) -> io::Result<i64> {
        let number = self.call(|env, host| {
            let location = env.new_string(location)?;
            let number = env
                .call_method(
                    host,
                    method,
                    jni_sig!("(Ljava/lang/String;)J"),
                    &[JValue::Object(&location)],
                )?
                .j()?;
            Ok(Some(number).filter(|&number| number >= 0 || number == ABSENT))
        })?;
        if number == ABSENT { Err(io::ErrorKind::NotFound.into()) } else { Ok(number) }
    }

    fn on_file(
        &self,
        method: &JNIStr,
        signature: MethodSignature<'_, '_>,
        arguments: &[i64],
    ) -> io::Result<i64> {
        let arguments: Vec<_> = arguments.iter().copied().map(JValue::Long).collect();
        self.call(|env, host| {
            Ok(Some(env.call_method(host, method, &signature, &arguments)?.j()?)
                .filter(|&number| number >= 0))
        })
    }
}

impl Storage for Host {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        if location.starts_with('/') {
            return LocalStorage.open(location);
        }
        let file = Arc::new(Opened {
            host: self.clone(),
            number: self.on_location(jni_str!("open"), location)?,
        });
        Ok(Arc::new(HostInput {
            size: self.on_file(jni_str!("size"), jni_sig!("(J)J"), &[file.number])? as u64,
            file,
        }))
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        if self.discards {
            return Ok(Box::new(DiscardingWriter));
        }
        let file =
            Opened { host: self.clone(), number: self.on_location(jni_str!("create"), location)? };
        Ok(Box::new(HostOutput(BufWriter::with_capacity(WRITE_SIZE, file))))
    }

    /// Lists only the files directly in the folder.
    fn list_after(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        let mut files = self.tree(jni_str!("list"), folder)?.files;
        files.retain(|file| *file.location > *after);
        Ok(files)
    }

    fn walk(&self, folder: &str) -> io::Result<Tree> {
        // Hadoop's local file system follows links, and does not tell them from files.
        if folder.starts_with('/') {
            return LocalStorage.walk(folder);
        }
        self.tree(jni_str!("walk"), folder)
    }

    fn delete(&self, location: &str) -> io::Result<()> {
        self.on_location(jni_str!("delete"), location).map(drop)
    }
}

/// The number of an open stream or a pending read in the JVM. Dropping it releases that object.
struct Opened {
    host: Host,
    number: i64,
}

impl Drop for Opened {
    fn drop(&mut self) {
        // The host closes whatever is left when its task ends.
        let _ = self.host.on_file(jni_str!("release"), jni_sig!("(J)J"), &[self.number]);
    }
}

impl Write for Opened {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let arguments = [
            self.number,
            bytes.as_ptr().expose_provenance() as i64,
            bytes.len().min(WRITE_SIZE) as i64,
        ];
        Ok(self.host.on_file(jni_str!("write"), jni_sig!("(JJJ)J"), &arguments)? as usize)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct HostOutput(BufWriter<Opened>);

impl Write for HostOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl FileWriter for HostOutput {
    fn finish(self: Box<Self>) -> io::Result<()> {
        let file = self.0.into_inner().map_err(io::IntoInnerError::into_error)?;
        file.host.on_file(jni_str!("finish"), jni_sig!("(J)J"), &[file.number]).map(drop)
    }
}

struct HostInput {
    file: Arc<Opened>,
    size: u64,
}

impl ReadableFile for HostInput {
    fn size(&self) -> u64 {
        self.size
    }

    fn preferred_read_size(&self) -> u64 {
        READ_SIZE
    }

    fn submit(&self, range: Range<u64>) -> Box<dyn PendingRead> {
        let (host, length) = (&self.file.host, range.end - range.start);
        let arguments = [self.file.number, range.start as i64, length as i64];
        let number = host.on_file(jni_str!("startRead"), jni_sig!("(JJJ)J"), &arguments);
        Box::new(Read {
            started: number.map(|number| Opened { host: host.clone(), number }),
            length: length as usize,
            _file: self.file.clone(),
        })
    }
}

/// A pending read. The JVM reads into its own buffer, so a read that is dropped cannot write to native
/// memory.
struct Read {
    started: io::Result<Opened>,
    length: usize,
    /// Keeps the stream open.
    _file: Arc<Opened>,
}

impl PendingRead for Read {
    fn wait(self: Box<Self>) -> io::Result<Bytes> {
        let (read, mut bytes) = (self.started?, vec![0u8; self.length]);
        let arguments = [read.number, bytes.as_mut_ptr().expose_provenance() as i64];
        read.host.on_file(jni_str!("finishRead"), jni_sig!("(JJ)J"), &arguments)?;
        Ok(bytes.into())
    }
}
