//! Numbers and dates as they are written, which tells what a cast would lose.

/// A double holds any number with this many digits.
pub const DOUBLE_DIGITS: usize = 15;

/// A decimal number, taken apart.
pub struct Number<'a> {
    pub whole: &'a str,
    pub fraction: &'a str,
    pub exponent: Option<i32>,
}

impl<'a> Number<'a> {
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

    pub fn has_leading_zero(&self) -> bool {
        self.whole.len() > 1 && self.whole.starts_with('0')
    }

    /// Whether the nearest double is spelled with the same digits. `text` is the number's own.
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
        // Programs print the fewest digits that read back, or else 17.
        [format!("{double:e}"), format!("{double:.16e}")]
            .iter()
            .any(|spelled| digits(spelled) == own)
            && double.is_finite()
    }

    /// The decimal places that hold it exactly.
    pub fn needed_scale(&self) -> i64 {
        let digits = self.whole.bytes().chain(self.fraction.bytes());
        let zeros = digits.rev().position(|digit| digit != b'0');
        zeros.map_or(0, |zeros| {
            self.fraction.len() as i64 - zeros as i64 - i64::from(self.exponent.unwrap_or(0))
        })
    }
}

/// What follows a whole date with its year first. Spark's casts would take `45123` for a year.
pub fn iso_date_rest(text: &str) -> Option<&str> {
    let (date, rest) = text.split_at(text.find([' ', 'T']).unwrap_or(text.len()));
    (date.trim_start_matches('-').matches('-').count() == 2).then_some(rest)
}

pub fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
