//! Encodes a row group. The parquet crate makes its pages, and Weir compresses and checksums them.

use std::fmt;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::ArrayRef;
use arrow::compute::cast;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, PageKey, PageStore, PageStoreArgs,
    PageStoreFactory, compute_leaves,
};
use parquet::errors::ParquetError;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::TypePtr;

use super::Codec;
use crate::Result;
use crate::file::{Chunk, compress};

pub struct GroupEncoder {
    schema: SchemaRef,
    factory: ArrowRowGroupWriterFactory,
    stores: Arc<Stores>,
    /// Empty when no row group is in progress.
    leaves: Vec<LeafEncoder>,
}

pub struct LeafEncoder {
    writer: ArrowColumnWriter,
    pages: Pages,
}

impl GroupEncoder {
    /// `stored` is the Parquet schema of the columns of `schema`.
    pub fn new(schema: SchemaRef, stored: TypePtr, codec: Codec) -> Result<Self> {
        // The parquet crate makes encoders only for the columns of a file, so it is shown an idle one.
        let idle = SerializedFileWriter::new(io::sink(), stored, Arc::default())?;
        let stores = Arc::new(Stores { codec, made: Mutex::default() });
        let factory = ArrowRowGroupWriterFactory::try_new(&idle, schema.clone())?
            .with_page_store_factory(stores.clone());
        Ok(Self { schema, factory, stores, leaves: Vec::new() })
    }

    pub fn write<'a>(&mut self, columns: impl Iterator<Item = &'a ArrayRef>) -> Result<()> {
        if self.is_empty() {
            let writers = self.factory.create_column_writers(0)?.into_iter();
            let pages = std::mem::take(&mut *lock(&self.stores.made));
            self.leaves =
                writers.zip(pages).map(|(writer, pages)| LeafEncoder { writer, pages }).collect();
        }
        let mut encoders = self.leaves.iter_mut();
        for (column, field) in columns.zip(self.schema.fields()) {
            let leaves = compute_leaves(field, &cast(column, field.data_type())?)?;
            for (leaf, encoder) in leaves.iter().zip(&mut encoders) {
                encoder.writer.write(leaf)?;
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.leaves.is_empty()
    }

    pub fn memory_bytes(&self) -> usize {
        self.leaves.iter().map(|leaf| leaf.writer.memory_size()).sum()
    }

    /// About the size that the row group would have in its file if it ended here.
    pub fn stored_bytes(&self) -> usize {
        let of_leaf = |leaf: &LeafEncoder| {
            let (all, done) = (leaf.writer.get_estimated_total_bytes(), lock(&leaf.pages.done));
            all.saturating_sub(done.encoded_bytes) + done.chunk.stored_bytes()
        };
        self.leaves.iter().map(of_leaf).sum()
    }

    /// Ends the row group, and returns its leaves in the schema's order.
    pub fn take_leaves(&mut self) -> impl Iterator<Item = LeafEncoder> {
        self.leaves.drain(..)
    }
}

impl LeafEncoder {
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
struct Stores {
    codec: Codec,
    made: Mutex<Vec<Pages>>,
}

/// Takes one leaf's pages from the parquet crate, which puts each header and then its body.
#[derive(Clone)]
struct Pages {
    codec: Codec,
    header: Option<Bytes>,
    done: Arc<Mutex<Finished>>,
}

#[derive(Default)]
struct Finished {
    chunk: Chunk,
    /// The size of its pages before compression.
    encoded_bytes: usize,
}

impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stores of {} pages", self.codec)
    }
}

impl PageStoreFactory for Stores {
    fn create(&self, _: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>, ParquetError> {
        let pages = Pages { codec: self.codec, header: None, done: Arc::default() };
        lock(&self.made).push(pages.clone());
        Ok(Box::new(pages))
    }
}

impl PageStore for Pages {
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
