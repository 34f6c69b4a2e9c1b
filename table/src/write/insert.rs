//! Runs `write`.

use std::sync::Arc;
use std::time::Instant;

use weir_host::location::Root;
use weir_host::source::RowSource;
use weir_host::vacancy;
use weir_planner::{Insert, Request, Transaction, WriteMode, WriteRequest, given_columns};

use super::edit::{Editing, applied_batch};
use super::{Planned, Work, site};
use crate::source::{self, Hints};
use crate::{Error, Query, Result, Session, Table};

struct Inserting {
    insert: Insert,
    source: Arc<dyn RowSource>,
    deletion: Option<Editing>,
    /// The folder to claim, if the command creates its table.
    vacancy: Option<Root>,
    session: Session,
}

/// `rows` stand in for the request's source.
pub(super) fn plan(
    location: &str,
    request: &Request,
    options: &WriteRequest,
    rows: Option<Arc<dyn RowSource>>,
    session: Session,
) -> Result<Planned> {
    options.check()?;
    let (root, table) = site::find(location, &session)?;
    if let Some(last) =
        table.as_ref().map(|table| applied_batch(table, request)).transpose()?.flatten()
    {
        return Ok(Planned::Applied(last));
    }
    if table.is_some() && options.mode.is_none() {
        return Err(site::exists(location, "Pass --mode append or --mode overwrite"));
    }
    let (state, tip) = table.as_ref().map(Table::head).transpose()?.unzip();
    let source = match (rows, &options.source) {
        (Some(rows), None) if options.schema.is_none() && options.source_format.is_none() => rows,
        (Some(_), _) => {
            return Err(Error::Options(
                "a stream is the source, and has its own format and schema".into(),
            ));
        }
        (None, None) => return Err(Error::Options("a write needs a `source`".into())),
        (None, Some(source)) => {
            let hints = Hints::of_rows(options, given_columns(options, state.as_ref())?, request)?;
            source::open(source, &hints, &session)?
        }
    };
    let overwritten = table.as_ref().filter(|_| options.mode == Some(WriteMode::Overwrite));
    let files = overwritten.map(|table| table.files(true)).transpose()?.unwrap_or_default();
    let insert =
        Insert::new(request, options, source.schema(), (state, files.clone()), root.as_str())?;
    let deletion = insert.deletion.clone().map(|edit| {
        let query = Query::over(edit.plan.clone(), files, root.clone(), &session);
        query.map(|query| Editing { edit, query, session: session.clone() })
    });
    let vacancy = table.is_none().then(|| root.clone());
    let work = Inserting { insert, source, deletion: deletion.transpose()?, vacancy, session };
    Ok(Planned::Work { root, tip: tip.unwrap_or_default(), work: Box::new(work) })
}

impl Work for Inserting {
    fn explain(&self) -> Result<Vec<String>> {
        let deletion = self.deletion.iter().flat_map(|deletion| deletion.query.explain());
        Ok(deletion.chain(self.insert.explain()).collect())
    }

    fn bytes(&self) -> u64 {
        self.source.bytes().saturating_add(self.deletion.as_ref().map_or(0, Work::bytes))
    }

    fn run(&mut self, batch: Option<(&str, i64)>, started: Instant) -> Result<Transaction> {
        let context = &self.session.context;
        self.vacancy.iter().try_for_each(|root| vacancy::claim(root, &*context.storage))?;
        let deleted =
            self.deletion.as_mut().map(|deletion| deletion.run(None, started)).transpose()?;
        let mut written =
            source::run(&*self.source, &self.insert.plan(deleted.as_ref()), &self.session)?;
        written.try_for_each(|batch| batch.map(drop))?;
        let mut transaction = self.insert.finish(&context.take_outcome(), deleted)?;
        batch.into_iter().for_each(|(app_id, batch_id)| transaction.record_batch(app_id, batch_id));
        Ok(transaction)
    }
}
