//! Constraints and generated columns (*rules*) whose result depends on the time zone, which a table does not record.
//!
//! Such a rule held when its row was written, in some zone. So it is applied only to rows whose inputs
//! change, and only in a zone that the user names. Under Spark, the session's zone applies to every row.

use weir_engine::expr::{Comparison, Expr, Op};
use weir_engine::types::DataType;

use super::Target;
use crate::sql::{Builder, depends_on_zone, literal, not};
use crate::{Error, Result};

/// The error class for a rule that depends on the time zone when the request names none.
pub(super) const NEEDS_ZONE: &str = "WEIR_TIME_ZONE_REQUIRED";

/// The rows to which a rule is applied.
pub enum Reach {
    All,
    None,
    /// The rows for which this expression is TRUE, because the rule's inputs change.
    Changed(Expr),
    /// Like `Changed`, but the request has no time zone, so each such row is an error.
    NeedsZone(Expr),
}

impl Target {
    /// Fails if `rule`, a description and its SQL, depends on the time zone and the request names none.
    pub fn check_zone_known(&self, rule: (&str, &str), build: Builder<'_>) -> Result<()> {
        let Reach::NeedsZone(_) = self.reach(rule, &self.plain_row(), None, build)? else {
            return Ok(());
        };
        let message = format!(
            "{} depends on the time zone. Pass the --time-zone in which the table is written",
            rule.0
        );
        Err(Error::spark(NEEDS_ZONE, message))
    }

    /// Decides which rows the rule with the SQL `text` applies to. `old` has the values that `row` replaces, and is
    /// `None` for inserted rows.
    pub(super) fn reach(
        &self,
        (what, text): (&str, &str),
        row: &[Expr],
        old: Option<&[Expr]>,
        build: Builder<'_>,
    ) -> Result<Reach> {
        if self.is_under_spark {
            return Ok(Reach::All);
        }
        let columns = self.plain_row();
        let bind = |build: Builder<'_>| Ok(self.bind(text, &columns, build, what)?.0);
        let (rule, is_zoned) = (bind(build)?, depends_on_zone(build.clock.now, bind)?);
        // The log may spell a timestamp partition value without a zone, so a rule that reads one depends on the zone.
        let is_logged_instant = |index: &usize| {
            self.schema.partition_columns.contains(index)
                && columns[*index].data_type == DataType::Timestamp
        };
        if !is_zoned && !rule.columns().iter().any(is_logged_instant) {
            return Ok(Reach::All);
        }
        let changes =
            old.map_or(vec![literal::boolean(true)], |old| changes(&rule, row, old, build));
        if changes.is_empty() {
            return Ok(Reach::None);
        }
        let changed = Expr::new(Op::Or, changes, DataType::Boolean);
        Ok(if is_zoned && !self.has_zone {
            Reach::NeedsZone(changed)
        } else {
            Reach::Changed(changed)
        })
    }
}

/// Returns a test of whether the value changes, for each assigned column or struct field that `rule` reads.
fn changes(rule: &Expr, row: &[Expr], old: &[Expr], build: Builder<'_>) -> Vec<Expr> {
    match rule.as_path() {
        None => rule.args.iter().flat_map(|arg| changes(arg, row, old, build)).collect(),
        Some((index, _)) if is_unassigned(&row[index], &old[index]) => Vec::new(),
        Some(_) => {
            let same = build.lazy().compare(
                Comparison::NullSafeEqual,
                of_row(rule, row),
                of_row(rule, old),
            );
            // Maps and variants cannot be compared, so they count as changed.
            vec![same.map_or(literal::boolean(true), not)]
        }
    }
}

/// Whether `new` is a reference to the same column or field as `old`, so that its value cannot have changed.
pub(super) fn is_unassigned(new: &Expr, old: &Expr) -> bool {
    new.as_path().is_some_and(|path| Some(path) == old.as_path())
}

/// Rebinds the column or field reference `path` to the column's value in `row`.
fn of_row(path: &Expr, row: &[Expr]) -> Expr {
    match path.op {
        Op::Column { index, .. } => row[index].clone(),
        _ => Expr { args: path.args.iter().map(|arg| of_row(arg, row)).collect(), ..path.clone() },
    }
}
