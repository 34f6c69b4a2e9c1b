//! LIKE patterns, matched on bytes so that strings need not be valid UTF-8.

use arrow::array::{Array, AsArray, BinaryViewArray, BooleanArray};
use memchr::memmem;

use super::operand::Operand;
use crate::{Error, Result};

pub(super) fn like(
    values: &BinaryViewArray,
    patterns: &Operand,
    escape: char,
) -> Result<BooleanArray> {
    let texts = patterns.array.as_binary_view();
    if !patterns.constant {
        let row = |(value, text): (Option<&[u8]>, Option<&[u8]>)| {
            value
                .zip(text)
                .map(|(value, text)| Ok(Pattern::parse(text, escape)?.matches(value)))
                .transpose()
        };
        return values.iter().zip(texts).map(row).collect();
    }
    if texts.is_null(0) {
        return Ok(BooleanArray::new_null(values.len()));
    }
    let pattern = Pattern::parse(texts.value(0), escape)?;
    Ok(BooleanArray::from_unary(values, |value| pattern.matches(value)))
}

/// A parsed LIKE pattern, as the stretches between its `%` wildcards. There is always at least one.
pub(super) struct Pattern(Vec<Stretch>);

/// A part of a pattern without `%`: its leading literal text, then the literal text after each `_`.
struct Stretch {
    head: memmem::Finder<'static>,
    after_wildcards: Vec<String>,
}

impl Pattern {
    /// Fails, as Spark does, if `escape` comes last or before anything but `%`, `_` or itself.
    pub fn parse(text: &[u8], escape: char) -> Result<Self> {
        let text = String::from_utf8_lossy(text);
        let invalid = |class, cause| {
            Error::spark(class, format!("in the pattern '{text}', the escape character {cause}"))
                .with("format", format!("'{text}'"))
        };
        let (mut stretches, mut literals, mut literal) = (Vec::new(), Vec::new(), String::new());
        let mut characters = text.chars();
        loop {
            match characters.next() {
                Some(character) if character == escape => match characters.next() {
                    Some(next) if next == escape || next == '%' || next == '_' => {
                        literal.push(next)
                    }
                    Some(next) => {
                        return Err(invalid(
                            "INVALID_FORMAT.ESC_IN_THE_MIDDLE",
                            "must come before %, _ or itself",
                        )
                        .with("char", format!("'{next}'")));
                    }
                    None => {
                        return Err(invalid("INVALID_FORMAT.ESC_AT_THE_END", "cannot come last"));
                    }
                },
                Some('_') => literals.push(std::mem::take(&mut literal)),
                end @ (Some('%') | None) => {
                    literals.push(std::mem::take(&mut literal));
                    let head = memmem::Finder::new(&literals.remove(0)).into_owned();
                    stretches
                        .push(Stretch { head, after_wildcards: std::mem::take(&mut literals) });
                    if end.is_none() {
                        return Ok(Self(stretches));
                    }
                }
                Some(character) => literal.push(character),
            }
        }
    }

    /// The literal text before the first wildcard, with which every match starts.
    pub fn prefix(&self) -> &[u8] {
        self.0[0].head.needle()
    }

    /// Matches without backtracking: the earliest match of each middle stretch leaves the most room for the rest.
    fn matches(&self, value: &[u8]) -> bool {
        let Some(rest) = self.0[0].strip_from(value) else { return false };
        let [_, middle @ .., last] = self.0.as_slice() else { return rest.is_empty() };
        let rest = middle.iter().try_fold(rest, |rest, stretch| stretch.remainders(rest).next());
        rest.is_some_and(|rest| match last.after_wildcards.as_slice() {
            [] => rest.ends_with(last.head.needle()),
            _ => last.remainders(rest).any(<[u8]>::is_empty),
        })
    }
}

impl Stretch {
    /// Returns the rest of `value`, if it starts with this stretch.
    fn strip_from<'a>(&self, value: &'a [u8]) -> Option<&'a [u8]> {
        self.after_wildcards.iter().try_fold(
            value.strip_prefix(self.head.needle())?,
            |rest, literal| {
                let length =
                    1 + rest.get(1..)?.iter().take_while(|byte| is_continuation(**byte)).count();
                rest[length..].strip_prefix(literal.as_bytes())
            },
        )
    }

    /// Returns the rest of `value` after each occurrence of this stretch, earliest first.
    fn remainders<'a>(&'a self, value: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let find_from = |start: usize| Some(start + self.head.find(value.get(start..)?)?);
        let starts = std::iter::successors(find_from(0), move |start| find_from(start + 1));
        let whole = |start: &usize| value.get(*start).is_none_or(|byte| !is_continuation(*byte));
        starts.filter(whole).filter_map(|start| self.strip_from(&value[start..]))
    }
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}
