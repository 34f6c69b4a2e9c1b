//! Typed expression trees, evaluated on Arrow arrays with Spark's semantics in ANSI mode.
//!
//! The code that builds a tree must resolve its names and insert its casts. Both operands of a comparison
//! must have the same type. So must those of arithmetic, except that decimals keep their own precision and
//! scale.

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
mod integers;
mod java_numbers;
mod like;
mod lossless;
mod numbers;
mod operand;
mod prune;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};

pub use cast::{Cast, CastMode};
pub use compare::ValueSet;
pub use decimal::parse_decimal;
pub(crate) use failure::overflow;
pub use function::{
    DatePattern, Dates, Encodings, Function, JavaRegex, Json, JsonPath, Maths, Regexes, Rounding,
    StringFunction, TimePart,
};
pub(crate) use integers::IntegerSet;
pub use prune::{Bounds, Recorded, Statistics};

use crate::Result;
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
    /// The batch's column at `index`. The name is only for display.
    Column {
        index: usize,
        name: String,
    },
    /// A constant, stored as an array of length 1.
    Literal(ArrayRef),
    /// A field of a struct, or of each struct in an array, by its exact name.
    Field(String),
    /// An array's element by zero-based index, or a map's value by key.
    Element,
    Cast(Cast),
    Compare(Comparison),
    /// `And` and `Or` take any number of arguments, and short-circuit for each row.
    And,
    Or,
    Not,
    IsNull,
    In(ValueSet),
    /// LIKE. The arguments are the string and the pattern.
    Like {
        escape: char,
    },
    Arithmetic(Arithmetic),
    /// Arithmetic with ANSI mode off: integers wrap, and any other overflow or a division by zero returns NULL.
    LegacyArithmetic(Arithmetic),
    Negate,
    Coalesce,
    /// CASE. The arguments alternate between conditions and their results, and end with the ELSE result.
    Case,
    /// The greatest or the least of the arguments that are not NULL.
    Extreme {
        greatest: bool,
    },
    /// Builds a struct, an array or a map from the arguments. For a map, they alternate between keys and values.
    Construct,
    /// Recomputes the fields, elements or entries of its one argument, and keeps the argument's NULLs and
    /// lengths. The expressions read their own input columns: the whole struct, the array's elements, or the
    /// map's keys and values.
    Rebuild(Arc<[Expr]>),
    /// Whether every field, element or entry of a struct, an array or a map of booleans is TRUE. It is TRUE
    /// for NULL.
    AllParts,
    /// The length of an array or a map.
    Size,
    /// Returns its one argument, which is about to be stored in the named column. As in Delta, any arithmetic
    /// error under the narrowing cast is reported as `DELTA_CAST_OVERFLOW_IN_TABLE_WRITE`.
    Store(String),
    /// A hint for data skipping. It is TRUE for every row, but pruning tests its argument against statistics.
    /// The rest of the condition must imply that argument.
    Hint,
    /// Whether a row's key is in the filter. The arguments are the key columns, then the sequence at which
    /// the row ends. An exact filter ignores that last argument.
    HasKey(Arc<dyn KeyTest>),
    /// A scalar function, and its name for display.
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
    /// `pmod`, which adds the divisor to a negative remainder.
    PositiveRemainder,
}

/// A set of keys that an expression can test rows against.
pub trait KeyTest: std::fmt::Debug + Send + Sync {
    /// Returns whether each row passes. An approximate filter also drops a row that ends before its key's least start.
    ///
    /// `ends` has one value for each row, NULL if the row has no end. The other kinds of filter ignore its values.
    fn test(&self, keys: &[ArrayRef], ends: &ArrayRef) -> Result<BooleanArray>;

    /// Whether the filter records which keys it finds. If so, it must see only the rows that passed
    /// every other predicate.
    fn is_counted(&self) -> bool;
}

impl Expr {
    pub fn new(op: Op, args: Vec<Expr>, data_type: DataType) -> Self {
        Self { op, args, data_type }
    }

    pub fn column(index: usize, name: impl Into<String>, data_type: DataType) -> Self {
        Self::new(Op::Column { index, name: name.into() }, Vec::new(), data_type)
    }

    /// Returns a constant. `value` must be an array of length 1.
    pub fn literal(value: ArrayRef, data_type: DataType) -> Self {
        Self::new(Op::Literal(value), Vec::new(), data_type)
    }

    /// Returns the AND of `conjuncts`, which is TRUE if there are none.
    pub fn all_of(conjuncts: Vec<Expr>) -> Self {
        Self::new(Op::And, conjuncts, DataType::Boolean)
    }

    /// Returns the operands of an AND, or else the expression itself as the only conjunct.
    pub fn conjuncts(&self) -> &[Expr] {
        if matches!(self.op, Op::And) { &self.args } else { std::slice::from_ref(self) }
    }

    /// Returns a literal's value as an array of length 1, or `None` for any other expression.
    pub fn as_literal(&self) -> Option<&ArrayRef> {
        match &self.op {
            Op::Literal(value) => Some(value),
            _ => None,
        }
    }

    /// Returns the indexes of the columns that the expression reads.
    pub fn columns(&self) -> BTreeSet<usize> {
        match self.op {
            Op::Column { index, .. } => [index].into(),
            _ => self.args.iter().flat_map(Self::columns).collect(),
        }
    }

    /// Returns the distinct column references in `expressions` whose indexes are in `numbers`, ordered by index.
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

    /// Returns the column index and the field names, if the expression is only a column or a path of struct fields.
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

    /// Whether evaluation could raise an error for some row. Such an expression must see only the rows that
    /// reach it. A lookup that records which keys matched counts as fallible for that reason.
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
