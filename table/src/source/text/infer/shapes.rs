//! Recognizes text that a person would read as a date or a number, though no cast would.

use weir_engine::notation::{Number, is_digits};
use weir_engine::time::MONTHS;

const SIGNS_OF_UNITS: [char; 7] = ['$', '€', '£', '¥', '₹', '₩', '%'];
/// Other short words after a number are as often part of a name or a code, as in `14 bis` or `700 HK`.
const UNITS: &str = "mg g kg lb lbs oz mm cm m km ml l ms s min h kWh USD EUR GBP JPY CHF";

/// Whether a column's words all have one shape, apart from one word that may mean NULL. Its type is then in doubt.
#[derive(Debug, Clone, Default)]
pub struct WordShapes {
    /// The first word that has a shape, and that shape.
    shaped: Option<(String, WordShape)>,
    shapeless: Option<String>,
    /// Whether the words differ in shape, or two have none, so that the column is surely text.
    pub are_mixed: bool,
}

impl WordShapes {
    #[inline]
    pub fn add(&mut self, word: &str) {
        if self.are_mixed || self.shapeless.as_deref() == Some(word) {
            return;
        }
        self.are_mixed = match WordShape::of(word) {
            Some(shape) => {
                self.shaped.get_or_insert_with(|| (word.into(), shape.clone())).1 != shape
            }
            None => self.shapeless.replace(word.into()).is_some(),
        };
    }

    pub fn merge(&mut self, later: Self) {
        self.are_mixed |= later.are_mixed;
        later
            .shaped
            .map(|(word, _)| word)
            .into_iter()
            .chain(later.shapeless)
            .for_each(|word| self.add(&word));
    }

    /// Returns why the column may not be meant as text, if its words have one shape.
    pub fn doubt(&self) -> Option<String> {
        let (word, shape) = self.shaped.as_ref().filter(|_| !self.are_mixed)?;
        Some(shape.doubt(word))
    }
}

/// What a word looks like.
#[derive(Debug, Clone, PartialEq)]
enum WordShape {
    /// A date such as `31 Jan 2026`, `31-JAN-26` or `January 31, 2026`, perhaps with a time after it.
    NamedMonth,
    /// A number with this unit, such as `$12.50`, `5%` or `3 kg`.
    Quantity(String),
}

impl WordShape {
    fn of(text: &str) -> Option<Self> {
        has_named_month(text)
            .then_some(Self::NamedMonth)
            .or_else(|| Some(Self::Quantity(unit_of(text)?.into())))
    }

    /// Returns the message for a column whose words all have this shape, as `example` does.
    fn doubt(&self, example: &str) -> String {
        match self {
            Self::NamedMonth => format!(
                "'{example}' looks like a date. To read it as one, name its spelling with --source-option, as in dateFormat='d MMM yyyy' or timestampFormat='MMM d, yyyy H:mm'"
            ),
            Self::Quantity(unit) => format!(
                "'{example}' looks like a number with the unit {unit}. It can be read as a number only if the file has no unit"
            ),
        }
    }
}

fn has_named_month(text: &str) -> bool {
    let is_month = |word: &str| {
        let is_start = |month: &&str| {
            month.get(..word.len()).is_some_and(|own| own.eq_ignore_ascii_case(word))
        };
        word.len() >= 3 && MONTHS.iter().any(is_start)
    };
    let is_day = |word: &str| word.len() <= 2 && is_digits(word);
    let mut words = text.split([' ', '-', ',', '/']).filter(|word| !word.is_empty());
    let [Some(first), Some(second), Some(year)] = std::array::from_fn(|_| words.next()) else {
        return false;
    };
    ((is_day(first) && is_month(second)) || (is_month(first) && is_day(second)))
        && matches!(year.len(), 2 | 4)
        && is_digits(year)
        && words.next().is_none_or(|time| time.contains(':'))
}

fn unit_of(text: &str) -> Option<&str> {
    let is_number = |text: &str| Number::parse(&text.trim().replace(',', "")).is_some();
    if let Some((start, sign)) = text.match_indices(SIGNS_OF_UNITS).next() {
        let (before, after) = (&text[..start], &text[start + sign.len()..]);
        let is_quantity = (matches!(before, "" | "-") && is_number(after))
            || (after.is_empty() && is_number(before));
        return is_quantity.then_some(sign);
    }
    let (number, unit) = text.split_once(' ')?;
    (UNITS.split(' ').any(|own| own == unit) && is_number(number)).then_some(unit)
}

#[test]
fn only_whole_dates_and_quantities_have_a_shape() {
    for text in ["31 Jan 2026", "31-JAN-26", "January 31, 2026", "1 Sept 2026 9:05 PM"] {
        assert_eq!(WordShape::of(text), Some(WordShape::NamedMonth), "{text}");
    }
    for (text, unit) in
        [("$-7.25", "$"), ("-£1,200", "£"), ("12 €", "€"), ("5%", "%"), ("3 kg", "kg")]
    {
        assert_eq!(WordShape::of(text), Some(WordShape::Quantity(unit.into())), "{text}");
    }
    for text in
        ["May", "12 May Street", "5 March 2026 memo", "1 Main St", "3D", "$", "50% off", "14 bis"]
    {
        assert_eq!(WordShape::of(text), None, "{text}");
    }
}
