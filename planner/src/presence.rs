//! Records which of a source's files have each column, to distinguish an absent value from a NULL.

use std::collections::HashMap;

/// Maps a field's path, in lower case, to the ascending indexes of the files that have the field. Arrays and maps add
/// no step to a path.
pub type FilesWith = HashMap<Vec<String>, Vec<usize>>;

/// For each column and field of a source, the files that have it.
#[derive(Debug, Clone, Default)]
pub struct Presence {
    pub locations: Vec<String>,
    /// A field without an entry counts as present in every file.
    pub files_with: FilesWith,
    /// Present only for a source of text files.
    pub lines: Option<Lines>,
}

/// Returns a row's line number, given the index of its file and its index in that file. It reads the file again.
#[derive(Clone)]
pub struct Lines(pub std::sync::Arc<dyn Fn(usize, usize) -> Option<u64> + Send + Sync>);

impl std::fmt::Debug for Lines {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Lines")
    }
}

impl Presence {
    /// Returns the indexes of the files that have any of `paths`. `None` if every file does, or if `paths` is empty.
    pub(crate) fn files_with_any(&self, paths: &[Vec<String>]) -> Option<Vec<usize>> {
        let files = paths.iter().map(|path| self.files_with.get(path).cloned());
        let mut files = files.collect::<Option<Vec<_>>>().filter(|_| !paths.is_empty())?.concat();
        files.sort_unstable();
        files.dedup();
        (files.len() < self.locations.len()).then_some(files)
    }

    /// Returns the location of the first file that lacks `column` although another file has it. Files without any
    /// columns are ignored.
    pub(crate) fn file_without(&self, column: String) -> Option<&str> {
        let with = self.files_with_any(&[vec![column]]).filter(|files| !files.is_empty())?;
        let lacking =
            self.files_with.values().flatten().filter(|file| with.binary_search(file).is_err());
        Some(&self.locations[*lacking.min()?])
    }
}
