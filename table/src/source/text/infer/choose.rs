//! Chooses a column's type from the values that were seen, or says why the user must declare it.

use weir_engine::types::{DataType, Decimal, Field, MAX_PRECISION};

use super::{Seen, Words, kind};
use crate::source::text::serials::{SERIAL_DIGITS, names_a_date};
use crate::source::text::values::SHOWN_CHARACTERS;

/// The least scale for decimals whose scales vary, since later batches may have more decimal places.
const ROOMY_SCALE: usize = 9;
/// Words in a column count as strays if it has at least this many numbers or dates for each word.
const VALUES_PER_ODD_WORD: u64 = 10;

/// Why the user must choose a column's type.
pub struct Doubt<'a> {
    /// The path to the field at fault, innermost name first.
    pub path: Vec<&'a str>,
    pub cause: String,
    /// The index of a file that shows the problem.
    pub file: usize,
    /// The type to declare if the values are meant as they are written.
    pub literal_type: DataType,
}

impl Doubt<'_> {
    fn new(cause: String, file: usize) -> Self {
        Self { path: Vec::new(), cause, file, literal_type: DataType::String }
    }
}

impl Seen {
    /// Returns the fields in the order in which they were first seen, each with its known or inferred type.
    pub fn fields(&self) -> Vec<Field> {
        self.fields.iter().map(|(name, seen)| Field::new(name, seen.data_type())).collect()
    }

    /// Returns the known type, or else the one that the values give.
    pub fn data_type(&self) -> DataType {
        let only = |kinds: u16| self.kinds != 0 && self.kinds & !kinds == 0;
        let parts =
            || self.parts.as_ref().map_or(DataType::String, |parts| parts.data_type()).into();
        // An unquoted JSON value is certainly a number. Elsewhere, `12E3` or 30 digits may be an id.
        let is_number = self.is_json_number || self.kinds & kind::FRACTION != 0;
        let numbers = kind::INTEGER | kind::HUGE | kind::FRACTION;
        match &self.known {
            Some(DataType::Struct(_)) => DataType::Struct(self.fields().into()),
            Some(DataType::Array(_)) => DataType::Array(parts()),
            Some(DataType::Map(key, _)) => DataType::Map(key.clone(), parts()),
            Some(known) => known.clone(),
            None if only(kind::OBJECT) && !self.fields.is_empty() => {
                DataType::Struct(self.fields().into())
            }
            None if only(kind::ARRAY) => DataType::Array(parts()),
            None if only(kind::BOOLEAN) => DataType::Boolean,
            None if only(kind::INTEGER) => DataType::Long,
            None if only(kind::DATE) => DataType::Date,
            None if only(kind::DATE | kind::TIMESTAMP) => DataType::Timestamp,
            None if only(numbers) && self.is_whole_key() => DataType::Long,
            None if only(numbers) && is_number && self.needs_decimal() => {
                self.decimal().map_or(DataType::String, DataType::Decimal)
            }
            None if only(kind::NUMBERS | kind::NOT_FINITE)
                && (is_number || (self.kinds & kind::NOT_FINITE != 0 && self.typed > 0))
                && !self.exceeds_double =>
            {
                DataType::Double
            }
            None => DataType::String,
        }
    }

    /// Whether this is a key whose values are all integers. pandas writes an integer column that has a NULL as 1.0,
    /// 2.0.
    fn is_whole_key(&self) -> bool {
        self.uses.identifies() && !self.has_fraction && self.most_whole_digits() <= 18
    }

    fn most_whole_digits(&self) -> usize {
        self.whole_digits.map_or(0, |(_, most)| most)
    }

    /// Whether a DOUBLE will not do: prices have a fixed number of decimal places, and keys and sequences must be
    /// exact.
    fn needs_decimal(&self) -> bool {
        let is_fixed = self.scales.is_none_or(|(least, most)| least == most && most >= 2);
        is_fixed || self.exceeds_double || self.uses.orders() || self.uses.identifies()
    }

    fn decimal(&self) -> Option<Decimal> {
        let room = usize::from(MAX_PRECISION).checked_sub(self.most_whole_digits())?;
        let (needed, wanted) = match self.scales {
            None => (0, 0),
            Some((least, most)) if least == most && most >= 2 => (most, most),
            Some((_, most)) => (most, most.max(ROOMY_SCALE)),
        };
        (needed <= room).then(|| Decimal::new(MAX_PRECISION, wanted.min(room) as u8))
    }

    /// Returns why the inferred type might sort, join or store values wrongly, or `None` if it is safe. `name` is the
    /// column's.
    pub fn doubt(&self, name: &str) -> Option<Doubt<'_>> {
        let words = self.odd_word().or_else(|| self.shaped_words());
        words.or_else(|| self.date_serials(name)).or_else(|| self.misuse())
    }

    /// Finds numbers that a spreadsheet may have written for dates: among dates, or alone under a date's name.
    fn date_serials(&self, name: &str) -> Option<Doubt<'_>> {
        let numbers = kind::INTEGER | kind::FRACTION;
        let are_alike = self.whole_digits == Some((SERIAL_DIGITS, SERIAL_DIGITS));
        let (finding, literal_type) = match self.kinds & !numbers {
            _ if self.is_json_number || self.kinds & numbers == 0 => return None,
            0 if are_alike && names_a_date(name) => {
                ("its numbers look like dates", self.data_type())
            }
            others if others != 0 && others & !kind::TIMES == 0 => {
                ("it has numbers among dates", DataType::String)
            }
            _ => return None,
        };
        let has_times = self.kinds & (kind::FRACTION | kind::TIMESTAMP) != 0;
        let time_type = if has_times { DataType::Timestamp } else { DataType::Date };
        let cause = format!(
            "{finding}. A spreadsheet writes 2026-01-31 as 46053. To read such numbers, pass --source-option dateFormat=serial --schema '`{name}` {time_type}'"
        );
        Some(Doubt { literal_type, ..Doubt::new(cause, self.files.first().copied().unwrap_or(0)) })
    }

    /// Finds a column of text whose values all look like dates or like quantities.
    fn shaped_words(&self) -> Option<Doubt<'_>> {
        let Words { shapes, file, .. } = self.words.as_ref().filter(|_| self.known.is_none())?;
        Some(Doubt::new(shapes.doubt()?, *file))
    }

    /// Finds a few stray words among numbers or dates, at any depth, which would turn the whole column into text.
    fn odd_word(&self) -> Option<Doubt<'_>> {
        let is_typed = |kinds: u16| self.kinds & !(kinds | kind::TEXT) == 0;
        let is_odd = |words: &&Words| {
            (self.known.is_none() && self.typed > 0)
                && (is_typed(kind::NUMBERS | kind::NOT_FINITE) || is_typed(kind::TIMES))
                && (words.are_all_equal || words.count * VALUES_PER_ODD_WORD <= self.typed)
        };
        let own = self.words.as_ref().filter(is_odd).map(|Words { first, file, line, .. }| {
            let shown: String = first.chars().take(SHOWN_CHARACTERS).collect();
            let others = if is_typed(kind::TIMES) { "dates or times" } else { "numbers" };
            let cause = format!(
                "line {line} has '{shown}' among {others}. If that means NULL, name it with --source-option nullValue=TEXT, and if the line is no row, remove it"
            );
            Doubt::new(cause, *file)
        });
        own.or_else(|| self.parts.as_ref()?.odd_word()).or_else(|| self.of_fields(Self::odd_word))
    }

    fn misuse(&self) -> Option<Doubt<'_>> {
        let inner =
            self.of_fields(|field| field.misuse().filter(|_| !field.uses.ordering.is_empty()));
        let file = self.local_example.as_ref().map_or(0, |(_, file)| *file);
        inner.or_else(|| Some(Doubt::new(self.own_doubt()?, file)))
    }

    fn of_fields<'a>(&'a self, find: impl Fn(&'a Self) -> Option<Doubt<'a>>) -> Option<Doubt<'a>> {
        self.fields.iter().find_map(|(name, seen)| {
            let mut doubt = find(seen)?;
            doubt.path.push(name);
            Some(doubt)
        })
    }

    fn own_doubt(&self) -> Option<String> {
        let (orders, identifies) = (self.uses.orders(), self.uses.identifies());
        let is_even =
            |range: Option<(usize, usize)>| range.is_none_or(|(least, most)| least == most);
        let is_text = self.data_type() == DataType::String;
        let is_padded_number =
            self.kinds & !(kind::INTEGER | kind::HUGE | kind::CODE) == 0 && is_even(self.lengths);
        Some(match &self.local_example {
            _ if self.known.is_some() => return None,
            _ if self.kinds == 0 && (orders || identifies) => "it has no values".into(),
            Some((example, _)) if self.kinds & kind::TEXT == 0 => format!(
                "'{example}' may be a number or a date in a local spelling, and not as in 1234.5 and 2026-01-31. Name that with --source-option, as in locale=de-DE, dateFormat=dd/MM/yyyy or timestampFormat='M/d/yy H:mm'"
            ),
            _ if orders && is_text && !is_padded_number => {
                "it is neither numbers nor times, and as text it may sort wrongly. With --source-option, dateFormat and timestampFormat read other spellings".into()
            }
            _ if identifies
                && !is_text
                && self.has_fraction
                && !self.is_json_number
                && !is_even(self.scales) =>
            {
                "as numbers, keys such as 1.1 and 1.10 would be one".into()
            }
            _ => return None,
        })
    }
}
