//! Functions of dates and times. A TIMESTAMP_NTZ is taken as a time in UTC.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType as ArrowType, Date32Type, Int64Type, TimestampMicrosecondType};

use super::{Call, DatePattern, TimePart};
use crate::expr::failure;
use crate::time::{MICROS_PER_DAY, Zone, civil_from_days, days_from_civil};
use crate::{Error, Result};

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
