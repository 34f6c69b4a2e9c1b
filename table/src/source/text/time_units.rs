//! Decides whether the times of Debezium's messages without a schema count milliseconds, microseconds or nanoseconds.
//!
//! A count fits the coarsest unit in which it is before the year 10,000. But microseconds near 1970 look like milliseconds,
//! and milliseconds after 9999 look like microseconds. So a column has one unit, and any sign of two is refused.

use std::ops::Range;

/// The units in which Debezium counts times, in nanoseconds, coarsest first.
const UNITS: [i64; 3] = [MILLISECOND, 1000, 1];
pub const MILLISECOND: i64 = 1_000_000;

/// These are in milliseconds since 1970. Only sentinels lie outside the inner years, which are 2 to 9998.
const INNER_YEARS: Range<i64> = -62_104_060_800_000..253_370_764_800_000;
/// The years 1740 to 2199.
const USUAL_YEARS: Range<i64> = -7_258_118_400_000..7_258_118_400_000;
/// The years 2000 to 2049.
const RECENT_YEARS: Range<i64> = 946_684_800_000..2_524_608_000_000;
/// Two days into the year 10,000, since rounding or a time zone can move the sentinel 9999-12-31 there.
const LAST_TIME: u64 = 253_402_473_600_000;
/// A count under this, which is three years in milliseconds and a day in microseconds, could be of any unit.
const LEAST_TELLING_COUNT: u64 = 100_000_000_000;

/// The end of the message for a column whose unit is in doubt.
pub const REMEDY: &str = "Let the messages have their schema, or declare a BIGINT, and select timestamp_millis or timestamp_micros of it";

/// What a column's counts say of their unit.
#[derive(Debug, Clone, Copy, Default)]
pub struct UnitVotes {
    /// How many counts fit each unit, and no coarser one.
    counts: [u64; UNITS.len()],
    /// Whether any count is a recent time in each unit, and so hardly a time near 1970 in a finer one.
    has_recent: [bool; UNITS.len()],
}

impl UnitVotes {
    pub fn add(&mut self, count: i64) {
        let unit = coarsest_unit(count);
        self.counts[index_of(unit)] += u64::from(count.unsigned_abs() >= LEAST_TELLING_COUNT);
        self.has_recent[index_of(unit)] |= RECENT_YEARS.contains(&(count / (MILLISECOND / unit)));
    }

    pub fn merge(&mut self, other: Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(sum, count)| *sum += count);
        self.has_recent.iter_mut().zip(other.has_recent).for_each(|(any, own)| *any |= own);
    }

    /// Returns the finest unit that any count or an earlier batch needs, in nanoseconds, or `None` if nothing tells.
    /// Fails if a coarser unit has an earlier batch, a recent time or, in a first batch, half of the counts.
    pub fn unit(self, earlier: Option<i64>) -> Result<Option<i64>, &'static str> {
        let earlier = earlier.map(index_of);
        let finest = self.counts.iter().rposition(|&count| count > 0).max(earlier);
        let Some(finest) = finest else { return Ok(None) };
        let is_outvoted = || self.counts[finest] <= self.counts[..finest].iter().sum();
        match self.has_recent[..finest].contains(&true)
            || earlier.map_or_else(is_outvoted, |own| own < finest)
        {
            false => Ok(Some(UNITS[finest])),
            true => Err(
                "some of its times are counted in a finer unit than others, or lie after the year 9999",
            ),
        }
    }
}

/// Returns the coarsest unit, in nanoseconds, in which `count` is not past [`LAST_TIME`].
pub fn coarsest_unit(count: i64) -> i64 {
    let fits = |&unit: &i64| (count / (MILLISECOND / unit)).unsigned_abs() < LAST_TIME;
    UNITS.into_iter().find(fits).unwrap_or(1)
}

/// Whether `count` is so far from today in `unit` that it may as well be of a finer one.
pub fn is_far(count: i64, unit: i64) -> bool {
    let millis = count / (MILLISECOND / unit);
    INNER_YEARS.contains(&millis) && !USUAL_YEARS.contains(&millis)
}

fn index_of(unit: i64) -> usize {
    UNITS.iter().position(|&own| own == unit).unwrap_or(0)
}
