//! Local storage that notes what is asked of it.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use weir_engine::batch::Batch;
use weir_engine::storage::{FileWriter, Listed, LocalStorage, PendingRead, ReadableFile, Storage};
use weir_planner::{Command, Request, ScanRequest};
use weir_table::{AsOf, Encoder, Query, Session, Stream, Table};

#[derive(Debug, Clone, Default)]
pub struct Record {
    /// The names of the files opened, apart from the log's.
    pub opened: Vec<String>,
    pub ranges: Vec<Range<u64>>,
    /// Reads that are submitted, and neither waited for nor dropped.
    pub in_flight: usize,
    /// The most that were in flight when one was waited for.
    pub most_in_flight: usize,
}

#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<Record>>);

impl Record {
    pub fn bytes(&self) -> u64 {
        self.ranges.iter().map(|range| range.end - range.start).sum()
    }
}

#[derive(Clone)]
pub struct CountRows;

impl Encoder for CountRows {
    type Output = usize;

    fn encode(&mut self, batch: Batch) -> weir_engine::Result<usize> {
        Ok(batch.rows)
    }

    fn bytes(_: &usize) -> usize {
        4 << 20
    }
}

impl Recorder {
    pub fn record(&self) -> Record {
        self.0.lock().unwrap().clone()
    }

    pub fn start(
        &self,
        table: &Path,
        scan: ScanRequest,
        threads: usize,
    ) -> (Stream<CountRows>, Session) {
        let session = Session::new(Arc::new(self.clone()), threads.try_into().ok(), None);
        let table = Table::open(table.to_str().unwrap(), AsOf::Latest, &session).unwrap();
        let query = Query::plan(&table, &Request::new(Command::Scan(scan))).unwrap();
        (query.run(CountRows).unwrap(), session)
    }

    /// The number of rows, and what was read for them.
    pub fn scan(table: &Path, scan: ScanRequest, threads: usize) -> (usize, Record) {
        let recorder = Self::default();
        let rows = recorder.start(table, scan, threads).0.map(Result::unwrap).sum();
        (rows, recorder.record())
    }
}

impl Storage for Recorder {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadableFile>> {
        let file = LocalStorage.open(location)?;
        if location.contains("_delta_log") {
            return Ok(file);
        }
        self.0.lock().unwrap().opened.push(location.rsplit('/').next().unwrap().into());
        Ok(Arc::new(RecordedFile(file, self.clone())))
    }

    fn create_new(&self, location: &str) -> io::Result<Box<dyn FileWriter>> {
        LocalStorage.create_new(location)
    }

    fn list_after(&self, folder: &str, after: &str) -> io::Result<Vec<Listed>> {
        LocalStorage.list_after(folder, after)
    }
}

struct RecordedFile(Arc<dyn ReadableFile>, Recorder);

impl ReadableFile for RecordedFile {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn preferred_read_size(&self) -> u64 {
        32 << 10
    }

    fn submit(&self, range: Range<u64>) -> Box<dyn PendingRead> {
        let mut record = self.1.0.lock().unwrap();
        record.ranges.push(range.clone());
        record.in_flight += 1;
        Box::new(RecordedRead(self.0.submit(range), InFlight(self.1.clone())))
    }
}

/// Counts as in flight until it is dropped.
struct InFlight(Recorder);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.0.lock().unwrap().in_flight -= 1;
    }
}

struct RecordedRead(Box<dyn PendingRead>, InFlight);

impl PendingRead for RecordedRead {
    fn wait(self: Box<Self>) -> io::Result<Bytes> {
        let mut record = self.1.0.0.lock().unwrap();
        record.most_in_flight = record.most_in_flight.max(record.in_flight);
        drop(record);
        self.0.wait()
    }
}
