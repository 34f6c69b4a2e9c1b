//! Writes a query's rows in the format that was asked for.
//!
//! Each format has an [`Encoder`](weir_table::Encoder), which encodes the values on the scan's threads. The
//! calling thread only writes the encoded pieces to the sink.

mod columnar;
mod csv;
mod formula;
mod json;
mod sink;
mod table;

pub use table::Cells;

use std::collections::HashSet;
use std::io::{IsTerminal, Write, stdout};
use std::path::Path;

use weir_engine::storage::shown;
use weir_engine::time::Zone;
use weir_engine::types::{Field, name_key};
use weir_table::{Query, Session};

use crate::args::{Format, OutputArgs};
use crate::error::{Error, Result};
use crate::progress::ProgressDisplay;
use formula::Escaping;
use sink::Sink;

/// How many rows a terminal shows when neither a format nor a limit was chosen.
const PREVIEW_ROWS: u64 = 50;

/// How many rows were written, and how many values were escaped.
#[derive(Clone, Copy, Default)]
pub struct OutputCounts {
    pub rows: u64,
    /// The values and column names that were escaped as formulas.
    pub escaped: u64,
}

impl From<u64> for OutputCounts {
    fn from(rows: u64) -> Self {
        Self { rows, escaped: 0 }
    }
}

/// The format and the destination that were chosen for a query's rows.
pub struct Output<'a> {
    args: &'a OutputArgs,
    zone: &'a Zone,
    format: Format,
    on_terminal: bool,
    /// Whether a cursor will move past the rows, so that none may be left out.
    is_final: bool,
}

impl<'a> Output<'a> {
    /// Takes the format from `--format`, or else from the output file's extension. Without either, it is a
    /// table on a terminal and CSV elsewhere. A binary format on a terminal is a usage error.
    pub fn choose(args: &'a OutputArgs, zone: &'a Zone, is_final: bool) -> Result<Self> {
        let on_terminal = args.output.is_none() && stdout().is_terminal();
        let format = match (args.format, &args.output) {
            (Some(format), _) => format,
            (None, Some(path)) => format_of(path)?,
            (None, None) => {
                if on_terminal {
                    Format::Table
                } else {
                    Format::Csv
                }
            }
        };
        if on_terminal && matches!(format, Format::Arrow | Format::Parquet) {
            return Err(Error::Usage(
                "this format is binary. Add --output FILE, or pipe it to another program".into(),
            ));
        }
        if args.escape_formulas == Some(true) && format != Format::Csv {
            return Err(Error::Usage("--escape-formulas is for --format csv".into()));
        }
        Ok(Self { args, zone, format, on_terminal, is_final })
    }

    /// Returns the scan's row limit. A preview reads one row more than it shows, to learn whether there are
    /// more.
    pub fn rows_to_read(&self, limit: Option<u64>) -> Option<u64> {
        limit.or(self.preview().map(|rows| rows + 1))
    }

    /// Runs the query and writes its rows. An output file appears only if all of that succeeds.
    pub fn write(&self, query: &Query, session: &Session) -> Result<OutputCounts> {
        self.check_names(&query.output())?;
        let mut sink = Sink::open(self.args.output.as_deref(), session)?;
        // A progress bar would be drawn among the rows, so there is none while rows stream to the terminal.
        let rows_on_screen = self.on_terminal && self.format != Format::Null;
        let progress = (!rows_on_screen || self.preview().is_some())
            .then(|| ProgressDisplay::start(query.bytes(), session));
        let (fields, zone) = (query.output(), self.zone.clone());
        let written = match self.format {
            Format::Table => {
                let screen = terminal_size::terminal_size()
                    .filter(|_| self.on_terminal)
                    .map(|(width, _)| width.0.into());
                let layout = table::TableLayout { screen, preview: self.preview() };
                table::write(query, zone, layout, progress, &mut sink)?.into()
            }
            Format::Csv => {
                let encoder = csv::Csv {
                    fields,
                    zone,
                    escaping: match self.args.escape_formulas {
                        None => Escaping::Formulas,
                        Some(true) => Escaping::Strict,
                        Some(false) => Escaping::Nothing,
                    },
                    on_terminal: self.on_terminal,
                };
                let header = encoder.header();
                write_text(std::iter::once(Ok(header)).chain(query.run(encoder)?), &mut sink)?
            }
            Format::Jsonl => {
                let encoder = json::JsonLines { fields, zone, on_terminal: self.on_terminal };
                write_text(query.run(encoder)?, &mut sink)?
            }
            Format::Arrow => columnar::write_arrow(query, &mut sink)?.into(),
            Format::Parquet => columnar::write_parquet(query, &mut sink)?.into(),
            Format::Null => {
                let rows = columnar::discard(query)?;
                drop(progress);
                writeln!(sink, "{rows}").map(|()| rows.into())?
            }
        };
        sink.finish(self.is_final).map(|()| written)
    }

    /// Refuses duplicate column names in JSON Lines and Parquet, whose readers find a column by its name
    /// alone.
    fn check_names(&self, fields: &[Field]) -> Result<()> {
        let mut names = HashSet::new();
        match fields.iter().find(|field| !names.insert(name_key(&field.name))) {
            Some(Field { name, .. }) if matches!(self.format, Format::Jsonl | Format::Parquet) => {
                Err(Error::Usage(format!(
                    "this format cannot hold two columns named `{name}`. Select their structs whole, or write CSV"
                )))
            }
            _ => Ok(()),
        }
    }

    fn preview(&self) -> Option<u64> {
        (self.on_terminal
            && !self.is_final
            && self.args.format.is_none()
            && self.args.limit.is_none())
        .then_some(PREVIEW_ROWS)
    }
}

fn format_of(path: &str) -> Result<Format> {
    match Path::new(path)
        .extension()
        .map(|extension| extension.to_string_lossy().to_lowercase())
        .as_deref()
    {
        Some("csv") => Ok(Format::Csv),
        Some("jsonl" | "ndjson" | "json") => Ok(Format::Jsonl),
        Some("arrow" | "arrows") => Ok(Format::Arrow),
        Some("parquet") => Ok(Format::Parquet),
        Some("txt") => Ok(Format::Table),
        _ => Err(Error::Usage(format!(
            "the name {} does not tell its format. Add --format",
            shown(path)
        ))),
    }
}

/// Complete lines of output, with the number of rows and of escaped values in them.
pub struct EncodedText {
    bytes: Vec<u8>,
    rows: usize,
    escaped: u64,
}

fn write_text(
    texts: impl Iterator<Item = weir_engine::Result<EncodedText>>,
    sink: &mut Sink,
) -> Result<OutputCounts> {
    let mut written = OutputCounts::default();
    for text in texts {
        let text = text?;
        sink.write_all(&text.bytes)?;
        written.rows += text.rows as u64;
        written.escaped += text.escaped;
    }
    Ok(written)
}
