//! Finds the equalities that a condition implies without stating them, so that a join can still use keys.

use weir_engine::expr::{Comparison, Expr, Op};

/// Limits the number of candidate equalities, since each branch of an OR is tested against each of them.
const MAX_CANDIDATES: usize = 64;

/// Two values that are equal, or both NULL, wherever a condition is TRUE.
pub(super) type Equality<'a> = [&'a Expr; 2];

/// Returns the equalities that `condition` implies. For example, both `a = b OR a IS NULL AND b IS NULL` and `a = b AND
/// x OR a = b AND y` imply that `a` equals `b`.
pub(super) fn equalities(condition: &Expr) -> Vec<Equality<'_>> {
    let (mut found, mut waiting) = (Vec::<Equality<'_>>::new(), vec![condition]);
    while let Some(part) = waiting.pop().filter(|_| found.len() < MAX_CANDIDATES) {
        match stated(part) {
            Some(own) if !found.iter().any(|known| is_same_pair(*known, own)) => found.push(own),
            None if matches!(part.op, Op::And | Op::Or) => waiting.extend(&part.args),
            _ => {}
        }
    }
    found.retain(|&equality| implies(condition, equality));
    found
}

/// Returns the operands if `condition` is `=`, `<=>` or a negated `<>`.
pub(super) fn stated(condition: &Expr) -> Option<Equality<'_>> {
    match (&condition.op, &condition.args[..]) {
        (Op::Compare(Comparison::Equal | Comparison::NullSafeEqual), [a, b]) => Some([a, b]),
        (Op::Not, [negated]) => match (&negated.op, &negated.args[..]) {
            (Op::Compare(Comparison::NotEqual), [a, b]) => Some([a, b]),
            (Op::Not, [inner]) => stated(inner),
            _ => None,
        },
        (Op::Or, [only]) => stated(only),
        _ => None,
    }
}

fn implies(condition: &Expr, equality: Equality<'_>) -> bool {
    let mut parts = condition.args.iter();
    match condition.op {
        Op::Or => parts.all(|part| implies(part, equality)),
        Op::And => {
            parts.any(|part| implies(part, equality))
                || equality.iter().all(|value| implies_null(condition, value))
        }
        _ => stated(condition).is_some_and(|own| is_same_pair(own, equality)),
    }
}

fn implies_null(condition: &Expr, value: &Expr) -> bool {
    match (&condition.op, &condition.args[..], &value.op, &value.args[..]) {
        (Op::And, parts, ..) => parts.iter().any(|part| implies_null(part, value)),
        (Op::IsNull, [tested], ..) if is_same(tested, value) => true,
        (_, _, Op::Cast(_), [uncast]) => implies_null(condition, uncast),
        _ => false,
    }
}

fn is_same_pair([a, b]: Equality<'_>, [c, d]: Equality<'_>) -> bool {
    is_same(a, c) && is_same(b, d) || is_same(a, d) && is_same(b, c)
}

/// Whether two expressions are the same. Only columns, their fields and casts of these are recognized.
fn is_same(a: &Expr, b: &Expr) -> bool {
    let has_same_op = match (&a.op, &b.op) {
        (Op::Column { index: a, .. }, Op::Column { index: b, .. }) => a == b,
        (Op::Field(a), Op::Field(b)) => a == b,
        (Op::Cast(a), Op::Cast(b)) => a.mode == b.mode,
        _ => false,
    };
    has_same_op
        && a.data_type == b.data_type
        && a.args.iter().zip(&b.args).all(|(a, b)| is_same(a, b))
}
