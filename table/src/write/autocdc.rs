//! Runs a batch of AutoCDC. The scans run on every thread, and feed one merge on the caller's.

use std::io::Write as _;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use weir_engine::FileRole;
use weir_engine::exec::{Feed, Source as Rows, Step, Task};
use weir_planner::autocdc::{self, Arguments, AutoCdc, Finished, STATE_FOLDER};
use weir_planner::commit::Tip;
use weir_planner::{AutoCdcRequest, Request, Transaction};

use super::target::{Found, find};
use super::{Planned, Work};
use crate::driver::Unchanged;
use crate::location::Root;
use crate::source::Source;
use crate::{Query, Result, Session, Stream};

struct Batch {
    plan: Arc<AutoCdc>,
    source: Source,
    bytes: u64,
    state_root: Root,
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
    let (planned_at, arguments) = (SystemTime::now(), Arguments::new(batch)?);
    let (root, existing, tip) = match find(location, &arguments, &session)? {
        Found::Nothing(root) => (root, None, Tip::default()),
        Found::Target(target) => {
            if let Some(applied) =
                Planned::if_applied(request, |app_id| Ok(target.last_batch(app_id)))?
            {
                return Ok(applied);
            }
            (target.table.root.clone(), Some(target.read(&arguments)?), target.table.head()?.1)
        }
    };
    let source =
        Source::open(&batch.source, &arguments, existing.as_ref(), request.zone()?, &session)?;
    let stored =
        existing.iter().flat_map(|existing| existing.files.iter().chain(&existing.state_files));
    let bytes = stored.fold(source.bytes(), |sum, file| file.add.size.saturating_add(sum));
    let plan =
        AutoCdc::new(request, arguments, source.schema.clone(), existing, root.as_str())?.into();
    let batch = Batch {
        plan,
        source,
        bytes,
        state_root: Root::new(&root.join(STATE_FOLDER)),
        session,
        planned_at,
        finished: None,
    };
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
        let events = self.source.run(&plan.events, session)?;
        let input = MergeInput {
            plan: plan.clone(),
            session: session.clone(),
            current: events,
            stored: None,
        };
        Task::new(&plan.merge_stage()?, Feed::Rows(Box::new(input)), context.clone())?
            .next_batch()?;
        for work in context.report(|outcome| plan.retirements(&mut outcome.merged))? {
            query(work, session)?.complete()?;
        }
        let finished = plan.finish(&context.take_outcome(), batch, started.elapsed())?;
        if finished.is_manifest_new {
            let location = self.state_root.join(&finished.record.manifest);
            let store = || {
                let mut file = context.storage.create_new(&location)?;
                file.write_all(&serde_json::to_vec(&finished.manifest)?)?;
                file.finish()
            };
            store().map_err(|error| {
                weir_engine::Error::Io(error).in_file(FileRole::Output, &location)
            })?;
        }
        Ok(self.finished.insert(finished).transaction.clone())
    }

    /// Deletes old files of hidden state that nothing names. A batch that wrote its own before this one
    /// was planned cannot commit any more, so no retention is too short.
    fn tidy(&self, session: &Session) -> Result<()> {
        let Some(Finished { transaction, record, manifest, .. }) = &self.finished else {
            return Ok(());
        };
        let Some(limit) = self
            .planned_at
            .checked_sub(Duration::from_millis(transaction.state.file_retention().unsigned_abs()))
        else {
            return Ok(());
        };
        let (storage, folder, needed) =
            (&session.context.storage, self.state_root.join(""), manifest.needed_names()?);
        for file in storage.list(self.state_root.as_str()).map_err(weir_engine::Error::Io)? {
            let is_spare = |name: &str| {
                !name.contains('/') && !needed.contains(name) && name != record.manifest
            };
            if file.modified < limit && file.location.strip_prefix(&folder).is_some_and(is_spare) {
                storage.delete(&file.location).map_err(weir_engine::Error::Io)?;
            }
        }
        Ok(())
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
            none => none.insert(
                self.session
                    .context
                    .report(|outcome| self.plan.stored_reads(&mut outcome.survey))?,
            ),
        };
        let Some(work) = stored.pop() else { return Ok(Step::Done) };
        self.current = query(work, &self.session)?.run(Unchanged)?;
        Ok(Step::Busy)
    }
}
