//! String functions. They work on bytes, so that a string need not be valid UTF-8.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, Int32Array, MAX_INLINE_VIEW_LEN};
use memchr::memmem;

use super::{Call, StringOutput};
use crate::types::DataType;
use crate::{Error, Result};

/// The string functions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StringFunction {
    Ascii,
    Concat,
    /// `concat_ws`. The first argument is the separator, and NULLs among the others are skipped.
    ConcatWs,
    Contains,
    EndsWith,
    InitCap,
    Length,
    /// `locate`. The arguments are the substring, the string, and the one-based position at which to start.
    Locate,
    Lower,
    OctetLength,
    Pad {
        left: bool,
    },
    /// Pads with spaces to this many characters, as `CHAR(n)` does. It never truncates.
    PadChar(usize),
    Repeat,
    Replace,
    Reverse,
    Right,
    SplitPart,
    StartsWith,
    Substring,
    SubstringIndex,
    Translate,
    /// The arguments are the string, and the characters to trim from it.
    Trim {
        left: bool,
        right: bool,
    },
    Upper,
}

impl StringFunction {
    pub(super) fn apply(self, call: Call<'_>) -> Result<ArrayRef> {
        let text = |argument, row| call.text(argument, row);
        let lossy = |row| call.lossy(0, row);
        let count = |argument, row| call.int(argument, row).max(0) as usize;
        match self {
            Self::Ascii => call.ints(|row| lossy(row).chars().next().map_or(0, |c| c as i64)),
            Self::Concat => call.strings(|row, out| {
                (0..call.arrays.len()).try_for_each(|argument| out.push(text(argument, row)))
            }),
            Self::ConcatWs => concat_ws(Call { nulls: call.arrays[0].nulls().cloned(), ..call }),
            Self::Contains => {
                call.booleans(|row| memmem::find(text(0, row), text(1, row)).is_some())
            }
            Self::EndsWith => call.booleans(|row| text(0, row).ends_with(text(1, row))),
            Self::InitCap => call.strings(|row, out| capitalize(&lossy(row), out)),
            Self::Length => Ok(Arc::new(lengths(call.arrays[0].as_binary_view()))),
            Self::Locate => call.ints(|row| locate(text(0, row), text(1, row), count(2, row))),
            Self::Lower => call.strings(|row, out| out.push(lossy(row).to_lowercase().as_bytes())),
            Self::OctetLength => call.ints(|row| text(0, row).len() as i64),
            Self::Pad { left } => {
                call.strings(|row, out| pad(text(0, row), count(1, row), text(2, row), left, out))
            }
            Self::PadChar(wanted) => call.strings(|row, out| {
                out.push(text(0, row))?;
                out.repeat(b" ", wanted.saturating_sub(length(text(0, row))))
            }),
            Self::Repeat => call.strings(|row, out| out.repeat(text(0, row), count(1, row))),
            Self::Replace => {
                call.strings(|row, out| join(split(text(0, row), text(1, row)), text(2, row), out))
            }
            Self::Reverse => call.strings(|row, out| {
                last_to_first(text(0, row)).try_for_each(|character| out.push(character))
            }),
            Self::Right => call.slices(|value, row| {
                split_at(value, length(value).saturating_sub(count(1, row))).1
            }),
            Self::SplitPart => call.strings(|row, out| {
                out.push(split_part(text(0, row), text(1, row), call.int(2, row))?)
            }),
            Self::StartsWith => call.booleans(|row| text(0, row).starts_with(text(1, row))),
            Self::Substring => call.slices(|value, row| {
                let binary = *call.result == DataType::Binary;
                substring(value, call.int(1, row), call.int(2, row), binary)
            }),
            Self::SubstringIndex => {
                call.slices(|value, row| substring_index(value, text(1, row), call.int(2, row)))
            }
            Self::Translate => {
                call.strings(|row, out| translate(text(0, row), text(1, row), text(2, row), out))
            }
            Self::Trim { left, right } => {
                call.slices(|value, row| trim(value, text(1, row), left, right))
            }
            Self::Upper => call.strings(|row, out| out.push(lossy(row).to_uppercase().as_bytes())),
        }
    }
}

/// As in Spark, a character's first byte alone decides its length, even where the text is not UTF-8.
fn characters(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let width = match text.first()? {
            0xC2..=0xDF => 2,
            0xE0..=0xEF => 3,
            0xF0..=0xF4 => 4,
            _ => 1,
        };
        text.split_off(..width.min(text.len()))
    })
}

fn last_to_first(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    Vec::from_iter(characters(text)).into_iter().rev()
}

fn length(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { characters(text).count() }
}

fn lengths(strings: &BinaryViewArray) -> Int32Array {
    /// The high bit of each byte that a view holds after its length.
    const NOT_ASCII: u128 = (u128::MAX / 0xFF * 0x80) << 32;
    let of_row = |(row, &view): (usize, &u128)| match view as u32 {
        short @ ..=MAX_INLINE_VIEW_LEN if view & NOT_ASCII == 0 => short as i32,
        _ => length(strings.value(row)) as i32,
    };
    let lengths = Vec::from_iter(strings.views().iter().enumerate().map(of_row));
    Int32Array::new(lengths.into(), strings.nulls().cloned())
}

fn split_at(text: &[u8], count: usize) -> (&[u8], &[u8]) {
    text.split_at(characters(text).take(count).map(<[u8]>::len).sum())
}

/// Splits `text` at each separator. An empty separator never matches.
fn split<'a>(text: &'a [u8], separator: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let found = memmem::find(text, separator).filter(|_| !separator.is_empty());
        rest = found.map(|at| &text[at + separator.len()..]);
        Some(&text[..found.unwrap_or(text.len())])
    })
}

fn join<'a>(
    parts: impl Iterator<Item = &'a [u8]>,
    separator: &[u8],
    out: &mut StringOutput,
) -> Result<()> {
    parts.enumerate().try_for_each(|(index, part)| {
        out.repeat(separator, index.min(1))?;
        out.push(part)
    })
}

fn concat_ws(call: Call<'_>) -> Result<ArrayRef> {
    call.strings(|row, out| {
        let present = (1..call.arrays.len()).filter(|&part| call.arrays[part].is_valid(row));
        join(present.map(|part| call.text(part, row)), call.text(0, row), out)
    })
}

fn capitalize(text: &str, out: &mut StringOutput) -> Result<()> {
    text.split_inclusive(' ').try_for_each(|word| {
        let first = word.chars().next().map_or(0, char::len_utf8);
        // Title case capitalizes only the first of the letters that a ligature or ß expands to.
        let mut raised = word[..first].chars().flat_map(char::to_uppercase);
        let title = raised.next().into_iter().chain(raised.flat_map(char::to_lowercase));
        let lowered = word.to_lowercase();
        let rest = &lowered[word[..first].to_lowercase().len()..];
        out.push(title.chain(rest.chars()).collect::<String>().as_bytes())
    })
}

fn locate(wanted: &[u8], text: &[u8], from: usize) -> i64 {
    if from == 0 || wanted.is_empty() {
        return from.min(1) as i64;
    }
    let rest = split_at(text, from - 1).1;
    memmem::find(rest, wanted).map_or(0, |at| (from + length(&rest[..at])) as i64)
}

fn pad(
    text: &[u8],
    wanted: usize,
    filler: &[u8],
    left: bool,
    out: &mut StringOutput,
) -> Result<()> {
    let (text, missing) = (split_at(text, wanted).0, wanted.saturating_sub(length(text)));
    let filler_length = length(filler).max(1);
    out.repeat(text, usize::from(!left))?;
    out.repeat(filler, missing / filler_length)?;
    out.push(split_at(filler, missing % filler_length).0)?;
    out.repeat(text, usize::from(left))
}

fn split_part<'a>(text: &'a [u8], separator: &'a [u8], number: i64) -> Result<&'a [u8]> {
    let index = match number {
        0 => return Err(Error::spark("INVALID_INDEX_OF_ZERO", "split_part counts from 1")),
        1.. => number - 1,
        _ => number + split(text, separator).count() as i64,
    };
    let part = usize::try_from(index).ok().and_then(|index| split(text, separator).nth(index));
    Ok(part.unwrap_or_default())
}

/// A negative position counts from the end, and may lie before the start.
fn substring(text: &[u8], position: i64, count: i64, binary: bool) -> &[u8] {
    let start = match position {
        0.. => (position - 1).max(0),
        _ => position + if binary { text.len() } else { length(text) } as i64,
    };
    let (skipped, kept) = (start.max(0) as usize, (count + start.min(0)).max(0) as usize);
    if binary {
        return &text[skipped.min(text.len())..(skipped + kept).min(text.len())];
    }
    split_at(split_at(text, skipped).1, kept).0
}

/// Occurrences of the separator may overlap.
fn substring_index<'a>(text: &'a [u8], separator: &[u8], count: i64) -> &'a [u8] {
    if separator.is_empty() || count == 0 {
        return &[];
    }
    let mut starts = (0..text.len()).filter(|&at| text[at..].starts_with(separator));
    match count {
        1.. => starts.nth(count as usize - 1).map_or(text, |at| &text[..at]),
        _ => {
            starts.nth_back((-count - 1) as usize).map_or(text, |at| &text[at + separator.len()..])
        }
    }
}

fn translate(text: &[u8], from: &[u8], to: &[u8], out: &mut StringOutput) -> Result<()> {
    characters(text).try_for_each(|character| {
        out.push(match characters(from).position(|listed| listed == character) {
            // Spark marks the characters to delete with NUL.
            Some(index) => characters(to).nth(index).filter(|to| to != b"\0").unwrap_or_default(),
            None => character,
        })
    })
}

fn trim<'a>(text: &'a [u8], unwanted: &[u8], left: bool, right: bool) -> &'a [u8] {
    let listed = |character: &&[u8]| characters(unwanted).any(|listed| listed == *character);
    let start = characters(text).take_while(|c| left && listed(c)).map(<[u8]>::len).sum();
    let rest = &text[start..];
    let cut: usize =
        last_to_first(if right { rest } else { &[] }).take_while(listed).map(<[u8]>::len).sum();
    &rest[..rest.len() - cut]
}
