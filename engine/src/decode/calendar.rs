//! Finds which calendar a file's dates and timestamps use, and rebases them to the proleptic Gregorian calendar.

use arrow::array::{Date32Array, TimestampMicrosecondArray};
use arrow::compute::min;

use super::{ReadRules, Rebase};
use crate::file::ParquetFile;
use crate::time::{self, GREGORIAN_START, ZONE_HISTORY_START, Zone};
use crate::{Error, Result};

/// How one file's dates and timestamps must be rebased, and the zone that it was written in.
#[derive(Debug, Clone)]
pub struct Calendar {
    pub(super) datetimes: Rebase,
    pub(super) int96: Rebase,
    pub(super) zone: Zone,
}

impl Calendar {
    /// Reads the rebase modes and the time zone from Spark's keys in the footer. `rules` supplies
    /// what the file does not record. Fails if a legacy file names a zone that cannot be parsed.
    pub fn of(file: &ParquetFile, rules: &ReadRules) -> Result<Self> {
        // The versions are compared as strings, as in Spark.
        let rebase = |since: &str, key, unmarked| match file.property("org.apache.spark.version") {
            Some(version) if version < since || file.property(key).is_some() => Rebase::Legacy,
            Some(_) => Rebase::Corrected,
            None => unmarked,
        };
        let datetimes =
            rebase("3.0.0", "org.apache.spark.legacyDateTime", rules.unmarked_datetimes);
        let int96 = rebase("3.1.0", "org.apache.spark.legacyINT96", rules.unmarked_int96);
        let zone = match file.property("org.apache.spark.timeZone") {
            Some(name) if [datetimes, int96].contains(&Rebase::Legacy) => Zone::parse(name)?,
            _ => rules.zone.clone(),
        };
        Ok(Self { datetimes, int96, zone })
    }

    /// Whether all of the file's dates and timestamps are proleptic Gregorian, so that none needs rebasing.
    pub fn is_todays(&self) -> bool {
        self.datetimes == Rebase::Corrected && self.int96 == Rebase::Corrected
    }
}

impl Rebase {
    /// Rebases dates to the proleptic Gregorian calendar. `Exception` fails on a date before 1582-10-15.
    pub(super) fn days(self, days: Date32Array) -> Result<Date32Array> {
        match self {
            Self::Legacy => Ok(days.unary(time::rebase_days)),
            Self::Exception if min(&days).is_some_and(|day| day < GREGORIAN_START) => {
                Err(ambiguous())
            }
            _ => Ok(days),
        }
    }

    /// Rebases timestamps that were written in `zone`. `Exception` fails on a timestamp before 1900.
    pub(super) fn micros(
        self,
        micros: TimestampMicrosecondArray,
        zone: &Zone,
    ) -> Result<TimestampMicrosecondArray> {
        match self {
            Self::Legacy => Ok(micros.unary(|micros| time::rebase_micros(micros, zone))),
            Self::Exception if min(&micros).is_some_and(|micros| micros < ZONE_HISTORY_START) => {
                Err(ambiguous())
            }
            _ => Ok(micros),
        }
    }
}

fn ambiguous() -> Error {
    let message = "it has a date before 1582-10-15 or a timestamp before 1900, and does not say in which calendar. \
        Set spark.sql.parquet.datetimeRebaseModeInRead and int96RebaseModeInRead to CORRECTED or LEGACY";
    Error::spark("INCONSISTENT_BEHAVIOR_CROSS_VERSION.READ_ANCIENT_DATETIME", message)
}
