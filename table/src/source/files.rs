//! Lists and opens a source's files. Their format comes from the user or from their names.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::SystemTime;

use arrow::ipc::reader::StreamReader;
use bytes::{Buf, Bytes};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use weir_engine::exec::{Context, Counter};
use weir_engine::storage::{Listed, ReadableFile, shown};
use weir_host::location::Root;
use weir_host::source::StreamSource;
use weir_planner::{SourceFormat, Vacuum};

use crate::format::format_of;
use crate::spot::Spot;
use crate::storage::STANDARD_INPUT;
use crate::{Error, Result, Session};

/// A source's files: a single file, or those under a folder in the order of their names.
pub struct Listing {
    /// The location of the file or the folder, with any links resolved.
    pub(super) top: String,
    pub files: Vec<Listed>,
}

impl Listing {
    /// Lists the files at `location` that are not hidden, or returns `None` for a Delta table. The location `-` is
    /// standard input. Fails for a folder that contains a Delta table or is a partition of one.
    pub fn of(location: &str, session: &Session) -> Result<Option<Self>> {
        let refuse = |error: io::Error| Error::Source {
            location: location.into(),
            cause: error.to_string(),
        };
        if location == "-" {
            let size = session.context.storage.open(STANDARD_INPUT).map_err(refuse)?.size();
            let file =
                Listed { location: STANDARD_INPUT.into(), size, modified: SystemTime::now() };
            return Ok(Some(Self { top: STANDARD_INPUT.into(), files: vec![file] }));
        }
        let Spot { location: top, is_table, .. } = Spot::find(location, &session.context.storage)?;
        if is_table {
            return Ok(None);
        }
        // A target records the locations of the files that it took, so each must have one spelling.
        let top = top.strip_prefix("s3a://").map_or(top.clone(), |rest| format!("s3://{rest}"));
        let mut files = session.context.storage.list(&top).map_err(refuse)?;
        let inner_table = files.iter().find_map(|file| {
            Some(top.len() + file.location[top.len()..].find("/_delta_log/")?)
                .map(|end| file.location[..end].to_owned())
        });
        if let Some(table) = inner_table
            .map_or_else(|| table_of_partition(&top, session), |table| Ok(Some(table)))?
        {
            let cause = format!(
                "it has files of the Delta table {}, and only that table's log says which of their rows are live. Name the table, or a folder without it",
                shown(&table)
            );
            return Err(Error::Source { location: location.into(), cause });
        }
        files.retain(|file| {
            let mut names = file.location[top.len()..].rsplit('/');
            !names.next().is_some_and(is_hidden) && !names.any(is_hidden_folder)
        });
        Ok(Some(Self { top, files }))
    }

    /// Refuses a source inside the folder of the table at `root`, if that table's VACUUM would delete its files.
    pub fn check_outside(&self, root: &Root) -> Result<()> {
        let is_inside = root.relative(&self.top).is_some_and(|path| Vacuum::may_take(path, &[]));
        let cause = "it lies in the target's folder, where VACUUM deletes old files that are not the table's. Move it out, or start its name with an underscore";
        if is_inside {
            Err(Error::Source { location: shown(&self.top), cause: cause.into() })
        } else {
            Ok(())
        }
    }

    /// Whether the source is a folder and not a single file. An empty listing counts as a folder.
    pub fn is_folder(&self) -> bool {
        self.files.first().is_none_or(|file| file.location != self.top)
    }

    /// Returns `given`, or else the format that all the file names indicate. Fails if there are no files.
    pub(super) fn format(&self, given: Option<SourceFormat>) -> Result<SourceFormat, String> {
        let mut found = None;
        for Listed { location, .. } in &self.files {
            let format = given.or_else(|| format_of(location)).ok_or_else(|| format!("the name {location} tells no format. Pass --source-format, or let it end in .parquet, .csv, .tsv, .json, .jsonl, .ndjson or .arrow"))?;
            if *found.get_or_insert(format) != format {
                return Err(format!("{} and {location} differ in format", self.files[0].location));
            }
        }
        found.ok_or_else(|| "it has no files. For a pipe, give - as the source".into())
    }
}

/// Returns the location of the Delta table that has `folder` as a partition folder, if there is one.
pub fn table_of_partition(folder: &str, session: &Session) -> Result<Option<String>> {
    let mut table = folder;
    while let Some((parent, _)) =
        table.rsplit_once('/').filter(|(parent, name)| name.contains('=') && !parent.is_empty())
    {
        table = parent;
    }
    let is_table = table != folder && Spot::find(table, &session.context.storage)?.is_table;
    Ok(is_table.then(|| table.into()))
}

/// Whether a file is skipped: Spark ignores its name, or it is a temporary name that another program will rename.
fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_', '~'])
        || [".tmp", ".temp", ".part", ".partial", ".filepart", ".inprogress", "._COPYING_", "~"]
            .iter()
            .any(|ending| name.ends_with(ending))
}

/// As in Spark, a partition folder such as `_day=5` or `host=a.tmp` is read, because its name is data.
fn is_hidden_folder(name: &str) -> bool {
    if name.contains('=') { name.starts_with('.') } else { is_hidden(name) }
}

/// Opens a file in Arrow's IPC stream format.
pub fn open_arrow(location: &str, context: &Arc<Context>) -> weir_engine::Result<StreamSource> {
    let batches = StreamReader::try_new(Sequential::open(location, context, false)?, None);
    let batches = batches.map_err(|cause| {
        weir_engine::Error::corrupt(format!("it is no Arrow IPC stream: {cause}"))
    })?;
    Ok(StreamSource::new(Box::new(batches)))
}

/// The bytes of a text file, already decompressed and in UTF-8.
pub type Text = Box<dyn Read + Send>;

/// Opens a file as UTF-8 text, and decompresses it if its name ends in `.gz`. The file's own encoding comes from its
/// byte-order mark, then `encoding`, and is otherwise UTF-8. If `counted`, the bytes read count towards progress.
pub fn open_text(
    location: &str,
    encoding: Option<&'static Encoding>,
    context: &Arc<Context>,
    counted: bool,
) -> io::Result<Text> {
    let bytes = Sequential::open(location, context, counted)?;
    let bytes: Box<dyn Read + Send> = if location.to_lowercase().ends_with(".gz") {
        Box::new(MultiGzDecoder::new(bytes))
    } else {
        Box::new(bytes)
    };
    let text = DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    Ok(Box::new(text))
}

/// Reads a file from its start, in requests of the size that its storage prefers.
struct Sequential {
    file: Arc<dyn ReadableFile>,
    /// The bytes that have been fetched and not yet read, and the offset after them.
    fetched: Bytes,
    offset: u64,
    progress: Option<Arc<Context>>,
}

impl Sequential {
    fn open(location: &str, context: &Arc<Context>, counted: bool) -> io::Result<Self> {
        let (file, progress) = (context.storage.open(location)?, counted.then(|| context.clone()));
        Ok(Self { file, fetched: Bytes::new(), offset: 0, progress })
    }
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.file.size().min(self.offset + self.file.preferred_read_size());
        if self.fetched.is_empty() && self.offset < end {
            self.fetched = self.file.submit(self.offset..end).wait()?;
            if let Some(context) = &self.progress {
                context.metrics.add(Counter::BytesCovered, end - self.offset);
            }
            self.offset = end;
        }
        (&mut self.fetched).reader().read(buffer)
    }
}
