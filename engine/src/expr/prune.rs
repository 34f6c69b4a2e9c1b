//! Uses statistics to find the containers in which a condition cannot be TRUE. A container is a file, a row
//! group or a page.
//!
//! For each container, pruning tracks whether the condition may be TRUE, may be FALSE, and may be NULL. NOT
//! needs the second under three-valued logic. An expression that pruning does not understand may be any of
//! the three.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, Float64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, is_not_null, nullif};

use super::compare::compare;
use super::evaluate::rows_that_are;
use super::like::Pattern;
use super::operand::Operand;
use super::{Comparison, Expr, Op};
use crate::bits::Bits;
use crate::types::DataType;

/// What the statistics say about one column, in each of a list of containers.
#[derive(Debug, Clone)]
pub struct Bounds {
    /// The minimums and maximums, NULL where unknown. They enclose the values but need not be among them, and
    /// they say nothing about NaN.
    range: Option<(ArrayRef, ArrayRef)>,
    may_be_null: BooleanBuffer,
    may_have_value: BooleanBuffer,
    /// The number of rows in each container, if results have one bit for each row instead of each container.
    rows: Option<Vec<usize>>,
}

/// Returns the bounds for a column index and a path of struct fields under it, or `None` if nothing is known.
pub type Statistics<'a> = &'a dyn Fn(usize, &[&str]) -> Option<Bounds>;

/// What a writer recorded of one column in one container, apart from the values of its bounds.
#[derive(Debug, Clone, Copy)]
pub struct Recorded {
    pub nulls: Option<u64>,
    pub rows: Option<u64>,
    /// Whether the writer recorded a minimum and a maximum, usable or not.
    pub has_bounds: [bool; 2],
}

impl Recorded {
    /// Whether the counts contradict each other or the bounds. An all-NULL container can rightly have wide
    /// bounds, after a deletion vector removed its last value. But that looks the same as a wrong count in a
    /// file that got a deletion vector later, so it is not trusted either.
    fn has_impossible_counts(&self) -> bool {
        self.nulls.zip(self.rows).is_some_and(|(nulls, rows)| {
            nulls > rows || (nulls == rows && self.has_bounds.contains(&true))
        })
    }
}

impl Bounds {
    /// Builds bounds from a writer's statistics, and ignores those that contradict themselves. A bound that
    /// does not fit the column's type must be NULL in `range`; the container's other bound is then dropped
    /// too.
    pub fn from_statistics(range: Option<(ArrayRef, ArrayRef)>, recorded: &[Recorded]) -> Self {
        let range = range.and_then(|(min, max)| {
            let [low, high] =
                [&min, &max].map(|bound| Operand { array: bound.clone(), constant: false });
            let reversed = rows_that_are(true, &compare(Comparison::Greater, &low, &high).ok()?);
            let impossible = BooleanBuffer::collect_bool(recorded.len(), |index| {
                let [has_min, has_max] = recorded[index].has_bounds;
                reversed.value(index)
                    || (has_min && min.is_null(index))
                    || (has_max && max.is_null(index))
                    || recorded[index].has_impossible_counts()
            });
            let impossible = impossible.into();
            nullif(&min, &impossible).ok().zip(nullif(&max, &impossible).ok())
        });
        let counts = recorded.iter().map(|recorded| {
            (recorded.nulls.filter(|_| !recorded.has_impossible_counts()), recorded.rows)
        });
        Self::from_counts(range, counts)
    }

    /// Builds bounds from statistics that are trusted. `counts` has each container's NULL count and row
    /// count, where they are known.
    pub(crate) fn from_counts(
        range: Option<(ArrayRef, ArrayRef)>,
        counts: impl IntoIterator<Item = (Option<u64>, Option<u64>)>,
    ) -> Self {
        let flags = counts
            .into_iter()
            .map(|(nulls, rows)| (nulls != Some(0), nulls.is_none() || nulls != rows));
        let (may_be_null, may_have_value): (Vec<bool>, Vec<bool>) = flags.unzip();
        let range = range.and_then(|(min, max)| without_nan(&min, &max));
        Self {
            range,
            may_be_null: may_be_null.into(),
            may_have_value: may_have_value.into(),
            rows: None,
        }
    }

    /// Returns the bounds of containers that each hold a single value, such as files with their partition values.
    pub fn exactly(values: &ArrayRef) -> Self {
        let nulls = values.logical_nulls();
        let counts =
            (0..values.len()).map(|row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)));
        Self::from_counts(
            Some((values.clone(), values.clone())),
            counts.map(|null| (Some(null.into()), Some(1))),
        )
    }

    /// Makes results have one bit for each row, given each container's row count. This lets a condition
    /// combine columns whose pages end at different rows.
    pub(crate) fn over_rows(self, rows: Vec<usize>) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// The number of containers.
    pub(crate) fn len(&self) -> usize {
        self.may_be_null.len()
    }

    fn everywhere(&self, value: bool) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.len(), |_| value)
    }

    /// Returns the containers in which `value op constant` may be TRUE for some value.
    fn may_compare(&self, op: Comparison, constant: &ArrayRef) -> Option<BooleanBuffer> {
        let operand = |array: &ArrayRef, constant| Operand { array: array.clone(), constant };
        let may = |bound: &ArrayRef, op| {
            compare(op, &operand(bound, false), &operand(constant, true))
                .ok()
                .map(|result| !&rows_that_are(false, &result))
        };
        let Some((min, max)) = &self.range else { return Some(self.may_have_value.clone()) };
        let in_range = match op {
            Comparison::Less | Comparison::LessOrEqual => may(min, op)?,
            Comparison::Greater | Comparison::GreaterOrEqual => may(max, op)?,
            Comparison::NotEqual => &may(min, op)? | &may(max, op)?,
            Comparison::Equal | Comparison::NullSafeEqual => {
                &may(min, Comparison::LessOrEqual)? & &may(max, Comparison::GreaterOrEqual)?
            }
        };
        let by_nan = match nan_like(constant) {
            Some(nan) => may(&nan, op)?.value(0),
            None => false,
        };
        Some(&(&in_range | &self.everywhere(by_nan)) & &self.may_have_value)
    }

    /// Returns the possible results of a test that is NULL only when the column is NULL.
    fn outcome(
        &self,
        may_be_true: &BooleanBuffer,
        may_be_false: &BooleanBuffer,
    ) -> PossibleResults {
        self.outcome_of([may_be_true, may_be_false, &self.may_be_null])
    }

    fn outcome_of(&self, flags: [&BooleanBuffer; 3]) -> PossibleResults {
        let [may_be_true, may_be_false, may_be_null] = flags.map(|flags| {
            let Some(rows) = &self.rows else { return flags.clone() };
            let mut bits = Bits::default();
            flags.iter().zip(rows).for_each(|(flag, &rows)| bits.push_run(flag, rows));
            bits.into()
        });
        PossibleResults { may_be_true, may_be_false, may_be_null }
    }
}

/// Returns a NaN of the array's type, or `None` if that is not a floating-point type.
fn nan_like(array: &ArrayRef) -> Option<ArrayRef> {
    array
        .data_type()
        .is_floating()
        .then(|| cast(&Float64Array::from(vec![f64::NAN]), array.data_type()).ok())?
}

/// Drops both bounds of a container if either is NaN, because its writer then compared the values wrongly.
fn without_nan(min: &ArrayRef, max: &ArrayRef) -> Option<(ArrayRef, ArrayRef)> {
    let Some(nan) = nan_like(min) else { return Some((min.clone(), max.clone())) };
    let nan = Operand { array: nan, constant: true };
    let [low, high] = [min, max].map(|bound| {
        let equal =
            compare(Comparison::Equal, &Operand { array: bound.clone(), constant: false }, &nan);
        equal.ok().map(|equal| rows_that_are(true, &equal))
    });
    let spoiled = (&low? | &high?).into();
    nullif(min, &spoiled).ok().zip(nullif(max, &spoiled).ok())
}

struct PossibleResults {
    may_be_true: BooleanBuffer,
    may_be_false: BooleanBuffer,
    may_be_null: BooleanBuffer,
}

impl PossibleResults {
    fn of_flags(length: usize, flags: [bool; 3]) -> Self {
        let [may_be_true, may_be_false, may_be_null] =
            flags.map(|flag| Bits::filled(flag, length).into());
        Self { may_be_true, may_be_false, may_be_null }
    }

    fn always(length: usize, value: Option<bool>) -> Self {
        Self::of_flags(length, [Some(true), Some(false), None].map(|own| own == value))
    }

    fn not(self) -> Self {
        Self { may_be_true: self.may_be_false, may_be_false: self.may_be_true, ..self }
    }

    fn and(self, other: Self) -> Self {
        Self {
            may_be_true: &self.may_be_true & &other.may_be_true,
            may_be_false: &self.may_be_false | &other.may_be_false,
            may_be_null: &self.may_be_null | &other.may_be_null,
        }
    }
}

impl Expr {
    /// Returns one bit for each of `length` containers, or rows if the bounds are over rows. An unset bit
    /// means that the condition is TRUE for no row there, so those rows can be skipped.
    pub fn may_match(&self, length: usize, statistics: Statistics<'_>) -> Bits {
        Bits::from(&self.outcome(length, statistics).may_be_true)
    }

    /// Like [`may_match`](Self::may_match), but a set bit means that the statistics show the condition to be
    /// TRUE for every row there.
    pub fn must_match(&self, length: usize, statistics: Statistics<'_>) -> Bits {
        let outcome = self.outcome(length, statistics);
        Bits::from(&(&outcome.may_be_true & &!&(&outcome.may_be_false | &outcome.may_be_null)))
    }

    fn outcome(&self, length: usize, statistics: Statistics<'_>) -> PossibleResults {
        let args = self.args.iter().map(|arg| arg.outcome(length, statistics));
        let always = PossibleResults::always(length, Some(true));
        match &self.op {
            Op::And | Op::Hint => args.fold(always, PossibleResults::and),
            Op::Or => args.map(PossibleResults::not).fold(always, PossibleResults::and).not(),
            Op::Not => args.fold(always, PossibleResults::and).not(),
            Op::Literal(value) => {
                PossibleResults::always(length, value.as_boolean().iter().next().flatten())
            }
            _ => self
                .test(statistics)
                .unwrap_or_else(|| PossibleResults::of_flags(length, [true; 3])),
        }
    }

    /// Returns the possible results of a test of one column against constants, or `None` if statistics do not help.
    fn test(&self, statistics: Statistics<'_>) -> Option<PossibleResults> {
        match (&self.op, self.args.as_slice()) {
            (Op::Compare(op), [left, right]) => match (left.as_literal(), right.as_literal()) {
                (_, Some(constant)) => comparison(&left.bounds(statistics)?, *op, constant),
                (Some(constant), _) => {
                    comparison(&right.bounds(statistics)?, op.mirrored(), constant)
                }
                _ => None,
            },
            (Op::IsNull, [value]) if value.data_type.is_atomic() => value
                .bounds(statistics)
                .map(|bounds| bounds.outcome(&bounds.may_be_null, &bounds.may_have_value)),
            (Op::In(set), [value]) => {
                let bounds = value.bounds(statistics)?;
                let has_nan = nan_like(&set.values).is_some_and(|nan| {
                    set.contains(&nan).is_ok_and(|found| found.true_count() > 0)
                });
                let found = match &bounds.range {
                    Some((min, max)) if !has_nan => set.overlaps(min, max).ok()?,
                    _ => bounds.everywhere(true),
                };
                let missed = &bounds.may_have_value & &bounds.everywhere(!set.has_null);
                let unknown = &bounds.may_be_null | &bounds.everywhere(set.has_null);
                Some(bounds.outcome_of([&(&found & &bounds.may_have_value), &missed, &unknown]))
            }
            (Op::Like { escape }, [value, pattern]) => {
                let pattern =
                    Pattern::parse(pattern.as_literal()?.as_binary_view().iter().next()??, *escape)
                        .ok()?;
                let bounds = value.bounds(statistics)?;
                // A pattern is UTF-8, so the prefix's last byte is below 0xFF and can be incremented.
                let mut beyond = pattern.prefix().to_vec();
                *beyond.last_mut()? += 1;
                let [from, to] = [pattern.prefix(), &beyond]
                    .map(|bytes| Arc::new(BinaryViewArray::from(vec![bytes])) as _);
                let within = &bounds.may_compare(Comparison::GreaterOrEqual, &from)?
                    & &bounds.may_compare(Comparison::Less, &to)?;
                Some(bounds.outcome(&within, &bounds.may_have_value))
            }
            _ if self.data_type == DataType::Boolean => {
                let truth = Arc::new(arrow::array::BooleanArray::from(vec![true])) as _;
                comparison(&self.bounds(statistics)?, Comparison::Equal, &truth)
            }
            _ => None,
        }
    }

    fn bounds(&self, statistics: Statistics<'_>) -> Option<Bounds> {
        match (&self.op, self.args.as_slice()) {
            (Op::Cast(cast), [value]) if cast.keeps_order(&value.data_type, &self.data_type) => {
                let bounds = value.bounds(statistics)?;
                let convert = |bound| cast.apply(bound, &value.data_type, &self.data_type).ok();
                Some(Bounds {
                    range: bounds
                        .range
                        .as_ref()
                        .and_then(|(min, max)| convert(min).zip(convert(max))),
                    ..bounds
                })
            }
            _ => self.as_path().and_then(|(column, path)| statistics(column, &path)),
        }
    }
}

fn comparison(bounds: &Bounds, op: Comparison, constant: &ArrayRef) -> Option<PossibleResults> {
    let is_value = is_not_null(constant).ok()?.value(0);
    let (holds, fails) = match (op, is_value) {
        (Comparison::NullSafeEqual, false) => {
            (bounds.may_be_null.clone(), bounds.may_have_value.clone())
        }
        (_, false) => {
            let (never, always) = (bounds.everywhere(false), bounds.everywhere(true));
            return Some(bounds.outcome_of([&never, &never, &always]));
        }
        (Comparison::NullSafeEqual, true) => (
            bounds.may_compare(op, constant)?,
            &bounds.may_compare(op.opposite(), constant)? | &bounds.may_be_null,
        ),
        (_, true) => {
            (bounds.may_compare(op, constant)?, bounds.may_compare(op.opposite(), constant)?)
        }
    };
    Some(bounds.outcome(&holds, &fails))
}

impl Comparison {
    /// The same test with its operands swapped.
    fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }

    /// The negation of this comparison, for operands that are not NULL.
    fn opposite(self) -> Self {
        match self {
            Self::Equal | Self::NullSafeEqual => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
        }
    }
}
