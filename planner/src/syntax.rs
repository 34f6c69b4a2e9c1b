//! Parses with sqlparser, after teaching it the parts of Spark's syntax that it lacks.

use sqlparser::ast::Expr;
use sqlparser::dialect::{Dialect, Precedence, SparkSqlDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::error::SHOWN_BYTES;
use crate::{Error, Result};

/// The most names and operators in one text. Numbers, strings and commas do not count, so an IN list can be longer.
const MAX_TOKENS: usize = 20_000;
/// The deepest expression allowed. Every walk of the tree recurses this deep, on stacks as small as a JVM thread's.
pub(crate) const MAX_DEPTH: usize = 100;
/// sqlparser makes a chain of operators into a tree as deep as the chain is long, and clones, prints and drops it
/// recursively.
const STACK_BYTES_PER_TOKEN: usize = 16 << 10;
/// The stack that parsing and binding one level of nesting needs.
const STACK_BYTES_PER_LEVEL: usize = 256 << 10;
const LEAST_STACK_BYTES: usize = 1 << 20;
/// sqlparser's recursion limit. It is well past the binder's, since sqlparser can report reaching it as a syntax error.
const PARSER_DEPTH: usize = 4 * MAX_DEPTH;

/// Weir's Spark dialect. Unlike sqlparser's, it has backslash escapes in strings and lets any keyword be a name.
#[derive(Debug)]
struct Spark;

impl Dialect for Spark {
    fn dialect(&self) -> std::any::TypeId {
        SparkSqlDialect.dialect()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn is_reserved_for_identifier(&self, _: Keyword) -> bool {
        false
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_bang_not_operator(&self) -> bool {
        true
    }

    fn supports_aliased_function_args(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let concatenates = parser.peek_token_ref().token == Token::StringConcat;
        concatenates.then(|| Ok(self.prec_value(Precedence::PlusMinus)))
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        SparkSqlDialect.parse_infix(parser, left, precedence)
    }
}

/// Parses `text` as an expression and calls `bind` on its syntax tree, on a stack that is deep enough for the tree.
pub fn with_parsed<T>(text: &str, bind: impl FnOnce(&Expr) -> Result<T>) -> Result<T> {
    let tokens = Tokens::of(text)?;
    stacker::grow(tokens.stack_bytes(), || bind(&tokens.parse(Parser::parse_expr)?))
}

/// Like [`with_parsed`], for a comma-separated list of `path = value`. `bind` is called for each assignment.
pub fn with_assignments<T>(
    text: &str,
    mut bind: impl FnMut(Vec<String>, &Expr) -> Result<T>,
) -> Result<Vec<T>> {
    let tokens = Tokens::of(text)?;
    stacker::grow(tokens.stack_bytes(), || {
        let assignments = tokens.parse(|parser| parser.parse_comma_separated(assignment))?;
        assignments.into_iter().map(|(path, value)| bind(path, &value)).collect()
    })
}

pub(crate) fn assignment(parser: &mut Parser<'_>) -> Result<(Vec<String>, Expr), ParserError> {
    let path = path(parser)?;
    parser.expect_token(&Token::Eq)?;
    Ok((path, parser.parse_expr()?))
}

/// Parses a path of names that are separated by dots.
pub(crate) fn path(parser: &mut Parser<'_>) -> Result<Vec<String>, ParserError> {
    let mut path = vec![parser.parse_identifier()?.value];
    while parser.consume_token(&Token::Period) {
        path.push(parser.parse_identifier()?.value);
    }
    Ok(path)
}

/// SQL text, tokenized as Spark would tokenize it.
pub(crate) struct Tokens<'a> {
    text: &'a str,
    pub list: Vec<TokenWithSpan>,
    /// The number of tokens that are not numbers, strings, commas or whitespace.
    names_and_operators: usize,
}

impl<'a> Tokens<'a> {
    /// Tokenizes `text`. Fails on a malformed token, or on too many names and operators.
    pub fn of(text: &'a str) -> Result<Self> {
        let list = as_spark_reads(raw_tokens(text)?);
        let in_lists = |token: &Token| {
            matches!(
                token,
                Token::Whitespace(_)
                    | Token::Comma
                    | Token::Number(..)
                    | Token::SingleQuotedString(_)
            )
        };
        let names_and_operators = list.iter().filter(|token| !in_lists(&token.token)).count();
        if names_and_operators > MAX_TOKENS {
            return Err(Error::unsupported(format!(
                "expressions of more than {MAX_TOKENS} names and operators"
            )));
        }
        Ok(Self { text, list, names_and_operators })
    }

    /// Returns a stack size that is enough for any syntax tree of these tokens.
    pub fn stack_bytes(&self) -> usize {
        let levels = self.names_and_operators.min(PARSER_DEPTH);
        LEAST_STACK_BYTES
            + levels * STACK_BYTES_PER_LEVEL
            + self.names_and_operators * STACK_BYTES_PER_TOKEN
    }

    /// Runs `read` on a parser over the tokens. It is a syntax error if any tokens are left.
    pub fn parse<T>(
        self,
        read: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>,
    ) -> Result<T> {
        let mut parser = Parser::new(&Spark)
            .with_recursion_limit(PARSER_DEPTH)
            .with_tokens_with_locations(self.list);
        let parsed =
            read(&mut parser).and_then(|expr| parser.expect_token(&Token::EOF).map(|_| expr));
        parsed.map_err(|error| match error {
            ParserError::RecursionLimitExceeded => too_deep(),
            error => syntax_error(&error.to_string(), self.text),
        })
    }
}

/// Tokenizes `text`, and leaves quotes and escapes as they were written.
pub(crate) fn raw_tokens(text: &str) -> Result<Vec<TokenWithSpan>> {
    let tokens = Tokenizer::new(&Spark, text).with_unescape(false).tokenize_with_location();
    tokens.map_err(|error| syntax_error(&error.to_string(), text))
}

fn syntax_error(cause: &str, text: &str) -> Error {
    let (cause, shown) =
        (cause.replace("sql parser error: ", ""), &text[..text.floor_char_boundary(SHOWN_BYTES)]);
    Error::spark("PARSE_SYNTAX_ERROR", format!("{cause}, in: {shown}"))
}

/// Joins each number with its type suffix, undoes escapes, and joins neighbouring strings.
fn as_spark_reads(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut read = Vec::<TokenWithSpan>::new();
    for TokenWithSpan { token, span } in tokens {
        let token = match (token, read.last_mut().map(|last| &mut last.token)) {
            (Token::Word(suffix), Some(Token::Number(number, _)))
                if is_suffix(&suffix.to_string()) =>
            {
                number.push_str(&suffix.value);
                continue;
            }
            (Token::Gt, Some(bang @ Token::ExclamationMark)) => {
                *bang = Token::LtEq;
                continue;
            }
            (Token::Lt, Some(bang @ Token::ExclamationMark)) => {
                *bang = Token::GtEq;
                continue;
            }
            (Token::Number(number, true), _) => Token::Number(number + "L", false),
            (
                Token::SingleQuotedString(raw) | Token::DoubleQuotedString(raw),
                Some(Token::Word(prefix)),
            ) if prefix.to_string().eq_ignore_ascii_case("r") => {
                read.pop();
                Token::SingleQuotedString(raw)
            }
            (Token::SingleQuotedString(text), _) => {
                Token::SingleQuotedString(unescape(&text, '\''))
            }
            (Token::DoubleQuotedString(text), _) => Token::SingleQuotedString(unescape(&text, '"')),
            (Token::Word(word), _) if word.quote_style.is_some() => {
                Token::make_word(&word.value.replace("``", "`"), word.quote_style)
            }
            (token, _) => token,
        };
        let spaced = read.last().is_some_and(|last| matches!(last.token, Token::Whitespace(_)));
        let previous =
            read.iter_mut().rfind(|earlier| !matches!(earlier.token, Token::Whitespace(_)));
        match (&token, previous.map(|earlier| &mut earlier.token)) {
            (Token::SingleQuotedString(more), Some(Token::SingleQuotedString(text))) => {
                text.push_str(more)
            }
            (Token::Whitespace(_), _) if spaced => {}
            _ => read.push(TokenWithSpan { token, span }),
        }
    }
    read
}

fn is_suffix(word: &str) -> bool {
    ["Y", "S", "L", "F", "D", "BD"].iter().any(|suffix| word.eq_ignore_ascii_case(suffix))
}

/// Returns the dotted names in an expression, except those of functions. Keywords count as names.
pub fn named_paths(text: &str) -> Result<Vec<Vec<String>>> {
    Tokens::of(text)?.parse(|parser| {
        let (mut paths, mut previous) = (Vec::<Vec<String>>::new(), Token::EOF);
        while parser.peek_token_ref().token != Token::EOF {
            let token = parser.next_token().token;
            let is_call = parser.peek_token_ref().token == Token::LParen;
            match (&token, paths.last_mut().filter(|_| previous == Token::Period)) {
                (Token::Word(word), Some(path)) => path.push(word.value.clone()),
                (Token::Word(word), None) if !is_call => paths.push(vec![word.value.clone()]),
                _ => {}
            }
            previous = token;
        }
        Ok(paths)
    })
}

/// Splits a list of columns at its commas, but not inside backticks.
pub fn split_list(text: &str) -> Vec<String> {
    split_outside_quotes(text, ',').map(|item| item.trim().to_owned()).collect()
}

/// Splits a column's path at its dots, and removes backticks. Unlike in an expression, a name needs backticks only if
/// it contains a dot.
pub fn split_path(text: &str) -> Vec<String> {
    let unquote = |part: &str| match part.strip_prefix('`').and_then(|part| part.strip_suffix('`'))
    {
        Some(quoted) => quoted.replace("``", "`"),
        None => part.to_owned(),
    };
    split_outside_quotes(text, '.').map(unquote).collect()
}

fn split_outside_quotes(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.split(move |character| {
        quoted ^= character == '`';
        character == separator && !quoted
    })
}

/// Decodes the escapes and doubled quotes in the body of a string literal that was delimited by `quote`.
fn unescape(mut text: &str, quote: char) -> String {
    // Two escapes can form a surrogate pair, so the string is built as UTF-16.
    let mut units = Vec::new();
    while let Some(first) = text.chars().next() {
        text = &text[first.len_utf8()..];
        let (code, length) = match first {
            '\\' => escape(text),
            _ if first == quote && text.starts_with(quote) => (quote.into(), 1),
            _ => (first.into(), 0),
        };
        match char::from_u32(code) {
            Some(character) => units.extend_from_slice(character.encode_utf16(&mut [0; 2])),
            None => units.push(code as u16),
        }
        text = &text[length..];
    }
    String::from_utf16_lossy(&units)
}

/// Decodes the escape whose backslash precedes `text`. Returns its code point, and the bytes of `text` consumed.
fn escape(text: &str) -> (u32, usize) {
    let code = |start: usize, end: usize, radix| {
        let digits = text
            .get(start..end)
            .filter(|digits| digits.chars().all(|digit| digit.is_digit(radix)))?;
        Some((u32::from_str_radix(digits, radix).ok()?, end))
    };
    let numbered = match text.as_bytes().first() {
        Some(b'u') => code(1, 5, 16),
        Some(b'U') => code(1, 9, 16),
        Some(b'0' | b'1') => code(0, 3, 8),
        _ => None,
    };
    numbered.unwrap_or_else(|| match text.chars().next() {
        Some('0') => (0, 1),
        Some('b') => (8, 1),
        Some('t') => (9, 1),
        Some('n') => (10, 1),
        Some('r') => (13, 1),
        Some('Z') => (26, 1),
        // These keep their backslash, for LIKE.
        Some('%' | '_') | None => ('\\'.into(), 0),
        Some(other) => (other.into(), other.len_utf8()),
    })
}

pub(crate) fn too_deep() -> Error {
    Error::unsupported(format!("expressions that are nested more than {MAX_DEPTH} deep"))
}
