//! Runs `create`.

use std::time::Instant;

use weir_host::location::Root;
use weir_planner::commit::LogHead;
use weir_planner::{CreateRequest, Request, Transaction};

use super::{Mutation, Planned, site};
use crate::{AsOf, Result, Session};

struct Creating(Transaction);

/// Plans an empty table. Fails if `location` is already a table, or is a folder that holds other files.
pub(super) fn plan(
    location: &str,
    request: &Request,
    options: &CreateRequest,
    session: Session,
) -> Result<Planned> {
    let (root, None) = site::find(location, AsOf::Latest, request, &session)? else {
        return Err(site::exists(location, "`weir alter` changes its columns and properties"));
    };
    let mutation = Box::new(Creating(weir_planner::create(request, options, root.as_str())?));
    Ok(Planned::Mutation { root, log_head: LogHead::default(), mutation })
}

impl Mutation for Creating {
    fn explain(&self) -> Result<Vec<String>> {
        Ok(vec!["commit the table's definition, and write no rows".into()])
    }

    fn run(&mut self, _: &Root, _: Instant) -> Result<Transaction> {
        Ok(self.0.clone())
    }
}
