//! Decides which messages are applied. `--where` needs care with deletes, which may carry only the row's key.

use weir_engine::expr::{Expr, Op};
use weir_engine::types::DataType;

use super::Events;
use crate::autocdc::envelope::RowColumn;
use crate::scope::all_of;
use crate::sql::{Binder, Builder, literal, not};
use crate::{Error, Result};

/// The tests that choose a batch's events among the source's messages.
pub(super) struct EventFilter {
    /// TRUE for the messages that go on to the merge.
    pub condition: Option<Expr>,
    /// TRUE for those of them that are deletes and fail `--where` on a value that may be a column's default.
    pub is_doubtful: Option<Expr>,
}

impl Events<'_> {
    /// Builds the filter for messages that are events and meet `--where`. `keys` compute the events' keys.
    ///
    /// A test of a value that a delete or a truncate lacks is unknown, and they pass unless the condition is FALSE.
    pub(super) fn filter(&mut self, keys: &[&Expr], build: Builder<'_>) -> Result<EventFilter> {
        let removes =
            [&self.envelope.is_delete, &self.envelope.is_truncate].into_iter().flatten().cloned();
        let removes = self.of_source(removes.reduce(|a, b| format!("{a} OR {b}")), build)?;
        let mut required = Vec::from_iter(self.of_source(self.envelope.is_event.clone(), build)?);
        let text = self.arguments.condition.as_deref();
        let users = text.map(|text| Binder::new(self, build).condition(text)).transpose()?;
        let (Some(removes), Some(users)) = (removes, users.clone()) else {
            required.extend(users);
            return Ok(EventFilter { condition: all_of(required), is_doubtful: None });
        };
        let mut passes = |trusts_values: bool| {
            let condition = with_tests(users.clone(), &mut |test| {
                let Some(lacks) = self.lacks_value_for(&test, keys, build)? else {
                    return Ok(test);
                };
                let reasons = [removes.clone()].into_iter().chain(trusts_values.then_some(lacks));
                let cases = vec![
                    Expr::all_of(reasons.collect()),
                    literal::null_of(&DataType::Boolean),
                    test,
                ];
                Ok(Expr::new(Op::Case, cases, DataType::Boolean))
            });
            condition
                .map(|own| Expr::new(Op::Coalesce, vec![own, removes.clone()], DataType::Boolean))
        };
        let (surely, possibly) = (passes(true)?, passes(false)?);
        let has_doubts = self.envelope.deletes_hold_defaults;
        required.push(if has_doubts { possibly } else { surely.clone() });
        Ok(EventFilter {
            condition: all_of(required),
            is_doubtful: has_doubts.then(|| not(surely)),
        })
    }

    /// Returns a test for a NULL or a stand-in in any column of the row that `test` reads, other than those of the
    /// keys. `None` if it reads no such column. Fails if it also reads a field of the message, such as its table,
    /// since an unknown result would then let another table's deletes pass.
    fn lacks_value_for(
        &mut self,
        test: &Expr,
        keys: &[&Expr],
        build: Builder<'_>,
    ) -> Result<Option<Expr>> {
        let mut unexplained = self.paths_read_by(test);
        let tested = unexplained.clone();
        let identifying = Vec::from_iter(keys.iter().flat_map(|key| self.paths_read_by(key)));
        let mut lacking = Vec::new();
        for column in &self.envelope.columns {
            let Some(value) = self.row.value_of(&column.name) else { continue };
            let paths = self.paths_read_by(value);
            let is_among = |all: &[Vec<String>]| {
                paths.iter().all(|path| all.iter().any(|own| own.starts_with(path)))
            };
            if is_among(&tested) {
                unexplained.retain(|own| !paths.iter().any(|path| own.starts_with(path)));
                lacking.extend((!is_among(&identifying)).then_some(column));
            }
        }
        if let Some((column, field)) = lacking.first().zip(unexplained.first()) {
            return Err(Error::Request(format!(
                "--where has `{}`, which a delete may lack, in one test with the message's `{}`. Test them apart, and combine the tests with AND, OR and NOT",
                column.name,
                field.join(".")
            )));
        }
        let lacks = |RowColumn { value, stand_in, .. }: &RowColumn| match stand_in {
            Some(stand_in) => format!("{value} IS NULL OR {value} = {stand_in}"),
            None => format!("{value} IS NULL"),
        };
        let sql = lacking.into_iter().map(lacks).reduce(|a, b| format!("{a} OR {b}"));
        self.of_source(sql, build)
    }
}

/// Replaces each of the tests that `condition` combines with AND, OR and NOT.
fn with_tests(mut condition: Expr, replace: &mut dyn FnMut(Expr) -> Result<Expr>) -> Result<Expr> {
    if !matches!(condition.op, Op::And | Op::Or | Op::Not) {
        return replace(condition);
    }
    let args = condition.args.into_iter().map(|arg| with_tests(arg, replace));
    condition.args = args.collect::<Result<_>>()?;
    Ok(condition)
}
