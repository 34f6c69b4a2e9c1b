//! Rebases dates and timestamps from Spark 2's hybrid Julian calendar to the proleptic Gregorian one, so that
//! they keep their local date and time.

use super::{MICROS_PER_DAY, Zone, days_from_civil};

/// 1582-10-15. From this day the two calendars agree.
pub(crate) const GREGORIAN_START: i32 = -141_427;
/// 1 March of year 0 in the Julian calendar.
const JULIAN_MARCH_0: i64 = -719_470;
const DAYS_IN_FOUR_YEARS: i64 = 1461;
/// 1900-01-01. Java's legacy time zones have no history of offsets before this instant.
pub(crate) const ZONE_HISTORY_START: i64 = -25_567 * MICROS_PER_DAY;
/// A day in January and one in July of 2036, when only a zone's present rules apply.
const PRESENT_WINTER_AND_SUMMER: [i64; 2] = [24_120 * MICROS_PER_DAY, 24_302 * MICROS_PER_DAY];

/// Converts days since 1970 in the hybrid calendar to the days of the same year, month and day in the
/// Gregorian one.
pub fn rebase_days(days: i32) -> i32 {
    if days >= GREGORIAN_START {
        return days;
    }
    // In years that start on 1 March, a day has the same number in both calendars. A 29 February
    // that only the Julian one has becomes 1 March, as in Spark.
    let elapsed = i64::from(days) - JULIAN_MARCH_0;
    let in_cycle = elapsed.rem_euclid(DAYS_IN_FOUR_YEARS);
    let whole_years = (in_cycle / 365).min(3);
    let year = elapsed.div_euclid(DAYS_IN_FOUR_YEARS) * 4 + whole_years;
    days_from_civil(year, 3, 1).map_or(days, |march| (march + in_cycle - whole_years * 365) as i32)
}

/// Rebases a legacy timestamp that was written in `zone`. Timestamps from 1900 on are returned unchanged.
pub fn rebase_micros(micros: i64, zone: &Zone) -> i64 {
    if micros >= ZONE_HISTORY_START {
        return micros;
    }
    // The writer used the zone's present standard offset, where today's rules have local mean time.
    let [winter, summer] = PRESENT_WINTER_AND_SUMMER.map(|instant| zone.offset_at(instant));
    let stored = micros.saturating_add(winter.min(summer));
    let days = stored.div_euclid(MICROS_PER_DAY);
    let local =
        stored.saturating_add((i64::from(rebase_days(days as i32)) - days) * MICROS_PER_DAY);
    // If the local time is ambiguous, Spark takes the later instant. In a gap, it follows Java.
    let (before, after) = zone.offsets_of(local);
    local.saturating_sub(before.min(after))
}
