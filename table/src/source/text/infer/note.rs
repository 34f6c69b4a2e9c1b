//! Classifies each value of a column, and adds it to the column's summary.

use weir_engine::notation::{DOUBLE_DIGITS, Number, is_digits, iso_date_rest};
use weir_engine::time::{Zone, parse_date, parse_timestamp};
use weir_engine::types::DataType;

use super::{Seen, Surveying, WordShapes, Words, kind, widened};
use crate::source::text::json;
use crate::source::text::usual::{self, PlainNumber};

const MAX_DEPTH: usize = 50;

impl Seen {
    /// Records one CSV field. If the column's type is known and nested, the field is read as JSON.
    #[inline(always)]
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

    /// Records one JSON value, which is nested `depth` levels deep. Fails on malformed or too deeply nested JSON.
    pub fn note_json(
        &mut self,
        text: &str,
        depth: usize,
        surveying: &mut Surveying<'_>,
    ) -> Result<(), String> {
        match text.as_bytes().first() {
            Some(b'0'..=b'9' | b'-')
                if matches!(self.known, Some(DataType::Timestamp | DataType::TimestampNtz)) =>
            {
                self.unit_votes.add(text.parse().unwrap_or(0));
            }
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
                for json::Member { name, value, .. } in json::members(text)?.0 {
                    match (&self.known, &mut self.parts) {
                        (Some(DataType::Map(..)), Some(values)) => {
                            values.note_json(value, depth + 1, surveying)?
                        }
                        _ => {
                            let index = self.member_index(&name, |_| None, surveying)?;
                            self.field_at(index).note_json(value, depth + 1, surveying)?
                        }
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
                    // A string that orders events is inferred too, since digits would sort wrongly as text.
                    _ if self.uses.orders() || is_formatted => self.note_text(&text, surveying),
                    _ => {
                        self.note_word(&text, surveying);
                        // Quotes in JSON say that the value is text, whatever it looks like.
                        self.words.iter_mut().for_each(|words| words.shapes.are_mixed = true);
                    }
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

    /// Records one value of plain text, after applying the user's locale and time formats.
    #[inline(always)]
    pub fn note_text(&mut self, text: &str, surveying: &Surveying<'_>) {
        if surveying.options.respells() || !self.note_usual(text, surveying) {
            self.note_unusual(text, surveying);
        }
    }

    fn note_unusual(&mut self, text: &str, surveying: &Surveying<'_>) {
        let number = surveying.options.plain_number(text);
        match Number::parse(&number) {
            Some(_) => self.note_plain(&number, surveying),
            None => self.note_plain(&surveying.options.plain_time(text), surveying),
        }
    }

    /// The fast path of `note_plain`. Returns false, and records nothing, unless `text` is a common number, date or
    /// word.
    #[inline(always)]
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
            self.whole_digits = widened(self.whole_digits, number.whole_digits);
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

    /// Records a value that is already in the form that a cast accepts.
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
                self.local_example.get_or_insert_with(|| (text.into(), surveying.file));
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

    /// Records a number's digits and scale, and returns its kind.
    fn note_number(&mut self, number: &Number<'_>, text: &str) -> u16 {
        self.whole_digits = widened(self.whole_digits, number.whole.len());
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

    #[inline]
    fn note_word(&mut self, text: &str, &Surveying { file, line, .. }: &Surveying<'_>) {
        if json::NOT_FINITE.contains(&text) {
            return self.kinds |= kind::NOT_FINITE;
        }
        let first = || {
            let shapes = WordShapes::default();
            Words { count: 0, are_all_equal: true, shapes, first: text.into(), file, line }
        };
        let words = self.words.get_or_insert_with(first);
        words.count += 1;
        words.are_all_equal = words.are_all_equal && words.first == text;
        words.shapes.add(text);
        self.kinds |= kind::TEXT;
    }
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

/// Whether `text` looks like a locale's date or number, such as `31.01.2026`, `1/31/26 9:00`, `12,5` or `1,234.50`.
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
