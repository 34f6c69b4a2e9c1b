//! Evaluates a filter once for each dictionary entry, instead of once for each row that refers to the entry.
//!
//! In the filter's pass, such a column is decoded to a match flag for each row instead of to its values.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt8Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::UInt8Type;
use parquet::basic::Encoding;

use super::split::{OpenSplit, Origin};
use crate::Result;
use crate::batch::Batch;
use crate::bits::Bits;
use crate::decode::{FusedReader, Mapping};
use crate::expr::Expr;
use crate::types::DataType;

/// A chunk with fewer uncompressed bytes per row than this is taken to be all dictionary indices,
/// which are cheap to decode a second time for the output.
const INDEX_BYTES: i64 = 2;

/// A row group's filter, divided into tests on dictionary entries and a remainder that is evaluated on rows.
pub struct GroupFilter {
    by_entry: BTreeMap<usize, Arc<ColumnTest>>,
    /// The remainder of the filter. It reads none of the columns in `by_entry`.
    rest: Expr,
}

struct ColumnTest {
    column: usize,
    condition: Expr,
    passes_null: bool,
}

impl GroupFilter {
    /// Divides `filter` for one row group. A column is tested by entry only if its chunk is
    /// dictionary-encoded, and no conjunct reads it together with another column.
    pub fn new(filter: &Expr, split: &OpenSplit, group: usize) -> Result<Self> {
        // Keep a fallible filter whole. An entry that no live row uses must not raise an error, and
        // reordering the conjuncts must not change which error is raised.
        if filter.can_fail() || !split.context.fused {
            return Ok(Self { by_entry: BTreeMap::new(), rest: filter.clone() });
        }
        let (mut alone, mut rest) = (BTreeMap::<usize, Vec<Expr>>::new(), Vec::new());
        for conjunct in filter.conjuncts() {
            match Vec::from_iter(conjunct.columns())[..] {
                [column] => alone.entry(column).or_default().push(conjunct.clone()),
                _ => rest.push(conjunct.clone()),
            }
        }
        let mut rest = Expr::all_of(rest);
        let (shared, mut by_entry) = (rest.columns(), BTreeMap::new());
        for (column, conjuncts) in alone {
            match dictionary_type(split, group, column).filter(|_| !shared.contains(&column)) {
                Some(data_type) => {
                    let test = ColumnTest::new(column, Expr::all_of(conjuncts), data_type)?;
                    by_entry.insert(column, Arc::new(test));
                }
                None => rest.args.extend(conjuncts),
            }
        }
        Ok(Self { by_entry, rest })
    }

    /// Returns, for each column that is tested by entry, the function that turns its values into match flags.
    pub fn mappings(&self) -> BTreeMap<usize, Mapping> {
        let mapping = |test: Arc<ColumnTest>| Box::new(move |values| test.flags(values)) as Mapping;
        self.by_entry.iter().map(|(&column, test)| (column, mapping(test.clone()))).collect()
    }

    /// Returns which rows of `batch` pass the whole filter. The batch must have been read with [`Self::mappings`].
    pub fn matches(&self, batch: &Batch) -> Result<BooleanBuffer> {
        Ok(self.by_entry.values().fold(self.rest.matches(batch)?, |open, test| {
            let flags = batch.columns[test.column].as_primitive::<UInt8Type>();
            let passes = BooleanBuffer::from(Bits::from_flags(flags.values()));
            match flags.nulls() {
                None => &open & &passes,
                Some(nulls) if test.passes_null => &open & &(&passes | &!nulls.inner()),
                Some(nulls) => &open & &(&passes & nulls.inner()),
            }
        }))
    }
}

impl ColumnTest {
    fn new(column: usize, condition: Expr, data_type: &DataType) -> Result<Self> {
        let test = Self { column, condition, passes_null: false };
        let passes_null = test.matches(new_null_array(&data_type.to_arrow(), 1))?.value(0);
        Ok(Self { passes_null, ..test })
    }

    fn matches(&self, values: ArrayRef) -> Result<BooleanBuffer> {
        let rows = values.len();
        let columns = std::iter::repeat_n(None, self.column).chain([Some(values)]);
        self.condition.matches(&Batch::sparse(columns, rows))
    }

    fn flags(&self, values: ArrayRef) -> Result<ArrayRef> {
        Ok(Arc::new(UInt8Array::from_iter_values(self.matches(values)?.iter().map(u8::from))))
    }
}

/// Returns the column's type if the fused reader can decode its chunk, and the chunk is nearly all dictionary indices.
fn dictionary_type(split: &OpenSplit, group: usize, column: usize) -> Option<&DataType> {
    let Origin::Stored(reading) = &split.columns[column] else { return None };
    let leaf = FusedReader::accepts(reading, |leaf| split.file.chunk(group, leaf.index))?;
    let chunk = split.file.chunk(group, leaf.index);
    let is_indices =
        |encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
    let is_small = chunk.uncompressed_size() / INDEX_BYTES < chunk.num_values();
    (is_small && chunk.encodings().any(is_indices)).then(|| leaf.data_type())
}
