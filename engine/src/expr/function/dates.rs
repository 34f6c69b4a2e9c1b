//! Functions of dates and times. A TIMESTAMP_NTZ is taken as a time in UTC.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType as ArrowType, Date32Type, Int64Type, TimestampMicrosecondType};

use super::{Call, DatePattern};
use crate::expr::failure;
use crate::time::{MICROS_PER_DAY, MICROS_PER_SECOND, Zone, civil_from_days, days_from_civil};
use crate::{Error, Result};

const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;

/// The date and time functions, with their constant arguments.
#[derive(Debug, Clone)]
pub enum Dates {
    AddMonths,
    /// `datediff`: the first date minus the second, in days.
    Difference,
    /// Formats a TIMESTAMP as a string.
    Format(DatePattern, Zone),
    /// Converts a BIGINT count of units since 1970 to a TIMESTAMP. Each unit is this many microseconds.
    FromEpoch(i64),
    LastDay,
    MakeDate,
    /// Parses a string as a TIMESTAMP. A string that does not match the pattern is an error if `fails`, and
    /// otherwise NULL.
    Parse {
        pattern: DatePattern,
        zone: Zone,
        fails: bool,
    },
    /// Extracts a field from a DATE or a TIMESTAMP_NTZ.
    Part(TimePart),
    /// Adds an interval to a timestamp. Months and whole days are added in local time, and the rest as
    /// elapsed time.
    Shift {
        months: i64,
        micros: i64,
        zone: Zone,
    },
    /// Truncates a DATE or a timestamp to the start of this unit.
    Truncate(TimePart, Zone),
}

/// A field that can be extracted from a date or a timestamp.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TimePart {
    Year,
    Quarter,
    Month,
    /// The ISO 8601 week of the year.
    Week,
    Day,
    DayOfYear,
    /// Sunday is 1.
    DayOfWeek,
    /// Monday is 0.
    Weekday,
    Hour,
    Minute,
    Second,
    /// The fraction of a second, truncated to this many digits.
    Fraction(u32),
}

impl Dates {
    pub(super) fn apply(&self, call: Call<'_>) -> Result<ArrayRef> {
        let is_date = *call.arrays[0].data_type() == ArrowType::Date32;
        let days = |argument, row: usize| i64::from(call.values::<Date32Type>(argument)[row]);
        let micros = |row: usize| call.values::<TimestampMicrosecondType>(0)[row];
        let overflow = || failure::overflow("a date or a time is out of range", call.result);
        let dates = |compute: &dyn Fn(usize) -> Option<i64>| {
            let fitted = |row| compute(row)?.try_into().ok();
            call.numbers::<Date32Type>(|row| fitted(row).map(Some).ok_or_else(overflow))
        };
        let times = |compute: &dyn Fn(i64) -> Option<i64>| {
            call.numbers::<TimestampMicrosecondType>(|row| {
                compute(micros(row)).map(Some).ok_or_else(overflow)
            })
        };
        match self {
            Self::AddMonths => dates(&|row| add_months(days(0, row), call.int(1, row))),
            Self::Difference => call.ints(|row| days(0, row) - days(1, row)),
            Self::Format(pattern, zone) => {
                call.strings(|row, out| out.push(pattern.write(micros(row), zone).as_bytes()))
            }
            Self::FromEpoch(unit) => call.numbers::<TimestampMicrosecondType>(|row| {
                call.values::<Int64Type>(0)[row].checked_mul(*unit).map(Some).ok_or_else(overflow)
            }),
            Self::Parse { pattern, zone, fails } => {
                call.numbers::<TimestampMicrosecondType>(|row| {
                    let text = call.lossy(0, row);
                    match pattern.read(&text, zone) {
                        None if *fails => {
                            let message =
                                format!("Text '{text}' does not fit the format '{pattern}'");
                            Err(Error::spark("CANNOT_PARSE_TIMESTAMP", &message)
                                .with("message", message))
                        }
                        instant => Ok(instant),
                    }
                })
            }
            Self::LastDay => {
                dates(&|row| Some(add_months(TimePart::Month.first_day(days(0, row))?, 1)? - 1))
            }
            Self::MakeDate => call.numbers::<Date32Type>(|row| {
                make_date([0, 1, 2].map(|part| call.int(part, row))).map(Some)
            }),
            Self::Part(part) if is_date => call.ints(|row| part.of(days(0, row), 0)),
            Self::Part(part) => call.ints(|row| part.of_time(micros(row))),
            Self::Shift { months, micros, zone } => {
                times(&|instant| shift(instant, *months, *micros, zone))
            }
            Self::Truncate(part, _) if is_date => dates(&|row| part.first_day(days(0, row))),
            Self::Truncate(part, zone) => times(&|instant| part.truncate(instant, zone)),
        }
    }
}

impl TimePart {
    /// Extracts this field from a local time in microseconds since 1970.
    pub(super) fn of_time(self, local: i64) -> i64 {
        self.of(local.div_euclid(MICROS_PER_DAY), local.rem_euclid(MICROS_PER_DAY))
    }

    fn of(self, days: i64, micros: i64) -> i64 {
        match self {
            Self::Year => civil_from_days(days).0,
            Self::Quarter => (Self::Month.of(days, 0) + 2) / 3,
            Self::Month => civil_from_days(days).1.into(),
            // A week belongs to the year of its Thursday.
            Self::Week => (Self::DayOfYear.of(days - Self::Weekday.of(days, 0) + 3, 0) + 6) / 7,
            Self::Day => civil_from_days(days).2.into(),
            Self::DayOfYear => days - Self::Year.first_day(days).unwrap_or(days) + 1,
            Self::DayOfWeek => (days + 4).rem_euclid(7) + 1,
            Self::Weekday => (days + 3).rem_euclid(7),
            Self::Hour => micros / MICROS_PER_HOUR,
            Self::Minute => micros / MICROS_PER_MINUTE % 60,
            Self::Second => micros / MICROS_PER_SECOND % 60,
            Self::Fraction(digits) => micros % MICROS_PER_SECOND / 10i64.pow(6 - digits),
        }
    }

    /// The first day of the year, quarter, month or week that `days` is in.
    fn first_day(self, days: i64) -> Option<i64> {
        let (year, month, _) = civil_from_days(days);
        match self {
            Self::Year => days_from_civil(year, 1, 1),
            Self::Quarter => days_from_civil(year, month - (month - 1) % 3, 1),
            Self::Month => days_from_civil(year, month, 1),
            _ => Some(days - Self::Weekday.of(days, 0)),
        }
    }

    fn truncate(self, instant: i64, zone: &Zone) -> Option<i64> {
        let local = zone.to_local(instant);
        let unit = match self {
            Self::Fraction(digits) => 10i64.pow(6 - digits),
            Self::Second => MICROS_PER_SECOND,
            Self::Minute => MICROS_PER_MINUTE,
            Self::Hour => MICROS_PER_HOUR,
            Self::Day => MICROS_PER_DAY,
            _ => {
                let first = self.first_day(local.div_euclid(MICROS_PER_DAY))?;
                return zone.to_instant(first.checked_mul(MICROS_PER_DAY)?);
            }
        };
        zone.with_local(instant, local.checked_sub(local.rem_euclid(unit))?)
    }
}

/// Adds months to a date. If the new month is too short for the day, the result is its last day.
fn add_months(days: i64, months: i64) -> Option<i64> {
    let (year, month, day) = civil_from_days(days);
    let months = (year * 12 + i64::from(month) - 1).checked_add(months)?;
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12) as i8 + 1);
    (1..=day).rev().find_map(|day| days_from_civil(year, month, day))
}

fn shift(instant: i64, months: i64, micros: i64, zone: &Zone) -> Option<i64> {
    let local = zone.to_local(instant);
    let days = add_months(local.div_euclid(MICROS_PER_DAY), months)? + micros / MICROS_PER_DAY;
    let moved = days.checked_mul(MICROS_PER_DAY)?.checked_add(local.rem_euclid(MICROS_PER_DAY))?;
    zone.with_local(instant, moved)?.checked_add(micros % MICROS_PER_DAY)
}

fn make_date([year, month, day]: [i64; 3]) -> Result<i32> {
    let days =
        || days_from_civil(year, month.try_into().ok()?, day.try_into().ok()?)?.try_into().ok();
    days().ok_or_else(|| {
        let message = format!("there is no day {day} in month {month} of the year {year}");
        Error::spark("DATETIME_FIELD_OUT_OF_BOUNDS.WITH_SUGGESTION", &message)
            .with("rangeMessage", message)
    })
}
