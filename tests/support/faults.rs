//! Local storage on which one chosen step of writing fails.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use weir_engine::storage::{FileWriter, Listed, LocalStorage, ReadableFile, Storage};
use weir_table::Session;

#[derive(Clone)]
pub struct Faulty {
    steps: Arc<AtomicUsize>,
    failing_step: usize,
    /// Whether everything fails from then on, as when the storage is cut off.
    lasting: bool,
}

impl Faulty {
    pub fn new(failing_step: usize, lasting: bool) -> Self {
        Self { steps: Arc::default(), failing_step, lasting }
    }

    pub fn session(&self) -> Session {
        Session::new(Arc::new(self.clone()), 1.try_into().ok(), None)
    }

    pub fn has_failed(&self) -> bool {
        self.steps.load(Ordering::Relaxed) > self.failing_step
    }

    fn reachable(&self) -> io::Result<()> {
        if self.lasting && self.has_failed() {
            Err(io::ErrorKind::NotConnected.into())
        } else {
            Ok(())
        }
    }

    fn step(&self) -> io::Result<()> {
        self.reachable()?;
        let fails = self.steps.fetch_add(1, Ordering::Relaxed) == self.failing_step;
        if fails { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn start(
        &self,
        file: impl FnOnce() -> io::Result<Box<dyn FileWriter>>,
    ) -> io::Result<Box<dyn FileWriter>> {
        self.step()?;
        Ok(Box::new(FaultyFile(file()?, self.clone(), false)))
    }
}

impl Storage for Faulty {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        self.reachable().and_then(|()| LocalStorage.open(location))
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        self.start(|| LocalStorage.create_new(location))
    }

    fn replace(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        self.start(|| LocalStorage.replace(location))
    }

    fn list_after(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        self.reachable().and_then(|()| LocalStorage.list_after(folder, after))
    }

    fn delete(&self, location: &str) -> io::Result<()> {
        self.reachable().and_then(|()| LocalStorage.delete(location))
    }
}

/// Of its writes, only the first is a step.
struct FaultyFile(Box<dyn FileWriter>, Faulty, bool);

impl Write for FaultyFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.2, true) {
            self.1.step()?;
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl FileWriter for FaultyFile {
    /// The second step reports a failure although the file is there.
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.1.step()?;
        self.0.finish()?;
        self.1.step()
    }
}
