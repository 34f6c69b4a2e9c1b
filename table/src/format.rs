//! Tells a file's format from its name.

use weir_planner::SourceFormat;

/// Whether the file's name indicates CSV or JSON, which may be gzipped.
pub fn is_text(location: &str) -> bool {
    matches!(format_of(location), Some(SourceFormat::Csv | SourceFormat::Json))
}

/// Returns the format that the name indicates, whether or not `.gz` follows.
pub fn format_of(location: &str) -> Option<SourceFormat> {
    let name = location.to_lowercase();
    match name.trim_end_matches(".gz").rsplit_once('.')?.1 {
        "parquet" | "parq" => Some(SourceFormat::Parquet),
        "csv" | "tsv" | "txt" => Some(SourceFormat::Csv),
        "json" | "jsonl" | "ndjson" => Some(SourceFormat::Json),
        "arrow" | "arrows" => Some(SourceFormat::Arrow),
        _ => None,
    }
}

/// Returns the delimiter that a file's name implies: a tab for `.tsv`, and otherwise `None`.
pub fn delimiter_of(location: &str) -> Option<u8> {
    location.to_lowercase().trim_end_matches(".gz").ends_with(".tsv").then_some(b'\t')
}
