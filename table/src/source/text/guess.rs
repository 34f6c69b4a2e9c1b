//! Checks a type that was inferred from only the start of a source, while the rest is read.
//!
//! Surveying all of a source takes a third of a load, and seldom changes a type. So `write` surveys a sample, and
//! confirms each block as it converts it. If a block would have changed a type, the write fails and starts again with a
//! full survey, so its result is always the same as without the guess.

use std::sync::{Mutex, PoisonError};

use arrow::array::ArrayRef;
use weir_engine::types::DataType;

use super::columns::{self, Cells};
use super::infer::{Seen, Surveying};
use super::options::{Syntax, TextOptions};

/// A column's guessed type, and the summary of the values that have been checked against it.
pub struct GuessedType {
    name: String,
    data_type: DataType,
    /// The sample's summary. It has no counts, because the sample's rows are checked too and must not count twice.
    sample: Seen,
    checked: Mutex<Seen>,
}

impl GuessedType {
    /// Returns the guess that `sample` supports for the column `name`, or `None` if no value can change its type.
    pub fn of(name: &str, sample: &Seen) -> Option<Self> {
        let (data_type, sample) = (sample.data_type(), sample.without_counts());
        (!sample.is_settled()).then(|| Self {
            name: name.into(),
            data_type,
            checked: sample.clone().into(),
            sample,
        })
    }

    /// Converts `cells` if they are all typical of the type, in which case they can neither change it nor put it in doubt.
    pub fn typical<'a>(
        &self,
        cells: impl Cells<'a>,
        syntax: Syntax,
        options: &TextOptions,
    ) -> Option<ArrayRef> {
        // STRING is also the type of a column that has had no values, or only codes such as `007`.
        let is_firm = self.data_type != DataType::String || self.sample.has_mixed_words();
        (is_firm && options.leaves_values(syntax))
            .then(|| columns::typical_column(cells, syntax, &self.data_type))?
    }

    /// Adds `cells` to the summary. Returns whether that still gives the guessed type, beyond doubt.
    pub fn holds_for<'a>(
        &self,
        cells: impl Cells<'a>,
        syntax: Syntax,
        options: &TextOptions,
    ) -> bool {
        let (mut block, mut surveying) = (self.sample.clone(), Surveying::new(options));
        let noted = cells.flatten().try_for_each(|text| match syntax {
            Syntax::Csv => block.note_csv(text, &mut surveying),
            Syntax::Json => block.note_json(text, 0, &mut surveying),
        });
        let mut all = self.checked.lock().unwrap_or_else(PoisonError::into_inner);
        noted.and_then(|()| all.merge(block, &mut 0)).is_ok()
            && all.data_type() == self.data_type
            && all.doubt(&self.name).is_none()
    }
}
