//! Types and column definitions, as Spark's DDL spells them.

use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};
use weir_engine::types::{DataType, Decimal};

use super::declared::{COMMENT, DEFAULT, GENERATION, IDENTITY_MARK, TYPE_CHANGES};
use super::{Column, Identity, Schema, Type};
use crate::Result;
use crate::syntax::Tokens;

const MAX_DEPTH: usize = 50;

type Parsed<T> = Result<T, ParserError>;

/// The columns and constraints between the parentheses of a CREATE TABLE.
#[derive(Default)]
pub struct TableElements {
    pub schema: Schema,
    /// The name and the condition of each CHECK constraint.
    pub constraints: Vec<(String, String)>,
}

/// One item of ADD COLUMNS.
pub struct NewColumn {
    /// The path of the struct that gets the column. It is empty for the table itself.
    pub parent: Vec<String>,
    pub column: Column,
    pub position: Position,
}

/// Where a new column goes among its siblings.
pub enum Position {
    First,
    After(String),
    Last,
}

/// Parses one type, such as `array<varchar(5)>`.
pub fn declared_type(text: &str) -> Result<Type> {
    read(text, |ddl| ddl.data_type(0))
}

/// Parses a list such as `id bigint, name string`, or a schema in Spark's JSON.
pub fn declared_columns(text: &str) -> Result<Schema> {
    json_columns(text).unwrap_or_else(|| read(text, |ddl| ddl.columns(0)))
}

/// Parses `text` as a JSON schema if it looks like one, since Spark accepts JSON in place of DDL. The schema may come
/// from another table, so its column mapping, identity high-water marks and type changes are removed.
fn json_columns(text: &str) -> Option<Result<Schema>> {
    let is_stored_state = |key: &str| {
        key.starts_with("delta.columnMapping.") || [IDENTITY_MARK, TYPE_CHANGES].contains(&key)
    };
    text.trim_start().starts_with('{').then(|| {
        let mut schema = Schema::parse(text)?;
        schema.visit_mut(&mut |column| column.metadata.retain(|key, _| !is_stored_state(key)));
        Ok(schema)
    })
}

/// Like [`declared_columns`], but the list may also have CHECK constraints, and parentheses around it.
pub fn table_elements(text: &str) -> Result<TableElements> {
    if let Some(schema) = json_columns(text) {
        return Ok(TableElements { schema: schema?, constraints: Vec::new() });
    }
    read(text, |ddl| {
        let (mut elements, is_enclosed) =
            (TableElements::default(), ddl.parser.consume_token(&Token::LParen));
        ddl.list(|ddl| {
            if ddl.is_word(0, "constraint") && ddl.is_word(2, "check") {
                ddl.parser.advance_token();
                let name = ddl.name()?;
                ddl.parser.advance_token();
                elements.constraints.push((name, ddl.enclosed_text()?));
            } else {
                let name = ddl.name()?;
                elements.schema.columns.push(ddl.column(name, 0)?);
            }
            Ok(())
        })?;
        if is_enclosed {
            ddl.parser.expect_token(&Token::RParen)?;
        }
        Ok(elements)
    })
}

/// Parses the items of ADD COLUMNS, such as `address.zip string after city, note string`.
pub fn new_columns(text: &str) -> Result<Vec<NewColumn>> {
    if let Some(schema) = json_columns(text) {
        let last = |column| NewColumn { parent: Vec::new(), column, position: Position::Last };
        return Ok(schema?.columns.into_iter().map(last).collect());
    }
    read(text, |ddl| {
        ddl.list(|ddl| {
            let (parent, name) = ddl.path()?;
            let column = ddl.column(name, 0)?;
            let position = match () {
                () if ddl.take(&["first"]) => Position::First,
                () if ddl.take(&["after"]) => Position::After(ddl.name()?),
                () => Position::Last,
            };
            Ok(NewColumn { parent, column, position })
        })
    })
}

/// Parses field paths with their new types, such as `id bigint, price.amount = decimal(20,2)`.
pub fn typed_paths(text: &str) -> Result<Vec<(Vec<String>, Type)>> {
    read(text, |ddl| {
        ddl.list(|ddl| {
            let (parent, name) = ddl.path()?;
            let _ = ddl.parser.consume_token(&Token::Eq) || ddl.take(&["type"]);
            Ok(([parent, vec![name]].concat(), ddl.data_type(0)?))
        })
    })
}

/// Looks up a non-nested type by its name. `CHAR(n)` and `VARCHAR(n)` keep their lengths.
pub fn named_type(name: &str) -> Option<Type> {
    let (atomic, name) = (atomic_type(name)?, name.to_lowercase());
    Some(match name.strip_suffix(')').and_then(|name| name.split_once('(')) {
        Some(("char", length)) => Type::Char(length.trim().parse().ok()?),
        Some(("varchar", length)) => Type::Varchar(length.trim().parse().ok()?),
        _ => Type::Atomic(atomic),
    })
}

fn read<T>(text: &str, read: impl FnOnce(&mut Ddl<'_>) -> Parsed<T>) -> Result<T> {
    let mut tokens = Tokens::of(text)?;
    tokens.list = tokens.list.into_iter().flat_map(split_brackets).collect();
    tokens.parse(|parser| read(&mut Ddl { parser, text }))
}

/// Splits `>>` and `<>` into single angle brackets, since the tokenizer reads them as operators.
fn split_brackets(TokenWithSpan { token, span }: TokenWithSpan) -> Vec<TokenWithSpan> {
    let tokens = match token {
        Token::ShiftRight => vec![Token::Gt, Token::Gt],
        Token::Neq => vec![Token::Lt, Token::Gt],
        other => vec![other],
    };
    tokens.into_iter().map(|token| TokenWithSpan { token, span }).collect()
}

fn fail<T>(cause: String) -> Parsed<T> {
    Err(ParserError::ParserError(cause))
}

struct Ddl<'a> {
    parser: &'a mut Parser<'static>,
    text: &'a str,
}

impl Ddl<'_> {
    fn data_type(&mut self, depth: usize) -> Parsed<Type> {
        if depth > MAX_DEPTH {
            return fail(format!("a type nests more than {MAX_DEPTH} deep"));
        }
        let mut name = self.name()?.to_lowercase();
        if self.parser.consume_token(&Token::Lt) {
            let nested = match name.as_str() {
                "array" => {
                    Type::Array { element: self.data_type(depth + 1)?.into(), nullable: true }
                }
                "map" => {
                    let key = self.data_type(depth + 1)?.into();
                    self.parser.expect_token(&Token::Comma)?;
                    Type::Map { key, value: self.data_type(depth + 1)?.into(), nullable: true }
                }
                "struct" => Type::Struct(self.columns(depth + 1)?),
                _ => return fail(format!("{name} has no parts")),
            };
            return self.parser.expect_token(&Token::Gt).map(|_| nested);
        }
        if self.parser.consume_token(&Token::LParen) {
            let sizes = self.list(|ddl| Ok(ddl.parser.parse_literal_uint()?.to_string()))?;
            self.parser.expect_token(&Token::RParen)?;
            name = format!("{name}({})", sizes.join(","));
        }
        named_type(&name).map_or_else(|| fail(format!("{name} is not a type")), Ok)
    }

    fn columns(&mut self, depth: usize) -> Parsed<Schema> {
        let columns = self.list(|ddl| {
            let name = ddl.name()?;
            ddl.column(name, depth)
        });
        Ok(Schema { columns: columns? })
    }

    /// Parses the type and options after a column's name. A struct field may have only NOT NULL and a comment.
    fn column(&mut self, name: String, depth: usize) -> Parsed<Column> {
        let _ = self.parser.consume_token(&Token::Colon);
        let mut column = Column::new(name, self.data_type(depth)?);
        loop {
            match () {
                () if self.take(&["not", "null"]) => column.nullable = false,
                () if self.take(&["comment"]) => {
                    column.set(COMMENT, self.parser.parse_literal_string()?)
                }
                () if depth > 0 => return Ok(column),
                () if self.take(&["default"]) => column.set(DEFAULT, self.expression_text()?),
                () if self.take(&["generated", "by", "default", "as", "identity"]) => {
                    self.identity(&mut column, true)?
                }
                () if self.take(&["generated", "always", "as", "identity"]) => {
                    self.identity(&mut column, false)?
                }
                () if self.take(&["generated", "always", "as"]) => {
                    column.set(GENERATION, self.enclosed_text()?)
                }
                () => return Ok(column),
            }
        }
    }

    fn identity(&mut self, column: &mut Column, allows_explicit: bool) -> Parsed<()> {
        let mut identity = Identity { start: 1, step: 1, allows_explicit, high_water_mark: None };
        let mut has_options = self.parser.consume_token(&Token::LParen);
        while has_options {
            match () {
                () if self.take(&["start", "with"]) => identity.start = self.integer()?,
                () if self.take(&["increment", "by"]) => identity.step = self.integer()?,
                () => has_options = self.parser.expect_token(&Token::RParen).map(|_| false)?,
            }
        }
        if identity.step == 0 || column.data_type != Type::Atomic(DataType::Long) {
            let name = &column.name;
            return fail(format!(
                "the identity column `{name}` must be a bigint, with a step other than 0"
            ));
        }
        column.set_identity(identity);
        Ok(())
    }

    fn integer(&mut self) -> Parsed<i64> {
        let sign = if self.parser.consume_token(&Token::Minus) { -1 } else { 1 };
        let number = sign * i128::from(self.parser.parse_literal_uint()?);
        number.try_into().or_else(|_| fail(format!("{number} is not a bigint")))
    }

    fn enclosed_text(&mut self) -> Parsed<String> {
        self.parser.expect_token(&Token::LParen)?;
        let text = self.text_until(|ddl| ddl.parser.peek_token_ref().token == Token::RParen)?;
        self.parser.expect_token(&Token::RParen).map(|_| text)
    }

    /// Consumes an expression and returns its text, up to the column's next option or the next column.
    fn expression_text(&mut self) -> Parsed<String> {
        self.text_until(|ddl| {
            let follows_is = ddl.parser.get_current_token().to_string().eq_ignore_ascii_case("is");
            matches!(ddl.parser.peek_token_ref().token, Token::Comma | Token::RParen)
                || ["comment", "generated", "first", "after"]
                    .iter()
                    .any(|word| ddl.is_word(0, word))
                || (ddl.is_word(0, "not") && ddl.is_word(1, "null") && !follows_is)
        })
    }

    /// Consumes tokens up to the first one outside parentheses at which `ends` holds, and returns the original text.
    fn text_until(&mut self, ends: impl Fn(&Self) -> bool) -> Parsed<String> {
        let (start, mut depth) = (self.offset(self.parser.get_current_token().span.end), 0);
        while self.parser.peek_token_ref().token != Token::EOF && (depth > 0 || !ends(self)) {
            match self.parser.next_token().token {
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                _ => {}
            }
        }
        let end = self.offset(self.parser.peek_token_ref().span.start);
        match self.text.get(start..end).map(str::trim) {
            None | Some("") => fail("an expression is missing".into()),
            Some(text) => Ok(text.into()),
        }
    }

    /// Converts a token's location to a byte offset. Lines and columns count from 1, and the end of the text has line
    /// 0.
    fn offset(&self, Location { line, column }: Location) -> usize {
        let Some(earlier_lines) = (line as usize).checked_sub(1) else { return self.text.len() };
        let start: usize = self.text.split_inclusive('\n').take(earlier_lines).map(str::len).sum();
        let before = self.text[start..].chars().take((column as usize).saturating_sub(1));
        start + before.map(char::len_utf8).sum::<usize>()
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.parser.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn name(&mut self) -> Parsed<String> {
        Ok(self.parser.parse_identifier()?.value)
    }

    /// Parses a dotted path, and returns the parent's path and the last name.
    fn path(&mut self) -> Parsed<(Vec<String>, String)> {
        let (mut parent, mut name) = (Vec::new(), self.name()?);
        while self.parser.consume_token(&Token::Period) {
            parent.push(std::mem::replace(&mut name, self.name()?));
        }
        Ok((parent, name))
    }

    /// Consumes these words if all of them come next.
    fn take(&mut self, words: &[&str]) -> bool {
        let found = words.iter().enumerate().all(|(ahead, word)| self.is_word(ahead, word));
        words.iter().filter(|_| found).for_each(|_| self.parser.advance_token());
        found
    }

    fn is_word(&self, ahead: usize, wanted: &str) -> bool {
        matches!(&self.parser.peek_nth_token_ref(ahead).token,
            Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
    }
}

/// Looks up a non-nested type by its name in SQL or in a JSON schema. `CHAR(n)` and `VARCHAR(n)` are strings.
pub fn atomic_type(text: &str) -> Option<DataType> {
    let text = text.to_lowercase();
    let (name, sizes) =
        text.strip_suffix(')').and_then(|text| text.split_once('(')).unwrap_or((&text, ""));
    let sizes = sizes
        .split_terminator(',')
        .map(|size| size.trim().parse().ok())
        .collect::<Option<Vec<i64>>>()?;
    Some(match (name, sizes.as_slice()) {
        ("void", []) => DataType::Void,
        ("boolean", []) => DataType::Boolean,
        ("byte" | "tinyint", []) => DataType::Byte,
        ("short" | "smallint", []) => DataType::Short,
        ("int" | "integer", []) => DataType::Int,
        ("long" | "bigint", []) => DataType::Long,
        ("float" | "real", []) => DataType::Float,
        ("double", []) => DataType::Double,
        ("decimal" | "dec" | "numeric", [] | [_] | [_, _]) => DataType::Decimal(Decimal::checked(
            *sizes.first().unwrap_or(&10),
            *sizes.get(1).unwrap_or(&0),
        )?),
        ("string", []) | ("char" | "varchar", [_]) => DataType::String,
        ("binary", []) => DataType::Binary,
        ("date", []) => DataType::Date,
        ("timestamp" | "timestamp_ltz", []) => DataType::Timestamp,
        ("timestamp_ntz", []) => DataType::TimestampNtz,
        ("variant", []) => DataType::Variant,
        _ => return None,
    })
}

impl Schema {
    /// Parses a list such as `id bigint not null, name string`, or a schema in Spark's JSON.
    pub fn of_ddl(text: &str) -> Result<Self> {
        declared_columns(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_keep_the_users_own_text() {
        let elements = table_elements(
            "(é string default 'a>>b, \\'c' not null comment 'why',\n\
             m map<int,array<int>> default map(1, array(8 >> 1)),\n\
             d int generated always as ( (m[1][0]) + 1Y ),\n\
             constraint positive check (d is not null and d <> 0))",
        )
        .unwrap();
        let [text, map, generated] = &elements.schema.columns[..] else { panic!() };
        assert_eq!((text.text(DEFAULT), text.nullable), (Some("'a>>b, \\'c'"), false));
        assert_eq!(text.text(COMMENT), Some("why"));
        assert_eq!(map.text(DEFAULT), Some("map(1, array(8 >> 1))"));
        assert_eq!(generated.text(GENERATION), Some("(m[1][0]) + 1Y"));
        assert_eq!(elements.constraints, [("positive".into(), "d is not null and d <> 0".into())]);
    }
}
