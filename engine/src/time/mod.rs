//! Dates and times as Spark counts them: days and microseconds from 1970 in the proleptic
//! Gregorian calendar, over hundreds of thousands of years.

mod parse;
mod rebase;
mod zone;

use std::ops::RangeInclusive;

use jiff::SignedDuration;
use jiff::civil::{Date, date};

pub use parse::{parse_date, parse_local_timestamp, parse_time_today, parse_timestamp};
pub(crate) use rebase::{GREGORIAN_START, ZONE_HISTORY_START, rebase_days, rebase_micros};
pub use zone::Zone;

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// The names of the months in English, which is the only language that Spark reads by default.
pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// The Gregorian calendar repeats every 400 years, so any year can be shifted into the range that `jiff` supports.
const CYCLE_YEARS: i64 = 400;
const CYCLE_DAYS: i64 = 146_097;
const EPOCH: Date = date(1970, 1, 1);

/// Returns a date as days since 1970-01-01, or `None` if there is no such date.
pub fn days_from_civil(year: i64, month: i8, day: i8) -> Option<i64> {
    let folded = Date::new(year.rem_euclid(CYCLE_YEARS) as i16, month, day).ok()?;
    Some(folded.duration_since(EPOCH).as_hours() / 24 + year.div_euclid(CYCLE_YEARS) * CYCLE_DAYS)
}

/// Returns the year, month and day of the date that is `days` after 1970-01-01. Months and days count from 1.
pub fn civil_from_days(days: i64) -> (i64, i8, i8) {
    let folded = EPOCH.saturating_add(SignedDuration::from_hours(days.rem_euclid(CYCLE_DAYS) * 24));
    (
        i64::from(folded.year()) + days.div_euclid(CYCLE_DAYS) * CYCLE_YEARS,
        folded.month(),
        folded.day(),
    )
}

/// Parses ASCII digits. Returns `None` for any other byte, or if the number of digits is outside `length`.
fn number(digits: &[u8], length: RangeInclusive<usize>) -> Option<i64> {
    let valid = length.contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    valid.then(|| digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')))
}
