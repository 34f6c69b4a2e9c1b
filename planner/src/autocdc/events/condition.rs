//! Decides which messages are applied. `--where` needs care with deletes, which may carry only the row's key.

use weir_engine::expr::{Expr, Op};
use weir_engine::types::DataType;

use super::Events;
use crate::Result;
use crate::autocdc::envelope::RowColumn;
use crate::scope::{all_of, conjuncts};
use crate::sql::{Binder, Builder, not};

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
    /// A delete or a truncate meets each conjunct that is NULL for it, or that reads a value which it lacks.
    pub(super) fn filter(&mut self, keys: &[&Expr], build: Builder<'_>) -> Result<EventFilter> {
        let removes =
            [&self.envelope.is_delete, &self.envelope.is_truncate].into_iter().flatten().cloned();
        let removes = self.of_source(removes.reduce(|a, b| format!("{a} OR {b}")), build)?;
        let mut required = Vec::from_iter(self.of_source(self.envelope.is_event.clone(), build)?);
        let text = self.arguments.condition.as_deref();
        let users = text.map(|text| Binder::new(self, build).condition(text)).transpose()?;
        let Some(removes) = removes else {
            required.extend(users);
            return Ok(EventFilter { condition: all_of(required), is_doubtful: None });
        };
        let mut doubted = Vec::new();
        for conjunct in conjuncts(users) {
            let lacks = self.lacks_value_for(&conjunct, keys, build)?;
            let mut test = boolean(Op::Coalesce, [conjunct, removes.clone()]);
            if let Some(lacks) = lacks {
                test = boolean(Op::Or, [boolean(Op::And, [removes.clone(), lacks]), test]);
                if self.envelope.deletes_hold_defaults {
                    doubted.push(test.clone());
                    test = boolean(Op::Or, [removes.clone(), test]);
                }
            }
            required.push(test);
        }
        Ok(EventFilter { condition: all_of(required), is_doubtful: all_of(doubted).map(not) })
    }

    /// Returns a test for a NULL or a stand-in in any column of the row that `conjunct` reads, other than those of the
    /// keys. `None` if it reads no such column.
    fn lacks_value_for(
        &mut self,
        conjunct: &Expr,
        keys: &[&Expr],
        build: Builder<'_>,
    ) -> Result<Option<Expr>> {
        let tested = self.paths_read_by(conjunct);
        let identifying = Vec::from_iter(keys.iter().flat_map(|key| self.paths_read_by(key)));
        let test = |column: &RowColumn| {
            let paths = self.paths_read_by(self.row.value_of(&column.name)?);
            let is_among = |all: &[Vec<String>]| {
                paths.iter().all(|path| all.iter().any(|own| own.starts_with(path)))
            };
            let value = &column.value;
            let stand_in =
                column.stand_in.map_or(String::new(), |own| format!(" OR {value} = {own}"));
            (is_among(&tested) && !is_among(&identifying))
                .then(|| format!("{value} IS NULL{stand_in}"))
        };
        let sql =
            self.envelope.columns.iter().filter_map(test).reduce(|a, b| format!("{a} OR {b}"));
        self.of_source(sql, build)
    }
}

fn boolean(op: Op, args: [Expr; 2]) -> Expr {
    Expr::new(op, args.into(), DataType::Boolean)
}
