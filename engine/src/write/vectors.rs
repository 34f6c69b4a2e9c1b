//! Stores new deletion vectors, many to a file.

use std::io::Write;
use std::sync::Arc;

use roaring::RoaringTreemap;
use uuid::Uuid;

use super::file::naming;
use crate::Result;
use crate::dv::{Descriptor, FileEncoder, encode};
use crate::exec::{Context, Counter};

/// A file of deletion vectors ends once it reaches this size, as in Delta.
const TARGET_BYTES: u64 = 2 << 20;

/// Appends deletion vectors to a new file, and returns a descriptor for each.
pub struct VectorWriter {
    root: String,
    context: Arc<Context>,
    file: Option<(Uuid, FileEncoder)>,
}

impl VectorWriter {
    /// `root` is the location of the table's folder, where the files are written.
    pub fn new(root: &str, context: &Arc<Context>) -> Self {
        Self { root: root.into(), context: context.clone(), file: None }
    }

    /// Adds a deletion vector of `rows`. Its descriptor is valid only once [`finish`](Self::finish) has succeeded.
    pub fn add(&mut self, rows: RoaringTreemap) -> Result<Descriptor> {
        let (cardinality, payload) = (rows.len(), encode(rows)?);
        let (id, file) = self.file.get_or_insert_with(|| (Uuid::new_v4(), FileEncoder::default()));
        let offset = file.append(&payload)?;
        let descriptor = Descriptor {
            storage_type: "u".into(),
            path_or_inline: z85::encode(id),
            offset: Some(offset as i64),
            size_in_bytes: payload.len() as i64,
            cardinality: cardinality as i64,
        };
        if offset + payload.len() as u64 >= TARGET_BYTES {
            self.finish()?;
        }
        Ok(descriptor)
    }

    /// Writes the buffered vectors, if there are any, as one file. A later [`add`](Self::add) starts a new file.
    pub fn finish(&mut self) -> Result<()> {
        let Some((id, file)) = self.file.take() else { return Ok(()) };
        let (location, bytes) = (format!("{}/deletion_vector_{id}.bin", self.root), file.finish());
        self.context.metrics.add(Counter::BytesWritten, bytes.len() as u64);
        naming(&location, || {
            let mut file = self.context.storage.create_new(&location)?;
            file.write_all(&bytes)?;
            Ok(file.finish()?)
        })
    }
}
