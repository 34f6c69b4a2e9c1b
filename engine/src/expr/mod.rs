//! One typed expression tree, evaluated on Arrow arrays with Spark's semantics under ANSI.
//!
//! Whoever builds a tree resolves its names and inserts its casts. The operands of a comparison
//! have one type, and so do those of arithmetic, except that decimals keep their own.

pub(crate) mod access;
mod arithmetic;
mod cast;
mod compare;
mod construct;
mod decimal;
mod display;
mod evaluate;
mod failure;
mod function;
mod java_numbers;
mod like;
mod lossless;
mod numbers;
mod prune;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

pub use cast::{Cast, CastMode};
pub use compare::ValueSet;
pub use decimal::parse_decimal;
pub(crate) use failure::overflow;
pub use function::{
    DatePattern, Dates, Encodings, Function, JavaRegex, Json, JsonPath, Maths, Regexes, Rounding,
    StringFunction, TimePart,
};
pub use prune::{Bounds, Recorded, Statistics};

use crate::keys::KeyFilter;
use crate::types::DataType;

/// An operation, its arguments and the type of its result. The planner has already inserted every cast.
#[derive(Debug, Clone)]
pub struct Expr {
    pub op: Op,
    pub args: Vec<Expr>,
    pub data_type: DataType,
}

/// What an expression does with its arguments.
#[derive(Debug, Clone)]
pub enum Op {
    /// The batch's column of this number. The name is for people.
    Column {
        index: usize,
        name: String,
    },
    /// An array of one value.
    Literal(ArrayRef),
    /// A field of a struct, or of each struct in an array, by its exact name.
    Field(String),
    /// An array's element by position from 0, or a map's value by key.
    Element,
    Cast(Cast),
    Compare(Comparison),
    /// Any number of arguments. A row stops at the first that decides it.
    And,
    Or,
    Not,
    IsNull,
    In(ValueSet),
    /// A string and a pattern.
    Like {
        escape: char,
    },
    Arithmetic(Arithmetic),
    /// As with ANSI mode off: an integer wraps, and any other overflow or a division by zero is NULL.
    LegacyArithmetic(Arithmetic),
    Negate,
    Coalesce,
    /// Conditions and their results by turns, and last the result for the other rows.
    Case,
    /// The greatest or the least of the arguments that are not NULL.
    Extreme {
        greatest: bool,
    },
    /// A struct, an array or a map of the arguments.
    Construct,
    /// Its one argument with new parts, and its NULLs and lengths as they were. The parts are
    /// computed from columns of their own: a whole struct, an array's elements, or a map's keys
    /// and its values.
    Rebuild(Arc<[Expr]>),
    /// Whether every part of a struct, an array or a map of booleans is TRUE. NULL has no parts.
    AllParts,
    /// The length of an array or a map.
    Size,
    /// Its one argument, on the way into this column. Delta gives any arithmetic error under a
    /// narrowing cast a class of its own.
    Store(String),
    /// TRUE, without looking. For skipping, it stands for its argument, which the rest of the
    /// condition must imply.
    Hint,
    /// Of a row's keys, and then its end. An exact filter ignores that last argument.
    HasKey(Arc<KeyFilter>),
    /// The name is for people.
    Function(Function, &'static str),
}

/// The comparison operators. They order values as Spark does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `<=>`: NULL equals NULL, and the result is never NULL.
    NullSafeEqual,
}

/// The arithmetic operators.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `div`, whose result is a BIGINT.
    IntegralDivide,
    Remainder,
    /// `pmod`: a negative remainder has the divisor added.
    PositiveRemainder,
}

impl Expr {
    pub fn new(op: Op, args: Vec<Expr>, data_type: DataType) -> Self {
        Self { op, args, data_type }
    }

    pub fn column(index: usize, name: impl Into<String>, data_type: DataType) -> Self {
        Self::new(Op::Column { index, name: name.into() }, Vec::new(), data_type)
    }

    pub fn literal(value: ArrayRef, data_type: DataType) -> Self {
        Self::new(Op::Literal(value), Vec::new(), data_type)
    }

    pub fn all_of(conjuncts: Vec<Expr>) -> Self {
        Self::new(Op::And, conjuncts, DataType::Boolean)
    }

    /// The operands of an AND. Any other condition is its own only one.
    pub fn conjuncts(&self) -> &[Expr] {
        if matches!(self.op, Op::And) { &self.args } else { std::slice::from_ref(self) }
    }

    pub fn as_literal(&self) -> Option<&ArrayRef> {
        match &self.op {
            Op::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// The numbers of the columns that it reads.
    pub fn columns(&self) -> BTreeSet<usize> {
        match self.op {
            Op::Column { index, .. } => [index].into(),
            _ => self.args.iter().flat_map(Self::columns).collect(),
        }
    }

    /// The columns with these `numbers` that any of `expressions` reads, in the order of their numbers.
    pub fn columns_in<'e>(
        expressions: impl Iterator<Item = &'e Self>,
        numbers: Range<usize>,
    ) -> Vec<Self> {
        let (mut found, mut waiting) = (BTreeMap::new(), Vec::from_iter(expressions));
        while let Some(expression) = waiting.pop() {
            match expression.op {
                Op::Column { index, .. } if numbers.contains(&index) => {
                    found.insert(index, expression);
                }
                _ => waiting.extend(&expression.args),
            }
        }
        found.into_values().cloned().collect()
    }

    /// The column and the struct fields under it, if the expression is only that.
    pub fn as_path(&self) -> Option<(usize, Vec<&str>)> {
        match (&self.op, self.args.as_slice()) {
            (Op::Column { index, .. }, _) => Some((*index, Vec::new())),
            (Op::Field(name), [parent]) if matches!(parent.data_type, DataType::Struct(_)) => {
                let (column, mut path) = parent.as_path()?;
                path.push(name);
                Some((column, path))
            }
            _ => None,
        }
    }

    /// Whether some row could make it raise an error.
    pub fn can_fail(&self) -> bool {
        let own = match (&self.op, self.args.as_slice()) {
            (Op::Cast(cast), [from]) => cast.can_fail(&from.data_type, &self.data_type),
            (Op::Like { .. }, [_, pattern]) => pattern.as_literal().is_none(),
            (Op::Function(function, _), _) => function.can_fail(),
            (Op::Construct, _) => matches!(self.data_type, DataType::Map(..)),
            (Op::HasKey(filter), _) => filter.is_counted(),
            (Op::Rebuild(parts), _) => parts.iter().any(Self::can_fail),
            (op, _) => matches!(op, Op::Arithmetic(_) | Op::Negate | Op::Element),
        };
        own || self.args.iter().any(Self::can_fail)
    }
}
