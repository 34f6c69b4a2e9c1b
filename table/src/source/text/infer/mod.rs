//! Infers the types of undeclared columns. A column gets a type only if that type holds every value as it is written.
//! Otherwise it stays text, or, where that would surprise the user, its type is reported as in doubt.

mod choose;
mod note;
mod shapes;

use weir_engine::types::{DataType, Field, name_key};
use weir_planner::FilesWith;

pub use choose::Doubt;

use super::json::NameIndexes;
use super::options::TextOptions;
use super::time_units::UnitVotes;
use shapes::WordShapes;

/// The limit on undeclared JSON fields. Each field takes memory in every row, so objects whose keys are data would need
/// quadratic memory.
const MAX_NEW_FIELDS: usize = 10_000;

/// The kinds of value, as bits.
mod kind {
    pub const BOOLEAN: u16 = 1;
    pub const INTEGER: u16 = 1 << 1;
    /// A whole number beyond BIGINT.
    pub const HUGE: u16 = 1 << 2;
    /// A number with digits after a decimal point.
    pub const FRACTION: u16 = 1 << 3;
    /// A number in scientific notation.
    pub const EXPONENT: u16 = 1 << 4;
    /// A value that only a string preserves, such as `007` or a time with nanoseconds.
    pub const CODE: u16 = 1 << 5;
    pub const DATE: u16 = 1 << 6;
    pub const TIMESTAMP: u16 = 1 << 7;
    /// A number or a date in a locale's spelling, such as `12,5` or `31.01.2026`.
    pub const LOCAL: u16 = 1 << 8;
    pub const TEXT: u16 = 1 << 9;
    pub const OBJECT: u16 = 1 << 10;
    pub const ARRAY: u16 = 1 << 11;
    /// `NaN`, `Infinity` or `-Infinity`.
    pub const NOT_FINITE: u16 = 1 << 12;

    pub const NUMBERS: u16 = INTEGER | HUGE | FRACTION | EXPONENT;
    pub const TIMES: u16 = DATE | TIMESTAMP;
}

/// A summary of the values seen in one column or field, from which its type is chosen. A whole row is one too.
#[derive(Debug, Clone, Default)]
pub struct Seen {
    known: Option<DataType>,
    uses: Uses,
    /// The indexes of the files that have this field. `files_with_fields` has those in which it is an object.
    files: Vec<usize>,
    files_with_fields: Vec<usize>,
    kinds: u16,
    is_json_number: bool,
    exceeds_double: bool,
    /// Whether any number is not whole.
    has_fraction: bool,
    /// How many of the values are numbers, dates or times.
    typed: u64,
    words: Option<Words>,
    /// In a column of times, the units that those which are JSON integers fit.
    unit_votes: UnitVotes,
    /// The least and the greatest number of decimal places. The next two are the same for the digits before the point,
    /// and for the length of the values' text.
    scales: Option<(usize, usize)>,
    whole_digits: Option<(usize, usize)>,
    lengths: Option<(usize, usize)>,
    local_example: Option<(String, usize)>,
    fields: Vec<(String, Seen)>,
    indexes: NameIndexes,
    /// The index after the last field that was looked up. Fields usually come in order, so it is tried first.
    next: usize,
    /// An array's elements, or a map's values.
    parts: Option<Box<Seen>>,
}

/// The values of a column that are plain text.
#[derive(Debug, Clone)]
struct Words {
    count: u64,
    are_all_equal: bool,
    shapes: WordShapes,
    first: String,
    file: usize,
    line: u64,
}

/// The survey's options and its current position in the source.
pub struct Surveying<'a> {
    options: &'a TextOptions,
    /// The index of the file that is being read.
    pub file: usize,
    pub line: u64,
    /// How many fields the JSON has had that neither the table nor `--schema` has.
    new_fields: usize,
}

impl<'a> Surveying<'a> {
    pub fn new(options: &'a TextOptions) -> Self {
        Self { options, file: 0, line: 0, new_fields: 0 }
    }
}

/// The paths, relative to one value, of the fields that order events and of those that are keys.
#[derive(Debug, Clone, Default)]
pub struct Uses {
    pub ordering: Vec<Vec<String>>,
    pub identifying: Vec<Vec<String>>,
}

impl Uses {
    /// Returns the uses of the field `name`. An empty path stands for the value itself, and so for each of its fields
    /// too.
    fn of_field(&self, name: &str) -> Self {
        let under = |paths: &[Vec<String>]| {
            let rest = |path: &Vec<String>| match path.split_first() {
                Some((first, rest)) => (*first == name_key(name)).then(|| rest.into()),
                None => Some(Vec::new()),
            };
            paths.iter().filter_map(rest).collect()
        };
        Self { ordering: under(&self.ordering), identifying: under(&self.identifying) }
    }

    fn orders(&self) -> bool {
        self.ordering.iter().any(Vec::is_empty)
    }

    fn identifies(&self) -> bool {
        self.identifying.iter().any(Vec::is_empty)
    }
}

impl Seen {
    /// Returns the summary of a source's row, before any of its columns is seen.
    pub fn row(uses: Uses) -> Self {
        Self { uses, ..Self::default() }
    }

    /// Returns the summary of a value whose type is known. A struct can still gain fields.
    pub fn of(data_type: &DataType) -> Self {
        let mut seen = Self { known: Some(data_type.clone()), ..Self::default() };
        match data_type {
            DataType::Struct(fields) => fields
                .iter()
                .for_each(|field| *seen.field(&field.name, |_| None) = Self::of(&field.data_type)),
            DataType::Array(part) | DataType::Map(_, part) => {
                seen.parts = Some(Self::of(part).into())
            }
            _ => {}
        }
        seen
    }

    /// Sets a field's type. With `adds_fields`, a struct keeps the fields that the declared type does not name.
    pub fn declare(&mut self, field: &Field, adds_fields: bool) {
        let seen = self.field(&field.name, |_| None);
        match &field.data_type {
            DataType::Struct(inner) if adds_fields => {
                seen.known = Some(field.data_type.clone());
                inner.iter().for_each(|own| seen.declare(own, false))
            }
            other => *seen = Self::of(other).with_uses(std::mem::take(&mut seen.uses)),
        }
    }

    /// Merges in the summary of later text. `new_fields` counts the undeclared fields, and too many of them is an
    /// error.
    pub fn merge(&mut self, later: Self, new_fields: &mut usize) -> Result<(), String> {
        for (own, files) in
            [(&mut self.files, later.files), (&mut self.files_with_fields, later.files_with_fields)]
        {
            let last = own.last().copied();
            own.extend(files.into_iter().filter(|&file| Some(file) != last));
        }
        for (own, range) in [
            (&mut self.scales, later.scales),
            (&mut self.whole_digits, later.whole_digits),
            (&mut self.lengths, later.lengths),
        ] {
            range
                .into_iter()
                .flat_map(<[usize; 2]>::from)
                .for_each(|value| *own = widened(*own, value));
        }
        (self.known, self.uses) = (later.known, later.uses);
        self.kinds |= later.kinds;
        self.is_json_number |= later.is_json_number;
        self.exceeds_double |= later.exceeds_double;
        self.has_fraction |= later.has_fraction;
        self.typed += later.typed;
        self.unit_votes.merge(later.unit_votes);
        self.local_example = self.local_example.take().or(later.local_example);
        match (&mut self.words, later.words) {
            (Some(own), Some(words)) => {
                own.count += words.count;
                own.are_all_equal &= words.are_all_equal && own.first == words.first;
                own.shapes.merge(words.shapes);
            }
            (own, words) => *own = own.take().or(words),
        }
        for (name, seen) in later.fields {
            *new_fields += usize::from(seen.known.is_none() && self.find(&name).is_none());
            check_new_fields(*new_fields, &name)?;
            self.field(&name, |_| None).merge(seen, new_fields)?;
        }
        later
            .parts
            .map_or(Ok(()), |parts| self.parts.get_or_insert_default().merge(*parts, new_fields))
    }

    /// Replaces the summary of the field `to` with a copy of that of `from`, if `from` exists.
    pub fn copy_field(&mut self, from: &str, to: &str) {
        if let Some((_, seen)) = self.find(from).cloned() {
            *self.field(to, |_| None) = seen;
        }
    }

    /// Returns the field `name`, and adds it if it is new. `known` looks up a new field's spelling and type, if it has
    /// any.
    pub fn field<'a>(
        &mut self,
        name: &str,
        known: impl FnOnce(&str) -> Option<&'a (String, Self)>,
    ) -> &mut Self {
        let index = self.field_index(name, known);
        self.field_at(index)
    }

    /// Like [`Self::field`], but returns the field's index.
    fn field_index<'a>(
        &mut self,
        name: &str,
        known: impl FnOnce(&str) -> Option<&'a (String, Self)>,
    ) -> usize {
        let next = Some(self.next)
            .filter(|&next| self.fields.get(next).is_some_and(|(own, _)| own == name));
        let index = next.or_else(|| self.indexes.get(name)).unwrap_or_else(|| {
            self.indexes.insert(name, self.fields.len());
            let (spelling, seen) =
                known(name).cloned().unwrap_or_else(|| (name.into(), Self::default()));
            self.fields.push((spelling, seen.with_uses(self.uses.of_field(name))));
            self.fields.len() - 1
        });
        self.next = index + 1;
        index
    }

    fn with_uses(mut self, uses: Uses) -> Self {
        let inner = |(name, seen): (String, Self)| {
            let seen = seen.with_uses(uses.of_field(&name));
            (name, seen)
        };
        self.fields = self.fields.into_iter().map(inner).collect();
        Self { uses, ..self }
    }

    /// Records that the file at index `file` has this column.
    pub fn in_file(&mut self, file: usize) -> &mut Self {
        if self.files.last() != Some(&file) {
            self.files.push(file);
        }
        self
    }

    /// Records in `presence` which files have each nested field, at any depth. `path` and `files` are those of this
    /// value. A file in which this value is always NULL counts as having all of its fields.
    pub fn add_presence(&self, path: &[String], files: &[usize], presence: &mut FilesWith) {
        if let Some(elements) = &self.parts {
            return elements.add_presence(path, files, presence);
        }
        let is_null_in =
            |file: &usize| !path.is_empty() && self.files_with_fields.binary_search(file).is_err();
        for (name, field) in &self.fields {
            let has = |file: &&usize| is_null_in(file) || field.files.binary_search(file).is_ok();
            let (path, files) = (
                [path, &[name_key(name)]].concat(),
                Vec::from_iter(files.iter().filter(has).copied()),
            );
            field.add_presence(&path, &files, presence);
            presence.insert(path, files);
        }
    }

    /// Returns the stored spelling and the summary of the field `name`, ignoring case.
    pub fn find(&self, name: &str) -> Option<&(String, Self)> {
        Some(&self.fields[self.indexes.get(name)?])
    }

    /// Returns each field's name, with the units that its times fit.
    pub fn unit_votes(&self) -> impl Iterator<Item = (&str, UnitVotes)> {
        self.fields.iter().map(|(name, seen)| (&**name, seen.unit_votes))
    }

    /// Returns a copy that knows which kinds of value there are, but not how many, nor in which files.
    pub fn without_counts(&self) -> Self {
        let field = |(name, seen): &(String, Self)| (name.clone(), seen.without_counts());
        Self {
            known: self.known.clone(),
            uses: self.uses.clone(),
            files: Vec::new(),
            files_with_fields: Vec::new(),
            typed: 0,
            words: self.words.clone().map(|words| Words { count: 0, ..words }),
            local_example: self.local_example.clone(),
            fields: self.fields.iter().map(field).collect(),
            indexes: self.indexes.clone(),
            parts: self.parts.as_ref().map(|parts| parts.without_counts().into()),
            ..*self
        }
    }

    /// Whether the values include words of several kinds, so that more words cannot put the type STRING in doubt.
    pub fn has_mixed_words(&self) -> bool {
        self.words.as_ref().is_some_and(|words| words.shapes.are_mixed)
    }

    /// Whether the type is known and atomic, so that the values need not be surveyed.
    pub fn is_settled(&self) -> bool {
        self.known.as_ref().is_some_and(DataType::is_atomic)
    }

    /// Returns the index of the field for a member of a JSON object. A field that is neither seen nor `known` counts towards the
    /// limit on new fields, beyond which this fails.
    pub fn member_index<'a>(
        &mut self,
        name: &str,
        known: impl FnOnce(&str) -> Option<&'a (String, Self)>,
        surveying: &mut Surveying<'_>,
    ) -> Result<usize, String> {
        let index = self.field_index(name, |name| {
            known(name).or_else(|| {
                surveying.new_fields += 1;
                None
            })
        });
        self.field_at(index).in_file(surveying.file);
        check_new_fields(surveying.new_fields, name)?;
        Ok(index)
    }

    /// Returns the field at an index from [`Self::member_index`].
    pub fn field_at(&mut self, index: usize) -> &mut Self {
        &mut self.fields[index].1
    }
}

fn check_new_fields(count: usize, last: &str) -> Result<(), String> {
    if count <= MAX_NEW_FIELDS {
        return Ok(());
    }
    Err(format!(
        "`{last}` takes the source past {MAX_NEW_FIELDS} fields. If an object's keys are data, declare it with --schema, as in 'tags map<string, string>'"
    ))
}

fn widened(range: Option<(usize, usize)>, value: usize) -> Option<(usize, usize)> {
    Some(range.map_or((value, value), |(least, most)| (least.min(value), most.max(value))))
}
