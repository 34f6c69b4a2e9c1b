//! Runs a batch of AutoCDC. The scans run on every thread, and feed one merge on the caller's.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use weir_engine::exec::{Feed, Source as Rows, Step, Task};
use weir_host::hidden;
use weir_host::location::Root;
use weir_planner::autocdc::{self, Arguments, AutoCdc, Finished};
use weir_planner::commit::Tip;
use weir_planner::{AutoCdcRequest, Request, Transaction};

use super::target::{Found, find};
use super::{Planned, Work};
use crate::driver::Unchanged;
use crate::source::Source;
use crate::{Query, Result, Session, Stream};

struct Batch {
    plan: Arc<AutoCdc>,
    source: Source,
    bytes: u64,
    root: Root,
    session: Session,
    planned_at: SystemTime,
    finished: Option<Finished>,
}

pub(super) fn plan(
    location: &str,
    request: &Request,
    batch: &AutoCdcRequest,
    session: Session,
) -> Result<Planned> {
    let (planned_at, arguments, commit) =
        (SystemTime::now(), Arguments::new(batch)?, request.commit.batch()?);
    let (root, existing, tip) = match find(location, &arguments, &session)? {
        Found::Nothing(root) => (root, None, Tip::default()),
        Found::Target(target) => {
            if let Some(last) = target
                .record
                .as_ref()
                .zip(commit)
                .and_then(|(record, batch)| record.has_applied(batch))
            {
                return Ok(Planned::Applied(last));
            }
            let (root, (_, tip)) = (target.table.root.clone(), target.table.head()?);
            (root, Some(target.read(&arguments)?), tip)
        }
    };
    let source =
        Source::open(&batch.source, &arguments, existing.as_ref(), request.zone()?, &session)?;
    let stored =
        existing.iter().flat_map(|existing| existing.files.iter().chain(&existing.state_files));
    let bytes = stored.fold(source.bytes(), |sum, file| file.add.size.saturating_add(sum));
    let plan =
        AutoCdc::new(request, arguments, source.schema.clone(), existing, None, root.as_str())?
            .into();
    let batch =
        Batch { plan, source, bytes, root: root.clone(), session, planned_at, finished: None };
    Ok(Planned::Work { root, tip, work: Box::new(batch) })
}

impl Work for Batch {
    fn explain(&self) -> Result<Vec<String>> {
        Ok(self.plan.explain()?)
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }

    fn run(&mut self, batch: Option<(&str, i64)>, started: Instant) -> Result<Transaction> {
        let (plan, session, context) = (&self.plan, &self.session, &self.session.context);
        let mut events = plan.events.clone();
        events
            .stages
            .iter_mut()
            .for_each(|stage| stage.operators.push(plan.survey(plan.stored_file_count() > 0)));
        let events = self.source.run(&events, session)?;
        let input = MergeInput {
            plan: plan.clone(),
            session: session.clone(),
            current: events,
            stored: None,
        };
        Task::new(&plan.merge_stage()?, Feed::Rows(Box::new(input)), context.clone())?
            .next_batch()?;
        for work in
            plan.retirements(context.report(|outcome| std::mem::take(&mut outcome.merged.retired)))?
        {
            query(work, session)?.complete()?;
        }
        let finished =
            plan.finish(&plan.report(&context.take_outcome()), batch, started.elapsed())?;
        hidden::store(&finished, &self.root, &*context.storage)?;
        Ok(self.finished.insert(finished).transaction.clone())
    }

    fn tidy(&self, session: &Session) -> Result<()> {
        let Some(finished) = &self.finished else { return Ok(()) };
        let retention = finished.transaction.state.file_retention();
        Ok(hidden::tidy(
            &finished.needed_names()?,
            retention,
            self.planned_at,
            &self.root,
            &*session.context.storage,
        )?)
    }
}

fn query(work: autocdc::Work, session: &Session) -> weir_planner::Result<Query> {
    Query::over(work.plan, work.files, Root::new(&work.root), session)
}

/// The events, and then the stored rows, whose scans can be planned only once the events are seen.
struct MergeInput {
    plan: Arc<AutoCdc>,
    session: Session,
    current: Stream<Unchanged>,
    stored: Option<Vec<autocdc::Work>>,
}

impl Rows for MergeInput {
    fn next(&mut self) -> weir_engine::Result<Step> {
        if let Some(batch) = Iterator::next(&mut self.current) {
            return batch.map(Step::Batch);
        }
        let stored = match &mut self.stored {
            Some(stored) => stored,
            none => none.insert(self.session.context.report(|outcome| {
                self.plan
                    .check_events(&self.plan.report(outcome))
                    .and_then(|()| self.plan.stored_reads(&mut outcome.survey))
            })?),
        };
        let Some(work) = stored.pop() else { return Ok(Step::Done) };
        self.current = query(work, &self.session)?.run(Unchanged)?;
        Ok(Step::Busy)
    }
}
