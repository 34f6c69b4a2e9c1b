//! Runs OPTIMIZE.

use std::collections::BTreeSet;
use std::time::Instant;

use weir_planner::actions::Values;
use weir_planner::commit::Tip;
use weir_planner::{Optimize, OptimizeRequest, Request, Transaction};

use super::{Planned, Work};
use crate::{AsOf, Query, Result, Session, Table};

struct Optimizing {
    optimize: Optimize,
    query: Query,
    session: Session,
}

pub(super) fn plan(
    location: &str,
    request: &Request,
    options: &OptimizeRequest,
    session: Session,
) -> Result<Planned> {
    let table = Table::open(location, AsOf::Latest, &session)?;
    let (state, tip) = table.head()?;
    let optimize = Optimize::new(request, options, state, table.files(true)?, table.root.as_str())?;
    planned(optimize, table, tip, session)
}

/// Plans the auto compaction of `partitions`.
pub(super) fn plan_automatic(
    location: &str,
    request: &Request,
    partitions: &BTreeSet<Values>,
    session: Session,
) -> Result<Planned> {
    let table = Table::open(location, AsOf::Latest, &session)?;
    let ((state, tip), root) = (table.head()?, table.root.as_str());
    let optimize = Optimize::automatic(request, partitions, state, table.files(true)?, root)?;
    if optimize.files.is_empty() {
        Ok(Planned::Idle)
    } else {
        planned(optimize, table, tip, session)
    }
}

fn planned(optimize: Optimize, table: Table, tip: Tip, session: Session) -> Result<Planned> {
    let query =
        Query::over(optimize.plan.clone(), optimize.files.clone(), table.root.clone(), &session)?
            .with_tasks(optimize.tasks.clone());
    Ok(Planned::Work {
        root: table.root,
        tip,
        work: Box::new(Optimizing { optimize, query, session }),
    })
}

impl Work for Optimizing {
    fn explain(&self) -> Result<Vec<String>> {
        Ok(self.query.explain())
    }

    fn bytes(&self) -> u64 {
        self.query.bytes()
    }

    fn run(&mut self, _: Option<(&str, i64)>, _: Instant) -> Result<Transaction> {
        self.query.complete()?;
        Ok(self.optimize.finish(&self.session.context.take_outcome())?)
    }
}
