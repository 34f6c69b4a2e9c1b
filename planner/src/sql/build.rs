//! Builds nodes from bound operands: inserts the casts that coercion asks for, and folds constants.

use std::time::SystemTime;

use arrow::array::Array;
use arrow::compute::concat;
use weir_engine::batch::Batch;
use weir_engine::expr::{
    Arithmetic, Cast, CastMode, Comparison, Expr, Function, Op, StringFunction, ValueSet,
};
use weir_engine::time::Zone;
use weir_engine::types::DataType;

use super::coerce::{arithmetic_types, common_type, operand_type};
use super::literal;
use super::names::pad_char;
use super::nested::{parts_of, rebuild, same_shape};
use crate::calendars::Calendars;
use crate::{Error, Result};

/// Limits the nodes that copying an operand may create. BETWEEN, IN and some functions copy theirs, so nesting them
/// could double a tree at each level.
const MAX_COPIED_NODES: usize = 100_000;

/// The time zone and the calendars of a request, and its one value of `current_timestamp`.
#[derive(Debug, Clone)]
pub struct Clock {
    pub zone: Zone,
    /// The value of `current_timestamp`, in microseconds since 1970.
    pub now: i64,
    pub calendars: Calendars,
}

/// Makes typed expressions by Spark's rules of coercion, under one session's clock and zone.
#[derive(Clone, Copy)]
pub struct Builder<'a> {
    pub clock: &'a Clock,
    /// Whether an error in constant folding is deferred until a row reaches the expression.
    lazy: bool,
    /// The mode of the casts that coercion inserts.
    pub implicit_casts: CastMode,
}

impl Clock {
    /// Reads the system time once, and uses the default calendars.
    pub fn start(zone: Zone) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
        Self { zone, now, calendars: Calendars::default() }
    }
}

/// Builds `NOT test`, without folding it. `test` must already be boolean.
pub fn not(test: Expr) -> Expr {
    Expr::new(Op::Not, vec![test], DataType::Boolean)
}

impl<'a> Builder<'a> {
    /// Makes a builder that inserts ANSI casts, and reports errors in constant folding at once.
    pub fn new(clock: &'a Clock) -> Self {
        Self { clock, lazy: false, implicit_casts: CastMode::Ansi }
    }

    /// Returns a builder that leaves a failing constant unfolded, for a branch that no row may reach.
    pub fn lazy(self) -> Self {
        Self { lazy: true, ..self }
    }

    /// Returns a builder whose implicit casts fail rather than round or truncate a value.
    pub fn lossless(self) -> Self {
        Self { implicit_casts: CastMode::Lossless, ..self }
    }

    /// Builds a node without coercing `args`, and folds it to a literal if they are all literals.
    pub fn node(self, op: Op, args: Vec<Expr>, data_type: DataType) -> Result<Expr> {
        self.folded(Expr::new(op, args, data_type))
    }

    fn folded(self, node: Expr) -> Result<Expr> {
        if node.args.iter().any(|arg| arg.as_literal().is_none()) {
            return Ok(node);
        }
        match node.evaluate(&Batch { columns: Vec::new(), rows: 1 }) {
            Err(_) if self.lazy => Ok(node),
            value => Ok(Expr::literal(value?, node.data_type)),
        }
    }

    /// Casts `value` to `to` in the mode of implicit casts, unless it already has that type.
    pub fn cast(self, value: Expr, to: &DataType) -> Result<Expr> {
        if value.data_type == *to {
            Ok(value)
        } else {
            self.explicit_cast(value, to, self.implicit_casts)
        }
    }

    /// Casts `value` to `to` in `mode`. Structs, arrays and maps are cast part by part. Fails if there is no such cast.
    pub fn explicit_cast(self, value: Expr, to: &DataType, mode: CastMode) -> Result<Expr> {
        let from = &value.data_type;
        match Cast::exists(from, to) {
            true => self.node(
                Op::Cast(Cast { mode, zone: self.clock.zone.clone() }),
                vec![value],
                to.clone(),
            ),
            false if same_shape(from, to) => {
                let parts = parts_of(from);
                self.folded(rebuild(value, parts, to, |part, to| {
                    self.explicit_cast(part, to, mode)
                })?)
            }
            false
                if *to != DataType::String
                    && *from != DataType::Variant
                    && *to != DataType::Variant =>
            {
                Err(Error::spark(
                    "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION",
                    format!("{value} is {from}, which cannot be cast to {to}"),
                ))
            }
            false => Err(Error::unsupported(format!("a cast from {from} to {to}"))),
        }
    }

    /// Coerces an argument to the type `wanted`. Fails unless Spark would insert that cast implicitly.
    pub fn expect(self, value: Expr, wanted: &DataType) -> Result<Expr> {
        let found = &value.data_type;
        let implicit = match (found, wanted) {
            (DataType::Void, _) => true,
            (DataType::String, other) | (other, DataType::String) => other.is_atomic(),
            _ => {
                found == wanted
                    || (found.is_numeric() && wanted.is_numeric())
                    || (found.is_datetime() && wanted.is_datetime())
            }
        };
        if !implicit {
            return Err(Error::spark(
                "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE",
                format!("{value} is {found}, where {wanted} is needed"),
            ));
        }
        self.cast(value, wanted)
    }

    /// Returns the type to which all `values` can be coerced, or fails if there is none.
    pub fn common_type(self, values: &[Expr]) -> Result<DataType> {
        let widen = |common: DataType, value: &Expr| {
            common_type(&common, &value.data_type).ok_or_else(|| {
                let message = format!(
                    "{value} is {}, which has no type in common with {common}",
                    value.data_type
                );
                Error::spark("DATATYPE_MISMATCH.DATA_DIFF_TYPES", message)
            })
        };
        values.iter().try_fold(DataType::Void, widen)
    }

    /// Casts `values` to their common type.
    pub fn unify(self, values: Vec<Expr>) -> Result<(Vec<Expr>, DataType)> {
        let common = self.common_type(&values)?;
        Ok((
            values.into_iter().map(|value| self.cast(value, &common)).collect::<Result<_>>()?,
            common,
        ))
    }

    /// Builds a CASE from pairs of a condition and a result. The results are cast to their common type.
    pub fn case(self, branches: Vec<(Expr, Expr)>, otherwise: Expr) -> Result<Expr> {
        let (conditions, results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        let (mut results, common) =
            self.lazy().unify(results.into_iter().chain([otherwise]).collect())?;
        let (otherwise, mut args) = (results.pop(), Vec::new());
        for (condition, result) in conditions.into_iter().zip(results) {
            args.extend([self.expect(condition, &DataType::Boolean)?, result]);
        }
        self.node(Op::Case, args.into_iter().chain(otherwise).collect(), common)
    }

    pub fn is_null(self, value: Expr) -> Result<Expr> {
        self.node(Op::IsNull, vec![value], DataType::Boolean)
    }

    /// Builds a comparison in the operands' common type, with `CHAR(n)` operands padded as in Spark.
    pub fn compare(self, op: Comparison, left: Expr, right: Expr) -> Result<Expr> {
        // Spark orders an integer against a literal beyond BIGINT's range without reading it, even if it is NULL.
        let ordering =
            !matches!(op, Comparison::Equal | Comparison::NotEqual | Comparison::NullSafeEqual);
        let zero = || literal::number("0");
        let (left, right) = match (left, right) {
            (left, right)
                if ordering && left.data_type.is_integral() && literal::is_beyond_long(&right) =>
            {
                (zero()?, right)
            }
            (left, right)
                if ordering && right.data_type.is_integral() && literal::is_beyond_long(&left) =>
            {
                (left, zero()?)
            }
            operands => operands,
        };
        let common = common_type(&operand_type(&left, &right), &operand_type(&right, &left));
        let common = comparable(common.ok_or_else(|| mismatch(&left, op, &right))?)?;
        let args = self.pad_chars(vec![self.cast(left, &common)?, self.cast(right, &common)?])?;
        self.node(Op::Compare(op), args, DataType::Boolean)
    }

    /// Builds BETWEEN as two comparisons, each with its own copy of `value`.
    pub fn between(self, value: Expr, low: Expr, high: Expr) -> Result<Expr> {
        check_copies(&value, 2)?;
        let from = self.compare(Comparison::GreaterOrEqual, value.clone(), low)?;
        self.node(
            Op::And,
            vec![from, self.compare(Comparison::LessOrEqual, value, high)?],
            DataType::Boolean,
        )
    }

    /// Builds IN. `operands` are the value, then the list. A list of literals becomes a set, and any other an OR.
    pub fn is_in(self, operands: Vec<Expr>) -> Result<Expr> {
        let (operands, common) = self.unify(operands)?;
        let common = comparable(common)?;
        let operands = operands.into_iter().map(|operand| self.cast(operand, &common));
        let mut list = self.pad_chars(operands.collect::<Result<_>>()?)?;
        let value = list.remove(0);
        let constants: Option<Vec<&dyn Array>> =
            list.iter().map(|item| item.as_literal().map(AsRef::as_ref)).collect();
        if let Some(constants) = constants {
            return self.node(
                Op::In(ValueSet::new(&concat(&constants)?)?),
                vec![value],
                DataType::Boolean,
            );
        }
        check_copies(&value, list.len())?;
        let tests =
            list.into_iter().map(|item| self.compare(Comparison::Equal, value.clone(), item));
        self.node(Op::Or, tests.collect::<Result<_>>()?, DataType::Boolean)
    }

    /// Builds an arithmetic operation, with Spark's casts of the operands and its result type.
    pub fn arithmetic(self, op: Arithmetic, left: Expr, right: Expr) -> Result<Expr> {
        if op == Arithmetic::Add
            && right.data_type == DataType::Date
            && left.data_type.is_integral()
        {
            return self.arithmetic(op, right, left);
        }
        // A string takes the other operand's type first, even where both then become doubles.
        let mixed = (left.data_type == DataType::String) != (right.data_type == DataType::String);
        if mixed
            && let Some(common) =
                common_type(&left.data_type, &right.data_type).filter(DataType::is_numeric)
        {
            return self.arithmetic(op, self.cast(left, &common)?, self.cast(right, &common)?);
        }
        let Some([left_type, right_type, result]) =
            arithmetic_types(op, &operand_type(&left, &right), &operand_type(&right, &left))
        else {
            return Err(match op {
                Arithmetic::Subtract if left.data_type.is_datetime() => {
                    Error::unsupported("intervals, such as the difference of two dates")
                }
                _ => mismatch(&left, op, &right),
            });
        };
        self.node(
            Op::Arithmetic(op),
            vec![self.cast(left, &left_type)?, self.cast(right, &right_type)?],
            result,
        )
    }

    /// Builds LIKE. `value` and `pattern` must already be strings.
    pub fn like(self, value: Expr, pattern: Expr, escape: char) -> Result<Expr> {
        // Evaluate a constant pattern once, so that an invalid one fails even if there are no rows.
        if pattern.as_literal().is_some() {
            self.node(
                Op::Like { escape },
                vec![literal::bytes(b"", DataType::String), pattern.clone()],
                DataType::Boolean,
            )?;
        }
        self.node(Op::Like { escape }, vec![value, pattern], DataType::Boolean)
    }

    /// Builds a unary minus if `negative`, and otherwise a unary plus. A string operand is cast to a double.
    pub fn signed(self, negative: bool, value: Expr) -> Result<Expr> {
        let value = if value.data_type.is_numeric() {
            value
        } else {
            self.expect(value, &DataType::Double)?
        };
        let data_type = value.data_type.clone();
        if negative { self.node(Op::Negate, vec![value], data_type) } else { Ok(value) }
    }

    /// Pads the operands to the greatest length, as Spark does when it compares a `CHAR(n)` column with literals or
    /// with other `CHAR(n)` columns.
    fn pad_chars(self, operands: Vec<Expr>) -> Result<Vec<Expr>> {
        let declared = |operand: &Expr| match operand.op {
            Op::Function(Function::Strings(StringFunction::PadChar(length)), _) => Some(length),
            _ => None,
        };
        let applies = operands
            .iter()
            .all(|operand| declared(operand).is_some() || operand.as_literal().is_some());
        if !applies || !operands.iter().any(|operand| declared(operand).is_some()) {
            return Ok(operands);
        }
        let length = |operand| {
            declared(operand).or_else(|| Some(literal::as_text(operand)?.chars().count()))
        };
        let longest = operands.iter().filter_map(length).max().unwrap_or(0);
        operands.into_iter().map(|operand| self.folded(pad_char(operand, longest))).collect()
    }
}

/// Returns the type in which to compare values of `data_type`. Fails for a type that is not atomic.
pub fn comparable(data_type: DataType) -> Result<DataType> {
    match data_type {
        // NULLs compare the same way in any type.
        DataType::Void => Ok(DataType::Boolean),
        _ if data_type.is_atomic() => Ok(data_type),
        _ => Err(Error::unsupported(format!("comparing values of {data_type}"))),
    }
}

/// Fails if this many `copies` of `value` would exceed the limit on copied nodes.
pub fn check_copies(value: &Expr, copies: usize) -> Result<()> {
    fn nodes(expression: &Expr) -> usize {
        1 + expression.args.iter().map(nodes).sum::<usize>()
    }
    if nodes(value) * copies > MAX_COPIED_NODES {
        return Err(Error::unsupported(
            "so large an expression where it must be used several times, as in BETWEEN, IN, abs, nanvl or nullif",
        ));
    }
    Ok(())
}

fn mismatch(left: &Expr, op: impl std::fmt::Display, right: &Expr) -> Error {
    let message = format!(
        "in {left} {op} {right}, {} and {} do not go together",
        left.data_type, right.data_type
    );
    Error::spark("DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES", message)
}
