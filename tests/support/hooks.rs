//! Local storage that runs a test's code before each call, so that the test can fail it or act in between.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use weir_engine::storage::{FileWriter, Listed, LocalStorage, ReadableFile, Storage, Tree};
use weir_table::Session;

/// A call that is about to be made. A path is its location, or in a pattern the end of one.
#[derive(Debug, Clone, PartialEq)]
pub enum Call {
    Walk,
    /// A new file is to get its name.
    Finish(String),
    /// It has got its name, and the writer has not been told yet.
    Finished(String),
    Other,
}

impl Call {
    pub fn is(&self, pattern: &Self) -> bool {
        match (self, pattern) {
            (Self::Finish(path), Self::Finish(end))
            | (Self::Finished(path), Self::Finished(end)) => path.ends_with(end),
            _ => self == pattern,
        }
    }
}

type Hook = dyn FnMut(Call) -> io::Result<()> + Send;

#[derive(Clone)]
struct Hooked {
    hook: Arc<Mutex<Hook>>,
    calls: Arc<AtomicUsize>,
}

/// Returns a session with one thread, and a function that tells how many calls it has made.
pub fn hooked(
    hook: impl FnMut(Call) -> io::Result<()> + Send + 'static,
) -> (Session, impl Fn() -> usize) {
    let storage = Hooked { hook: Arc::new(Mutex::new(hook)), calls: Arc::default() };
    let calls = storage.calls.clone();
    (Session::new(Arc::new(storage), 1.try_into().ok(), None), move || {
        calls.load(Ordering::Relaxed)
    })
}

/// A session that runs `others` once, at the first call that fits `moment`.
pub fn paused_at(moment: Call, others: impl FnOnce() + Send + 'static) -> Session {
    let mut others = Some(others);
    let hook = move |call: Call| {
        others.take_if(|_| call.is(&moment)).into_iter().for_each(|others| others());
        Ok(())
    };
    hooked(hook).0
}

impl Hooked {
    fn before(&self, call: Call) -> io::Result<LocalStorage> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        self.hook.lock().unwrap()(call).map(|()| LocalStorage)
    }
}

impl Storage for Hooked {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        self.before(Call::Other)?.open(location)
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        let file = self.before(Call::Other)?.create_new(location)?;
        Ok(Box::new(HookedFile { file, location: location.into(), storage: self.clone() }))
    }

    fn replace(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        self.before(Call::Other)?.replace(location)
    }

    fn list_after(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        self.before(Call::Other)?.list_after(folder, after)
    }

    fn walk(&self, folder: &str) -> io::Result<Tree> {
        self.before(Call::Walk)?.walk(folder)
    }

    fn real_location(&self, location: &str) -> io::Result<String> {
        self.before(Call::Other)?.real_location(location)
    }

    fn delete(&self, location: &str) -> io::Result<()> {
        self.before(Call::Other)?.delete(location)
    }
}

struct HookedFile {
    file: Box<dyn FileWriter>,
    location: String,
    storage: Hooked,
}

impl Write for HookedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl FileWriter for HookedFile {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.storage.before(Call::Finish(self.location.clone()))?;
        self.file.finish()?;
        self.storage.before(Call::Finished(self.location)).map(drop)
    }
}
