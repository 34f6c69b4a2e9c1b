//! Time zones, named as Spark names them.

use std::fmt;
use std::sync::Arc;

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::{CYCLE_DAYS, EPOCH, MICROS_PER_SECOND};
use crate::{Error, Result};

const CYCLE_SECONDS: i64 = CYCLE_DAYS * 86_400;

/// Java's three-letter names for regions, and for three fixed offsets.
const SHORT_NAMES: &str = "ACT Australia/Darwin AET Australia/Sydney AGT America/Argentina/Buenos_Aires \
    ART Africa/Cairo AST America/Anchorage BET America/Sao_Paulo BST Asia/Dhaka CAT Africa/Harare \
    CNT America/St_Johns CST America/Chicago CTT Asia/Shanghai EAT Africa/Addis_Ababa ECT Europe/Paris \
    IET America/Indiana/Indianapolis IST Asia/Kolkata JST Asia/Tokyo MIT Pacific/Apia NET Asia/Yerevan \
    NST Pacific/Auckland PLT Asia/Karachi PNT America/Phoenix PRT America/Puerto_Rico \
    PST America/Los_Angeles SST Pacific/Guadalcanal VST Asia/Ho_Chi_Minh EST -05:00 MST -07:00 HST -10:00";

/// A time zone, with the name by which Spark knows it.
#[derive(Debug, Clone)]
pub struct Zone {
    name: Arc<str>,
    rules: TimeZone,
}

impl Zone {
    pub fn utc() -> Self {
        Self { name: "UTC".into(), rules: TimeZone::UTC }
    }

    /// Parses a region such as `Europe/Paris`, an offset such as `+05:30` or `UTC-8`, or one of Java's
    /// three-letter names. Names are case-sensitive. Fails with `INVALID_TIMEZONE` for anything else.
    pub fn parse(name: &str) -> Result<Self> {
        let mut short_names = SHORT_NAMES.split(' ');
        let long = short_names.find(|short| *short == name).and_then(|_| short_names.next());
        let full = long.filter(|_| name.len() == 3).unwrap_or(name);
        let offset = ["UTC", "GMT", "UT", ""]
            .iter()
            .find_map(|prefix| parse_offset(full.strip_prefix(prefix)?));
        let rules = match (offset, full) {
            (Some(offset), _) => Some(TimeZone::fixed(offset)),
            (None, "Z" | "UT" | "UTC") => Some(TimeZone::UTC),
            (None, region) => {
                TimeZone::get(region).ok().filter(|zone| zone.iana_name() == Some(region))
            }
        };
        let rules = rules.ok_or_else(|| {
            let message = format!("'{name}' is not a time zone. Name a region, such as Europe/Paris, or an offset, such as +01:00");
            Error::spark("INVALID_TIMEZONE", message)
        })?;
        Ok(Self { name: name.into(), rules })
    }

    /// Whether the zone is a fixed offset, so that local time never jumps.
    pub fn is_fixed(&self) -> bool {
        self.rules.to_fixed_offset().is_ok()
    }

    /// How far local time is ahead of UTC at this instant, in microseconds.
    pub fn offset_at(&self, instant: i64) -> i64 {
        micros(self.rules.to_offset(Timestamp::UNIX_EPOCH + folded(instant)))
    }

    /// Converts an instant to local time, both in microseconds since 1970. It saturates on overflow.
    pub fn to_local(&self, instant: i64) -> i64 {
        instant.saturating_add(self.offset_at(instant))
    }

    /// Converts a local time to an instant, or returns `None` on overflow. As in Java, a local time in a gap
    /// or an overlap takes the offset from before the transition.
    pub fn to_instant(&self, local: i64) -> Option<i64> {
        local.checked_sub(self.offsets_of(local).0)
    }

    /// Like `to_instant`, but in an overlap it keeps the offset that `instant` has, if that offset is valid
    /// at `local`.
    pub(crate) fn with_local(&self, instant: i64, local: i64) -> Option<i64> {
        let offset = self.offset_at(instant);
        let kept = local.checked_sub(offset).filter(|&moved| self.offset_at(moved) == offset);
        kept.or_else(|| self.to_instant(local))
    }

    /// Returns the offsets before and after the transition, if `local` is in a gap or an overlap. Otherwise
    /// both are the offset at that time.
    pub(super) fn offsets_of(&self, local: i64) -> (i64, i64) {
        let civil = EPOCH.at(0, 0, 0, 0).saturating_add(folded(local));
        match self.rules.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } => (micros(offset), micros(offset)),
            AmbiguousOffset::Gap { before, after } | AmbiguousOffset::Fold { before, after } => {
                (micros(before), micros(after))
            }
        }
    }
}

/// Maps a time since 1970 into the range of `jiff` without changing its offset. An early time is clamped to
/// before any zone's first transition, and a late one moves back by whole 400-year cycles.
fn folded(micros: i64) -> SignedDuration {
    let seconds = micros.div_euclid(MICROS_PER_SECOND);
    SignedDuration::from_secs(match seconds {
        ..CYCLE_SECONDS => seconds.max(-CYCLE_SECONDS),
        _ => CYCLE_SECONDS + seconds % CYCLE_SECONDS,
    })
}

fn micros(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * MICROS_PER_SECOND
}

/// Parses a sign followed by `h`, `hh`, `hhmm`, `hhmmss`, `h:m` or `hh:mm:ss`, up to 18 hours.
fn parse_offset(text: &str) -> Option<Offset> {
    let digits = text.strip_prefix(['+', '-'])?;
    let parts: Vec<&[u8]> = match digits.len() {
        4 | 6 if !digits.contains(':') => digits.as_bytes().chunks(2).collect(),
        _ => digits.split(':').map(str::as_bytes).collect(),
    };
    let mut seconds = 0;
    for (index, part) in parts.iter().enumerate() {
        let number = super::number(part, 1..=2).filter(|&number| number < 60)?;
        seconds += number as i32 * [3600, 60, 1].get(index)?;
    }
    let signed = if text.starts_with('-') { -seconds } else { seconds };
    Offset::from_seconds(signed).ok().filter(|_| seconds <= 18 * 3600)
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
