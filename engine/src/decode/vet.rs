//! Checks the counts inside a page that the parquet crate does not validate. The crate can loop
//! forever on a page with too few levels, and it allocates as much as a DELTA header claims.

use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::delta::Deltas;
use super::page::split_levels;
use crate::{Error, Result};

/// Fails if a data page has fewer levels than entries, or lists more string lengths than entries.
pub fn vet(page: &Page, column: &ColumnDescriptor) -> Result<()> {
    if !page.is_data_page() {
        return Ok(());
    }
    let (levels, mut bytes) = split_levels(page, column)?;
    for mut runs in
        [levels.repetitions, levels.definitions].into_iter().filter(|runs| runs.width() > 0)
    {
        runs.skip(levels.entries)?;
    }
    let length_lists = match page.encoding() {
        // A page that holds only NULLs may have no value bytes at all.
        _ if bytes.is_empty() => 0,
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => 0,
    };
    for _ in 0..length_lists {
        let lengths = Deltas::new(bytes.clone())?;
        if lengths.len() > levels.entries {
            return Err(Error::corrupt("a page lists more lengths than it has values"));
        }
        bytes = bytes.slice(lengths.end()?..);
    }
    Ok(())
}
