//! A stage is a pipeline that many tasks can run, each over its own share of the input.

use std::sync::Arc;

use super::Collector;
use crate::aggregate::{AggregatePlan, Aggregator};
use crate::autocdc::{EventMerge, MergePlan, MessagePlan, Retire, Surveyor};
use crate::edit::EditPlan;
use crate::exec::operators::{
    Count, CountSource, Discard, Filter, KeyCounter, Limit, NotePositions, NumberRows, Project,
    RequireValues, Streaming,
};
use crate::exec::{
    Context, Exchange, ExchangePlan, FileKind, Grouped, Operator, Sort, SortedRuns, Source,
};
use crate::expr::Expr;
use crate::keys::KeyJoin;
use crate::merge::{InsertPlan, Inserter, JoinPlan, Pack, SortedJoin};
use crate::pairing::{Pairing, PairingPlan};
use crate::scan::{ScanPlan, Splits};
use crate::skew::{CountPlan, KeyCounts};
use crate::tiling::{Tile, Tiling};
use crate::types::Field;
use crate::write::{Layout, Route, TableWriter, Write};

/// An input and the operators that its rows pass through, in order.
#[derive(Debug, Clone)]
pub struct Stage {
    pub name: &'static str,
    pub input: Input,
    pub operators: Vec<OperatorPlan>,
    /// The columns of the stage's output.
    pub output: Arc<[Field]>,
}

/// Where a stage's rows come from: a scan of splits, an edit of whole files, or rows that the host supplies.
#[derive(Debug, Clone)]
pub enum Input {
    /// Splits, shared among tasks as the host likes.
    Splits(Arc<ScanPlan>),
    /// Whole files to edit. The stage returns no rows.
    Files(Arc<EditPlan>),
    /// The output of earlier stages, which the host moves.
    Rows,
}

/// One task's share of the stage's [`Input`].
pub enum Feed {
    Splits(Splits),
    /// The output of an earlier stage. A scan stage also accepts this instead of splits, when its source is
    /// not Parquet; the rows must then have the scan's columns.
    Rows(Box<dyn Source>),
}

/// The description of an operator, from which each task builds its own.
#[derive(Clone)]
pub enum OperatorPlan {
    Project(Arc<[Expr]>),
    Filter(Expr),
    /// Fails if one of the leading columns has a NULL. It holds the error message for each of those columns.
    RequireValues(Arc<[String]>),
    Limit(u64),
    /// Returns one row: the number of input rows, or the sum of the partial counts in the column `partial`.
    Count {
        partial: Option<usize>,
    },
    Aggregate(Arc<AggregatePlan>),
    /// Appends a column that numbers the rows of all tasks from 0, in no fixed order. The numbers have no
    /// gaps, unless the host has called [`Context::number_rows_as`].
    Number,
    /// Appends a column with the number of the tile that contains the values of these expressions.
    Tile(Arc<[Expr]>, Arc<Tiling>),
    /// Sorts the task's rows by these columns, in ascending order.
    Sort(Vec<usize>),
    /// Writes rows to files through each route, and passes them on.
    Write(Arc<Layout>, Vec<Route>),
    /// Turns a CDC connector's messages into AutoCDC events.
    Messages(MessagePlan),
    /// Counts AutoCDC's events and their NULL keys and sequences. It passes on all events but truncates.
    Survey(Arc<MergePlan>),
    /// Merges AutoCDC's events with the stored rows. The input must be sorted by key.
    Merge(Arc<MergePlan>),
    /// Records the positions of the stored rows that an AutoCDC merge removes. It returns no rows.
    Retire(Arc<MergePlan>),
    /// Decides which raw change rows survive, and records their positions. The input must be sorted by row id.
    Pair(Arc<PairingPlan>),
    /// Joins a list of keys with a table's keys, and records the positions that match. The input must be
    /// sorted by the keys, which are this many leading columns.
    JoinKeys(usize),
    /// Counts the rows as those of the command's source, and passes them on.
    CountSource,
    /// Packs the columns from this index on into one column.
    Pack(usize),
    /// Joins a MERGE's source and target rows. The input must be sorted by key.
    JoinRows(Arc<JoinPlan>),
    /// Runs a MERGE's insert clauses. It returns no rows.
    Insert(Arc<InsertPlan>),
    /// Records each row's file id and position, its first two columns, in the task's outcome, and passes the
    /// rows on.
    NotePositions,
    /// Sends rows to tasks on other machines.
    Exchange(ExchangePlan),
    /// Sends rows to the tasks of a later stage in this process.
    Send(Arc<SortedRuns>),
    /// Adds rows to a broadcast, and passes on those that it does not keep.
    Collect(Arc<Collector>),
    Discard,
    /// Counts the keys in the leading columns to find skew, and passes the rows on.
    CountKeys(Arc<CountPlan>),
}

impl std::fmt::Debug for OperatorPlan {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}

impl OperatorPlan {
    /// The name under which the operator appears in plans and metrics.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Project(_) => "project",
            Self::Filter(_) => "filter",
            Self::RequireValues(_) => "refuse NULL",
            Self::Limit(_) => "limit",
            Self::Count { .. } => "count",
            Self::Aggregate(_) => "aggregate",
            Self::Number => "number",
            Self::Tile(..) => "tile",
            Self::Sort(_) | Self::Send(_) => "sort",
            Self::Write(layout, _) => match layout.kind {
                FileKind::Data => "write",
                FileKind::Changes => "write changes",
                FileKind::State => "write state",
            },
            Self::Messages(_) => "messages",
            Self::Survey(_) => "survey",
            Self::JoinKeys(_) => "join keys",
            Self::CountSource => "count the source",
            Self::Pack(_) => "pack",
            Self::JoinRows(_) => "join",
            Self::Insert(_) => "insert",
            Self::NotePositions => "note positions",
            Self::Collect(_) => "broadcast",
            Self::Merge(_) => "merge",
            Self::Retire(_) => "retire",
            Self::Pair(_) => "pair",
            Self::Exchange(_) => "exchange",
            Self::Discard => "discard",
            Self::CountKeys(_) => "count keys",
        }
    }

    /// Builds the operator for one task.
    pub(super) fn start(&self, context: &Arc<Context>) -> Box<dyn Operator> {
        let context = context.clone();
        match self.clone() {
            Self::Project(expressions) => Streaming::start(Project(expressions)),
            Self::Exchange(plan) => {
                Streaming::start(Exchange { plan, held: Vec::new(), held_bytes: 0, context })
            }
            Self::CountKeys(plan) => {
                Streaming::start(KeyCounter { plan, counts: KeyCounts::default(), context })
            }
            Self::RequireValues(messages) => Streaming::start(RequireValues(messages)),
            Self::Discard => Streaming::start(Discard),
            Self::Filter(condition) => Streaming::start(Filter(condition)),
            Self::Limit(left) => Streaming::start(Limit { left }),
            Self::Count { partial } => Streaming::start(Count { partial, total: 0 }),
            Self::Aggregate(plan) => Streaming::start(Aggregator::new(plan)),
            Self::Number => Streaming::start(NumberRows(context)),
            Self::Tile(columns, tiling) => Streaming::start(Tile { columns, tiling }),
            Self::Sort(keys) => Box::new(Sort::new(keys, &context)),
            Self::Write(layout, routes) => {
                Streaming::start(Write { writer: TableWriter::new(&layout, &context), routes })
            }
            Self::Messages(plan) => Streaming::start(plan),
            Self::Survey(plan) => Streaming::start(Surveyor { plan, context }),
            Self::Send(runs) => Streaming::start(runs.sender()),
            Self::Collect(collector) => collector.start(),
            Self::CountSource => Streaming::start(CountSource(context)),
            Self::Pack(first) => Streaming::start(Pack(first)),
            Self::JoinRows(plan) => Streaming::start(SortedJoin::new(plan, context)),
            Self::Insert(plan) => Streaming::start(Inserter::new(plan, &context)),
            Self::NotePositions => Streaming::start(NotePositions(context)),
            Self::JoinKeys(keys) => Streaming::start(KeyJoin::new(keys, context)),
            Self::Merge(plan) => Grouped::start(
                plan.keys.clone(),
                EventMerge { plan, context: context.clone() },
                &context,
            ),
            Self::Pair(plan) => {
                Grouped::start(vec![0], Pairing { plan, context: context.clone() }, &context)
            }
            Self::Retire(plan) => Streaming::start(Retire { plan, context }),
        }
    }
}
