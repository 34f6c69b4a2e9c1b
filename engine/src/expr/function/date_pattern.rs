//! Spark's patterns for dates and times, such as `yyyy-MM-dd HH:mm`, for writing and for reading.

use super::TimePart;
use crate::time::{MICROS_PER_DAY, MICROS_PER_SECOND, MONTHS, Zone, days_from_civil};
use crate::{Error, Result};

const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const HALF_DAYS: [&str; 2] = ["AM", "PM"];
/// The length of an abbreviated name, such as `Jan`.
const SHORT: usize = 3;
const MAX_DIGITS: usize = 9;

/// A parsed pattern, which can format and parse dates and times.
#[derive(Debug, Clone)]
pub struct DatePattern {
    pattern: String,
    pieces: Vec<PatternPiece>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum PatternPiece {
    Text(String),
    /// A number, padded with leading zeros to this many digits.
    Number(Quantity, usize),
    /// The name of a month, a weekday or a half of the day, cut to this many letters.
    Name(Quantity, usize),
    /// A zone offset such as `+01:30`. `zero` is the text for UTC. Unless `has_minutes`, minutes are written
    /// only when they are not zero.
    Offset {
        separator: &'static str,
        zero: &'static str,
        has_minutes: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Quantity {
    Part(TimePart),
    /// The last two digits of the year. They are parsed as a year from 2000 to 2099.
    ShortYear,
    /// The hour on a 12-hour clock, from 1 to 12.
    ClockHour,
    HalfDay,
}

impl DatePattern {
    /// Parses a pattern for formatting. Fails if it has a letter, a repeat count or a quoting that is not
    /// supported.
    pub fn new(pattern: &str) -> Result<Self> {
        let refuse =
            |piece: &str| Error::Unsupported(format!("`{piece}` in the date format '{pattern}'"));
        let (mut pieces, mut rest) = (Vec::new(), pattern);
        while let Some(first) = rest.chars().next() {
            if let Some(quoted) = rest.strip_prefix('\'') {
                let (text, after) = quoted.split_once('\'').ok_or_else(|| refuse("'"))?;
                if text.is_empty() || after.starts_with('\'') {
                    return Err(refuse("''"));
                }
                pieces.push(PatternPiece::Text(text.into()));
                rest = after;
                continue;
            }
            let (run, after) = rest.split_at(rest.len() - rest.trim_start_matches(first).len());
            pieces.push(PatternPiece::of_run(first, run).ok_or_else(|| refuse(run))?);
            rest = after;
        }
        Ok(Self { pattern: pattern.into(), pieces })
    }

    /// Like `new`, but the pattern must also be usable for parsing. It refuses fields such as the weekday,
    /// which Spark does not parse; a repeated field, which Spark cross-checks; and `a` without `h`.
    pub fn for_reading(pattern: &str) -> Result<Self> {
        let own = Self::new(pattern)?;
        let slots = Vec::from_iter(own.pieces.iter().filter_map(|piece| match piece {
            PatternPiece::Number(quantity, _) | PatternPiece::Name(quantity, _) => {
                Some(quantity.slot())
            }
            _ => None,
        }));
        let has = |quantity| {
            own.pieces.iter().any(|piece| matches!(piece, PatternPiece::Number(own, _) | PatternPiece::Name(own, _) if *own == quantity))
        };
        let is_once = |slot: &Option<usize>| slots.iter().filter(|own| *own == slot).count() == 1;
        if !slots.iter().all(|slot| slot.is_some() && is_once(slot))
            || (has(Quantity::HalfDay) && !has(Quantity::ClockHour))
        {
            return Err(Error::Unsupported(format!("reading dates in the format '{pattern}'")));
        }
        Ok(own)
    }

    /// Whether the pattern has a zone offset, `X` or `Z`.
    pub fn has_offset(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, PatternPiece::Offset { .. }))
    }

    /// Formats an instant, in microseconds since 1970, as local time in `zone`.
    pub fn write(&self, instant: i64, zone: &Zone) -> String {
        let (local, offset) = (zone.to_local(instant), zone.offset_at(instant));
        self.pieces.iter().map(|piece| piece.write(local, offset / MICROS_PER_SECOND)).collect()
    }

    /// Parses `text` as microseconds since 1970, or returns `None` unless all of it matches the pattern.
    /// `zone` applies unless the text has an offset.
    pub fn read(&self, mut text: &str, zone: &Zone) -> Option<i64> {
        // In the order of `Quantity::slot`.
        let (mut parts, mut offset) = ([1970, 1, 1, 0, 0, 0, 0, 0], None);
        for (index, piece) in self.pieces.iter().enumerate() {
            match *piece {
                PatternPiece::Text(ref own) => text = strip_ignoring_case(text, own)?,
                PatternPiece::Number(quantity, width) => {
                    let number = self.read_number(&mut text, (quantity, width), index)?;
                    parts[quantity.slot()?] = number;
                }
                PatternPiece::Name(quantity, letters) => {
                    let (names, first) = quantity.names();
                    (text, parts[quantity.slot()?]) =
                        names.iter().zip(first..).find_map(|(name, number)| {
                            Some((
                                strip_ignoring_case(text, &name[..letters.min(name.len())])?,
                                number,
                            ))
                        })?;
                }
                PatternPiece::Offset { separator, zero, has_minutes } => {
                    match strip_ignoring_case(text, zero) {
                        Some(rest) => (text, offset) = (rest, Some(0)),
                        None => offset = Some(read_offset(&mut text, separator, has_minutes)?),
                    }
                }
            }
        }
        let [year, month, day, hour, minute, second, micros, half_day] = parts;
        let days = days_from_civil(year, month.try_into().ok()?, day.try_into().ok()?)?;
        let seconds = ((hour + 12 * half_day) * 60 + minute) * 60 + second;
        let local =
            days.checked_mul(MICROS_PER_DAY)?.checked_add(seconds * MICROS_PER_SECOND + micros)?;
        let instant =
            offset.map_or(zone.to_instant(local), |own| local.checked_sub(own * MICROS_PER_SECOND));
        instant.filter(|_| text.is_empty() && hour < 24 && minute < 60 && second < 60)
    }

    /// Parses the number of the piece at index `index`. A number of variable width leaves enough digits for
    /// the fixed-width numbers that directly follow it.
    fn read_number(
        &self,
        text: &mut &str,
        (quantity, width): (Quantity, usize),
        index: usize,
    ) -> Option<i64> {
        // A year may be negative. One that is longer than its pattern needs a sign too.
        let is_year = quantity == Quantity::Part(TimePart::Year);
        let sign =
            text.chars().next().filter(|&own| is_year && (own == '-' || (own == '+' && width > 1)));
        *text = &text[sign.map_or(0, char::len_utf8)..];
        let available = text.bytes().take_while(u8::is_ascii_digit).count();
        let later = self.pieces[index + 1..].iter().map_while(|piece| match piece {
            PatternPiece::Number(Quantity::Part(TimePart::Fraction(_) | TimePart::Year), _) => None,
            PatternPiece::Number(_, width @ 2..) => Some(width),
            _ => None,
        });
        let length = match (quantity, width) {
            (Quantity::Part(TimePart::Fraction(_)), _) => available.clamp(1, width),
            _ if sign.is_some() => available
                .saturating_sub(later.sum())
                .max(width + usize::from(sign == Some('+')))
                .min(MAX_DIGITS),
            (_, 1) => available.saturating_sub(later.sum()).clamp(1, MAX_DIGITS),
            _ => width,
        };
        let number = take_digits(text, length)?;
        match quantity {
            Quantity::Part(TimePart::Fraction(_)) => {
                Some(number * 10i64.pow((MAX_DIGITS - length) as u32) / 1000)
            }
            Quantity::Part(TimePart::Year) if sign == Some('-') => (number > 0).then_some(-number),
            Quantity::ShortYear => Some(2000 + number),
            Quantity::ClockHour => (1..=12).contains(&number).then_some(number % 12),
            _ => Some(number),
        }
    }
}

impl std::fmt::Display for DatePattern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.pattern)
    }
}

impl PatternPiece {
    /// Returns the piece for `run`, which is `letter` repeated, or `None` if it is not supported.
    fn of_run(letter: char, run: &str) -> Option<Self> {
        let number = |part| Self::Number(Quantity::Part(part), run.len());
        let name = |part| {
            Self::Name(Quantity::Part(part), if run.len() <= SHORT { SHORT } else { usize::MAX })
        };
        let offset = |separator, zero, has_minutes| Self::Offset { separator, zero, has_minutes };
        Some(match (letter, run.len()) {
            ('y', 2) => Self::Number(Quantity::ShortYear, 2),
            ('y', 1 | 4) => number(TimePart::Year),
            ('M', ..=2) => number(TimePart::Month),
            ('M', ..=4) => name(TimePart::Month),
            ('d', ..=2) => number(TimePart::Day),
            ('D', ..=3) => number(TimePart::DayOfYear),
            ('E', ..=4) => name(TimePart::Weekday),
            ('Q', ..=2) => number(TimePart::Quarter),
            ('H', ..=2) => number(TimePart::Hour),
            ('h', ..=2) => Self::Number(Quantity::ClockHour, run.len()),
            ('a', 1) => Self::Name(Quantity::HalfDay, SHORT),
            ('m', ..=2) => number(TimePart::Minute),
            ('s', ..=2) => number(TimePart::Second),
            ('S', ..=MAX_DIGITS) => number(TimePart::Fraction(6)),
            ('X', 1) => offset("", "Z", false),
            ('X', 2) => offset("", "Z", true),
            ('X', 3) => offset(":", "Z", true),
            ('Z', ..=3) => offset("", "+0000", true),
            _ if letter.is_ascii_alphabetic() || "[]{}#".contains(letter) => return None,
            _ => Self::Text(run.into()),
        })
    }

    /// Formats this piece of a local time. `local` is in microseconds, and `offset` in seconds.
    fn write(&self, local: i64, offset: i64) -> String {
        match *self {
            Self::Text(ref text) => text.clone(),
            Self::Number(quantity @ Quantity::Part(TimePart::Fraction(_)), width) => {
                format!("{:06}000", quantity.of(local))[..width].into()
            }
            Self::Number(quantity, width) => {
                let sign = match quantity.of(local) {
                    ..0 => "-",
                    10_000.. if width == 4 => "+",
                    _ => "",
                };
                format!("{sign}{:0width$}", quantity.of(local).abs())
            }
            Self::Name(quantity, letters) => {
                let (names, first) = quantity.names();
                names[(quantity.of(local) - first) as usize].chars().take(letters).collect()
            }
            Self::Offset { zero, .. } if offset / 60 == 0 => zero.into(),
            Self::Offset { separator, has_minutes, .. } => {
                let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
                match (minutes / 60, minutes % 60) {
                    (hours, 0) if !has_minutes => format!("{sign}{hours:02}"),
                    (hours, minutes) => format!("{sign}{hours:02}{separator}{minutes:02}"),
                }
            }
        }
    }
}

impl Quantity {
    fn of(self, local: i64) -> i64 {
        match self {
            Self::Part(part) => part.of_time(local),
            Self::ShortYear => TimePart::Year.of_time(local).abs() % 100,
            Self::ClockHour => (TimePart::Hour.of_time(local) + 11) % 12 + 1,
            Self::HalfDay => TimePart::Hour.of_time(local) / 12,
        }
    }

    /// Returns the names of this field's values, and the value that the first name stands for.
    fn names(self) -> (&'static [&'static str], i64) {
        match self {
            Self::Part(TimePart::Month) => (&MONTHS, 1),
            Self::Part(_) => (&WEEKDAYS, 0),
            _ => (&HALF_DAYS, 0),
        }
    }

    /// Returns this field's index among the parts that `DatePattern::read` collects, or `None` if it cannot
    /// be parsed.
    fn slot(self) -> Option<usize> {
        Some(match self {
            Self::Part(TimePart::Year) | Self::ShortYear => 0,
            Self::Part(TimePart::Month) => 1,
            Self::Part(TimePart::Day) => 2,
            Self::Part(TimePart::Hour) | Self::ClockHour => 3,
            Self::Part(TimePart::Minute) => 4,
            Self::Part(TimePart::Second) => 5,
            Self::Part(TimePart::Fraction(_)) => 6,
            Self::HalfDay => 7,
            Self::Part(_) => return None,
        })
    }
}

fn strip_ignoring_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

fn take_digits(text: &mut &str, length: usize) -> Option<i64> {
    let (digits, rest) = text.split_at_checked(length)?;
    let number = digits.parse().ok().filter(|_| digits.bytes().all(|own| own.is_ascii_digit()))?;
    *text = rest;
    Some(number)
}

/// Consumes a zone offset from the start of `text`, and returns it in seconds.
fn read_offset(text: &mut &str, separator: &str, has_minutes: bool) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    *text = text.strip_prefix(['+', '-'])?;
    let hours = take_digits(text, 2)?;
    *text = text.strip_prefix(separator)?;
    let minutes = take_digits(text, 2).or((!has_minutes).then_some(0)).filter(|&own| own < 60)?;
    Some(hours * 60 + minutes).filter(|&all| all <= 18 * 60).map(|all| sign * all * 60)
}
