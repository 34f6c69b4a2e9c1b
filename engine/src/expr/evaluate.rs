//! Evaluates expressions. An operand that can fail sees only the rows for which Spark would evaluate it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{and_kleene, is_null, not, or_kleene, take};

use super::arithmetic::Operation;
use super::failure::type_name;
use super::operand::Operand;
use super::{Arithmetic, Comparison, Expr, Op, access, arithmetic, compare, construct, like};
use crate::batch::Batch;
use crate::types::quoted;
use crate::{Error, Result};

impl Expr {
    /// Returns the expression's value for each row of `batch`. An error in any row fails the whole batch.
    pub fn evaluate(&self, batch: &Batch) -> Result<ArrayRef> {
        self.operand(batch)?.spread(batch.rows)
    }

    /// Returns a bitmap of the rows for which this condition is TRUE, rather than FALSE or NULL.
    pub fn matches(&self, batch: &Batch) -> Result<BooleanBuffer> {
        if !matches!(self.op, Op::And) {
            return Ok(rows_that_are(true, self.evaluate(batch)?.as_boolean()));
        }
        // As in Spark's filter, a row stops at the first conjunct that is not TRUE.
        self.args.iter().try_fold(BooleanBuffer::new_set(batch.rows), |open, conjunct| {
            Ok(&open & &rows_that_are(true, conjunct.evaluate_among(batch, &open)?.as_boolean()))
        })
    }

    fn operand(&self, batch: &Batch) -> Result<Operand> {
        let result_type = &self.data_type;
        let array: ArrayRef = match (&self.op, self.args.as_slice()) {
            (Op::Literal(value), []) => {
                return Ok(Operand { array: value.clone(), constant: true });
            }
            (Op::Column { index, .. }, []) => batch.columns[*index].clone(),
            (Op::Field(name), [parent]) => access::field(&parent.evaluate(batch)?, name)?,
            (Op::Element, [collection, key]) => {
                let (collection, key) = in_order(collection, key, batch)?;
                access::element(&collection.spread(batch.rows)?, &key.spread(batch.rows)?)?
            }
            (Op::Cast(cast), [value]) => {
                // Many casts are implicit, so the statement's text does not show which one failed.
                let named = |error: Error| match value.op {
                    Op::Literal(_) => error,
                    _ => error.within(&self.to_string()),
                };
                cast.apply(&value.evaluate(batch)?, &value.data_type, result_type).map_err(named)?
            }
            (Op::Compare(op), [left, right]) => {
                let (left, right) = match op {
                    Comparison::NullSafeEqual => (left.operand(batch)?, right.operand(batch)?),
                    _ => in_order(left, right, batch)?,
                };
                let array = Arc::new(compare::compare(*op, &left, &right)?);
                return Ok(Operand { array, constant: left.constant && right.constant });
            }
            (Op::And, _) => self.connect(false, batch)?,
            (Op::Or, _) => self.connect(true, batch)?,
            (Op::Not, [value]) => Arc::new(not(value.evaluate(batch)?.as_boolean())?),
            (Op::IsNull, [value]) => Arc::new(is_null(&value.evaluate(batch)?)?),
            (Op::In(set), [value]) => Arc::new(set.contains(&value.evaluate(batch)?)?),
            (Op::Like { escape }, [value, pattern]) => {
                let (value, pattern) = in_order(value, pattern, batch)?;
                Arc::new(like::like(value.spread(batch.rows)?.as_binary_view(), &pattern, *escape)?)
            }
            (Op::Arithmetic(op) | Op::LegacyArithmetic(op), [left, right]) => {
                let (left, right) = match op {
                    Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply => {
                        in_order(left, right, batch)?
                    }
                    _ => in_order(right, left, batch).map(|(right, left)| (left, right))?,
                };
                let left = left.spread(batch.rows)?;
                match arithmetic::remainder_by_constant(*op, &left, &right) {
                    Some(rest) => rest,
                    None => {
                        let is_ansi = matches!(self.op, Op::Arithmetic(_));
                        let right = right.spread(batch.rows)?;
                        arithmetic::apply(
                            Operation { op: *op, is_ansi },
                            &left,
                            &right,
                            result_type,
                        )?
                    }
                }
            }
            (Op::Negate, [value]) => arithmetic::negate(&value.evaluate(batch)?, result_type)?,
            (Op::Coalesce, [first, rest @ ..]) => {
                rest.iter().try_fold(first.evaluate(batch)?, |found, next| {
                    let missing = is_null(&found)?;
                    Ok::<_, Error>(zip(
                        &missing,
                        &next.evaluate_among(batch, missing.values())?,
                        &found,
                    )?)
                })?
            }
            (Op::Case, [branches @ .., otherwise]) => choose(branches, otherwise, batch)?,
            (Op::Extreme { greatest }, [first, rest @ ..]) => {
                rest.iter().try_fold(first.evaluate(batch)?, |best, next| {
                    compare::extreme(*greatest, best, next.evaluate(batch)?)
                })?
            }
            (Op::Construct, _) => {
                construct::construct(self.arguments(batch, false)?, result_type, batch.rows)?
            }
            (Op::Rebuild(parts), [value]) => {
                construct::rebuild(&value.evaluate(batch)?, parts, result_type)?
            }
            (Op::AllParts, [value]) => construct::all_parts(&value.evaluate(batch)?),
            (Op::Hint, _) => Arc::new(BooleanArray::from(BooleanBuffer::new_set(batch.rows))),
            (Op::HasKey(filter), [keys @ .., _]) => {
                let args = self.arguments(batch, false)?;
                Arc::new(filter.test(&args[..keys.len()], &args[keys.len()])?)
            }
            (Op::Size, [value]) => construct::size(&value.evaluate(batch)?),
            (Op::Store(column), [value]) => {
                return value.operand(batch).map_err(|error| in_store(error, column, value));
            }
            (Op::Function(function, _), [_, ..]) => {
                let arrays = self.arguments(batch, function.stops_at_null())?;
                function.apply(&arrays, &self.args, result_type)?
            }
            (op, args) => {
                return Err(Error::Internal(format!(
                    "{op:?} cannot take {} arguments",
                    args.len()
                )));
            }
        };
        Ok(Operand { array, constant: false })
    }

    fn arguments(&self, batch: &Batch, stop_at_null: bool) -> Result<Vec<ArrayRef>> {
        let mut open = BooleanBuffer::new_set(batch.rows);
        let evaluate = |arg: &Expr| {
            let values = arg.evaluate_among(batch, &open)?;
            if let Some(nulls) = values.nulls().filter(|_| stop_at_null) {
                open = &open & nulls.inner();
            }
            Ok(values)
        };
        self.args.iter().map(evaluate).collect()
    }

    /// Evaluates AND if `decisive` is false, and OR if it is true. A row stops at the first argument with
    /// that value.
    fn connect(&self, decisive: bool, batch: &Batch) -> Result<ArrayRef> {
        let combine = if decisive { or_kleene } else { and_kleene };
        let mut result = BooleanArray::from(BooleanBuffer::collect_bool(batch.rows, |_| !decisive));
        for arg in &self.args {
            let open = !&rows_that_are(decisive, &result);
            result = combine(&result, arg.evaluate_among(batch, &open)?.as_boolean())?;
        }
        Ok(Arc::new(result))
    }

    /// Evaluates the expression so that only the selected `rows` can raise an error. The result has a value
    /// for every row of the batch, but those of the other rows are unspecified.
    fn evaluate_among(&self, batch: &Batch, rows: &BooleanBuffer) -> Result<ArrayRef> {
        let count = rows.count_set_bits();
        if count == 0 {
            return Ok(new_null_array(&self.data_type.to_arrow(), batch.rows));
        }
        if count == batch.rows || !self.can_fail() {
            return self.evaluate(batch);
        }
        let values =
            self.evaluate(&batch.keeping(&self.columns()).filter(&rows.clone().into())?)?;
        let mut indexes = vec![0; batch.rows];
        rows.set_indices().zip(0..).for_each(|(row, index)| indexes[row] = index);
        Ok(take(
            &values,
            &UInt32Array::new(indexes.into(), Some(NullBuffer::new(rows.clone()))),
            None,
        )?)
    }
}

/// Evaluates CASE. A condition sees only the rows that no earlier branch matched, and a result sees only the
/// rows that its condition matched.
fn choose(branches: &[Expr], otherwise: &Expr, batch: &Batch) -> Result<ArrayRef> {
    let (mut open, mut taken) = (BooleanBuffer::new_set(batch.rows), Vec::new());
    for [condition, result] in branches.as_chunks().0 {
        let rows =
            &open & &rows_that_are(true, condition.evaluate_among(batch, &open)?.as_boolean());
        open = &open ^ &rows;
        taken.push((result.evaluate_among(batch, &rows)?, rows));
    }
    taken.into_iter().try_fold(otherwise.evaluate_among(batch, &open)?, |others, (values, rows)| {
        Ok(match rows.count_set_bits() {
            0 => others,
            all if all == batch.rows => values,
            _ => zip(&rows.into(), &values, &others)?,
        })
    })
}

fn in_store(error: Error, column: &str, cast: &Expr) -> Error {
    let data_type = &cast.data_type;
    let source_type = &cast.args.first().unwrap_or(cast).data_type;
    let arithmetic =
        |class: &str| ["OVERFLOW", "BY_ZERO", "NUMERIC_"].iter().any(|word| class.contains(word));
    match error.class() {
        Some(class) if arithmetic(class) && !class.starts_with("DELTA_") => Error::spark(
            "DELTA_CAST_OVERFLOW_IN_TABLE_WRITE",
            format!("a value cannot be stored in the {data_type} column `{column}`: {error}"),
        )
        .with("sourceType", type_name(source_type))
        .with("targetType", type_name(data_type))
        .with("columnName", quoted(column)),
        None if matches!(error, Error::Invalid(_)) => {
            Error::Invalid(format!("the column `{column}` cannot hold a value exactly: {error}"))
        }
        _ => error,
    }
}

/// Evaluates two operands. As in Spark, the second is skipped in rows where the first is NULL.
fn in_order(first: &Expr, second: &Expr, batch: &Batch) -> Result<(Operand, Operand)> {
    let first = first.operand(batch)?;
    let second = match first.array.logical_nulls() {
        Some(nulls) if !first.constant && second.can_fail() => {
            Operand { array: second.evaluate_among(batch, nulls.inner())?, constant: false }
        }
        _ => second.operand(batch)?,
    };
    Ok((first, second))
}

/// Returns a bitmap of the rows that equal `wanted` and are not NULL.
pub(super) fn rows_that_are(wanted: bool, values: &BooleanArray) -> BooleanBuffer {
    let equal = if wanted { values.values().clone() } else { !values.values() };
    values.nulls().map_or(equal.clone(), |nulls| &equal & nulls.inner())
}
