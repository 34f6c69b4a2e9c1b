//! The files that an edit removes, or gives a new deletion vector.

use std::collections::HashMap;

use weir_engine::exec::{FileKind, TouchedFile};

use crate::actions::Action;
use crate::commit::now_millis;
use crate::{DataFile, Error, Result, Selection, TaskReport};

/// The files that an edit retires, each with what its task reported. That is `None` if the file was not opened.
pub(crate) struct Retired<'a>(Vec<(&'a DataFile, Option<&'a TouchedFile>)>);

/// Counts of the retired files.
#[derive(Default)]
pub(crate) struct RetiredCounts {
    pub files: u64,
    pub bytes: u64,
    /// The number of files that stay in the table with a new deletion vector.
    pub kept: u64,
    pub kept_bytes: u64,
    /// The number of files that already had a deletion vector, and how many of those stay.
    pub had_vector: u64,
    pub had_vector_and_kept: u64,
}

impl<'a> Retired<'a> {
    /// Collects the files of `selection` that tasks touched, or all of them if `touched` is `None`. Fails if the
    /// selection lists one data file twice.
    pub fn new(selection: &'a Selection, touched: Option<&'a [TouchedFile]>) -> Result<Self> {
        let files: HashMap<_, _> =
            selection.files.iter().map(|file| (&file.location, file)).collect();
        if files.len() < selection.files.len() {
            return Err(Error::unsupported(
                "changing a table whose log lists one data file twice, with different deletion vectors. Change it with Spark",
            ));
        }
        let opened =
            |touched: &'a TouchedFile| Some((*files.get(&touched.location)?, Some(touched)));
        Ok(Self(match touched {
            None => selection.files.iter().map(|file| (file, None)).collect(),
            Some(touched) => touched.iter().filter_map(opened).collect(),
        }))
    }

    /// Returns a `remove` for each file, followed by an `add` if the file stays with a new deletion vector.
    pub fn actions(&self) -> impl Iterator<Item = Action> {
        let now = now_millis();
        self.0.iter().flat_map(move |(file, touched)| file.retirement(*touched, now))
    }

    /// Counts the rows that were updated or deleted. `None` if a file was not opened and the log has no count for it.
    pub fn taken_rows(&self) -> Option<u64> {
        let of_file = |(file, touched): &(&DataFile, Option<&TouchedFile>)| {
            touched.map_or(file.live_rows(), |touched| Some(touched.matched_rows))
        };
        self.0.iter().map(of_file).sum()
    }

    /// Counts the live rows that no clause changed, which a rewrite must copy.
    pub fn other_rows(&self) -> u64 {
        let touched = self.0.iter().filter_map(|(_, touched)| *touched);
        touched.map(|touched| touched.live_rows - touched.matched_rows).sum()
    }

    pub fn counts(&self) -> RetiredCounts {
        let mut counts = RetiredCounts::default();
        for (file, touched) in &self.0 {
            let is_kept = touched.is_some_and(|touched| touched.deletion_vector.is_some());
            let had_vector = file.add.deletion_vector.is_some();
            counts.files += 1;
            counts.bytes = counts.bytes.saturating_add(file.add.size);
            counts.kept += u64::from(is_kept);
            counts.kept_bytes =
                counts.kept_bytes.saturating_add(file.add.size * u64::from(is_kept));
            counts.had_vector += u64::from(had_vector);
            counts.had_vector_and_kept += u64::from(had_vector && is_kept);
        }
        counts
    }
}

impl TaskReport {
    /// Fails unless the new data files have exactly `expected` rows. As in Delta, this is a last guard against loss.
    pub(crate) fn check_rows_written(&self, expected: u64) -> Result<()> {
        match self.written(FileKind::Data).map(|file| file.rows).sum::<u64>() {
            found if found == expected => Ok(()),
            found => Err(Error::spark(
                "DELTA_NUM_RECORDS_MISMATCH",
                format!("{found} rows were written in place of {expected}"),
            )),
        }
    }
}
