//! Spark's reader options, which say how a source's text is written.

use std::borrow::Cow;
use std::collections::BTreeMap;

use encoding_rs::Encoding;
use num_format::Locale;
use weir_engine::expr::DatePattern;
use weir_engine::notation::{Number, is_digits};
use weir_engine::time::Zone;

use super::serials::SerialReader;
use crate::{Error, Result};

const NAMES: &str =
    "header, sep, quote, escape, nullValue, encoding, dateFormat, timestampFormat and locale";

/// Whether a value's text comes from CSV or from JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// A struct, an array or a map is written as JSON inside its CSV field.
    Csv,
    Json,
}

/// The parsed reader options of a source of text.
#[derive(Debug, Clone, Default)]
pub struct TextOptions {
    /// Whether the user gave any option.
    pub are_given: bool,
    pub lacks_header: bool,
    pub delimiter: Option<u8>,
    pub quote: Option<u8>,
    /// The character that escapes a quote inside a quoted field. `None` if quotes are escaped by doubling.
    pub escape: Option<u8>,
    pub encoding: Option<&'static Encoding>,
    pub null_value: Option<String>,
    date_format: Option<TimeFormat>,
    timestamp_format: Option<TimeFormat>,
    /// Present if numbers in columns of dates or times are a spreadsheet's serials.
    serials: Option<SerialReader>,
    locale: Option<Locale>,
}

/// The user's pattern, and an ISO pattern that loses none of its fields.
#[derive(Debug, Clone)]
struct TimeFormat {
    own: DatePattern,
    iso: DatePattern,
}

impl TextOptions {
    /// Parses the options, whose names are case-insensitive as in Spark. Fails on an unknown name or an invalid value.
    pub fn new(given: &BTreeMap<String, String>) -> Result<Self> {
        let mut options = Self { are_given: !given.is_empty(), ..Self::default() };
        for (name, value) in given {
            options.set(&name.to_lowercase(), value).map_err(|cause| {
                Error::Options(format!("the source option {name}={value} {cause}"))
            })?;
        }
        options.escape = options.escape.filter(|&own| own != options.quote.unwrap_or(b'"'));
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match name {
            "header" => {
                let has_header: bool =
                    value.to_lowercase().parse().map_err(|_| "is neither true nor false")?;
                self.lacks_header = !has_header;
            }
            "sep" | "delimiter" => self.delimiter = Some(character(value)?),
            "quote" => self.quote = Some(character(value)?),
            "escape" => self.escape = Some(character(value)?),
            "nullvalue" => self.null_value = Some(value.into()),
            "encoding" | "charset" => {
                let encoding = Encoding::for_label_no_replacement(value.as_bytes())
                    .ok_or("names no encoding, such as windows-1252 or UTF-16LE")?;
                // UTF-8 is validated later and not decoded, since decoding would silently replace a bad byte.
                self.encoding = Some(encoding).filter(|&own| own != encoding_rs::UTF_8);
            }
            "dateformat" | "timestampformat" if value.eq_ignore_ascii_case("serial") => {
                self.serials = Some(SerialReader::new().map_err(|error| error.to_string())?);
            }
            "dateformat" => self.date_format = Some(TimeFormat::new(value, false)?),
            "timestampformat" => self.timestamp_format = Some(TimeFormat::new(value, true)?),
            "locale" => {
                // A language's main country, such as `de-DE`, has no entry of its own, so fall back to the language.
                let language = value.split(['-', '_']).next().unwrap_or(value);
                let locale = Locale::from_name(value).or_else(|_| Locale::from_name(language));
                self.locale = Some(locale.map_err(|_| "names no locale, such as de-DE")?);
            }
            _ => return Err(format!("is unknown. The options are {NAMES}")),
        }
        Ok(())
    }

    /// Whether `text` is the user's `nullValue`.
    #[inline]
    pub fn is_null(&self, text: &str) -> bool {
        self.null_value.as_deref() == Some(text)
    }

    /// Whether a locale or a time format is set, so that values must be rewritten before they are parsed.
    #[inline]
    pub fn respells(&self) -> bool {
        self.locale.is_some() || self.has_time_format()
    }

    /// Whether values in this syntax can be parsed as they stand. CSV's cells have already lost the `nullValue`.
    pub fn leaves_values(&self, syntax: Syntax) -> bool {
        !self.respells() && (syntax == Syntax::Csv || self.null_value.is_none())
    }

    /// Whether a date or timestamp format is set, in which case JSON strings may be inferred as dates or times.
    pub fn has_time_format(&self) -> bool {
        self.date_format.is_some() || self.timestamp_format.is_some()
    }

    /// Rewrites a number from the locale's spelling to the form `-1234.5`. Any other text is returned unchanged.
    pub fn plain_number<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let respelled = self.locale.and_then(|locale| {
            let (whole, fraction) = text.split_once(locale.decimal()).unwrap_or((text, ""));
            let is_separator = |mark: char| match locale.separator().chars().next() {
                Some(own) if own.is_whitespace() => mark.is_whitespace(),
                Some('’') => "’'".contains(mark),
                own => own == Some(mark),
            };
            let groups = Vec::from_iter(whole.split(is_separator));
            let is_grouped = match &groups[..] {
                [first, middle @ .., last] => {
                    !first.is_empty()
                        && middle.iter().all(|own| matches!(own.len(), 2 | 3))
                        && last.len() == 3
                }
                _ => true,
            };
            let point = if fraction.is_empty() { "" } else { "." };
            let plain = format!("{}{point}{fraction}", groups.concat());
            (is_grouped && Number::parse(&plain).is_some()).then_some(plain)
        });
        respelled.map_or(text.into(), Cow::Owned)
    }

    /// Rewrites a date or a time as ISO 8601, if it is in one of the user's formats or is like `2026/01/31`. Any other
    /// text is returned unchanged.
    pub fn plain_time<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let (formats, utc) = ([&self.date_format, &self.timestamp_format], Zone::utc());
        let respelled =
            |format: &TimeFormat| Some(format.iso.write(format.own.read(text, &utc)?, &utc));
        let of_serial = || self.serials.as_ref()?.iso(&self.plain_number(text));
        match formats.into_iter().flatten().find_map(respelled).or_else(of_serial) {
            Some(iso) => iso.into(),
            None if text
                .split_once('/')
                .is_some_and(|(year, _)| year.len() == 4 && is_digits(year)) =>
            {
                text.replacen('/', "-", 2).into()
            }
            None => text.into(),
        }
    }
}

impl TimeFormat {
    fn new(pattern: &str, has_time: bool) -> Result<Self, String> {
        let refuse = |error: weir_engine::Error| format!("cannot be used: {error}");
        let own = DatePattern::for_reading(pattern).map_err(refuse)?;
        let iso = match (has_time, own.has_offset()) {
            (false, _)
                if pattern.split('\'').step_by(2).any(|own| own.contains(['H', 'h', 'm', 's'])) =>
            {
                return Err(
                    "has a time of day. A month is M, and times take timestampFormat".into()
                );
            }
            (false, _) => "yyyy-MM-dd",
            (true, false) => "yyyy-MM-dd HH:mm:ss.SSSSSS",
            (true, true) => "yyyy-MM-dd HH:mm:ss.SSSSSSXXX",
        };
        Ok(Self { own, iso: DatePattern::new(iso).map_err(refuse)? })
    }
}

fn character(value: &str) -> Result<u8, String> {
    match value.as_bytes() {
        br"\t" => Ok(b'\t'),
        &[only] if !b"\r\n".contains(&only) => Ok(only),
        _ => Err(r"is neither one ASCII character nor \t".into()),
    }
}
