//! Text for a person's screen.

use std::io::{Write, stdout};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
pub use weir_engine::text::printable;
use weir_engine::text::steers_a_terminal;

use crate::error::Result;

pub fn print_lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    let mut out = stdout().lock();
    Ok(lines
        .into_iter()
        .try_for_each(|line| writeln!(out, "{}", printable(line.as_ref().as_bytes())))?)
}

pub fn print_json(json: impl ToString) -> Result<()> {
    Ok(writeln!(stdout(), "{}", printable_json(&json.to_string()))?)
}

/// The same lines of compact JSON, with the escapes that JSON itself does not demand.
pub fn printable_json(lines: &str) -> String {
    let mut text = String::with_capacity(lines.len());
    for character in lines.chars() {
        match steers_a_terminal(character) && character != '\n' {
            true => text += &format!("\\u{:04x}", u32::from(character)),
            false => text.push(character),
        }
    }
    text
}

/// `text` with spaces up to `width` columns.
pub fn pad(text: &str, width: usize, on_the_left: bool) -> String {
    let spaces = " ".repeat(width.saturating_sub(text.width()));
    if on_the_left { spaces + text } else { text.to_owned() + &spaces }
}

/// `text`, or as much of it as fits in `width` columns with an ellipsis.
pub fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
