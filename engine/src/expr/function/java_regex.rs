//! Translates Java's regular expressions for the regex crate. A construct that the two would match
//! differently, and that cannot be translated, is refused.

use std::ops::Range;

use regex::{CaptureLocations, Regex};

use crate::{Error, Result};

const LINE_ENDS: &str = r"\n\r\x{85}\x{2028}\x{2029}";
/// The limit on nested groups, which are parsed recursively.
const MAX_DEPTH: usize = 50;
/// Java's named classes, which hold only ASCII.
const NAMED_CLASSES: [&str; 9] =
    ["Alnum", "Alpha", "Blank", "Digit", "Lower", "Punct", "Space", "Upper", "XDigit"];

/// A compiled pattern that matches what Java's would match.
#[derive(Debug, Clone)]
pub struct JavaRegex {
    /// The translated pattern. Java's `$` also matches before a final line terminator, so the translation
    /// captures that terminator and the match is cut before it. The second regex is for text that ends in
    /// `\r\n`, which counts as one terminator.
    compiled: [Regex; 2],
    /// The capture index in the translation of each of the pattern's own groups, from group 0 on.
    groups: Vec<usize>,
    /// The indexes of the captures that were added for `$`.
    ends: Vec<usize>,
}

/// One match, with its groups.
pub(super) struct RegexMatch<'a> {
    regex: &'a JavaRegex,
    captures: CaptureLocations,
    pub range: Range<usize>,
}

impl JavaRegex {
    /// Compiles a Java pattern. Fails with [`Error::Unsupported`] if it is malformed, or uses a construct
    /// that is not translated, such as a lookaround or a back reference.
    pub fn new(pattern: &str) -> Result<Self> {
        let refuse = |cause: &str| {
            Error::Unsupported(format!("the regular expression '{pattern}', which has {cause}"))
        };
        let translate = |line_end: &str| {
            let mut own = Translator::new(pattern, line_end);
            own.alternatives(0).map_err(refuse)?;
            if !own.rest.is_empty() {
                return Err(refuse("a parenthesis too many"));
            }
            let regex =
                Regex::new(&own.out).map_err(|_| refuse("too many repeats, or a bad range"))?;
            Ok((regex, own.groups, own.ends))
        };
        let (usual, groups, ends) = translate(&format!("[{LINE_ENDS}]"))?;
        Ok(Self { compiled: [usual, translate(r"\r\n")?.0], groups, ends })
    }

    /// The number of capture groups, not counting group 0, the whole match.
    pub fn group_count(&self) -> usize {
        self.groups.len() - 1
    }

    pub(super) fn is_match(&self, text: &str) -> bool {
        self.for_text(text).is_match(text)
    }

    /// Returns the matches from left to right. As in Java, an empty match may directly follow another match.
    pub(super) fn find_all<'a>(&'a self, text: &'a str) -> impl Iterator<Item = RegexMatch<'a>> {
        let (regex, mut start) = (self.for_text(text), Some(0));
        std::iter::from_fn(move || {
            let mut captures = regex.capture_locations();
            let whole = regex.captures_read_at(&mut captures, text, start?)?;
            let line_end = self.ends.iter().find_map(|&end| captures.get(end));
            let range = whole.start()..line_end.map_or(whole.end(), |(start, _)| start);
            start = match range.is_empty() {
                true => text[range.end..].chars().next().map(|next| range.end + next.len_utf8()),
                false => Some(range.end),
            };
            Some(RegexMatch { regex: self, captures, range })
        })
    }

    fn for_text(&self, text: &str) -> &Regex {
        &self.compiled[usize::from(text.ends_with("\r\n"))]
    }
}

impl RegexMatch<'_> {
    /// Returns the byte range of a group, which is empty if the group did not take part in the match.
    pub fn group(&self, number: usize) -> Range<usize> {
        match number {
            0 => self.range.clone(),
            _ => self.captures.get(self.regex.groups[number]).map_or(0..0, |(from, to)| from..to),
        }
    }
}

/// The error names the offending construct, to complete the message "which has ...".
type Parsed<T> = std::result::Result<T, &'static str>;

/// A recursive-descent translator. Its `Parsed<bool>` methods return whether the part can match the empty string.
struct Translator<'a> {
    rest: &'a str,
    out: String,
    line_end: &'a str,
    ignores_case: bool,
    dot_matches_all: bool,
    groups: Vec<usize>,
    ends: Vec<usize>,
}

enum Item {
    Character(char),
    /// A character class, in the regex crate's syntax.
    Class(String),
}

impl<'a> Translator<'a> {
    fn new(pattern: &'a str, line_end: &'a str) -> Self {
        let flagged = pattern.strip_prefix("(?").and_then(|rest| rest.split_once(')'));
        let known = flagged.filter(|(flags, _)| flags.chars().all(|flag| "is".contains(flag)));
        let (flags, rest) = known.unwrap_or(("", pattern));
        Self {
            rest,
            out: String::new(),
            line_end,
            ignores_case: flags.contains('i'),
            dot_matches_all: flags.contains('s'),
            groups: vec![0],
            ends: Vec::new(),
        }
    }

    fn take(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Parsed<char> {
        let next = self.rest.chars().next().ok_or("an end that comes too early")?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    fn until(&mut self, end: char) -> Parsed<&'a str> {
        let (inside, rest) = self.rest.split_once(end).ok_or("an end that comes too early")?;
        self.rest = rest;
        Ok(inside)
    }

    fn next_capture(&self) -> usize {
        self.groups.len() + self.ends.len()
    }

    fn alternatives(&mut self, depth: usize) -> Parsed<bool> {
        let mut some_can_be_empty = false;
        loop {
            let mut can_be_empty = true;
            while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
                let atom_can_be_empty = self.atom(depth)?;
                can_be_empty &= self.repetition(atom_can_be_empty)?;
            }
            some_can_be_empty |= can_be_empty;
            if !self.take("|") {
                return Ok(some_can_be_empty);
            }
            self.out.push('|');
        }
    }

    fn atom(&mut self, depth: usize) -> Parsed<bool> {
        if self.take("^") || self.take(r"\A") {
            self.out += r"\A";
            return Ok(true);
        }
        if self.take(r"\z") {
            self.out += r"\z";
            return Ok(true);
        }
        let class = match self.next()? {
            '$' if depth == 0 && (self.rest.is_empty() || self.rest.starts_with('|')) => {
                self.ends.push(self.next_capture());
                self.out += &format!(r"({})?\z", self.line_end);
                return Ok(true);
            }
            '$' => return Err("`$` before its end"),
            '(' => return self.group(depth + 1),
            '*' | '+' | '?' | '{' => return Err("a possessive or a dangling quantifier"),
            '.' if self.dot_matches_all => "(?s:.)".into(),
            '.' => format!("[^{LINE_ENDS}]"),
            '[' => self.class()?,
            other => match self.item(other)? {
                Item::Character(own) => format!("[{}]", self.range(own, own)),
                Item::Class(class) => class,
            },
        };
        self.out += &class;
        Ok(false)
    }

    fn group(&mut self, depth: usize) -> Parsed<bool> {
        if depth > MAX_DEPTH {
            return Err("groups that are nested too deeply");
        }
        if self.take("?:") {
            self.out += "(?:";
        } else if self.rest.starts_with('?') {
            return Err(
                "a lookaround, a named or atomic group, or flags other than a leading i and s",
            );
        } else {
            self.groups.push(self.next_capture());
            self.out.push('(');
        }
        let can_be_empty = self.alternatives(depth)?;
        self.out.push(')');
        self.next().map(|_| can_be_empty)
    }

    fn repetition(&mut self, can_be_empty: bool) -> Parsed<bool> {
        if !self.rest.starts_with(['*', '+', '?', '{']) {
            return Ok(can_be_empty);
        }
        let counts = match self.next()? {
            '*' => "0,",
            '+' => "1,",
            '?' => "0,1",
            _ => self.until('}')?,
        };
        let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
        if least.is_empty() || !least.chars().chain(most.chars()).all(|own| own.is_ascii_digit()) {
            return Err("a bad count of repeats");
        }
        // Java and the regex crate stop repeating an empty match at different points.
        if can_be_empty && counts != "0,1" {
            return Err("a repeat of what can be empty");
        }
        let lazily = if self.take("?") { "?" } else { "" };
        self.out += &format!("{{{counts}}}{lazily}");
        Ok(can_be_empty || least.parse() == Ok(0))
    }

    fn class(&mut self) -> Parsed<String> {
        let mut class = String::from(if self.take("^") { "[^" } else { "[" });
        // A `]` that comes first is a member.
        loop {
            if self.rest.starts_with('[') || self.rest.starts_with("&&") {
                return Err("a class inside a class");
            }
            let first = self.next()?;
            class += &match self.item(first)? {
                Item::Class(own) => own,
                Item::Character(low) if !self.rest.starts_with("-]") && self.take("-") => {
                    let last = self.next()?;
                    let (false, Item::Character(high)) = (last == '[', self.item(last)?) else {
                        return Err("a range that ends in a class");
                    };
                    self.range(low, high)
                }
                Item::Character(own) => self.range(own, own),
            };
            if self.take("]") {
                return Ok(class + "]");
            }
        }
    }

    /// Parses a character or an escape sequence that begins with `first`.
    fn item(&mut self, first: char) -> Parsed<Item> {
        if first != '\\' {
            return Ok(Item::Character(first));
        }
        let letter = self.next()?;
        let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
        let class = |name: &str| Ok(Item::Class(format!("[[:{negation}{name}:]]")));
        Ok(Item::Character(match letter {
            'd' | 'D' => return class("digit"),
            's' | 'S' => return class("space"),
            'w' | 'W' => return class("word"),
            'p' | 'P' if !self.ignores_case && self.take("{") => {
                let name = Some(self.until('}')?).filter(|name| NAMED_CLASSES.contains(name));
                return class(&name.ok_or("a class of Unicode's")?.to_lowercase());
            }
            't' => '\t',
            'n' => '\n',
            'r' => '\r',
            'f' => '\x0C',
            'x' => self.hexadecimal(2)?,
            'u' => self.hexadecimal(4)?,
            _ if letter.is_ascii_alphanumeric() => {
                return Err(r"a back reference, or an escape such as \b or \Q");
            }
            _ => letter,
        }))
    }

    fn hexadecimal(&mut self, length: usize) -> Parsed<char> {
        let digits = (0..length).map(|_| self.next().ok()?.to_digit(16));
        let code = digits.reduce(|code, digit| Some(code? * 16 + digit?)).flatten();
        code.and_then(char::from_u32).ok_or("an escape that is no whole character")
    }

    /// Returns a range of characters as the members of a class. When Java ignores case, it does so only for
    /// ASCII letters.
    fn range(&self, low: char, high: char) -> String {
        let letters = ('A'..='Z').chain('a'..='z');
        let others = letters.filter(|own| self.ignores_case && (low..=high).contains(own));
        let others = others.map(|own| char::from(own as u8 ^ 0x20));
        format!(r"\x{{{:X}}}-\x{{{:X}}}{}", low as u32, high as u32, String::from_iter(others))
    }
}
