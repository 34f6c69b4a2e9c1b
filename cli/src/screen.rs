//! Text for a person's screen.

use std::io::{Write, stdout};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
pub use weir_engine::text::printable;
use weir_engine::text::steers_a_terminal;

use crate::error::Result;

/// Prints lines on standard output, and escapes any characters that could control the terminal.
pub fn print_lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    let mut out = stdout().lock();
    Ok(lines
        .into_iter()
        .try_for_each(|line| writeln!(out, "{}", printable(line.as_ref().as_bytes())))?)
}

/// Prints compact JSON on standard output, escaped by [`printable_json`].
pub fn print_json(json: impl ToString) -> Result<()> {
    Ok(writeln!(stdout(), "{}", printable_json(&json.to_string()))?)
}

/// Escapes the characters in lines of compact JSON that could control a terminal, which JSON itself allows.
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

/// Pads `text` with spaces to `width` terminal columns. Longer text is not cut.
pub fn pad(text: &str, width: usize, on_the_left: bool) -> String {
    let spaces = " ".repeat(width.saturating_sub(text.width()));
    if on_the_left { spaces + text } else { text.to_owned() + &spaces }
}

/// Returns `text` if it fits in `width` terminal columns, and otherwise cuts it and adds an ellipsis.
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
