//! Converts the engine's batches to Arrow record batches of the documented output types. By
//! default, their buffers hold no bytes of deleted or filtered rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::Buffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Schema, SchemaRef};

use super::scrub::{scrub, without_null_bytes};
use super::{Batch, nested};
use crate::kernels::Simd;
use crate::types::{DataType, Field, Strings, arrow_fields};
use crate::{Error, Result};

/// Converts batches to Arrow for a host. It checks that strings are UTF-8, and remembers the
/// buffers that it has checked.
#[derive(Debug, Clone)]
pub struct Exporter {
    fields: Arc<[Field]>,
    schema: SchemaRef,
    /// For each column, the buffers already found to be ASCII. One dictionary backs many
    /// batches, so this avoids checking it again.
    ascii: Vec<Vec<Buffer>>,
    shares_pages: bool,
    simd: Simd,
}

impl Exporter {
    pub fn new(fields: Arc<[Field]>) -> Self {
        let schema = Arc::new(Schema::new(arrow_fields(&fields, Strings::Views)));
        Self {
            ascii: vec![Vec::new(); fields.len()],
            fields,
            schema,
            shares_pages: false,
            simd: Simd::from_environment(),
        }
    }

    /// Skips the copy that removes other rows' bytes. Use this only for batches that never leave
    /// Weir: they share memory with their source pages, which also hold deleted rows.
    pub fn sharing_pages(self) -> Self {
        Self { shares_pages: true, ..self }
    }

    /// Exports `Utf8` and `Binary` arrays, for hosts that do not support Arrow's view types. This copies the strings.
    pub fn with_offsets(self) -> Self {
        let schema = Arc::new(Schema::new(arrow_fields(&self.fields, Strings::Offsets)));
        Self { schema, ..self }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Converts `batch` to a record batch of [`Self::schema`]. Fails if a string is not valid UTF-8.
    pub fn export(&mut self, batch: &Batch) -> Result<RecordBatch> {
        let columns = self.fields.iter().zip(self.schema.fields()).zip(&batch.columns);
        let columns = columns.zip(&mut self.ascii).map(|(((field, exported), array), ascii)| {
            let known = std::mem::take(ascii);
            let mut column =
                ColumnExporter { name: &field.name, known: &known, ascii, simd: self.simd };
            // The cast to offsets copies only the values' own bytes.
            let is_copied = matches!(exported.data_type(), Arrow::Utf8 | Arrow::Binary);
            let array =
                if self.shares_pages || is_copied { array.clone() } else { scrub(array, None)? };
            Ok(cast(&column.export(&array, &field.data_type)?, exported.data_type())?)
        });
        let columns = columns.collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

struct ColumnExporter<'a> {
    name: &'a str,
    known: &'a [Buffer],
    ascii: &'a mut Vec<Buffer>,
    simd: Simd,
}

impl ColumnExporter<'_> {
    fn export(&mut self, array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
        match data_type {
            DataType::String => self.strings(array.as_binary_view().clone()),
            DataType::Array(element) => {
                let lists = array.as_list::<i32>();
                nested::lists(lists.offsets(), self.export(lists.values(), element)?, lists.nulls())
            }
            DataType::Map(key, value) => {
                let maps = array.as_map();
                let (keys, values) =
                    (self.export(maps.keys(), key)?, self.export(maps.values(), value)?);
                nested::maps(maps.offsets(), keys, values, maps.nulls())
            }
            DataType::Struct(fields) => self.structs(array, fields),
            DataType::Variant => self.structs(array, &crate::types::variant_fields()),
            _ => Ok(array.clone()),
        }
    }

    fn structs(&mut self, array: &ArrayRef, fields: &[Field]) -> Result<ArrayRef> {
        let children = array.as_struct().columns().iter().zip(fields);
        let children = children.map(|(child, field)| self.export(child, &field.data_type));
        nested::structs(fields, children.collect::<Result<_>>()?, array.nulls(), array.len())
    }

    fn strings(&mut self, bytes: BinaryViewArray) -> Result<ArrayRef> {
        let is_ascii = bytes.data_buffers().iter().all(|buffer| self.is_ascii(buffer))
            && self.simd.inline_is_ascii(bytes.views());
        // A page of ASCII text can fail the check above, because a length prefix of 128 or more is not ASCII.
        let bytes = if is_ascii { bytes } else { without_null_bytes(&bytes, bytes.nulls()) };
        if !is_ascii && !bytes.bytes_iter().all(is_utf8) {
            return Err(Error::Unsupported(format!(
                "Arrow strings that are not UTF-8, and column `{}` holds one. \
                 Leave the column out, or write CSV, which keeps the bytes",
                self.name
            )));
        }
        // SAFETY: every view, also that of a NULL, was just found to be ASCII or UTF-8.
        Ok(Arc::new(unsafe { bytes.to_string_view_unchecked() }))
    }

    fn is_ascii(&mut self, buffer: &Buffer) -> bool {
        let ascii = self.known.iter().any(|known| known.ptr_eq(buffer)) || buffer.is_ascii();
        // A slice of a page does not come again, and remembering it would keep the page alive.
        if ascii && buffer.len() > buffer.capacity() / 2 {
            self.ascii.push(buffer.clone());
        }
        ascii
    }
}

fn is_utf8(string: &[u8]) -> bool {
    // Most strings are ASCII, and for a short one that test is cheaper than starting the UTF-8 validator.
    string.is_ascii() || simdutf8::basic::from_utf8(string).is_ok()
}
