//! Double quotes, which mark a string in Spark SQL and a column in most other dialects.

use std::collections::HashSet;

use sqlparser::tokenizer::Token;
use weir_engine::types::{name_key, quoted};

use crate::syntax::raw_tokens;
use crate::{Error, Result};

/// The keywords that make a predicate of the value before them.
const TESTS: [&str; 8] = ["between", "ilike", "in", "is", "like", "not", "regexp", "rlike"];

/// Refuses double-quoted text that may be meant as a column, for a host whose users know another SQL dialect. Text is
/// refused if it is one of `names`, or the left operand of a comparison, where it may be a misspelled name. If `names`
/// is `None`, all double-quoted text is refused.
pub fn refuse_quoted_columns(sql: &str, names: Option<&[String]>) -> Result<()> {
    if !sql.contains('"') {
        return Ok(());
    }
    let names: Option<HashSet<_>> =
        names.map(|all| all.iter().map(|name| name_key(name)).collect());
    let tokens = raw_tokens(sql)?.into_iter().map(|token| token.token);
    let mut tokens = tokens.filter(|token| !matches!(token, Token::Whitespace(_))).peekable();
    while let Some(token) = tokens.next() {
        let Token::DoubleQuotedString(raw) = token else { continue };
        let text = raw.replace("\"\"", "\"");
        let is_name = names.as_ref().is_none_or(|names| names.contains(&name_key(&text)));
        if is_name || tokens.peek().is_some_and(tests_or_qualifies) {
            return Err(Error::spark(
                "AMBIGUOUS_DOUBLE_QUOTES",
                format!(
                    "\"{raw}\" is a string in Spark SQL, and a column in deltalake. Write {} for a column, or '{}' for the string",
                    quoted(&text),
                    text.replace('\'', "\\'")
                ),
            ));
        }
    }
    Ok(())
}

fn tests_or_qualifies(next: &Token) -> bool {
    use Token::{DoubleEq, Eq, Gt, GtEq, Lt, LtEq, Neq, Period, Spaceship};
    match next {
        Token::Word(word) => TESTS.iter().any(|test| word.value.eq_ignore_ascii_case(test)),
        _ => matches!(next, Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq | Spaceship | Period),
    }
}
