//! Inspects how numbers and dates are written, to find out what a cast would lose.

/// A double holds any number with this many digits.
pub const DOUBLE_DIGITS: usize = 15;

/// The text of a decimal number, split into its parts. The sign is dropped.
pub struct Number<'a> {
    pub whole: &'a str,
    pub fraction: &'a str,
    pub exponent: Option<i32>,
}

impl<'a> Number<'a> {
    /// Returns `None` unless `text` is a decimal number, with an optional sign and exponent.
    pub fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (digits, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((digits, exponent)) => (digits, Some(exponent.parse().ok()?)),
            None => (unsigned, None),
        };
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let is_number = is_digits(whole)
            && is_digits(fraction)
            && digits.ends_with(|last: char| last.is_ascii_digit());
        is_number.then_some(Self { whole, fraction, exponent })
    }

    /// Whether the integer part has a redundant zero, as in `007` but not `0.7`.
    pub fn has_leading_zero(&self) -> bool {
        self.whole.len() > 1 && self.whole.starts_with('0')
    }

    /// Whether the nearest double prints with the same digits. `text` is what this number was parsed from.
    pub fn fits_double(&self, text: &str) -> bool {
        if self.exponent.is_none() && self.whole.len() + self.fraction.len() <= DOUBLE_DIGITS {
            return true;
        }
        let digits = |text: &str| {
            let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
            String::from_iter(mantissa.chars().filter(char::is_ascii_digit))
                .trim_matches('0')
                .to_owned()
        };
        let (own, double) = (digits(text), text.parse::<f64>().unwrap_or(f64::NAN));
        // Programs print either the fewest digits that round-trip, or 17.
        [format!("{double:e}"), format!("{double:.16e}")]
            .iter()
            .any(|spelled| digits(spelled) == own)
            && double.is_finite()
    }

    /// Returns the least scale that holds the number exactly. It is negative for a multiple of ten, such as `1200`.
    pub fn needed_scale(&self) -> i64 {
        let digits = self.whole.bytes().chain(self.fraction.bytes());
        let zeros = digits.rev().position(|digit| digit != b'0');
        zeros.map_or(0, |zeros| {
            self.fraction.len() as i64 - zeros as i64 - i64::from(self.exponent.unwrap_or(0))
        })
    }
}

/// Returns the text after a leading year-month-day, or `None` if there is none. All three parts are required, because
/// Spark's casts would read `45123` as a year.
pub fn iso_date_rest(text: &str) -> Option<&str> {
    let (date, rest) = text.split_at(text.find([' ', 'T']).unwrap_or(text.len()));
    (date.trim_start_matches('-').matches('-').count() == 2).then_some(rest)
}

/// Whether `text` has only ASCII digits. This is true of an empty string.
pub fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
