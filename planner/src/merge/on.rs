//! Splits the ON condition into keys, conditions on one side, and a residual.

use weir_engine::expr::{Comparison, Expr, Op};
use weir_engine::types::DataType;

use super::implied;
use super::names::Sides;
use crate::Result;
use crate::scope::{all_of, conjuncts};
use crate::sql::{Binder, Builder, When, literal, not};

#[derive(Debug)]
pub(super) struct On {
    pub text: String,
    /// The join keys: pairs of values that must be equal. The two values of a pair have the same type.
    pub target_keys: Vec<Expr>,
    pub source_keys: Vec<Expr>,
    /// The conditions that a row must meet to match at all. The source's also require that keys compared with `=` are
    /// not NULL.
    pub of_target: Vec<Expr>,
    pub of_source: Vec<Expr>,
    pub residual: Option<Expr>,
}

#[derive(Clone, Copy, PartialEq)]
enum SidesRead {
    /// Also for an expression that reads no column.
    Target,
    Source,
    Both,
}

fn reads(value: &Expr, target_width: usize) -> SidesRead {
    let columns = value.columns();
    match columns.first().zip(columns.last()) {
        Some((&first, _)) if first >= target_width => SidesRead::Source,
        Some((_, &last)) if last >= target_width => SidesRead::Both,
        _ => SidesRead::Target,
    }
}

/// The conjuncts of `condition` that read nothing of the source.
pub(super) fn target_conjuncts(condition: Option<Expr>, target_width: usize) -> Vec<Expr> {
    let mut parts = conjuncts(condition);
    parts.retain(|part| reads(part, target_width) == SidesRead::Target);
    parts
}

impl On {
    /// Binds the condition and sorts its conjuncts into keys, one-sided conditions and the residual. A residual
    /// conjunct that implies an equality contributes a key too.
    pub fn bind(text: &str, sides: &Sides, build: Builder<'_>) -> Result<Self> {
        let condition =
            Binder::new(&mut sides.in_reach(When::Matched), build).strict_condition(text)?;
        let reads = |value: &Expr| reads(value, sides.target_width);
        let (mut of_target, mut of_source, mut residual) = (Vec::new(), Vec::new(), Vec::new());
        let (mut keys, mut have_keys) = (Vec::new(), Vec::new());
        let as_keys = |[a, b]: [&Expr; 2]| {
            let is_key = |[target, source]: &[&Expr; 2]| {
                (reads(target), reads(source)) == (SidesRead::Target, SidesRead::Source)
            };
            [[a, b], [b, a]].into_iter().find(is_key).map(|pair| pair.map(Expr::clone))
        };
        for part in conjuncts(Some(condition)) {
            match (reads(&part), implied::stated(&part).and_then(as_keys)) {
                (SidesRead::Target, _) => of_target.push(part),
                (SidesRead::Source, _) => of_source.push(part),
                (SidesRead::Both, None) => {
                    keys.extend(implied::equalities(&part).into_iter().filter_map(as_keys));
                    residual.push(part);
                }
                (SidesRead::Both, Some([target, source])) => {
                    if !matches_nulls(&part) {
                        let is_null =
                            Expr::new(Op::IsNull, vec![source.clone()], DataType::Boolean);
                        have_keys.push(not(is_null));
                    }
                    keys.push([target, source]);
                }
            }
        }
        let (target_keys, mut source_keys): (Vec<_>, Vec<_>) =
            keys.into_iter().map(|[target, source]| (target, source)).unzip();
        // A key that can fail is computed only for the rows that may match.
        if let Some(may_match) = all_of(of_source.clone()) {
            for key in source_keys.iter_mut().filter(|key| key.can_fail()) {
                *key = only_where(may_match.clone(), key.clone());
            }
        }
        of_source.extend(have_keys);
        let (text, residual) = (text.into(), all_of(residual));
        Ok(Self { text, target_keys, source_keys, of_target, of_source, residual })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let parts = [&self.target_keys, &self.source_keys, &self.of_target, &self.of_source];
        parts.into_iter().flatten().chain(&self.residual)
    }
}

/// Whether `equality`, which [`implied::stated`] must recognize, treats two NULLs as equal.
fn matches_nulls(equality: &Expr) -> bool {
    match equality.op {
        Op::Compare(comparison) => comparison == Comparison::NullSafeEqual,
        _ => equality.args.iter().any(matches_nulls),
    }
}

/// Returns `value` where `condition` is TRUE, and NULL elsewhere.
fn only_where(condition: Expr, value: Expr) -> Expr {
    let (null, data_type) = (literal::null_of(&value.data_type), value.data_type.clone());
    Expr::new(Op::Case, vec![condition, value, null], data_type)
}
