//! A spreadsheet's serial numbers for dates, which count days from 1899-12-30, with the time of day as a fraction.

use weir_engine::Result;
use weir_engine::expr::DatePattern;
use weir_engine::notation::Number;
use weir_engine::time::Zone;

/// The serials of the dates from 1927 to 2173 have this many whole digits.
pub const SERIAL_DIGITS: usize = 5;
/// The serials from 1900-03-01, before which spreadsheets disagree, to the end of 9999.
const SERIALS: std::ops::Range<f64> = 61.0..2_958_466.0;
const SERIAL_OF_1970: f64 = 25_569.0;
const MILLIS_PER_DAY: f64 = 86_400_000.0;

/// The last words of names such as `order_date` and `createdAt`.
const LAST_WORDS: &str =
    "date datetime timestamp dt ts at dob birthday birthdate orderdate shipdate startdate enddate";
/// These name a date alone, after `last` or before `on`. `rows_changed` is no date.
const EVENTS: &str = "born created changed updated modified deleted joined shipped expires";
const WHOLE_NAMES: &str = "day valid_from valid_to start_time end_time event_time";

/// Rewrites serials as ISO 8601.
#[derive(Debug, Clone)]
pub struct SerialReader {
    date: DatePattern,
    time: DatePattern,
}

impl SerialReader {
    pub fn new() -> Result<Self> {
        let [date, time] = ["yyyy-MM-dd", "yyyy-MM-dd HH:mm:ss.SSS"].map(DatePattern::new);
        Ok(Self { date: date?, time: time? })
    }

    /// Returns the date, with any time of day to the nearest millisecond. `None` if `text` is no serial.
    pub fn iso(&self, text: &str) -> Option<String> {
        let days =
            Number::parse(text).and(text.parse().ok()).filter(|own| SERIALS.contains(own))?;
        let millis = ((days - SERIAL_OF_1970) * MILLIS_PER_DAY).round() as i64;
        let pattern = if f64::fract(days) == 0.0 { &self.date } else { &self.time };
        Some(pattern.write(millis * 1000, &Zone::utc()))
    }
}

/// Whether a column's `name` is a usual English one for dates or times.
pub fn names_a_date(name: &str) -> bool {
    let is_in = |list: &str, word: &str| list.split(' ').any(|own| own == word);
    let words = words_of(name);
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        [.., "to", "date"] => false,
        [event] | ["last" | "date", event] | [event, "on"] if is_in(EVENTS, event) => true,
        ["date", "of", _, ..] => true,
        [.., last] => is_in(LAST_WORDS, last) || is_in(WHOLE_NAMES, &words.join("_")),
        [] => false,
    }
}

/// Splits a name at punctuation and at the humps of camel case, into words in lower case.
fn words_of(name: &str) -> Vec<String> {
    let letters = Vec::from_iter(name.chars());
    let is_one_word = |a: &char, b: &char| {
        a.is_alphanumeric() && b.is_alphanumeric() && !(a.is_lowercase() && b.is_uppercase())
    };
    let words = letters.chunk_by(is_one_word).filter(|word| word[0].is_alphanumeric());
    words.map(|word| String::from_iter(word).to_lowercase()).collect()
}

#[test]
fn only_the_usual_names_say_date() {
    let dates = "date,ORDER_DATE,Date of birth,createdAt,valid-from,Changed,date_created,lastModified,created_on";
    dates.split(',').for_each(|name| assert!(names_a_date(name), "{name}"));
    let others =
        "zip,candidate,date_key,rows_changed,assigned_to,lat,add_on,revenue_to_date,start,time,";
    others.split(',').for_each(|name| assert!(!names_a_date(name), "{name}"));
}
