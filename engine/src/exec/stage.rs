//! A stage is a pipeline that many tasks can run, each over its own share of the input.

use std::sync::Arc;

use super::exchange::{Exchange, ExchangePlan};
use super::groups::Grouped;
use super::operators::{Count, Discard, Filter, Limit, Number, Project, Streaming};
use super::sort::Sort;
use super::{Context, Operator, Source};
use crate::autocdc::{Merge, MergePlan, Retire, Surveyor};
use crate::edit::EditPlan;
use crate::expr::Expr;
use crate::pairing::{Pairing, PairingPlan};
use crate::scan::{ScanPlan, Splits};
use crate::skew::{CountPlan, KeyCounter, KeyCounts};
use crate::tiling::{Tile, Tiling};
use crate::types::Field;
use crate::write::{FileKind, Layout, Route, TableWriter, Write};

#[derive(Debug, Clone)]
pub struct Stage {
    pub name: &'static str,
    pub input: Input,
    pub operators: Vec<OperatorPlan>,
    /// The columns of its batches.
    pub output: Arc<[Field]>,
}

#[derive(Debug, Clone)]
pub enum Input {
    /// Splits, shared among tasks as the host likes.
    Splits(Arc<ScanPlan>),
    /// Whole files, to be changed. The stage gives no rows.
    Files(Arc<EditPlan>),
    /// The output of the stage of this name, which the host moves.
    Rows { from: &'static str, partitioning: Partitioning },
}

/// Which rows must meet in one task.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Partitioning {
    Single,
    /// Those that are equal in these columns.
    ByKey(Vec<usize>),
}

/// One task's share of the stage's [`Input`].
pub enum Feed {
    Splits(Splits),
    /// An earlier stage's. Or, in place of splits, rows with the scan's columns, from a source that is not Parquet.
    Rows(Box<dyn Source>),
}

#[derive(Debug, Clone)]
pub enum OperatorPlan {
    Project(Arc<[Expr]>),
    Filter(Expr),
    Limit(u64),
    /// Gives one row: the number of rows, or the sum of the counts in this column.
    Count {
        partial: Option<usize>,
    },
    /// Adds a column that numbers the rows of all tasks from 0, without gaps and in no fixed order.
    Number,
    /// Adds a column with the number of the tile in which these values lie.
    Tile(Arc<[Expr]>, Arc<Tiling>),
    /// By these columns, ascending.
    Sort(Vec<usize>),
    /// Sends rows down each route into files, and passes them on.
    Write(Arc<Layout>, Vec<Route>),
    Survey {
        plan: Arc<MergePlan>,
        with_keys: bool,
    },
    /// Of rows that are sorted by key.
    Merge(Arc<MergePlan>),
    Retire(Arc<MergePlan>),
    /// Of rows that are sorted by row id.
    Pair(Arc<PairingPlan>),
    Exchange(ExchangePlan),
    Discard,
    /// Of the first columns. It passes its rows on.
    CountKeys(Arc<CountPlan>),
}

impl OperatorPlan {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Project(_) => "project",
            Self::Filter(_) => "filter",
            Self::Limit(_) => "limit",
            Self::Count { .. } => "count",
            Self::Number => "number",
            Self::Tile(..) => "tile",
            Self::Sort(_) => "sort",
            Self::Write(layout, _) => match layout.kind {
                FileKind::Data => "write",
                FileKind::Changes => "write changes",
                FileKind::State => "write state",
            },
            Self::Survey { .. } => "survey",
            Self::Merge(_) => "merge",
            Self::Retire(_) => "retire",
            Self::Pair(_) => "pair",
            Self::Exchange(_) => "exchange",
            Self::Discard => "discard",
            Self::CountKeys(_) => "count keys",
        }
    }

    pub(super) fn start(&self, context: &Arc<Context>) -> Box<dyn Operator> {
        let context = context.clone();
        match self.clone() {
            Self::Project(expressions) => Streaming::start(Project(expressions)),
            Self::Exchange(plan) => {
                Streaming::start(Exchange { plan, held: Vec::new(), held_bytes: 0 })
            }
            Self::CountKeys(plan) => {
                Streaming::start(KeyCounter { plan, counts: KeyCounts::default(), context })
            }
            Self::Discard => Streaming::start(Discard),
            Self::Filter(condition) => Streaming::start(Filter(condition)),
            Self::Limit(left) => Streaming::start(Limit { left }),
            Self::Count { partial } => Streaming::start(Count { partial, total: 0 }),
            Self::Number => Streaming::start(Number(context)),
            Self::Tile(columns, tiling) => Streaming::start(Tile { columns, tiling }),
            Self::Sort(keys) => Box::new(Sort::new(keys, &context)),
            Self::Write(layout, routes) => {
                Streaming::start(Write { writer: TableWriter::new(&layout, &context), routes })
            }
            Self::Survey { plan, with_keys } => {
                Streaming::start(Surveyor { plan, context, with_keys })
            }
            Self::Merge(plan) => Box::new(Grouped::new(plan.keys.clone(), Merge { plan, context })),
            Self::Pair(plan) => Box::new(Grouped::new(vec![0], Pairing { plan, context })),
            Self::Retire(plan) => Streaming::start(Retire { plan, context }),
        }
    }
}
