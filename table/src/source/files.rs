//! The files of a source, and their format, which their names tell.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use weir_engine::exec::{Context, Counter};
use weir_engine::storage::{Listed, ReadableFile};
use weir_host::location::user_path;

use super::values::Syntax;
use crate::{Error, Result, Session};

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Text(Syntax),
}

/// In the order of their names. `None` for a Delta table.
pub fn list(location: &str, session: &Session) -> Result<Option<(Format, Vec<Listed>)>> {
    let refuse = |cause: String| Error::Source { location: location.into(), cause };
    let path = user_path(location)?;
    if path.join("_delta_log").is_dir() {
        return Ok(None);
    }
    let path = std::path::absolute(&path)
        .and_then(|path| path.metadata().map(|_| path))
        .map_err(|error| refuse(error.to_string()))?;
    let top = path.to_string_lossy();
    let mut files =
        session.context.storage.list(&top).map_err(|error| refuse(error.to_string()))?;
    let below = |file: &Listed| file.location.get(top.len()..).unwrap_or_default().to_owned();
    files.retain(|file| !below(file).split('/').any(is_hidden));
    let mut found = None;
    for file in &files {
        let name = below(file);
        if name.rsplit_once('/').is_some_and(|(folders, _)| folders.contains('=')) {
            return Err(refuse(format!(
                "{name} lies in a partition folder, whose value would be lost. Name one such folder, or use a Delta table"
            )));
        }
        let format = format_of(&file.location).ok_or_else(|| {
            refuse(format!("the name {} tells no format. It should end in .parquet, .csv, .tsv, .json, .jsonl or .ndjson", file.location))
        })?;
        if *found.get_or_insert(format) != format {
            return Err(refuse(format!(
                "{} and {} differ in format",
                files[0].location, file.location
            )));
        }
    }
    Ok(Some((found.ok_or_else(|| refuse("it has no files".into()))?, files)))
}

/// What Spark skips, and what other programs write before they rename it.
fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_', '~'])
        || [".tmp", ".part", "._COPYING_", "~"].iter().any(|ending| name.ends_with(ending))
}

fn format_of(location: &str) -> Option<Format> {
    let name = location.to_lowercase();
    match name.trim_end_matches(".gz").rsplit_once('.')?.1 {
        "parquet" | "parq" => Some(Format::Parquet),
        "csv" | "tsv" | "txt" => Some(Format::Text(Syntax::Csv)),
        "json" | "jsonl" | "ndjson" => Some(Format::Text(Syntax::Json)),
        _ => None,
    }
}

pub type Text = BufReader<Box<dyn Read + Send>>;

/// A file's text, in UTF-8 unless its byte-order mark says otherwise. `counted` makes it progress.
pub fn open_text(location: &str, context: &Arc<Context>, counted: bool) -> io::Result<Text> {
    let bytes = Sequential {
        file: context.storage.open(location)?,
        offset: 0,
        progress: counted.then(|| context.clone()),
    };
    let bytes = BufReader::with_capacity(BUFFER_BYTES, bytes);
    let bytes: Box<dyn Read + Send> = if location.to_lowercase().ends_with(".gz") {
        Box::new(MultiGzDecoder::new(bytes))
    } else {
        Box::new(bytes)
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(BufReader::new(Box::new(text)))
}

struct Sequential {
    file: Arc<dyn ReadableFile>,
    offset: u64,
    progress: Option<Arc<Context>>,
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.file.size().min(self.offset + buffer.len() as u64);
        let bytes = self.file.submit(self.offset..end).wait()?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.offset = end;
        self.progress
            .iter()
            .for_each(|context| context.metrics.add(Counter::BytesCovered, bytes.len() as u64));
        Ok(bytes.len())
    }
}
