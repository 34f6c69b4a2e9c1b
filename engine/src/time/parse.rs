//! Reads dates and timestamps in the forms that Spark's casts accept.

use super::{MICROS_PER_DAY, MICROS_PER_SECOND, Zone, days_from_civil, number};

/// Parses `[+-]yyyy[-m[-d]]` as days since 1970. After a complete date, a space or `T` and anything that
/// follows it are ignored. Returns `None` for an invalid date.
pub fn parse_date(text: &str) -> Option<i32> {
    date(text, 7).and_then(|(days, _)| days.try_into().ok())
}

/// Parses a date, optionally followed by `h[:m[:s[.fraction][zone]]]`, as microseconds since 1970 in UTC.
/// `zone` applies when the text names none. Returns `None` if the text is invalid or out of range.
pub fn parse_timestamp(text: &str, zone: &Zone) -> Option<i64> {
    let (local, named) = local_timestamp(text)?;
    named.as_ref().unwrap_or(zone).to_instant(local)
}

/// Parses the same forms as [`parse_timestamp`], but returns the local time and ignores any zone in the text.
pub fn parse_local_timestamp(text: &str) -> Option<i64> {
    local_timestamp(text).map(|(local, _)| local)
}

/// Parses a time of day, `h:m[:s[.fraction][zone]]`, and returns that time on the local date of the instant
/// `now`. After a leading `T`, the hour alone is enough.
pub fn parse_time_today(text: &str, zone: &Zone, now: i64) -> Option<i64> {
    let (micros, named) =
        time_of_day(text.strip_prefix('T').or(text.contains(':').then_some(text))?)?;
    let zone = named.as_ref().unwrap_or(zone);
    zone.to_instant(zone.to_local(now).div_euclid(MICROS_PER_DAY) * MICROS_PER_DAY + micros)
}

fn local_timestamp(text: &str) -> Option<(i64, Option<Zone>)> {
    let (days, time) = date(text, 6)?;
    let (micros, zone) = time.map_or(Some((0, None)), time_of_day)?;
    let local = i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(micros);
    Some((local.try_into().ok()?, zone))
}

/// Parses the date at the start of `text`. Returns its days since 1970, and any text after the space or `T`.
fn date(text: &str, year_digits: usize) -> Option<(i64, Option<&str>)> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (date, rest) =
        unsigned.split_once([' ', 'T']).map_or((unsigned, None), |(date, rest)| (date, Some(rest)));
    let mut parts = date.splitn(3, '-').map(str::as_bytes);
    let year = number(parts.next()?, 4..=year_digits)?;
    let (month, day) = (parts.next(), parts.next());
    if rest.is_some() && day.is_none() {
        return None;
    }
    let [month, day] = [month, day].map(|part| part.map_or(Some(1), |part| number(part, 1..=2)));
    Some((
        days_from_civil(
            if text.starts_with('-') { -year } else { year },
            month? as i8,
            day? as i8,
        )?,
        rest,
    ))
}

fn time_of_day(text: &str) -> Option<(i64, Option<Zone>)> {
    let mut parts = text.splitn(3, ':');
    let field = |part: Option<&str>, limit| {
        part.map_or(Some(0), |part| number(part.as_bytes(), 1..=2).filter(|&n| n < limit))
    };
    let minutes = field(parts.next(), 24)? * 60 + field(parts.next(), 60)?;
    let (seconds, rest) = split_digits(parts.next().unwrap_or("0"));
    let (fraction, zone) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    let micros = fraction
        .bytes()
        .chain([b'0'; 6])
        .take(6)
        .fold(0, |micros, digit| micros * 10 + i64::from(digit - b'0'));
    let zone = if zone.is_empty() { None } else { Some(Zone::parse(zone.trim()).ok()?) };
    Some(((minutes * 60 + field(Some(seconds), 60)?) * MICROS_PER_SECOND + micros, zone))
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
