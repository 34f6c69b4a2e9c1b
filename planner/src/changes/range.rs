//! Resolves a request's bounds to versions. Delta's change feed reader and its row tracking reader do that differently.

use std::ops::RangeInclusive;

use weir_engine::time::{Zone, parse_timestamp};

use crate::{ChangeReader, ChangesRequest, Dedup, Error, Result};

/// The range and the deduplication options of a request for changes, checked against each other.
#[derive(Debug, Clone)]
pub struct RangeOptions {
    pub reader: ChangeReader,
    pub(super) dedup: Dedup,
    pub(super) computes_updates: bool,
    /// `None` only with a cursor.
    from: Option<RangeBound>,
    to: Option<RangeBound>,
}

#[derive(Debug, Clone, Copy)]
struct RangeBound {
    at: CommitPoint,
    is_exclusive: bool,
}

#[derive(Debug, Clone, Copy)]
enum CommitPoint {
    Version(u64),
    /// In milliseconds since 1970.
    Time(i64),
}

/// Finds a table's commits by time, in milliseconds since 1970. The host implements it.
pub trait Timeline {
    /// Returns the table's latest version.
    fn latest(&self) -> u64;

    /// Returns the versions of the last commit at or before `time`, and of the first commit after it.
    fn around(&self, time: i64) -> Result<[Option<u64>; 2]>;
}

impl RangeOptions {
    /// Fails if the options conflict, or if there is neither a start nor a cursor. `zone` applies to timestamps that
    /// name no time zone.
    pub fn new(request: &ChangesRequest, zone: &Zone) -> Result<Self> {
        let from = RangeBound::new(
            request.from_version,
            &request.from_timestamp,
            request.from_exclusive,
            zone,
        )?;
        let to =
            RangeBound::new(request.to_version, &request.to_timestamp, request.to_exclusive, zone)?;
        let (reader, computes_updates) = (request.reader, request.compute_updates);
        let dedup = request.dedup.unwrap_or(if reader == ChangeReader::Feed {
            Dedup::None
        } else {
            Dedup::DropCarryovers
        });
        let no_start = match (reader, to.map(|to| to.at)) {
            (ChangeReader::Feed, _) => "DELTA_NO_START_FOR_CDC_READ",
            (_, None) => "DELTA_CHANGELOG_UNBOUNDED_RANGE",
            (_, Some(CommitPoint::Version(_))) => "INVALID_CDC_OPTION.MISSING_STARTING_VERSION",
            (_, Some(CommitPoint::Time(_))) => "INVALID_CDC_OPTION.MISSING_STARTING_TIMESTAMP",
        };
        if from.is_none() && request.cursor.is_none() {
            return Err(Error::spark(
                no_start,
                "give the version or the time from which to read, or a cursor",
            ));
        }
        if request.cursor.is_some() && (to.is_some() || request.limit.is_some()) {
            return Err(Error::Request(
                "a cursor moves to the latest version, so it takes no end and no limit".into(),
            ));
        }
        let is_mixed = from.zip(to).is_some_and(|(from, to)| {
            matches!(to.at, CommitPoint::Time(_)) != matches!(from.at, CommitPoint::Time(_))
        });
        let (class, message) = match reader {
            _ if request.to_exclusive && to.is_none() => {
                return Err(Error::Request("only an end that is given can be exclusive".into()));
            }
            ChangeReader::Feed if dedup != Dedup::None || computes_updates => (
                "DELTA_CHANGELOG_UNSUPPORTED_OPTION",
                "the feed has the changes as their writer recorded them. Only the tracked reader drops or pairs rows",
            ),
            ChangeReader::Tracked if is_mixed => {
                (CONFLICTING, "give two versions or two times, not one of each")
            }
            ChangeReader::Tracked if dedup == Dedup::None && computes_updates => (
                "INVALID_CDC_OPTION.UPDATE_DETECTION_REQUIRES_CARRY_OVER_REMOVAL",
                "unless carry-overs are dropped, every copied row would look like an update",
            ),
            _ => return Ok(Self { reader, dedup, computes_updates, from, to }),
        };
        Err(Error::spark(class, message))
    }

    pub fn has_start(&self) -> bool {
        self.from.is_some()
    }

    /// Resolves the bounds to versions. The feed reader's range is empty if no commit lies between its two times. Fails
    /// if the range is reversed, or if a bound is outside the log and the reader does not clamp it.
    pub fn versions(&self, log: &impl Timeline) -> Result<RangeInclusive<u64>> {
        let (latest, is_feed) = (log.latest(), self.reader == ChangeReader::Feed);
        let from = self.from.ok_or_else(|| Error::Request("its range has no start".into()))?;
        let start = self.resolve(from, 1, log)?;
        let end = self.to.map(|to| self.resolve(to, -1, log)).transpose()?;
        let are_ordered_times = matches!((from.at, self.to.map(|to| to.at)), (CommitPoint::Time(from), Some(CommitPoint::Time(to))) if from <= to);
        let after_latest = || {
            Error::spark(
                "DELTA_CDC_START_VERSION_AFTER_LATEST",
                format!("the range starts at version {start}, and the latest is {latest}"),
            )
        };
        let (end, latest) = (end.unwrap_or(latest.into()), i128::from(latest));
        Err(match () {
            () if is_feed && start > latest && (self.to.is_none() || start <= end) => {
                after_latest()
            }
            () if is_feed && start > end && are_ordered_times => {
                return Ok(start.max(1) as u64..=end.max(0) as u64);
            }
            () if start > end => Error::spark(
                "DELTA_INVALID_CDC_RANGE",
                format!("the range starts at version {start}, which is after its end"),
            ),
            () if start > latest => after_latest(),
            () if end > latest && !is_feed => Error::spark(
                "VERSION_NOT_FOUND",
                format!("the range ends at version {end}, and the latest is {latest}"),
            ),
            () => return Ok(start as u64..=end.min(latest) as u64),
        })
    }

    /// Resolves one bound to a version. `inwards` is the step into the range: 1 for the start, and -1 for the end.
    fn resolve(&self, bound: RangeBound, inwards: i8, log: &impl Timeline) -> Result<i128> {
        let (step, is_start) = (if bound.is_exclusive { inwards } else { 0 }, inwards > 0);
        let time = match bound.at {
            CommitPoint::Version(version) => return Ok(i128::from(version) + i128::from(step)),
            CommitPoint::Time(time) => time,
        };
        let (which, is_feed) =
            (if is_start { "start" } else { "end" }, self.reader == ChangeReader::Feed);
        let refuse = |class, relation| {
            Error::spark(
                class,
                format!(
                    "the range's {which} is {relation}. `weir inspect` shows the times of the commits"
                ),
            )
        };
        let too_late = || refuse("DELTA_TIMESTAMP_GREATER_THAN_COMMIT", "after the latest commit");
        let too_early = || {
            refuse(
                "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION",
                "before the earliest commit in the log",
            )
        };
        if (is_feed || is_start) && log.around(time - 1)?[1].is_none() {
            return Err(too_late());
        }
        // Delta's feed has no exclusive bounds. In Weir, an exclusive time omits only a commit at exactly that time.
        Ok(match (is_feed, is_start) {
            (true, true) => log.around(time - 1 + i64::from(step))?[1].ok_or_else(too_late)?.into(),
            (true, false) => log.around(time + i64::from(step))?[0].ok_or_else(too_early)?.into(),
            (false, _) => {
                i128::from(log.around(time)?[0].ok_or_else(too_early)?) + i128::from(step)
            }
        })
    }
}

const CONFLICTING: &str = "INVALID_CDC_OPTION.CONFLICTING_RANGE_TYPES";

impl RangeBound {
    fn new(
        version: Option<u64>,
        time: &Option<String>,
        is_exclusive: bool,
        zone: &Zone,
    ) -> Result<Option<Self>> {
        let at = match (version, time) {
            (version, None) => version.map(CommitPoint::Version),
            (None, Some(text)) => {
                let invalid = || {
                    Error::spark(
                        "INVALID_CDC_OPTION.INVALID_TIMESTAMP",
                        format!("'{text}' is not a time. Write it as '2026-01-31 12:00:00'"),
                    )
                };
                Some(CommitPoint::Time(
                    parse_timestamp(text.trim(), zone).ok_or_else(invalid)?.div_euclid(1000),
                ))
            }
            (Some(_), Some(_)) => {
                return Err(Error::spark(CONFLICTING, "a bound is a version or a time, not both"));
            }
        };
        Ok(at.map(|at| Self { at, is_exclusive }))
    }
}
