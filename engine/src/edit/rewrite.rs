//! Writes the replacement of a file whose matching rows are known.
//!
//! When every row keeps its position and its partition, the columns that do not change are copied without being
//! decoded, and the new file keeps the old one's row groups.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, NullArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use roaring::RoaringTreemap;

use super::EditPlan;
use crate::Result;
use crate::batch::Batch;
use crate::decode::Calendar;
use crate::dv::DeletionVector;
use crate::exec::{Context, Reservation, Step};
use crate::expr::{Expr, Op};
use crate::file::{ParquetFile, StoredColumn};
use crate::merge::Partners;
use crate::scan::{ScanColumn, ScanPlan, Split, SplitReader};
use crate::types::DataType;
use crate::write::{Copies, FileBuilder, Layout, Route, TableWriter};

/// The memory that encoding one row group may use without a reservation from the budget.
const FREE_BYTES: u64 = 32 << 20;
/// The size assumed for each encoded value, since a column such as row ids may have no stored size to go by.
const BYTES_PER_NEW_VALUE: u64 = 4;

/// How to write a file's replacement, for an edit that uses no deletion vector.
#[derive(Debug, Clone)]
pub struct RewritePlan {
    /// Reads every live row. Its outputs are chosen for each file.
    pub scan: ScanPlan,
    /// Computes the new file's rows. From column `first_flag` on, its input has one boolean for each clause in
    /// `flagged`, which is TRUE where that clause took the row.
    pub route: Route,
    pub first_flag: usize,
    /// The numbers of the clauses that the flags are for.
    pub flagged: Vec<usize>,
    /// The numbers of the clauses that delete. The route's filter drops their rows.
    pub deleting: Vec<usize>,
}

/// The rewrite of one file, while it is in progress.
pub struct Rewrite {
    reader: SplitReader,
    route: Route,
    position: usize,
    first_flag: usize,
    /// For each flag, the positions of the rows that its clause took.
    taken: Vec<DeletionVector>,
    reads_source: bool,
    /// Present when columns are copied.
    splice: Option<Splice>,
}

/// A new file in which some columns are copied from the old file, and the others are encoded.
struct Splice {
    file: FileBuilder,
    /// The next row group to end.
    group: usize,
    _memory: Reservation,
}

impl Rewrite {
    /// Starts to rewrite a file. `taken` maps the number of each clause that took any row to those rows' positions.
    /// Unchanged columns are copied if the file allows it and the budget has room for a whole row group.
    pub fn start(
        edit: &EditPlan,
        plan: &RewritePlan,
        (split, file): (Split, ParquetFile),
        taken: &BTreeMap<usize, RoaringTreemap>,
        context: &Arc<Context>,
    ) -> Result<Self> {
        let (layout, mut route) = (&edit.data, plan.route.clone());
        route.filter.take_if(|_| !plan.deleting.iter().any(|clause| taken.contains_key(clause)));
        let mut memory = context.memory.reservation();
        let copies = copies(&plan.scan, &route, layout, &split, &file)?.filter(|copies| {
            memory.try_grow(encoded_bytes(copies, &file).saturating_sub(FREE_BYTES) as usize)
        });
        let splice = match copies {
            None => None,
            Some(columns) => {
                let constants = plan.scan.constant_batch(&split.constants, 1);
                let values =
                    route.columns.drain(columns.len()..).map(|value| value.evaluate(&constants));
                let values = layout.partition_values(&values.collect::<Result<Vec<_>>>()?, 0)?;
                for (column, _) in
                    route.columns.iter_mut().zip(&columns).filter(|(_, copy)| copy.is_some())
                {
                    *column = Expr::literal(Arc::new(NullArray::new(1)), DataType::Void);
                }
                let copies = Copies { location: split.location.clone(), columns };
                let file = FileBuilder::create(layout, values, Some(copies), context)?;
                Some(Splice { file, group: 0, _memory: memory })
            }
        };
        let mut outputs = route.reads();
        let later = outputs.split_off(&plan.scan.columns.len());
        let reads_source = later.first().is_some_and(|&column| column < plan.first_flag);
        outputs.insert(edit.position);
        if let Some(merge) = edit.merge.as_ref().filter(|_| reads_source) {
            outputs.extend(merge.matching.target_columns().into_iter().chain([merge.file]));
        }
        let (scan, none) =
            (Arc::new(ScanPlan { outputs, ..plan.scan.clone() }), RoaringTreemap::new());
        let taken = plan.flagged.iter().map(|clause| taken.get(clause).unwrap_or(&none));
        Ok(Self {
            reader: SplitReader::over(&scan, split, file, context)?,
            route,
            position: edit.position,
            first_flag: plan.first_flag,
            taken: taken.map(DeletionVector::from_set).collect::<Result<_>>()?,
            reads_source,
            splice,
        })
    }

    /// Rewrites at most one batch. Returns `None` once the whole file has been read.
    pub fn advance(
        mut self: Box<Self>,
        writer: &mut TableWriter,
        partners: Option<&mut Partners>,
    ) -> Result<Option<Box<Self>>> {
        match self.reader.next()? {
            Step::Batch(batch) => {
                let rows = self.route.apply(&self.marked(batch, partners)?)?;
                match &mut self.splice {
                    Some(splice) => splice.write(&rows, self.reader.file())?,
                    None => writer.write(rows)?,
                }
            }
            Step::Busy => {}
            Step::Done => {
                return self.splice.map(|splice| splice.file.finish()).transpose().map(|_| None);
            }
        }
        Ok(Some(self))
    }

    /// Appends the columns of each row's MERGE source row, if the route reads them, and the clauses' flags.
    fn marked(&self, mut batch: Batch, partners: Option<&mut Partners>) -> Result<Batch> {
        let positions = batch.columns[self.position].as_primitive::<Int64Type>().values();
        let flags: Vec<_> = self.taken.iter().map(|rows| flags(rows, positions)).collect();
        if let Some(partners) = partners.filter(|_| self.reads_source) {
            let any =
                flags.iter().fold(BooleanBuffer::new_unset(batch.rows), |any, own| &any | own);
            batch = partners.attach(&batch, &any.into())?;
        }
        let flags =
            flags.into_iter().map(|own| Some(Arc::new(BooleanArray::from(own)) as ArrayRef));
        let columns = batch.columns.into_iter().map(Some).chain(std::iter::repeat(None));
        Ok(Batch::sparse(columns.take(self.first_flag).chain(flags), batch.rows))
    }
}

/// Whether each of `positions`, which ascend, is among `rows`.
fn flags(rows: &DeletionVector, positions: &[i64]) -> BooleanBuffer {
    let (first, last) = (positions[0], positions[positions.len() - 1]);
    let flags = BooleanBuffer::from(rows.members(first as u64..last as u64 + 1).into_bits());
    if flags.len() == positions.len() {
        return flags;
    }
    positions.iter().map(|position| flags.value((position - first) as usize)).collect()
}

impl Splice {
    fn write(&mut self, rows: &Batch, source: &ParquetFile) -> Result<()> {
        // No batch spans two row groups. An empty row group produces no batch, and is left out of the new file.
        while source.group_rows(self.group).end <= self.file.rows() {
            self.group += 1;
        }
        self.file.write(rows)?;
        if self.file.rows() == source.group_rows(self.group).end {
            self.file.end_group(Some((source, self.group)))?;
        }
        Ok(())
    }
}

/// Returns the stored column to copy for each of the layout's fields, where there is one. Returns `None` if no field
/// can be copied, or if no field is left to encode.
fn copies(
    scan: &ScanPlan,
    route: &Route,
    layout: &Layout,
    split: &Split,
    file: &ParquetFile,
) -> Result<Option<Vec<Option<StoredColumn>>>> {
    let unchanged = |value: &Expr| match value.op {
        Op::Column { index, .. } => scan.columns.get(index),
        _ => None,
    };
    let (stored, partitions) = route.columns.split_at(layout.fields.len());
    let keeps_rows = route.filter.is_none()
        && file.rows() <= layout.max_rows
        && split.row_filters.iter().all(|filter| filter.rows.cardinality() == 0)
        && partitions.iter().all(|value| unchanged(value).is_some());
    let today = Calendar::of(file, &scan.rules)?.is_todays();
    let has_codec = |column: &StoredColumn| {
        let mut chunks = (0..file.metadata().num_row_groups())
            .flat_map(|group| column.leaves.iter().map(move |&leaf| file.chunk(group, leaf)));
        layout.codec.is_none_or(|codec| chunks.all(|chunk| chunk.compression_codec() == codec))
    };
    let copy = |value| match unchanged(value) {
        Some(ScanColumn::Data(field)) if keeps_rows => {
            file.stored_as(field, today).filter(has_codec)
        }
        _ => None,
    };
    let copies: Vec<_> = stored.iter().map(copy).collect();
    let mixed = copies.iter().any(Option::is_some) && copies.iter().any(Option::is_none);
    Ok(mixed.then_some(copies))
}

/// Estimates the memory for the largest row group: its encoded columns, and one copied column chunk.
fn encoded_bytes(copies: &[Option<StoredColumn>], file: &ParquetFile) -> u64 {
    let of_group = |group| {
        let leaves = copies.iter().flatten().flat_map(|column| &column.leaves);
        let sizes = leaves.map(|&leaf| file.chunk(group, leaf).compressed_size().max(0) as u64);
        let copied = sizes.clone().fold(0, u64::saturating_add) - sizes.max().unwrap_or(0);
        let (rows, columns) =
            (file.group_rows(group), copies.iter().filter(|copy| copy.is_none()).count());
        let values = (rows.end - rows.start) * columns as u64;
        file.group_bytes(group).saturating_sub(copied).saturating_add(values * BYTES_PER_NEW_VALUE)
    };
    (0..file.metadata().num_row_groups()).map(of_group).max().unwrap_or(0)
}
