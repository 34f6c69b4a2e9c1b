//! Finds the types of text that nothing declares. A column gets a type only if that holds every value
//! as it is written; otherwise it stays text.

use weir_engine::time::{Zone, parse_date, parse_timestamp};
use weir_engine::types::{DataType, Decimal, Field, MAX_PRECISION, name_key};

use weir_planner::FilesWith;

use super::json::{self, Places};

const MAX_DEPTH: usize = 50;
/// Each field takes room in every row, so an object whose keys are data would cost the square of its size.
const MAX_NEW_FIELDS: usize = 10_000;
/// Where values differ in their decimal places, later batches may have more of them.
const ROOMY_SCALE: usize = 9;
/// A double holds the shortest spelling of any double, which is at most this long.
const DOUBLE_DIGITS: usize = 17;

/// The kinds of value, as bits.
mod kind {
    pub const BOOLEAN: u16 = 1;
    pub const INTEGER: u16 = 1 << 1;
    /// A whole number beyond BIGINT.
    pub const HUGE: u16 = 1 << 2;
    pub const FRACTION: u16 = 1 << 3;
    pub const EXPONENT: u16 = 1 << 4;
    /// Digits that are no number, such as `007`.
    pub const CODE: u16 = 1 << 5;
    pub const DATE: u16 = 1 << 6;
    pub const TIMESTAMP: u16 = 1 << 7;
    /// A number or a date as some country writes it.
    pub const LOCAL: u16 = 1 << 8;
    pub const TEXT: u16 = 1 << 9;
    pub const OBJECT: u16 = 1 << 10;
    pub const ARRAY: u16 = 1 << 11;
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
    significant_digits: usize,
    /// The least and the greatest of the fractions' lengths, and of the values' lengths.
    scales: Option<(usize, usize)>,
    lengths: Option<(usize, usize)>,
    local_example: Option<String>,
    fields: Vec<(String, Seen)>,
    places: Places,
    /// An array's elements, or a map's values.
    parts: Option<Box<Seen>>,
}

/// Where the survey of a source stands.
#[derive(Default)]
pub struct Surveying {
    /// The number of the file that is being read.
    pub file: usize,
    /// How many fields the JSON has had that neither the table nor `--schema` has.
    new_fields: usize,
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

    /// Adds the field if it is new. `known` may have its spelling and its type.
    pub fn field<'a>(
        &mut self,
        name: &str,
        known: impl FnOnce(&str) -> Option<&'a (String, Self)>,
    ) -> &mut Self {
        let place = self.places.get(name).unwrap_or_else(|| {
            self.places.insert(name, self.fields.len());
            let (spelling, seen) =
                known(name).cloned().unwrap_or_else(|| (name.into(), Self::default()));
            self.fields.push((spelling, seen.with_uses(self.uses.of_field(name))));
            self.fields.len() - 1
        });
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

    pub fn note_csv(&mut self, text: &str, surveying: &mut Surveying) -> Result<(), String> {
        match &self.known {
            Some(_) => self.note_json(text, 0, surveying),
            None => {
                self.note_text(text);
                Ok(())
            }
        }
    }

    /// The field for a member of a JSON object. One that is neither here yet nor `known` is counted.
    pub fn member<'a>(
        &mut self,
        name: &str,
        known: impl FnOnce(&str) -> Option<&'a (String, Self)>,
        surveying: &mut Surveying,
    ) -> Result<&mut Self, String> {
        let field = self.field(name, |name| {
            known(name).or_else(|| {
                surveying.new_fields += 1;
                None
            })
        });
        if surveying.new_fields > MAX_NEW_FIELDS {
            return Err(format!(
                "`{name}` takes the source past {MAX_NEW_FIELDS} fields. If an object's keys are data, declare it with --schema, as in 'tags map<string, string>'"
            ));
        }
        Ok(field.in_file(surveying.file))
    }

    pub fn note_json(
        &mut self,
        text: &str,
        depth: usize,
        surveying: &mut Surveying,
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
            // As text, digits would be in the wrong order.
            Some(b'"') if self.uses.orders() => self.note_text(&json::unquoted(text)?),
            Some(b'"') => self.kinds |= kind::TEXT,
            _ => {
                self.is_json_number = true;
                self.note_text(text);
            }
        }
        Ok(())
    }

    fn note_text(&mut self, text: &str) {
        let widen = |range: Option<(usize, usize)>, value: usize| {
            Some(range.map_or((value, value), |(least, most)| (least.min(value), most.max(value))))
        };
        self.lengths = widen(self.lengths, text.len());
        self.kinds |= match Number::parse(text) {
            _ if self.kinds & kind::TEXT != 0 => return,
            Some(number)
                if number.has_leading_zero()
                    || text.starts_with('+')
                    || number.whole.is_empty() =>
            {
                kind::CODE
            }
            Some(number) => {
                self.whole_digits = self.whole_digits.max(number.whole.len());
                let digits = number
                    .whole
                    .bytes()
                    .chain(number.fraction.bytes())
                    .skip_while(|&digit| digit == b'0');
                self.significant_digits = self.significant_digits.max(digits.count());
                match (number.exponent, number.fraction.len()) {
                    (Some(_), _) => kind::EXPONENT,
                    (None, 0) if text.parse::<i64>().is_ok() => kind::INTEGER,
                    (None, 0) => kind::HUGE,
                    (None, scale) => {
                        self.scales = widen(self.scales, scale);
                        kind::FRACTION
                    }
                }
            }
            None if looks_local(text) => {
                self.local_example.get_or_insert_with(|| text.into());
                kind::LOCAL
            }
            None => word_kind(text),
        };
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
            None if only(numbers) && is_number => {
                self.decimal().map_or(DataType::String, DataType::Decimal)
            }
            None if only(numbers | kind::EXPONENT)
                && is_number
                && self.significant_digits <= DOUBLE_DIGITS
                && self.whole_digits < 16 =>
            {
                DataType::Double
            }
            None => DataType::String,
        }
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

    /// Why the user must choose its type, if the one that was found may order, join or store wrongly.
    /// The path is that of the field at fault, from the inside out.
    pub fn doubt(&self) -> Option<(Vec<&str>, String)> {
        let mut ordering = self.fields.iter().filter(|(_, seen)| !seen.uses.ordering.is_empty());
        let inner = ordering.find_map(|(name, seen)| {
            let (mut path, doubt) = seen.doubt()?;
            path.push(name);
            Some((path, doubt))
        });
        inner.or_else(|| Some((Vec::new(), self.own_doubt()?)))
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
                "'{example}' may be a number or a date in a local spelling, and not as in 1234.5 and 2026-01-31"
            ),
            _ if orders && is_text && !is_padded_number => {
                "it is neither numbers nor times, and as text it may sort wrongly".into()
            }
            _ if identifies && !is_text && !self.is_json_number && !is_even(self.scales) => {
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
                kind::TEXT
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
