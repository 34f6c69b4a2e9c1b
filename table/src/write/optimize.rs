//! Runs OPTIMIZE.

use std::collections::BTreeSet;
use std::time::Instant;

use weir_engine::tiling::Tiling;
use weir_host::location::Root;
use weir_planner::actions::Values;
use weir_planner::commit::Tip;
use weir_planner::{Clustering, DataFile, Optimize, OptimizeRequest, Request, Transaction};

use super::{Planned, Work};
use crate::driver::Unchanged;
use crate::{AsOf, Query, Result, Session, Table};

struct Optimizing {
    optimize: Optimize,
    query: Query,
    root: Root,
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
        Ok(Planned::Idle("no partition has many small files"))
    } else {
        planned(optimize, table, tip, session)
    }
}

fn planned(optimize: Optimize, table: Table, tip: Tip, session: Session) -> Result<Planned> {
    let query =
        Query::over(optimize.plan.clone(), optimize.files.clone(), table.root.clone(), &session)?
            .with_tasks(optimize.tasks.clone());
    Ok(Planned::Work {
        root: table.root.clone(),
        tip,
        work: Box::new(Optimizing { optimize, query, root: table.root, session }),
    })
}

impl Optimizing {
    fn cluster(&self, clustering: &Clustering, files: &[DataFile]) -> Result<()> {
        let query = |plan| Query::over(plan, files.into(), self.root.clone(), &self.session);
        let mut tiling = Tiling::default();
        if let Some(mut sample) = clustering.sample(files) {
            query(clustering.sampling.clone())?
                .run(Unchanged)?
                .try_for_each(|batch| sample.add(&batch?))?;
            tiling = sample.into_tiling();
        }
        Ok(query(clustering.plan(tiling)?)?.complete()?)
    }
}

impl Work for Optimizing {
    fn explain(&self) -> Result<Vec<String>> {
        match &self.optimize.clustering {
            None => Ok(self.query.explain()),
            Some((clustering, _)) => {
                Ok(clustering.plan(Tiling::default())?.explain(self.query.selection()))
            }
        }
    }

    fn bytes(&self) -> u64 {
        self.query.bytes()
    }

    fn run(&mut self, _: Option<(&str, i64)>, _: Instant) -> Result<Transaction> {
        match &self.optimize.clustering {
            None => self.query.complete()?,
            Some((clustering, groups)) => {
                groups.iter().try_for_each(|files| self.cluster(clustering, files))?
            }
        }
        Ok(self.optimize.finish(&self.session.context.take_outcome())?)
    }
}
