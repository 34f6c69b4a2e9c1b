//! Finds the types of text that nothing declares. A column gets a type only if that holds every value
//! as it is written. Otherwise it stays text, or if that would surprise, its type is in doubt.

mod choose;
mod note;

use weir_engine::types::{DataType, Field, name_key};
use weir_planner::FilesWith;

use super::json::Places;
use super::options::TextOptions;
pub use choose::Doubt;

/// Each field takes room in every row, so an object whose keys are data would cost the square of its size.
const MAX_NEW_FIELDS: usize = 10_000;

/// The kinds of value, as bits.
mod kind {
    pub const BOOLEAN: u16 = 1;
    pub const INTEGER: u16 = 1 << 1;
    /// A whole number beyond BIGINT.
    pub const HUGE: u16 = 1 << 2;
    pub const FRACTION: u16 = 1 << 3;
    pub const EXPONENT: u16 = 1 << 4;
    /// What only text holds as it is written, such as `007` or a time with nanoseconds.
    pub const CODE: u16 = 1 << 5;
    pub const DATE: u16 = 1 << 6;
    pub const TIMESTAMP: u16 = 1 << 7;
    /// A number or a date as some country writes it.
    pub const LOCAL: u16 = 1 << 8;
    pub const TEXT: u16 = 1 << 9;
    pub const OBJECT: u16 = 1 << 10;
    pub const ARRAY: u16 = 1 << 11;
    pub const NOT_FINITE: u16 = 1 << 12;

    pub const NUMBERS: u16 = INTEGER | HUGE | FRACTION | EXPONENT;
    pub const TIMES: u16 = DATE | TIMESTAMP;
}

/// What one column or field was seen to hold.
#[derive(Debug, Clone, Default)]
pub struct Seen {
    known: Option<DataType>,
    uses: Uses,
    /// The numbers of the files that have it, and of those in which it has fields.
    files: Vec<usize>,
    files_with_fields: Vec<usize>,
    kinds: u16,
    is_json_number: bool,
    whole_digits: usize,
    exceeds_double: bool,
    /// Whether any number is not whole.
    has_fraction: bool,
    /// How many numbers, dates and times it has.
    typed: u64,
    words: Option<Words>,
    /// The least and the greatest of the fractions' lengths, and of the values' lengths.
    scales: Option<(usize, usize)>,
    lengths: Option<(usize, usize)>,
    local_example: Option<String>,
    fields: Vec<(String, Seen)>,
    places: Places,
    /// The place after the last field that was asked for, which is mostly the next one.
    next: usize,
    /// An array's elements, or a map's values.
    parts: Option<Box<Seen>>,
}

/// The values of a column that are plain text.
#[derive(Debug, Clone)]
struct Words {
    count: u64,
    are_all_equal: bool,
    first: String,
    file: usize,
    line: u64,
}

/// Where the survey of a source stands.
pub struct Surveying<'a> {
    options: &'a TextOptions,
    /// The number of the file that is being read, and of the line.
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

/// The paths, under one value, of those that order events and of those that are keys.
#[derive(Debug, Clone, Default)]
pub struct Uses {
    pub ordering: Vec<Vec<String>>,
    pub identifying: Vec<Vec<String>>,
}

impl Uses {
    /// An empty path stands for the value itself, and so for each of its fields too.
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
    /// The row of a source, before any of its columns is seen.
    pub fn row(uses: Uses) -> Self {
        Self { uses, ..Self::default() }
    }

    /// Of a known type. It can still gain fields.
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

    /// Gives a field its type. With `adds_fields`, a struct keeps the fields that the type does not name.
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

    /// Adds what later text was seen to hold. `new_fields` counts those that nothing declares.
    pub fn merge(&mut self, later: Self, new_fields: &mut usize) -> Result<(), String> {
        for (own, files) in
            [(&mut self.files, later.files), (&mut self.files_with_fields, later.files_with_fields)]
        {
            let last = own.last().copied();
            own.extend(files.into_iter().filter(|&file| Some(file) != last));
        }
        for (own, range) in [(&mut self.scales, later.scales), (&mut self.lengths, later.lengths)] {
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
        self.whole_digits = self.whole_digits.max(later.whole_digits);
        self.typed += later.typed;
        self.local_example = self.local_example.take().or(later.local_example);
        match (&mut self.words, later.words) {
            (Some(own), Some(words)) => {
                own.count += words.count;
                own.are_all_equal &= words.are_all_equal && own.first == words.first;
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

    /// Lets a field be what another was seen to be.
    pub fn copy_field(&mut self, from: &str, to: &str) {
        if let Some((_, seen)) = self.find(from).cloned() {
            *self.field(to, |_| None) = seen;
        }
    }

    /// Adds the field if it is new. `known` may have its spelling and its type.
    pub fn field<'a>(
        &mut self,
        name: &str,
        known: impl FnOnce(&str) -> Option<&'a (String, Self)>,
    ) -> &mut Self {
        let next = Some(self.next)
            .filter(|&next| self.fields.get(next).is_some_and(|(own, _)| own == name));
        let place = next.or_else(|| self.places.get(name)).unwrap_or_else(|| {
            self.places.insert(name, self.fields.len());
            let (spelling, seen) =
                known(name).cloned().unwrap_or_else(|| (name.into(), Self::default()));
            self.fields.push((spelling, seen.with_uses(self.uses.of_field(name))));
            self.fields.len() - 1
        });
        self.next = place + 1;
        &mut self.fields[place].1
    }

    fn with_uses(mut self, uses: Uses) -> Self {
        let inner = |(name, seen): (String, Self)| {
            let seen = seen.with_uses(uses.of_field(&name));
            (name, seen)
        };
        self.fields = self.fields.into_iter().map(inner).collect();
        Self { uses, ..self }
    }

    /// Notes that the file with this number has the column.
    pub fn in_file(&mut self, file: usize) -> &mut Self {
        if self.files.last() != Some(&file) {
            self.files.push(file);
        }
        self
    }

    /// Adds the files that have each of its fields, at any depth. `path` and `files` are its own. A file in
    /// which it is always NULL lacks none of them.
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

    pub fn find(&self, name: &str) -> Option<&(String, Self)> {
        Some(&self.fields[self.places.get(name)?])
    }

    /// Whether values can tell nothing more.
    pub fn is_settled(&self) -> bool {
        self.known.as_ref().is_some_and(DataType::is_atomic)
    }

    /// The field for a member of a JSON object. One that is neither here yet nor `known` is counted.
    pub fn member<'a>(
        &mut self,
        name: &str,
        known: impl FnOnce(&str) -> Option<&'a (String, Self)>,
        surveying: &mut Surveying<'_>,
    ) -> Result<&mut Self, String> {
        let field = self.field(name, |name| {
            known(name).or_else(|| {
                surveying.new_fields += 1;
                None
            })
        });
        check_new_fields(surveying.new_fields, name)?;
        Ok(field.in_file(surveying.file))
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
