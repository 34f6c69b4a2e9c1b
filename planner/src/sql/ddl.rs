//! Types as DDL spells them, turned into Spark's JSON form.

use serde_json::{Value, json};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::atomic_type;
use super::parse::parse;
use crate::Result;
use crate::schema::type_name;

const MAX_DEPTH: usize = 50;

/// `CHAR(n)` and `VARCHAR(n)` keep their names.
pub fn declared_type(text: &str) -> Result<Value> {
    parse(&spaced(text), |parser| data_type(parser, 0))
}

/// A list such as `id bigint, name string`, as a struct.
pub fn declared_columns(text: &str) -> Result<Value> {
    parse(&spaced(text), |parser| fields(parser, 0))
}

/// The tokenizer would take `>>` and `<>` for operators.
fn spaced(text: &str) -> String {
    let pieces = text.split('`').enumerate();
    let pieces = pieces.map(
        |(place, piece)| if place % 2 == 0 { piece.replace('>', " > ") } else { piece.into() },
    );
    pieces.collect::<Vec<_>>().join("`")
}

fn data_type(parser: &mut Parser<'_>, depth: usize) -> Result<Value, ParserError> {
    if depth > MAX_DEPTH {
        return Err(ParserError::ParserError(format!("a type nests more than {MAX_DEPTH} deep")));
    }
    let mut name = parser.parse_identifier()?.value.to_lowercase();
    if parser.consume_token(&Token::Lt) {
        let json = match name.as_str() {
            "array" => {
                json!({"type": "array", "elementType": data_type(parser, depth + 1)?, "containsNull": true})
            }
            "map" => {
                let key = data_type(parser, depth + 1)?;
                parser.expect_token(&Token::Comma)?;
                json!({"type": "map", "keyType": key, "valueType": data_type(parser, depth + 1)?, "valueContainsNull": true})
            }
            "struct" => fields(parser, depth + 1)?,
            _ => return Err(ParserError::ParserError(format!("{name} has no parts"))),
        };
        return parser.expect_token(&Token::Gt).map(|_| json);
    }
    if parser.consume_token(&Token::LParen) {
        let sizes =
            parser.parse_comma_separated(|parser| Ok(parser.parse_literal_uint()?.to_string()))?;
        parser.expect_token(&Token::RParen)?;
        name = format!("{name}({})", sizes.join(","));
    }
    match atomic_type(&name) {
        Some(_) if name.contains("char") => Ok(name.into()),
        Some(known) => Ok(type_name(&known).into()),
        None => Err(ParserError::ParserError(format!("{name} is not a type"))),
    }
}

fn fields(parser: &mut Parser<'_>, depth: usize) -> Result<Value, ParserError> {
    let fields = parser.parse_comma_separated(|parser| {
        let name = parser.parse_identifier()?.value;
        let _ = parser.consume_token(&Token::Colon);
        let data_type = data_type(parser, depth)?;
        let nullable = !parser.parse_keywords(&[Keyword::NOT, Keyword::NULL]);
        Ok(json!({"name": name, "type": data_type, "nullable": nullable, "metadata": {}}))
    })?;
    Ok(json!({"type": "struct", "fields": fields}))
}
