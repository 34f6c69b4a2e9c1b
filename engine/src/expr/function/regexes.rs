//! The functions of a string and a constant regular expression.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::array::builder::BinaryViewBuilder;
use arrow::buffer::OffsetBuffer;

use super::{Call, JavaRegex};
use crate::batch::nested;
use crate::{Error, Result};

/// A compiled pattern, and what to do with its matches.
#[derive(Debug, Clone)]
pub struct Regexes {
    regex: Arc<JavaRegex>,
    action: RegexAction,
}

#[derive(Debug, Clone)]
enum RegexAction {
    Test,
    /// Returns this capture group of the first match.
    Extract(usize),
    Replace(Vec<ReplacementPart>),
    /// Splits at each match. The second argument limits the number of parts, if it is positive.
    Split,
}

#[derive(Debug, Clone)]
enum ReplacementPart {
    Character(char),
    Group(usize),
}

impl Regexes {
    /// `rlike`: whether the pattern matches anywhere in the string.
    pub fn test(regex: JavaRegex) -> Self {
        Self { regex: regex.into(), action: RegexAction::Test }
    }

    /// `split`: the parts of the string between matches. A positive second argument limits their number.
    pub fn split(regex: JavaRegex) -> Self {
        Self { regex: regex.into(), action: RegexAction::Split }
    }

    /// `regexp_extract`: a group of the first match, or the empty string if nothing matches. Fails if the
    /// pattern has no such group.
    pub fn extract(regex: JavaRegex, group: i32) -> Result<Self> {
        let count = regex.group_count();
        let group = usize::try_from(group).ok().filter(|&own| own <= count).ok_or_else(|| {
            let message = format!("there is no group {group} in a pattern with {count}");
            Error::spark("INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX", message)
        })?;
        Ok(Self { regex: regex.into(), action: RegexAction::Extract(group) })
    }

    /// `regexp_replace`: replaces every match. In `replacement`, `$1` stands for a group, and a backslash
    /// escapes the next character. Fails if a `$` names no group, or if a backslash comes last.
    pub fn replace(regex: JavaRegex, replacement: &str) -> Result<Self> {
        let (mut rest, count) = (replacement.chars().peekable(), regex.group_count());
        let digit = |own: &char| Some(own.to_digit(10)? as usize);
        let part = |first: char, rest: &mut std::iter::Peekable<std::str::Chars<'_>>| match first {
            '\\' => rest.next().map(ReplacementPart::Character),
            '$' => {
                // Java reads the longest run of digits that is the number of a group.
                let mut group = digit(&rest.next()?).filter(|&own| own <= count)?;
                while let Some(longer) = rest
                    .peek()
                    .and_then(digit)
                    .map(|own| group * 10 + own)
                    .filter(|&own| own <= count)
                {
                    (group, _) = (longer, rest.next());
                }
                Some(ReplacementPart::Group(group))
            }
            _ => Some(ReplacementPart::Character(first)),
        };
        let parts = std::iter::from_fn(|| rest.next().map(|first| part(first, &mut rest)));
        let parts = parts.collect::<Option<_>>().ok_or_else(|| {
            Error::Unsupported(format!(
                "the replacement '{replacement}', in which a `$` names no group or a backslash ends it"
            ))
        })?;
        Ok(Self { regex: regex.into(), action: RegexAction::Replace(parts) })
    }

    pub(super) fn apply(&self, call: Call<'_>) -> Result<ArrayRef> {
        match &self.action {
            RegexAction::Test => call.booleans(|row| self.regex.is_match(&call.lossy(0, row))),
            RegexAction::Extract(group) => call.strings(|row, out| {
                let text = call.lossy(0, row);
                let found = self.regex.find_all(&text).next().map(|own| own.group(*group));
                out.push(text[found.unwrap_or(0..0)].as_bytes())
            }),
            RegexAction::Replace(parts) => call.strings(|row, out| {
                let (text, mut copied) = (call.lossy(0, row), 0);
                for found in self.regex.find_all(&text) {
                    out.push(text[copied..found.range.start].as_bytes())?;
                    parts.iter().try_for_each(|part| match *part {
                        ReplacementPart::Character(own) => {
                            out.push(own.encode_utf8(&mut [0; 4]).as_bytes())
                        }
                        ReplacementPart::Group(group) => {
                            out.push(text[found.group(group)].as_bytes())
                        }
                    })?;
                    copied = found.range.end;
                }
                out.push(text[copied..].as_bytes())
            }),
            RegexAction::Split => self.split_rows(&call),
        }
    }

    fn split_rows(&self, call: &Call<'_>) -> Result<ArrayRef> {
        let mut parts = BinaryViewBuilder::new();
        let mut split = |row: usize| {
            let (text, mut start, mut count) = (call.lossy(0, row), 0, 1);
            let cuts = usize::try_from(call.int(1, row) - 1).unwrap_or(usize::MAX);
            // An empty match at the very start makes no part.
            for found in self.regex.find_all(&text).filter(|own| own.range.end > 0).take(cuts) {
                parts.append_value(&text[start..found.range.start]);
                (start, count) = (found.range.end, count + 1);
            }
            parts.append_value(&text[start..]);
            count
        };
        let offsets = OffsetBuffer::from_lengths(call.rows().map(|row| row.map_or(0, &mut split)));
        nested::lists(&offsets, Arc::new(parts.finish()), call.nulls.as_ref())
    }
}
