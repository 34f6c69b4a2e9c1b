//! Encodes columns through the parquet crate. It makes the pages, and Weir compresses and checksums them.

use std::fmt;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowLeafColumn, ArrowRowGroupWriterFactory, PageKey, PageStore,
    PageStoreArgs, PageStoreFactory,
};
use parquet::errors::ParquetError;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::TypePtr;

use super::Codec;
use crate::Result;
use crate::file::{Chunk, compress};

/// Makes the encoders of each row group.
pub struct StockFactory {
    factory: ArrowRowGroupWriterFactory,
    stores: Arc<CollectorFactory>,
}

/// Encodes one column chunk.
pub struct StockEncoder {
    writer: ArrowColumnWriter,
    pages: PageCollector,
}

impl StockFactory {
    /// `stored` is the Parquet schema of the columns of `schema`.
    pub fn new(schema: SchemaRef, stored: TypePtr, codec: Codec) -> Result<Self> {
        // The parquet crate makes encoders only for the columns of a file, so give it a file that is never written.
        let idle = SerializedFileWriter::new(io::sink(), stored, Arc::default())?;
        let stores = Arc::new(CollectorFactory { codec, made: Mutex::default() });
        let factory = ArrowRowGroupWriterFactory::try_new(&idle, schema)?
            .with_page_store_factory(stores.clone());
        Ok(Self { factory, stores })
    }

    /// Returns a new encoder for each leaf, in the schema's order.
    pub fn encoders(&self) -> Result<impl Iterator<Item = StockEncoder> + use<>> {
        let writers = self.factory.create_column_writers(0)?.into_iter();
        let pages = std::mem::take(&mut *lock(&self.stores.made));
        Ok(writers.zip(pages).map(|(writer, pages)| StockEncoder { writer, pages }))
    }
}

impl StockEncoder {
    pub fn write(&mut self, leaf: &ArrowLeafColumn) -> Result<()> {
        Ok(self.writer.write(leaf)?)
    }

    /// Estimates the memory that the encoder holds, including its finished pages.
    pub fn memory_bytes(&self) -> usize {
        self.writer.memory_size()
    }

    /// Estimates the chunk's size in the file if it ended now.
    pub fn stored_bytes(&self) -> usize {
        let (all, done) = (self.writer.get_estimated_total_bytes(), lock(&self.pages.done));
        all.saturating_sub(done.encoded_bytes) + done.chunk.stored_bytes()
    }

    /// Finishes the chunk, and writes it as the next column of `group`.
    pub fn append_to<W: Write + Send>(
        self,
        group: &mut SerializedRowGroupWriter<'_, W>,
    ) -> Result<()> {
        let mut described = self.writer.close()?.close().clone();
        described.metadata =
            described.metadata.into_builder().set_compression_codec(self.pages.codec).build()?;
        std::mem::take(&mut lock(&self.pages.done).chunk).append_to(group, described)
    }
}

/// Gives each leaf's encoder a store, and keeps a handle to it.
struct CollectorFactory {
    codec: Codec,
    made: Mutex<Vec<PageCollector>>,
}

/// Compresses and collects one leaf's pages. The parquet crate calls `put` with each page's header, and then its body.
#[derive(Clone)]
struct PageCollector {
    codec: Codec,
    header: Option<Bytes>,
    done: Arc<Mutex<FinishedPages>>,
}

#[derive(Default)]
struct FinishedPages {
    chunk: Chunk,
    /// The size of the chunk's pages before compression.
    encoded_bytes: usize,
}

impl fmt::Debug for CollectorFactory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stores of {} pages", self.codec)
    }
}

impl PageStoreFactory for CollectorFactory {
    fn create(&self, _: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>, ParquetError> {
        let pages = PageCollector { codec: self.codec, header: None, done: Arc::default() };
        lock(&self.made).push(pages.clone());
        Ok(Box::new(pages))
    }
}

impl PageStore for PageCollector {
    fn put(&mut self, bytes: Bytes) -> Result<PageKey, ParquetError> {
        let mut done = lock(&self.done);
        done.encoded_bytes += bytes.len();
        match self.header.take() {
            None => self.header = Some(bytes),
            Some(header) => compress(self.codec, bytes)
                .and_then(|body| done.chunk.add_encoded(&header, body))
                .map_err(|error| ParquetError::External(error.into()))?,
        }
        Ok(PageKey::new(0))
    }

    fn take(&mut self, _: PageKey) -> Result<Bytes, ParquetError> {
        Err(ParquetError::General("pages leave their store only as a whole chunk".into()))
    }

    fn memory_size(&self) -> usize {
        lock(&self.done).chunk.stored_bytes()
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
