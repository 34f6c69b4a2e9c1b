//! Decides whether the times of Debezium's messages without a schema count milliseconds, microseconds or nanoseconds.
//!
//! A count fits the coarsest unit in which it is before the year 10,000. But microseconds near 1970 look like milliseconds,
//! and milliseconds after 9999 look like microseconds. So a column's values vote, and so do earlier batches.

use std::ops::Range;

/// The units in which Debezium counts times, in nanoseconds, coarsest first.
const UNITS: [i64; 3] = [MILLISECOND, 1000, 1];
pub const MILLISECOND: i64 = 1_000_000;
/// The votes that the unit of earlier batches has.
const EARLIER_VOTES: u64 = 10;

/// The years 2 to 9998, which only sentinels lie outside, and the years 1740 to 2199, in milliseconds since 1970.
const INNER_YEARS: Range<i64> = -62_104_060_800_000..253_370_764_800_000;
const USUAL_YEARS: Range<i64> = -7_258_118_400_000..7_258_118_400_000;
const YEAR_10000: u64 = 253_402_300_800_000;
/// A count under this, which is three years in milliseconds and a day in microseconds, could be of any unit.
const LEAST_TELLING_COUNT: u64 = 100_000_000_000;

/// The end of the message for a column whose unit is in doubt.
pub const REMEDY: &str = "Let the messages have their schema, or declare a BIGINT, and select timestamp_millis or timestamp_micros of it";

/// How many of a column's counts fit each of the units.
#[derive(Debug, Clone, Copy, Default)]
pub struct UnitVotes([u64; UNITS.len()]);

impl UnitVotes {
    pub fn add(&mut self, count: i64) {
        self.0[index_of(coarsest_unit(count))] +=
            u64::from(count.unsigned_abs() >= LEAST_TELLING_COUNT);
    }

    pub fn merge(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, votes)| *sum += votes);
    }

    /// Returns the finest unit that any count needs, in nanoseconds, or `None` if nothing tells. Fails unless it has
    /// more votes than the coarser ones.
    pub fn unit(mut self, earlier: Option<i64>) -> Result<Option<i64>, &'static str> {
        earlier.into_iter().for_each(|unit| self.0[index_of(unit)] += EARLIER_VOTES);
        let Some(finest) = self.0.iter().rposition(|&votes| votes > 0) else { return Ok(None) };
        match self.0[finest] > self.0[..finest].iter().sum() {
            true => Ok(Some(UNITS[finest])),
            false => Err(
                "some of its times are counted in a finer unit than others, or lie after the year 9999",
            ),
        }
    }
}

/// Returns the coarsest unit, in nanoseconds, in which `count` is a time before the year 10,000.
pub fn coarsest_unit(count: i64) -> i64 {
    let fits = |&unit: &i64| (count / (MILLISECOND / unit)).unsigned_abs() < YEAR_10000;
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
