//! From the hybrid Julian calendar of Spark 2 to today's, keeping the date and the time on the clock.

use super::{MICROS_PER_DAY, Zone, days_from_civil};

/// 1582-10-15. From this day the two calendars agree.
pub(crate) const GREGORIAN_START: i32 = -141_427;
/// 1 March of year 0 in the Julian calendar.
const JULIAN_MARCH_0: i64 = -719_470;
const DAYS_IN_FOUR_YEARS: i64 = 1461;
/// 1900-01-01. Before this, Java's old time zones know no history.
pub(crate) const ZONE_HISTORY_START: i64 = -25_567 * MICROS_PER_DAY;
/// A day in January and one in July of 2036, where a zone has only its present rules.
const PRESENT_WINTER_AND_SUMMER: [i64; 2] = [24_120 * MICROS_PER_DAY, 24_302 * MICROS_PER_DAY];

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
    // Of two instants with that time on the clock Spark takes the later; in a gap, Java's choice.
    let (before, after) = zone.offsets_of(local);
    local.saturating_sub(before.min(after))
}
