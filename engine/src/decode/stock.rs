//! Reads one column with the parquet crate's decoder, from pages that Weir fetches and checks.
//!
//! The crate is given a synthetic schema: only the requested leaves, without annotations, and with
//! every list and map as a standard list. Required groups add no levels, so this schema describes
//! the same bytes as the file's. All of Spark's rules about types therefore stay in [`Reading`].

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{ConvertedType, Repetition, Type as Physical};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use super::reading::{Kind, Leaf, Reading};
use super::vet::vet;
use crate::bits::Bits;
use crate::file::{Pages, ParquetFile};
use crate::mask::Mask;
use crate::{Error, Result};

/// Holds the first error from Weir's page reader, because the parquet crate would reduce it to a string.
type Failure = Arc<Mutex<Option<Error>>>;

/// An iterator over the kept rows of one column, decoded by the parquet crate.
pub struct StockReader {
    batches: ParquetRecordBatchReader,
    reading: Reading,
    failure: Failure,
}

impl StockReader {
    /// Opens a reader for the rows that `mask` keeps, which must be at least one. `pages` has one
    /// entry for each of the reading's leaves, in order.
    pub fn new(
        (file, group): (&ParquetFile, usize),
        reading: &Reading,
        pages: Vec<Pages>,
        mask: &Mask,
        batch_rows: usize,
    ) -> Result<Self> {
        let (column, hint) = describe(reading, "column")?;
        let root = Type::group_type_builder("root").with_fields(vec![column]).build()?;
        let schema = SchemaDescriptor::new(Arc::new(root));
        let levels = parquet_to_arrow_field_levels(
            &schema,
            ProjectionMask::all(),
            Some(&vec![hint].into()),
        )?;
        let failure = Failure::default();
        let chunk = |(pages, leaf): (_, &Leaf)| {
            Some(ChunkPages { pages, column: leaf.column.clone(), failure: failure.clone() })
        };
        let chunks = Chunks {
            file,
            group,
            chunks: RefCell::new(pages.into_iter().zip(reading.leaves()).map(chunk).collect()),
        };
        let selection = match mask {
            Mask::Mixed { bits, .. } => {
                Some(RowSelection::from_boolean_buffer(Bits::clone(bits).into()))
            }
            _ => None,
        };
        let batches = ParquetRecordBatchReader::try_new_with_row_groups(
            &levels, &chunks, batch_rows, selection,
        )?;
        Ok(Self { batches, reading: reading.clone(), failure })
    }
}

impl Iterator for StockReader {
    type Item = Result<ArrayRef>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(match self.batches.next()? {
            Ok(batch) => self.reading.assemble(batch.column(0)),
            Err(error) => {
                let own = self.failure.lock().ok().and_then(|mut failure| failure.take());
                Err(own.unwrap_or_else(|| Error::corrupt(error)))
            }
        })
    }
}

/// Returns the synthetic Parquet type for `reading`, and the Arrow field to request from the parquet crate.
fn describe(reading: &Reading, name: &str) -> ParquetResult<(TypePtr, ArrowField)> {
    let repetition = if reading.optional { Repetition::OPTIONAL } else { Repetition::REQUIRED };
    let group = |name, repetition, readings: &[Reading]| {
        let fields = readings
            .iter()
            .enumerate()
            .map(|(index, reading)| describe(reading, &index.to_string()));
        let (fields, hints): (_, Vec<_>) = fields.collect::<ParquetResult<_>>()?;
        let group = Type::group_type_builder(name).with_repetition(repetition).with_fields(fields);
        Ok::<_, ParquetError>((group.build()?, ArrowType::Struct(hints.into())))
    };
    let list = |element: TypePtr, hint: ArrowField| {
        let repeated = Type::group_type_builder("list").with_repetition(Repetition::REPEATED);
        let list = Type::group_type_builder(name)
            .with_repetition(repetition)
            .with_converted_type(ConvertedType::LIST)
            .with_fields(vec![Arc::new(repeated.with_fields(vec![element]).build()?)]);
        Ok::<_, ParquetError>((list.build()?, ArrowType::List(Arc::new(hint))))
    };
    let (parquet, arrow) = match &reading.kind {
        Kind::Leaf(leaf) => {
            let (physical, length) = match leaf.physical_type() {
                ArrowType::FixedSizeBinary(length) => (Physical::FIXED_LEN_BYTE_ARRAY, length),
                _ => (leaf.column.physical_type(), -1),
            };
            let primitive = Type::primitive_type_builder(name, physical).with_length(length);
            (primitive.with_repetition(repetition).build()?, leaf.physical_type())
        }
        Kind::Struct { stored, .. } => group(name, repetition, stored)?,
        Kind::Shredded { parts, .. } => return describe(parts, name),
        Kind::List(element) => {
            describe(element, "element").and_then(|(element, hint)| list(element, hint))?
        }
        Kind::Map(entry) => {
            let (entry, hint) = group("element", Repetition::REQUIRED, &entry[..])?;
            list(Arc::new(entry), ArrowField::new("element", hint, false))?
        }
    };
    Ok((Arc::new(parquet), ArrowField::new(name, arrow, reading.optional)))
}

struct Chunks<'a> {
    file: &'a ParquetFile,
    group: usize,
    chunks: RefCell<Vec<Option<ChunkPages>>>,
}

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.metadata().row_group(self.group).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        Ok(Box::new(SinglePageReader(self.chunks.borrow_mut()[leaf].take())))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata().row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.file.metadata()
    }
}

struct SinglePageReader(Option<ChunkPages>);

impl Iterator for SinglePageReader {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for SinglePageReader {}

struct ChunkPages {
    pages: Pages,
    column: ColumnDescPtr,
    failure: Failure,
}

impl ChunkPages {
    fn call<T>(&mut self, method: impl FnOnce(&mut Pages) -> Result<T>) -> ParquetResult<T> {
        method(&mut self.pages).map_err(|error| {
            let text = ParquetError::General(error.to_string());
            if let Ok(mut failure) = self.failure.lock() {
                failure.get_or_insert(error);
            }
            text
        })
    }
}

impl Iterator for ChunkPages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for ChunkPages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        let column = self.column.clone();
        self.call(|pages| pages.read()?.map(|page| vet(&page, &column).map(|()| page)).transpose())
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.call(Pages::peek)
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.call(Pages::skip)
    }
}
