//! Finds the types of text that nothing declares. A column gets a type only if that holds every value
//! as it is written. Otherwise it stays text, or if that would surprise, its type is in doubt.

use weir_engine::time::{Zone, parse_date, parse_timestamp};
use weir_engine::types::{DataType, Decimal, Field, MAX_PRECISION, name_key};

use weir_planner::FilesWith;

use super::json::{self, Places};
use super::options::TextOptions;
use super::usual::{self, PlainNumber};
use super::values::SHOWN_CHARACTERS;

const MAX_DEPTH: usize = 50;
/// Each field takes room in every row, so an object whose keys are data would cost the square of its size.
const MAX_NEW_FIELDS: usize = 10_000;
/// Where exact values differ in their decimal places, later batches may have more of them.
const ROOMY_SCALE: usize = 9;
/// A double holds any number with this many digits.
const DOUBLE_DIGITS: usize = 15;
/// Words among numbers or dates are odd ones out if there are this many of those for each.
const VALUES_PER_ODD_WORD: u64 = 10;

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

/// Why the user must choose a column's type.
pub struct Doubt<'a> {
    /// That of the field at fault, from the inside out.
    pub path: Vec<&'a str>,
    pub cause: String,
    /// The number of a file that shows it.
    pub file: usize,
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

    pub fn note_csv(&mut self, text: &str, surveying: &mut Surveying<'_>) -> Result<(), String> {
        match &self.known {
            _ if surveying.options.is_null(text) => Ok(()),
            Some(_) => self.note_json(text, 0, surveying),
            None => {
                self.note_text(text, surveying);
                Ok(())
            }
        }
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

    pub fn note_json(
        &mut self,
        text: &str,
        depth: usize,
        surveying: &mut Surveying<'_>,
    ) -> Result<(), String> {
        match text.as_bytes().first() {
            _ if self.is_settled() => {}
            _ if depth > MAX_DEPTH => {
                return Err(format!("it is nested more than {MAX_DEPTH} deep"));
            }
            Some(b'n') | None => {}
            Some(b'{') => {
                self.kinds |= kind::OBJECT;
                if self.files_with_fields.last() != Some(&surveying.file) {
                    self.files_with_fields.push(surveying.file);
                }
                for (name, value) in json::members(text)?.0 {
                    match (&self.known, &mut self.parts) {
                        (Some(DataType::Map(..)), Some(values)) => {
                            values.note_json(value, depth + 1, surveying)?
                        }
                        _ => self.member(&name, |_| None, surveying)?.note_json(
                            value,
                            depth + 1,
                            surveying,
                        )?,
                    }
                }
            }
            Some(b'[') => {
                self.kinds |= kind::ARRAY;
                let parts = self.parts.get_or_insert_default();
                json::elements(text)?
                    .into_iter()
                    .try_for_each(|element| parts.note_json(element, depth + 1, surveying))?;
            }
            Some(b'"') => {
                let (text, options) = (json::unquoted(text)?, surveying.options);
                let is_formatted = options.has_time_format() && options.plain_time(&text) != text;
                match () {
                    _ if options.is_null(&text) => {}
                    // As text, digits would be in the wrong order.
                    _ if self.uses.orders() || is_formatted => self.note_text(&text, surveying),
                    _ => self.note_word(&text, surveying),
                }
            }
            _ => {
                self.is_json_number = true;
                if !self.note_usual(text, surveying) {
                    self.note_plain(text, surveying);
                }
            }
        }
        Ok(())
    }

    pub fn note_text(&mut self, text: &str, surveying: &Surveying<'_>) {
        if !surveying.options.respells() && self.note_usual(text, surveying) {
            return;
        }
        let number = surveying.options.plain_number(text);
        match Number::parse(&number) {
            Some(_) => self.note_plain(&number, surveying),
            None => self.note_plain(&surveying.options.plain_time(text), surveying),
        }
    }

    /// As `note_plain`, but quick. Returns false, and notes nothing, unless it is a usual number, date or word.
    #[inline]
    fn note_usual(&mut self, text: &str, surveying: &Surveying<'_>) -> bool {
        if text
            .as_bytes()
            .first()
            .is_some_and(|first| first.is_ascii_alphabetic() || *first == b' ')
        {
            match ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
                true => self.kinds |= kind::BOOLEAN,
                false => self.note_word(text, surveying),
            }
        } else if usual::date(text).is_some() {
            (self.kinds, self.typed) = (self.kinds | kind::DATE, self.typed + 1);
        } else if let Some(number) =
            PlainNumber::parse(text).filter(|own| own.whole_digits + own.scale <= DOUBLE_DIGITS)
        {
            self.whole_digits = self.whole_digits.max(number.whole_digits);
            self.typed += 1;
            self.kinds |= if number.scale == 0 { kind::INTEGER } else { kind::FRACTION };
            if number.scale > 0 {
                self.scales = widened(self.scales, number.scale);
                self.has_fraction =
                    self.has_fraction || number.unscaled % 10i64.pow(number.scale as u32) != 0;
            }
        } else {
            return false;
        }
        self.lengths = widened(self.lengths, text.len());
        true
    }

    /// Of text that is spelled as a cast would read it.
    fn note_plain(&mut self, text: &str, surveying: &Surveying<'_>) {
        self.lengths = widened(self.lengths, text.len());
        let kind = match Number::parse(text) {
            Some(number)
                if number.has_leading_zero()
                    || text.starts_with('+')
                    || number.whole.is_empty() =>
            {
                kind::CODE
            }
            Some(number) => self.note_number(&number, text),
            None if looks_local(text) => {
                self.local_example.get_or_insert_with(|| text.into());
                kind::LOCAL
            }
            None => word_kind(text),
        };
        if kind == kind::TEXT {
            return self.note_word(text, surveying);
        }
        self.kinds |= kind;
        self.typed += u64::from(kind & (kind::NUMBERS | kind::TIMES) != 0);
    }

    /// Returns its kind.
    fn note_number(&mut self, number: &Number<'_>, text: &str) -> u16 {
        self.whole_digits = self.whole_digits.max(number.whole.len());
        self.has_fraction |= number.needed_scale() > 0;
        self.exceeds_double = self.exceeds_double || !number.fits_double(text);
        match (number.exponent, number.fraction.len()) {
            (Some(_), 0) => kind::EXPONENT,
            (Some(_), _) => kind::EXPONENT | kind::FRACTION,
            (None, 0) if text.parse::<i64>().is_ok() => kind::INTEGER,
            (None, 0) => kind::HUGE,
            (None, scale) => {
                self.scales = widened(self.scales, scale);
                kind::FRACTION
            }
        }
    }

    fn note_word(&mut self, text: &str, &Surveying { file, line, .. }: &Surveying<'_>) {
        if json::NOT_FINITE.contains(&text) {
            return self.kinds |= kind::NOT_FINITE;
        }
        let first = || Words { count: 0, are_all_equal: true, first: text.into(), file, line };
        let words = self.words.get_or_insert_with(first);
        words.count += 1;
        words.are_all_equal = words.are_all_equal && words.first == text;
        self.kinds |= kind::TEXT;
    }

    pub fn fields(&self) -> Vec<Field> {
        self.fields.iter().map(|(name, seen)| Field::new(name, seen.data_type())).collect()
    }

    fn data_type(&self) -> DataType {
        let only = |kinds: u16| self.kinds != 0 && self.kinds & !kinds == 0;
        let parts =
            || self.parts.as_ref().map_or(DataType::String, |parts| parts.data_type()).into();
        // Without quotes, JSON says that these are numbers. Elsewhere `12E3` and 30 digits may be ids.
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

    /// pandas writes a column of integers that has a NULL as 1.0, 2.0.
    fn is_whole_key(&self) -> bool {
        self.uses.identifies() && !self.has_fraction && self.whole_digits <= 18
    }

    /// Prices have a fixed number of decimal places, and keys and sequences must be exact.
    fn needs_decimal(&self) -> bool {
        let is_fixed = self.scales.is_none_or(|(least, most)| least == most && most >= 2);
        is_fixed || self.exceeds_double || self.uses.orders() || self.uses.identifies()
    }

    fn decimal(&self) -> Option<Decimal> {
        let room = usize::from(MAX_PRECISION).checked_sub(self.whole_digits)?;
        let (needed, wanted) = match self.scales {
            None => (0, 0),
            Some((least, most)) if least == most && most >= 2 => (most, most),
            Some((_, most)) => (most, most.max(ROOMY_SCALE)),
        };
        (needed <= room).then(|| Decimal::new(MAX_PRECISION, wanted.min(room) as u8))
    }

    /// `None` unless the type that was found may order, join or store wrongly.
    pub fn doubt(&self) -> Option<Doubt<'_>> {
        self.odd_word().or_else(|| self.misuse())
    }

    /// A few words among numbers or dates, at any depth, which would make them all text.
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
            Doubt { path: Vec::new(), cause, file: *file }
        });
        own.or_else(|| self.parts.as_ref()?.odd_word()).or_else(|| self.of_fields(Self::odd_word))
    }

    fn misuse(&self) -> Option<Doubt<'_>> {
        let inner =
            self.of_fields(|field| field.misuse().filter(|_| !field.uses.ordering.is_empty()));
        inner.or_else(|| Some(Doubt { path: Vec::new(), cause: self.own_doubt()?, file: 0 }))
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
            Some(example) if self.kinds & kind::TEXT == 0 => format!(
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

/// A decimal number, taken apart.
pub struct Number<'a> {
    whole: &'a str,
    fraction: &'a str,
    exponent: Option<i32>,
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (digits, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((digits, exponent)) => (digits, Some(exponent.parse().ok()?)),
            None => (unsigned, None),
        };
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let is_number = is_digits(whole)
            && is_digits(fraction)
            && digits.ends_with(|last: char| last.is_ascii_digit());
        is_number.then_some(Self { whole, fraction, exponent })
    }

    pub fn has_leading_zero(&self) -> bool {
        self.whole.len() > 1 && self.whole.starts_with('0')
    }

    /// Whether the nearest double is spelled with the same digits. `text` is the number's own.
    fn fits_double(&self, text: &str) -> bool {
        if self.exponent.is_none() && self.whole.len() + self.fraction.len() <= DOUBLE_DIGITS {
            return true;
        }
        let digits = |text: &str| {
            let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
            String::from_iter(mantissa.chars().filter(char::is_ascii_digit))
                .trim_matches('0')
                .to_owned()
        };
        let (own, double) = (digits(text), text.parse::<f64>().unwrap_or(f64::NAN));
        // Programs print the fewest digits that read back, or else 17.
        [format!("{double:e}"), format!("{double:.16e}")]
            .iter()
            .any(|spelled| digits(spelled) == own)
            && double.is_finite()
    }

    /// The decimal places that hold it exactly.
    pub fn needed_scale(&self) -> i64 {
        let digits = self.whole.bytes().chain(self.fraction.bytes());
        let zeros = digits.rev().position(|digit| digit != b'0');
        zeros.map_or(0, |zeros| {
            self.fraction.len() as i64 - zeros as i64 - i64::from(self.exponent.unwrap_or(0))
        })
    }
}

/// What follows a whole date with its year first. Spark's casts would take `45123` for a year.
pub fn iso_date_rest(text: &str) -> Option<&str> {
    let (date, rest) = text.split_at(text.find([' ', 'T']).unwrap_or(text.len()));
    (date.trim_start_matches('-').matches('-').count() == 2).then_some(rest)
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

fn word_kind(text: &str) -> u16 {
    let fraction = text
        .split_once('.')
        .map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
    match iso_date_rest(text).filter(|rest| text.len() - rest.len() == "2026-01-31".len()) {
        Some("") if parse_date(text).is_some() => kind::DATE,
        Some(time) if time.contains(':') && parse_timestamp(text, &Zone::utc()).is_some() => {
            if fraction <= 6 {
                kind::TIMESTAMP
            } else {
                kind::CODE
            }
        }
        _ if ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) => kind::BOOLEAN,
        _ => kind::TEXT,
    }
}

/// Such as `31.01.2026`, `1/31/26 9:00`, `12,5` and `1,234.50`.
fn looks_local(text: &str) -> bool {
    let lengths = |text: &str, separators: &[char]| {
        text.split(separators)
            .map(|part| Some(part.len()).filter(|_| is_digits(part)))
            .collect::<Option<Vec<_>>>()
    };
    let first_word = text.split(' ').next().unwrap_or(text);
    let is_date = match lengths(first_word, &['/', '.', '-']).as_deref() {
        Some([1..=2, 1..=2, 4]) => true,
        Some([1..=2, 1..=2, 2] | [4, 1..=2, 1..=2]) => first_word.contains('/'),
        _ => false,
    };
    let groups = lengths(text.trim_start_matches('-'), &[',', '.', '\'', '\u{a0}', '\u{202f}']);
    let is_number = match groups.as_deref() {
        Some([whole, fraction]) => *whole > 0 && *fraction > 0,
        Some([1..=3, middle @ .., 1..=9]) => {
            middle.iter().all(|&length| length == 3)
                && text.contains(|mark: char| mark != '.' && !mark.is_ascii_digit())
        }
        _ => false,
    };
    is_date || is_number
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
