//! Spark's rebase modes, and its other rules for reading a file.

use crate::time::Zone;

/// Spark's rebase modes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rebase {
    /// The proleptic Gregorian calendar, which needs no rebasing.
    Corrected,
    /// The hybrid Julian calendar of Spark 2.
    Legacy,
    /// The calendar is unknown, so a value on which the two calendars disagree is an error.
    Exception,
}

/// The options for reading a file that depend on Spark's version and settings.
#[derive(Debug, Clone)]
pub struct ReadRules {
    /// The time zone to assume for a file in the legacy calendar that does not record its own.
    pub zone: Zone,
    /// The rebase mode for dates and INT64 timestamps in files that Spark did not write.
    pub unmarked_datetimes: Rebase,
    /// The rebase mode for INT96 timestamps in files that Spark did not write.
    pub unmarked_int96: Rebase,
    /// Whether a struct is NULL when the file has none of its requested fields, as up to Spark 4.0.
    pub absent_fields_null_the_struct: bool,
    /// Whether to read nanosecond timestamps, which Spark refuses. This is for files that are the source of a write.
    pub takes_nanoseconds: bool,
}

impl ReadRules {
    /// Spark 4.1's defaults.
    pub fn new(zone: Zone) -> Self {
        Self {
            zone,
            unmarked_datetimes: Rebase::Corrected,
            unmarked_int96: Rebase::Corrected,
            absent_fields_null_the_struct: false,
            takes_nanoseconds: false,
        }
    }
}
