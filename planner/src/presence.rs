//! Which of a source's files have each column. It tells a value that a file lacks from one that is NULL.

use std::collections::HashMap;

/// By the names along a field's path, in lower case, the numbers of the files that have it, in ascending
/// order. A path passes through arrays and maps without a name.
pub type FilesWith = HashMap<Vec<String>, Vec<usize>>;

/// For each column and field of a source, the files that have it.
#[derive(Debug, Clone, Default)]
pub struct Presence {
    pub locations: Vec<String>,
    /// A field that is not here counts as being in all of the files.
    pub files_with: FilesWith,
    /// For text.
    pub lines: Option<Lines>,
}

/// Finds the line of a row, by the number of its file and its place there. It reads the file again.
#[derive(Clone)]
pub struct Lines(pub std::sync::Arc<dyn Fn(usize, usize) -> Option<u64> + Send + Sync>);

impl std::fmt::Debug for Lines {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Lines")
    }
}

impl Presence {
    /// The files that have any of `paths`. `None` if all of them do.
    pub(crate) fn files_with_any(&self, paths: &[Vec<String>]) -> Option<Vec<usize>> {
        let files = paths.iter().map(|path| self.files_with.get(path).cloned());
        let mut files = files.collect::<Option<Vec<_>>>().filter(|_| !paths.is_empty())?.concat();
        files.sort_unstable();
        files.dedup();
        (files.len() < self.locations.len()).then_some(files)
    }

    /// The location of a file that lacks this column, though it has others and other files have this one.
    pub(crate) fn file_without(&self, column: String) -> Option<&str> {
        let with = self.files_with_any(&[vec![column]]).filter(|files| !files.is_empty())?;
        let lacking =
            self.files_with.values().flatten().filter(|file| with.binary_search(file).is_err());
        Some(&self.locations[*lacking.min()?])
    }
}
