//! A stage is a pipeline that many tasks can run, each over its own share of the input.

use std::sync::Arc;

use super::operators::{Count, Limit, Project};
use super::{Operator, Source};
use crate::edit::EditPlan;
use crate::expr::Expr;
use crate::scan::{ScanPlan, Splits};
use crate::types::Field;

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
}

/// One task's share of the stage's [`Input`].
pub enum Feed {
    Splits(Splits),
    Rows(Box<dyn Source>),
}

#[derive(Debug, Clone)]
pub enum OperatorPlan {
    Project(Arc<[Expr]>),
    Limit(u64),
    /// Gives one row: the number of rows, or the sum of the counts in this column.
    Count {
        partial: Option<usize>,
    },
}

impl OperatorPlan {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Project(_) => "project",
            Self::Limit(_) => "limit",
            Self::Count { .. } => "count",
        }
    }

    pub(super) fn start(&self) -> Box<dyn Operator> {
        match self {
            Self::Project(expressions) => Box::new(Project::new(expressions.clone())),
            Self::Limit(rows) => Box::new(Limit::new(*rows)),
            Self::Count { partial } => Box::new(Count::new(*partial)),
        }
    }
}
