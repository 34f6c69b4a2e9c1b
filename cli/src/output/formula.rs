//! Finds the text that a spreadsheet would run when it opens a CSV file.

/// The characters that start a formula include the full-width forms, which East Asian editions of Excel
/// accept.
const EQUALS: [char; 2] = ['=', '＝'];
const SIGNS: [char; 4] = ['+', '-', '＋', '－'];
const ATS: [char; 2] = ['@', '＠'];

/// Which CSV values get a leading apostrophe, so that a spreadsheet treats them as text.
#[derive(Clone, Copy)]
pub enum Escaping {
    Nothing,
    Formulas,
    /// Formulas, and any other text that starts with `=`, `+`, `-`, `@`, a tab or a carriage return.
    Strict,
}

impl Escaping {
    /// Whether `text` needs the leading apostrophe in this mode.
    pub fn applies_to(self, text: &[u8]) -> bool {
        match (self, text.first()) {
            (Self::Nothing, _) | (_, None) => false,
            (Self::Strict, Some(b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r')) => true,
            (_, Some(first)) => {
                !first.is_ascii_alphanumeric() && is_formula(&String::from_utf8_lossy(text))
            }
        }
    }
}

fn is_formula(text: &str) -> bool {
    // Some spreadsheets trim a value before they look at it.
    let text = text.trim_start_matches(is_blank);
    if let Some(rest) = text.strip_prefix(ATS) {
        return has_call_or_reference(rest, true);
    }
    text.starts_with(EQUALS)
        || text.strip_prefix(SIGNS).is_some_and(|rest| has_call_or_reference(rest, false))
}

/// Whether `text` has a function call or a reference. A call, a reference to another sheet and a link to
/// another program count anywhere. Much ordinary text looks like a cell reference, such as `x12` after a
/// phone number, so one counts only while the text still reads as an expression, with operands and operators
/// alternating.
fn has_call_or_reference(text: &str, starts_with_handle: bool) -> bool {
    let has_string = text.contains('"');
    let (mut rest, mut is_expression, mut after_operand, mut in_string) =
        (text, true, false, false);
    while let Some(first) = rest.chars().next() {
        let word = leading_word(rest);
        let is_handle = starts_with_handle && rest.len() == text.len() && !is_shouted(word);
        rest = &rest[word.len().max(first.len_utf8())..];
        // Looking past blanks at each one of them would take quadratic time.
        let next = if is_blank(first) { "" } else { rest.trim_start_matches(is_blank) };
        let is_name = !word.is_empty() && !first.is_ascii_digit();
        let runs = match first {
            '\'' => next.starts_with('!'),
            '|' => next.starts_with('\''),
            _ if word.is_empty() => false,
            _ if rest.strip_prefix('!').is_some_and(|cell| !leading_word(cell).is_empty()) => true,
            _ if is_name && rest.starts_with(['(', '（']) => true,
            _ if is_name && next.starts_with('(') && has_string => true,
            _ if !is_name || !is_expression || after_operand || in_string || is_handle => false,
            _ => next.starts_with('(') || rest.starts_with('[') || is_reference(word, rest),
        };
        if runs {
            return true;
        }
        in_string ^= first == '"';
        if !in_string && !is_blank(first) {
            is_expression &= !(after_operand && (!word.is_empty() || first == '('));
            after_operand = !word.is_empty() || matches!(first, ')' | '"');
        }
    }
    false
}

/// Whether a word after `@` looks like part of a formula, and not like a user's handle such as `kim99`.
fn is_shouted(word: &str) -> bool {
    word.contains('$')
        || !word.contains(char::is_lowercase)
        || word.chars().filter(|letter| letter.is_alphabetic()).count() == 1
}

/// Whether `word` is a cell reference (`A1`, `$A$1`, `Sheet1.A1`, `R1C1`) or starts a range (`A:B`, `$1:$2`).
fn is_reference(word: &str, rest: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_column = |text: &str| {
        let letters = text.strip_prefix('$').unwrap_or(text);
        (1..=3).contains(&letters.len()) && letters.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let is_line = |text: &str| is_column(text) || text.strip_prefix('$').is_some_and(is_digits);
    let cell = word.rsplit('.').next().unwrap_or(word);
    let column = cell.trim_end_matches(|digit: char| digit.is_ascii_digit());
    let numbered = cell.strip_prefix(['R', 'r']).and_then(|rest| rest.split_once(['C', 'c']));
    (column.len() < cell.len() && is_column(column.strip_suffix('$').unwrap_or(column)))
        || numbered.is_some_and(|(row, column)| is_digits(row) && is_digits(column))
        || (is_line(word) && rest.strip_prefix(':').is_some_and(|end| is_line(leading_word(end))))
}

/// The name, number or cell at the start of `text`.
fn leading_word(text: &str) -> &str {
    let ends = |character: char| !character.is_alphanumeric() && !"_.$".contains(character);
    text.split(ends).next().unwrap_or_default()
}

fn is_blank(character: char) -> bool {
    character.is_whitespace() || character.is_control() || character == '\u{FEFF}'
}
