//! Aligned columns for people. The widths come from the first rows, so that the rest can stream.

use std::io::Write;
use std::sync::Arc;

use indicatif::HumanCount;
use unicode_width::UnicodeWidthStr;
use weir_engine::batch::Batch;
use weir_engine::text::speller;
use weir_engine::time::Zone;
use weir_engine::types::Field;
use weir_table::{Encoder, Query};

use super::json::JsonColumn;
use super::sink::Sink;
use crate::error::Result;
use crate::progress::ProgressDisplay;
use crate::screen::{pad, printable, shorten};

const ROWS_MEASURED: usize = 1000;
const GAP: &str = "  ";
/// No column is narrowed below this width. The last columns are left out instead.
const MIN_WIDTH: usize = 20;

/// The limits within which a table of rows is drawn.
pub struct TableLayout {
    /// The terminal's width. Without one, nothing is cut.
    pub screen: Option<usize>,
    /// Show at most this many rows.
    pub preview: Option<u64>,
}

type Row = Vec<String>;

/// Encodes each value as the text that a table on the screen shows.
#[derive(Clone)]
pub struct Cells {
    pub fields: Arc<[Field]>,
    pub zone: Zone,
}

impl Encoder for Cells {
    type Output = Vec<Row>;

    fn encode(&mut self, batch: Batch) -> weir_engine::Result<Vec<Row>> {
        let (mut rows, mut text) = (vec![Row::new(); batch.rows], Vec::new());
        for (Field { name, data_type, .. }, array) in self.fields.iter().zip(&batch.columns) {
            let value = JsonColumn { name, zone: &self.zone }.text(
                array,
                data_type,
                speller(array, data_type, &self.zone),
            );
            let nulls = array.logical_nulls();
            for (row, cells) in rows.iter_mut().enumerate() {
                text.clear();
                match &nulls {
                    Some(nulls) if nulls.is_null(row) => text.extend(b"NULL"),
                    _ => value(row, &mut text)?,
                }
                cells.push(printable(&text));
            }
        }
        Ok(rows)
    }

    fn bytes(rows: &Vec<Row>) -> usize {
        rows.iter().flatten().map(|cell| size_of::<String>() + cell.len()).sum()
    }
}

/// Prints the query's rows as aligned columns, followed by a row count. Returns the number of rows printed.
pub fn write(
    query: &Query,
    zone: Zone,
    layout: TableLayout,
    progress: Option<ProgressDisplay>,
    sink: &mut Sink,
) -> Result<u64> {
    let fields = query.output();
    let mut batches = query.run(Cells { fields: fields.clone(), zone })?;
    let mut first = Vec::new();
    while first.len() < ROWS_MEASURED
        && let Some(rows) = batches.next()
    {
        first.extend(rows?);
    }
    let _progress = progress.filter(|_| layout.screen.is_none());
    let more = layout.preview.is_some_and(|shown| first.len() as u64 > shown);
    first.truncate(layout.preview.map_or(usize::MAX, |shown| shown as usize));

    let header: Row = fields.iter().map(|field| printable(field.name.as_bytes())).collect();
    let widest = |column: usize| {
        first.iter().chain([&header]).map(|row| row[column].width()).max().unwrap_or(0)
    };
    let natural: Vec<usize> = (0..fields.len()).map(widest).collect();
    let widths = layout.screen.map_or(natural.clone(), |screen| fit(&natural, screen));
    // A longer value in a later row pushes its neighbours aside; it is cut only in a narrowed column.
    let mut line = |cells: &Row| {
        let cells = cells.iter().zip(&*fields).zip(widths.iter().zip(&natural)).map(
            |((cell, field), (&width, &natural))| {
                let cell = if width < natural { &shorten(cell, width) } else { cell };
                pad(cell, width, field.data_type.is_numeric())
            },
        );
        writeln!(sink, "{}", cells.collect::<Vec<_>>().join(GAP).trim_end())
    };
    line(&header)?;
    line(&widths.iter().map(|&width| "─".repeat(width)).collect())?;
    let mut count = 0;
    for rows in std::iter::once(Ok(first)).chain(batches) {
        let rows = rows?;
        rows.iter().try_for_each(&mut line)?;
        count += rows.len() as u64;
    }
    match (more, count) {
        (true, _) => writeln!(sink, "(the first {count} rows; --limit or --format gives more)")?,
        (false, 1) => writeln!(sink, "(1 row)")?,
        (false, _) => writeln!(sink, "({} rows)", HumanCount(count))?,
    }
    if widths.len() < fields.len() {
        writeln!(
            sink,
            "({} of {} columns fit; choose with --columns)",
            widths.len(),
            fields.len()
        )?;
    }
    Ok(count)
}

/// Returns the widths of as many leading columns as fit the screen. The widest are narrowed first.
fn fit(natural: &[usize], screen: usize) -> Vec<usize> {
    let capped =
        |count: usize, cap: usize| natural[..count].iter().map(move |&width| width.min(cap));
    let fits = |count, cap| {
        capped(count, cap).map(|width| width + GAP.len()).sum::<usize>() <= screen + GAP.len()
    };
    let count = (1..=natural.len())
        .take_while(|&count| count == 1 || fits(count, MIN_WIDTH))
        .last()
        .unwrap_or(0);
    capped(count, (MIN_WIDTH..=screen).rfind(|&cap| fits(count, cap)).unwrap_or(MIN_WIDTH))
        .collect()
}
