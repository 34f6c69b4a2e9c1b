//! Runs `alter`.

use std::time::Instant;

use weir_host::location::Root;
use weir_planner::autocdc::{DOMAIN, Record};
use weir_planner::{Alter, AlterRequest, Request, Transaction};

use super::{Mutation, Planned, site};
use crate::source::ListedKeys;
use crate::{AsOf, Query, Result, Session, Table};

struct Altering {
    alter: Alter,
    /// For each of the audits, the query that counts the rows that violate it.
    counts: Vec<Query>,
    table: Table,
}

/// Plans the change against the latest version, with the scans that check existing rows against it.
pub(super) fn plan(
    location: &str,
    request: &Request,
    options: &AlterRequest,
    session: Session,
) -> Result<Planned> {
    let table = site::open(location, AsOf::Latest, request, &session)?;
    let (state, log_head) = table.head()?;
    let is_target = Record::of(table.delta()?.domain(DOMAIN)?.as_deref(), &state)?.is_some();
    let alter = Alter::new(request, options, state, is_target, table.root.as_str())?;
    let counts = alter
        .audits
        .iter()
        .map(|audit| Query::of(&table, audit.plan.clone(), ListedKeys::default()));
    let counts = counts.collect::<Result<_>>()?;
    Ok(Planned::Mutation {
        root: table.root.clone(),
        log_head,
        mutation: Box::new(Altering { alter, counts, table }),
    })
}

impl Mutation for Altering {
    fn explain(&self) -> Result<Vec<String>> {
        let counts = self.counts.iter().map(Query::explain).collect::<Result<Vec<_>>>()?;
        Ok([self.alter.explain(), counts.concat()].concat())
    }

    fn bytes(&self) -> u64 {
        self.counts.iter().fold(0, |sum, count| count.bytes().saturating_add(sum))
    }

    fn run(&mut self, _: &Root, _: Instant) -> Result<Transaction> {
        for (audit, violations) in self.alter.audits.iter().zip(&self.counts) {
            audit.check(violations.count()?)?;
        }
        let files = self.alter.starts_row_tracking().then(|| self.table.files(true)).transpose()?;
        Ok(self.alter.finish(files.unwrap_or_default())?)
    }
}
