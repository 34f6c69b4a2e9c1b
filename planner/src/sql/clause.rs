//! The `WHEN` clauses of a MERGE, as Spark spells them.

use sqlparser::ast::Expr as Sql;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::Result;
use crate::syntax::{Tokens, assignment, path};

/// The kind of a `WHEN` clause. The variants are in the order that a MERGE must list them in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

/// One `WHEN` clause of a MERGE. `E` is the type of its expressions, which are first parsed and later bound.
#[derive(Debug)]
pub struct WhenClause<E> {
    pub when: When,
    pub condition: Option<E>,
    pub then: Then<E>,
}

/// A clause's action. The values are those of an INSERT after `NOT MATCHED`, and otherwise those of an UPDATE.
#[derive(Debug)]
pub enum Then<E> {
    Delete,
    /// `UPDATE SET *` or `INSERT *`.
    AllColumns,
    Values(Vec<(Vec<String>, E)>),
}

/// Whether an expression is a clause's condition, or a value that the clause assigns.
pub(super) enum ClauseRole {
    Condition,
    Value,
}

impl When {
    /// Returns the SQL keywords that follow `WHEN`.
    pub fn words(self) -> &'static str {
        match self {
            Self::Matched => "MATCHED",
            Self::NotMatched => "NOT MATCHED",
            Self::NotMatchedBySource => "NOT MATCHED BY SOURCE",
        }
    }
}

impl WhenClause<Sql> {
    /// The same clause, with each expression converted.
    pub(super) fn try_map<E>(
        &self,
        mut convert: impl FnMut(&Sql, ClauseRole) -> Result<E>,
    ) -> Result<WhenClause<E>> {
        let condition =
            self.condition.as_ref().map(|own| convert(own, ClauseRole::Condition)).transpose()?;
        let then = match &self.then {
            Then::Delete => Then::Delete,
            Then::AllColumns => Then::AllColumns,
            Then::Values(values) => {
                let values = values
                    .iter()
                    .map(|(path, own)| Ok((path.clone(), convert(own, ClauseRole::Value)?)));
                Then::Values(values.collect::<Result<_>>()?)
            }
        };
        Ok(WhenClause { when: self.when, condition, then })
    }

    /// The same clause, with its expressions as text.
    pub fn spelled(&self) -> Result<WhenClause<String>> {
        self.try_map(|sql, _| Ok(sql.to_string()))
    }
}

/// Parses the clauses in `text` and calls `read` on each, on a stack that is deep enough for its syntax tree. The first
/// clause may omit its `WHEN`.
pub fn with_clauses<T>(
    text: &str,
    read: impl FnMut(WhenClause<Sql>) -> Result<T>,
) -> Result<Vec<T>> {
    let clauses = |parser: &mut Parser<'_>| {
        let _ = parser.parse_keyword(Keyword::WHEN);
        let mut clauses = vec![clause(parser)?];
        while parser.parse_keyword(Keyword::WHEN) {
            clauses.push(clause(parser)?);
        }
        Ok(clauses)
    };
    let tokens = Tokens::of(text)?;
    stacker::grow(tokens.stack_bytes(), || tokens.parse(clauses)?.into_iter().map(read).collect())
}

fn clause(parser: &mut Parser<'_>) -> Result<WhenClause<Sql>, ParserError> {
    let is_negated = parser.parse_keyword(Keyword::NOT);
    parser.expect_keyword_is(Keyword::MATCHED)?;
    let when = if !is_negated {
        When::Matched
    } else if parser.parse_keywords(&[Keyword::BY, Keyword::SOURCE]) {
        When::NotMatchedBySource
    } else {
        let _ = parser.parse_keywords(&[Keyword::BY, Keyword::TARGET]);
        When::NotMatched
    };
    let condition = parser.parse_keyword(Keyword::AND).then(|| parser.parse_expr()).transpose()?;
    parser.expect_keyword_is(Keyword::THEN)?;
    let then = if when == When::NotMatched { insert(parser)? } else { change(parser, when)? };
    Ok(WhenClause { when, condition, then })
}

fn change(parser: &mut Parser<'_>, when: When) -> Result<Then<Sql>, ParserError> {
    if parser.expect_one_of_keywords(&[Keyword::UPDATE, Keyword::DELETE])? == Keyword::DELETE {
        return Ok(Then::Delete);
    }
    parser.expect_keyword_is(Keyword::SET)?;
    if when == When::Matched && parser.consume_token(&Token::Mul) {
        return Ok(Then::AllColumns);
    }
    parser.parse_comma_separated(assignment).map(Then::Values)
}

fn insert(parser: &mut Parser<'_>) -> Result<Then<Sql>, ParserError> {
    parser.expect_keyword_is(Keyword::INSERT)?;
    if parser.consume_token(&Token::Mul) {
        return Ok(Then::AllColumns);
    }
    parser.expect_token(&Token::LParen)?;
    let columns = parser.parse_comma_separated(path)?;
    parser.expect_token(&Token::RParen)?;
    parser.expect_keyword_is(Keyword::VALUES)?;
    parser.expect_token(&Token::LParen)?;
    let values = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RParen)?;
    if columns.len() != values.len() {
        let (columns, values) = (columns.len(), values.len());
        let cause = format!("INSERT names {columns} columns, and VALUES has {values}");
        return Err(ParserError::ParserError(cause));
    }
    Ok(Then::Values(columns.into_iter().zip(values).collect()))
}
