//! The fields of a date or a timestamp, which functions extract or truncate to.

use crate::time::{MICROS_PER_DAY, MICROS_PER_SECOND, Zone, civil_from_days, days_from_civil};

const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;

const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;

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

impl TimePart {
    /// Extracts this field from a local time in microseconds since 1970.
    pub(super) fn of_time(self, local: i64) -> i64 {
        self.of(local.div_euclid(MICROS_PER_DAY), local.rem_euclid(MICROS_PER_DAY))
    }

    pub(super) fn of(self, days: i64, micros: i64) -> i64 {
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
    pub(super) fn first_day(self, days: i64) -> Option<i64> {
        let (year, month, _) = civil_from_days(days);
        match self {
            Self::Year => days_from_civil(year, 1, 1),
            Self::Quarter => days_from_civil(year, month - (month - 1) % 3, 1),
            Self::Month => days_from_civil(year, month, 1),
            _ => Some(days - Self::Weekday.of(days, 0)),
        }
    }

    pub(super) fn truncate(self, instant: i64, zone: &Zone) -> Option<i64> {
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
