//! Walks the parsed text and builds the engine's typed tree.

use sqlparser::ast::{
    AccessExpr, BinaryOperator as Binary, CastKind, DataType as SqlType, Expr as Sql, InTarget,
    Interval as SqlInterval, Subscript, UnaryOperator as Unary, Value,
};
use weir_engine::expr::{Arithmetic, CastMode, Comparison, Expr, Op};
use weir_engine::types::{DataType, Field, StringRule};

use super::build::{Builder, not};
use super::clause::{ClauseRole, WhenClause};
use super::functions::Interval;
use super::names::{as_read, struct_field};
use super::{Columns, literal};
use crate::schema::ddl::atomic_type;
use crate::syntax::{MAX_DEPTH, split_path, too_deep, with_assignments, with_parsed};
use crate::{Error, Result};

/// Resolves the names in a parsed expression, and gives each node its type.
pub struct Binder<'a> {
    columns: &'a mut dyn Columns,
    pub(super) build: Builder<'a>,
    depth: usize,
}

impl<'a> Binder<'a> {
    pub fn new(columns: &'a mut dyn Columns, build: Builder<'a>) -> Self {
        Self { columns, build, depth: 0 }
    }

    /// Parses and binds one expression of any type.
    pub fn value(&mut self, text: &str) -> Result<Expr> {
        with_parsed(text, |sql| self.bind(sql))
    }

    /// Parses and binds a list of `path = value`. A value is `None` for `DEFAULT`.
    pub fn assignments(&mut self, text: &str) -> Result<Vec<(Vec<String>, Option<Expr>)>> {
        with_assignments(text, |path, sql| Ok((path, self.assigned(sql)?)))
    }

    /// Binds a MERGE clause, whose condition must be boolean. An assigned value is `None` for `DEFAULT`.
    pub fn clause(&mut self, clause: &WhenClause<Sql>) -> Result<WhenClause<Option<Expr>>> {
        clause.try_map(|sql, role| match role {
            ClauseRole::Condition => only_boolean(self.bind(sql)?).map(Some),
            ClauseRole::Value => self.assigned(sql),
        })
    }

    /// Binds an assigned value, or returns `None` for `DEFAULT`. Errors in constants are deferred, so that they arise
    /// inside the cast to the column, which decides the error's class.
    fn assigned(&mut self, sql: &Sql) -> Result<Option<Expr>> {
        let value = self.lazily(|binder| binder.bind(sql));
        match sql {
            Sql::Identifier(word)
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default") =>
            {
                Ok(value.ok())
            }
            _ => value.map(Some),
        }
    }

    /// Runs `bind` with errors in constant folding deferred until a row reaches the expression.
    pub(super) fn lazily(&mut self, bind: impl FnOnce(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let eager = self.build;
        self.build = eager.lazy();
        let bound = bind(self);
        self.build = eager;
        bound
    }

    /// Parses and binds a filter. A string or a NULL is cast to boolean, and any other non-boolean type is an error.
    pub fn condition(&mut self, text: &str) -> Result<Expr> {
        let condition = self.value(text)?;
        match condition.data_type {
            DataType::Void | DataType::String => self.build.cast(condition, &DataType::Boolean),
            _ => only_boolean(condition),
        }
    }

    /// Like [`Self::condition`], but without the cast, since UPDATE and DELETE do not cast their condition.
    pub fn strict_condition(&mut self, text: &str) -> Result<Expr> {
        only_boolean(self.value(text)?)
    }

    /// Binds a column or a path of fields for output. The returned field is named after the path's last part.
    pub fn output(&mut self, text: &str) -> Result<(Expr, Field)> {
        let (value, field) = self.path(&split_path(text))?;
        Ok((as_read(value.clone(), &field), Field { data_type: value.data_type, ..field }))
    }

    pub(super) fn bind(&mut self, sql: &Sql) -> Result<Expr> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let bound = match sql {
            Sql::Nested(inner) => self.bind(inner),
            Sql::Identifier(_) | Sql::CompoundIdentifier(_) | Sql::CompoundFieldAccess { .. } => {
                self.reference(sql)
            }
            Sql::Value(_) | Sql::TypedString(_) => self.literal(sql),
            Sql::UnaryOp { op, expr } => self.unary(op, expr),
            Sql::BinaryOp { left, op, right } => self.binary(left, op, right),
            Sql::Cast { kind, expr, data_type, format: None } => self.cast(kind, expr, data_type),
            Sql::Subquery(_)
            | Sql::Exists { .. }
            | Sql::In { target: InTarget::Subquery(_), .. } => Err(Error::spark(
                "DELTA_UNSUPPORTED_SUBQUERY",
                "an expression cannot have a subquery",
            )),
            _ => self.call(sql).transpose().unwrap_or_else(|| self.predicate(sql)),
        };
        self.depth -= 1;
        bound
    }

    fn literal(&self, sql: &Sql) -> Result<Expr> {
        match sql {
            Sql::Value(value) => match &value.value {
                Value::Null => Ok(literal::null()),
                Value::Boolean(value) => Ok(literal::boolean(*value)),
                Value::Number(digits, _) => literal::number(digits),
                Value::SingleQuotedString(text) => {
                    Ok(literal::bytes(text.as_bytes(), DataType::String))
                }
                Value::HexStringLiteral(digits) => literal::hexadecimal(digits),
                _ => Err(unsupported(sql)),
            },
            Sql::TypedString(typed) => {
                match (atomic_type(&typed.data_type.to_string()), &typed.value.value) {
                    (Some(data_type), Value::SingleQuotedString(text))
                        if data_type.is_datetime() =>
                    {
                        literal::typed(text, data_type, &self.build.clock.zone)
                    }
                    _ => Err(unsupported(sql)),
                }
            }
            _ => Err(unsupported(sql)),
        }
    }

    fn unary(&mut self, op: &Unary, operand: &Sql) -> Result<Expr> {
        match (op, operand) {
            // The sign belongs to the literal. Otherwise the smallest INT would be read as a BIGINT.
            (Unary::Minus, Sql::Value(value)) if matches!(value.value, Value::Number(..)) => {
                literal::number(&format!("-{value}"))
            }
            (Unary::Minus | Unary::Plus, _) => {
                let operand = self.bind(operand)?;
                self.build.signed(*op == Unary::Minus, operand)
            }
            (Unary::Not | Unary::BangNot, _) => self.boolean(operand).map(not),
            _ => Err(unsupported(op)),
        }
    }

    fn binary(&mut self, left: &Sql, op: &Binary, right: &Sql) -> Result<Expr> {
        match (left, op, right) {
            (_, Binary::And | Binary::Or, _) => return self.connective(left, op, right),
            (_, Binary::StringConcat, _) => return self.named("concat", &[left, right]),
            (value, Binary::Plus, Sql::Interval(added))
            | (Sql::Interval(added), Binary::Plus, value) => {
                return interval(added)?.add_to(self.bind(value)?, self.build);
            }
            (value, Binary::Minus, Sql::Interval(taken)) => {
                return interval(taken)?.negated().add_to(self.bind(value)?, self.build);
            }
            _ => {}
        }
        let (left, right, build) = (self.bind(left)?, self.bind(right)?, self.build);
        match op {
            Binary::Eq => build.compare(Comparison::Equal, left, right),
            Binary::NotEq => build.compare(Comparison::NotEqual, left, right),
            Binary::Lt => build.compare(Comparison::Less, left, right),
            Binary::LtEq => build.compare(Comparison::LessOrEqual, left, right),
            Binary::Gt => build.compare(Comparison::Greater, left, right),
            Binary::GtEq => build.compare(Comparison::GreaterOrEqual, left, right),
            Binary::Spaceship => build.compare(Comparison::NullSafeEqual, left, right),
            Binary::Plus => build.arithmetic(Arithmetic::Add, left, right),
            Binary::Minus => build.arithmetic(Arithmetic::Subtract, left, right),
            Binary::Multiply => build.arithmetic(Arithmetic::Multiply, left, right),
            Binary::Divide => build.arithmetic(Arithmetic::Divide, left, right),
            Binary::MyIntegerDivide => build.arithmetic(Arithmetic::IntegralDivide, left, right),
            Binary::Modulo => build.arithmetic(Arithmetic::Remainder, left, right),
            _ => Err(unsupported(op)),
        }
    }

    /// A chain of AND or of OR becomes one node, so that its length adds no depth.
    fn connective(&mut self, mut first: &Sql, op: &Binary, last: &Sql) -> Result<Expr> {
        let mut later = vec![last];
        while let Sql::BinaryOp { left, op: earlier, right } = first
            && earlier == op
        {
            later.push(right);
            first = left;
        }
        let args = std::iter::once(first)
            .chain(later.into_iter().rev())
            .map(|operand| self.boolean(operand));
        let args = args.collect::<Result<_>>()?;
        Ok(Expr::new(if *op == Binary::And { Op::And } else { Op::Or }, args, DataType::Boolean))
    }

    fn predicate(&mut self, sql: &Sql) -> Result<Expr> {
        let build = self.build;
        let (test, negated) = match sql {
            Sql::IsNull(value) | Sql::IsNotNull(value) => {
                (build.is_null(self.bind(value)?)?, matches!(sql, Sql::IsNotNull(_)))
            }
            Sql::IsUnknown(value) | Sql::IsNotUnknown(value) => {
                (build.is_null(self.boolean(value)?)?, matches!(sql, Sql::IsNotUnknown(_)))
            }
            Sql::IsTrue(value)
            | Sql::IsNotTrue(value)
            | Sql::IsFalse(value)
            | Sql::IsNotFalse(value) => {
                let wanted = literal::boolean(matches!(sql, Sql::IsTrue(_) | Sql::IsNotTrue(_)));
                let test = build.compare(Comparison::NullSafeEqual, self.bind(value)?, wanted)?;
                (test, matches!(sql, Sql::IsNotTrue(_) | Sql::IsNotFalse(_)))
            }
            Sql::IsDistinctFrom(left, right) | Sql::IsNotDistinctFrom(left, right) => (
                self.binary(left, &Binary::Spaceship, right)?,
                matches!(sql, Sql::IsDistinctFrom(..)),
            ),
            Sql::Between { expr, negated, low, high } => {
                let (value, low, high) = (self.bind(expr)?, self.bind(low)?, self.bind(high)?);
                (build.between(value, low, high)?, *negated)
            }
            Sql::In { expr, target: InTarget::List(list), negated, global: false } => {
                let operands =
                    std::iter::once(&**expr).chain(list).map(|operand| self.bind(operand));
                (build.is_in(operands.collect::<Result<_>>()?)?, *negated)
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char }
            | Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                let cased = |text| match sql {
                    Sql::ILike { .. } => build.call("lower", || Ok(vec![text])),
                    _ => Ok(text),
                };
                let (value, pattern) = (cased(self.string(expr)?)?, cased(self.string(pattern)?)?);
                (build.like(value, pattern, escape(escape_char.as_deref())?)?, *negated)
            }
            Sql::RLike { negated, expr, pattern, .. } => {
                (self.named("rlike", &[expr, pattern])?, *negated)
            }
            _ => return Err(unsupported(sql)),
        };
        Ok(if negated { not(test) } else { test })
    }

    fn cast(&mut self, kind: &CastKind, value: &Sql, target: &SqlType) -> Result<Expr> {
        let data_type = atomic_type(&target.to_string())
            .ok_or_else(|| Error::unsupported(format!("a cast to {target}")))?;
        let mode = if *kind == CastKind::TryCast { CastMode::Try } else { CastMode::Ansi };
        let value = self.bind(value)?;
        self.build.explicit_cast(value, &data_type, mode)
    }

    fn boolean(&mut self, sql: &Sql) -> Result<Expr> {
        let value = self.bind(sql)?;
        self.build.expect(value, &DataType::Boolean)
    }

    /// Binds `sql`, and coerces it to a string.
    pub(super) fn string(&mut self, sql: &Sql) -> Result<Expr> {
        let value = self.bind(sql)?;
        self.build.expect(value, &DataType::String)
    }

    /// Binds a column reference, with any field accesses and subscripts after it.
    fn reference(&mut self, sql: &Sql) -> Result<Expr> {
        let (root, mut steps) = match sql {
            Sql::CompoundFieldAccess { root, access_chain } => (&**root, access_chain.as_slice()),
            _ => (sql, &[][..]),
        };
        if steps.len() > MAX_DEPTH {
            return Err(Error::unsupported(format!("more than {MAX_DEPTH} subscripts in a row")));
        }
        let mut names = match root {
            Sql::Identifier(name) => vec![name.value.clone()],
            Sql::CompoundIdentifier(names) => names.iter().map(|name| name.value.clone()).collect(),
            _ => Vec::new(),
        };
        while let ([_, ..], [AccessExpr::Dot(Sql::Identifier(name)), rest @ ..]) =
            (names.as_slice(), steps)
        {
            names.push(name.value.clone());
            steps = rest;
        }
        let mut found = if names.is_empty() {
            (self.bind(root)?, Field::new("", DataType::Void))
        } else {
            self.path(&names)?
        };
        for step in steps {
            let key = match step {
                AccessExpr::Dot(Sql::Identifier(name)) => {
                    literal::bytes(name.value.as_bytes(), DataType::String)
                }
                AccessExpr::Subscript(Subscript::Index { index }) => self.bind(index)?,
                _ => return Err(unsupported(sql)),
            };
            found = self.step(found, key)?;
        }
        let (value, field) = found;
        if let StringRule::Collated(collation) = &field.string_rule {
            return Err(Error::unsupported(format!(
                "the collation {collation} in expressions, and `{}` has it",
                field.name
            )));
        }
        Ok(as_read(value, &field))
    }

    fn path(&mut self, names: &[String]) -> Result<(Expr, Field)> {
        let (column, field, used) = self.columns.resolve(names)?;
        let step = |found, name: &String| {
            self.step(found, literal::bytes(name.as_bytes(), DataType::String))
        };
        names[used..].iter().try_fold((column, field), step)
    }

    /// Extracts a struct's field, an array's element or a map's value. Also returns the field that declares it.
    fn step(&self, (parent, field): (Expr, Field), key: Expr) -> Result<(Expr, Field)> {
        let name = literal::as_text(&key);
        let (key_type, element) = match (&parent.data_type, &name) {
            (DataType::Map(key, value), _) => (DataType::clone(key), DataType::clone(value)),
            (DataType::Array(element), None) => (DataType::Int, DataType::clone(element)),
            _ => return struct_field(parent, &name.unwrap_or_else(|| key.to_string())),
        };
        let field = Field { name: name.unwrap_or(field.name), ..field };
        Ok((
            Expr::new(Op::Element, vec![parent, self.build.expect(key, &key_type)?], element),
            field,
        ))
    }
}

fn only_boolean(condition: Expr) -> Result<Expr> {
    if condition.data_type != DataType::Boolean {
        let message = format!("the condition {condition} is {}, not boolean", condition.data_type);
        return Err(Error::spark("DATATYPE_MISMATCH.FILTER_NOT_BOOLEAN", message));
    }
    Ok(condition)
}

fn escape(clause: Option<&Sql>) -> Result<char> {
    let text = match clause {
        None => "\\".into(),
        Some(Sql::Value(value)) => value.value.clone().into_string().unwrap_or_default(),
        Some(other) => return Err(unsupported(other)),
    };
    text.parse().map_err(|_| {
        Error::spark("INVALID_ESC", format!("the escape '{text}' is not one character"))
    })
}

pub(super) fn unsupported(sql: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("this in an expression: {sql}"))
}

/// Converts an INTERVAL literal. Only a whole number of a single unit is supported.
pub(super) fn interval(sql: &SqlInterval) -> Result<Interval> {
    let unit = sql.leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
    let text = format!("{} {unit}", sql.value.to_string().trim_matches('\''));
    Interval::parse(&text).filter(|_| sql.last_field.is_none()).ok_or_else(|| unsupported(sql))
}
