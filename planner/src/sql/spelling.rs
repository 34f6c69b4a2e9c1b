//! Inspects an expression by its tokens alone, for decisions that are made before the source's types are known.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;
use weir_engine::types::{name_key, quoted};

use crate::Result;
use crate::syntax::{Tokens, with_parsed};

/// Functions that return their arguments' values unchanged, so that the result sorts as those values do.
const PASSING_FUNCTIONS: [&str; 7] =
    ["struct", "named_struct", "coalesce", "nvl", "ifnull", "greatest", "least"];

/// The tokens of an expression over a source's columns, with names in lower case.
#[derive(Debug, Clone)]
pub struct Spelling(Vec<Token>);

impl Spelling {
    /// Tokenizes `text`, and inlines each name that `select`, a list of `name = expression`, defines.
    pub fn new(text: &str, select: &[String]) -> Result<Self> {
        // Parse the text first, because the parser limits how deeply parentheses nest.
        with_parsed(text, |_| Ok(()))?;
        let assignments = select.iter().map(|text| tokens_of(text)).collect::<Result<Vec<_>>>()?;
        let definitions: Vec<_> = assignments.iter().flat_map(|own| split_at_commas(own)).collect();
        let (tokens, mut spelled) = (tokens_of(text)?, Vec::new());
        for (index, token) in tokens.iter().enumerate() {
            let is_column = spelled.last() != Some(&Token::Period)
                && tokens.get(index + 1) != Some(&Token::LParen);
            let definition = definitions.iter().find_map(|assignment| match assignment {
                [name, Token::Eq, value @ ..] if is_column && name == token => Some(value),
                _ => None,
            });
            match definition {
                Some(value) if tokens.len() == 1 || as_path(value).is_some() => {
                    spelled.extend_from_slice(value)
                }
                Some(value) => spelled.extend([&[Token::LParen], value, &[Token::RParen]].concat()),
                None => spelled.push(token.clone()),
            }
        }
        Ok(Self(spelled))
    }

    /// Returns the expression as text that does not depend on the original's spacing, letter case or backticks.
    pub fn canonical(&self) -> String {
        let mut text = String::new();
        for token in &self.0 {
            let is_joined =
                matches!(token, Token::Period | Token::Comma | Token::LParen | Token::RParen);
            if !is_joined && !text.is_empty() && !text.ends_with(['.', '(']) {
                text.push(' ');
            }
            text += &match token {
                Token::Word(word)
                    if word.value.chars().all(|c| c.is_alphanumeric() || c == '_') =>
                {
                    word.value.clone()
                }
                Token::Word(word) => quoted(&word.value),
                other => other.to_string(),
            };
        }
        text
    }

    /// Returns the paths of the columns and fields whose values pass unchanged into the expression's result.
    pub fn passed_paths(&self) -> Vec<Vec<String>> {
        let (mut paths, mut pending) = (Vec::new(), vec![&self.0[..]]);
        while let Some(tokens) = pending.pop() {
            match tokens {
                [Token::LParen, inner @ .., Token::RParen] if is_balanced(inner) => {
                    pending.push(inner)
                }
                [Token::Word(function), Token::LParen, arguments @ .., Token::RParen]
                    if PASSING_FUNCTIONS.contains(&&*function.value) && is_balanced(arguments) =>
                {
                    pending.extend(split_at_commas(arguments))
                }
                [value @ .., Token::Word(word), Token::Word(_)] if word.value == "as" => {
                    pending.push(value)
                }
                other => paths.extend(as_path(other)),
            }
        }
        paths
    }
}

fn tokens_of(text: &str) -> Result<Vec<Token>> {
    Tokens::of(text)?.parse(|parser: &mut Parser<'_>| {
        let tokens = std::iter::repeat_with(|| match parser.next_token().token {
            Token::Word(word) => Token::make_word(&name_key(&word.value), None),
            other => other,
        });
        Ok(tokens.take_while(|token| *token != Token::EOF).collect())
    })
}

/// Whether each closing parenthesis has its opening one among `tokens`, unlike inside `(a) + (b)`.
fn is_balanced(tokens: &[Token]) -> bool {
    let step = |depth: usize, token: &Token| match token {
        Token::LParen => Some(depth + 1),
        Token::RParen => depth.checked_sub(1),
        _ => Some(depth),
    };
    tokens.iter().try_fold(0, step) == Some(0)
}

/// Splits `tokens` at the commas outside parentheses.
fn split_at_commas(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    let mut depth = 0;
    tokens.split(move |token| {
        depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
        depth == 0 && *token == Token::Comma
    })
}

fn as_path(tokens: &[Token]) -> Option<Vec<String>> {
    let name = |part: &[Token]| {
        if let [Token::Word(word)] = part { Some(word.value.clone()) } else { None }
    };
    tokens.split(|token| *token == Token::Period).map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelling(text: &str) -> Spelling {
        let select = ["*", "Seq = source.scn, id = coalesce(after.id, before.id)", "n = a + 1"];
        Spelling::new(text, &select.map(String::from)).unwrap()
    }

    #[test]
    fn spellings_of_one_expression_have_one_canonical_text() {
        for text in ["struct(ts, seq)", " STRUCT ( `TS`,Source . SCN ) "] {
            assert_eq!(spelling(text).canonical(), "struct(ts, source.scn)");
        }
        assert_eq!(spelling("n * other.n").canonical(), "(a + 1) * other.n");
    }

    #[test]
    fn a_path_is_passed_only_if_its_value_is_unchanged() {
        let paths = spelling("struct(seq AS s, id, n, cast(x AS INT), upper(y))").passed_paths();
        let mut paths: Vec<_> = paths.iter().map(|path| path.join(".")).collect();
        paths.sort();
        assert_eq!(paths, ["after.id", "before.id", "source.scn"]);
    }
}

#[test]
fn a_sum_of_two_calls_passes_no_column_through() {
    let paths = |text| Spelling::new(text, &[]).unwrap().passed_paths();
    assert_eq!(paths("(coalesce(a, (b)))"), [["b"], ["a"]]);
    assert!(paths("coalesce(a, b) + coalesce(c, d)").is_empty());
}
