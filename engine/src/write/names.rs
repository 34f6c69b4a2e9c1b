//! The paths of new files, and the partition values that they stand for.

use arrow::array::{Array, ArrayRef, AsArray};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use uuid::Uuid;

use super::{Codec, Layout};
use crate::exec::FileKind;
use crate::text::{iso_speller, speller};
use crate::time::Zone;
use crate::types::{DataType, Field};
use crate::{Error, Result};

/// Stands for a NULL or empty partition value in a folder's name, as in Hive.
pub const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
/// Stands before the codec in the name of every Parquet file that Weir writes.
const OWN_MARK: &str = ".c000.weir.";
/// File systems limit a name to 255 bytes. Readers take partition values from the log, so a folder's name may be cut.
const MAX_FOLDER_BYTES: usize = 200;
const ESCAPED_BY_HIVE: &AsciiSet = &CONTROLS
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'\'')
    .add(b'*')
    .add(b'/')
    .add(b':')
    .add(b'=')
    .add(b'?')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'{');

/// Whether a file's name, or the last part of a path, has the form that Weir gives to data and change data files.
pub fn is_own_file(name: &str) -> bool {
    let name = name.rsplit('/').next().unwrap_or(name);
    let rest = ["part-00000-", "cdc-00000-"].iter().find_map(|stem| name.strip_prefix(stem));
    rest.and_then(|rest| rest.split_once(OWN_MARK))
        .is_some_and(|(id, ending)| Uuid::try_parse(id).is_ok() && ending.ends_with("parquet"))
}

/// Formats a partition column's value as Weir writes it in the log, or returns `None` for NULL. Fails if the type is
/// nested, or if the value is not UTF-8.
pub fn partition_text(field: &Field, column: &ArrayRef, row: usize) -> Result<Option<String>> {
    // A TIMESTAMP is written with its zone, so that its value does not depend on the reader's time zone.
    let speller = if field.data_type == DataType::Timestamp { iso_speller } else { speller };
    let unsupported = |what| Error::Unsupported(format!("{what}, as in `{}`", field.name));
    let (zone, mut text) = (Zone::utc(), Vec::new());
    let spell = speller(column, &field.data_type, &zone)
        .ok_or_else(|| unsupported("partition values that have parts"))?;
    if column.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) {
        return Ok(None);
    }
    spell(row, &mut text);
    String::from_utf8(text)
        .map(Some)
        .map_err(|_| unsupported("partition values that are not UTF-8"))
}

impl Layout {
    /// Returns a row's partition values as they go in the log. `columns` are the batch's columns after
    /// the layout's fields.
    pub(crate) fn partition_values(
        &self,
        columns: &[ArrayRef],
        row: usize,
    ) -> Result<Vec<Option<String>>> {
        let (values, kept) = columns.split_at(self.partitions.len());
        let value = |(index, field): (usize, _)| {
            let kept = &kept[index];
            if kept.is_valid(row) {
                return Ok(Some(String::from_utf8_lossy(kept.as_binary_view().value(row)).into()));
            }
            let Some(text) = partition_text(field, &values[index], row)? else { return Ok(None) };
            let known = self.known_spellings.get(index).and_then(|known| known.get(&text)).cloned();
            // Spark reads a new value back from its folder's name, where an empty string and `NULL_FOLDER` mean NULL.
            Ok(known.or(Some(text).filter(|text| !text.is_empty() && text != NULL_FOLDER)))
        };
        self.partitions.iter().enumerate().map(value).collect()
    }

    /// Returns a new, unique path for a file of this partition, relative to the table's folder.
    pub(super) fn new_path(&self, partition_values: &[Option<String>]) -> String {
        let (top, stem) = match self.kind {
            FileKind::Data | FileKind::State => ("", "part"),
            FileKind::Changes => ("_change_data/", "cdc"),
        };
        let folders: String = match self.random_prefix {
            Some(length) => {
                Uuid::new_v4().simple().to_string().chars().take(length).chain(['/']).collect()
            }
            None => self.partitions.iter().zip(partition_values).map(folder).collect(),
        };
        // The codecs' file extensions are those of Spark's Parquet library.
        let codec = match self.new_pages_codec() {
            Codec::SNAPPY => "snappy.",
            Codec::ZSTD => "zstd.",
            Codec::GZIP => "gz.",
            Codec::BROTLI => "br.",
            Codec::LZ4 => "lz4hadoop.",
            Codec::LZ4_RAW => "lz4raw.",
            _ => "",
        };
        format!("{top}{folders}{stem}-00000-{}{OWN_MARK}{codec}parquet", Uuid::new_v4())
    }
}

/// Returns the escaped `column=value` name that Hive and Spark give to a partition's folder.
pub fn hive_folder(column: &str, value: Option<&str>) -> String {
    let value = value.filter(|value| !value.is_empty()).unwrap_or(NULL_FOLDER);
    [column, value].map(|text| escape(text, str::is_ascii)).join("=")
}

fn folder((field, value): (&Field, &Option<String>)) -> String {
    // Java changes the spelling of some non-ASCII spaces in a URI, so they are escaped in folder names.
    let name = hive_folder(&field.physical_name, value.as_deref());
    let mut name = escape(&name, |piece| !piece.is_ascii() && piece.contains(char::is_whitespace));
    name.truncate(name.floor_char_boundary(MAX_FOLDER_BYTES));
    name + "/"
}

/// Percent-encodes Hive's special characters and non-ASCII ones, but only those for which `may_change` is true.
fn escape(text: &str, may_change: fn(&str) -> bool) -> String {
    let character = |piece: &str| match may_change(piece) {
        true => utf8_percent_encode(piece, ESCAPED_BY_HIVE).to_string(),
        false => piece.to_owned(),
    };
    text.split_inclusive(|_| true).map(character).collect()
}
