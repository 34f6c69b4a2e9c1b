//! Detects string sequences whose order as text differs from the order of the values that they spell.

use std::cmp::Ordering;

use crate::time::{Zone, parse_timestamp};

/// Compares two strings as the numbers, times, dates or log positions that they spell. Returns `None`
/// unless both are of the same kind.
pub fn spelled_order(first: &[u8], second: &[u8]) -> Option<Ordering> {
    let (first, second) = (str::from_utf8(first).ok()?.trim(), str::from_utf8(second).ok()?.trim());
    let readings = [as_numbers, as_times, as_local_dates, as_log_positions, as_numbered_parts];
    readings.iter().find_map(|compare| compare(first, second))
}

fn as_numbers(first: &str, second: &str) -> Option<Ordering> {
    fn parts(text: &str) -> Option<(bool, (usize, &str), &str)> {
        let digits = text.trim_start_matches(['-', '+']);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
        let parts = (text.starts_with('-'), magnitude(whole), fraction.trim_end_matches('0'));
        (is_digits(whole) && is_digits(fraction)).then_some(parts)
    }
    let (first, second) = (parts(first)?, parts(second)?);
    Some(match (first.0, second.0) {
        (false, false) => first.cmp(&second),
        _ => second.cmp(&first),
    })
}

/// Compares timestamps. Zone offsets, fractions of different lengths and unpadded hours all break their text order.
fn as_times(first: &str, second: &str) -> Option<Ordering> {
    Some(parse_timestamp(first, &Zone::utc())?.cmp(&parse_timestamp(second, &Zone::utc())?))
}

/// Compares dates that end with the year. `first` is greater if it is later under either reading: day
/// first or month first.
fn as_local_dates(first: &str, second: &str) -> Option<Ordering> {
    fn parts(text: &str) -> Option<[u32; 3]> {
        let date: Vec<_> = text.split(' ').next()?.split(['/', '.', '-']).collect();
        let [a, b, year] = date[..] else { return None };
        let parts = [year.parse().ok()?, a.parse().ok()?, b.parse().ok()?];
        (a.len() <= 2 && b.len() <= 2 && year.len() == 4).then_some(parts)
    }
    let (first, second) = (parts(first)?, parts(second)?);
    let order = |month: usize, day: usize| {
        let [a, b] = [first, second].map(|date| (date[0], date[month], date[day]));
        (a.1 <= 12 && b.1 <= 12).then(|| a.cmp(&b))
    };
    // Equal dates are left undecided, because the time of day orders them.
    order(1, 2).max(order(2, 1)).filter(|order| order.is_ne())
}

/// Compares PostgreSQL log sequence numbers, such as `0/16B3748`.
fn as_log_positions(first: &str, second: &str) -> Option<Ordering> {
    let parts = |text: &str| {
        let (high, low) = text.split_once('/')?;
        u64::from_str_radix(high, 16).ok().zip(u64::from_str_radix(low, 16).ok())
    };
    Some(parts(first)?.cmp(&parts(second)?))
}

/// Compares strings such as `binlog.7:999`, in which the first parts that differ are both numbers. Alphanumeric codes
/// of equal length, such as hexadecimal ones, are excluded, because their text order is right.
fn as_numbered_parts(first: &str, second: &str) -> Option<Ordering> {
    let is_code = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if first.len() == second.len() && is_code(first) && is_code(second) {
        return None;
    }
    let shared = first.bytes().zip(second.bytes()).take_while(|(a, b)| a == b).count();
    let stem = first[..first.floor_char_boundary(shared)]
        .trim_end_matches(|letter: char| letter.is_ascii_digit());
    let [a, b] = [first, second].map(|text| {
        text[stem.len()..].split(|letter: char| !letter.is_ascii_alphanumeric()).next()
    });
    let (a, b) = a.zip(b).filter(|(a, b)| is_digits(a) && is_digits(b))?;
    Some(magnitude(a).cmp(&magnitude(b)))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns a sort key for a whole number with any number of digits.
fn magnitude(digits: &str) -> (usize, &str) {
    let digits = digits.trim_start_matches('0');
    (digits.len(), digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(pairs: &[[&str; 2]], is_misordered: bool) {
        for [first, second] in pairs {
            assert!(first < second, "{first} sorts after {second}");
            assert_eq!(
                spelled_order(first.as_bytes(), second.as_bytes()).is_some_and(Ordering::is_gt),
                is_misordered,
                "{first}, {second}"
            );
        }
    }

    #[test]
    fn text_that_spells_another_order_is_found() {
        let pairs = [
            ["1000", "999"],
            ["-1", "-2"],
            ["10.5", "9.75"],
            ["2026-01-01T09:00:00Z", "2026-01-01T10:00:00+02:00"],
            ["2026-01-01T09:00:00.5Z", "2026-01-01T09:00:00Z"],
            ["2026-01-01 10:00:00", "2026-01-01 9:00:00"],
            ["01/01/2026", "12/31/2025"],
            ["01.02.2026", "31.01.2026"],
            ["0/10000000", "0/FFFFFF8"],
            ["bin.1:1000", "bin.1:999"],
            ["v10", "v9"],
            ["é10", "é9"],
        ];
        check(&pairs, true);
    }

    #[test]
    fn text_that_spells_its_own_order_passes() {
        let pairs = [
            ["0999", "1000"],
            ["-5", "3"],
            ["1.10", "1.9"],
            ["2026-01-01T09:00:00Z", "2026-01-02T08:00:00Z"],
            ["01/31/2026", "02/01/2026"],
            ["0/16B3748", "0/16B37A0"],
            ["mysql-bin.000009:0900", "mysql-bin.000010:0004"],
            ["00000025:00000d98:0002", "00000025:00000da0:0001"],
            ["10A9", "9A10"],
            ["018f3c2e-9a10-7b00", "018f3c2e-a009-7001"],
            ["apple", "pear"],
            ["é13", "ü4"],
        ];
        check(&pairs, false);
    }
}
