//! Fast paths for values in their most common spellings, which are parsed without a cast and its checks.
//!
//! A call costs about as much as these parsers do, so they are always inlined.

use weir_engine::time::days_from_civil;
use weir_engine::types::Decimal;

/// The most digits that always fit a BIGINT.
const MAX_DIGITS: usize = 18;
const ONES: u64 = u64::from_le_bytes([1; 8]);
/// The days of each month in a year that is not a leap year.
const MONTH_DAYS: [i64; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

/// A number such as `-12.50`, with no plus sign, leading zero or exponent.
pub struct PlainNumber {
    pub unscaled: i64,
    pub whole_digits: usize,
    pub scale: usize,
}

impl PlainNumber {
    /// Returns `None` unless `text` is such a number, of at most 18 characters after its sign.
    #[inline(always)]
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let (unscaled, scale) = match digits.len() {
            1..=8 => short_digits(digits)?,
            9..=MAX_DIGITS => long_digits(digits)?,
            _ => return None,
        };
        let whole_digits = digits.len() - scale - usize::from(scale > 0);
        let unscaled = if digits.len() < text.len() { -unscaled } else { unscaled };
        (whole_digits == 1 || (whole_digits > 1 && digits[0] != b'0')).then_some(Self {
            unscaled,
            whole_digits,
            scale,
        })
    }

    /// Returns the unscaled value as the type `wanted`, or `None` if that has too few digits on either side.
    #[inline(always)]
    pub fn unscaled_as(self, wanted: Decimal) -> Option<i128> {
        let zeros = u32::from(wanted.scale).checked_sub(self.scale as u32)?;
        let fits = self.whole_digits <= (wanted.precision - wanted.scale).into();
        fits.then(|| match zeros {
            0 => self.unscaled.into(),
            _ => i128::from(self.unscaled) * 10i128.pow(zeros),
        })
    }
}

/// Returns the value of some digits, and how many of them follow a point. A point may not come last.
#[inline(never)]
fn long_digits(digits: &[u8]) -> Option<(i64, usize)> {
    let (mut unscaled, mut scale) = (0, 0);
    for (index, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => unscaled = unscaled * 10 + i64::from(byte - b'0'),
            b'.' if scale == 0 && index + 1 < digits.len() => scale = digits.len() - index - 1,
            _ => return None,
        }
    }
    Some((unscaled, scale))
}

/// Does what [`long_digits`] does, for one to eight bytes. It works on one word, because the processor would mispredict
/// the end of a loop over numbers whose lengths vary.
#[inline(always)]
fn short_digits(digits: &[u8]) -> Option<(i64, usize)> {
    let length = digits.len();
    // The last byte goes to the top of the word, and zeros pad the bottom.
    let padding = 8 * (8 - length);
    let bytes = match (digits.first_chunk(), digits.last_chunk()) {
        (Some(&first), Some(&last)) => {
            u64::from(u32::from_le_bytes(first)) << padding
                | u64::from(u32::from_le_bytes(last)) << 32
        }
        _ => {
            let byte = |index: usize| u64::from(digits[index]) << (padding + 8 * index);
            byte(0) | byte(length / 2) | byte(length - 1)
        }
    };
    let mut word = bytes ^ ((ONES * u64::from(b'0')) << padding);
    let (others, mut scale) = (above_nine(word), 0);
    if others != 0 {
        let point = others.trailing_zeros() - 7;
        if !others.is_power_of_two() || (word >> point) as u8 != b'.' ^ b'0' || point == 56 {
            return None;
        }
        // The digits before the point move up into its byte.
        word = (word & ((1 << point) - 1)) << 8 | word & (u64::MAX << (point + 8));
        scale = 7 - point as usize / 8;
    }
    // Neighbours combine into numbers of two digits, then four, then eight.
    let pairs = pairs(word);
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((((fours & 0xffff) * 10_000 + (fours >> 32)) as i64, scale))
}

/// Returns zero if each byte of `word` is a digit's value. Otherwise the first other byte has its high bit set.
fn above_nine(word: u64) -> u64 {
    (word.wrapping_add(ONES * (0x7f - 9)) | word) & (ONES << 7)
}

/// Combines the values of eight digits into four numbers of two digits, each in 16 bits.
fn pairs(digits: u64) -> u64 {
    (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff
}

/// Returns the index of the first of `bytes` that is one of `marks`. Values are short, so it compares 8-byte words and
/// does not use SIMD.
#[inline(always)]
pub fn first_of<const N: usize>(marks: [u8; N], bytes: &[u8]) -> Option<usize> {
    let (words, rest) = bytes.as_chunks::<8>();
    for (number, word) in words.iter().enumerate() {
        let differences = marks.map(|mark| u64::from_le_bytes(*word) ^ (ONES * u64::from(mark)));
        // The lowest byte that is zero is the lowest one that gets its high bit.
        let zeros = differences.iter().fold(0, |all, own| all | (own.wrapping_sub(ONES) & !own))
            & (ONES << 7);
        if zeros != 0 {
            return Some(8 * number + zeros.trailing_zeros() as usize / 8);
        }
    }
    Some(8 * words.len() + rest.iter().position(|byte| marks.contains(byte))?)
}

/// Parses a date such as `2026-01-31` into days since 1970. Returns `None` for any other form or an invalid date.
#[inline(always)]
pub fn date(text: &str) -> Option<i32> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text.as_bytes() else { return None };
    let digits = u64::from_le_bytes([a, b, c, d, e, f, g, h]) ^ (ONES * u64::from(b'0'));
    if above_nine(digits) != 0 {
        return None;
    }
    let [century, _, year, _, month, _, day, _] = pairs(digits).to_le_bytes().map(i64::from);
    let year = 100 * century + year;
    if !(1..=12).contains(&month)
        || !(1..=MONTH_DAYS[month as usize - 1]).contains(&day)
        || year == 0
    {
        return days_from_civil(year, month as i8, day as i8)?.try_into().ok();
    }
    // In years that begin with March, the leap day comes last.
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    Some(
        (365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719_469)
            as i32,
    )
}

#[test]
fn the_quick_paths_agree_with_the_plain_ones() {
    for (year, month, day) in (0..=9999)
        .step_by(25)
        .flat_map(|year| (0..14 * 33).map(move |own| (year, own / 33, own % 33)))
    {
        let expected = days_from_civil(year, month as i8, day as i8).map(|days| days as i32);
        assert_eq!(date(&format!("{year:04}-{month:02}-{day:02}")), expected);
    }
    let bytes = "-+é\u{1}\u{b},+-é\n\u{b}-é-,-".as_bytes();
    for rest in (0..bytes.len()).map(|start| &bytes[start..]) {
        assert_eq!(first_of(*b",\n", rest), rest.iter().position(|byte| b",\n".contains(byte)));
    }
}

#[test]
fn short_numbers_are_read_as_long_ones_are() {
    use rand::prelude::*;
    let random = &mut StdRng::seed_from_u64(1);
    for _ in 0..100_000 {
        let byte = |random: &mut StdRng| match random.random_range(0..20) {
            0 => random.random(),
            1 | 2 => b'.',
            _ => random.random_range(b'0'..=b'9'),
        };
        let digits = Vec::from_iter((0..random.random_range(1..=8)).map(|_| byte(random)));
        assert_eq!(short_digits(&digits), long_digits(&digits), "{digits:?}");
    }
}
